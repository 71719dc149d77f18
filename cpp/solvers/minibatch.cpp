#include "solvers/minibatch.hpp"

#include "assignment/sparse_assigner.hpp"
#include "solvers/center_shift.hpp"
#include "update/cluster_members.hpp"

namespace fastkm {
namespace {

double get_weight(const double* weights, size_t row) {
    return weights != nullptr ? weights[row] : 1;
}

/// In this form of the running mean, a column whose values are all equal keeps that value exactly.
double add_to_mean(double mean, double value, double decay) {
    return value + (decay * (mean - value));
}

void update_center(RowReader& reader, RowIndices rows, const double* weights, double /*min_offset*/,
                   double* center, double& total_weight) {
    for (size_t i = 0; i < rows.count; ++i) {
        if (i + 4 < rows.count) reader.matrix().prefetch(rows.indices[i + 4]);
        const double old_weight = total_weight;
        total_weight += get_weight(weights, rows.indices[i]);
        for_each_element(reader.read({0, rows.indices[i], 1}), 0,
                         [center, decay = old_weight / total_weight](size_t column, double value) {
                             center[column] = add_to_mean(center[column], value, decay);
                         });
    }
}

double find_value(const SparseRow& row, size_t column) {
    const size_t index = find_column(row, column);
    return index < row.count ? row.values[index] : 0;
}

/// Adds only the stored elements, with rounding errors relative to their magnitudes. So a column in
/// which the first row exceeds `min_offset` in magnitude is updated as for dense rows instead.
void update_center(SparseRowReader& reader, RowIndices rows, const double* weights,
                   double min_offset, double* center, double& total_weight) {
    std::vector<std::pair<size_t, double>> offset_means;
    const SparseRow first = reader.read(rows.indices[0]);
    for (size_t i = 0; i < first.count; ++i) {
        if (std::abs(first.values[i]) > min_offset)
            offset_means.emplace_back(first.columns[i], center[first.columns[i]]);
    }

    double running_weight = total_weight;
    for (const size_t index : rows) total_weight += get_weight(weights, index);
    const double decay = running_weight / total_weight;
    for (size_t column = 0; column < reader.matrix().n_columns(); ++column) center[column] *= decay;
    for (size_t member = 0; member < rows.count; ++member) {
        if (const size_t ahead = member + CsrMatrix::prefetch_distance; ahead < rows.count)
            reader.matrix().prefetch(rows.indices[ahead]);
        const size_t index = rows.indices[member];
        const SparseRow row = reader.read(index);
        const double fraction = get_weight(weights, index) / total_weight;
        for (size_t i = 0; i < row.count; ++i) center[row.columns[i]] += fraction * row.values[i];
        const double old_weight = running_weight;
        running_weight += get_weight(weights, index);
        for (auto& [column, mean] : offset_means)
            mean = add_to_mean(mean, find_value(row, column), old_weight / running_weight);
    }
    for (const auto& [column, mean] : offset_means) center[column] = mean;
}

/// Applies `update_mean` to the running mean of unit rows, which is `center` times `mean_norm`.
template <class UpdateMean>
void update_unit_center(double* center, double& mean_norm, std::vector<double>& mean,
                        UpdateMean update_mean) {
    for (size_t column = 0; column < mean.size(); ++column)
        mean[column] = center[column] * mean_norm;
    update_mean(mean.data());
    mean_norm = std::sqrt(std::inner_product(mean.begin(), mean.end(), mean.begin(), 0.0));
    // If the mean is zero, all unit centers have the same cost, so the old one stays.
    if (normalize_row(mean.data(), mean.size())) std::copy(mean.begin(), mean.end(), center);
}

/// Returns a team for a pass that does float64 arithmetic on each element of a batch.
ThreadTeam make_pass_team(const Matrix& batch, const Context& context) {
    return context.team.limit_threads(16 * batch.cycles_per_pass(0));
}

/// Each cluster adds its rows in order, so the result is reproducible without exact sums.
/// Only sparse rows need `mean_cost`, their inertia per unit of weight.
template <class Format>
void update_means(const Format& batch, const double* weights, const Label* labels, double mean_cost,
                  const RunningMeans& means, const SolverOptions& options, const Context& context) {
    Centers& centers = means.centers;
    const ClusterMembers members(
        labels, batch.n_rows(), centers.count(),
        [weights](size_t row, size_t /*cluster*/) { return get_weight(weights, row) > 0; },
        context.team);
    // Rounding a smaller value is negligible relative to the rows' distances to their centers.
    const double min_offset = 0x1p20 * std::sqrt(mean_cost);

    const ThreadTeam team = make_pass_team(batch, context);
    PerThread<typename Format::Reader> readers(team,
                                               [&] { return make_reader(batch, context.kernels); });
    PerThread<std::vector<double>> workspaces(
        team, [&] { return std::vector<double>(centers.n_columns()); });
    team.parallel_for(centers.count(), [&](size_t c, size_t thread) {
        if (members[c].count == 0) return;
        const auto update_mean = [&](double* mean) {
            update_center(readers[thread], members[c], weights, min_offset, mean,
                          means.cumulative_weights[c]);
        };
        if (means.mean_norms != nullptr) {
            update_unit_center(centers[c], means.mean_norms[c], workspaces[thread], update_mean);
        } else {
            update_mean(centers[c]);
        }
        options.round(centers[c], centers.n_columns());
    });
}

/// Gives each thread a block, and converts dense rows once if they fit in the memory budget.
template <class Format>
Format prepare_batch(Format batch, const Context& context) {
    if constexpr (std::is_same_v<Format, DenseMatrix>) {
        if (!batch.is_direct() && batch.packed_bytes() <= context.cache_bytes)
            batch = batch.pack(context);
    }
    batch.split_blocks(context.team.size());
    return batch;
}

/// Returns the labels, and writes the rows' costs with differences multiplied by `scale`.
Buffer<Label> label_batch(const DenseMatrix& batch, const Objective& objective,
                          const Centers& centers, double scale, double* out,
                          const Context& context) {
    Buffer<Label> labels = predict(batch, objective, centers, context);
    const auto costs = make_row_costs(batch, objective, centers, scale, context);
    for_each_block(
        batch, make_pass_team(batch, context), [&](const RowBlock& block, size_t thread) {
            costs->compute_assigned(block, &labels[block.first], thread, out + block.first);
        });
    return labels;
}

Buffer<Label> label_batch(const CsrMatrix& batch, const Objective& objective,
                          const Centers& centers, double scale, double* out,
                          const Context& context) {
    Buffer<Label> labels(batch.n_rows());
    const CsrRowCosts costs(batch, objective, centers, scale, context);
    SparseScanner scanner(costs, context);
    const ThreadTeam team = context.team.limit_threads(batch.cycles_per_pass(centers.count() + 32));
    for_each_block(batch, team, [&](const RowBlock& block, size_t thread) {
        scanner.scan_rows(block.first, all_offsets.data(), block.count, thread,
                          [&](Offset offset, const SparseRow& row, const BoundedLabel& nearest) {
                              const size_t index = block.first + static_cast<size_t>(offset);
                              labels[index] = nearest.label;
                              out[index] =
                                  costs.compute_cost(row, static_cast<size_t>(nearest.label));
                          });
    });
    return labels;
}

bool are_centers_finite(const Centers& centers, const Kernels& kernels) {
    return !std::isnan(kernels.find_magnitude(centers[0], centers.count() * centers.stride()));
}

std::vector<double> compute_center_shifts(const Centers& previous, const Centers& centers,
                                          double scale, const Context& context) {
    const size_t n_columns = centers.n_columns();
    std::vector<double> shifts(centers.count());
    context.team.limit_threads(static_cast<double>(centers.count() * n_columns))
        .parallel_for(centers.count(), [&](size_t c, size_t /*thread*/) {
            shifts[c] = compute_center_shift(previous, c, centers[c],
                                             context.kernels.compute_squared_distances, scale);
        });
    return shifts;
}

/// A step moves the centers little, so the bounds of the first pass prune most of the second.
std::optional<Prediction> step_and_label(const DenseMatrix& batch, const double* weights,
                                         const RunningMeans& means, const SolverOptions& options,
                                         const Context& context) {
    const Centers& centers = means.centers;
    const Problem problem({batch, weights, context}, options.objective());
    const double shift_scale = compute_shared_units(problem, centers, context.kernels).scale;
    const Context loop_context = context.limit_threads(batch.cycles_per_pass(centers.count()));
    const AffineTransform transform(problem);
    const Plan plan(batch, problem.objective, centers.count(), Passes::many, loop_context);
    QuantizedRowCache cache(batch, transform, context.kernels);
    const auto assigner = make_dense_assigner(plan, cache, loop_context);
    // Two passes do not amortize the ordering of the centers by proximity.
    std::vector<Label>& order = assigner->state().center_in_slot;
    order = make_label_range(centers.count());
    order.resize(round_up_to(order.size(), panel_size), order.back());
    Buffer<Label> labels(batch.n_rows());
    const auto relabel = [&labels](const RowBlock& block, LabelChanges& changes,
                                   size_t /*thread*/) {
        for (size_t i = 0; i < changes.count; ++i)
            labels[block.first + static_cast<size_t>(changes.rows[i])] = changes.labels[i];
    };

    const Centers previous = centers.copy();
    assigner->assign(previous, {}, shift_scale, labels.data(), relabel);
    update_means(batch, weights, labels.data(), 0, means, options, context);
    if (!are_centers_finite(centers, context.kernels)) return std::nullopt;
    assigner->assign(centers, compute_center_shifts(previous, centers, shift_scale, context),
                     shift_scale, labels.data(), relabel);

    const CostUnits units = compute_shared_units(problem, centers, context.kernels);
    const auto costs = make_row_costs(batch, problem.objective, centers, units.scale, context);
    const double total = compute_total(
        sum_cluster_costs(problem, *costs, labels.data(), make_pass_team(batch, context)));
    return Prediction{std::move(labels), problem.objective.unscale(total, units)};
}

double run_sampled_step(const Matrix& matrix, const std::vector<size_t>& rows, double magnitude,
                        const RunningMeans& means, const SolverOptions& options,
                        const Context& context) {
    const CostUnits units(magnitude, 0);
    return dispatch_format(*matrix.select_rows(rows), [&](const auto& selection) {
        const auto batch = prepare_batch(selection, context);
        std::vector<double> costs(rows.size());
        const Buffer<Label> labels = label_batch(batch, options.objective(), means.centers,
                                                 units.scale, costs.data(), context);
        const double inertia =
            options.objective().unscale(std::accumulate(costs.begin(), costs.end(), 0.0), units);
        update_means(batch, nullptr, labels.data(), inertia / static_cast<double>(rows.size()),
                     means, options, context);
        return inertia;
    });
}

void update_from_batch(const DenseMatrix& batch, const double* weights, const RunningMeans& means,
                       const SolverOptions& options, const Context& context) {
    const Buffer<Label> labels = predict(batch, options.objective(), means.centers, context);
    update_means(batch, weights, labels.data(), 0, means, options, context);
}

void update_from_batch(const CsrMatrix& batch, const double* weights, const RunningMeans& means,
                       const SolverOptions& options, const Context& context) {
    const auto [labels, inertia] =
        compute_inertia(batch, options.objective(), weights, means.centers, context);
    const double batch_weight = weights != nullptr
                                    ? std::accumulate(weights, weights + batch.n_rows(), 0.0)
                                    : static_cast<double>(batch.n_rows());
    update_means(batch, weights, labels.data(), inertia / batch_weight, means, options, context);
}

}  // namespace

std::vector<double> run_sampled_steps(const Matrix& matrix,
                                      const std::vector<std::vector<size_t>>& batches,
                                      double magnitude, const RunningMeans& means,
                                      const SolverOptions& options, const Context& context) {
    std::vector<double> inertias(batches.size());
    for (size_t step = 0; step < batches.size(); ++step)
        inertias[step] =
            run_sampled_step(matrix, batches[step], magnitude, means, options, context);
    return inertias;
}

std::optional<Prediction> run_batch_step(const Matrix& input, const double* weights,
                                         bool should_label, const RunningMeans& means,
                                         const SolverOptions& options, const Context& context) {
    return dispatch_format(input, [&](const auto& rows) -> std::optional<Prediction> {
        auto batch = prepare_batch(rows, context);
        if constexpr (std::is_same_v<decltype(batch), DenseMatrix>) {
            // With fewer rows, measuring the centers' shifts costs more than the bounds save.
            if (should_label && batch.n_rows() >= 2 * means.centers.count())
                return step_and_label(batch, weights, means, options, context);
        }
        update_from_batch(batch, weights, means, options, context);
        if (!should_label || !are_centers_finite(means.centers, context.kernels))
            return std::nullopt;
        return compute_inertia(batch, options.objective(), weights, means.centers, context);
    });
}

}  // namespace fastkm
