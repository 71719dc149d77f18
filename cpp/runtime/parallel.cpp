#include "runtime/parallel.hpp"

#include <algorithm>
#include <ctime>
#include <exception>

#include "runtime/float_environment.hpp"
#include "runtime/openmp.hpp"
#include "runtime/thread_pool.hpp"

#if !defined(_WIN32)
#include <pthread.h>
#endif

namespace fastkm {
namespace {

using Clock = ProgressMonitor::Clock;

/// Stops the other threads after one thread has thrown. The first exception is rethrown.
struct Cancelled : std::exception {};

struct alignas(cache_line) TaskRange {
    std::atomic<std::size_t> next;
    std::size_t end = 0;
    double seconds = 0;
};

thread_local LoopStatistics loop_statistics;

ThreadPool& get_thread_pool() {
#if defined(_WIN32)
    // Windows destroys thread-local variables under the loader lock, where a join deadlocks.
    thread_local ThreadPool& pool = *new ThreadPool;
#else
    thread_local ThreadPool pool;
#endif
    return pool;
}

double get_seconds_since(Clock::time_point start) {
    return std::chrono::duration<double>(Clock::now() - start).count();
}

double get_thread_cpu_seconds() {
    timespec time{};
#if !defined(_WIN32)
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
#endif
    return static_cast<double>(time.tv_sec) + (1e-9 * static_cast<double>(time.tv_nsec));
}

}  // namespace

void install_fork_guard() {
#if !defined(_WIN32)
    // Stop the workers before a fork. Parent and child each start new ones on demand.
    const auto stop_workers = [] {
        if (!ThreadPool::is_inside_work()) get_thread_pool().shrink(1);
    };
    pthread_atfork(stop_workers, nullptr, nullptr);
#endif
}

LoopStatistics take_loop_statistics() { return std::exchange(loop_statistics, {}); }

void ProgressMonitor::set_progress(const Progress& progress) {
    if (std::this_thread::get_id() == owner_) progress_ = progress;
}

void ProgressMonitor::poll() {
    if (cancelled_.load(std::memory_order_relaxed)) throw Cancelled();
    if (std::this_thread::get_id() != owner_ || Clock::now() < next_report_) return;
    report_(progress_);
    next_report_ = Clock::now() + report_interval;
}

std::size_t ProgressMonitor::grant_threads(std::size_t requested) {
    if (requested <= 1 || ThreadPool::is_inside_work()) return 1;
    requested = std::min({requested, thread_limit_, get_openmp_thread_limit()});
    ThreadPool& pool = get_thread_pool();
    loop_statistics.n_threads_started += pool.grow(requested);
    if (pool.size() < requested) thread_limit_ = pool.size();
    return std::min(requested, pool.size());
}

ThreadTeam ThreadTeam::limit_threads(double cycles) const {
    constexpr double cycles_per_thread = 100'000;  // Well above the cost of waking a thread.
    const double n_threads =
        std::clamp(cycles / cycles_per_thread, 1.0, static_cast<double>(size_));
    return {static_cast<std::size_t>(n_threads), *monitor_};
}

void ThreadTeam::parallel_for(std::size_t n_tasks, const Task& run, const Finish& finish) const {
    const std::size_t n_threads = monitor_->grant_threads(std::min(size_, n_tasks));
    if (n_threads <= 1) {
        for (std::size_t task = 0; task < n_tasks; ++task) {
            monitor_->poll();
            run(task, 0);
        }
        if (finish && n_tasks > 0) finish(0);
        return;
    }

    std::vector<TaskRange> ranges(n_threads);
    for (std::size_t i = 0; i < n_threads; ++i) {
        ranges[i].next.store(n_tasks * i / n_threads, std::memory_order_relaxed);
        ranges[i].end = n_tasks * (i + 1) / n_threads;
    }
    std::atomic<bool> failed = false;
    std::exception_ptr failure;
    const auto start = Clock::now();
    const double start_cpu_seconds = get_thread_cpu_seconds();
    get_thread_pool().run(n_threads, should_spin(n_threads), [&](std::size_t thread) {
        const DefaultFloatEnvironment float_environment;
        try {
            bool has_run_task = false;
            for (std::size_t i = 0; i < n_threads; ++i) {
                TaskRange& range = ranges[(thread + i) % n_threads];
                // Reading leaves the cache line of a finished range shared among all threads.
                while (range.next.load(std::memory_order_relaxed) < range.end) {
                    const std::size_t task = range.next++;
                    if (task >= range.end) break;
                    monitor_->poll();
                    run(task, thread);
                    has_run_task = true;
                }
            }
            if (finish && has_run_task) finish(thread);
        } catch (...) {
            if (!failed.exchange(true)) failure = std::current_exception();
            monitor_->cancel();
        }
        ranges[thread].seconds = get_seconds_since(start);
    });
    loop_statistics.n_loops += 1;
    loop_statistics.seconds += get_seconds_since(start);
    loop_statistics.caller_cpu_seconds += get_thread_cpu_seconds() - start_cpu_seconds;
    for (const TaskRange& range : ranges)
        loop_statistics.busy_seconds += range.seconds / static_cast<double>(n_threads);
    if (failure) std::rethrow_exception(failure);
}

}  // namespace fastkm
