// Cluster sums, reference costs and filter dot products over the stored elements of sparse rows.
#pragma once

#include "simd/exact.hpp"

namespace fastkm {
namespace {

constexpr size_t lookahead = 8;  ///< The prefetch distance, in stored elements.

/// Calls `visit(v, vector)` for all values, padded with zeros. `v` cycles below `NVectors`, so that
/// independent accumulators can hide the latency of their updates.
template <size_t NVectors, class Value, class Visit>
FASTKM_INLINE void for_each_interleaved(const Value* values, size_t count, Visit visit) {
    for_each_batch<NVectors * double_lanes>(count, [&](size_t first, size_t size) {
        FASTKM_UNROLLED_FOR(v, NVectors) {
            const size_t offset = v * double_lanes;
            if (offset >= size) break;
            visit(v, load_first_doubles(values + first + offset, min(size - offset, double_lanes)));
        }
    });
}

FASTKM_KERNEL double find_magnitude(const double* values, size_t count) {
    Doubles largest[4]{};
    Doubles nan_flags[4]{};
    for_each_interleaved<4>(values, count, [&](size_t v, Doubles value) {
        largest[v] = max(abs(value), largest[v]);
        nan_flags[v] = multiply_add(value, Doubles{}, nan_flags[v]);
    });
    const Doubles merged = max(max(largest[0], largest[1]), max(largest[2], largest[3]));
    double result = 0;
    FASTKM_UNROLLED_FOR(lane, double_lanes) { result = max<double>(merged[lane], result); }
    return result + sum_lanes((nan_flags[0] + nan_flags[1]) + (nan_flags[2] + nan_flags[3]));
}

FASTKM_KERNEL double estimate_squared_norm(const Rows& row) {
    Doubles sums[4]{};
    dispatch_row_type(row, [&](auto get_row) {
        for_each_interleaved<4>(get_row(0), row.n_columns, [&](size_t v, Doubles value) {
            sums[v] = multiply_add(value, value, sums[v]);
        });
    });
    return sum_lanes((sums[0] + sums[1]) + (sums[2] + sums[3]));
}

FASTKM_INLINE void accumulate(DoubleDouble& total, Doubles term) {
    const DoubleDouble sum = two_sum(total.high, term);
    total = {sum.high, total.low + sum.low};
}

FASTKM_KERNEL void sum_squares(const double* values, size_t count, double scale, double* high,
                               double* low) {
    constexpr size_t n_vectors = n_norm_parts / double_lanes;
    DoubleDouble sums[n_vectors]{};
    for (size_t first = 0; first < count; first += n_norm_parts) {
        FASTKM_UNROLLED_FOR(v, n_vectors) {
            const Doubles value = load<Doubles>(values + first + (v * double_lanes)) * scale;
            accumulate(sums[v], value * value);
        }
    }
    FASTKM_UNROLLED_FOR(v, n_vectors) {
        store(high + (v * double_lanes), sums[v].high);
        store(low + (v * double_lanes), sums[v].low);
    }
}

FASTKM_KERNEL void move_sparse_row(const SparseRow& row_ref, const double* weight, Label from,
                                   Label to, const SumFormat& format_ref, std::uint64_t* records) {
    // Local copies cannot alias `records`.
    const SparseRow row = row_ref;
    const SumFormat format = format_ref;
    // The limbs of a sparse row are scattered, so request all of them before the first is needed.
    for (size_t i = 0; i < row.count; ++i) {
        const LimbRange limbs = get_column_limbs(format, row.columns[i]);
        __builtin_prefetch(format.column_scale + row.columns[i]);
        for (size_t word = limbs.first; word < limbs.end; word += SumFormat::line_size) {
            __builtin_prefetch(get_record(to, format, records) + word);
            if (from != unassigned) __builtin_prefetch(get_record(from, format, records) + word);
        }
    }
    const auto visit_row = [&](auto move) {
        Words lane_numbers{};
        FASTKM_UNROLLED_FOR(lane, double_lanes) { lane_numbers[lane] = lane; }
        for (size_t i = 0; i < row.count; ++i) {
            const size_t column = row.columns[i];
            const std::uint64_t lane = column % double_lanes;
            move(column - lane, lane_numbers == lane ? splat(row.values[i]) : Doubles{});
        }
    };
    std::uint64_t* target = get_record(to, format, records);
    if (from != unassigned) {
        move_row<true>(visit_row, weight, format, {get_record(from, format, records), target});
    } else {
        move_row<false>(visit_row, weight, format, {nullptr, target});
    }
}

template <size_t NVectors>
FASTKM_INLINE void compute_cost_batch(const SparseRow& row, const double* centers, size_t stride,
                                      double scale, double* stored_costs, double* high,
                                      double* low) {
    Doubles costs[NVectors]{};
    DoubleDouble residuals[NVectors];
    FASTKM_UNROLLED_FOR(v, NVectors) {
        residuals[v] = {load<Doubles>(high + (v * double_lanes)),
                        load<Doubles>(low + (v * double_lanes))};
    }
    for (size_t i = 0; i < row.count; ++i) {
        const double* column = centers + (row.columns[i] * stride);
        const double* ahead = centers + (row.columns[min(i + lookahead, row.count - 1)] * stride);
        FASTKM_UNROLLED_FOR(v, NVectors) {
            __builtin_prefetch(ahead + (v * double_lanes));
            const auto value = load<Doubles>(column + (v * double_lanes));
            const Doubles difference = (row.values[i] * scale) - value;
            costs[v] += difference * difference;
            accumulate(residuals[v], -value * value);
        }
    }
    FASTKM_UNROLLED_FOR(v, NVectors) {
        store(stored_costs + (v * double_lanes), costs[v]);
        store(high + (v * double_lanes), residuals[v].high);
        store(low + (v * double_lanes), residuals[v].low);
    }
}

FASTKM_KERNEL void compute_sparse_costs(const SparseRow& row, const double* centers, size_t stride,
                                        double scale, double* stored_costs, double* high,
                                        double* low) {
    for_each_vector_group<5>(stride / double_lanes, [&](auto size, size_t vector) {
        const size_t first = vector * double_lanes;
        compute_cost_batch<decltype(size)::value>(row, centers + first, stride, scale,
                                                  stored_costs + first, high + first, low + first);
    });
}

FASTKM_KERNEL double compute_reference_products(const SparseRow& row, double scale,
                                                const double* centers, size_t stride, double* out) {
    double squared_norm = 0;
    for_each_vector_group<8>(stride / double_lanes, [&](auto size, size_t vector) {
        constexpr size_t n_vectors = decltype(size)::value;
        const double* batch = centers + (vector * double_lanes);
        Doubles sums[n_vectors]{};
        squared_norm = 0;  // Summing it in every batch overlaps its latency with the products'.
        for (size_t i = 0; i < row.count; ++i) {
            const double* column = batch + (row.columns[i] * stride);
            constexpr size_t distance = n_vectors > 2 ? lookahead : 3 * lookahead;
            const double* ahead = batch + (row.columns[min(i + distance, row.count - 1)] * stride);
            const double value = row.values[i] * scale;
            squared_norm += value * value;
            FASTKM_UNROLLED_FOR(v, n_vectors) {
                if (v * vector_bytes % 64 == 0) __builtin_prefetch(ahead + (v * double_lanes));
                sums[v] += load<Doubles>(column + (v * double_lanes)) * value;
            }
        }
        FASTKM_UNROLLED_FOR(v, n_vectors) { store(out + ((vector + v) * double_lanes), sums[v]); }
    });
    return squared_norm;
}

/// Returns the squared norm, whose additions overlap with the loads of the centers.
template <size_t NVectors>
FASTKM_INLINE double compute_product_batch(const SparseRow& row, double scale, const float* centers,
                                           size_t stride, float* out) {
    using DoubleQuad = double __attribute__((vector_size(32)));
    constexpr size_t step = 4;  // Elements that are converted to float32 together.
    // With few vectors, alternating between several sums hides the latency of the additions.
    constexpr size_t n_sums = NVectors < step ? step / NVectors : 1;
    Floats sums[n_sums][NVectors]{};
    const auto add_element = [&](size_t i, size_t s, float value) {
        const float* column = centers + (row.columns[i] * stride);
        const float* ahead = centers + (row.columns[min(i + lookahead, row.count - 1)] * stride);
        FASTKM_UNROLLED_FOR(v, NVectors) {
            if (NVectors > 2 && v * lanes % max_lanes == 0) __builtin_prefetch(ahead + (v * lanes));
            sums[s][v] = multiply_add(load<Floats>(column + (v * lanes)), splat(value), sums[s][v]);
        }
    };
    DoubleQuad squares{};
    size_t first = 0;
    for (; first + step <= row.count; first += step) {
        DoubleQuad values;
        __builtin_memcpy(&values, row.values + first, sizeof values);
        values *= scale;
        squares += values * values;
        const Quad rounded = __builtin_convertvector(values, Quad);
        FASTKM_UNROLLED_FOR(i, step) { add_element(first + i, i % n_sums, rounded[i]); }
    }
    double squared_norm = (squares[0] + squares[2]) + (squares[1] + squares[3]);
    for (; first < row.count; ++first) {
        const double value = row.values[first] * scale;
        squared_norm += value * value;
        add_element(first, 0, static_cast<float>(value));
    }
    FASTKM_UNROLLED_FOR(v, NVectors) {
        for (size_t s = 1; s < n_sums; ++s) sums[0][v] += sums[s][v];
        store(out + (v * lanes), sums[0][v]);
    }
    return squared_norm;
}

FASTKM_KERNEL double compute_sparse_products(const SparseRow& row, double scale,
                                             const float* centers, size_t stride, float* out) {
    double squared_norm = 0;
    for_each_vector_group<8>(stride / lanes, [&](auto size, size_t vector) {
        const size_t first = vector * lanes;
        squared_norm = compute_product_batch<decltype(size)::value>(row, scale, centers + first,
                                                                    stride, out + first);
    });
    return squared_norm;
}

}  // namespace
}  // namespace fastkm
