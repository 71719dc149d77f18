#include "runtime/thread_pool.hpp"

#include <chrono>
#include <exception>

#include "runtime/openmp.hpp"

#if defined(__linux__)
#include <pthread.h>
#endif

namespace fastkm {
namespace {

constexpr std::uint64_t loop_increment = std::uint64_t{1} << 32U;
/// Longer than the serial code between two loops of a call.
constexpr std::chrono::microseconds spin_time{500};
/// Threads notify each other in a tree, because each notification can be a system call.
constexpr std::size_t n_children = 4;
constexpr std::size_t heap_reserve_bytes = std::size_t{16} << 20U;

thread_local bool is_working = false;

void pause_processor() {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    asm volatile("isb");
#endif
}

/// Keeps the inherited affinity if `cpus` is empty.
void set_affinity([[maybe_unused]] std::thread& thread,
                  [[maybe_unused]] const std::vector<int>& cpus) {
#if defined(__linux__)
    if (cpus.empty()) return;
    cpu_set_t mask{};
    for (const int cpu : cpus) CPU_SET(static_cast<std::size_t>(cpu), &mask);
    pthread_setaffinity_np(thread.native_handle(), sizeof mask, &mask);
#endif
}

}  // namespace

template <class Condition>
void Waiter::wait_until(bool spins, Condition condition) {
    using Clock = std::chrono::steady_clock;
    for (const auto deadline = Clock::now() + spin_time; spins && Clock::now() < deadline;) {
        for (int i = 0; i < 64; ++i) {
            if (condition()) return;
            pause_processor();
        }
        std::this_thread::yield();  // The thread that it waits for may share this CPU.
    }
    std::unique_lock lock(mutex_);
    is_blocked_ = true;
    condition_.wait(lock, condition);
    is_blocked_ = false;
}

void Waiter::notify() {
    if (!is_blocked_) return;
    // Once the mutex is free, the thread cannot be between its test and its wait.
    {
        const std::scoped_lock lock(mutex_);
    }
    condition_.notify_one();
}

std::size_t ThreadPool::grow(std::size_t n_threads) {
    if (n_threads <= size()) return 0;
    const std::size_t old_size = size();
    std::unique_lock lock(workers_mutex_);
    try {
        const Buffer<char> heap_reserve(
            heap_reserve_bytes);  // The stacks must leave this much free.
        // `OMP_PROC_BIND` binds the main thread to one place, which new threads must not inherit.
        const std::vector<int> cpus = get_openmp_place_cpus();
        workers_.reserve(n_threads);
        while (size() < n_threads) {
            auto worker = std::make_unique<Worker>();
            worker->thread = std::thread(&ThreadPool::run_worker, this, std::ref(*worker), size());
            set_affinity(worker->thread, cpus);
            workers_.push_back(std::move(worker));
            ++n_active_;
        }
    } catch (const std::exception&) {
        for (std::size_t i = size() / 2; i < workers_.size(); ++i) workers_[i]->should_stop = true;
    }
    lock.unlock();
    caller_.wait_until(false, [this] { return n_active_ == 0; });
    const std::size_t n_started = size() - old_size;
    if (size() < n_threads) shrink((size() / 2) + 1);
    return n_started;
}

void ThreadPool::shrink(std::size_t n_threads) {
    for (; size() > n_threads; workers_.pop_back()) {
        Worker& worker = *workers_.back();
        worker.should_stop = true;
        worker.waiter.notify();
        worker.thread.join();
    }
}

void ThreadPool::run(std::size_t n_threads, bool spins, const Work& work) {
    const std::uint64_t closed_loop = loop_ + loop_increment;
    work_ = &work;
    spins_.store(spins, std::memory_order_relaxed);
    loop_ = closed_loop + n_threads;
    notify_children(0, n_threads);
    is_working = true;
    work(0);
    is_working = false;
    loop_ = closed_loop;
    caller_.wait_until(spins, [this] { return n_active_ == 0; });
}

bool ThreadPool::is_inside_work() { return is_working; }

void ThreadPool::run_worker(Worker& worker, std::size_t index) {
    {
        const std::scoped_lock lock(workers_mutex_);
    }  // Waits until all threads have their stacks.
    if (!worker.should_stop) {
        // The first use of a thread-local variable allocates, and aborts if memory has run out.
        is_working = true;
        static_cast<void>(std::current_exception());
    }
    leave_loop();

    std::uint64_t last_loop = 0;
    while (true) {
        std::uint64_t loop = 0;
        worker.waiter.wait_until(spins_.load(std::memory_order_relaxed), [&] {
            loop = loop_;
            return worker.should_stop || (loop != last_loop && index < loop % loop_increment);
        });
        if (worker.should_stop) return;
        last_loop = loop;
        // Either the caller sees this increment, or this thread sees that the loop has closed.
        ++n_active_;
        if (loop_ == loop) {
            notify_children(index, loop % loop_increment);
            (*work_)(index);
        }
        leave_loop();
    }
}

void ThreadPool::notify_children(std::size_t index, std::size_t n_threads) {
    const std::size_t first = (index * n_children) + 1;
    for (std::size_t child = first; child < std::min(first + n_children, n_threads); ++child)
        workers_[child - 1]->waiter.notify();
}

void ThreadPool::leave_loop() {
    if (--n_active_ == 0) caller_.notify();
}

}  // namespace fastkm
