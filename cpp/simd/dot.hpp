// Integer dot products: each lane accumulates the products of the codes packed in its 32-bit word.
#pragma once

#include <type_traits>

#include "simd/vector.hpp"

namespace fastkm {
namespace {

// Without a 32-bit dot product, AVX2 sums int8 products in the two 16-bit halves of each lane, and
// widens them after each segment of `int8_segment_words` words. 0 means that there are no segments.
#if defined(FASTKM_AVX512VNNI) || defined(FASTKM_AVXVNNI) || defined(FASTKM_NEONDOT)
constexpr bool has_int8_dot = true;
constexpr size_t int8_segment_words = 0;
#elif defined(FASTKM_AVX2)
constexpr bool has_int8_dot = true;
constexpr size_t int8_segment_words = 32;
#else
constexpr bool has_int8_dot = false;
constexpr size_t int8_segment_words = 0;
#endif

#if defined(__SSE2__)
constexpr bool has_int16_dot = true;
/// x86 multiplies unsigned by signed bytes, so this bias is added to a row's int8 codes.
constexpr int int8_bias = 128;
#else
constexpr bool has_int16_dot = false;
constexpr int int8_bias = 0;
#endif

FASTKM_INLINE Ints add_int16_products(Ints sum, [[maybe_unused]] Ints row,
                                      [[maybe_unused]] Ints center) {
#if defined(FASTKM_AVX512VNNI)
    asm("vpdpwssd %2, %1, %0" : "+v"(sum) : "v"(row), "v"(center));
#elif defined(FASTKM_AVXVNNI)
    asm("%{vex%} vpdpwssd %2, %1, %0" : "+x"(sum) : "x"(row), "x"(center));
#elif defined(FASTKM_X86)
    using Packed = long long __attribute__((vector_size(vector_bytes)));
    sum += bit_cast<Ints>(FASTKM_X86(madd_epi16)(bit_cast<Packed>(row), bit_cast<Packed>(center)));
#elif defined(__SSE2__)
    sum += bit_cast<Ints>(_mm_madd_epi16(bit_cast<__m128i>(row), bit_cast<__m128i>(center)));
#endif
    return sum;
}

/// Two 16-bit sums in each lane. They are unsigned, so that additions wrap around.
using HalfSums = std::uint16_t __attribute__((vector_size(vector_bytes)));

/// Sums the products of each two adjacent int8 codes. The quantizer rules out saturation.
FASTKM_INLINE HalfSums multiply_int8_pairs([[maybe_unused]] Ints row,
                                           [[maybe_unused]] Ints center) {
#if defined(FASTKM_AVX2)
    return bit_cast<HalfSums>(
        _mm256_maddubs_epi16(bit_cast<__m256i>(row), bit_cast<__m256i>(center)));
#else
    return HalfSums{};
#endif
}

/// Adds both halves of each lane, as signed integers, to `sum`.
FASTKM_INLINE Ints add_half_sums(Ints sum, HalfSums halves) {
    return add_int16_products(sum, bit_cast<Ints>(halves), bit_cast<Ints>(HalfSums{} + 1));
}

FASTKM_INLINE Ints add_int8_products(Ints sum, Ints row, Ints center) {
#if defined(FASTKM_AVX512VNNI)
    // With the intrinsic, GCC 12 copies `sum` before and after each instruction.
    asm("vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(row), "v"(center));
#elif defined(FASTKM_AVXVNNI)
    asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sum) : "x"(row), "x"(center));
#elif defined(FASTKM_NEONDOT)
    sum = vdotq_s32(sum, vreinterpretq_s8_s32(row), vreinterpretq_s8_s32(center));
#else
    sum = add_half_sums(sum, multiply_int8_pairs(row, center));
#endif
    return sum;
}

/// Narrows each lane to 32 / `CodesPerWord` bits and stores the packed codes.
template <size_t CodesPerWord>
FASTKM_INLINE void store_codes(void* out, Ints codes) {
#if defined(FASTKM_AVX2)  // GCC 12 would narrow one lane at a time.
    const auto codes32 = bit_cast<__m256i>(CodesPerWord == 2 ? codes : codes & 0xFF);
    const __m128i codes16 =
        _mm_packs_epi32(_mm256_castsi256_si128(codes32), _mm256_extracti128_si256(codes32, 1));
    if constexpr (CodesPerWord == 2) {
        store(out, codes16);
    } else {
        store(out, _mm_cvtsi128_si64(_mm_packus_epi16(codes16, codes16)));
    }
#else
    using Code = std::conditional_t<CodesPerWord == 2, std::int16_t, std::int8_t>;
    // NOLINTNEXTLINE(modernize-use-using): GCC drops the attribute from a dependent alias.
    typedef Code Codes __attribute__((vector_size(vector_bytes / CodesPerWord)));
    store(out, __builtin_convertvector(codes, Codes));
#endif
}

}  // namespace
}  // namespace fastkm
