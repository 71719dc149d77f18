// Moves centers from clusters that are cheap to remove to clusters that gain most from a split.
#pragma once

#include "data/subset.hpp"
#include "solvers/bisection.hpp"
#include "solvers/candidate_partition.hpp"

namespace fastkm {

/// One round of relocations. The partition's rows must have been visited since the last round.
class Relocator {
public:
    /// `random` selects the rows that estimate each split.
    Relocator(CandidatePartition& partition, const Problem& problem, Random& random,
              const Context& context)
        : partition_(partition),
          problem_(problem),
          context_(context),
          members_(group_rows(problem.matrix.n_rows(), partition.n_clusters(),
                              [&](size_t row) { return partition.candidates(row)[0]; })),
          clusters_(members_.size()),
          max_noise_cost_(max_noise_ratio * partition.sum_costs() /
                          static_cast<double>(problem.matrix.n_rows())) {
        const std::uint64_t seed = random.uniform_int(UINT64_MAX);
        const auto& matrix = require_dense(problem.matrix, "the local search");
        PerThread<Bisector> bisectors(context.team,
                                      [&] { return Bisector(matrix, problem.weights); });
        context.team.parallel_for(clusters_.size(), [&](size_t cluster, size_t thread) {
            evaluate_cluster(cluster, bisectors[thread], Random(seed, cluster));
        });
    }

    /// Relocates at most `max_count` centers, and returns the estimated decrease in the inertia.
    double relocate(size_t max_count) && {
        const std::vector<size_t> removed = select_pairs(max_count);
        context_.team.parallel_for(removed.size(), [&](size_t i, size_t thread) {
            for (const size_t row : members_[removed[i]]) partition_.move_to_second(row, thread);
        });
        for_each_block(problem_.matrix, context_.team,
                       [&](const RowBlock& block, size_t /*thread*/) {
                           for (size_t i = 0; i < block.count; ++i)
                               update_candidates(block.first + i);
                       });
        context_.team.parallel_for(clusters_.size(), [&](size_t cluster, size_t thread) {
            if (clusters_[cluster].role != Role::split) return;
            for (const size_t row : clusters_[cluster].side) partition_.move_to_second(row, thread);
        });
        partition_.update_means();
        return net_gain_;
    }

private:
    /// A split is estimated from at most this many rows, and this many values.
    static constexpr size_t max_split_rows = 256;
    static constexpr size_t max_split_values = size_t{1} << 18U;
    /// The estimates ignore that the neighbors adapt, which lowers the cost and raises the gain.
    static constexpr double gain_factor = 2;
    /// A center lowers the cost of its own rows by about that of one row even if they are noise,
    /// and raises the cost of new rows. So gains and removal costs are discounted by this many
    /// rows.
    static constexpr double overfit_rows = 1;
    /// A row counts as noise only up to this multiple of the mean cost. Otherwise a few distant
    /// rows that share a center would never be separated.
    static constexpr double max_noise_ratio = 16;

    enum class Role : std::uint8_t { none, removed, recipient, split };

    struct Cluster {
        double removal_cost = 0;
        double split_gain = 0;
        std::vector<size_t> side;  ///< The rows that a split gives to the new center.
        Role role = Role::none;
        Label twin = unassigned;  ///< The removed cluster whose center a split uses.
    };

    /// The gain that a center would have on noise, if estimated from `n_sampled` of `n_rows` rows.
    [[nodiscard]] double estimate_overfit(double total_cost, size_t n_rows,
                                          size_t n_sampled) const {
        const double noise_cost =
            std::min(total_cost, max_noise_cost_ * static_cast<double>(n_rows));
        return overfit_rows * noise_cost / static_cast<double>(n_sampled - 1);
    }

    void evaluate_cluster(size_t index, Bisector& bisector, Random random) {
        Cluster& cluster = clusters_[index];
        const std::vector<size_t>& rows = members_[index];
        double total_cost = 0;
        double max_cost = 0;
        for (const size_t row : rows) {
            const auto [cost, margin] = partition_.row_state(row);
            total_cost += cost;
            cluster.removal_cost += margin;
            max_cost = std::max(max_cost, cost / problem_.weights[row]);
        }
        if (rows.size() < 2) return;
        cluster.removal_cost -= estimate_overfit(total_cost, rows.size(), rows.size());

        const size_t max_rows =
            std::clamp<size_t>(max_split_values / problem_.matrix.n_columns(), 2, max_split_rows);
        std::vector<size_t> sample =
            draw_stratified_sample(rows.size(), std::min(rows.size(), max_rows), random);
        for (size_t& row : sample) row = rows[row];
        const double radius = std::sqrt(max_cost) / problem_.units.scale;
        auto [gain_ratio, side] = bisector.bisect(sample, partition_.means()[index], radius,
                                                  random.uniform_int(sample.size()));
        if (side.empty()) return;
        cluster.split_gain =
            (total_cost * gain_ratio) - estimate_overfit(total_cost, rows.size(), sample.size());
        cluster.side = std::move(side);
    }

    template <class GetKey>
    [[nodiscard]] std::vector<size_t> sort_clusters(GetKey get_key) const {
        std::vector<size_t> order(clusters_.size());
        std::iota(order.begin(), order.end(), 0);
        std::stable_sort(order.begin(), order.end(), [&](size_t a, size_t b) {
            return get_key(clusters_[a]) < get_key(clusters_[b]);
        });
        return order;
    }

    /// Marks the cluster as removed, unless its removal cost assumes that another one stays which
    /// is already removed, or the reverse.
    bool try_remove(size_t cluster) {
        const std::vector<size_t>& rows = members_[cluster];
        const auto get_role = [&](size_t row) -> Role& {
            return get_cluster(partition_.candidates(row)[1]).role;
        };
        const auto has_lost_second = [&](size_t row) { return get_role(row) == Role::removed; };
        if (clusters_[cluster].role != Role::none ||
            std::any_of(rows.begin(), rows.end(), has_lost_second))
            return false;
        clusters_[cluster].role = Role::removed;
        for (const size_t row : rows) {
            if (get_role(row) == Role::none) get_role(row) = Role::recipient;
        }
        return true;
    }

    /// Pairs the lowest removal costs with the highest gains, and returns the removed clusters.
    std::vector<size_t> select_pairs(size_t max_pairs) {
        const auto by_gain = sort_clusters([](const Cluster& c) { return -c.split_gain; });
        const auto can_split = [&](size_t c) {
            return clusters_[c].role != Role::removed && !clusters_[c].side.empty();
        };
        std::vector<size_t> removed;
        auto next = by_gain.begin();
        for (const size_t cluster :
             sort_clusters([](const Cluster& c) { return c.removal_cost; })) {
            next = std::find_if(next, by_gain.end(), can_split);
            if (next == by_gain.end() || removed.size() == max_pairs) break;
            Cluster& target = clusters_[*next];
            const double cost = clusters_[cluster].removal_cost;
            if (cost >= target.split_gain + ((gain_factor - 1) * std::max(target.split_gain, 0.0)))
                break;
            if (cluster == *next || !try_remove(cluster)) continue;
            target.role = Role::split;
            target.twin = static_cast<Label>(cluster);
            net_gain_ += std::max(target.split_gain - cost, 0.0);
            removed.push_back(cluster);
            ++next;
        }
        return removed;
    }

    /// Lists each split cluster's twin right after it. Removed clusters fill what remains.
    void update_candidates(size_t row) {
        Label* list = partition_.candidates(row);
        const size_t size = partition_.n_candidates();
        std::array<Label, 2 * CandidatePartition::max_candidates> updated{};
        Label* end = updated.data();
        for (size_t i = 0; i < size; ++i) {
            const Cluster& cluster = get_cluster(list[i]);
            if (cluster.role != Role::removed) *end++ = list[i];
            if (cluster.role == Role::split) *end++ = cluster.twin;
        }
        for (size_t i = 0; end < updated.data() + size; ++i) {
            if (std::find(updated.data(), end, list[i]) == end) *end++ = list[i];
        }
        std::copy_n(updated.begin(), size, list);
    }

    Cluster& get_cluster(Label label) { return clusters_[static_cast<size_t>(label)]; }

    CandidatePartition& partition_;
    const Problem& problem_;
    Context context_;
    std::vector<std::vector<size_t>> members_;
    std::vector<Cluster> clusters_;
    double max_noise_cost_;  ///< For one row.
    double net_gain_ = 0;
};

}  // namespace fastkm
