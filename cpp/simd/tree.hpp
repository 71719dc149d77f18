// Projects rows, and bounds their distances to the boxes of a `TreeLevel`. See
// docs/internals/exactness.md.
#pragma once

#include "simd/loops.hpp"

namespace fastkm {
namespace {

constexpr size_t node_vectors = tree_fanout / lanes;
constexpr size_t axis_vectors = max_tree_axes / double_lanes;
/// Bounds the error of a projected row, relative to its norm.
constexpr float projection_error = 0x1p-15F;

template <class Value>
FASTKM_INLINE Doubles load_clamped(const Value* row, const AffineTransformView& transform,
                                   size_t column, size_t count) {
    const Doubles values =
        (load_first_doubles(row + column, count) - load<Doubles>(transform.origin + column)) *
        transform.scale;
    return max(min(values, splat(max_tree_coordinate)), splat(-max_tree_coordinate));
}

/// Writes the row's coordinates in `basis`, then the norm of the rest. Returns the squared norm.
template <class Value>
FASTKM_INLINE double project_row(const Value* row, size_t n_columns,
                                 const AffineTransformView& transform, const double* basis,
                                 double* coordinates) {
    Doubles sums[2][axis_vectors]{};  // Even and odd columns, to shorten the dependency chains.
    Doubles squares{};
    for_each_batch<double_lanes>(n_columns, [&](size_t column, size_t count) {
        const Doubles values = load_clamped(row, transform, column, count);
        squares = multiply_add(values, values, squares);
        if (basis == nullptr) {
            store(coordinates + column, values);
            return;
        }
        FASTKM_UNROLLED_FOR(i, double_lanes) {
            const double* line = basis + ((column + i) * max_tree_axes);
            FASTKM_UNROLLED_FOR(v, axis_vectors) {
                sums[i % 2][v] = multiply_add(
                    splat(values[i]), load<Doubles>(line + (v * double_lanes)), sums[i % 2][v]);
            }
        }
    });
    const double squared_norm = sum_lanes(squares);
    if (basis == nullptr) return squared_norm;
    FASTKM_UNROLLED_FOR(v, axis_vectors) {
        const Doubles total = sums[0][v] + sums[1][v];
        store(coordinates + (v * double_lanes), total);
        squares -= total * total;
    }
    coordinates[max_tree_axes - 1] = __builtin_sqrt(max(sum_lanes(squares), 0.0));
    return squared_norm;
}

FASTKM_KERNEL void project_rows(const Rows& rows, const AffineTransformView& transform,
                                const double* basis, ProjectedRow* out) {
    const RowPrefetcher prefetcher(rows);
    dispatch_row_type(rows, [&](auto get_row) {
        for (size_t i = 0; i < rows.count; ++i) {
            prefetcher.prefetch_ahead(i);
            double coordinates[max_tree_axes]{};
            const double norm_sq =
                project_row(get_row(i), rows.n_columns, transform, basis, coordinates);
            for (size_t axis = 0; axis < max_tree_axes; ++axis)
                out[i].coordinates[axis] = static_cast<float>(coordinates[axis]);
            out[i].error = (3 * projection_error * sqrt(static_cast<float>(norm_sq))) + 0x1p-40F;
        }
    });
}

/// The squared distances from a projected row to the boxes of a node's children.
struct BoxCosts {
    FASTKM_INLINE BoxCosts(const float* node, size_t n_axes, const ProjectedRow& row) {
        const float* low = node + tree_fanout;
        for (size_t axis = 0; axis < n_axes; ++axis, low += 2 * tree_fanout) {
            const Floats coordinate = splat(row.coordinates[axis]);
            FASTKM_UNROLLED_FOR(v, node_vectors) {
                const Floats nearest = min(max(coordinate, load<Floats>(low + (v * lanes))),
                                           load<Floats>(low + tree_fanout + (v * lanes)));
                costs[v] = multiply_add(nearest - coordinate, nearest - coordinate, costs[v]);
            }
        }
    }

    /// Returns one bit for each child.
    [[nodiscard]] FASTKM_INLINE LaneMask mask_at_most(float max_cost) const {
        LaneMask excluded = 0;
        FASTKM_UNROLLED_FOR(v, node_vectors) {
            excluded |= mask_greater(costs[v], splat(max_cost)) << (v * lanes);
        }
        return ~excluded;
    }

    Floats costs[node_vectors]{};
};

FASTKM_KERNEL void descend_tree(const TreeLevel& level, const ProjectedRow* rows, size_t count,
                                Label* nodes) {
    for (size_t i = 0; i < count; ++i) {
        const float* node = level.nodes + (static_cast<size_t>(nodes[i]) * level.node_size);
        const BoxCosts boxes(node, level.n_axes, rows[i]);
        Floats minimum = boxes.costs[0];
        FASTKM_UNROLLED_FOR(v, node_vectors) { minimum = min(boxes.costs[v], minimum); }
        nodes[i] = (nodes[i] * static_cast<Label>(tree_fanout)) +
                   __builtin_ctz(boxes.mask_at_most(min_lanes(minimum)));
    }
}

FASTKM_KERNEL void select_children(const TreeLevel& level, size_t index, const ProjectedRow* rows,
                                   const SearchState* states, const Offset* offsets, size_t count,
                                   ChildLists& out) {
    const float* node = level.nodes + (index * level.node_size);
    for (size_t& size : out.counts) size = 0;
    for (size_t i = 0; i < count; ++i) {
        const Offset offset = offsets[i];
        const SearchState& state = states[offset];
        LaneMask mask = 0;
        FASTKM_UNROLLED_FOR(v, node_vectors) {
            mask |= mask_greater(load<Floats>(node + (v * lanes)), splat(state.min_drift))
                    << (v * lanes);
        }
        const size_t first_child = static_cast<size_t>(state.first_leaf) - (index * tree_fanout);
        if (level.is_last && first_child < tree_fanout) mask &= ~(1U << first_child);
        if (mask == 0) continue;
        const float radius = (state.radius + rows[offset].error) * (1 + (4 * projection_error));
        mask &= BoxCosts(node, level.n_axes, rows[offset]).mask_at_most(radius * radius);
        for (; mask != 0; mask &= mask - 1) {
            const auto child = static_cast<size_t>(__builtin_ctz(mask));
            out.offsets[child][out.counts[child]++] = offset;
        }
    }
}

}  // namespace
}  // namespace fastkm
