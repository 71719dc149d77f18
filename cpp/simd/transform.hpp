// Reference distances with one lane per center, which need no reduction across lanes.
#pragma once

#include "simd/loops.hpp"

namespace fastkm {
namespace {

constexpr size_t center_panel_vectors = center_panel_size / double_lanes;

/// With this many rows, the costs occupy eight vector registers.
constexpr size_t center_panel_rows = double_lanes;

struct PanelCosts {
    Doubles values[center_panel_rows][center_panel_vectors];
};

template <class Body>
FASTKM_INLINE void for_each_panel_cost(Body body) {
    for_each_unrolled<center_panel_rows, center_panel_vectors>(body);
}

/// Sums the terms of the columns congruent to `First` modulo `Step`, in the order of
/// `compute_row_costs`. `First` must be below `n_columns`.
template <size_t First, size_t Step>
FASTKM_INLINE PanelCosts sum_congruent_columns(const double* rows, const double* panel,
                                               size_t n_columns) {
    constexpr size_t n_sums = 16;
    PanelCosts costs;
    if constexpr (Step == n_sums) {
        const auto compute_term = [&](size_t i, size_t v, size_t column) {
            const double* centers = panel + (column * center_panel_size) + (v * double_lanes);
            const Doubles delta = rows[(i * n_columns) + column] - load<Doubles>(centers);
            return delta * delta;
        };
        for_each_panel_cost(
            [&](size_t i, size_t v) { costs.values[i][v] = compute_term(i, v, First); });
        for (size_t column = First + Step; column < n_columns; column += Step) {
            for_each_panel_cost(
                [&](size_t i, size_t v) { costs.values[i][v] += compute_term(i, v, column); });
        }
    } else {
        costs = sum_congruent_columns<First, 2 * Step>(rows, panel, n_columns);
        if (First + Step < n_columns) {
            const PanelCosts upper =
                sum_congruent_columns<First + Step, 2 * Step>(rows, panel, n_columns);
            for_each_panel_cost(
                [&](size_t i, size_t v) { costs.values[i][v] += upper.values[i][v]; });
        }
    }
    return costs;
}

FASTKM_KERNEL void compute_panel_distances(const double* rows, const double* panel,
                                           size_t n_columns, bool is_squared, double* distances) {
    for (size_t first = 0; first < distance_block_size; first += center_panel_rows) {
        const PanelCosts costs =
            sum_congruent_columns<0, 1>(rows + (first * n_columns), panel, n_columns);
        for_each_panel_cost([&](size_t i, size_t v) {
            store(distances + ((first + i) * distance_block_size) + (v * double_lanes),
                  is_squared ? costs.values[i][v] : sqrt(costs.values[i][v]));
        });
    }
}

}  // namespace
}  // namespace fastkm
