#include "statistics/pairwise_distances.hpp"

#include "distance/centered_rows.hpp"

namespace fastkm {
namespace {

DistanceFormula get_formula(Metric metric, bool is_fused) {
    using Formula = DistanceFormula;
    switch (metric) {
        case Metric::euclidean: return is_fused ? Formula::fused_euclidean : Formula::euclidean;
        case Metric::sqeuclidean:
        case Metric::cosine: return is_fused ? Formula::fused_sqeuclidean : Formula::sqeuclidean;
        case Metric::manhattan:
        case Metric::jaccard: return Formula::manhattan;
        case Metric::canberra: return Formula::canberra;
        default: return Formula::chebyshev;  // Minkowski scales by this distance.
    }
}

class DenseBlockBuilder : public DistanceBlockBuilder {
public:
    DenseBlockBuilder(const DenseMatrix& matrix, const Points& points, bool is_fused,
                      const Kernels& kernels)
        : DistanceBlockBuilder(points),
          kernels_(kernels),
          formula_(get_formula(points.metric, is_fused && !matrix.is_masked())),
          n_columns_(matrix.n_columns()),
          reader_(matrix, kernels),
          zeros_(n_columns_) {}

protected:
    void load_points(Side side, const Offset* indices, size_t count, size_t capacity) override {
        read_points(side, indices, count, capacity);
        if (side == y_side) return;
        double* packed = packed_x_rows_.ensure_size(capacity * n_columns_);
        for (size_t i = 0; i < capacity * n_columns_; i += size * n_columns_)
            kernels_.pack_rows(&rows_[x_side][i], n_columns_, packed + i);
    }

    void scale_rows(const Rows& rows, double* out) const {
        kernels_.center_rows(rows, points_.scale, zeros_.data(), out, nullptr);
    }

    void read_points(Side side, const Offset* indices, size_t count, size_t capacity) {
        const Rows rows = reader_.read(0, indices, count);
        double* values = rows_[side].ensure_size((capacity * n_columns_) + max_lanes);
        scale_rows(rows, values);
        std::fill(values + (count * n_columns_), values + (capacity * n_columns_), 0.0);
        if (points_.metric != Metric::cosine && points_.metric != Metric::jaccard) return;
        for (size_t i = 0; i < count; ++i) {
            double* row = values + (i * n_columns_);
            double* end = row + n_columns_;
            const auto is_nonzero = [](double value) { return value != 0; };
            nonzero_counts_[side][i] = static_cast<double>(std::count_if(row, end, is_nonzero));
            if (points_.metric == Metric::cosine) normalize_row(row, n_columns_);
            if (points_.metric == Metric::jaccard) std::replace_if(row, end, is_nonzero, 1.0);
        }
    }

    void fill_block(size_t x_offset, size_t y_offset) override {
        const double* y_rows = &rows_[y_side][y_offset * n_columns_];
        const double* x_rows = &packed_x_rows_[x_offset * n_columns_];
        if (points_.matrix.is_masked()) {
            kernels_.compute_masked_distance_block(formula_, x_rows, y_rows, n_columns_,
                                                   points_.disjoint_distance, distances_.data());
            return;
        }
        kernels_.compute_distance_block(formula_, x_rows, y_rows, n_columns_, distances_.data());
        if (points_.metric != Metric::minkowski) return;
        // Dividing by the largest difference prevents overflow and underflow at high powers.
        for (size_t pair = 0; pair < size * size; ++pair) {
            const double max_difference = distances_[pair];
            if (max_difference == 0) continue;
            const double* x = &rows_[x_side][(x_offset + (pair % size)) * n_columns_];
            const double* y = y_rows + (pair / size * n_columns_);
            double sum = 0;
            for (size_t i = 0; i < n_columns_; ++i)
                sum += std::pow(std::abs(x[i] - y[i]) / max_difference, points_.power);
            distances_[pair] = max_difference * std::pow(sum, 1 / points_.power);
        }
    }

    const Kernels& kernels_;
    DistanceFormula formula_;
    size_t n_columns_;
    RowReader reader_;
    std::vector<double> zeros_;
    std::array<Buffer<double>, 2> rows_;
    Buffer<double> packed_x_rows_;
};

bool can_use_products(const Points& points, bool is_fused) {
    constexpr size_t min_columns = 32;
    const DistanceFormula formula = get_formula(points.metric, is_fused);
    return !points.matrix.is_masked() && points.matrix.n_columns() >= min_columns &&
           (formula == DistanceFormula::fused_euclidean ||
            formula == DistanceFormula::fused_sqeuclidean);
}

/// Fused Euclidean distances from dot products, which take half the operations of differences.
class ProductBlockBuilder final : public DenseBlockBuilder {
public:
    ProductBlockBuilder(const DenseMatrix& matrix, const Points& points, const Kernels& kernels)
        : DenseBlockBuilder(matrix, points, true, kernels) {}

private:
    static constexpr double max_cancellation = 32;

    /// The arguments of `load_points`.
    struct Selection {
        const Offset* indices;
        size_t count;
        size_t capacity;
        bool is_read;  ///< Whether `rows_` holds these points.
    };

    void load_points(Side side, const Offset* indices, size_t count, size_t capacity) override {
        selections_[side] = {indices, count, capacity, false};
        is_centered_ = false;
    }

    /// Reads the side's points on first use. Most tasks need only their centered copies.
    const double* read_row(Side side, size_t i) {
        auto& [indices, count, capacity, is_read] = selections_[side];
        if (!std::exchange(is_read, true)) read_points(side, indices, count, capacity);
        return &rows_[side][i * n_columns_];
    }

    /// Returns the points before their scaling. Each call invalidates the previous result.
    Rows locate_points(Side side) {
        const size_t count = selections_[side].count;
        if (points_.metric != Metric::cosine)
            return reader_.read(0, selections_[side].indices, count);
        unit_rows_.resize(count);
        for (size_t i = 0; i < count; ++i) unit_rows_[i] = read_row(side, i);
        return {unit_rows_.data(), count, n_columns_, true, false};
    }

    /// Points are sorted by cluster, so one of the x rows is usually near all the others.
    void center_points() {
        double* origin = origin_.ensure_size(n_columns_ + max_lanes);
        for (const Side side : {x_side, y_side}) {
            const Rows rows = locate_points(side);
            if (side == x_side) scale_rows(slice_rows(rows, rows.count / 2, 1), origin);
            centered_[side].load(rows, points_.scale, origin, side == x_side, kernels_);
        }
        is_centered_ = true;
    }

    void fill_block(size_t x_offset, size_t y_offset) override {
        if (!is_centered_) center_points();
        const bool is_squared = formula_ == DistanceFormula::fused_sqeuclidean;
        const auto& [x, y] = centered_;
        const size_t n_cancelled = kernels_.compute_product_block(
            {x.values(x_offset), x.squared_norms(x_offset), size, y.values(y_offset),
             y.squared_norms(y_offset), size, n_columns_, max_cancellation, is_squared},
            distances_.data());
        if (n_cancelled == 0) return;
        const double* x_rows = read_row(x_side, x_offset);
        const double* y_rows = read_row(y_side, y_offset);
        if (n_cancelled > size * size / 16) {  // The kernel is faster than so many single pairs.
            double* packed = packed_x_rows_.ensure_size(size * n_columns_);
            kernels_.pack_rows(x_rows, n_columns_, packed);
            kernels_.compute_distance_block(formula_, packed, y_rows, n_columns_,
                                            distances_.data());
            return;
        }
        double* difference = difference_.ensure_size(n_columns_ + max_lanes);
        for (size_t pair = 0; pair < size * size; ++pair) {
            if (distances_[pair] >= 0) continue;
            const void* row = x_rows + (pair % size * n_columns_);
            double squared = 0;
            kernels_.center_rows({&row, 1, n_columns_, true, false}, 1,
                                 y_rows + (pair / size * n_columns_), difference, &squared);
            distances_[pair] = is_squared ? squared : std::sqrt(squared);
        }
    }

    std::array<Selection, 2> selections_{};
    std::array<CenteredRows, 2> centered_;
    std::vector<const void*> unit_rows_;
    Buffer<double> origin_;
    Buffer<double> difference_;
    bool is_centered_ = false;
};

class PrecomputedBlockBuilder final : public DistanceBlockBuilder {
public:
    PrecomputedBlockBuilder(const DenseMatrix& matrix, const Points& points, const Kernels& kernels)
        : DistanceBlockBuilder(points), reader_(matrix, kernels) {}

private:
    void load_points(Side /*side*/, const Offset* /*rows*/, size_t /*count*/,
                     size_t /*capacity*/) override {}

    void fill_block(size_t x_offset, size_t y_offset) override {
        const size_t x_first = first_points_[x_side] + x_offset;
        const size_t y_first = first_points_[y_side] + y_offset;
        const Rows rows =
            reader_.read(0, points_.rows + x_first, points_.group_size(x_first / size));
        const size_t n_y_points = points_.group_size(y_first / size);
        for (size_t i = 0; i < rows.count; ++i) {
            for (size_t j = 0; j < n_y_points; ++j) {
                const auto column = static_cast<size_t>(points_.rows[y_first + j]);
                distances_[(j * size) + i] = get_element(rows, i, column) * points_.scale;
            }
        }
    }

    RowReader reader_;
};

}  // namespace

size_t Points::groups_per_task() const {
    constexpr size_t elements_per_block = size_t{1} << 19U;
    constexpr size_t max_groups = 8;
    if (metric == Metric::precomputed || matrix.is_sparse()) return max_groups;
    const size_t elements_per_group = distance_block_size * matrix.n_columns();
    return std::clamp<size_t>(elements_per_block / elements_per_group, 1, max_groups);
}

double Points::cycles_for_all_pairs() const {
    const double column_cycles = metric == Metric::minkowski ? 30 : 0.1;
    const double pair_cycles = 2 + (static_cast<double>(matrix.n_columns()) * column_cycles);
    return static_cast<double>(count * count) * (metric == Metric::precomputed ? 4 : pair_cycles);
}

void DistanceBlockBuilder::load_groups(Side side, size_t first_group, size_t n_groups) {
    const size_t first = first_points_[side] = first_group * size;
    const size_t capacity = n_groups * size;
    nonzero_counts_[side].assign(capacity, 0);
    load_points(side, points_.rows + first, std::min(capacity, points_.count - first), capacity);
}

double* DistanceBlockBuilder::compute_block(size_t x_group, size_t y_group) {
    const size_t x_offset = (x_group * size) - first_points_[x_side];
    const size_t y_offset = (y_group * size) - first_points_[y_side];
    fill_block(x_offset, y_offset);
    const auto transform_block = [&](auto function) {
        const double* x_counts = &nonzero_counts_[x_side][x_offset];
        for (size_t j = 0; j < size; ++j) {
            const double y_count = nonzero_counts_[y_side][y_offset + j];
            double* line = &distances_[j * size];
            for (size_t i = 0; i < size; ++i) line[i] = function(line[i], x_counts[i], y_count);
        }
    };
    if (points_.metric == Metric::cosine) {
        // Half the squared distance of unit rows is 1 - cos, without cancellation. As in
        // scikit-learn, a zero row is at distance 1 from every other row.
        transform_block([](double squared_distance, double x_count, double y_count) {
            return x_count * y_count == 0 ? 1 : squared_distance / 2;
        });
    } else if (points_.metric == Metric::jaccard) {
        transform_block([](double n_different, double x_count, double y_count) {
            return n_different / std::max((n_different + x_count + y_count) / 2, 1.0);
        });
    }
    for (size_t i = 0; i < size && x_group == y_group; ++i) distances_[i * (size + 1)] = 0;
    return distances_.data();
}

std::unique_ptr<DistanceBlockBuilder> make_block_builder(const Points& points, bool is_fused,
                                                         const Kernels& kernels) {
    const auto* sparse = dynamic_cast<const CsrMatrix*>(&points.matrix);
    const bool is_precomputed = points.metric == Metric::precomputed;
    if (sparse != nullptr && !is_precomputed) return make_csr_block_builder(*sparse, points);
    const DenseMatrix& dense = require_dense(points.matrix, "metric='precomputed'");
    if (is_precomputed) return std::make_unique<PrecomputedBlockBuilder>(dense, points, kernels);
    if (!can_use_products(points, is_fused))
        return std::make_unique<DenseBlockBuilder>(dense, points, is_fused, kernels);
    return std::make_unique<ProductBlockBuilder>(dense, points, kernels);
}

void compute_condensed_distances(const Points& points, double* out, const Context& context) {
    constexpr size_t size = distance_block_size;
    const size_t n = points.count;
    const size_t n_groups = points.n_groups();
    const size_t step = points.groups_per_task();
    const ThreadTeam team = context.team.limit_threads(points.cycles_for_all_pairs() / 8);
    PerThread<std::unique_ptr<DistanceBlockBuilder>> builders(
        team, [&] { return make_block_builder(points, false, context.kernels); });
    team.parallel_for(ceil_div(n_groups, step), [&](size_t task, size_t thread) {
        DistanceBlockBuilder& builder = *builders[thread];
        const size_t first = task * step;
        const size_t last = std::min(first + step, n_groups);
        builder.load_groups(y_side, first, last - first);
        for (size_t x_group = first; x_group < n_groups; ++x_group) {
            builder.load_groups(x_side, x_group, 1);
            for (size_t y_group = first; y_group < std::min(last, x_group + 1); ++y_group) {
                team.monitor().poll();
                const double* block = builder.compute_block(x_group, y_group);
                for (size_t line = 0; line < points.group_size(y_group); ++line) {
                    const size_t i = (y_group * size) + line;
                    const size_t skip = x_group == y_group ? line + 1 : 0;
                    const size_t j = (x_group * size) + skip;
                    std::copy_n(block + (line * size) + skip, points.group_size(x_group) - skip,
                                out + (i * n) - (i * (i + 1) / 2) + (j - i - 1));
                }
            }
        }
    });
}

}  // namespace fastkm
