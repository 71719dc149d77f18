// Centers in the form that `Kernels::compute_panel_distances` reads.
#pragma once

#include "distance/centers.hpp"

namespace fastkm {

/// Scaled and transposed centers. Scaling by a power of two before the subtraction instead of after
/// it changes no squared difference, so the distances are reference values.
class TransposedCenters {
public:
    TransposedCenters(const Centers& centers, double scale)
        : n_columns_(centers.n_columns()),
          values_(round_up_to(centers.count(), center_panel_size) * n_columns_, 0.0) {
        for (size_t c = 0; c < centers.count(); ++c) {
            const size_t lane = c % center_panel_size;
            double* panel = &values_[(c - lane) * n_columns_];
            for (size_t column = 0; column < n_columns_; ++column) {
                // NOLINTNEXTLINE(clang-analyzer-security.ArrayBound): `values_` has whole panels
                panel[(column * center_panel_size) + lane] = centers[c][column] * scale;
            }
        }
    }

    /// Writes a distance block with one line for each of the contiguous `scaled_rows`, and one lane
    /// for each of `count` centers from `first`, which is a multiple of `center_panel_size`.
    void compute_block(const double* scaled_rows, size_t first, size_t count, bool is_squared,
                       double* distances, const Kernels& kernels) const {
        for (size_t c = 0; c < count; c += center_panel_size) {
            kernels.compute_panel_distances(scaled_rows, &values_[(first + c) * n_columns_],
                                            n_columns_, is_squared, distances + c);
        }
    }

private:
    size_t n_columns_;
    Buffer<double> values_;
};

}  // namespace fastkm
