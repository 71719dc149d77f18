// Selects the nearest centers by the reference distance, where the filter cannot.
#pragma once

#include <tuple>

#include "distance/centers.hpp"
#include "distance/objective.hpp"

namespace fastkm {

/// A center with its reference cost for one row.
struct Neighbor {
    double cost;  ///< With the differences divided by `unit`.
    double unit;  ///< A power of two. For a dense row it is 1, unless the cost would underflow.
    Label label;
    std::uint32_t index;  ///< In the list of candidates.
};

/// Sorts the `n_nearest` nearest to the front, the lowest label first on a tie.
inline const Neighbor* sort_neighbors(std::vector<Neighbor>& neighbors, size_t n_nearest) {
    const auto is_nearer = [](const Neighbor& a, const Neighbor& b) {
        return std::tie(a.unit, a.cost, a.label) < std::tie(b.unit, b.cost, b.label);
    };
    auto end = neighbors.end();
    if (neighbors.size() > 2 * n_nearest) {
        end = neighbors.begin() + static_cast<std::ptrdiff_t>(n_nearest);
        std::nth_element(neighbors.begin(), end, neighbors.end(), is_nearer);
    }
    std::sort(neighbors.begin(), end, is_nearer);
    return neighbors.data();
}

/// Each thread needs its own instance.
class Reranker {
public:
    Reranker(const DenseMatrix& matrix, const Objective& objective, const Kernels& kernels)
        : objective_(objective),
          cost_kernel_(kernels.*objective.cost_kernel),
          reader_(matrix, kernels) {}

    /// Returns the nearest of `candidates`, the lowest label on a tie. Throws InvalidValueError.
    Label find_nearest(size_t row, const Centers& centers, const Label* candidates, size_t count) {
        const Rows values = read_row(row);
        const auto find_minimum = [&](double scale) {
            compute_costs(values, centers, candidates, count, scale);
            std::pair best(costs_[0], candidates[0]);
            for (size_t i = 1; i < count; ++i) best = std::min(best, {costs_[i], candidates[i]});
            return best;
        };
        const auto [cost, label] = find_minimum(1);
        validate_row(values, cost);
        is_rescaled_ = cost < min_unscaled_cost;
        return is_rescaled_ ? find_minimum(underflow_scale).second : label;
    }
    /// Returns the `n_nearest` nearest of `candidates` to the one row in `values`, in order. They
    /// are valid until the next call. Throws InvalidValueError.
    const Neighbor* sort_nearest(const Rows& values, const Centers& centers,
                                 const Label* candidates, size_t count, size_t n_nearest) {
        compute_costs(values, centers, candidates, count, 1);
        validate_row(values, costs_[0]);
        neighbors_.resize(count);
        for (std::uint32_t i = 0; i < count; ++i) {
            Neighbor& neighbor = neighbors_[i] = {costs_[i], 1, candidates[i], i};
            if (neighbor.cost >= min_unscaled_cost) continue;
            neighbor.unit = 1 / underflow_scale;
            cost_kernel_(values, centers[0], centers.stride(), &neighbor.label, underflow_scale,
                         &neighbor.cost);
        }
        return sort_neighbors(neighbors_, n_nearest);
    }
    /// The result is valid until the next call of this function or of `find_nearest`.
    Rows read_row(size_t row) {
        const Offset offset = 0;
        return reader_.read(row, &offset, 1);
    }
    /// Writes the distances to the candidates of the last `find_nearest`, multiplied by `scale`.
    void write_distances(double scale, float* out) const {
        for (size_t i = 0; i < costs_.size(); ++i) {
            const double distance = objective_.to_distance(costs_[i]);
            // The rescaled costs of the farther candidates may have overflowed.
            out[i] = static_cast<float>(is_rescaled_ ? std::min(distance, 0x1p500) *
                                                           (scale / underflow_scale)
                                                     : distance * scale);
        }
    }

private:
    static constexpr double underflow_scale = 0x1p600;
    static constexpr double min_unscaled_cost = 0x1p-900;

    void compute_costs(const Rows& values, const Centers& centers, const Label* candidates,
                       size_t count, double scale) {
        pointers_.assign(count, values.pointers[0]);
        costs_.resize(count);
        cost_kernel_({pointers_.data(), count, values.n_columns, values.is_double, false},
                     centers[0], centers.stride(), candidates, scale, costs_.data());
    }

    /// `cost` is the row's cost at any center. If it is small, the row is valid.
    void validate_row(const Rows& values, double cost) const {
        if (cost < max_magnitude / 2) return;
        for_each_element(values, 0, [this](size_t /*column*/, double value) {
            if (objective_.is_masked && std::isnan(value)) return;
            if (!(std::abs(value) <= max_magnitude)) throw InvalidValueError();
        });
    }

    const Objective& objective_;
    CostKernel cost_kernel_;
    RowReader reader_;
    std::vector<const void*> pointers_;
    std::vector<double> costs_;
    std::vector<Neighbor> neighbors_;
    bool is_rescaled_ = false;  ///< Whether the differences were scaled up after an underflow.
};

}  // namespace fastkm
