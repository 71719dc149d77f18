// The assignment step for many centers. Each row stores only Hamerly's two bounds, and searches the
// centers that have moved too far for its margin. See docs/internals/exactness.md.
#pragma once

#include "assignment/assigner.hpp"
#include "assignment/center_search.hpp"
#include "assignment/exact_bounds.hpp"
#include "assignment/tuning.hpp"

namespace fastkm {

/// Rounds a limit down to a drift that occurs, so that a bound decreases no more than necessary.
class DriftTable {
public:
    explicit DriftTable(const std::vector<float>& drift) {
        for (const float distance : drift) {
            float& largest = max_below_[to_bin(distance) + 1];
            largest = std::max(largest, distance);
        }
        for (size_t bin = 1; bin < max_below_.size(); ++bin)
            max_below_[bin] = std::max(max_below_[bin], max_below_[bin - 1]);
    }

    /// Returns 0 or a drift that is at most `limit`, which must be positive.
    [[nodiscard]] float round_down(float limit) const { return max_below_[to_bin(limit)]; }
    [[nodiscard]] float max_drift() const { return max_below_.back(); }

private:
    static constexpr unsigned ignored_bits = 21;  // Leaves four bins for each exponent.

    static size_t to_bin(float value) {
        std::uint32_t bits = 0;
        std::memcpy(&bits, &value, sizeof bits);
        return bits >> ignored_bits;
    }

    std::array<float, (size_t{1} << (31 - ignored_bits)) + 1> max_below_{};
};

class SearchAssigner final : public ResumableAssigner, private SearchLimits {
public:
    SearchAssigner(const Plan& plan, QuantizedRowCache& cache, const Context& context)
        : matrix_(cache.matrix()),
          cache_(cache),
          objective_(plan.objective),
          context_(context),
          search_(matrix_, plan, cache.transform(), 2, context) {
        // Quantizing a row takes little time compared with its search, so none is cached.
        cache.prepare(Layout::rows, plan.quantizer, 0);
        state_.bounds = Buffer<float>(2 * matrix_.n_rows());
    }

    void assign(const Centers& centers, const std::vector<double>& shifts, double scale,
                Label* labels, const ChangeHandler& on_changes) override {
        const size_t n_rows = matrix_.n_rows();
        const bool is_first_pass = shifts.empty();
        centers_ = &centers;
        labels_ = labels;
        drift_ = to_drift(shifts, objective_, cache_.transform().scale() / scale);
        drift_table_ = DriftTable(drift_);
        if (is_first_pass) std::fill_n(labels, n_rows, unassigned);
        nearest_.ensure_size(n_rows);
        state_.n_rows_filtered =
            search_.run(centers, is_first_pass ? nullptr : static_cast<SearchLimits*>(this),
                        [this](const Candidates& found) { rerank_row(found); });
        cache_.prepare(Layout::rows, search_.quantizer(), 0);

        for_each_block(matrix_, context_.team, [&](const RowBlock& block, size_t thread) {
            LabelChanges changes;
            changes.count = 0;
            for (size_t i = 0; i < block.count; ++i) {
                changes.rows[changes.count] = static_cast<Offset>(i);
                changes.labels[changes.count] = nearest_[block.first + i];
                changes.count += nearest_[block.first + i] != labels[block.first + i] ? 1 : 0;
            }
            on_changes(block, changes, thread);
        });
    }

    void invalidate_bounds(size_t row, Label /*center*/) override { get_lower(row) = 0; }

private:
    /// The bound on the distance to the assigned center.
    float& get_upper(size_t row) { return state_.bounds[2 * row]; }
    /// The bound on the distance to every other center.
    float& get_lower(size_t row) { return state_.bounds[(2 * row) + 1]; }

    /// Lowers the row's lower bound by a drift of at least `min_drift` that its margin covers, and
    /// returns that drift. If there is none, returns -1.
    float consume_margin(size_t row, float min_drift) {
        const float limit = (get_lower(row) - get_upper(row)) * tuning::search_margin_ratio;
        if (!(limit > 0)) return -1;
        const float drift = drift_table_.round_down(limit);
        const float lower = (get_lower(row) * round_down_factor) - drift;
        if (drift < min_drift || !(lower > get_upper(row))) return -1;
        get_lower(row) = lower;
        return drift;
    }

    [[nodiscard]] const std::vector<float>& get_drift() const override { return drift_; }

    void select_rows(const RowBlock& block, Label* centers) override {
        for (size_t i = 0; i < block.count; ++i) {
            const size_t row = block.first + i;
            const Label label = nearest_[row] = labels_[row];
            get_upper(row) =
                (get_upper(row) * round_up_factor) + drift_[static_cast<size_t>(label)];
            centers[i] = consume_margin(row, drift_table_.max_drift()) < 0 ? label : unassigned;
        }
    }

    void limit_rows(size_t first, const Offset* offsets, const Rows& values,
                    SearchState* states) override {
        std::array<Label, max_block_rows> labels;
        std::array<double, max_block_rows> costs;
        const auto get_row = [&](size_t i) { return first + static_cast<size_t>(offsets[i]); };
        for (size_t i = 0; i < values.count; ++i) {
            labels[i] = labels_[get_row(i)];
            __builtin_prefetch(&get_upper(get_row(i)));
        }
        (context_.kernels.*objective_.cost_kernel)(values, (*centers_)[0], centers_->stride(),
                                                   labels.data(), cache_.transform().scale(),
                                                   costs.data());
        for (size_t i = 0; i < values.count; ++i) {
            const size_t row = get_row(i);
            get_upper(row) = to_upper_bound(objective_.to_distance(costs[i]));
            states[i].min_drift = consume_margin(row, 0);
            if (states[i].min_drift < 0) get_lower(row) = float_infinity;
            states[i].radius = get_lower(row);
        }
    }

    /// Every center that the search has omitted is beyond the lower bound or the second candidate.
    void rerank_row(const Candidates& found) {
        const size_t row = found.row;
        const Label label = labels_[row];
        size_t count = found.count;
        if (label == unassigned) {
            get_lower(row) = float_infinity;
        } else {
            if (std::count(found.labels, found.labels + count, label) == 0)
                found.labels[count++] = label;
            if (count == 1) return;
        }
        const Neighbor* nearest = found.reranker.sort_nearest(found.values, *centers_, found.labels,
                                                              count, std::min<size_t>(count, 2));
        const auto to_distance = [&](const Neighbor& neighbor) {
            return to_filter_distance(neighbor, objective_, cache_.transform());
        };
        nearest_[row] = nearest[0].label;
        get_upper(row) = to_upper_bound(to_distance(nearest[0]));
        if (count > 1)
            get_lower(row) = std::min(get_lower(row), to_lower_bound(to_distance(nearest[1])));
    }

    const DenseMatrix& matrix_;
    QuantizedRowCache& cache_;
    const Objective& objective_;
    Context context_;
    CenterSearch search_;
    const Centers* centers_ = nullptr;
    const Label* labels_ = nullptr;
    Buffer<Label> nearest_;
    std::vector<float> drift_;
    DriftTable drift_table_{{}};
};

}  // namespace fastkm
