// Merges clusters by Ward's criterion: the increase in the inertia. Differences are multiplied by
// `scale`.
#pragma once

#include "solvers/lloyd.hpp"

namespace fastkm {

/// Merges the cheapest pair until `count` clusters remain. The last clusters fill the gaps, so the
/// others keep their indices.
Centers merge_clusters(const Solution& solution, size_t count, double scale,
                       const ThreadTeam& team);

/// Whether merging any two clusters costs less than `limit`.
bool has_merge_below(const Solution& solution, double limit, double scale);

}  // namespace fastkm
