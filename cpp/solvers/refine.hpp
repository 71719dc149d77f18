// Local search that moves a fit out of its local optimum, by splitting and merging clusters.
#pragma once

#include "solvers/local_search.hpp"

namespace fastkm {

inline bool can_refine(const Solution& solution) {
    const auto& sizes = solution.sizes;
    const bool has_empty = std::count(sizes.begin(), sizes.end(), 0) > 0;
    return sizes.size() > 1 && solution.inertia > 0 && !has_empty;
}

/// The rows that `refine_centers` searches, and Lloyd's algorithm on them.
class SearchSpace {
public:
    SearchSpace(const Objective& objective, double scale) : objective(objective), scale(scale) {}
    virtual ~SearchSpace() = default;

    virtual LabeledSolution solve(Centers initial_centers, const SolverOptions& options) = 0;
    /// Returns each row's unweighted cost. `last_fit` is the result of the last call of `solve`.
    virtual Buffer<double> compute_costs(const LabeledSolution& last_fit) = 0;
    virtual void copy_rows(const std::vector<size_t>& rows, double* out, size_t stride) const = 0;
    [[nodiscard]] virtual Weights get_weights() const = 0;
    /// Whether the search can continue from `solution`.
    [[nodiscard]] virtual bool can_improve(const Solution& solution) const {
        return can_refine(solution);
    }

    const Objective& objective;
    double scale;  ///< Multiplies the differences in a cost.
};

/// How long `refine_centers` searches. The values affect the result.
struct SplitSchedule {
    /// The search uses `n_searched_rows` of the fit's `n_rows` rows. Its rounds are `speedup` times
    /// as fast as those in exact arithmetic.
    SplitSchedule(SearchEffort effort, size_t n_clusters, size_t n_columns, size_t n_searched_rows,
                  size_t n_rows, size_t speedup = 1);

    size_t max_rounds;
    double min_gain;  ///< A trial ends when an update decreases the inertia by less than this
                      ///< fraction.
    double
        min_improvement;  ///< A round fails if it decreases the inertia by less than this fraction.
    size_t n_first_splits;  ///< In the first round, which repairs the initial centers.
    size_t n_splits;  ///< In the second round. It decays after failures, and the search ends at 0.
    size_t failures_per_decay;
};

/// Based on breathing k-means (Fritzke 2020). It repeatedly splits clusters with high costs,
/// solves, merges the closest pairs and solves again. Returns the best solution, which is nearly
/// converged.
Solution refine_centers(SearchSpace& space, Centers centers, const SolverOptions& options,
                        const SplitSchedule& schedule, Random& random, const Context& context);

}  // namespace fastkm
