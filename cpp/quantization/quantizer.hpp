// Scalar quantization at one precision, with its error bounds and its cost model.
#pragma once

#include "quantization/affine_transform.hpp"

namespace fastkm {

constexpr float float_infinity = std::numeric_limits<float>::infinity();

/// A precision, with its kernels and its sizes for a given number of columns.
class Quantizer {
public:
    /// Uses the next higher precision if the CPU or `n_columns` does not support `precision`.
    Quantizer(Precision precision, size_t n_columns, const Kernels& kernels)
        : precision_(precision), n_columns_(n_columns), kernels_(&kernels) {
        while (!is_supported())
            precision_ = static_cast<Precision>(static_cast<int>(precision_) + 1);
    }

    [[nodiscard]] Precision precision() const { return precision_; }
    [[nodiscard]] const FilterKernels& filters() const {
        return kernels_->filters[static_cast<size_t>(precision_)];
    }
    [[nodiscard]] size_t n_columns() const { return n_columns_; }
    [[nodiscard]] size_t codes_per_word() const { return filters().codes_per_word; }
    [[nodiscard]] bool is_segmented() const { return filters().segment_words > 0; }
    [[nodiscard]] size_t n_words() const { return count_words(n_columns_); }
    /// Segmented rows are padded so that their vectors do not straddle cache lines.
    [[nodiscard]] size_t stride() const {
        return round_up_to(count_words(pad_to_lanes(n_columns_)),
                           is_segmented() ? kernels_->lanes : 1);
    }
    [[nodiscard]] size_t tile_size() const {
        return (n_words() + filters().tile_metadata_lines) * kernels_->lanes;
    }

    [[nodiscard]] bool has_next_precision() const { return precision_ < Precision::float32_l2; }
    /// int16 fails where the norms are large relative to the distances. So does float32_dot.
    [[nodiscard]] Quantizer next_precision() const {
        if (!has_next_precision()) return *this;
        const auto next = precision_ == Precision::int8 ? Precision::int16 : Precision::float32_l2;
        return {next, n_columns_, *kernels_};
    }
    /// Estimates the extra cycles of `next_precision` to load rows and filter (row, center) pairs.
    [[nodiscard]] double estimate_saved_cycles(size_t n_rows, size_t n_pairs) const {
        constexpr size_t n_fma_units = 2;  // Vector multiply-adds per cycle.
        constexpr double word_load_cycles = 0.5;
        const auto words = static_cast<double>(n_words());
        const double pair_words = precision_ == Precision::int16 ? 2 * words : words;
        const double per_pair = pair_words / static_cast<double>(n_fma_units * kernels_->lanes);
        const double per_row = precision_ == Precision::float32_dot ? 0 : words * word_load_cycles;
        return (static_cast<double>(n_pairs) * per_pair) + (static_cast<double>(n_rows) * per_row);
    }

private:
    /// Includes the header of each segment.
    [[nodiscard]] size_t count_words(size_t n_codes) const {
        const size_t code_words = ceil_div(n_codes, codes_per_word());
        return code_words + (is_segmented() ? ceil_div(code_words, filters().segment_words) : 0);
    }
    [[nodiscard]] bool is_supported() const {
        constexpr size_t max_integer_columns = 32'768;  // Above this, an int8 sum could overflow.
        constexpr size_t max_dot_columns = 2'048;       // Above this, the error bound is too loose.
        if (precision_ == Precision::float32_dot) return n_columns_ <= max_dot_columns;
        return !has_next_precision() || (codes_per_word() > 0 && n_columns_ <= max_integer_columns);
    }

    Precision precision_;
    size_t n_columns_;
    const Kernels* kernels_;
};

struct QuantizedRowBuffer {
    /// May discard the contents.
    QuantizedRows ensure_size(size_t count, const Quantizer& quantizer) {
        const size_t stride = quantizer.stride();
        return {words.ensure_size(count * stride), metadata.ensure_size(count), stride};
    }

    Buffer<Word> words;
    Buffer<CodeMetadata> metadata;
};

inline QuantizedRows skip_rows(const QuantizedRows& rows, size_t count) {
    return {rows.words + (count * rows.stride), rows.metadata + count, rows.stride};
}

class QuantizedCenters {
public:
    QuantizedCenters(size_t count, const Quantizer& quantizer, const AffineTransform& transform)
        : count_(count),
          quantizer_(quantizer),
          transform_(transform.view()),
          rows_(buffer_.ensure_size(count, quantizer)) {}

    /// Quantizes `centers` from `index` on. Threads may set different indices concurrently.
    void set(size_t index, const Rows& centers) {
        quantizer_.filters().quantize_rows(centers, nullptr, transform_, true, rows_from(index));
    }
    /// Stores a center that is nearest to no row.
    void set_sentinel(size_t index) {
        const std::vector<double> row(quantizer_.n_columns(), HUGE_VAL);
        const void* pointer = row.data();
        set(index, {&pointer, 1, row.size(), true, false});
    }
    [[nodiscard]] QuantizedRows rows_from(size_t index) const { return skip_rows(rows_, index); }
    [[nodiscard]] QuantizedCentersView view() const {
        return {rows_.words,
                rows_.metadata,
                count_,
                quantizer_.n_words(),
                rows_.stride,
                compute_error_coefficients(),
                compute_per_center_coefficients()};
    }

private:
    // The coefficients are derived in docs/internals/exactness.md.
    static constexpr float unit = 0x1p-24F;

    /// Where the derivation does not hold, the error is infinite.
    [[nodiscard]] ErrorCoefficients make_coefficients(float relative_error,
                                                      float center_error) const {
        constexpr float index_error = 2 * panel_size * unit;  // A score's low bits hold its lane.
        const float total = relative_error + index_error + center_error;
        if (!(total < 0.125F)) return {1, float_infinity, 1, 1, 1};
        // The norm factor is never 0, so that an infinite norm gives an infinite error.
        const bool is_dot = quantizer_.precision() < Precision::float32_l2;
        const float norm_factor = is_dot ? relative_error + index_error : 0x1p-60F;
        return {norm_factor, 0x1p-80F, center_error, 1 - total, 1 + (1.25F * total)};
    }

    [[nodiscard]] ErrorCoefficients compute_error_coefficients() const {
        const Precision precision = quantizer_.precision();
        const auto n_columns = static_cast<float>(quantizer_.n_columns());
        if (precision == Precision::float32_dot)
            return make_coefficients(((6.5F * n_columns) + 128) * unit, 0);
        if (precision >= Precision::float32_l2) {
            const float factor = precision == Precision::float32_l1 ? 2 : 1;
            return make_coefficients(((1.2F * n_columns) + 32) * factor * unit, 4 * unit);
        }
        float center_error = 0;
        for (size_t i = 0; i < count_; ++i) {
            const float error = rows_.metadata[i].quantization_error;
            if (error < 0x1p-50F) continue;  // `absolute_error` covers centers this near 0.
            const float min_norm = std::sqrt(rows_.metadata[i].squared_norm) - error;
            center_error = std::max(center_error, 1.01F * error / std::max(min_norm, 0.0F));
        }
        return make_coefficients(48 * unit, center_error);
    }

    [[nodiscard]] PerCenterCoefficients compute_per_center_coefficients() const {
        if (!quantizer_.is_segmented()) return {};
        float max_norm = 0;  // Both are in units of the center's scale.
        float max_error = 0;
        for (size_t i = 0; i < count_; ++i) {
            const CodeMetadata& center = rows_.metadata[i];
            max_norm = std::max(max_norm, std::sqrt(center.squared_norm) / center.scale);
            max_error = std::max(max_error, center.quantization_error / center.scale);
        }
        const auto n_columns = static_cast<float>(quantizer_.n_columns());
        return {2.02F * max_norm, 2.02F * max_error,
                make_coefficients((n_columns + 256) * unit, 0)};
    }

    size_t count_;
    Quantizer quantizer_;
    AffineTransformView transform_;
    QuantizedRowBuffer buffer_;
    QuantizedRows rows_;
};

/// Compares the cycles spent on re-ranking with those that a low precision saves.
class PrecisionCostModel {
public:
    explicit PrecisionCostModel(const DenseMatrix& matrix)
        : n_columns_(static_cast<double>(matrix.n_columns())),
          row_load_cycles_(n_columns_ * static_cast<double>(matrix.bytes_fetched_per_element()) /
                           bytes_per_cycle),
          quantization_cycles_(static_cast<double>(matrix.n_rows()) *
                               (quantize_row_cycles + (n_columns_ * quantize_column_cycles) +
                                (row_load_cycles_ / sequential_speedup))) {}

    [[nodiscard]] double estimate_rerank_cycles(size_t n_rows, size_t n_distances) const {
        return (static_cast<double>(n_rows) * row_load_cycles_) +
               (static_cast<double>(n_distances) *
                (distance_cycles + (n_columns_ * column_cycles)));
    }
    /// Adds a pass to `excess_cycles`, and tests whether that exceeds quantizing all rows again.
    bool should_increase_precision(double& excess_cycles, double rerank_cycles,
                                   double saved_cycles) const {
        excess_cycles = std::max(excess_cycles + rerank_cycles - saved_cycles, 0.0);
        if (excess_cycles <= quantization_cycles_) return false;
        excess_cycles = 0;
        return true;
    }

private:
    static constexpr double bytes_per_cycle = 4;     ///< The memory bandwidth for scattered rows.
    static constexpr double sequential_speedup = 4;  ///< Relative to scattered rows.
    static constexpr double quantize_row_cycles = 10;
    static constexpr double quantize_column_cycles = 0.5;
    static constexpr double distance_cycles = 20;  ///< The overhead of a reference distance.
    static constexpr double column_cycles = 0.25;  ///< For each column of a reference distance.

    double n_columns_;
    double row_load_cycles_;
    double quantization_cycles_;
};

}  // namespace fastkm
