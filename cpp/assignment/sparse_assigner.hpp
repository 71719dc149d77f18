// The assignment step for CSR rows. A margin prunes rows, and `SparseFilter` prunes centers.
#pragma once

#include <optional>

#include "assignment/assigner.hpp"
#include "distance/sparse_costs.hpp"
#include "distance/sparse_scale.hpp"

namespace fastkm {

/// A row's nearest center, with bounds on the costs. A bound from an overflow is trivial.
struct BoundedLabel {
    Label label;
    double upper;        ///< On the cost at `label`.
    double other_lower;  ///< On the cost at every other center.
};

/// Returns the center of the lowest bound. It is the nearest if `upper` is below `other_lower`.
inline BoundedLabel find_top_candidate(const SparseFilter::Estimates& estimates, size_t n_centers) {
    constexpr double infinity = std::numeric_limits<double>::infinity();
    size_t top = 0;
    double lowest = infinity;
    double second_lowest = infinity;
    double nan_flag = 0;
    for (size_t c = 0; c < n_centers; ++c) {
        const double lower = estimates.cost[c] - estimates.error[c];
        nan_flag += lower * 0;
        top += (c - top) * size_t{lower < lowest};  // A branch would be unpredictable.
        second_lowest = std::min(second_lowest, std::max(lower, lowest));
        lowest = std::min(lower, lowest);
    }
    if (std::isnan(nan_flag)) return {0, infinity, 0};
    return {static_cast<Label>(top), estimates.cost[top] + estimates.error[top], second_lowest};
}

/// Computes reference costs only if `estimates` leave more than one candidate.
inline BoundedLabel find_nearest(const SparseRow& row, const CsrRowCosts& costs,
                                 const SparseFilter::Estimates& estimates) {
    const size_t k = costs.centers().count();
    const BoundedLabel top = find_top_candidate(estimates, k);
    if (top.upper < top.other_lower) return top;
    double upper_bound = std::numeric_limits<double>::infinity();
    for (size_t c = 0; c < k; ++c) {
        const double bound = estimates.cost[c] + estimates.error[c];
        if (bound < upper_bound && std::isfinite(bound)) upper_bound = bound;
    }
    std::optional<BoundedLabel> nearest;
    for (size_t c = 0; c < k; ++c) {
        if (estimates.is_above(c, upper_bound)) continue;
        const double cost = costs.compute_cost(row, c);
        if (!nearest || cost < nearest->upper) nearest = {static_cast<Label>(c), cost, 0};
    }
    return nearest.value_or(top);
}

/// Hamerly's (2010) bound: for each row, a lower bound on the distance to its second-nearest center
/// minus the distance to its nearest. See docs/internals/exactness.md.
class SparseMargins {
public:
    explicit SparseMargins(size_t n_rows) : margins_(n_rows) {}

    /// Begins a pass whose costs have `cost_scale`. The rest is as in `Assigner::assign`.
    void begin_pass(const std::vector<double>& shifts, double shift_scale, double cost_scale) {
        const bool is_rescaled = std::exchange(cost_scale_, cost_scale) != cost_scale;
        decreases_.clear();
        if (shifts.empty() || is_rescaled) return;
        const auto to_drift = [&](double shift) {
            return std::sqrt(shift) * (cost_scale / shift_scale) * (1 + slack);
        };
        double largest = 0;
        double second_largest = 0;
        for (const double shift : shifts) {
            second_largest = std::max(second_largest, std::min(shift, largest));
            largest = std::max(largest, shift);
        }
        for (const double shift : shifts)
            decreases_.push_back(to_drift(shift) +
                                 to_drift(shift == largest ? second_largest : largest));
    }
    /// Subtracts the centers' drift, and returns whether `label` is certainly still the nearest.
    bool decrease_margin(size_t row, Label label) {
        if (decreases_.empty()) return false;
        margins_[row] -= decreases_[static_cast<size_t>(label)];
        return margins_[row] > 0;
    }
    void set_margin(size_t row, const BoundedLabel& nearest) {
        margins_[row] = (std::sqrt(std::max(nearest.other_lower, 0.0)) * (1 - slack)) -
                        (std::sqrt(nearest.upper) * (1 + slack));
    }
    void clear_margin(size_t row) { margins_[row] = 0; }

private:
    static constexpr double slack = 0x1p-20;  ///< Covers all float64 rounding errors.

    Buffer<double> margins_;
    std::vector<double> decreases_;  ///< By label. Empty if the margins are not valid in this pass.
    double cost_scale_ = 0;
};

/// Finds the nearest centers of the rows of `costs`, one block at a time.
class SparseScanner {
public:
    SparseScanner(const CsrRowCosts& costs, const Context& context)
        : costs_(costs),
          filter_(costs, context),
          monitor_(context.team.monitor()),
          workers_(context.team, [&costs] { return Worker{SparseRowReader(costs.matrix())}; }) {}

    /// Calls `visit(offset, row, nearest)` for the rows `first + offsets[i]`.
    template <class Visit>
    void scan_rows(size_t first, const Offset* offsets, size_t count, size_t thread, Visit visit) {
        constexpr size_t distance = CsrMatrix::prefetch_distance;
        auto& [reader, estimates] = workers_[thread];
        for (size_t i = 0; i < count; ++i) {
            if (i % 64 == 63) monitor_.poll();
            if (i + distance < count)
                reader.matrix().prefetch(first + static_cast<size_t>(offsets[i + distance]));
            const SparseRow row = reader.read(first + static_cast<size_t>(offsets[i]));
            filter_.estimate_costs(row, estimates);
            visit(offsets[i], row, find_nearest(row, costs_, estimates));
        }
    }

private:
    struct Worker {
        SparseRowReader reader;
        SparseFilter::Estimates estimates{};
    };

    const CsrRowCosts& costs_;
    SparseFilter filter_;
    ProgressMonitor& monitor_;
    PerThread<Worker> workers_;
};

/// `Assigner::assign` for the rows and centers of `costs`. `margins` may be null.
inline void assign_sparse_rows(const CsrRowCosts& costs, bool is_first_pass, Label* labels,
                               const Assigner::ChangeHandler& on_changes, const Context& context,
                               SparseMargins* margins = nullptr) {
    SparseScanner scanner(costs, context);
    for_each_block(costs.matrix(), context.team, [&](const RowBlock& block, size_t thread) {
        Label* block_labels = labels + block.first;
        if (is_first_pass) std::fill_n(block_labels, block.count, unassigned);
        std::array<Offset, max_block_rows> offsets;
        size_t count = 0;
        for (size_t i = 0; i < block.count; ++i) {
            offsets[count] = static_cast<Offset>(i);
            const bool is_pruned =
                margins != nullptr && margins->decrease_margin(block.first + i, block_labels[i]);
            count += is_pruned ? 0 : 1;
        }
        LabelChanges changes;
        changes.count = 0;
        scanner.scan_rows(
            block.first, offsets.data(), count, thread,
            [&](Offset offset, const SparseRow& /*row*/, const BoundedLabel& nearest) {
                if (margins != nullptr)
                    margins->set_margin(block.first + static_cast<size_t>(offset), nearest);
                changes.rows[changes.count] = offset;
                changes.labels[changes.count] = nearest.label;
                changes.count += nearest.label != block_labels[offset] ? 1 : 0;
            });
        on_changes(block, changes, thread);
    });
}

/// Labels and validates the rows in one pass.
inline Buffer<Label> predict_sparse_rows(const CsrMatrix& matrix, const Objective& objective,
                                         const Centers& centers, const Context& context) {
    Buffer<Label> labels(matrix.n_rows());
    run_with_cost_scale(matrix, objective, centers, context, [&](double scale, double max_cost) {
        const CsrRowCosts costs(matrix, objective, centers, scale, context);
        SparseScanner scanner(costs, context);
        std::atomic<bool> is_exceeded = false;
        for_each_block(matrix, context.team, [&](const RowBlock& block, size_t thread) {
            if (is_exceeded) return;
            scanner.scan_rows(
                block.first, all_offsets.data(), block.count, thread,
                [&](Offset offset, const SparseRow& /*row*/, const BoundedLabel& nearest) {
                    labels[block.first + static_cast<size_t>(offset)] = nearest.label;
                    if (!(nearest.upper <= max_cost)) is_exceeded = true;
                });
        });
        return !is_exceeded;
    });
    return labels;
}

class CsrAssigner final : public Assigner {
public:
    /// `matrix` is `problem.matrix`.
    CsrAssigner(const CsrMatrix& matrix, const Problem& problem, const Context& context)
        : matrix_(matrix), problem_(problem), context_(context), margins_(matrix.n_rows()) {}

    void assign(const Centers& centers, const std::vector<double>& shifts, double scale,
                Label* labels, const ChangeHandler& on_changes) override {
        const double cost_scale = compute_shared_units(problem_, centers, context_.kernels).scale;
        const CsrRowCosts costs(matrix_, problem_.objective, centers, cost_scale, context_);
        margins_.begin_pass(shifts, scale, cost_scale);
        assign_sparse_rows(costs, shifts.empty(), labels, on_changes, context_, &margins_);
    }
    void invalidate_bounds(size_t row, Label /*center*/) override { margins_.clear_margin(row); }

private:
    const CsrMatrix& matrix_;
    const Problem& problem_;
    Context context_;
    SparseMargins margins_;
};

}  // namespace fastkm
