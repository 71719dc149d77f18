// The partition of sorted points into k clusters that has the lowest inertia.
#pragma once

#include <map>

#include "solvers/penalized_partition.hpp"

namespace fastkm {

/// The optimal inertia is convex in k, so every k is optimal for some penalty per cluster. This
/// searches for that penalty, which takes O(n) memory for any k. See Aggarwal, Schieber and
/// Tokuyama (1994), "Finding a minimum-weight k-link path in graphs with the concave Monge property
/// and applications".
class OptimalPartitioner {
public:
    /// `points` must not be empty. `max_n_clusters` is the largest k that will be requested.
    OptimalPartitioner(SortedPoints points, size_t max_n_clusters, const Context& context);
    OptimalPartitioner(const OptimalPartitioner&) = delete;
    OptimalPartitioner& operator=(const OptimalPartitioner&) = delete;
    ~OptimalPartitioner() = default;

    [[nodiscard]] const SortedPoints& points() const { return points_; }
    /// Returns `n_clusters` non-empty clusters, or one for each point if there are fewer. Calls in
    /// descending order of `n_clusters` reuse the partitions that earlier searches found.
    Boundaries solve(size_t n_clusters);

private:
    struct Optimum {
        Boundaries boundaries;
        double cost;
        double penalty;  ///< One for which the partition is optimal.
    };

    /// `n_clusters` must be below the number of points.
    Optimum search(size_t n_clusters);
    /// Returns the number of clusters for `penalty`, or 0 if its partition adds no information.
    size_t try_penalty(double penalty, size_t n_clusters);

    SortedPoints points_;
    PenalizedPartitioner partitioner_;
    std::map<size_t, Optimum> optima_;  ///< By the number of clusters.
    /// The same problem on far fewer points, whose penalty is the first one to try.
    std::unique_ptr<OptimalPartitioner> coarse_;
};

}  // namespace fastkm
