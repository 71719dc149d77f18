// Converts rows to filter units and quantizes them, one row at a time.
#pragma once

#include "simd/filter.hpp"

namespace fastkm {
namespace {

FASTKM_INLINE Floats to_filter_units(const float* row, const AffineTransformView& transform,
                                     size_t column, size_t count) {
    return (load_first(row + column, count) - load<Floats>(transform.origin_float32 + column)) *
           static_cast<float>(transform.scale);
}

FASTKM_INLINE Floats to_filter_units(const double* row, const AffineTransformView& transform,
                                     size_t column, size_t count) {
    const auto load_half = [&](size_t first, size_t n) {
        return (load_first_doubles(row + first, n) - load<Doubles>(transform.origin + first)) *
               transform.scale;
    };
    if (count <= double_lanes) return to_floats(load_half(column, count), Doubles{});
    return to_floats(load_half(column, double_lanes),
                     load_half(column + double_lanes, count - double_lanes));
}

/// Calls `visit(column, count)` for each vector of columns, and `end_segment(first_column)` after
/// each segment, if `P` has segments.
template <Precision P, class Visit, class EndSegment>
FASTKM_INLINE void for_each_column_batch(size_t n_columns, Visit visit, EndSegment end_segment) {
    if constexpr (Codec<P>::is_segmented) {
        constexpr size_t segment_columns = Codec<P>::segment_words * Codec<P>::codes_per_word;
        for (size_t first = 0; first < n_columns; first += segment_columns) {
            for_each_batch<lanes>(min(n_columns - first, segment_columns),
                                  [&](size_t i, size_t count) { visit(first + i, count); });
            end_segment(first);
        }
    } else {
        for_each_batch<lanes>(n_columns, visit);
    }
}

/// Replaces both lanes of each adjacent pair of `Width`-lane groups by their sum.
template <size_t Width, class Vector>
FASTKM_INLINE Vector sum_adjacent(Vector v) {
    return interleave<Width, false>(v, v) + interleave<Width, true>(v, v);
}

/// Gives each of eight lanes the total of the columns that share its 16-bit sum: lanes 0, 1, 4 and
/// 5 for the low half of a word, and the others for the high half.
template <class Vector>
FASTKM_INLINE Vector sum_by_half(Vector v) {
    static_assert(int8_segment_words == 0 || lanes == 8);
    return sum_adjacent<1>(sum_adjacent<lanes / 2>(v));
}

// int8 scales the largest magnitude to 127. int16 scales the norm to 32,000, so that no dot product
// overflows. The minimum scale keeps scale² a normal float.
constexpr float int16_norm = 32000;
constexpr float min_code_scale = 0x1p-60F;

/// Rounds values to integer multiples of their lane's scale, and sums the squares in each lane.
struct CodeRounder {
    FASTKM_INLINE explicit CodeRounder(Floats scale) : scale(scale), inverse(1 / scale) {}

    FASTKM_INLINE Ints round(Floats value) {
        constexpr float bias = 0x1.8p23F;  // Adding it rounds to an integer in the low bits.
        const Floats rounded = multiply_add(value, inverse, splat(bias));
        const Floats residual = multiply_subtract(rounded - bias, scale, value);
        residual_squares = multiply_add(residual, residual, residual_squares);
        return bit_cast<Ints>(rounded) - bit_cast<std::int32_t>(bias);
    }

    Floats scale;
    Floats inverse;
    Floats residual_squares{};
};

/// 1.03 covers the rounding of the sum; 2^-36, that of the transform and of each residual.
template <class Value>
FASTKM_INLINE Value bound_residual_norm(Value residual_squares, Value norm_sq) {
    return sqrt((residual_squares * 1.03F) + (norm_sq * 0x1p-36F));
}

/// Rounds each value to an integer multiple of `scale`, and bounds the norm of the residual.
template <Precision P, class LoadValues>
FASTKM_INLINE CodeMetadata round_to_codes(LoadValues load_values, size_t n_columns, float scale,
                                          bool as_center, Word* out) {
    constexpr bool is_biased = P == Precision::int8 && int8_bias != 0;
    const int bias = is_biased && !as_center ? int8_bias : 0;
    CodeRounder rounder(splat(scale));
    Ints squares{};
    Ints total{};
    Ints previous_total{};  // At the start of the segment.
    const auto get_address = [out](size_t column) {
        return out + Codec<P>::to_word_index(column / Codec<P>::codes_per_word);
    };
    const auto round_batch = [&](size_t column, size_t count) {
        const Ints codes = rounder.round(load_values(column, count));
        store_codes<Codec<P>::codes_per_word>(get_address(column), codes + bias);
        squares += codes * codes;
        total += codes;
    };
    for_each_column_batch<P>(n_columns, round_batch, [&](size_t first_column) {
        const Ints corrections = sum_by_half(total - previous_total) * (as_center ? -int8_bias : 0);
        const std::uint16_t header[2] = {static_cast<std::uint16_t>(corrections[0]),
                                         static_cast<std::uint16_t>(corrections[2])};
        store(get_address(first_column) - 1, load<Word>(header));
        previous_total = total;
    });
    const float norm_sq = to_float(sum_lanes(squares)) * scale * scale;
    const float error = bound_residual_norm(sum_lanes(rounder.residual_squares), norm_sq);
    return {norm_sq, scale, error, is_biased && as_center ? -int8_bias * sum_lanes(total) : 0};
}

/// Adjusts the scale so that the quantized row has the row's squared norm `norm_sq`.
FASTKM_INLINE CodeMetadata restore_norm(CodeMetadata metadata, float norm_sq, size_t n_columns) {
    if (metadata.squared_norm == 0) return metadata;
    const float ratio = sqrt(norm_sq / metadata.squared_norm);
    const float norm_error = sqrt(norm_sq) * static_cast<float>(n_columns + 32) * 0x1p-24F;
    return {norm_sq, metadata.scale * ratio,
            (metadata.quantization_error * sqrt(ratio)) + norm_error, metadata.bias_correction};
}

/// Quantizes the row given by `load_values(column, count)`. If its squared norm is not below
/// `limit`, returns an infinite `squared_norm` and leaves `out` unspecified.
template <Precision P, class LoadValues>
FASTKM_INLINE CodeMetadata quantize_row(LoadValues load_values, size_t n_columns, float limit,
                                        bool as_center, Word* out) {
    Floats squares{};
    Floats max_square{};       // Of the values that must not exceed 127 codes.
    Floats segment_squares{};  // Since the start of the segment.
    Floats max_half_norm_sq{};
    const auto measure_batch = [&](size_t column, size_t count) {
        const Floats value = load_values(column, count);
        squares = Codec<P>::add_norm_term(squares, value);
        if constexpr (P == Precision::int8) max_square = max(value * value, max_square);
        if constexpr (Codec<P>::is_segmented) {
            segment_squares += value * value;
            if (as_center) {  // A pair of products saturates if the center's two codes sum to 129.
                const Floats pair_sum = sum_adjacent<1>(value);
                max_square = max(pair_sum * pair_sum, max_square);
            }
        }
        if constexpr (!Codec<P>::is_integer) store(out + column, value);
    };
    for_each_column_batch<P>(n_columns, measure_batch, [&](size_t /*first_column*/) {
        max_half_norm_sq = max(sum_by_half(segment_squares), max_half_norm_sq);
        segment_squares = Floats{};
    });
    const float norm_sq = Codec<P>::to_squared_norm(sum_lanes(squares));
    if (!(norm_sq < limit)) return {infinity, 0, 0, 0};
    if constexpr (Codec<P>::is_integer) {
        if constexpr (Codec<P>::is_segmented) {
            // Rounding 64 values adds at most 4 to a norm of 177, and 181² fits in a 16-bit sum.
            static_assert(Codec<P>::segment_words <= 32);
            constexpr float ratio = 127.0F / 177;
            max_square = max(max_half_norm_sq * (ratio * ratio), max_square);
        }
        const float scale = P == Precision::int8 ? sqrt(-min_lanes(-max_square)) * (1 / 127.0F)
                                                 : sqrt(norm_sq) * (1 / int16_norm);
        const CodeMetadata metadata =
            round_to_codes<P>(load_values, n_columns, max(scale, min_code_scale), as_center, out);
        return Codec<P>::is_segmented ? restore_norm(metadata, norm_sq, n_columns) : metadata;
    } else {
        return {norm_sq, 1, 0, bit_cast<Word>(P == Precision::float32_dot ? norm_sq / 2 : 0.0F)};
    }
}

template <Precision P>
__attribute__((noinline)) CodeMetadata make_sentinel(size_t n_columns, bool as_center, Word* out) {
    const auto load_values = [](size_t column, size_t /*count*/) {
        return Floats{column == 0 ? sentinel_norm : 0};
    };
    CodeMetadata metadata = quantize_row<P>(load_values, n_columns, infinity, as_center, out);
    if (!as_center) metadata.squared_norm = infinity;
    metadata.quantization_error = 0;  // The quantized vector is itself a valid sentinel.
    return metadata;
}

/// A row may lack the only column in which a center is out of range, so the sentinel is not valid.
/// Clamping each value instead increases no distance to a row that is in range.
template <class LoadValues>
__attribute__((noinline)) CodeMetadata clamp_masked_center(LoadValues load_values, size_t n_columns,
                                                           Word* out) {
    for_each_batch<lanes>(n_columns, [&](size_t column, size_t count) {
        store(out + column,
              max(min(load_values(column, count), splat(sentinel_norm)), splat(-sentinel_norm)));
    });
    return {max_center_squared_norm, 1, 0, 0};
}

/// Such a row is at distance 0 even from a sentinel, so it must count as out of range.
template <class Value>
FASTKM_INLINE bool is_all_missing(const Value* row, size_t n_columns) {
    size_t column = 0;
    while (column < n_columns && __builtin_isnan(load<Value>(row + column))) ++column;
    return column == n_columns;
}

template <Precision P>
FASTKM_KERNEL void quantize_rows(const Rows& rows_ref, const Offset* indices,
                                 const AffineTransformView& transform_ref, bool as_centers,
                                 const QuantizedRows& out_ref) {
    const Rows rows = rows_ref;  // Local copies cannot alias the stores below.
    const AffineTransformView transform = transform_ref;
    const QuantizedRows out = out_ref;
    const float limit = as_centers ? max_center_squared_norm : max_row_squared_norm;
    const RowPrefetcher prefetcher(rows);
    dispatch_row_type(rows, [&](auto get_row) {
        for (size_t i = 0; i < rows.count; ++i) {
            prefetcher.prefetch_ahead(i);
            const size_t index = indices != nullptr ? static_cast<size_t>(indices[i]) : i;
            Word* words = out.words + (index * out.stride);
            const auto load_values = [&, values = get_row(i)](size_t column, size_t count) {
                return to_filter_units(values, transform, column, count);
            };
            CodeMetadata metadata =
                quantize_row<P>(load_values, rows.n_columns, limit, as_centers, words);
            if constexpr (Codec<P>::is_masked) {
                if (as_centers && metadata.squared_norm == infinity)
                    metadata = clamp_masked_center(load_values, rows.n_columns, words);
                if (metadata.squared_norm == 0 && is_all_missing(get_row(i), rows.n_columns))
                    metadata.squared_norm = infinity;
            }
            out.metadata[index] = metadata.squared_norm < infinity
                                      ? metadata
                                      : make_sentinel<P>(rows.n_columns, as_centers, words);
        }
    });
}

}  // namespace
}  // namespace fastkm
