#include "distance/transform.hpp"

#include "distance/centered_rows.hpp"
#include "distance/sparse_scale.hpp"
#include "distance/transposed_centers.hpp"

namespace fastkm {
namespace {

/// Returns whether no row's cost at the first center exceeds `max_cost`.
template <class Value>
bool compute_scaled_distances(const Matrix& matrix, const Objective& objective,
                              const Centers& centers, double scale, double max_cost, Value* out,
                              const Context& context) {
    static constexpr size_t batch = 32;  // Rows that stay in cache while all centers are read.
    const size_t k = centers.count();
    const ThreadTeam& team = context.team;
    const auto costs = make_row_costs(matrix, objective, centers, scale, context);
    if (matrix.n_rows() >= batch) costs->prepare_table(team);

    std::atomic<bool> is_exceeded = false;
    PerThread<Buffer<double>> tables(team, [k] { return Buffer<double>(k * batch); });
    team.parallel_for(ceil_div(matrix.n_rows(), batch), [&](size_t task, size_t thread) {
        const size_t first = task * batch;
        const size_t count = std::min(batch, matrix.n_rows() - first);
        const double unit = 1 / scale;
        double* table = tables[thread].data();
        costs->compute_table({task, first, count}, thread, table);
        if (!std::all_of(table, table + count, [&](double cost) { return cost <= max_cost; }))
            is_exceeded = true;
        for (size_t i = 0; i < k * count; ++i)
            table[i] = objective.to_reported_distance(table[i], unit);
        for (size_t i = 0; i < count; ++i) {
            for (size_t c = 0; c < k; ++c)
                out[((first + i) * k) + c] = static_cast<Value>(table[(c * count) + i]);
        }
    });
    return !is_exceeded;
}

template <class Value>
void compute_reference_distances(const Matrix& matrix, const Objective& objective,
                                 const Centers& centers, Value* out, const Context& context) {
    const auto attempt = [&](double scale, double max_cost) {
        return compute_scaled_distances(matrix, objective, centers, scale, max_cost, out, context);
    };
    if (matrix.is_sparse()) {
        run_with_cost_scale(matrix, objective, centers, context, attempt);
    } else {
        attempt(compute_shared_scale(matrix, objective, centers, context), HUGE_VAL);
    }
}

bool is_dense_euclidean(const Matrix& matrix, const Objective& objective) {
    return !matrix.is_sparse() && objective.cost_kernel == &Kernels::compute_squared_distances;
}

/// The rows and the centers of one distance block.
struct BlockTask {
    const Rows& rows;
    const CenteredRows& centered;
    size_t first_center;
    size_t n_centers;
    double* distances;     ///< Scratch memory, with one line per row.
    size_t output_offset;  ///< The index of the block's first distance in the result.
};

/// Calls `visit(task)` in parallel, with the rows centered as `scale` * row - `origin`.
template <class Visit>
void for_each_distance_block(const DenseMatrix& matrix, size_t n_centers, double scale,
                             const double* origin, const Kernels& kernels, const ThreadTeam& team,
                             Visit visit) {
    static constexpr size_t size = distance_block_size;
    struct Worker {
        RowReader reader;
        CenteredRows centered{};
        Buffer<double> block{size * size};
    };
    PerThread<Worker> workers(team, [&] { return Worker{RowReader(matrix, kernels)}; });
    team.parallel_for(ceil_div(matrix.n_rows(), size), [&](size_t task, size_t thread) {
        auto& [reader, centered, block] = workers[thread];
        const size_t first_row = task * size;
        const Rows rows =
            reader.read({task, first_row, std::min(size, matrix.n_rows() - first_row)});
        centered.load(rows, scale, origin, false, kernels);
        for (size_t first = 0; first < n_centers; first += size) {
            if (first > 0) team.monitor().poll();
            visit(BlockTask{rows, centered, first, std::min(size, n_centers - first), block.data(),
                            (first_row * n_centers) + first});
        }
    });
}

bool can_use_panels(const Matrix& matrix, const Objective& objective, size_t n_centers) {
    // Fewer centers leave most lanes unused, and wider blocks do not stay in cache.
    return is_dense_euclidean(matrix, objective) && matrix.n_rows() >= distance_block_size &&
           n_centers > center_panel_size / 2 && matrix.n_columns() <= 512;
}

/// Gives the same values as `compute_reference_distances`.
template <class Value>
void compute_distances_by_panel(const DenseMatrix& matrix, const Objective& objective,
                                const Centers& centers, Value* out, const Context& context) {
    const size_t k = centers.count();
    const double scale = compute_shared_scale(matrix, objective, centers, context);
    const TransposedCenters panels(centers, scale);
    const std::vector<double> zeros(matrix.n_columns());
    const auto write_block = [&](const BlockTask& task) {
        const bool is_squared = objective.normalizes_rows;
        panels.compute_block(task.centered.values(0), task.first_center, task.n_centers, is_squared,
                             task.distances, context.kernels);
        const auto convert = [&, unit = 1 / scale](double value) {
            return static_cast<Value>(is_squared ? objective.to_reported_distance(value, unit)
                                                 : value * unit);
        };
        for (size_t i = 0; i < task.rows.count; ++i) {
            const double* line = task.distances + (i * distance_block_size);
            std::transform(line, line + task.n_centers, out + task.output_offset + (i * k),
                           convert);
        }
    };
    for_each_distance_block(matrix, k, scale, zeros.data(), context.kernels, context.team,
                            write_block);
}

/// Each column's median over a few centers, so that a distant center does not move it.
std::vector<double> choose_origin(const Centers& centers) {
    std::vector<double> sample(std::min<size_t>(centers.count(), 15));
    const auto median = sample.begin() + static_cast<std::ptrdiff_t>(sample.size() / 2);
    std::vector<double> origin(centers.n_columns());
    for (size_t column = 0; column < origin.size(); ++column) {
        for (size_t i = 0; i < sample.size(); ++i)
            sample[i] = centers[i * centers.count() / sample.size()][column];
        std::nth_element(sample.begin(), median, sample.end());
        origin[column] = *median;
    }
    return origin;
}

/// Gives the float32 rounding of the reference distances, mostly from float64 dot products. See
/// docs/internals/exactness.md.
class RoundedDistances {
public:
    static bool is_applicable(const Matrix& matrix, const Objective& objective, size_t n_centers) {
        // Fewer rows or centers do not amortize the preparation, and wider blocks take over 4 MiB.
        return is_dense_euclidean(matrix, objective) && matrix.n_rows() >= size && n_centers >= 8 &&
               matrix.n_columns() <= 8192;
    }

    RoundedDistances(const DenseMatrix& matrix, const Objective& objective, const Centers& centers,
                     const Kernels& kernels)
        : matrix_(matrix), objective_(objective), centers_(centers), kernels_(kernels) {
        objective.check_matrix(matrix);
        centers.check_values(kernels);
        origin_ = choose_origin(centers);
        packed_centers_.load(centers.rows(), 1, origin_.data(), true, kernels);
    }

    void compute(float* out, const ThreadTeam& team) const {
        const size_t k = centers_.count();
        for_each_distance_block(
            matrix_, k, 1, origin_.data(), kernels_, team, [&](const BlockTask& task) {
                const size_t first = task.first_center;
                kernels_.compute_product_block(
                    {packed_centers_.values(first), packed_centers_.squared_norms(first),
                     task.n_centers, task.centered.values(0), task.centered.squared_norms(0),
                     task.rows.count, task.rows.n_columns, max_cancellation,
                     objective_.normalizes_rows},
                    task.distances);
                for (size_t i = 0; i < task.rows.count; ++i)
                    round_line(slice_rows(task.rows, i, 1), first, task.n_centers,
                               task.distances + (i * size), out + task.output_offset + (i * k));
            });
    }

private:
    static constexpr size_t size = distance_block_size;
    static constexpr double max_cancellation = 128;

    /// Rounds one row's estimates for `count` centers from `first`.
    void round_line(const Rows& row, size_t first, size_t count, const double* estimates,
                    float* out) const {
        const double error =
            max_cancellation * static_cast<double>((3 * row.n_columns) + 32) * 0x1p-53;
        const double factor = objective_.normalizes_rows ? 0.5 : 1;
        const auto round = [&](size_t i, double sign) {
            return static_cast<float>(estimates[i] * (factor * (1 + (sign * error))));
        };
        const auto is_uncertain = [&](size_t i) { return round(i, 1) != std::abs(out[i]); };
        int n_uncertain = 0;  // It includes the negative estimates, which mark cancellation.
        for (size_t i = 0; i < count; ++i) {
            out[i] = round(i, -1);
            n_uncertain += is_uncertain(i) ? 1 : 0;
        }
        for (size_t i = 0; i < count && n_uncertain > 0; ++i) {
            if (!is_uncertain(i)) continue;
            double cost = 0;
            kernels_.compute_squared_distances(row, centers_[first + i], 0, nullptr, 1, &cost);
            if (!std::isfinite(cost)) throw InvalidValueError();
            out[i] = static_cast<float>(objective_.to_reported_distance(cost, 1));
        }
    }

    const DenseMatrix& matrix_;
    const Objective& objective_;
    const Centers& centers_;
    const Kernels& kernels_;
    std::vector<double> origin_;
    CenteredRows packed_centers_;
};

}  // namespace

template <class Value>
void compute_distances(const Matrix& matrix, const Objective& objective, const Centers& centers,
                       Value* out, const Context& context) {
    const size_t k = centers.count();
    const Context loop_context = context.limit_threads(4 * matrix.cycles_per_pass(k));
    if constexpr (std::is_same_v<Value, float>) {
        if (RoundedDistances::is_applicable(matrix, objective, k)) {
            RoundedDistances(static_cast<const DenseMatrix&>(matrix), objective, centers,
                             context.kernels)
                .compute(out, loop_context.team);
            return;
        }
    }
    if (can_use_panels(matrix, objective, k)) {
        compute_distances_by_panel(static_cast<const DenseMatrix&>(matrix), objective, centers, out,
                                   loop_context);
        return;
    }
    compute_reference_distances(matrix, objective, centers, out, loop_context);
}

template void compute_distances(const Matrix&, const Objective&, const Centers&, float*,
                                const Context&);
template void compute_distances(const Matrix&, const Objective&, const Centers&, double*,
                                const Context&);

}  // namespace fastkm
