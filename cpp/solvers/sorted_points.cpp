#include "solvers/sorted_points.hpp"

#include "data/column_reader.hpp"

namespace fastkm {
namespace {

struct UnweightedKey {
    static constexpr double weight = 1;
    std::uint64_t key;
};

struct WeightedKey {
    std::uint64_t key;
    double weight;
};

/// Calls `visit(i)` for each index below `count`, and checks for an interrupt periodically.
template <class Visit>
void for_each_index(size_t count, ProgressMonitor& monitor, Visit visit) {
    constexpr size_t poll_interval = size_t{1} << 20U;
    for (size_t first = 0; first < count; first += poll_interval) {
        monitor.poll();
        const size_t end = std::min(count, first + poll_interval);
        for (size_t i = first; i < end; ++i) visit(i);
    }
}

template <class Item>
void sort_by_insertion(Item* items, size_t count) {
    for (size_t i = 1; i < count; ++i) {
        const Item item = items[i];
        size_t target = i;
        for (; target > 0 && item.key < items[target - 1].key; --target)
            items[target] = items[target - 1];
        items[target] = item;
    }
}

/// A stable radix sort on the highest 33 bits that vary, and then of the few items that share them.
template <class Item>
// NOLINTNEXTLINE(misc-no-recursion): each level consumes 33 of the 64 bits
void sort_by_key(Item* items, Item* scratch, size_t count, ProgressMonitor& monitor) {
    constexpr size_t min_radix_count = 128;
    if (count < min_radix_count) {
        sort_by_insertion(items, count);
        return;
    }
    std::uint64_t varying_bits = 0;
    for (size_t i = 0; i < count; ++i) varying_bits |= items[i].key ^ items[0].key;
    if (varying_bits == 0) return;

    constexpr unsigned n_digits = 3;
    constexpr unsigned digit_bits = 11;
    constexpr size_t radix = size_t{1} << digit_bits;
    const unsigned n_bits = 64 - static_cast<unsigned>(__builtin_clzll(varying_bits));
    const unsigned shift = n_bits - std::min(n_bits, n_digits * digit_bits);
    const auto get_digit = [shift](const Item& item, size_t digit) {
        return (item.key >> shift >> (digit * digit_bits)) % radix;
    };
    Buffer<size_t> digit_offsets(n_digits * radix, 0);
    for_each_index(count, monitor, [&, counts = digit_offsets.data()](size_t i) {
        const Item item = items[i];
        for (size_t digit = 0; digit < n_digits; ++digit)
            counts[(digit * radix) + get_digit(item, digit)] += 1;
    });
    std::copy_n(items, count, scratch);  // An odd number of passes then ends in `items`.
    for (size_t digit = 0; digit < n_digits; ++digit) {
        size_t* offsets = &digit_offsets[digit * radix];
        std::exclusive_scan(offsets, offsets + radix, offsets, size_t{0});
        const Item* source = digit % 2 == 0 ? scratch : items;
        Item* target = digit % 2 == 0 ? items : scratch;
        for_each_index(count, monitor, [=](size_t i) {
            const Item item = source[i];
            target[offsets[get_digit(item, digit)]++] = item;
        });
    }
    for (size_t begin = 0, end = 1; begin < count; begin = end++) {
        while (end < count && items[end].key >> shift == items[begin].key >> shift) ++end;
        if (end - begin > 1) sort_by_key(items + begin, scratch, end - begin, monitor);
    }
}

double from_sort_key(std::uint64_t key) {
    constexpr std::uint64_t sign = std::uint64_t{1} << 63U;
    const std::uint64_t bits = key >= sign ? key - sign : (sign - key) | sign;
    double value = 0;
    std::memcpy(&value, &bits, sizeof value);
    return value;
}

template <class Item>
SortedPoints sort_column_as(const Dataset& data, const Context& context) {
    Buffer<Item> items(data.matrix.n_rows());
    size_t count = 0;
    ColumnReader reader(data, context.kernels);
    for_each_block(data.matrix, context.team.single_threaded(),
                   [&](const RowBlock& block, size_t /*thread*/) {
                       Item* out = items.data() + count;
                       const size_t n_values = reader.read_weighted_values(block);
                       for (size_t i = 0; i < n_values; ++i) {
                           out[i].key = to_sort_key(reader.values()[i]);
                           if constexpr (std::is_same_v<Item, WeightedKey>)
                               out[i].weight = reader.weights()[i];
                       }
                       count += n_values;
                   });
    sort_by_key(items.data(), Buffer<Item>(count).data(), count, context.team.monitor());
    SortedPoints points(data.units.scale, count);
    for_each_index(count, context.team.monitor(),
                   [&](size_t i) { points.append(from_sort_key(items[i].key), items[i].weight); });
    return points;
}

}  // namespace

Centroid SortedPoints::compute_centroid(size_t begin, size_t end) const {
    // With the heaviest point as the origin, a distant point of low weight costs no precision.
    const double* heaviest = std::max_element(weights.data() + begin, weights.data() + end);
    const double origin = values[static_cast<size_t>(heaviest - weights.data())];
    double total_weight = 0;
    double sum = 0;
    for (size_t i = begin; i < end; ++i) {
        total_weight += weights[i];
        sum += weights[i] * ((values[i] - origin) * scale);
    }
    const double mean = origin + (sum / total_weight / scale);
    return {std::clamp(mean, values[begin], values[end - 1]), total_weight};
}

double compute_partition_cost(const SortedPoints& points, const Boundaries& boundaries) {
    double total = 0;
    for (size_t cluster = 0; cluster + 1 < boundaries.size(); ++cluster) {
        IntervalCost interval;
        interval.extend(0, points.weights[boundaries[cluster]]);
        for (size_t i = boundaries[cluster] + 1; i < boundaries[cluster + 1]; ++i)
            interval.extend(points.get_distance(i - 1, i), points.weights[i]);
        total += interval.cost;
    }
    return total;
}

SortedPoints sort_column(const Dataset& data, const Context& context) {
    return data.weights.has_values() ? sort_column_as<WeightedKey>(data, context)
                                     : sort_column_as<UnweightedKey>(data, context);
}

}  // namespace fastkm
