// Means and sums of squares by cluster, bit-identical for any memory layout and thread count.
// Rows are unweighted and no cluster is empty. If `labels` is null, there is one cluster. Missing
// values are skipped.
#pragma once

#include "distance/binned_sum.hpp"
#include "distance/centers.hpp"
#include "update/masked_sums.hpp"

namespace fastkm {

/// Calls `visit(reader, block, block_labels, thread)` for every block.
template <class Visit>
inline void for_each_labeled_block(const DenseMatrix& matrix, const Label* labels,
                                   const Context& context, Visit visit) {
    static constexpr std::array<Label, max_block_rows> zeros{};
    PerThread<RowReader> readers(context.team, [&] { return RowReader(matrix, context.kernels); });
    for_each_block(matrix, context.team, [&](const RowBlock& block, size_t thread) {
        const Label* block_labels = labels != nullptr ? labels + block.first : zeros.data();
        visit(readers[thread], block, block_labels, thread);
    });
}

struct ClusterMeans {
    Centers rounded;
    Centers remainder;  ///< The rounding error, which matters for data with a large offset.
};

inline ClusterMeans compute_means_from_statistics(const DenseMatrix& matrix,
                                                  const DatasetStatistics& statistics,
                                                  const Label* labels, size_t n_clusters,
                                                  const Context& context) {
    const Context loop_context = context.limit_threads(matrix.cycles_per_pass(0));
    const auto sums = make_cluster_sums(statistics, CenterKind::mean, n_clusters, loop_context);
    const auto add_rows = [&](RowReader& reader, const RowBlock& block, const Label* block_labels,
                              size_t thread) {
        sums->move_rows(
            reader, {block.first, all_offsets.data(), block.count, nullptr, nullptr, block_labels},
            thread);
    };
    for_each_labeled_block(matrix, labels, loop_context, add_rows);
    sums->merge_threads();
    sums->prepare_centers();
    ClusterMeans means{{n_clusters, matrix.n_columns()}, {n_clusters, matrix.n_columns()}};
    for (size_t c = 0; c < n_clusters; ++c)
        sums->compute_center(c, means.rounded[c], means.remainder[c]);
    return means;
}

inline ClusterMeans compute_cluster_means(const DenseMatrix& matrix, const Label* labels,
                                          size_t n_clusters, const Context& context) {
    const DatasetStatistics statistics = compute_statistics(matrix, nullptr, 0, context);
    return compute_means_from_statistics(matrix, statistics, labels, n_clusters, context);
}

/// Adds rows of terms to one `BinnedSum` for each column, with the same result as `add`.
///
/// The squares of values that are scaled to their range are nearly all in one bin, [2^-31, 2). Each
/// of those is split into a multiple of 2^-41 and a remainder. Up to 1,024 such parts add exactly
/// as doubles, in a loop that is vectorized.
class BinnedRowAdder {
public:
    BinnedRowAdder(BinnedSum* sums, size_t n_columns)
        : sums_(sums), upper_parts_(n_columns, 0.0), lower_parts_(n_columns, 0.0) {}

    /// Skips NaN, and overwrites `terms`.
    void add_row(double* __restrict terms) {
        constexpr double splitter = 0x1.8p11;  // Its ulp is 2^-41.
        const size_t n_columns = upper_parts_.size();
        double* __restrict upper_parts = upper_parts_.data();
        double* __restrict lower_parts = lower_parts_.data();
        std::uint64_t remaining_bits = 0;
        for (size_t i = 0; i < n_columns; ++i) {
            std::uint64_t bits = 0;
            std::memcpy(&bits, terms + i, sizeof bits);
            // All ones if the sign and the high bits of the exponent are those of the bin.
            const std::uint64_t mask = 0 - ((((bits >> bin_shift) ^ bin) - 1) >> 63U);
            const double term = to_double(bits & mask);
            const double upper = (term + splitter) - splitter;
            upper_parts[i] += upper;
            lower_parts[i] += term - upper;
            terms[i] = to_double(bits & ~mask);
            remaining_bits |= bits & ~mask;
        }
        for (size_t i = 0; remaining_bits != 0 && i < n_columns; ++i) {
            if (terms[i] > 0) sums_[i].add(terms[i]);
        }
        if (++n_pending_rows_ == max_pending_rows) flush();
    }

    void flush() {
        for (size_t i = 0; i < upper_parts_.size(); ++i) {
            // In the unit of the bin, which is 2^-83.
            const auto upper =
                static_cast<std::int64_t>(std::exchange(upper_parts_[i], 0) * 0x1p41);
            const auto lower =
                static_cast<std::int64_t>(std::exchange(lower_parts_[i], 0) * 0x1p83);
            if (upper != 0)
                sums_[i].add_to_bin(
                    bin, (static_cast<Uint128>(upper) << 42U) + static_cast<Uint128>(lower));
        }
        n_pending_rows_ = 0;
    }

private:
    using Uint128 = BinnedTerm::Uint128;
    static constexpr unsigned bin = 31;
    static constexpr unsigned bin_shift = 52 + 5;
    static_assert(BinnedTerm::bin_bits == 1U << (bin_shift - 52));
    static constexpr size_t max_pending_rows = 1024;

    static double to_double(std::uint64_t bits) {
        double value = 0;
        std::memcpy(&value, &bits, sizeof value);
        return value;
    }

    BinnedSum* sums_;
    Buffer<double> upper_parts_;
    Buffer<double> lower_parts_;
    size_t n_pending_rows_ = 0;
};

/// Returns the sums of ((value - mean) * scales[column])², with shape (clusters, columns).
inline std::vector<double> compute_column_squares(const DenseMatrix& matrix, const Label* labels,
                                                  const ClusterMeans& means, const double* scales,
                                                  const Context& context) {
    const size_t n_columns = matrix.n_columns();
    const Context loop_context =
        context.limit_threads(static_cast<double>(matrix.n_rows() * n_columns));
    ThreadBinnedSums squares(means.rounded.count() * n_columns, loop_context.team);
    struct Worker {
        std::vector<BinnedRowAdder> adders;  ///< One for each cluster.
        Buffer<double> terms;
    };
    PerThread<Worker> workers(loop_context.team,
                              [=] { return Worker{{}, Buffer<double>(n_columns)}; });
    const auto add_squares = [&](RowReader& reader, const RowBlock& block,
                                 const Label* block_labels, size_t thread) {
        std::vector<BinnedRowAdder>& adders = workers[thread].adders;
        for (size_t c = adders.size(); c < means.rounded.count(); ++c)
            adders.emplace_back(squares.get_thread_sums(thread) + (c * n_columns), n_columns);
        double* terms = workers[thread].terms.data();
        reader.read_batches(block, [&](const Rows& rows, size_t begin) {
            for (size_t row = 0; row < rows.count; ++row) {
                const auto cluster = static_cast<size_t>(block_labels[begin + row]);
                const double* mean = means.rounded[cluster];
                const double* remainder = means.remainder[cluster];
                for_each_element(rows, row, [=](size_t i, double value) {
                    const double difference = ((value - mean[i]) - remainder[i]) * scales[i];
                    terms[i] = difference * difference;
                });
                adders[cluster].add_row(terms);
            }
        });
    };
    for_each_labeled_block(matrix, labels, loop_context, add_squares);
    workers.for_each([](Worker& worker) {
        for (BinnedRowAdder& adder : worker.adders) adder.flush();
    });
    std::vector<double> totals;
    for (const BinnedSum& sum : squares.merge_threads()) totals.push_back(sum.value());
    return totals;
}

}  // namespace fastkm
