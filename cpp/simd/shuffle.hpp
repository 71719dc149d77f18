// Operations across the lanes of vectors: interleaving, reductions and transposition.
#pragma once

#include "simd/vector.hpp"

namespace fastkm {
namespace {

/// Splits `a` and `b` into segments of `Width` lanes, and interleaves their even or odd segments.
template <size_t Width, bool Odd, class Vector, size_t... Lane>
FASTKM_INLINE Vector interleave(Vector a, Vector b, std::index_sequence<Lane...> /*lanes*/) {
    constexpr size_t to_b = sizeof...(Lane) - Width;  // From a lane of `a` to its pair in `b`.
    constexpr size_t skip = Odd ? Width : 0;
#if defined(__clang__)
    return __builtin_shufflevector(a, b, (Lane + skip + ((Lane & Width) != 0 ? to_b : 0))...);
#else
    return __builtin_shuffle(a, b, decltype(a < b){(Lane + skip + ((Lane & Width) ? to_b : 0))...});
#endif
}
template <size_t Width, bool Odd, class Vector>
FASTKM_INLINE Vector interleave(Vector a, Vector b) {
    return interleave<Width, Odd>(a, b, std::make_index_sequence<lanes_of<Vector>>{});
}

/// Adds the upper half of the lanes to the lower half repeatedly, as the reference distance does.
template <class Vector, size_t Width = lanes_of<Vector> / 2>
FASTKM_INLINE auto sum_lanes(Vector v) {
    if constexpr (Width == 0) {
        return v[0];
    } else {
        return sum_lanes<Vector, Width / 2>(v + interleave<Width, true>(v, v));
    }
}

/// Sums as unsigned integers, because the discarded lanes may overflow.
FASTKM_INLINE std::int32_t sum_lanes(Ints v) {
    using Unsigned = std::uint32_t __attribute__((vector_size(vector_bytes)));
    return static_cast<std::int32_t>(sum_lanes(bit_cast<Unsigned>(v)));
}

/// Returns a vector whose lane i is the sum of the lanes of `vectors[i]`. Overwrites `vectors`.
template <class Vector, size_t Width = lanes_of<Vector> / 2>
FASTKM_INLINE Vector sum_each_vector(Vector (&vectors)[lanes_of<Vector>]) {
    if constexpr (Width == 0) {
        return vectors[0];
    } else {
        FASTKM_UNROLLED_FOR(i, Width) {
            vectors[i] = interleave<Width, false>(vectors[i], vectors[i + Width]) +
                         interleave<Width, true>(vectors[i], vectors[i + Width]);
        }
        return sum_each_vector<Vector, Width / 2>(vectors);
    }
}

template <size_t Width = lanes / 2>
FASTKM_INLINE float min_lanes(Floats v) {
    if constexpr (Width == 0) {
        return v[0];
    } else {
        return min_lanes<Width / 2>(min(v, interleave<Width, true>(v, v)));
    }
}

/// Sets lane i of `columns[j]` to element j of the quad `get_quad(i)`.
template <class GetQuad>
FASTKM_INLINE void transpose_quads(GetQuad get_quad, Floats (&columns)[4]) {
    Floats rows[4];
    FASTKM_UNROLLED_FOR(i, 4) {
        rows[i] = join_quads([&](size_t quad) { return get_quad((4 * quad) + i); });
    }
    const Floats low[2] = {interleave<2, false>(rows[0], rows[2]),
                           interleave<2, false>(rows[1], rows[3])};
    const Floats high[2] = {interleave<2, true>(rows[0], rows[2]),
                            interleave<2, true>(rows[1], rows[3])};
    columns[0] = interleave<1, false>(low[0], low[1]);
    columns[1] = interleave<1, true>(low[0], low[1]);
    columns[2] = interleave<1, false>(high[0], high[1]);
    columns[3] = interleave<1, true>(high[0], high[1]);
}

template <class Vector, size_t Width = lanes_of<Vector> / 2>
FASTKM_INLINE void transpose(Vector (&matrix)[lanes_of<Vector>]) {
    if constexpr (Width > 0) {
        FASTKM_UNROLLED_FOR(i, lanes_of<Vector>) {
            if ((i & Width) != 0) continue;
            const Vector even = interleave<Width, false>(matrix[i], matrix[i + Width]);
            matrix[i + Width] = interleave<Width, true>(matrix[i], matrix[i + Width]);
            matrix[i] = even;
        }
        transpose<Vector, Width / 2>(matrix);
    }
}

}  // namespace
}  // namespace fastkm
