// The rows' cells in a coarse partition, and what their distances say about the cells' needs.
#pragma once

#include "assignment/predict.hpp"
#include "distance/row_costs.hpp"

namespace fastkm {

class Routing {
public:
    Routing(const Matrix& matrix, const double* weights, const Objective& objective,
            const Centers& centers, const Context& context)
        : weights_(weights, find_max_weight(weights, matrix.n_rows())),
          n_cells_(centers.count()),
          labels_(predict(matrix, objective, centers, context)) {
        const double scale = compute_scale(0, centers.compute_ranges(context.kernels).magnitude());
        distances_ =
            compute_assigned_costs(matrix, objective, centers, labels_.data(), scale, context);
        // The limits replace infinite costs, and keep the sums of squares finite.
        for (size_t row = 0; row < distances_.size(); ++row)
            distances_[row] = std::min(objective.to_distance(distances_[row]), 0x1p450);
    }

    /// Whether most of the inertia comes from rows that are far beyond the typical distance.
    [[nodiscard]] bool is_dominated_by_outliers() const {
        constexpr double outlier_ratio = 16;
        const double limit = compute_limit(outlier_ratio);
        double excess = 0;
        for (size_t row = 0; row < distances_.size(); ++row) {
            const double cost = weights_[row] * distances_[row] * distances_[row];
            excess += distances_[row] > limit ? cost : -cost;
        }
        return excess > 0;
    }

    /// A cell's demand is the sum of its rows' distances. Squared distances would give a slightly
    /// lower inertia, but much less even sizes. No row demands more than one of the `n_centers`.
    [[nodiscard]] std::vector<double> compute_demands(size_t n_centers) const {
        const double rows_per_center =
            static_cast<double>(distances_.size()) / static_cast<double>(n_centers);
        const double limit = compute_limit(std::max(rows_per_center, 2.0));
        std::vector<double> demands(n_cells_);
        for (size_t row = 0; row < distances_.size(); ++row)
            demands[static_cast<size_t>(labels_[row])] +=
                weights_[row] * std::min(distances_[row], limit);
        return demands;
    }

    Buffer<Label> take_labels() && { return std::move(labels_); }

private:
    /// Approximately solves limit = ratio * mean(min(distance, limit)) over the positive distances.
    [[nodiscard]] double compute_limit(double ratio) const {
        for (double limit = std::numeric_limits<double>::infinity();;) {
            double sum = 0;
            double total_weight = 0;
            for (size_t row = 0; row < distances_.size(); ++row) {
                sum += weights_[row] * std::min(distances_[row], limit);
                total_weight += distances_[row] > 0 ? weights_[row] : 0;
            }
            const double next = total_weight > 0 ? ratio * sum / total_weight : 0;
            if (!(next < limit * 0.75)) return next;
            limit = next;
        }
    }

    Weights weights_;
    size_t n_cells_;
    Buffer<Label> labels_;
    Buffer<double> distances_;  ///< From each row to its cell's center.
};

}  // namespace fastkm
