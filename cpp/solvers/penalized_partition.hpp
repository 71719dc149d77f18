// The partition of sorted points that minimizes the inertia plus a penalty for each cluster.
#pragma once

#include "solvers/sorted_points.hpp"

namespace fastkm {

/// Solves the recurrence
///
///     total[end] = penalty + min over begin < end of (total[begin] + cost(begin, end))
///
/// in blocks of consecutive ends. If `total` is known up to index `pivot`, a cluster that begins
/// after the pivot gives at least total[pivot] + penalty. So each end at which a cluster that
/// begins at or before the pivot gives no more is final, and those ends are the next block.
///
/// Each of these clusters is a left part before the pivot and a right part after it. Its cost is
/// the sum of theirs and of Ward's term for merging them, which involves no subtraction. The costs
/// satisfy the quadrangle inequality, so the best beginning never decreases as the end increases.
class PenalizedPartitioner {
public:
    PenalizedPartitioner(const SortedPoints& points, const Context& context)
        : points_(points),
          kernels_(context.kernels),
          monitor_(context.team.monitor()),
          totals_(points.size() + 1),
          begins_(points.size() + 1) {}

    /// With a `penalty` of 0, each point is a cluster.
    Boundaries solve(double penalty) {
        const size_t n_points = points_.size();
        Boundaries boundaries;
        if (penalty == 0) {
            boundaries.resize(n_points + 1);
            std::iota(boundaries.begin(), boundaries.end(), 0);
            return boundaries;
        }
        penalty_ = penalty;
        totals_[0] = 0;
        begins_[0] = 0;
        size_t max_block_size = part_group_size;
        for (pivot_ = 0; pivot_ < n_points;) {
            compute_left_parts();
            const size_t max_end = compute_right_parts(std::min(max_block_size, n_points - pivot_));
            const size_t last_end = solve_last_end(max_end);
            solve_inner_ends(last_end);
            // Consecutive blocks have similar sizes, so this limit avoids most unused right parts.
            const size_t block_size = last_end - pivot_;
            max_block_size = last_end == max_end ? 4 * block_size
                                                 : block_size + (block_size / 4) + part_group_size;
            pivot_ = last_end;
        }
        for (size_t end = n_points; end > 0; end = begins_[end]) boundaries.push_back(end);
        boundaries.push_back(0);
        std::reverse(boundaries.begin(), boundaries.end());
        return boundaries;
    }

private:
    void compute_left_parts() {
        first_begin_ = begins_[pivot_];
        const IntervalParts parts = reserve_parts(left_storage_, pivot_ - first_begin_ + 1);
        store_part(parts, pivot_ - first_begin_, totals_[pivot_], 0, HUGE_VAL);  // It is empty.
        IntervalCost interval;
        double moment = 0;
        for (size_t i = pivot_; i-- > first_begin_;) {
            interval.extend(points_.get_distance(i, i + 1), points_.weights[i]);
            moment += points_.weights[i] * points_.get_distance(i, pivot_);
            store_part(parts, i - first_begin_, totals_[i] + interval.cost,
                       moment * interval.inverse_weight, interval.inverse_weight);
        }
        left_parts_ = parts;
        count_steps(pivot_ - first_begin_);
    }

    /// Returns the last end that can be in the block: its right part costs at most the penalty.
    size_t compute_right_parts(size_t max_count) {
        const IntervalParts parts = reserve_parts(right_storage_, max_count);
        IntervalCost interval;
        double moment = 0;
        size_t count = 0;
        for (; count < max_count; ++count) {
            const size_t i = pivot_ + count;
            interval.extend(count > 0 ? points_.get_distance(i - 1, i) : 0, points_.weights[i]);
            if (interval.cost > penalty_) break;
            moment += points_.weights[i] * points_.get_distance(pivot_, i);
            store_part(parts, count, interval.cost, moment * interval.inverse_weight,
                       interval.inverse_weight);
        }
        right_parts_ = parts;
        count_steps(count);
        return pivot_ + count;
    }

    static IntervalParts reserve_parts(std::vector<double>& storage, size_t count) {
        const size_t stride = count + part_group_size;
        if (storage.size() < 3 * stride) storage.resize(3 * stride);
        return {storage.data(), &storage[stride], &storage[2 * stride]};
    }

    static void store_part(const IntervalParts& parts, size_t index, double cost,
                           double mean_distance, double inverse_weight) {
        parts.costs[index] = cost;
        parts.mean_distances[index] = mean_distance;
        parts.inverse_weights[index] = inverse_weight;
    }

    /// Finds the block's last end by bisection. The end after the pivot always qualifies.
    size_t solve_last_end(size_t max_end) {
        size_t last_end = pivot_;
        size_t max_begin = pivot_;
        while (last_end < max_end) {
            const size_t end = max_end - ((max_end - last_end) / 2);
            if (end == pivot_ + 1) max_begin = pivot_;
            const PartMatch match = match_end(end, begins_[last_end], max_begin);
            count_steps(max_begin - begins_[last_end]);
            if (match.cost > totals_[pivot_]) {
                max_end = end - 1;
                // The rounding error of a far higher cost could hide the best beginning.
                if (match.cost <= 4 * totals_[pivot_]) max_begin = first_begin_ + match.left_index;
            } else {
                store_match(end, match);
                last_end = end;
            }
        }
        return last_end;
    }

    /// Divide and conquer, level by level: two solved ends bound the beginnings of those between.
    void solve_inner_ends(size_t last_end) {
        size_t stride = 1;
        while (2 * stride < last_end - pivot_) stride *= 2;
        for (; stride >= part_group_size; stride /= 2) {
            for (size_t end = pivot_ + stride; end < last_end; end += 2 * stride) {
                const size_t max_begin = begins_[std::min(end + stride, last_end)];
                store_match(end, match_end(end, begins_[end - stride], max_begin));
            }
            count_steps(last_end - first_begin_);
        }
        for (size_t solved = pivot_; solved + 1 < last_end; solved += part_group_size) {
            const size_t next_solved = std::min(solved + part_group_size, last_end);
            std::array<PartMatch, part_group_size> matches;
            kernels_.match_part_group(make_search(begins_[solved], begins_[next_solved]),
                                      solved - pivot_, matches.data());
            for (size_t end = solved + 1; end < next_solved; ++end)
                store_match(end, matches[end - solved - 1]);
        }
    }

    [[nodiscard]] PartSearch make_search(size_t min_begin, size_t max_begin) const {
        return {left_parts_, right_parts_, min_begin - first_begin_, max_begin - first_begin_};
    }

    [[nodiscard]] PartMatch match_end(size_t end, size_t min_begin, size_t max_begin) const {
        return kernels_.match_part(make_search(min_begin, max_begin), end - pivot_ - 1);
    }

    void store_match(size_t end, const PartMatch& match) {
        totals_[end] = match.cost + penalty_;
        begins_[end] = first_begin_ + match.left_index;
    }

    /// Checks for an interrupt once enough steps have accumulated.
    void count_steps(size_t n_steps) {
        constexpr size_t poll_interval = size_t{1} << 16U;
        n_steps_ += n_steps + 1;
        if (n_steps_ < poll_interval) return;
        n_steps_ = 0;
        monitor_.poll();
    }

    const SortedPoints& points_;
    const Kernels& kernels_;
    ProgressMonitor& monitor_;
    Buffer<double> totals_;
    Buffer<size_t> begins_;  ///< For each end, the beginning of its last cluster.
    std::vector<double> left_storage_;
    std::vector<double> right_storage_;
    IntervalParts left_parts_{};   ///< From `first_begin_` on. Each cost includes the total there.
    IntervalParts right_parts_{};  ///< For each end after `pivot_`.
    double penalty_ = 0;
    size_t pivot_ = 0;
    size_t first_begin_ = 0;
    size_t n_steps_ = 0;
};

}  // namespace fastkm
