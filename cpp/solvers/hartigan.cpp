#include "solvers/hartigan.hpp"

#include "solvers/nearest_pairs.hpp"
#include "solvers/transfer_bounds.hpp"
#include "solvers/transfer_filter.hpp"
#include "update/sums.hpp"

namespace fastkm {
namespace {

/// A row's costs at the means of its `ClusterPair`.
using PairCosts = std::array<double, 2>;

// These bound a reference cost by its estimate, including underflow.
double to_upper_bound(double cost) { return (cost * (1 + 0x1p-30)) + 0x1p-1000; }
double to_lower_bound(double cost) { return (cost * (1 - 0x1p-30)) - 0x1p-1000; }

/// Above the returned cost, the rounding of a mean changes a distance by less than 2⁻³² of it.
double compute_min_stable_cost(const Problem& data) {
    const double magnitude = std::max(data.ranges.magnitude(), std::numeric_limits<double>::min());
    const double difference = magnitude * data.units.scale * 0x1p-20;
    return (static_cast<double>(data.matrix.n_columns()) * difference * difference) + 0x1p-900;
}

class HartiganSolver {
public:
    HartiganSolver(const Problem& data, Centers initial_centers, const Context& context)
        : data_(data),
          context_{context.kernels, context.team.single_threaded(), context.cache_bytes, {}},
          reader_(require_dense(data.matrix, "algorithm='hartigan'"), context.kernels),
          means_(std::move(initial_centers)),
          remainders_(means_.count(), means_.n_columns()),
          sums_(data, CenterKind::mean, means_.count(), context_),
          cluster_weights_(means_.count()),
          last_update_step_(means_.count()),
          pairs_(data.n_rows),
          bounds_(means_, pairs_, data.units.scale, context.kernels),
          filter_(means_, data.units.scale, context.kernels),
          min_stable_cost_(compute_min_stable_cost(data)) {}

    HartiganResult run(size_t max_passes) && {
        if (means_.count() == 1) return {std::move(means_), 1, true};
        assign_rows();
        for (size_t pass = 1; pass <= max_passes; ++pass) {
            context_.team.monitor().set_progress({"iterating", pass, max_passes});
            if (run_optimal_transfers()) return {std::move(means_), pass, true};
            // With two clusters, a quick transfer is also an optimal one.
            if (run_quick_transfers() && means_.count() == 2)
                return {std::move(means_), pass, true};
        }
        return {std::move(means_), max_passes, false};
    }

private:
    /// At this limit R stops with a warning; this solver continues with an optimal-transfer pass.
    static constexpr size_t max_quick_passes = 50;
    /// The rows whose costs the quick-transfer stage computes together, to overlap cache misses.
    static constexpr size_t batch_size = 8;

    /// Calls `visit(row, values)` for the rows in order, until it returns false.
    template <class Visit>
    void for_each_row(Visit visit) {
        for (size_t index = 0; index < data_.matrix.n_blocks(); ++index) {
            const RowBlock block = data_.matrix.block(index);
            const Rows rows = reader_.read(block);
            for (size_t i = 0; i < block.count; ++i) {
                if (i % 256 == 0) context_.team.monitor().poll();
                ++step_;
                if (!visit(block.first + i,
                           {rows.pointers + i, 1, rows.n_columns, rows.is_double, false}))
                    return;
            }
        }
    }

    [[nodiscard]] double compute_cost(const Rows& values, Label cluster) const {
        double cost = 0;
        context_.kernels.compute_squared_distances(values, means_[cluster], 0, nullptr,
                                                   data_.units.scale, &cost);
        return cost;
    }

    /// Estimates depend on the instruction set, so they decide only tests that are not close.
    void estimate_costs(const Rows& rows, const Label* pairs, double* out) const {
        context_.kernels.estimate_pair_costs(rows, means_[0], means_.stride(), pairs,
                                             data_.units.scale, out);
    }

    void assign_rows() {
        find_nearest_pairs(data_, means_, pairs_.data(), context_);
        for_each_row([&](size_t row, const Rows& values) {
            if (data_.weights[row] > 0) move_row(row, values, nullptr, pairs_[row][0]);
            return true;
        });
        ++step_;  // The means change after the last row, so all clusters are live for every row.
        for (size_t cluster = 0; cluster < means_.count(); ++cluster) update_mean(cluster);
    }

    void move_row(size_t row, const Rows& values, const Label* from, Label to) {
        const double weight = data_.weights[row];
        sums_.move_rows(values, data_.weights.has_values() ? &weight : nullptr, from, &to, 0);
    }

    /// The sums are exact, so rounding errors do not accumulate over millions of transfers.
    void update_mean(size_t cluster) {
        last_update_step_[cluster] = step_;
        if (sums_.count(cluster) == 0) return;
        const double weight = sums_.compute_center(cluster, means_[cluster], remainders_[cluster]);
        clear_insignificant_remainders(means_[cluster], remainders_[cluster], means_.n_columns());
        cluster_weights_[cluster] = weight;
        bounds_.update_cluster(cluster, weight);
        filter_.update_cluster(cluster, weight);
    }

    /// The increase in the inertia if the row joins `cluster`, divided by the row's weight.
    [[nodiscard]] double compute_increase(size_t row, Label cluster, double cost) const {
        const double total = cluster_weights_[cluster];
        return total > 0 ? cost * (total / (total + data_.weights[row])) : 0;
    }

    [[nodiscard]] bool can_transfer(size_t row) const {
        return data_.weights[row] > 0 && sums_.count(pairs_[row][0]) > 1;
    }

    /// Whether a transfer to the second-nearest cluster gains more than its rounding error.
    [[nodiscard]] bool is_gain(size_t row, const PairCosts& costs) const {
        const auto [assigned, second] = pairs_[row];
        const double total = cluster_weights_[assigned];
        const double remaining = total - data_.weights[row];
        if (remaining <= 0) return false;
        const double decrease = costs[0] * (total / (remaining + (total * 0x1p-52)));
        return compute_increase(row, second, costs[1]) < decrease * (1 - 0x1p-40);
    }

    /// The costs at the means before they were rounded to float64.
    [[nodiscard]] PairCosts compute_unrounded_costs(size_t row, const Rows& values) const {
        PairCosts costs{};
        const auto compute_term = [&](Label cluster, size_t column, double value) {
            const double difference =
                ((value - means_[cluster][column]) - remainders_[cluster][column]) *
                data_.units.scale;
            return difference * difference;
        };
        for_each_element(values, 0, [&, pair = pairs_[row]](size_t column, double value) {
            costs[0] += compute_term(pair[0], column, value);
            costs[1] += compute_term(pair[1], column, value);
        });
        return costs;
    }

    /// At a large offset, transfers that gain only by the rounding of the means would repeat
    /// indefinitely, so the gain must hold for the reference costs and for the unrounded ones.
    [[nodiscard]] bool confirm_gain(size_t row, const Rows& values, const double* estimates) const {
        constexpr double error = 0x1p-28;  // Of an estimate, relative to either of those costs.
        if (std::min(estimates[0], estimates[1]) > min_stable_cost_ &&
            is_gain(row, {estimates[0] * (1 - error), estimates[1] * (1 + error)}))
            return true;
        const PairCosts costs{compute_cost(values, pairs_[row][0]),
                              compute_cost(values, pairs_[row][1])};
        return is_gain(row, costs) && is_gain(row, compute_unrounded_costs(row, values));
    }

    /// Moves the row to its second-nearest cluster if that decreases the inertia.
    bool try_transfer(size_t row, const Rows& values, const double* estimates) {
        if (!confirm_gain(row, values, estimates)) return false;
        auto& [assigned, second] = pairs_[row];
        move_row(row, values, &assigned, second);
        update_mean(assigned);
        update_mean(second);
        std::swap(assigned, second);
        bounds_.clear_bound(row);
        n_stable_rows_ = 0;
        return true;
    }

    /// Replaces the row's second-nearest cluster by the one that it would cost least to join. As
    /// in AS 136, it skips a cluster if neither that nor the assigned one is live: has changed
    /// after `previous_step`, when this stage last visited the row.
    void update_second_nearest(size_t row, const Rows& values, size_t previous_step,
                               PairCosts& estimates) {
        const auto is_live = [&](Label cluster) {
            return last_update_step_[cluster] > previous_step;
        };
        const ClusterPair old_pair = pairs_[row];
        const bool is_assigned_live = is_live(old_pair[0]);
        // The previous second-nearest cluster wins ties, and otherwise the lowest index does.
        std::optional<std::pair<double, Label>> best;
        const auto try_cluster = [&](Label cluster) {
            if (!is_assigned_live && !is_live(cluster)) return;
            if (!best)
                best = {compute_increase(row, old_pair[1], compute_cost(values, old_pair[1])),
                        unassigned};
            const double cost = compute_cost(values, cluster);
            const std::pair candidate{compute_increase(row, cluster, cost), cluster};
            if (candidate > *best) return;
            best = candidate;
            pairs_[row][1] = cluster;
            estimates[1] = cost;
        };
        const double max_increase =
            to_upper_bound(compute_increase(row, old_pair[1], estimates[1]));
        filter_.for_each_candidate(values, old_pair, data_.weights[row], max_increase,
                                   !is_assigned_live, try_cluster);
    }

    /// Bounds the row's gain by its `estimates`, and returns whether it may be positive.
    bool may_gain(size_t row, const double* estimates) {
        return !bounds_.set_bound(row, data_.weights[row], estimates) &&
               is_gain(row, {to_upper_bound(estimates[0]), to_lower_bound(estimates[1])});
    }

    /// Returns whether the fit has converged.
    bool run_optimal_transfers() {
        const size_t previous_start = std::exchange(pass_start_step_, step_);
        filter_.clear_selection();
        for (size_t cluster = 0; cluster < means_.count(); ++cluster) {
            if (last_update_step_[cluster] > previous_start) filter_.select_cluster(cluster);
        }
        bounds_.take_snapshots();
        bounds_.reset_min_weights(cluster_weights_);
        for_each_row([&](size_t row, const Rows& values) {
            ++n_stable_rows_;
            if (can_transfer(row)) {
                PairCosts estimates;
                estimate_costs(values, pairs_[row].data(), estimates.data());
                update_second_nearest(row, values, previous_start + row + 1, estimates);
                if (may_gain(row, estimates.data())) try_transfer(row, values, estimates.data());
            } else {
                bounds_.clear_bound(row);
            }
            return n_stable_rows_ < data_.n_rows;
        });
        return n_stable_rows_ == data_.n_rows;
    }

    /// Visits the rows from `begin` to `end`, until it has made a transfer or tested
    /// `batch_size` rows. Row r is visited at step `start_step + r + 1`. Returns the next row.
    size_t run_quick_batch(size_t begin, size_t end, size_t start_step) {
        std::array<Offset, batch_size> offsets;
        std::array<Label, 2 * batch_size> pairs;
        size_t count = 0;
        size_t next = begin;
        while (count < batch_size && (next = bounds_.find_unpruned_row(next, end)) < end) {
            const size_t row = next++;
            // The row's previous test still holds unless one of its clusters changed since then.
            const size_t last_update =
                std::max(last_update_step_[pairs_[row][0]], last_update_step_[pairs_[row][1]]);
            if (last_update + data_.n_rows <= start_step + row + 1 || !can_transfer(row)) continue;
            std::copy_n(pairs_[row].data(), 2, &pairs[2 * count]);
            offsets[count++] = static_cast<Offset>(row - begin);
        }
        if (count == 0) return next;

        const Rows rows = reader_.read(begin, offsets.data(), count);
        std::array<double, 2 * batch_size> estimates;
        estimate_costs(rows, pairs.data(), estimates.data());
        std::array<bool, batch_size> is_candidate;
        for (size_t i = 0; i < count; ++i)
            is_candidate[i] = may_gain(begin + offsets[i], &estimates[2 * i]);
        for (size_t i = 0; i < count; ++i) {
            const size_t row = begin + offsets[i];
            step_ = start_step + row + 1;
            if (is_candidate[i] && try_transfer(row, slice_rows(rows, i, 1), &estimates[2 * i])) {
                last_step_ = step_ + data_.n_rows;
                return row + 1;
            }
        }
        return next;
    }

    /// Returns whether `n_rows` consecutive steps made no transfer.
    bool run_quick_transfers() {
        last_step_ = step_ + data_.n_rows;
        for (size_t pass = 0; pass < max_quick_passes && step_ < last_step_; ++pass) {
            const size_t start_step = step_;
            bounds_.take_snapshots();
            size_t row = 0;
            for (size_t batch = 0;; ++batch) {
                const size_t end = std::min(data_.n_rows, last_step_ - start_step);
                if (row == end) break;
                if (batch % 256 == 0) context_.team.monitor().poll();
                row = run_quick_batch(row, std::min(end, row + max_block_rows), start_step);
            }
            step_ = start_step + row;
        }
        return step_ == last_step_;
    }

    const Problem& data_;
    Context context_;
    RowReader reader_;
    Centers means_;
    Centers remainders_;  ///< The rounding errors of `means_`.
    ClusterSums sums_;
    std::vector<double> cluster_weights_;
    std::vector<size_t> last_update_step_;
    Buffer<ClusterPair> pairs_;
    TransferBounds bounds_;
    TransferFilter filter_;  ///< Its selection includes all live clusters.
    double min_stable_cost_;
    size_t step_ = 0;             ///< The number of rows visited or pruned.
    size_t pass_start_step_ = 0;  ///< The step before the latest optimal-transfer pass.
    size_t last_step_ = 0;        ///< Without a further transfer, the quick stage ends here.
    size_t n_stable_rows_ = 0;    ///< Optimal-transfer steps since a transfer in either stage.
};

}  // namespace

HartiganResult run_hartigan(const Problem& problem, Centers initial_centers, size_t max_passes,
                            const Context& context) {
    return HartiganSolver(problem, std::move(initial_centers), context).run(max_passes);
}

}  // namespace fastkm
