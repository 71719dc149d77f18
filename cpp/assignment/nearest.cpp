#include "assignment/nearest.hpp"

#include "assignment/center_search.hpp"
#include "assignment/tuning.hpp"
#include "distance/sparse_costs.hpp"

namespace fastkm {
namespace {

void check_n_nearest(size_t n_nearest, const Centers& centers) {
    if (n_nearest >= 1 && n_nearest <= centers.count()) return;
    throw std::invalid_argument("n_centers=" + std::to_string(n_nearest) +
                                " must be between 1 and the number of centers, " +
                                std::to_string(centers.count()));
}

void rank_all_centers(const DenseMatrix& matrix, const Objective& objective, const Centers& centers,
                      size_t n_nearest, const NeighborHandler& on_nearest, const Context& context) {
    centers.check_values(context.kernels);
    const std::vector<Label> labels = make_label_range(centers.count());
    PerThread<Reranker> rerankers(context.team,
                                  [&] { return Reranker(matrix, objective, context.kernels); });
    context.team.parallel_for(matrix.n_rows(), [&](size_t row, size_t thread) {
        Reranker& reranker = rerankers[thread];
        on_nearest(row,
                   reranker.sort_nearest(reranker.read_row(row), centers, labels.data(),
                                         labels.size(), n_nearest),
                   thread);
    });
}

void search_rows(const DenseMatrix& matrix, const Objective& objective, const Centers& centers,
                 size_t n_nearest, const NeighborHandler& on_nearest, const Context& context) {
    if (matrix.n_rows() < tuning::filter_min_rows || 2 * n_nearest > centers.count()) {
        rank_all_centers(matrix, objective, centers, n_nearest, on_nearest, context);
        return;
    }
    const AffineTransform transform(matrix, centers, context.kernels);
    const Plan plan(matrix, objective, centers.count(), Passes::one, context);
    CenterSearch(matrix, plan, transform, n_nearest, context)
        .run(centers, nullptr, [&](const Candidates& found) {
            on_nearest(found.row,
                       found.reranker.sort_nearest(found.values, centers, found.labels, found.count,
                                                   n_nearest),
                       found.thread);
        });
}

/// Searches one sparse row at a time.
class SparseSearch {
public:
    SparseSearch(const CsrMatrix& matrix, const CsrRowCosts& costs, const SparseFilter& filter)
        : reader_(matrix), costs_(costs), filter_(filter) {}

    const Neighbor* sort_nearest(size_t row_index, size_t n_nearest) {
        const SparseRow row = reader_.read(row_index);
        filter_.estimate_costs(row, estimates_);
        const double max_cost = bound_cost(n_nearest);
        neighbors_.clear();
        for (size_t c = 0; c < costs_.centers().count(); ++c) {
            if (estimates_.is_above(c, max_cost)) continue;
            neighbors_.push_back(
                {costs_.compute_cost(row, c), 1 / costs_.scale(), static_cast<Label>(c), 0});
        }
        return sort_neighbors(neighbors_, n_nearest);
    }

private:
    /// Returns an upper bound on the `n_nearest`-th lowest cost.
    double bound_cost(size_t n_nearest) {
        heap_.assign(n_nearest, std::numeric_limits<double>::infinity());
        for (size_t c = 0; c < costs_.centers().count(); ++c) {
            const double bound = estimates_.cost[c] + estimates_.error[c];
            if (!(bound < heap_.front()) || !std::isfinite(bound)) continue;
            std::pop_heap(heap_.begin(), heap_.end());
            heap_.back() = bound;
            std::push_heap(heap_.begin(), heap_.end());
        }
        return heap_.front();
    }

    SparseRowReader reader_;
    const CsrRowCosts& costs_;
    const SparseFilter& filter_;
    SparseFilter::Estimates estimates_;
    std::vector<double> heap_;
    std::vector<Neighbor> neighbors_;
};

void search_rows(const CsrMatrix& matrix, const Objective& objective, const Centers& centers,
                 size_t n_nearest, const NeighborHandler& on_nearest, const Context& context) {
    const double scale = compute_shared_scale(matrix, objective, centers, context);
    const CsrRowCosts costs(matrix, objective, centers, scale, context);
    const SparseFilter filter(costs, context);
    PerThread<SparseSearch> searches(context.team,
                                     [&] { return SparseSearch(matrix, costs, filter); });
    for_each_block(matrix, context.team, [&](const RowBlock& block, size_t thread) {
        for (size_t row = block.first; row < block.first + block.count; ++row) {
            context.team.monitor().poll();
            on_nearest(row, searches[thread].sort_nearest(row, n_nearest), thread);
        }
    });
}

}  // namespace

void visit_nearest_centers(const Matrix& matrix, const Objective& objective, const Centers& centers,
                           size_t n_nearest, const NeighborHandler& on_nearest,
                           const Context& context) {
    check_n_nearest(n_nearest, centers);
    // A reference distance costs about as much as filtering 16 centers.
    const size_t n_equivalent_centers = centers.count() + (16 * n_nearest);
    const Context loop_context =
        context.limit_threads(matrix.cycles_per_pass(n_equivalent_centers));
    dispatch_format(matrix, [&](const auto& typed) {
        search_rows(typed, objective, centers, n_nearest, on_nearest, loop_context);
    });
}

NearestCenters find_nearest_centers(const Matrix& matrix, const Objective& objective,
                                    const Centers& centers, size_t n_nearest,
                                    const Context& context) {
    check_n_nearest(n_nearest, centers);
    const size_t size = matrix.n_rows() * n_nearest;
    NearestCenters result{Buffer<double>(size), Buffer<Label>(size)};
    const auto write_row = [&](size_t row, const Neighbor* nearest, size_t /*thread*/) {
        for (size_t i = 0; i < n_nearest; ++i) {
            result.distances[(row * n_nearest) + i] =
                objective.to_reported_distance(nearest[i].cost, nearest[i].unit);
            result.labels[(row * n_nearest) + i] = nearest[i].label;
        }
    };
    visit_nearest_centers(matrix, objective, centers, n_nearest, write_row, context);
    return result;
}

}  // namespace fastkm
