// Lists the clusters that one row could join at a low cost.
#pragma once

#include "solvers/transfer_bounds.hpp"

namespace fastkm {

/// Stores a transposed copy of the means, with a selection of the clusters first.
class TransferFilter {
public:
    /// Costs are those of differences multiplied by `scale`.
    TransferFilter(const Centers& means, double scale, const Kernels& kernels)
        : means_(means),
          scale_(scale),
          kernels_(kernels),
          stride_(pad_to_lanes(means.count())),
          clusters_(make_label_range(means.count())),
          positions_(clusters_),
          transposed_(means.n_columns() * stride_, 0.0),
          inverse_weights_(stride_, std::numeric_limits<double>::infinity()),
          listed_(stride_ + max_lanes) {}

    void clear_selection() { n_selected_ = 0; }
    void select_cluster(size_t cluster) {
        const auto position = static_cast<size_t>(positions_[cluster]);
        if (position < n_selected_) return;
        const size_t target = n_selected_++;
        std::swap(positions_[cluster], positions_[clusters_[target]]);
        std::swap(clusters_[position], clusters_[target]);
        std::swap(inverse_weights_[position], inverse_weights_[target]);
        for (size_t line = 0; line < transposed_.size(); line += stride_)
            std::swap(transposed_[line + position], transposed_[line + target]);
    }

    /// Copies the cluster's mean, and selects it. Until then, the cluster counts as empty.
    void update_cluster(size_t cluster, double weight) {
        select_cluster(cluster);
        const auto position = static_cast<size_t>(positions_[cluster]);
        const double* mean = means_[cluster];
        inverse_weights_[position] = 1 / weight;
        for (size_t column = 0; column < means_.n_columns(); ++column)
            transposed_[(column * stride_) + position] = mean[column] * scale_;
    }

    /// Calls `visit(cluster)`, in any order, for each cluster outside `pair` that `row` joins at
    /// an estimated increase in the inertia of at most `weight` * `max_increase`.
    template <class Visit>
    void for_each_candidate(const Rows& row, ClusterPair pair, double weight, double max_increase,
                            bool is_selected_only, Visit visit) {
        const TransferTargets targets{transposed_.data(),
                                      inverse_weights_.data(),
                                      is_selected_only ? n_selected_ : clusters_.size(),
                                      stride_,
                                      scale_,
                                      {positions_[pair[0]], positions_[pair[1]]}};
        const size_t count =
            kernels_.list_transfer_targets(row, weight, max_increase, targets, listed_.data());
        for (size_t i = 0; i < count; ++i) visit(clusters_[listed_[i]]);
    }

private:
    const Centers& means_;
    double scale_;
    const Kernels& kernels_;
    size_t stride_;
    std::vector<Label> clusters_;   ///< The order of the clusters in the buffers.
    std::vector<Label> positions_;  ///< The inverse permutation.
    Buffer<double> transposed_;
    Buffer<double> inverse_weights_;
    Buffer<Label> listed_;
    size_t n_selected_ = 0;
};

}  // namespace fastkm
