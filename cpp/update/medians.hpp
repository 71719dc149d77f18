// Each cluster's weighted median in every column: the center under the Manhattan distance.
#pragma once

#include "update/accumulator.hpp"

namespace fastkm {

/// `labels` is the array that the row source updates. It uses up to `context.cache_bytes`.
std::unique_ptr<CenterAccumulator> make_cluster_medians(const Problem& problem, const Label* labels,
                                                        size_t n_clusters, const Context& context);

}  // namespace fastkm
