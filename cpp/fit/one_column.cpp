#include "fit/one_column.hpp"

#include "solvers/column_evaluation.hpp"
#include "solvers/column_histogram.hpp"
#include "solvers/optimal_partition.hpp"
#include "solvers/table_source.hpp"
#include "update/masked_sums.hpp"

namespace fastkm {
namespace {

// These values affect the result.
constexpr double max_relative_excess = 1e-3;
constexpr size_t max_sorted_rows = 32'768;
constexpr size_t min_histogram_bins = 4096;
/// With b bins in each cluster, the bound on the relative excess is about 6 / b².
constexpr size_t min_bins_per_cluster = 88;
constexpr size_t max_histogram_refinements = 3;
constexpr size_t max_histogram_clusters = size_t{1} << 22U;  ///< Bin indices have 32 bits.

struct ColumnCenters {
    std::vector<double> values;  ///< In ascending order.
    bool is_optimal;
    double column_mean;  ///< Set unless `is_optimal`.
};

/// Finds the centers for descending numbers of clusters, from one histogram or one sorted copy.
class ColumnSolver {
public:
    ColumnSolver(const Problem& problem, size_t max_n_clusters, const FitOptions& options,
                 const Context& context)
        : problem_(problem), context_(context) {
        const bool requires_optimum = options.algorithm == Algorithm::optimal ||
                                      options.refine == Refine::thorough ||
                                      options.tol < SolverOptions().tol;
        // A histogram saves time only if its bins have fewer endpoints than there are rows.
        const size_t min_rows =
            std::max(max_sorted_rows, 2 * min_bins_per_cluster * max_n_clusters);
        if (!requires_optimum && problem.n_rows > min_rows &&
            max_n_clusters <= max_histogram_clusters)
            histogram_ = std::make_unique<ColumnHistogram>(problem, context);
        refine_points(max_n_clusters);
    }

    /// If there are too few distinct values, the last center is repeated.
    ColumnCenters solve(size_t n_clusters) {
        for (;; refine_points(n_clusters)) {
            const SortedPoints& points = partitioner_->points();
            const Boundaries boundaries = partitioner_->solve(n_clusters);
            std::vector<double> centers(n_clusters, points.values.back());
            for (size_t c = 0; c + 1 < boundaries.size(); ++c)
                centers[c] = points.compute_centroid(boundaries[c], boundaries[c + 1]).mean;
            const double excess =
                histogram_ ? histogram_->bound_relative_excess(points, boundaries, centers) : 0;
            if (excess == 0) return {std::move(centers), true, 0};
            if (excess <= max_relative_excess)
                return {std::move(centers), false, points.compute_centroid(0, points.size()).mean};
        }
    }

private:
    /// Switches to the endpoints of a finer histogram, and finally to the sorted rows.
    void refine_points(size_t n_clusters) {
        partitioner_.reset();
        if (histogram_ && histogram_->n_refinements() == max_histogram_refinements)
            histogram_.reset();
        if (histogram_) {
            const size_t n_bins = std::max(min_bins_per_cluster, min_histogram_bins / n_clusters);
            histogram_->refine(n_clusters, n_bins * (histogram_->n_refinements() + 1));
        }
        SortedPoints points =
            histogram_ ? histogram_->make_endpoints() : sort_column(problem_, context_);
        if (points.size() == 0) points.append(0, 1);  // Every value is missing.
        partitioner_ =
            std::make_unique<OptimalPartitioner>(std::move(points), n_clusters, context_);
    }

    const Problem& problem_;
    const Context& context_;
    std::unique_ptr<ColumnHistogram> histogram_;
    std::unique_ptr<OptimalPartitioner> partitioner_;
};

/// Labels the rows. From an optimum, Lloyd's algorithm only makes the centers exact rounded means.
LabeledSolution label_column(const Problem& problem, const ColumnCenters& found,
                             SolverOptions options, const Context& context) {
    const size_t k = found.values.size();
    Centers centers(k, 1);
    for (size_t c = 0; c < k; ++c) centers[c][0] = options.round(found.values[c]);
    options.tol = 0;
    if (!found.is_optimal) options.max_iter = 0;

    LabeledSolution result = [&]() -> LabeledSolution {
        if (!found.is_optimal && !problem.matrix.is_sparse() && !problem.has_missing())
            return evaluate_column(problem, std::move(centers), found.column_mean, context);
        Buffer<Label> labels(problem.n_rows);
        ColumnAssigner assigner(problem, context);
        const auto source = make_table_source(problem, assigner, labels.data(), context);
        const auto sums = make_cluster_sums(problem, CenterKind::mean, k, context);
        return {
            run_lloyd(*source, *sums, std::move(centers), problem.units.scale, options, context),
            std::move(labels)};
    }();
    result.solution.n_iter = 1;
    if (!found.is_optimal) result.solution.stop = StopReason::tolerance;
    return result;
}

}  // namespace

bool should_fit_one_column(const Matrix& matrix, const FitOptions& options) {
    const bool is_supported = matrix.n_columns() == 1 && options.init == Init::automatic &&
                              options.objective().center_kind == CenterKind::mean &&
                              !options.has_size_limits();
    if (options.algorithm != Algorithm::optimal)
        return is_supported && options.algorithm == Algorithm::lloyd;
    if (is_supported) return true;
    throw std::invalid_argument(
        "algorithm='optimal' requires X with one column, init='auto', metric='euclidean' and no "
        "size limits");
}

std::vector<LabeledSolution> fit_one_column(const Problem& problem,
                                            const std::vector<size_t>& cluster_counts,
                                            const FitOptions& options, const Context& context) {
    constexpr double cycles_per_row = 10;
    const Context pass_context =
        context.limit_threads(cycles_per_row * static_cast<double>(problem.n_rows));
    std::vector<ColumnCenters> centers(cluster_counts.size());
    {  // The solver's memory is released before the labels are allocated.
        ColumnSolver solver(problem, cluster_counts.back(), options, pass_context);
        for (size_t i = centers.size(); i-- > 0;) centers[i] = solver.solve(cluster_counts[i]);
    }
    std::vector<LabeledSolution> results;
    results.reserve(centers.size());
    for (const ColumnCenters& found : centers)
        results.push_back(label_column(problem, found, options, pass_context));
    return results;
}

}  // namespace fastkm
