#include "solvers/integer_rows.hpp"

namespace fastkm {

IntegerGrid::IntegerGrid(const Dataset& data)
    : ranges_(data.ranges), origin_(ranges_.low.size()), fill_values_(data.fill_values) {
    const ColumnRanges& ranges = data.ranges;
    const double unit = compute_scale(0, ranges.max_range());  // Squares must not underflow.
    double squared_radius = 0;
    for (size_t j = 0; j < ranges.n_columns; ++j) {
        origin_[j] = (ranges.low[j] + ranges.high[j]) / 2;
        const double radius = std::max(ranges.high[j] - origin_[j], origin_[j] - ranges.low[j]);
        squared_radius += (radius * unit) * (radius * unit);
    }
    // Each rounding of a row or a mean adds up to half a step in every column.
    const double max_radius = max_integer_norm - (2 * static_cast<double>(ranges.n_columns));
    scale_ = max_radius / std::max(std::sqrt(squared_radius), 0.25) * unit;
    for (size_t j = 0; j < fill_values_.size(); ++j) {
        const double value = std::clamp(fill_values_[j], ranges.low[j], ranges.high[j]);
        fill_values_[j] = std::round((value - origin_[j]) * scale_);
    }
}

void IntegerGrid::decode(Centers& centers) const {
    for (size_t c = 0; c < centers.count(); ++c) {
        for (size_t j = 0; j < ranges_.n_columns; ++j) {
            double& value = centers[c][j];
            value = std::clamp(origin_[j] + (value / scale_), ranges_.low[j], ranges_.high[j]);
        }
    }
}

IntegerRows::IntegerRows(const Matrix& matrix, const double* weights, const IntegerGrid& grid,
                         const Context& context)
    : count_(matrix.n_rows()),
      n_columns_(matrix.n_columns()),
      fill_values_(grid.fill_values()),
      mask_offset_(fill_values_.empty() ? 0 : pad_to_lanes(n_columns_)),
      stride_(mask_offset_ + round_up_to(n_columns_, integer_row_alignment)),
      kernels_(context.kernels),
      team_(context.team.limit_threads(static_cast<double>(count_ * stride_))),
      values_(count_ * stride_),
      squared_norms_(n_tiles() * integer_tile_rows),
      total_weight_(static_cast<double>(count_)) {
    const auto store_rows = [&](const Rows& rows, size_t first) {
        kernels_.round_rows(rows, grid.origin(), grid.scale(), &values_[first * stride_], stride_);
        if (mask_offset_ > 0) mask_missing(rows, &values_[first * stride_]);
    };
    for_each_block(matrix, team_, [&](const RowBlock& block, size_t /*thread*/) {
        if (matrix.is_sparse()) {
            std::vector<size_t> rows(block.count);
            std::iota(rows.begin(), rows.end(), block.first);
            store_rows(Centers(matrix, rows).rows(), block.first);
            return;
        }
        RowReader reader(static_cast<const DenseMatrix&>(matrix), kernels_);
        reader.read_batches(
            block, [&](const Rows& rows, size_t begin) { store_rows(rows, block.first + begin); });
    });
    if (weights != nullptr) set_weights(weights);
    pack_tiles();
}

void IntegerRows::mask_missing(const Rows& rows, std::int16_t* out) const {
    for (size_t i = 0; i < rows.count; ++i, out += stride_) {
        for_each_element(rows, i, [&](size_t column, double value) {
            const auto mask = static_cast<std::int16_t>(std::isnan(value) ? -1 : 0);
            out[column] = static_cast<std::int16_t>(out[column] & ~mask);
            out[mask_offset_ + column] = mask;
        });
    }
}

void IntegerRows::copy_row(size_t row, bool fills_missing, double* out) const {
    const std::int16_t* values = &values_[row * stride_];
    std::copy_n(values, n_columns_, out);
    for (size_t j = 0; j < fill_values_.size(); ++j) {
        if (values[mask_offset_ + j] != 0) out[j] = fills_missing ? fill_values_[j] : NAN;
    }
}

void IntegerRows::set_weights(const double* weights) {
    constexpr int total_bits = 37;  // A value has 14 bits, so weighted sums are exact.
    const Weights scaled(weights, find_max_weight(weights, count_));
    double total = 0;
    for (size_t row = 0; row < count_; ++row) total += scaled[row];
    const double scale = compute_scale(total_bits, total);
    weights_.resize(count_);
    for (size_t row = 0; row < count_; ++row) weights_[row] = std::ceil(scaled[row] * scale);
    total_weight_ = std::accumulate(weights_.begin(), weights_.end(), 0.0);
}

IntegerRowsView IntegerRows::view() const {
    return {values_.data(),
            tiles_.data(),
            squared_norms_.data(),
            weights_.empty() ? nullptr : weights_.data(),
            count_,
            n_columns_,
            stride_,
            ceil_div(mask_offset_ + n_columns_, 2),
            mask_offset_};
}

void IntegerRows::pack_tiles() {
    tiles_.ensure_size(n_tiles() * view().n_words * integer_tile_rows);
    for_each_tile_range(n_tiles(), team_, [&](size_t begin, size_t end) {
        kernels_.pack_integer_tiles(view(), begin, end, tiles_.data(), squared_norms_.data());
    });
}

void IntegerRows::sort_by_label(Label* labels, size_t n_labels) {
    std::vector<size_t> next(n_labels);
    for (size_t row = 0; row < count_; ++row) next[static_cast<size_t>(labels[row])] += 1;
    std::exclusive_scan(next.begin(), next.end(), next.begin(), size_t{0});
    tiles_ = {};
    Buffer<std::int16_t> values(values_.size());
    std::vector<double> weights(weights_.size());
    for (size_t row = 0; row < count_; ++row) {
        const size_t target = next[static_cast<size_t>(labels[row])]++;
        for (size_t j = 0; j < stride_; j += integer_row_alignment) {
            std::memcpy(&values[(target * stride_) + j], &values_[(row * stride_) + j],
                        integer_row_alignment * sizeof(std::int16_t));
        }
        if (!weights.empty()) weights[target] = weights_[row];
    }
    values_ = std::move(values);
    weights_ = std::move(weights);
    for (size_t label = 0; label < n_labels; ++label)
        std::fill(labels + (label > 0 ? next[label - 1] : 0), labels + next[label], label);
    pack_tiles();
}

}  // namespace fastkm
