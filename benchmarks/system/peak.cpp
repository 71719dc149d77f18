// Prints one core's peak throughput for each supported precision, in 10^9 multiply-adds per second.
#include <chrono>
#include <cstdio>

#include "simd/filter.hpp"

namespace fastkm {
namespace {

/// One step of the microkernels' inner loop.
template <Precision P, class Sum>
FASTKM_INLINE Sum add_products(Sum sum, Ints word) {
    if constexpr (Codec<P>::is_segmented) {
        return bit_cast<Sum>(bit_cast<HalfSums>(sum) + multiply_int8_pairs(word, word));
    } else {
        return Codec<P>::accumulate(sum, word, word);
    }
}

template <Precision P>
void print_peak_throughput(const char* name) {
    if constexpr (Codec<P>::is_fast) {
        constexpr size_t n_sums = 12;  // Enough independent sums to hide the latency.
        constexpr size_t n_steps = 5'000'000;
        double best = 0;
        for (int repeat = 0; repeat < 50; ++repeat) {
            typename Codec<P>::Sum sums[n_sums]{};
            Ints word{};
            const auto start = std::chrono::steady_clock::now();
            for (size_t step = 0; step < n_steps; ++step) {
                FASTKM_UNROLL
                for (auto& sum : sums) {
                    keep_in_register(word);
                    sum = add_products<P>(sum, word);
                    keep_in_register(sum);
                }
            }
            const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
            best = max(best,
                       n_sums * n_steps * lanes * Codec<P>::codes_per_word / elapsed.count() / 1e9);
        }
        std::printf("%s %g\n", name, best);
    }
}

}  // namespace
}  // namespace fastkm

int main() {
    using fastkm::Precision;
    fastkm::print_peak_throughput<Precision::int8>("int8");
    fastkm::print_peak_throughput<Precision::int16>("int16");
    fastkm::print_peak_throughput<Precision::float32_dot>("float32_dot");
}
