// The microkernel of the Hamerly, Elkan and k-means++ filters: scores a tile group (two tiles)
// against centers. A tile stores `lanes` quantized rows transposed, one row per lane.
#pragma once

#include "simd/filter.hpp"

namespace fastkm {
namespace {

/// One line (a vector) per word, then lines of squared norms and, for integers, scales and errors.
template <Precision P>
struct Tile {
    [[nodiscard]] FASTKM_INLINE size_t size() const {
        return (n_words + Codec<P>::tile_metadata_lines) * lanes;
    }
    [[nodiscard]] FASTKM_INLINE Ints line(size_t index) const {
        return load<Ints>(words + (index * lanes));
    }
    [[nodiscard]] FASTKM_INLINE Floats squared_norm() const {
        return bit_cast<Floats>(line(n_words));
    }
    [[nodiscard]] FASTKM_INLINE Floats scale() const {
        return Codec<P>::is_integer ? bit_cast<Floats>(line(n_words + 1)) : Floats{};
    }
    [[nodiscard]] FASTKM_INLINE Floats quantization_error() const {
        return Codec<P>::is_integer ? bit_cast<Floats>(line(n_words + 2)) : Floats{};
    }
    [[nodiscard]] FASTKM_INLINE DistanceErrorBound
    error_bound(const ErrorCoefficients& coefficients) const {
        return {
            squared_norm(),
            Codec<P>::bound_quantization_error(squared_norm(), quantization_error(), coefficients),
            coefficients};
    }

    const Word* words;
    size_t n_words;
};

/// With two tiles this gives eight accumulators, and each load feeds several multiply-adds.
constexpr size_t batch_centers = 4;

FASTKM_INLINE const void* add_bytes(const void* address, size_t n_bytes) {
    return static_cast<const std::byte*>(address) + n_bytes;
}

using GroupScores = Floats[tiles_per_group];  ///< One center's scores, a vector per tile.

/// Adds the words from `begin` to `end` to `sums`. It is not inlined, because the masks need two
/// more registers, and GCC would spill accumulators instead of the caller's values.
template <size_t NCenters>
__attribute__((noinline, flatten)) void accumulate_masked(const Word* a, const Word* b,
                                                          const Word* const (&centers)[NCenters],
                                                          size_t begin, size_t end,
                                                          GroupScores (&sums)[NCenters]) {
    using Masked = Codec<Precision::float32_masked>;
    GroupScores totals[NCenters];
    for_each_unrolled<NCenters, tiles_per_group>(
        [&](size_t c, size_t t) { totals[c][t] = sums[c][t]; });
    size_t word = begin;
    do {
        const Ints lines[tiles_per_group] = {load<Ints>(a + (word * lanes)),
                                             load<Ints>(b + (word * lanes))};
        for_each_unrolled<NCenters, tiles_per_group>([&](size_t c, size_t t) {
            totals[c][t] = Masked::accumulate(totals[c][t], lines[t], splat(centers[c][word]));
        });
    } while (++word < end);
    for_each_unrolled<NCenters, tiles_per_group>([&](size_t c, size_t t) {
        keep_in_register(totals[c][t]);
        sums[c][t] = totals[c][t];
    });
}

/// Scores the tiles of a `TileList`, one tile group at a time.
template <Precision P>
class TileScorer {
public:
    FASTKM_INLINE TileScorer(const TileList& list, const QuantizedCentersView& centers)
        : list_(list),
          centers_(centers),
          tiles_{{nullptr, centers.n_words}, {nullptr, centers.n_words}},
          prefetch_bytes_(list.upcoming.size > 0 ? list.upcoming.size / max<size_t>(list.count, 1)
                                                 : tiles_[0].size() * sizeof(Word)),
          prefetch_distance_(tiles_per_group * (1 + (lookahead_words / tiles_[0].size()))),
          prefetch_step_(compute_prefetch_step(centers.count)) {}

    /// Selects tiles `first` and `first + 1` of the list, repeating the last if the count is odd.
    FASTKM_INLINE void seek(size_t first) {
        FASTKM_UNROLLED_FOR(t, tiles_per_group) {
            const size_t listed = min(first + t, list_.count - 1);
            tiles_[t].words = list_.tiles[listed];
            tile_indices_[t] = static_cast<size_t>(list_.tile_indices[listed]);
            const void* next_tile = list_.tiles[min(listed + prefetch_distance_, list_.count - 1)];
            prefetch_[t] = list_.upcoming.size > 0
                               ? list_.upcoming.data + (listed * prefetch_bytes_)
                               : static_cast<const std::byte*>(next_tile);
        }
        n_prefetched_ = 0;
    }

    [[nodiscard]] FASTKM_INLINE size_t tile_index(size_t t) const { return tile_indices_[t]; }
    [[nodiscard]] FASTKM_INLINE const Tile<P>& tile(size_t t) const { return tiles_[t]; }

    /// Calls `consume(center, scores)` for every center, with one vector of scores per tile.
    template <class Consume>
    FASTKM_INLINE void score_all(Consume consume) {
        const auto identity = [](size_t center) { return center; };
        size_t first = 0;
        // A remainder of 1 or 2 centers would be latency-bound, so it joins the last batch.
        for (; first + batch_centers + 2 < centers_.count; first += batch_centers)
            score_batch<batch_centers>(first, identity, prefetch_step_, consume);
        score_last_batch<batch_centers + 2>(first, identity, consume);
    }

    /// Calls `consume(i, scores)` for each `listed[i]`, which must be padded to full batches.
    template <class Consume>
    FASTKM_INLINE void score_listed(const Label* listed, size_t count, Consume consume) {
        const auto to_center = [listed](size_t i) { return static_cast<size_t>(listed[i]); };
        const size_t step = compute_prefetch_step(count);
        for (size_t first = 0; first < count; first += batch_centers)
            score_batch<batch_centers>(first, to_center, step, consume);
    }

private:
    /// The words between two bursts of prefetches. Longer bursts would fill the miss queue.
    static constexpr size_t words_per_burst = 32;
    /// Small tiles are scored in less time than a cache miss, so they are prefetched earlier.
    static constexpr size_t lookahead_words = 256;

    /// Returns the bytes to prefetch for each word that is scored, so that they spread evenly.
    [[nodiscard]] FASTKM_INLINE size_t compute_prefetch_step(size_t n_centers) const {
        const auto n_batches = max<size_t>((n_centers + 1) / batch_centers, 1);
        return (prefetch_bytes_ / (n_batches * centers_.n_words)) + 1;
    }

    template <size_t MaxCenters, class ToCenter, class Consume>
    FASTKM_INLINE void score_last_batch(size_t first, ToCenter to_center, Consume consume) {
        if constexpr (MaxCenters > 1) {
            if (centers_.count - first < MaxCenters)
                return score_last_batch<MaxCenters - 1>(first, to_center, consume);
        }
        score_batch<MaxCenters>(first, to_center, prefetch_step_, consume);
    }

    FASTKM_INLINE void advance_prefetch(size_t n_bytes) {
        const size_t end = min(n_prefetched_ + n_bytes, prefetch_bytes_);
        for (; n_prefetched_ < end; n_prefetched_ += cache_line_words * sizeof(Word)) {
            __builtin_prefetch(prefetch_[0] + n_prefetched_);
            __builtin_prefetch(prefetch_[1] + n_prefetched_);
        }
    }

    /// The microkernel. Each word advances the prefetch by `step` bytes.
    template <size_t NCenters, class ToCenter, class Consume>
    FASTKM_INLINE void score_batch(size_t first, ToCenter to_center, size_t step, Consume consume) {
        using Sum = typename Codec<P>::Sum;
        const Word* words[NCenters];
        const CodeMetadata* metadata[NCenters];
        Sum sums[NCenters][tiles_per_group];
        FASTKM_UNROLLED_FOR(c, NCenters) {
            words[c] = centers_.words + (to_center(first + c) * centers_.stride);
            metadata[c] = centers_.metadata + to_center(first + c);
            sums[c][0] = sums[c][1] =
                Codec<P>::get_microkernel_correction(splat(metadata[c]->bias_correction));
        }
        if constexpr (Codec<P>::is_segmented) {
            accumulate_segments(
                sums, centers_.n_words,
                [&](size_t /*c*/, size_t t, size_t word) { return tiles_[t].line(word); },
                [&](size_t c, size_t /*t*/, size_t word) { return splat(words[c][word]); },
                [&](size_t n_words) { advance_prefetch(n_words * step); });
        } else if constexpr (Codec<P>::is_masked) {
            for_each_batch<words_per_burst>(centers_.n_words, [&](size_t word, size_t count) {
                advance_prefetch(count * step);
                accumulate_masked(tiles_[0].words, tiles_[1].words, words, word, word + count,
                                  sums);
            });
        } else {
            const size_t n_words = centers_.n_words;
            size_t word = 0;
            do {
                const size_t end = min(word + words_per_burst, n_words);
                advance_prefetch((end - word) * step);
                // One index addresses both, because x86 can scale it by up to 8.
                size_t offset = word * sizeof(Word);
                do {
                    const auto load_line = [&](size_t t) {
                        return load<Ints>(add_bytes(tiles_[t].words, offset * lanes));
                    };
                    const Ints a = load_line(0);
                    const Ints b = load_line(1);
                    FASTKM_UNROLLED_FOR(c, NCenters) {
                        const Ints center = splat(load<Word>(add_bytes(words[c], offset)));
                        sums[c][0] = Codec<P>::accumulate(sums[c][0], a, center);
                        sums[c][1] = Codec<P>::accumulate(sums[c][1], b, center);
                    }
                } while ((offset += sizeof(Word)) < end * sizeof(Word));
                word = end;
            } while (word < n_words);
        }
        const Floats scales[tiles_per_group] = {tiles_[0].scale(), tiles_[1].scale()};
        FASTKM_UNROLLED_FOR(c, NCenters) {
            GroupScores scores;
            FASTKM_UNROLLED_FOR(t, tiles_per_group) {
                keep_in_register(sums[c][t]);
                scores[t] = Codec<P>::to_score(sums[c][t], scales[t], splat(metadata[c]->scale),
                                               splat(metadata[c]->squared_norm));
            }
            consume(first + c, scores);
        }
    }

    TileList list_;
    QuantizedCentersView centers_;
    Tile<P> tiles_[tiles_per_group];
    size_t prefetch_bytes_;     ///< For each tile.
    size_t prefetch_distance_;  ///< In tiles.
    size_t prefetch_step_;
    size_t tile_indices_[tiles_per_group]{};
    const std::byte* prefetch_[tiles_per_group]{};
    size_t n_prefetched_ = 0;
};

}  // namespace
}  // namespace fastkm
