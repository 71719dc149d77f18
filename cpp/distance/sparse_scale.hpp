// Selects the scale of sparse rows' costs without a separate pass over the rows.
#pragma once

#include "distance/row_costs.hpp"

namespace fastkm {

/// Calls `attempt(scale, max_cost)`, which returns whether each row has a cost of at most
/// `max_cost` at some center. That validates the rows: a row so near a center of moderate magnitude
/// is finite, and the centers' scale suits it. Otherwise the rows are validated in a separate pass,
/// and `attempt` is called again with a scale that covers them and an infinite `max_cost`.
template <class Attempt>
void run_with_cost_scale(const Matrix& matrix, const Objective& objective, const Centers& centers,
                         const Context& context, Attempt attempt) {
    constexpr double max_ratio = 0x1p30;  // Of a distance to the centers' magnitude.
    objective.check_matrix(matrix);
    const double magnitude = centers.compute_magnitude(context.kernels);
    if (magnitude > 0 && 2 * max_ratio * magnitude <= max_magnitude) {
        const double scale = CostUnits(magnitude, 0).scale;
        const double max_distance = max_ratio * magnitude * scale;
        if (attempt(scale, max_distance * max_distance)) return;
    }
    attempt(compute_shared_scale(matrix, objective, centers, context), HUGE_VAL);
}

}  // namespace fastkm
