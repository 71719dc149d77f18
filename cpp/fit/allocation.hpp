// Divides the centers of a hierarchical fit among the cells of a coarse partition.
#pragma once

#include <queue>

#include "distance/centers.hpp"

namespace fastkm {

/// A cell's claim on the centers.
struct CellDemand {
    double demand;    ///< Centers are allocated in proportion to this.
    size_t capacity;  ///< An upper bound on the cell's number of distinct rows.
};

/// The Sainte-Laguë method, with at least 1 and at most `capacity` centers for each non-empty cell.
/// The total is below `n_centers` only if the capacities are.
inline std::vector<size_t> allocate_centers(const std::vector<CellDemand>& cells,
                                            size_t n_centers) {
    std::vector<size_t> counts(cells.size());
    std::priority_queue<std::pair<double, size_t>> queue;
    size_t total = 0;
    const auto add_center = [&](size_t cell) {
        total += 1;
        if (++counts[cell] < cells[cell].capacity)
            queue.emplace(cells[cell].demand / (static_cast<double>(counts[cell]) + 0.5), cell);
    };
    for (size_t cell = 0; cell < cells.size(); ++cell) {
        if (cells[cell].capacity > 0) add_center(cell);
    }
    while (total < n_centers && !queue.empty()) {
        const size_t cell = queue.top().second;
        queue.pop();
        add_center(cell);
    }
    return counts;
}

/// A cell's index, and the number of centers to fit in it.
using CellRequest = std::pair<size_t, size_t>;
/// Sets `centers[cell]` for each request. A cell with too few distinct rows gets fewer centers.
using FitCells =
    std::function<void(const std::vector<CellRequest>&, std::vector<Centers>& centers)>;

/// Returns the centers of all cells, in the order of the cells. The centers that one cell cannot
/// use go to the others, so there are fewer than `n_centers` only if there are fewer distinct rows.
inline Centers distribute_centers(std::vector<CellDemand> cells, size_t n_centers, size_t n_columns,
                                  const FitCells& fit_cells) {
    std::vector<Centers> parts;
    parts.reserve(cells.size());
    for (size_t cell = 0; cell < cells.size(); ++cell) parts.emplace_back(0, n_columns);
    for (;;) {
        const std::vector<size_t> counts = allocate_centers(cells, n_centers);
        std::vector<CellRequest> requests;
        for (size_t cell = 0; cell < cells.size(); ++cell) {
            if (counts[cell] != parts[cell].count()) requests.emplace_back(cell, counts[cell]);
        }
        if (requests.empty()) break;
        fit_cells(requests, parts);
        for (const auto& [cell, count] : requests) {
            if (parts[cell].count() < count) cells[cell].capacity = parts[cell].count();
        }
    }
    size_t total = 0;
    for (const Centers& part : parts) total += part.count();
    Centers centers(total, n_columns);
    double* end = centers[0];
    for (const Centers& part : parts) end = std::copy(part[0], part[part.count()], end);
    return centers;
}

}  // namespace fastkm
