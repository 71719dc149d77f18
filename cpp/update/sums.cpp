#include "update/sums.hpp"

#include <numeric>

namespace fastkm {
namespace {

// Values and weights are each scaled to below 2^450, so that their products fit in a double and
// most of the range lies below them.
constexpr int max_exponent = 450;
constexpr int min_exponent = -960;
constexpr size_t max_thread_copy_bytes = size_t{256} << 10U;
constexpr size_t max_contended_ratio = 16;  ///< Clusters for each thread.

/// A lower bound on the exponent of the last bit of any value of at least `min_magnitude`.
int get_ulp_exponent(double min_magnitude, int n_digits) {
    return std::ilogb(min_magnitude) + 1 - n_digits;
}

/// Holds the spin lock of `cluster`, or no lock if it is `unassigned`.
class SpinLockGuard {
public:
    SpinLockGuard(std::vector<std::atomic<bool>>& locks, Label cluster)
        : lock_(cluster != unassigned ? &locks[static_cast<size_t>(cluster)] : nullptr) {
        while (lock_ != nullptr && lock_->exchange(true, std::memory_order_acquire))
            std::this_thread::yield();
    }
    SpinLockGuard(const SpinLockGuard&) = delete;
    SpinLockGuard& operator=(const SpinLockGuard&) = delete;
    ~SpinLockGuard() {
        if (lock_ != nullptr) lock_->store(false, std::memory_order_release);
    }

private:
    std::atomic<bool>* lock_;
};

}  // namespace

void clear_insignificant_remainders(const double* mean, double* remainder, size_t n_columns) {
    for (size_t i = 0; i < n_columns; ++i) {
        if (std::abs(remainder[i]) < 0x1p-96 * std::abs(mean[i])) remainder[i] = 0;
    }
}

ClusterSums::ClusterSums(const DatasetStatistics& statistics, CenterKind center_kind,
                         size_t n_clusters, const Context& context)
    : kernels_(&context.kernels),
      center_kind_(center_kind),
      cost_scale_(statistics.units.scale),
      team_(context.team),
      n_clusters_(n_clusters),
      column_scale_(pad_to_lanes(statistics.ranges.n_columns), 1.0),
      thread_records_(team_, [this] { return Buffer<std::uint64_t>(records_.size(), 0); }) {
    constexpr size_t line_size = SumFormat::line_size;
    constexpr int double_digits = std::numeric_limits<double>::digits;
    const int n_digits = statistics.is_double ? double_digits : std::numeric_limits<float>::digits;
    const ColumnRanges& ranges = statistics.ranges;
    const bool is_weighted = statistics.max_weight > 0;
    const int top_exponent = is_weighted ? 2 * max_exponent : max_exponent;
    const int min_weight_ulp = get_ulp_exponent(statistics.min_positive_weight, double_digits);
    const int weight_ulp = is_weighted ? max_exponent + min_weight_ulp : 0;
    // No limb can overflow, even with every row in one cluster.
    const int limb_bits = std::min(50, 61 - std::ilogb(static_cast<double>(statistics.n_rows)));
    for (int exponent = top_exponent; exponent > min_exponent; exponent -= limb_bits)
        limb_unit_.push_back(std::ldexp(1.0, exponent - limb_bits));
    const auto count_words = [&](int value_ulp) {
        const int n_limbs = (top_exponent - (value_ulp + weight_ulp) + limb_bits - 1) / limb_bits;
        return std::min(static_cast<size_t>(n_limbs), limb_unit_.size()) * line_size;
    };

    limb_offsets_.push_back(line_size + (is_weighted ? count_words(max_exponent) : 0));
    for (size_t first = 0; first < ranges.n_columns; first += line_size) {
        int value_ulp = max_exponent - 1;
        for (size_t i = first; i < std::min(first + line_size, ranges.n_columns); ++i) {
            if (ranges.magnitude(i) == 0) continue;
            column_scale_[i] = compute_scale(max_exponent, ranges.magnitude(i));
            const int unscaled_ulp = get_ulp_exponent(ranges.min_nonzero_magnitude[i], n_digits);
            value_ulp = std::min(value_ulp, unscaled_ulp + std::ilogb(column_scale_[i]));
        }
        limb_offsets_.push_back(limb_offsets_.back() + count_words(value_ulp));
    }
    const size_t record_size = limb_offsets_.back();
    const double max_value = std::ldexp(1.0, max_exponent);
    format_ = {ranges.n_columns,     record_size,          is_weighted,      max_value,
               limb_offsets_.data(), column_scale_.data(), limb_unit_.data()};

    records_ = Buffer<std::uint64_t>(n_clusters * record_size);
    team_.limit_threads(static_cast<double>(records_.size()))
        .parallel_for(n_clusters, [&](size_t cluster, size_t /*thread*/) {
            std::fill_n(&records_[cluster * record_size], record_size, 0);
        });
    if (team_.size() > 1 && records_.size() * sizeof(std::uint64_t) > max_thread_copy_bytes)
        locks_ = std::vector<std::atomic<bool>>(n_clusters);
    // Threads would contend for a few clusters' locks. Sparse rows have no cache, so copies of the
    // records can use its budget.
    const size_t copy_bytes = (team_.size() - 1) * records_.size() * sizeof(std::uint64_t);
    locks_sparse_rows_ = !locks_.empty() && (n_clusters > max_contended_ratio * team_.size() ||
                                             copy_bytes > context.cache_bytes / 2);
}

template <class Update>
void ClusterSums::update_records(bool is_locked, Label from, Label to, size_t thread,
                                 Update update) {
    if (!is_locked) {
        update((thread == 0 ? records_ : thread_records_[thread]).data());
        return;
    }
    // Locking in ascending order prevents deadlock.
    const SpinLockGuard first(locks_, std::min(from, to));
    const SpinLockGuard second(locks_, from != to ? std::max(from, to) : unassigned);
    update(records_.data());
}

void ClusterSums::move_rows(const Rows& rows, const double* weights, const Label* from,
                            const Label* to, size_t thread) {
    const size_t step = locks_.empty() ? rows.count : 1;
    for (size_t i = 0; i < rows.count; i += step) {
        const Label old_label = from != nullptr ? from[i] : unassigned;
        // NOLINTNEXTLINE(clang-analyzer-security.ArrayBound): `to` has `rows.count` elements
        update_records(!locks_.empty(), old_label, to[i], thread, [&](std::uint64_t* records) {
            kernels_->move_rows(slice_rows(rows, i, step),
                                weights != nullptr ? weights + i : nullptr,
                                from != nullptr ? from + i : nullptr, to + i, format_, records);
        });
    }
}

void ClusterSums::move_rows(RowReader& reader, const RowMoves& moves, size_t thread) {
    reader.read_batches(moves.first, moves.offsets, moves.count, [&](const Rows& rows, size_t i) {
        move_rows(rows, moves.weights != nullptr ? moves.weights + i : nullptr,
                  moves.from != nullptr ? moves.from + i : nullptr, moves.to + i, thread);
    });
}

void ClusterSums::move_rows(SparseRowReader& reader, const RowMoves& moves, size_t thread) {
    for (size_t i = 0; i < moves.count; ++i) {
        const SparseRow row = reader.read(moves.first + static_cast<size_t>(moves.offsets[i]));
        const double* weight = moves.weights != nullptr ? moves.weights + i : nullptr;
        const Label from = moves.old_label(i);
        update_records(locks_sparse_rows_, from, moves.to[i], thread, [&](std::uint64_t* records) {
            kernels_->move_sparse_row(row, weight, from, moves.to[i], format_, records);
        });
    }
}

void ClusterSums::merge_threads() {
    std::vector<std::uint64_t*> copies;
    thread_records_.for_each([&](Buffer<std::uint64_t>& copy) { copies.push_back(copy.data()); });
    if (copies.empty()) return;
    const size_t size = format_.record_size;
    constexpr double cycles_per_word = 8;  // The words are in another core's cache.
    const ThreadTeam team =
        team_.limit_threads(cycles_per_word * static_cast<double>(copies.size() * records_.size()));
    team.parallel_for(n_clusters_, [&](size_t cluster, size_t /*thread*/) {
        std::uint64_t* total = &records_[cluster * size];
        for (std::uint64_t* copy : copies) {
            std::uint64_t* partial = copy + (cluster * size);
            if (partial[SumFormat::updates_word] == 0) continue;
            for (size_t i = 0; i < size; ++i) total[i] += std::exchange(partial[i], 0);
        }
    });
}

double ClusterSums::compute_global_mean(double* mean, double* remainder) const {
    std::vector<std::uint64_t> total(format_.record_size);
    for (size_t cluster = 0; cluster < n_clusters_; ++cluster)
        std::transform(total.begin(), total.end(), record(cluster), total.begin(), std::plus<>());
    return kernels_->compute_mean(format_, total.data(), mean, remainder);
}

// This reads no rows: each cluster contributes weight * (|mean - global mean|² - |mean - center|²).
ClusterTotals ClusterSums::compute_totals(const Centers& centers, double /*inertia*/) {
    const size_t n_columns = format_.n_columns;
    Centers global(2, n_columns);  // The mean and its remainder.
    const double total_weight = compute_global_mean(global[0], global[1]);
    clear_insignificant_remainders(global[0], global[1], n_columns);
    std::vector<double> weights(n_clusters_);
    std::vector<double> terms(n_clusters_);
    const ThreadTeam team = team_.limit_threads(4 * static_cast<double>(n_clusters_ * n_columns));
    PerThread<Centers> means(team, [n_columns] { return Centers(2, n_columns); });
    team.parallel_for(n_clusters_, [&](size_t cluster, size_t thread) {
        if (count(cluster) == 0) return;
        double* mean = means[thread][0];
        double* remainder = means[thread][1];
        weights[cluster] = compute_center(cluster, mean, remainder);
        clear_insignificant_remainders(mean, remainder, n_columns);
        double sum = 0;
        for (size_t i = 0; i < n_columns; ++i) {
            const double to_global =
                ((mean[i] - global[0][i]) + (remainder[i] - global[1][i])) * cost_scale_;
            const double to_center = ((mean[i] - centers[cluster][i]) + remainder[i]) * cost_scale_;
            sum += (to_global - to_center) * (to_global + to_center);
        }
        terms[cluster] = weights[cluster] * sum;
    });
    double between = std::accumulate(terms.begin(), terms.end(), 0.0);
    if (center_kind_ == CenterKind::normalized_mean) {  // The global center is normalized too.
        const double* mean = global[0];
        const double norm = std::sqrt(std::inner_product(mean, mean + n_columns, mean, 0.0));
        const double shift = (1 - norm) * cost_scale_;
        between += total_weight * shift * shift;
    }
    return {std::move(weights), between};
}

}  // namespace fastkm
