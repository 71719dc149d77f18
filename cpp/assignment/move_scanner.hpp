// Finds the cheapest moves of one cluster's rows to other clusters.
//
// The cost of a move is the resulting increase in the inertia. Its reduced cost adds the price of
// the target, and subtracts the price of the row's cluster.
#pragma once

#include "distance/centers.hpp"

namespace fastkm {

using RowIndex = Offset;  ///< An offset from row 0.

struct RowMove {
    double cost;
    RowIndex row;
    Label target;
};

/// What determines the reduced costs.
struct PricedCenters {
    const Centers* centers;
    Weights weights;
    double scale;  ///< The power of two that multiplies the differences.
    std::vector<double> prices;
};

struct ListingLimits {
    double threshold;  ///< Only a move with a lower reduced cost is listed.
    size_t n_moves;    ///< A list of twice this size is truncated to this size.
};

/// Each thread needs its own instance.
class MoveScanner {
public:
    MoveScanner(const DenseMatrix& matrix, const PricedCenters& priced, const Kernels& kernels);

    /// Scans `rows`, which are in `cluster`, for their moves to `targets`.
    void scan(size_t cluster, const RowIndex* rows, size_t n_rows,
              const std::vector<Label>& targets, ListingLimits limits, bool allows_departures);

    /// No unlisted move has a lower reduced cost than this, and no listed move has a higher one.
    [[nodiscard]] double threshold() const { return threshold_; }
    [[nodiscard]] const std::vector<RowMove>& moves() const { return moves_; }
    /// For each of `targets`, indexed by label: a lower bound on the costs of the unlisted moves.
    [[nodiscard]] const std::vector<double>& bounds() const { return bounds_; }
    /// With `allows_departures`, the best move of each row that has one of negative reduced cost.
    /// The other results need not cover those rows.
    [[nodiscard]] const std::vector<RowMove>& departures() const { return departures_; }

private:
    static constexpr size_t batch_rows = 64;
    /// Not a power of two, which would map all columns to a few cache sets.
    static constexpr size_t batch_stride = batch_rows + 8;

    struct Target {
        Label label;
        double price_difference;
        double distance;  ///< Between the two centers.
        const double* form;
    };

    void set_targets(size_t cluster, const std::vector<Label>& labels);
    /// Loads the `count` rows from index `first` of `rows`, whose indices are in `indices_`.
    /// Returns their largest distance from the center of `cluster`.
    double load_batch(size_t cluster, const Rows& rows, size_t first, size_t count);
    /// Selects the targets that the triangle inequality does not exclude.
    void select_targets(double radius);
    void find_departures(size_t count);
    void list_moves(size_t count, size_t n_moves);
    /// Keeps the `n_moves` cheapest moves, and lowers `threshold_` accordingly.
    void truncate_moves(size_t n_moves);

    const PricedCenters& priced_;
    const Kernels& kernels_;
    RowReader reader_;
    std::vector<Target> targets_;
    std::vector<double> forms_;
    std::vector<const Target*> selected_;
    std::vector<const double*> selected_forms_;
    Buffer<double> values_;
    const RowIndex* indices_ = nullptr;  ///< Of the batch's rows.
    std::array<double, batch_rows> weights_{};
    std::array<bool, batch_rows> is_departing_{};
    double min_weight_ = 1;
    RowBatch batch_{};
    Buffer<double> costs_;
    Buffer<double> min_costs_;
    double price_ = 0;  ///< Of the scanned cluster.
    double threshold_ = 0;
    std::vector<RowMove> moves_;
    std::vector<double> reduced_costs_;
    std::vector<double> bounds_;
    std::vector<RowMove> departures_;
};

}  // namespace fastkm
