// A tree of bounding boxes over the centers. It splits like a k-d tree, in a projection that never
// increases a distance, and a node has up to `tree_fanout` children.
#pragma once

#include "quantization/affine_transform.hpp"

namespace fastkm {

class CenterTree {
public:
    /// Above this, the error bound of the projection does not hold.
    static constexpr size_t max_columns = 4096;

    /// `drift` has one value for each center. A leaf has `leaf_size` consecutive slots.
    CenterTree(const Centers& centers, const std::vector<float>& drift,
               const AffineTransform& transform, size_t leaf_size, const Context& context);

    /// The center in each slot.
    [[nodiscard]] const std::vector<Label>& order() const { return order_; }
    [[nodiscard]] size_t n_leaves() const { return n_leaves_; }
    [[nodiscard]] Label get_leaf(Label center) const {
        return leaf_of_center_[static_cast<size_t>(center)];
    }
    [[nodiscard]] size_t n_levels() const { return levels_.size(); }
    /// The root has depth 0.
    [[nodiscard]] TreeLevel get_level(size_t depth) const {
        return {levels_[depth].data(), node_size(), n_axes_, depth + 1 == levels_.size()};
    }

    void project(const Rows& rows, ProjectedRow* out) const;
    /// Writes a leaf near each row, by descending into the nearest box at each level.
    void find_leaves(const ProjectedRow* rows, size_t count, Label* leaves) const;

private:
    [[nodiscard]] size_t node_size() const { return (1 + (2 * n_axes_)) * tree_fanout; }
    void select_basis(const Centers& centers, const AffineTransform& transform);
    void build_levels(const ProjectedRow* points, const std::vector<float>& drift, size_t leaf_size,
                      const ThreadTeam& team);

    const Kernels& kernels_;
    AffineTransformView transform_;
    size_t n_axes_;
    size_t n_leaves_;
    std::vector<double> basis_;  ///< Empty if the columns themselves are the axes.
    std::vector<Label> order_;
    std::vector<Label> leaf_of_center_;
    std::vector<Buffer<float>> levels_;
};

}  // namespace fastkm
