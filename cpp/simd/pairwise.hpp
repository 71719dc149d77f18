// Float64 pairwise distances and their reductions by cluster. A distance block has one line per y
// row and one lane per x row. A strip is `strip_lanes` adjacent lanes, processed together.
#pragma once

#include "simd/loops.hpp"

namespace fastkm {
namespace {

constexpr size_t strip_vectors = 4;
constexpr size_t strip_lanes = strip_vectors * double_lanes;
/// The accumulators take half of the vector registers: 32 with AVX-512, otherwise 16.
constexpr size_t lines_per_step = vector_bytes == 64 ? 4 : 2;

/// A strip of this many columns fills half of the L1 cache.
constexpr size_t max_strip_columns = 2048 / strip_lanes;

/// Continues the reduction of `NLines` lines of one strip, over the columns from `begin` to `end`.
template <size_t NLines, class Accumulate, class Finish>
FASTKM_INLINE void reduce_strip(const double* strip, const double* y_rows, size_t n_columns,
                                size_t begin, size_t end, double* out, Accumulate accumulate,
                                Finish finish) {
    const auto get_address = [out](size_t i, size_t v) {
        return out + (i * distance_block_size) + (v * double_lanes);
    };
    Doubles totals[NLines][strip_vectors];
    for_each_unrolled<NLines, strip_vectors>([&](size_t i, size_t v) {
        totals[i][v] = begin == 0 ? Doubles{} : load<Doubles>(get_address(i, v));
    });
    for (size_t column = begin; column < end; ++column) {
        Doubles y[NLines];
        FASTKM_UNROLLED_FOR(i, NLines) { y[i] = splat(y_rows[(i * n_columns) + column]); }
        FASTKM_UNROLLED_FOR(v, strip_vectors) {
            auto x = load<Doubles>(strip + (column * strip_lanes) + (v * double_lanes));
            keep_in_register(x);  // Or GCC loads it for each line.
            FASTKM_UNROLLED_FOR(i, NLines) { totals[i][v] = accumulate(totals[i][v], x, y[i]); }
        }
    }
    for_each_unrolled<NLines, strip_vectors>([&](size_t i, size_t v) {
        store(get_address(i, v), end == n_columns ? finish(totals[i][v]) : totals[i][v]);
    });
}

/// Reduces the columns in order with `accumulate(total, x, y)`, and stores `finish(total)`.
template <size_t MaxLines = lines_per_step, class Accumulate, class Finish>
FASTKM_INLINE void fill_distance_block(const double* x_rows, const double* y_rows, size_t n_columns,
                                       double* distances, Accumulate accumulate, Finish finish,
                                       size_t n_lanes = distance_block_size,
                                       size_t n_lines = distance_block_size) {
    for (size_t begin = 0; begin < n_columns; begin += max_strip_columns) {
        const size_t end = min(begin + max_strip_columns, n_columns);
        for (size_t lane = 0; lane < n_lanes; lane += strip_lanes) {
            for_each_vector_group<MaxLines>(n_lines, [&](auto size, size_t line) {
                reduce_strip<decltype(size)::value>(
                    x_rows + (lane * n_columns), y_rows + (line * n_columns), n_columns, begin, end,
                    distances + (line * distance_block_size) + lane, accumulate, finish);
            });
        }
    }
}

FASTKM_KERNEL void pack_rows(const double* rows, size_t n_columns, double* x_rows) {
    for (size_t lane = 0; lane < distance_block_size; lane += double_lanes) {
        double* to = x_rows + (lane / strip_lanes * strip_lanes * n_columns) + (lane % strip_lanes);
        for_each_batch<double_lanes>(n_columns, [&](size_t column, size_t count) {
            Doubles matrix[double_lanes];
            FASTKM_UNROLLED_FOR(i, double_lanes) {
                matrix[i] = load_first_doubles(rows + ((lane + i) * n_columns) + column, count);
            }
            transpose(matrix);
            for (size_t i = 0; i < count; ++i) store(to + ((column + i) * strip_lanes), matrix[i]);
        });
    }
}

FASTKM_KERNEL void compute_distance_block(DistanceFormula formula, const double* x_rows,
                                          const double* y_rows, size_t n_columns,
                                          double* distances) {
    const auto fill = [&](auto accumulate, auto finish) {
        fill_distance_block(x_rows, y_rows, n_columns, distances, accumulate, finish);
    };
    const auto identity = [](Doubles total) { return total; };
    const auto root = [](Doubles total) { return sqrt(total); };
    const auto l2 = [](Doubles sum, Doubles x, Doubles y) { return sum + ((x - y) * (x - y)); };
    const auto fused_l2 = [](auto sum, auto x, auto y) { return multiply_add(x - y, x - y, sum); };
    const auto l1 = [](Doubles sum, Doubles x, Doubles y) { return sum + abs(x - y); };
    const auto l_inf = [](Doubles total, Doubles x, Doubles y) { return max(abs(x - y), total); };
    const auto canberra = [](Doubles sum, Doubles x, Doubles y) {
        // The smallest subnormal as a minimum denominator makes 0 / 0 contribute 0.
        return sum + (abs(x - y) / max(abs(x) + abs(y), splat(0x1p-1074)));
    };
    switch (formula) {
        case DistanceFormula::euclidean: fill(l2, root); break;
        case DistanceFormula::fused_euclidean: fill(fused_l2, root); break;
        case DistanceFormula::sqeuclidean: fill(l2, identity); break;
        case DistanceFormula::fused_sqeuclidean: fill(fused_l2, identity); break;
        case DistanceFormula::manhattan: fill(l1, identity); break;
        case DistanceFormula::chebyshev: fill(l_inf, identity); break;
        case DistanceFormula::canberra: fill(canberra, identity); break;
    }
}

FASTKM_KERNEL void transpose_block(const double* distances, double* out) {
    for (size_t line = 0; line < distance_block_size; line += double_lanes) {
        for (size_t lane = 0; lane < distance_block_size; lane += double_lanes) {
            Doubles matrix[double_lanes];
            FASTKM_UNROLLED_FOR(i, double_lanes) {
                matrix[i] = load<Doubles>(distances + ((line + i) * distance_block_size) + lane);
            }
            transpose(matrix);
            FASTKM_UNROLLED_FOR(i, double_lanes) {
                store(out + ((lane + i) * distance_block_size) + line, matrix[i]);
            }
        }
    }
}

template <class Body>
FASTKM_INLINE void for_each_in_strip(Body body) {
    FASTKM_UNROLLED_FOR(v, strip_vectors) { body(v); }
}

/// Reduces each run of lines with equal labels, and calls `finish(partial, lane, p, cluster)` at
/// its end. The runs of partition p are unions of those of p + 1, so each line is read once.
template <class Partial, class Finish>
FASTKM_INLINE void reduce_runs(const double* distances, const BlockLabels y_rows, Finish finish) {
    Partial pending[max_partitions];
    const size_t n_partitions = y_rows.n_partitions;
    for (size_t lane = 0; lane < distance_block_size; lane += strip_lanes) {
        for (size_t p = 0; p < n_partitions; ++p) pending[p] = Partial::make_empty();
        Partial partial = Partial::make_empty();
        for (size_t line = 0; line < y_rows.count; ++line) {
            partial.add_line(distances + (line * distance_block_size) + lane);
            const size_t n_shared = line + 1 < y_rows.count ? y_rows.n_shared_with_next[line] : 0;
            if (n_shared == n_partitions) continue;
            for (size_t p = n_partitions; p-- > n_shared;) {
                partial.merge(pending[p]);
                pending[p] = Partial::make_empty();
                finish(partial, lane, p, y_rows.labels[(p * y_rows.stride) + line]);
            }
            if (n_shared > 0) pending[n_shared - 1].merge(partial);
            partial = Partial::make_empty();
        }
    }
}

struct PartialSum {
    Doubles sum[strip_vectors];

    FASTKM_INLINE static PartialSum make_empty() { return {}; }
    FASTKM_INLINE void add_line(const double* line) {
        for_each_in_strip([&](size_t v) { sum[v] += load<Doubles>(line + (v * double_lanes)); });
    }
    FASTKM_INLINE void merge(const PartialSum& other) {
        for_each_in_strip([&](size_t v) { sum[v] += other.sum[v]; });
    }
};

FASTKM_KERNEL void add_cluster_sums(const double* block, const BlockLabels& y_rows, double* sums) {
    reduce_runs<PartialSum>(
        block, y_rows, [sums](const PartialSum& partial, size_t lane, size_t /*p*/, Label cluster) {
            double* out = sums + (static_cast<size_t>(cluster) * distance_block_size) + lane;
            PartialSum total = partial;
            total.add_line(out);
            for_each_in_strip([&](size_t v) { store(out + (v * double_lanes), total.sum[v]); });
        });
}

FASTKM_KERNEL void add_squared_distances(const double* distances, size_t n_lines, double* sums) {
    for (size_t lane = 0; lane < distance_block_size; lane += strip_lanes) {
        PartialSum total = PartialSum::make_empty();
        for (size_t line = 0; line < n_lines; ++line) {
            for_each_in_strip([&](size_t v) {
                const auto value = load<Doubles>(distances + (line * distance_block_size) + lane +
                                                 (v * double_lanes));
                total.sum[v] += value * value;
            });
        }
        total.add_line(sums + lane);
        for_each_in_strip([&](size_t v) { store(sums + lane + (v * double_lanes), total.sum[v]); });
    }
}

struct PartialRange {
    Doubles low[strip_vectors];
    Doubles high[strip_vectors];

    FASTKM_INLINE static PartialRange make_empty() {
        PartialRange partial{};
        for_each_in_strip([&](size_t v) { partial.low[v] = splat(__builtin_inf()); });
        return partial;
    }
    FASTKM_INLINE void add_line(const double* line) {
        for_each_in_strip([&](size_t v) {
            const auto value = load<Doubles>(line + (v * double_lanes));
            low[v] = min(value, low[v]);
            high[v] = max(value, high[v]);
        });
    }
    FASTKM_INLINE void merge(const PartialRange& other) {
        for_each_in_strip([&](size_t v) {
            low[v] = min(other.low[v], low[v]);
            high[v] = max(other.high[v], high[v]);
        });
    }
};

FASTKM_KERNEL void update_extremes(const double* distances, const BlockLabels& y_rows,
                                   const double* x_labels, LaneExtremes* extremes) {
    reduce_runs<PartialRange>(
        distances, y_rows, [=](const PartialRange& partial, size_t lane, size_t p, Label cluster) {
            auto min_within = load<Doubles>(extremes[p].min_within);
            auto max_within = load<Doubles>(extremes[p].max_within);
            auto min_between = load<Doubles>(extremes[p].min_between);
            for_each_in_strip([&](size_t v) {
                const auto is_within =
                    load<Doubles>(x_labels + (p * distance_block_size) + lane +
                                  (v * double_lanes)) == static_cast<double>(cluster);
                min_within = is_within ? min(partial.low[v], min_within) : min_within;
                max_within = is_within ? max(partial.high[v], max_within) : max_within;
                min_between = is_within ? min_between : min(partial.low[v], min_between);
            });
            store(extremes[p].min_within, min_within);
            store(extremes[p].max_within, max_within);
            store(extremes[p].min_between, min_between);
        });
}

}  // namespace
}  // namespace fastkm
