// Bounds that prove that a row would not gain by a transfer to its second-nearest cluster.
// docs/internals/exactness.md derives them.
#pragma once

#include "distance/centers.hpp"

namespace fastkm {

/// A row's assigned and second-nearest cluster.
using ClusterPair = std::array<Label, 2>;

class TransferBounds {
public:
    /// Keeps references to `means` and `pairs`. The caller reports each change of a mean.
    TransferBounds(const Centers& means, const Buffer<ClusterPair>& pairs, double scale,
                   const Kernels& kernels)
        : means_(means),
          pairs_(pairs),
          scale_(scale),
          kernels_(kernels),
          snapshots_(means.copy()),
          clusters_(means.count()),
          max_drifts_(means.count()),
          drift_limits_(pairs.size()) {}

    /// Returns the first row from `row` to `end` that may gain by a transfer, or `end`.
    [[nodiscard]] size_t find_unpruned_row(size_t row, size_t end) const {
        const ClusterPair* pairs = pairs_.data();
        const double* drifts = max_drifts_.data();
        const double* limits = drift_limits_.data();
        while (row < end && drifts[pairs[row][0]] + drifts[pairs[row][1]] < limits[row]) ++row;
        return row;
    }

    /// `costs` are those of the row at the current means of its pair. Returns whether they
    /// rule out a transfer at those means.
    bool set_bound(size_t row, double weight, const double* costs) {
        const ClusterState& assigned = clusters_[pairs_[row][0]];
        const ClusterState& second = clusters_[pairs_[row][1]];
        const double ratio =
            1 - slack - (weight * (assigned.inverse_min_weight + second.inverse_min_weight));
        const double margin =
            ratio > 0 ? std::sqrt(costs[1] * ratio) - to_max_distance(costs[0]) : -infinity;
        drift_limits_[row] = margin + assigned.min_drift + second.min_drift;
        // Unlike `margin` > 0, this does not make the caller's branch wait for the square roots.
        return costs[1] * ratio > (costs[0] * (1 + (4 * slack))) + 0x1p-960;
    }
    void clear_bound(size_t row) { drift_limits_[row] = -infinity; }

    /// Invalidates the bounds of all rows, so the caller must set or clear each of them.
    void reset_min_weights(const std::vector<double>& weights) {
        for (size_t cluster = 0; cluster < weights.size(); ++cluster)
            clusters_[cluster].inverse_min_weight = 2 / weights[cluster];
    }

    void update_cluster(size_t cluster, double weight) {
        ClusterState& state = clusters_[cluster];
        double cost = 0;
        kernels_.compute_squared_distances(means_.rows(cluster, 1), snapshots_[cluster], 0, nullptr,
                                           scale_, &cost);
        const double distance = to_max_distance(cost);
        state.min_drift = (state.snapshot_drift * (1 - sum_slack)) - distance;
        max_drifts_[cluster] = (state.snapshot_drift + distance) * (1 + sum_slack);
        if (weight * state.inverse_min_weight >= 1) return;
        state.inverse_min_weight = 2 / weight;
        const auto label = static_cast<Label>(cluster);
        for (size_t row = 0; row < pairs_.size(); ++row) {
            if (pairs_[row][0] == label || pairs_[row][1] == label) clear_bound(row);
        }
    }

    /// Measures further drift from the current means. Successive transfers largely cancel, so the
    /// distances between snapshots add up to far less than the distances of the single moves.
    void take_snapshots() {
        for (size_t cluster = 0; cluster < clusters_.size(); ++cluster) {
            if (max_drifts_[cluster] == clusters_[cluster].snapshot_drift) continue;
            std::copy_n(means_[cluster], means_.n_columns(), snapshots_[cluster]);
            clusters_[cluster].snapshot_drift = max_drifts_[cluster];
            clusters_[cluster].min_drift = max_drifts_[cluster] * (1 - sum_slack);
        }
    }

private:
    static constexpr double infinity = std::numeric_limits<double>::infinity();
    static constexpr double slack = 0x1p-30;      ///< Covers the rounding errors of a cost.
    static constexpr double sum_slack = 0x1p-48;  ///< Covers those of a few additions.

    /// Between two times, a mean moves at most the later `max_drifts_` minus the earlier
    /// `min_drift`.
    struct ClusterState {
        double snapshot_drift = 0;  ///< The sum of the distances between successive snapshots.
        double min_drift = 0;
        double inverse_min_weight = infinity;  ///< The bounds assume at least this cluster weight.
    };

    static double to_max_distance(double cost) {
        return (std::sqrt(cost) * (1 + slack)) + 0x1p-500;  // The constant covers underflow.
    }

    const Centers& means_;
    const Buffer<ClusterPair>& pairs_;
    double scale_;
    const Kernels& kernels_;
    Centers snapshots_;
    std::vector<ClusterState> clusters_;
    std::vector<double> max_drifts_;
    Buffer<double> drift_limits_;  ///< A row is pruned while its pair's `max_drifts_` sum to less.
};

}  // namespace fastkm
