#include "assignment/predict.hpp"

#include "assignment/center_search.hpp"
#include "assignment/sparse_assigner.hpp"
#include "assignment/tuning.hpp"

namespace fastkm {
namespace {

/// Valid for a first pass, in which `changes` lists all rows of the block in order.
auto make_label_writer(Buffer<Label>& labels) {
    return [&labels](const RowBlock& block, LabelChanges& changes, size_t /*thread*/) {
        std::copy_n(changes.labels, block.count, &labels[block.first]);
    };
}

// There is no validation pass: the filter decides no row with an invalid value, so the reranker
// reads that row and throws.
Buffer<Label> assign_rows(const DenseMatrix& matrix, const Objective& objective,
                          const Centers& centers, const Context& context) {
    const size_t k = centers.count();
    Buffer<Label> labels(matrix.n_rows());
    if (matrix.n_rows() < tuning::filter_min_rows) {
        centers.check_values(context.kernels);
        Reranker reranker(matrix, objective, context.kernels);
        const std::vector<Label> candidates = make_label_range(k);
        for (size_t row = 0; row < matrix.n_rows(); ++row)
            labels[row] = reranker.find_nearest(row, centers, candidates.data(), k);
        return labels;
    }
    const AffineTransform transform(matrix, centers, context.kernels);
    const Plan plan(matrix, objective, k, Passes::one, context);
    if (plan.uses_search()) {
        CenterSearch(matrix, plan, transform, 1, context)
            .run(centers, nullptr, [&](const Candidates& found) {
                labels[found.row] =
                    found.count == 1 && found.is_validated
                        ? found.labels[0]
                        : found.reranker
                              .sort_nearest(found.values, centers, found.labels, found.count, 1)
                              ->label;
            });
        return labels;
    }
    QuantizedRowCache cache(matrix, transform, context.kernels);
    make_dense_assigner(plan, cache, context)
        ->assign(centers, {}, 1, labels.data(), make_label_writer(labels));
    return labels;
}

Buffer<Label> assign_rows(const CsrMatrix& matrix, const Objective& objective,
                          const Centers& centers, const Context& context) {
    return predict_sparse_rows(matrix, objective, centers, context);
}

/// Writes `labels`, and returns each cluster's cost with differences multiplied by `scale`.
auto assign_and_sum(const DenseMatrix& matrix, const Problem& problem, const Centers& centers,
                    double scale, const Context& context, Buffer<Label>& labels) {
    labels = assign_rows(matrix, problem.objective, centers, context);
    const Context sum_context = context.limit_threads(matrix.cycles_per_pass(0));
    const auto costs = make_row_costs(matrix, problem.objective, centers, scale, sum_context);
    return sum_cluster_costs(problem, *costs, labels.data(), sum_context.team);
}

/// Computes the norms of the centers once for both passes.
auto assign_and_sum(const CsrMatrix& matrix, const Problem& problem, const Centers& centers,
                    double scale, const Context& context, Buffer<Label>& labels) {
    labels = Buffer<Label>(matrix.n_rows());
    CsrRowCosts costs(matrix, problem.objective, centers, scale, context);
    assign_sparse_rows(costs, true, labels.data(), make_label_writer(labels), context);
    return sum_cluster_costs(problem, costs, labels.data(), context.team);
}

/// Costs need only the largest magnitude, which for sparse rows is much faster to find than the
/// range of every column.
Dataset make_cost_dataset(const Matrix& matrix, const double* weights, const Context& context) {
    if (!matrix.is_sparse() || weights != nullptr) return {matrix, weights, context};
    ColumnRanges range(1);
    range.high[0] = compute_magnitude(matrix, context);
    range.low[0] = -range.high[0];
    return {matrix, nullptr, {matrix.n_rows(), matrix.is_double(), std::move(range), 0, 1}};
}

}  // namespace

Buffer<Label> predict(const Matrix& matrix, const Objective& objective, const Centers& centers,
                      const Context& context) {
    const Context loop_context = context.limit_threads(matrix.cycles_per_pass(centers.count()));
    return dispatch_format(matrix, [&](const auto& typed) {
        return assign_rows(typed, objective, centers, loop_context);
    });
}

Prediction compute_inertia(const Matrix& matrix, const Objective& objective, const double* weights,
                           const Centers& centers, const Context& context) {
    const Context loop_context = context.limit_threads(matrix.cycles_per_pass(centers.count()));
    const Problem problem(make_cost_dataset(matrix, weights, context), objective);
    const CostUnits units = compute_shared_units(problem, centers, context.kernels);
    Buffer<Label> labels;
    const std::vector<BinnedSum> costs = dispatch_format(matrix, [&](const auto& typed) {
        return assign_and_sum(typed, problem, centers, units.scale, loop_context, labels);
    });
    return {std::move(labels), objective.unscale(compute_total(costs), units)};
}

}  // namespace fastkm
