// Exact fixed-point sums of each cluster's rows. Integer addition is order-independent, and
// subtracting a row leaves no rounding error.
#pragma once

#include "update/accumulator.hpp"

namespace fastkm {

/// Zeroes each remainder that is within the error of the double-double division. In a constant
/// column of large magnitude, that error would exceed the differences in the other columns.
void clear_insignificant_remainders(const double* mean, double* remainder, size_t n_columns);

class ClusterSums : public CenterAccumulator {
public:
    ClusterSums(const DatasetStatistics& statistics, CenterKind center_kind, size_t n_clusters,
                const Context& context);

    /// Moves rows that are already read. `weights` and `from` may be null, as in `RowMoves`.
    void move_rows(const Rows& rows, const double* weights, const Label* from, const Label* to,
                   size_t thread);
    void move_rows(RowReader& reader, const RowMoves& moves, size_t thread) override;
    void move_rows(SparseRowReader& reader, const RowMoves& moves, size_t thread) override;
    void merge_threads() override;
    [[nodiscard]] size_t count(size_t cluster) const override {
        return record(cluster)[SumFormat::count_word];
    }
    [[nodiscard]] std::uint64_t n_updates(size_t cluster) const override {
        return record(cluster)[SumFormat::updates_word];
    }
    double compute_center(size_t cluster, double* mean, double* remainder) const override {
        return kernels_->compute_mean(format_, record(cluster), mean, remainder);
    }
    ClusterTotals compute_totals(const Centers& centers, double inertia) override;

    /// With equal statistics, the sums of different chunks merge by adding these modulo 2^64.
    Buffer<std::uint64_t>& words() { return records_; }

protected:
    double compute_global_mean(double* mean, double* remainder) const;

private:
    /// Calls `update(records)` with exclusive access to the records of `from` and `to`: to the
    /// shared ones if `is_locked`, and otherwise to the thread's copy.
    template <class Update>
    void update_records(bool is_locked, Label from, Label to, size_t thread, Update update);
    [[nodiscard]] const std::uint64_t* record(size_t cluster) const {
        return &records_[cluster * format_.record_size];
    }

    const Kernels* kernels_;
    CenterKind center_kind_;
    double cost_scale_;
    ThreadTeam team_;
    size_t n_clusters_;
    std::vector<double> column_scale_;
    std::vector<double> limb_unit_;
    std::vector<size_t> limb_offsets_;
    SumFormat format_{};
    Buffer<std::uint64_t> records_;
    PerThread<Buffer<std::uint64_t>> thread_records_;  ///< Used if the records are small.
    std::vector<std::atomic<bool>> locks_;             ///< Used otherwise: one for each cluster.
    bool locks_sparse_rows_ = false;
};

}  // namespace fastkm
