// An adaptive histogram of one column, whose optimal partition bounds that of the rows.
#pragma once

#include "solvers/sorted_points.hpp"

namespace fastkm {

/// The first level has one bin for each sign and exponent of a value's difference from the median
/// of a sample. Each later level divides the bins of the previous one into equal parts.
///
/// For any centers, a value's cost minus its square is a concave function of the value. Moving a
/// bin's weight to its lowest and highest value, with the same mean, therefore raises the inertia
/// by at most the variance that it adds. So the optimum of those endpoints, minus that variance, is
/// a lower bound on the optimum of the rows.
class ColumnHistogram {
public:
    /// Reads the rows once, for the first level.
    ColumnHistogram(const Dataset& data, const Context& context);

    /// Reads the rows again for a new level, in which each of the `n_clusters` optimal clusters has
    /// about `bins_per_cluster` bins.
    void refine(size_t n_clusters, size_t bins_per_cluster);
    [[nodiscard]] size_t n_refinements() const { return levels_.size(); }

    /// The lowest and highest value of each bin, with weights that preserve its mean.
    [[nodiscard]] SortedPoints make_endpoints() const;
    /// An upper bound on the fraction by which the rows' inertia at `centers` exceeds their
    /// optimum. `boundaries` must be an optimal partition of `endpoints`, with `centers` as means.
    [[nodiscard]] double bound_relative_excess(const SortedPoints& endpoints,
                                               const Boundaries& boundaries,
                                               const std::vector<double>& centers) const;

private:
    struct Bin {
        void merge(const Bin& other, double scale);
        /// The part of `weight` that belongs to the endpoint `high`.
        [[nodiscard]] double compute_high_weight(double scale) const;

        double low = HUGE_VAL;
        double high = -HUGE_VAL;
        double origin = 0;  ///< The first value.
        double moment = 0;  ///< The weighted sum of the scaled differences from `origin`.
        double weight = 0;
        size_t count = 0;
    };

    /// Maps a bin's values to consecutive bins of the next level.
    struct Subdivision {
        double low;
        double inverse_width;  ///< Of each part, in scaled units.
        std::uint32_t first_index;
        std::uint32_t max_offset;
    };

    void fill_bins(size_t n_bins);
    void find_bins(const double* values, size_t count, std::uint32_t* indices) const;
    [[nodiscard]] std::vector<double> estimate_cluster_counts(size_t n_clusters) const;

    const Dataset& data_;
    Context context_;
    double scale_;
    double median_;
    std::vector<std::vector<Subdivision>> levels_;
    std::vector<Bin> bins_;  ///< Of the last level, in ascending order. Some are empty.
};

}  // namespace fastkm
