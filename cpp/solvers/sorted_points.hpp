// Weighted points on a line, and their partitions into intervals.
#pragma once

#include <cstring>

#include "data/dataset.hpp"

namespace fastkm {

struct Centroid {
    double mean;
    double weight;
};

/// Distinct values in ascending order. Costs are in the data's `CostUnits`.
struct SortedPoints {
    SortedPoints(double scale, size_t capacity) : scale(scale) {
        values.reserve(capacity);
        weights.reserve(capacity);
    }

    /// Merges `value` with the last point, unless it is greater.
    void append(double value, double weight) {
        constexpr double min_weight = 0x1p-1000;  // Its reciprocal is finite.
        if (!values.empty() && value <= values.back()) {
            weights.back() += weight;
            return;
        }
        values.push_back(value);
        weights.push_back(std::max(weight, min_weight));
    }

    [[nodiscard]] size_t size() const { return values.size(); }
    [[nodiscard]] double get_distance(size_t low, size_t high) const {
        return (values[high] - values[low]) * scale;
    }
    /// Of the points from `begin` to `end`, exclusive.
    [[nodiscard]] Centroid compute_centroid(size_t begin, size_t end) const;

    double scale;
    std::vector<double> values;
    std::vector<double> weights;
};

/// Cluster c consists of the points from `boundaries[c]` to `boundaries[c + 1]`, exclusive.
using Boundaries = std::vector<size_t>;

/// The cost of an interval that grows at one end. No term is negative, so unlike a difference of
/// prefix sums it has a small relative error for any offset and any weights.
struct IntervalCost {
    /// Adds a point at a distance of `gap` from the previous one.
    void extend(double gap, double point_weight) {
        distance_sum += weight * gap;
        const double distance_to_mean = distance_sum * inverse_weight;
        inverse_weight = 1 / (weight + point_weight);
        cost += distance_to_mean * distance_to_mean * (point_weight * inverse_weight * weight);
        weight += point_weight;
    }

    double weight = 0;
    double inverse_weight = 0;
    double distance_sum = 0;  ///< Of the weighted distances to the last point.
    double cost = 0;
};

/// The inertia of a partition at its means.
double compute_partition_cost(const SortedPoints& points, const Boundaries& boundaries);

/// An integer with the order of `value`. That of -0 equals that of +0.
inline std::uint64_t to_sort_key(double value) {
    constexpr std::uint64_t sign = std::uint64_t{1} << 63U;
    std::uint64_t bits = 0;
    std::memcpy(&bits, &value, sizeof bits);
    const std::uint64_t negative_mask = 0 - (bits >> 63U);
    return sign + (((bits & ~sign) ^ negative_mask) - negative_mask);
}

/// Sorts the only column of `data`, without its missing values and rows of weight zero.
SortedPoints sort_column(const Dataset& data, const Context& context);

}  // namespace fastkm
