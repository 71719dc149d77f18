#include "assignment/few_rows.hpp"

#include "assignment/tuning.hpp"

namespace fastkm::few_rows {
namespace {

/// The error bound in `CostTable` holds up to this width.
constexpr size_t max_columns = size_t{1} << 20U;

bool is_applicable(const Matrix& matrix, const Objective& objective, const DenseMatrix& centers,
                   const Context& context) {
    const size_t n_columns = matrix.n_columns();
    const size_t max_rows = std::min(tuning::in_place_max_rows,
                                     tuning::in_place_rows_per_column * pad_to_lanes(n_columns));
    const size_t row_weight = matrix.is_double() || centers.is_double() ? 2 : 1;  // Half the lanes.
    return row_weight * matrix.n_rows() <= max_rows && matrix.n_blocks() == 1 &&
           objective.degree == 2 && centers.is_direct() && centers.n_columns() == n_columns &&
           n_columns <= max_columns && !context.plan_override;
}

/// float32 estimates of the costs of all rows at all centers.
class CostTable {
public:
    CostTable(const DenseMatrix& matrix, const DenseMatrix& centers, const Context& context)
        : kernels_(context.kernels),
          reader_(matrix, kernels_),
          rows_(reader_.read(matrix.block(0))),
          n_centers_(centers.n_rows()),
          stride_(pad_to_lanes(n_centers_)),
          factor_(1 + (static_cast<float>(rows_.n_columns + 8) * 0x1p-22F)),
          costs_(rows_.count * stride_) {
        const auto estimate = [this, &centers](size_t task, size_t /*thread*/) {
            const size_t first = task * task_centers;
            RowReader reader(centers, kernels_);
            const Rows batch =
                reader.read(first, all_offsets.data(), std::min(task_centers, n_centers_ - first));
            if (!kernels_.estimate_cost_table(rows_, batch, &costs_[first], stride_))
                is_finite_ = false;
        };
        context.team.limit_threads(centers.cycles_per_pass(2 * rows_.count))
            .parallel_for(ceil_div(n_centers_, task_centers), estimate);
    }

    /// Whether all estimates are finite, which also validates the rows and the centers.
    [[nodiscard]] bool is_finite() const { return is_finite_; }
    [[nodiscard]] Rows get_row(size_t row) const { return slice_rows(rows_, row, 1); }

    /// A row gets `unassigned` if more than one center may be its nearest.
    [[nodiscard]] Buffer<Label> find_clear_labels() const {
        Buffer<Label> labels(rows_.count);
        kernels_.find_clear_minima(costs_.data(), rows_.count, stride_, n_centers_, factor_, offset,
                                   labels.data());
        return labels;
    }
    /// Returns the centers that may be among a row's `n_nearest` nearest, in ascending order.
    [[nodiscard]] std::vector<size_t> list_candidates(size_t row, size_t n_nearest) const {
        const float* costs = &costs_[row * stride_];
        std::vector<float> lowest(n_nearest);
        std::partial_sort_copy(costs, costs + n_centers_, lowest.begin(), lowest.end());
        Buffer<Label> list(stride_ + max_lanes);
        const float limit = (lowest.back() * factor_) + offset;
        const size_t count = kernels_.list_costs_below(costs, n_centers_, limit, list.data());
        return {list.data(), list.data() + count};
    }

private:
    static constexpr size_t task_centers = 4 * max_lanes;
    /// With `factor_`, the error bound that docs/internals/exactness.md derives.
    static constexpr float offset = 0x1p-120F;

    const Kernels& kernels_;
    RowReader reader_;
    Rows rows_;
    size_t n_centers_;
    size_t stride_;
    float factor_;
    Buffer<float> costs_;  ///< (rows, stride).
    std::atomic<bool> is_finite_ = true;
};

/// Ranks a row's candidates by their reference costs.
class CandidateRanker {
public:
    CandidateRanker(const DenseMatrix& matrix, const Objective& objective,
                    const DenseMatrix& centers, const Context& context)
        : centers_(centers), context_(context), reranker_(matrix, objective, context.kernels) {}

    /// Calls `visit(label, neighbor)` for the `n_nearest` nearest centers, in order. Returns false
    /// instead if the candidates are so many that one copy of all centers is cheaper.
    template <class Visit>
    bool visit_nearest(const CostTable& table, size_t row, size_t n_nearest, Visit visit) {
        context_.team.monitor().poll();
        const std::vector<size_t> candidates = table.list_candidates(row, n_nearest);
        const size_t count = candidates.size();
        if (count > (2 * n_nearest) + tuning::search_spare_candidates) return false;
        // The copies are in ascending order, which preserves ties.
        const Neighbor* nearest =
            reranker_.sort_nearest(table.get_row(row), Centers(centers_, candidates),
                                   make_label_range(count).data(), count, n_nearest);
        for (size_t i = 0; i < n_nearest; ++i)
            visit(static_cast<Label>(candidates[nearest[i].index]), nearest[i]);
        return true;
    }

private:
    const DenseMatrix& centers_;
    const Context& context_;
    Reranker reranker_;
};

std::vector<double> compute_squared_norms(const DenseMatrix& centers, const Context& context) {
    std::vector<double> squared_norms(centers.n_rows());
    const ThreadTeam team = context.team.limit_threads(centers.cycles_per_pass(0));
    team.parallel_for(centers.n_rows(), [&](size_t center, size_t /*thread*/) {
        RowReader reader(centers, context.kernels);
        squared_norms[center] =
            context.kernels.estimate_squared_norm(reader.read(center, all_offsets.data(), 1));
    });
    return squared_norms;
}

template <class Value>
double compute_sparse_product(const SparseRow& row, const void* center) {
    double sum = 0;
    for (size_t i = 0; i < row.count; ++i)
        sum += row.values[i] * static_cast<const Value*>(center)[row.columns[i]];
    return sum;
}

/// Returns nothing if a value may be invalid, or if the bounds of docs/internals/exactness.md leave
/// a tie.
std::optional<Label> find_nearest(const SparseRow& row, RowReader& center_reader,
                                  const std::vector<double>& squared_norms) {
    const size_t n_columns = center_reader.matrix().n_columns();
    const double relative_error = static_cast<double>(n_columns + 8) * 0x1p-50;
    const double row_norm = std::inner_product(row.values, row.values + row.count, row.values, 0.0);
    Label nearest = 0;
    double nearest_lower = std::numeric_limits<double>::infinity();
    double nearest_upper = nearest_lower;
    double other_lower = nearest_lower;
    for (size_t c = 0; c < squared_norms.size(); ++c) {
        const double norm_sum = row_norm + squared_norms[c];
        if (!(norm_sum < max_magnitude * max_magnitude / 2)) return std::nullopt;
        const Rows center = center_reader.read(c, all_offsets.data(), 1);
        const double product = center.is_double
                                   ? compute_sparse_product<double>(row, center.pointers[0])
                                   : compute_sparse_product<float>(row, center.pointers[0]);
        const double cost = norm_sum - (2 * product);
        const double error = (relative_error * norm_sum) + 0x1p-900;
        other_lower = std::min(other_lower, std::max(cost - error, nearest_lower));
        if (cost - error >= nearest_lower) continue;
        nearest = static_cast<Label>(c);
        nearest_lower = cost - error;
        nearest_upper = cost + error;
    }
    if (nearest_upper < other_lower) return nearest;
    return std::nullopt;
}

/// Reads the centers once for their norms, and then only in the rows' stored columns.
std::optional<Buffer<Label>> predict_sparse(const CsrMatrix& matrix, const DenseMatrix& centers,
                                            const Context& context) {
    // With more elements, a transposed copy of the centers is faster.
    if (matrix.n_stored() > matrix.n_columns()) return std::nullopt;
    const std::vector<double> squared_norms = compute_squared_norms(centers, context);
    SparseRowReader reader(matrix);
    RowReader center_reader(centers, context.kernels);
    Buffer<Label> labels(matrix.n_rows());
    for (size_t row = 0; row < matrix.n_rows(); ++row) {
        context.team.monitor().poll();
        const auto label = find_nearest(reader.read(row), center_reader, squared_norms);
        if (!label) return std::nullopt;
        labels[row] = *label;
    }
    return labels;
}

}  // namespace

std::optional<Buffer<Label>> predict(const Matrix& matrix, const Objective& objective,
                                     const DenseMatrix& centers, const Context& context) {
    if (!is_applicable(matrix, objective, centers, context)) return std::nullopt;
    if (matrix.is_sparse())
        return predict_sparse(static_cast<const CsrMatrix&>(matrix), centers, context);
    const auto& dense = static_cast<const DenseMatrix&>(matrix);
    const CostTable table(dense, centers, context);
    if (!table.is_finite()) return std::nullopt;
    Buffer<Label> labels = table.find_clear_labels();
    CandidateRanker ranker(dense, objective, centers, context);
    for (size_t row = 0; row < labels.size(); ++row) {
        const auto write = [&](Label label, const Neighbor& /*neighbor*/) { labels[row] = label; };
        if (labels[row] == unassigned && !ranker.visit_nearest(table, row, 1, write))
            return std::nullopt;
    }
    return labels;
}

std::optional<NearestCenters> find_nearest_centers(const Matrix& matrix, const Objective& objective,
                                                   const DenseMatrix& centers, size_t n_nearest,
                                                   const Context& context) {
    const size_t size = matrix.n_rows() * n_nearest;
    // With more results than centers, one copy of all centers is cheaper than one for each result.
    if (matrix.is_sparse() || n_nearest == 0 || std::max(n_nearest, size) > centers.n_rows() ||
        !is_applicable(matrix, objective, centers, context))
        return std::nullopt;
    const auto& dense = static_cast<const DenseMatrix&>(matrix);
    const CostTable table(dense, centers, context);
    if (!table.is_finite()) return std::nullopt;
    CandidateRanker ranker(dense, objective, centers, context);
    NearestCenters result{Buffer<double>(size), Buffer<Label>(size)};
    size_t index = 0;
    const auto append = [&](Label label, const Neighbor& neighbor) {
        result.distances[index] = objective.to_reported_distance(neighbor.cost, neighbor.unit);
        result.labels[index++] = label;
    };
    for (size_t row = 0; row < matrix.n_rows(); ++row) {
        if (!ranker.visit_nearest(table, row, n_nearest, append)) return std::nullopt;
    }
    return result;
}

}  // namespace fastkm::few_rows
