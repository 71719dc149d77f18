// The steps of mini-batch k-means (Sculley 2010).
#pragma once

#include "assignment/predict.hpp"
#include "solvers/lloyd.hpp"

namespace fastkm {

/// A step moves each center to the running mean of all rows ever assigned to it.
struct RunningMeans {
    Centers& centers;
    double* cumulative_weights;  ///< The total weight of those rows.
    double* mean_norms;          ///< If the centers are normalized, the means' lengths; else null.
};

/// Makes a step with each of `batches`, which list rows of a validated matrix. Returns each batch's
/// inertia before its step. `magnitude` bounds the rows' values, as read, and the centers'.
std::vector<double> run_sampled_steps(const Matrix& matrix,
                                      const std::vector<std::vector<size_t>>& batches,
                                      double magnitude, const RunningMeans& means,
                                      const SolverOptions& options, const Context& context);

/// Makes a step with all rows of `input`, which it validates. If `should_label`, returns their
/// labels and inertia after the step, unless a center has overflowed float32.
std::optional<Prediction> run_batch_step(const Matrix& input, const double* weights,
                                         bool should_label, const RunningMeans& means,
                                         const SolverOptions& options, const Context& context);

}  // namespace fastkm
