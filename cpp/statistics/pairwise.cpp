#include "statistics/pairwise.hpp"

namespace fastkm {
namespace {

constexpr size_t size = distance_block_size;

class PairwisePass {
public:
    PairwisePass(const Points& points, const Partitions& partitions, BlockRange range,
                 bool is_detailed, double* sums, const Context& context)
        : points_(points),
          partitions_(partitions),
          range_(range),
          is_detailed_(is_detailed),
          sums_(sums),
          kernels_(context.kernels),
          team_(context.team.limit_threads(points.cycles_for_all_pairs() / 16)),
          groups_per_task_(points.groups_per_task()),
          n_shared_with_next_(points.count),
          workers_(team_, [this] { return Worker(*this); }) {
        for (size_t i = 0; i + 1 < points.count; ++i) {
            std::uint8_t& p = n_shared_with_next_[i];
            while (p < partitions.count && get_label(p, i) == get_label(p, i + 1)) ++p;
        }
    }

    std::vector<PairExtremes> run() {
        // A precomputed matrix need not be symmetric, and reading a distance twice is cheap.
        if (points_.metric == Metric::precomputed) {
            add_rectangle({0, points_.n_groups()});
        } else {
            add_rectangle({0, range_.first});
            add_symmetric_blocks();
            add_rectangle({range_.last, points_.n_groups()});
        }
        std::vector<PairExtremes> result(partitions_.count, {HUGE_VAL, 0, HUGE_VAL});
        workers_.for_each([&](const Worker& worker) {
            for (size_t p = 0; p < result.size(); ++p) {
                const LaneExtremes& extremes = worker.extremes[p];
                for (size_t lane = 0; lane < LaneExtremes::lanes; ++lane) {
                    result[p] = {std::min(result[p].min_within, extremes.min_within[lane]),
                                 std::max(result[p].max_within, extremes.max_within[lane]),
                                 std::min(result[p].min_between, extremes.min_between[lane])};
                }
            }
        });
        return result;
    }

private:
    struct Worker {
        explicit Worker(const PairwisePass& pass)
            : builder(make_block_builder(pass.points_, true, pass.kernels_)),
              x_labels(pass.partitions_.count * size, 0.0),
              extremes(pass.partitions_.count, {}) {
            for (size_t p = 0; p < extremes.size(); ++p) {
                std::fill_n(extremes[p].min_within, LaneExtremes::lanes, HUGE_VAL);
                std::fill_n(extremes[p].min_between, LaneExtremes::lanes, HUGE_VAL);
            }
        }

        std::unique_ptr<DistanceBlockBuilder> builder;
        Buffer<double> transposed{size * size};
        Buffer<double> x_labels;
        Buffer<LaneExtremes> extremes;
    };

    [[nodiscard]] Label get_label(size_t partition, size_t point) const {
        return partitions_.labels[(partition * points_.count) + point];
    }
    [[nodiscard]] BlockLabels get_block_labels(size_t group) const {
        return {partitions_.labels + (group * size), &n_shared_with_next_[group * size],
                partitions_.count, points_.count, points_.group_size(group)};
    }

    /// Divides `range` into the parts that one task loads.
    [[nodiscard]] std::vector<BlockRange> split_range(BlockRange range) const {
        std::vector<BlockRange> parts;
        for (size_t first = range.first; first < range.last; first += groups_per_task_)
            parts.push_back({first, std::min(first + groups_per_task_, range.last)});
        return parts;
    }

    void add_rectangle(BlockRange y_range) {
        const std::vector<BlockRange> x_parts = split_range(range_);
        for (const BlockRange y_part : split_range(y_range)) {
            team_.parallel_for(x_parts.size(), [&](size_t i, size_t thread) {
                add_distances(x_parts[i], y_part, false, workers_[thread]);
            });
            report_progress(y_part);
        }
    }

    /// Round r pairs part i with part r - i, modulo their number. Each pair occurs once, no two
    /// threads add to the same part concurrently, and the order of additions is fixed.
    void add_symmetric_blocks() {
        const std::vector<BlockRange> parts = split_range(range_);
        for (size_t round = 0; round < parts.size(); ++round) {
            team_.parallel_for(parts.size(), [&](size_t i, size_t thread) {
                const size_t j = (round + parts.size() - i) % parts.size();
                if (i <= j) add_distances(parts[i], parts[j], true, workers_[thread]);
            });
            report_progress(parts[round]);
        }
    }

    void report_progress(BlockRange finished) {
        n_groups_done_ += finished.last - finished.first;
        team_.monitor().set_progress({"pairs", n_groups_done_, points_.n_groups()});
    }

    void add_distances(BlockRange x_part, BlockRange y_part, bool is_symmetric, Worker& worker) {
        worker.builder->load_groups(x_side, x_part.first, x_part.last - x_part.first);
        worker.builder->load_groups(y_side, y_part.first, y_part.last - y_part.first);
        for (size_t x = x_part.first; x < x_part.last; ++x) {
            for (size_t p = 0; p < partitions_.count && is_detailed_; ++p) {
                for (size_t i = 0; i < points_.group_size(x); ++i)
                    worker.x_labels[(p * size) + i] = get_label(p, (x * size) + i);
            }
            for (size_t y = std::max(y_part.first, is_symmetric ? x : 0); y < y_part.last; ++y) {
                team_.monitor().poll();
                double* block = worker.builder->compute_block(x, y);
                add_block(block, x, y);
                if (is_symmetric && x != y) {
                    kernels_.transpose_block(block, worker.transposed.data());
                    add_block(worker.transposed.data(), y, x);
                }
                if (is_detailed_) update_extremes(block, x, y, worker);
            }
        }
    }

    void add_block(const double* block, size_t x_group, size_t y_group) {
        double* sums = sums_ + ((x_group - range_.first) * (partitions_.n_clusters + 1) * size);
        double* total = sums + (partitions_.n_clusters * size);
        kernels_.add_cluster_sums(block, get_block_labels(y_group), sums);
        if (is_detailed_) kernels_.add_squared_distances(block, points_.group_size(y_group), total);
    }

    void update_extremes(double* block, size_t x_group, size_t y_group, Worker& worker) const {
        constexpr double ignored = std::numeric_limits<double>::quiet_NaN();
        const size_t n_x_points = points_.group_size(x_group);
        for (size_t j = 0; j < size && (x_group == y_group || n_x_points < size); ++j) {
            std::fill_n(block + (j * size) + n_x_points, size - n_x_points, ignored);
            if (x_group == y_group) block[(j * size) + j] = ignored;
        }
        kernels_.update_extremes(block, get_block_labels(y_group), worker.x_labels.data(),
                                 worker.extremes.data());
    }

    const Points& points_;
    Partitions partitions_;
    BlockRange range_;
    bool is_detailed_;
    double* sums_;
    const Kernels& kernels_;
    ThreadTeam team_;
    size_t groups_per_task_;
    size_t n_groups_done_ = 0;
    std::vector<std::uint8_t> n_shared_with_next_;
    PerThread<Worker> workers_;
};

}  // namespace

std::vector<PairExtremes> sum_pairwise_distances(const Points& points, const Partitions& partitions,
                                                 BlockRange range, bool is_detailed, double* sums,
                                                 const Context& context) {
    return PairwisePass(points, partitions, range, is_detailed, sums, context).run();
}

std::pair<std::uint64_t, std::uint64_t> count_concordant_pairs(const double* within,
                                                               size_t n_within, const double* all,
                                                               size_t n_all) {
    std::uint64_t n_less = 0;
    std::uint64_t n_greater = 0;
    for (size_t begin = 0, end = 0, all_end = 0; begin < n_within; begin = end) {
        const double value = within[begin];
        do ++end;
        while (end < n_within && within[end] == value);
        size_t all_begin = all_end;
        while (all_begin < n_all && all[all_begin] < value) ++all_begin;
        all_end = all_begin;
        while (all_end < n_all && all[all_end] == value) ++all_end;
        n_greater += (end - begin) * (all_begin - begin);
        n_less += (end - begin) * ((n_all - all_end) - (n_within - end));
    }
    return {n_less, n_greater};
}

}  // namespace fastkm
