// The greedy k-means++ filter: estimates each candidate center's gain (cost reduction), with an
// error bound, over tiles of `lanes` quantized rows.
#pragma once

#include "simd/pair_error_bound.hpp"
#include "simd/tile_microkernel.hpp"

namespace fastkm {
namespace {

/// At most this many candidates share a pass over the block.
constexpr size_t candidates_per_pass = 16;

/// Bounds the approximate squared distance to any candidate within `distance` of each row.
template <Precision P>
FASTKM_INLINE Floats bound_squared_distance(const Tile<P>& tile, Floats distance,
                                            const QuantizedCentersView& candidates,
                                            float max_scale) {
    const Floats bound = tile.error_bound(candidates.coefficients).max_squared_distance(distance);
    if constexpr (!PairErrorBound<P>::is_per_center) return bound;
    // This bound is the tighter one unless `distance` is small relative to the norms.
    const Floats row_term = PairErrorBound<P>::compute_row_term(
        tile.squared_norm(), tile.quantization_error(), candidates);
    const PairErrorBound<P> pair_bound(tile.squared_norm(), row_term, candidates);
    return min(pair_bound.max_squared_distance(distance) + (row_term * max_scale), bound);
}

template <Precision P>
FASTKM_INLINE void add_batch_gains(const TileList& list, const QuantizedCentersView& candidates,
                                   const GainsView gains) {
    constexpr bool is_squared = P != Precision::float32_l1;  // Costs are squared distances.
    TileScorer<P> scorer(list, candidates);
    Floats gain[candidates_per_pass]{};
    Floats error[candidates_per_pass]{};
    float max_scale = 0;
    for (size_t c = 0; c < candidates.count; ++c)
        max_scale = max(candidates.metadata[c].scale, max_scale);
    for (size_t i = 0; i < list.count; i += tiles_per_group) {
        scorer.seek(i);
        Floats nearest_cost[tiles_per_group];
        Floats cost_limit[tiles_per_group];
        Floats weight[tiles_per_group];
        Floats max_error[tiles_per_group];
        FASTKM_UNROLLED_FOR(t, tiles_per_group) {
            const size_t first_row = scorer.tile_index(t) * lanes;
            const Floats cost = nearest_cost[t] = load<Floats>(gains.nearest_cost + first_row);
            const Floats distance = is_squared ? sqrt(cost) : cost;
            const Floats max_squared =
                bound_squared_distance(scorer.tile(t), distance, candidates, max_scale);
            const Floats max_cost = is_squared ? max_squared : sqrt(max_squared);
            cost_limit[t] = distance * distance < max_row_squared_norm ? max_cost : splat(infinity);
            cost_limit[t] = cost < 0 ? cost : cost_limit[t];
            weight[t] =
                gains.weights != nullptr ? load<Floats>(gains.weights + first_row) : splat(1.0F);
            if (i + t == list.count) weight[t] = Floats{};
            max_error[t] = (cost_limit[t] - cost) * weight[t];
        }
        scorer.score_all([&](size_t c, const GroupScores& scores) {
            Floats gain_sum = gain[c];
            Floats error_sum = error[c];
            FASTKM_UNROLLED_FOR(t, tiles_per_group) {
                const Floats cost = is_squared ? Codec<P>::to_squared_distance(
                                                     scores[t], scorer.tile(t).squared_norm())
                                               : max(scores[t], Floats{});
                gain_sum = multiply_add(max(nearest_cost[t] - cost, Floats{}), weight[t], gain_sum);
                error_sum = cost > cost_limit[t] ? error_sum : error_sum + max_error[t];
                gains.flags[(c * gains.flags_stride) + scorer.tile_index(t)] =
                    static_cast<std::uint16_t>(~mask_greater(cost, cost_limit[t]));
            }
            gain[c] = gain_sum;
            error[c] = error_sum;
        });
    }
    // Relative error of a float32 sum of at most `max_block_rows` nonnegative terms.
    constexpr double summation_error = max_block_rows * 0x1p-24;
    for (size_t c = 0; c < candidates.count; ++c) {
        const double total = sum_lanes(gain[c]);
        gains.gain[c] += total;
        gains.error[c] += (sum_lanes(error[c]) * (1 + summation_error)) + (total * summation_error);
    }
}

template <Precision P>
FASTKM_KERNEL void estimate_gains(const TileList& list, const QuantizedCentersView& candidates,
                                  const GainsView& gains) {
    for (size_t first = 0; first < candidates.count; first += candidates_per_pass) {
        QuantizedCentersView batch = candidates;
        batch.words += first * batch.stride;
        batch.metadata += first;
        batch.count = min(candidates.count - first, candidates_per_pass);
        add_batch_gains<P>(
            list, batch,
            {gains.nearest_cost, gains.weights, gains.gain + first, gains.error + first,
             gains.flags + (first * gains.flags_stride), gains.flags_stride});
    }
}

FASTKM_KERNEL size_t list_flagged_rows(const std::uint16_t* flags, size_t block_rows, Offset* out) {
    size_t count = 0;
    for_each_batch<lanes>(block_rows, [&](size_t row, size_t n_rows) {
        count += compress_store(out + count, lane_indices() + static_cast<Offset>(row),
                                flags[row / lanes] & mask_first_lanes(n_rows));
    });
    return count;
}

}  // namespace
}  // namespace fastkm
