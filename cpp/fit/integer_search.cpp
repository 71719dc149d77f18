#include "fit/integer_search.hpp"

#include "data/subset.hpp"
#include "fit/coreset.hpp"
#include "solvers/integer_lloyd.hpp"
#include "solvers/ward.hpp"

namespace fastkm {
namespace {

// These values affect the result, so they do not depend on `cache_bytes` or on the threads.
constexpr size_t max_grid_columns = 64;
/// Two 16-bit copies of this many values take 64 MiB, the smallest memory budget.
constexpr size_t max_grid_values = size_t{16} << 20U;
/// The mean cost for each column, in squared steps, at which rounding adds 0.03% to the inertia.
constexpr double min_column_cost = 256;
/// With fewer clusters or rows, the exact iterations cost little more than those on the grid.
constexpr size_t min_converged_clusters = IntegerLloyd::min_pruned_clusters;
constexpr size_t min_converged_rows = 4096;
/// The means of larger clusters move by less than a step, so the rounding would stall them.
constexpr size_t max_converged_cluster_rows = 1024;
/// The grid's tolerance is lower, so that the exact iterations usually end after one pass.
constexpr double tolerance_ratio = 0.5;
/// Larger clusters drift for more iterations with small gains, so their tolerance is lower still.
constexpr double max_small_cluster_rows = 256;
constexpr size_t grid_speedup = 4;
/// In uniform data, a merge costs at most 6 times a cluster's sum of squares.
constexpr double min_separation_ratio = 8;

/// The ranges do not cover a row whose weight becomes zero when it is scaled.
bool has_underflowing_weight(const Problem& problem) {
    const Weights weights = problem.weights;
    for (size_t row = 0; row < problem.matrix.n_rows() && weights.has_values(); ++row) {
        if (weights[row] == 0 && weights.unscaled()[row] > 0) return true;
    }
    return false;
}

bool supports_grid(const Problem& problem, const FitOptions& options) {
    return options.init == Init::kmeans_plusplus && options.n_clusters < large_n_clusters &&
           problem.objective.center_kind == CenterKind::mean &&
           problem.matrix.n_columns() <= max_grid_columns && !has_underflowing_weight(problem);
}

/// Such clusters converge in a few exact passes, which cost less than the grid of all rows.
bool has_separated_clusters(const Solution& solution) {
    const double max_within = *std::max_element(solution.within.begin(), solution.within.end());
    return !has_merge_below(solution, min_separation_ratio * max_within, 1);
}

class GridSearch {
public:
    GridSearch(const Problem& problem, const FitOptions& options, const Context& context)
        : problem_(problem),
          options_(options),
          context_(context),
          grid_(problem),
          n_columns_(problem.matrix.n_columns()),
          n_rows_(count_positive_rows(problem.matrix, problem.weights.unscaled())) {}

    std::optional<SearchedStart> run(Random& random) {
        const size_t size = compute_coreset_size(n_rows_, options_.n_clusters, SearchEffort::brief);
        if (size > 0) {
            const Coreset coreset = draw_coreset(problem_, options_, size, random, context_);
            load_rows(*coreset.matrix, coreset.weights.data());
        } else {
            load_all_rows();
        }
        std::optional<Solution> solution = search(size > 0 ? size : n_rows_, random);
        if (!solution) return std::nullopt;

        const double mean_cost = solution->inertia / lloyd_->total_weight();
        const bool is_separated = size > 0 && has_separated_clusters(*solution);
        const bool converges =
            options_.n_clusters >= min_converged_clusters && n_rows_ >= min_converged_rows &&
            n_rows_ <= max_converged_cluster_rows * options_.n_clusters && options_.tol > 0 &&
            n_rows_ * lloyd_->row_stride() <= max_grid_values && !is_separated;
        Centers centers = std::move(solution->centers);
        if (converges) {
            if (size > 0) load_all_rows();
            const double inertia = mean_cost * lloyd_->total_weight();
            const double size_ratio =
                std::min(max_small_cluster_rows * static_cast<double>(options_.n_clusters) /
                             static_cast<double>(n_rows_),
                         1.0);
            const double tol = tolerance_ratio * size_ratio * size_ratio * options_.tol;
            centers = lloyd_->converge(std::move(centers), options_.max_iter, tol * inertia);
        }
        grid_.decode(centers);
        const double step = problem_.units.scale / grid_.scale();
        return SearchedStart{std::move(centers), converges, is_separated,
                             size > 0 ? mean_cost * step * step * sum_weights() : 0};
    }

private:
    [[nodiscard]] double sum_weights() const {
        if (!problem_.weights.has_values()) return static_cast<double>(n_rows_);
        double sum = 0;
        for (size_t row = 0; row < problem_.matrix.n_rows(); ++row) sum += problem_.weights[row];
        return sum;
    }

    void load_rows(const Matrix& matrix, const double* weights) {
        lloyd_.reset();
        const Context context = context_.limit_threads(matrix.cycles_per_pass(options_.n_clusters));
        lloyd_ = std::make_unique<IntegerLloyd>(IntegerRows(matrix, weights, grid_, context),
                                                options_.n_clusters, context);
    }

    void load_all_rows() {
        with_positive_weights(
            problem_.matrix, problem_.weights.unscaled(),
            [this](const Matrix& matrix, const double* weights) { load_rows(matrix, weights); });
    }

    [[nodiscard]] bool is_resolved(double inertia) const {
        return inertia >=
               min_column_cost * static_cast<double>(n_columns_) * lloyd_->total_weight();
    }

    std::optional<Solution> search(size_t n_searched_rows, Random& random) {
        std::optional<Centers> centers = lloyd_->select_initial_centers(random);
        if (!centers || !is_resolved(lloyd_->sum_costs())) return std::nullopt;
        const size_t k = options_.n_clusters;
        SplitSchedule schedule(SearchEffort::brief, k, n_columns_, n_searched_rows, n_rows_,
                               grid_speedup);
        // A trial must resolve the gain of one center, which is about 1 / k of the inertia.
        schedule.min_gain *= std::clamp(4 / static_cast<double>(k), 0.3, 1.0);
        Solution solution =
            refine_centers(*lloyd_, std::move(*centers), options_, schedule, random, context_);
        if (!is_resolved(solution.inertia)) return std::nullopt;
        return solution;
    }

    const Problem& problem_;
    const FitOptions& options_;
    const Context& context_;
    IntegerGrid grid_;
    size_t n_columns_;
    size_t n_rows_;  ///< Of positive weight.
    std::unique_ptr<IntegerLloyd> lloyd_;
};

}  // namespace

std::optional<SearchedStart> try_integer_search(const Problem& problem, const FitOptions& options,
                                                Random random, const Context& context) {
    if (!supports_grid(problem, options)) return std::nullopt;
    return GridSearch(problem, options, context).run(random);
}

}  // namespace fastkm
