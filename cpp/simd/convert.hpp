// Converts stored rows to the rows that the other kernels read: widens 16-bit floats, and scales
// rows to unit norm. The results are bit-identical on every instruction set.
#pragma once

#include "simd/loops.hpp"

namespace fastkm {
namespace {

/// Finds the row to prefetch during the conversion of row i.
class RowLookahead {
public:
    FASTKM_INLINE RowLookahead(const StoredRows& rows, size_t row_bytes)
        : pointers_(rows.pointers),
          last_(rows.count + rows.n_following - 1),
          distance_(1 + (ahead_bytes / max(row_bytes, cache_line))) {}

    FASTKM_INLINE const char* operator[](size_t i) const {
        return static_cast<const char*>(pointers_[min(i + distance_, last_)]);
    }

private:
    static constexpr size_t cache_line = 64;
    static constexpr size_t ahead_bytes = 2048;

    const void* const* pointers_;
    size_t last_;
    size_t distance_;
};

template <FloatFormat Format>
FASTKM_INLINE void widen_values(const std::uint16_t* values, size_t count, const char* upcoming,
                                float* out) {
    const auto widen = [](const void* source) {
        return Format == FloatFormat::float16 ? load_float16(source) : load_bfloat16(source);
    };
    if (count < lanes) {
        Shorts padded{};
        for (size_t i = 0; i < count; ++i) padded[i] = load<std::uint16_t>(values + i);
        const Floats widened = widen(&padded);
        for (size_t i = 0; i < count; ++i) out[i] = widened[i];
        return;
    }
    constexpr size_t line = 32;  // The values in a cache line.
    size_t first = 0;
    for (; first + line <= count; first += line) {
        __builtin_prefetch(upcoming + (first * sizeof *values));
        FASTKM_UNROLLED_FOR(v, line / lanes) {
            store(out + first + (v * lanes), widen(values + first + (v * lanes)));
        }
    }
    __builtin_prefetch(upcoming + ((count - 1) * sizeof *values));
    for (; first < count; first += lanes) {
        const size_t start = min(first, count - lanes);  // The last vector may overlap another.
        store(out + start, widen(values + start));
    }
}

template <FloatFormat Format>
FASTKM_INLINE void widen_rows_from(const StoredRows rows, float* out, size_t stride) {
    const size_t n_columns = rows.n_columns;
    const auto get_row = [&](size_t i) {
        return static_cast<const std::uint16_t*>(rows.pointers[i]);
    };
    const RowLookahead upcoming(rows, n_columns * sizeof(std::uint16_t));
    const bool merges_rows = n_columns < 2 * max_lanes && stride == n_columns;
    for (size_t i = 0, end = 0; i < rows.count; i = end) {
        // Short rows that are adjacent in memory are converted as one, in full vectors.
        end = i + 1;
        while (merges_rows && end < rows.count && get_row(end) == get_row(end - 1) + n_columns)
            ++end;
        widen_values<Format>(get_row(i), (end - i) * n_columns, upcoming[end - 1],
                             out + (i * stride));
    }
}

FASTKM_KERNEL void widen_rows(const StoredRows& rows, float* out, size_t stride) {
    rows.format == FloatFormat::float16 ? widen_rows_from<FloatFormat::float16>(rows, out, stride)
                                        : widen_rows_from<FloatFormat::bfloat16>(rows, out, stride);
}

/// Sums the squares in the order of `normalize_row`. Returns false, with the row copied but not
/// scaled, if the sum may have underflowed or overflowed.
template <class Value>
FASTKM_INLINE bool try_normalize(const Value* row, size_t n_columns, const char* upcoming,
                                 double* out) {
    constexpr size_t n_vectors = n_norm_sums / double_lanes;
    const size_t tail = n_columns - (n_columns % n_norm_sums);
    // Each of the two loops prefetches half of the upcoming row, so that memory is never idle.
    constexpr size_t prefetch_step = sizeof(Value) / 2;
    Doubles vectors[n_vectors]{};
    for (size_t first = 0; first < tail; first += n_norm_sums) {
        __builtin_prefetch(upcoming + (first * prefetch_step));
        FASTKM_UNROLLED_FOR(v, n_vectors) {
            const size_t column = first + (v * double_lanes);
            const Doubles values = load_first_doubles(row + column, double_lanes);
            vectors[v] += values * values;
        }
    }
    double squared_norm = vectors[0][0];
    for (size_t column = tail; column < n_columns; ++column) {
        const auto value = static_cast<double>(load<Value>(row + column));
        squared_norm += value * value;
    }
    FASTKM_UNROLLED_FOR(i, n_norm_sums) {
        if (i > 0) squared_norm += vectors[i / double_lanes][i % double_lanes];
    }

    const bool is_extreme = squared_norm < min_squared_norm || squared_norm > max_squared_norm;
    const double factor = is_extreme ? 1 : 1 / __builtin_sqrt(squared_norm);
    for (size_t first = 0; first < tail; first += n_norm_sums) {
        __builtin_prefetch(upcoming + ((n_columns + first) * prefetch_step));
        FASTKM_UNROLLED_FOR(v, n_vectors) {
            const size_t column = first + (v * double_lanes);
            store(out + column, load_first_doubles(row + column, double_lanes) * factor);
        }
    }
    __builtin_prefetch(upcoming + ((n_columns - 1) * sizeof(Value)));
    for (size_t column = tail; column < n_columns; ++column)
        out[column] = load<Value>(row + column) * factor;
    return !is_extreme;
}

template <class Value>
FASTKM_INLINE size_t normalize_rows_from(const StoredRows rows, double* out, size_t stride,
                                         Offset* unscaled) {
    const RowLookahead upcoming(rows, rows.n_columns * sizeof(Value));
    size_t n_unscaled = 0;
    for (size_t i = 0; i < rows.count; ++i) {
        const auto* row = static_cast<const Value*>(rows.pointers[i]);
        if (!try_normalize(row, rows.n_columns, upcoming[i], out + (i * stride)))
            unscaled[n_unscaled++] = static_cast<Offset>(i);
    }
    return n_unscaled;
}

FASTKM_KERNEL size_t normalize_rows(const StoredRows& rows, double* out, size_t stride,
                                    Offset* unscaled) {
    return rows.format == FloatFormat::float64
               ? normalize_rows_from<double>(rows, out, stride, unscaled)
               : normalize_rows_from<float>(rows, out, stride, unscaled);
}

}  // namespace
}  // namespace fastkm
