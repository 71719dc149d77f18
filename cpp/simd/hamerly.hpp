// The Hamerly filter: scores tiles (`lanes` quantized rows, one per lane) against all centers, and
// queues the ambiguous rows for exact re-ranking.
#pragma once

#include "simd/tile_microkernel.hpp"

namespace fastkm {
namespace {

struct TileScores {
    const Floats* values;  ///< Interleaved by tile, so the stride is `tiles_per_group`.
    const Label* centers;  ///< Null means centers 0 to `count` - 1.
    size_t count;
};

/// Collects the nearest center of each row of a block. Ambiguous rows are queued with their
/// candidate centers, so that prefetching them overlaps with filtering.
class RerankQueue {
public:
    struct NearestBounds {
        Floats upper;   ///< Upper bound on the distance to the nearest center.
        Floats margin;  ///< Lower bound on the second-nearest distance, minus `upper`.
    };

    FASTKM_INLINE RerankQueue(const TileList& list, const Label* labels,
                              const RerankCallback& reranker)
        : list_(list), labels_(labels), reranker_(reranker) {}

    template <Precision P>
    FASTKM_INLINE NearestBounds push(size_t tile_index, const Tile<P>& tile,
                                     const DistanceErrorBound& error, const RunningTopTwo& top_two,
                                     const TileScores& scores) {
        const Floats norm_sq = tile.squared_norm();
        const Floats upper =
            error.upper_bound(Codec<P>::to_squared_distance(top_two.first, norm_sq));
        const Floats margin =
            error.lower_bound(Codec<P>::to_squared_distance(top_two.second, norm_sq)) - upper;
        const size_t first_row = tile_index * lanes;
        __builtin_prefetch(labels_ + first_row);
        store(nearest_ + first_row, top_two.argmin);
        const LaneMask ambiguous =
            ~mask_greater(margin, Floats{}) & mask_first_lanes(list_.block_rows - first_row);
        if (__builtin_expect(ambiguous, 0) != 0)
            enqueue<P>(ambiguous, scores, norm_sq, error.max_squared_distance(upper), first_row);
        return {upper, margin};
    }

    FASTKM_INLINE void finish(LabelChanges& changes) {
        flush();
        if (labels_[0] == unassigned && list_.count * lanes >= list_.block_rows) {
            changes.count = list_.block_rows;  // A first pass changes every label.
            for (size_t row = 0; row < list_.block_rows; row += lanes) {
                store(changes.labels + row, load<Ints>(nearest_ + row));
                store(changes.rows + row, lane_indices() + static_cast<Offset>(row));
            }
            return;
        }
        for (size_t i = 0; i < list_.count; ++i) {
            const size_t first_row = static_cast<size_t>(list_.tile_indices[i]) * lanes;
            append_label_changes(load<Ints>(nearest_ + first_row), labels_, first_row,
                                 list_.block_rows, changes);
        }
    }

private:
    static constexpr size_t header_size = 2;  ///< Per entry: the row offset and candidate count.
    static constexpr size_t capacity = 2 * max_tile_centers;

    /// Queues each row in `ambiguous` with the centers whose squared distance is at most `limit`.
    template <Precision P>
    __attribute__((noinline)) void enqueue(LaneMask ambiguous, const TileScores scores,
                                           Floats norm_sq, Floats limit, size_t first_row) {
        Label centers[max_tile_centers];
        LaneMask row_masks[max_tile_centers];
        size_t n_listed = 0;
        for (size_t i = 0; i < scores.count; ++i) {
            centers[n_listed] =
                scores.centers != nullptr ? scores.centers[i] : static_cast<Label>(i);
            const Floats squared =
                Codec<P>::to_squared_distance(scores.values[i * tiles_per_group], norm_sq);
            row_masks[n_listed] = ~mask_greater(squared, limit) & ambiguous;
            n_listed += row_masks[n_listed] != 0 ? 1 : 0;
        }
        for (; ambiguous != 0; ambiguous &= ambiguous - 1) {
            const auto lane = static_cast<size_t>(__builtin_ctz(ambiguous));
            if (size_ + header_size + n_listed > capacity) flush();
            reranker_.prefetch(reranker_.context, first_row + lane);
            Label* entry = queue_ + size_;
            size_t count = 0;
            for (size_t i = 0; i < n_listed; ++i) {
                entry[header_size + count] = centers[i];
                count += (row_masks[i] >> lane) & 1U;
            }
            entry[0] = static_cast<Offset>(first_row + lane);
            entry[1] = static_cast<Label>(count);
            size_ += header_size + count;
        }
    }

    FASTKM_INLINE void flush() {
        for (const Label* entry = queue_; entry < queue_ + size_; entry += header_size + entry[1]) {
            nearest_[entry[0]] =
                reranker_.find_nearest(reranker_.context, static_cast<size_t>(entry[0]),
                                       entry + header_size, static_cast<size_t>(entry[1]), nullptr);
        }
        size_ = 0;
    }

    alignas(vector_bytes) Label nearest_[max_block_rows];
    Label queue_[capacity];
    size_t size_ = 0;
    TileList list_;
    const Label* labels_;
    RerankCallback reranker_;
};

template <Precision P>
FASTKM_KERNEL void filter_hamerly(const TileList& list, const QuantizedCentersView& centers,
                                  const Label* labels, const RerankCallback& reranker,
                                  float* margins, LabelChanges& changes) {
    // The error bounds are a long chain of dependent operations. With few centers, several groups
    // are scored first, so that their chains overlap.
    constexpr size_t max_batch_groups = 8;
    constexpr size_t max_batch_scores = 128;  // For each tile of a group: a fraction of L1.
    const size_t batch_tiles =
        tiles_per_group * max<size_t>(min(max_batch_scores / centers.count, max_batch_groups), 1);
    TileScorer<P> scorer(list, centers);
    Floats all_scores[max_tile_centers * tiles_per_group];
    RunningTopTwo batch_top_twos[max_batch_groups * tiles_per_group];
    RerankQueue queue(list, labels, reranker);
    for (size_t first = 0; first < list.count; first += batch_tiles) {
        const size_t n_tiles = min(batch_tiles, list.count - first);
        for (size_t i = 0; i < n_tiles; i += tiles_per_group) {
            scorer.seek(first + i);
            RunningTopTwo top_twos[tiles_per_group];
            Floats* group_scores = all_scores + (i * centers.count);
            scorer.score_all([&](size_t center, const GroupScores& scores) {
                FASTKM_UNROLLED_FOR(t, tiles_per_group) {
                    top_twos[t].update(scores[t], splat(static_cast<Label>(center)));
                    group_scores[(center * tiles_per_group) + t] = scores[t];
                }
            });
            FASTKM_UNROLLED_FOR(t, tiles_per_group) { batch_top_twos[i + t] = top_twos[t]; }
        }
        for (size_t i = 0; i < n_tiles; ++i) {
            const Tile<P> tile{list.tiles[first + i], centers.n_words};
            const auto tile_index = static_cast<size_t>(list.tile_indices[first + i]);
            const size_t t = i % tiles_per_group;
            const auto bounds = queue.push(
                tile_index, tile, tile.error_bound(centers.coefficients), batch_top_twos[i],
                {all_scores + ((i - t) * centers.count) + t, nullptr, centers.count});
            margins[tile_index] = min_lanes(max(bounds.margin, Floats{}));
        }
    }
    queue.finish(changes);
}

}  // namespace
}  // namespace fastkm
