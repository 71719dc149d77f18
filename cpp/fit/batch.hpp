// Many independent fits in one call.
#pragma once

#include "fit/options.hpp"

namespace fastkm {

/// Receives the index of a fit, and the resources that the fit may use.
using RunFit = std::function<void(size_t index, const Context& context)>;

/// Calls `run` once for each fit, possibly concurrently. `pass_cycles` has each fit's estimate of
/// `Matrix::cycles_per_pass`. std::invalid_argument ends only the fit that throws it, and any
/// other exception ends the batch.
void run_batch(const std::vector<double>& pass_cycles, Algorithm algorithm, const RunFit& run,
               const Context& context);

/// Equals `fit`, or `fit_sample` if there are `training_rows`. Scattered rows, such as a group of a
/// table or a few of its columns, are first copied if the memory budget allows.
LabeledSolution fit_gathered(const Matrix& matrix, const double* weights,
                             const std::vector<size_t>& training_rows, const FitOptions& options,
                             Context context);

}  // namespace fastkm
