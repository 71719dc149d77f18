#include "assignment/sorting_assigner.hpp"

#include "assignment/tuning.hpp"

namespace fastkm {
namespace {

/// Rows are sorted within windows, so that an offset has 16 bits and reads stay close in memory.
using WindowOffset = std::uint16_t;
constexpr size_t max_window_rows = size_t{1} << 16U;
/// An offset, an index in the view, and a label.
constexpr size_t bytes_per_row = sizeof(WindowOffset) + sizeof(size_t) + sizeof(Label);

size_t count_window_rows(const DenseMatrix& matrix, size_t n_labels) {
    const size_t n_blocks =
        ceil_div(n_labels * tuning::sorted_window_cluster_rows, matrix.block_rows());
    return std::min(n_blocks, max_window_rows / matrix.block_rows()) * matrix.block_rows();
}

/// The rows of a matrix, sorted by label within each window of whole blocks.
class RowOrder {
public:
    RowOrder(const DenseMatrix& matrix, const Label* labels, size_t n_labels,
             const ThreadTeam& team)
        : window_rows_(count_window_rows(matrix, n_labels)), offsets_(matrix.n_rows()) {
        team.parallel_for(ceil_div(matrix.n_rows(), window_rows_), [&](size_t window, size_t) {
            const size_t first = window * window_rows_;
            const size_t count = std::min(window_rows_, matrix.n_rows() - first);
            std::vector<size_t> next(n_labels);
            for (size_t i = 0; i < count; ++i) next[static_cast<size_t>(labels[first + i])] += 1;
            std::exclusive_scan(next.begin(), next.end(), next.begin(), first);
            for (size_t i = 0; i < count; ++i)
                offsets_[next[static_cast<size_t>(labels[first + i])]++] =
                    static_cast<WindowOffset>(i);
        });
    }

    [[nodiscard]] size_t get_window_start(size_t index) const {
        return index / window_rows_ * window_rows_;
    }
    /// The offset, in its window, of the row at `position`.
    [[nodiscard]] WindowOffset get_offset(size_t position) const { return offsets_[position]; }
    [[nodiscard]] size_t find_position(size_t row) const {
        size_t position = get_window_start(row);
        const size_t offset = row - position;
        while (offsets_[position] != offset) ++position;
        return position;
    }

private:
    size_t window_rows_;
    Buffer<WindowOffset> offsets_;
};

/// Runs Elkan's bounds on a sorted view, and reports the changes for the original rows.
class SortedRowAssigner final : public Assigner {
public:
    /// Takes over the memory of `unsorted`, which is then empty.
    SortedRowAssigner(Plan plan, QuantizedRowCache& unsorted, const Label* labels, Context context)
        : order_(unsorted.matrix(), labels, plan.n_centers, context.team),
          view_(unsorted.matrix().permute_rows(context.team,
                                               [this](size_t position) {
                                                   return order_.get_window_start(position) +
                                                          order_.get_offset(position);
                                               })),
          labels_(view_.n_rows()),
          cache_(view_, unsorted.transform(), context.kernels) {
        cache_.cached_codes().words = std::exchange(unsorted.cached_codes(), {}).words;
        plan.strategy = BoundStrategy::elkan;
        context.cache_bytes -= std::min(context.cache_bytes, view_.n_rows() * bytes_per_row);
        assigner_ = make_dense_assigner(plan, cache_, context);
    }

    void assign(const Centers& centers, const std::vector<double>& shifts, double scale,
                Label* labels, const ChangeHandler& on_changes) override {
        // The first pass lists every row, and so does a pass after `invalidate_bounds`.
        const auto forward = [&](const RowBlock& block, LabelChanges& changes, size_t thread) {
            const size_t first = order_.get_window_start(block.first);
            size_t count = 0;
            for (size_t i = 0; i < changes.count; ++i) {
                const size_t position = block.first + static_cast<size_t>(changes.rows[i]);
                const WindowOffset offset = order_.get_offset(position);
                const Label label = labels_[position] = changes.labels[i];
                changes.rows[count] = offset;
                changes.labels[count] = label;
                count += labels[first + offset] != label ? 1 : 0;
            }
            changes.count = count;
            on_changes({block.index, first, block.count}, changes, thread);
        };
        assigner_->assign(centers,
                          std::exchange(has_bounds_, true) ? shifts : std::vector<double>(), scale,
                          labels_.data(), forward);
    }

    void invalidate_bounds(size_t row, Label center) override {
        const size_t position = order_.find_position(row);
        assigner_->invalidate_bounds(position, center);
        labels_[position] = unassigned;
    }

private:
    RowOrder order_;
    DenseMatrix view_;
    Buffer<Label> labels_;  ///< In the order of `view_`.
    QuantizedRowCache cache_;
    std::unique_ptr<Assigner> assigner_;
    bool has_bounds_ = false;
};

/// Starts with the strategy of the plan, and switches at most once.
class SortingAssigner final : public Assigner {
public:
    SortingAssigner(const Plan& plan, Precision sorted_precision, QuantizedRowCache& cache,
                    const Context& context)
        : plan_(plan),
          sorted_precision_(sorted_precision),
          cache_(cache),
          context_(context),
          assigner_(make_dense_assigner(plan, cache, context)) {}

    void assign(const Centers& centers, const std::vector<double>& shifts, double scale,
                Label* labels, const ChangeHandler& on_changes) override {
        if (n_passes_++ == tuning::sorted_min_passes && should_sort(centers)) {
            // The precision may have been raised for these rows.
            plan_.quantizer = {std::max(sorted_precision_, cache_.quantizer().precision()),
                               cache_.matrix().n_columns(), context_.kernels};
            assigner_.reset();
            assigner_ = std::make_unique<SortedRowAssigner>(plan_, cache_, labels, context_);
        }
        if (n_passes_ != tuning::sorted_min_passes) {
            assigner_->assign(centers, shifts, scale, labels, on_changes);
            return;
        }
        assigner_->assign(centers, shifts, scale, labels,
                          [&](const RowBlock& block, LabelChanges& changes, size_t thread) {
                              n_changed_ += changes.count;
                              on_changes(block, changes, thread);
                          });
    }

    void invalidate_bounds(size_t row, Label center) override {
        assigner_->invalidate_bounds(row, center);
    }

private:
    [[nodiscard]] bool should_sort(const Centers& centers) const {
        if (context_.plan_override) return true;
        const auto n_rows = static_cast<double>(cache_.matrix().n_rows());
        return static_cast<double>(n_changed_) >= tuning::sorted_min_changed_ratio * n_rows &&
               has_distant_centers(centers);
    }

    /// Whether, for most rows of a sample, the median center is much farther than the nearest.
    [[nodiscard]] bool has_distant_centers(const Centers& centers) const {
        const DenseMatrix& matrix = cache_.matrix();
        Reranker reranker(matrix, plan_.objective, context_.kernels);
        const size_t k = centers.count();
        const std::vector<Label> labels = make_label_range(k);
        const auto get_distance = [&](const Neighbor& neighbor) {
            return plan_.objective.to_distance(neighbor.cost) * neighbor.unit;
        };
        size_t n_votes = 0;
        for (size_t probe = 0; probe < tuning::sorted_probe_rows; ++probe) {
            const Rows row = reranker.read_row(probe * matrix.n_rows() / tuning::sorted_probe_rows);
            const Neighbor* sorted = reranker.sort_nearest(row, centers, labels.data(), k, k);
            const double limit = tuning::sorted_min_distance_ratio * get_distance(sorted[0]);
            n_votes += get_distance(sorted[k / 2]) > limit ? 1 : 0;
        }
        return 2 * n_votes > tuning::sorted_probe_rows;
    }

    Plan plan_;
    Precision sorted_precision_;
    QuantizedRowCache& cache_;
    Context context_;
    std::unique_ptr<Assigner> assigner_;
    size_t n_passes_ = 0;
    std::atomic<size_t> n_changed_ = 0;  ///< In the pass before the decision.
};

}  // namespace

std::unique_ptr<Assigner> make_sorting_assigner(const Plan& plan, QuantizedRowCache& cache,
                                                const Context& context) {
    const DenseMatrix& matrix = cache.matrix();
    const auto precision =
        select_sorted_precision(matrix, plan, matrix.n_rows() * bytes_per_row, context);
    if (!precision) return make_dense_assigner(plan, cache, context);
    return std::make_unique<SortingAssigner>(plan, *precision, cache, context);
}

}  // namespace fastkm
