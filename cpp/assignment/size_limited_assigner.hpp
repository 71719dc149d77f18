// The assignment step of Lloyd's algorithm with limits on the cluster sizes.
#pragma once

#include "assignment/assigner.hpp"
#include "assignment/predict.hpp"
#include "assignment/transport.hpp"

namespace fastkm {

/// The limits count all rows, including those of weight zero.
class SizeLimitedAssigner final : public Assigner {
public:
    SizeLimitedAssigner(const Problem& problem, size_t n_clusters, SizeRange limits,
                        const Context& context)
        : problem_(problem),
          matrix_(require_dense(problem.matrix, "a fit with size limits")),
          context_(context),
          limits_(n_clusters, limits),
          // `problem.ranges` excludes the rows of weight zero.
          magnitude_(problem.weights.has_values() ? compute_magnitude(matrix_, context)
                                                  : problem.ranges.magnitude()),
          rows_(make_label_range(matrix_.n_rows())) {}

    void assign(const Centers& centers, const std::vector<double>& shifts, double /*scale*/,
                Label* labels, const ChangeHandler& on_changes) override {
        if (shifts.empty()) {
            std::fill_n(labels, rows_.size(), unassigned);
            new_labels_ = predict(matrix_, problem_.objective, centers, context_);
            solver_.emplace(matrix_, problem_.weights, centers, context_);
        }
        // NOLINTNEXTLINE(bugprone-unchecked-optional-access): the first pass has no shifts
        solver_->solve(rows_, limits_, compute_cost_scale(centers), new_labels_.data());
        const ThreadTeam team = context_.team.limit_threads(matrix_.cycles_per_pass(0));
        for_each_block(matrix_, team, [&](const RowBlock& block, size_t thread) {
            LabelChanges changes;
            changes.count = 0;
            for (size_t i = 0; i < block.count; ++i) {
                if (new_labels_[block.first + i] == labels[block.first + i]) continue;
                changes.rows[changes.count] = static_cast<Offset>(i);
                changes.labels[changes.count++] = new_labels_[block.first + i];
            }
            on_changes(block, changes, thread);
        });
    }

    void invalidate_bounds(size_t /*row*/, Label /*center*/) override {}

    /// A row of weight zero costs nothing in any cluster, so `assign` gives it an arbitrary label.
    /// This minimizes the unweighted cost of those rows, without moving any other row.
    void relabel_zero_weight_rows(const Centers& centers, Label* labels) {
        solver_.reset();
        std::vector<RowIndex> rows;
        std::vector<SizeRange> remaining = limits_;
        for (const RowIndex row : rows_) {
            if (problem_.weights[static_cast<size_t>(row)] == 0) {
                rows.push_back(row);
                continue;
            }
            SizeRange& range = remaining[static_cast<size_t>(labels[row])];
            range = {std::max<size_t>(range.min, 1) - 1, range.max - 1};
        }
        if (rows.empty()) return;
        TransportSolver(matrix_, Weights(nullptr, 0), centers, context_)
            .solve(rows, remaining, compute_cost_scale(centers), labels);
    }

private:
    [[nodiscard]] double compute_cost_scale(const Centers& centers) const {
        return CostUnits(std::max(magnitude_, centers.compute_magnitude(context_.kernels)), 0)
            .scale;
    }

    const Problem& problem_;
    const DenseMatrix& matrix_;
    Context context_;
    std::vector<SizeRange> limits_;
    double magnitude_;
    std::vector<RowIndex> rows_;
    Buffer<Label> new_labels_;
    std::optional<TransportSolver> solver_;
};

}  // namespace fastkm
