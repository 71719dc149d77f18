// The two nearest centers of each row, from which Hartigan-Wong starts.
#pragma once

#include "assignment/nearest.hpp"
#include "distance/centered_rows.hpp"
#include "distance/transposed_centers.hpp"
#include "solvers/transfer_bounds.hpp"

namespace fastkm {

/// Returns the lowest cost and its index, the first on a tie, and sets that cost to infinity.
inline std::pair<double, Label> take_lowest_cost(double* costs, size_t count) {
    size_t best = 0;
    double min_cost = costs[0];
    for (size_t i = 1; i < count; ++i) {
        best = costs[i] < min_cost ? i : best;
        min_cost = std::min(min_cost, costs[i]);
    }
    costs[best] = HUGE_VAL;
    return {min_cost, static_cast<Label>(best)};
}

/// Compares the reference costs at all centers, which must fit in one distance block. Fails if two
/// costs of a row may have underflowed, because their order is then unknown.
inline bool try_rank_center_panels(const Problem& problem, const Centers& centers,
                                   ClusterPair* pairs, const Context& context) {
    constexpr size_t size = distance_block_size;
    constexpr double min_second_cost = 0x1p-900;
    const TransposedCenters panels(centers, problem.units.scale);
    const std::vector<double> zeros(centers.n_columns());
    RowReader reader(static_cast<const DenseMatrix&>(problem.matrix), context.kernels);
    CenteredRows scaled;
    Buffer<double> costs(size * size);
    for (size_t first = 0; first < problem.n_rows; first += size) {
        context.team.monitor().poll();
        const Rows rows = reader.read({0, first, std::min(size, problem.n_rows - first)});
        scaled.load(rows, problem.units.scale, zeros.data(), false, context.kernels);
        panels.compute_block(scaled.values(0), 0, centers.count(), true, costs.data(),
                             context.kernels);
        for (size_t i = 0; i < rows.count; ++i) {
            const Label nearest = take_lowest_cost(&costs[i * size], centers.count()).second;
            const auto [second_cost, second] = take_lowest_cost(&costs[i * size], centers.count());
            if (second_cost < min_second_cost) return false;
            pairs[first + i] = {nearest, second};
        }
    }
    return true;
}

/// The matrix must be dense.
inline void find_nearest_pairs(const Problem& problem, const Centers& centers, ClusterPair* pairs,
                               const Context& context) {
    // Up to this size, all reference costs of a row take less time than the filters' search.
    const bool is_small = centers.count() <= distance_block_size / 2 &&
                          pad_to_lanes(centers.count()) * centers.n_columns() <= 2048;
    const bool can_overflow =
        centers.compute_magnitude(context.kernels) * problem.units.scale > 0x1p500;
    if (is_small && !can_overflow && try_rank_center_panels(problem, centers, pairs, context))
        return;
    const Buffer<Label> nearest =
        find_nearest_centers(problem.matrix, problem.objective, centers, 2, context).labels;
    for (size_t row = 0; row < problem.n_rows; ++row)
        pairs[row] = {nearest[2 * row], nearest[(2 * row) + 1]};
}

}  // namespace fastkm
