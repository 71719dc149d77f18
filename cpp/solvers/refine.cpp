#include "solvers/refine.hpp"

#include "solvers/ward.hpp"

namespace fastkm {
namespace {

// These values affect the result.
// Trials stop early, because an improvement is evident long before convergence.
constexpr size_t initial_iterations = 3;
constexpr size_t iterations_after_split = 4;
constexpr size_t iterations_after_merge = 30;
/// A new center's distance from its parent, relative to that of the row that it moves toward.
constexpr double min_split_fraction = 0.2;
/// In uniform data of one or two columns, a merge costs 8 times as much as a split gains.
constexpr double min_merge_cost_ratio = 16;

/// Returns one row of each of `clusters`, drawn in proportion to its weighted cost.
std::vector<size_t> draw_rows(const SearchSpace& space, const LabeledSolution& fit,
                              const Buffer<double>& costs, const std::vector<size_t>& clusters,
                              Random& random) {
    const size_t k = fit.solution.centers.count();
    std::vector<double> remaining(k, -1);
    for (const size_t c : clusters) remaining[c] = fit.solution.within[c] * random.uniform();
    std::vector<size_t> selected(k);
    const Weights weights = space.get_weights();
    for (size_t row = 0; row < costs.size(); ++row) {
        const auto c = static_cast<size_t>(fit.labels[row]);
        if (weights[row] == 0) continue;
        // A branch would be unpredictable.
        selected[c] = std::max(selected[c], row * static_cast<size_t>(remaining[c] >= 0));
        remaining[c] -= weights[row] * costs[row];
    }
    std::vector<size_t> rows(clusters.size());
    for (size_t i = 0; i < rows.size(); ++i) rows[i] = selected[clusters[i]];
    return rows;
}

/// Adds a center to each of `count` clusters with high costs, in the direction of one of its rows.
Centers split_clusters(const SearchSpace& space, const LabeledSolution& fit,
                       const Buffer<double>& costs, size_t count, Random& random) {
    const Solution& solution = fit.solution;
    const size_t k = solution.centers.count();
    // The random factor keeps an attempt from repeating the previous one.
    std::vector<std::pair<double, size_t>> ranking(k);
    for (size_t c = 0; c < k; ++c) ranking[c] = {-solution.within[c] * random.uniform(), c};
    std::partial_sort(ranking.data(), ranking.data() + count, ranking.data() + k);
    std::vector<size_t> parents(count);
    for (size_t i = 0; i < count; ++i) parents[i] = ranking[i].second;
    const std::vector<size_t> rows = draw_rows(space, fit, costs, parents, random);

    Centers centers = solution.centers.copy(count);
    space.copy_rows(rows, centers[k], centers.stride());
    for (size_t i = 0; i < count; ++i) {
        const size_t parent = parents[i];
        // A center at an outlier separates it. A center at a typical row would, in many columns,
        // receive no other row, so it stays near the parent.
        const double mean_cost = solution.within[parent] / solution.weights[parent];
        const double cost = costs[rows[i]];
        const double ratio = cost > mean_cost ? space.objective.to_distance(mean_cost / cost) : 1;
        const double fraction = std::max(1 - ratio, min_split_fraction);
        double* center = centers[k + i];
        for (size_t j = 0; j < centers.n_columns(); ++j) {
            const double offset = std::isnan(center[j]) ? 0 : center[j] - centers[parent][j];
            center[j] = centers[parent][j] + (fraction * offset);
        }
        if (space.objective.normalizes_rows) normalize_row(center, centers.n_columns());
    }
    return centers;
}

/// Whether every merge costs so much more than a split gains that further rounds would fail.
bool is_well_separated(const Solution& solution, double split_gain, const SearchSpace& space) {
    if (space.objective.degree != 2) return false;  // Ward's criterion is a sum of squares.
    const double max_within = *std::max_element(solution.within.begin(), solution.within.end());
    return !has_merge_below(solution, std::max(max_within, min_merge_cost_ratio * split_gain),
                            space.scale);
}

}  // namespace

SplitSchedule::SplitSchedule(SearchEffort effort, size_t n_clusters, size_t n_columns,
                             size_t n_searched_rows, size_t n_rows, size_t speedup)
    : max_rounds(effort == SearchEffort::brief ? 24 : 100),
      min_gain(effort == SearchEffort::brief ? 1e-3 : 2e-4),
      min_improvement(effort == SearchEffort::brief ? 2e-3 : 3e-4),
      n_first_splits(2 + (n_clusters * 3 / 10)),
      n_splits(1 + static_cast<size_t>(std::sqrt(n_clusters))) {
    // A round is cheap in absolute terms on a small table, and relative to the fit on a coreset.
    const size_t n_affordable =
        std::max(speedup * 24'000 / n_searched_rows / n_columns, n_rows / n_searched_rows / 16);
    failures_per_decay = std::clamp<size_t>(n_affordable, effort == SearchEffort::brief ? 1 : 3, 3);
}

Solution refine_centers(SearchSpace& space, Centers centers, const SolverOptions& options,
                        const SplitSchedule& schedule, Random& random, const Context& context) {
    const size_t k = centers.count();
    SolverOptions trial_options = options;
    trial_options.tol = trial_options.min_kept_gain = 0;
    const auto run_trial = [&](Centers initial_centers, size_t max_iter) {
        trial_options.max_iter = std::min(options.max_iter, max_iter);
        return space.solve(std::move(initial_centers), trial_options);
    };
    LabeledSolution best = run_trial(std::move(centers), initial_iterations);
    Buffer<double> costs;
    size_t n_splits = schedule.n_first_splits;
    size_t n_failures = 0;
    for (size_t round = 0;
         round < schedule.max_rounds && n_splits > 0 && space.can_improve(best.solution); ++round) {
        const double inertia = best.solution.inertia;
        if (costs.size() == 0) costs = space.compute_costs(best);
        const size_t count = std::min(k, n_splits);
        trial_options.min_gain = schedule.min_gain * inertia;
        trial_options.ends_with_update = true;
        const Solution split =
            run_trial(split_clusters(space, best, costs, count, random), iterations_after_split)
                .solution;
        trial_options.ends_with_update = false;
        Centers merged = merge_clusters(split, k, space.scale, context.team);
        for (size_t c = 0; c < k && space.objective.normalizes_rows; ++c)
            normalize_row(merged[c], merged.n_columns());
        LabeledSolution trial = run_trial(std::move(merged), iterations_after_merge);
        const bool has_failed = trial.solution.inertia >= inertia * (1 - schedule.min_improvement);
        if (round == 0) n_splits = schedule.n_splits;
        if (has_failed && ++n_failures % schedule.failures_per_decay == 0) n_splits /= 2;
        if (trial.solution.inertia < inertia) {
            best = std::move(trial);
            costs = {};
        }
        // A solver may leave the inertia at 0 after `ends_with_update`.
        const double split_gain = (inertia - split.inertia) / static_cast<double>(count);
        if (has_failed && split.inertia > 0 && is_well_separated(best.solution, split_gain, space))
            break;
    }
    return std::move(best.solution);
}

}  // namespace fastkm
