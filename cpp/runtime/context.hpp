// The resources of one call. None of them changes its result.
#pragma once

#include <cstdint>
#include <optional>

#include "runtime/parallel.hpp"
#include "simd/kernels.hpp"

namespace fastkm {

/// The triangle-inequality bounds that prune distance computations between passes.
enum class BoundStrategy : std::uint8_t {
    hamerly,  ///< One bound for each tile (a SIMD vector of rows).
    elkan,    ///< One bound for each group of tiles and each center.
    sorted,   ///< As `elkan`, after the rows have been sorted by their labels.
    yinyang,  ///< One bound for each row and each group of centers.
    pairs,    ///< One bound for each row and each center.
    scan,     ///< One bound for each row, which scans the centers in order of their drift.
    tree,     ///< One bound for each row, which searches a tree of the centers.
};

/// For tests and benchmarks: replaces the automatic plan wherever it is applicable.
struct PlanOverride {
    BoundStrategy strategy;
    Precision precision;
};

struct Context {
    const Kernels& kernels;
    ThreadTeam team;
    size_t cache_bytes;  ///< The budget for caches and bounds.
    std::optional<PlanOverride> plan_override;

    /// Returns a copy with only as many threads as a loop of `cycles` CPU cycles can use.
    [[nodiscard]] Context limit_threads(double cycles) const {
        return {kernels, team.limit_threads(cycles), cache_bytes, plan_override};
    }
};

}  // namespace fastkm
