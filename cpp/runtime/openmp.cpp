#include "runtime/openmp.hpp"

#include <algorithm>
#include <cstdlib>
#include <limits>
#include <thread>

#if defined(_OPENMP)
#include <dlfcn.h>
#include <omp.h>
#elif defined(__linux__)
#include <sched.h>
#endif

namespace fastkm {

#if defined(_OPENMP)
namespace {

std::size_t get_cpu_count() { return static_cast<std::size_t>(omp_get_num_procs()); }

/// The compiler does not determine the runtime: conda can install libomp as libgomp.so.1.
bool is_libomp_loaded() {
    // Search only the library that this module calls, because the process may have several.
    Dl_info info{};
    if (dladdr(reinterpret_cast<void*>(omp_get_max_threads), &info) == 0) return false;
    void* runtime = dlopen(info.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
    if (runtime == nullptr) return false;
    const bool has_symbol = dlsym(runtime, "kmp_get_library") != nullptr;
    dlclose(runtime);
    return has_symbol;
}

}  // namespace

const char* get_openmp_runtime() { return is_libomp_loaded() ? "libomp" : "libgomp"; }

std::size_t get_allowed_threads() {
    return std::min(static_cast<std::size_t>(omp_get_max_threads()), get_cpu_count());
}

std::size_t get_openmp_thread_limit() {
    return omp_in_parallel() != 0 ? 1 : static_cast<std::size_t>(omp_get_thread_limit());
}

std::vector<int> get_openmp_place_cpus() {
    std::vector<int> cpus;
    if (omp_get_proc_bind() == omp_proc_bind_false) return cpus;
    for (int place = 0; place < omp_get_num_places(); ++place) {
        const std::size_t first = cpus.size();
        cpus.resize(first + static_cast<std::size_t>(omp_get_place_num_procs(place)));
        omp_get_place_proc_ids(place, cpus.data() + first);
    }
    return cpus;
}
#else
namespace {

std::size_t get_cpu_count() {
#if defined(__linux__)
    if (cpu_set_t mask{}; sched_getaffinity(0, sizeof mask, &mask) == 0)
        return static_cast<std::size_t>(CPU_COUNT(&mask));
#endif
    return std::max(std::thread::hardware_concurrency(), 1U);
}

/// The first number of the variable's list. An unset or invalid variable sets no limit.
std::size_t read_limit_variable(const char* name) noexcept {
    const char* text = std::getenv(name);
    const long long limit = text == nullptr ? 0 : std::strtoll(text, nullptr, 10);
    return limit > 0 ? static_cast<std::size_t>(limit) : std::numeric_limits<std::size_t>::max();
}

// As in OpenMP, the variables are read when the library is loaded.
const std::size_t initial_max_threads = read_limit_variable("OMP_NUM_THREADS");
const std::size_t openmp_thread_limit = read_limit_variable("OMP_THREAD_LIMIT");
thread_local std::size_t requested_max_threads = 0;  // 0 until threadpoolctl sets it.

}  // namespace

const char* get_openmp_runtime() { return ""; }

std::size_t get_allowed_threads() {
    return std::min(requested_max_threads > 0 ? requested_max_threads : initial_max_threads,
                    get_cpu_count());
}

std::size_t get_openmp_thread_limit() { return openmp_thread_limit; }
std::vector<int> get_openmp_place_cpus() { return {}; }

#if defined(_WIN32)
#define FASTKM_EXPORT extern "C" __declspec(dllexport)
#else
#define FASTKM_EXPORT extern "C" __attribute__((visibility("default")))
#endif

// threadpoolctl identifies a library by its exported symbols. See _runtime/thread_controller.py.
FASTKM_EXPORT int fastkm_get_max_threads() { return static_cast<int>(get_allowed_threads()); }
FASTKM_EXPORT void fastkm_set_max_threads(int n_threads) {
    requested_max_threads = static_cast<std::size_t>(std::max(n_threads, 1));
}
#endif

bool should_spin(std::size_t n_threads) {
    static const std::size_t max_spinning_threads = []() -> std::size_t {
        const char* policy = std::getenv("OMP_WAIT_POLICY");
        return policy != nullptr && (*policy == 'p' || *policy == 'P') ? 0 : get_cpu_count();
    }();
    return n_threads <= max_spinning_threads;
}

}  // namespace fastkm
