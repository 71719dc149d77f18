#include "assignment/assigner.hpp"

#include "assignment/elkan.hpp"
#include "assignment/hamerly.hpp"
#include "assignment/pair_assigner.hpp"
#include "assignment/search_assigner.hpp"
#include "assignment/tuning.hpp"
#include "assignment/yinyang.hpp"

namespace fastkm {

std::unique_ptr<ResumableAssigner> make_dense_assigner(const Plan& plan, QuantizedRowCache& cache,
                                                       const Context& context) {
    if (plan.uses_search()) return std::make_unique<SearchAssigner>(plan, cache, context);
    // Refinement may use more centers than the strategy was selected for.
    if (plan.strategy == BoundStrategy::pairs &&
        can_store_pair_bounds(cache.matrix(), plan.n_centers, context))
        return std::make_unique<PairAssigner>(plan, cache, context);
    if (plan.layout() == Layout::rows || plan.n_centers > max_tile_centers)
        return std::make_unique<YinyangAssigner>(plan, cache, context);
    if (plan.strategy == BoundStrategy::elkan)
        return std::make_unique<ElkanAssigner>(plan, cache, context);
    return std::make_unique<HamerlyAssigner>(plan, cache, context);
}

std::vector<float> to_drift(const std::vector<double>& shifts, const Objective& objective,
                            double unit_ratio) {
    std::vector<float> drift(shifts.size());
    for (size_t i = 0; i < shifts.size(); ++i) {
        if (shifts[i] == 0) continue;
        const double shift = objective.to_distance(shifts[i]) * unit_ratio;
        drift[i] = static_cast<float>(std::clamp(shift, 0x1p-100, 0x1p100)) * round_up_factor;
    }
    return drift;
}

DenseAssigner::Worker::Worker(DenseAssigner& owner)
    : owner(owner),
      codes(owner.cache_),
      reranker(owner.matrix_, owner.objective_, owner.context_.kernels) {}

void DenseAssigner::Worker::flush_pending(const ChangeHandler& on_changes) const {
    if (pending->count > 0) on_changes(pending_block, *pending, thread);
    pending->count = 0;
}

DenseAssigner::DenseAssigner(const Plan& plan, QuantizedRowCache& cache, const Context& context)
    : matrix_(cache.matrix()),
      cache_(cache),
      context_(context),
      quantized_(cache.make_centers(0)),
      objective_(plan.objective),
      workers_(context.team, [this] { return Worker(*this); }),
      cost_model_(cache.matrix()) {}

Label DenseAssigner::rerank_row(void* context, size_t offset, const Label* candidates, size_t count,
                                float* distances) {
    Worker& worker = *static_cast<Worker*>(context);
    const DenseAssigner& owner = worker.owner;
    if (count > panel_size) owner.context_.team.monitor().poll();  // Long lists make a block slow.
    worker.n_rows_reranked += 1;
    worker.n_pairs_reranked += count;
    const Label nearest =
        worker.reranker.find_nearest(worker.first_row + offset, *owner.centers_, candidates, count);
    if (distances != nullptr)
        worker.reranker.write_distances(owner.cache_.transform().scale(), distances);
    return nearest;
}

void DenseAssigner::prefetch_row(void* context, size_t offset) {
    const Worker& worker = *static_cast<Worker*>(context);
    worker.owner.matrix_.prefetch(worker.first_row + offset);
}

DenseAssigner::Worker& DenseAssigner::filter_block(const RowBlock& block, const Label* labels,
                                                   bool is_first_pass, size_t thread) {
    Worker& worker = workers_[thread];
    worker.first_row = block.first;
    worker.thread = thread;
    worker.changes->count = 0;
    find_changes(block, labels, is_first_pass, worker, {rerank_row, prefetch_row, &worker});
    return worker;
}

bool DenseAssigner::is_precision_insufficient(double factor) {
    double rerank_cycles = 0;
    double saved_cycles = 0;
    workers_.for_each([&](Worker& worker) {
        const size_t n_rows = std::exchange(worker.n_rows_reranked, 0);
        rerank_cycles +=
            cost_model_.estimate_rerank_cycles(n_rows, std::exchange(worker.n_pairs_reranked, 0)) +
            (static_cast<double>(n_rows) * tuning::rerank_row_cycles);
        saved_cycles += cache_.estimate_saved_cycles(std::exchange(worker.n_rows_filtered, 0),
                                                     std::exchange(worker.n_pairs_filtered, 0));
    });
    const bool is_slower = cost_model_.should_increase_precision(
        state_.excess_cycles, rerank_cycles * factor, saved_cycles * factor);
    return is_slower && cache_.quantizer().has_next_precision() && !context_.plan_override;
}

bool DenseAssigner::is_sample_too_ambiguous() {
    if (matrix_.n_rows() < tuning::large_input_rows || !cache_.quantizer().has_next_precision())
        return false;
    const size_t n_probes = std::min(tuning::precision_probe_blocks, matrix_.n_blocks());
    context_.team.parallel_for(n_probes, [&](size_t probe, size_t thread) {
        RowBlock block = matrix_.block(probe * matrix_.n_blocks() / n_probes);
        block.count = std::min(block.count, max_lanes);
        std::array<Label, max_lanes> labels{};
        labels.fill(unassigned);
        filter_block(block, labels.data(), true, thread);
    });
    const double factor = static_cast<double>(matrix_.n_rows()) / static_cast<double>(n_probes);
    return is_precision_insufficient(factor / max_lanes * tuning::precision_probe_weight_ratio);
}

void DenseAssigner::assign(const Centers& centers, const std::vector<double>& shifts, double scale,
                           Label* labels, const ChangeHandler& on_changes) {
    const std::vector<float> drift =
        to_drift(shifts, objective_, cache_.transform().scale() / scale);
    const bool is_first_pass = shifts.empty();
    const bool is_first_call = std::exchange(centers_, &centers) == nullptr;
    if (state_.needs_higher_precision) cache_.increase_precision();
    set_centers(drift, is_first_call || is_first_pass || state_.needs_higher_precision);
    while (is_first_pass && is_sample_too_ambiguous()) {
        cache_.increase_precision();
        set_centers(drift, true);
    }
    const auto assign_block = [&](size_t index, size_t thread) {
        const RowBlock block = matrix_.block(index);
        if (is_first_pass) std::fill_n(labels + block.first, block.count, unassigned);
        Worker& worker = filter_block(block, labels + block.first, is_first_pass, thread);
        if (is_first_pass) {
            on_changes(block, *worker.changes, thread);
            return;
        }
        // The changed rows are prefetched while the thread filters its next block.
        for (size_t i = 0; i < worker.changes->count; ++i)
            matrix_.prefetch(block.first + static_cast<size_t>(worker.changes->rows[i]));
        worker.flush_pending(on_changes);
        worker.pending_block = block;
        std::swap(worker.changes, worker.pending);
    };
    context_.team.parallel_for(matrix_.n_blocks(), assign_block,
                               [&](size_t thread) { workers_[thread].flush_pending(on_changes); });
    state_.n_rows_filtered = 0;
    workers_.for_each(
        [&](const Worker& worker) { state_.n_rows_filtered += worker.n_rows_filtered; });
    state_.needs_higher_precision = is_precision_insufficient(1);
}

}  // namespace fastkm
