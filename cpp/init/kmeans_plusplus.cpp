#include "init/kmeans_plusplus.hpp"

namespace fastkm {
namespace {

/// Appends rows sampled by weight, and not yet in `selected`, until it has `count` rows.
void sample_by_weight(std::vector<size_t>& selected, size_t count, const Dataset& data,
                      Random& random, const ThreadTeam& team) {
    if (selected.size() == count) return;
    const Matrix& matrix = data.matrix;
    WeightedSampler sampler(matrix, 1, team);
    for_each_block(matrix, team, [&](const RowBlock& block, size_t /*thread*/) {
        sampler.fill(block, [weights = data.weights](size_t row) { return weights[row]; });
    });
    const auto exclude_row = [&](size_t row) {
        sampler.decrease_mass(matrix.block(row / matrix.block_rows()), row, 0);
    };
    std::for_each(selected.begin(), selected.end(), exclude_row);
    while (selected.size() < count) {
        team.monitor().poll();
        const std::vector<size_t> sample = sampler.draw(1, random);
        selected.push_back(sample.empty() ? selected.front() : sample.front());
        exclude_row(selected.back());
    }
}

double compute_max_cost(const Dataset& data) {
    const double range = data.ranges.max_range() * data.units.scale;
    return std::max(range, range * range) * static_cast<double>(data.matrix.n_columns());
}

/// A row's mass is its weight times its reference cost at the nearest center. The best candidate
/// is the one that most decreases the sampler's total fixed-point mass.
class GreedySelector {
public:
    GreedySelector(const Problem& problem, CandidateFilter& filter, size_t first_center,
                   const Context& context)
        : data_(problem),
          matrix_(problem.matrix),
          weights_(problem.weights),
          filter_(filter),
          team_(context.team),
          sampler_(matrix_, compute_max_cost(problem), team_),
          workers_(team_, [] { return Worker(); }) {
        const Centers center(problem, {first_center});
        const auto row_costs =
            make_row_costs(matrix_, problem.objective, center, problem.units.scale, context);
        for_each_block(matrix_, team_, [&](const RowBlock& block, size_t thread) {
            double* costs = workers_[thread].costs.data();
            row_costs->compute_assigned(block, nullptr, thread, costs);
            sampler_.fill(block, [&, weights = weights_](size_t row) {
                if (weights[row] == 0) costs[row - block.first] = 0;  // It may be infinite.
                return weights[row] * costs[row - block.first];
            });
            filter_.set_costs(block, costs, thread);
        });
    }

    /// Appends a row to `selected`. Returns false instead if every row equals a center.
    bool add_center(std::vector<size_t>& selected, size_t count, Random& random) {
        const std::vector<size_t> rows = sampler_.draw(filter_.n_trials(), random);
        if (rows.empty()) return false;
        const Centers candidates(data_, rows);
        const auto row_costs = filter_.estimate_gains(candidates, sampler_);
        const Ranking ranking = filter_.rank_candidates(sampler_.mass_resolution());
        const size_t best = find_best(ranking, *row_costs);
        selected.push_back(rows[best]);
        if (selected.size() == count) return true;

        const bool is_cached = ranking.size() > 1 && best == ranking.front().index;
        update_masses(*row_costs, best, is_cached ? CacheMode::read : CacheMode::bypass);
        size_t n_false_positives = 0;
        workers_.for_each([&](Worker& worker) {
            n_false_positives +=
                std::exchange(worker.n_computed, 0) - std::exchange(worker.n_moved, 0);
        });
        filter_.adapt_precision(n_false_positives,
                                static_cast<double>(count) / static_cast<double>(selected.size()));
        return true;
    }

private:
    using Ranking = std::vector<CandidateFilter::Candidate>;
    enum class CacheMode : std::uint8_t { bypass, write, read };

    struct Worker {
        std::uint64_t gain = 0;
        size_t n_computed = 0;
        size_t n_moved = 0;
        std::array<Offset, list_capacity> offsets;
        std::array<double, max_block_rows> costs;
    };

    /// Returns the lowest index on a tie. Each exact gain may rule out the later candidates.
    size_t find_best(const Ranking& ranking, RowCosts& row_costs) {
        const size_t top_candidate = ranking.front().index;
        if (ranking.size() == 1) return top_candidate;
        cached_costs_.ensure_size(matrix_.n_rows());
        size_t best = top_candidate;
        std::uint64_t best_gain = 0;
        for (const auto& [candidate, max_gain] : ranking) {
            const double best_mass = static_cast<double>(best_gain) * sampler_.mass_resolution();
            if (max_gain < filter_.to_filter_units(best_mass)) break;
            const auto mode = candidate == top_candidate ? CacheMode::write : CacheMode::bypass;
            const std::uint64_t gain = compute_gain(row_costs, candidate, mode);
            if (gain > best_gain || (gain == best_gain && candidate < best)) {
                best_gain = gain;
                best = candidate;
            }
        }
        return best;
    }

    std::uint64_t compute_gain(RowCosts& row_costs, size_t candidate, CacheMode mode) {
        const auto add_gains = [&, weights = weights_](Worker& worker, const RowBlock& block,
                                                       const double* costs, size_t count) {
            for (size_t i = 0; i < count; ++i) {
                const size_t row = block.first + static_cast<size_t>(worker.offsets[i]);
                const double mass = weights[row] * costs[i];
                if (mass < sampler_.mass(row)) worker.gain += sampler_.compute_decrease(row, mass);
            }
        };
        visit_flagged_rows(row_costs, candidate, mode, add_gains);
        std::uint64_t gain = 0;
        workers_.for_each([&](Worker& worker) { gain += std::exchange(worker.gain, 0); });
        return gain;
    }

    void update_masses(RowCosts& row_costs, size_t center, CacheMode mode) {
        const auto update_block = [&, weights = weights_](Worker& worker, const RowBlock& block,
                                                          double* costs, size_t count) {
            size_t n_moved = 0;
            for (size_t i = 0; i < count; ++i) {
                const size_t row = block.first + static_cast<size_t>(worker.offsets[i]);
                const double mass = weights[row] * costs[i];
                if (!(mass < sampler_.mass(row))) continue;
                sampler_.decrease_mass(block, row, mass);
                worker.offsets[n_moved] = worker.offsets[i];
                costs[n_moved++] = costs[i];
            }
            filter_.update_costs(block.first, worker.offsets.data(), costs, n_moved);
            worker.n_moved += n_moved;
        };
        visit_flagged_rows(row_costs, center, mode, update_block);
    }

    /// Calls `visit(worker, block, costs, count)` with the flagged rows in `worker.offsets`.
    template <class Visit>
    void visit_flagged_rows(RowCosts& row_costs, size_t candidate, CacheMode mode, Visit visit) {
        for_each_block(matrix_, team_, [&](const RowBlock& block, size_t thread) {
            Worker& worker = workers_[thread];
            Offset* offsets = worker.offsets.data();
            const size_t count = filter_.list_flagged_rows(block, candidate, offsets);
            for (size_t i = 0; i < count; ++i)
                sampler_.prefetch(block.first + static_cast<size_t>(offsets[i]));
            double* costs =
                mode == CacheMode::bypass ? worker.costs.data() : &cached_costs_[block.first];
            if (mode != CacheMode::read) {
                row_costs.compute_at_center(block.first, offsets, count, candidate, thread, costs);
                worker.n_computed += count;
            }
            visit(worker, block, costs, count);
        });
    }

    const Dataset& data_;
    const Matrix& matrix_;
    Weights weights_;
    CandidateFilter& filter_;
    ThreadTeam team_;
    WeightedSampler sampler_;
    Buffer<double> cached_costs_;  ///< Of each block's flagged rows at the top candidate.
    PerThread<Worker> workers_;
};

}  // namespace

std::vector<size_t> select_random_rows(const Dataset& data, size_t count, Random random,
                                       const Context& context) {
    std::vector<size_t> selected;
    sample_by_weight(selected, count, data, random, context.team);
    return selected;
}

std::vector<size_t> run_kmeans_plusplus(const Problem& problem, CandidateFilter& filter,
                                        size_t count, Random random, const Context& context) {
    std::vector<size_t> selected;
    if (problem.weights.has_values()) {
        sample_by_weight(selected, 1, problem, random, context.team);
    } else {  // Equals `sample_by_weight`, without a pass over the rows.
        selected.push_back(random.uniform_int(problem.matrix.n_rows()));
    }
    if (count > 1) {
        GreedySelector selector(problem, filter, selected.front(), context);
        while (selected.size() < count && selector.add_center(selected, count, random))
            context.team.monitor().set_progress({"seeding", selected.size(), count});
    }
    sample_by_weight(selected, count, problem, random, context.team);
    return selected;
}

}  // namespace fastkm
