// Vector types and operations. Only this file and dot.hpp use instruction set intrinsics.
//
// Everything has internal linkage and calls no library function, so that the linker cannot
// substitute one instruction set's code for another's.
#pragma once

#include <cstdint>
#include <utility>

#include "simd/kernels.hpp"

// Each instruction set with 8-bit dot products extends one without.
#if defined(FASTKM_AVX512VNNI)
#define FASTKM_AVX512
#elif defined(FASTKM_AVXVNNI)
#define FASTKM_AVX2
#elif defined(FASTKM_NEONDOT)
#define FASTKM_NEON
#endif

#if defined(FASTKM_AVX512) || defined(FASTKM_AVX2)
#pragma GCC diagnostic push
#if !defined(__clang__)  // GCC 12 warns of the undefined lanes in its own intrinsics.
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#pragma GCC diagnostic ignored "-Wuninitialized"
#endif
#include <immintrin.h>
#pragma GCC diagnostic pop
#elif defined(FASTKM_NEON)
#include <arm_neon.h>
#elif defined(__SSE2__)
#include <emmintrin.h>
#endif

#define FASTKM_INLINE inline __attribute__((always_inline))
// Marks a kernel's entry point. Inlining all its lambdas propagates their constant arguments.
#define FASTKM_KERNEL inline __attribute__((flatten))
// Arrays of accumulators stay in registers only if the loops over them are unrolled early.
#define FASTKM_UNROLL _Pragma("GCC unroll 16")
#define FASTKM_UNROLLED_FOR(index, count) \
    FASTKM_UNROLL                         \
    for (size_t index = 0; (index) < (count); ++(index))

namespace fastkm {
namespace {

#if defined(FASTKM_AVX512)
constexpr size_t vector_bytes = 64;
#define FASTKM_X86(name) _mm512_##name  // The AVX intrinsic of the full vector width.
#elif defined(FASTKM_AVX2)
constexpr size_t vector_bytes = 32;
#define FASTKM_X86(name) _mm256_##name
#else
constexpr size_t vector_bytes = 16;
#endif
constexpr size_t lanes = vector_bytes / sizeof(float);
constexpr size_t double_lanes = vector_bytes / sizeof(double);
constexpr float infinity = __builtin_inff();

using Floats = float __attribute__((vector_size(vector_bytes)));
using Ints = std::int32_t __attribute__((vector_size(vector_bytes)));
using HalfInts = std::int16_t __attribute__((vector_size(vector_bytes)));
using Doubles = double __attribute__((vector_size(vector_bytes)));
using Words = std::uint64_t __attribute__((vector_size(vector_bytes)));
using Shorts = std::uint16_t __attribute__((vector_size(vector_bytes / 2)));  ///< `lanes` of them.
using LaneMask = std::uint32_t;                                               ///< One bit per lane.

template <class Vector>
constexpr size_t lanes_of = sizeof(Vector) / sizeof(Vector{}[0]);

template <class Value>
FASTKM_INLINE Value load(const void* source) {
    Value value;
    __builtin_memcpy(&value, source, sizeof value);
    return value;
}

template <class Value>
FASTKM_INLINE void store(void* destination, Value value) {
    __builtin_memcpy(destination, &value, sizeof value);
}

template <class To, class From>
FASTKM_INLINE To bit_cast(From value) {
    static_assert(sizeof(To) == sizeof(From));
    return load<To>(&value);
}

FASTKM_INLINE Floats splat(float value) { return value - Floats{}; }
FASTKM_INLINE Doubles splat(double value) { return value - Doubles{}; }
FASTKM_INLINE Ints splat(std::int32_t value) { return value - Ints{}; }

/// `min` and `max` return `b` if either argument is NaN.
template <class Value>
FASTKM_INLINE Value min(Value a, Value b) {
    return a < b ? a : b;
}
template <class Value>
FASTKM_INLINE Value max(Value a, Value b) {
    return a > b ? a : b;
}

FASTKM_INLINE Doubles abs(Doubles value) {
    return bit_cast<Doubles>(bit_cast<Words>(value) & (~std::uint64_t{0} >> 1U));
}
FASTKM_INLINE Floats abs(Floats value) {
    return bit_cast<Floats>(bit_cast<Ints>(value) & INT32_MAX);
}

/// Returns `values`, with 0 in the lanes where `source` is NaN.
template <class Vector>
FASTKM_INLINE Vector keep_observed(Vector values, Vector source) {
    const auto is_observed = source == source;  // NOLINT(misc-redundant-expression)
    return bit_cast<Vector>(bit_cast<decltype(source == values)>(values) & is_observed);
}

FASTKM_INLINE float sqrt(float value) { return __builtin_sqrtf(value); }

/// Called after a loop, prevents GCC from spilling the accumulator `value` inside the loop.
template <class Vector>
FASTKM_INLINE void keep_in_register([[maybe_unused]] Vector& value) {
#if defined(__x86_64__)
    asm volatile("" : "+v"(value));
#endif
}

/// Called before a loop that does not use `value`, frees the registers that hold it.
template <class Value>
FASTKM_INLINE void keep_in_memory(Value& value) {
    asm volatile("" : "+m"(value));
}

/// Returns a mask of the first min(count, lanes) lanes.
FASTKM_INLINE LaneMask mask_first_lanes(size_t count) { return (1U << min(count, lanes)) - 1; }

template <size_t... Lane>
FASTKM_INLINE Ints lane_indices(std::index_sequence<Lane...> /*lanes*/) {
    return Ints{Lane...};
}
FASTKM_INLINE Ints lane_indices() { return lane_indices(std::make_index_sequence<lanes>{}); }

// `load_first*` load `count` values, at most one vector, and zero the other lanes.
// `multiply_subtract` is c - a * b. `mask_greater` is false for NaN. `compress_store` writes a
// full vector, the lanes in `mask` first, and returns their count. `expand` is its inverse, and
// takes the lanes outside `mask` from `fallback`.
#if defined(FASTKM_X86)
FASTKM_INLINE Floats min(Floats a, Floats b) { return FASTKM_X86(min_ps)(a, b); }
FASTKM_INLINE Floats max(Floats a, Floats b) { return FASTKM_X86(max_ps)(a, b); }
FASTKM_INLINE Doubles min(Doubles a, Doubles b) { return FASTKM_X86(min_pd)(a, b); }
FASTKM_INLINE Doubles max(Doubles a, Doubles b) { return FASTKM_X86(max_pd)(a, b); }
FASTKM_INLINE Floats sqrt(Floats value) { return FASTKM_X86(sqrt_ps)(value); }
FASTKM_INLINE Doubles sqrt(Doubles value) { return FASTKM_X86(sqrt_pd)(value); }
FASTKM_INLINE Doubles multiply_add(Doubles a, Doubles b, Doubles c) {
    return FASTKM_X86(fmadd_pd)(a, b, c);
}
FASTKM_INLINE Floats multiply_add(Floats a, Floats b, Floats c) {
    return FASTKM_X86(fmadd_ps)(a, b, c);
}
FASTKM_INLINE Floats multiply_subtract(Floats a, Floats b, Floats c) {
    return FASTKM_X86(fnmadd_ps)(a, b, c);
}
#endif

#if defined(FASTKM_AVX512)

FASTKM_INLINE LaneMask mask_greater(Floats a, Floats b) {
    return _mm512_cmp_ps_mask(a, b, _CMP_GT_OQ);
}
FASTKM_INLINE LaneMask mask_equal(Ints a, Ints b) {
    return _mm512_cmpeq_epi32_mask(bit_cast<__m512i>(a), bit_cast<__m512i>(b));
}
FASTKM_INLINE Floats load_first(const float* data, size_t count) {
    return _mm512_maskz_loadu_ps(static_cast<__mmask16>((1U << count) - 1), data);
}
FASTKM_INLINE Doubles load_first_doubles(const double* data, size_t count) {
    return _mm512_maskz_loadu_pd(static_cast<__mmask8>((1U << count) - 1), data);
}
FASTKM_INLINE Doubles load_first_doubles(const float* data, size_t count) {
    return _mm512_cvtps_pd(_mm256_maskz_loadu_ps(static_cast<__mmask8>((1U << count) - 1), data));
}
FASTKM_INLINE Floats to_floats(Doubles low, Doubles high) {
    return _mm512_insertf32x8(_mm512_castps256_ps512(_mm512_cvtpd_ps(low)), _mm512_cvtpd_ps(high),
                              1);
}
FASTKM_INLINE size_t compress_store(std::int32_t* out, Ints values, LaneMask mask) {
    // Compressing straight to memory is microcoded on Zen 4.
    store(out,
          _mm512_maskz_compress_epi32(static_cast<__mmask16>(mask), bit_cast<__m512i>(values)));
    return static_cast<size_t>(__builtin_popcount(mask));
}
FASTKM_INLINE Floats expand(const float* list, LaneMask mask, Floats fallback) {
    return _mm512_mask_expand_ps(fallback, static_cast<__mmask16>(mask), load<Floats>(list));
}

#elif defined(FASTKM_AVX2)

FASTKM_INLINE LaneMask mask_greater(Floats a, Floats b) {
    return static_cast<LaneMask>(_mm256_movemask_ps(bit_cast<Floats>(a > b)));
}
FASTKM_INLINE LaneMask mask_equal(Ints a, Ints b) {
    return static_cast<LaneMask>(_mm256_movemask_ps(bit_cast<Floats>(a == b)));
}
FASTKM_INLINE __m256i mask_first_words(size_t count) {
    return bit_cast<__m256i>(lane_indices() < static_cast<std::int32_t>(count));
}
FASTKM_INLINE Floats load_first(const float* data, size_t count) {
    return count == lanes ? load<Floats>(data) : _mm256_maskload_ps(data, mask_first_words(count));
}
FASTKM_INLINE Doubles load_first_doubles(const double* data, size_t count) {
    return count == double_lanes ? load<Doubles>(data)
                                 : _mm256_maskload_pd(data, mask_first_words(2 * count));
}
FASTKM_INLINE Doubles load_first_doubles(const float* data, size_t count) {
    return _mm256_cvtps_pd(
        count == double_lanes
            ? load<__m128>(data)
            : _mm_maskload_ps(data, _mm256_castsi256_si128(mask_first_words(count))));
}
FASTKM_INLINE Floats to_floats(Doubles low, Doubles high) {
    return _mm256_set_m128(_mm256_cvtpd_ps(high), _mm256_cvtpd_ps(low));
}

/// Permutations for `compress_store` and `expand`, indexed by mask, with one byte per lane.
struct PermutationTable {
    std::uint64_t compress[256]{};  ///< The indices of the set lanes.
    std::uint64_t expand[256]{};    ///< Each lane's rank among the set lanes; negative if not set.
    constexpr PermutationTable() {
        for (unsigned mask = 0; mask < 256; ++mask) {
            for (unsigned lane = 8; lane-- > 0;) {
                const bool is_set = ((mask >> lane) & 1U) != 0;
                const int rank = is_set ? __builtin_popcount(mask & ((1U << lane) - 1)) : 0x80;
                if (is_set) compress[mask] = (compress[mask] << 8U) | lane;
                expand[mask] = (expand[mask] << 8U) | static_cast<unsigned>(rank);
            }
        }
    }
};
constexpr PermutationTable permutations;

FASTKM_INLINE size_t compress_store(std::int32_t* out, Ints values, LaneMask mask) {
    const __m128i order = _mm_cvtsi64_si128(static_cast<long long>(permutations.compress[mask]));
    store(out, _mm256_permutevar8x32_epi32(bit_cast<__m256i>(values), _mm256_cvtepu8_epi32(order)));
    return static_cast<size_t>(__builtin_popcount(mask));
}
FASTKM_INLINE Floats expand(const float* list, LaneMask mask, Floats fallback) {
    const __m256i ranks =
        _mm256_cvtepi8_epi32(_mm_cvtsi64_si128(static_cast<long long>(permutations.expand[mask])));
    return _mm256_blendv_ps(_mm256_permutevar8x32_ps(load<Floats>(list), ranks), fallback,
                            bit_cast<Floats>(ranks));
}

#else

#if defined(FASTKM_NEON)
FASTKM_INLINE Floats sqrt(Floats value) { return vsqrtq_f32(value); }
FASTKM_INLINE Doubles sqrt(Doubles value) { return vsqrtq_f64(value); }
FASTKM_INLINE Doubles multiply_add(Doubles a, Doubles b, Doubles c) { return vfmaq_f64(c, a, b); }
FASTKM_INLINE Floats multiply_add(Floats a, Floats b, Floats c) { return vfmaq_f32(c, a, b); }
FASTKM_INLINE Floats multiply_subtract(Floats a, Floats b, Floats c) { return vfmsq_f32(c, a, b); }
FASTKM_INLINE LaneMask to_lane_mask(Ints flags) {
    return static_cast<LaneMask>(vaddvq_s32(flags & Ints{1, 2, 4, 8}));
}
#else
FASTKM_INLINE Floats sqrt(Floats v) {
    return Floats{sqrt(v[0]), sqrt(v[1]), sqrt(v[2]), sqrt(v[3])};
}
FASTKM_INLINE Doubles sqrt(Doubles v) {
    return Doubles{__builtin_sqrt(v[0]), __builtin_sqrt(v[1])};
}
FASTKM_INLINE Doubles multiply_add(Doubles a, Doubles b, Doubles c) { return (a * b) + c; }
FASTKM_INLINE Floats multiply_add(Floats a, Floats b, Floats c) { return (a * b) + c; }
FASTKM_INLINE Floats multiply_subtract(Floats a, Floats b, Floats c) { return c - (a * b); }
FASTKM_INLINE LaneMask to_lane_mask(Ints flags) {
#if defined(__SSE2__)
    return static_cast<LaneMask>(_mm_movemask_ps(bit_cast<Floats>(flags)));
#else
    return static_cast<LaneMask>((flags[0] & 1) | (flags[1] & 2) | (flags[2] & 4) | (flags[3] & 8));
#endif
}
#endif

FASTKM_INLINE LaneMask mask_greater(Floats a, Floats b) { return to_lane_mask(a > b); }
FASTKM_INLINE LaneMask mask_equal(Ints a, Ints b) { return to_lane_mask(a == b); }

template <class Value>
FASTKM_INLINE Value load_lane_or_zero(const Value* data, size_t lane, size_t count) {
    return lane < count ? load<Value>(data + lane) : 0;
}
FASTKM_INLINE Floats load_first(const float* data, size_t count) {
    if (count == lanes) return load<Floats>(data);
    return Floats{load_lane_or_zero(data, 0, count), load_lane_or_zero(data, 1, count),
                  load_lane_or_zero(data, 2, count), 0};
}
template <class Value>
FASTKM_INLINE Doubles load_first_doubles(const Value* data, size_t count) {
    return Doubles{load_lane_or_zero(data, 0, count), load_lane_or_zero(data, 1, count)};
}
FASTKM_INLINE Floats to_floats(Doubles low, Doubles high) {
    return Floats{static_cast<float>(low[0]), static_cast<float>(low[1]),
                  static_cast<float>(high[0]), static_cast<float>(high[1])};
}
FASTKM_INLINE size_t compress_store(std::int32_t* out, Ints values, LaneMask mask) {
    size_t count = 0;
    FASTKM_UNROLLED_FOR(lane, lanes) {
        out[count] = values[lane];
        count += (mask >> lane) & 1U;
    }
    return count;
}
FASTKM_INLINE Floats expand(const float* list, LaneMask mask, Floats fallback) {
    const Ints is_set = (splat(static_cast<std::int32_t>(mask)) & Ints{1, 2, 4, 8}) != 0;
    const LaneMask offset1 = mask & 1U;
    const LaneMask offset2 = offset1 + ((mask >> 1U) & 1U);
    const LaneMask offset3 = offset2 + ((mask >> 2U) & 1U);
    return is_set ? Floats{load<float>(list), load<float>(list + offset1),
                           load<float>(list + offset2), load<float>(list + offset3)}
                  : fallback;
}

#endif

FASTKM_INLINE Ints expand(const std::int32_t* list, LaneMask mask, Ints fallback) {
    return bit_cast<Ints>(
        expand(reinterpret_cast<const float*>(list), mask, bit_cast<Floats>(fallback)));
}
FASTKM_INLINE Ints load_first(const std::int32_t* data, size_t count) {
    return bit_cast<Ints>(load_first(reinterpret_cast<const float*>(data), count));
}

/// Loads `lanes` 16-bit values into the upper halves of 32-bit lanes.
FASTKM_INLINE Floats load_bfloat16(const void* source) {
    using Unsigned = std::uint32_t __attribute__((vector_size(vector_bytes)));
#if defined(FASTKM_AVX512)
    const auto bits = bit_cast<Unsigned>(_mm512_cvtepu16_epi32(load<__m256i>(source)));
#elif defined(FASTKM_AVX2)  // GCC splits the generic conversion into two halves.
    const auto bits = bit_cast<Unsigned>(_mm256_cvtepu16_epi32(load<__m128i>(source)));
#else
    const auto bits = __builtin_convertvector(load<Shorts>(source), Unsigned);
#endif
    return bit_cast<Floats>(bits << 16U);
}

FASTKM_INLINE Floats load_float16(const void* source) {
#if defined(FASTKM_AVX512)
    return _mm512_cvtph_ps(load<__m256i>(source));
#elif defined(FASTKM_AVX2)
    return _mm256_cvtph_ps(load<__m128i>(source));
#elif defined(FASTKM_NEON)
    return vcvt_f32_f16(load<float16x4_t>(source));
#else
    const auto bits = bit_cast<Ints>(load_bfloat16(source));
    const Ints fields =
        (bits & INT32_MAX) >> 3;  // The exponent and fraction, aligned as a float's.
    const Ints normal = fields + (fields >= (31 << 23) ? splat(224 << 23) : splat(112 << 23));
    // A subnormal gets the smallest normal exponent, and then loses that exponent's implicit 1.
    const auto subnormal = bit_cast<Ints>(bit_cast<Floats>(fields + (113 << 23)) - 0x1p-14F);
    return bit_cast<Floats>((fields < (1 << 23) ? subnormal : normal) | (bits & INT32_MIN));
#endif
}

/// Loads `double_lanes` 16-bit integers.
FASTKM_INLINE Doubles load_int16(const std::int16_t* source) {
#if defined(FASTKM_AVX512)
    return _mm512_cvtepi32_pd(_mm256_cvtepi16_epi32(load<__m128i>(source)));
#elif defined(FASTKM_AVX2)
    return _mm256_cvtepi32_pd(_mm_cvtepi16_epi32(_mm_cvtsi64_si128(load<long long>(source))));
#else
    return Doubles{static_cast<double>(source[0]), static_cast<double>(source[1])};
#endif
}

FASTKM_INLINE LaneMask mask_negative(Ints values) {
#if defined(FASTKM_AVX512)
    return _mm512_movepi32_mask(bit_cast<__m512i>(values));
#elif defined(FASTKM_AVX2)
    return static_cast<LaneMask>(_mm256_movemask_ps(bit_cast<Floats>(values)));
#else
    return to_lane_mask(values < 0);
#endif
}

FASTKM_INLINE LaneMask mask_negative(HalfInts values) {
#if defined(FASTKM_AVX512)
    return _mm512_movepi16_mask(bit_cast<__m512i>(values));
#elif defined(FASTKM_AVX2)
    const auto bits = bit_cast<__m256i>(values);
    return static_cast<LaneMask>(_mm_movemask_epi8(
        _mm_packs_epi16(_mm256_castsi256_si128(bits), _mm256_extracti128_si256(bits, 1))));
#else
    const auto pairs = bit_cast<Ints>((values < 0) & HalfInts{1, 2, 4, 8, 16, 32, 64, 128});
    const auto sums = static_cast<LaneMask>(pairs[0] | pairs[1] | pairs[2] | pairs[3]);
    return (sums | (sums >> 16U)) & 0xFFU;
#endif
}

using Quad = float __attribute__((vector_size(16)));

/// Concatenates the quads `get_quad(i)`.
template <class GetQuad>
FASTKM_INLINE Floats join_quads(GetQuad get_quad) {
#if defined(FASTKM_AVX512)
    __m512 quads = _mm512_castps128_ps512(get_quad(0));
    quads = _mm512_insertf32x4(quads, get_quad(1), 1);
    quads = _mm512_insertf32x4(quads, get_quad(2), 2);
    return _mm512_insertf32x4(quads, get_quad(3), 3);
#elif defined(FASTKM_AVX2)
    return _mm256_set_m128(get_quad(1), get_quad(0));
#else
    return get_quad(0);
#endif
}

FASTKM_INLINE Quad get_first_quad(Floats v) {
#if defined(FASTKM_AVX512)
    return _mm512_castps512_ps128(v);
#elif defined(FASTKM_AVX2)
    return _mm256_castps256_ps128(v);
#else
    return v;
#endif
}

}  // namespace
}  // namespace fastkm
