#include "solvers/optimal_partition.hpp"

#include <queue>

namespace fastkm {
namespace {

constexpr size_t min_coarse_points_per_cluster = 12;
constexpr size_t max_coarse_points_per_cluster = 64;
constexpr size_t max_cached_clusters = 256;

/// Replaces `points` with the means of `count` intervals, of which the one with the highest
/// weight * width² is halved repeatedly. `count` must be below the number of points.
SortedPoints coarsen_points(const SortedPoints& points, size_t count) {
    std::vector<double> cumulative_weights(points.size() + 1);
    std::partial_sum(points.weights.begin(), points.weights.end(), cumulative_weights.begin() + 1);
    std::priority_queue<std::tuple<double, size_t, size_t>> intervals;
    const auto add_interval = [&](size_t begin, size_t end) {
        const double width = points.get_distance(begin, end - 1);
        const double weight = cumulative_weights[end] - cumulative_weights[begin];
        if (end - begin > 1) intervals.emplace(weight * width * width, begin, end);
    };
    Boundaries boundaries{0, points.size()};
    add_interval(0, points.size());
    const double* values = points.values.data();
    while (boundaries.size() <= count) {
        const auto [priority, begin, end] = intervals.top();
        intervals.pop();
        const double midpoint = (values[begin] + values[end - 1]) / 2;
        const double* split = std::lower_bound(values + begin + 1, values + end - 1, midpoint);
        boundaries.push_back(static_cast<size_t>(split - values));
        add_interval(begin, boundaries.back());
        add_interval(boundaries.back(), end);
    }
    std::sort(boundaries.begin(), boundaries.end());

    SortedPoints coarse(points.scale, count);
    for (size_t i = 0; i < count; ++i) {
        const auto [mean, weight] = points.compute_centroid(boundaries[i], boundaries[i + 1]);
        coarse.append(mean, weight);
    }
    return coarse;
}

/// Joins a prefix of `more` to a suffix of `fewer`, at a cluster of `more` that lies within one of
/// `fewer`. If both are optimal for one penalty, then by the quadrangle inequality so is the
/// result.
Boundaries splice_partitions(const Boundaries& fewer, const Boundaries& more, size_t n_clusters) {
    const size_t shift = n_clusters + 1 - fewer.size();
    size_t cluster = 0;
    while (more[cluster + shift + 1] > fewer[cluster + 1]) ++cluster;
    Boundaries result(more.data(), more.data() + cluster + shift + 1);
    result.insert(result.end(), fewer.data() + cluster + 1, fewer.data() + fewer.size());
    return result;
}

/// For a smooth density, the penalty is proportional to k⁻³. Each `n_misses` doubles the exponent.
double extrapolate_penalty(double penalty, size_t count, size_t n_clusters, size_t n_misses) {
    const double ratio = static_cast<double>(count) / static_cast<double>(n_clusters);
    double factor = ratio * ratio * ratio;
    for (size_t i = 0; i < n_misses; ++i) factor *= factor;
    return penalty * factor;
}

/// The penalty at `fraction` of the way from one number of clusters to another, by the same law.
double interpolate_penalty(double first, double second, double fraction) {
    const double root = ((1 - fraction) / std::cbrt(first)) + (fraction / std::cbrt(second));
    return 1 / root / root / root;
}

}  // namespace

OptimalPartitioner::OptimalPartitioner(SortedPoints points, size_t max_n_clusters,
                                       const Context& context)
    : points_(std::move(points)), partitioner_(points_, context) {
    const Boundaries single_cluster{0, points_.size()};
    const double cost = compute_partition_cost(points_, single_cluster);
    optima_[1] = {single_cluster, cost, cost};

    const size_t n_coarse_points =
        std::clamp(points_.size() / 16, min_coarse_points_per_cluster * max_n_clusters,
                   max_coarse_points_per_cluster * max_n_clusters);
    if (max_n_clusters > 1 && points_.size() >= 4 * n_coarse_points) {
        coarse_ = std::make_unique<OptimalPartitioner>(coarsen_points(points_, n_coarse_points),
                                                       max_n_clusters, context);
    }
}

Boundaries OptimalPartitioner::solve(size_t n_clusters) {
    return n_clusters < points_.size() ? search(n_clusters).boundaries : partitioner_.solve(0);
}

// NOLINTNEXTLINE(misc-no-recursion): the coarse problem is at most a quarter of the size
OptimalPartitioner::Optimum OptimalPartitioner::search(size_t n_clusters) {
    if (coarse_ && optima_.count(n_clusters) == 0)
        try_penalty(coarse_->search(n_clusters).penalty, n_clusters);

    bool should_use_chord = false;
    for (size_t n_misses = 0; optima_.count(n_clusters) == 0; ++n_misses) {
        const auto above = optima_.upper_bound(n_clusters);
        const auto& [low_count, low] = *std::prev(above);
        const auto n_missing = static_cast<double>(n_clusters - low_count);
        if (above == optima_.end()) {
            const double estimate =
                extrapolate_penalty(low.penalty, low_count, n_clusters, n_misses);
            try_penalty(std::min(estimate, low.cost / n_missing), n_clusters);
            continue;
        }

        const auto& [high_count, high] = *above;
        const auto width = static_cast<double>(high_count - low_count);
        // With the chord's slope as the penalty, either a partition between the two is better, or
        // both are optimal. That guarantees progress, but an estimate usually converges faster.
        if (should_use_chord || high.penalty == 0) {
            const double slope = std::max(0.0, (low.cost - high.cost) / width);
            if (try_penalty(slope, n_clusters) == 0) {
                return {splice_partitions(low.boundaries, high.boundaries, n_clusters),
                        low.cost - (slope * n_missing), slope};
            }
            should_use_chord = false;
            continue;
        }
        const double estimate =
            low_count == 1 && n_clusters > 2
                ? extrapolate_penalty(high.penalty, high_count, n_clusters, n_misses)
                : interpolate_penalty(low.penalty, high.penalty, n_missing / width);
        const size_t count = try_penalty(std::min(estimate, low.cost / n_missing), n_clusters);
        should_use_chord = count == 0 || n_misses % 3 == 2;
    }

    // Rounding errors are relative to the cost plus the penalties. A penalty equal to the cost is
    // still too high for another cluster, so it selects the same number with a smaller error.
    constexpr double max_penalty_ratio = 16;
    Optimum& optimum = optima_.at(n_clusters);
    while (optimum.cost > 0 && optimum.penalty > max_penalty_ratio * optimum.cost) {
        optimum.penalty = optimum.cost;
        Boundaries boundaries = partitioner_.solve(optimum.penalty);
        if (boundaries.size() != n_clusters + 1) break;
        optimum.cost = compute_partition_cost(points_, boundaries);
        optimum.boundaries = std::move(boundaries);
    }
    return optimum;
}

size_t OptimalPartitioner::try_penalty(double penalty, size_t n_clusters) {
    Boundaries boundaries = partitioner_.solve(penalty);
    const size_t count = boundaries.size() - 1;
    const auto above = optima_.upper_bound(n_clusters);
    if (count < std::prev(above)->first || (above != optima_.end() && count > above->first))
        return 0;

    const double cost = compute_partition_cost(points_, boundaries);
    const auto known = optima_.find(count);
    if (known != optima_.end() && cost >= known->second.cost) {
        known->second.penalty = penalty;
        return 0;
    }
    optima_[count] = {std::move(boundaries), cost, penalty};
    // Only the nearest partition with more clusters is needed again.
    if (count > n_clusters) optima_.erase(optima_.upper_bound(count), optima_.end());
    // Those with fewer clusters serve later searches, but large ones would take O(k) memory each.
    if (count < n_clusters && count > max_cached_clusters)
        optima_.erase(optima_.upper_bound(max_cached_clusters), optima_.find(count));
    return count;
}

}  // namespace fastkm
