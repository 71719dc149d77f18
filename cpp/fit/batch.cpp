#include "fit/batch.hpp"

#include <condition_variable>
#include <mutex>

#include "fit/fit.hpp"

namespace fastkm {
namespace {

// These values affect only the speed.
constexpr double serial_fraction = 0.2;  ///< Of one fit, in Amdahl's law.
constexpr double passes_per_fit = 50;
/// The budget of concurrent fits is divided among at most this many, so that each can cache its
/// rows. A fit uses no more of it than its rows need.
constexpr size_t max_budget_parts = 4;

/// Returns how many of the largest fits should run one at a time, each on all threads. The others
/// run concurrently, which is more efficient but takes at least as long as the largest of them.
size_t count_sequential_fits(const std::vector<double>& descending_cycles, const ThreadTeam& team) {
    const auto n_threads = static_cast<double>(team.size());
    double remaining = std::accumulate(descending_cycles.begin(), descending_cycles.end(), 0.0);
    double sequential_time = 0;
    std::pair best(std::numeric_limits<double>::infinity(), size_t{0});
    for (size_t count = 0; count < descending_cycles.size(); ++count) {
        const double cycles = descending_cycles[count];
        best = std::min(best, {sequential_time + std::max(cycles, remaining / n_threads), count});
        const auto n_usable = static_cast<double>(team.limit_threads(cycles).size());
        if (n_usable == 1) return best.second;
        sequential_time += cycles * (serial_fraction + ((1 - serial_fraction) / n_usable));
        remaining -= cycles;
    }
    return std::min(best, {sequential_time, descending_cycles.size()}).second;
}

class BatchRunner {
public:
    BatchRunner(const std::vector<double>& pass_cycles, const RunFit& run, const Context& context)
        : run_(run), context_(context), order_(pass_cycles.size()) {
        std::iota(order_.begin(), order_.end(), 0);
        std::stable_sort(order_.begin(), order_.end(),
                         [&](size_t a, size_t b) { return pass_cycles[a] > pass_cycles[b]; });
        for (const size_t index : order_) cycles_.push_back(pass_cycles[index]);
    }

    void run(bool has_parallel_fits) {
        const size_t n_sequential =
            has_parallel_fits ? count_sequential_fits(cycles_, context_.team) : 0;
        while (next_ < n_sequential)
            run_fit(order_[next_++], context_.team.size(), context_.cache_bytes);

        const ThreadTeam team = context_.team.limit_threads(
            passes_per_fit * std::accumulate(cycles_.begin(), cycles_.end(), 0.0));
        const size_t n_workers = std::min(team.size(), order_.size() - n_sequential);
        team.parallel_for(n_workers, [&](size_t /*worker*/, size_t thread) {
            const size_t cache_bytes = context_.cache_bytes / std::min(n_workers, max_budget_parts);
            for (size_t rank = next_++; rank < order_.size(); rank = next_++)
                run_fit(order_[rank], 1, cache_bytes);
            if (thread == 0) wait_until_finished();
        });
    }

private:
    /// Throws if the batch was interrupted.
    void poll() {
        context_.team.monitor().set_progress({"fitting", n_finished_, order_.size()});
        context_.team.monitor().poll();
    }

    void run_fit(size_t index, size_t n_threads, size_t cache_bytes) {
        poll();
        // An error in a parallel loop cancels its monitor, so each fit has its own.
        ProgressMonitor monitor([this](const Progress& /*stage*/) { poll(); });
        try {
            run_(index,
                 {context_.kernels, {n_threads, monitor}, cache_bytes, context_.plan_override});
        } catch (const std::invalid_argument&) {  // NOLINT(bugprone-empty-catch)
            // The caller sees that this fit has stored no result.
        }
        if (++n_finished_ < order_.size()) return;
        const std::scoped_lock lock(mutex_);
        finished_.notify_one();
    }

    /// Only the calling thread receives signals, so it keeps polling while the others finish.
    void wait_until_finished() {
        constexpr std::chrono::milliseconds poll_interval{20};
        const auto is_finished = [this] { return n_finished_ == order_.size(); };
        while (!is_finished()) {
            poll();
            std::unique_lock lock(mutex_);
            finished_.wait_for(lock, poll_interval, is_finished);
        }
    }

    const RunFit& run_;
    const Context& context_;
    std::vector<size_t> order_;   ///< The largest fit is first.
    std::vector<double> cycles_;  ///< In that order.
    std::atomic<size_t> next_ = 0;
    std::atomic<size_t> n_finished_ = 0;
    std::mutex mutex_;
    std::condition_variable finished_;
};

}  // namespace

void run_batch(const std::vector<double>& pass_cycles, Algorithm algorithm, const RunFit& run,
               const Context& context) {
    BatchRunner(pass_cycles, run, context)
        .run(algorithm == Algorithm::lloyd || algorithm == Algorithm::hierarchical);
}

LabeledSolution fit_gathered(const Matrix& matrix, const double* weights,
                             const std::vector<size_t>& training_rows, const FitOptions& options,
                             Context context) {
    if (!training_rows.empty()) return fit_sample(matrix, weights, training_rows, options, context);
    const auto* dense = dynamic_cast<const DenseMatrix*>(&matrix);
    if (dense == nullptr || dense->get_block_bytes(0).size > 0 ||
        dense->packed_bytes() > context.cache_bytes / 2)
        return fit(matrix, weights, options, context);
    context.cache_bytes -= dense->packed_bytes();
    return fit(dense->pack(context), weights, options, context);
}

}  // namespace fastkm
