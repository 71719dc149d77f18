// A dot product with a fixed order of operations, for work that needs no SIMD kernel.
#pragma once

#include <array>
#include <numeric>

#include "simd/kernels.hpp"

namespace fastkm {

template <class Value>
Value compute_dot_product(const Value* a, const Value* b, size_t size) {
    std::array<Value, max_lanes> sums{};  // Independent partial sums let the compiler vectorize.
    size_t column = 0;
    for (; column + max_lanes <= size; column += max_lanes) {
        for (size_t i = 0; i < max_lanes; ++i) sums[i] += a[column + i] * b[column + i];
    }
    for (; column < size; ++column) sums[0] += a[column] * b[column];
    return std::accumulate(sums.begin(), sums.end(), Value{});
}

}  // namespace fastkm
