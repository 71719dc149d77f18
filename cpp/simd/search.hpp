// The threshold scan: lists, for each row, the centers that may be among its `n_nearest` nearest.
#pragma once

#include "simd/panel_microkernel.hpp"

namespace fastkm {
namespace {

/// Returns a mask of those of the first `count` lanes that do not exceed `limit`.
FASTKM_INLINE LaneMask mask_at_most(Floats values, float limit, size_t count) {
    return ~mask_greater(values, splat(limit)) & mask_first_lanes(count);
}

// The selection functions return the `rank`-th smallest of `count` >= `rank` values, which are not
// negative and are padded with infinity to a full vector.

/// Takes quadratic time, but has no unpredictable branch.
FASTKM_INLINE float select_pairwise(const float* values, size_t count, size_t rank) {
    Floats result = splat(infinity);
    for (size_t first = 0; first < count; first += lanes) {
        const auto vector = load<Floats>(values + first);
        Ints n_at_most = splat(rank == 1 ? 1 : 0);
        for (size_t i = 0; rank > 1 && i < count; ++i) n_at_most -= values[i] <= vector;
        result = min(n_at_most >= static_cast<std::int32_t>(rank) ? vector : result, result);
    }
    return min_lanes(result);
}

FASTKM_INLINE float select_by_bisection(const float* values, size_t count, size_t rank) {
    std::int32_t result = 0;  // The values are ordered like their bit patterns.
    for (std::int32_t bit = 1 << 30; bit > 0; bit /= 2) {
        Ints n_below{};
        for (size_t first = 0; first < count; first += lanes)
            n_below -= load<Ints>(values + first) < (result | bit);
        if (static_cast<size_t>(sum_lanes(n_below)) < rank) result |= bit;
    }
    return bit_cast<float>(result);
}

FASTKM_INLINE float select_smallest(const float* values, size_t count, size_t rank) {
    constexpr size_t n_classes = 32;
    constexpr size_t max_pairwise_count = 128;
    if (rank == 1 || count <= n_classes) return select_pairwise(values, count, rank);

    // The minima of disjoint classes of the values give a limit that excludes most others.
    float minima[n_classes];
    __builtin_memcpy(minima, values, sizeof minima);
    for (size_t first = n_classes; first < count; first += lanes) {
        float* minimum = minima + (first % n_classes);
        store(minimum, min(load<Floats>(values + first), load<Floats>(minimum)));
    }
    const float limit = rank <= n_classes ? select_pairwise(minima, n_classes, rank) : infinity;
    float selected[max_pairwise_count + lanes];
    size_t n_selected = 0;
    for (size_t first = 0; first < count; first += lanes) {
        const auto vector = load<Floats>(values + first);
        n_selected +=
            compress_store(reinterpret_cast<Word*>(selected + n_selected), bit_cast<Ints>(vector),
                           mask_at_most(vector, limit, count - first));
        if (n_selected > max_pairwise_count) return select_by_bisection(values, count, rank);
    }
    store(selected + n_selected, splat(infinity));
    return select_pairwise(selected, n_selected, rank);
}

/// One row's list in `CandidateLists`.
template <Precision P>
class RowSearch {
public:
    FASTKM_INLINE RowSearch(const QuantizedRows& rows, const PanelsView& panels,
                            const CandidateLists& lists, Offset offset)
        : panels_(panels),
          lists_(lists),
          offset_(static_cast<size_t>(offset)),
          metadata_(rows.metadata[offset]),
          state_(lists.states[offset]),
          labels_(lists.labels + (offset_ * lists.stride)),
          costs_(lists.costs + (offset_ * lists.stride)) {}

    FASTKM_INLINE void limit_radius(float radius) {
        state_.radius = min(radius, state_.radius);
        state_.max_cost =
            min(make_error_bound().max_squared_distance(splat(state_.radius))[0], state_.max_cost);
    }

    /// Appends the centers within the threshold. `costs` belongs to `count` slots from
    /// `first_slot` on, and `minima` has its minimum for each position in a panel.
    FASTKM_INLINE void extend(const float* costs, const float* minima, size_t first_slot,
                              size_t count) {
        constexpr size_t mask_bits = 64;
        if (state_.count == 0 && lists_.n_nearest <= panel_size) {
            const float cost = select_smallest(minima, panel_size, lists_.n_nearest);
            tighten_radius(cost, find_max_scanned_scale(costs, first_slot, count, cost));
        }
        for (size_t first = 0; first < count; first += mask_bits) {
            const size_t n_slots = min(count - first, mask_bits);
            const Floats max_cost = splat(state_.max_cost);
            std::uint64_t excluded = 0;
            FASTKM_UNROLLED_FOR(v, mask_bits / lanes) {
                const auto vector = load<Floats>(costs + first + (v * lanes));
                excluded |= std::uint64_t{mask_greater(vector, max_cost)} << (v * lanes);
            }
            size_t size = state_.count;
            for (std::uint64_t mask = ~excluded & (~std::uint64_t{0} >> (mask_bits - n_slots));
                 mask != 0; mask &= mask - 1) {
                const size_t index = first + static_cast<size_t>(__builtin_ctzll(mask));
                labels_[size] = panels_.center_in_slot[first_slot + index];
                costs_[size++] = costs[index];
            }
            state_.count = size;
            if (size + mask_bits + lanes > lists_.stride) free_capacity();
        }
        // Pruning after a constant factor of growth takes amortized constant time.
        if (4 * state_.count > 5 * state_.pruned_count) prune();
    }

    /// Tightens the radius, and removes the candidates that it excludes.
    FASTKM_INLINE void prune() {
        const size_t count = state_.count;
        if (count < lists_.n_nearest || count == state_.pruned_count) return;
        store(costs_ + count, splat(infinity));
        const float cost = select_smallest(costs_, count, lists_.n_nearest);
        tighten_radius(cost, find_max_listed_scale(cost));
        const float max_cost = state_.max_cost;
        size_t size = 0;
        for (size_t first = 0; first < count; first += lanes) {
            const auto costs = load<Floats>(costs_ + first);
            const LaneMask mask = mask_at_most(costs, max_cost, count - first);
            compress_store(reinterpret_cast<Word*>(costs_ + size), bit_cast<Ints>(costs), mask);
            size += compress_store(labels_ + size, load<Ints>(labels_ + first), mask);
        }
        state_.count = state_.pruned_count = size;
    }

    /// Recomputes the costs of the listed centers from `row`, and prunes by them.
    FASTKM_INLINE void refilter(const Word* row) {
        const QuantizedCentersView& centers = panels_.slots;
        const auto get_words = [&](size_t i) {
            return centers.words + (static_cast<size_t>(labels_[i]) * centers.stride);
        };
        const size_t count = state_.count;
        for (size_t i = 0; i < count; ++i) {
            const Word* center = get_words(i);
            const Word* ahead = get_words(min(i + 2, count - 1));
            typename Codec<P>::Sum sum{};
            for_each_batch<lanes>(centers.n_words, [&](size_t word, size_t n_words) {
                __builtin_prefetch(ahead + word);
                sum = Codec<P>::accumulate(sum, load_first(row + word, n_words),
                                           load_first(center + word, n_words));
            });
            const CodeMetadata& metadata = centers.metadata[labels_[i]];
            const Floats score = Codec<P>::to_score(
                splat(sum_lanes(sum)) + bit_cast<decltype(sum)>(splat(metadata.bias_correction)),
                splat(metadata_.scale), splat(metadata.scale), splat(metadata.squared_norm));
            costs_[i] = Codec<P>::to_squared_distance(score, splat(metadata_.squared_norm))[0];
        }
        state_.max_cost = infinity;
        state_.pruned_count = 0;
        prune();
    }

private:
    using ErrorBound = PairErrorBound<P>;

    [[nodiscard]] FASTKM_INLINE ErrorBound make_error_bound() const {
        return {splat(metadata_.squared_norm),
                splat(ErrorBound::compute_row_term(metadata_, panels_.slots)), panels_.slots};
    }

    /// Returns the largest scale of a listed center whose cost is at most `max_cost`.
    [[nodiscard]] FASTKM_INLINE float find_max_listed_scale(float max_cost) const {
        float scale = 0;
        for (size_t first = 0; ErrorBound::is_per_center && first < state_.count; first += lanes) {
            LaneMask mask =
                mask_at_most(load<Floats>(costs_ + first), max_cost, state_.count - first);
            for (; mask != 0; mask &= mask - 1) {
                const Label center = labels_[first + static_cast<size_t>(__builtin_ctz(mask))];
                scale = max(panels_.center_scale[center], scale);
            }
        }
        return scale;
    }

    /// The same for the panels that hold `count` slots from `first_slot` on.
    [[nodiscard]] FASTKM_INLINE float find_max_scanned_scale(const float* costs, size_t first_slot,
                                                             size_t count, float max_cost) const {
        if constexpr (!ErrorBound::is_per_center) return 0;
        Floats scales{};
        for (size_t first = 0; first < count; first += panel_size) {
            const Word* panel = get_panel(panels_, (first_slot + first) / panel_size);
            FASTKM_UNROLLED_FOR(v, panel_vectors) {
                const Floats larger = max(load_center_scales(panel, panels_.n_lines, v), scales);
                scales = load<Floats>(costs + first + (v * lanes)) <= max_cost ? larger : scales;
            }
        }
        return -min_lanes(-scales);
    }

    /// `n_nearest` distinct centers have at most this `cost` and this `center_scale`.
    FASTKM_INLINE void tighten_radius(float cost, float center_scale) {
        limit_radius(make_error_bound().upper_bound(splat(cost), splat(center_scale))[0]);
    }

    __attribute__((noinline)) void free_capacity() {
        prune();
        if (state_.count > lists_.max_pruned_count) lists_.rerank(lists_.context, offset_);
    }

    const PanelsView& panels_;
    const CandidateLists& lists_;
    size_t offset_;
    const CodeMetadata& metadata_;
    SearchState& state_;
    Label* labels_;
    float* costs_;
};

/// One row's ranking scores at the slots of a scan, as squared distances.
struct ScanCosts {
    alignas(64) float minima[panel_size];
    alignas(64) float costs[max_scan_panels * panel_size];
};

/// Not inlined, so that all vector registers are available for its accumulators.
template <Precision P, size_t NRows>
__attribute__((noinline, flatten)) void compute_scan_costs(const QuantizedRows& rows_ref,
                                                           const Offset* offsets_ref,
                                                           const PanelsView& panels, size_t begin,
                                                           size_t end, ScanCosts* __restrict out) {
    const QuantizedRows rows = rows_ref;  // Local copies cannot alias the stores below.
    Offset offsets[NRows];
    float squared_norms[NRows];
    float row_terms[NRows];
    FASTKM_UNROLLED_FOR(r, NRows) {
        offsets[r] = offsets_ref[r];
        squared_norms[r] = rows.metadata[offsets[r]].squared_norm;
        row_terms[r] = PairErrorBound<P>::compute_row_term(rows.metadata[offsets[r]], panels.slots);
        FASTKM_UNROLLED_FOR(v, panel_vectors) {
            store(out[r].minima + (v * lanes), splat(infinity));
        }
    }
    for (size_t panel = begin; panel < end; ++panel) {
        const auto consume = [&](size_t r, size_t v, Floats scores) {
            const Floats costs = Codec<P>::to_squared_distance(scores, splat(squared_norms[r]));
            float* minima = out[r].minima + (v * lanes);
            store(out[r].costs + ((panel - begin) * panel_size) + (v * lanes), costs);
            store(minima, min(costs, load<Floats>(minima)));
        };
        compute_ranking_scores<P, NRows>(
            rows, offsets, get_panel(panels, panel), panels.n_lines,
            [&](size_t r) { return row_terms[r]; }, consume);
    }
}

template <Precision P>
FASTKM_KERNEL void start_search(const QuantizedRows& rows, size_t count, const PanelsView& panels,
                                const CandidateLists& lists) {
    for (size_t i = 0; i < count; ++i) {
        SearchState& state = lists.states[i];
        state.max_cost = infinity;
        state.count = state.pruned_count = 0;
        if (state.radius < infinity)
            RowSearch<P>(rows, panels, lists, static_cast<Offset>(i)).limit_radius(infinity);
    }
}

template <Precision P>
FASTKM_KERNEL void scan_panels(const QuantizedRows& rows, const Offset* offsets, size_t count,
                               const PanelsView& panels, size_t begin, size_t end,
                               const CandidateLists& lists) {
    const size_t first_slot = begin * panel_size;
    const size_t n_slots = min(end * panel_size, panels.n_centers) - first_slot;
    ScanCosts scans[microkernel_rows];
    for (size_t first = 0; first < count; first += microkernel_rows) {
        const size_t n_rows = min(count - first, microkernel_rows);
        Offset batch[microkernel_rows];
        FASTKM_UNROLLED_FOR(r, microkernel_rows) { batch[r] = offsets[min(first + r, count - 1)]; }
        if (n_rows == 1) {
            compute_scan_costs<P, 1>(rows, batch, panels, begin, end, scans);
        } else {
            compute_scan_costs<P, microkernel_rows>(rows, batch, panels, begin, end, scans);
        }
        for (size_t r = 0; r < n_rows; ++r) {
            auto minimum = load<Floats>(scans[r].minima);
            for (size_t v = 1; v < panel_vectors; ++v)
                minimum = min(load<Floats>(scans[r].minima + (v * lanes)), minimum);
            const Floats max_cost = splat(lists.states[batch[r]].max_cost);
            if (mask_greater(minimum, max_cost) == mask_first_lanes(lanes)) continue;
            RowSearch<P>(rows, panels, lists, batch[r])
                .extend(scans[r].costs, scans[r].minima, first_slot, n_slots);
        }
    }
}

template <Precision P>
FASTKM_KERNEL void finish_search(const QuantizedRows& rows, size_t count, const PanelsView& panels,
                                 const CandidateLists& lists) {
    for (size_t i = 0; i < count; ++i)
        RowSearch<P>(rows, panels, lists, static_cast<Offset>(i)).prune();
}

template <Precision P>
FASTKM_KERNEL void refilter_list(const QuantizedRows& rows, Offset offset,
                                 const PanelsView& centers, const CandidateLists& lists) {
    RowSearch<P>(rows, centers, lists, offset)
        .refilter(rows.words + (static_cast<size_t>(offset) * rows.stride));
}

}  // namespace
}  // namespace fastkm
