// The base class of dense and CSR matrices: the shape, and the division into blocks of rows.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <stdexcept>
#include <vector>

#include "runtime/buffer.hpp"
#include "runtime/parallel.hpp"
#include "simd/kernels.hpp"

namespace fastkm {

constexpr size_t pad_to_lanes(size_t count) { return round_up_to(count, max_lanes); }

/// Above this magnitude, a sum of squared differences could overflow a double.
constexpr double max_magnitude = 1e140;

/// The matrix cannot be clustered. The caller locates the element or row for its own message.
struct InvalidValueError : std::invalid_argument {
    InvalidValueError()
        : std::invalid_argument(
              "X or a center has a value that is not finite or exceeds 1e140 in magnitude, or a "
              "row of zeros "
              "and positive weight with metric='cosine'") {}
};

/// Scales `row` to unit L2 norm. Returns false, and leaves it unchanged, if it is all zeros.
/// `Kernels::normalize_rows` gives the same bits.
inline bool normalize_row(double* row, size_t n_columns) {
    const auto compute_squared_norm = [&] {
        std::array<double, n_norm_sums> sums{};
        size_t column = 0;
        for (; column + sums.size() <= n_columns; column += sums.size()) {
            for (size_t i = 0; i < sums.size(); ++i) sums[i] += row[column + i] * row[column + i];
        }
        for (; column < n_columns; ++column) sums[0] += row[column] * row[column];
        return std::accumulate(sums.begin(), sums.end(), 0.0);
    };
    const auto scale_row = [&](double factor) {
        for (size_t column = 0; column < n_columns; ++column) row[column] *= factor;
    };
    double squared_norm = compute_squared_norm();
    if (squared_norm < min_squared_norm || squared_norm > max_squared_norm) {
        scale_row(squared_norm < 1 ? 0x1p600 : 0x1p-600);
        squared_norm = compute_squared_norm();
    }
    if (squared_norm != 0) scale_row(1 / std::sqrt(squared_norm));
    return squared_norm != 0;
}

/// Consecutive rows: the unit of parallel work.
struct RowBlock {
    size_t index;
    size_t first;
    size_t count;
};

/// A read-only view of the caller's memory.
class Matrix {
public:
    virtual ~Matrix() = default;

    [[nodiscard]] size_t n_rows() const { return n_rows_; }
    [[nodiscard]] size_t n_columns() const { return n_columns_; }
    [[nodiscard]] virtual bool is_sparse() const = 0;
    /// Whether the values, as they are read, need more precision than float32.
    [[nodiscard]] bool is_double() const { return is_double_; }
    /// Whether rows are read with unit L2 norm. Reading a zero row then throws InvalidValueError.
    [[nodiscard]] bool is_normalized() const { return is_normalized_; }
    /// A zero row whose weight is 0 is then normalized to (1, 0, ..., 0). `weights` may be null.
    void allow_zero_rows(const double* weights) { row_weights_ = weights; }

    /// Whether NaN is a missing value instead of an invalid one.
    [[nodiscard]] bool is_masked() const { return is_masked_; }
    void set_masked(bool is_masked) { is_masked_ = is_masked; }

    /// A multiple of `max_lanes`, chosen so that a block fits in a core's cache.
    [[nodiscard]] size_t block_rows() const { return block_rows_; }
    /// Divides the rows into about `count` blocks, if they are fewer, for as many threads.
    void split_blocks(size_t count) {
        block_rows_ = std::min(block_rows_, round_up_to(ceil_div(n_rows_, count), 4 * max_lanes));
    }
    [[nodiscard]] size_t n_blocks() const { return ceil_div(n_rows_, block_rows_); }
    [[nodiscard]] RowBlock block(size_t index) const {
        const size_t first = index * block_rows_;
        return {index, first, std::min(block_rows_, n_rows_ - first)};
    }

    /// An estimate of the cycles needed to filter all rows against `n_centers` centers.
    [[nodiscard]] double cycles_per_pass(size_t n_centers) const {
        const size_t work = n_equivalent_elements_ + (4 * n_rows_);
        return static_cast<double>(work) * static_cast<double>(n_centers + 8) / 32;
    }

    /// A view of `rows`, in that order. There must be at least one.
    [[nodiscard]] virtual std::unique_ptr<Matrix> select_rows(
        const std::vector<size_t>& rows) const = 0;
    /// The index of `row` in the caller's memory. It differs only in a result of `select_rows`.
    [[nodiscard]] size_t to_stored_row(size_t row) const {
        return selection_ ? (*selection_)[row] : row;
    }

    /// Writes the `n_columns` values of `rows[i]` to `out + i * stride`.
    virtual void copy_rows(const std::vector<size_t>& rows, double* out, size_t stride) const = 0;

protected:
    Matrix(size_t n_rows, bool normalize)
        : n_rows_(n_rows), is_double_(normalize), is_normalized_(normalize) {}

    /// A unit vector has a nearest center. At the origin, every pass would re-rank all centers.
    void replace_zero_row(size_t row, double* values) const {
        if (row_weights_ == nullptr || row_weights_[to_stored_row(row)] != 0)
            throw InvalidValueError();
        values[0] = 1;
    }

    template <class Format>
    static std::unique_ptr<Matrix> make_selection(const Format& matrix,
                                                  const std::vector<size_t>& rows) {
        std::unique_ptr<Matrix> view = std::make_unique<Format>(matrix);
        view->n_equivalent_elements_ =
            ceil_div(view->n_equivalent_elements_, view->n_rows_) * rows.size();
        view->n_rows_ = rows.size();
        view->selection_ = std::make_shared<Buffer<size_t>>(rows.size());
        for (size_t i = 0; i < rows.size(); ++i)
            (*view->selection_)[i] = matrix.to_stored_row(rows[i]);
        return view;
    }

    std::shared_ptr<Buffer<size_t>> selection_;
    size_t n_rows_;
    size_t n_columns_ = 0;
    size_t block_rows_ = 0;
    size_t n_equivalent_elements_ = 0;  ///< The size of a dense matrix with the same pass time.
    bool is_double_;
    bool is_normalized_;
    bool is_masked_ = false;
    const double* row_weights_ = nullptr;
};

/// Calls `function(block, thread)` for all blocks in parallel.
template <class Function>
void for_each_block(const Matrix& matrix, const ThreadTeam& team, Function function) {
    team.parallel_for(matrix.n_blocks(),
                      [&](size_t i, size_t thread) { function(matrix.block(i), thread); });
}

}  // namespace fastkm
