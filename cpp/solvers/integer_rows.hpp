// A dense copy of rows that is rounded to a grid of 16-bit integers.
#pragma once

#include "distance/centers.hpp"
#include "simd/integer_types.hpp"

namespace fastkm {

/// The grid has one step size for all columns, and covers the ranges of a data set.
class IntegerGrid {
public:
    explicit IntegerGrid(const Dataset& data);

    [[nodiscard]] double scale() const { return scale_; }  ///< The inverse of the step size.
    [[nodiscard]] const double* origin() const { return origin_.data(); }  ///< Padded.
    /// `Dataset::fill_values` on the grid. It is empty if no value is missing.
    [[nodiscard]] const std::vector<double>& fill_values() const { return fill_values_; }
    /// Converts from the grid to the units of the data, and clamps to the ranges.
    void decode(Centers& centers) const;

private:
    const ColumnRanges& ranges_;
    std::vector<double> origin_;
    double scale_;
    std::vector<double> fill_values_;
};

class IntegerRows {
public:
    /// `weights` is null or positive. The rows must be within the grid's ranges.
    IntegerRows(const Matrix& matrix, const double* weights, const IntegerGrid& grid,
                const Context& context);

    [[nodiscard]] size_t count() const { return count_; }
    [[nodiscard]] size_t n_columns() const { return n_columns_; }
    [[nodiscard]] size_t mask_offset() const { return mask_offset_; }  ///< See `IntegerRowsView`.
    [[nodiscard]] size_t stride() const { return stride_; }
    [[nodiscard]] size_t n_tiles() const { return ceil_div(count_, integer_tile_rows); }
    [[nodiscard]] bool has_weights() const { return !weights_.empty(); }
    /// The weights are proportional to the caller's, and rounded up to integers.
    [[nodiscard]] double weight(size_t row) const { return weights_.empty() ? 1 : weights_[row]; }
    [[nodiscard]] double total_weight() const { return total_weight_; }
    [[nodiscard]] Word squared_norm(size_t row) const { return squared_norms_[row]; }
    [[nodiscard]] IntegerRowsView view() const;
    /// A missing value becomes NaN, or with `fills_missing` the grid's fill value.
    void copy_row(size_t row, bool fills_missing, double* out) const;

    /// Sorts the rows, and `labels` with them.
    void sort_by_label(Label* labels, size_t n_labels);

private:
    void set_weights(const double* weights);
    void mask_missing(const Rows& rows, std::int16_t* out) const;
    void pack_tiles();

    size_t count_;
    size_t n_columns_;
    std::vector<double> fill_values_;
    size_t mask_offset_;
    size_t stride_;
    const Kernels& kernels_;
    ThreadTeam team_;
    Buffer<std::int16_t> values_;
    Buffer<Word> tiles_;
    Buffer<Word> squared_norms_;
    std::vector<double> weights_;
    double total_weight_;
};

/// Calls `function(begin, end)` in parallel, for ranges of tiles that cover `n_tiles`.
template <class Function>
void for_each_tile_range(size_t n_tiles, const ThreadTeam& team, Function function) {
    constexpr size_t size = max_block_rows / integer_tile_rows;
    if (n_tiles <= size) return function(0, n_tiles);  // A loop costs as much as a few tiles.
    team.parallel_for(ceil_div(n_tiles, size), [&](size_t range, size_t /*thread*/) {
        function(range * size, std::min((range + 1) * size, n_tiles));
    });
}

}  // namespace fastkm
