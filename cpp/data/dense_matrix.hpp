// A dense matrix in the caller's dtypes and memory layout.
#pragma once

#include <optional>

#include "data/matrix.hpp"
#include "runtime/context.hpp"

namespace fastkm {

/// An element type, in NumPy's terms.
struct Dtype {
    char kind;  ///< 'f', 'i', 'u' or 'b'; 'V' for bfloat16.
    size_t size;
    bool is_byte_swapped;

    bool operator==(const Dtype& other) const {
        return kind == other.kind && size == other.size && is_byte_swapped == other.is_byte_swapped;
    }
};

/// Adjacent columns of one dtype. An array is one block; a data frame can have several.
struct ColumnBlock {
    const std::byte* data;
    Dtype dtype;
    size_t n_columns;
    std::ptrdiff_t row_stride;  ///< Both strides are in bytes.
    std::ptrdiff_t column_stride;

    [[nodiscard]] const std::byte* get_row_address(size_t first, Offset offset = 0) const {
        return data + ((static_cast<std::ptrdiff_t>(first) + offset) * row_stride);
    }
};

/// Selects all rows of a block.
inline constexpr std::array<Offset, max_block_rows> all_offsets = [] {
    std::array<Offset, max_block_rows> offsets{};
    for (size_t i = 0; i < max_block_rows; ++i) offsets[i] = static_cast<Offset>(i);
    return offsets;
}();

class RowReader;

class DenseMatrix final : public Matrix {
public:
    using Reader = RowReader;

    DenseMatrix(size_t n_rows, const std::vector<ColumnBlock>& blocks, bool normalize = false);
    /// A view of contiguous floats or doubles in row-major order.
    template <class Value>
    DenseMatrix(const Value* values, size_t n_rows, size_t n_columns, bool normalize = false)
        : DenseMatrix(n_rows,
                      {make_row_major(values, sizeof(Value), n_columns, n_columns * sizeof(Value))},
                      normalize) {}

    [[nodiscard]] bool is_sparse() const override { return false; }
    /// Whether the kernels can read the rows in place, without conversion.
    [[nodiscard]] bool is_direct() const { return is_direct_; }
    /// The most bytes loaded from memory for each element when a single row is read.
    [[nodiscard]] size_t bytes_fetched_per_element() const;
    /// A view of `count` adjacent columns, without normalization.
    [[nodiscard]] DenseMatrix slice_columns(size_t first, size_t count) const;
    [[nodiscard]] std::unique_ptr<Matrix> select_rows(
        const std::vector<size_t>& rows) const override {
        return make_selection(*this, rows);
    }

    /// A view whose row i is row `get_row(i)`, for every row.
    template <class GetRow>
    [[nodiscard]] DenseMatrix permute_rows(const ThreadTeam& team, GetRow get_row) const {
        DenseMatrix view = *this;
        view.selection_ = std::make_shared<Buffer<size_t>>(n_rows_);
        for_each_block(*this, team, [&](const RowBlock& block, size_t /*thread*/) {
            for (size_t i = block.first; i < block.first + block.count; ++i)
                (*view.selection_)[i] = to_stored_row(get_row(i));
        });
        return view;
    }
    /// Whether rows can be read in any order at about the same cost.
    [[nodiscard]] bool has_random_access() const {
        return bytes_fetched_per_element() <= sizeof(double) && !is_demand_paged_;
    }

    /// Writes doubles if `is_double`, and otherwise floats. `stride` is in bytes.
    void copy_all_rows(std::byte* out, size_t stride, const Context& context) const;
    /// Returns a direct copy, `packed_bytes` in size, whose rows are bit-identical.
    [[nodiscard]] DenseMatrix pack(const Context& context) const;
    [[nodiscard]] size_t packed_bytes() const { return n_rows_ * converted_stride() * item_size(); }

    /// For a row-major file that is mapped without read-ahead: each read then requests its pages.
    void enable_demand_paging() { is_demand_paged_ = true; }
    void prefetch(size_t row) const;  ///< Has no effect unless the row is contiguous.
    /// The memory of a block's rows. It is empty past the last block, or if they are not adjacent.
    [[nodiscard]] ByteRange get_block_bytes(size_t index) const;
    void copy_row(size_t row, double* out) const;
    void copy_rows(const std::vector<size_t>& rows, double* out, size_t stride) const override;

private:
    friend class RowReader;

    static ColumnBlock make_row_major(const void* data, size_t item_size, size_t n_columns,
                                      size_t row_stride);
    [[nodiscard]] size_t item_size() const { return is_double_ ? sizeof(double) : sizeof(float); }
    [[nodiscard]] size_t converted_stride() const;  ///< In elements.
    /// Converts any dtypes and layout, without normalization. `To` is float or double.
    template <class To>
    void convert_rows(size_t first, const Offset* offsets, size_t count, To* out) const;
    void normalize_copy(size_t row, double* values) const;

    std::vector<ColumnBlock> column_blocks_;
    std::shared_ptr<Buffer<std::byte>> storage_;  ///< Set only in a packed copy.
    std::optional<FloatFormat> row_format_;       ///< Set if each row is contiguous, native floats.
    bool is_direct_ = false;
    bool is_demand_paged_ = false;
};

}  // namespace fastkm
