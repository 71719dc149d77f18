// The cost of a center's move, as `Assigner::assign` takes it.
#pragma once

#include "distance/centers.hpp"

namespace fastkm {

/// Returns the cost of the move from `previous[cluster]` to the padded `center`, with differences
/// multiplied by `scale`. It is zero only if they are equal, even after underflow.
inline double compute_center_shift(const Centers& previous, size_t cluster, const double* center,
                                   CostKernel compute_cost, double scale) {
    if (std::equal(center, center + previous.n_columns(), previous[cluster])) return 0;
    double shift = 0;
    compute_cost(previous.rows(cluster, 1), center, 0, nullptr, scale, &shift);
    return std::max(shift, 0x1p-1000);
}

}  // namespace fastkm
