// Lloyd's algorithm: the stopping rules and the handling of empty clusters.
#pragma once

#include <optional>

#include "solvers/source.hpp"

namespace fastkm {

/// The options that the solvers read. `FitOptions` inherits them and their defaults.
struct SolverOptions {
    Distance metric = Distance::euclidean;
    size_t max_iter = 300;
    double tol = 1e-4;
    bool single_precision = false;  ///< Whether centers are rounded to float32.
    /// If positive, updates have momentum, and the fit stops when one without momentum decreases
    /// the inertia by less than this, in the data's `CostUnits`.
    double min_gain = 0;
    /// Stop if an update decreases the inertia by less than this fraction. The update is discarded,
    /// which saves the assignment that would follow.
    double min_kept_gain = 0;
    /// Whether iteration `max_iter` skips its assignment. Only the centers, sizes and weights are
    /// then valid.
    bool ends_with_update = false;

    [[nodiscard]] const Objective& objective() const { return get_objective(metric); }
    [[nodiscard]] double round(double value) const {
        return single_precision ? static_cast<float>(value) : value;
    }
    void round(double* center, size_t n_columns) const {
        for (size_t i = 0; i < n_columns && single_precision; ++i) center[i] = round(center[i]);
    }
};

/// The values are part of the Cython ABI.
enum class StopReason : std::uint8_t {
    labels_stable,
    tolerance,
    max_iter,
    too_few_distinct_rows,
    hierarchy_complete
};

struct Solution {
    /// Converts the costs and weights from the solver's `units` to the caller's.
    void unscale(const Objective& objective, const CostUnits& units) {
        for (double& weight : weights) weight /= units.weight_scale;
        for (double& cost : within) cost = objective.unscale(cost, units);
        inertia = objective.unscale(inertia, units);
        between = objective.unscale(between, units);
    }

    Centers centers;
    std::vector<size_t> sizes;  ///< The solvers count only the rows with a positive weight.
    std::vector<double> weights;
    std::vector<double> within;
    double inertia;
    double between;  ///< The cost of all rows at the global center, minus the inertia.
    size_t n_iter;
    StopReason stop;
};

struct LabeledSolution {
    Solution solution;
    Buffer<Label> labels;
};

struct CostDecomposition {
    double inertia;
    double between;
    double weight;
};

/// Together with the centers, this determines the rest of a fit.
struct IterationState {
    size_t n_iter = 0;
    std::optional<CostDecomposition> decomposition;  ///< The most recently computed one.
};

/// A fit that resumes from a saved state has the same result as an uninterrupted one.
struct CheckpointHooks {
    IterationState initial_state;
    std::function<void(const Centers&, const IterationState&)> save;  ///< Runs between iterations.
};

/// Leaves `source` with the labels of the returned centers. `accumulator` must be empty, and
/// `scale` is that of the source's `CostUnits`. With `max_iter` 0, it only evaluates the centers.
Solution run_lloyd(RowSource& source, CenterAccumulator& accumulator, Centers centers, double scale,
                   const SolverOptions& options, const Context& context,
                   const CheckpointHooks& hooks = {});

}  // namespace fastkm
