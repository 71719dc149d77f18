// Converts reference distances to float32 bounds in filter units.
#pragma once

#include "distance/reranker.hpp"
#include "quantization/quantizer.hpp"

namespace fastkm {

constexpr float distance_underflow = 0x1p-100F;  ///< Covers underflow in a distance.
constexpr double max_filter_distance = 0x1p48;   ///< The filter resolves no larger distance.

inline double to_filter_distance(const Neighbor& neighbor, const Objective& objective,
                                 const AffineTransform& transform) {
    return objective.to_distance(neighbor.cost) * (neighbor.unit * transform.scale());
}

inline float to_upper_bound(double distance) {
    return distance < max_filter_distance
               ? (static_cast<float>(distance) * round_up_factor) + distance_underflow
               : float_infinity;
}

inline float to_lower_bound(double distance) {
    return (static_cast<float>(std::min(distance, max_filter_distance)) * round_down_factor) -
           distance_underflow;
}

}  // namespace fastkm
