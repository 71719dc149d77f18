#include "fit/size_limits.hpp"

#include <mutex>

#include "assignment/size_limited_assigner.hpp"
#include "fit/fit.hpp"
#include "fit/size_limit_sample.hpp"
#include "init/kmeans_plusplus.hpp"
#include "solvers/table_source.hpp"
#include "update/masked_sums.hpp"

namespace fastkm {
namespace {

// These constants affect the result.
constexpr size_t stage_ratio = 3;  ///< Each stage has this many times more rows, and fewer starts.
constexpr size_t max_auto_starts = 10;
/// With more clusters, the local optima differ little, so there is only one start.
constexpr size_t max_restarted_clusters = 200;
constexpr double sample_tol = 3e-4;
/// Size limits slow the convergence, so the same gain leaves a run farther from its optimum.
constexpr double final_tol_factor = 0.25;

/// The initial centers of a run.
struct Start {
    Centers centers;
    double inertia_per_row;  ///< An estimate for the stopping rule, or 0 if there is none.
};

/// Runs Lloyd's algorithm with size limits from several starts, on samples and on all rows.
class SizeLimitedSearch {
public:
    SizeLimitedSearch(const Problem& problem, const FitOptions& options, const Context& context)
        : problem_(problem),
          options_(options),
          context_(context),
          n_rows_(problem.matrix.n_rows()),
          limits_{options.size_min, std::min(options.size_max, n_rows_)} {}

    [[nodiscard]] size_t count_violations(const Buffer<Label>& labels) const {
        std::vector<size_t> sizes(options_.n_clusters);
        for (size_t row = 0; row < n_rows_; ++row) sizes[static_cast<size_t>(labels[row])] += 1;
        return sum_violations(sizes, std::vector(sizes.size(), limits_));
    }

    /// Returns the run on all rows with the lowest inertia, the first on a tie.
    [[nodiscard]] LabeledSolution find_best_run(const std::vector<Start>& starts) const {
        std::optional<LabeledSolution> best;
        std::pair<double, size_t> best_key;
        std::mutex mutex;
        run_starts(problem_, starts, final_tol_factor * options_.tol,
                   [&](size_t run, LabeledSolution result) {
                       const std::scoped_lock lock(mutex);
                       if (const std::pair key(result.solution.inertia, run);
                           !best || key < best_key) {
                           best = std::move(result);
                           best_key = key;
                       }
                   });
        // NOLINTNEXTLINE(bugprone-unchecked-optional-access): there is at least one start
        return std::move(best).value();
    }

    /// Even runs take random rows, which follow the density as clusters of similar sizes do. Odd
    /// runs use k-means++, which finds the small, distant groups that loose limits allow.
    [[nodiscard]] Centers draw_centers(size_t run) const {
        Random random(options_.seed, run);
        if (run % 2 == 0)
            return {problem_, select_random_rows(problem_, options_.n_clusters, random, context_)};
        FitOptions seeding = options_;
        seeding.seed = random.uniform_int(UINT64_MAX);
        return {problem_, select_kmeans_plusplus_rows(problem_.matrix, problem_.weights.unscaled(),
                                                      seeding, context_)};
    }

    /// Adds random starts, and fits each start to samples of increasing size. With an automatic
    /// `n_init`, only the best starts continue to the next sample, and one remains.
    void search_starts(std::vector<Start>& starts, const NearlyUniformSampler& sampler) const {
        std::vector<size_t> sizes;
        const size_t min_size = 128 + (16 * options_.n_clusters);
        for (size_t size = n_rows_ / stage_ratio; size >= min_size; size /= stage_ratio)
            sizes.insert(sizes.begin(), size);
        const size_t n_starts = count_starts(sizes.empty() ? n_rows_ : sizes.front());
        for (size_t run = starts.size(); run < n_starts; ++run)
            starts.push_back({draw_centers(run), starts.front().inertia_per_row});
        for (const size_t size : sizes) {
            run_on_sample(starts, sampler.draw(size, Random(options_.seed, ~size)), size);
            if (options_.n_init > 0) continue;
            std::stable_sort(starts.begin(), starts.end(), [](const Start& a, const Start& b) {
                return a.inertia_per_row < b.inertia_per_row;
            });
            const size_t n_kept = size == sizes.back() ? 1 : ceil_div(starts.size(), stage_ratio);
            starts.erase(starts.begin() + static_cast<std::ptrdiff_t>(n_kept), starts.end());
        }
    }

private:
    using RunHandler = std::function<void(size_t run, LabeledSolution result)>;

    /// Together, the starts search about as many rows as the data has, `n_searched_rows` each.
    [[nodiscard]] size_t count_starts(size_t n_searched_rows) const {
        if (options_.n_init > 0) return options_.n_init;
        if (options_.init == Init::given) return 1;
        const size_t limit = std::clamp<size_t>(2 * max_restarted_clusters / options_.n_clusters, 1,
                                                max_auto_starts);
        return std::min(limit, std::max<size_t>((n_rows_ + 1000) / n_searched_rows, 3));
    }

    void run_on_sample(std::vector<Start>& starts, const NearlyUniformSampler::Sample& sample,
                       size_t size) const {
        const double* weights = sample.weights.empty() ? nullptr : sample.weights.data();
        if (weights != nullptr && find_max_weight(weights, sample.weights.size()) == 0) return;
        const Problem sampled({*sample.matrix, weights, context_}, problem_.objective);
        // The exponent converts an inertia from the units of `problem_` to those of `sampled`.
        const int exponent = (problem_.objective.degree * (std::ilogb(sampled.units.scale) -
                                                           std::ilogb(problem_.units.scale))) +
                             std::ilogb(sampled.units.weight_scale);
        for (Start& start : starts)
            start.inertia_per_row = std::ldexp(start.inertia_per_row, exponent);
        run_starts(sampled, starts, sample_tol, [&](size_t run, LabeledSolution result) {
            starts[run] = {
                std::move(result.solution.centers),
                std::ldexp(result.solution.inertia, -exponent) / static_cast<double>(size)};
        });
    }

    /// The shortest paths of a run use one thread, so runs that need little memory are concurrent.
    void run_starts(const Problem& problem, const std::vector<Start>& starts, double tol,
                    const RunHandler& on_result) const {
        constexpr size_t max_concurrent_size = 1U << 17U;
        constexpr double passes_per_run = 200;
        const size_t k = options_.n_clusters;
        const bool is_concurrent =
            starts.size() > 1 && problem.matrix.n_rows() + (k * k) <= max_concurrent_size;
        const ThreadTeam single = context_.team.single_threaded();
        const double cycles = problem.matrix.cycles_per_pass(k) * passes_per_run;
        const ThreadTeam team =
            is_concurrent ? context_.team.limit_threads(cycles * static_cast<double>(starts.size()))
                          : single;
        Context run_context = context_.limit_threads(cycles);
        if (is_concurrent) run_context.team = single;
        team.parallel_for(starts.size(), [&](size_t run, size_t /*thread*/) {
            LabeledSolution result = run_start(problem, starts[run], tol, run_context);
            // Too high an estimate of the inertia has stopped the run early.
            const double inertia_per_row =
                result.solution.inertia / static_cast<double>(problem.matrix.n_rows());
            if (2 * inertia_per_row < starts[run].inertia_per_row &&
                result.solution.stop == StopReason::tolerance) {
                const Start resumed{std::move(result.solution.centers), inertia_per_row};
                result = run_start(problem, resumed, tol, run_context);
            }
            on_result(run, std::move(result));
        });
    }

    [[nodiscard]] LabeledSolution run_start(const Problem& problem, const Start& start, double tol,
                                            const Context& context) const {
        const size_t k = options_.n_clusters;
        const size_t n_rows = problem.matrix.n_rows();
        SolverOptions options = options_;
        options.min_gain = tol * start.inertia_per_row * static_cast<double>(n_rows);
        if (options.min_gain > 0) options.tol = 0;
        Buffer<Label> labels(n_rows);
        SizeLimitedAssigner assigner(problem, k, limits_.scale_to_sample(n_rows, n_rows_), context);
        const auto source = make_table_source(problem, assigner, labels.data(), context);
        const auto sums = make_cluster_sums(problem, problem.objective.center_kind, k, context);
        Solution solution =
            run_lloyd(*source, *sums, start.centers.copy(), problem.units.scale, options, context);
        if (&problem == &problem_)
            assigner.relabel_zero_weight_rows(solution.centers, labels.data());
        return {std::move(solution), std::move(labels)};
    }

    const Problem& problem_;
    const FitOptions& options_;
    Context context_;
    size_t n_rows_;
    SizeRange limits_;
};

}  // namespace

LabeledSolution fit_with_size_limits(const Problem& problem, const FitOptions& options,
                                     const std::function<LabeledSolution()>& fit_without_limits,
                                     const Context& context) {
    const size_t n_rows = problem.matrix.n_rows();
    if (options.size_min > n_rows / options.n_clusters ||
        options.size_max < ceil_div(n_rows, options.n_clusters) ||
        options.n_clusters > max_size_limited_clusters)
        throw std::invalid_argument("size_min and size_max are infeasible for these rows");
    const SizeLimitedSearch search(problem, options, context);
    std::vector<Start> starts;
    if (options.init == Init::given && options.refine != Refine::thorough) {
        for (const DenseMatrix& centers : options.initial_centers)
            starts.push_back({Centers(centers, problem.objective.normalizes_rows), 0});
        return search.find_best_run(starts);
    }
    LabeledSolution unlimited = fit_without_limits();
    const size_t n_violations = search.count_violations(unlimited.labels);
    if (n_violations == 0) return unlimited;
    const NearlyUniformSampler sampler(problem, unlimited, context);
    unlimited.labels = {};
    starts.push_back({std::move(unlimited.solution.centers),
                      unlimited.solution.inertia / static_cast<double>(n_rows)});

    // If few rows must move, the best clusters may include small ones that a sample would miss.
    constexpr double negligible_loss = 1e-3;
    std::optional<LabeledSolution> adjusted;
    if (n_violations <= n_rows / 32) {
        adjusted = search.find_best_run(starts);
        if (adjusted->solution.inertia <= (1 + negligible_loss) * unlimited.solution.inertia)
            return std::move(*adjusted);
    }
    // Among many clusters, a start that is far from the limits needs long chains of moves.
    if (options.n_clusters > max_restarted_clusters && n_violations > n_rows / 4 &&
        options.init != Init::given)
        starts.front().centers = search.draw_centers(0);
    search.search_starts(starts, sampler);
    LabeledSolution best = search.find_best_run(starts);
    return std::move(adjusted && adjusted->solution.inertia <= best.solution.inertia ? *adjusted
                                                                                     : best);
}

}  // namespace fastkm
