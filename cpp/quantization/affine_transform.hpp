// The shift and scale applied to rows before quantization. They affect speed, never a label.
#pragma once

#include "distance/centers.hpp"

namespace fastkm {

/// The origin is near the rows, because the filter's error grows with the norm. The scale is a
/// power of two at which float32 squares neither overflow nor underflow.
class AffineTransform {
public:
    /// The rows of `matrix` are expected near `points`, and at most about `max_range` apart.
    AffineTransform(const Matrix& matrix, const Centers& points, double max_range)
        : origin_(points.stride()), origin_float32_(points.stride()) {
        const std::vector<size_t> sample = make_sample_indices(points.count(), n_samples);
        std::array<double, n_samples> deviations{};
        for (size_t column = 0; column < points.n_columns(); ++column) {
            std::array<double, n_samples> x{};
            for (size_t i = 0; i < n_samples; ++i) x[i] = points[sample[i]][column];
            origin_[column] = median3(median3(x[0], x[3], x[6]), median3(x[1], x[4], x[7]),
                                      median3(x[2], x[5], x[8]));  // Tukey's ninther.
            for (size_t i = 0; i < n_samples; ++i)
                deviations[i] = std::max(deviations[i], std::abs(x[i] - origin_[column]));
        }
        std::sort(deviations.begin(), deviations.end());
        if (points.n_columns() >= mean_min_columns && points.count() > n_samples)
            move_origin_to_mean(points, deviations[n_samples / 2]);
        // A few huge values, such as missing-value markers, must not make the others underflow.
        const double typical = deviations[n_samples - 3];
        scale_ = compute_scale(36, typical > 0 ? std::min(max_range, typical * 0x1p30) : max_range);
        if (matrix.is_double()) return;

        // float32 rows are transformed in float32, so the origin and scale must be exact in it.
        constexpr double limit = std::numeric_limits<float>::max();
        scale_ = std::clamp(scale_, 0x1p-126, 0x1p126);
        for (size_t i = 0; i < points.n_columns(); ++i) {
            origin_float32_[i] = static_cast<float>(std::clamp(origin_[i], -limit, limit));
            origin_[i] = origin_float32_[i];
        }
    }
    AffineTransform(const Matrix& matrix, const Centers& centers, const Kernels& kernels)
        : AffineTransform(matrix, centers, centers.compute_ranges(kernels).max_range()) {}
    explicit AffineTransform(const Dataset& data)
        : AffineTransform(data.matrix, sample_rows(data), data.ranges.max_range()) {}

    [[nodiscard]] double scale() const { return scale_; }
    [[nodiscard]] AffineTransformView view() const {
        return {origin_.data(), origin_float32_.data(), scale_};
    }

private:
    static constexpr size_t n_samples = 9;
    /// With many columns, centers are much nearer to the mean than to a median of a few rows.
    static constexpr size_t mean_min_columns = 128;
    static constexpr size_t max_mean_samples = 128;
    static constexpr size_t rows_per_mean_sample = 64;  ///< Keeps sampling far below one pass.

    static double median3(double a, double b, double c) {
        return std::max(std::min(a, b), std::min(std::max(a, b), c));
    }

    static std::vector<size_t> make_sample_indices(size_t total, size_t count) {
        std::vector<size_t> indices(count);
        for (size_t i = 0; i < count; ++i) indices[i] = ((2 * i) + 1) * total / (2 * count);
        return indices;
    }

    /// Clamping each deviation to `max_deviation` limits the effect of outliers.
    void move_origin_to_mean(const Centers& points, double max_deviation) {
        const size_t count = std::min(points.count(), max_mean_samples);
        std::vector<double> sums(points.n_columns());
        for (const size_t index : make_sample_indices(points.count(), count)) {
            const double* point = points[index];
            for (size_t j = 0; j < sums.size(); ++j)
                sums[j] += std::min(std::max(point[j] - origin_[j], -max_deviation), max_deviation);
        }
        for (size_t j = 0; j < sums.size(); ++j) origin_[j] += sums[j] / static_cast<double>(count);
    }

    /// Rows with zero weight can have any values, so they are clamped to the ranges of the others.
    static Centers sample_rows(const Dataset& data) {
        const size_t n_rows = data.matrix.n_rows();
        const size_t count =
            data.matrix.n_columns() < mean_min_columns
                ? n_samples
                : std::clamp(n_rows / rows_per_mean_sample, n_samples, max_mean_samples);
        Centers rows(data, make_sample_indices(n_rows, count));
        for (size_t i = 0; i < rows.count(); ++i) {
            for (size_t j = 0; j < rows.n_columns(); ++j)
                rows[i][j] = std::clamp(rows[i][j], data.ranges.low[j], data.ranges.high[j]);
        }
        return rows;
    }

    std::vector<double> origin_;
    std::vector<float> origin_float32_;
    double scale_ = 1;
};

}  // namespace fastkm
