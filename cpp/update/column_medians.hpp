// One thread's work on the medians of some rows, in adjacent columns.
#pragma once

#include "data/dataset.hpp"
#include "update/cluster_members.hpp"
#include "update/median_bracket.hpp"

namespace fastkm {

class ColumnMedians {
public:
    explicit ColumnMedians(const Context& context)
        : context_(context), selector_(context.kernels) {}

    /// The number of rows whose values determine brackets that store `fraction` of `n_rows` values.
    static size_t compute_sample_size(size_t n_rows, double fraction);

    /// Writes the medians, and returns a bracket for each column. A sample of `n_sampled` rows
    /// selects the brackets, as in Floyd and Rivest (1975).
    std::vector<MedianBracket> compute(const DenseMatrix& columns, RowIndices rows,
                                       size_t n_sampled, double* medians);
    /// Applies the moves to `brackets`, after which the cluster has `n_rows` rows. Returns whether
    /// it could write all medians.
    bool update(const DenseMatrix& columns, RowIndices added, RowIndices removed, size_t n_rows,
                std::vector<MedianBracket>& brackets, double* medians);
    /// Sorts the values of each column, so it takes `weighted_element_bytes` for each element.
    void compute_weighted(const DenseMatrix& columns, RowIndices rows, const Weights& weights,
                          double* medians);

    static constexpr size_t weighted_element_bytes = 2 * sizeof(double);

private:
    /// Calls `visit(column, values, first)` for batches of rows, where `first` indexes `rows`.
    template <class Visit>
    void read_columns(const DenseMatrix& columns, RowIndices rows, Visit visit);
    /// Returns filled brackets that extend `n_deviations` standard deviations of the median's rank.
    std::vector<MedianBracket> make_brackets(const DenseMatrix& columns, RowIndices rows,
                                             size_t n_sampled, double n_deviations);

    const Context& context_;
    RankSelector selector_;
    Buffer<double> batch_;
};

}  // namespace fastkm
