#include "assignment/center_search.hpp"

#include "assignment/tuning.hpp"

namespace fastkm {
namespace {

size_t compute_max_pruned_count(size_t n_nearest, const Quantizer& quantizer) {
    const size_t n_spare = quantizer.precision() == Precision::int8
                               ? tuning::search_int8_spare_candidates
                               : tuning::search_spare_candidates;
    return n_nearest + std::max(n_nearest / 2, n_spare);
}

}  // namespace

/// Each count is summed over the rows.
struct CenterSearch::WorkCounts {
    size_t n_nodes = 0;
    size_t n_scans = 0;
    size_t n_pairs_filtered = 0;
    size_t n_pairs_refiltered = 0;
    size_t n_pairs_reranked = 0;  ///< Other than those of the nearest centers.
};

/// Searches one batch of rows at a time.
class CenterSearch::Worker {
public:
    explicit Worker(const CenterSearch& owner)
        : owner_(owner),
          reader_(owner.matrix_, owner.context_.kernels),
          reranker_(owner.matrix_, owner.objective_, owner.context_.kernels),
          states_(owner.batch_rows_),
          labels_(owner.batch_rows_ * owner.list_stride_, 0),
          costs_(labels_.size()),
          lists_{states_.data(),   labels_.data(),
                 costs_.data(),    owner.list_stride_,
                 owner.n_nearest_, compute_max_pruned_count(owner.n_nearest_, owner.quantizer_),
                 rerank_list,      this} {}

    /// Writes the leaf that each row `first + offsets[i]` scans first.
    void find_leaves(size_t first, const Offset* offsets, size_t count, Label* leaves) {
        owner_.tree_->project(reader_.read(first, offsets, count), points_.ensure_size(count));
        owner_.tree_->find_leaves(points_.data(), count, leaves);
    }

    /// Searches the rows `first + offsets[i]`. `get_leaf(i)` is the leaf that each scans first.
    template <class GetLeaf>
    void search(size_t first, const Offset* offsets, size_t count, GetLeaf get_leaf,
                SearchLimits* limits, size_t thread, const CandidateHandler& on_candidates) {
        const FilterKernels& filters = owner_.quantizer_.filters();
        values_ = reader_.read(first, offsets, count);
        codes_ = code_buffer_.ensure_size(count, owner_.quantizer_);
        filters.quantize_rows(values_, nullptr, owner_.transform_.view(), false, codes_);
        values_.is_scattered = false;  // The rows are in cache.
        for (size_t i = 0; i < count; ++i) states_[i] = {float_infinity, -1, get_leaf(i), 0, 0, 0};
        if (limits != nullptr) limits->limit_rows(first, offsets, values_, states_.data());
        filters.start_search(codes_, count, owner_.view_, lists_);
        if (owner_.tree_) {
            search_tree();
        } else {
            scan_by_drift();
        }
        filters.finish_search(codes_, count, owner_.view_, lists_);
        for (size_t i = 0; i < count; ++i) {
            if (owner_.refilter_centers_ && states_[i].count > lists_.n_nearest + 1) refilter(i);
            if (states_[i].count > tuning::search_spare_candidates) poll();
            on_candidates({first + static_cast<size_t>(offsets[i]), slice_rows(values_, i, 1),
                           &labels_[i * lists_.stride], states_[i].count,
                           codes_.metadata[i].squared_norm < float_infinity, reranker_, thread});
        }
    }

    WorkCounts work;

private:
    /// Reduces a list that the filter cannot shorten to its `n_nearest` nearest centers.
    static void rerank_list(void* context, size_t offset) {
        Worker& worker = *static_cast<Worker*>(context);
        worker.poll();
        const size_t n_nearest = worker.lists_.n_nearest;
        SearchState& state = worker.states_[offset];
        Label* labels = &worker.labels_[offset * worker.lists_.stride];
        float* costs = &worker.costs_[offset * worker.lists_.stride];
        const Neighbor* nearest =
            worker.reranker_.sort_nearest(slice_rows(worker.values_, offset, 1),
                                          *worker.owner_.centers_, labels, state.count, n_nearest);
        const std::vector<float> old_costs(costs, costs + state.count);
        for (size_t i = 0; i < n_nearest; ++i) {
            labels[i] = nearest[i].label;
            costs[i] = old_costs[nearest[i].index];
        }
        worker.work.n_pairs_reranked += state.count - n_nearest;
        state.count = state.pruned_count = n_nearest;
    }

    /// int8 leaves many candidates, and the next precision reads far fewer bytes than float64.
    void refilter(size_t index) {
        const Quantizer quantizer = owner_.quantizer_.next_precision();
        const QuantizedRows codes = refilter_buffer_.ensure_size(values_.count, quantizer);
        const auto offset = static_cast<Offset>(index);
        quantizer.filters().quantize_rows(slice_rows(values_, index, 1), &offset,
                                          owner_.transform_.view(), false, codes);
        work.n_pairs_refiltered += states_[index].count;
        quantizer.filters().refilter_list(codes, offset, owner_.refilter_view_, lists_);
    }

    void poll() const { owner_.context_.team.monitor().poll(); }

    /// Moves the rows that need a center of `panel` to the front, and returns their count.
    size_t partition_rows(Offset* offsets, size_t count, size_t panel) const {
        const float drift = owner_.panel_drift_[panel];
        size_t n_selected = 0;
        for (size_t i = 0; i < count; ++i) {
            const bool is_needed = drift > states_[static_cast<size_t>(offsets[i])].min_drift;
            std::swap(offsets[n_selected], offsets[i]);
            n_selected += is_needed ? 1 : 0;
        }
        return n_selected;
    }

    /// The panels are in order of decreasing drift, so each row scans a prefix of them. Moves the
    /// rows that scan all of them to the front, and returns their count.
    size_t scan_prefixes(Offset* offsets, size_t count, size_t begin, size_t n_panels) {
        const size_t full_end = std::min(begin + n_panels, owner_.view_.n_panels);
        size_t n_full = 0;
        for (size_t end = full_end; end > begin && count > 0; --end) {
            const size_t n_rows = partition_rows(offsets, count, end - 1);
            if (n_rows == 0) continue;
            owner_.quantizer_.filters().scan_panels(codes_, offsets, n_rows, owner_.view_, begin,
                                                    end, lists_);
            work.n_pairs_filtered += n_rows * (end - begin) * panel_size;
            work.n_scans += n_rows;
            if (end == full_end) n_full = n_rows;
            offsets += n_rows;
            count -= n_rows;
        }
        return n_full;
    }

    void scan_by_drift() {
        const PanelsView& view = owner_.view_;
        const size_t panel_bytes = view.n_lines * panel_size * sizeof(Word);
        const size_t step =
            std::clamp<size_t>(tuning::search_scan_bytes / panel_bytes, 1, max_scan_panels);
        std::array offsets = all_offsets;
        size_t count = values_.count;
        for (size_t begin = 0; begin < view.n_panels && count > 0; begin += step) {
            poll();
            count = scan_prefixes(offsets.data(), count, begin, step);
        }
    }

    void scan_leaf(Offset* offsets, size_t count, size_t leaf) {
        scan_prefixes(offsets, count, leaf * tuning::tree_leaf_panels, tuning::tree_leaf_panels);
    }

    /// Each row first scans a nearby leaf, so that its radius is small during the traversal.
    void search_tree() {
        const CenterTree& tree = *owner_.tree_;
        const size_t count = values_.count;
        std::array offsets = all_offsets;
        for (size_t begin = 0, end = 0; begin < count; begin = end) {
            while (end < count && states_[end].first_leaf == states_[begin].first_leaf) ++end;
            scan_leaf(&offsets[begin], end - begin, static_cast<size_t>(states_[begin].first_leaf));
        }
        tree.project(values_, points_.ensure_size(count));
        child_lists_.ensure_size(tree.n_levels());
        visit_node(0, 0, all_offsets.data(), count);
    }

    // NOLINTNEXTLINE(misc-no-recursion): the depth is logarithmic in the number of centers
    void visit_node(size_t depth, size_t index, const Offset* offsets, size_t count) {
        const TreeLevel level = owner_.tree_->get_level(depth);
        if (!level.is_last) poll();
        ChildLists& lists = child_lists_[depth];
        owner_.context_.kernels.select_children(level, index, points_.data(), states_.data(),
                                                offsets, count, lists);
        work.n_nodes += count;
        for (size_t i = 0; i < tree_fanout; ++i) {
            if (lists.counts[i] == 0) continue;
            const size_t child = (index * tree_fanout) + i;
            if (level.is_last) {
                scan_leaf(lists.offsets[i], lists.counts[i], child);
            } else {
                visit_node(depth + 1, child, lists.offsets[i], lists.counts[i]);
            }
        }
    }

    const CenterSearch& owner_;
    RowReader reader_;
    Reranker reranker_;
    Rows values_{};
    QuantizedRowBuffer code_buffer_;
    QuantizedRowBuffer refilter_buffer_;
    QuantizedRows codes_{};
    Buffer<SearchState> states_;
    Buffer<Label> labels_;
    Buffer<float> costs_;
    CandidateLists lists_;
    Buffer<ProjectedRow> points_;
    Buffer<ChildLists> child_lists_;  ///< One for each level.
};

CenterSearch::CenterSearch(const DenseMatrix& matrix, const Plan& plan,
                           const AffineTransform& transform, size_t n_nearest,
                           const Context& context)
    : matrix_(matrix),
      objective_(plan.objective),
      transform_(transform),
      n_nearest_(n_nearest),
      context_(context),
      quantizer_(plan.quantizer),
      uses_tree_(plan.strategy == BoundStrategy::tree && !plan.objective.is_masked &&
                 matrix.n_columns() <= CenterTree::max_columns),
      list_stride_(compute_max_pruned_count(n_nearest, quantizer_) + (n_nearest / 2) +
                   CandidateLists::padding),
      batch_rows_(std::clamp<size_t>(tuning::search_batch_candidates / list_stride_, 1,
                                     std::min(matrix.block_rows(), matrix.n_rows()))),
      workers_(context.team, [this] { return Worker(*this); }) {}

CenterSearch::~CenterSearch() = default;

void CenterSearch::arrange_centers() {
    tree_.reset();
    if (uses_tree_) {
        tree_ = std::make_unique<CenterTree>(*centers_, drift_, transform_,
                                             tuning::tree_leaf_panels * panel_size, context_);
        center_in_slot_ = tree_->order();
    } else {
        center_in_slot_ = make_label_range(centers_->count());
    }
    const size_t k = centers_->count();
    const size_t group_size = tree_ ? tuning::tree_leaf_panels * panel_size : k;
    const auto get_drift = [&](Label center) { return drift_[static_cast<size_t>(center)]; };
    Label* order = center_in_slot_.data();
    for (size_t first = 0; first < k; first += group_size) {
        Label* end = order + std::min(first + group_size, k);
        Label* moved_end =
            std::partition(order + first, end, [&](Label c) { return get_drift(c) > 0; });
        std::sort(order + first, moved_end,
                  [&](Label a, Label b) { return get_drift(a) > get_drift(b); });
    }
    panel_drift_.clear();
    for (size_t slot = 0; slot < k; slot += panel_size)
        panel_drift_.push_back(get_drift(order[slot]));
    pack_panels();
}

void CenterSearch::pack_panels() {
    const size_t k = centers_->count();
    const ThreadTeam team =
        context_.team.limit_threads(static_cast<double>(k * centers_->stride()));
    if (!panels_) panels_.emplace(k, quantizer_, transform_, context_.kernels);
    panels_->pack(*centers_, center_in_slot_.data(), nullptr, team);
    panels_->update_view(view_);
    view_.center_in_slot = center_in_slot_.data();
    if (quantizer_.precision() != Precision::int8) {
        refilter_centers_.reset();
        return;
    }
    if (!refilter_centers_) refilter_centers_.emplace(k, quantizer_.next_precision(), transform_);
    team.parallel_for(ceil_div(k, panel_size), [&](size_t task, size_t /*thread*/) {
        const size_t first = task * panel_size;
        refilter_centers_->set(first, centers_->rows(first, std::min(panel_size, k - first)));
    });
    refilter_view_.slots = refilter_centers_->view();
}

bool CenterSearch::revise_plan() {
    if (matrix_.n_rows() < tuning::search_probe_min_rows || context_.plan_override) return false;
    const size_t count = std::min(tuning::search_probe_rows, batch_rows_);
    const size_t step = std::min<size_t>(matrix_.n_rows(), INT32_MAX) / count;
    std::vector<Offset> offsets(count);
    for (size_t i = 0; i < count; ++i) offsets[i] = static_cast<Offset>(i * step);
    std::vector<Label> leaves(count);
    Worker& worker = workers_[0];
    WorkCounts& work = worker.work = {};
    if (tree_) worker.find_leaves(0, offsets.data(), count, leaves.data());
    worker.search(
        0, offsets.data(), count, [&](size_t i) { return leaves[i]; }, nullptr, 0,
        [&](const Candidates& found) { work.n_pairs_reranked += found.count - n_nearest_; });

    const double excess_cycles =
        PrecisionCostModel(matrix_).estimate_rerank_cycles(0, work.n_pairs_reranked) +
        (static_cast<double>(work.n_pairs_refiltered * matrix_.n_columns()) *
         tuning::search_refilter_column_cycles);
    if (quantizer_.has_next_precision() &&
        excess_cycles > quantizer_.estimate_saved_cycles(0, work.n_pairs_filtered)) {
        quantizer_ = quantizer_.next_precision();
        panels_.reset();
        pack_panels();
        return true;
    }
    const double pair_cycles = static_cast<double>(view_.n_lines + PanelsView::metadata_lines) /
                               static_cast<double>(2 * context_.kernels.lanes);
    const auto n_pairs_pruned =
        static_cast<double>((count * view_.n_panels * panel_size) - work.n_pairs_filtered);
    const double tree_cycles =
        (static_cast<double>(count * matrix_.n_columns()) * tuning::tree_column_cycles) +
        (static_cast<double>(work.n_nodes) * tuning::tree_node_cycles) +
        (static_cast<double>(work.n_scans) * tuning::tree_leaf_cycles);
    if (!tree_ || tree_cycles < n_pairs_pruned * pair_cycles) return false;
    uses_tree_ = false;
    arrange_centers();
    return true;
}

Buffer<Offset> CenterSearch::sort_rows(size_t first, size_t count, SearchLimits* limits,
                                       Label* leaves) {
    context_.team.parallel_for(ceil_div(count, batch_rows_), [&](size_t task, size_t thread) {
        const size_t begin = task * batch_rows_;
        const RowBlock block{task, first + begin, std::min(batch_rows_, count - begin)};
        Label* out = leaves + begin;
        if (limits != nullptr) {
            limits->select_rows(block, out);
            for (size_t i = 0; i < block.count; ++i) {
                if (out[i] != unassigned) out[i] = tree_ ? tree_->get_leaf(out[i]) : 0;
            }
        } else if (tree_) {
            workers_[thread].find_leaves(block.first, all_offsets.data(), block.count, out);
        } else {
            std::fill_n(out, block.count, 0);
        }
    });
    std::vector<size_t> starts((tree_ ? tree_->n_leaves() : 1) + 1);  // A counting sort.
    for (size_t i = 0; i < count; ++i) {
        if (leaves[i] != unassigned) starts[static_cast<size_t>(leaves[i]) + 1] += 1;
    }
    std::partial_sum(starts.begin(), starts.end(), starts.begin());
    Buffer<Offset> offsets(starts.back());
    for (size_t i = 0; i < count; ++i) {
        if (leaves[i] != unassigned)
            offsets[starts[static_cast<size_t>(leaves[i])]++] = static_cast<Offset>(i);
    }
    return offsets;
}

size_t CenterSearch::run(const Centers& centers, SearchLimits* limits,
                         const CandidateHandler& on_candidates) {
    centers_ = &centers;
    drift_ = limits != nullptr ? limits->get_drift() : std::vector<float>(centers.count());
    arrange_centers();
    while (revise_plan()) {
    }
    size_t n_selected = 0;
    const size_t window_rows = tuning::search_window_elements / pad_to_lanes(matrix_.n_columns());
    Buffer<Label> leaves(std::clamp<size_t>(window_rows, 1, matrix_.n_rows()));
    for (size_t first = 0; first < matrix_.n_rows(); first += leaves.size()) {
        // The rows of a batch then scan mostly the same leaves, which they load only once.
        const Buffer<Offset> offsets = sort_rows(
            first, std::min(leaves.size(), matrix_.n_rows() - first), limits, leaves.data());
        const size_t count = offsets.size();
        const size_t balanced_rows = count / (tuning::search_thread_batches * context_.team.size());
        const size_t step =
            std::min(batch_rows_, std::max(balanced_rows, tuning::search_min_batch_rows));
        context_.team.parallel_for(ceil_div(count, step), [&](size_t task, size_t thread) {
            const Offset* batch = &offsets[task * step];
            const auto get_leaf = [&](size_t i) { return leaves[static_cast<size_t>(batch[i])]; };
            workers_[thread].search(first, batch, std::min(step, count - (task * step)), get_leaf,
                                    limits, thread, on_candidates);
        });
        n_selected += count;
    }
    return n_selected;
}

}  // namespace fastkm
