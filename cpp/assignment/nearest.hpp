// The n nearest centers of each row by the reference cost, nearest first, and the lowest label
// first on a tie. Both functions validate the rows and can throw InvalidValueError.
#pragma once

#include "distance/reranker.hpp"

namespace fastkm {

/// Receives the `n_nearest` nearest centers of `row`, which are valid only during the call.
using NeighborHandler = std::function<void(size_t row, const Neighbor* nearest, size_t thread)>;

/// Calls `on_nearest` once for each row, in any order and from any thread of `context.team`.
void visit_nearest_centers(const Matrix& matrix, const Objective& objective, const Centers& centers,
                           size_t n_nearest, const NeighborHandler& on_nearest,
                           const Context& context);

/// Both arrays have shape (rows, n_nearest).
struct NearestCenters {
    Buffer<double> distances;  ///< As `compute_distances` reports them.
    Buffer<Label> labels;
};

NearestCenters find_nearest_centers(const Matrix& matrix, const Objective& objective,
                                    const Centers& centers, size_t n_nearest,
                                    const Context& context);

}  // namespace fastkm
