#include "solvers/candidate_partition.hpp"

#include "assignment/nearest.hpp"
#include "distance/dot_product.hpp"

namespace fastkm {
namespace {

/// A pass visits every `n_batches`-th row at a time, and updates the means between batches. Rows of
/// one batch do not see each other's moves, so the result does not depend on the threads.
constexpr size_t n_batches = 8;

/// A row has few neighboring clusters in few columns, and long lists would exceed the budget there.
size_t count_candidates(size_t n_columns, size_t n_clusters) {
    return std::min(n_columns < 8 ? size_t{4} : CandidatePartition::max_candidates, n_clusters);
}

}  // namespace

CandidatePartition::Worker::Worker(const DenseMatrix& matrix, const Kernels& kernels)
    : reader(matrix, kernels),
      move_reader(matrix, kernels),
      remainder(1, matrix.n_columns()),
      row(remainder.stride(), 0.0F) {}

CandidatePartition::CandidatePartition(const Problem& problem, Centers centers,
                                       const Context& context)
    : problem_(problem),
      matrix_(require_dense(problem.matrix, "the local search")),
      context_(context),
      is_spherical_(problem.objective.center_kind == CenterKind::normalized_mean),
      n_candidates_(count_candidates(matrix_.n_columns(), centers.count())),
      means_(std::move(centers)),
      float_means_(matrix_.is_double() && !is_spherical_ ? 0 : means_.count() * means_.stride()),
      sums_(problem, problem.objective.center_kind, means_.count(), context),
      clusters_(means_.count()),
      candidates_(matrix_.n_rows() * n_candidates_),
      row_states_(matrix_.n_rows()),
      workers_(context.team, [this] { return Worker(matrix_, context_.kernels); }) {
    std::copy_n(means_[0], float_means_.size(), float_means_.data());
    const auto store = [&](size_t row, const Neighbor* nearest, size_t /*thread*/) {
        for (size_t i = 0; i < n_candidates_; ++i) candidates(row)[i] = nearest[i].label;
    };
    visit_nearest_centers(matrix_, problem_.objective, means_, n_candidates_, store, context_);
    for_each_block(matrix_, context_.team, [&](const RowBlock& block, size_t thread) {
        std::array<Label, max_block_rows> labels;
        std::array<double, max_block_rows> weights;
        for (size_t i = 0; i < block.count; ++i) {
            labels[i] = candidates(block.first + i)[0];
            weights[i] = problem_.weights[block.first + i];
        }
        const double* row_weights = problem_.weights.has_values() ? weights.data() : nullptr;
        sums_.move_rows(
            workers_[thread].move_reader,
            {block.first, all_offsets.data(), block.count, row_weights, nullptr, labels.data()},
            thread);
    });
    update_means();
}

Centers CandidatePartition::make_centers() const {
    Centers centers = means_.copy();
    for (size_t c = 0; c < centers.count() && is_spherical_; ++c) {
        // If the mean is zero, all unit centers have the same cost.
        if (!normalize_row(centers[c], centers.n_columns())) centers[c][0] = 1;
    }
    return centers;
}

double CandidatePartition::sum_costs() const {
    double sum = 0;
    for (size_t row = 0; row < row_states_.size(); ++row) sum += row_states_[row].cost;
    return sum;
}

void CandidatePartition::move_row(size_t row, Label from, Label to, size_t thread) {
    const double weight = problem_.weights[row];
    const double* weights = problem_.weights.has_values() ? &weight : nullptr;
    sums_.move_rows(workers_[thread].move_reader, {row, all_offsets.data(), 1, weights, &from, &to},
                    thread);
}

void CandidatePartition::move_to_second(size_t row, size_t thread) {
    Label* list = candidates(row);
    move_row(row, list[0], list[1], thread);
    std::swap(list[0], list[1]);
}

void CandidatePartition::update_means() {
    constexpr size_t batch = 16;
    sums_.merge_threads();
    context_.team.parallel_for(ceil_div(n_clusters(), batch), [&](size_t task, size_t thread) {
        for (size_t c = task * batch; c < std::min(n_clusters(), (task + 1) * batch); ++c) {
            if (clusters_[c].n_updates != sums_.n_updates(c)) update_mean(c, workers_[thread]);
        }
    });
}

void CandidatePartition::update_mean(size_t cluster, Worker& worker) {
    Cluster& state = clusters_[cluster];
    state = {0, 0, sums_.count(cluster), sums_.n_updates(cluster)};
    if (state.count == 0) return;
    double* mean = means_[cluster];
    const size_t stride = means_.stride();
    state.weight = sums_.compute_center(cluster, mean, worker.remainder[0]);
    if (is_spherical_) state.squared_norm = compute_dot_product(mean, mean, stride);
    if (float_means_.size() > 0) std::copy_n(mean, stride, &float_means_[cluster * stride]);
}

/// Uses float32 unless that could have overflowed, underflowed or lost the differences.
CandidatePartition::Costs CandidatePartition::compute_costs(const Rows& values, const Label* labels,
                                                            Worker& worker) const {
    const double scale = problem_.units.scale;
    Costs costs{};
    if (float_means_.size() > 0) {
        float* row = worker.row.data();
        for_each_element(values, 0, [row](size_t column, double value) {
            row[column] = static_cast<float>(value);
        });
        std::array<float, max_candidates> estimates{};
        context_.kernels.compute_float_costs(row, float_means_.data(), means_.stride(), labels,
                                             n_candidates_, estimates.data());
        const float min_cost = is_spherical_ ? 0x1p-30F : 0x1p-100F;
        const auto [low, high] =
            std::minmax_element(estimates.data(), estimates.data() + n_candidates_);
        if (*low > min_cost && *high < 0x1p120F) {
            for (size_t i = 0; i < n_candidates_; ++i) costs[i] = estimates[i] * scale * scale;
            return costs;
        }
    }
    std::array<const void*, max_candidates> pointers;
    pointers.fill(values.pointers[0]);
    context_.kernels.compute_squared_distances(
        {pointers.data(), n_candidates_, values.n_columns, values.is_double, false}, means_[0],
        means_.stride(), labels, scale, costs.data());
    return costs;
}

/// Returns the change in the inertia, divided by `weight`, if a row whose cost at the mean is
/// `cost` joins `cluster`. A negative `weight` means that the row leaves it.
double CandidatePartition::compute_change(const Cluster& cluster, double weight, double cost,
                                          bool overshoots) const {
    const double total = cluster.weight + weight;
    if (cluster.count == (weight < 0 ? 1 : 0) || !(total > 0)) return 0;
    const bool is_large = cluster.weight > 4 * std::abs(weight);  // Keeps `change` positive.
    const double change = cost * (1 - ((overshoots && is_large ? 2 : 1) * weight / total));
    if (!is_spherical_) return change;
    // With r = |mean|, a cluster costs 2 W (1 - r), and its sum of squares is W (1 - r²).
    const double unit = problem_.units.scale * problem_.units.scale;
    const double variance = std::max(1 - cluster.squared_norm, 0.0);
    const double excess = (change / unit) - variance;
    const double old_norm = std::sqrt(cluster.squared_norm);
    const double new_norm =
        std::sqrt(std::max(cluster.squared_norm - (weight * excess / total), 0.0));
    if (old_norm + new_norm == 0) return 2 * unit;
    return 2 * unit * ((variance / (1 + old_norm)) + (excess / (old_norm + new_norm)));
}

void CandidatePartition::transfer_row(size_t row, const Rows& values, bool overshoots,
                                      size_t thread) {
    struct Candidate {
        double change;
        double cost;
        Label label;
    };
    Label* list = candidates(row);
    const Label from = list[0];
    const double weight = problem_.weights[row];
    const Costs costs = compute_costs(values, list, workers_[thread]);
    std::array<Candidate, max_candidates> sorted{};
    for (size_t i = 0; i < n_candidates_; ++i) {  // A stable insertion sort: a tie moves no row.
        const Cluster& cluster = clusters_[static_cast<size_t>(list[i])];
        const double change =
            compute_change(cluster, i == 0 ? -weight : weight, costs[i], overshoots);
        size_t index = i;
        for (; index > 0 && change < sorted[index - 1].change; --index)
            sorted[index] = sorted[index - 1];
        sorted[index] = {change, costs[i], list[i]};
    }
    for (size_t i = 0; i < n_candidates_; ++i) list[i] = sorted[i].label;
    row_states_[row] = {weight * sorted[0].cost, weight * (sorted[1].change - sorted[0].change)};
    if (list[0] == from) return;
    move_row(row, from, list[0], thread);
    workers_[thread].n_moved += 1;
}

size_t CandidatePartition::transfer_rows(bool overshoots) {
    for (size_t batch = 0; batch < n_batches; ++batch) {
        for_each_block(matrix_, context_.team, [&](const RowBlock& block, size_t thread) {
            std::array<Offset, max_block_rows> offsets{};
            size_t count = 0;
            for (size_t i = batch; i < block.count; i += n_batches)
                offsets[count++] = static_cast<Offset>(i);
            workers_[thread].reader.read_batches(
                block.first, offsets.data(), count, [&](const Rows& rows, size_t begin) {
                    for (size_t i = 0; i < rows.count; ++i) {
                        const size_t row = block.first + static_cast<size_t>(offsets[begin + i]);
                        if (row + n_batches < matrix_.n_rows()) matrix_.prefetch(row + n_batches);
                        transfer_row(row, slice_rows(rows, i, 1), overshoots, thread);
                    }
                });
        });
        update_means();
    }
    size_t n_moved = 0;
    workers_.for_each([&](Worker& worker) { n_moved += std::exchange(worker.n_moved, 0); });
    return n_moved;
}

}  // namespace fastkm
