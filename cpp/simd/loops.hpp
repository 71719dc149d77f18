// Loop and prefetch helpers that the kernels share.
#pragma once

#include <type_traits>

#include "simd/shuffle.hpp"

namespace fastkm {
namespace {

constexpr size_t cache_line_words = 64 / sizeof(Word);

/// Calls `body(first, count)` for each batch of `Step` items. `count` is a compile-time constant
/// except in a final partial batch.
template <size_t Step, class Body>
FASTKM_INLINE void for_each_batch(size_t n_items, Body body) {
    size_t first = 0;
    for (; first + Step <= n_items; first += Step) body(first, Step);
    if (first < n_items) body(first, n_items - first);
}

/// Covers `count` vectors with few calls of `visit(size, first)`, where `size` is a compile-time
/// constant of at most `MaxSize`.
template <size_t MaxSize, class Visit>
FASTKM_INLINE void for_each_vector_group(size_t count, Visit visit, size_t first = 0) {
    for (; first + MaxSize <= count; first += MaxSize)
        visit(std::integral_constant<size_t, MaxSize>{}, first);
    if constexpr (MaxSize > 1) for_each_vector_group<MaxSize - 1>(count, visit, first);
}

/// Calls `body(i, j)` for each element of an `M` × `N` array of accumulators.
template <size_t M, size_t N, class Body>
FASTKM_INLINE void for_each_unrolled(Body body) {
    FASTKM_UNROLLED_FOR(i, M) {
        FASTKM_UNROLLED_FOR(j, N) { body(i, j); }
    }
}

/// Repeats the last entry, so that the list can be read in full vectors, and one vector ahead.
FASTKM_INLINE void pad_list(std::int32_t* list, size_t count) {
    const Ints last = splat(list[count - 1]);
    store(list + count, last);
    store(list + count + lanes, last);
}

/// Lists the set bits of a mask, and returns their count. `get_word(first)` returns
/// `mask_word_bits` of them from bit `first` on. `out` needs `max_lanes` of padding.
template <class GetWord>
FASTKM_INLINE size_t list_set_bits(size_t n_bits, Label* out, GetWord get_word) {
    constexpr size_t batch_size = 6;  // Most words then need no unpredictable branch.
    size_t count = 0;
    for (size_t first = 0; first < n_bits; first += mask_word_bits) {
        std::uint64_t bits = get_word(first);
        Label* next = out + count;
        count += static_cast<size_t>(__builtin_popcountll(bits));
        do {
            FASTKM_UNROLLED_FOR(i, batch_size) {
                *next++ = static_cast<Label>(first) + __builtin_ctzll(bits | (1ULL << 63U));
                bits &= bits - 1;
            }
        } while (bits != 0);
    }
    return count;
}

/// Calls `body(get_row)`, where `get_row(i)` returns row i as `const float*` or `const double*`.
template <class Body>
FASTKM_INLINE void dispatch_row_type(const Rows& rows, Body body) {
    const void* const* pointers = rows.pointers;
    if (rows.is_double) {
        body([pointers](size_t i) { return static_cast<const double*>(pointers[i]); });
    } else {
        body([pointers](size_t i) { return static_cast<const float*>(pointers[i]); });
    }
}

/// Prefetches scattered rows about `ahead_bytes` before their use.
class RowPrefetcher {
public:
    FASTKM_INLINE explicit RowPrefetcher(const Rows& rows)
        : pointers_(rows.pointers), n_rows_(rows.is_scattered ? rows.count : 0) {
        if (n_rows_ == 0) return;
        n_bytes_ =
            min(rows.n_columns * (rows.is_double ? sizeof(double) : sizeof(float)), ahead_bytes);
        ahead_rows_ = ahead_bytes / max(n_bytes_, cache_line);
        for (size_t i = 0; i < min(ahead_rows_, n_rows_); ++i) prefetch_row(i);
    }

    FASTKM_INLINE void prefetch_ahead(size_t i) const {
        if (i + ahead_rows_ < n_rows_) prefetch_row(i + ahead_rows_);
    }

private:
    static constexpr size_t cache_line = 64;
    static constexpr size_t ahead_bytes = 4096;

    FASTKM_INLINE void prefetch_row(size_t i) const {
        const char* row = static_cast<const char*>(pointers_[i]);
        for (size_t byte = 0; byte < n_bytes_; byte += cache_line) __builtin_prefetch(row + byte);
        __builtin_prefetch(row + n_bytes_ - 1);
    }

    const void* const* pointers_;
    size_t n_rows_;
    size_t n_bytes_ = 0;
    size_t ahead_rows_ = 0;
};

}  // namespace
}  // namespace fastkm
