// Kernels of the assignment with size limits. No operation is fused and no sum crosses lanes, so
// they are bit-identical at every vector width.
#pragma once

#include "simd/loops.hpp"

namespace fastkm {
namespace {

template <size_t Width = double_lanes / 2>
FASTKM_INLINE double min_double_lanes(Doubles v) {
    if constexpr (Width == 0) {
        return v[0];
    } else {
        return min_double_lanes<Width / 2>(min(v, interleave<Width, true>(v, v)));
    }
}

FASTKM_KERNEL double center_batch(const RowBatch& batch_ref, const double* center, double scale) {
    const RowBatch batch = batch_ref;  // A local copy cannot alias its values.
    Doubles max_norms{};
    for (size_t row = 0; row < batch.n_rows; row += 2 * double_lanes) {
        Doubles norms[2]{};
        for (size_t column = 0; column < batch.n_columns; ++column) {
            FASTKM_UNROLLED_FOR(v, 2) {
                double* values = batch.values + (column * batch.stride) + row + (v * double_lanes);
                const Doubles delta = (load<Doubles>(values) - center[column]) * scale;
                store(values, delta);
                norms[v] += delta * delta;
            }
        }
        max_norms = max(max_norms, max(norms[0], norms[1]));
    }
    return -min_double_lanes(-max_norms);
}

FASTKM_KERNEL void compute_move_costs(const RowBatch& batch_ref, const double* const* forms,
                                      size_t n_forms, double* costs, double* min_costs) {
    const RowBatch batch = batch_ref;
    for_each_vector_group<4>(n_forms, [&](auto group_size, size_t first) {
        constexpr size_t size = group_size;
        const double* group[size];
        Doubles minima[size];
        FASTKM_UNROLLED_FOR(f, size) {
            group[f] = forms[first + f];
            minima[f] = splat(__builtin_inf());
        }
        for (size_t row = 0; row < batch.n_rows; row += 2 * double_lanes) {
            Doubles sums[size][2];
            for_each_unrolled<size, 2>(
                [&](size_t f, size_t v) { sums[f][v] = splat(group[f][batch.n_columns]); });
            for (size_t column = 0; column < batch.n_columns; ++column) {
                const double* values = batch.values + (column * batch.stride) + row;
                for_each_unrolled<size, 2>([&](size_t f, size_t v) {
                    sums[f][v] += load<Doubles>(values + (v * double_lanes)) * group[f][column];
                });
            }
            for_each_unrolled<size, 2>([&](size_t f, size_t v) {
                const size_t index = row + (v * double_lanes);
                keep_in_register(sums[f][v]);
                const Doubles cost = sums[f][v] * load<Doubles>(batch.weights + index);
                store(costs + ((first + f) * batch.stride) + index, cost);
                minima[f] = min(minima[f], cost);
            });
        }
        FASTKM_UNROLLED_FOR(f, size) { min_costs[first + f] = min_double_lanes(minima[f]); }
    });
}

FASTKM_KERNEL void compute_center_costs(const Rows& row, const double* centers, size_t stride,
                                        double scale, double* out) {
    const size_t n_columns = row.n_columns;
    dispatch_row_type(row, [&](auto get_row) {
        const auto* values = get_row(0);
        for_each_vector_group<4>(stride / double_lanes, [&](auto group_size, size_t first) {
            constexpr size_t size = group_size;
            Doubles sums[size]{};
            for (size_t column = 0; column < n_columns; ++column) {
                const auto stored = load<std::decay_t<decltype(*values)>>(values + column);
                const double value = stored;
                const double* line = centers + (column * stride) + (first * double_lanes);
                FASTKM_UNROLLED_FOR(v, size) {
                    const Doubles delta =
                        (value - load<Doubles>(line + (v * double_lanes))) * scale;
                    sums[v] += delta * delta;
                }
            }
            FASTKM_UNROLLED_FOR(v, size) { store(out + ((first + v) * double_lanes), sums[v]); }
        });
    });
}

FASTKM_KERNEL size_t relax_edges(const PathSearch& search_ref, const double* edge_costs,
                                 size_t node, double price, double distance) {
    const PathSearch search = search_ref;
    const Doubles predecessor = splat(static_cast<double>(node));
    Doubles indices{};
    FASTKM_UNROLLED_FOR(lane, double_lanes) { indices[lane] = static_cast<double>(lane); }
    Doubles nearest = splat(__builtin_inf());
    Doubles nearest_indices{};
    for (size_t i = 0; i < search.n_nodes; i += double_lanes) {
        const Doubles length =
            load<Doubles>(edge_costs + i) + (load<Doubles>(search.prices + i) - price);
        const Doubles candidate = max(length, Doubles{}) + distance;
        const auto known = load<Doubles>(search.distances + i);
        store(search.predecessors + i,
              candidate < known ? predecessor : load<Doubles>(search.predecessors + i));
        const Doubles shortest = min(candidate, known);
        store(search.distances + i, shortest);
        // The indices ascend, so a maximum selects as a blend would, with a lower latency.
        nearest_indices = max(nearest_indices, shortest < nearest ? indices : Doubles{});
        nearest = min(shortest, nearest);
        indices += static_cast<double>(double_lanes);
    }
    const Doubles tied = nearest == min_double_lanes(nearest) ? nearest_indices : indices;
    return static_cast<size_t>(static_cast<std::int32_t>(min_double_lanes(tied)));
}

}  // namespace
}  // namespace fastkm
