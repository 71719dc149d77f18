#include "fit/fit.hpp"

#include <mutex>

#include "assignment/tuning.hpp"
#include "data/subset.hpp"
#include "fit/one_column.hpp"
#include "fit/runner.hpp"
#include "fit/size_limits.hpp"

namespace fastkm {
namespace {

LabeledSolution find_best_run(const Problem& problem, const FitOptions& options,
                              const Context& context) {
    const double pass_cycles = problem.matrix.cycles_per_pass(options.n_clusters);
    Context run_context = context.limit_threads(pass_cycles);
    // Runs that are too small for several threads execute concurrently, on one thread each.
    const double total_cycles =
        pass_cycles * tuning::concurrent_run_passes * static_cast<double>(options.n_init);
    const ThreadTeam team = run_context.team.size() > 1 || options.n_init == 1
                                ? context.team.single_threaded()
                                : context.team.limit_threads(total_cycles);
    run_context.cache_bytes /= team.size();
    PerThread<Runner> runners(team, [&] { return Runner(problem, options, run_context); });

    std::optional<LabeledSolution> best;
    std::pair<double, size_t> best_key;
    std::mutex mutex;
    team.parallel_for(options.n_init, [&](size_t run, size_t thread) {
        LabeledSolution result = runners[thread].run(run);
        const std::scoped_lock lock(mutex);
        if (const std::pair key(result.solution.inertia, run); !best || key < best_key) {
            best = std::move(result);
            best_key = key;
        }
    });
    // NOLINTNEXTLINE(bugprone-unchecked-optional-access): n_init is at least 1
    LabeledSolution result = std::move(best).value();
    if (options.refine != Refine::thorough || !can_refine(result.solution)) return result;
    LabeledSolution refined = runners[0].refine(result.solution.centers.copy());
    return std::move(refined.solution.inertia < result.solution.inertia ? refined : result);
}

void check_counts(size_t n_clusters, size_t n_positive_rows) {
    if (n_clusters == 0 || n_positive_rows == 0)
        throw std::invalid_argument("n_clusters and at least one weight must be positive");
}

/// Validates the combination of options, and replaces the automatic values.
FitOptions resolve_options(FitOptions options, const Matrix& matrix, const double* weights) {
    const size_t k = options.n_clusters;
    const size_t n_rows = count_positive_rows(matrix, weights);
    check_counts(k, n_rows);
    if (options.algorithm == Algorithm::hartigan &&
        options.objective().center_kind != CenterKind::mean) {
        throw std::invalid_argument(
            "algorithm='hartigan' needs the Euclidean metric, got metric='" +
            std::string(options.objective().name) + "'");
    }
    options = resolve_init(std::move(options), matrix.n_columns(), matrix.is_sparse());
    if (options.init == Init::given) {
        const auto& matrices = options.initial_centers;
        const auto has_shape = [&](const DenseMatrix& centers) {
            return centers.n_rows() == k && centers.n_columns() == matrix.n_columns();
        };
        if (matrices.empty() || !std::all_of(matrices.begin(), matrices.end(), has_shape))
            throw std::invalid_argument("initial_centers must have shape (n_clusters, n_columns)");
        options.n_init = matrices.size();
    }
    if (options.n_init == 0 && has_brief_search(options)) options.n_init = 1;
    if (options.n_init == 0) options.n_init = compute_auto_n_init(n_rows, matrix.n_columns(), k);
    if (options.n_local_trials == 0) options.n_local_trials = compute_default_trials(k);
    return options;
}

/// Converts a small matrix once for all passes, and subtracts the copy from the memory budget.
std::unique_ptr<Matrix> try_pack(const Matrix& matrix, Context& context) {
    const auto* dense = dynamic_cast<const DenseMatrix*>(&matrix);
    const double limit = tuning::max_packed_budget_ratio * static_cast<double>(context.cache_bytes);
    if (dense == nullptr || dense->is_direct() ||
        static_cast<double>(dense->packed_bytes()) > limit)
        return nullptr;
    context.cache_bytes -= dense->packed_bytes();
    return std::make_unique<DenseMatrix>(dense->pack(context));
}

/// Converts the result to the caller's units, and counts the rows that the solver does not.
LabeledSolution to_caller_units(LabeledSolution result, const Problem& problem) {
    result.solution.unscale(problem.objective, problem.units);
    if (!problem.weights.has_values() && !problem.has_missing()) return result;
    std::vector<size_t>& sizes = result.solution.sizes;
    std::fill(sizes.begin(), sizes.end(), 0);
    for (size_t row = 0; row < problem.matrix.n_rows(); ++row)
        sizes[static_cast<size_t>(result.labels[row])] += 1;
    return result;
}

/// Selects k-means++ for `Init::automatic` if there are missing values: the hierarchy has no
/// support for them.
FitOptions resolve_masked_init(FitOptions options, const Matrix& matrix, const Context& context) {
    if (matrix.is_masked() && options.init == Init::automatic &&
        resolve_init(options, matrix.n_columns(), false).init == Init::hierarchical &&
        compute_statistics(matrix, nullptr, 0, context).has_missing())
        options.init = Init::kmeans_plusplus;
    return options;
}

/// Adds the labels and the sums of squares of all rows to `trained`, if the options ask for them.
LabeledSolution label_rows(const Matrix& matrix, const double* weights, Solution trained,
                           FitOptions options, const Context& context) {
    if (!options.compute_labels) return {std::move(trained), {}};
    options.algorithm = Algorithm::lloyd;
    options.max_iter = 0;
    const Problem problem({matrix, weights, context}, options.objective());
    Runner runner(problem, options,
                  context.limit_threads(matrix.cycles_per_pass(options.n_clusters)));
    LabeledSolution result = runner.solve(std::move(trained.centers), options);
    result.solution.n_iter = trained.n_iter;
    result.solution.stop = trained.stop;
    return to_caller_units(std::move(result), problem);
}

LabeledSolution solve_hierarchical(const Matrix& matrix, const double* weights,
                                   const FitOptions& options, const Context& context) {
    Solution solution = fit_hierarchy(matrix, weights, options, context);
    if (options.refine == Refine::thorough && solution.stop == StopReason::hierarchy_complete &&
        supports_local_search(options, matrix.is_sparse())) {
        const Problem problem({matrix, weights, context}, options.objective());
        solution.centers =
            run_local_search(problem, std::move(solution.centers), SearchEffort::thorough,
                             Random(options.seed, 0), context);
    }
    return label_rows(matrix, weights, std::move(solution), options, context);
}

}  // namespace

LabeledSolution fit(const Matrix& matrix, const double* weights, const FitOptions& options,
                    const Context& context) {
    if (should_fit_one_column(matrix, options))
        return std::move(
            fit_column_sweep(matrix, weights, {options.n_clusters}, options, context)[0]);
    const FitOptions resolved = resolve_options(
        resolve_masked_init(remove_size_limits(options), matrix, context), matrix, weights);
    if (options.algorithm == Algorithm::hierarchical)
        return solve_hierarchical(matrix, weights, resolved, context);
    Context fit_context = context;
    const auto packed = try_pack(matrix, fit_context);
    const Problem problem({packed ? *packed : matrix, weights, context}, options.objective());
    const auto fit_without_limits = [&] { return find_best_run(problem, resolved, fit_context); };
    return to_caller_units(
        options.has_size_limits()
            ? fit_with_size_limits(problem, options, fit_without_limits, fit_context)
            : fit_without_limits(),
        problem);
}

std::vector<LabeledSolution> fit_column_sweep(const Matrix& matrix, const double* weights,
                                              const std::vector<size_t>& cluster_counts,
                                              const FitOptions& options, const Context& context) {
    check_counts(cluster_counts.front(), count_positive_rows(matrix, weights));
    const Problem problem({matrix, weights, context}, options.objective());
    auto results = fit_one_column(problem, cluster_counts, options, context);
    for (LabeledSolution& result : results) result = to_caller_units(std::move(result), problem);
    return results;
}

LabeledSolution fit_sample(const Matrix& matrix, const double* weights,
                           const std::vector<size_t>& training_rows, const FitOptions& options,
                           const Context& context) {
    const Subset sample(matrix, weights, training_rows);
    FitOptions sample_options = options;
    sample_options.compute_labels = false;
    Solution trained = fit(sample.matrix(), sample.weights(), sample_options, context).solution;
    return label_rows(matrix, weights, std::move(trained), options, context);
}

std::vector<size_t> select_kmeans_plusplus_rows(const Matrix& matrix, const double* weights,
                                                const FitOptions& options, const Context& context) {
    const size_t k = options.n_clusters;
    const size_t n_trials = resolve_options(options, matrix, weights).n_local_trials;
    Context run_context = context.limit_threads(matrix.cycles_per_pass(k));
    const auto packed = try_pack(matrix, run_context);
    const Problem problem({packed ? *packed : matrix, weights, context}, options.objective());
    const auto backend = make_backend(problem, k, Passes::many, run_context);
    const auto filter = backend->make_filter(n_trials, true);
    return run_kmeans_plusplus(problem, *filter, k, Random(options.seed, 0), run_context);
}

}  // namespace fastkm
