// The cheapest assignment of rows to fixed centers under limits on the cluster sizes. That is a
// transportation problem with one sink for each cluster. docs/size-limits.md explains the method.
#pragma once

#include "assignment/move_graph.hpp"

namespace fastkm {

/// The inclusive limits on a cluster's number of rows.
struct SizeRange {
    /// The limits for a sample of `n_sampled` of `n_rows` rows. They are rounded outward, so they
    /// remain feasible.
    [[nodiscard]] SizeRange scale_to_sample(size_t n_sampled, size_t n_rows) const {
        return {min * n_sampled / n_rows, ceil_div(max * n_sampled, n_rows)};
    }

    size_t min;
    size_t max;
};

/// Returns the sum of the amounts by which the clusters are too small or too large.
inline size_t sum_violations(const std::vector<size_t>& sizes,
                             const std::vector<SizeRange>& limits) {
    size_t sum = 0;
    for (size_t i = 0; i < sizes.size(); ++i)
        sum += std::max(sizes[i], limits[i].min) - std::min(sizes[i], limits[i].max);
    return sum;
}

/// Successive shortest paths (Ahuja, Magnanti and Orlin, Network Flows, 1993, section 9.7) on a
/// graph of the clusters. The prices of one call are the start of the next.
class TransportSolver {
public:
    /// `matrix` has fewer than 2^31 rows. `centers` is read by every call of `solve`.
    TransportSolver(const DenseMatrix& matrix, Weights weights, const Centers& centers,
                    const Context& context);

    /// Relabels `rows`, which are in ascending order. Their initial `labels` may be any clusters.
    /// `limits` has a range for each cluster, and must be feasible. `scale` multiplies the
    /// differences, as in `CostUnits`.
    void solve(const std::vector<RowIndex>& rows, const std::vector<SizeRange>& limits,
               double scale, Label* labels);

private:
    void reset_prices();
    /// Takes the prices from a sample first, if the current ones leave a large excess.
    void solve_in_stages(const std::vector<RowIndex>& rows, const std::vector<SizeRange>& limits,
                         bool has_prices);
    /// Resets the prices if that lowers the excess.
    void try_zero_prices(const std::vector<RowIndex>& rows, const std::vector<SizeRange>& limits);
    void solve_sample(const std::vector<RowIndex>& rows, const std::vector<SizeRange>& limits);
    /// Moves each row to its cheapest cluster at the current prices, and builds the graph.
    void assign_by_prices(const std::vector<RowIndex>& rows, const std::vector<SizeRange>& limits);
    /// Adds the moves of `rows` to the graph. Returns the rows that were relabeled instead.
    std::vector<RowIndex> scan_rows(const std::vector<RowIndex>& rows, size_t round);
    [[nodiscard]] std::vector<size_t> count_labels(const std::vector<RowIndex>& rows) const;
    void set_quota(size_t cluster, size_t quota);
    [[nodiscard]] size_t sum_excesses() const;

    void remove_excesses();
    /// Finds a shortest path to a node with a deficit, and raises prices until its length is 0.
    void find_path(size_t source);
    /// Updates the cost of the edge by which the search has reached `node`. If it has increased,
    /// recomputes the node's distance and returns true.
    bool correct_distance(size_t node);
    /// Whether each edge of the path has a listed move at the cost that the search assumed.
    bool confirm_path(bool allows_rescans);
    void rescan_edge(size_t source, size_t target);
    void augment_path();
    void move_row(RowIndex row, size_t cluster);
    void normalize_prices();
    /// Whether the rounding errors of the prices are negligible relative to the inertia.
    bool are_prices_precise(const std::vector<RowIndex>& rows);

    /// Predicts the threshold below which a cluster has a given number of moves.
    struct ListingHistory {
        [[nodiscard]] double predict_threshold(double expected_fraction) const;

        double threshold = HUGE_VAL;
        double fraction = 0;  ///< The number of moves for each row that were below `threshold`.
    };

    struct PathEdge {
        size_t source;
        size_t target;
        double cost;
    };

    const DenseMatrix& matrix_;
    Context context_;
    size_t n_clusters_;
    size_t hub_;  ///< The last node. Each cluster sends it as many rows as its quota.
    PricedCenters priced_;
    MoveGraph graph_;
    PerThread<MoveScanner> scanners_;
    RowReader reader_;
    std::vector<Label> all_clusters_;
    Label* labels_ = nullptr;
    std::vector<SizeRange> limits_;
    std::vector<size_t> quotas_;
    std::vector<std::ptrdiff_t> excesses_;  ///< Each node's inflow minus its outflow.
    /// The rows of each cluster. They may include repeated rows, and rows that have left.
    std::vector<std::vector<RowIndex>> members_;
    double listed_fraction_ = 0;  ///< The number of moves that a scan should list for each row.
    std::vector<ListingHistory> histories_;  ///< Of each cluster.
    size_t n_moved_ = 0;

    std::vector<double> open_prices_;
    std::vector<double> distances_;
    std::vector<double> predecessors_;
    std::vector<std::pair<size_t, double>> settled_;  ///< Nodes and their distances.
    std::vector<PathEdge> path_;                      ///< The last edge first.
    std::vector<double> row_costs_;                   ///< Of one row at each center, padded.
    Buffer<double> transposed_centers_;
};

}  // namespace fastkm
