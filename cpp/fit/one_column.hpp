// Fits of one column, whose optimal clusters are intervals of its sorted values.
#pragma once

#include "fit/options.hpp"

namespace fastkm {

/// Whether `fit_one_column` handles the fit: the optimal algorithm, or the default on one column.
/// Throws if the optimal algorithm does not support the matrix or the options.
bool should_fit_one_column(const Matrix& matrix, const FitOptions& options);

/// Returns a solution for each of `cluster_counts`, which must be positive and ascending, in the
/// units of `problem`. With `Algorithm::lloyd`, the inertia may exceed the optimum by up to 0.1%.
std::vector<LabeledSolution> fit_one_column(const Problem& problem,
                                            const std::vector<size_t>& cluster_counts,
                                            const FitOptions& options, const Context& context);

}  // namespace fastkm
