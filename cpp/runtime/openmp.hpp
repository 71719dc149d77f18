// OpenMP's settings, which users and threadpoolctl set for all numerical libraries of a process.
// A GCC build reads them from libgomp. Any other build implements them without a runtime.
#pragma once

#include <cstddef>
#include <vector>

namespace fastkm {

/// The loaded OpenMP runtime's name, or an empty string for a build without OpenMP.
const char* get_openmp_runtime();
/// The thread count that OpenMP's settings and the CPU affinity allow the calling thread.
std::size_t get_allowed_threads();
/// The limit on any requested thread count. It is 1 inside another library's parallel region.
std::size_t get_openmp_thread_limit();
/// False under `OMP_WAIT_POLICY=passive`, and if `n_threads` exceeds the number of CPUs.
bool should_spin(std::size_t n_threads);
/// The CPUs of all places under `OMP_PROC_BIND`, and otherwise none.
std::vector<int> get_openmp_place_cpus();

}  // namespace fastkm
