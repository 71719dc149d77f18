// Local search for many clusters, whose steps cost O(n) distances instead of O(n k).
#pragma once

#include "runtime/random.hpp"
#include "solvers/lloyd.hpp"

namespace fastkm {

enum class SearchEffort : std::uint8_t { brief, thorough };

/// Returns centers that are nearly a fixed point of Lloyd's algorithm. After one search for each
/// row's nearest centers, it alternates transfers of rows and relocations of centers. The rows must
/// be dense, and the objective's centers must be means.
Centers run_local_search(const Problem& problem, Centers centers, SearchEffort effort,
                         Random random, const Context& context);

}  // namespace fastkm
