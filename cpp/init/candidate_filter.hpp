// The filter of greedy k-means++. It bounds each candidate's gain, the decrease in the total cost
// if it became a center, and flags the rows that may be nearer to it. It never affects the result.
#pragma once

#include "distance/row_costs.hpp"
#include "distance/sparse_costs.hpp"
#include "init/weighted_sampler.hpp"
#include "quantization/row_cache.hpp"

namespace fastkm {

/// Has a dense and a CSR implementation. Costs are unweighted and in `problem.units`.
class CandidateFilter {
public:
    struct Candidate {
        size_t index;
        double max_gain;  ///< In filter units.
    };

    virtual ~CandidateFilter() = default;

    /// Receives the block's costs at the first center.
    virtual void set_costs(const RowBlock& /*block*/, const double* /*costs*/, size_t /*thread*/) {}
    /// Receives the costs of the rows that are nearest to the new center.
    virtual void update_costs(size_t /*first*/, const Offset* /*offsets*/, const double* /*costs*/,
                              size_t /*count*/) {}
    /// Receives the number of reference costs in the last step that changed no row's nearest
    /// center, and the ratio of n_clusters to the number of centers selected.
    virtual void adapt_precision(size_t /*n_false_positives*/, double /*step_ratio*/) {}

    /// Filters all rows against `n_trials` candidates, and returns their reference cost function.
    virtual std::unique_ptr<RowCosts> estimate_gains(const Centers& candidates,
                                                     const WeightedSampler& sampler) = 0;
    /// Returns the candidates that may have the highest gain, by descending `max_gain`.
    std::vector<Candidate> rank_candidates(double mass_resolution) {
        // The sampler rounds each row's mass down by less than `mass_resolution`.
        const double row_error = to_filter_units(mass_resolution) + row_error_;
        std::vector<double> gain(n_trials_);
        std::vector<double> error(n_trials_,
                                  row_error * static_cast<double>(problem_.matrix.n_rows()));
        sums_.for_each([&](GainSums& sums) {
            for (size_t c = 0; c < n_trials_; ++c) {
                gain[c] += std::exchange(sums.gain[c], 0);
                error[c] += std::exchange(sums.error[c], 0);
            }
        });
        double threshold = 0;
        for (size_t c = 0; c < n_trials_; ++c) threshold = std::max(threshold, gain[c] - error[c]);
        std::vector<Candidate> ranking;
        for (size_t c = 0; c < n_trials_; ++c) {
            double max_gain = gain[c] + error[c];
            if (std::isnan(max_gain)) max_gain = std::numeric_limits<double>::infinity();
            if (max_gain >= threshold) ranking.push_back({c, max_gain});
        }
        std::stable_sort(ranking.begin(), ranking.end(),
                         [](Candidate a, Candidate b) { return a.max_gain > b.max_gain; });
        return ranking;
    }
    /// Writes the offsets of the rows flagged for `candidate`, and returns their number.
    size_t list_flagged_rows(const RowBlock& block, size_t candidate, Offset* out) {
        return context_.kernels.list_flagged_rows(get_flags(block, candidate), block.count, out);
    }

    [[nodiscard]] size_t n_trials() const { return n_trials_; }
    [[nodiscard]] double to_filter_units(double cost) const {
        return problem_.objective.degree == 1 ? cost * scale_ : cost * scale_ * scale_;
    }

protected:
    struct GainSums {
        Buffer<double> gain;
        Buffer<double> error;  ///< A bound on the error of `gain`.
    };

    /// `scale` converts distances to filter units. `row_error` adds to each row's error.
    CandidateFilter(const Problem& problem, size_t n_trials, double scale, double row_error,
                    const Context& context)
        : problem_(problem),
          context_(context),
          n_trials_(n_trials),
          tiles_per_block_(problem.matrix.block_rows() / context.kernels.lanes),
          sums_(context.team, [n_trials] { return GainSums{{n_trials, 0}, {n_trials, 0}}; }),
          scale_(scale),
          row_error_(row_error),
          flags_(problem.matrix.n_blocks() * n_trials * tiles_per_block_) {}

    /// One mask for each tile of the block, with one bit for each row.
    std::uint16_t* get_flags(const RowBlock& block, size_t candidate) {
        return &flags_[((block.index * n_trials_) + candidate) * tiles_per_block_];
    }

    const Problem& problem_;
    Context context_;
    size_t n_trials_;
    size_t tiles_per_block_;
    PerThread<GainSums> sums_;

private:
    double scale_;
    double row_error_;
    Buffer<std::uint16_t> flags_;
};

class DenseFilter final : public CandidateFilter {
public:
    /// `cache` must have `Layout::tiles`. `row_error` covers weights that underflow in float32.
    DenseFilter(QuantizedRowCache& cache, const Problem& problem, size_t n_trials,
                const Context& context)
        : CandidateFilter(problem, n_trials, cache.transform().scale() / problem.units.scale,
                          problem.weights.has_values() ? 0x1p-32 : 0, context),
          cache_(cache),
          nearest_costs_(pad_to_lanes(problem.matrix.n_rows())),
          weights_(problem.weights.has_values() ? nearest_costs_.size() : 0),
          cost_model_(cache.matrix()),
          readers_(context.team, [&cache] { return QuantizedRowReader(cache); }) {
        for (size_t row = problem.matrix.n_rows(); row < nearest_costs_.size(); ++row) {
            set_nearest_cost(row, 0);
            if (weights_.size() > 0) weights_[row] = 0;
        }
    }

    void set_costs(const RowBlock& block, const double* costs, size_t thread) override {
        for (size_t i = 0, row = block.first; i < block.count; ++i, ++row) {
            set_nearest_cost(row, costs[i]);
            if (weights_.size() > 0) weights_[row] = static_cast<float>(problem_.weights[row]);
        }
        // Quantizes the block for `cache_` while its rows are in the CPU cache.
        readers_[thread].read_tiles(block, [](size_t /*tile*/) { return false; });
    }

    void update_costs(size_t first, const Offset* offsets, const double* costs,
                      size_t count) override {
        for (size_t i = 0; i < count; ++i)
            set_nearest_cost(first + static_cast<size_t>(offsets[i]), costs[i]);
    }

    void adapt_precision(size_t n_false_positives, double step_ratio) override {
        const size_t n_rows = problem_.matrix.n_rows();
        // False positives decrease as 1 / step; this gives their mean over the remaining steps.
        const double factor = std::log(step_ratio) / (step_ratio - 1);
        const double rerank_cycles =
            cost_model_.estimate_rerank_cycles(n_false_positives, n_false_positives) * factor;
        const double saved_cycles = cache_.estimate_saved_cycles(n_rows, n_rows * n_trials_);
        if (cost_model_.should_increase_precision(excess_cycles_, rerank_cycles, saved_cycles) &&
            !context_.plan_override)
            cache_.increase_precision();
    }

    std::unique_ptr<RowCosts> estimate_gains(const Centers& candidates,
                                             const WeightedSampler& /*sampler*/) override {
        const DenseMatrix& matrix = cache_.matrix();
        QuantizedCenters quantized = cache_.make_centers(n_trials_);
        quantized.set(0, candidates.rows());
        const QuantizedCentersView view = quantized.view();
        for_each_block(matrix, context_.team, [&](const RowBlock& block, size_t thread) {
            const float* weights = weights_.size() > 0 ? &weights_[block.first] : nullptr;
            cache_.filters().estimate_gains(
                readers_[thread].read_tiles(block, [](size_t /*tile*/) { return true; }), view,
                {&nearest_costs_[block.first], weights, sums_[thread].gain.data(),
                 sums_[thread].error.data(), get_flags(block, 0), tiles_per_block_});
        });
        return make_row_costs(matrix, problem_.objective, candidates, problem_.units.scale,
                              context_);
    }

private:
    void set_nearest_cost(size_t row, double cost) {
        nearest_costs_[row] = cost > 0 ? static_cast<float>(to_filter_units(cost)) : -1;
    }

    QuantizedRowCache& cache_;
    Buffer<float> nearest_costs_;
    Buffer<float> weights_;  ///< Empty for unweighted data.
    PrecisionCostModel cost_model_;
    double excess_cycles_ = 0;
    PerThread<QuantizedRowReader> readers_;
};

class CsrFilter final : public CandidateFilter {
public:
    CsrFilter(const CsrMatrix& matrix, const Problem& problem, size_t n_trials,
              const Context& context)
        : CandidateFilter(problem, n_trials, 1, 0, context), matrix_(matrix) {}

    std::unique_ptr<RowCosts> estimate_gains(const Centers& candidates,
                                             const WeightedSampler& sampler) override {
        auto costs = std::make_unique<CsrRowCosts>(matrix_, problem_.objective, candidates,
                                                   problem_.units.scale, context_);
        const SparseFilter filter(*costs, context_);
        const size_t lanes = context_.kernels.lanes;
        for_each_block(matrix_, context_.team, [&](const RowBlock& block, size_t thread) {
            GainSums& sums = sums_[thread];
            SparseRowReader reader(matrix_);
            SparseFilter::Estimates estimates;
            std::fill_n(get_flags(block, 0), n_trials_ * tiles_per_block_, 0);
            for (size_t i = 0; i < block.count; ++i) {
                const double mass = sampler.mass(block.first + i);
                if (mass == 0) continue;
                const double weight = problem_.weights[block.first + i];
                filter.estimate_costs(reader.read_sequential(block.first + i), estimates);
                for (size_t c = 0; c < n_trials_; ++c) {
                    if (weight * (estimates.cost[c] - estimates.error[c]) > mass) continue;
                    sums.gain[c] += std::max(mass - (weight * estimates.cost[c]), 0.0);
                    sums.error[c] += weight * estimates.error[c];
                    get_flags(block, c)[i / lanes] |= static_cast<std::uint16_t>(1U << (i % lanes));
                }
            }
        });
        return costs;
    }

private:
    const CsrMatrix& matrix_;
};

}  // namespace fastkm
