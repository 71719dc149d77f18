// An error bound that may depend on both the row and the center, derived in
// docs/internals/exactness.md.
#pragma once

#include "simd/filter.hpp"

namespace fastkm {
namespace {

/// Converts one row's ranking scores, as squared distances, to bounds on the true distances.
///
/// Segmented codes are too coarse for one bound that covers all centers. The error of their score
/// is at most `row_term` times the center's scale, and their ranking score is the score minus that
/// error. For other codes, it is the score, and `row_term` is the total quantization error.
template <Precision P>
class PairErrorBound {
public:
    static constexpr bool is_per_center = Codec<P>::is_segmented;

    FASTKM_INLINE static Floats compute_row_term(Floats norm_sq, Floats row_error,
                                                 const QuantizedCentersView& centers) {
        if constexpr (!is_per_center)
            return Codec<P>::bound_quantization_error(norm_sq, row_error, centers.coefficients);
        const Floats norm = sqrt(min(norm_sq, splat(max_row_squared_norm)));  // Always finite.
        return (row_error * centers.per_center.row_error_factor) +
               (norm * centers.per_center.row_norm_factor);
    }

    FASTKM_INLINE static float compute_row_term(const CodeMetadata& row,
                                                const QuantizedCentersView& centers) {
        return compute_row_term(splat(row.squared_norm), splat(row.quantization_error), centers)[0];
    }

    FASTKM_INLINE static Floats to_ranking_score(Floats score, Floats row_term,
                                                 Floats center_scale) {
        return is_per_center ? multiply_subtract(row_term, center_scale, score) : score;
    }

    /// Adds the error that a ranking score excludes, and then the one that it may have.
    FASTKM_INLINE static Floats to_upper_score(Floats score, Floats row_term, Floats center_scale) {
        return is_per_center ? multiply_add(2 * row_term, center_scale, score) : score;
    }

    FASTKM_INLINE PairErrorBound(Floats norm_sq, Floats row_term,
                                 const QuantizedCentersView& centers)
        : shared_(norm_sq, is_per_center ? Floats{} : row_term,
                  is_per_center ? centers.per_center.rounding : centers.coefficients),
          row_term_(row_term) {}

    [[nodiscard]] FASTKM_INLINE Floats lower_bound(Floats squared) const {
        return shared_.lower_bound(squared);
    }
    [[nodiscard]] FASTKM_INLINE Floats upper_bound(Floats squared, Floats center_scale) const {
        return shared_.upper_bound(to_upper_score(squared, row_term_, center_scale));
    }
    /// Bounds the ranking score, as a squared distance, of any center within `distance`.
    [[nodiscard]] FASTKM_INLINE Floats max_squared_distance(Floats distance) const {
        return shared_.max_squared_distance(distance);
    }

private:
    DistanceErrorBound shared_;  ///< The errors that are the same for all centers.
    Floats row_term_;
};

}  // namespace
}  // namespace fastkm
