// A weighted sample whose inertia approximates that of the data for any good set of centers.
#pragma once

#include "fit/options.hpp"
#include "solvers/local_search.hpp"

namespace fastkm {

struct Coreset {
    std::unique_ptr<Matrix> matrix;
    std::vector<double> weights;  ///< In the scale of `Problem::weights`.
};

/// Returns 0 if a search should use all `n_rows` rows of positive weight.
size_t compute_coreset_size(size_t n_rows, size_t n_clusters, SearchEffort effort);

/// Sensitivity sampling of about `size` rows. It assigns all rows to the centers of a rough fit. A
/// row's probability then depends on its fractions of the inertia and of its cluster's weight,
/// which retains outliers and small clusters.
Coreset draw_coreset(const Problem& problem, const FitOptions& options, size_t size, Random& random,
                     const Context& context);

}  // namespace fastkm
