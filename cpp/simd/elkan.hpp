// The Elkan (2003) filter, with bounds shared by a tile group (two tiles of `lanes` rows, one row
// per lane): scores each tile group against only the centers whose margin is not positive.
#pragma once

#include "simd/hamerly.hpp"

namespace fastkm {
namespace {

constexpr size_t tile_group_rows = tiles_per_group * lanes;

FASTKM_INLINE Floats copy_sign_bit(Floats value, Ints sign) {
    return bit_cast<Floats>(bit_cast<Ints>(value) | (sign & INT32_MIN));
}

FASTKM_KERNEL void decrease_margins(const MarginsView& view_ref, size_t n_groups, bool* is_active) {
    constexpr size_t prefetch_distance = 4;  // In tile groups.
    const MarginsView view = view_ref;
    for (size_t group = 0; group < n_groups; ++group) {
        float* margins = view.margins + (group * view.stride);
        // A re-ranked row may be assigned to any center with margin 0, so include those too.
        Floats drifts{};  // The largest drift of an assigned center, by lane.
        for (size_t center = 0; center < view.stride; center += lanes) {
            __builtin_prefetch(margins + center + (prefetch_distance * view.stride));
            drifts = load<Floats>(margins + center) > 0
                         ? drifts
                         : max(load<Floats>(view.drift + center), drifts);
        }
        const float max_drift = -min_lanes(-drifts);
        Floats minimum = splat(infinity);
        for (size_t center = 0; center < view.stride; center += lanes) {
            const auto previous = load<Floats>(margins + center);
            const Floats margin = max(
                multiply_add(abs(previous), splat(round_down_factor),
                             (load<Floats>(view.drift + center) + max_drift) * -round_up_factor),
                Floats{});
            store(margins + center, copy_sign_bit(margin, bit_cast<Ints>(previous)));
            minimum = min(margin, minimum);
        }
        is_active[group] = mask_greater(minimum, Floats{}) != mask_first_lanes(lanes);
    }
}

/// Returns the bitwise OR of all lanes, in every lane.
template <size_t Width = lanes / 2>
FASTKM_INLINE Ints or_lanes(Ints v) {
    if constexpr (Width == 0) {
        return splat(v[0]);
    } else {
        return or_lanes<Width / 2>(v | interleave<Width, true>(v, v));
    }
}

/// The centers that a tile group must be scored against: those whose margin is not positive.
class CandidateList {
public:
    /// Pads the list with `sentinel` to fill the microkernel's last batch.
    FASTKM_INLINE void build(float* margins, size_t stride, Label sentinel) {
        size_t count = 0;
        for (size_t center = 0; center < stride; center += lanes) {
            count += compress_store(centers_ + count, lane_indices() + static_cast<Label>(center),
                                    mask_candidates(margins + center));
        }
        store(centers_ + count, splat(sentinel));
        count_ = count;
        margins_ = margins;
    }

    /// Replaces the margin of the i-th candidate by `new_margins[i]`.
    FASTKM_INLINE void update_margins(const float* new_margins, size_t stride) const {
        float* margins = margins_;
        for (size_t center = 0; center < stride; center += lanes) {
            const LaneMask listed = mask_candidates(margins + center);
            store(margins + center, expand(new_margins, listed, load<Floats>(margins + center)));
            new_margins += __builtin_popcount(listed);
        }
    }

    [[nodiscard]] FASTKM_INLINE const Label* centers() const { return centers_; }
    [[nodiscard]] FASTKM_INLINE size_t count() const { return count_; }

private:
    FASTKM_INLINE static LaneMask mask_candidates(const float* margins) {
        return ~mask_greater(load<Floats>(margins), Floats{}) & mask_first_lanes(lanes);
    }

    Label centers_[max_tile_centers + max_lanes];
    size_t count_ = 0;
    float* margins_ = nullptr;
};

/// Computes a tile group's margins from its scores. Rows are compared by a key that is linear in
/// the score, so only the minimum needs a square root. docs/internals/exactness.md calls the key g.
template <Precision P>
class MarginEstimator {
public:
    FASTKM_INLINE void set_tile(size_t t, Floats norm_sq, const DistanceErrorBound& error_bound,
                                Floats upper, Floats best_score, Ints best_index) {
        radius_[t] = error_bound.max_quantized_distance(upper);
        offset_[t] = Codec<P>::to_squared_distance(Floats{}, norm_sq * round_down_factor) -
                     (error_bound.max_squared_distance(upper) * round_up_factor);
        best_score_[t] = best_score;
        best_index_[t] = best_index;
    }

    /// Writes the margins of `count` candidates, rounded up to full vectors.
    FASTKM_INLINE void compute_margins(const Floats* scores, size_t count, float lower_factor,
                                       float* margins) const {
        const float tau = sum_lanes(radius_[0] + radius_[1]) * (1.0F / tile_group_rows);  // Mean R.
        Floats slope[tiles_per_group];
        Floats offset[tiles_per_group];
        FASTKM_UNROLLED_FOR(t, tiles_per_group) {
            const Floats weight = min(tau / radius_[t], splat(1.0F));
            slope[t] = P == Precision::float32_dot ? 2 * weight : weight;
            offset[t] = offset_[t] * weight;
        }
        const auto get_keys = [&](size_t index) {
            Floats minimum = splat(infinity);
            FASTKM_UNROLLED_FOR(t, tiles_per_group) {
                const Floats score = scores[(index * tiles_per_group) + t];
                const Floats key = multiply_add(P == Precision::float32_l1 ? score * score : score,
                                                slope[t], offset[t]);
                const Floats new_minimum = t == 0 ? key : min(key, minimum);
                minimum = score > best_score_[t] ? new_minimum : minimum;
            }
            return minimum;
        };
        for (size_t first = 0; first < count; first += lanes) {
            Floats batches[lanes / batch_centers]{};
            FASTKM_UNROLLED_FOR(b, lanes / batch_centers) {
                const size_t i = first + (b * batch_centers);
                if (i >= count) break;
                batches[b] = reduce_pair<2>(reduce_pair<1>(get_keys(i), get_keys(i + 1)),
                                            reduce_pair<1>(get_keys(i + 2), get_keys(i + 3)));
            }
            const Floats root = sqrt(reduce_batches<lanes / batch_centers>(batches) + (tau * tau));
            // The factor 1 - 2^-18 covers the rounding errors of the key and the square root.
            const Floats margin = max(
                multiply_add(root, splat(lower_factor * (1 - 0x1p-18F)), splat(-tau)), Floats{});
            store(margins + first, copy_sign_bit(margin, mask_assigned(first)));
        }
    }

private:
    static_assert(batch_centers == 4, "compute_margins reduces four candidates per batch");

    /// Returns, for each list index from `first`, whether a row is assigned to that candidate.
    [[nodiscard]] FASTKM_INLINE Ints mask_assigned(size_t first) const {
        Ints bits{};
        FASTKM_UNROLL
        for (const Ints index : best_index_) {
            const Ints lane = index & static_cast<Label>(lanes - 1);
            const Ints bit = splat(1) << lane;
            bits |= index - lane == static_cast<Label>(first) ? bit : Ints{};
        }
        return (or_lanes(bits) & (splat(1) << lane_indices())) != 0;
    }

    /// Reduces `a` and `b` to half their lanes each with `min`, packed in one vector.
    template <size_t Width>
    FASTKM_INLINE static Floats reduce_pair(Floats a, Floats b) {
        return min(interleave<Width, false>(a, b), interleave<Width, true>(a, b));
    }

    template <size_t NBatches>
    FASTKM_INLINE static Floats reduce_batches(const Floats* batches) {
        if constexpr (NBatches == 1) {
            return batches[0];
        } else {
            return reduce_pair<batch_centers * NBatches / 2>(
                reduce_batches<NBatches / 2>(batches),
                reduce_batches<NBatches / 2>(batches + (NBatches / 2)));
        }
    }

    Floats radius_[tiles_per_group];  ///< R in docs/internals/exactness.md.
    Floats offset_[tiles_per_group];
    Floats best_score_[tiles_per_group];
    Ints best_index_[tiles_per_group];
};

template <Precision P>
FASTKM_KERNEL size_t filter_elkan(const TileList& list, const QuantizedCentersView& centers,
                                  const Label* labels, const RerankCallback& reranker,
                                  const MarginsView& view, LabelChanges& changes) {
    // `argmin` packs the center in the low bits and its index in the candidate list above them.
    constexpr int index_shift = 16;
    TileScorer<P> scorer(list, centers);
    RerankQueue queue(list, labels, reranker);
    Floats all_scores[max_tile_centers * tiles_per_group];
    float margins[max_tile_centers + max_lanes];
    CandidateList lists[2];
    const auto build_list = [&](size_t i) {
        if (i >= list.count) return;
        const size_t group = static_cast<size_t>(list.tile_indices[i]) / tiles_per_group;
        lists[i / tiles_per_group % 2].build(view.margins + (group * view.stride), view.stride,
                                             static_cast<Label>(centers.count - 1));
    };
    size_t n_listed = 0;
    build_list(0);
    for (size_t i = 0; i < list.count; i += tiles_per_group) {
        // Build one iteration ahead, so that the loop bounds below are known early.
        build_list(i + tiles_per_group);
        const CandidateList& candidates = lists[i / tiles_per_group % 2];
        const Label* listed = candidates.centers();
        const size_t count = candidates.count();
        scorer.seek(i);
        RunningTopTwo top_twos[tiles_per_group];
        scorer.score_listed(listed, count, [&](size_t index, const GroupScores& scores) {
            const Ints packed = splat(listed[index] | static_cast<Label>(index << index_shift));
            FASTKM_UNROLLED_FOR(t, tiles_per_group) {
                top_twos[t].update(scores[t], packed);
                all_scores[(index * tiles_per_group) + t] = scores[t];
            }
        });
        MarginEstimator<P> estimator;
        FASTKM_UNROLLED_FOR(t, tiles_per_group) {
            const Tile<P>& tile = scorer.tile(t);
            const DistanceErrorBound error_bound = tile.error_bound(centers.coefficients);
            const Ints best_index = top_twos[t].argmin >> index_shift;
            top_twos[t].argmin &= (1 << index_shift) - 1;
            const auto [upper, margin] = queue.push(scorer.tile_index(t), tile, error_bound,
                                                    top_twos[t], {all_scores + t, listed, count});
            // An ambiguous row has no known center to exclude, so it counts for every candidate.
            estimator.set_tile(t, tile.squared_norm(), error_bound, upper,
                               margin > 0 ? top_twos[t].first : splat(-infinity), best_index);
        }
        estimator.compute_margins(all_scores, count, centers.coefficients.lower_factor, margins);
        candidates.update_margins(margins, view.stride);
        n_listed += count;
    }
    queue.finish(changes);
    return n_listed;
}

}  // namespace
}  // namespace fastkm
