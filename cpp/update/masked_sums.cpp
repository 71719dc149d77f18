#include "update/masked_sums.hpp"

namespace fastkm {
namespace {

constexpr size_t masked_batch_rows = 16;  ///< The widened rows stay in cache until they are summed.

DatasetStatistics widen_statistics(DatasetStatistics statistics) {
    const ColumnRanges& ranges = statistics.ranges;
    const size_t n_columns = ranges.n_columns;
    ColumnRanges wide(2 * n_columns);
    for (size_t i = 0; i < n_columns; ++i) {
        wide.low[i] = std::min(ranges.low[i], 0.0);
        wide.high[i] = std::max(ranges.high[i], 0.0);
        wide.min_nonzero_magnitude[i] = ranges.min_nonzero_magnitude[i];
        wide.low[n_columns + i] = 0;
        wide.high[n_columns + i] = wide.min_nonzero_magnitude[n_columns + i] = 1;
    }
    statistics.ranges = std::move(wide);
    return statistics;
}

/// Divides each mean of `wide` by the column's observed fraction, in double-double arithmetic.
/// Leaves the columns with no observed value unchanged.
void divide_by_observed_fractions(const Centers& wide, double* mean, double* remainder) {
    const size_t n_columns = wide.n_columns() / 2;
    for (size_t i = 0; i < n_columns; ++i) {
        const double fraction = wide[0][n_columns + i];
        if (!(fraction > 0)) continue;
        const double quotient = wide[0][i] / fraction;
        const double residual = (std::fma(-quotient, fraction, wide[0][i]) + wide[1][i]) -
                                (quotient * wide[1][n_columns + i]);
        // Dropping the error of both divisions makes a tie, as in the mean of two values, exact.
        const double rounding_bias = quotient * 0x1p-40;
        const double correction = ((residual / fraction) + rounding_bias) - rounding_bias;
        mean[i] = quotient + correction;
        remainder[i] = correction - (mean[i] - quotient);
    }
}

}  // namespace

MaskedSums::MaskedSums(const DatasetStatistics& statistics, size_t n_clusters,
                       const Context& context)
    : ClusterSums(widen_statistics(statistics), CenterKind::mean, n_clusters, context),
      kernels_(context.kernels),
      n_columns_(statistics.ranges.n_columns),
      cost_scale_(statistics.units.scale),
      column_means_(2, n_columns_),
      batches_(context.team,
               [this] { return Centers(masked_batch_rows, (2 * n_columns_) + max_lanes); }) {}

void MaskedSums::move_rows(RowReader& reader, const RowMoves& moves, size_t thread) {
    Centers& batch = batches_[thread];
    const auto move_batch = [&](const Rows& rows, size_t first) {
        std::array<Offset, masked_batch_rows> kept;
        const size_t count = kernels_.split_missing(rows, batch[0], batch.stride(), kept.data());
        std::array<double, masked_batch_rows> weights;
        std::array<Label, masked_batch_rows> from;
        std::array<Label, masked_batch_rows> to;
        for (size_t i = 0; i < count; ++i) {
            const size_t index = first + static_cast<size_t>(kept[i]);
            weights[i] = moves.weights != nullptr ? moves.weights[index] : 1;
            from[i] = moves.old_label(index);
            to[i] = moves.to[index];
        }
        Rows wide = batch.rows(0, count);
        wide.n_columns = 2 * n_columns_;
        move_rows(wide, moves.weights != nullptr ? weights.data() : nullptr,
                  moves.from != nullptr ? from.data() : nullptr, to.data(), thread);
    };
    reader.read_batches(moves.first, moves.offsets, moves.count, [&](const Rows& rows, size_t i) {
        for (size_t first = 0; first < rows.count; first += masked_batch_rows)
            move_batch(slice_rows(rows, first, std::min(masked_batch_rows, rows.count - first)),
                       i + first);
    });
}

void MaskedSums::prepare_centers() {
    Centers wide(2, 2 * n_columns_);
    compute_global_mean(wide[0], wide[1]);
    divide_by_observed_fractions(wide, column_means_[0], column_means_[1]);
}

double MaskedSums::divide_sums(size_t cluster, Centers& wide, double* mean,
                               double* remainder) const {
    const double weight = ClusterSums::compute_center(cluster, wide[0], wide[1]);
    std::copy_n(column_means_[0], column_means_.stride(), mean);
    std::copy_n(column_means_[1], column_means_.stride(), remainder);
    divide_by_observed_fractions(wide, mean, remainder);
    return weight;
}

double MaskedSums::compute_center(size_t cluster, double* mean, double* remainder) const {
    Centers wide(2, 2 * n_columns_);
    return divide_sums(cluster, wide, mean, remainder);
}

// As in `ClusterSums`, but each column has the weight of its observed values.
ClusterTotals MaskedSums::compute_totals(const Centers& centers, double /*inertia*/) {
    prepare_centers();
    ClusterTotals totals{std::vector<double>(centers.count()), 0};
    Centers wide(2, 2 * n_columns_);
    Centers parts(2, n_columns_);
    double* mean = parts[0];
    double* remainder = parts[1];
    for (size_t cluster = 0; cluster < centers.count(); ++cluster) {
        if (count(cluster) == 0) continue;
        totals.weights[cluster] = divide_sums(cluster, wide, mean, remainder);
        double sum = 0;
        for (size_t i = 0; i < n_columns_; ++i) {
            const double to_global =
                ((mean[i] - column_means_[0][i]) + (remainder[i] - column_means_[1][i])) *
                cost_scale_;
            const double to_center = ((mean[i] - centers[cluster][i]) + remainder[i]) * cost_scale_;
            sum += wide[0][n_columns_ + i] * ((to_global - to_center) * (to_global + to_center));
        }
        totals.between += totals.weights[cluster] * sum;
    }
    return totals;
}

}  // namespace fastkm
