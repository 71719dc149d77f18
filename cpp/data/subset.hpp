// Selected rows of a matrix, with their weights.
#pragma once

#include "data/matrix.hpp"
#include "runtime/random.hpp"

namespace fastkm {

/// Views the rows, and copies their weights.
class Subset {
public:
    /// `weights` is null, or has one value for each row of `matrix`.
    Subset(const Matrix& matrix, const double* weights, const std::vector<size_t>& rows)
        : matrix_(matrix.select_rows(rows)), weights_(weights != nullptr ? rows.size() : 0) {
        if (weights == nullptr) return;
        for (size_t i = 0; i < rows.size(); ++i) weights_[i] = weights[rows[i]];
    }

    [[nodiscard]] const Matrix& matrix() const { return *matrix_; }
    [[nodiscard]] const double* weights() const {
        return weights_.empty() ? nullptr : weights_.data();
    }

private:
    std::unique_ptr<Matrix> matrix_;
    std::vector<double> weights_;
};

inline size_t count_positive_rows(const Matrix& matrix, const double* weights) {
    const size_t n_weights = weights != nullptr ? matrix.n_rows() : 0;
    return matrix.n_rows() - static_cast<size_t>(std::count(weights, weights + n_weights, 0.0));
}

/// Calls `function(matrix, weights)` without the rows of weight zero.
template <class Function>
auto with_positive_weights(const Matrix& matrix, const double* weights, Function function) {
    const size_t n_rows = weights != nullptr ? matrix.n_rows() : 0;
    if (std::find(weights, weights + n_rows, 0.0) == weights + n_rows)
        return function(matrix, weights);
    std::vector<size_t> rows;
    for (size_t row = 0; row < n_rows; ++row) {
        if (weights[row] > 0) rows.push_back(row);
    }
    const Subset subset(matrix, weights, std::exchange(rows, {}));
    return function(subset.matrix(), subset.weights());
}

/// Returns one random row from each of `count` equal ranges. `count` is at most `n_rows`.
inline std::vector<size_t> draw_stratified_sample(size_t n_rows, size_t count, Random& random) {
    const auto get_start = [&](size_t range) {
        return static_cast<size_t>(__uint128_t{n_rows} * range / count);
    };
    std::vector<size_t> rows(count);
    for (size_t i = 0; i < count; ++i)
        rows[i] = get_start(i) + random.uniform_int(get_start(i + 1) - get_start(i));
    return rows;
}

/// Returns the rows of each label, in ascending order.
template <class GetLabel>
std::vector<std::vector<size_t>> group_rows(size_t n_rows, size_t n_labels, GetLabel get_label) {
    std::vector<size_t> sizes(n_labels);
    for (size_t row = 0; row < n_rows; ++row) sizes[static_cast<size_t>(get_label(row))] += 1;
    std::vector<std::vector<size_t>> groups(n_labels);
    for (size_t label = 0; label < n_labels; ++label) groups[label].reserve(sizes[label]);
    for (size_t row = 0; row < n_rows; ++row)
        groups[static_cast<size_t>(get_label(row))].push_back(row);
    return groups;
}

}  // namespace fastkm
