// The filter for a few rows: sums of squared differences from centers that are read in place.
#pragma once

#include <type_traits>

#include "simd/loops.hpp"

namespace fastkm {
namespace {

/// Estimates the costs of `NRows` rows at a time, for the rows from `begin` to `end`. Returns
/// whether all were finite.
template <size_t NRows, class Row, class Center>
FASTKM_INLINE bool estimate_row_costs(const Rows& rows, size_t begin, size_t end,
                                      const Rows& centers, float* out, size_t stride) {
    constexpr bool is_float = std::is_same_v<Row, float> && std::is_same_v<Center, float>;
    using Vector = std::conditional_t<is_float, Floats, Doubles>;
    constexpr size_t width = lanes_of<Vector>;
    constexpr size_t n_sums = lanes < 8 ? 8 : lanes;  // Covers the latency of a multiply-add.
    constexpr size_t n_centers = n_sums / NRows;
    const auto load_values = [](const auto* values, size_t count) {
        if constexpr (is_float) {
            return count == width ? load<Floats>(values) : load_first(values, count);
        } else {
            return load_first_doubles(values, count);
        }
    };

    Floats nan_flags{};  // The sum of cost * 0, which is NaN if any cost is not finite.
    for (size_t first = 0; first < centers.count && begin < end; first += n_centers) {
        const Center* center_values[n_centers];
        FASTKM_UNROLLED_FOR(c, n_centers) {
            center_values[c] =
                static_cast<const Center*>(centers.pointers[min(first + c, centers.count - 1)]);
        }
        for (size_t row = begin; row < end; row += NRows) {
            Vector sums[n_sums / width][width]{};
            for_each_batch<width>(rows.n_columns, [&](size_t column, size_t count) {
                Vector values[NRows];
                FASTKM_UNROLLED_FOR(r, NRows) {
                    values[r] = load_values(
                        static_cast<const Row*>(rows.pointers[row + r]) + column, count);
                }
                FASTKM_UNROLLED_FOR(c, n_centers) {
                    Vector center = load_values(center_values[c] + column, count);
                    if constexpr (NRows > 1) keep_in_register(center);  // Or GCC loads it twice.
                    FASTKM_UNROLLED_FOR(r, NRows) {
                        const size_t i = (r * n_centers) + c;
                        const Vector delta = values[r] - center;
                        Vector& sum = sums[i / width][i % width];
                        sum = multiply_add(delta, delta, sum);
                    }
                }
            });
            float costs[n_sums];
            FASTKM_UNROLLED_FOR(v, n_sums / lanes) {
                Floats totals;
                if constexpr (is_float) {
                    totals = sum_each_vector(sums[v]);
                } else {
                    totals =
                        to_floats(sum_each_vector(sums[2 * v]), sum_each_vector(sums[(2 * v) + 1]));
                }
                nan_flags += totals * 0;
                store(costs + (v * lanes), totals);
            }
            FASTKM_UNROLLED_FOR(r, NRows) {
                __builtin_memcpy(out + ((row + r) * stride) + first, costs + (r * n_centers),
                                 n_centers * sizeof(float));
            }
        }
    }
    return sum_lanes(nan_flags) == 0;
}

FASTKM_KERNEL bool estimate_cost_table(const Rows& rows, const Rows& centers, float* out,
                                       size_t stride) {
    const size_t n_paired = rows.count - (rows.count % 2);
    bool is_finite = false;
    dispatch_row_type(rows, [&](auto get_row) {
        dispatch_row_type(centers, [&](auto get_center) {
            using Row = std::decay_t<decltype(*get_row(0))>;
            using Center = std::decay_t<decltype(*get_center(0))>;
            is_finite =
                estimate_row_costs<2, Row, Center>(rows, 0, n_paired, centers, out, stride) &&
                estimate_row_costs<1, Row, Center>(rows, n_paired, rows.count, centers, out,
                                                   stride);
        });
    });
    return is_finite;
}

FASTKM_INLINE float find_min_cost(const float* costs, size_t count) {
    Floats lowest = splat(infinity);
    for_each_batch<lanes>(count, [&](size_t first, size_t n_costs) {
        const Ints is_cost = lane_indices() < static_cast<std::int32_t>(n_costs);
        lowest = min(is_cost ? load<Floats>(costs + first) : lowest, lowest);
    });
    return min_lanes(lowest);
}

/// Calls `visit(first, mask)` with the costs below `limit` in each vector.
template <class Visit>
FASTKM_INLINE void mask_costs_below(const float* costs, size_t count, float limit, Visit visit) {
    for_each_batch<lanes>(count, [&](size_t first, size_t n_costs) {
        visit(first,
              mask_greater(splat(limit), load<Floats>(costs + first)) & mask_first_lanes(n_costs));
    });
}

FASTKM_KERNEL void find_clear_minima(const float* costs, size_t n_rows, size_t stride, size_t count,
                                     float factor, float offset, Label* labels) {
    for (size_t row = 0; row < n_rows; ++row, costs += stride) {
        const float limit = (find_min_cost(costs, count) * factor) + offset;
        int n_below = 0;
        size_t index = 0;
        mask_costs_below(costs, count, limit, [&](size_t first, LaneMask mask) {
            n_below += __builtin_popcount(mask);
            index = mask != 0 ? first + static_cast<size_t>(__builtin_ctz(mask)) : index;
        });
        labels[row] = n_below == 1 ? static_cast<Label>(index) : unassigned;
    }
}

FASTKM_KERNEL size_t list_costs_below(const float* costs, size_t count, float limit, Label* list) {
    size_t n_listed = 0;
    mask_costs_below(costs, count, limit, [&](size_t first, LaneMask mask) {
        n_listed +=
            compress_store(list + n_listed, lane_indices() + static_cast<Label>(first), mask);
    });
    return n_listed;
}

}  // namespace
}  // namespace fastkm
