// The graph whose nodes are the clusters, and whose edge from a to b costs as much as the cheapest
// move of a row from a to b.
#pragma once

#include "assignment/move_scanner.hpp"

namespace fastkm {

/// An edge lists only its cheapest moves, if any, and has a lower bound on the costs of the others.
/// Rows that have left their cluster are removed lazily. So a stored cost is a lower bound, until
/// `find_cheapest` has confirmed it. No result depends on the order of the insertions.
class MoveGraph {
public:
    explicit MoveGraph(size_t n_nodes)
        : stride_(pad_to_lanes(n_nodes)),
          costs_(n_nodes * stride_),
          list_indices_(n_nodes * stride_) {}

    /// Removes all edges.
    void clear() {
        std::fill_n(costs_.data(), costs_.size(), HUGE_VAL);
        release_lists();
    }
    /// Frees the listed moves. The costs of the edges remain as their lower bounds.
    void release_lists() {
        std::fill_n(list_indices_.data(), list_indices_.size(), no_list);
        lists_.clear();
        n_insertions_ = 0;
    }
    /// The number of moves that were listed since the lists were last released.
    [[nodiscard]] size_t n_insertions() const { return n_insertions_; }

    /// The costs of the edges from `source`, padded with infinities.
    [[nodiscard]] const double* get_costs(size_t source) const { return &costs_[source * stride_]; }
    /// For an edge that has no rows to move.
    void set_cost(size_t source, size_t target, double cost) {
        costs_[(source * stride_) + target] = cost;
    }

    [[nodiscard]] bool has_list(size_t source, size_t target) const {
        return list_indices_[(source * stride_) + target] != no_list;
    }
    /// A lower bound on the costs of the edge's unlisted moves.
    [[nodiscard]] double get_bound(size_t source, size_t target) const {
        const size_t edge = (source * stride_) + target;
        return list_indices_[edge] == no_list ? costs_[edge] : lists_[list_indices_[edge]].bound;
    }
    /// Adds unlisted moves that cost at least `bound`.
    void add_bound(size_t source, size_t target, double bound) {
        const size_t edge = (source * stride_) + target;
        costs_[edge] = std::min(costs_[edge], bound);
        if (list_indices_[edge] == no_list) return;
        double& known = lists_[list_indices_[edge]].bound;
        known = std::min(known, bound);
    }
    void add_move(size_t source, const RowMove& move) {
        const size_t edge = (source * stride_) + static_cast<size_t>(move.target);
        std::vector<RowMove>& heap = ensure_list(edge).heap;
        heap.push_back(move);
        std::push_heap(heap.begin(), heap.end(), IsCostlier());
        costs_[edge] = std::min(costs_[edge], move.cost);
        n_insertions_ += 1;
    }

    /// Updates the edge's cost. Returns its cheapest move, or null if that may be unlisted.
    const RowMove* find_cheapest(size_t source, size_t target, const Label* labels) {
        const size_t edge = (source * stride_) + target;
        if (list_indices_[edge] == no_list) return nullptr;
        MoveList& list = lists_[list_indices_[edge]];
        std::vector<RowMove>& heap = list.heap;
        while (!heap.empty() && static_cast<size_t>(labels[heap.front().row]) != source) {
            std::pop_heap(heap.begin(), heap.end(), IsCostlier());
            heap.pop_back();
        }
        const bool is_listed = !heap.empty() && heap.front().cost <= list.bound;
        costs_[edge] = is_listed ? heap.front().cost : list.bound;
        return is_listed ? heap.data() : nullptr;
    }

    /// The number of times that `replace_moves` was called for the edge.
    size_t count_replacements(size_t source, size_t target) {
        return ensure_list((source * stride_) + target).n_replacements;
    }
    /// Sets the edge's cheapest `moves`, and the `bound` on all its others.
    void replace_moves(size_t source, size_t target, const std::vector<RowMove>& moves,
                       double bound) {
        const size_t edge = (source * stride_) + target;
        MoveList& list = ensure_list(edge);
        list.heap = moves;
        std::make_heap(list.heap.begin(), list.heap.end(), IsCostlier());
        costs_[edge] = moves.empty() ? bound : list.heap.front().cost;
        list.bound = std::max(bound, costs_[edge]);  // Rounding must not hide the cheapest move.
        list.n_replacements += 1;
        n_insertions_ += moves.size();
    }

private:
    static constexpr std::uint32_t no_list = UINT32_MAX;

    struct MoveList {
        std::vector<RowMove> heap;
        double bound;
        size_t n_replacements;
    };

    struct IsCostlier {
        bool operator()(const RowMove& a, const RowMove& b) const {
            return a.cost != b.cost ? a.cost > b.cost : a.row > b.row;
        }
    };

    MoveList& ensure_list(size_t edge) {
        if (list_indices_[edge] == no_list) {
            list_indices_[edge] = static_cast<std::uint32_t>(lists_.size());
            lists_.push_back({{}, costs_[edge], 0});
        }
        return lists_[list_indices_[edge]];
    }

    size_t stride_;
    Buffer<double> costs_;
    Buffer<std::uint32_t> list_indices_;
    std::vector<MoveList> lists_;
    size_t n_insertions_ = 0;
};

}  // namespace fastkm
