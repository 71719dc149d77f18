// The exact median of a changing multiset, from only the values near that median.
#pragma once

#include <optional>

#include "data/matrix.hpp"
#include "runtime/random.hpp"

namespace fastkm {

/// An array that the selection kernels can read: `max_lanes` more values follow it.
struct PaddedValues {
    const double* data = nullptr;
    size_t count = 0;
};

/// Splits arrays at pivots, and owns the storage of the parts.
class Partitioner {
public:
    struct Parts {
        PaddedValues below;
        PaddedValues above;
        size_t n_equal;
    };

    explicit Partitioner(const Kernels& kernels) : kernels_(kernels) {}

    /// `values` may be a part from the previous call. Both of those parts become invalid.
    Parts split(PaddedValues values, double pivot) {
        double* below = below_.ensure_size(values.count + max_lanes);
        double* above = above_.ensure_size(values.count + max_lanes);
        const auto [n_below, n_above] =
            kernels_.partition_values(values.data, values.count, pivot, below, above);
        return {{below, n_below}, {above, n_above}, values.count - n_below - n_above};
    }

private:
    const Kernels& kernels_;
    Buffer<double> below_;
    Buffer<double> above_;
};

/// Extracts the values inside an interval, and owns their storage.
class IntervalFilter {
public:
    struct Result {
        BracketCounts counts;
        PaddedValues inside;
    };

    explicit IntervalFilter(const Kernels& kernels) : kernels_(kernels) {}

    /// Invalidates the previous result.
    Result apply(PaddedValues values, double low, double high) {
        double* inside = inside_.ensure_size(values.count + max_lanes);
        const BracketCounts counts =
            kernels_.filter_values(values.data, values.count, low, high, inside);
        return {counts, {inside, counts.n_inside}};
    }

private:
    const Kernels& kernels_;
    Buffer<double> inside_;
};

/// Quickselect (Hoare 1961) on the difference of two multisets.
class RankSelector {
public:
    using Ranks = std::array<size_t, 2>;

    explicit RankSelector(const Kernels& kernels)
        : added_(kernels), removed_(kernels), added_filter_(kernels), removed_filter_(kernels) {}

    IntervalFilter& get_filter() { return added_filter_; }

    /// Returns the values at the 0-based `ranks` of `added` without its subset `removed`.
    std::array<double, 2> select(PaddedValues added, PaddedValues removed, Ranks ranks) {
        std::optional<double> second;
        const double first = select_rank(added, removed, ranks, second);
        // For adjacent ranks, a pivot on the way to the first value is usually the second.
        return {first,
                second ? *second : select_rank(added, removed, {ranks[1], ranks[1]}, second)};
    }

    /// Like `select`, but faster if the values are about uniform between `low` and `high`.
    std::array<double, 2> select_between(PaddedValues added, PaddedValues removed, Ranks ranks,
                                         double low, double high) {
        constexpr size_t min_count = 64;
        const auto count = static_cast<double>(added.count - removed.count);
        if (added.count < min_count || !std::isfinite(high - low))
            return select(added, removed, ranks);
        // The terms allow for 2.4 standard deviations of a rank, and for a slope of the density.
        const double radius = (1.2 * std::sqrt(count)) + (count / 32);
        const double step = (high - low) / count;
        const double from = low + (step * (static_cast<double>(ranks[0]) - radius));
        const double to = low + (step * (static_cast<double>(ranks[1] + 1) + radius));
        const IntervalFilter::Result plus = added_filter_.apply(added, from, to);
        const IntervalFilter::Result minus = removed_filter_.apply(removed, from, to);
        const size_t begin = plus.counts.n_below + plus.counts.n_at_low - minus.counts.n_below -
                             minus.counts.n_at_low;
        if (ranks[0] < begin || ranks[1] >= begin + plus.inside.count - minus.inside.count)
            return select(added, removed, ranks);
        return select(plus.inside, minus.inside, {ranks[0] - begin, ranks[1] - begin});
    }

private:
    /// Returns the value at `ranks[0]`. Sets `second` if a pivot is the value at `ranks[1]`.
    double select_rank(PaddedValues added, PaddedValues removed, Ranks ranks,
                       std::optional<double>& second) {
        for (size_t first_rank = 0;;) {
            const double pivot =
                draw_pivot(added, ranks[0] - first_rank, added.count - removed.count);
            const Partitioner::Parts plus = added_.split(added, pivot);
            const Partitioner::Parts minus = removed_.split(removed, pivot);
            const size_t begin = first_rank + plus.below.count - minus.below.count;
            const size_t end = begin + plus.n_equal - minus.n_equal;
            if (begin <= ranks[1] && ranks[1] < end) second = pivot;
            if (begin <= ranks[0] && ranks[0] < end) return pivot;
            const bool is_below = ranks[0] < begin;
            added = is_below ? plus.below : plus.above;
            removed = is_below ? minus.below : minus.above;
            first_rank = is_below ? first_rank : end;
        }
    }

    /// Of three random values, returns the one that is expected to be nearest to `rank`.
    double draw_pivot(PaddedValues values, size_t rank, size_t n_ranks) {
        const auto draw = [&] { return values.data[random_.uniform_int(values.count)]; };
        const double a = draw();
        const double b = draw();
        const double c = draw();
        const std::array sorted{std::min({a, b, c}), std::clamp(c, std::min(a, b), std::max(a, b)),
                                std::max({a, b, c})};
        return sorted[size_t{3 * rank >= n_ranks} + size_t{3 * rank >= 2 * n_ranks}];
    }

    Partitioner added_;
    Partitioner removed_;
    IntervalFilter added_filter_;
    IntervalFilter removed_filter_;
    Random random_{0, 0};
};

/// Stores the values strictly between `low` and `high`, and only counts the others. So a value is
/// added or removed in constant time, and ties at either end take no memory.
class MedianBracket {
public:
    /// The first value inside the bracket reserves space for `capacity` of them.
    MedianBracket(double low, double high, size_t capacity)
        : low_(low), high_(high), capacity_(capacity) {}

    void add(PaddedValues values, IntervalFilter& filter) {
        added_.add(filter.apply(values, low_, high_), capacity_);
    }
    void remove(PaddedValues values, IntervalFilter& filter) {
        removed_.add(filter.apply(values, low_, high_), capacity_ / 8);
    }

    /// Returns the median of the `count` values, or nothing if it may be outside the bracket.
    std::optional<double> find_median(size_t count, RankSelector& selector) const {
        const size_t low_rank = added_.n_below - removed_.n_below;
        const size_t begin = low_rank + added_.n_at_low - removed_.n_at_low;
        const size_t end = begin + added_.n_inside - removed_.n_inside;
        const size_t lower = (count - 1) / 2;
        const size_t upper = count / 2;
        if (lower < low_rank || upper >= end + added_.n_at_high - removed_.n_at_high)
            return std::nullopt;
        std::array<double, 2> inside{};
        if (begin < end) {
            inside = selector.select_between(added_.get_inside(), removed_.get_inside(),
                                             {std::clamp(lower, begin, end - 1) - begin,
                                              std::clamp(upper, begin, end - 1) - begin},
                                             low_, high_);
        }
        const auto get_value = [&](size_t rank, double inside_value) {
            if (rank < begin) return low_;
            return rank < end ? inside_value : high_;
        };
        return (get_value(lower, inside[0]) + get_value(upper, inside[1])) / 2;
    }

    [[nodiscard]] size_t count_bytes() const {
        return sizeof(*this) + ((added_.inside.size() + removed_.inside.size()) * sizeof(double));
    }

private:
    struct Tally : BracketCounts {
        void add(const IntervalFilter::Result& batch, size_t min_capacity) {
            n_below += batch.counts.n_below;
            n_at_low += batch.counts.n_at_low;
            n_at_high += batch.counts.n_at_high;
            if (batch.inside.count == 0) return;
            const size_t count = n_inside + batch.inside.count;
            if (count + max_lanes > inside.size()) {
                Buffer<double> larger(std::max(min_capacity, n_inside + count) + max_lanes);
                std::copy_n(inside.data(), n_inside, larger.data());
                inside = std::move(larger);
            }
            std::copy_n(batch.inside.data, batch.inside.count, &inside[n_inside]);
            n_inside = count;
        }
        [[nodiscard]] PaddedValues get_inside() const { return {inside.data(), n_inside}; }

        Buffer<double> inside;
    };

    double low_;
    double high_;
    size_t capacity_;
    Tally added_{};
    Tally removed_{};
};

}  // namespace fastkm
