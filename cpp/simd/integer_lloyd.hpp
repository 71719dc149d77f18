// Lloyd's steps on rows and centers that are rounded to 16-bit integers. The arithmetic is exact,
// so the results are equal at every vector width.
#pragma once

#include "simd/dot.hpp"
#include "simd/integer_types.hpp"
#include "simd/loops.hpp"

namespace fastkm {
namespace {

constexpr size_t integer_tile_vectors = integer_tile_rows / lanes;
using IntegerScores = Ints[integer_tile_vectors];

FASTKM_INLINE Ints add_pair_products(Ints sum, Ints row, Ints center) {
    if constexpr (has_int16_dot) return add_int16_products(sum, row, center);
    const auto get_low = [](Ints pair) { return ((pair & 0xFFFF) ^ 0x8000) - 0x8000; };
    return sum + (get_low(row) * get_low(center)) + ((row >> 16) * (center >> 16));
}

FASTKM_INLINE Ints round_to_ints(Floats values) {
    constexpr float bias = 0x1.8p23F;
    return bit_cast<Ints>(values + bias) - bit_cast<Ints>(splat(bias));
}

FASTKM_KERNEL void round_rows(const Rows& rows, const double* origin, double scale,
                              std::int16_t* out, size_t stride) {
    const RowPrefetcher prefetcher(rows);
    const size_t n_columns = rows.n_columns;
    dispatch_row_type(rows, [&](auto get_row) {
        for (size_t i = 0; i < rows.count; ++i) {
            prefetcher.prefetch_ahead(i);
            const auto load_scaled = [&](size_t j) {
                if (j >= n_columns) return Doubles{};
                const size_t count = min(n_columns - j, double_lanes);
                return (load_first_doubles(get_row(i) + j, count) - load<Doubles>(origin + j)) *
                       scale;
            };
            for (size_t j = 0; j < stride; j += lanes) {
                Word codes[lanes / 2];
                store_codes<2>(
                    codes, round_to_ints(to_floats(load_scaled(j), load_scaled(j + double_lanes))));
                constexpr size_t part =
                    lanes < integer_row_alignment ? lanes : integer_row_alignment;
                for (size_t p = 0; p < lanes && j + p < stride; p += part)
                    __builtin_memcpy(out + (i * stride) + j + p, codes + (p / 2), part * 2);
            }
        }
    });
}

FASTKM_KERNEL void pack_integer_tiles(const IntegerRowsView& rows_ref, size_t begin, size_t end,
                                      Word* tiles, Word* squared_norms) {
    const IntegerRowsView rows = rows_ref;
    const size_t n_value_words = (rows.n_columns + 1) / 2;
    for (size_t first = begin * integer_tile_rows; first < end * integer_tile_rows;
         first += lanes) {
        const size_t lane = first % integer_tile_rows;
        Word* lines = tiles + ((first - lane) * rows.n_words) + lane;
        Ints squares{};
        for (size_t word = 0; word < rows.n_words; word += 4) {
            Floats columns[4];
            transpose_quads(
                [&](size_t i) {
                    const size_t row = min(first + i, rows.count - 1);
                    return load<Quad>(rows.values + (row * rows.stride) + (2 * word));
                },
                columns);
            FASTKM_UNROLLED_FOR(j, 4) {
                const auto line = bit_cast<Ints>(columns[j]);
                if (word < n_value_words) squares = add_pair_products(squares, line, line);
                if (word + j < rows.n_words) store(lines + ((word + j) * integer_tile_rows), line);
            }
        }
        store(squared_norms + first, squares);
    }
}

constexpr size_t masked_words = SIZE_MAX;

/// Calls `body(n_words)`, with a compile-time constant for narrow rows, with `masked_words` if
/// values are missing, and otherwise with 0.
template <size_t MaxWords = 8, class Body>
FASTKM_INLINE void dispatch_word_count(const IntegerRowsView& rows, Body body) {
    if constexpr (MaxWords > 0) {
        if (rows.n_words != MaxWords || rows.mask_offset > 0)
            return dispatch_word_count<MaxWords - 1>(rows, body);
    } else {
        if (rows.mask_offset > 0) return body(std::integral_constant<size_t, masked_words>{});
    }
    body(std::integral_constant<size_t, MaxWords>{});
}

/// One tile, with its rows' labels and scores. `NWords` is from `dispatch_word_count`.
template <size_t NWords>
class IntegerTile {
public:
    FASTKM_INLINE IntegerTile(const IntegerRowsView& rows, const IntegerCentersView& centers,
                              const IntegerLabelsView& out, size_t index)
        : centers_(centers),
          words_(rows.tiles + (index * rows.n_words * integer_tile_rows)),
          n_words_((rows.n_columns + 1) / 2),
          mask_words_(words_ + (rows.mask_offset / 2 * integer_tile_rows)),
          squared_norms_(rows.squared_norms + (index * integer_tile_rows)),
          labels_(out.labels + (index * integer_tile_rows)),
          scores_(out.scores + (index * integer_tile_rows)) {}

    /// With `keeps_scores`, a row changes its label only for a lower score than its current one.
    template <class GetCenter>
    FASTKM_INLINE void assign(size_t count, GetCenter get_center, bool keeps_scores) const {
        IntegerScores best;
        IntegerScores nearest;
        FASTKM_UNROLLED_FOR(v, integer_tile_vectors) {
            best[v] = keeps_scores ? load<Ints>(scores_ + (v * lanes)) : splat(INT32_MAX);
            nearest[v] = keeps_scores ? load<Ints>(labels_ + (v * lanes)) : Ints{};
        }
        for (size_t i = 0; i < count; ++i) {
            const Label center = get_center(i);
            IntegerScores scores;
            compute_scores(center, scores);
            FASTKM_UNROLLED_FOR(v, integer_tile_vectors) {
                // The centers ascend, so the maximum needs no blend.
                nearest[v] = max(splat(center) & (scores[v] < best[v]), nearest[v]);
                best[v] = min(scores[v], best[v]);
            }
        }
        FASTKM_UNROLLED_FOR(v, integer_tile_vectors) {
            store(scores_ + (v * lanes), best[v]);
            store(labels_ + (v * lanes), nearest[v]);
        }
    }

    /// Assigns among the centers in `mask`, or among all if it is empty.
    FASTKM_INLINE void assign_among(const std::uint64_t* mask) const {
        Label listed[max_integer_centers + max_lanes];
        size_t count = list_set_bits(centers_.count, listed,
                                     [mask](size_t first) { return mask[first / mask_word_bits]; });
        if (count == 0) {
            for (; count < centers_.count; ++count) listed[count] = static_cast<Label>(count);
        }
        assign(count, [&](size_t i) { return listed[i]; }, false);
    }

    /// Sets the bits of the listed centers whose score is below the limit of any row.
    FASTKM_INLINE void add_candidates(const Label* listed, size_t count, const Word* limits,
                                      std::uint64_t* mask) const {
        for (size_t first = 0; first < count; first += mask_word_bits) {
            std::uint64_t bits =
                test_centers(first, count, limits, [listed](size_t i) { return listed[i]; });
            for (; bits != 0; bits &= bits - 1) {
                const auto center = static_cast<size_t>(listed[first + __builtin_ctzll(bits)]);
                mask[center / mask_word_bits] |= 1ULL << (center % mask_word_bits);
            }
        }
    }

    FASTKM_INLINE void replace_candidates(const Word* limits, std::uint64_t* mask) const {
        for (size_t first = 0; first < centers_.count; first += mask_word_bits) {
            *mask++ = test_centers(first, centers_.count, limits,
                                   [](size_t i) { return static_cast<Label>(i); });
        }
    }

    [[nodiscard]] FASTKM_INLINE bool exceeds_limits(const Word* limits) const {
        Ints differences{};
        for (size_t i = 0; i < integer_tile_rows; i += lanes)
            differences |= load<Ints>(limits + i) - load<Ints>(scores_ + i);
        return mask_negative(differences) != 0;
    }

    FASTKM_INLINE void set_limits(float margin_ratio, Word* limits) const {
        Ints fractions{};
        for (size_t i = 0; i < integer_tile_rows; i += lanes) {
            fractions += (load<Ints>(scores_ + i) + load<Ints>(squared_norms_ + i)) /
                         static_cast<Word>(integer_tile_rows);
        }
        const auto mean_cost = static_cast<float>(sum_lanes(fractions));
        const Word margin = static_cast<Word>(mean_cost * margin_ratio) + 1;
        for (size_t i = 0; i < integer_tile_rows; i += lanes)
            store(limits + i, load<Ints>(scores_ + i) + margin);
    }

private:
    FASTKM_INLINE void compute_scores(Label center, IntegerScores& scores) const {
        const Word* codes = centers_.codes + (static_cast<size_t>(center) * centers_.stride);
        const auto add_line = [&](size_t word) {
            FASTKM_UNROLLED_FOR(v, integer_tile_vectors) {
                const auto line = load<Ints>(words_ + (word * integer_tile_rows) + (v * lanes));
                scores[v] = add_pair_products(scores[v], line, splat(codes[word]));
            }
        };
        FASTKM_UNROLLED_FOR(v, integer_tile_vectors) {
            scores[v] = splat(centers_.squared_norms[center]);
        }
        if constexpr (NWords == masked_words) {
            IntegerScores excess{};  // Four times the center's squares in the missing columns.
            for (size_t word = 0; word < n_words_; ++word) {
                add_line(word);
                FASTKM_UNROLLED_FOR(v, integer_tile_vectors) {
                    const auto mask =
                        load<Ints>(mask_words_ + (word * integer_tile_rows) + (v * lanes));
                    excess[v] =
                        add_pair_products(excess[v], mask & codes[word], splat(codes[word]));
                }
            }
            FASTKM_UNROLLED_FOR(v, integer_tile_vectors) { scores[v] -= excess[v] >> 2; }
        } else if constexpr (NWords > 0) {
            FASTKM_UNROLLED_FOR(word, NWords) { add_line(word); }
        } else {
            _Pragma("GCC unroll 4") for (size_t word = 0; word < n_words_; ++word) add_line(word);
        }
    }

    /// Bit i is whether the center `get_center(first + i)` has a score below any row's limit.
    template <class GetCenter>
    FASTKM_INLINE std::uint64_t test_centers(size_t first, size_t count, const Word* limits,
                                             GetCenter get_center) const {
        std::uint64_t bits = 0;
        for (size_t i = min(first + mask_word_bits, count); i-- > first;) {
            IntegerScores scores;
            compute_scores(get_center(i), scores);
            Ints differences{};  // The scores and limits are too small for an overflow.
            FASTKM_UNROLLED_FOR(v, integer_tile_vectors) {
                differences |= scores[v] - load<Ints>(limits + (v * lanes));
            }
            bits = (2 * bits) + (mask_negative(differences) != 0 ? 1 : 0);
        }
        return bits;
    }

    IntegerCentersView centers_;
    const Word* words_;
    size_t n_words_;
    const Word* mask_words_;
    const Word* squared_norms_;
    Label* labels_;
    Word* scores_;
};

FASTKM_KERNEL void assign_integer_tiles(const IntegerRowsView& rows, size_t begin, size_t end,
                                        const IntegerCentersView& centers, size_t first_center,
                                        const IntegerLabelsView& out) {
    const auto get_center = [=](size_t i) { return static_cast<Label>(first_center + i); };
    dispatch_word_count(rows, [&](auto n_words) {
        for (size_t index = begin; index < end; ++index) {
            IntegerTile<decltype(n_words)::value>(rows, centers, out, index)
                .assign(centers.count - first_center, get_center, first_center > 0);
        }
    });
}

FASTKM_KERNEL void assign_among_candidates(const IntegerRowsView& rows, size_t begin, size_t end,
                                           const IntegerCentersView& centers,
                                           const CandidateSetsView& sets,
                                           const IntegerLabelsView& out) {
    dispatch_word_count(rows, [&](auto n_words) {
        for (size_t index = begin; index < end; ++index) {
            const IntegerTile<decltype(n_words)::value> tile(rows, centers, out, index);
            std::uint64_t* mask = sets.masks + (index * sets.mask_stride);
            Word* limits = sets.limits + (index * integer_tile_rows);
            for (size_t i = 0; i < sets.mask_stride; ++i) mask[i] &= sets.is_current[i];
            tile.add_candidates(sets.outdated, sets.n_outdated, limits, mask);
            tile.assign_among(mask);
            if (!sets.resets_limits && !tile.exceeds_limits(limits)) continue;

            tile.set_limits(sets.margin_ratio, limits);
            tile.replace_candidates(limits, mask);
            tile.assign_among(mask);
            tile.set_limits(sets.margin_ratio, limits);
        }
    });
}

FASTKM_KERNEL void move_integer_rows(const IntegerRowsView& rows_ref, const Label* labels,
                                     const IntegerSumsView& sums_ref) {
    const IntegerRowsView rows = rows_ref;  // Local copies cannot alias the records.
    const IntegerSumsView sums = sums_ref;
    // The record before the first one belongs to the unassigned rows.
    const auto get_record = [&](Label label) {
        return sums.records + (label * static_cast<std::ptrdiff_t>(sums.record_size));
    };
    for_each_batch<max_block_rows>(rows.count, [&](size_t first, size_t n_rows) {
        Offset changed[list_capacity];
        size_t n_changed = 0;
        for (size_t i = 0; i < n_rows; i += lanes) {
            const LaneMask is_equal =
                mask_equal(load<Ints>(labels + first + i), load<Ints>(sums.labels + first + i));
            n_changed +=
                compress_store(changed + n_changed, lane_indices() + static_cast<Offset>(i),
                               ~is_equal & mask_first_lanes(n_rows - i));
        }
        for (size_t i = 0; i < n_changed; ++i) {
            const size_t row = first + static_cast<size_t>(changed[i]);
            double* from = get_record(sums.labels[row]);
            double* to = get_record(sums.labels[row] = labels[row]);
            const auto move = [&](size_t index, auto amount) {
                store(from + index, load<decltype(amount)>(from + index) - amount);
                store(to + index, load<decltype(amount)>(to + index) + amount);
            };
            const double weight = rows.weights != nullptr ? rows.weights[row] : 1;
            move(IntegerSumsView::count_index, 1.0);
            move(IntegerSumsView::weight_index, weight);
            move(IntegerSumsView::squared_norm_index, weight * rows.squared_norms[row]);
            for (size_t j = 0; j < rows.mask_offset + rows.n_columns; j += double_lanes) {
                move(IntegerSumsView::header_size + j,
                     load_int16(rows.values + (row * rows.stride) + j) * weight);
            }
        }
    });
}

/// Returns whether the center's norm is within the limit.
FASTKM_INLINE bool encode_integer_center(const IntegerCentersView& centers, size_t center,
                                         size_t n_columns) {
    const size_t offset = center * centers.stride;
    Ints squares{};
    for (size_t j = 0; j < n_columns; j += lanes) {
        const auto values = load<Ints>(centers.values + offset + j);
        store_codes<2>(centers.codes + offset + (j / 2), values * -2);
        squares += values * values;
    }
    centers.squared_norms[center] = sum_lanes(squares);
    return centers.squared_norms[center] <= max_integer_norm * max_integer_norm;
}

FASTKM_KERNEL void set_integer_centers(const double* values, size_t first, size_t n_columns,
                                       const IntegerCentersView& centers) {
    for (size_t center = first; center < centers.count; ++center) {
        const size_t offset = center * centers.stride;
        for (size_t j = offset; j < offset + n_columns; j += lanes) {
            const Ints rounded = round_to_ints(
                to_floats(load<Doubles>(values + j), load<Doubles>(values + j + double_lanes)));
            store(centers.values + j, rounded);
            store(centers.means + j, rounded);
        }
        encode_integer_center(centers, center, n_columns);
    }
}

FASTKM_KERNEL double update_integer_centers(const IntegerSumsView& sums,
                                            const IntegerRowsView& rows, float momentum,
                                            const IntegerCentersView& centers_ref) {
    const IntegerCentersView centers = centers_ref;
    const size_t n_columns = rows.n_columns;
    double gain = 0;
    for (size_t center = 0; center < centers.count; ++center) {
        const double* record = sums.records + (center * sums.record_size);
        const double weight = record[IntegerSumsView::weight_index];
        if (weight == 0) continue;
        const double inverse_weight = 1 / weight;
        Word* values = centers.values + (center * centers.stride);
        Word* means = centers.means + (center * centers.stride);
        Ints squared_moves{};
        Ints alignments{};
        for (size_t j = 0; j < n_columns; j += lanes) {
            const double* sum = record + IntegerSumsView::header_size + j;
            const auto divide = [&](const double* sums) {
                if (rows.mask_offset == 0) return load<Doubles>(sums) * inverse_weight;
                return load<Doubles>(sums) / (load<Doubles>(sums + rows.mask_offset) + weight);
            };
            const Floats quotient = to_floats(divide(sum), divide(sum + double_lanes));
            // A column with no observed value has a NaN quotient, and keeps its mean.
            const Ints mean =
                abs(quotient) < infinity ? round_to_ints(quotient) : load<Ints>(means + j);
            const Ints move = mean - load<Ints>(means + j);
            squared_moves += move * move;
            alignments += move * (mean - load<Ints>(values + j));
            store(means + j, mean);
            store(values + j,
                  mean + round_to_ints(__builtin_convertvector(move, Floats) * momentum));
        }
        gain += weight * sum_lanes(squared_moves);
        // As in solvers/momentum.hpp, a center that has overshot its mean returns to it.
        if (sum_lanes(alignments) > 0 && encode_integer_center(centers, center, n_columns))
            continue;
        for (size_t j = 0; j < n_columns; j += lanes) store(values + j, load<Ints>(means + j));
        encode_integer_center(centers, center, n_columns);
    }
    return gain;
}

}  // namespace
}  // namespace fastkm
