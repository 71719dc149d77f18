// The objective that each distance defines. No other file compares a `Distance`.
#pragma once

#include "data/dataset.hpp"

namespace fastkm {

/// Indexes `objectives`. The values are part of the Cython ABI.
enum class Distance : std::uint8_t { euclidean, cosine, manhattan };

enum class CenterKind : std::uint8_t { mean, normalized_mean, median };

/// The objective is the weighted sum of the rows' costs at their centers.
struct Objective {
    const char* name;
    CostKernel Kernels::* cost_kernel;
    int degree;  ///< The cost is the distance to this power: 1 or 2.
    /// Matrices must be constructed with this flag. The cost of a unit row is 2 (1 - cos), and the
    /// caller receives half of it.
    bool normalizes_rows;
    CenterKind center_kind;
    Precision min_precision;  ///< The range of filter precisions that can bound this cost.
    Precision max_precision;
    bool supports_sparse;
    bool is_masked = false;  ///< Whether a NaN in a row adds nothing to its cost.

    void check_matrix(const Matrix& matrix) const {
        if (matrix.is_normalized() != normalizes_rows)
            throw std::logic_error("matrix.is_normalized() must equal objective.normalizes_rows");
        if (!supports_sparse) require_dense(matrix, "metric='" + std::string(name) + "'");
    }
    [[nodiscard]] Precision clamp_precision(Precision precision) const {
        return std::clamp(precision, min_precision, max_precision);
    }
    /// The distance that satisfies the triangle inequality.
    [[nodiscard]] double to_distance(double cost) const {
        return degree == 1 ? cost : std::sqrt(cost);
    }
    /// The distance that the caller receives. `unit` is the inverse of `CostUnits::scale`.
    [[nodiscard]] double to_reported_distance(double cost, double unit) const {
        return normalizes_rows ? cost * unit * unit / 2 : to_distance(cost) * unit;
    }
    /// Converts a weighted sum of costs from `units` to the caller's units.
    [[nodiscard]] double unscale(double sum, const CostUnits& units) const {
        const int exponent = (degree * std::ilogb(units.scale)) + std::ilogb(units.weight_scale);
        return std::ldexp(sum, -exponent - (normalizes_rows ? 1 : 0));
    }
};

inline constexpr std::array objectives{
    Objective{"euclidean", &Kernels::compute_squared_distances, 2, /*normalizes_rows=*/false,
              CenterKind::mean, Precision::int8, Precision::float32_l2, /*supports_sparse=*/true},
    Objective{"cosine", &Kernels::compute_squared_distances, 2, /*normalizes_rows=*/true,
              CenterKind::normalized_mean, Precision::int8, Precision::float32_l2, true},
    Objective{"manhattan", &Kernels::compute_l1_distances, 1, /*normalizes_rows=*/false,
              CenterKind::median, Precision::float32_l1, Precision::float32_l1, false},
};

/// The Euclidean objective over each row's observed columns.
inline constexpr Objective masked_objective{"euclidean",
                                            &Kernels::compute_masked_distances,
                                            2,
                                            /*normalizes_rows=*/false,
                                            CenterKind::mean,
                                            Precision::float32_masked,
                                            Precision::float32_masked,
                                            /*supports_sparse=*/false,
                                            /*is_masked=*/true};

inline const Objective& get_objective(Distance distance) {
    return objectives.at(static_cast<size_t>(distance));
}

/// A data set and the objective to minimize on it. Only Euclidean data may have missing values.
struct Problem : Dataset {
    Problem(Dataset data, const Objective& objective)
        : Dataset(std::move(data)), objective(has_missing() ? masked_objective : objective) {
        objective.check_matrix(matrix);
    }

    const Objective& objective;
};

}  // namespace fastkm
