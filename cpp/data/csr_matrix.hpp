// A matrix in compressed sparse row (CSR) format, and the reader of its rows.
#pragma once

#include "data/matrix.hpp"

namespace fastkm {

/// SciPy's canonical format: the column indices of a row are sorted and unique.
struct CsrArrays {
    const void* values;  ///< float64 or float32.
    bool has_float64_values;
    const void* indices;  ///< int64 or int32.
    bool has_int64_indices;
    const std::int64_t* indptr;
};

/// Whether `indptr` starts at 0 and does not decrease, and each row's indices increase within
/// `n_columns`. The arrays must have `indptr[n_rows]` elements.
bool is_canonical(const CsrArrays& arrays, size_t n_rows, size_t n_columns);

/// Returns the index of `column` among the row's stored elements, or `row.count` if it is absent.
inline size_t find_column(const SparseRow& row, size_t column) {
    const ColumnIndex* end = row.columns + row.count;
    const ColumnIndex* found = std::lower_bound(row.columns, end, column);
    return found != end && *found == column ? static_cast<size_t>(found - row.columns) : row.count;
}

class SparseRowReader;

class CsrMatrix final : public Matrix {
public:
    using Reader = SparseRowReader;

    /// How many rows ahead of a read `prefetch` hides the latency of memory.
    static constexpr size_t prefetch_distance = 2;

    CsrMatrix(size_t n_rows, size_t n_columns, const CsrArrays& arrays, bool normalize = false);

    [[nodiscard]] bool is_sparse() const override { return true; }
    [[nodiscard]] const CsrArrays& arrays() const { return arrays_; }
    /// The number of stored elements. For a result of `select_rows` it is an estimate.
    [[nodiscard]] size_t n_stored() const { return n_equivalent_elements_ / element_cost; }
    [[nodiscard]] std::unique_ptr<Matrix> select_rows(
        const std::vector<size_t>& rows) const override {
        return make_selection(*this, rows);
    }
    void copy_rows(const std::vector<size_t>& rows, double* out, size_t stride) const override;
    /// Requests the first elements of a row that is read soon. Has no effect past the last row.
    void prefetch(size_t row) const;

private:
    friend class SparseRowReader;

    static constexpr size_t element_cost = 8;  ///< Relative to a dense element.

    CsrArrays arrays_;
};

/// Reads one row at a time as float64, in place if possible. Each read invalidates the previous
/// one.
class SparseRowReader {
public:
    explicit SparseRowReader(const CsrMatrix& matrix) : matrix_(&matrix) {}

    [[nodiscard]] const CsrMatrix& matrix() const { return *matrix_; }
    SparseRow read(size_t row);
    /// Like `read`, in a loop over consecutive rows.
    SparseRow read_sequential(size_t row) {
        matrix_->prefetch(row + CsrMatrix::prefetch_distance);
        return read(row);
    }
    /// Like `read`, but the result's `columns` may be null.
    SparseRow read_values(size_t row);

private:
    const CsrMatrix* matrix_;
    Buffer<ColumnIndex> columns_;
    Buffer<double> values_;
};

}  // namespace fastkm
