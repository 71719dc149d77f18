// The arguments of the kernels for pair bounds. This header must define no function.
#pragma once

#include "simd/kernel_types.hpp"

namespace fastkm {

using PairBound = std::int16_t;  ///< A distance in multiples of a unit. It is never negative.
constexpr PairBound max_pair_bound = INT16_MAX;
constexpr size_t max_pair_centers = 2048;

/// Bounds on the unsquared distances of one block's rows.
struct PairBoundsView {
    const Label* labels;
    float* upper;  ///< To the assigned center.
    /// (rows, stride). The entry of the assigned center is no bound: it is set to `max_pair_bound`.
    PairBound* lower;
    const float* center_drift;
    const PairBound* drift;  ///< `center_drift`, rounded up and padded with zeros.
    size_t count;
    size_t stride;       ///< A multiple of `panel_size`, and of the bounds in a vector.
    float inverse_unit;  ///< A power of two.
};

struct PairCentersView {
    QuantizedCentersView all;
    /// These are scored against every active row: all centers in order, or full panels of some.
    PanelsView panels;
};

/// One thread's scratch memory for `filter_pairs`.
struct PairWorkspace {
    static constexpr size_t batch_size = 512;  ///< The queue is scored at this length.
    static constexpr size_t capacity = batch_size + max_pair_centers + (2 * max_lanes);

    size_t n_pairs_scored;
    Offset active[list_capacity];
    Label nearest[list_capacity];         ///< By row offset, like `assigned_lower`.
    float assigned_lower[list_capacity];  ///< A lower bound for the assigned center.
    Offset rows[capacity];                ///< These four describe the queued pairs.
    Label centers[capacity];
    float lower[capacity];
    float upper[capacity];
    Label candidates[max_pair_centers + 1];
    float distances[max_pair_centers];
};

}  // namespace fastkm
