#include "fit/coreset.hpp"

#include "assignment/predict.hpp"
#include "data/subset.hpp"
#include "fit/short_fit.hpp"

namespace fastkm {
namespace {

// These values affect the result, so they do not depend on `cache_bytes` or on the threads.
constexpr size_t rough_rows_per_cluster = 16;
constexpr size_t rough_iterations = 2;
constexpr size_t min_reduction = 3;  ///< The rows of the data for each row of a coreset.
constexpr size_t max_ranges = 64;
constexpr size_t min_range_rows = 8192;
constexpr size_t max_limit_iterations = 16;

constexpr double min_divisor = 0x1p-1000;

Centers fit_rough_centers(const Problem& problem, FitOptions options, Random& random,
                          const Context& context) {
    const size_t size = rough_rows_per_cluster * options.n_clusters;
    const Subset sample(problem.matrix, problem.weights.unscaled(),
                        draw_stratified_sample(problem.matrix.n_rows(), size, random));
    options.init = Init::kmeans_plusplus;
    options.seed = random.uniform_int(UINT64_MAX);
    return run_short_fit(sample.matrix(), sample.weights(), options, rough_iterations, context);
}

/// Works on fixed ranges of rows, and merges their results in order. All weights must be positive.
class SensitivitySampler {
public:
    SensitivitySampler(const Problem& problem, const Centers& centers, const Context& context)
        : weights_(problem.weights),
          n_rows_(problem.matrix.n_rows()),
          n_ranges_(std::clamp<size_t>(n_rows_ / min_range_rows, 1, max_ranges)),
          n_centers_(centers.count()),
          team_(context.team.limit_threads(4 * static_cast<double>(n_rows_))),
          labels_(predict(problem.matrix, problem.objective, centers, context)),
          costs_(compute_assigned_costs(problem.matrix, problem.objective, centers, labels_.data(),
                                        problem.units.scale, context)) {}

    /// Returns the sampled rows in ascending order, and their weights.
    std::pair<std::vector<size_t>, std::vector<double>> draw(size_t size, std::uint64_t seed) {
        const double half_size = static_cast<double>(size) / 2;
        const double cost_factor = 1 / std::max(compute_cost_limit(half_size), min_divisor);
        std::vector<double> weight_factors = sum_cluster_weights();
        for (double& factor : weight_factors)
            factor = half_size / static_cast<double>(n_centers_) / std::max(factor, min_divisor);

        std::vector<std::vector<std::pair<size_t, double>>> samples(n_ranges_);
        for_each_range([&](size_t range, size_t begin, size_t end) {
            // One draw from each unit of the cumulative probability. A fixed step would alias with
            // periodic rows.
            Random random(seed, range);
            double cumulative = 0;
            double n_units = 0;
            double next = random.uniform();
            for (size_t row = begin; row < end; ++row) {
                const double weight = weights_[row];
                const double probability = (weight * costs_[row] * cost_factor) +
                                           (weight * weight_factors[get_label(row)]);
                if (probability >= 1) {
                    samples[range].emplace_back(row, weight);
                    continue;
                }
                cumulative += probability;
                while (next < cumulative) {
                    samples[range].emplace_back(row, weight / probability);
                    next = ++n_units + random.uniform();
                }
            }
        });
        std::pair<std::vector<size_t>, std::vector<double>> result;
        for (const auto& sample : samples) {
            for (const auto& [row, weight] : sample) {
                result.first.push_back(row);
                result.second.push_back(weight);
            }
        }
        return result;
    }

private:
    [[nodiscard]] size_t get_label(size_t row) const { return static_cast<size_t>(labels_[row]); }

    template <class Function>
    void for_each_range(Function function) const {
        team_.parallel_for(n_ranges_, [&](size_t range, size_t /*thread*/) {
            function(range, n_rows_ * range / n_ranges_, n_rows_ * (range + 1) / n_ranges_);
        });
    }

    [[nodiscard]] std::vector<double> sum_cluster_weights() const {
        std::vector<std::vector<double>> sums(n_ranges_);
        for_each_range([&](size_t range, size_t begin, size_t end) {
            std::vector<double> range_sums(n_centers_);
            for (size_t row = begin; row < end; ++row) range_sums[get_label(row)] += weights_[row];
            sums[range] = std::move(range_sums);
        });
        for (size_t range = 1; range < n_ranges_; ++range) {
            for (size_t c = 0; c < n_centers_; ++c) sums[0][c] += sums[range][c];
        }
        return std::move(sums[0]);
    }

    /// Approximately solves sum(min(weighted cost / limit, 1)) = `size`. With the plain sum of the
    /// costs, one extreme outlier would leave no probability for the other distant rows.
    [[nodiscard]] double compute_cost_limit(double size) const {
        std::vector<double> sums(n_ranges_);
        double limit = std::numeric_limits<double>::infinity();
        for (size_t iteration = 0; iteration < max_limit_iterations; ++iteration) {
            for_each_range([&](size_t range, size_t begin, size_t end) {
                double sum = 0;
                for (size_t row = begin; row < end; ++row)
                    sum += std::min(weights_[row] * costs_[row], limit);
                sums[range] = sum;
            });
            const double next = std::accumulate(sums.begin(), sums.end(), 0.0) / size;
            if (next >= 0.75 * std::exchange(limit, next)) break;
        }
        return limit;
    }

    Weights weights_;
    size_t n_rows_;
    size_t n_ranges_;
    size_t n_centers_;
    ThreadTeam team_;
    Buffer<Label> labels_;
    Buffer<double> costs_;
};

}  // namespace

size_t compute_coreset_size(size_t n_rows, size_t n_clusters, SearchEffort effort) {
    const size_t size =
        effort == SearchEffort::brief ? 1024 + (96 * n_clusters) : 30'000 + (1000 * n_clusters);
    return n_rows >= min_reduction * size ? size : 0;
}

Coreset draw_coreset(const Problem& problem, const FitOptions& options, size_t size, Random& random,
                     const Context& context) {
    const auto draw = [&](const Matrix& matrix, const double* weights) {
        const Problem positive({matrix, weights, DatasetStatistics(problem)}, problem.objective);
        const Centers centers = fit_rough_centers(positive, options, random, context);
        auto [rows, row_weights] = SensitivitySampler(positive, centers, context)
                                       .draw(size, random.uniform_int(UINT64_MAX));
        return Coreset{matrix.select_rows(rows), std::move(row_weights)};
    };
    Coreset coreset = with_positive_weights(problem.matrix, problem.weights.unscaled(), draw);
    // A copy has better locality than the scattered rows, and needs no conversion in each pass.
    const auto* dense = dynamic_cast<const DenseMatrix*>(coreset.matrix.get());
    if (dense != nullptr && dense->packed_bytes() <= context.cache_bytes / 2)
        coreset.matrix = std::make_unique<DenseMatrix>(dense->pack(context));
    return coreset;
}

}  // namespace fastkm
