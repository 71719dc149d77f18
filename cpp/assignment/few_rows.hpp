// The nearest centers of a few rows. The other filters first copy and quantize all centers,
// which takes as long as searching for dozens of rows. This one reads them in place, once.
//
// Both functions return the result of their namesake, or nothing if the caller must use that: for
// other shapes, layouts and metrics, and for values that the filter cannot bound or separate.
#pragma once

#include "assignment/nearest.hpp"

namespace fastkm::few_rows {

std::optional<Buffer<Label>> predict(const Matrix& matrix, const Objective& objective,
                                     const DenseMatrix& centers, const Context& context);

std::optional<NearestCenters> find_nearest_centers(const Matrix& matrix, const Objective& objective,
                                                   const DenseMatrix& centers, size_t n_nearest,
                                                   const Context& context);

}  // namespace fastkm::few_rows
