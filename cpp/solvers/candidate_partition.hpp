// A partition in which each row lists a few candidate clusters, and moves only among those.
#pragma once

#include "update/sums.hpp"

namespace fastkm {

/// The rows must be dense and have positive weights.
class CandidatePartition {
public:
    static constexpr size_t max_candidates = 8;

    /// A row's weighted costs, as of its last visit by `transfer_rows`.
    struct RowState {
        double cost;    ///< At its cluster's mean.
        double margin;  ///< The increase in the inertia if it moved to its second candidate.
    };

    /// Lists each row's nearest centers, by an exact search. There must be at least two centers.
    CandidatePartition(const Problem& problem, Centers centers, const Context& context);

    /// Visits every row, and moves it to the candidate that decreases the inertia most, given that
    /// both means move too (Hartigan's rule). `overshoots` doubles the effect of the moving means,
    /// so that rows leave shallow local optima. Returns the number of rows that moved.
    size_t transfer_rows(bool overshoots);
    /// Moves a row to its second candidate. Threads may move different rows concurrently.
    void move_to_second(size_t row, size_t thread);
    /// Must be called after `move_to_second`.
    void update_means();

    [[nodiscard]] size_t n_clusters() const { return clusters_.size(); }
    [[nodiscard]] size_t n_candidates() const { return n_candidates_; }
    /// Distinct clusters, best first. The first is the row's label.
    Label* candidates(size_t row) { return &candidates_[row * n_candidates_]; }
    [[nodiscard]] const RowState& row_state(size_t row) const { return row_states_[row]; }
    /// The inertia, as of each row's last visit.
    [[nodiscard]] double sum_costs() const;
    [[nodiscard]] const Centers& means() const { return means_; }
    /// The means, normalized if the objective requires it.
    [[nodiscard]] Centers make_centers() const;

private:
    struct Cluster {
        double weight = 0;
        double squared_norm = 0;  ///< Of the mean. Only for a spherical objective.
        size_t count = 0;
        std::uint64_t n_updates = 0;
    };
    struct Worker {
        Worker(const DenseMatrix& matrix, const Kernels& kernels);

        RowReader reader;
        RowReader move_reader;
        Centers remainder;
        Buffer<float> row;
        size_t n_moved = 0;
    };
    using Costs = std::array<double, max_candidates>;

    void move_row(size_t row, Label from, Label to, size_t thread);
    void update_mean(size_t cluster, Worker& worker);
    Costs compute_costs(const Rows& values, const Label* labels, Worker& worker) const;
    [[nodiscard]] double compute_change(const Cluster& cluster, double weight, double cost,
                                        bool overshoots) const;
    void transfer_row(size_t row, const Rows& values, bool overshoots, size_t thread);

    const Problem& problem_;
    const DenseMatrix& matrix_;
    Context context_;
    bool is_spherical_;
    size_t n_candidates_;
    Centers means_;
    Buffer<float> float_means_;  ///< Empty if the rows need more precision than float32.
    ClusterSums sums_;
    std::vector<Cluster> clusters_;
    Buffer<Label> candidates_;
    Buffer<RowState> row_states_;
    PerThread<Worker> workers_;
};

}  // namespace fastkm
