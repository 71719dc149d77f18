#include "statistics/linkage.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace fastkm {
namespace {

/// Two clusters, each named by one of its rows, and their distance.
struct LinkedPair {
    size_t low;
    size_t high;
    double distance;
};

/// The distances between the current clusters. A merged cluster keeps the higher index.
class ClusterDistances {
public:
    ClusterDistances(double* values, size_t n_rows, Linkage linkage)
        : values_(values), n_rows_(n_rows), linkage_(linkage), active_(n_rows), sizes_(n_rows, 1) {
        std::iota(active_.begin(), active_.end(), size_t{0});
    }

    [[nodiscard]] const std::vector<size_t>& active() const { return active_; }
    /// For a == b, it is some valid element, which may be prefetched.
    double& at(size_t a, size_t b) {
        const size_t low = std::min(a, b);
        return values_[std::max<size_t>((low * ((2 * n_rows_) - low - 3) / 2) + std::max(a, b), 1) -
                       1];
    }
    void remove(size_t cluster) {
        active_.erase(std::lower_bound(active_.begin(), active_.end(), cluster));
    }

    /// Calls `visit(other, distance)` for the other active clusters from `first` on, in order.
    template <class Visit>
    void for_each_distance(size_t cluster, size_t first, Visit visit) {
        const auto end = active_.end();
        auto other = std::lower_bound(active_.begin(), end, first);
        for (; other != end && *other < cluster; ++other) {
            // Each of these distances is in another row of the triangle, and so a cache miss.
            if (end - other > lookahead) __builtin_prefetch(&at(other[lookahead], cluster));
            visit(*other, at(*other, cluster));
        }
        if (other != end && *other == cluster) ++other;
        for (; other != end; ++other) visit(*other, at(cluster, *other));
    }

    /// Returns `cluster` and its nearest cluster from `first` on, the lowest on a tie.
    LinkedPair find_nearest(size_t cluster, size_t first) {
        LinkedPair nearest{cluster, cluster, HUGE_VAL};
        for_each_distance(cluster, first, [&](size_t other, double distance) {
            if (distance < nearest.distance || nearest.high == cluster)
                nearest = {cluster, other, distance};
        });
        return nearest;
    }

    void merge(const LinkedPair& pair) {
        remove(pair.low);
        size_t position = 0;
        for_each_distance(pair.high, 0, [&](size_t other, double& distance) {
            const size_t upcoming = active_[std::min(position++ + lookahead, active_.size() - 1)];
            __builtin_prefetch(&at(upcoming, pair.low));
            distance = update(pair, at(other, pair.low), distance, sizes_[other]);
        });
        sizes_[pair.high] += sizes_[pair.low];
    }

private:
    static constexpr int lookahead = 16;

    /// The Lance-Williams formula, for a cluster of `size` rows at distances `a` and `b`.
    [[nodiscard]] double update(const LinkedPair& pair, double a, double b, double size) const {
        const double n_a = sizes_[pair.low];
        const double n_b = sizes_[pair.high];
        const double c = pair.distance;
        const auto take_root = [](double square) { return std::sqrt(std::max(square, 0.0)); };
        switch (linkage_) {
            case Linkage::single: return std::min(a, b);
            case Linkage::complete: return std::max(a, b);
            case Linkage::average: return ((n_a * a) + (n_b * b)) / (n_a + n_b);
            case Linkage::weighted: return 0.5 * (a + b);
            case Linkage::median: return take_root((0.5 * ((a * a) + (b * b))) - (0.25 * c * c));
            case Linkage::centroid:
                return take_root(
                    ((n_a * a * a) + (n_b * b * b) - (n_a * n_b * c * c / (n_a + n_b))) /
                    (n_a + n_b));
            case Linkage::ward: break;
        }
        const double t = 1 / (n_a + n_b + size);
        return take_root(((size + n_a) * t * a * a) + ((size + n_b) * t * b * b) -
                         (size * t * c * c));
    }

    double* values_;
    size_t n_rows_;
    Linkage linkage_;
    std::vector<size_t> active_;  ///< In ascending order.
    std::vector<double> sizes_;
};

/// Prim's algorithm: single linkage merges along the edges of a minimum spanning tree.
std::vector<LinkedPair> build_spanning_tree(ClusterDistances& distances, ProgressMonitor& monitor) {
    std::vector<double> to_tree(distances.active().size(), HUGE_VAL);
    std::vector<LinkedPair> pairs;
    for (size_t row = 0; distances.active().size() > 1; row = pairs.back().high) {
        monitor.poll();
        distances.remove(row);
        LinkedPair edge{row, distances.active().front(), HUGE_VAL};
        distances.for_each_distance(row, 0, [&](size_t other, double distance) {
            to_tree[other] = std::min(to_tree[other], distance);
            if (to_tree[other] < edge.distance) edge = {row, other, to_tree[other]};
        });
        pairs.push_back(edge);
    }
    return pairs;
}

/// Follows a chain of nearest neighbors until two are mutual, and merges those.
std::vector<LinkedPair> merge_mutual_neighbors(ClusterDistances& distances,
                                               ProgressMonitor& monitor) {
    std::vector<LinkedPair> pairs;
    std::vector<size_t> chain;
    while (distances.active().size() > 1) {
        monitor.poll();
        if (chain.empty()) chain.push_back(distances.active().front());
        const size_t last = chain.back();
        const LinkedPair nearest = distances.find_nearest(last, 0);
        const size_t previous = chain.size() > 1 ? chain[chain.size() - 2] : last;
        if (previous == last || nearest.distance < distances.at(last, previous)) {
            chain.push_back(nearest.high);
            continue;
        }
        chain.resize(chain.size() - 2);
        pairs.push_back(
            {std::min(last, previous), std::max(last, previous), distances.at(last, previous)});
        distances.merge(pairs.back());
    }
    return pairs;
}

/// Merges the closest pair in each step, for the linkages in which a merge can reduce a distance.
std::vector<LinkedPair> merge_closest_pairs(ClusterDistances& distances, ProgressMonitor& monitor) {
    const std::vector<size_t>& active = distances.active();
    // For each cluster, a lower bound on its distance to the later ones. It is exact if it equals
    // the distance of the pair.
    std::vector<LinkedPair> bounds;
    for (const size_t row : active) {
        monitor.poll();
        bounds.push_back(distances.find_nearest(row, row));
    }
    const auto is_closer = [&](size_t a, size_t b) {
        return bounds[a].distance < bounds[b].distance;
    };
    std::vector<LinkedPair> pairs;
    while (active.size() > 1) {
        monitor.poll();
        const LinkedPair pair =
            bounds[*std::min_element(active.begin(), active.end() - 1, is_closer)];
        if (distances.at(pair.low, pair.high) > pair.distance) {
            bounds[pair.low] = distances.find_nearest(pair.low, pair.low);
            continue;
        }
        pairs.push_back(pair);
        distances.merge(pair);
        distances.for_each_distance(pair.high, 0, [&](size_t other, double distance) {
            LinkedPair& bound = bounds[other];
            if (bound.high == pair.low) bound.high = pair.high;
            if (other < pair.high && distance < bound.distance)
                bound = {other, pair.high, distance};
        });
        bounds[pair.high] = distances.find_nearest(pair.high, pair.high);
    }
    return pairs;
}

/// Replaces the rows that name the clusters of each pair by the numbers of those clusters.
std::vector<Merge> number_clusters(const std::vector<LinkedPair>& pairs, size_t n_rows) {
    std::vector<size_t> parents(n_rows + pairs.size());
    std::iota(parents.begin(), parents.end(), size_t{0});
    std::vector<double> sizes(parents.size(), 1);
    const auto find_root = [&](size_t node) {
        while (parents[node] != node) node = parents[node] = parents[parents[node]];
        return node;
    };
    std::vector<Merge> merges;
    for (const LinkedPair& pair : pairs) {
        const size_t a = find_root(pair.low);
        const size_t b = find_root(pair.high);
        const size_t merged = parents[a] = parents[b] = n_rows + merges.size();
        sizes[merged] = sizes[a] + sizes[b];
        merges.push_back({static_cast<double>(std::min(a, b)), static_cast<double>(std::max(a, b)),
                          pair.distance, sizes[merged]});
    }
    return merges;
}

}  // namespace

std::vector<Merge> compute_linkage(double* distances, size_t n_rows, Linkage linkage,
                                   const Context& context) {
    ClusterDistances clusters(distances, n_rows, linkage);
    ProgressMonitor& monitor = context.team.monitor();
    if (linkage == Linkage::centroid || linkage == Linkage::median)
        return number_clusters(merge_closest_pairs(clusters, monitor), n_rows);
    std::vector<LinkedPair> pairs = linkage == Linkage::single
                                        ? build_spanning_tree(clusters, monitor)
                                        : merge_mutual_neighbors(clusters, monitor);
    std::stable_sort(pairs.begin(), pairs.end(), [](const LinkedPair& a, const LinkedPair& b) {
        return a.distance < b.distance;
    });
    return number_clusters(pairs, n_rows);
}

}  // namespace fastkm
