// Scores listed pairs of a quantized row and a quantized center, neither of which is transposed.
#pragma once

#include "simd/filter.hpp"

namespace fastkm {
namespace {

/// Gathers and transposes `metadata[indices[lane]]`, one entry per lane.
struct LaneMetadata {
    FASTKM_INLINE LaneMetadata(const CodeMetadata* metadata, const std::int32_t* indices) {
        Floats fields[4];
        transpose_quads([&](size_t lane) { return load<Quad>(metadata + indices[lane]); }, fields);
        squared_norm = fields[0];
        scale = fields[1];
        quantization_error = fields[2];
        bias_correction = fields[3];
    }

    Floats squared_norm;
    Floats scale;
    Floats quantization_error;
    Floats bias_correction;  ///< The bit pattern of a `Word`.
};

struct PairScores {
    Floats scores;
    LaneMetadata rows;
    Floats center_scales;
};

/// Scores row `offsets[i]` against center `slots[i]`, for each lane i. `Prefetches` the rows of the
/// next vector of `offsets`, which must then exist.
template <Precision P, bool Prefetches>
FASTKM_INLINE PairScores score_pairs(const QuantizedRows& rows, const Offset* offsets,
                                     const QuantizedCentersView& centers, const Label* slots) {
    using Sum = typename Codec<P>::Sum;
    constexpr size_t n_pairs = Prefetches ? 2 : 4;  // Their pointers fit in registers.
    const auto get_row = [&](size_t i) {
        return rows.words + (static_cast<size_t>(offsets[i]) * rows.stride);
    };
    Sum sums[lanes];
    for (size_t first = 0; first < lanes; first += n_pairs) {
        const Word* row_words[n_pairs];
        [[maybe_unused]] const Word* next_words[n_pairs];
        const Word* center_words[n_pairs];
        Sum totals[n_pairs];
        FASTKM_UNROLLED_FOR(i, n_pairs) {
            row_words[i] = get_row(first + i);
            center_words[i] =
                centers.words + (static_cast<size_t>(slots[first + i]) * centers.stride);
            totals[i] = Sum{};
            if constexpr (Prefetches) {
                next_words[i] = get_row(first + i + lanes);
                __builtin_prefetch(rows.metadata + offsets[first + i + lanes]);
            }
        }
        for_each_batch<lanes>(centers.n_words, [&](size_t word, size_t count) {
            FASTKM_UNROLLED_FOR(i, n_pairs) {
                if constexpr (Prefetches) __builtin_prefetch(next_words[i] + word);
                totals[i] = Codec<P>::accumulate(totals[i], load_first(row_words[i] + word, count),
                                                 load_first(center_words[i] + word, count));
            }
        });
        FASTKM_UNROLLED_FOR(i, n_pairs) { sums[first + i] = totals[i]; }
    }
    const LaneMetadata row(rows.metadata, offsets);
    const LaneMetadata center(centers.metadata, slots);
    const Sum total = sum_each_vector(sums) + bit_cast<Sum>(center.bias_correction);
    return {Codec<P>::to_score(total, row.scale, center.scale, center.squared_norm), row,
            center.scale};
}

}  // namespace
}  // namespace fastkm
