// Provides the rows of a dense matrix to the kernels, as contiguous floats or doubles.
#pragma once

#include <cstring>

#include "data/dense_matrix.hpp"

namespace fastkm {

/// Converts and normalizes the rows if necessary. Each read invalidates the previous one.
class RowReader {
public:
    RowReader(const DenseMatrix& matrix, const Kernels& kernels);

    [[nodiscard]] const DenseMatrix& matrix() const { return *matrix_; }
    Rows read(const RowBlock& block) { return read(block.first, all_offsets.data(), block.count); }
    Rows read(size_t first, const Offset* offsets, size_t count) {
        locate_rows(first, offsets, count);
        return load_rows(first, offsets, count, 0, count);
    }

    /// Like `read`, but in batches that are still in cache after their conversion. Calls
    /// `visit(rows, begin)`, where `begin` is a multiple of `Multiple` and indexes `offsets`.
    template <size_t Multiple = 1, class Visit>
    void read_batches(size_t first, const Offset* offsets, size_t count, Visit visit) {
        locate_rows(first, offsets, count);
        const size_t step = round_up_to(batch_rows_, Multiple);
        for (size_t begin = 0; begin < count; begin += step)
            visit(load_rows(first, offsets, count, begin, std::min(begin + step, count)), begin);
    }
    template <size_t Multiple = 1, class Visit>
    void read_batches(const RowBlock& block, Visit visit) {
        read_batches<Multiple>(block.first, all_offsets.data(), block.count, visit);
    }

private:
    using RowPointers = std::array<const void*, max_block_rows>;

    struct RowBuffer {
        /// Sizes `bytes` for `count` rows, and sets `pointers` to them.
        template <class Value>
        Value* allocate(size_t count, size_t stride);

        Buffer<std::byte> bytes;
        RowPointers pointers;
    };

    void locate_rows(size_t first, const Offset* offsets, size_t count);
    /// Returns those from `begin` to `end` of the `count` rows that were located.
    Rows load_rows(size_t first, const Offset* offsets, size_t count, size_t begin, size_t end);

    const DenseMatrix* matrix_;
    const Kernels* kernels_;
    size_t batch_rows_;
    RowPointers stored_pointers_;
    RowBuffer widened_;  ///< 16-bit rows as floats, before their normalization.
    RowBuffer converted_;
};

inline Rows slice_rows(const Rows& rows, size_t first, size_t count) {
    return {rows.pointers + first, count, rows.n_columns, rows.is_double, rows.is_scattered};
}

template <class Value>
double load_element(const void* row, size_t column) {
    Value value = 0;
    std::memcpy(&value, static_cast<const std::byte*>(row) + (column * sizeof value), sizeof value);
    return value;
}

inline double get_element(const Rows& rows, size_t row, size_t column) {
    return rows.is_double ? load_element<double>(rows.pointers[row], column)
                          : load_element<float>(rows.pointers[row], column);
}

/// Calls `visit(column, value)` for each element of a row.
template <class Visit>
void for_each_element(const Rows rows, size_t row, Visit visit) {
    const void* values = rows.pointers[row];
    if (rows.is_double) {
        for (size_t i = 0; i < rows.n_columns; ++i) visit(i, load_element<double>(values, i));
    } else {
        for (size_t i = 0; i < rows.n_columns; ++i) visit(i, load_element<float>(values, i));
    }
}

}  // namespace fastkm
