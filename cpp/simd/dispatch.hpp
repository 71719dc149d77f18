// Run-time detection of the instruction sets that this CPU supports.
#pragma once

#include <vector>

#include "simd/kernels.hpp"

namespace fastkm {

/// Returns the kernel table of each supported instruction set, slowest first.
const std::vector<const Kernels*>& get_supported_kernels();
/// Returns the index among them of the environment variable FASTKM_ISA, or else of the fastest.
size_t get_active_isa();

}  // namespace fastkm
