// Blocks of distances between CSR rows.

#include "statistics/pairwise_distances.hpp"

namespace fastkm {
namespace {

using Row = std::vector<std::pair<size_t, double>>;  ///< (column, value), by ascending column.

/// Applies `fold(total, |x - y|)` to each column that either row stores.
template <class Fold>
double fold_differences(const Row& x, const Row& y, Fold fold) {
    double total = 0;
    for (size_t i = 0, j = 0; i < x.size() || j < y.size();) {
        const bool is_in_x = j == y.size() || (i < x.size() && x[i].first <= y[j].first);
        const bool is_in_y = i == x.size() || (j < y.size() && y[j].first <= x[i].first);
        const double difference = (is_in_x ? x[i++].second : 0) - (is_in_y ? y[j++].second : 0);
        total = fold(total, std::abs(difference));
    }
    return total;
}

double compute_squared_distance(const Row& x, const Row& y) {
    return fold_differences(
        x, y, [](double sum, double difference) { return sum + (difference * difference); });
}

/// Divides by the largest difference, which prevents overflow and underflow at high powers.
double compute_scaled_minkowski(const Row& x, const Row& y, double power) {
    const double max_difference = fold_differences(
        x, y, [](double max, double difference) { return std::max(max, difference); });
    if (max_difference == 0) return 0;
    const double sum = fold_differences(x, y, [&](double total, double difference) {
        return total + std::pow(difference / max_difference, power);
    });
    return max_difference * std::pow(sum, 1 / power);
}

/// The elements of a group of rows by column, for their dot products with other rows.
class InvertedIndex {
public:
    static constexpr size_t size = distance_block_size;

    void build(const Row* rows, size_t n_columns) {
        list_indices_.resize(n_columns);
        for (const List& list : lists_) list_indices_[list.column] = 0;
        lists_.assign(1, {});
        for (size_t i = 0; i < size; ++i) {
            for (const auto& [column, value] : rows[i]) {
                if (list_indices_[column] == 0) {
                    list_indices_[column] = static_cast<std::uint32_t>(lists_.size());
                    lists_.push_back({column, 0, 0});
                }
                lists_[list_indices_[column]].count += 1;
            }
        }
        size_t n_entries = 0;
        for (List& list : lists_) {
            list.first = n_entries;
            list.is_dense = list.count >= min_dense_count;
            n_entries += list.is_dense ? size : list.count;
            list.count = 0;
        }
        values_.assign(n_entries, 0);
        rows_.resize(n_entries);
        for (size_t i = 0; i < size; ++i) {
            for (const auto& [column, value] : rows[i]) {
                List& list = lists_[list_indices_[column]];
                const size_t entry = list.first + (list.is_dense ? i : list.count++);
                values_[entry] = value;
                rows_[entry] = static_cast<std::uint32_t>(i);
            }
        }
    }

    /// Each product is summed in column order, so it does not depend on the group's other rows.
    std::array<double, size> compute_products(const Row& row) {
        // Omitting the absent columns first saves an unpredictable branch for each.
        matches_.resize(std::max(matches_.size(), row.size()));
        size_t n_matches = 0;
        for (const auto& [column, value] : row) {
            const std::uint32_t index = list_indices_[column];
            matches_[n_matches] = {index, value};
            n_matches += index != 0 ? 1 : 0;
        }
        std::array<double, size> products{};
        for (size_t match = 0; match < n_matches; ++match) {
            const auto [index, value] = matches_[match];
            const List list = lists_[index];
            const double* values = &values_[list.first];
            if (list.is_dense) {
                for (size_t i = 0; i < size; ++i) products[i] += value * values[i];
                continue;
            }
            for (size_t i = 0; i < list.count; ++i)
                products[rows_[list.first + i]] += value * values[i];
        }
        return products;
    }

private:
    /// From this many elements, vector operations on all rows are faster than indexed additions.
    static constexpr size_t min_dense_count = 12;

    /// One column's entries. A dense list has one for every row.
    struct List {
        size_t column = 0;
        size_t first = 0;
        std::uint32_t count = 0;
        bool is_dense = false;
    };

    std::vector<std::uint32_t> list_indices_;  ///< By column. List 0 is empty.
    std::vector<List> lists_;
    std::vector<double> values_;
    std::vector<std::uint32_t> rows_;
    std::vector<std::pair<std::uint32_t, double>> matches_;
};

class CsrBlockBuilder final : public DistanceBlockBuilder {
public:
    CsrBlockBuilder(const CsrMatrix& matrix, const Points& points)
        : DistanceBlockBuilder(points), reader_(matrix) {}

private:
    void load_points(Side side, const Offset* indices, size_t count, size_t capacity) override {
        if (side == x_side) indexed_rows_ = nullptr;
        rows_[side].resize(capacity);
        for (Row& row : rows_[side]) row.clear();
        squared_norms_[side].assign(capacity, 0);
        std::vector<double> values;
        for (size_t i = 0; i < count; ++i) {
            const SparseRow row = reader_.read(static_cast<size_t>(indices[i]));
            values.assign(row.values, row.values + row.count);
            if (points_.metric == Metric::cosine) normalize_row(values.data(), row.count);
            for (size_t j = 0; j < row.count; ++j) {
                const double x = points_.metric == Metric::jaccard ? 1 : values[j] * points_.scale;
                if (values[j] != 0 && x != 0) rows_[side][i].emplace_back(row.columns[j], x);
            }
            double squared_norm = 0;
            for (const auto& [column, value] : rows_[side][i]) squared_norm += value * value;
            squared_norms_[side][i] = squared_norm;
            nonzero_counts_[side][i] = static_cast<double>(rows_[side][i].size());
        }
    }

    void fill_block(size_t x_offset, size_t y_offset) override {
        const Row* x_rows = &rows_[x_side][x_offset];
        const Row* y_rows = &rows_[y_side][y_offset];
        const auto fill = [&](auto fold) { fold_columns(x_rows, y_rows, fold); };
        const double power = points_.power;
        switch (points_.metric) {
            case Metric::euclidean:
                fill_squared_distances(x_offset, y_offset);
                for (size_t i = 0; i < size * size; ++i) distances_[i] = std::sqrt(distances_[i]);
                break;
            case Metric::sqeuclidean:
            case Metric::cosine: fill_squared_distances(x_offset, y_offset); break;
            case Metric::chebyshev:
                fill([](double max, double x, double y) { return std::max(max, std::abs(x - y)); });
                break;
            case Metric::canberra:
                fill([](double sum, double x, double y) {
                    return sum + (std::abs(x - y) / (std::abs(x) + std::abs(y)));
                });
                break;
            case Metric::minkowski:
                fill([power](double sum, double x, double y) {
                    return sum + std::pow(std::abs(x - y), power);
                });
                for (size_t i = 0; i < size * size; ++i) {
                    const bool is_in_range =
                        distances_[i] > 0x1p-900 && std::isfinite(distances_[i]);
                    distances_[i] = is_in_range ? std::pow(distances_[i], 1 / power)
                                                : compute_scaled_minkowski(x_rows[i % size],
                                                                           y_rows[i / size], power);
                }
                break;
            default: fill([](double sum, double x, double y) { return sum + std::abs(x - y); });
        }
    }

    /// Uses dot products. Where they would cancel, it computes the distance from differences.
    void fill_squared_distances(size_t x_offset, size_t y_offset) {
        const Row* x_rows = &rows_[x_side][x_offset];
        const double* x_norms = &squared_norms_[x_side][x_offset];
        if (std::exchange(indexed_rows_, x_rows) != x_rows)
            index_.build(x_rows, points_.matrix.n_columns());
        for (size_t j = 0; j < size; ++j) {
            const Row& y_row = rows_[y_side][y_offset + j];
            const double y_norm = squared_norms_[y_side][y_offset + j];
            const std::array<double, size> products = index_.compute_products(y_row);
            double* distances = &distances_[j * size];
            for (size_t i = 0; i < size; ++i) {
                distances[i] = (x_norms[i] + y_norm) - (2 * products[i]);
                if (!(16 * distances[i] >= x_norms[i] + y_norm))
                    distances[i] = compute_squared_distance(x_rows[i], y_row);
            }
        }
    }

    /// Applies `fold(total, x, y)` first to the columns stored in x, then to those stored only in
    /// y. No term is subtracted, so there is no cancellation.
    template <class Fold>
    void fold_columns(const Row* x_rows, const Row* y_rows, Fold fold) {
        dense_row_.resize(points_.matrix.n_columns());
        std::fill_n(distances_.data(), distances_.size(), 0.0);
        fold_pass<size, 1>(y_rows, x_rows, fold);
        fold_pass<1, size>(x_rows, y_rows, [&](double total, double y, double x) {
            return x == 0 ? fold(total, y, 0) : total;
        });
    }

    /// Scatters each outer row into `dense_row_`, and folds the stored columns of each inner row.
    template <size_t OuterStride, size_t InnerStride, class Fold>
    void fold_pass(const Row* outer_rows, const Row* inner_rows, Fold fold) {
        for (size_t i = 0; i < size; ++i) {
            for (const auto& [column, value] : outer_rows[i]) dense_row_[column] = value;
            for (size_t j = 0; j < size; ++j) {
                double total = distances_[(i * OuterStride) + (j * InnerStride)];
                for (const auto& [column, value] : inner_rows[j])
                    total = fold(total, value, dense_row_[column]);
                distances_[(i * OuterStride) + (j * InnerStride)] = total;
            }
            for (const auto& element : outer_rows[i]) dense_row_[element.first] = 0;
        }
    }

    SparseRowReader reader_;
    std::array<std::vector<Row>, 2> rows_;
    std::vector<double> dense_row_;
    std::array<std::vector<double>, 2> squared_norms_;
    InvertedIndex index_;
    const Row* indexed_rows_ = nullptr;  ///< The group on the x side that `index_` holds.
};

}  // namespace

std::unique_ptr<DistanceBlockBuilder> make_csr_block_builder(const CsrMatrix& matrix,
                                                             const Points& points) {
    return std::make_unique<CsrBlockBuilder>(matrix, points);
}

}  // namespace fastkm
