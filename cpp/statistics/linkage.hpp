// Agglomerative clustering from condensed distances, by the algorithms of Müllner (2011).
#pragma once

#include <cstdint>

#include "runtime/context.hpp"

namespace fastkm {

/// `ward`, `centroid` and `median` square the distances in their update, and take the root.
enum class Linkage : std::uint8_t { single, complete, average, weighted, ward, centroid, median };

/// Merge i joins two clusters into cluster `n_rows + i`. The layout is a row of SciPy's matrix.
struct Merge {
    double first;
    double second;
    double height;
    double size;
};

/// Overwrites `distances`, the upper triangle of the finite distances of `n_rows` rows.
std::vector<Merge> compute_linkage(double* distances, size_t n_rows, Linkage linkage,
                                   const Context& context);

}  // namespace fastkm
