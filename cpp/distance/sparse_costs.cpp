#include "distance/sparse_costs.hpp"

#include <queue>

namespace fastkm {
namespace {

/// Scales values from `CostUnits` to where float32 products cannot overflow and rarely underflow.
constexpr double float_scale = 0x1p-360;

/// Returns `convert(value)` for the centers' values, with shape (columns, stride) and zero padding.
template <class Convert>
auto transpose(const Centers& centers, size_t stride, const ThreadTeam& team, Convert convert) {
    constexpr size_t batch = 32;  // Columns.
    Buffer<decltype(convert(0.0))> result(centers.n_columns() * stride);
    team.limit_threads(2 * static_cast<double>(result.size()))
        .parallel_for(ceil_div(centers.n_columns(), batch), [&](size_t task, size_t /*thread*/) {
            const size_t end = std::min((task + 1) * batch, centers.n_columns());
            std::fill(&result[task * batch * stride], result.data() + (end * stride), 0);
            for (size_t center = 0; center < centers.count(); ++center) {
                const double* values = centers[center];
                for (size_t column = task * batch; column < end; ++column)
                    result[(column * stride) + center] = convert(values[column]);
            }
        });
    return result;
}

/// Returns the few columns, if any, whose squares in a center far exceed the sum of all the others.
/// The choice affects only the filter's speed.
std::vector<ColumnIndex> find_dominant_columns(const CsrRowCosts& costs, size_t center_index) {
    const double* center = costs.centers()[center_index];
    const size_t n_columns = costs.centers().n_columns();
    const double scale = costs.scale();
    constexpr size_t max_count = 16;
    constexpr double min_ratio = 64;
    using Entry = std::pair<double, size_t>;  // A square and its column.
    std::priority_queue<Entry, std::vector<Entry>, std::greater<>> largest;
    double other_sum = 0;
    const auto drop_smallest = [&] {
        other_sum += largest.top().first;
        largest.pop();
    };
    for (size_t column = 0; column < n_columns; ++column) {
        const double square = (center[column] * scale) * (center[column] * scale);
        if (largest.size() == max_count && square <= largest.top().first) {
            other_sum += square;
            if (min_ratio * other_sum > costs.squared_norm(center_index)) return {};
            continue;
        }
        largest.emplace(square, column);
        if (largest.size() > max_count) drop_smallest();
    }
    while (!largest.empty() && (other_sum == 0 || largest.top().first < min_ratio * other_sum))
        drop_smallest();
    std::vector<ColumnIndex> columns;
    for (; !largest.empty(); largest.pop())
        columns.push_back(static_cast<ColumnIndex>(largest.top().second));
    return columns;
}

}  // namespace

void CsrRowCosts::DoubleDouble::add(double term) {
    const double sum = high + term;
    const double rounded_term = sum - high;
    low += (high - (sum - rounded_term)) + (term - rounded_term);
    high = sum;
}

CsrRowCosts::CsrRowCosts(const CsrMatrix& matrix, const Objective& /*objective*/,
                         const Centers& centers, double scale, const Context& context)
    : RowCosts(centers, scale, context.kernels),
      matrix_(matrix),
      squared_norms_(centers.count()),
      exact_norms_(centers.count()),
      stride_(round_up_to(centers.count(), context.kernels.lanes / 2)),
      readers_(context.team, [&matrix] { return SparseRowReader(matrix); }) {
    context.team.limit_threads(2 * static_cast<double>(centers.count() * centers.n_columns()))
        .parallel_for(centers.count(), [&](size_t center, size_t /*thread*/) {
            std::array<double, n_norm_parts> highs{};
            std::array<double, n_norm_parts> lows{};
            kernels_.sum_squares(centers[center], centers.stride(), scale, highs.data(),
                                 lows.data());
            for (size_t i = 0; i < n_norm_parts; ++i) {
                squared_norms_[center].add(highs[i]);
                squared_norms_[center].low += lows[i];
            }
        });
}

double CsrRowCosts::compute_cost(const SparseRow& row, size_t center) const {
    const double* values = centers_[center];
    double row_norm = 0;
    double product = 0;
    for (size_t i = 0; i < row.count; ++i) {
        const double value = row.values[i] * scale_;
        row_norm += value * value;
        product += (values[row.columns[i]] * scale_) * value;
    }
    const double cost = expand_square(row_norm, product, center);
    return cost >= 0 ? cost : sum_differences(row, center);
}

double CsrRowCosts::expand_square(double row_norm, double product, size_t center) const {
    constexpr double max_cancellation = 8;
    const double norms = row_norm + (squared_norms_[center].high + squared_norms_[center].low);
    const double cost = norms - (2 * product);
    return cost * max_cancellation >= norms ? cost : -1;
}

double CsrRowCosts::sum_differences(const SparseRow& row, size_t center) const {
    const double* values = centers_[center];
    double stored = 0;
    // Double-double, because the subtraction cancels when the row is near the center.
    DoubleDouble unstored = squared_norms_[center];
    constexpr size_t lookahead = 16;  // The CPU's own does not span the many additions.
    for (size_t i = 0; i < row.count; ++i) {
        if (i + lookahead < row.count) __builtin_prefetch(values + row.columns[i + lookahead]);
        const double value = values[row.columns[i]];
        const double difference = (row.values[i] - value) * scale_;
        stored += difference * difference;
        unstored.add(-(value * scale_) * (value * scale_));
    }
    return sum_parts(row, center, stored, unstored);
}

double CsrRowCosts::sum_parts(const SparseRow& row, size_t center, double stored,
                              DoubleDouble unstored) const {
    // Each operation on `unstored` has an error of about 2^-106 of the squared norm.
    const double cost = stored + (unstored.high + unstored.low);
    if (cost >= squared_norm(center) * 0x1p-40) return cost;
    return stored + sum_unstored_exactly(row, center);
}

double CsrRowCosts::sum_unstored_exactly(const SparseRow& row, size_t center) const {
    const auto compute_square = [&](size_t column) {
        const double value = centers_[center][column] * scale_;
        return value * value;
    };
    ExactNorm& norm = exact_norms_[center];
    std::call_once(norm.once, [&] {
        for (size_t column = 0; column < centers_.n_columns(); ++column) {
            if (centers_[center][column] != 0) norm.sum.add(compute_square(column));
        }
    });
    ExactSum unstored = norm.sum;
    for (size_t i = 0; i < row.count; ++i) unstored.subtract(compute_square(row.columns[i]));
    return unstored.value();
}

void CsrRowCosts::compute_assigned(const RowBlock& block, const Label* labels, size_t thread,
                                   double* out) {
    for (size_t i = 0; i < block.count; ++i) {
        const size_t center = labels != nullptr ? static_cast<size_t>(labels[i]) : 0;
        out[i] = sum_differences(readers_[thread].read_sequential(block.first + i), center);
    }
}

void CsrRowCosts::compute_at_center(size_t first, const Offset* offsets, size_t count,
                                    size_t center, size_t thread, double* out) {
    SparseRowReader& reader = readers_[thread];
    for (size_t i = 0; i < count; ++i)
        out[i] = sum_differences(reader.read(first + static_cast<size_t>(offsets[i])), center);
}

void CsrRowCosts::prepare_table(const ThreadTeam& team) {
    if (!should_transpose()) return;
    transposed_ =
        transpose(centers_, stride_, team, [this](double value) { return value * scale_; });
}

void CsrRowCosts::compute_table(const RowBlock& block, size_t thread, double* out) {
    const size_t k = centers_.count();
    Buffer<double> workspace(4 * stride_, 0.0);
    double* costs = workspace.data();
    for (size_t i = 0; i < block.count; ++i) {
        const SparseRow row = readers_[thread].read_sequential(block.first + i);
        if (transposed_.size() == 0) {
            for (size_t c = 0; c < k; ++c) costs[c] = compute_cost(row, c);
        } else {
            compute_all_costs(row, costs);
        }
        for (size_t c = 0; c < k; ++c) out[(c * block.count) + i] = costs[c];
    }
}

void CsrRowCosts::compute_all_costs(const SparseRow& row, double* costs) const {
    const size_t k = centers_.count();
    const double row_norm =
        kernels_.compute_reference_products(row, scale_, transposed_.data(), stride_, costs);
    size_t n_cancelled = 0;
    for (size_t c = 0; c < k; ++c) {
        costs[c] = expand_square(row_norm, costs[c], c);
        n_cancelled += costs[c] < 0 ? 1 : 0;
    }
    // The kernel computes about four centers in the time of one scalar sum.
    if (4 * n_cancelled <= k) {
        for (size_t c = 0; c < k && n_cancelled > 0; ++c) {
            if (costs[c] < 0) costs[c] = sum_differences(row, c);
        }
        return;
    }
    double* stored = costs + stride_;
    double* high = stored + stride_;
    double* low = high + stride_;
    for (size_t c = 0; c < k; ++c) {
        high[c] = squared_norms_[c].high;
        low[c] = squared_norms_[c].low;
    }
    kernels_.compute_sparse_costs(row, transposed_.data(), stride_, scale_, stored, high, low);
    for (size_t c = 0; c < k; ++c) {
        if (costs[c] < 0) costs[c] = sum_parts(row, c, stored[c], {high[c], low[c]});
    }
}

SparseFilter::SparseFilter(const CsrRowCosts& costs, const Context& context)
    : costs_(costs),
      kernels_(context.kernels),
      stride_(round_up_to(costs.centers().count(), kernels_.lanes)) {
    if (!costs.should_transpose()) return;
    const Centers& centers = costs.centers();
    const size_t k = centers.count();
    transposed_ = transpose(centers, stride_, context.team, [scale = costs.scale()](double value) {
        return static_cast<float>(value * scale * float_scale);
    });
    dominant_columns_ = find_dominant_columns(costs, 0);
    const size_t n_dominant = dominant_columns_.size();
    dominant_values_.resize(n_dominant * k);
    squared_norms_.resize(k);
    std::vector<double> values(n_dominant);
    for (size_t center = 0; center < k; ++center) {
        context.team.monitor().poll();
        for (size_t i = 0; i < n_dominant; ++i)
            values[i] = dominant_values_[(i * k) + center] = centers[center][dominant_columns_[i]];
        // A row that stores just these values differs from the center only in the other columns.
        squared_norms_[center] =
            costs.compute_cost({dominant_columns_.data(), values.data(), n_dominant}, center);
    }
}

SparseRow SparseFilter::split_row(const SparseRow& row, Estimates& out) const {
    const size_t k = costs_.centers().count();
    const double scale = costs_.scale();
    double* cost = out.cost.data();
    std::fill_n(cost, k, 0.0);
    double* other_values = out.other_values.ensure_size(row.count);
    std::copy_n(row.values, row.count, other_values);
    for (size_t i = 0; i < dominant_columns_.size(); ++i) {
        const size_t index = find_column(row, dominant_columns_[i]);
        const double value = index < row.count ? std::exchange(other_values[index], 0.0) : 0.0;
        const double* center_values = &dominant_values_[i * k];
        for (size_t center = 0; center < k; ++center) {
            const double difference = (value - center_values[center]) * scale;
            cost[center] += difference * difference;
        }
    }
    return {row.columns, other_values, row.count};
}

void SparseFilter::estimate_costs(const SparseRow& row, Estimates& out) const {
    const size_t k = costs_.centers().count();
    double* cost = out.cost.ensure_size(k);
    double* error = out.error.ensure_size(k);
    const auto n_terms = static_cast<double>(row.count + 8);
    const double relative_error = n_terms < 0x1p20 ? n_terms * 0x1.2p-24 : 1e100;
    constexpr double product_unit = 1 / (float_scale * float_scale);
    const double underflow_error = n_terms * 0x1p-100 * product_unit;
    if (transposed_.size() == 0) {
        for (size_t center = 0; center < k; ++center) {
            cost[center] = costs_.compute_cost(row, center);
            error[center] = (relative_error * cost[center]) + underflow_error;
        }
        return;
    }
    float* dot_products = out.dot_products.ensure_size(stride_);
    const bool is_split = !dominant_columns_.empty();
    const double squared_norm =
        product_unit * kernels_.compute_sparse_products(is_split ? split_row(row, out) : row,
                                                        costs_.scale() * float_scale,
                                                        transposed_.data(), stride_, dot_products);
    for (size_t center = 0; center < k; ++center) {
        // 2 |x·c| is at most the sum of the squared norms.
        const double positive_terms =
            (is_split ? cost[center] : 0) + squared_norm + squared_norms_[center];
        cost[center] = positive_terms - (2 * product_unit * dot_products[center]);
        error[center] = (relative_error * positive_terms) + underflow_error;
    }
}

}  // namespace fastkm
