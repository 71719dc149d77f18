// An approximation of Lloyd's algorithm on a grid of integers. It only proposes initial centers, so
// its labels need not be the nearest ones. Its results do not depend on the CPU or the threads.
#pragma once

#include "solvers/integer_rows.hpp"
#include "solvers/refine.hpp"

namespace fastkm {

/// Centers and costs are in the units of the grid. Labels, sums and candidates persist between the
/// calls of `solve`, so a call is cheap if few centers differ from the previous one.
class IntegerLloyd final : public SearchSpace {
public:
    /// From this many clusters on, a tile is compared only with its candidates.
    static constexpr size_t min_pruned_clusters = 24;

    /// No call may have more than twice `n_clusters` centers.
    IntegerLloyd(IntegerRows rows, size_t n_clusters, const Context& context);

    /// k-means++ with one trial. Returns nothing if there are too few distinct rows. The next call
    /// of `solve` must start from the result.
    std::optional<Centers> select_initial_centers(Random& random);
    /// Always ends with an update, so each center is the rounded mean of its rows.
    LabeledSolution solve(Centers centers, const SolverOptions& options) override;
    /// Like `solve`, for centers that have nearly converged. It returns no labels.
    Centers converge(Centers centers, size_t max_iter, double min_gain);
    Buffer<double> compute_costs(const LabeledSolution& last_fit) override;
    void copy_rows(const std::vector<size_t>& rows, double* out, size_t stride) const override;
    [[nodiscard]] Weights get_weights() const override {
        return {rows_.view().weights, 0.5};  // With this maximum, they are not scaled.
    }

    /// `solve` does not relocate an empty cluster, but the next round merges it at no cost.
    [[nodiscard]] bool can_improve(const Solution& solution) const override {
        return solution.inertia > 0;
    }

    [[nodiscard]] size_t row_stride() const { return rows_.stride(); }
    [[nodiscard]] double total_weight() const { return rows_.total_weight(); }
    /// The inertia at the centers of `select_initial_centers`, directly after that call.
    [[nodiscard]] double sum_costs() const;

private:
    [[nodiscard]] Word get_cost(size_t row) const { return scores_[row] + rows_.squared_norm(row); }
    [[nodiscard]] const double* get_record(size_t cluster) const {
        return sums_.records + (cluster * sums_.record_size);
    }
    [[nodiscard]] double sum_tile_costs(size_t tile) const;
    size_t draw_row(const std::vector<double>& cumulative_costs, Random& random) const;
    void set_centers(const Centers& centers, size_t first, size_t count);
    /// Compares the rows with the centers from `first_center` on, and with their current ones.
    void assign_all(size_t first_center);
    void initialize_candidates();
    void assign_candidates();
    [[nodiscard]] double compute_within(size_t cluster) const;
    /// Returns the number of iterations. `min_gain` ends them only from `min_iter` on.
    size_t iterate(const Centers& centers, size_t min_iter, size_t max_iter, double min_gain);
    [[nodiscard]] Solution make_solution(Centers centers, size_t n_iter) const;

    IntegerRows rows_;
    size_t n_clusters_;
    Context context_;
    Buffer<Word> center_words_;
    IntegerCentersView centers_{};
    Buffer<Label> labels_;
    Buffer<Word> scores_;
    Buffer<Label> summed_labels_;
    Buffer<double> records_;
    IntegerSumsView sums_{};
    Buffer<std::uint64_t> candidate_masks_;
    Buffer<Word> limits_;
    /// Each center's value when it was last compared with all tiles. Only the first are valid.
    std::vector<Word> anchors_;
    size_t n_anchors_ = 0;
    bool is_seeded_ = false;  ///< Whether the labels are those of `select_initial_centers`.
};

}  // namespace fastkm
