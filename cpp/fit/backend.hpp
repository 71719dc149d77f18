// Creates the parts of a run that depend on the matrix format, and owns the state that they share.
#pragma once

#include "assignment/sorting_assigner.hpp"
#include "assignment/sparse_assigner.hpp"
#include "assignment/tuning.hpp"
#include "init/candidate_filter.hpp"

namespace fastkm {

/// Has a dense and a CSR implementation. Only one filter or assigner may be in use at a time.
class Backend {
public:
    virtual ~Backend() = default;

    /// `seeding_only` means that no assignment follows the seeding.
    virtual std::unique_ptr<CandidateFilter> make_filter(size_t n_trials, bool seeding_only) = 0;
    virtual std::unique_ptr<Assigner> make_assigner(size_t n_centers) = 0;
    /// Retains what the last assigner determined about the data, for the following runs.
    virtual void finish_run() {}
    virtual void release_cache() {}
    /// Prefers an assigner with a fast first pass to one whose bounds prune the later ones.
    virtual void expect_few_passes() {}
};

/// Shares the quantized rows between k-means++ and assignment, and between runs.
class DenseBackend final : public Backend {
public:
    DenseBackend(const DenseMatrix& matrix, const Problem& problem, size_t n_clusters,
                 Passes passes, const Context& context)
        : problem_(problem),
          n_clusters_(n_clusters),
          context_(context),
          transform_(problem),
          plan_(matrix, problem.objective, n_clusters, passes, context),
          cache_(matrix, transform_, context.kernels) {}

    std::unique_ptr<CandidateFilter> make_filter(size_t n_trials, bool seeding_only) override {
        const size_t n_columns = problem_.matrix.n_columns();
        // Hamerly assignment reuses these tiles if they have its precision.
        const bool is_shared = !seeding_only && plan_.strategy == BoundStrategy::hamerly;
        const bool prefers_int8 =
            should_seed_with_int8(cache_.matrix(), n_clusters_, context_.kernels);
        const Precision precision = prefers_int8 && !is_shared && !context_.plan_override
                                        ? problem_.objective.clamp_precision(Precision::int8)
                                        : plan_.quantizer.precision();
        const bool is_cached = !seeding_only || n_clusters_ >= tuning::seeding_cache_min_centers;
        cache_.prepare(Layout::tiles, Quantizer(precision, n_columns, context_.kernels),
                       is_cached ? context_.cache_bytes : 0);
        return std::make_unique<DenseFilter>(cache_, problem_, n_trials, context_);
    }
    std::unique_ptr<Assigner> make_assigner(size_t n_centers) override {
        plan_.n_centers = n_centers;
        return make_sorting_assigner(plan_, cache_, context_);
    }
    void finish_run() override { plan_.quantizer = cache_.quantizer(); }
    void release_cache() override { cache_.prepare(plan_.layout(), plan_.quantizer, 0); }
    void expect_few_passes() override {
        const Plan single_pass(cache_.matrix(), problem_.objective, n_clusters_, Passes::one,
                               context_);
        if (single_pass.strategy != BoundStrategy::hamerly) return;
        plan_.strategy = single_pass.strategy;
        if (single_pass.quantizer.precision() == Precision::int16)
            plan_.quantizer = single_pass.quantizer;
    }

private:
    const Problem& problem_;
    size_t n_clusters_;
    Context context_;
    AffineTransform transform_;
    Plan plan_;
    QuantizedRowCache cache_;
};

class CsrBackend final : public Backend {
public:
    CsrBackend(const CsrMatrix& matrix, const Problem& problem, size_t /*n_clusters*/,
               Passes /*passes*/, const Context& context)
        : matrix_(matrix), problem_(problem), context_(context) {}

    std::unique_ptr<CandidateFilter> make_filter(size_t n_trials, bool /*seeding_only*/) override {
        return std::make_unique<CsrFilter>(matrix_, problem_, n_trials, context_);
    }
    std::unique_ptr<Assigner> make_assigner(size_t /*n_centers*/) override {
        return std::make_unique<CsrAssigner>(matrix_, problem_, context_);
    }

private:
    const CsrMatrix& matrix_;
    const Problem& problem_;
    Context context_;
};

inline std::unique_ptr<Backend> make_backend(const Problem& problem, size_t n_clusters,
                                             Passes passes, const Context& context) {
    return make_for_format<Backend, DenseBackend, CsrBackend>(problem.matrix, problem, n_clusters,
                                                              passes, context);
}

}  // namespace fastkm
