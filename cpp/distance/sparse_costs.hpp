// Exact and approximate costs of CSR rows, in time proportional to their stored elements.
#pragma once

#include <mutex>

#include "distance/row_costs.hpp"

namespace fastkm {

/// The reference cost of a sparse row x is |x|² + |c|² - 2 x·c. Where that cancels, it is the
/// squared differences in the stored columns, plus the center's squares in the other columns. It
/// differs from the dense cost only by rounding. Costs at a given center, which give the inertia
/// and the seeding masses, always take the second form.
class CsrRowCosts final : public RowCosts {
public:
    /// `objective.supports_sparse` must be true.
    CsrRowCosts(const CsrMatrix& matrix, const Objective& objective, const Centers& centers,
                double scale, const Context& context);

    [[nodiscard]] const CsrMatrix& matrix() const { return matrix_; }
    /// Whether the rows store enough elements to amortize a transposed copy of the centers.
    [[nodiscard]] bool should_transpose() const {
        return 4 * matrix_.n_stored() >= matrix_.n_columns();
    }
    [[nodiscard]] double compute_cost(const SparseRow& row, size_t center) const;
    [[nodiscard]] double squared_norm(size_t center) const { return squared_norms_[center].high; }

    void compute_assigned(const RowBlock& block, const Label* labels, size_t thread,
                          double* out) override;
    void compute_at_center(size_t first, const Offset* offsets, size_t count, size_t center,
                           size_t thread, double* out) override;
    void compute_table(const RowBlock& block, size_t thread, double* out) override;
    void prepare_table(const ThreadTeam& team) override;

private:
    /// An unevaluated sum with about 106 bits of precision.
    struct DoubleDouble {
        double high = 0;
        double low = 0;
        void add(double term);
    };

    /// A center's squared norm, computed by the first thread that needs it.
    struct ExactNorm {
        std::once_flag once;
        ExactSum sum;
    };

    /// Returns the cost from the row's squared norm and dot product, or -1 if they cancel.
    [[nodiscard]] double expand_square(double row_norm, double product, size_t center) const;
    [[nodiscard]] double sum_differences(const SparseRow& row, size_t center) const;
    /// Needs `transposed_`. `costs` must hold 4 * `stride_` values, of which it writes the first.
    void compute_all_costs(const SparseRow& row, double* costs) const;
    [[nodiscard]] double sum_parts(const SparseRow& row, size_t center, double stored,
                                   DoubleDouble unstored) const;
    /// Returns the sum of the center's squares in the columns that `row` does not store.
    [[nodiscard]] double sum_unstored_exactly(const SparseRow& row, size_t center) const;

    const CsrMatrix& matrix_;
    std::vector<DoubleDouble> squared_norms_;
    mutable std::vector<ExactNorm> exact_norms_;
    size_t stride_;
    Buffer<double> transposed_;  ///< (columns, stride_) and scaled, or empty without a table.
    PerThread<SparseRowReader> readers_;
};

/// Bounds a row's costs at all centers, using float32 dot products. It is thread-safe.
/// The dominant columns, such as one of years, would inflate the error bound of the products, so
/// their squared differences are computed separately, in float64.
class SparseFilter {
public:
    /// The results for one row, by center. Either value may be NaN.
    struct Estimates {
        Buffer<float> dot_products;
        Buffer<double> other_values;  ///< The row's values, with zeros in the dominant columns.
        Buffer<double> cost;
        Buffer<double> error;  ///< A bound on the error of `cost`.

        /// Whether the cost at `center` is certainly above `max_cost`.
        [[nodiscard]] bool is_above(size_t center, double max_cost) const {
            return std::isfinite(cost[center]) && cost[center] - error[center] > max_cost;
        }
    };

    SparseFilter(const CsrRowCosts& costs, const Context& context);

    void estimate_costs(const SparseRow& row, Estimates& out) const;

private:
    /// Writes the costs in the dominant columns to `out.cost`, and returns `row` without them.
    SparseRow split_row(const SparseRow& row, Estimates& out) const;

    const CsrRowCosts& costs_;
    const Kernels& kernels_;
    size_t stride_;
    Buffer<float> transposed_;  ///< (columns, stride_), or empty if not `should_transpose`.
    std::vector<ColumnIndex> dominant_columns_;
    std::vector<double> dominant_values_;  ///< (dominant columns, centers).
    std::vector<double> squared_norms_;    ///< Of the centers, without the dominant columns.
};

}  // namespace fastkm
