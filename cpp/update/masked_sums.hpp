// Exact means over the observed values of each column.
#pragma once

#include "update/sums.hpp"

namespace fastkm {

/// Sums rows of twice the width: the values with 0 for NaN, then 1 for each observed value. A row
/// with no observed value is not counted, so it cannot keep a cluster from being refilled.
class MaskedSums final : public ClusterSums {
public:
    MaskedSums(const DatasetStatistics& statistics, size_t n_clusters, const Context& context);

    using ClusterSums::move_rows;
    void move_rows(RowReader& reader, const RowMoves& moves, size_t thread) override;
    void prepare_centers() override;
    /// Where the cluster has no observed value, writes the column's mean, or 0 if it has none.
    double compute_center(size_t cluster, double* mean, double* remainder) const override;
    ClusterTotals compute_totals(const Centers& centers, double inertia) override;

private:
    /// Like `compute_center`. `wide` receives the mean and remainder of the widened rows.
    double divide_sums(size_t cluster, Centers& wide, double* mean, double* remainder) const;

    const Kernels& kernels_;
    size_t n_columns_;
    double cost_scale_;
    Centers column_means_;  ///< The means of all clusters together, and their remainders.
    PerThread<Centers> batches_;
};

inline std::unique_ptr<ClusterSums> make_cluster_sums(const DatasetStatistics& statistics,
                                                      CenterKind center_kind, size_t n_clusters,
                                                      const Context& context) {
    if (statistics.has_missing())
        return std::make_unique<MaskedSums>(statistics, n_clusters, context);
    return std::make_unique<ClusterSums>(statistics, center_kind, n_clusters, context);
}

}  // namespace fastkm
