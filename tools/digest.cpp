// Prints a hash of each of many results, so that CPUs and compilers can be compared without Python.
// The argument names an instruction set. Without it, the program lists those that the CPU supports.
#include <cinttypes>
#include <cstdio>
#include <numeric>

#include "assignment/few_rows.hpp"
#include "assignment/predict.hpp"
#include "distance/transform.hpp"
#include "fit/fit.hpp"
#include "runtime/random.hpp"
#include "simd/dispatch.hpp"
#include "statistics/pairwise.hpp"

namespace fastkm {
namespace {

/// FNV-1a.
struct Hash {
    template <class Value>
    Hash& add(const Value* values, size_t count) {
        const auto* bytes = reinterpret_cast<const unsigned char*>(values);
        for (size_t i = 0; i < count * sizeof(Value); ++i) bits = (bits ^ bytes[i]) * 0x100000001B3;
        return *this;
    }

    std::uint64_t bits = 0xCBF29CE484222325;
};

/// Overlapping blobs with an offset, so that labels keep changing and many rows need re-ranking.
template <class Value>
struct Sample {
    Sample(size_t n_rows, size_t n_columns) : n_rows(n_rows), n_columns(n_columns) {
        Random noise(n_columns, 0);
        for (size_t row = 0; row < n_rows; ++row) {
            Random blob(noise.uniform_int(50), 1);
            for (size_t i = 0; i < n_columns; ++i)
                values.push_back(static_cast<Value>(100 + blob.uniform() + noise.uniform()));
            weights.push_back(noise.uniform());
        }
    }

    [[nodiscard]] DenseMatrix to_matrix(bool normalize = false) const {
        return {values.data(), n_rows, n_columns, normalize};
    }

    size_t n_rows;
    size_t n_columns;
    std::vector<Value> values;
    std::vector<double> weights;
};

FitOptions make_options(size_t n_clusters, Distance metric = Distance::euclidean) {
    FitOptions options;
    options.n_clusters = n_clusters;
    options.metric = metric;
    options.n_init = 1;
    options.n_local_trials = 2;
    options.max_iter = 6;
    options.tol = 0;
    return options;
}

Hash hash_fit(const Matrix& matrix, const double* weights, FitOptions options,
              const Context& context) {
    options.single_precision = !matrix.is_double();
    const auto [solution, labels] = fit(matrix, weights, options, context);
    const Buffer<Label> predicted =
        predict(matrix, matrix.is_masked() ? masked_objective : options.objective(),
                solution.centers, context);
    Hash hash;
    for (size_t center = 0; center < options.n_clusters; ++center)
        hash.add(solution.centers[center], matrix.n_columns());
    hash.add(&solution.inertia, 1).add(&solution.n_iter, 1);
    return hash.add(labels.data(), matrix.n_rows()).add(predicted.data(), matrix.n_rows());
}

/// Stores every third element.
template <class Value>
Hash hash_sparse_fit(const Sample<Value>& sample, const Context& context) {
    std::vector<Value> values;
    std::vector<std::int32_t> indices;
    std::vector<std::int64_t> indptr{0};
    for (size_t row = 0; row < sample.n_rows; ++row) {
        for (size_t column = row % 3; column < sample.n_columns; column += 3) {
            values.push_back(sample.values[(row * sample.n_columns) + column]);
            indices.push_back(static_cast<std::int32_t>(column));
        }
        indptr.push_back(static_cast<std::int64_t>(values.size()));
    }
    const CsrArrays arrays{values.data(), sizeof(Value) == 8, indices.data(), false, indptr.data()};
    const CsrMatrix matrix(sample.n_rows, sample.n_columns, arrays);
    return hash_fit(matrix, nullptr, make_options(20), context);
}

/// Reads random bits as a float16 or bfloat16 matrix with values between 2^-7 and 2.
Hash hash_half_precision_fit(char kind, size_t n_columns, const Context& context) {
    constexpr size_t n_rows = 301;
    Random random(n_columns, 2);
    std::vector<std::uint16_t> bits(n_rows * n_columns);
    for (auto& value : bits) value = static_cast<std::uint16_t>(0x3C00 + random.uniform_int(0x400));
    const ColumnBlock block{reinterpret_cast<const std::byte*>(bits.data()),
                            {kind, 2, false},
                            n_columns,
                            static_cast<std::ptrdiff_t>(2 * n_columns),
                            2};
    return hash_fit(DenseMatrix(n_rows, {block}), nullptr, make_options(20), context);
}

/// Uses the last 40 rows as centers.
template <class Value>
Hash hash_predictions(const Sample<Value>& sample, const Context& context) {
    constexpr size_t k = 40;
    const size_t n_columns = sample.n_columns;
    const DenseMatrix center_rows(&sample.values[(sample.n_rows - k) * n_columns], k, n_columns);
    const Centers centers(center_rows);
    const Objective& objective = get_objective(Distance::euclidean);
    Hash hash;
    for (const size_t n_rows : {2, 200}) {
        const DenseMatrix matrix(sample.values.data(), n_rows, n_columns);
        std::vector<Value> distances(n_rows * k);
        compute_distances(matrix, objective, centers, distances.data(), context);
        auto nearest = few_rows::find_nearest_centers(matrix, objective, center_rows, 3, context);
        if (!nearest) nearest = find_nearest_centers(matrix, objective, centers, 3, context);
        hash.add(distances.data(), distances.size()).add(nearest->labels.data(), 3 * n_rows);
    }
    return hash;
}

/// The last bits of these sums may depend on the CPU, so they are rounded to float32.
Hash hash_silhouette_sums(const Matrix& matrix, const Context& context) {
    constexpr size_t k = 3;
    std::vector<Offset> rows(distance_block_size + 9);
    std::iota(rows.begin(), rows.end(), 0);
    std::vector<Label> labels;
    for (const Offset row : rows) labels.push_back(static_cast<Label>(row * k / rows.size()));
    std::vector<double> sums((k + 1) * distance_block_size);
    sum_pairwise_distances({matrix, rows.data(), rows.size(), Metric::euclidean, 0, 1},
                           {labels.data(), 1, k}, {0, 1}, true, sums.data(), context);
    const std::vector<float> rounded(sums.begin(), sums.end());
    return Hash().add(rounded.data(), rounded.size());
}

Hash hash_pairwise_distances(const Matrix& matrix, const Context& context) {
    std::vector<Offset> rows(100);
    std::iota(rows.begin(), rows.end(), 0);
    std::vector<double> distances(rows.size() * (rows.size() - 1) / 2);
    Hash hash;
    for (const Metric metric : {Metric::euclidean, Metric::manhattan, Metric::chebyshev}) {
        if (matrix.is_masked() && metric == Metric::chebyshev) continue;
        const Points points{matrix, rows.data(), rows.size(), metric, 0, 1};
        compute_condensed_distances(points, distances.data(), context);
        hash.add(distances.data(), distances.size());
    }
    return hash;
}

template <class Value>
void print_hashes(size_t n_columns, const Context& context) {
    const Sample<Value> sample(n_columns < 40 ? 701 : 211, n_columns);
    const DenseMatrix matrix = sample.to_matrix();
    const auto print_hash = [n_columns](const std::string& name, Hash hash) {
        std::printf("float%zu n_columns=%zu %s %016" PRIx64 "\n", 8 * sizeof(Value), n_columns,
                    name.c_str(), hash.bits);
    };
    for (const size_t k : {5, 37, n_columns < 10 ? 300 : 130}) {
        // Every plan must print the same line, which `uniq` then merges.
        const std::string name = "k=" + std::to_string(k);
        print_hash(name, hash_fit(matrix, nullptr, make_options(k), context));
        if (k * n_columns > 10'000) continue;  // Emulating every plan would take many minutes.
        for (const BoundStrategy strategy :
             {BoundStrategy::hamerly, BoundStrategy::elkan, BoundStrategy::sorted,
              BoundStrategy::yinyang, BoundStrategy::pairs, BoundStrategy::scan,
              BoundStrategy::tree}) {
            for (const Precision precision : {Precision::int8, Precision::int16,
                                              Precision::float32_dot, Precision::float32_l2}) {
                Context overridden = context;
                overridden.plan_override = {strategy, precision};
                print_hash(name, hash_fit(matrix, nullptr, make_options(k), overridden));
            }
        }
    }
    FitOptions refined = make_options(5);
    refined.algorithm = Algorithm::hartigan;
    refined.refine = Refine::thorough;
    const FitOptions cosine = make_options(20, Distance::cosine);
    const FitOptions manhattan = make_options(110, Distance::manhattan);
    print_hash("weighted", hash_fit(matrix, sample.weights.data(), make_options(20), context));
    print_hash("refined", hash_fit(matrix, nullptr, refined, context));
    print_hash("cosine", hash_fit(sample.to_matrix(true), nullptr, cosine, context));
    print_hash("manhattan", hash_fit(matrix, nullptr, manhattan, context));
    print_hash("sparse", hash_sparse_fit(sample, context));
    print_hash("pairwise", hash_pairwise_distances(matrix, context));
    print_hash("silhouette", hash_silhouette_sums(matrix, context));
    print_hash("predictions", hash_predictions(sample, context));
    print_hash("half", hash_half_precision_fit(sizeof(Value) == 4 ? 'f' : 'V', n_columns, context));

    print_hash("default", hash_fit(matrix, nullptr, {}, context));
    FitOptions hierarchical = make_options(130);
    hierarchical.init = Init::hierarchical;
    print_hash("hierarchical", hash_fit(matrix, nullptr, hierarchical, context));

    FitOptions limited = make_options(7);
    limited.size_max = ceil_div(sample.n_rows, 7);
    print_hash("size_limits", hash_fit(matrix, nullptr, limited, context));
    const DenseMatrix column(sample.values.data(), sample.values.size(), 1);
    print_hash("one_column", hash_fit(column, nullptr, make_options(12), context));
    if (n_columns < 10) {  // With this many rows, the search on the grid prunes.
        const Sample<Value> tall(5000, n_columns);
        print_hash("grid", hash_fit(tall.to_matrix(), nullptr, make_options(30), context));
    }

    Sample<Value> incomplete = sample;
    for (size_t i = 0; i < incomplete.values.size(); i += 11) incomplete.values[i] = NAN;
    DenseMatrix masked = incomplete.to_matrix();
    masked.set_masked(true);
    print_hash("masked", hash_fit(masked, nullptr, make_options(20), context));
    print_hash("masked_pairwise", hash_pairwise_distances(masked, context));
}

}  // namespace
}  // namespace fastkm

int main(int argc, char** argv) {
    using namespace fastkm;
    ProgressMonitor monitor([](const Progress&) {});
    for (const Kernels* kernels : get_supported_kernels()) {
        if (argc == 1) {
            std::puts(kernels->name);
        } else if (std::string(argv[1]) == kernels->name) {
            const Context context{*kernels, ThreadTeam(1, monitor), size_t{64} << 20U, {}};
            for (const size_t n_columns : {3, 17, 140}) print_hashes<float>(n_columns, context);
            for (const size_t n_columns : {8, 70}) print_hashes<double>(n_columns, context);
        }
    }
}
