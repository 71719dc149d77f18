// The passes over rows and over pairs of rows from which the validity indices are computed.
#include "bindings/convert.hpp"
#include "statistics/linkage.hpp"
#include "statistics/moments.hpp"
#include "statistics/pairwise.hpp"
#include "statistics/scaling.hpp"

namespace fastkm::bindings {
namespace {

using OptionalLabels = std::optional<Array<Label>>;
/// The `metric`, `power`, `scale` and `disjoint_distance` of `Points`.
using MetricSpec = std::tuple<Metric, double, double, double>;

/// Checks that there are `count` values, each in [0, bound).
const Label* to_indices(const char* name, const Array<Label>& values, size_t count, size_t bound) {
    const auto is_valid = [bound](Label value) { return static_cast<size_t>(value) < bound; };
    const Label* data = values.data();
    if (static_cast<size_t>(values.size()) == count && std::all_of(data, data + count, is_valid))
        return data;
    throw py::value_error(name + (" must have " + std::to_string(count)) + " values in [0, " +
                          std::to_string(bound) + ")");
}

const Label* to_labels(const OptionalLabels& labels, const Matrix& matrix, size_t n_clusters) {
    return labels ? to_indices("labels", *labels, matrix.n_rows(), n_clusters) : nullptr;
}

Points to_points(const Matrix& matrix, const Array<Offset>& rows, const MetricSpec& measure) {
    const auto [metric, power, scale, disjoint_distance] = measure;
    check_argument(!matrix.is_masked() || metric == Metric::euclidean ||
                       metric == Metric::sqeuclidean || metric == Metric::manhattan,
                   "metric must be euclidean, sqeuclidean or manhattan if X is masked");
    if (metric == Metric::precomputed) {
        check_argument(require_dense(matrix, "metric='precomputed'").is_direct() &&
                           matrix.n_columns() == matrix.n_rows(),
                       "with metric='precomputed', X must be square with contiguous float rows");
    }
    const auto count = static_cast<size_t>(rows.size());
    return {matrix,
            to_indices("rows", rows, count, matrix.n_rows()),
            count,
            metric,
            power,
            scale,
            disjoint_distance};
}

py::tuple py_compute_column_ranges(const MatrixInput& input, const Resources& resources) {
    const auto matrix = to_matrix(input);
    const auto ranges = call_without_gil(resources, compute_statistics, *matrix, nullptr, 0).ranges;
    const auto size = static_cast<py::ssize_t>(ranges.n_columns);
    return py::make_tuple(py::array(size, ranges.low.data()), py::array(size, ranges.high.data()));
}

py::tuple py_compute_cluster_means(const DenseInput& input, const OptionalLabels& labels,
                                   size_t n_clusters, const Resources& resources) {
    const DenseMatrix matrix = to_dense_matrix(input);
    const ClusterMeans means = call_without_gil(resources, compute_cluster_means, matrix,
                                                to_labels(labels, matrix, n_clusters), n_clusters);
    return py::make_tuple(to_array(means.rounded), to_array(means.remainder));
}

py::array py_compute_column_squares(const DenseInput& input, const OptionalLabels& labels,
                                    const py::array& rounded, const py::array& remainder,
                                    const Array<double>& scales, const Resources& resources) {
    const DenseMatrix matrix = to_dense_matrix(input);
    const size_t n_columns = matrix.n_columns();
    const ClusterMeans means{to_centers(rounded, n_columns), to_centers(remainder, n_columns)};
    const size_t k = means.rounded.count();
    check_size("remainder.shape[0]", means.remainder.count(), k);
    check_size("scales.size", scales.size(), n_columns);
    const auto squares = call_without_gil(resources, compute_column_squares, matrix,
                                          to_labels(labels, matrix, k), means, scales.data());
    return Array<double>({k, n_columns}, squares.data());
}

std::vector<Dtype> get_column_dtypes(const DenseInput& input) {
    std::vector<Dtype> dtypes;
    for (const py::array& block : input) {
        const Dtype dtype{block.dtype().kind(), static_cast<size_t>(block.itemsize()), false};
        dtypes.insert(dtypes.end(), static_cast<size_t>(block.shape(1)), dtype);
    }
    return dtypes;
}

Array<bool> py_find_constant_columns(const DenseInput& input, const Array<double>& bounds) {
    const std::vector<Dtype> dtypes = get_column_dtypes(input);
    check_size("bounds.size", bounds.size(), 2 * dtypes.size());
    Array<bool> flags(static_cast<py::ssize_t>(dtypes.size()));
    for (size_t i = 0; i < dtypes.size(); ++i)
        flags.mutable_data()[i] =
            is_constant_range(dtypes[i], bounds.data()[i], bounds.data()[dtypes.size() + i]);
    return flags;
}

py::array py_compute_column_moments(const DenseInput& input, const Resources& resources) {
    const DenseMatrix matrix = to_dense_matrix(input);
    const auto [ranges, counts, means, deviations] =
        call_without_gil(resources, compute_column_moments, matrix);
    const auto rows = {&ranges.low, &ranges.high, &counts, &means, &deviations};
    Array<double> result({rows.size(), matrix.n_columns()});
    double* out = result.mutable_data();
    for (const auto* row : rows) out = std::copy_n(row->data(), matrix.n_columns(), out);
    return result;
}

template <class Result>
void py_scale_columns(const DenseInput& input, const Array<double>& mean,
                      const Array<double>& scale, Array<Result>& out, const Resources& resources) {
    const DenseMatrix matrix = to_dense_matrix(input);
    check_size("mean.size", mean.size(), matrix.n_columns());
    check_size("scale.size", scale.size(), matrix.n_columns());
    check_size("out.size", out.size(), matrix.n_rows() * matrix.n_columns());
    call_without_gil(resources, scale_columns<Result>, matrix, get_column_dtypes(input),
                     mean.data(), scale.data(), out.mutable_data());
}

py::array py_compute_assigned_distances(const MatrixInput& input, const OptionalLabels& labels,
                                        const py::array& values, double scale,
                                        const Resources& resources, Distance metric) {
    const auto matrix = to_matrix(input, metric);
    const Centers centers = to_centers(values, matrix->n_columns());
    return to_array(call_without_gil(resources, compute_assigned_costs, *matrix,
                                     matrix->is_masked() ? masked_objective : get_objective(metric),
                                     centers, to_labels(labels, *matrix, centers.count()), scale));
}

py::array py_compute_condensed_distances(const MatrixInput& input, const Array<Offset>& rows,
                                         const MetricSpec& measure, const Resources& resources) {
    const auto matrix = to_matrix(input);
    const Points points = to_points(*matrix, rows, measure);
    Array<double> distances(static_cast<py::ssize_t>(points.count * (points.count - 1) / 2));
    call_without_gil(resources, compute_condensed_distances, points, distances.mutable_data());
    return distances;
}

py::array py_compute_linkage(Array<double>& distances, size_t n_rows, Linkage linkage,
                             const Resources& resources) {
    check_size("distances.size", distances.size(), n_rows * (n_rows - 1) / 2);
    const std::vector<Merge> merges =
        call_without_gil(resources, compute_linkage, distances.mutable_data(), n_rows, linkage);
    return Array<double>({merges.size(), sizeof(Merge) / sizeof(double)},
                         reinterpret_cast<const double*>(merges.data()));
}

py::tuple py_sum_distances(const MatrixInput& input, const Array<Offset>& rows,
                           const MetricSpec& measure, const Array<Label>& clusters,
                           size_t n_clusters, size_t first_group, size_t last_group, bool detailed,
                           const Resources& resources) {
    const auto matrix = to_matrix(input);
    const Points points = to_points(*matrix, rows, measure);
    const auto count = static_cast<size_t>(clusters.shape(0));
    check_argument(count <= max_partitions, "clusters must have at most MAX_PARTITIONS rows");
    check_argument(first_group < last_group && last_group <= points.n_groups(),
                   "[first_group, last_group) must be a non-empty range of the groups of rows");
    const Label* labels = to_indices("clusters", clusters, count * points.count, n_clusters);
    Array<double> sums({last_group - first_group, n_clusters + 1, distance_block_size});
    std::fill_n(sums.mutable_data(), sums.size(), 0.0);
    py::list extremes;
    for (const auto& [min_within, max_within, min_between] : call_without_gil(
             resources, sum_pairwise_distances, points, Partitions{labels, count, n_clusters},
             BlockRange{first_group, last_group}, detailed, sums.mutable_data()))
        extremes.append(py::make_tuple(min_within, max_within, min_between));
    return py::make_tuple(sums, extremes);
}

auto py_count_concordant(const Array<double>& within, const Array<double>& distances) {
    return count_concordant_pairs(within.data(), within.size(), distances.data(), distances.size());
}

}  // namespace

void bind_statistics(py::module_& module) {
    py::enum_<Metric>(module, "Metric")
        .value("euclidean", Metric::euclidean)
        .value("sqeuclidean", Metric::sqeuclidean)
        .value("manhattan", Metric::manhattan)
        .value("chebyshev", Metric::chebyshev)
        .value("minkowski", Metric::minkowski)
        .value("canberra", Metric::canberra)
        .value("cosine", Metric::cosine)
        .value("jaccard", Metric::jaccard)
        .value("precomputed", Metric::precomputed);
    py::enum_<Linkage>(module, "Linkage")
        .value("single", Linkage::single)
        .value("complete", Linkage::complete)
        .value("average", Linkage::average)
        .value("weighted", Linkage::weighted)
        .value("ward", Linkage::ward)
        .value("centroid", Linkage::centroid)
        .value("median", Linkage::median);
    module.attr("DISTANCE_BLOCK_SIZE") = distance_block_size;
    module.attr("MAX_PARTITIONS") = max_partitions;
    define_function(module, "compute_column_ranges", py_compute_column_ranges, "X"_a,
                    "resources"_a);
    define_function(module, "compute_cluster_means", py_compute_cluster_means, "X"_a, "labels"_a,
                    "n_clusters"_a, "resources"_a);
    define_function(module, "compute_column_squares", py_compute_column_squares, "X"_a, "labels"_a,
                    "rounded"_a, "remainder"_a, "scales"_a, "resources"_a);
    define_function(module, "find_constant_columns", py_find_constant_columns, "X"_a, "bounds"_a);
    define_function(module, "compute_column_moments", py_compute_column_moments, "X"_a,
                    "resources"_a);
    define_function(module, "scale_columns", py_scale_columns<double>, "X"_a, "mean"_a, "scale"_a,
                    "out"_a.noconvert(), "resources"_a);
    define_function(module, "scale_columns", py_scale_columns<float>, "X"_a, "mean"_a, "scale"_a,
                    "out"_a.noconvert(), "resources"_a);
    define_function(module, "compute_assigned_distances", py_compute_assigned_distances, "X"_a,
                    "labels"_a, "centers"_a, "scale"_a, "resources"_a,
                    "metric"_a = Distance::euclidean);
    define_function(module, "compute_condensed_distances", py_compute_condensed_distances, "X"_a,
                    "rows"_a, "measure"_a, "resources"_a);
    define_function(module, "compute_linkage", py_compute_linkage, "distances"_a, "n_rows"_a,
                    "linkage"_a, "resources"_a);
    define_function(module, "sum_pairwise_distances", py_sum_distances, "X"_a, "rows"_a,
                    "measure"_a, "clusters"_a, "n_clusters"_a, "first_group"_a, "last_group"_a,
                    "detailed"_a, "resources"_a);
    define_function(module, "count_concordant_pairs", py_count_concordant, "within"_a,
                    "distances"_a);
}

}  // namespace fastkm::bindings
