// A complete fit: validation of the rows, seeding, iteration, restarts and refinement.
#pragma once

#include "fit/options.hpp"

namespace fastkm {

/// Returns the run with the lowest inertia, the first on a tie; only that run is refined. Costs are
/// in the caller's units, and the sizes include rows with zero weight. `weights` is null, or
/// finite, non-negative and not all zero. Throws InvalidValueError.
LabeledSolution fit(const Matrix& matrix, const double* weights, const FitOptions& options,
                    const Context& context);

/// Like `fit` for each of `cluster_counts`, which must be ascending and not empty, but the fits
/// share their work. Requires `should_fit_one_column(matrix, options)`.
std::vector<LabeledSolution> fit_column_sweep(const Matrix& matrix, const double* weights,
                                              const std::vector<size_t>& cluster_counts,
                                              const FitOptions& options, const Context& context);

/// Fits `training_rows`, and then labels and evaluates all rows.
LabeledSolution fit_sample(const Matrix& matrix, const double* weights,
                           const std::vector<size_t>& training_rows, const FitOptions& options,
                           const Context& context);

/// Returns the rows that k-means++ selects in the first run of `fit`.
std::vector<size_t> select_kmeans_plusplus_rows(const Matrix& matrix, const double* weights,
                                                const FitOptions& options, const Context& context);

}  // namespace fastkm
