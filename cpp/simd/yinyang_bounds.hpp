// Updates and tests Yinyang bounds (Ding et al. 2015), one vector of rows at a time.
#pragma once

#include "simd/loops.hpp"

namespace fastkm {
namespace {

/// Appends rows to a `RowList`, one vector at a time and without branches.
class RowListBuilder {
public:
    FASTKM_INLINE explicit RowListBuilder(RowList& row_list) : row_list_(row_list) {}

    FASTKM_INLINE void add(size_t first_row, LaneMask mask) {
        const auto start = static_cast<Offset>(first_row);
        count_ += compress_store(row_list_.rows + count_, lane_indices() + start, mask);
        row_list_.vector_starts[n_vectors_] = start;
        row_list_.vector_masks[n_vectors_] = mask;
        n_vectors_ += mask != 0 ? 1 : 0;
    }

    FASTKM_INLINE void finish() {
        row_list_.count = count_;
        row_list_.n_vectors = n_vectors_;
        if (count_ > 0) pad_list(row_list_.rows, count_);
    }

private:
    RowList& row_list_;
    size_t count_ = 0;
    size_t n_vectors_ = 0;
};

/// Calls `visit(first_row, mask, n_listed_before)` for each vector that has a listed row.
template <class Visit>
FASTKM_INLINE void for_each_vector(const RowList& row_list, Visit visit) {
    const size_t n_vectors = row_list.n_vectors;
    size_t n_before = 0;
    for (size_t i = 0; i < n_vectors; ++i) {
        const LaneMask mask = row_list.vector_masks[i];
        visit(static_cast<size_t>(row_list.vector_starts[i]), mask, n_before);
        n_before += static_cast<size_t>(__builtin_popcount(mask));
    }
}

FASTKM_INLINE LaneMask mask_overlaps(const float* lower, const float* upper, size_t first_row) {
    return ~mask_greater(load<Floats>(lower + first_row), load<Floats>(upper + first_row));
}

/// Lists the rows of `subset` whose lower bound does not exceed their upper bound.
FASTKM_INLINE void list_overlaps(const float* lower, const float* upper, const RowList& subset,
                                 RowList& row_list) {
    RowListBuilder builder(row_list);
    for_each_vector(subset, [&](size_t row, LaneMask mask, size_t /*n_before*/) {
        builder.add(row, mask_overlaps(lower, upper, row) & mask);
    });
    builder.finish();
}

FASTKM_KERNEL void loosen_bounds(const PanelsView& panels, const BoundsView& bounds_ref,
                                 bool is_first_pass, YinyangWorkspace& workspace) {
    const BoundsView bounds = bounds_ref;
    float* min_lower = workspace.min_lower;
    float* __restrict upper = bounds.upper;
    if (is_first_pass) {
        for (size_t row = 0; row < bounds.stride; ++row) upper[row] = infinity;
        __builtin_memset(bounds.lower, 0, panels.n_groups * bounds.stride * sizeof(float));
    } else {
        const float* __restrict center_drift = panels.center_drift;
        for (size_t row = 0; row < bounds.count; ++row)
            upper[row] = (upper[row] * round_up_factor) + center_drift[bounds.labels[row]];
        for (size_t group = 0; group < panels.n_groups; ++group) {
            float* lower = bounds.lower + (group * bounds.stride);
            const Floats negative_drift = splat(-panels.group_drift[group]);
            for (size_t row = 0; row < bounds.count; row += lanes) {
                const Floats bound = multiply_add(load<Floats>(lower + row),
                                                  splat(round_down_factor), negative_drift);
                store(lower + row, bound);
                store(min_lower + row,
                      group == 0 ? bound : min(bound, load<Floats>(min_lower + row)));
            }
        }
    }
    RowListBuilder builder(workspace.active);
    for_each_batch<lanes>(bounds.count, [&](size_t row, size_t n_rows) {
        builder.add(row, mask_overlaps(min_lower, upper, row) & mask_first_lanes(n_rows));
    });
    builder.finish();
}

}  // namespace
}  // namespace fastkm
