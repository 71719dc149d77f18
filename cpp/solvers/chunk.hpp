// A chunk: consecutive dense rows, from a file or on a worker, that are loaded for one request.
#pragma once

#include "solvers/table_source.hpp"
#include "update/masked_sums.hpp"

namespace fastkm {

/// What a chunk retains between requests. It is valid for one instruction set and one budget.
struct ChunkState {
    Buffer<Label> labels;  ///< Empty before the first pass.
    Precision precision{};
    AssignerState assigner_state;
    CachedCodes codes;  ///< May be discarded at any time.
};

using ChunkUpdate = std::function<void(RowSource&, CenterAccumulator&)>;

/// Runs `update` from `state`, and returns the words to add to the global `ClusterSums`. `problem`
/// has the global statistics. After an exception, `state` is invalid.
inline Buffer<std::uint64_t> update_chunk(const Problem& problem, size_t n_clusters,
                                          ChunkState& state, bool cache_rows,
                                          const ChunkUpdate& update, const Context& context) {
    const DenseMatrix& matrix = require_dense(problem.matrix, "a chunked fit");
    const Context loop_context = context.limit_threads(matrix.cycles_per_pass(n_clusters));
    const bool is_first_pass = state.labels.size() == 0;
    Plan plan(matrix, problem.objective, n_clusters, Passes::many, context);
    if (!is_first_pass)
        plan.quantizer = Quantizer(state.precision, matrix.n_columns(), context.kernels);

    const AffineTransform transform(problem);
    QuantizedRowCache cache(matrix, transform, context.kernels);
    const auto assigner = make_dense_assigner(plan, cache, loop_context);
    if (!cache_rows) cache.prepare(plan.layout(), plan.quantizer, 0);
    if (is_first_pass) {
        state.labels = Buffer<Label>(matrix.n_rows());
    } else {
        if (state.assigner_state.bounds.size() != assigner->state().bounds.size())
            throw std::invalid_argument("state was created with another isa or cache_bytes");
        assigner->state() = std::move(state.assigner_state);
        if (!state.codes.is_quantized.empty()) cache.cached_codes() = std::move(state.codes);
    }

    const auto sums =
        make_cluster_sums(problem, problem.objective.center_kind, n_clusters, loop_context);
    update(*make_table_source(problem, *assigner, state.labels.data(), loop_context), *sums);

    state.precision = cache.quantizer().precision();
    state.assigner_state = std::move(assigner->state());
    state.codes = std::move(cache.cached_codes());
    return std::move(sums->words());
}

}  // namespace fastkm
