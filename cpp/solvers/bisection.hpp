// Splits one cluster in two, across its principal axis.
#pragma once

#include "distance/centers.hpp"
#include "distance/dot_product.hpp"

namespace fastkm {

struct Bisection {
    double gain_ratio = 0;     ///< The decrease in the rows' cost, divided by that cost.
    std::vector<size_t> rows;  ///< The rows on one side.
};

/// Works in float32 with a fixed order of operations. Each thread needs its own instance.
class Bisector {
public:
    Bisector(const DenseMatrix& matrix, Weights weights)
        : matrix_(matrix), weights_(weights), row_(1, matrix.n_columns()) {}

    /// The power iteration starts from `rows[first]`. `radius` is about the largest distance from
    /// `mean` to a row.
    Bisection bisect(const std::vector<size_t>& rows, const double* mean, double radius,
                     size_t first) {
        constexpr size_t n_iterations = 3;
        const size_t stride = row_.stride();
        const double cost = load_points(rows, mean, radius);
        std::vector<float> axis(stride);
        std::vector<float> next_axis(get_offset(first), get_offset(first) + stride);
        for (size_t iteration = 0; iteration <= n_iterations; ++iteration) {
            const float norm =
                std::sqrt(compute_dot_product(next_axis.data(), next_axis.data(), stride));
            if (norm == 0) return {};
            for (size_t j = 0; j < stride; ++j) axis[j] = std::exchange(next_axis[j], 0) / norm;
            for (size_t i = 0; i < rows.size(); ++i) {
                const float* offset = get_offset(i);
                points_[i].projection = compute_dot_product(offset, axis.data(), stride);
                if (iteration == n_iterations) continue;
                const float factor = points_[i].weight * points_[i].projection;
                for (size_t j = 0; j < stride; ++j) next_axis[j] += factor * offset[j];
            }
        }
        return cost > 0 ? find_best_cut(cost) : Bisection{};
    }

private:
    struct Point {
        float projection;
        float weight;
        size_t row;
    };

    float* get_offset(size_t index) { return &offsets_[index * row_.stride()]; }

    /// Stores the rows' offsets from `mean` in units of about `radius`, and returns their cost.
    double load_points(const std::vector<size_t>& rows, const double* mean, double radius) {
        constexpr double max_offset = 0x1p10;  // Prevents overflow if `radius` is too small.
        const size_t stride = row_.stride();
        const double scale = compute_scale(0, radius);
        double max_weight = 0;
        for (const size_t row : rows) max_weight = std::max(max_weight, weights_[row]);
        offsets_.ensure_size(rows.size() * stride);
        points_.clear();
        double cost = 0;
        for (size_t i = 0; i < rows.size(); ++i) {
            if (i + 2 < rows.size()) matrix_.prefetch(rows[i + 2]);
            const double* values = row_[0];
            matrix_.copy_row(rows[i], row_[0]);
            float* offset = get_offset(i);
            for (size_t j = 0; j < stride; ++j) {
                const double scaled = (values[j] - mean[j]) * scale;
                offset[j] = static_cast<float>(std::min(std::max(scaled, -max_offset), max_offset));
            }
            points_.push_back({0, static_cast<float>(weights_[rows[i]] / max_weight), rows[i]});
            cost += points_[i].weight * compute_dot_product(offset, offset, stride);
        }
        return cost;
    }

    /// The optimal 2-means of the projections.
    Bisection find_best_cut(double cost) {
        std::sort(points_.begin(), points_.end(), [](const Point& a, const Point& b) {
            return std::pair(a.projection, a.row) < std::pair(b.projection, b.row);
        });
        double total_weight = 0;
        double total_sum = 0;
        for (const Point& point : points_) {
            total_weight += point.weight;
            total_sum += double{point.weight} * point.projection;
        }
        double best_gain = 0;
        size_t n_left = 0;
        double left_weight = 0;
        double left_sum = 0;
        for (size_t i = 0; i + 1 < points_.size(); ++i) {
            left_weight += points_[i].weight;
            left_sum += double{points_[i].weight} * points_[i].projection;
            const double right_weight = total_weight - left_weight;
            if (points_[i].projection == points_[i + 1].projection || left_weight == 0 ||
                right_weight <= 0)
                continue;
            const double gap = (left_sum / left_weight) - ((total_sum - left_sum) / right_weight);
            const double gain = gap * gap * left_weight * right_weight / total_weight;
            if (gain <= best_gain) continue;
            best_gain = gain;
            n_left = i + 1;
        }
        Bisection result{std::min(best_gain / cost, 1.0), {}};
        for (size_t i = 0; i < n_left; ++i) result.rows.push_back(points_[i].row);
        return result;
    }

    const DenseMatrix& matrix_;
    Weights weights_;
    Centers row_;
    Buffer<float> offsets_;
    std::vector<Point> points_;
};

}  // namespace fastkm
