// Elkan's (2003) lower bound for each pair of a row and a center, as a 16-bit multiple of a unit.
#pragma once

#include "simd/loops.hpp"
#include "simd/pair_types.hpp"

namespace fastkm {
namespace {

constexpr size_t pair_bound_lanes = 2 * lanes;

/// Rounds down. A center is pruned if its bound exceeds the result for the row's upper bound.
template <class Value>
FASTKM_INLINE Value to_bound_units(Value distance, const PairBoundsView& bounds) {
    return min(distance * bounds.inverse_unit, Value{} + max_pair_bound);
}

FASTKM_INLINE PairBound to_pair_bound(float distance, const PairBoundsView& bounds) {
    return static_cast<PairBound>(to_bound_units(distance, bounds));
}

FASTKM_INLINE Ints to_pair_bounds(Floats distances, const PairBoundsView& bounds) {
    return __builtin_convertvector(to_bound_units(distances, bounds), Ints);
}

FASTKM_INLINE PairBound* get_row_bounds(const PairBoundsView& bounds, Offset row) {
    return bounds.lower + (static_cast<size_t>(row) * bounds.stride);
}

/// Lists the centers other than `label` that the row's bounds do not prune, and returns their
/// count. `out` needs `max_lanes` of padding.
FASTKM_INLINE size_t list_unpruned(const PairBoundsView& bounds, size_t n_centers, Offset row,
                                   Label label, Label* out) {
    const PairBound* lower = get_row_bounds(bounds, row);
    const PairBound limit = to_pair_bound(bounds.upper[row], bounds);
    return list_set_bits(n_centers, out, [&](size_t first) {
        const size_t count = min(n_centers - first, mask_word_bits);
        std::uint64_t bits = 0;
        for (size_t i = 0; i < count; i += pair_bound_lanes)
            bits |= std::uint64_t{mask_negative(load<HalfInts>(lower + first + i) > limit)} << i;
        const size_t label_bit = static_cast<size_t>(label) - first;
        bits |= std::uint64_t{label_bit < mask_word_bits} << (label_bit % mask_word_bits);
        return ~bits & (~std::uint64_t{0} >> (mask_word_bits - count));
    });
}

FASTKM_KERNEL size_t loosen_pair_bounds(const PairBoundsView& bounds_ref, Offset* active) {
    constexpr size_t prefetch_distance = 1024;  // In bounds.
    constexpr auto all_lanes = static_cast<LaneMask>((std::uint64_t{1} << pair_bound_lanes) - 1);
    const PairBoundsView bounds = bounds_ref;
    size_t n_active = 0;
    PairBound* lower = bounds.lower;
    for (size_t row = 0; row < bounds.count; ++row, lower += bounds.stride) {
        const float upper =
            (bounds.upper[row] * round_up_factor) + bounds.center_drift[bounds.labels[row]];
        bounds.upper[row] = upper;
        HalfInts minimum = HalfInts{} + max_pair_bound;
        for (size_t i = 0; i < bounds.stride; i += pair_bound_lanes) {
            __builtin_prefetch(lower + i + prefetch_distance, 1);
            const HalfInts loosened =
                max(load<HalfInts>(lower + i) - load<HalfInts>(bounds.drift + i), HalfInts{});
            store(lower + i, loosened);
            minimum = min(loosened, minimum);
        }
        active[n_active] = static_cast<Offset>(row);
        n_active += mask_negative(minimum > to_pair_bound(upper, bounds)) != all_lanes ? 1 : 0;
    }
    return n_active;
}

}  // namespace
}  // namespace fastkm
