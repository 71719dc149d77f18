#include "fit/hierarchy.hpp"

#include "data/subset.hpp"
#include "fit/routing.hpp"
#include "fit/short_fit.hpp"

namespace fastkm {
namespace {

// These values affect the result.
constexpr size_t max_cells = 128;
constexpr size_t coarse_rows_per_cell = 256;
constexpr size_t coarse_iterations = 8;
constexpr size_t fine_iterations = 4;
constexpr size_t start_rows_per_center = 128;

/// Fits a sample, unless that has too few distinct rows.
Centers fit_sample_rows(const Matrix& matrix, const double* weights, const FitOptions& options,
                        size_t rows_per_center, size_t n_iterations, const Context& context) {
    const size_t sample_size = rows_per_center * options.n_clusters;
    if (sample_size < matrix.n_rows()) {
        Random random(options.seed, 2);
        const Subset sample(matrix, weights,
                            draw_stratified_sample(matrix.n_rows(), sample_size, random));
        Centers centers =
            run_short_fit(sample.matrix(), sample.weights(), options, n_iterations, context);
        if (centers.count() == options.n_clusters) return centers;
    }
    return run_short_fit(matrix, weights, options, n_iterations, context);
}

/// Runs `fit_cell` for each request. Cells run concurrently on one thread each, except for those
/// that are too large for that to balance the load.
template <class FitCell>
void run_cells(std::vector<CellRequest> requests, const std::vector<std::vector<size_t>>& rows,
               size_t n_clusters, const Context& context, FitCell fit_cell) {
    const auto estimate_work = [&](const CellRequest& request) {
        return rows[request.first].size() * std::min(request.second + 32, max_cells);
    };
    std::sort(requests.begin(), requests.end(), [&](const CellRequest& a, const CellRequest& b) {
        return estimate_work(a) > estimate_work(b);
    });
    size_t remaining_work = 0;
    for (const CellRequest& request : requests) remaining_work += estimate_work(request);

    ProgressMonitor& monitor = context.team.monitor();
    std::atomic<size_t> n_done = 0;
    std::atomic<size_t> next = 0;
    const size_t n_threads = context.team.size();
    for (; next < requests.size() && estimate_work(requests[next]) * n_threads > remaining_work;
         ++next) {
        fit_cell(requests[next], context);
        remaining_work -= estimate_work(requests[next]);
        n_done += requests[next].second;
    }
    // Each task takes the largest remaining cell.
    context.team.parallel_for(requests.size() - next, [&](size_t /*task*/, size_t /*thread*/) {
        const Progress progress{"fitting cells", n_done, n_clusters};
        monitor.set_progress(progress);
        ProgressMonitor cell_monitor([&](const Progress& /*in_cell*/) { monitor.poll(); });
        const CellRequest request = requests[next++];
        fit_cell(request, {context.kernels, ThreadTeam(1, cell_monitor),
                           context.cache_bytes / n_threads, context.plan_override});
        n_done += request.second;
    });
}

/// Returns `options.n_clusters` centers, or fewer if there are fewer distinct rows.
Centers fit_node(const Matrix& matrix, const double* weights, const FitOptions& options,
                 const Context& context) {
    if (compute_cell_count(options.n_clusters) == 1)
        return run_short_fit(matrix, weights, options, fine_iterations, context);

    CoarsePartition partition = partition_rows(matrix, weights, options, context);
    const size_t n_cells = partition.centers.count();
    if (n_cells == 1) return std::move(partition.centers);  // All rows are equal.
    const auto rows =
        group_rows(matrix.n_rows(), n_cells, [&](size_t row) { return partition.labels[row]; });
    partition.labels = {};
    // Rows that differ only by rounding errors can all be nearest to one of several centers. A
    // recursion on that cell would never end.
    const auto has_all_rows = [&](const auto& cell) { return cell.size() == matrix.n_rows(); };
    if (std::any_of(rows.begin(), rows.end(), has_all_rows))
        return run_short_fit(matrix, weights, options, fine_iterations, context);
    std::vector<CellDemand> cells(n_cells);
    for (size_t cell = 0; cell < n_cells; ++cell)
        cells[cell] = {partition.demands[cell], rows[cell].size()};

    const auto fit_cells = [&](const std::vector<CellRequest>& requests,
                               std::vector<Centers>& out) {
        run_cells(requests, rows, options.n_clusters, context,
                  [&](const CellRequest& request, const Context& cell_context) {
                      const auto [cell, count] = request;
                      const Subset subset(matrix, weights, rows[cell]);
                      FitOptions cell_options = options;
                      cell_options.n_clusters = count;
                      cell_options.init = partition.init;
                      cell_options.seed = Random(options.seed, 3 + cell).uniform_int(UINT64_MAX);
                      out[cell] =
                          fit_node(subset.matrix(), subset.weights(), cell_options, cell_context);
                  });
    };
    return distribute_centers(std::move(cells), options.n_clusters, matrix.n_columns(), fit_cells);
}

/// A flat fit has no coarse partition that detects outliers, so it is tested afterward.
Centers fit_root(const Matrix& matrix, const double* weights, FitOptions options,
                 const Context& context) {
    if (compute_cell_count(options.n_clusters) > 1)
        return fit_node(matrix, weights, options, context);
    // As the start of another algorithm, a rough fit is enough.
    if (options.algorithm != Algorithm::hierarchical)
        return fit_sample_rows(matrix, weights, options, start_rows_per_center, fine_iterations,
                               context);
    Centers centers = fit_node(matrix, weights, options, context);
    if (options.init == Init::kmeans_plusplus ||
        !Routing(matrix, weights, options.objective(), centers, context).is_dominated_by_outliers())
        return centers;
    options.init = Init::kmeans_plusplus;
    return fit_node(matrix, weights, options, context);
}

}  // namespace

size_t compute_cell_count(size_t n_clusters) {
    if (n_clusters <= max_cells) return 1;
    // The same count at every level, with the fewest levels that `max_cells` allows.
    size_t n_levels = 1;
    for (size_t n_leaves = max_cells; n_leaves < n_clusters; n_leaves *= max_cells) ++n_levels;
    for (size_t count = 2;; ++count) {
        size_t n_leaves = 1;
        for (size_t level = 0; level < n_levels; ++level) n_leaves *= count;
        if (n_leaves >= n_clusters) return count;
    }
}

CoarsePartition partition_rows(const Matrix& matrix, const double* weights, FitOptions options,
                               const Context& context) {
    const size_t k = options.n_clusters;
    options.n_clusters = compute_cell_count(k);
    Centers centers =
        fit_sample_rows(matrix, weights, options, coarse_rows_per_cell, coarse_iterations, context);
    Routing routing(matrix, weights, options.objective(), centers, context);
    if (routing.is_dominated_by_outliers()) {
        options.init = Init::kmeans_plusplus;
        centers = run_short_fit(matrix, weights, options, coarse_iterations, context);
        routing = Routing(matrix, weights, options.objective(), centers, context);
    }
    return {std::move(centers), routing.compute_demands(k), std::move(routing).take_labels(),
            options.init};
}

Solution fit_hierarchy(const Matrix& matrix, const double* weights, const FitOptions& options,
                       const Context& context) {
    const size_t k = options.n_clusters;
    Centers centers =
        with_positive_weights(matrix, weights, [&](const Matrix& rows, const double* positive) {
            return fit_root(rows, positive, options, context);
        });
    if (centers.count() == k)
        return {std::move(centers), {}, {}, {}, 0, 0, 0, StopReason::hierarchy_complete};
    Centers repeated(k, centers.n_columns());
    for (size_t c = 0; c < k; ++c)
        std::copy_n(centers[c % centers.count()], centers.stride(), repeated[c]);
    return {std::move(repeated), {}, {}, {}, 0, 0, 0, StopReason::too_few_distinct_rows};
}

}  // namespace fastkm
