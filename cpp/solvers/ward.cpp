#include "solvers/ward.hpp"

namespace fastkm {
namespace {

/// The cost of a merge, and the other cluster.
using MergePartner = std::pair<double, size_t>;
constexpr MergePartner no_partner{std::numeric_limits<double>::infinity(), SIZE_MAX};

/// Stores the clusters in transposed blocks, so that the compiler vectorizes across clusters.
class WardClusters {
public:
    WardClusters(const Solution& solution, double scale)
        : count_(solution.centers.count()),
          n_columns_(solution.centers.n_columns()),
          scale_(scale),
          values_(round_up_to(count_, block_size) * (n_columns_ + 1)) {
        for (size_t index = count_; index < round_up_to(count_, block_size); ++index) remove(index);
        for (size_t c = 0; c < count_; ++c) {
            for (size_t j = 0; j < n_columns_; ++j) at(c, j) = solution.centers[c][j];
            at(c, n_columns_) = solution.weights[c];
        }
    }

    [[nodiscard]] bool is_removed(size_t cluster) const { return std::isnan(weight(cluster)); }
    void copy_center(size_t cluster, double* out) const {
        for (size_t j = 0; j < n_columns_; ++j) out[j] = at(cluster, j);
    }

    /// Searches the clusters with higher indices.
    [[nodiscard]] MergePartner find_partner(size_t cluster) const {
        MergePartner best = no_partner;
        const double cluster_weight = weight(cluster);
        const double* center = &values_[get_index(cluster, 0)];
        for (size_t first = (cluster + 1) / block_size * block_size; first < count_;
             first += block_size) {
            const double* line = &values_[get_index(first, 0)];
            std::array<Pair, block_size / 2> costs{};
            for (size_t j = 0; j < n_columns_; ++j, line += block_size) {
                for (size_t i = 0; i < costs.size(); ++i) {
                    const Pair delta = (load_pair(line, i) - center[j * block_size]) * scale_;
                    costs[i] += delta * delta;
                }
            }
            for (size_t i = 0; i < costs.size(); ++i)
                costs[i] *= cluster_weight * compute_fraction(load_pair(line, i), cluster_weight);
            for (size_t i = 0; i < block_size; ++i) {  // The cost of a removed cluster is NaN.
                const double cost = costs[i / 2][i % 2];
                if (cost < best.first && first + i > cluster) best = {cost, first + i};
            }
        }
        return best;
    }

    void merge(size_t target, size_t source) {
        const double fraction = compute_fraction(weight(source), weight(target));
        for (size_t j = 0; j < n_columns_; ++j)
            at(target, j) += fraction * (at(source, j) - at(target, j));
        at(target, n_columns_) += weight(source);
        remove(source);
    }

private:
    using Pair = double __attribute__((vector_size(2 * sizeof(double))));
    static constexpr size_t block_size = 8;

    static Pair load_pair(const double* line, size_t index) {
        return Pair{line[2 * index], line[(2 * index) + 1]};
    }
    /// It is 0 if both weights are.
    template <class Value>
    static Value compute_fraction(Value weight, double other_weight) {
        return weight / (weight + (other_weight + std::numeric_limits<double>::min()));
    }

    /// A block has one line for each column, and then one for the weights.
    [[nodiscard]] size_t get_index(size_t cluster, size_t line) const {
        return (((cluster / block_size * (n_columns_ + 1)) + line) * block_size) +
               (cluster % block_size);
    }
    double& at(size_t cluster, size_t line) { return values_[get_index(cluster, line)]; }
    [[nodiscard]] double at(size_t cluster, size_t line) const {
        return values_[get_index(cluster, line)];
    }
    [[nodiscard]] double weight(size_t cluster) const { return at(cluster, n_columns_); }
    void remove(size_t cluster) {
        at(cluster, n_columns_) = std::numeric_limits<double>::quiet_NaN();
    }

    size_t count_;
    size_t n_columns_;
    double scale_;
    std::vector<double> values_;
};

}  // namespace

Centers merge_clusters(const Solution& solution, size_t count, double scale,
                       const ThreadTeam& team) {
    constexpr size_t task_size = 16;
    const size_t k = solution.centers.count();
    const size_t n_columns = solution.centers.n_columns();
    WardClusters clusters(solution, scale);
    std::vector<MergePartner> partners(k);
    team.limit_threads(static_cast<double>(k * k * n_columns) / 4)
        .parallel_for(ceil_div(k, task_size), [&](size_t task, size_t /*thread*/) {
            for (size_t c = task * task_size; c < std::min(k, (task + 1) * task_size); ++c)
                partners[c] = clusters.find_partner(c);
        });
    for (size_t n_active = k; n_active > count; --n_active) {
        const auto cheapest = std::min_element(partners.begin(), partners.end());
        const auto target = static_cast<size_t>(cheapest - partners.begin());
        const size_t source = cheapest->second;
        clusters.merge(target, source);
        partners[source] = no_partner;
        // Ward's linkage is reducible, so the other partners stay valid.
        for (size_t c = 0; c < source && n_active > count + 1; ++c) {
            if (partners[c].second == target || partners[c].second == source)
                partners[c] = clusters.find_partner(c);
        }
    }
    Centers result(count, n_columns);
    for (size_t cluster = 0, last = k; cluster < count; ++cluster) {
        size_t source = cluster;
        while (clusters.is_removed(source)) source = --last;
        clusters.copy_center(source, result[cluster]);
    }
    return result;
}

bool has_merge_below(const Solution& solution, double limit, double scale) {
    const WardClusters clusters(solution, scale);
    for (size_t c = 0; c < solution.centers.count(); ++c) {
        if (clusters.find_partner(c).first < limit) return true;
    }
    return false;
}

}  // namespace fastkm
