#include "data/row_reader.hpp"

#include "runtime/paging.hpp"

namespace fastkm {
namespace {

constexpr size_t batch_bytes = size_t{8} << 10U;  ///< A fraction of the L1 cache.

}  // namespace

RowReader::RowReader(const DenseMatrix& matrix, const Kernels& kernels)
    : matrix_(&matrix),
      kernels_(&kernels),
      // The conversion of other layouts reads along the columns, so it needs many rows at once.
      batch_rows_(matrix.is_direct() || !matrix.row_format_
                      ? max_block_rows
                      : ceil_div(batch_bytes, matrix.converted_stride() * matrix.item_size())) {}

void RowReader::locate_rows(size_t first, const Offset* offsets, size_t count) {
    const DenseMatrix& matrix = *matrix_;
    if (!matrix.row_format_ && !matrix.is_demand_paged_) return;
    const ColumnBlock block = matrix.column_blocks_.front();
    if (offsets == all_offsets.data() && !matrix.selection_) {  // The common case needs no offsets.
        const std::byte* row = block.get_row_address(first);
        for (size_t i = 0; i < count; ++i)
            stored_pointers_[i] = row + (static_cast<std::ptrdiff_t>(i) * block.row_stride);
    } else {
        for (size_t i = 0; i < count; ++i) {
            const size_t row = matrix.to_stored_row(first + static_cast<size_t>(offsets[i]));
            stored_pointers_[i] = block.get_row_address(row);
        }
    }
    if (matrix.is_demand_paged_)
        request_pages(stored_pointers_.data(), count, block.n_columns * block.dtype.size);
}

template <class Value>
Value* RowReader::RowBuffer::allocate(size_t count, size_t stride) {
    auto* values = reinterpret_cast<Value*>(bytes.ensure_size(count * stride * sizeof(Value)));
    for (size_t i = 0; i < count; ++i) pointers[i] = values + (i * stride);
    return values;
}

Rows RowReader::load_rows(size_t first, const Offset* offsets, size_t count, size_t begin,
                          size_t end) {
    const DenseMatrix& matrix = *matrix_;
    const size_t n_columns = matrix.n_columns();
    const size_t n_rows = end - begin;
    offsets += begin;
    if (matrix.is_direct() || n_rows == 0) {
        // Hardware prefetchers handle consecutive short rows, but stop at each page of long rows.
        const bool is_run = !matrix.selection_ && n_rows > 1 &&
                            static_cast<size_t>(offsets[n_rows - 1] - offsets[0]) < 2 * n_rows;
        return {stored_pointers_.data() + begin, n_rows, n_columns, matrix.is_double(),
                !is_run || n_columns > max_lanes};
    }

    const size_t stride = matrix.converted_stride();
    const Rows result{converted_.pointers.data(), n_rows, n_columns, matrix.is_double(), false};
    const auto get_stored_rows = [&](FloatFormat format) {
        return StoredRows{stored_pointers_.data() + begin, n_rows, count - end, n_columns, format};
    };
    if (!matrix.is_double()) {
        auto* out = converted_.allocate<float>(n_rows, stride);
        matrix.row_format_ ? kernels_->widen_rows(get_stored_rows(*matrix.row_format_), out, stride)
                           : matrix.convert_rows(first, offsets, n_rows, out);
        return result;
    }

    auto* out = converted_.allocate<double>(n_rows, stride);
    StoredRows source{result.pointers, n_rows, 0, n_columns, FloatFormat::float64};
    if (!matrix.row_format_) {
        matrix.convert_rows(first, offsets, n_rows, out);
    } else if (*matrix.row_format_ < FloatFormat::float32) {
        kernels_->widen_rows(get_stored_rows(*matrix.row_format_),
                             widened_.allocate<float>(n_rows, stride), stride);
        source = {widened_.pointers.data(), n_rows, 0, n_columns, FloatFormat::float32};
    } else {
        source = get_stored_rows(*matrix.row_format_);
    }
    if (!matrix.is_normalized()) return result;

    std::array<Offset, max_block_rows> unscaled;
    const size_t n_unscaled = kernels_->normalize_rows(source, out, stride, unscaled.data());
    for (size_t i = 0; i < n_unscaled; ++i) {
        const auto index = static_cast<size_t>(unscaled[i]);
        matrix.normalize_copy(first + static_cast<size_t>(offsets[index]), out + (index * stride));
    }
    return result;
}

}  // namespace fastkm
