// The Yinyang filter: scores each group of panels (`panel_size` centers, one per lane) against the
// rows whose bounds do not prune it, and expands the results to arrays indexed by row offset.
#pragma once

#include "simd/pair_microkernel.hpp"
#include "simd/panel_microkernel.hpp"
#include "simd/yinyang_bounds.hpp"

namespace fastkm {
namespace {

template <Precision P>
class YinyangFilter {
public:
    FASTKM_INLINE YinyangFilter(const QuantizedRows& rows, const PanelsView& panels,
                                const BoundsView& bounds, YinyangWorkspace& workspace)
        : rows_(rows), panels_(panels), bounds_(bounds), workspace_(workspace) {}

    FASTKM_INLINE void run(const RerankCallback& reranker, LabelChanges& changes) {
        __builtin_memcpy(workspace_.nearest, bounds_.labels, bounds_.count * sizeof(Label));
        const bool has_labels = bounds_.labels[0] != unassigned;
        if (has_labels) score_assigned_centers();
        initialize_rows(has_labels);
        for (size_t group = 0; group < panels_.n_groups; ++group) filter_group(group);
        reassign_rows();

        list_ambiguous_rows();
        const RowList& ambiguous = workspace_.listed;
        for (size_t i = 0; i <= ambiguous.count; ++i) {
            if (i < ambiguous.count)
                reranker.prefetch(reranker.context, static_cast<size_t>(ambiguous.rows[i]));
            if (i > 0) rerank_row(static_cast<size_t>(ambiguous.rows[i - 1]), reranker);
        }
        for_each_vector(workspace_.active, [&](size_t row, LaneMask /*mask*/, size_t /*i*/) {
            append_label_changes(load<Ints>(workspace_.nearest + row), bounds_.labels, row,
                                 bounds_.count, changes);
        });
    }

private:
    using Code = Codec<P>;
    using ErrorBound = PairErrorBound<P>;

    [[nodiscard]] FASTKM_INLINE size_t get_bound_index(Label center, size_t offset) const {
        return (static_cast<size_t>(panels_.group_of_center[center]) * bounds_.stride) + offset;
    }
    [[nodiscard]] FASTKM_INLINE ErrorBound get_error_bound(size_t first_row) const {
        return {load<Floats>(workspace_.squared_norm + first_row),
                load<Floats>(workspace_.row_term + first_row), panels_.slots};
    }
    /// Returns the scale of the center in each slot, if `ErrorBound` uses it.
    [[nodiscard]] FASTKM_INLINE Floats gather_center_scales(Ints slots) const {
        if constexpr (!ErrorBound::is_per_center) return Floats{};
        Label indices[lanes];
        store(indices, max(slots, Ints{}));
        return LaneMetadata(panels_.slots.metadata, indices).scale;
    }

    /// Writes each active row's assigned slot and its score there to `listed_scores`.
    FASTKM_INLINE void score_assigned_centers() {
        const RowList& active = workspace_.active;
        for (size_t first = 0; first < active.count; first += lanes) {
            const Offset* offsets = active.rows + first;
            Label* slots = workspace_.listed_scores.slot + first;
            for (size_t i = 0; i < lanes; ++i)
                slots[i] = panels_.slot_of_center[bounds_.labels[offsets[i]]];
            store(workspace_.listed_scores.first + first,
                  score_pairs<P, true>(rows_, offsets, panels_.slots, slots).scores);
        }
    }

    /// Expands the active rows' metadata by row offset, and tightens each upper bound to the
    /// distance to the assigned center. `listed_scores.second` and `min_lower` are temporaries.
    FASTKM_INLINE void initialize_rows(bool has_labels) {
        YinyangWorkspace& workspace = workspace_;
        const RowList& active = workspace.active;
        for (size_t i = 0; i < active.count; i += lanes) {
            const LaneMetadata metadata(rows_.metadata, active.rows + i);
            store(workspace.listed_scores.second + i, metadata.squared_norm);
            store(workspace.min_lower + i,
                  ErrorBound::compute_row_term(metadata.squared_norm, metadata.quantization_error,
                                               panels_.slots));
        }
        for_each_vector(active, [&](size_t row, LaneMask mask, size_t i) {
            const Floats norm_sq = expand(workspace.listed_scores.second + i, mask, Floats{});
            store(workspace.squared_norm + row, norm_sq);
            const Floats row_term = expand(workspace.min_lower + i, mask, Floats{});
            store(workspace.row_term + row, row_term);
            const LaneMask labeled = has_labels ? mask : 0;
            const Ints slot = expand(workspace.listed_scores.slot + i, labeled, splat(unassigned));
            const Floats scale = gather_center_scales(slot);
            const Floats score =
                expand(workspace.listed_scores.first + i, labeled, splat(infinity));
            const Floats cost = Code::to_squared_distance(
                ErrorBound::to_ranking_score(score, row_term, scale), norm_sq);
            store(bounds_.upper + row, min(get_error_bound(row).upper_bound(cost, scale),
                                           load<Floats>(bounds_.upper + row)));
            store(workspace.assigned_cost + row, cost);
            store(workspace.assigned_slot + row, slot);
            store(workspace.best.first + row, cost);
            // An out-of-range row still needs a valid first candidate for re-ranking.
            store(workspace.best.slot + row, has_labels ? slot : Ints{});
        });
    }

    /// Recomputes the group's lower bounds that overlap `upper`, and records any nearer center.
    FASTKM_INLINE void filter_group(size_t group) {
        YinyangWorkspace& workspace = workspace_;
        float* lower = bounds_.lower + (group * bounds_.stride);
        list_overlaps(lower, bounds_.upper, workspace.active, workspace.listed);
        workspace.n_groups_scored += workspace.listed.count;
        rank_group<P>(rows_, workspace.row_term, workspace.listed, panels_, group,
                      workspace.listed_scores);

        const TopTwoScores& listed_scores = workspace.listed_scores;
        TopTwoScores& best = workspace.best;
        for_each_vector(workspace.listed, [&](size_t row, LaneMask mask, size_t index) {
            const auto expand_squared = [&](const float* scores) {
                return Code::to_squared_distance(expand(scores + index, mask, splat(infinity)),
                                                 load<Floats>(workspace.squared_norm + row));
            };
            const Floats second = expand_squared(listed_scores.second);
            const Floats first = expand_squared(listed_scores.first);
            const Ints slot = expand(listed_scores.slot + index, mask, splat(unassigned));
            const auto assigned_slot = load<Ints>(workspace.assigned_slot + row);
            const Floats bound =
                get_error_bound(row).lower_bound(slot == assigned_slot ? second : first);
            store(lower + row, slot < 0 ? load<Floats>(lower + row) : bound);

            const Floats other = slot == assigned_slot ? splat(infinity) : first;
            const auto current = load<Floats>(best.first + row);
            store(best.first + row, min(other, current));
            store(best.second + row, other < current ? second : load<Floats>(best.second + row));
            store(best.slot + row, other < current ? slot : load<Ints>(best.slot + row));
        });
    }

    /// Reassigns each row that has a nearer center. The lower bounds then exclude the new center
    /// and include the previous one.
    FASTKM_INLINE void reassign_rows() {
        const TopTwoScores& best = workspace_.best;
        for_each_vector(workspace_.active, [&](size_t row, LaneMask mask, size_t /*i*/) {
            const auto slot = load<Ints>(best.slot + row);
            const auto assigned_slot = load<Ints>(workspace_.assigned_slot + row);
            LaneMask changed = ~mask_equal(slot, assigned_slot) & mask;
            if (changed == 0) return;
            const ErrorBound error_bound = get_error_bound(row);
            const Floats to_second = error_bound.lower_bound(load<Floats>(best.second + row));
            const Floats to_old =
                error_bound.lower_bound(load<Floats>(workspace_.assigned_cost + row));
            const Floats to_best =
                error_bound.upper_bound(load<Floats>(best.first + row), gather_center_scales(slot));
            store(bounds_.upper + row,
                  slot == assigned_slot ? load<Floats>(bounds_.upper + row) : to_best);
            for (; changed != 0; changed &= changed - 1) {
                const auto lane = static_cast<size_t>(__builtin_ctz(changed));
                const size_t offset = row + lane;
                const Label center = panels_.center_in_slot[best.slot[offset]];
                const Label label = bounds_.labels[offset];
                workspace_.nearest[offset] = center;
                bounds_.lower[get_bound_index(center, offset)] = to_second[lane];
                if (label == unassigned) continue;
                float& previous_bound = bounds_.lower[get_bound_index(label, offset)];
                previous_bound = min(to_old[lane], previous_bound);
            }
        });
    }

    /// Lists the rows whose bounds still overlap.
    FASTKM_INLINE void list_ambiguous_rows() {
        float* min_lower = workspace_.min_lower;
        for (size_t group = 0; group < panels_.n_groups; ++group) {
            const float* lower = bounds_.lower + (group * bounds_.stride);
            for_each_vector(workspace_.active, [&](size_t row, LaneMask /*mask*/, size_t /*i*/) {
                const auto bound = load<Floats>(lower + row);
                store(min_lower + row,
                      group == 0 ? bound : min(bound, load<Floats>(min_lower + row)));
            });
        }
        list_overlaps(min_lower, bounds_.upper, workspace_.active, workspace_.listed);
    }

    /// Re-ranks the centers that the filter cannot exclude. Their exact distances become the row's
    /// bounds, so that later passes can prune it.
    __attribute__((noinline, flatten)) void rerank_row(size_t offset,
                                                       const RerankCallback& reranker) {
        const Label estimate = workspace_.nearest[offset];
        if constexpr (ErrorBound::is_per_center) {
            // The exact distance halves the range of scores that remain candidates.
            reranker.find_nearest(reranker.context, offset, &estimate, 1, workspace_.distances);
            bounds_.upper[offset] = round_distance_up(workspace_.distances[0]);
        }
        const Floats upper = splat(bounds_.upper[offset]);
        const auto row = static_cast<Offset>(offset);
        const Floats norm_sq = splat(workspace_.squared_norm[offset]);
        const float row_term = workspace_.row_term[offset];
        const ErrorBound error_bound(norm_sq, splat(row_term), panels_.slots);
        Label* candidates = workspace_.candidates;
        size_t count = 1;
        candidates[0] = estimate;
        for (size_t group = 0; group < panels_.n_groups; ++group) {
            float& lower = bounds_.lower[(group * bounds_.stride) + offset];
            if (lower > upper[0]) continue;
            ++workspace_.n_groups_rescored;
            Floats min_excluded = splat(infinity);
            for (size_t panel = group * panels_.panels_per_group;
                 panel < get_group_end(panels_, group); ++panel) {
                const auto collect = [&](size_t /*row*/, size_t v, Floats scores) {
                    const size_t slot = (panel * panel_size) + (v * lanes);
                    const Floats bound =
                        error_bound.lower_bound(Code::to_squared_distance(scores, norm_sq));
                    const auto centers = load<Ints>(panels_.center_in_slot + slot);
                    const LaneMask is_candidate =
                        ~mask_greater(bound, upper) & ~mask_equal(centers, splat(estimate));
                    const size_t n_valid = panels_.n_centers - min(slot, panels_.n_centers);
                    count += compress_store(candidates + count, centers,
                                            is_candidate & mask_first_lanes(n_valid));
                    min_excluded = bound > upper ? min(bound, min_excluded) : min_excluded;
                };
                compute_ranking_scores<P, 1>(
                    rows_, &row, get_panel(panels_, panel), panels_.n_lines,
                    [&](size_t /*row*/) { return row_term; }, collect);
            }
            lower = min_lanes(min_excluded);
        }
        if (ErrorBound::is_per_center && count == 1) return;

        const Label nearest = reranker.find_nearest(reranker.context, offset, candidates, count,
                                                    workspace_.distances);
        workspace_.nearest[offset] = nearest;
        for (size_t i = 0; i < count; ++i) {
            const float distance = workspace_.distances[i];
            if (candidates[i] == nearest) {
                bounds_.upper[offset] = round_distance_up(distance);
            } else {
                float& lower = bounds_.lower[get_bound_index(candidates[i], offset)];
                lower = min(round_distance_down(distance), lower);
            }
        }
    }

    QuantizedRows rows_;
    PanelsView panels_;
    BoundsView bounds_;
    YinyangWorkspace& workspace_;
};

template <Precision P>
FASTKM_KERNEL void filter_yinyang(const QuantizedRows& rows, const PanelsView& panels,
                                  const BoundsView& bounds, const RerankCallback& reranker,
                                  YinyangWorkspace& workspace, LabelChanges& changes) {
    YinyangFilter<P>(rows, panels, bounds, workspace).run(reranker, changes);
}

}  // namespace
}  // namespace fastkm
