#include "distance/row_costs.hpp"

#include <queue>

#include "distance/sparse_costs.hpp"

namespace fastkm {
namespace {

class DenseRowCosts final : public RowCosts {
public:
    DenseRowCosts(const DenseMatrix& matrix, const Objective& objective, const Centers& centers,
                  double scale, const Context& context)
        : RowCosts(centers, scale, context.kernels),
          cost_kernel_(kernels_.*objective.cost_kernel),
          readers_(context.team, [this, &matrix] { return RowReader(matrix, kernels_); }) {}

    void compute_assigned(const RowBlock& block, const Label* labels, size_t thread,
                          double* out) override {
        readers_[thread].read_batches(block, [&](const Rows& rows, size_t begin) {
            cost_kernel_(rows, centers_[0], centers_.stride(),
                         labels != nullptr ? labels + begin : nullptr, scale_, out + begin);
        });
    }

    void compute_at_center(size_t first, const Offset* offsets, size_t count, size_t center,
                           size_t thread, double* out) override {
        readers_[thread].read_batches(first, offsets, count, [&](const Rows& rows, size_t begin) {
            cost_kernel_(rows, centers_[center], 0, nullptr, scale_, out + begin);
        });
    }

    void compute_table(const RowBlock& block, size_t thread, double* out) override {
        const Rows rows = readers_[thread].read(block);
        const size_t k = centers_.count();
        if (cost_kernel_ == kernels_.compute_squared_distances) {
            kernels_.compute_distance_table(rows, centers_[0], centers_.stride(), k, scale_, out);
            return;
        }
        for (size_t center = 0; center < k; ++center)
            cost_kernel_(rows, centers_[center], 0, nullptr, scale_, out + (center * block.count));
    }

private:
    CostKernel cost_kernel_;
    PerThread<RowReader> readers_;
};

/// Calls `visit(get_state(thread), row, weight, cost)` for each row with a positive weight.
template <class GetState, class Visit>
void for_each_cost(const Dataset& data, RowCosts& costs, const Label* labels,
                   const ThreadTeam& team, GetState get_state, Visit visit) {
    for_each_block(data.matrix, team, [&](const RowBlock& block, size_t thread) {
        std::array<double, max_block_rows> block_costs;
        costs.compute_assigned(block, labels + block.first, thread, block_costs.data());
        auto* state = get_state(thread);
        const Weights weights = data.weights;
        for (size_t i = 0; i < block.count; ++i) {
            const double weight = weights[block.first + i];
            if (weight > 0) visit(state, block.first + i, weight, block_costs[i]);
        }
    });
}

}  // namespace

std::unique_ptr<RowCosts> make_row_costs(const Matrix& matrix, const Objective& objective,
                                         const Centers& centers, double scale,
                                         const Context& context) {
    return make_for_format<RowCosts, DenseRowCosts, CsrRowCosts>(matrix, objective, centers, scale,
                                                                 context);
}

double compute_shared_scale(const Matrix& matrix, const Objective& objective,
                            const Centers& centers, const Context& context) {
    objective.check_matrix(matrix);
    const double row_magnitude = compute_magnitude(matrix, context);
    return CostUnits(std::max(row_magnitude, centers.compute_magnitude(context.kernels)), 0).scale;
}

Buffer<double> compute_assigned_costs(const Matrix& matrix, const Objective& objective,
                                      const Centers& centers, const Label* labels, double scale,
                                      const Context& context) {
    const Context loop_context = context.limit_threads(matrix.cycles_per_pass(0));
    const auto costs = make_row_costs(matrix, objective, centers, scale, loop_context);
    Buffer<double> result(matrix.n_rows());
    for_each_block(matrix, loop_context.team, [&](const RowBlock& block, size_t thread) {
        const Label* block_labels = labels != nullptr ? labels + block.first : nullptr;
        costs->compute_assigned(block, block_labels, thread, &result[block.first]);
    });
    return result;
}

std::vector<BinnedSum> sum_cluster_costs(const Dataset& data, RowCosts& costs, const Label* labels,
                                         const ThreadTeam& team) {
    ThreadBinnedSums sums(costs.centers().count(), team);
    for_each_cost(
        data, costs, labels, team, [&](size_t thread) { return sums.get_thread_sums(thread); },
        [labels](BinnedSum* thread_sums, size_t row, double weight, double cost) {
            thread_sums[labels[row]].add(weight * cost);
        });
    return sums.merge_threads();
}

std::vector<BinnedSum> sum_cluster_costs(const Problem& problem, const Centers& centers,
                                         const Label* labels, const Context& context) {
    const auto costs =
        make_row_costs(problem.matrix, problem.objective, centers, problem.units.scale, context);
    return sum_cluster_costs(problem, *costs, labels, context.team);
}

std::vector<RowCost> find_farthest_rows(const Problem& problem, const Centers& centers,
                                        const Label* labels, size_t count, const Context& context) {
    using Heap = std::priority_queue<RowCost>;  // The top has the lowest cost.
    PerThread<Heap> heaps(context.team, [] { return Heap(); });
    const auto costs =
        make_row_costs(problem.matrix, problem.objective, centers, problem.units.scale, context);
    for_each_cost(
        problem, *costs, labels, context.team, [&](size_t thread) { return &heaps[thread]; },
        [&](Heap* heap, size_t row, double /*weight*/, double cost) {
            const RowCost entry{cost, row, labels[row]};
            if (cost == 0 || (heap->size() == count && heap->top() < entry)) return;
            if (heap->size() == count) heap->pop();
            heap->push(entry);
        });
    std::vector<RowCost> rows;
    heaps.for_each([&](Heap& heap) {
        for (; !heap.empty(); heap.pop()) rows.push_back(heap.top());
    });
    std::sort(rows.begin(), rows.end());
    rows.resize(std::min(count, rows.size()));
    return rows;
}

}  // namespace fastkm
