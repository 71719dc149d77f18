// Nesterov's momentum for Lloyd's algorithm, whose centers often drift in the same direction for
// many iterations.
#pragma once

#include "distance/centers.hpp"

namespace fastkm {

/// Nesterov's schedule.
inline double compute_momentum_factor(size_t n_iter) {
    constexpr double max_factor = 0.9;
    const auto step = static_cast<double>(n_iter);
    return std::min((step + 1) / (step + 4), max_factor);
}

/// Threads may extrapolate different clusters concurrently.
class Momentum {
public:
    explicit Momentum(const Centers& initial_centers)
        : previous_means_(initial_centers.copy()), is_extrapolated_(initial_centers.count()) {}

    /// Whether the cluster's center needs an update even if its rows have not changed.
    [[nodiscard]] bool is_extrapolated(size_t cluster) const {
        return is_extrapolated_[cluster] != 0;
    }

    /// Adds `factor` times its last move to `mean`, unless `center` has overshot it. Returns
    /// whether it did.
    bool extrapolate(size_t cluster, const double* center, double factor, double scale,
                     double* mean) {
        const size_t n_columns = previous_means_.n_columns();
        double* previous = previous_means_[cluster];
        double alignment = 0;
        for (size_t j = 0; j < n_columns; ++j)
            alignment += ((mean[j] - previous[j]) * scale) * ((mean[j] - center[j]) * scale);
        const bool is_applied = factor > 0 && alignment > 0;
        for (size_t j = 0; j < n_columns; ++j) {
            const double move = mean[j] - std::exchange(previous[j], mean[j]);
            if (is_applied) mean[j] += factor * move;
        }
        is_extrapolated_[cluster] = is_applied ? 1 : 0;
        return is_applied;
    }

private:
    Centers previous_means_;
    std::vector<std::uint8_t> is_extrapolated_;
};

}  // namespace fastkm
