// Kernels that are bit-identical at every vector width: column ranges, reference distances,
// and cluster sums in fixed point (see `SumFormat`).
#pragma once

#include "simd/loops.hpp"

namespace fastkm {
namespace {

FASTKM_KERNEL bool extend_ranges(const Rows& rows, const RangesView& ranges) {
    // Rows per batch. The next is prefetched: hardware prefetchers miss this column-wise order.
    const size_t batch_size = rows.n_columns <= max_lanes ? 64 : 8;
    Doubles nan_flags{};  // The sum of value * 0, which is NaN if any value is not finite.
    dispatch_row_type(rows, [&](auto get_row) {
        for (size_t first = 0; first < rows.count; first += batch_size) {
            const size_t end = min(first + batch_size, rows.count);
            const size_t ahead = end + batch_size <= rows.count ? batch_size : 0;
            for_each_batch<double_lanes>(rows.n_columns, [&](size_t column, size_t count) {
                auto low = load<Doubles>(ranges.low + column);
                auto high = load<Doubles>(ranges.high + column);
                auto min_abs = load<Doubles>(ranges.min_nonzero_magnitude + column);
                Doubles batch_nan_flags{};
                for (size_t i = first; i < end; ++i) {
                    __builtin_prefetch(get_row(i + ahead) + column);
                    const Doubles value = load_first_doubles(get_row(i) + column, count);
                    const Doubles abs_value = max(value, -value);
                    low = min(value, low);
                    high = max(value, high);
                    min_abs = min(abs_value > 0 ? abs_value : splat(__builtin_inf()), min_abs);
                    batch_nan_flags += value * 0;
                }
                nan_flags += batch_nan_flags;
                store(ranges.low + column, low);
                store(ranges.high + column, high);
                store(ranges.min_nonzero_magnitude + column, min_abs);
            });
        }
    });
    return sum_lanes(nan_flags) == 0;
}

/// A column's contribution to a cost. `masked` is `squared`, or 0 for a missing value.
enum class CostTerm : std::uint8_t { squared, absolute, masked };

/// Writes one row's reference cost at `NCenters` consecutive centers, `out_step` apart. Column f
/// is added to partial sum f mod 16, then the upper half of the sums is added to the lower half
/// until one is left. No operation is fused.
template <CostTerm Term, size_t NCenters, class Value>
FASTKM_INLINE void compute_row_costs(const Value* row, const double* centers, size_t stride,
                                     size_t n_columns, double scale, double* out, size_t out_step) {
    constexpr size_t n_sums = 16;
    constexpr size_t n_vectors = n_sums / double_lanes;
    const auto get_term = [&](Doubles values, size_t c, size_t column) {
        const Doubles delta = (values - load<Doubles>(centers + (c * stride) + column)) * scale;
        if constexpr (Term == CostTerm::masked) return max(delta * delta, Doubles{});
        return Term == CostTerm::absolute ? abs(delta) : delta * delta;
    };
    if (n_columns <= double_lanes) {  // The other partial sums are zero.
        const Doubles values = load_first_doubles(row, n_columns);
        for (size_t c = 0; c < NCenters; ++c) out[c * out_step] = sum_lanes(get_term(values, c, 0));
        return;
    }

    Doubles sums[NCenters][n_vectors]{};
    for_each_batch<n_sums>(n_columns, [&](size_t first, size_t count) {
        FASTKM_UNROLLED_FOR(v, n_vectors) {
            const size_t offset = v * double_lanes;
            if (offset >= count) break;
            const Doubles values =
                load_first_doubles(row + first + offset, min(count - offset, double_lanes));
            FASTKM_UNROLLED_FOR(c, NCenters) { sums[c][v] += get_term(values, c, first + offset); }
        }
    });
    FASTKM_UNROLLED_FOR(c, NCenters) {
        FASTKM_UNROLL
        for (size_t half = n_vectors / 2; half > 0; half /= 2) {
            FASTKM_UNROLLED_FOR(v, half) { sums[c][v] += sums[c][v + half]; }
        }
        out[c * out_step] = sum_lanes(sums[c][0]);
    }
}

template <CostTerm Term>
FASTKM_KERNEL void compute_costs(const Rows& rows, const double* centers, size_t stride,
                                 const Label* labels, double scale, double* out) {
    const RowPrefetcher prefetcher(rows);
    dispatch_row_type(rows, [&](auto get_row) {
        for (size_t i = 0; i < rows.count; ++i) {
            prefetcher.prefetch_ahead(i);
            const size_t center = labels != nullptr ? static_cast<size_t>(labels[i]) : 0;
            compute_row_costs<Term, 1>(get_row(i), centers + (center * stride), 0, rows.n_columns,
                                       scale, out + i, 0);
        }
    });
}

/// Centers that share each load of a row. Their partial sums occupy eight vector registers.
constexpr size_t centers_per_load = double_lanes / 2;

FASTKM_KERNEL void compute_distance_table(const Rows& rows, const double* centers, size_t stride,
                                          size_t n_centers, double scale, double* out) {
    size_t first = 0;
    for (; first + centers_per_load <= n_centers; first += centers_per_load) {
        dispatch_row_type(rows, [&](auto get_row) {
            for (size_t i = 0; i < rows.count; ++i) {
                compute_row_costs<CostTerm::squared, centers_per_load>(
                    get_row(i), centers + (first * stride), stride, rows.n_columns, scale,
                    out + (first * rows.count) + i, rows.count);
            }
        });
    }
    for (; first < n_centers; ++first)
        compute_costs<CostTerm::squared>(rows, centers + (first * stride), 0, nullptr, scale,
                                         out + (first * rows.count));
}

/// Sums in the order of `compute_row_costs`, for four centers at a time.
FASTKM_KERNEL void compute_float_costs(const float* row, const float* centers, size_t stride,
                                       const Label* labels, size_t count, float* out) {
    constexpr size_t n_centers = 4;
    constexpr size_t n_vectors = max_lanes / lanes;
    for (size_t first = 0; first < count; first += n_centers) {
        const float* listed[n_centers];
        FASTKM_UNROLLED_FOR(c, n_centers) {
            listed[c] = centers + (static_cast<size_t>(labels[min(first + c, count - 1)]) * stride);
        }
        Floats sums[n_centers][n_vectors]{};
        for (size_t column = 0; column < stride; column += max_lanes) {
            FASTKM_UNROLLED_FOR(v, n_vectors) {
                const auto values = load<Floats>(row + column + (v * lanes));
                FASTKM_UNROLLED_FOR(c, n_centers) {
                    const Floats delta = values - load<Floats>(listed[c] + column + (v * lanes));
                    sums[c][v] += delta * delta;
                }
            }
        }
        FASTKM_UNROLLED_FOR(c, n_centers) {
            FASTKM_UNROLL
            for (size_t half = n_vectors / 2; half > 0; half /= 2) {
                FASTKM_UNROLLED_FOR(v, half) { sums[c][v] += sums[c][v + half]; }
            }
            if (first + c < count) out[first + c] = sum_lanes(sums[c][0]);
        }
    }
}

/// The unevaluated sum high + low, with about 106 significant bits.
struct DoubleDouble {
    Doubles high;
    Doubles low;
};

/// Knuth's error-free sum.
FASTKM_INLINE DoubleDouble two_sum(Doubles a, Doubles b) {
    const Doubles sum = a + b;
    const Doubles b_virtual = sum - a;
    return {sum, (a - (sum - b_virtual)) + (b - b_virtual)};
}

/// Dekker's error-free product, which needs no fused multiply-add.
FASTKM_INLINE DoubleDouble two_product(Doubles a, Doubles b) {
    const auto split = [](Doubles value) {  // Veltkamp's split into two 26-bit halves.
        const Doubles scaled = value * (0x1p27 + 1);
        const Doubles high = scaled - (scaled - value);
        return DoubleDouble{high, value - high};
    };
    const DoubleDouble x = split(a);
    const DoubleDouble y = split(b);
    const Doubles product = a * b;
    return {product,
            ((x.high * y.high) - product + (x.high * y.low) + (x.low * y.high)) + (x.low * y.low)};
}

/// Adding `rounding_bias` * unit rounds a smaller value to a multiple of unit, and leaves the
/// integer quotient in the low mantissa bits.
constexpr double rounding_bias = 0x1.8p52;

/// The word indices in a record of one vector's limbs, which are `line_size` words apart.
struct LimbRange {
    size_t first;
    size_t end;
};

FASTKM_INLINE LimbRange get_weight_limbs(const SumFormat& format) {
    return {SumFormat::line_size, format.limb_offsets[0]};
}

FASTKM_INLINE LimbRange get_column_limbs(const SumFormat& format, size_t column) {
    const size_t* start = format.limb_offsets + (column / SumFormat::line_size);
    return {start[0] + (column % SumFormat::line_size), start[1]};
}

/// The records that a row moves between. `from` is used only if `HasSource`.
struct RecordPair {
    std::uint64_t* from;
    std::uint64_t* to;
};

FASTKM_INLINE std::uint64_t* get_record(Label label, const SumFormat& format,
                                        std::uint64_t* records) {
    return records + (static_cast<size_t>(label) * format.record_size);
}

/// Splits `value` into an integer per limb, and moves those from `pair.from` to `pair.to`.
template <bool HasSource>
FASTKM_INLINE void move_limbs(Doubles value, const double* unit, RecordPair pair, LimbRange limbs) {
    for (size_t word = limbs.first; word < limbs.end; word += SumFormat::line_size, ++unit) {
        const Doubles bias = splat(*unit * rounding_bias);
        const Doubles rounded = value + bias;
        const Words units = bit_cast<Words>(rounded) - bit_cast<Words>(bias);
        store(pair.to + word, load<Words>(pair.to + word) + units);
        if constexpr (HasSource) store(pair.from + word, load<Words>(pair.from + word) - units);
        value -= rounded - bias;
    }
}

/// Moves one row. `visit_row(move)` must call `move(column, values)` for all nonzero columns.
template <bool HasSource, class VisitRow>
FASTKM_INLINE void move_row(VisitRow visit_row, const double* weight, const SumFormat& format,
                            RecordPair pair) {
    pair.to[SumFormat::count_word] += 1;
    pair.to[SumFormat::updates_word] += 1;
    if constexpr (HasSource) {
        pair.from[SumFormat::count_word] -= 1;
        pair.from[SumFormat::updates_word] += 1;
    }
    const auto move = [&](Doubles value, LimbRange limbs) {
        move_limbs<HasSource>(value, format.limb_unit, pair, limbs);
    };
    const auto load_scale = [&](size_t column) {
        return load<Doubles>(format.column_scale + column);
    };
    if (weight == nullptr) {
        visit_row([&](size_t column, Doubles values) {
            move(values * load_scale(column), get_column_limbs(format, column));
        });
        return;
    }
    const Doubles factor = splat(*weight * format.max_value);
    move(factor * format.max_value, get_weight_limbs(format));
    visit_row([&](size_t column, Doubles values) {
        const DoubleDouble product = two_product(values * load_scale(column), factor);
        const LimbRange limbs = get_column_limbs(format, column);
        move(product.high, limbs);
        move(product.low, limbs);
    });
}

FASTKM_KERNEL void move_rows(const Rows& rows, const double* weights, const Label* from,
                             const Label* to, const SumFormat& format_ref, std::uint64_t* records) {
    const SumFormat format = format_ref;  // A local copy cannot alias `records`.
    const RowPrefetcher prefetcher(rows);
    dispatch_row_type(rows, [&](auto get_row) {
        for (size_t i = 0; i < rows.count; ++i) {
            prefetcher.prefetch_ahead(i);
            const auto visit_row = [&, values = get_row(i)](auto move) {
                for_each_batch<double_lanes>(format.n_columns, [&](size_t column, size_t count) {
                    move(column, load_first_doubles(values + column, count));
                });
            };
            const double* weight = weights != nullptr ? weights + i : nullptr;
            std::uint64_t* target = get_record(to[i], format, records);
            if (from != nullptr) {
                move_row<true>(visit_row, weight, format,
                               {get_record(from[i], format, records), target});
            } else {
                move_row<false>(visit_row, weight, format, {nullptr, target});
            }
        }
    });
}

FASTKM_INLINE DoubleDouble sum_limbs(const double* unit, const std::uint64_t* record,
                                     LimbRange limbs) {
    // Below AVX-512 there is no uint64 to double conversion, so use the 2^52 bias.
    const auto to_double = [](Words half) {
        return bit_cast<Doubles>(half | bit_cast<Words>(splat(0x1p52))) - 0x1p52;
    };
    DoubleDouble total{};
    const auto add = [&](Doubles term) {
        const DoubleDouble sum = two_sum(total.high, term);
        total = two_sum(sum.high, sum.low + total.low);
    };
    for (size_t word = limbs.first; word < limbs.end; word += SumFormat::line_size, ++unit) {
        const auto units = load<Words>(record + word);
        const Doubles high_half = to_double((units >> 32U) ^ 0x80000000U) - 0x1p31;
        add(high_half * (*unit * 0x1p32));
        add(to_double(units & 0xFFFFFFFFU) * *unit);
    }
    return total;
}

/// Divides in double-double arithmetic, so that the mean of identical rows equals that row.
FASTKM_KERNEL double compute_mean(const SumFormat& format, const std::uint64_t* record,
                                  double* mean, double* remainder) {
    DoubleDouble weight{splat(static_cast<double>(record[SumFormat::count_word])), Doubles{}};
    if (format.is_weighted) {
        const DoubleDouble total = sum_limbs(format.limb_unit, record, get_weight_limbs(format));
        weight = {total.high / format.max_value, total.low / format.max_value};
    }
    for (size_t column = 0; column < format.n_columns; column += double_lanes) {
        const DoubleDouble sum =
            sum_limbs(format.limb_unit, record, get_column_limbs(format, column));
        const Doubles q0 = sum.high / weight.high;  // First approximation of the quotient.
        const DoubleDouble product = two_product(q0, weight.high);
        const Doubles residual =
            ((sum.high - product.high) - product.low + sum.low) - (q0 * weight.low);
        const DoubleDouble quotient = two_sum(q0, residual / weight.high);
        // Inverts a power of two by negating its exponent.
        const auto inverse_scale = bit_cast<Doubles>(bit_cast<Words>(splat(0x1p1023)) -
                                                     load<Words>(format.column_scale + column));
        store(mean + column, quotient.high * inverse_scale);
        store(remainder + column, quotient.low * inverse_scale);
    }
    return format.is_weighted ? weight.high[0] / format.max_value : weight.high[0];
}

}  // namespace
}  // namespace fastkm
