// The distance from every row to every center.
#pragma once

#include "distance/row_costs.hpp"

namespace fastkm {

/// Writes floats or doubles with shape (rows, centers). Throws InvalidValueError.
/// For floats, the rows and the centers must be within the range of float32.
template <class Value>
void compute_distances(const Matrix& matrix, const Objective& objective, const Centers& centers,
                       Value* out, const Context& context);

}  // namespace fastkm
