// The samples on which a fit with size limits compares its starts.
#pragma once

#include "data/subset.hpp"
#include "distance/row_costs.hpp"
#include "solvers/lloyd.hpp"

namespace fastkm {

/// Size limits count rows, so a sample must be nearly uniform, unlike a coreset. But a uniform
/// sample misses outliers, which can dominate the inertia. So the few rows of very high
/// sensitivity get a higher probability, and a weight that compensates for it.
class NearlyUniformSampler {
public:
    struct Sample {
        std::unique_ptr<Matrix> matrix;
        std::vector<double> weights;  ///< In the scale of `Problem::weights`. Empty if all are 1.
    };

    /// A row's sensitivity is its fraction of the inertia of `fit`, plus its fraction of its
    /// cluster's weight divided by the number of clusters.
    NearlyUniformSampler(const Problem& problem, const LabeledSolution& fit, const Context& context)
        : problem_(problem) {
        const Solution& solution = fit.solution;
        const Buffer<double> costs =
            compute_assigned_costs(problem.matrix, problem.objective, solution.centers,
                                   fit.labels.data(), problem.units.scale, context);
        const auto n_rows = static_cast<double>(costs.size());
        const auto n_clusters = static_cast<double>(solution.centers.count());
        for (size_t row = 0; row < costs.size(); ++row) {
            const double weight = problem.weights[row];
            if (weight == 0) continue;
            const double cluster_weight = solution.weights[static_cast<size_t>(fit.labels[row])];
            const double sensitivity =
                (solution.inertia > 0 ? weight * costs[row] / solution.inertia : 0) +
                (weight / cluster_weight / n_clusters);
            const double factor = n_rows * sensitivity / min_relative_sensitivity;
            if (factor > 1) sensitive_rows_.emplace_back(row, factor);
        }
        const auto get_label = [&](size_t row) { return fit.labels[row]; };
        rows_by_cluster_.reserve(costs.size());
        for (const auto& rows : group_rows(costs.size(), solution.centers.count(), get_label))
            rows_by_cluster_.insert(rows_by_cluster_.end(), rows.begin(), rows.end());
    }

    /// Returns about `size` rows. Their inertia estimates that of `size` uniformly sampled rows.
    [[nodiscard]] Sample draw(size_t size, Random random) const {
        const size_t n_rows = problem_.matrix.n_rows();
        const double rate = static_cast<double>(size) / static_cast<double>(n_rows);
        std::vector<size_t> rows;
        std::vector<double> weights;
        const auto add_row = [&](size_t row, double factor) {
            rows.push_back(row);
            weights.push_back(problem_.weights[row] * factor);
        };
        // Random cluster sizes would force rows across gaps that the full data does not cross.
        std::vector<size_t> uniform_rows = draw_stratified_sample(n_rows, size, random);
        for (size_t& row : uniform_rows) row = rows_by_cluster_[row];
        std::sort(uniform_rows.begin(), uniform_rows.end());
        auto sensitive = sensitive_rows_.begin();
        for (const size_t row : uniform_rows) {
            while (sensitive != sensitive_rows_.end() && sensitive->first < row) ++sensitive;
            if (sensitive == sensitive_rows_.end() || sensitive->first != row) add_row(row, 1);
        }
        for (const auto& [row, factor] : sensitive_rows_) {
            const double probability = std::min(rate * factor, 1.0);
            if (random.uniform() < probability) add_row(row, rate / probability);
        }
        if (sensitive_rows_.empty() && !problem_.weights.has_values()) weights.clear();
        return {problem_.matrix.select_rows(rows), std::move(weights)};
    }

private:
    /// The sensitivities sum to at most 2, so this adds at most one eighth to a sample.
    static constexpr double min_relative_sensitivity = 16;

    const Problem& problem_;
    std::vector<size_t> rows_by_cluster_;
    /// Rows in ascending order, each with the factor that multiplies its probability.
    std::vector<std::pair<size_t, double>> sensitive_rows_;
};

}  // namespace fastkm
