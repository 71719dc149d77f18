// Yinyang bounds (Ding et al. 2015), with one center per SIMD lane. The centers are packed into
// panels, and each row stores an upper bound and one lower bound for each group of panels.
#pragma once

#include "assignment/assigner.hpp"
#include "assignment/grouping.hpp"
#include "assignment/panels.hpp"
#include "assignment/tuning.hpp"

namespace fastkm {

class YinyangAssigner final : public DenseAssigner {
public:
    YinyangAssigner(const Plan& plan, QuantizedRowCache& cache, const Context& context)
        : DenseAssigner(plan, cache, context),
          is_single_pass_(plan.passes == Passes::one),
          stride_(std::min(matrix_.block_rows(), pad_to_lanes(matrix_.n_rows()))),
          slot_of_center_(plan.n_centers),
          group_of_center_(plan.n_centers),
          workspaces_(context.team, [this] { return Workspace(view_.n_panels); }) {
        view_.slot_of_center = slot_of_center_.data();
        view_.group_of_center = group_of_center_.data();
        view_.n_panels = ceil_div(plan.n_centers, panel_size);
        view_.panels_per_group =
            count_panels_per_group(matrix_, plan.n_centers, plan.passes, context);
        view_.n_groups = ceil_div(view_.n_panels, view_.panels_per_group);

        // A single pass needs bounds only for each thread's current block.
        const size_t n_sets = is_single_pass_ ? context.team.size() : matrix_.n_blocks();
        const size_t n_bounds = n_sets * (view_.n_groups + 1) * stride_;
        const size_t budget = is_single_pass_ ? 0 : compute_remaining_budget(n_bounds);
        cache.prepare(Layout::rows, plan.quantizer, budget);
        state_.bounds = Buffer<float>(n_bounds);
    }

    void invalidate_bounds(size_t row, Label center) override {
        const BoundsView bounds = get_bounds(row / matrix_.block_rows(), 0, nullptr);
        const size_t offset = row % matrix_.block_rows();
        const std::vector<Label>& order = state_.center_in_slot;
        const auto slot = std::find(order.begin(), order.end(), center) - order.begin();
        bounds.upper[offset] = float_infinity;
        bounds.lower[(static_cast<size_t>(slot) / group_size() * stride_) + offset] = 0;
    }

private:
    struct Workspace {
        explicit Workspace(size_t n_panels)
            : candidates((n_panels + 2) * panel_size), distances(candidates.size()) {
            arrays.candidates = candidates.data();
            arrays.distances = distances.data();
        }

        Buffer<Label> candidates;
        Buffer<float> distances;
        YinyangWorkspace arrays{};
    };

    void set_centers(const std::vector<float>& drift, bool is_new_precision) override {
        const Context context =
            context_.limit_threads(static_cast<double>(centers_->count() * centers_->stride()));
        if (state_.center_in_slot.empty()) order_centers(context);
        if (is_new_precision) {
            for (size_t slot = 0; slot < centers_->count(); ++slot) {
                const auto center = static_cast<size_t>(state_.center_in_slot[slot]);
                slot_of_center_[center] = static_cast<Label>(slot);
                group_of_center_[center] = static_cast<Label>(slot / group_size());
            }
            panels_.reset();  // Frees the old panels before allocating the new ones.
            panels_ = std::make_unique<CenterPanels>(centers_->count(), cache_.quantizer(),
                                                     cache_.transform(), context.kernels);
        }
        center_drift_ = drift;
        panels_->pack(*centers_, state_.center_in_slot.data(),
                      is_new_precision ? nullptr : drift.data(), context.team);

        group_drift_.assign(view_.n_groups, 0);
        for (size_t center = 0; center < drift.size(); ++center) {
            float& largest = group_drift_[static_cast<size_t>(group_of_center_[center])];
            largest = std::max(largest, drift[center]);
        }
        panels_->update_view(view_);
        view_.center_in_slot = state_.center_in_slot.data();
        view_.center_drift = center_drift_.data();
        view_.group_drift = group_drift_.data();
    }

    void find_changes(const RowBlock& block, const Label* labels, bool is_first_pass,
                      Worker& worker, const RerankCallback& reranker) override {
        YinyangWorkspace& workspace = workspaces_[worker.thread].arrays;
        const BoundsView bounds =
            get_bounds(is_single_pass_ ? worker.thread : block.index, block.count, labels);
        context_.kernels.loosen_bounds(view_, bounds, is_first_pass, workspace);
        const RowList& active = workspace.active;
        if (active.count == 0) return;

        workspace.n_groups_scored = workspace.n_groups_rescored = 0;
        const QuantizedRows rows = worker.codes.read_rows(block, active.rows, active.count);
        cache_.filters().filter_yinyang(rows, view_, bounds, reranker, workspace, *worker.changes);
        worker.n_rows_filtered += active.count;
        worker.n_pairs_filtered += count_saved_groups(workspace, is_first_pass) * group_size();
    }

    /// Returns the number of (row, group) pairs for which the precision saved time.
    [[nodiscard]] size_t count_saved_groups(const YinyangWorkspace& workspace,
                                            bool is_first_pass) const {
        if (!cache_.quantizer().is_segmented()) return workspace.n_groups_scored;
        const size_t count =
            workspace.n_groups_scored / (is_first_pass ? 1 : tuning::segmented_pruning_loss_ratio);
        return count - std::min(count, workspace.n_groups_rescored * tuning::rescoring_cost_ratio);
    }

    [[nodiscard]] size_t group_size() const { return view_.panels_per_group * panel_size; }

    BoundsView get_bounds(size_t index, size_t count, const Label* labels) {
        float* upper = &state_.bounds[index * (view_.n_groups + 1) * stride_];
        return {labels, upper, upper + stride_, count, stride_};
    }

    void order_centers(const Context& context) {
        std::vector<Label>& order = state_.center_in_slot;
        order = is_single_pass_
                    ? make_label_range(centers_->count())
                    : order_by_proximity(*centers_, cache_.transform(), group_size(), context);
        // A padding slot has the lowest score only for rows that are re-ranked anyway.
        order.resize(view_.n_panels * panel_size, order.back());
    }

    bool is_single_pass_;
    size_t stride_;
    std::unique_ptr<CenterPanels> panels_;
    std::vector<Label> slot_of_center_;
    std::vector<Label> group_of_center_;
    std::vector<float> center_drift_;
    std::vector<float> group_drift_;
    PanelsView view_{};
    PerThread<Workspace> workspaces_;
};

}  // namespace fastkm
