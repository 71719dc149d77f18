// The Yinyang filter's microkernel: finds the two lowest scores of each listed row in a group of
// panels. A panel stores `panel_size` quantized centers transposed, one center (slot) per lane.
#pragma once

#include "simd/pair_error_bound.hpp"

namespace fastkm {
namespace {

constexpr size_t panel_vectors = panel_size / lanes;
/// Gives at least eight accumulators, enough to saturate two multiply-add units.
constexpr size_t microkernel_rows = lanes / 2;
/// These low bits of a score are replaced by its slot in the panel, so `min` also gives the argmin.
constexpr std::int32_t slot_mask = panel_size - 1;

struct TopTwo {
    Floats first;
    Floats second;
};

FASTKM_INLINE TopTwo merge_top_two(TopTwo a, TopTwo b) {
    return {min(a.first, b.first), min(max(a.first, b.first), min(a.second, b.second))};
}

/// Reduces `a` and `b` to half their lanes each, packed in one vector. After one such step per
/// `Width`, lane i holds the top two of row i: a transpose and a reduction combined.
template <size_t Width, bool HasSecond>
FASTKM_INLINE TopTwo reduce_pair(TopTwo a, TopTwo b) {
    const Floats even = interleave<Width, false>(a.first, b.first);
    const Floats odd = interleave<Width, true>(a.first, b.first);
    if constexpr (!HasSecond) return {min(even, odd), max(even, odd)};
    return merge_top_two({even, interleave<Width, false>(a.second, b.second)},
                         {odd, interleave<Width, true>(a.second, b.second)});
}

template <size_t NRows>
FASTKM_INLINE TopTwo reduce_rows(const TopTwo* rows) {
    if constexpr (NRows == 1) {
        return rows[0];
    } else {
        return reduce_pair<NRows / 2, (NRows > 2 || panel_vectors > 1)>(
            reduce_rows<NRows / 2>(rows), reduce_rows<NRows / 2>(rows + (NRows / 2)));
    }
}

/// Words of a row per broadcast, chosen so that each broadcast feeds at least two multiply-adds.
constexpr size_t words_per_broadcast = panel_vectors == 1 ? 2 : 1;
constexpr size_t vectors_per_broadcast = words_per_broadcast * panel_vectors;

FASTKM_INLINE Ints broadcast_words(const Word* words) {
    if constexpr (words_per_broadcast == 1) return splat(*words);
    return bit_cast<Ints>(load<std::uint64_t>(words) - Words{});
}

/// Calls `consume(row, vector, scores)` for `NRows` rows and each vector of a panel's slots.
template <Precision P, size_t NRows, class Consume>
FASTKM_INLINE void score_panel(const QuantizedRows& rows, const Offset* offsets, const Word* panel,
                               size_t n_lines, Consume consume) {
    using Sum = typename Codec<P>::Sum;
    const Word* words[NRows];
    FASTKM_UNROLLED_FOR(r, NRows) {
        words[r] = rows.words + (static_cast<size_t>(offsets[r]) * rows.stride);
    }
    Sum sums[NRows][vectors_per_broadcast];
    // GCC would clear a braced array with `rep stos`, which is slow to start.
    for_each_unrolled<NRows, vectors_per_broadcast>([&](size_t r, size_t v) {
        Sum zero{};
        keep_in_register(zero);
        sums[r][v] = zero;
    });
    if constexpr (Codec<P>::is_segmented) {
        accumulate_segments(
            sums, n_lines,
            [&](size_t r, size_t /*v*/, size_t word) { return splat(words[r][word]); },
            [&](size_t /*r*/, size_t v, size_t word) {
                return load<Ints>(panel + (word * panel_size) + (v * lanes));
            },
            [](size_t /*n_words*/) {});
        panel += n_lines * panel_size;
    } else {
        size_t word = 0;
        do {
            FASTKM_UNROLLED_FOR(r, NRows) {
                FASTKM_UNROLLED_FOR(v, vectors_per_broadcast) {
                    sums[r][v] = Codec<P>::accumulate(sums[r][v], broadcast_words(words[r] + word),
                                                      load<Ints>(panel + (v * lanes)));
                }
            }
            panel += words_per_broadcast * panel_size;
        } while ((word += words_per_broadcast) < n_lines);
    }

    FASTKM_UNROLLED_FOR(r, NRows) {
        FASTKM_UNROLL
        for (Sum& sum : sums[r]) keep_in_register(sum);
        if constexpr (words_per_broadcast == 2) {
            sums[r][0] = interleave<1, false>(sums[r][0], sums[r][1]) +
                         interleave<1, true>(sums[r][0], sums[r][1]);
        }
        FASTKM_UNROLLED_FOR(v, panel_vectors) {
            const Word* metadata = panel + (v * lanes);
            consume(r, v,
                    Codec<P>::to_score(
                        sums[r][v] + Codec<P>::get_microkernel_correction(load<Ints>(metadata)),
                        splat(rows.metadata[offsets[r]].scale),
                        load<Floats>(metadata + (2 * panel_size)),
                        load<Floats>(metadata + panel_size)));
        }
    }
}

FASTKM_INLINE Floats load_center_scales(const Word* panel, size_t n_lines, size_t vector) {
    return load<Floats>(panel + ((n_lines + 2) * panel_size) + (vector * lanes));
}

/// Like `score_panel`, with the ranking scores of `PairErrorBound` for `get_row_term(row)`.
template <Precision P, size_t NRows, class GetRowTerm, class Consume>
FASTKM_INLINE void compute_ranking_scores(const QuantizedRows& rows, const Offset* offsets,
                                          const Word* panel, size_t n_lines,
                                          GetRowTerm get_row_term, Consume consume) {
    score_panel<P, NRows>(rows, offsets, panel, n_lines, [&](size_t r, size_t v, Floats scores) {
        consume(r, v,
                PairErrorBound<P>::to_ranking_score(scores, splat(get_row_term(r)),
                                                    load_center_scales(panel, n_lines, v)));
    });
}

/// Not inlined, so that all vector registers are available for its accumulators.
template <Precision P>
__attribute__((noinline, flatten)) void rank_panel(const QuantizedRows& rows,
                                                   const float* row_terms, const Offset* offsets,
                                                   const Word* panel, size_t n_lines, TopTwo& out) {
    TopTwo top_twos[microkernel_rows];
    compute_ranking_scores<P, microkernel_rows>(
        rows, offsets, panel, n_lines, [&](size_t r) { return row_terms[offsets[r]]; },
        [&](size_t r, size_t v, Floats scores) {
            const Ints slots = lane_indices() + static_cast<Label>(v * lanes);
            const TopTwo packed{bit_cast<Floats>((bit_cast<Ints>(scores) & ~slot_mask) | slots),
                                splat(infinity)};
            top_twos[r] = v == 0 ? packed : merge_top_two(packed, top_twos[r]);
        });
    out = reduce_rows<microkernel_rows>(top_twos);
}

FASTKM_INLINE const Word* get_panel(const PanelsView& panels, size_t panel) {
    return panels.panels + (panel * (panels.n_lines + PanelsView::metadata_lines) * panel_size);
}

FASTKM_INLINE size_t get_group_end(const PanelsView& panels, size_t group) {
    return min((group + 1) * panels.panels_per_group, panels.n_panels);
}

/// Finds each listed row's two lowest ranking scores in `group`, and the slot of the lowest.
template <Precision P>
FASTKM_INLINE void rank_group(const QuantizedRows& rows, const float* row_terms,
                              const RowList& listed, const PanelsView& panels, size_t group,
                              TopTwoScores& listed_scores) {
    const size_t begin = group * panels.panels_per_group;
    const size_t end = get_group_end(panels, group);
    const size_t count = listed.count;
    for (size_t first = 0; first < count; first += lanes) {
        TopTwo best{splat(infinity), splat(infinity)};
        Ints first_slot = splat(static_cast<Label>(begin * panel_size));
        for (size_t panel = begin; panel < end; ++panel) {
            const bool has_both = first + microkernel_rows < count;
            TopTwo halves[2];
            for (size_t i = 0; i < (has_both ? 2 : 1); ++i) {
                rank_panel<P>(rows, row_terms, listed.rows + first + (i * microkernel_rows),
                              get_panel(panels, panel), panels.n_lines, halves[i]);
            }
            const TopTwo next =
                reduce_pair<microkernel_rows, true>(halves[0], halves[has_both ? 1 : 0]);
            first_slot = next.first < best.first ? splat(static_cast<Label>(panel * panel_size))
                                                 : first_slot;
            best = merge_top_two(next, best);
        }
        store(listed_scores.first + first, best.first);
        store(listed_scores.second + first, best.second);
        store(listed_scores.slot + first, first_slot | (bit_cast<Ints>(best.first) & slot_mask));
    }
}

}  // namespace
}  // namespace fastkm
