// The filter for pair bounds: scores only the pairs of a row and a center that their bounds do not
// prune. The centers that most rows need are in panels, which are faster for each pair.
#pragma once

#include "simd/pair_bounds.hpp"
#include "simd/pair_microkernel.hpp"
#include "simd/panel_microkernel.hpp"

namespace fastkm {
namespace {

template <Precision P>
class PairFilter {
public:
    FASTKM_INLINE PairFilter(const QuantizedRows& rows, const PairCentersView& centers,
                             const PairBoundsView& bounds, const RerankCallback& reranker,
                             PairWorkspace& workspace)
        : rows_(rows),
          centers_(centers.all),
          panels_(centers.panels),
          bounds_(bounds),
          reranker_(reranker),
          workspace_(workspace) {}

    FASTKM_INLINE void run(size_t n_active, LabelChanges& changes) {
        Offset* active = workspace_.active;
        Label* nearest = workspace_.nearest;
        __builtin_memcpy(nearest, bounds_.labels, bounds_.count * sizeof(Label));
        pad_list(active, n_active);
        if (nearest[0] != unassigned) bound_assigned_centers(n_active);
        for (size_t i = 0; i < n_active && panels_.n_panels > 0; i += panel_batch_rows)
            bound_panels(active + i, min(n_active - i, panel_batch_rows));
        for (size_t i = 0; i < n_active; ++i) add_pairs(active[i]);
        flush_pairs();
        for (size_t row = 0; row < bounds_.count; row += lanes) {
            append_label_changes(load<Ints>(nearest + row), bounds_.labels, row, bounds_.count,
                                 changes);
        }
    }

private:
    using ErrorBound = PairErrorBound<P>;

    static constexpr size_t panel_batch_rows = 64;  ///< Each panel stays in L1 for these rows.

    struct DistanceBounds {
        Floats lower;
        Floats upper;
    };

    template <bool Prefetches>
    FASTKM_INLINE DistanceBounds bound_distances(const Offset* offsets,
                                                 const Label* centers) const {
        const auto [scores, rows, scales] =
            score_pairs<P, Prefetches>(rows_, offsets, centers_, centers);
        const Floats row_term =
            ErrorBound::compute_row_term(rows.squared_norm, rows.quantization_error, centers_);
        const ErrorBound error_bound(rows.squared_norm, row_term, centers_);
        const Floats cost = Codec<P>::to_squared_distance(
            ErrorBound::to_ranking_score(scores, row_term, scales), rows.squared_norm);
        return {error_bound.lower_bound(cost), error_bound.upper_bound(cost, scales)};
    }

    FASTKM_INLINE void bound_assigned_centers(size_t n_active) {
        for (size_t first = 0; first < n_active; first += lanes) {
            const Offset* offsets = workspace_.active + first;
            Label centers[lanes];
            for (size_t i = 0; i < lanes; ++i) centers[i] = bounds_.labels[offsets[i]];
            const auto [lower, upper] = bound_distances<true>(offsets, centers);
            for (size_t i = 0; i < lanes; ++i) {
                workspace_.assigned_lower[offsets[i]] = lower[i];
                bounds_.upper[offsets[i]] = min(upper[i], bounds_.upper[offsets[i]]);
            }
        }
    }

    /// Renews the rows' lower bounds for the panels, and lowers their upper bounds to the nearest.
    __attribute__((noinline, flatten)) void bound_panels(const Offset* offsets, size_t count) {
        float row_terms[panel_batch_rows];
        Floats min_scores[panel_batch_rows];
        for (size_t i = 0; i < count || i % microkernel_rows != 0; ++i) {
            row_terms[i] = ErrorBound::compute_row_term(rows_.metadata[offsets[i]], panels_.slots);
            min_scores[i] = splat(infinity);
        }
        for (size_t panel = 0; panel < panels_.n_panels; ++panel) {
            for (size_t i = 0; i < count; i += microkernel_rows)
                bound_panel(offsets + i, row_terms + i, panel, min_scores + i);
        }
        for (size_t i = 0; i < count; ++i) {
            const Floats norm_sq = splat(rows_.metadata[offsets[i]].squared_norm);
            const Floats cost =
                Codec<P>::to_squared_distance(splat(min_lanes(min_scores[i])), norm_sq);
            const ErrorBound error_bound(norm_sq, splat(row_terms[i]), panels_.slots);
            float& upper = bounds_.upper[offsets[i]];
            upper = min(error_bound.upper_bound(cost, Floats{})[0], upper);
        }
    }

    /// Not inlined, so that all vector registers are available for its accumulators.
    __attribute__((noinline, flatten)) void bound_panel(const Offset* offsets,
                                                        const float* row_terms, size_t index,
                                                        Floats* min_scores) const {
        const Word* panel = get_panel(panels_, index);
        PairBound results[microkernel_rows][panel_size];
        const auto store_bounds = [&](size_t r, size_t v, Floats scores) {
            const Floats norm_sq = splat(rows_.metadata[offsets[r]].squared_norm);
            const Floats row_term = splat(row_terms[r]);
            const Floats scales = load_center_scales(panel, panels_.n_lines, v);
            min_scores[r] =
                min(ErrorBound::to_upper_score(scores, row_term, scales), min_scores[r]);
            const Floats lower = ErrorBound(norm_sq, row_term, panels_.slots)
                                     .lower_bound(Codec<P>::to_squared_distance(scores, norm_sq));
            store_codes<2>(results[r] + (v * lanes), to_pair_bounds(lower, bounds_));
        };
        compute_ranking_scores<P, microkernel_rows>(
            rows_, offsets, panel, panels_.n_lines, [&](size_t r) { return row_terms[r]; },
            store_bounds);

        const size_t first = index * panel_size;
        const bool is_ordered = panels_.n_centers == centers_.count;
        for (size_t r = 0; r < microkernel_rows; ++r) {
            PairBound* lower = get_row_bounds(bounds_, offsets[r]);
            if (is_ordered) {
                __builtin_memcpy(lower + first, results[r], sizeof results[r]);
                continue;
            }
            FASTKM_UNROLLED_FOR(i, panel_size) {
                lower[panels_.center_in_slot[first + i]] = results[r][i];
            }
        }
    }

    /// Queues the row with each center that is not pruned.
    FASTKM_INLINE void add_pairs(Offset row) {
        const Label label = workspace_.nearest[row];
        const size_t count =
            list_unpruned(bounds_, centers_.count, row, label, workspace_.centers + n_pairs_);
        if (label != unassigned) get_row_bounds(bounds_, row)[label] = max_pair_bound;
        size_t i = 0;
        do {
            store(workspace_.rows + n_pairs_ + i, splat(row));
        } while ((i += lanes) < count);
        n_pairs_ += count;
        if (n_pairs_ >= PairWorkspace::batch_size) flush_pairs();
    }

    /// Renews the bounds of the queued pairs, and then the labels that they do not confirm.
    __attribute__((noinline, flatten)) void flush_pairs() {
        PairWorkspace& workspace = workspace_;
        const size_t n_pairs = n_pairs_;
        if (n_pairs == 0) return;
        n_pairs_ = 0;
        workspace.n_pairs_scored += n_pairs;
        pad_list(workspace.rows, n_pairs);
        pad_list(workspace.centers, n_pairs);
        for (size_t i = 0; i < n_pairs; i += lanes) {
            const auto [lower, upper] =
                bound_distances<false>(workspace.rows + i, workspace.centers + i);
            store(workspace.lower + i, lower);
            store(workspace.upper + i, upper);
        }
        size_t count = 0;  // The pairs that overlap their row's upper bound move to the front.
        for (size_t i = 0; i < n_pairs; ++i) {
            const Offset row = workspace.rows[count] = workspace.rows[i];
            const Label center = workspace.centers[count] = workspace.centers[i];
            const float lower = workspace.lower[count] = workspace.lower[i];
            workspace.upper[count] = workspace.upper[i];
            get_row_bounds(bounds_, row)[center] = to_pair_bound(lower, bounds_);
            count += lower <= bounds_.upper[row] ? 1 : 0;
        }
        resolve_rows(count);
    }

    /// Each row is re-ranked after the next one has been prefetched.
    FASTKM_INLINE void resolve_rows(size_t n_pairs) {
        const Offset* rows = workspace_.rows;
        size_t pending_begin = 0;
        size_t pending_end = 0;
        for (size_t begin = 0, end = 0; begin < n_pairs; begin = end) {
            while (end < n_pairs && rows[end] == rows[begin]) ++end;
            if (try_resolve_row(begin, end)) continue;
            reranker_.prefetch(reranker_.context, static_cast<size_t>(rows[begin]));
            if (pending_end > 0) rerank_row(pending_begin, pending_end);
            pending_begin = begin;
            pending_end = end;
        }
        if (pending_end > 0) rerank_row(pending_begin, pending_end);
    }

    /// Lowers the row's upper bound to the lowest of its pairs. Succeeds if one center is left.
    FASTKM_INLINE bool try_resolve_row(size_t begin, size_t end) {
        const Offset row = workspace_.rows[begin];
        float& upper = bounds_.upper[row];
        for (size_t i = begin; i < end; ++i) upper = min(workspace_.upper[i], upper);
        if (const Label label = workspace_.nearest[row]; label != unassigned)
            get_row_bounds(bounds_, row)[label] =
                to_pair_bound(workspace_.assigned_lower[row], bounds_);
        if (!is_decided(row, list_candidates(begin, end))) return false;
        set_nearest(row, workspace_.candidates[0]);
        return true;
    }

    /// A row without an upper bound may have an invalid value, which only the reranker reports.
    [[nodiscard]] FASTKM_INLINE bool is_decided(Offset row, size_t n_candidates) const {
        return n_candidates == 1 && bounds_.upper[row] < infinity;
    }

    FASTKM_INLINE size_t list_candidates(size_t begin, size_t end) {
        const Offset row = workspace_.rows[begin];
        const float upper = bounds_.upper[row];
        const Label label = workspace_.candidates[0] = workspace_.nearest[row];
        size_t count = label != unassigned && workspace_.assigned_lower[row] <= upper ? 1 : 0;
        for (size_t i = begin; i < end; ++i) {
            workspace_.candidates[count] = workspace_.centers[i];
            count += workspace_.lower[i] <= upper ? 1 : 0;
        }
        return count;
    }

    [[nodiscard]] FASTKM_INLINE Label find_lowest_bound(size_t begin, size_t end) const {
        size_t lowest = begin;
        for (size_t i = begin; i < end; ++i)
            lowest = workspace_.lower[i] < workspace_.lower[lowest] ? i : lowest;
        const Offset row = workspace_.rows[begin];
        const Label label = workspace_.nearest[row];
        return label != unassigned && workspace_.assigned_lower[row] < workspace_.lower[lowest]
                   ? label
                   : workspace_.centers[lowest];
    }

    FASTKM_INLINE void rerank_row(size_t begin, size_t end) {
        const Offset row = workspace_.rows[begin];
        const Label* candidates = workspace_.candidates;
        size_t count = list_candidates(begin, end);
        if (ErrorBound::is_per_center && count > 2) {
            // The exact distance to the likely nearest center halves the range of the candidates.
            const Label estimate = find_lowest_bound(begin, end);
            rerank_candidates(row, &estimate, 1);
            count = list_candidates(begin, end);
        }
        set_nearest(row, is_decided(row, count) ? candidates[0]
                                                : rerank_candidates(row, candidates, count));
    }

    /// The exact distances become the row's bounds, so that later passes can prune it.
    FASTKM_INLINE Label rerank_candidates(Offset row, const Label* candidates, size_t count) {
        const Label nearest = reranker_.find_nearest(reranker_.context, static_cast<size_t>(row),
                                                     candidates, count, workspace_.distances);
        for (size_t i = 0; i < count; ++i) {
            const float distance = workspace_.distances[i];
            bounds_.upper[row] = min(round_distance_up(distance), bounds_.upper[row]);
            get_row_bounds(bounds_, row)[candidates[i]] =
                to_pair_bound(max(round_distance_down(distance), 0.0F), bounds_);
        }
        return nearest;
    }

    FASTKM_INLINE void set_nearest(Offset row, Label center) {
        workspace_.nearest[row] = center;
        get_row_bounds(bounds_, row)[center] = max_pair_bound;
    }

    QuantizedRows rows_;
    QuantizedCentersView centers_;
    PanelsView panels_;
    PairBoundsView bounds_;
    RerankCallback reranker_;
    PairWorkspace& workspace_;
    size_t n_pairs_ = 0;
};

template <Precision P>
FASTKM_KERNEL void filter_pairs(const QuantizedRows& rows, size_t n_active,
                                const PairCentersView& centers, const PairBoundsView& bounds,
                                const RerankCallback& reranker, PairWorkspace& workspace,
                                LabelChanges& changes) {
    PairFilter<P>(rows, centers, bounds, reranker, workspace).run(n_active, changes);
}

}  // namespace
}  // namespace fastkm
