#include "data/dataset.hpp"

namespace fastkm {
namespace {

/// The extremes of a column's nonzero values, in one cache line.
struct NonzeroRange {
    void merge(const NonzeroRange& other) {
        low = std::min(low, other.low);
        high = std::max(high, other.high);
        min_magnitude = std::min(min_magnitude, other.min_magnitude);
        count += other.count;
    }

    double low = HUGE_VAL;
    double high = -HUGE_VAL;
    double min_magnitude = HUGE_VAL;
    size_t count = 0;
};

/// Equals the ranges of the same rows in dense format.
ColumnRanges compute_ranges(const CsrMatrix& matrix, Weights weights, const Context& context) {
    const size_t n_columns = matrix.n_columns();
    // The threads' ranges take at most 4 bytes for each stored element.
    const size_t max_threads = matrix.n_stored() * 4 / (n_columns * sizeof(NonzeroRange));
    const ThreadTeam team =
        ThreadTeam(std::clamp<size_t>(max_threads, 1, context.team.size()), context.team.monitor())
            .limit_threads(4 * matrix.cycles_per_pass(0));
    PerThread<Buffer<NonzeroRange>> parts(team,
                                          [&] { return Buffer<NonzeroRange>(n_columns, {}); });
    std::atomic<size_t> n_included = 0;
    for_each_block(matrix, team, [&](const RowBlock& block, size_t thread) {
        NonzeroRange* part = parts[thread].data();
        SparseRowReader reader(matrix);
        size_t n_block_included = 0;
        for (size_t index = block.first; index < block.first + block.count; ++index) {
            const SparseRow row = reader.read_sequential(index);
            const bool is_included = weights[index] > 0;
            n_block_included += is_included ? 1 : 0;
            for (size_t i = 0; i < row.count; ++i) {
                const double value = row.values[i];
                if (!(std::abs(value) <= max_magnitude)) throw InvalidValueError();
                if (value != 0 && is_included)
                    part[row.columns[i]].merge({value, value, std::abs(value), 1});
            }
        }
        n_included += n_block_included;
    });

    constexpr size_t batch = 4096;  // Columns.
    ColumnRanges ranges(n_columns);
    team.parallel_for(ceil_div(n_columns, batch), [&](size_t task, size_t /*thread*/) {
        for (size_t i = task * batch; i < std::min((task + 1) * batch, n_columns); ++i) {
            NonzeroRange range;
            parts.for_each([&](const Buffer<NonzeroRange>& part) { range.merge(part[i]); });
            if (range.count < n_included || range.count == 0) range.merge({0, 0, HUGE_VAL, 0});
            ranges.low[i] = range.low;
            ranges.high[i] = range.high;
            ranges.min_nonzero_magnitude[i] = range.min_magnitude;
        }
    });
    return ranges;
}

ColumnRanges compute_ranges(const DenseMatrix& matrix, Weights weights, const Context& context) {
    struct Worker {
        RowReader reader;
        ColumnRanges included;
        ColumnRanges excluded;  // Rows with zero weight are only validated.
    };
    ColumnRanges ranges(matrix.n_columns());
    const ThreadTeam team = context.team.limit_threads(matrix.cycles_per_pass(0));
    PerThread<Worker> workers(
        team, [&] { return Worker{RowReader(matrix, context.kernels), ranges, ranges}; });
    for_each_block(matrix, team, [&](const RowBlock& block, size_t thread) {
        Worker& worker = workers[thread];
        const auto extend = [&](ColumnRanges& target, const Offset* offsets, size_t count) {
            // The kernel loads and stores the ranges once for every 8 rows.
            worker.reader.read_batches<8>(
                block.first, offsets, count, [&](const Rows& rows, size_t /*begin*/) {
                    target.extend(rows, context.kernels, matrix.is_masked());
                });
        };
        if (!weights.has_values()) {
            extend(worker.included, all_offsets.data(), block.count);
            return;
        }
        for (const bool is_included : {true, false}) {
            std::array<Offset, max_block_rows> offsets;
            size_t count = 0;
            for (size_t i = 0; i < block.count; ++i) {
                offsets[count] = static_cast<Offset>(i);
                count += (weights[block.first + i] > 0) == is_included ? 1 : 0;
            }
            extend(is_included ? worker.included : worker.excluded, offsets.data(), count);
        }
    });
    workers.for_each([&](const Worker& worker) {
        if (std::max(worker.included.magnitude(), worker.excluded.magnitude()) > max_magnitude)
            throw InvalidValueError();
        ranges.merge(worker.included);
        ranges.has_missing = ranges.has_missing || worker.excluded.has_missing;
    });
    return ranges;
}

double find_magnitude(const DenseMatrix& matrix, const Context& context) {
    return compute_ranges(matrix, Weights(nullptr, 0), context).magnitude();
}

/// Reads no column indices, and does no work for the columns that store nothing.
double find_magnitude(const CsrMatrix& matrix, const Context& context) {
    const ThreadTeam team = context.team.limit_threads(matrix.cycles_per_pass(0));
    std::vector<double> magnitudes(matrix.n_blocks());
    for_each_block(matrix, team, [&](const RowBlock& block, size_t /*thread*/) {
        SparseRowReader reader(matrix);
        double largest = 0;
        for (size_t i = 0; i < block.count; ++i) {
            const SparseRow row = reader.read_values(block.first + i);
            const double magnitude = context.kernels.find_magnitude(row.values, row.count);
            if (!(magnitude <= max_magnitude)) throw InvalidValueError();
            largest = std::max(largest, magnitude);
        }
        magnitudes[block.index] = largest;
    });
    return magnitudes.empty() ? 0 : *std::max_element(magnitudes.begin(), magnitudes.end());
}

/// The weighted means of evenly spaced rows of positive weight. A column that those rows lack gets
/// the midpoint of its range.
std::vector<double> estimate_column_means(const Dataset& data) {
    constexpr size_t sample_size = 256;  // It affects the result.
    const size_t n_rows = data.matrix.n_rows();
    const size_t n_columns = data.matrix.n_columns();
    size_t n_positive = 0;
    for (size_t row = 0; row < n_rows; ++row) n_positive += data.weights[row] > 0 ? 1 : 0;
    const size_t step = ceil_div(n_positive, sample_size);
    std::vector<double> values(n_columns);
    std::vector<double> means(n_columns);
    std::vector<double> totals(n_columns);
    for (size_t row = 0, n_skipped = step - 1; row < n_rows; ++row) {
        const double weight = data.weights[row];
        if (weight == 0 || ++n_skipped < step) continue;
        n_skipped = 0;
        data.matrix.copy_rows({row}, values.data(), 0);
        for (size_t i = 0; i < n_columns; ++i) {
            const bool is_observed = !std::isnan(values[i]);
            totals[i] += is_observed ? weight : 0;
            means[i] += is_observed ? weight * values[i] : 0;
        }
    }
    for (size_t i = 0; i < n_columns; ++i) {
        const double low = data.ranges.low[i];
        const double high = data.ranges.high[i];
        means[i] = totals[i] > 0 ? std::clamp(means[i] / totals[i], low, high) : (low + high) / 2;
    }
    return means;
}

}  // namespace

double compute_magnitude(const Matrix& matrix, const Context& context) {
    return dispatch_format(matrix,
                           [&](const auto& typed) { return find_magnitude(typed, context); });
}

double find_max_weight(const double* weights, size_t n_rows) {
    return weights != nullptr ? *std::max_element(weights, weights + n_rows) : 0;
}

double compute_scale(int exponent, double magnitude) {
    int current_exponent = 0;
    std::frexp(magnitude, &current_exponent);
    return std::ldexp(1.0, std::min(exponent - current_exponent, 1000));
}

ColumnRanges::ColumnRanges(size_t n_columns)
    : n_columns(n_columns),
      low(pad_to_lanes(n_columns), HUGE_VAL),
      high(low.size(), -HUGE_VAL),
      min_nonzero_magnitude(low.size(), HUGE_VAL) {}

void ColumnRanges::extend(const Rows& rows, const Kernels& kernels, bool is_masked) {
    if (kernels.extend_ranges(rows, {low.data(), high.data(), min_nonzero_magnitude.data()}))
        return;
    if (!is_masked) throw InvalidValueError();
    has_missing = true;
}

void ColumnRanges::merge(const ColumnRanges& other) {
    has_missing = has_missing || other.has_missing;
    for (size_t i = 0; i < n_columns; ++i) {
        low[i] = std::min(low[i], other.low[i]);
        high[i] = std::max(high[i], other.high[i]);
        min_nonzero_magnitude[i] =
            std::min(min_nonzero_magnitude[i], other.min_nonzero_magnitude[i]);
    }
}

double ColumnRanges::magnitude(size_t column) const { return std::max(-low[column], high[column]); }

double ColumnRanges::magnitude() const {
    double largest = 0;
    for (size_t i = 0; i < n_columns; ++i) largest = std::max(largest, magnitude(i));
    return largest;
}

double ColumnRanges::max_range() const {
    double largest = 0;
    for (size_t i = 0; i < n_columns; ++i) largest = std::max(largest, high[i] - low[i]);
    return largest;
}

// Squares reach about 2^800: their sums cannot overflow, and most of the range lies below.
CostUnits::CostUnits(double magnitude, double max_weight)
    : scale(compute_scale(400, magnitude)),
      weight_scale(max_weight > 0 ? compute_scale(0, max_weight) : 1) {}

void DatasetStatistics::merge(const DatasetStatistics& other) {
    n_rows += other.n_rows;
    is_double = is_double || other.is_double;
    ranges.merge(other.ranges);
    min_positive_weight = std::min(min_positive_weight, other.min_positive_weight);
    units = CostUnits(ranges.magnitude(), max_weight);
}

DatasetStatistics compute_statistics(const Matrix& matrix, const double* weights, double max_weight,
                                     const Context& context) {
    const Weights scaled(weights, max_weight);
    double min_weight = 1;
    for (size_t row = 0; row < matrix.n_rows() && scaled.has_values(); ++row)
        min_weight = std::min(min_weight, scaled[row] > 0 ? scaled[row] : 1.0);
    ColumnRanges ranges = dispatch_format(
        matrix, [&](const auto& typed) { return compute_ranges(typed, scaled, context); });
    return {matrix.n_rows(), matrix.is_double(), std::move(ranges), max_weight, min_weight};
}

Dataset::Dataset(const Matrix& matrix, const double* weights, DatasetStatistics statistics)
    : DatasetStatistics(std::move(statistics)), matrix(matrix), weights(weights, max_weight) {
    if (!has_missing()) return;
    for (size_t i = 0; i < ranges.n_columns; ++i) {
        if (ranges.low[i] > ranges.high[i]) ranges.low[i] = ranges.high[i] = 0;
    }
    fill_values = estimate_column_means(*this);
}

Dataset::Dataset(const Matrix& matrix, const double* weights, const Context& context)
    : Dataset(
          matrix, weights,
          compute_statistics(matrix, weights, find_max_weight(weights, matrix.n_rows()), context)) {
}

}  // namespace fastkm
