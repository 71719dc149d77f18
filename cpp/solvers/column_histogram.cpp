#include "solvers/column_histogram.hpp"

#include "data/column_reader.hpp"

namespace fastkm {
namespace {

constexpr unsigned sign_and_exponent_bits = 12;

double estimate_column_median(const Dataset& data) {
    constexpr size_t sample_size = 255;
    const size_t n_rows = data.matrix.n_rows();
    std::vector<size_t> rows;
    for (size_t row = 0; row < n_rows; row += ceil_div(n_rows, sample_size)) {
        if (data.weights[row] > 0) rows.push_back(row);
    }
    std::vector<double> values(rows.size());
    data.matrix.copy_rows(rows, values.data(), 1);
    const auto is_missing = [](double value) { return std::isnan(value); };
    values.erase(std::remove_if(values.begin(), values.end(), is_missing), values.end());
    std::sort(values.begin(), values.end());
    return values.empty() ? data.ranges.low[0] : values[values.size() / 2];
}

}  // namespace

void ColumnHistogram::Bin::merge(const Bin& other, double scale) {
    if (other.count == 0) return;
    if (count == 0) origin = other.origin;
    low = std::min(low, other.low);
    high = std::max(high, other.high);
    moment += other.moment + (other.weight * ((other.origin - origin) * scale));
    weight += other.weight;
    count += other.count;
}

double ColumnHistogram::Bin::compute_high_weight(double scale) const {
    const double width = (high - low) * scale;
    if (width == 0) return 0;
    return std::clamp((moment + (weight * ((origin - low) * scale))) / width, 0.0, weight);
}

ColumnHistogram::ColumnHistogram(const Dataset& data, const Context& context)
    : data_(data),
      context_(context),
      scale_(data.units.scale),
      median_(estimate_column_median(data)) {
    fill_bins(size_t{1} << sign_and_exponent_bits);
}

void ColumnHistogram::refine(size_t n_clusters, size_t bins_per_cluster) {
    const std::vector<double> cluster_counts = estimate_cluster_counts(n_clusters);
    std::vector<Subdivision>& level = levels_.emplace_back(bins_.size());
    std::uint32_t n_bins = 0;
    for (size_t i = 0; i < bins_.size(); ++i) {
        const Bin& bin = bins_[i];
        if (bin.count == 0) continue;
        const auto max_offset =
            static_cast<std::uint32_t>(cluster_counts[i] * static_cast<double>(bins_per_cluster));
        const double width = std::max((bin.high - bin.low) * scale_, 0x1p-900);
        level[i] = {bin.low, (max_offset + 1) / width, n_bins, max_offset};
        n_bins += max_offset + 1;
    }
    fill_bins(n_bins);
}

// The density of optimal centers is proportional to the cube root of the data's density. A bin
// cannot hold more centers than rows, so an outlier does not take the bins of the other rows.
std::vector<double> ColumnHistogram::estimate_cluster_counts(size_t n_clusters) const {
    std::vector<double> counts(bins_.size());
    std::vector<std::pair<double, size_t>> order;  // By ascending demand per row.
    for (size_t i = 0; i < bins_.size(); ++i) {
        const Bin& bin = bins_[i];
        if (bin.low >= bin.high) continue;
        const double width_root = std::cbrt((bin.high - bin.low) * scale_);
        counts[i] = std::cbrt(bin.weight) * width_root * width_root;
        if (counts[i] > 0) order.emplace_back(counts[i] / static_cast<double>(bin.count), i);
    }
    std::sort(order.begin(), order.end());
    std::vector<double> cumulative_demands(order.size() + 1);
    for (size_t rank = 0; rank < order.size(); ++rank)
        cumulative_demands[rank + 1] = cumulative_demands[rank] + counts[order[rank].second];

    auto n_remaining = static_cast<double>(n_clusters);
    for (size_t rank = order.size(); rank-- > 0;) {
        const size_t i = order[rank].second;
        counts[i] = std::min(n_remaining * (counts[i] / cumulative_demands[rank + 1]),
                             static_cast<double>(bins_[i].count));
        n_remaining -= counts[i];
    }
    return counts;
}

void ColumnHistogram::find_bins(const double* values, size_t count, std::uint32_t* indices) const {
    for (size_t i = 0; i < count; ++i) {
        const std::uint64_t key = to_sort_key(values[i] - median_);
        indices[i] = static_cast<std::uint32_t>(key >> (64 - sign_and_exponent_bits));
    }
    for (const std::vector<Subdivision>& level : levels_) {
        for (size_t i = 0; i < count; ++i) {
            const Subdivision& parts = level[indices[i]];
            const double offset = (values[i] - parts.low) * scale_ * parts.inverse_width;
            indices[i] =
                parts.first_index + std::min(static_cast<std::uint32_t>(offset), parts.max_offset);
        }
    }
}

void ColumnHistogram::fill_bins(size_t n_bins) {
    // The sums are rounded, so the division into chunks must not depend on the thread count.
    constexpr size_t max_chunks = 32;
    constexpr size_t min_rows_per_bin = 16;
    const Matrix& matrix = data_.matrix;
    const size_t min_chunk_rows = min_rows_per_bin * std::max<size_t>(n_bins, 8192);
    const size_t n_chunks = std::clamp<size_t>(matrix.n_rows() / min_chunk_rows, 1, max_chunks);
    std::vector<std::vector<Bin>> chunk_bins(n_chunks);
    const ThreadTeam& team = context_.team;
    team.parallel_for(n_chunks, [&](size_t chunk, size_t /*thread*/) {
        chunk_bins[chunk].resize(n_bins);
        Bin* bins = chunk_bins[chunk].data();
        const double scale = scale_;
        ColumnReader reader(data_, context_.kernels);
        std::array<std::uint32_t, max_block_rows> indices;
        const size_t end_block = matrix.n_blocks() * (chunk + 1) / n_chunks;
        for (size_t block = matrix.n_blocks() * chunk / n_chunks; block < end_block; ++block) {
            team.monitor().poll();
            const size_t count = reader.read_weighted_values(matrix.block(block));
            find_bins(reader.values(), count, indices.data());
            for (size_t i = 0; i < count; ++i) {
                const double value = reader.values()[i];
                const double weight = reader.weights()[i];
                Bin& bin = bins[indices[i]];
                if (bin.count++ == 0) bin.origin = value;
                bin.low = std::min(value, bin.low);
                bin.high = std::max(value, bin.high);
                bin.moment += weight * ((value - bin.origin) * scale);
                bin.weight += weight;
            }
        }
    });
    bins_ = std::move(chunk_bins[0]);
    for (size_t chunk = 1; chunk < n_chunks; ++chunk) {
        for (size_t i = 0; i < n_bins; ++i) bins_[i].merge(chunk_bins[chunk][i], scale_);
    }
}

SortedPoints ColumnHistogram::make_endpoints() const {
    SortedPoints points(scale_, 2 * bins_.size());
    for (const Bin& bin : bins_) {
        if (bin.count == 0) continue;
        const double high_weight = bin.compute_high_weight(scale_);
        points.append(bin.low, bin.weight - high_weight);
        points.append(bin.high, high_weight);
    }
    return points;
}

double ColumnHistogram::bound_relative_excess(const SortedPoints& endpoints,
                                              const Boundaries& boundaries,
                                              const std::vector<double>& centers) const {
    double lower_bound = compute_partition_cost(endpoints, boundaries);
    double excess = 0;
    size_t cluster = 0;
    const auto advance_to = [&](double value) {
        while (endpoints.values[boundaries[cluster + 1] - 1] < value) ++cluster;
        return centers[cluster];
    };
    for (const Bin& bin : bins_) {
        if (bin.low >= bin.high) continue;
        const double width = (bin.high - bin.low) * scale_;
        lower_bound -= bin.weight * width * width / 4;  // The largest variance within the bin.
        // A bin whose endpoints have different centers could be assigned entirely to either one.
        const double low_center = advance_to(bin.low);
        const double high_center = advance_to(bin.high);
        const auto compute_increase = [&](double value) {
            return std::abs((value - low_center) + (value - high_center)) * scale_ *
                   ((high_center - low_center) * scale_);
        };
        const double high_weight = bin.compute_high_weight(scale_);
        excess += std::min((bin.weight - high_weight) * compute_increase(bin.low),
                           high_weight * compute_increase(bin.high));
    }
    if (lower_bound < 0) return HUGE_VAL;
    return excess > 0 ? excess / lower_bound : 0;
}

}  // namespace fastkm
