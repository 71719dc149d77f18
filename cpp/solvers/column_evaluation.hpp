// The labels and sums of squares of one dense column at fixed centers, in a single pass.
#pragma once

#include "assignment/column_assigner.hpp"
#include "solvers/lloyd.hpp"

namespace fastkm {

/// The labels and costs equal those of `run_lloyd` with `max_iter` 0. `data` must have no missing
/// values, and `mean` must be near its mean. The caller sets `n_iter` and `stop`.
inline LabeledSolution evaluate_column(const Dataset& data, Centers centers, double mean,
                                       const Context& context) {
    struct ClusterCosts {
        BinnedSum cost;
        size_t size = 0;
    };
    struct Worker {
        ColumnReader reader;
        std::vector<ClusterCosts> clusters;
    };
    struct Moments {  // Of one block, about `mean`.
        double first = 0;
        double second = 0;
    };
    const size_t k = centers.count();
    const ColumnSearch search(centers);
    Buffer<Label> labels(data.matrix.n_rows());
    std::vector<Moments> block_moments(data.matrix.n_blocks());
    ThreadBinnedSums cluster_weights(k, context.team);
    PerThread<Worker> workers(context.team, [&] {
        return Worker{ColumnReader(data, context.kernels), std::vector<ClusterCosts>(k)};
    });
    for_each_block(data.matrix, context.team, [&](const RowBlock& block, size_t thread) {
        const double* values = workers[thread].reader.read_values(block);
        Label* block_labels = &labels[block.first];
        search.find_labels(values, block.count, block_labels);
        ClusterCosts* clusters = workers[thread].clusters.data();
        BinnedSum* weight_sums = cluster_weights.get_thread_sums(thread);
        const Weights weights = data.weights;
        const double scale = data.units.scale;
        Moments moments;
        for (size_t i = 0, count = block.count; i < count; ++i) {
            const double weight = weights[block.first + i];
            if (weight == 0) continue;
            const auto cluster = static_cast<size_t>(block_labels[i]);
            const double to_center = (values[i] - search.get_center(cluster)) * scale;
            const double to_mean = (values[i] - mean) * scale;
            moments.first += weight * to_mean;
            moments.second += weight * (to_mean * to_mean);
            clusters[cluster].cost.add(weight * (to_center * to_center));
            clusters[cluster].size += 1;
            if (weights.has_values()) weight_sums[cluster].add(weight);
        }
        block_moments[block.index] = moments;
    });

    Solution solution{std::move(centers), std::vector<size_t>(k), {}, {}, 0, 0, 0, {}};
    std::vector<BinnedSum> costs(k);
    const std::vector<BinnedSum> weight_sums = cluster_weights.merge_threads();
    for (size_t c = 0; c < k; ++c) {
        workers.for_each([&](const Worker& worker) {
            costs[c].merge(worker.clusters[c].cost);
            solution.sizes[c] += worker.clusters[c].size;
        });
        solution.within.push_back(costs[c].value());
        solution.weights.push_back(data.weights.has_values()
                                       ? weight_sums[c].value()
                                       : static_cast<double>(solution.sizes[c]));
    }
    Moments total;
    for (const Moments& moments : block_moments)
        total = {total.first + moments.first, total.second + moments.second};
    const double weight = std::accumulate(solution.weights.begin(), solution.weights.end(), 0.0);
    const double total_cost = total.second - (total.first * (total.first / weight));
    solution.inertia = compute_total(costs);
    solution.between = std::max(0.0, total_cost - solution.inertia);
    return {std::move(solution), std::move(labels)};
}

}  // namespace fastkm
