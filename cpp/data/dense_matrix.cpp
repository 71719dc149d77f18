#include "data/dense_matrix.hpp"

#include <cstdlib>
#include <string>

#include "data/row_reader.hpp"

namespace fastkm {
namespace {

struct Float16 {
    std::uint16_t bits;

    explicit operator float() const {
        const unsigned exponent = (bits >> 10U) & 0x1FU;
        const unsigned fraction = bits & 0x3FFU;
        const std::uint32_t rebiased =
            ((exponent == 0x1F ? 0xFF : exponent + 112) << 23U) | (fraction << 13U);
        float magnitude = 0;
        std::memcpy(&magnitude, &rebiased, sizeof magnitude);
        if (exponent == 0) magnitude = static_cast<float>(fraction) * 0x1p-24F;
        return (bits & 0x8000U) != 0 ? -magnitude : magnitude;
    }
    explicit operator double() const { return static_cast<float>(*this); }
};

/// The upper 16 bits of a float.
struct BFloat16 {
    std::uint16_t bits;

    explicit operator float() const {
        const std::uint32_t widened = std::uint32_t{bits} << 16U;
        float value = 0;
        std::memcpy(&value, &widened, sizeof value);
        return value;
    }
    explicit operator double() const { return static_cast<float>(*this); }
};

/// NumPy treats any nonzero byte as true.
struct Bool8 {
    std::uint8_t byte;

    explicit operator float() const { return byte != 0 ? 1 : 0; }
    explicit operator double() const { return byte != 0 ? 1 : 0; }
};

/// Calls `visit` with a value of the C++ type that corresponds to `dtype`.
template <class Visit>
void dispatch_dtype(const Dtype& dtype, Visit visit) {
    const auto try_type = [&](char kind, auto value) {
        const bool matches = dtype.kind == kind && dtype.size == sizeof value;
        if (matches) visit(value);
        return matches;
    };
    const auto try_kind = [&](char kind, auto... value) { return (try_type(kind, value) || ...); };
    if (try_kind('f', float{}, double{}, Float16{}, 0.0L) || try_kind('V', BFloat16{}) ||
        try_kind('b', Bool8{}) ||
        try_kind('u', std::uint8_t{}, std::uint16_t{}, std::uint32_t{}, std::uint64_t{}) ||
        try_kind('i', std::int8_t{}, std::int16_t{}, std::int32_t{}, std::int64_t{}))
        return;
    throw std::invalid_argument("X must have a float, integer or bool dtype, got " +
                                (dtype.kind + std::to_string(dtype.size)));
}

template <class From, bool IsByteSwapped>
From load_unaligned(const std::byte* address) {
    std::array<std::byte, sizeof(From)> bytes;
    std::memcpy(bytes.data(), address, sizeof(From));
    if constexpr (IsByteSwapped) std::reverse(bytes.begin(), bytes.end());
    From value;
    std::memcpy(&value, bytes.data(), sizeof(From));
    return value;
}

/// With several column blocks, this many rows are converted at once so the output stays in cache.
constexpr size_t rows_per_batch = 32;

template <class From, bool IsByteSwapped, class To>
void convert_block(const ColumnBlock block, size_t first, const Offset* offsets, size_t count,
                   To* out, size_t stride) {
    const auto load = [](const std::byte* address) {
        return static_cast<To>(load_unaligned<From, IsByteSwapped>(address));
    };
    const auto convert_columns = [&](size_t begin, auto n_columns, auto column_stride) {
        for (size_t i = 0; i < count; ++i) {
            const std::byte* row = block.get_row_address(first, offsets[i]);
            To* __restrict out_row = out + (i * stride);
            for (size_t column = begin; column < begin + n_columns; ++column)
                out_row[column] = load(row + (static_cast<std::ptrdiff_t>(column) * column_stride));
        }
    };
    constexpr std::integral_constant<std::ptrdiff_t, sizeof(From)> contiguous;
    if (block.column_stride == contiguous && block.n_columns > 1) {
        convert_columns(0, block.n_columns, contiguous);
        return;
    }
    constexpr size_t batch = 8;  // Columns.
    if (block.n_columns < batch) {
        const auto prefetch_offset = static_cast<std::ptrdiff_t>(rows_per_batch) * block.row_stride;
        for (size_t column = 0; column < block.n_columns; ++column) {
            const auto shift = static_cast<std::ptrdiff_t>(column) * block.column_stride;
            for (size_t i = 0; i < count; ++i) {
                const std::byte* address = block.get_row_address(first, offsets[i]) + shift;
                __builtin_prefetch(address + prefetch_offset, 0, 2);
                out[(i * stride) + column] = load(address);
            }
        }
        return;
    }
    // The part of a column in one block of rows is too short for the hardware prefetcher.
    std::array<const std::byte*, max_block_rows> lines;  // The first column's cache lines.
    size_t n_lines = 0;
    for (size_t i = 0; i < count; ++i) {
        lines[n_lines] = block.get_row_address(first, offsets[i]);
        n_lines += n_lines == 0 || std::abs(lines[n_lines] - lines[n_lines - 1]) >= 48 ? 1 : 0;
    }
    const size_t lookahead = batch * std::max<size_t>(8 / std::max<size_t>(n_lines, 1), 1);
    for (size_t begin = 0, n_prefetched = 0; begin < block.n_columns; begin += batch) {
        const size_t prefetch_end = std::min(begin + batch + lookahead, block.n_columns);
        for (; n_prefetched < prefetch_end; ++n_prefetched) {
            const auto shift = static_cast<std::ptrdiff_t>(n_prefetched) * block.column_stride;
            for (size_t i = 0; i < n_lines; ++i) __builtin_prefetch(lines[i] + shift, 0, 2);
        }
        if (begin + batch <= block.n_columns) {
            convert_columns(begin, std::integral_constant<size_t, batch>(), block.column_stride);
        } else {
            convert_columns(begin, block.n_columns - begin, block.column_stride);
        }
    }
}

/// Appends `column` to `block` if it continues the block's stride, as in a data frame that views
/// one array. Returns whether it did.
bool try_append(ColumnBlock& block, const ColumnBlock& column) {
    if (column.n_columns != 1 || !(column.dtype == block.dtype) ||
        column.row_stride != block.row_stride)
        return false;
    const auto offset =
        reinterpret_cast<std::intptr_t>(column.data) - reinterpret_cast<std::intptr_t>(block.data);
    if (block.n_columns == 1) block.column_stride = offset;
    if (offset != static_cast<std::ptrdiff_t>(block.n_columns) * block.column_stride) return false;
    ++block.n_columns;
    return true;
}

std::optional<FloatFormat> find_row_format(const ColumnBlock& block) {
    const auto [kind, size, is_byte_swapped] = block.dtype;
    const bool is_contiguous =
        block.n_columns == 1 || block.column_stride == static_cast<std::ptrdiff_t>(size);
    if (is_byte_swapped || !is_contiguous) return std::nullopt;
    if (kind == 'V' && size == sizeof(BFloat16)) return FloatFormat::bfloat16;
    if (kind == 'f' && size == sizeof(Float16)) return FloatFormat::float16;
    if (kind == 'f' && size == sizeof(float)) return FloatFormat::float32;
    if (kind == 'f' && size == sizeof(double)) return FloatFormat::float64;
    return std::nullopt;
}

}  // namespace

DenseMatrix::DenseMatrix(size_t n_rows, const std::vector<ColumnBlock>& blocks, bool normalize)
    : Matrix(n_rows, normalize) {
    for (const ColumnBlock& block : blocks) {
        n_columns_ += block.n_columns;
        is_double_ = is_double_ || block.dtype.size > (block.dtype.kind == 'f' ? 4 : 2);
        if (column_blocks_.empty() || !try_append(column_blocks_.back(), block))
            column_blocks_.push_back(block);
    }
    n_equivalent_elements_ = n_rows_ * n_columns_;
    if (n_equivalent_elements_ == 0) throw std::invalid_argument("X must have rows and columns");

    if (column_blocks_.size() == 1) row_format_ = find_row_format(column_blocks_.front());
    is_direct_ = !normalize && row_format_ >= FloatFormat::float32;

    constexpr size_t elements_per_block = size_t{1} << 17U;
    block_rows_ = std::min(pad_to_lanes(ceil_div(elements_per_block, n_columns_)), max_block_rows);
}

ColumnBlock DenseMatrix::make_row_major(const void* data, size_t item_size, size_t n_columns,
                                        size_t row_stride) {
    return {static_cast<const std::byte*>(data), Dtype{'f', item_size, false}, n_columns,
            static_cast<std::ptrdiff_t>(row_stride), static_cast<std::ptrdiff_t>(item_size)};
}

size_t DenseMatrix::bytes_fetched_per_element() const {
    const auto stride = static_cast<size_t>(std::abs(column_blocks_.front().column_stride));
    return column_blocks_.size() > 1 ? cache_line : std::clamp<size_t>(stride, 1, cache_line);
}

DenseMatrix DenseMatrix::slice_columns(size_t first, size_t count) const {
    std::vector<ColumnBlock> slices;
    size_t block_start = 0;
    for (ColumnBlock block : column_blocks_) {
        const size_t begin = std::max(first, block_start);
        const size_t end = std::min(first + count, block_start + block.n_columns);
        const size_t n_skipped = begin - std::exchange(block_start, block_start + block.n_columns);
        if (begin >= end) continue;
        block.data += static_cast<std::ptrdiff_t>(n_skipped) * block.column_stride;
        block.n_columns = end - begin;
        slices.push_back(block);
    }
    DenseMatrix view(n_rows_, slices);
    view.selection_ = selection_;
    return view;
}

void DenseMatrix::prefetch(size_t row) const {
    const ColumnBlock& block = column_blocks_.front();
    if (block.column_stride != static_cast<std::ptrdiff_t>(block.dtype.size)) return;
    const size_t n_bytes = std::min(block.n_columns * block.dtype.size, 32 * cache_line);
    const std::byte* address = block.get_row_address(to_stored_row(row));
    for (size_t i = 0; i < n_bytes; i += cache_line) __builtin_prefetch(address + i);
    __builtin_prefetch(address + n_bytes - 1);
}

ByteRange DenseMatrix::get_block_bytes(size_t index) const {
    const ColumnBlock& columns = column_blocks_.front();
    const size_t row_bytes = n_columns_ * columns.dtype.size;
    const auto stride = static_cast<size_t>(columns.row_stride);
    if (index >= n_blocks() || !row_format_ || selection_ || stride < row_bytes ||
        stride > 2 * row_bytes)
        return {};
    const RowBlock rows = block(index);
    return {columns.get_row_address(rows.first), ((rows.count - 1) * stride) + row_bytes};
}

template <class To>
void DenseMatrix::convert_rows(size_t first, const Offset* offsets, size_t count, To* out) const {
    const size_t stride = converted_stride();
    const size_t batch = column_blocks_.size() > 1 ? rows_per_batch : count;
    const size_t step = selection_ ? 1 : batch;
    for (size_t i = 0; i < count; i += step) {
        const size_t n_rows = std::min(step, count - i);
        const size_t base =
            selection_ ? to_stored_row(first + static_cast<size_t>(offsets[i])) : first;
        const Offset* rows = selection_ ? all_offsets.data() : offsets + i;
        if (selection_ && i + 1 < count) prefetch(first + static_cast<size_t>(offsets[i + 1]));
        To* target = out + (i * stride);
        for (const ColumnBlock& block : column_blocks_) {
            dispatch_dtype(block.dtype, [&](auto value) {
                using From = decltype(value);
                if (block.dtype.is_byte_swapped) {
                    convert_block<From, true>(block, base, rows, n_rows, target, stride);
                } else {
                    convert_block<From, false>(block, base, rows, n_rows, target, stride);
                }
            });
            target += block.n_columns;
        }
    }
}

template void DenseMatrix::convert_rows(size_t, const Offset*, size_t, float*) const;
template void DenseMatrix::convert_rows(size_t, const Offset*, size_t, double*) const;

void DenseMatrix::normalize_copy(size_t row, double* values) const {
    if (!normalize_row(values, n_columns_)) replace_zero_row(row, values);
}

void DenseMatrix::copy_row(size_t row, double* out) const {
    convert_rows(row, all_offsets.data(), 1, out);
    if (is_normalized_ && !is_direct_) normalize_copy(row, out);  // A packed copy is normalized.
}

void DenseMatrix::copy_rows(const std::vector<size_t>& rows, double* out, size_t stride) const {
    for (size_t i = 0; i < rows.size(); ++i) copy_row(rows[i], out + (i * stride));
}

size_t DenseMatrix::converted_stride() const {
    // With a stride that is a large power of two, the rows would map to only a few cache sets.
    return n_columns_ + (n_columns_ % 64 == 0 ? max_lanes : 0);
}

void DenseMatrix::copy_all_rows(std::byte* out, size_t stride, const Context& context) const {
    const ThreadTeam team = context.team.limit_threads(cycles_per_pass(0));
    PerThread<RowReader> readers(team, [&] { return RowReader(*this, context.kernels); });
    for_each_block(*this, team, [&](const RowBlock& block, size_t thread) {
        readers[thread].read_batches(block, [&](const Rows& rows, size_t begin) {
            std::byte* batch = out + ((block.first + begin) * stride);
            for (size_t i = 0; i < rows.count; ++i)
                std::memcpy(batch + (i * stride), rows.pointers[i], n_columns_ * item_size());
        });
    });
}

DenseMatrix DenseMatrix::pack(const Context& context) const {
    const size_t stride = converted_stride() * item_size();
    auto storage = std::make_shared<Buffer<std::byte>>(packed_bytes());
    copy_all_rows(storage->data(), stride, context);
    DenseMatrix packed(n_rows_, {make_row_major(storage->data(), item_size(), n_columns_, stride)});
    packed.is_normalized_ = is_normalized_;
    packed.is_masked_ = is_masked_;
    packed.storage_ = std::move(storage);
    return packed;
}

}  // namespace fastkm
