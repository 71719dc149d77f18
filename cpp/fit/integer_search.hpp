// The start of a default fit of narrow rows: k-means++ and the brief search, on a grid of integers.
#pragma once

#include "fit/options.hpp"
#include "runtime/random.hpp"

namespace fastkm {

struct SearchedStart {
    Centers centers;
    bool is_converged;  ///< Whether the iterations on all rows have reached the tolerance.
    bool is_separated;  ///< Whether the clusters of a coreset are far apart.
    double inertia;     ///< A coreset's estimate, in the units of the problem, or else 0.
};

/// Returns nothing if the fit is not supported, or if the grid is too coarse for its clusters.
/// `options` must be resolved.
std::optional<SearchedStart> try_integer_search(const Problem& problem, const FitOptions& options,
                                                Random random, const Context& context);

}  // namespace fastkm
