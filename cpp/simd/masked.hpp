// Kernels for rows in which NaN is a missing value.
#pragma once

#include "simd/pairwise.hpp"

namespace fastkm {
namespace {

FASTKM_KERNEL size_t split_missing(const Rows& rows_ref, double* out, size_t stride, Offset* kept) {
    const Rows rows = rows_ref;
    const size_t n_columns = rows.n_columns;
    const RowPrefetcher prefetcher(rows);
    size_t n_kept = 0;
    dispatch_row_type(rows, [&](auto get_row) {
        for (size_t i = 0; i < rows.count; ++i) {
            prefetcher.prefetch_ahead(i);
            const auto* row = get_row(i);
            double* wide = out + (n_kept * stride);
            for_each_batch<double_lanes>(n_columns, [&](size_t column, size_t count) {
                const Doubles values = load_first_doubles(row + column, count);
                store(wide + column, keep_observed(values, values));
            });
            // This loop is separate, because the last store above overlaps its first.
            for_each_batch<double_lanes>(n_columns, [&](size_t column, size_t count) {
                store(wide + n_columns + column,
                      keep_observed(splat(1.0), load_first_doubles(row + column, count)));
            });
            size_t column = 0;
            while (column < n_columns && wide[n_columns + column] == 0) ++column;
            kept[n_kept] = static_cast<Offset>(i);
            n_kept += column < n_columns ? 1 : 0;
        }
    });
    return n_kept;
}

/// Replaces each sum over a pair's shared columns by `finish(sum * n_columns / n_shared)`.
template <class Finish>
FASTKM_INLINE void rescale_block(const double* x_rows, const double* y_rows, size_t n_columns,
                                 double disjoint_distance, double* distances, Finish finish) {
    constexpr size_t n_vectors = distance_block_size / double_lanes;
    const auto get_observed = [&](size_t column, size_t v) {
        const double* strip = x_rows + (v / strip_vectors * strip_lanes * n_columns);
        return keep_observed(splat(1.0), load<Doubles>(strip + (column * strip_lanes) +
                                                       (v % strip_vectors * double_lanes)));
    };
    Doubles x_counts[n_vectors]{};
    for (size_t column = 0; column < n_columns; ++column) {
        FASTKM_UNROLLED_FOR(v, n_vectors) { x_counts[v] += get_observed(column, v); }
    }
    for (size_t line = 0; line < distance_block_size; ++line) {
        Doubles n_shared[n_vectors];
        FASTKM_UNROLLED_FOR(v, n_vectors) { n_shared[v] = x_counts[v]; }
        for (size_t column = 0; column < n_columns; ++column) {
            if (!__builtin_isnan(y_rows[(line * n_columns) + column])) continue;
            FASTKM_UNROLLED_FOR(v, n_vectors) { n_shared[v] -= get_observed(column, v); }
        }
        FASTKM_UNROLLED_FOR(v, n_vectors) {
            double* address = distances + (line * distance_block_size) + (v * double_lanes);
            const Doubles factor = static_cast<double>(n_columns) / n_shared[v];
            const Doubles distance = finish(load<Doubles>(address) * factor);
            store(address, n_shared[v] > 0 ? distance : splat(disjoint_distance));
        }
    }
}

FASTKM_KERNEL void compute_masked_distance_block(DistanceFormula formula, const double* x_rows,
                                                 const double* y_rows, size_t n_columns,
                                                 double disjoint_distance, double* distances) {
    const auto identity = [](Doubles total) { return total; };
    const auto fill = [&](auto get_term) {
        const auto add = [&](Doubles sum, Doubles x, Doubles y) {
            return sum + max(get_term(x - y), Doubles{});  // It is 0 if the term is NaN.
        };
        fill_distance_block(x_rows, y_rows, n_columns, distances, add, identity);
    };
    const auto rescale = [&](auto finish) {
        rescale_block(x_rows, y_rows, n_columns, disjoint_distance, distances, finish);
    };
    if (formula == DistanceFormula::manhattan) {
        fill([](Doubles delta) { return abs(delta); });
    } else {
        fill([](Doubles delta) { return delta * delta; });
    }
    if (formula == DistanceFormula::euclidean) {
        rescale([](Doubles total) { return sqrt(total); });
    } else {
        rescale(identity);
    }
}

}  // namespace
}  // namespace fastkm
