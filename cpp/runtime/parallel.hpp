// Parallel loops that can be interrupted.
#pragma once

#include <atomic>
#include <chrono>
#include <cstddef>
#include <functional>
#include <limits>
#include <memory>
#include <thread>
#include <utility>
#include <vector>

namespace fastkm {

/// Keeps parallel loops usable in a forked child. Call it once.
void install_fork_guard();

struct Progress {
    const char* stage;
    std::size_t done;
    std::size_t total;
};

/// Totals over the loops that ran on several threads, for benchmarks and tests.
struct LoopStatistics {
    std::size_t n_loops = 0;  ///< Each loop ends with one barrier.
    std::size_t n_threads_started = 0;
    double seconds = 0;
    double busy_seconds = 0;  ///< The mean working time of a loop's threads.
    double caller_cpu_seconds = 0;
};

/// Returns the calling thread's statistics, and resets them.
LoopStatistics take_loop_statistics();

/// Reports progress periodically. The caller cancels the work by throwing from `report`.
class ProgressMonitor {
public:
    using Clock = std::chrono::steady_clock;

    explicit ProgressMonitor(std::function<void(const Progress&)> report)
        : report_(std::move(report)) {}

    /// Any thread may call these, but only the thread that created the monitor reports.
    void set_progress(const Progress& progress);
    void poll();

    void cancel() { cancelled_ = true; }

    /// Returns a loop's thread count. After a thread fails to start, later loops use no more.
    std::size_t grant_threads(std::size_t requested);

private:
    static constexpr std::chrono::milliseconds report_interval{100};

    std::function<void(const Progress&)> report_;
    std::thread::id owner_ = std::this_thread::get_id();
    Clock::time_point next_report_ = Clock::now() + report_interval;
    std::size_t thread_limit_ = std::numeric_limits<std::size_t>::max();
    Progress progress_{"reading", 0, 0};
    std::atomic<bool> cancelled_ = false;
};

class ThreadTeam {
public:
    using Task = std::function<void(std::size_t task, std::size_t thread)>;
    using Finish = std::function<void(std::size_t thread)>;

    ThreadTeam(std::size_t size, ProgressMonitor& monitor) : size_(size), monitor_(&monitor) {}

    [[nodiscard]] std::size_t size() const { return size_; }
    [[nodiscard]] ProgressMonitor& monitor() const { return *monitor_; }
    [[nodiscard]] ThreadTeam single_threaded() const { return {1, *monitor_}; }
    /// Returns a team with only as many threads as a loop of `cycles` CPU cycles can use.
    [[nodiscard]] ThreadTeam limit_threads(double cycles) const;

    /// Runs every task and rethrows the first exception. In every loop a thread starts with the
    /// same range of tasks, for cache locality, and then steals from the other ranges. Each
    /// thread that has run a task then calls `finish`. A nested loop runs on one thread.
    void parallel_for(std::size_t n_tasks, const Task& run, const Finish& finish = {}) const;

private:
    std::size_t size_;
    ProgressMonitor* monitor_;
};

/// One value for each thread, which that thread constructs on first access.
template <class T>
class PerThread {
public:
    template <class Make>
    PerThread(const ThreadTeam& team, Make make)
        // NOLINTNEXTLINE(modernize-make-unique): it would move the value, which need not be movable
        : make_([make] { return std::unique_ptr<T>(new T(make())); }), values_(team.size()) {}

    T& operator[](std::size_t thread) {
        if (!values_[thread]) values_[thread] = make_();
        return *values_[thread];
    }

    template <class Function>
    void for_each(Function function) {
        for (auto& value : values_) {
            if (value) function(*value);
        }
    }

private:
    std::function<std::unique_ptr<T>()> make_;
    std::vector<std::unique_ptr<T>> values_;
};

}  // namespace fastkm
