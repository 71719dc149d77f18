// Sums of non-negative doubles that do not depend on their order.
#pragma once

#include <array>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <vector>

#include "runtime/buffer.hpp"
#include "runtime/parallel.hpp"

namespace fastkm {

/// A non-negative double as an integer multiple of the unit of its bin, which is a range of
/// exponents.
struct BinnedTerm {
    using Uint128 = __uint128_t;  // Terms take 84 bits, so a bin can hold 2^44 of them.
    static constexpr unsigned bin_bits = 32;

    explicit BinnedTerm(double term) {
        std::uint64_t bits = 0;
        std::memcpy(&bits, &term, sizeof bits);
        const auto exponent = static_cast<unsigned>(bits >> 52U);
        constexpr std::uint64_t leading_one = std::uint64_t{1} << 52U;
        const std::uint64_t fraction = bits & (leading_one - 1);
        const std::uint64_t significand = exponent != 0 ? fraction | leading_one : fraction << 1U;
        bin = exponent / bin_bits;
        amount = Uint128{significand} << (exponent % bin_bits);
    }

    static double to_double(unsigned bin, Uint128 amount) {
        return std::ldexp(static_cast<double>(amount), static_cast<int>(bin * bin_bits) - 1075);
    }

    unsigned bin;
    Uint128 amount;
};

/// Stores every bin, so a term that was added can be subtracted without cancellation error.
class ExactSum {
public:
    void add(double term) {
        const auto [bin, amount] = BinnedTerm(term);
        bins_[bin % n_bins] += amount;
    }
    void subtract(double term) {
        const auto [bin, amount] = BinnedTerm(term);
        bins_[bin % n_bins] -= amount;
    }

    [[nodiscard]] double value() const {
        double total = 0;
        for (unsigned bin = 0; bin < n_bins; ++bin) {
            if (bins_[bin] != 0) total += BinnedTerm::to_double(bin, bins_[bin]);
        }
        return total;
    }

private:
    static constexpr unsigned n_bins = 2048 / BinnedTerm::bin_bits;

    std::array<BinnedTerm::Uint128, n_bins> bins_{};
};

/// Terms are binned by exponent and added exactly. Only the highest bins are stored: a term in a
/// lower bin is under 2^-96 of the largest, and is dropped regardless of the order of addition.
class BinnedSum {
public:
    void add(double term) {
        const auto [bin, amount] = BinnedTerm(term);
        add_to_bin(bin, amount);
    }

    void add_to_bin(unsigned bin, BinnedTerm::Uint128 amount) {
        while (top_bin_ < bin) bins_[++top_bin_ % n_bins] = 0;
        if (bin + n_bins > top_bin_) bins_[bin % n_bins] += amount;
    }

    void merge(const BinnedSum& other) {
        for (unsigned bin = other.top_bin_ + 1 - n_bins; bin <= other.top_bin_; ++bin)
            add_to_bin(bin, other.bins_[bin % n_bins]);
    }

    [[nodiscard]] double value() const {
        double total = 0;
        for (unsigned bin = top_bin_ + 1 - n_bins; bin <= top_bin_; ++bin)
            total += BinnedTerm::to_double(bin, bins_[bin % n_bins]);
        return total;
    }

private:
    using Uint128 = BinnedTerm::Uint128;
    static constexpr unsigned n_bins = 4;

    std::array<Uint128, n_bins> bins_{};
    unsigned top_bin_ = n_bins - 1;
};

/// An array of sums with a private copy for each thread.
class ThreadBinnedSums {
public:
    ThreadBinnedSums(std::size_t count, const ThreadTeam& team)
        : count_(count), parts_(team, [count] { return Buffer<BinnedSum>(count, {}); }) {}

    BinnedSum* get_thread_sums(std::size_t thread) { return parts_[thread].data(); }

    std::vector<BinnedSum> merge_threads() {
        std::vector<BinnedSum> sums(count_);
        parts_.for_each([&](const Buffer<BinnedSum>& part) {
            for (std::size_t i = 0; i < count_; ++i) sums[i].merge(part[i]);
        });
        return sums;
    }

private:
    std::size_t count_;
    PerThread<Buffer<BinnedSum>> parts_;
};

inline double compute_total(const std::vector<BinnedSum>& parts) {
    BinnedSum total;
    for (const BinnedSum& part : parts) total.merge(part);
    return total.value();
}

}  // namespace fastkm
