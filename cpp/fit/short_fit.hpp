// The flat fits of which a hierarchy consists: a cheap start, and a few of Lloyd's iterations.
#pragma once

#include "fit/options.hpp"

namespace fastkm {

/// Returns `options.n_clusters` centers, or fewer if there are fewer distinct rows. `weights` is
/// null or positive.
Centers run_short_fit(const Matrix& matrix, const double* weights, FitOptions options,
                      size_t n_iterations, const Context& context);

}  // namespace fastkm
