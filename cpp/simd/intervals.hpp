// The search for the best beginning of a cluster of sorted points. No operation is fused, and ties
// go to the lowest index, so every vector width gives the same result.
#pragma once

#include "simd/loops.hpp"

namespace fastkm {
namespace {

struct PartVectors {
    Doubles cost;
    Doubles mean_distance;
    Doubles inverse_weight;
};

FASTKM_INLINE PartVectors load_parts(const IntervalParts& parts, size_t first) {
    return {load<Doubles>(parts.costs + first), load<Doubles>(parts.mean_distances + first),
            load<Doubles>(parts.inverse_weights + first)};
}

FASTKM_INLINE PartVectors splat_part(const IntervalParts& parts, size_t index) {
    return {splat(parts.costs[index]), splat(parts.mean_distances[index]),
            splat(parts.inverse_weights[index])};
}

/// The cost of the left part, plus Ward's term for merging it with the right part.
FASTKM_INLINE Doubles compute_merge_costs(const PartVectors& left, const PartVectors& right) {
    const Doubles distance = left.mean_distance + right.mean_distance;
    return left.cost + (distance * distance / (left.inverse_weight + right.inverse_weight));
}

/// The lowest cost in each lane, with the first index that has it.
struct LaneMinima {
    FASTKM_INLINE void update(Doubles new_costs, Doubles new_indices) {
        indices = new_costs < costs ? new_indices : indices;
        costs = min(new_costs, costs);
    }

    Doubles costs;
    Doubles indices;
};

template <size_t Width = double_lanes / 2>
FASTKM_INLINE Doubles broadcast_min(Doubles values) {
    values = min(interleave<Width, false>(values, values), interleave<Width, true>(values, values));
    if constexpr (Width > 1) return broadcast_min<Width / 2>(values);
    return values;
}

FASTKM_INLINE Doubles splat_index(size_t index) {
    return splat(static_cast<double>(static_cast<std::int64_t>(index)));
}

FASTKM_INLINE size_t to_index(double value) {
    return static_cast<size_t>(static_cast<std::int64_t>(value));
}

FASTKM_KERNEL PartMatch match_part(const PartSearch& search, size_t right_index) {
    constexpr double lane_offsets[]{0, 1, 2, 3, 4, 5, 6, 7};
    const Doubles excluded = splat(__builtin_inf());
    const PartVectors right = splat_part(search.right, right_index);
    const Doubles last = splat_index(search.last_left);
    Doubles indices = splat_index(search.first_left) + load<Doubles>(lane_offsets);
    LaneMinima minima{excluded, indices};
    for (size_t i = search.first_left; i <= search.last_left; i += double_lanes) {
        const Doubles costs = compute_merge_costs(load_parts(search.left, i), right);
        minima.update(indices <= last ? costs : excluded, indices);
        indices += static_cast<double>(double_lanes);
    }
    const Doubles min_cost = broadcast_min(minima.costs);
    const Doubles index = broadcast_min(minima.costs == min_cost ? minima.indices : excluded);
    return {min_cost[0] + right.cost[0], to_index(index[0])};
}

FASTKM_KERNEL void match_part_group(const PartSearch& search, size_t first_right,
                                    PartMatch* matches) {
    constexpr size_t n_vectors = part_group_size / double_lanes;
    Doubles index = splat_index(search.first_left);
    PartVectors right[n_vectors];
    LaneMinima minima[n_vectors];
    FASTKM_UNROLLED_FOR(v, n_vectors) {
        right[v] = load_parts(search.right, first_right + (v * double_lanes));
        minima[v] = {splat(__builtin_inf()), index};
    }
    for (size_t i = search.first_left; i <= search.last_left; ++i, index += 1.0) {
        const PartVectors left = splat_part(search.left, i);
        FASTKM_UNROLLED_FOR(v, n_vectors) {
            minima[v].update(compute_merge_costs(left, right[v]), index);
        }
    }
    FASTKM_UNROLLED_FOR(v, n_vectors) {
        const Doubles costs = minima[v].costs + right[v].cost;
        FASTKM_UNROLLED_FOR(lane, double_lanes) {
            matches[(v * double_lanes) + lane] = {costs[lane], to_index(minima[v].indices[lane])};
        }
    }
}

}  // namespace
}  // namespace fastkm
