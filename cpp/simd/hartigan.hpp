// Float64 estimates of costs for Hartigan-Wong. They differ from reference costs by rounding.
#pragma once

#include "simd/loops.hpp"

namespace fastkm {
namespace {

FASTKM_KERNEL void estimate_pair_costs(const Rows& rows, const double* centers, size_t stride,
                                       const Label* pairs, double scale, double* out) {
    const RowPrefetcher prefetcher(rows);
    const size_t n_columns = rows.n_columns;
    dispatch_row_type(rows, [&](auto get_row) {
        for (size_t i = 0; i < rows.count; ++i) {
            prefetcher.prefetch_ahead(i);
            const auto* row = get_row(i);
            const double* pair[2]{centers + (static_cast<size_t>(pairs[2 * i]) * stride),
                                  centers + (static_cast<size_t>(pairs[(2 * i) + 1]) * stride)};
            Doubles sums[2]{};
            for_each_batch<double_lanes>(n_columns, [&](size_t column, size_t count) {
                const Doubles values = load_first_doubles(row + column, count);
                FASTKM_UNROLLED_FOR(c, 2) {
                    const Doubles delta = (values - load<Doubles>(pair[c] + column)) * scale;
                    sums[c] = multiply_add(delta, delta, sums[c]);
                }
            });
            FASTKM_UNROLLED_FOR(c, 2) { out[(2 * i) + c] = sum_lanes(sums[c]); }
        }
    });
}

FASTKM_KERNEL size_t list_transfer_targets(const Rows& row, double weight, double max_increase,
                                           const TransferTargets& targets_ref, Label* list) {
    const TransferTargets targets = targets_ref;  // A local copy cannot alias `list`.
    const size_t n_columns = row.n_columns;
    size_t n_listed = 0;
    dispatch_row_type(row, [&](auto get_row) {
        using Value = std::decay_t<decltype(*get_row(0))>;
        const Value* values = get_row(0);
        const size_t n_vectors = (targets.count + double_lanes - 1) / double_lanes;
        for_each_vector_group<8>(n_vectors, [&](auto size, size_t first_vector) {
            constexpr size_t n_sums = decltype(size)::value;
            const size_t first = first_vector * double_lanes;
            Doubles costs[n_sums]{};
            for (size_t column = 0; column < n_columns; ++column) {
                const Doubles value = splat(load<Value>(values + column) * targets.scale);
                const double* line = targets.means + (column * targets.stride) + first;
                FASTKM_UNROLLED_FOR(v, n_sums) {
                    const Doubles delta = value - load<Doubles>(line + (v * double_lanes));
                    costs[v] = multiply_add(delta, delta, costs[v]);
                }
            }
            FASTKM_UNROLLED_FOR(v, n_sums) {
                const size_t index = first + (v * double_lanes);
                const auto inverse = load<Doubles>(targets.inverse_weights + index);
                const Doubles limit =
                    multiply_add(inverse, splat(weight), splat(1.0)) * max_increase;
                // A float64 lane is two lanes of the mask, of which the even one is kept.
                const Ints indices = (lane_indices() >> 1) + static_cast<Label>(index);
                const Ints is_rejected = bit_cast<Ints>(costs[v] > limit) |
                                         (indices == targets.excluded[0]) |
                                         (indices == targets.excluded[1]);
                const LaneMask is_near = ~mask_negative(is_rejected) &
                                         mask_first_lanes(2 * (targets.count - index)) & 0x5555U;
                n_listed += compress_store(list + n_listed, indices, is_near);
            }
        });
    });
    return n_listed;
}

}  // namespace
}  // namespace fastkm
