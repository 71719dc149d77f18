// Euclidean distance blocks from the dot products of centered rows.
// docs/internals/exactness.md has the error bounds.
#pragma once

#include "simd/pairwise.hpp"

namespace fastkm {
namespace {

FASTKM_KERNEL void center_rows(const Rows& rows, double scale, const double* origin, double* out,
                               double* squared_norms) {
    const size_t n_columns = rows.n_columns;
    const RowPrefetcher prefetcher(rows);
    dispatch_row_type(rows, [&](auto get_row) {
        for (size_t i = 0; i < rows.count; ++i) {
            prefetcher.prefetch_ahead(i);
            const auto* row = get_row(i);
            Doubles squares[2]{};
            for_each_batch<lanes>(n_columns, [&](size_t column, size_t count) {
                const size_t counts[2]{min(count, double_lanes), count - min(count, double_lanes)};
                Doubles halves[2];
                for (size_t half = 0; half < 2; ++half) {
                    const size_t first = column + (half * counts[0]);
                    halves[half] = (load_first_doubles(row + first, counts[half]) * scale) -
                                   load_first_doubles(origin + first, counts[half]);
                    squares[half] = multiply_add(halves[half], halves[half], squares[half]);
                }
                store(out + (i * n_columns) + column, halves[0]);
                store(out + (i * n_columns) + column + double_lanes, halves[1]);
            });
            if (squared_norms != nullptr) squared_norms[i] = sum_lanes(squares[0] + squares[1]);
        }
    });
}

FASTKM_KERNEL size_t compute_product_block(const ProductBlock& block_ref, double* distances) {
    const ProductBlock block = block_ref;  // A local copy cannot alias `distances`.
    // A product needs no register for a difference, which leaves more for accumulators.
    fill_distance_block<lines_per_step * 3 / 2>(
        block.x_rows, block.y_rows, block.n_columns, distances,
        [](Doubles sum, Doubles x, Doubles y) { return multiply_add(x, y, sum); },
        [](Doubles total) { return total; }, block.n_lanes, block.n_lines);
    const Doubles min_fraction = splat(1 / block.max_cancellation);
    Words n_cancelled{};
    for (size_t line = 0; line < block.n_lines; ++line) {
        const double y_norm = block.y_norms[line];
        for (size_t lane = 0; lane < block.n_lanes; lane += double_lanes) {
            double* address = distances + (line * distance_block_size) + lane;
            const Doubles norms = load<Doubles>(block.x_norms + lane) + y_norm;
            const Doubles squared = multiply_add(load<Doubles>(address), splat(-2.0), norms);
            const auto is_accurate = squared > norms * min_fraction;
            const Doubles distance = block.is_squared ? squared : sqrt(abs(squared));
            store(address, is_accurate ? distance : splat(-1.0));
            n_cancelled += bit_cast<Words>(is_accurate) + 1;
        }
    }
    return sum_lanes(n_cancelled);
}

}  // namespace
}  // namespace fastkm
