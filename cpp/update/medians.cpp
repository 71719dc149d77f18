#include "update/medians.hpp"

#include "distance/row_costs.hpp"
#include "update/column_medians.hpp"

namespace fastkm {
namespace {

/// The rows that entered, or that left, a cluster since its medians were computed.
class alignas(cache_line) MoveLog {
public:
    /// Thread-safe. Past its capacity, the log only counts.
    void append(size_t row) {
        const size_t index = n_total_.fetch_add(1, std::memory_order_relaxed) - n_cleared_;
        if (index < rows_.size()) rows_[index] = row;
    }
    void clear(size_t capacity) {
        n_cleared_ = n_total_;
        rows_ = Buffer<size_t>(capacity);
    }
    void sort() { std::sort(rows_.data(), rows_.data() + size()); }

    [[nodiscard]] size_t n_total() const { return n_total_; }
    [[nodiscard]] size_t size() const { return n_total_ - n_cleared_; }
    [[nodiscard]] bool is_complete() const { return size() <= rows_.size(); }
    [[nodiscard]] RowIndices get_rows() const { return {rows_.data(), size()}; }

private:
    std::atomic<size_t> n_total_ = 0;
    size_t n_cleared_ = 0;
    Buffer<size_t> rows_;
};

/// Adjacent columns of one cluster: the unit of parallel work.
struct ColumnGroup {
    size_t cluster;
    size_t first_column;
    size_t n_columns;
    std::vector<MedianBracket> brackets;  ///< Empty if the cluster's rows must be read again.

    void release_brackets() { brackets = std::vector<MedianBracket>(); }
};

/// While its medians stay inside their brackets, a cluster reads only the rows that moved.
class ClusterMedians final : public CenterAccumulator {
public:
    ClusterMedians(const Problem& problem, const Label* labels, size_t n_clusters,
                   const Context& context)
        : problem_(problem),
          matrix_(require_dense(problem.matrix, "k-medians")),
          labels_(labels),
          context_(context),
          element_bytes_(static_cast<double>(context.cache_bytes) /
                         static_cast<double>(matrix_.n_rows() * matrix_.n_columns())),
          clusters_(n_clusters),
          medians_(n_clusters, matrix_.n_columns()) {}
    ~ClusterMedians() override {
        try {
            // The caller's monitor could report an interrupt, which a destructor cannot pass on.
            ProgressMonitor monitor([](const Progress& /*progress*/) {});
            release_groups(std::vector<char>(clusters_.size(), 1), {context_.team.size(), monitor});
        } catch (...) {  // NOLINT(bugprone-empty-catch): members free the rest
        }
    }

    void move_rows(RowReader& /*reader*/, const RowMoves& moves, size_t /*thread*/) override {
        log_moves(moves);
    }
    void move_rows(SparseRowReader& /*reader*/, const RowMoves& moves, size_t /*thread*/) override {
        log_moves(moves);
    }
    [[nodiscard]] size_t count(size_t cluster) const override {
        return clusters_[cluster].added.n_total() - clusters_[cluster].removed.n_total();
    }
    [[nodiscard]] std::uint64_t n_updates(size_t cluster) const override {
        return clusters_[cluster].added.n_total() + clusters_[cluster].removed.n_total();
    }

    void prepare_centers() override {
        update_brackets();
        std::vector<char> is_stale(clusters_.size());
        for (size_t c = 0; c < clusters_.size(); ++c)
            is_stale[c] = clusters_[c].has_moves() && !clusters_[c].has_brackets() ? 1 : 0;
        if (std::count(is_stale.begin(), is_stale.end(), 1) > 0) recompute_medians(is_stale);
        for (size_t c = 0; c < clusters_.size(); ++c) {
            Cluster& cluster = clusters_[c];
            if (!cluster.has_moves()) continue;
            // After more moves than this, reading the whole cluster is about as fast.
            const size_t capacity = cluster.has_brackets() ? count(c) / 4 : 0;
            cluster.added.clear(capacity);
            cluster.removed.clear(capacity);
        }
        cluster_weights_ = sum_cluster_weights();
    }

    double compute_center(size_t cluster, double* center, double* remainder) const override {
        // Adding 0 converts -0 to 0.
        std::transform(medians_[cluster], medians_[cluster] + medians_.stride(), center,
                       [](double median) { return median + 0.0; });
        std::fill_n(remainder, medians_.stride(), 0.0);
        return cluster_weights_[cluster];
    }

    ClusterTotals compute_totals(const Centers& /*centers*/, double inertia) override {
        if (!global_cost_) {
            Buffer<Label> zeros(matrix_.n_rows());
            for_each_block(matrix_, context_.team.limit_threads(static_cast<double>(zeros.size())),
                           [&](const RowBlock& block, size_t /*thread*/) {
                               std::fill_n(&zeros[block.first], block.count, 0);
                           });
            Centers median(1, medians_.n_columns());
            compute_medians(zeros.data(), {1}, median);
            global_cost_ =
                compute_total(sum_cluster_costs(problem_, median, zeros.data(), context_));
        }
        return {sum_cluster_weights(), *global_cost_ - inertia};
    }

private:
    struct Cluster {
        [[nodiscard]] bool has_moves() const { return added.size() + removed.size() > 0; }
        [[nodiscard]] bool has_brackets() const {
            const auto is_valid = [](const ColumnGroup& group) { return !group.brackets.empty(); };
            return !is_outdated && !groups.empty() &&
                   std::all_of(groups.begin(), groups.end(), is_valid);
        }

        MoveLog added;
        MoveLog removed;
        std::vector<ColumnGroup> groups;
        bool is_outdated = false;  ///< Whether `groups` missed some moves.
    };

    void log_moves(const RowMoves& moves) {
        for (size_t i = 0; i < moves.count; ++i) {
            const size_t row = moves.first + static_cast<size_t>(moves.offsets[i]);
            if (moves.from != nullptr)
                clusters_[static_cast<size_t>(moves.from[i])].removed.append(row);
            clusters_[static_cast<size_t>(moves.to[i])].added.append(row);
        }
    }

    /// Applies the logged moves. A cluster for which that fails is left without brackets.
    void update_brackets() {
        std::vector<MoveLog*> logs;
        std::vector<ColumnGroup*> groups;
        size_t n_moves = 0;
        for (size_t c = 0; c < clusters_.size(); ++c) {
            Cluster& cluster = clusters_[c];
            if (!cluster.has_moves()) continue;
            if (count(c) == 0 || !cluster.has_brackets() || !cluster.added.is_complete() ||
                !cluster.removed.is_complete()) {
                cluster.is_outdated = true;
                continue;
            }
            logs.insert(logs.end(), {&cluster.added, &cluster.removed});
            n_moves += cluster.added.size() + cluster.removed.size();
            for (ColumnGroup& group : cluster.groups) groups.push_back(&group);
        }
        constexpr double sort_cycles = 50;      // For each move.
        constexpr double select_cycles = 1000;  // For each log and column.
        context_.team.limit_threads(sort_cycles * static_cast<double>(n_moves))
            .parallel_for(logs.size(), [&](size_t i, size_t /*thread*/) { logs[i]->sort(); });
        const ThreadTeam team = context_.team.limit_threads(
            select_cycles * static_cast<double>(logs.size() * matrix_.n_columns()));
        team.parallel_for(groups.size(), [&](size_t i, size_t /*thread*/) {
            ColumnGroup& group = *groups[i];
            const Cluster& cluster = clusters_[group.cluster];
            const bool is_updated = ColumnMedians(context_).update(
                matrix_.slice_columns(group.first_column, group.n_columns),
                cluster.added.get_rows(), cluster.removed.get_rows(), count(group.cluster),
                group.brackets, medians_[group.cluster] + group.first_column);
            if (!is_updated || exceeds_budget(group, count(group.cluster)))
                group.release_brackets();
        });
    }

    /// Each bracket has its own allocations, so freeing them is work for several threads.
    void release_groups(const std::vector<char>& is_selected, const ThreadTeam& team) {
        constexpr double release_cycles = 500;  // For each cluster and column.
        const auto n_selected =
            static_cast<size_t>(std::count(is_selected.begin(), is_selected.end(), 1));
        team.limit_threads(release_cycles * static_cast<double>(n_selected * matrix_.n_columns()))
            .parallel_for(clusters_.size(), [&](size_t c, size_t /*thread*/) {
                if (is_selected[c] == 0) return;
                clusters_[c].groups.clear();
                clusters_[c].is_outdated = false;
            });
    }

    void recompute_medians(const std::vector<char>& is_stale) {
        release_groups(is_stale, context_.team);
        for (ColumnGroup& group : compute_medians(labels_, is_stale, medians_))
            clusters_[group.cluster].groups.push_back(std::move(group));
    }

    /// Reads all rows of the selected clusters.
    std::vector<ColumnGroup> compute_medians(const Label* labels,
                                             const std::vector<char>& is_selected,
                                             Centers& medians) const {
        const auto is_member = [&](size_t row, size_t cluster) {
            return problem_.weights[row] > 0 && is_selected[cluster] != 0;
        };
        const ClusterMembers members(labels, matrix_.n_rows(), medians.count(), is_member,
                                     context_.team);
        std::vector<ColumnGroup> groups;
        size_t max_elements = 1;
        for (size_t c = 0; c < medians.count(); ++c) {
            if (members[c].count == 0) continue;
            const size_t step = compute_group_columns(members[c].count, members.n_rows());
            max_elements = std::max(max_elements, step * members[c].count);
            for (size_t first = 0; first < matrix_.n_columns(); first += step)
                groups.push_back({c, first, std::min(step, matrix_.n_columns() - first), {}});
        }

        const bool is_weighted = problem_.weights.has_values();
        const size_t max_sorting_threads =
            context_.cache_bytes / (max_elements * ColumnMedians::weighted_element_bytes);
        const ThreadTeam team(is_weighted
                                  ? std::clamp<size_t>(max_sorting_threads, 1, context_.team.size())
                                  : context_.team.size(),
                              context_.team.monitor());
        team.parallel_for(groups.size(), [&](size_t i, size_t /*thread*/) {
            ColumnGroup& group = groups[i];
            const DenseMatrix columns = matrix_.slice_columns(group.first_column, group.n_columns);
            const RowIndices rows = members[group.cluster];
            double* out = medians[group.cluster] + group.first_column;
            if (is_weighted) {
                ColumnMedians(context_).compute_weighted(columns, rows, problem_.weights, out);
                return;
            }
            group.brackets = ColumnMedians(context_).compute(columns, rows,
                                                             compute_sample_size(rows.count), out);
            if (exceeds_budget(group, rows.count)) group.release_brackets();
        });
        return groups;
    }

    [[nodiscard]] size_t compute_sample_size(size_t n_rows) const {
        // A bracket needs space to grow, and for the removed values.
        const double fraction = element_bytes_ / (3 * sizeof(double));
        return ColumnMedians::compute_sample_size(n_rows, std::clamp(fraction, 1.0 / 32, 0.5));
    }

    /// Wide groups read memory faster. Narrow ones need less workspace and occupy more threads.
    [[nodiscard]] size_t compute_group_columns(size_t n_rows, size_t n_rows_in_all_groups) const {
        constexpr size_t max_columns = 64;
        constexpr size_t max_workspace_elements = size_t{1} << 17U;
        const size_t n_columns = matrix_.n_columns();
        const size_t n_stored =
            problem_.weights.has_values() ? n_rows : compute_sample_size(n_rows);
        const size_t n_groups_for_threads =
            ceil_div(((2 * context_.team.size()) - 1) * n_rows, n_rows_in_all_groups);
        const size_t limit = std::min(max_columns, ceil_div(n_columns, n_groups_for_threads));
        return std::clamp<size_t>(max_workspace_elements / n_stored, 1, limit);
    }

    /// Each element of the matrix has an equal part of the budget.
    [[nodiscard]] bool exceeds_budget(const ColumnGroup& group, size_t n_rows) const {
        size_t n_bytes = 0;
        for (const MedianBracket& bracket : group.brackets) n_bytes += bracket.count_bytes();
        return static_cast<double>(n_bytes) >
               element_bytes_ * static_cast<double>(n_rows * group.n_columns);
    }

    [[nodiscard]] std::vector<double> sum_cluster_weights() const {
        std::vector<double> sums(medians_.count());
        if (problem_.weights.has_values()) {
            for (size_t row = 0; row < matrix_.n_rows(); ++row)
                sums[static_cast<size_t>(labels_[row])] += problem_.weights[row];
        } else {
            for (size_t c = 0; c < sums.size(); ++c) sums[c] = static_cast<double>(count(c));
        }
        return sums;
    }

    const Problem& problem_;
    const DenseMatrix& matrix_;
    const Label* labels_;
    Context context_;
    double element_bytes_;
    std::vector<Cluster> clusters_;
    Centers medians_;
    std::vector<double> cluster_weights_;
    std::optional<double> global_cost_;  ///< The cost of all rows at their global median.
};

}  // namespace

std::unique_ptr<CenterAccumulator> make_cluster_medians(const Problem& problem, const Label* labels,
                                                        size_t n_clusters, const Context& context) {
    return std::make_unique<ClusterMedians>(problem, labels, n_clusters, context);
}

}  // namespace fastkm
