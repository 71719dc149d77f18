// Standardization of columns. Checkpoints hash standardized rows, so its bits must never change.
#pragma once

#include "statistics/moments.hpp"

namespace fastkm {

/// Returns the range that rounding errors can give a column of `dtype` near `magnitude`.
inline double compute_rounding_tolerance(const Dtype& dtype, double magnitude, double factor = 1) {
    constexpr double max_constant_range_ulps = 8;
    // Integers are exact, and a few float16 ulps are real variation.
    if (dtype.kind != 'f' || dtype.size < sizeof(float)) return 0;
    const double double_spacing = std::nextafter(magnitude, HUGE_VAL) - magnitude;
    const double spacing = (dtype.size == sizeof(float) ? 0x1p29 : 1) * double_spacing;
    const double tolerance = factor * max_constant_range_ulps * spacing;
    // Where the dtype represents every integer, a difference of 1 is real variation.
    return spacing <= 1 ? std::min(tolerance, std::nextafter(1.0, 0.0)) : tolerance;
}

/// Whether values from `low` to `high` differ only by rounding errors. So do those of an empty
/// range.
inline bool is_constant_range(const Dtype& dtype, double low, double high) {
    const double magnitude = std::min(std::max(std::abs(low), std::abs(high)), max_magnitude);
    return high - low <= compute_rounding_tolerance(dtype, magnitude);
}

/// The statistics of each column's observed values.
struct ColumnMoments {
    ColumnRanges ranges;
    std::vector<double> counts;
    std::vector<double> means;
    std::vector<double> standard_deviations;  ///< With the divisor count - 1.
};

inline std::vector<double> count_observed_values(const DenseMatrix& matrix,
                                                 const Context& context) {
    const Context loop_context = context.limit_threads(matrix.cycles_per_pass(0));
    const size_t n_columns = matrix.n_columns();
    PerThread<Buffer<double>> parts(loop_context.team,
                                    [=] { return Buffer<double>(n_columns, 0); });
    const auto count_rows = [&](RowReader& reader, const RowBlock& block, const Label* /*labels*/,
                                size_t thread) {
        const Rows rows = reader.read(block);
        double* counts = parts[thread].data();
        for (size_t row = 0; row < rows.count; ++row) {
            for_each_element(
                rows, row, [=](size_t i, double value) { counts[i] += std::isnan(value) ? 0 : 1; });
        }
    };
    for_each_labeled_block(matrix, nullptr, loop_context, count_rows);
    std::vector<double> totals(n_columns);
    parts.for_each([&](const Buffer<double>& counts) {
        for (size_t i = 0; i < n_columns; ++i) totals[i] += counts[i];
    });
    return totals;
}

/// Validates every value. Throws InvalidValueError.
inline ColumnMoments compute_column_moments(const DenseMatrix& matrix, const Context& context) {
    const size_t n_columns = matrix.n_columns();
    DatasetStatistics statistics = compute_statistics(matrix, nullptr, 0, context);
    const ClusterMeans means =
        compute_means_from_statistics(matrix, statistics, nullptr, 1, context);
    std::vector<double> counts(n_columns, static_cast<double>(matrix.n_rows()));
    if (statistics.has_missing()) counts = count_observed_values(matrix, context);

    std::vector<double> scales(n_columns, 1.0);  // They keep the squares in range.
    for (size_t i = 0; i < n_columns; ++i) {
        if (counts[i] > 0)
            scales[i] = compute_scale(0, statistics.ranges.high[i] - statistics.ranges.low[i]);
    }
    auto deviations = compute_column_squares(matrix, nullptr, means, scales.data(), context);
    for (size_t i = 0; i < n_columns; ++i)
        deviations[i] = std::sqrt(deviations[i] / std::max(counts[i] - 1, 1.0)) / scales[i];
    return {std::move(statistics.ranges), std::move(counts),
            std::vector(means.rounded[0], means.rounded[0] + n_columns), std::move(deviations)};
}

/// Writes (value - mean) / scale in row-major order. A constant column is one with scale 1, and its
/// rounding errors become 0. `dtypes` has the dtype of each column.
template <class Result>
void scale_columns(const DenseMatrix& matrix, const std::vector<Dtype>& dtypes, const double* means,
                   const double* scales, Result* out, const Context& context) {
    const size_t n_columns = matrix.n_columns();
    std::vector<std::pair<size_t, double>> tolerances;  // Of the constant columns.
    for (size_t i = 0; i < n_columns; ++i) {
        // The factor 2 covers a mean that is just below a power of two, where the ulp is halved.
        if (scales[i] == 1)
            tolerances.emplace_back(i,
                                    compute_rounding_tolerance(dtypes[i], std::abs(means[i]), 2));
    }
    const auto scale_rows = [&](RowReader& reader, const RowBlock& block, const Label* /*labels*/,
                                size_t /*thread*/) {
        reader.read_batches(block, [&](const Rows& rows, size_t begin) {
            for (size_t row = 0; row < rows.count; ++row) {
                Result* __restrict scaled = out + ((block.first + begin + row) * n_columns);
                for_each_element(rows, row, [=](size_t i, double value) {
                    scaled[i] = static_cast<Result>((value - means[i]) / scales[i]);
                });
                for (const auto& [i, tolerance] : tolerances) {
                    if (std::abs(get_element(rows, row, i) - means[i]) <= tolerance) scaled[i] = 0;
                }
            }
        });
    };
    const double cycles = 3.0 * static_cast<double>(matrix.n_rows() * n_columns);
    for_each_labeled_block(matrix, nullptr, context.limit_threads(cycles), scale_rows);
}

}  // namespace fastkm
