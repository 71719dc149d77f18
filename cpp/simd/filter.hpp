// The arithmetic of each filter precision and its error bounds, derived in
// docs/internals/exactness.md.
#pragma once

#include "simd/dot.hpp"
#include "simd/loops.hpp"

namespace fastkm {
namespace {

// Limits in filter units. An out-of-range center is replaced by a sentinel that is nearer to every
// in-range row, so lower bounds stay valid. Distances that large give no upper bound.
constexpr float max_row_squared_norm = 0x1p94F;
constexpr float max_center_squared_norm = 0x1p100F;
constexpr float sentinel_norm = 0x1p49F;
constexpr float max_reliable_squared_distance = 0x1p96F;

FASTKM_INLINE float to_float(std::int32_t value) { return static_cast<float>(value); }
FASTKM_INLINE Floats to_float(Ints value) { return __builtin_convertvector(value, Floats); }
FASTKM_INLINE float multiply_add(float a, float b, float c) { return (a * b) + c; }

/// Converts a row and a center to an accumulated `Sum`, that to a score that ranks the centers, and
/// the score to a squared distance.
template <Precision P>
struct Codec {
    static constexpr bool is_integer = P == Precision::int8 || P == Precision::int16;
    static constexpr bool is_masked = P == Precision::float32_masked;
    static constexpr size_t codes_per_word = P == Precision::int8 ? 4 : 1 + size_t{is_integer};
    static constexpr bool is_fast =
        P == Precision::int8 ? has_int8_dot : !is_integer || has_int16_dot;
    static constexpr size_t tile_metadata_lines = is_integer ? 3 : 1;
    /// Each segment of codes follows a header word: 0 in a row, and in a center the bias
    /// corrections of the segment's two 16-bit sums.
    static constexpr size_t segment_words = P == Precision::int8 ? int8_segment_words : 0;
    static constexpr bool is_segmented = segment_words > 0;
    using Sum = std::conditional_t<is_integer, Ints, Floats>;

    /// Converts an index among the words of codes to one that also counts the segment headers.
    FASTKM_INLINE static size_t to_word_index(size_t code_word) {
        if constexpr (is_segmented) return code_word + (code_word / segment_words) + 1;
        return code_word;
    }

    /// Returns the part of a center's bias correction that its segment headers do not hold.
    FASTKM_INLINE static Sum get_microkernel_correction(Ints bias_correction) {
        return is_segmented ? Sum{} : bit_cast<Sum>(bias_correction);
    }

    FASTKM_INLINE static Sum accumulate(Sum sum, Ints row, Ints center) {
        if constexpr (P == Precision::int8) {
            return add_int8_products(sum, row, center);
        } else if constexpr (P == Precision::int16) {
            return add_int16_products(sum, row, center);
        } else if constexpr (P == Precision::float32_dot) {
            return multiply_subtract(bit_cast<Floats>(row), bit_cast<Floats>(center), sum);
        } else if constexpr (P == Precision::float32_l1) {
            return sum + abs(bit_cast<Floats>(row) - bit_cast<Floats>(center));
        } else {
            Floats difference = bit_cast<Floats>(row) - bit_cast<Floats>(center);
            if constexpr (is_masked) difference = keep_observed(difference, bit_cast<Floats>(row));
            return multiply_add(difference, difference, sum);
        }
    }

    /// Returns |c|² - 2 x·c for integers, half of that for float32_dot, and otherwise `sum`.
    FASTKM_INLINE static Floats to_score(Sum sum, [[maybe_unused]] Floats row_scale,
                                         [[maybe_unused]] Floats center_scale,
                                         [[maybe_unused]] Floats center_norm_sq) {
        if constexpr (is_integer) {
            return multiply_add(to_float(sum) * center_scale, row_scale * -2, center_norm_sq);
        } else {
            return sum;
        }
    }

    /// `norm_sq` is the row's squared norm. The result is never negative or NaN.
    FASTKM_INLINE static Floats to_squared_distance(Floats score, [[maybe_unused]] Floats norm_sq) {
        if constexpr (is_integer) score += norm_sq;
        if constexpr (P == Precision::float32_l1) score *= score;
        if constexpr (P == Precision::float32_dot)
            score = multiply_add(score, splat(2.0F), norm_sq);
        return max(score, Floats{});
    }

    /// Accumulates one column into `total`, which `to_squared_norm` converts to the squared norm.
    FASTKM_INLINE static Floats add_norm_term(Floats total, Floats value) {
        if constexpr (is_masked) value = keep_observed(value, value);
        return P == Precision::float32_l1 ? total + abs(value) : multiply_add(value, value, total);
    }
    template <class Value>
    FASTKM_INLINE static Value to_squared_norm(Value total) {
        return P == Precision::float32_l1 ? total * total : total;
    }

    /// Bounds the quantization error of the row plus that of any center, except for the term
    /// proportional to their distance, which `lower_factor` and `upper_factor` cover.
    FASTKM_INLINE static Floats bound_quantization_error(Floats row_norm_sq, Floats row_error,
                                                         const ErrorCoefficients& coefficients) {
        if constexpr (P == Precision::float32_dot) return Floats{};
        return multiply_add(sqrt(row_norm_sq) + row_error, splat(coefficients.center_error_ratio),
                            row_error) *
               coefficients.upper_factor;
    }
};

/// The microkernels' inner loop for segmented codes. Adds the dot product of the words
/// `load_row(i, j, word)` and `load_center(i, j, word)` to each `sums[i][j]`, and calls
/// `on_segment` before each segment, with its number of words. docs/internals/exactness.md shows
/// that the 16-bit sums are exact.
template <size_t M, size_t N, class LoadRow, class LoadCenter, class OnSegment>
FASTKM_INLINE void accumulate_segments(Ints (&sums)[M][N], size_t n_words, LoadRow load_row,
                                       LoadCenter load_center, OnSegment on_segment) {
    size_t word = 0;
    do {
        const size_t end = min(word + 1 + int8_segment_words, n_words);
        on_segment(end - word);
        keep_in_memory(sums);
        HalfSums halves[M][N];
        for_each_unrolled<M, N>([&](size_t i, size_t j) {
            halves[i][j] = bit_cast<HalfSums>(load_center(i, j, word));  // The header.
        });
        // With one word for each branch, the loop is limited by the dispatch of instructions.
        _Pragma("GCC unroll 4") for (++word; word < end; ++word) {
            for_each_unrolled<M, N>([&](size_t i, size_t j) {
                halves[i][j] += multiply_int8_pairs(load_row(i, j, word), load_center(i, j, word));
            });
        }
        for_each_unrolled<M, N>([&](size_t i, size_t j) {
            keep_in_register(halves[i][j]);
            sums[i][j] = add_half_sums(sums[i][j], halves[i][j]);
        });
    } while (word < n_words);
}

/// Converts one row's approximate squared distances to bounds on the true distances. An
/// out-of-range row has infinite errors, so its lower bounds are 0 and its upper bounds infinite.
struct DistanceErrorBound {
    FASTKM_INLINE DistanceErrorBound(Floats squared_norm, Floats quantization_error,
                                     const ErrorCoefficients& coefficients)
        : rounding_error(multiply_add(squared_norm, splat(coefficients.norm_factor),
                                      splat(coefficients.absolute_error))),
          quantization_error(quantization_error),
          lower_factor(coefficients.lower_factor),
          upper_factor(coefficients.upper_factor) {}

    [[nodiscard]] FASTKM_INLINE Floats lower_bound(Floats squared) const {
        return max(sqrt(max(squared - rounding_error, Floats{})) - quantization_error, Floats{}) *
               lower_factor;
    }
    [[nodiscard]] FASTKM_INLINE Floats upper_bound(Floats squared) const {
        return squared < max_reliable_squared_distance
                   ? (sqrt(squared + rounding_error) + quantization_error) * upper_factor
                   : splat(infinity);
    }
    /// Bounds the distance between the quantized row and any quantized center within `distance`.
    [[nodiscard]] FASTKM_INLINE Floats max_quantized_distance(Floats distance) const {
        return multiply_add(distance, splat(upper_factor), quantization_error);
    }
    /// Bounds the approximate squared distance to any center within `distance`.
    [[nodiscard]] FASTKM_INLINE Floats max_squared_distance(Floats distance) const {
        const Floats quantized = max_quantized_distance(distance);
        return multiply_add(quantized, quantized, rounding_error);
    }

    Floats rounding_error;
    Floats quantization_error;
    float lower_factor;
    float upper_factor;
};

// These convert a distance from the reranker to a bound.
constexpr float distance_underflow = 0x1p-100F;
FASTKM_INLINE float round_distance_up(float distance) {
    return (distance * round_up_factor) + distance_underflow;
}
FASTKM_INLINE float round_distance_down(float distance) {
    return (min(distance, sentinel_norm) * round_down_factor) - distance_underflow;
}

/// In each lane, the two lowest scores so far and the index of the lowest.
struct RunningTopTwo {
    Floats first = splat(infinity);
    Floats second = splat(infinity);
    Ints argmin{};

    FASTKM_INLINE void update(Floats score, Ints index) {
        argmin = score < first ? index : argmin;
        second = min(max(score, first), second);
        first = min(score, first);
    }
};

/// Appends to `changes` the rows of the vector at `first_row` whose label differs from `nearest`.
FASTKM_INLINE void append_label_changes(Ints nearest, const Label* labels, size_t first_row,
                                        size_t block_rows, LabelChanges& changes) {
    const size_t count = min(block_rows - first_row, lanes);
    const LaneMask changed =
        ~mask_equal(nearest, load_first(labels + first_row, count)) & mask_first_lanes(count);
    compress_store(changes.labels + changes.count, nearest, changed);
    changes.count += compress_store(changes.rows + changes.count,
                                    lane_indices() + static_cast<Offset>(first_row), changed);
}

}  // namespace
}  // namespace fastkm
