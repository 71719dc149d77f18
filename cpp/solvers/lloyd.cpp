#include "solvers/lloyd.hpp"

#include <numeric>

#include "solvers/center_shift.hpp"
#include "solvers/momentum.hpp"

namespace fastkm {
namespace {

class LloydSolver {
public:
    LloydSolver(RowSource& source, CenterAccumulator& accumulator, Centers centers, double scale,
                const SolverOptions& options, const Context& context)
        : source_(source),
          accumulator_(accumulator),
          centers_(std::move(centers)),
          k_(centers_.count()),
          scale_(scale),
          options_(options),
          context_(context.limit_threads(4.0 * static_cast<double>(k_ * centers_.n_columns()))),
          weights_(k_),
          n_updates_seen_(k_),
          workspaces_(context_.team, [this] { return Centers(2, centers_.n_columns()); }) {}

    Solution run(const CheckpointHooks& hooks) {
        decomposition_ = hooks.initial_state.decomposition;
        // An empty cluster keeps its initial center, so the labels must use its rounded value.
        for (size_t c = 0; c < k_; ++c) options_.round(centers_[c], centers_.n_columns());
        source_.assign(centers_, {}, accumulator_);
        if (options_.min_gain > 0) momentum_.emplace(centers_);
        if (options_.max_iter == 0) return finish(0, StopReason::max_iter);
        for (size_t n_iter = hooks.initial_state.n_iter + 1;; ++n_iter) {
            context_.team.monitor().set_progress({"iterating", n_iter, options_.max_iter});
            const bool is_last = n_iter >= options_.max_iter;
            const bool skips_assignment = is_last && options_.ends_with_update;
            std::optional<Centers> previous;
            if (options_.min_kept_gain > 0 && find_empty_clusters().empty())
                previous = centers_.copy();
            const double momentum_factor = is_last ? 0 : select_momentum_factor(n_iter);
            if (!skips_assignment) relocate_empty_clusters();
            update_centers(momentum_factor);
            if (previous && try_discard_update(*previous))
                return finish(n_iter, StopReason::tolerance);
            if (skips_assignment)
                return {std::move(centers_), count_sizes(), weights_, {}, 0, 0, n_iter,
                        StopReason::max_iter};
            cluster_costs_.clear();
            const bool is_stable = source_.assign(centers_, shifts_, accumulator_) == 0;
            if (momentum_factor > 0) {  // A fit ends only with centers that are means.
                if (is_stable) gain_ = 0;
                continue;
            }
            const bool has_empty = !find_empty_clusters().empty();
            if (is_stable) {
                // As in scikit-learn and R, the pass that finds no change counts as an iteration,
                // unless another rule has already ended the fit.
                return finish(
                    is_last || is_within_tolerance() ? n_iter : n_iter + 1,
                    has_empty ? StopReason::too_few_distinct_rows : StopReason::labels_stable);
            }
            // A rounded unit center differs slightly from its row, so relocation might never end.
            if (has_empty && total_shift_ == 0)
                return finish(n_iter, StopReason::too_few_distinct_rows);
            if (!has_empty && is_within_tolerance()) return finish(n_iter, StopReason::tolerance);
            if (is_last) return finish(n_iter, StopReason::max_iter);
            if (hooks.save) hooks.save(centers_, {n_iter, decomposition_});
        }
    }

private:
    [[nodiscard]] std::vector<Label> find_empty_clusters() const {
        std::vector<Label> empty;
        for (size_t cluster = 0; cluster < k_; ++cluster) {
            if (accumulator_.count(cluster) == 0) empty.push_back(static_cast<Label>(cluster));
        }
        return empty;
    }

    [[nodiscard]] std::vector<size_t> count_sizes() const {
        std::vector<size_t> sizes(k_);
        for (size_t cluster = 0; cluster < k_; ++cluster)
            sizes[cluster] = accumulator_.count(cluster);
        return sizes;
    }

    /// Each empty cluster, in order, takes the farthest row of any cluster with two or more rows.
    void relocate_empty_clusters() {
        const std::vector<Label> empty = find_empty_clusters();
        if (empty.empty()) return;
        std::vector<Move> moves;
        std::vector<size_t> n_removed(k_);
        // At most one row of each non-empty cluster is skipped, so k rows are enough.
        for (const auto& [cost, row, label] : source_.find_farthest_rows(centers_, k_)) {
            const auto from = static_cast<size_t>(label);
            if (moves.size() == empty.size() || accumulator_.count(from) < n_removed[from] + 2)
                continue;
            moves.emplace_back(row, empty[moves.size()]);
            n_removed[from] += 1;
        }
        source_.move_rows(moves, accumulator_);
    }

    /// It is 0 near the end of the fit, and while clusters are relocated.
    [[nodiscard]] double select_momentum_factor(size_t n_iter) const {
        const bool is_ending = n_iter > 1 && gain_ < options_.min_gain;
        if (!momentum_ || is_ending || !find_empty_clusters().empty()) return 0;
        return compute_momentum_factor(n_iter);
    }

    void update_centers(double momentum_factor) {
        const size_t batch = std::clamp<size_t>(4096 / centers_.n_columns(), 1, 16);
        shifts_.assign(k_, 0);
        accumulator_.prepare_centers();
        context_.team.parallel_for(ceil_div(k_, batch), [&](size_t task, size_t thread) {
            for (size_t c = task * batch; c < std::min(k_, (task + 1) * batch); ++c) {
                const std::uint64_t n_updates = accumulator_.n_updates(c);
                if (accumulator_.count(c) > 0 &&
                    (std::exchange(n_updates_seen_[c], n_updates) != n_updates ||
                     (momentum_ && momentum_->is_extrapolated(c))))
                    update_center(c, momentum_factor, workspaces_[thread]);
            }
        });
        total_shift_ = std::accumulate(shifts_.begin(), shifts_.end(), 0.0);
        gain_ = std::inner_product(shifts_.begin(), shifts_.end(), weights_.begin(), 0.0);
    }

    void update_center(size_t cluster, double momentum_factor, Centers& workspace) {
        const Objective& objective = options_.objective();
        const size_t n_columns = centers_.n_columns();
        double* center = workspace[0];
        weights_[cluster] = accumulator_.compute_center(cluster, center, workspace[1]);
        // If the rows' mean is zero, all unit centers have the same cost, so the old one stays.
        if (objective.center_kind == CenterKind::normalized_mean &&
            !normalize_row(center, n_columns))
            return;
        if (momentum_ &&
            momentum_->extrapolate(cluster, centers_[cluster], momentum_factor, scale_, center) &&
            objective.center_kind == CenterKind::normalized_mean)
            normalize_row(center, n_columns);
        options_.round(center, n_columns);
        const CostKernel compute_cost = context_.kernels.*objective.cost_kernel;
        shifts_[cluster] = compute_center_shift(centers_, cluster, center, compute_cost, scale_);
        if (shifts_[cluster] > 0) std::copy_n(center, n_columns, centers_[cluster]);
    }

    /// Restores the `previous` centers if the update gained less than `min_kept_gain`.
    bool try_discard_update(Centers& previous) {
        const auto is_small = [&](const CostDecomposition& costs) {
            return gain_ < options_.min_kept_gain * costs.inertia;
        };
        if (total_shift_ == 0 || (decomposition_ && !is_small(*decomposition_))) return false;
        std::swap(centers_, previous);
        if (is_small(compute_costs())) return true;
        std::swap(centers_, previous);
        return false;
    }

    /// Whether the last update was small relative to both the data's variance and the inertia.
    bool is_within_tolerance() {
        if (total_shift_ == 0 || gain_ < options_.min_gain) return true;
        if (options_.tol == 0) return false;
        const auto is_small = [&](const CostDecomposition& costs) {
            const double n_elements = costs.weight * static_cast<double>(centers_.n_columns());
            return total_shift_ <= options_.tol * ((costs.inertia + costs.between) / n_elements) &&
                   gain_ <= options_.tol * costs.inertia;
        };
        // The inertia never increases, so an earlier decomposition is enough to return false.
        return (!decomposition_ || is_small(*decomposition_)) && is_small(compute_costs());
    }

    /// Reads the rows at most once for each assignment.
    CostDecomposition compute_costs() {
        if (decomposition_ && !cluster_costs_.empty()) return *decomposition_;
        cluster_costs_ = source_.sum_cluster_costs(centers_);
        const double inertia = compute_total(cluster_costs_);
        totals_ = accumulator_.compute_totals(centers_, inertia);
        const double weight = std::accumulate(totals_.weights.begin(), totals_.weights.end(), 0.0);
        return decomposition_.emplace(CostDecomposition{inertia, totals_.between, weight});
    }

    Solution finish(size_t n_iter, StopReason stop) {
        const CostDecomposition costs = compute_costs();
        // Only rounding makes `costs.between` negative, or nonzero for a single cluster.
        const bool is_single_cluster = find_empty_clusters().size() + 1 == k_;
        const double between = is_single_cluster ? 0 : std::max(0.0, costs.between);
        Solution result{std::move(centers_), count_sizes(), totals_.weights, {},
                        costs.inertia,       between,       n_iter,          stop};
        for (const BinnedSum& cost : cluster_costs_) result.within.push_back(cost.value());
        return result;
    }

    RowSource& source_;
    CenterAccumulator& accumulator_;
    Centers centers_;
    size_t k_;
    double scale_;
    SolverOptions options_;
    Context context_;
    std::vector<double> weights_;
    std::vector<std::uint64_t> n_updates_seen_;
    std::vector<double> shifts_;  ///< The cost of each center's move in the last update.
    double total_shift_ = 0;
    double gain_ = 0;  ///< An upper bound on that update's decrease in the inertia.
    std::optional<Momentum> momentum_;
    std::optional<CostDecomposition> decomposition_;
    std::vector<BinnedSum> cluster_costs_;  ///< Empty until computed for the current labels.
    ClusterTotals totals_{};
    PerThread<Centers> workspaces_;
};

}  // namespace

Solution run_lloyd(RowSource& source, CenterAccumulator& accumulator, Centers centers, double scale,
                   const SolverOptions& options, const Context& context,
                   const CheckpointHooks& hooks) {
    return LloydSolver(source, accumulator, std::move(centers), scale, options, context).run(hooks);
}

}  // namespace fastkm
