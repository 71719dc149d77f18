// A validated matrix with its row weights, and the statistics that scale the exact arithmetic.
#pragma once

#include "data/formats.hpp"
#include "runtime/context.hpp"

namespace fastkm {

/// The power of two, at most 2^1000, that scales `magnitude` to just below 2^exponent.
double compute_scale(int exponent, double magnitude);

/// The extremes of each column, in padded arrays. Merging is order-independent.
struct ColumnRanges {
    explicit ColumnRanges(size_t n_columns);

    /// Throws InvalidValueError if a value is not finite, unless `is_masked`. Then NaN is skipped,
    /// and the caller must test `magnitude` for infinities.
    void extend(const Rows& rows, const Kernels& kernels, bool is_masked = false);
    void merge(const ColumnRanges& other);
    [[nodiscard]] double magnitude(size_t column) const;
    [[nodiscard]] double magnitude() const;
    [[nodiscard]] double max_range() const;

    size_t n_columns;
    std::vector<double> low;
    std::vector<double> high;
    std::vector<double> min_nonzero_magnitude;  ///< Infinite for a column of zeros.
    bool has_missing = false;  ///< In a column with no observed value, `low` exceeds `high`.
};

/// Returns 0 if `weights` is null.
double find_max_weight(const double* weights, size_t n_rows);

/// Row weights, scaled by a power of two to below 1. Without `values`, every weight is 1.
class Weights {
public:
    /// `values` is null, or finite and non-negative. `max_weight` is the maximum over all chunks.
    Weights(const double* values, double max_weight)
        : values_(values), scale_(has_values() ? compute_scale(0, max_weight) : 1) {}

    [[nodiscard]] bool has_values() const { return values_ != nullptr; }
    [[nodiscard]] const double* unscaled() const { return values_; }
    double operator[](size_t row) const { return has_values() ? values_[row] * scale_ : 1.0; }

private:
    const double* values_;
    double scale_;
};

/// The powers of two that multiply differences and weights in a cost, to avoid underflow.
struct CostUnits {
    CostUnits(double magnitude, double max_weight);

    double scale;
    double weight_scale;
};

/// The ranges that determine the fixed-point format and the cost units of an entire data set.
struct DatasetStatistics {
    /// Adds the rows of `other`, which has the same `max_weight`.
    void merge(const DatasetStatistics& other);
    /// Whether any row has a missing value, even one of weight zero.
    [[nodiscard]] bool has_missing() const { return ranges.has_missing; }

    size_t n_rows;
    bool is_double;
    ColumnRanges ranges;         ///< Of the rows with a positive weight.
    double max_weight;           ///< 0 if there are no weights.
    double min_positive_weight;  ///< After scaling.
    CostUnits units{ranges.magnitude(), max_weight};
};

/// Reads and validates every row. Throws InvalidValueError.
DatasetStatistics compute_statistics(const Matrix& matrix, const double* weights, double max_weight,
                                     const Context& context);

/// Validates every row, and returns the largest absolute value. Throws InvalidValueError.
double compute_magnitude(const Matrix& matrix, const Context& context);

struct Dataset : DatasetStatistics {
    /// An entire data set, whose statistics it computes.
    Dataset(const Matrix& matrix, const double* weights, const Context& context);
    /// One chunk of the data set that `statistics` describes.
    Dataset(const Matrix& matrix, const double* weights, DatasetStatistics statistics);

    const Matrix& matrix;
    Weights weights;
    /// If `has_missing`, an estimate of each column's mean. It completes a row that seeds a center.
    std::vector<double> fill_values;
};

}  // namespace fastkm
