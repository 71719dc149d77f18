// Elkan's bounds are shared by adjacent rows, so they prune only if those rows are similar. In a
// long run, sorting a view of the rows by label makes them so.
#pragma once

#include "assignment/assigner.hpp"

namespace fastkm {

/// Like `make_dense_assigner`, but the assigner may switch to Elkan's bounds on sorted rows.
std::unique_ptr<Assigner> make_sorting_assigner(const Plan& plan, QuantizedRowCache& cache,
                                                const Context& context);

}  // namespace fastkm
