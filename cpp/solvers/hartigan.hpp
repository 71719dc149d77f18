// Hartigan and Wong (1979), algorithm AS 136 and R's default. It transfers one row at a time when
// that decreases the inertia, so it is sequential and uses one thread.
#pragma once

#include "distance/centers.hpp"
#include "distance/objective.hpp"

namespace fastkm {

struct HartiganResult {
    Centers means;
    size_t n_passes;
    bool converged;
};

HartiganResult run_hartigan(const Problem& problem, Centers initial_centers, size_t max_passes,
                            const Context& context);

}  // namespace fastkm
