// Hierarchical k-means: it divides the rows into the cells of a coarse fit, and fits each cell with
// its share of the centers. The time grows with log k, not with k.
#pragma once

#include "fit/allocation.hpp"
#include "fit/options.hpp"

namespace fastkm {

/// The number of cells into which a fit of `n_clusters` divides its rows. 1 means a flat fit.
size_t compute_cell_count(size_t n_clusters);

struct CoarsePartition {
    Centers centers;
    std::vector<double> demands;
    Buffer<Label> labels;
    Init init;  ///< For the cells. Only k-means++ reliably gives outliers their own centers.
};

/// The top level of `fit_hierarchy`. `weights` is null or positive.
CoarsePartition partition_rows(const Matrix& matrix, const double* weights, FitOptions options,
                               const Context& context);

/// Only the centers, `n_iter` and `stop` of the result are valid. If there are too few distinct
/// rows, some centers are repeated. Throws InvalidValueError.
Solution fit_hierarchy(const Matrix& matrix, const double* weights, const FitOptions& options,
                       const Context& context);

}  // namespace fastkm
