// A set of centers, in the layout that the float64 kernels read.
#pragma once

#include <numeric>

#include "data/dataset.hpp"

namespace fastkm {

/// A row-major matrix of doubles with one center per row, padded with zeros.
class Centers {
public:
    Centers(size_t count, size_t n_columns)
        : n_columns_(n_columns), values_(count * stride(), 0.0), pointers_(count) {
        for (size_t center = 0; center < count; ++center) pointers_[center] = (*this)[center];
    }
    Centers(const Matrix& matrix, const std::vector<size_t>& rows)
        : Centers(rows.size(), matrix.n_columns()) {
        matrix.copy_rows(rows, values_.data(), stride());
    }
    /// Replaces missing values by `data.fill_values`.
    Centers(const Dataset& data, const std::vector<size_t>& rows) : Centers(data.matrix, rows) {
        for (size_t center = 0; center < count(); ++center) {
            double* values = (*this)[center];
            for (size_t i = 0; i < data.fill_values.size(); ++i)
                values[i] = std::isnan(values[i]) ? data.fill_values[i] : values[i];
        }
    }
    /// Copies all rows. With `normalize`, a zero row throws InvalidValueError.
    explicit Centers(const DenseMatrix& matrix, bool normalize = false)
        : Centers(matrix.n_rows(), matrix.n_columns()) {
        for (size_t center = 0; center < count(); ++center) {
            matrix.copy_row(center, (*this)[center]);
            if (normalize && !normalize_row((*this)[center], n_columns_)) throw InvalidValueError();
        }
    }

    [[nodiscard]] size_t count() const { return pointers_.size(); }
    [[nodiscard]] size_t n_columns() const { return n_columns_; }
    [[nodiscard]] size_t stride() const { return pad_to_lanes(n_columns_); }
    double* operator[](size_t center) { return values_.data() + (center * stride()); }
    const double* operator[](size_t center) const { return values_.data() + (center * stride()); }

    [[nodiscard]] Rows rows(size_t first, size_t count) const {
        return {pointers_.data() + first, count, n_columns_, true, false};
    }
    [[nodiscard]] Rows rows() const { return rows(0, count()); }
    /// Returns a copy with `n_extra` zero centers appended.
    [[nodiscard]] Centers copy(size_t n_extra = 0) const {
        Centers result(count() + n_extra, n_columns_);
        std::copy_n(values_.data(), values_.size(), result[0]);
        return result;
    }
    /// Throws InvalidValueError if a value is not finite.
    void check_values(const Kernels& kernels) const { static_cast<void>(compute_ranges(kernels)); }
    [[nodiscard]] ColumnRanges compute_ranges(const Kernels& kernels) const {
        ColumnRanges ranges(n_columns_);
        ranges.extend(rows(), kernels);
        return ranges;
    }
    /// Returns the largest absolute value. Throws InvalidValueError if a value is not finite.
    [[nodiscard]] double compute_magnitude(const Kernels& kernels) const {
        const double magnitude = kernels.find_magnitude((*this)[0], count() * stride());
        if (std::isnan(magnitude)) throw InvalidValueError();
        return magnitude;
    }

private:
    size_t n_columns_;
    Buffer<double> values_;
    std::vector<const void*> pointers_;
};

/// Units that cover the magnitudes of both the rows and the centers.
inline CostUnits compute_shared_units(const Dataset& data, const Centers& centers,
                                      const Kernels& kernels) {
    return {std::max(data.ranges.magnitude(), centers.compute_magnitude(kernels)), data.max_weight};
}

/// Returns 0, 1, ..., count - 1.
inline std::vector<Label> make_label_range(size_t count) {
    std::vector<Label> labels(count);
    std::iota(labels.begin(), labels.end(), 0);
    return labels;
}

}  // namespace fastkm
