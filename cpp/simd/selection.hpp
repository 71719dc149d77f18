// The kernels with which medians are selected.
#pragma once

#include "simd/loops.hpp"

namespace fastkm {
namespace {

void transpose_rows(const Rows& rows, double* out, size_t stride) {
    constexpr size_t width = lanes_of<Doubles>;
    const RowPrefetcher prefetcher(rows);
    dispatch_row_type(rows, [&](auto get_row) {
        for (size_t row = 0; row < rows.count; row += width) {
            decltype(get_row(0)) sources[width];
            FASTKM_UNROLLED_FOR(i, width) {
                prefetcher.prefetch_ahead(row + i);
                sources[i] = get_row(min(row + i, rows.count - 1));
            }
            for_each_batch<width>(rows.n_columns, [&](size_t column, size_t count) {
                Doubles tile[width];
                FASTKM_UNROLLED_FOR(i, width) {
                    tile[i] = load_first_doubles(sources[i] + column, count);
                }
                transpose(tile);
                FASTKM_UNROLLED_FOR(i, width) {
                    store(out + ((column + i) * stride) + row, tile[i]);
                }
            });
        }
    });
}

/// Writes a full vector, with those of the first `count` values that are flagged first. Returns
/// their number.
template <class Flags>
FASTKM_INLINE size_t compress_doubles(double* out, Doubles values, Flags flags, size_t count) {
    // Each double is moved as two 32-bit lanes.
    const LaneMask mask = mask_negative(bit_cast<Ints>(flags)) & mask_first_lanes(2 * count);
    Ints selected;
    const size_t n_lanes =
        compress_store(reinterpret_cast<std::int32_t*>(&selected), bit_cast<Ints>(values), mask);
    store(out, selected);
    return n_lanes / 2;
}

FASTKM_KERNEL PartitionSizes partition_values(const double* values, size_t count, double pivot,
                                              double* below, double* above) {
    PartitionSizes sizes{0, 0};
    for_each_batch<double_lanes>(count, [&](size_t first, size_t n_values) {
        const auto batch = load<Doubles>(values + first);
        sizes.n_below += compress_doubles(below + sizes.n_below, batch, batch < pivot, n_values);
        sizes.n_above += compress_doubles(above + sizes.n_above, batch, batch > pivot, n_values);
    });
    return sizes;
}

FASTKM_KERNEL BracketCounts filter_values(const double* values, size_t count, double low,
                                          double high, double* inside) {
    Words below{};
    Words up_to_low{};
    Words up_to_high{};
    size_t n_inside = 0;
    for_each_batch<double_lanes>(count, [&](size_t first, size_t n_values) {
        auto batch = load<Doubles>(values + first);
        if (n_values < double_lanes) {  // Setting all bits gives NaN, which fails each comparison.
            const Ints is_padding = lane_indices() >= static_cast<std::int32_t>(2 * n_values);
            batch = bit_cast<Doubles>(bit_cast<Ints>(batch) | is_padding);
        }
        const auto is_up_to_low = bit_cast<Words>(batch <= low);
        below -= bit_cast<Words>(batch < low);
        up_to_low -= is_up_to_low;
        up_to_high -= bit_cast<Words>(batch <= high);
        n_inside += compress_doubles(inside + n_inside, batch,
                                     bit_cast<Words>(batch < high) & ~is_up_to_low, double_lanes);
    });
    const size_t n_below = sum_lanes(below);
    const size_t n_up_to_low = sum_lanes(up_to_low);
    return {n_below, n_up_to_low - n_below, n_inside,
            sum_lanes(up_to_high) - n_up_to_low - n_inside};
}

}  // namespace
}  // namespace fastkm
