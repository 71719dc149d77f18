#include "data/csr_matrix.hpp"

#include <string>

namespace fastkm {
namespace {

/// Converts the elements of `array` from `bounds[0]` up to `bounds[1]`.
template <class From, class To>
void copy_elements(const void* array, const std::int64_t* bounds, To* out) {
    const auto* elements = static_cast<const From*>(array);
    std::copy(elements + bounds[0], elements + bounds[1], out);
}

/// Counts the decreases between all adjacent indices, and requires that they are at the starts of
/// rows. Unlike a loop over each row, that runs at the speed of memory even if the rows are short.
template <class Index>
bool has_canonical_indices(const CsrArrays& arrays, size_t n_rows, size_t n_columns) {
    constexpr std::int64_t batch = 4096;  // Indices that stay in cache for the tests of their rows.
    const auto* indices = static_cast<const Index*>(arrays.indices);
    const std::int64_t* indptr = arrays.indptr;
    const auto count_decrease = [indices](std::int64_t i) {
        return indices[i] <= indices[i - 1] ? 1 : 0;
    };
    size_t row = 0;
    for (std::int64_t first = 0; first < indptr[n_rows]; first += batch) {
        const std::int64_t end = std::min(first + batch, indptr[n_rows]);
        int n_decreases = 0;
        for (std::int64_t i = std::max<std::int64_t>(first, 1); i < end; ++i)
            n_decreases += count_decrease(i);
        for (; indptr[row] < end; ++row) {
            const std::int64_t start = indptr[row];
            if (start == indptr[row + 1]) continue;
            if (indices[start] < 0 ||
                static_cast<size_t>(indices[indptr[row + 1] - 1]) >= n_columns)
                return false;
            if (start > 0) n_decreases -= count_decrease(start);
        }
        if (n_decreases != 0) return false;
    }
    return true;
}

// GCC deletes a call of a function that only prefetches, unless it is inlined.
[[gnu::always_inline]] inline void prefetch_elements(const void* array, size_t item_size,
                                                     const std::int64_t* bounds) {
    constexpr size_t max_count = 256;  // The hardware prefetcher covers the rest.
    const char* start =
        static_cast<const char*>(array) + (static_cast<size_t>(bounds[0]) * item_size);
    const size_t n_bytes =
        std::min(static_cast<size_t>(bounds[1] - bounds[0]), max_count) * item_size;
    for (size_t i = 0; i < n_bytes; i += cache_line) __builtin_prefetch(start + i);
    __builtin_prefetch(start + n_bytes);
}

}  // namespace

bool is_canonical(const CsrArrays& arrays, size_t n_rows, size_t n_columns) {
    if (arrays.indptr[0] != 0 || !std::is_sorted(arrays.indptr, arrays.indptr + n_rows + 1))
        return false;
    return arrays.has_int64_indices
               ? has_canonical_indices<std::int64_t>(arrays, n_rows, n_columns)
               : has_canonical_indices<std::int32_t>(arrays, n_rows, n_columns);
}

CsrMatrix::CsrMatrix(size_t n_rows, size_t n_columns, const CsrArrays& arrays, bool normalize)
    : Matrix(n_rows, normalize), arrays_(arrays) {
    if (n_columns > std::numeric_limits<ColumnIndex>::max())
        throw std::invalid_argument("sparse X must have fewer than 2^32 columns, got " +
                                    std::to_string(n_columns));
    n_columns_ = n_columns;
    block_rows_ = max_block_rows / 4;
    n_equivalent_elements_ = element_cost * static_cast<size_t>(arrays.indptr[n_rows]);
    is_double_ = is_double_ || arrays.has_float64_values;
}

void CsrMatrix::copy_rows(const std::vector<size_t>& rows, double* out, size_t stride) const {
    SparseRowReader reader(*this);
    for (size_t i = 0; i < rows.size(); ++i, out += stride) {
        const SparseRow row = reader.read(rows[i]);
        std::fill_n(out, n_columns_, 0.0);
        for (size_t j = 0; j < row.count; ++j) out[row.columns[j]] = row.values[j];
    }
}

void CsrMatrix::prefetch(size_t row) const {
    if (row >= n_rows_) return;
    if (selection_ && row + prefetch_distance < n_rows_)
        __builtin_prefetch(arrays_.indptr + to_stored_row(row + prefetch_distance));
    const std::int64_t* bounds = arrays_.indptr + to_stored_row(row);
    prefetch_elements(arrays_.indices, arrays_.has_int64_indices ? 8 : 4, bounds);
    prefetch_elements(arrays_.values, arrays_.has_float64_values ? 8 : 4, bounds);
}

SparseRow SparseRowReader::read_values(size_t row) {
    const CsrArrays& arrays = matrix_->arrays();
    const std::int64_t* bounds = arrays.indptr + matrix_->to_stored_row(row);
    const auto count = static_cast<size_t>(bounds[1] - bounds[0]);
    if (arrays.has_float64_values && !matrix_->is_normalized())
        return {nullptr, static_cast<const double*>(arrays.values) + bounds[0], count};
    double* values = values_.ensure_size(count + 1);
    arrays.has_float64_values ? copy_elements<double>(arrays.values, bounds, values)
                              : copy_elements<float>(arrays.values, bounds, values);
    if (!matrix_->is_normalized() || normalize_row(values, count)) return {nullptr, values, count};
    matrix_->replace_zero_row(row, values);
    static constexpr ColumnIndex first_column = 0;
    return {&first_column, values, 1};
}

SparseRow SparseRowReader::read(size_t row) {
    const SparseRow result = read_values(row);
    if (result.columns != nullptr) return result;
    const CsrArrays& arrays = matrix_->arrays();
    const std::int64_t* bounds = arrays.indptr + matrix_->to_stored_row(row);
    if (!arrays.has_int64_indices)
        return {static_cast<const ColumnIndex*>(arrays.indices) + bounds[0], result.values,
                result.count};
    ColumnIndex* columns = columns_.ensure_size(result.count + 1);
    copy_elements<std::int64_t>(arrays.indices, bounds, columns);
    return {columns, result.values, result.count};
}

}  // namespace fastkm
