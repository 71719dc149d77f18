// Groups nearby centers, so that one lower bound is tight for many of them.
#pragma once

#include "distance/dot_product.hpp"
#include "quantization/quantizer.hpp"

namespace fastkm {

/// Moves the `n_left` members with the lowest `get_key(member)` to the front.
template <class GetKey>
void partition_by_key(Label* members, size_t count, size_t n_left, GetKey get_key) {
    std::vector<std::pair<float, Label>> keyed(count);
    for (size_t i = 0; i < count; ++i) keyed[i] = {get_key(members[i]), members[i]};
    std::nth_element(keyed.data(), &keyed[n_left], keyed.data() + count);
    for (size_t i = 0; i < count; ++i) members[i] = keyed[i].second;
}

/// Permutes the labels below `n_centers` by calling `bisect(members, count, count_left(count))` on
/// all of them, and then on each part with more than `group_size` members.
template <class CountLeft, class Bisect>
std::vector<Label> order_by_bisection(size_t n_centers, size_t group_size, CountLeft count_left,
                                      Bisect bisect, const ThreadTeam& team) {
    std::vector<Label> order = make_label_range(n_centers);
    using Range = std::pair<size_t, size_t>;  // The first index in `order`, and the count.
    std::vector<Range> ranges;
    if (n_centers > group_size) ranges.emplace_back(0, n_centers);
    while (!ranges.empty()) {
        team.parallel_for(ranges.size(), [&](size_t i, size_t /*thread*/) {
            const auto [first, count] = ranges[i];
            bisect(&order[first], count, count_left(count));
        });
        for (const auto& [first, count] : std::exchange(ranges, {})) {
            const size_t n_left = count_left(count);
            if (n_left > group_size) ranges.emplace_back(first, n_left);
            if (count - n_left > group_size) ranges.emplace_back(first + n_left, count - n_left);
        }
    }
    return order;
}

/// Partitions `members` at `n_left`, by a few iterations of 2-means with fixed cluster sizes.
inline void bisect_centers(const QuantizedCentersView& centers, Label* members, size_t count,
                           size_t n_left) {
    constexpr int n_iterations = 4;
    const auto get_values = [&](Label member) {
        const auto center = static_cast<size_t>(member);
        return reinterpret_cast<const float*>(centers.words + (center * centers.stride));
    };
    std::vector<float> direction;
    for (int iteration = 0; iteration < n_iterations; ++iteration) {
        direction.assign(centers.n_words, 0);
        for (size_t i = 0; i < count; ++i) {
            const float weight = i < n_left ? -1 / static_cast<float>(n_left)
                                            : 1 / static_cast<float>(count - n_left);
            const float* center = get_values(members[i]);
            for (size_t j = 0; j < centers.n_words; ++j) direction[j] += weight * center[j];
        }
        partition_by_key(members, count, n_left, [&](Label member) {
            const float dot =
                compute_dot_product(get_values(member), direction.data(), centers.n_words);
            return std::isnan(dot) ? 0 : dot;
        });
    }
}

/// Returns a permutation of the centers in which every `group_size` consecutive ones are close.
inline std::vector<Label> order_by_proximity(const Centers& centers,
                                             const AffineTransform& transform, size_t group_size,
                                             const Context& context) {
    const Quantizer quantizer(Precision::float32_l2, centers.n_columns(), context.kernels);
    QuantizedCenters quantized(centers.count(), quantizer, transform);
    quantized.set(0, centers.rows());
    const QuantizedCentersView view = quantized.view();
    const auto count_left = [&](size_t count) {
        return ceil_div(count, group_size) / 2 * group_size;
    };
    const auto bisect = [&](Label* members, size_t count, size_t n_left) {
        bisect_centers(view, members, count, n_left);
    };
    return order_by_bisection(centers.count(), group_size, count_left, bisect, context.team);
}

}  // namespace fastkm
