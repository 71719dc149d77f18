#include "update/column_medians.hpp"

#include "data/row_reader.hpp"

namespace fastkm {
namespace {

constexpr size_t batch_rows = 256;
/// About 1 in 400 medians is outside such a bracket, and its column is read again.
constexpr double bracket_deviations = 3;

/// Takes (value, weight) pairs. If the weight splits evenly between two values, it returns their
/// mean, as the median of repeated rows would.
double compute_weighted_median(std::vector<std::pair<double, double>>& pairs) {
    std::sort(pairs.begin(), pairs.end());
    size_t low = 0;
    size_t high = pairs.size() - 1;
    double low_weight = pairs[low].second;
    double high_weight = pairs[high].second;
    while (low < high) {
        // Without a tolerance for rounding, rescaling the weights could change the median.
        const bool is_balanced =
            std::abs(low_weight - high_weight) <= 0x1p-44 * (low_weight + high_weight);
        if (is_balanced && low + 1 == high) return (pairs[low].first + pairs[high].first) / 2;
        if (low_weight < high_weight) {
            low_weight += pairs[++low].second;
        } else {
            high_weight += pairs[--high].second;
        }
    }
    return pairs[low].first;
}

/// Draws one row from each of `count` equal parts of `rows`.
std::vector<size_t> draw_stratified_sample(RowIndices rows, size_t count) {
    std::vector<size_t> sample(count);
    Random random(0, 0);
    for (size_t i = 0, begin = 0; i < count; ++i) {
        const size_t end = (i + 1) * rows.count / count;
        sample[i] = rows.indices[begin + random.uniform_int(end - begin)];
        begin = end;
    }
    return sample;
}

}  // namespace

// A sample of s rows gives brackets that store `bracket_deviations` / √s of the values.
size_t ColumnMedians::compute_sample_size(size_t n_rows, double fraction) {
    const double fastest = std::pow(static_cast<double>(n_rows), 2.0 / 3);
    const double required = std::pow(bracket_deviations / fraction, 2);
    return std::min(n_rows, static_cast<size_t>(std::clamp(fastest, required, 1e4)));
}

template <class Visit>
void ColumnMedians::read_columns(const DenseMatrix& columns, RowIndices rows, Visit visit) {
    constexpr size_t max_offset = size_t{1} << 30U;
    constexpr size_t stride = batch_rows + max_lanes + (cache_line / sizeof(double));
    double* batch = batch_.ensure_size(pad_to_lanes(columns.n_columns()) * stride);
    RowReader reader(columns, context_.kernels);
    std::array<Offset, batch_rows> offsets;
    for (size_t first = 0, count = 0; first < rows.count; first += count) {
        context_.team.monitor().poll();
        const size_t* indices = rows.indices + first;
        for (count = 0; count < std::min(batch_rows, rows.count - first); ++count) {
            if (indices[count] - indices[0] >= max_offset) break;
            offsets[count] = static_cast<Offset>(indices[count] - indices[0]);
        }
        context_.kernels.transpose_rows(reader.read(indices[0], offsets.data(), count), batch,
                                        stride);
        // Prefetching the next batch between the columns overlaps its cache misses with this work.
        size_t next = first + count;
        const size_t end = std::min(rows.count, next + batch_rows);
        const size_t step = ceil_div(batch_rows, columns.n_columns());
        for (size_t column = 0; column < columns.n_columns(); ++column) {
            for (size_t i = 0; i < step && next < end; ++i) columns.prefetch(rows.indices[next++]);
            visit(column, PaddedValues{batch + (column * stride), count}, first);
        }
    }
}

std::vector<MedianBracket> ColumnMedians::make_brackets(const DenseMatrix& columns, RowIndices rows,
                                                        size_t n_sampled, double n_deviations) {
    constexpr double infinity = std::numeric_limits<double>::infinity();
    std::vector<MedianBracket> brackets;
    brackets.reserve(columns.n_columns());
    const size_t radius =
        1 + static_cast<size_t>(n_deviations * std::sqrt(static_cast<double>(n_sampled)) / 2);
    if (const size_t middle = n_sampled / 2;
        rows.count > batch_rows && middle + radius < n_sampled) {
        const std::vector<size_t> sample = draw_stratified_sample(rows, n_sampled);
        const size_t stride = n_sampled + max_lanes;
        Buffer<double> sampled(columns.n_columns() * stride);
        read_columns(columns, {sample.data(), n_sampled},
                     [&](size_t column, PaddedValues values, size_t first) {
                         std::copy_n(values.data, values.count,
                                     &sampled[(column * stride) + first]);
                     });
        const size_t capacity = 3 * radius * rows.count / n_sampled;  // 1.5 times the expected.
        for (size_t column = 0; column < columns.n_columns(); ++column) {
            const auto [low, high] = selector_.select({&sampled[column * stride], n_sampled}, {},
                                                      {middle - radius, middle + radius});
            brackets.emplace_back(low, high, capacity);
        }
    }
    while (brackets.size() < columns.n_columns()) brackets.emplace_back(-infinity, infinity, 0);
    read_columns(columns, rows, [&](size_t column, PaddedValues values, size_t /*first*/) {
        brackets[column].add(values, selector_.get_filter());
    });
    return brackets;
}

std::vector<MedianBracket> ColumnMedians::compute(const DenseMatrix& columns, RowIndices rows,
                                                  size_t n_sampled, double* medians) {
    std::vector<MedianBracket> brackets =
        make_brackets(columns, rows, n_sampled, bracket_deviations);
    for (size_t column = 0; column < brackets.size(); ++column) {
        std::optional<double> median = brackets[column].find_median(rows.count, selector_);
        for (size_t factor = 2; !median; factor *= 2) {
            const double n_deviations = static_cast<double>(factor) * bracket_deviations;
            brackets[column] = std::move(
                make_brackets(columns.slice_columns(column, 1), rows, n_sampled, n_deviations)[0]);
            median = brackets[column].find_median(rows.count, selector_);
        }
        medians[column] = *median;
    }
    return brackets;
}

bool ColumnMedians::update(const DenseMatrix& columns, RowIndices added, RowIndices removed,
                           size_t n_rows, std::vector<MedianBracket>& brackets, double* medians) {
    read_columns(columns, added, [&](size_t column, PaddedValues values, size_t /*first*/) {
        brackets[column].add(values, selector_.get_filter());
    });
    read_columns(columns, removed, [&](size_t column, PaddedValues values, size_t /*first*/) {
        brackets[column].remove(values, selector_.get_filter());
    });
    for (size_t column = 0; column < brackets.size(); ++column) {
        const std::optional<double> median = brackets[column].find_median(n_rows, selector_);
        if (!median) return false;
        medians[column] = *median;
    }
    return true;
}

void ColumnMedians::compute_weighted(const DenseMatrix& columns, RowIndices rows,
                                     const Weights& weights, double* medians) {
    std::vector<std::vector<std::pair<double, double>>> pairs(columns.n_columns());
    read_columns(columns, rows, [&](size_t column, PaddedValues values, size_t first) {
        pairs[column].reserve(rows.count);
        for (size_t i = 0; i < values.count; ++i)
            pairs[column].emplace_back(values.data[i], weights[rows.indices[first + i]]);
    });
    for (size_t column = 0; column < pairs.size(); ++column)
        medians[column] = compute_weighted_median(pairs[column]);
}

}  // namespace fastkm
