// Distances between selected rows in any metric, in blocks of 64 × 64 pairs.
#pragma once

#include "data/formats.hpp"
#include "runtime/context.hpp"

namespace fastkm {

enum class Metric : std::uint8_t {
    euclidean,
    sqeuclidean,
    manhattan,
    chebyshev,
    minkowski,
    canberra,
    cosine,
    jaccard,
    precomputed,
};

/// The rows to compare, in order, and their metric. A group is `distance_block_size` points.
struct Points {
    const Matrix& matrix;  ///< Finite or masked. With `precomputed`, it is square and direct.
    const Offset* rows;
    size_t count;
    Metric metric;
    double power;  ///< Of `minkowski`.
    double scale;  ///< A power of two that multiplies every element. 1 for `cosine`.
    double disjoint_distance = 0;  ///< Of two masked rows that share no observed column.

    [[nodiscard]] size_t n_groups() const { return ceil_div(count, distance_block_size); }
    [[nodiscard]] size_t group_size(size_t group) const {
        return std::min(distance_block_size, count - (group * distance_block_size));
    }
    /// The number of groups that one task loads. It determines the order of summation.
    [[nodiscard]] size_t groups_per_task() const;
    [[nodiscard]] double cycles_for_all_pairs() const;
};

enum Side : std::uint8_t { x_side, y_side };

/// Has dense, CSR and precomputed implementations. Each thread needs its own instance.
class DistanceBlockBuilder {
public:
    virtual ~DistanceBlockBuilder() = default;

    void load_groups(Side side, size_t first_group, size_t n_groups);
    /// Element (j, i) is the distance from point i of `x_group` to point j of `y_group`.
    double* compute_block(size_t x_group, size_t y_group);

protected:
    static constexpr size_t size = distance_block_size;

    explicit DistanceBlockBuilder(const Points& points) : points_(points) {}

    /// Loads `count` points, then zero rows up to `capacity`, and sets their `nonzero_counts_`.
    virtual void load_points(Side side, const Offset* rows, size_t count, size_t capacity) = 0;
    /// The arguments are the indices of the first points among those loaded on each side.
    virtual void fill_block(size_t x_offset, size_t y_offset) = 0;

    const Points& points_;
    std::array<size_t, 2> first_points_{};
    std::array<std::vector<double>, 2> nonzero_counts_;  ///< Used by cosine and Jaccard.
    Buffer<double> distances_{size * size, 0.0};
};

/// With `is_fused`, the arithmetic is faster, but its last bits differ from R's and SciPy's.
std::unique_ptr<DistanceBlockBuilder> make_block_builder(const Points& points, bool is_fused,
                                                         const Kernels& kernels);
std::unique_ptr<DistanceBlockBuilder> make_csr_block_builder(const CsrMatrix& matrix,
                                                             const Points& points);

/// Writes the distances of all pairs i < j, in SciPy's condensed order.
void compute_condensed_distances(const Points& points, double* out, const Context& context);

}  // namespace fastkm
