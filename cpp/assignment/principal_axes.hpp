// Orthonormal directions in which the centers vary most. Their quality affects only speed.
#pragma once

#include "assignment/grouping.hpp"

namespace fastkm {

inline void add_scaled(double* target, const double* source, double factor, size_t size) {
    for (size_t i = 0; i < size; ++i) target[i] += factor * source[i];
}

/// Gram-Schmidt, applied twice so that only rounding errors remain. A dependent axis becomes 0.
inline void orthonormalize(Centers& axes) {
    const size_t size = axes.stride();
    for (size_t i = 0; i < axes.count(); ++i) {
        for (int repetition = 0; repetition < 2; ++repetition) {
            normalize_row(axes[i], size);
            for (size_t j = 0; j < i; ++j)
                add_scaled(axes[i], axes[j], -compute_dot_product(axes[i], axes[j], size), size);
            if (compute_dot_product(axes[i], axes[i], size) < 0x1p-40)
                std::fill_n(axes[i], size, 0.0);
        }
        normalize_row(axes[i], size);
    }
}

/// Subspace iteration on a sample, whose rows are normalized so that no outlier dominates.
inline Centers find_principal_axes(const Centers& centers, const AffineTransform& transform,
                                   size_t n_axes, size_t n_samples) {
    constexpr int n_iterations = 3;
    const size_t size = centers.stride();
    Centers sample(std::min(n_samples, centers.count()), centers.n_columns());
    Centers axes(n_axes, centers.n_columns());
    for (size_t i = 0; i < sample.count(); ++i) {
        std::copy_n(centers[i * centers.count() / sample.count()], size, sample[i]);
        add_scaled(sample[i], transform.view().origin, -1, size);
        normalize_row(sample[i], size);
        add_scaled(axes[i % n_axes], sample[i], 1, size);
    }
    for (int iteration = 0; iteration < n_iterations; ++iteration) {
        Centers next(n_axes, centers.n_columns());
        for (size_t i = 0; i < sample.count(); ++i) {
            for (size_t j = 0; j < n_axes; ++j)
                add_scaled(next[j], sample[i], compute_dot_product(sample[i], axes[j], size), size);
        }
        axes = std::move(next);
        orthonormalize(axes);
    }
    return axes;
}

}  // namespace fastkm
