// The row source for a dense or CSR matrix, in memory or in a mapped file.
#pragma once

#include "assignment/assigner.hpp"
#include "solvers/source.hpp"

namespace fastkm {

template <class Format>
class TableSource final : public RowSource {
public:
    TableSource(const Format& matrix, const Problem& problem, Assigner& assigner, Label* labels,
                const Context& context)
        : problem_(problem),
          assigner_(assigner),
          labels_(labels),
          context_(context),
          workers_(context.team, [this, &matrix] { return Worker(matrix, context_.kernels); }) {}

    size_t assign(const Centers& centers, const std::vector<double>& shifts,
                  CenterAccumulator& accumulator) override {
        workers_.for_each([](Worker& worker) { worker.n_moved = 0; });
        assigner_.assign(centers, shifts, problem_.units.scale, labels_,
                         [&](const RowBlock& block, LabelChanges& changes, size_t thread) {
                             apply_changes(block.first, changes, thread, accumulator);
                         });
        accumulator.merge_threads();
        size_t n_moved = 0;
        workers_.for_each([&](const Worker& worker) { n_moved += worker.n_moved; });
        return n_moved;
    }

    std::vector<BinnedSum> sum_cluster_costs(const Centers& centers) override {
        return fastkm::sum_cluster_costs(problem_, centers, labels_, context_);
    }

    std::vector<RowCost> find_farthest_rows(const Centers& centers, size_t count) override {
        return fastkm::find_farthest_rows(problem_, centers, labels_, count, context_);
    }

    void move_rows(const std::vector<Move>& moves, CenterAccumulator& accumulator) override {
        for (const auto& [row, cluster] : moves) {
            assigner_.invalidate_bounds(row, labels_[row]);
            LabelChanges changes{1, {0}, {cluster}};
            apply_changes(row, changes, 0, accumulator);
        }
    }

private:
    struct Worker {
        Worker(const Format& matrix, const Kernels& kernels)
            : reader(make_reader(matrix, kernels)) {}

        typename Format::Reader reader;
        std::array<Label, max_block_rows> old_labels;
        std::array<double, max_block_rows> weights;
        size_t n_moved = 0;
    };

    /// The offsets in `changes` are relative to `first`. Rows with zero weight are only relabeled.
    void apply_changes(size_t first, LabelChanges& changes, size_t thread,
                       CenterAccumulator& accumulator) {
        Worker& worker = workers_[thread];
        const Weights weights = problem_.weights;
        size_t count = 0;
        for (size_t i = 0; i < changes.count; ++i) {
            const size_t row = first + static_cast<size_t>(changes.rows[i]);
            changes.rows[count] = changes.rows[i];
            changes.labels[count] = changes.labels[i];
            worker.old_labels[count] = std::exchange(labels_[row], changes.labels[i]);
            worker.weights[count] = weights[row];
            count += weights[row] > 0 ? 1 : 0;
        }
        if (count == 0) return;

        worker.n_moved += count;
        const double* row_weights = weights.has_values() ? worker.weights.data() : nullptr;
        const Label* from = worker.old_labels[0] != unassigned ? worker.old_labels.data() : nullptr;
        const RowMoves moves{first, changes.rows, count, row_weights, from, changes.labels};
        accumulator.move_rows(worker.reader, moves, thread);
    }

    const Problem& problem_;
    Assigner& assigner_;
    Label* labels_;
    Context context_;
    PerThread<Worker> workers_;
};

/// The source stores the rows' labels in `labels`, which may be uninitialized.
inline std::unique_ptr<RowSource> make_table_source(const Problem& problem, Assigner& assigner,
                                                    Label* labels, const Context& context) {
    return make_for_format<RowSource, TableSource<DenseMatrix>, TableSource<CsrMatrix>>(
        problem.matrix, problem, assigner, labels, context);
}

}  // namespace fastkm
