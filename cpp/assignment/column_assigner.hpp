// The assignment step for one column: a binary search among the centers.
#pragma once

#include "assignment/assigner.hpp"
#include "data/column_reader.hpp"
#include "distance/sparse_costs.hpp"

namespace fastkm {

/// Compares absolute differences. Rounded squaring is strictly increasing, so they order the
/// centers as the reference distance does, ties included.
class ColumnSearch {
public:
    explicit ColumnSearch(const Centers& centers) : centers_(centers.count() + 2, HUGE_VAL) {
        centers_[0] = -HUGE_VAL;
        for (size_t c = 0; c < centers.count(); ++c) centers_[c + 1] = centers[c][0];
        is_sorted_ = std::is_sorted(centers_.begin(), centers_.end());
    }

    [[nodiscard]] bool is_sorted() const { return is_sorted_; }
    [[nodiscard]] double get_center(size_t cluster) const { return centers_[cluster + 1]; }

    /// Writes the index of each value's nearest center, or 0 for NaN.
    void find_labels(const double* values, size_t count, Label* labels) const {
        constexpr size_t batch_size = 8;  // Independent searches hide the latency of each step.
        size_t i = 0;
        for (; is_sorted_ && i + batch_size <= count; i += batch_size)
            search_centers<batch_size>(values + i, labels + i);
        for (; is_sorted_ && i < count; ++i) search_centers<1>(values + i, labels + i);
        for (; i < count; ++i) labels[i] = scan_centers(values[i]);
    }

private:
    template <size_t Count>
    void search_centers(const double* values, Label* labels) const {
        const double* centers = centers_.data();
        std::array<size_t, Count> lower;  // The last center below the value, or the first center.
        lower.fill(1);
        for (size_t length = centers_.size() - 2; length > 1; length -= length / 2) {
            for (size_t i = 0; i < Count; ++i) {
                const size_t middle = lower[i] + (length / 2);
                lower[i] = centers[middle] < values[i] ? middle : lower[i];
            }
        }
        for (size_t i = 0; i < Count; ++i) {
            const double value = values[i];
            size_t index = lower[i];
            index += centers[index + 1] - value < value - centers[index] ? 1 : 0;
            // Rounding can give several centers the same distance from a distant value.
            while (value - centers[index - 1] == value - centers[index]) --index;
            labels[i] = static_cast<Label>(index - 1);
        }
    }

    [[nodiscard]] Label scan_centers(double value) const {
        const auto nearest = std::min_element(
            centers_.begin() + 1, centers_.end(),
            [value](double a, double b) { return std::abs(value - a) < std::abs(value - b); });
        return static_cast<Label>(nearest - centers_.begin() - 1);
    }

    std::vector<double> centers_;  ///< Between two infinite sentinels.
    bool is_sorted_;               ///< False only after an empty cluster has been relocated.
};

/// The reference cost of a sparse row has other rounding errors than that of a dense one. Returns
/// the center with the lowest such cost, given the `label` that `search` found.
inline Label rerank_sparse_row(const SparseRow& row, Label label, const ColumnSearch& search,
                               const CsrRowCosts& costs) {
    constexpr double max_cost_ratio = 1 + 0x1p-30;  // Far above those rounding errors.
    const auto start = static_cast<size_t>(label);
    std::pair best(costs.compute_cost(row, start), start);
    const double max_cost = search.is_sorted() ? best.first * max_cost_ratio : HUGE_VAL;
    const auto try_center = [&](size_t center) {
        const double cost = costs.compute_cost(row, center);
        best = std::min(best, {cost, center});
        return cost <= max_cost;
    };
    for (size_t c = start; c > 0 && try_center(c - 1);) --c;
    for (size_t c = start + 1; c < costs.centers().count() && try_center(c);) ++c;
    return static_cast<Label>(best.second);
}

class ColumnAssigner final : public Assigner {
public:
    ColumnAssigner(const Problem& problem, const Context& context)
        : problem_(problem),
          context_(context),
          readers_(context.team, [this] { return ColumnReader(problem_, context_.kernels); }) {}

    void assign(const Centers& centers, const std::vector<double>& shifts, double /*scale*/,
                Label* labels, const ChangeHandler& on_changes) override {
        const auto is_zero = [](double shift) { return shift == 0; };
        if (are_labels_current_ && std::all_of(shifts.begin(), shifts.end(), is_zero)) return;
        are_labels_current_ = true;
        const ColumnSearch search(centers);
        std::optional<CsrRowCosts> sparse_costs;
        if (problem_.matrix.is_sparse()) {
            sparse_costs.emplace(
                static_cast<const CsrMatrix&>(problem_.matrix), problem_.objective, centers,
                compute_shared_units(problem_, centers, context_.kernels).scale, context_);
        }
        for_each_block(problem_.matrix, context_.team, [&](const RowBlock& block, size_t thread) {
            LabelChanges changes;
            search.find_labels(readers_[thread].read_values(block), block.count, changes.labels);
            if (sparse_costs) {
                SparseRowReader reader(sparse_costs->matrix());
                for (size_t i = 0; i < block.count; ++i) {
                    changes.labels[i] = rerank_sparse_row(reader.read(block.first + i),
                                                          changes.labels[i], search, *sparse_costs);
                }
            }
            Label* old_labels = labels + block.first;
            if (shifts.empty()) std::fill_n(old_labels, block.count, unassigned);
            size_t count = 0;
            for (size_t i = 0; i < block.count; ++i) {
                const Label label = changes.labels[i];
                changes.rows[count] = static_cast<Offset>(i);
                changes.labels[count] = label;
                count += label != old_labels[i] ? 1 : 0;
            }
            changes.count = count;
            on_changes(block, changes, thread);
        });
    }

    void invalidate_bounds(size_t /*row*/, Label /*center*/) override {
        are_labels_current_ = false;
    }

private:
    const Problem& problem_;
    Context context_;
    PerThread<ColumnReader> readers_;
    bool are_labels_current_ = false;
};

}  // namespace fastkm
