// Rows in the form that `Kernels::compute_product_block` reads.
#pragma once

#include "data/row_reader.hpp"

namespace fastkm {

/// Scaled rows minus an origin. One near the rows keeps |x|² + |y|² - 2 x·y from cancelling.
class CenteredRows {
public:
    /// Pads to whole distance blocks with rows at the origin. Only x rows are `is_packed`.
    void load(const Rows& rows, double scale, const double* origin, bool is_packed,
              const Kernels& kernels) {
        constexpr size_t size = distance_block_size;
        n_columns_ = rows.n_columns;
        const size_t capacity = round_up_to(rows.count, size);
        const size_t block_values = size * n_columns_;
        values_.ensure_size((capacity * n_columns_) + max_lanes);
        squared_norms_.assign(capacity, 0);
        for (size_t first = 0; first < capacity; first += size) {
            const size_t count = std::min(size, rows.count - first);
            double* block = &values_[first * n_columns_];
            double* out = is_packed ? unpacked_.ensure_size(block_values + max_lanes) : block;
            kernels.center_rows(slice_rows(rows, first, count), scale, origin, out,
                                &squared_norms_[first]);
            std::fill(out + (count * n_columns_), out + block_values, 0.0);
            if (is_packed) kernels.pack_rows(out, n_columns_, block);
        }
    }

    [[nodiscard]] const double* values(size_t first) const { return &values_[first * n_columns_]; }
    [[nodiscard]] const double* squared_norms(size_t first) const { return &squared_norms_[first]; }

private:
    size_t n_columns_ = 0;
    Buffer<double> values_;
    Buffer<double> unpacked_;
    std::vector<double> squared_norms_;
};

}  // namespace fastkm
