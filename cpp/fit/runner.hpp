// The stages of one run: its start, its iterations and its refinement.
#pragma once

#include "data/subset.hpp"
#include "fit/backend.hpp"
#include "fit/coreset.hpp"
#include "fit/hierarchy.hpp"
#include "fit/integer_search.hpp"
#include "init/kmeans_plusplus.hpp"
#include "solvers/hartigan.hpp"
#include "solvers/local_search.hpp"
#include "solvers/refine.hpp"
#include "solvers/table_source.hpp"
#include "update/masked_sums.hpp"
#include "update/medians.hpp"

namespace fastkm {

/// Medians get half of the memory budget, and the assignment gets the other half.
inline Context split_budget(const Problem& problem, Context context) {
    if (problem.objective.center_kind == CenterKind::median) context.cache_bytes /= 2;
    return context;
}

inline std::unique_ptr<CenterAccumulator> make_accumulator(const Problem& problem,
                                                           const Label* labels, size_t n_clusters,
                                                           const Context& context) {
    const CenterKind kind = problem.objective.center_kind;
    if (kind == CenterKind::median)
        return make_cluster_medians(problem, labels, n_clusters, split_budget(problem, context));
    return make_cluster_sums(problem, kind, n_clusters, context);
}

/// Performs consecutive runs on one problem. Run i uses random stream i for its initial centers and
/// stream ~i for its search. The thorough search uses stream `n_init`.
class Runner {
public:
    Runner(const Problem& problem, const FitOptions& options, const Context& context)
        : problem_(problem),
          options_(options),
          context_(context),
          backend_(make_backend(problem, options.n_clusters,
                                options.max_iter > 0 ? Passes::many : Passes::one,
                                split_budget(problem, context))) {}

    LabeledSolution run(size_t index) {
        if (!has_brief_search(options_)) return solve(make_initial_centers(index), options_);
        if (index > 0) backend_->release_cache();  // The grid takes its memory.
        if (auto start =
                try_integer_search(problem_, options_, Random(options_.seed, index), context_))
            return solve_searched_start(std::move(*start), options_);
        return search_and_solve(
            [index](Runner& runner) { return runner.make_initial_centers(index); },
            SearchEffort::brief, Random(options_.seed, ~index));
    }

    /// Returns a solution that is likely to have a lower inertia than `centers`.
    LabeledSolution refine(Centers centers) {
        return search_and_solve([&](Runner& /*runner*/) { return std::move(centers); },
                                SearchEffort::thorough, Random(options_.seed, options_.n_init));
    }

    Centers make_initial_centers(size_t run) {
        if (options_.init == Init::given)
            return Centers(options_.initial_centers[run], problem_.objective.normalizes_rows);
        const size_t k = options_.n_clusters;
        const Random random(options_.seed, run);
        if (options_.init == Init::hierarchical) return make_hierarchical_start(random);
        if (options_.init == Init::random)
            return {problem_, select_random_rows(problem_, k, random, context_)};
        const auto filter = backend_->make_filter(options_.n_local_trials, false);
        return {problem_, run_kmeans_plusplus(problem_, *filter, k, random, context_)};
    }

    LabeledSolution solve(Centers centers, const SolverOptions& options) {
        switch (options_.algorithm) {
            case Algorithm::lloyd: return solve_lloyd(std::move(centers), options);
            case Algorithm::hartigan: return solve_hartigan(std::move(centers));
            case Algorithm::hierarchical:
            case Algorithm::optimal: break;  // These have no iterations over all rows.
        }
        throw std::invalid_argument("options.algorithm is not an iterative algorithm");
    }

private:
    /// Receives the runner of the rows that are searched: all rows, or a coreset.
    using MakeCenters = std::function<Centers(Runner&)>;

    class ExactSpace final : public SearchSpace {
    public:
        explicit ExactSpace(Runner& runner)
            : SearchSpace(runner.problem_.objective, runner.problem_.units.scale),
              runner_(runner) {}

        LabeledSolution solve(Centers centers, const SolverOptions& options) override {
            return runner_.solve_lloyd(std::move(centers), options);
        }
        Buffer<double> compute_costs(const LabeledSolution& fit) override {
            return compute_assigned_costs(runner_.problem_.matrix, objective, fit.solution.centers,
                                          fit.labels.data(), scale, runner_.context_);
        }
        void copy_rows(const std::vector<size_t>& rows, double* out, size_t stride) const override {
            runner_.problem_.matrix.copy_rows(rows, out, stride);
        }
        [[nodiscard]] Weights get_weights() const override { return runner_.problem_.weights; }

    private:
        Runner& runner_;
    };

    [[nodiscard]] bool can_search_locally() const {
        return supports_local_search(options_, problem_.matrix.is_sparse()) &&
               !problem_.has_missing();
    }

    Centers make_hierarchical_start(Random random) {
        backend_->release_cache();
        FitOptions options = options_;
        options.seed = random.uniform_int(UINT64_MAX);
        Solution start =
            fit_hierarchy(problem_.matrix, problem_.weights.unscaled(), options, context_);
        if (start.stop != StopReason::hierarchy_complete || !can_search_locally())
            return std::move(start.centers);
        return run_local_search(problem_, std::move(start.centers), SearchEffort::brief, random,
                                context_);
    }

    LabeledSolution solve_lloyd(Centers centers, const SolverOptions& options) {
        Buffer<Label> labels(problem_.matrix.n_rows());
        const size_t k = centers.count();
        const auto assigner = backend_->make_assigner(k);
        const auto source = make_table_source(problem_, *assigner, labels.data(), context_);
        const auto accumulator = make_accumulator(problem_, labels.data(), k, context_);
        Solution solution = run_lloyd(*source, *accumulator, std::move(centers),
                                      problem_.units.scale, options, context_);
        backend_->finish_run();
        return {std::move(solution), std::move(labels)};
    }

    LabeledSolution solve_hartigan(Centers centers) {
        auto [means, n_passes, converged] =
            run_hartigan(problem_, std::move(centers), options_.max_iter, context_);
        // Lloyd's algorithm moves no row of a converged result: it rounds the means and sums costs.
        SolverOptions options = options_;
        options.tol = options.min_kept_gain = 0;
        if (!converged) options.max_iter = 1;
        LabeledSolution result = solve_lloyd(std::move(means), options);
        result.solution.n_iter = n_passes;
        if (!converged) result.solution.stop = StopReason::max_iter;
        return result;
    }

    LabeledSolution solve_searched_start(SearchedStart start, SolverOptions options) {
        if (start.is_converged || start.is_separated) backend_->expect_few_passes();
        if (start.is_converged) {
            options.min_kept_gain = options.tol;
        } else if (start.inertia > 0) {
            // The test of the centers' shifts would spend most of the time on negligible gains.
            options.min_gain = std::exchange(options.tol, 0) * start.inertia;
        }
        return solve(std::move(start.centers), options);
    }

    LabeledSolution search_and_solve(const MakeCenters& make_centers, SearchEffort effort,
                                     Random random) {
        const size_t k = options_.n_clusters;
        SolverOptions options = options_;
        options.min_kept_gain = std::min(options.min_kept_gain, options.tol);
        if (k >= large_n_clusters && can_search_locally()) {
            Centers centers = make_centers(*this);
            backend_->release_cache();
            return solve(run_local_search(problem_, std::move(centers), effort, random, context_),
                         options);
        }
        const size_t n_rows = count_positive_rows(problem_.matrix, problem_.weights.unscaled());
        const size_t size = compute_coreset_size(n_rows, k, effort);
        const SplitSchedule schedule(effort, k, problem_.matrix.n_columns(),
                                     size > 0 ? size : n_rows, n_rows);
        if (size == 0) return solve(search(make_centers(*this), schedule, random).centers, options);

        backend_->release_cache();
        auto [centers, inertia] = search_coreset(make_centers, size, schedule, random);
        if (effort == SearchEffort::brief)
            return solve_searched_start({std::move(centers), false, false, inertia}, options);
        return solve(std::move(centers), options);
    }

    /// Returns the centers, and an estimate of their inertia in the units of `problem_`.
    std::pair<Centers, double> search_coreset(const MakeCenters& make_centers, size_t size,
                                              const SplitSchedule& schedule, Random& random) {
        const auto [matrix, weights] = draw_coreset(problem_, options_, size, random, context_);
        const Problem sample({*matrix, weights.data(), context_}, problem_.objective);
        Context context = context_.limit_threads(matrix->cycles_per_pass(options_.n_clusters));
        context.cache_bytes /= 2;  // The coreset may use the remainder.
        Runner runner(sample, options_, context);
        Solution solution = runner.search(make_centers(runner), schedule, random);
        const int exponent = problem_.objective.degree *
                             (std::ilogb(problem_.units.scale) - std::ilogb(sample.units.scale));
        return {std::move(solution.centers),
                std::ldexp(solution.inertia, exponent - std::ilogb(sample.units.weight_scale))};
    }

    Solution search(Centers centers, const SplitSchedule& schedule, Random& random) {
        ExactSpace space(*this);
        return refine_centers(space, std::move(centers), options_, schedule, random, context_);
    }

    const Problem& problem_;
    const FitOptions& options_;
    Context context_;
    std::unique_ptr<Backend> backend_;
};

}  // namespace fastkm
