// The float64 costs (squared Euclidean or Manhattan distances) of rows at fixed centers.
#pragma once

#include "distance/binned_sum.hpp"
#include "distance/centers.hpp"
#include "distance/objective.hpp"

namespace fastkm {

/// Has a dense and a CSR implementation. Calls with different `thread` values can be concurrent.
class RowCosts {
public:
    virtual ~RowCosts() = default;

    [[nodiscard]] const Centers& centers() const { return centers_; }
    /// The power of two that multiplies the differences.
    [[nodiscard]] double scale() const { return scale_; }

    /// Writes the cost of row i at center `labels[i]`, or at center 0 if `labels` is null.
    virtual void compute_assigned(const RowBlock& block, const Label* labels, size_t thread,
                                  double* out) = 0;
    /// Writes the cost of row `first + offsets[i]` at `center`.
    virtual void compute_at_center(size_t first, const Offset* offsets, size_t count, size_t center,
                                   size_t thread, double* out) = 0;
    /// Writes the costs at all centers, with shape (centers, rows).
    virtual void compute_table(const RowBlock& block, size_t thread, double* out) = 0;
    /// Precomputes what makes `compute_table` faster on many rows.
    virtual void prepare_table(const ThreadTeam& /*team*/) {}

protected:
    RowCosts(const Centers& centers, double scale, const Kernels& kernels)
        : centers_(centers), scale_(scale), kernels_(kernels) {}

    const Centers& centers_;
    double scale_;
    const Kernels& kernels_;
};

std::unique_ptr<RowCosts> make_row_costs(const Matrix& matrix, const Objective& objective,
                                         const Centers& centers, double scale,
                                         const Context& context);

/// The scale of `compute_shared_units` for unweighted rows, which it validates.
double compute_shared_scale(const Matrix& matrix, const Objective& objective,
                            const Centers& centers, const Context& context);

/// Returns each row's cost at the center of its label, or at center 0 if `labels` is null.
Buffer<double> compute_assigned_costs(const Matrix& matrix, const Objective& objective,
                                      const Centers& centers, const Label* labels, double scale,
                                      const Context& context);

/// Returns each cluster's weighted sum of costs at its center.
std::vector<BinnedSum> sum_cluster_costs(const Dataset& data, RowCosts& costs, const Label* labels,
                                         const ThreadTeam& team);
/// Computes the costs in `problem.units`.
std::vector<BinnedSum> sum_cluster_costs(const Problem& problem, const Centers& centers,
                                         const Label* labels, const Context& context);

struct RowCost {
    double cost;
    size_t row;
    Label label;

    /// Orders by descending cost, then by ascending row.
    bool operator<(const RowCost& other) const {
        return cost != other.cost ? cost > other.cost : row < other.row;
    }
};

/// Returns, in order, the up to `count` rows of positive weight with the highest nonzero costs.
std::vector<RowCost> find_farthest_rows(const Problem& problem, const Centers& centers,
                                        const Label* labels, size_t count, const Context& context);

}  // namespace fastkm
