cmake_minimum_required(VERSION 3.20)
project(fastkm LANGUAGES CXX)

option(FASTKM_DIGEST "Build tools/digest.cpp, which needs no Python, in place of the module" OFF)

if(MSVC) # This includes clang-cl, which would ignore the floating-point flags below.
  message(FATAL_ERROR "fastkm needs GCC or Clang: its kernels use their vector extensions. "
                      "On Windows, set CXX=clang++ and CMAKE_GENERATOR=Ninja.")
elseif(WIN32 AND CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  message(FATAL_ERROR "On Windows fastkm needs Clang: GCC misaligns AVX values on the stack there.")
endif()

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

include_directories(cpp)
# Exact results require IEEE arithmetic as written. The filters use fused multiply-add explicitly.
add_compile_options(-fno-fast-math -ffp-contract=off -fno-math-errno -Wall -Wextra)

set(sources
  cpp/fit/batch.cpp
  cpp/fit/coreset.cpp
  cpp/fit/fit.cpp
  cpp/fit/hierarchy.cpp
  cpp/fit/integer_search.cpp
  cpp/fit/one_column.cpp
  cpp/fit/short_fit.cpp
  cpp/fit/size_limits.cpp
  cpp/solvers/candidate_partition.cpp
  cpp/solvers/column_histogram.cpp
  cpp/solvers/hartigan.cpp
  cpp/solvers/integer_lloyd.cpp
  cpp/solvers/integer_rows.cpp
  cpp/solvers/lloyd.cpp
  cpp/solvers/local_search.cpp
  cpp/solvers/minibatch.cpp
  cpp/solvers/optimal_partition.cpp
  cpp/solvers/refine.cpp
  cpp/solvers/sorted_points.cpp
  cpp/solvers/ward.cpp
  cpp/init/kmeans_plusplus.cpp
  cpp/statistics/linkage.cpp
  cpp/statistics/pairwise.cpp
  cpp/statistics/pairwise_distances.cpp
  cpp/statistics/pairwise_distances_sparse.cpp
  cpp/update/column_medians.cpp
  cpp/update/masked_sums.cpp
  cpp/update/medians.cpp
  cpp/update/sums.cpp
  cpp/assignment/assigner.cpp
  cpp/assignment/center_search.cpp
  cpp/assignment/center_tree.cpp
  cpp/assignment/few_rows.cpp
  cpp/assignment/move_scanner.cpp
  cpp/assignment/nearest.cpp
  cpp/assignment/plan.cpp
  cpp/assignment/predict.cpp
  cpp/assignment/sorting_assigner.cpp
  cpp/assignment/transport.cpp
  cpp/quantization/row_cache.cpp
  cpp/distance/row_costs.cpp
  cpp/distance/sparse_costs.cpp
  cpp/distance/transform.cpp
  cpp/data/csr_matrix.cpp
  cpp/data/dataset.cpp
  cpp/data/dense_matrix.cpp
  cpp/data/row_reader.cpp
  cpp/runtime/float_environment.cpp
  cpp/runtime/mapping_guard.cpp
  cpp/runtime/openmp.cpp
  cpp/runtime/paging.cpp
  cpp/runtime/parallel.cpp
  cpp/runtime/thread_pool.cpp
  cpp/simd/dispatch.cpp)
set(bindings
  cpp/bindings/batch.cpp
  cpp/bindings/capi.cpp
  cpp/bindings/chunks.cpp
  cpp/bindings/convert.cpp
  cpp/bindings/hierarchy.cpp
  cpp/bindings/kmeans.cpp
  cpp/bindings/module.cpp
  cpp/bindings/statistics.cpp)

if(FASTKM_DIGEST)
  add_executable(_core ${sources} tools/digest.cpp)
  set_target_properties(_core PROPERTIES OUTPUT_NAME digest)
else()
  find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
  find_package(pybind11 CONFIG REQUIRED)
  # NO_EXTRAS turns off link-time optimization, which could mix the instruction sets' code.
  pybind11_add_module(_core NO_EXTRAS ${sources} ${bindings})
  install(TARGETS _core LIBRARY DESTINATION fastkm)
endif()
# Each directory is one translation unit, so that its headers and templates are compiled once.
set_target_properties(_core PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
foreach(source IN LISTS sources bindings)
  string(REGEX REPLACE "^cpp/([a-z]+)/.*" "\\1" directory ${source})
  set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${directory})
endforeach()
target_compile_definitions(_core PRIVATE
  FASTKM_VERSION="${SKBUILD_PROJECT_VERSION}"
  FASTKM_COMPILER="${CMAKE_CXX_COMPILER_ID} ${CMAKE_CXX_COMPILER_VERSION}")

if(CMAKE_CXX_SIMULATE_ID STREQUAL "MSVC")
  # Microsoft's runtime lacks the helpers behind __uint128_t and __builtin_cpu_supports.
  execute_process(COMMAND ${CMAKE_CXX_COMPILER} --rtlib=compiler-rt -print-libgcc-file-name
    OUTPUT_VARIABLE builtins OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
  file(TO_CMAKE_PATH "${builtins}" builtins)
  target_link_libraries(_core PRIVATE "${builtins}")
endif()

find_package(Threads REQUIRED)
target_link_libraries(_core PRIVATE Threads::Threads)
# OpenMP supplies only settings. Clang builds do without it, because a second copy of LLVM's runtime
# aborts the process ("OMP: Error #15"), and PyTorch and scikit-learn each bundle one on macOS.
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  find_package(OpenMP COMPONENTS CXX)
endif()
if(OpenMP_CXX_FOUND)
  target_link_libraries(_core PRIVATE OpenMP::OpenMP_CXX ${CMAKE_DL_LIBS})
endif()

# Compiles the one kernel source for an instruction set, with the flags that follow its name,
# if the compiler knows them.
include(CheckCXXCompilerFlag)
function(add_kernels isa)
  string(TOUPPER ${isa} macro)
  string(JOIN " " flags ${ARGN})
  check_cxx_compiler_flag("${flags}" FASTKM_CAN_BUILD_${macro})
  if(NOT FASTKM_CAN_BUILD_${macro})
    return()
  endif()
  add_library(kernels_${isa} OBJECT cpp/simd/kernels.cpp)
  target_compile_options(kernels_${isa} PRIVATE ${ARGN})
  target_compile_definitions(kernels_${isa} PRIVATE
    FASTKM_${macro} FASTKM_NAME="${isa}" FASTKM_TABLE=${isa}_kernels)
  target_link_libraries(_core PRIVATE kernels_${isa})
  target_compile_definitions(_core PRIVATE FASTKM_HAS_${macro})
endfunction()

# The compiler knows the target even when CMake's own variables describe the host.
include(CheckCXXSymbolExists)
check_cxx_symbol_exists(__x86_64__ "" FASTKM_TARGETS_X86)
check_cxx_symbol_exists(__aarch64__ "" FASTKM_TARGETS_ARM)

add_kernels(baseline)
if(FASTKM_TARGETS_X86)
  set(avx512_flags -mavx512f -mavx512vl -mavx512dq -mavx512bw -mfma)
  add_kernels(avx2 -mavx2 -mfma -mf16c)
  add_kernels(avxvnni -mavx2 -mfma -mf16c -mavxvnni)
  add_kernels(avx512 ${avx512_flags})
  add_kernels(avx512vnni ${avx512_flags} -mavx512vnni)
elseif(FASTKM_TARGETS_ARM)
  add_kernels(neon)
  add_kernels(neondot -march=armv8.2-a+dotprod)
endif()
