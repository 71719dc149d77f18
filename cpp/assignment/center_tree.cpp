#include "assignment/center_tree.hpp"

#include "assignment/grouping.hpp"
#include "assignment/principal_axes.hpp"
#include "assignment/tuning.hpp"

namespace fastkm {
namespace {

using Coordinates = std::array<float, max_tree_axes>;

/// Returns the axis on which pairs from a sample of `members` differ most.
size_t select_split_axis(const ProjectedRow* points, const Label* members, size_t count) {
    const size_t step = ceil_div(count, tuning::tree_split_samples);
    Coordinates spread{};
    for (size_t i = 0; i < count / 2; i += step) {
        const float* a = points[members[i]].coordinates;
        const float* b = points[members[i + (count / 2)]].coordinates;
        for (size_t axis = 0; axis < max_tree_axes; ++axis)
            spread[axis] += std::abs(a[axis] - b[axis]);
    }
    return static_cast<size_t>(std::max_element(spread.begin(), spread.end()) - spread.begin());
}

std::vector<Label> order_by_axes(const ProjectedRow* points, size_t n_points, size_t leaf_size,
                                 const ThreadTeam& team) {
    const auto count_left = [&](size_t count) {  // Does not split a child of the current node.
        size_t child_size = leaf_size;
        while (child_size * tree_fanout < count) child_size *= tree_fanout;
        return ceil_div(count, child_size) / 2 * child_size;
    };
    const auto bisect = [&](Label* members, size_t count, size_t n_left) {
        const size_t axis = select_split_axis(points, members, count);
        partition_by_key(members, count, n_left,
                         [&](Label center) { return points[center].coordinates[axis]; });
    };
    return order_by_bisection(n_points, leaf_size, count_left, bisect, team);
}

/// The bounding box and the largest drift of some centers.
struct Box {
    Box() = default;
    Box(const ProjectedRow& point, float drift) : drift(drift) {
        std::copy_n(point.coordinates, max_tree_axes, low.begin());
        high = low;
    }

    void merge(const Box& other) {
        drift = std::max(drift, other.drift);
        for (size_t axis = 0; axis < max_tree_axes; ++axis) {
            low[axis] = std::min(low[axis], other.low[axis]);
            high[axis] = std::max(high[axis], other.high[axis]);
        }
    }

    float drift = 0;
    Coordinates low{};
    Coordinates high{};
};

/// Merges every `group_size` consecutive values of `get_box(i)`, for i below `count`.
template <class GetBox>
std::vector<Box> merge_boxes(size_t count, size_t group_size, GetBox get_box,
                             const ThreadTeam& team) {
    std::vector<Box> merged(ceil_div(count, group_size));
    team.parallel_for(merged.size(), [&](size_t group, size_t /*thread*/) {
        const size_t first = group * group_size;
        Box box = get_box(first);
        for (size_t i = first + 1; i < std::min(first + group_size, count); ++i)
            box.merge(get_box(i));
        merged[group] = box;
    });
    return merged;
}

}  // namespace

CenterTree::CenterTree(const Centers& centers, const std::vector<float>& drift,
                       const AffineTransform& transform, size_t leaf_size, const Context& context)
    : kernels_(context.kernels),
      transform_(transform.view()),
      n_axes_(std::min(centers.n_columns(), max_tree_axes)),
      n_leaves_(ceil_div(centers.count(), leaf_size)),
      leaf_of_center_(centers.count()) {
    const size_t k = centers.count();
    const ThreadTeam team =
        context.team.limit_threads(static_cast<double>(k) * tuning::tree_center_cycles);
    if (centers.n_columns() > max_tree_axes) select_basis(centers, transform);
    Buffer<ProjectedRow> points(k);
    team.parallel_for(n_leaves_, [&](size_t task, size_t /*thread*/) {
        const size_t first = task * leaf_size;
        project(centers.rows(first, std::min(leaf_size, k - first)), &points[first]);
    });
    order_ = order_by_axes(points.data(), k, leaf_size, team);
    for (size_t slot = 0; slot < k; ++slot)
        leaf_of_center_[static_cast<size_t>(order_[slot])] = static_cast<Label>(slot / leaf_size);
    build_levels(points.data(), drift, leaf_size, team);
}

void CenterTree::select_basis(const Centers& centers, const AffineTransform& transform) {
    const Centers axes =
        find_principal_axes(centers, transform, max_tree_axes - 1, tuning::tree_basis_samples);
    basis_.resize(axes.stride() * max_tree_axes);
    for (size_t axis = 0; axis < axes.count(); ++axis) {
        for (size_t column = 0; column < axes.n_columns(); ++column)
            basis_[(column * max_tree_axes) + axis] = axes[axis][column];
    }
}

void CenterTree::build_levels(const ProjectedRow* points, const std::vector<float>& drift,
                              size_t leaf_size, const ThreadTeam& team) {
    const auto get_center_box = [&](size_t slot) {
        const auto center = static_cast<size_t>(order_[slot]);
        return Box(points[center], drift[center]);
    };
    std::vector<Box> boxes = merge_boxes(order_.size(), leaf_size, get_center_box, team);
    do {
        const size_t n_nodes = ceil_div(boxes.size(), tree_fanout);
        Buffer<float> nodes(n_nodes * node_size(), float_infinity);
        std::fill_n(&nodes[(n_nodes - 1) * node_size()], tree_fanout, -float_infinity);
        for (size_t i = 0; i < boxes.size(); ++i) {
            float* lane = &nodes[(i / tree_fanout * node_size()) + (i % tree_fanout)];
            lane[0] = boxes[i].drift;
            for (size_t axis = 0; axis < n_axes_; ++axis) {
                // NOLINTBEGIN(clang-analyzer-security.ArrayBound): a node has these lines
                lane[((2 * axis) + 1) * tree_fanout] = boxes[i].low[axis];
                lane[((2 * axis) + 2) * tree_fanout] = boxes[i].high[axis];
                // NOLINTEND(clang-analyzer-security.ArrayBound)
            }
        }
        levels_.insert(levels_.begin(), std::move(nodes));
        boxes = merge_boxes(
            boxes.size(), tree_fanout, [&](size_t i) { return boxes[i]; }, team.single_threaded());
    } while (boxes.size() > 1);
}

void CenterTree::project(const Rows& rows, ProjectedRow* out) const {
    kernels_.project_rows(rows, transform_, basis_.empty() ? nullptr : basis_.data(), out);
}

void CenterTree::find_leaves(const ProjectedRow* rows, size_t count, Label* leaves) const {
    std::fill_n(leaves, count, 0);
    for (size_t depth = 0; depth < n_levels(); ++depth)
        kernels_.descend_tree(get_level(depth), rows, count, leaves);
}

}  // namespace fastkm
