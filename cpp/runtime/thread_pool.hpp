// The worker threads of one calling thread. OpenMP's teams cannot serve here: libgomp destroys the
// threads that a smaller team does not use, and a full team wakes every thread for every loop.
#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "runtime/buffer.hpp"

namespace fastkm {

/// Lets one thread wait for a condition on atomics: it spins briefly, and then blocks.
class alignas(cache_line) Waiter {
public:
    template <class Condition>
    void wait_until(bool spins, Condition condition);
    /// Must be called after the condition has become true. It is cheap unless the thread blocks.
    void notify();

private:
    std::atomic<bool> is_blocked_ = false;
    std::mutex mutex_;
    std::condition_variable condition_;
};

class ThreadPool {
public:
    using Work = std::function<void(std::size_t thread)>;

    ThreadPool() = default;
    ThreadPool(const ThreadPool&) = delete;
    ThreadPool& operator=(const ThreadPool&) = delete;
    ~ThreadPool() { shrink(1); }

    /// The number of threads, including the calling thread.
    [[nodiscard]] std::size_t size() const { return workers_.size() + 1; }
    /// Starts threads until there are `n_threads`. If one fails to start, it stops half of the
    /// threads, to leave address space for the heap. Returns how many threads it started.
    std::size_t grow(std::size_t n_threads);
    void shrink(std::size_t n_threads);

    /// Calls `work(0)`, and `work(i)` on each thread `i < n_threads` that is scheduled before that
    /// call returns. So `work(0)` must be able to do everything. `work` must not throw.
    void run(std::size_t n_threads, bool spins, const Work& work);
    /// Whether the calling thread is inside the `work` of any pool.
    static bool is_inside_work();

private:
    struct Worker {
        Waiter waiter;
        std::atomic<bool> should_stop = false;
        std::thread thread;
    };

    void run_worker(Worker& worker, std::size_t index);
    void notify_children(std::size_t index, std::size_t n_threads);
    void leave_loop();

    std::vector<std::unique_ptr<Worker>> workers_;  ///< Thread `i` is at index `i - 1`.
    std::mutex workers_mutex_;                      ///< Held while `grow` starts threads.
    Waiter caller_;
    /// The loop's serial number in the high half, and its thread count in the low half. The count
    /// is 0 once no thread may enter.
    alignas(cache_line) std::atomic<std::uint64_t> loop_ = 0;
    std::atomic<bool> spins_ = false;
    const Work* work_ = nullptr;
    alignas(cache_line) std::atomic<std::size_t> n_active_ = 0;
};

}  // namespace fastkm
