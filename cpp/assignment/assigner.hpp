// The assignment step. For dense rows, bounds prune most rows, a low-precision filter decides most
// of the others, and the reference distance re-ranks the remaining candidates.
#pragma once

#include "assignment/plan.hpp"
#include "distance/reranker.hpp"

namespace fastkm {

class Assigner {
public:
    /// Receives the rows of a block whose nearest center is not their label, and relabels them.
    using ChangeHandler =
        std::function<void(const RowBlock& block, LabelChanges& changes, size_t thread)>;

    virtual ~Assigner() = default;

    /// Makes one pass over all rows. `shifts` has the cost of each center's move since the last
    /// pass, with differences multiplied by `scale`. It is empty for the first pass, in which
    /// `labels` may be uninitialized.
    virtual void assign(const Centers& centers, const std::vector<double>& shifts, double scale,
                        Label* labels, const ChangeHandler& on_changes) = 0;
    /// Must be called before the caller moves `row` away from `center`.
    virtual void invalidate_bounds(size_t row, Label center) = 0;
};

/// What a dense assigner retains between passes, apart from the labels and the quantized rows.
struct AssignerState {
    Buffer<float> bounds;
    std::vector<Label> center_in_slot;  ///< The order of the centers in Yinyang's panels.
    double excess_cycles = 0;           ///< See `PrecisionCostModel`.
    bool needs_higher_precision = false;
    size_t n_rows_filtered = 0;  ///< In the last pass.
};

class ResumableAssigner : public Assigner {
public:
    /// Can be moved to another assigner with the same plan and rows.
    AssignerState& state() { return state_; }

protected:
    AssignerState state_;
};

/// Converts `shifts` to upper bounds on the distances moved, multiplied by `unit_ratio`. Each is
/// finite, and zero only if the center did not move.
std::vector<float> to_drift(const std::vector<double>& shifts, const Objective& objective,
                            double unit_ratio);

/// The base class of the bound strategies that filter one block of rows at a time.
class DenseAssigner : public ResumableAssigner {
public:
    void assign(const Centers& centers, const std::vector<double>& shifts, double scale,
                Label* labels, const ChangeHandler& on_changes) final;

protected:
    struct Worker {
        explicit Worker(DenseAssigner& owner);
        void flush_pending(const ChangeHandler& on_changes) const;

        DenseAssigner& owner;
        QuantizedRowReader codes;
        Reranker reranker;
        std::unique_ptr<LabelChanges> changes = std::make_unique<LabelChanges>();
        std::unique_ptr<LabelChanges> pending = std::make_unique<LabelChanges>();
        RowBlock pending_block{};  ///< The previous block, whose changes are in `pending`.
        size_t thread = 0;
        size_t first_row = 0;
        size_t n_rows_filtered = 0;
        size_t n_pairs_filtered = 0;
        size_t n_rows_reranked = 0;
        size_t n_pairs_reranked = 0;
    };

    DenseAssigner(const Plan& plan, QuantizedRowCache& cache, const Context& context);

    /// Quantizes the centers. `drift` has an upper bound on each center's move, in filter units.
    virtual void set_centers(const std::vector<float>& drift, bool is_new_precision) = 0;
    /// Fills `worker.changes`. If `is_first_pass`, the block's bounds are uninitialized.
    virtual void find_changes(const RowBlock& block, const Label* labels, bool is_first_pass,
                              Worker& worker, const RerankCallback& reranker) = 0;

    /// The part of the memory budget that `n_bounds` bounds leave for the quantized rows.
    [[nodiscard]] size_t compute_remaining_budget(size_t n_bounds) const {
        return context_.cache_bytes - std::min(context_.cache_bytes, n_bounds * sizeof(float));
    }

    const DenseMatrix& matrix_;
    QuantizedRowCache& cache_;
    Context context_;
    const Centers* centers_ = nullptr;
    QuantizedCenters quantized_;
    const Objective& objective_;

private:
    static Label rerank_row(void* context, size_t offset, const Label* candidates, size_t count,
                            float* distances);
    static void prefetch_row(void* context, size_t offset);
    Worker& filter_block(const RowBlock& block, const Label* labels, bool is_first_pass,
                         size_t thread);
    /// Adds the work since the last call, multiplied by `factor`, to the cost model.
    bool is_precision_insufficient(double factor);
    /// Filters a few rows, to detect insufficient precision before a full pass.
    bool is_sample_too_ambiguous();

    PerThread<Worker> workers_;
    PrecisionCostModel cost_model_;
};

/// Prepares `cache`, and returns an assigner with the strategy of `plan`.
std::unique_ptr<ResumableAssigner> make_dense_assigner(const Plan& plan, QuantizedRowCache& cache,
                                                       const Context& context);

}  // namespace fastkm
