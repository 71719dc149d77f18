// A fit whose clusters have between `size_min` and `size_max` rows.
#pragma once

#include "fit/options.hpp"

namespace fastkm {

/// The solver stores 12 bytes for each pair of clusters.
constexpr size_t max_size_limited_clusters = 10'000;

inline FitOptions remove_size_limits(FitOptions options) {
    options.size_min = 0;
    options.size_max = SIZE_MAX;
    return options;
}

/// The labels minimize the inertia at the returned centers, among all labels within the limits,
/// which must be feasible. `fit_without_limits` provides the first start, unless `options` has
/// initial centers. Costs are in `problem.units`.
LabeledSolution fit_with_size_limits(const Problem& problem, const FitOptions& options,
                                     const std::function<LabeledSolution()>& fit_without_limits,
                                     const Context& context);

}  // namespace fastkm
