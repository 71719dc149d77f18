// Aligned, uninitialized storage.
#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <new>
#include <type_traits>

#if defined(__linux__)
#include <sys/mman.h>
#endif

namespace fastkm {

constexpr std::size_t cache_line = 64;

constexpr std::size_t ceil_div(std::size_t a, std::size_t b) { return (a + b - 1) / b; }
constexpr std::size_t round_up_to(std::size_t a, std::size_t b) { return ceil_div(a, b) * b; }

/// Unlike std::vector it does not initialize, so the thread that uses a page touches it first.
template <class T>
class Buffer {
    static_assert(std::is_trivially_copyable_v<T>);

public:
    Buffer() = default;
    explicit Buffer(std::size_t size) : data_(allocate(size * sizeof(T))), size_(size) {}
    Buffer(std::size_t size, T value) : Buffer(size) { std::fill_n(data(), size, value); }

    [[nodiscard]] std::size_t size() const { return size_; }
    [[nodiscard]] T* data() { return data_.get(); }
    [[nodiscard]] const T* data() const { return data_.get(); }
    T& operator[](std::size_t i) { return data()[i]; }
    const T& operator[](std::size_t i) const { return data()[i]; }

    /// Grows to at least `size` values. Growing discards the contents.
    T* ensure_size(std::size_t size) {
        if (size > size_) *this = Buffer(size);
        return data();
    }

private:
    struct Deleter {
        void* allocation;
        void operator()(T* /*data*/) const { ::operator delete(allocation); }
    };
    using Pointer = std::unique_ptr<T, Deleter>;

    // Large buffers use huge pages: small-page faults can take longer than the pass that writes.
    // Aligning by hand is several times faster than aligned `new`, which bypasses malloc's cache.
    static Pointer allocate(std::size_t bytes) {
        constexpr std::size_t huge_page = std::size_t{2} << 20U;
        const bool is_large = bytes >= huge_page;
        const std::size_t alignment = is_large ? huge_page : cache_line;
        std::size_t space = round_up_to(bytes, cache_line) + alignment - alignof(std::max_align_t);
        void* const allocation = ::operator new(space);
        void* data = allocation;
        std::align(alignment, bytes, data, space);
#if defined(MADV_HUGEPAGE)
        if (is_large) madvise(data, bytes, MADV_HUGEPAGE);
#endif
        return Pointer(static_cast<T*>(data), Deleter{allocation});
    }

    Pointer data_;
    std::size_t size_ = 0;
};

}  // namespace fastkm
