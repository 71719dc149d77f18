#include "fit/short_fit.hpp"

#include "data/subset.hpp"
#include "fit/allocation.hpp"
#include "fit/fit.hpp"

namespace fastkm {
namespace {

// These values affect the result.
constexpr size_t n_local_trials = 3;
constexpr size_t seeds_per_parent = 4;
constexpr size_t sample_rows_per_seed = 8;
constexpr size_t parent_iterations = 2;
/// A seed's distance from its parent, relative to the root mean square distance of the rows.
constexpr double min_seed_distance = 0.2;
constexpr double max_seed_distance = 0.25;

LabeledSolution run_iterations(const Matrix& matrix, const double* weights, FitOptions options,
                               size_t n_iterations, const Context& context) {
    options.algorithm = Algorithm::lloyd;
    options.n_init = 1;
    options.n_local_trials = n_local_trials;
    options.max_iter = std::min(options.max_iter, n_iterations);
    options.tol = options.min_kept_gain = 0;  // Testing them would cost a pass.
    options.refine = Refine::none;
    return fit(matrix, weights, options, context);
}

/// Returns row-major initial centers. It fits fewer centers to a sample, and replaces each of these
/// parents with seeds near it, in the directions of some of its rows. In many columns that gives
/// far more even clusters than rows as seeds, of which the most central one takes most other rows.
std::vector<double> make_seeds(const Matrix& matrix, const double* weights, FitOptions options,
                               const Context& context) {
    const size_t k = options.n_clusters;
    const size_t n_columns = matrix.n_columns();
    const size_t n_rows = std::min(matrix.n_rows(), sample_rows_per_seed * k);
    Random random(options.seed, 1);
    const Subset sample(matrix, weights, draw_stratified_sample(matrix.n_rows(), n_rows, random));
    options.n_clusters = ceil_div(k, seeds_per_parent);
    options.init = Init::kmeans_plusplus;
    const LabeledSolution fitted =
        run_iterations(sample.matrix(), sample.weights(), options, parent_iterations, context);
    const Solution& parents = fitted.solution;
    const auto members =
        group_rows(n_rows, options.n_clusters, [&](size_t row) { return fitted.labels[row]; });
    std::vector<CellDemand> demands(members.size());
    for (size_t c = 0; c < members.size(); ++c) demands[c] = {parents.within[c], members[c].size()};
    const std::vector<size_t> counts = allocate_centers(demands, k);

    std::vector<double> seeds(k * n_columns);
    double* seed = seeds.data();
    for (size_t c = 0; c < members.size(); ++c) {
        const double* parent = parents.centers[c];
        const double radius =
            counts[c] > 1 ? options.objective().to_distance(parents.within[c] / parents.weights[c])
                          : 0;
        // Unequal distances keep the seeds distinct where there are few directions, as in one
        // column.
        double distance = min_seed_distance * radius;
        for (const size_t index : draw_stratified_sample(members[c].size(), counts[c], random)) {
            sample.matrix().copy_rows({members[c][index]}, seed, 0);
            for (size_t j = 0; j < n_columns; ++j) seed[j] -= parent[j];
            normalize_row(seed, n_columns);
            for (size_t j = 0; j < n_columns; ++j) seed[j] = parent[j] + (distance * seed[j]);
            distance +=
                (max_seed_distance - min_seed_distance) * radius / static_cast<double>(counts[c]);
            seed += n_columns;
        }
    }
    return seeds;
}

size_t count_empty_clusters(const Solution& solution) {
    return static_cast<size_t>(std::count(solution.sizes.begin(), solution.sizes.end(), 0));
}

Centers remove_empty_clusters(const Solution& solution) {
    Centers centers(solution.sizes.size() - count_empty_clusters(solution),
                    solution.centers.n_columns());
    for (size_t cluster = 0, next = 0; next < centers.count(); ++cluster) {
        if (solution.sizes[cluster] > 0)
            std::copy_n(solution.centers[cluster], centers.n_columns(), centers[next++]);
    }
    return centers;
}

}  // namespace

Centers run_short_fit(const Matrix& matrix, const double* weights, FitOptions options,
                      size_t n_iterations, const Context& context) {
    const size_t k = options.n_clusters;
    if (options.init != Init::kmeans_plusplus && k <= matrix.n_rows()) {
        std::vector<double> seeds;
        FitOptions first_attempt = options;
        first_attempt.ends_with_update = true;
        if (options.init == Init::hierarchical) {
            seeds = make_seeds(matrix, weights, options, context);
            first_attempt.init = Init::given;
            first_attempt.initial_centers = {DenseMatrix(seeds.data(), k, matrix.n_columns())};
        }
        Solution solution =
            run_iterations(matrix, weights, first_attempt, n_iterations, context).solution;
        if (count_empty_clusters(solution) == 0) return std::move(solution.centers);
    }
    // Unlike the other starts, k-means++ selects distinct rows as long as there are any.
    options.init = Init::kmeans_plusplus;
    Solution solution = run_iterations(matrix, weights, options, n_iterations, context).solution;
    if (solution.stop == StopReason::too_few_distinct_rows) return remove_empty_clusters(solution);
    return std::move(solution.centers);
}

}  // namespace fastkm
