#include "solvers/local_search.hpp"

#include "solvers/relocation.hpp"

namespace fastkm {
namespace {

// These values affect the result.
struct Schedule {
    double min_gain;      ///< A round fails if it decreases the inertia by less than this fraction.
    size_t max_failures;  ///< After each failure, the rounds relocate fewer centers.
    size_t max_final_passes;
};

Schedule make_schedule(SearchEffort effort, size_t n_clusters) {
    if (effort == SearchEffort::brief) return {3e-3, 1, 1};
    // With more clusters, a round costs less relative to the search for the candidates.
    return {std::min(2 / static_cast<double>(n_clusters), 1e-3), 2, 3};
}

constexpr size_t max_rounds = 48;
constexpr size_t clusters_per_relocation = 10;
constexpr size_t decay_after_failure = 3;
/// A failed round does not count toward `max_failures` if it estimated a gain of this fraction of
/// the inertia: a few bad relocations have then canceled good ones.
constexpr double min_retried_gain = 0.02;
/// The final passes end when fewer than one row in this many moves.
constexpr size_t rows_per_final_move = 50;

/// Each round transfers rows and then relocates centers. The last step is a pass of transfers.
void run_rounds(CandidatePartition& partition, const Problem& problem, const Schedule& schedule,
                Random& random, const Context& context) {
    size_t max_relocations = ceil_div(partition.n_clusters(), clusters_per_relocation);
    size_t n_failures = 0;
    double estimated_gain = 0;
    double previous_inertia = std::numeric_limits<double>::infinity();
    partition.transfer_rows(true);
    for (size_t round = 1; round <= max_rounds; ++round) {
        context.team.monitor().set_progress({"searching", round, max_rounds});
        const double inertia = partition.sum_costs();
        const double min_gain = schedule.min_gain * inertia;
        if (std::exchange(previous_inertia, inertia) - inertia <= min_gain) {
            if (estimated_gain <= min_retried_gain * inertia) n_failures += 1;
            if (n_failures == schedule.max_failures) return;
            max_relocations = ceil_div(max_relocations, decay_after_failure);
        }
        estimated_gain = Relocator(partition, problem, random, context).relocate(max_relocations);
        partition.transfer_rows(true);
        if (estimated_gain <= min_gain) return;
    }
}

Centers search(const Problem& problem, Centers centers, const Schedule& schedule, Random random,
               const Context& context) {
    context.team.monitor().set_progress({"searching", 0, max_rounds});
    CandidatePartition partition(problem, std::move(centers), context);
    run_rounds(partition, problem, schedule, random, context);
    for (size_t pass = 0; pass < schedule.max_final_passes; ++pass) {
        if (partition.transfer_rows(false) * rows_per_final_move < problem.matrix.n_rows()) break;
    }
    return partition.make_centers();
}

}  // namespace

Centers run_local_search(const Problem& problem, Centers centers, SearchEffort effort,
                         Random random, const Context& context) {
    if (centers.count() == 1) return centers;
    const Schedule schedule = make_schedule(effort, centers.count());
    return with_positive_weights(
        problem.matrix, problem.weights.unscaled(), [&](const Matrix& rows, const double* weights) {
            const Problem subset({rows, weights, DatasetStatistics(problem)}, problem.objective);
            return search(subset, std::move(centers), schedule, random, context);
        });
}

}  // namespace fastkm
