// The options of a fit, with the defaults and limits that Python and capi.pxd share.
#pragma once

#include "solvers/lloyd.hpp"

namespace fastkm {

/// The values are part of the Cython ABI.
enum class Init : std::uint8_t { kmeans_plusplus, random, given, hierarchical, automatic };

/// The values are part of the Cython ABI. `automatic` is a brief search within each run, and
/// `thorough` adds a longer one after the best run.
enum class Refine : std::uint8_t { none, thorough, automatic };

enum class Algorithm : std::uint8_t { lloyd, hartigan, hierarchical, optimal };

/// To add an option, add a field here, or to `SolverOptions` if the code in solvers/ reads it, and
/// bind it in bindings/kmeans.cpp.
struct FitOptions : SolverOptions {
    size_t n_clusters = 8;
    Init init = Init::automatic;
    std::vector<DenseMatrix> initial_centers;  ///< With `Init::given`, one matrix for each run.
    size_t n_init = 0;                         ///< 0 selects `compute_auto_n_init`.
    size_t n_local_trials = 0;                 ///< 0 selects `compute_default_trials`.
    std::uint64_t seed = 0;
    Algorithm algorithm = Algorithm::lloyd;
    Refine refine = Refine::automatic;
    bool compute_labels = true;  ///< If false, only the centers, `n_iter` and `stop` are valid.
    size_t size_min = 0;         ///< The limits on each cluster's number of rows.
    size_t size_max = SIZE_MAX;

    [[nodiscard]] bool has_size_limits() const { return size_min > 0 || size_max < SIZE_MAX; }
};

/// From this many clusters on, refinement is a local search among each row's nearest centers.
constexpr size_t large_n_clusters = 512;

/// Whether `run_local_search` supports the fit.
inline bool supports_local_search(const FitOptions& options, bool is_sparse) {
    return !is_sparse && options.objective().center_kind != CenterKind::median;
}

/// Replaces `Init::automatic`, and sets the stopping rule that belongs to the start.
inline FitOptions resolve_init(FitOptions options, size_t n_columns, bool is_sparse) {
    // Where comparing a row with all centers is this expensive, the local search is faster.
    const bool is_expensive = options.n_clusters >= 64 && options.n_clusters * n_columns >= 65'536;
    const bool has_many_clusters = options.n_clusters >= large_n_clusters;
    if (options.init == Init::automatic) {
        const bool is_large = (has_many_clusters || is_expensive) &&
                              options.algorithm == Algorithm::lloyd &&
                              supports_local_search(options, is_sparse);
        options.init = is_large || options.algorithm == Algorithm::hierarchical
                           ? Init::hierarchical
                           : Init::kmeans_plusplus;
    }
    // The sum of the centers' shifts grows with k, so its test would demand ever smaller gains.
    if (options.init == Init::hierarchical)
        options.min_kept_gain = (is_expensive && has_many_clusters ? 10 : 1) * options.tol;
    return options;
}

/// Whether each run improves its initial centers by a brief search. A hierarchical start has its
/// own. `options.init` must be resolved.
inline bool has_brief_search(const FitOptions& options) {
    return options.refine != Refine::none && options.algorithm == Algorithm::lloyd &&
           options.n_clusters > 1 &&
           (options.init == Init::kmeans_plusplus || options.init == Init::random);
}

inline size_t compute_default_trials(size_t n_clusters) {
    return 2 + static_cast<size_t>(std::log(static_cast<double>(n_clusters)));
}

/// `n_rows` counts the rows with a positive weight.
inline size_t compute_auto_n_init(size_t n_rows, size_t n_columns, size_t n_clusters) {
    return std::clamp<size_t>(2'000'000 / n_rows / n_columns / n_clusters, 1, 10);
}

/// The memory budget, minus one eighth for the threads' workspaces.
inline size_t compute_cache_bytes(size_t input_bytes) {
    return std::max(size_t{64} << 20U, input_bytes / 2) * 7 / 8;
}

constexpr size_t max_threads = 1024;

}  // namespace fastkm
