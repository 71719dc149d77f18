// Fitting and prediction. Python validates the arguments; the core validates the values of X.
#include "assignment/few_rows.hpp"
#include "assignment/nearest.hpp"
#include "assignment/predict.hpp"
#include "bindings/convert.hpp"
#include "data/subset.hpp"
#include "distance/transform.hpp"
#include "fit/fit.hpp"
#include "fit/one_column.hpp"
#include "fit/size_limits.hpp"
#include "solvers/minibatch.hpp"

namespace fastkm::bindings {
namespace {

py::dict py_fit(const MatrixInput& input, const OptionalWeights& weights, FitOptions options,
                const std::vector<py::array>& initial_centers,
                const std::optional<Array<size_t>>& training_rows, const Resources& resources) {
    const auto matrix = to_matrix(input, options.metric);
    for (const py::array& centers : initial_centers)
        options.initial_centers.push_back(to_dense_matrix({centers}));
    const double* row_weights = attach_weights(weights, *matrix);
    std::vector<size_t> rows;
    if (training_rows)
        rows.assign(training_rows->data(), training_rows->data() + training_rows->size());
    const auto is_row = [&](size_t row) { return row < matrix->n_rows(); };
    check_argument(std::all_of(rows.begin(), rows.end(), is_row), "training_rows must index X");
    auto [solution, labels] =
        rows.empty() ? call_without_gil(resources, fit, *matrix, row_weights, options)
                     : call_without_gil(resources, fit_sample, *matrix, row_weights, rows, options);
    py::dict fields = to_fields(solution, options);
    if (options.compute_labels) fields["labels"] = to_array(std::move(labels));
    return fields;
}

py::list py_fit_column_sweep(const MatrixInput& input, const OptionalWeights& weights,
                             const std::vector<size_t>& cluster_counts, const FitOptions& options,
                             const Resources& resources) {
    const auto matrix = to_matrix(input, options.metric);
    check_argument(should_fit_one_column(*matrix, options) && !cluster_counts.empty() &&
                       std::is_sorted(cluster_counts.begin(), cluster_counts.end()),
                   "X must have one column, and cluster_counts must be ascending and not empty");
    py::list results;
    for (auto& [solution, labels] :
         call_without_gil(resources, fit_column_sweep, *matrix, attach_weights(weights, *matrix),
                          cluster_counts, options)) {
        py::dict fields = to_fields(solution, options);
        fields["labels"] = to_array(std::move(labels));
        results.append(fields);
    }
    return results;
}

Array<size_t> py_draw_sample(size_t n_rows, size_t count, std::uint64_t seed) {
    constexpr std::uint64_t stream = UINT64_MAX;  // No run of a fit uses it.
    Random random(seed, stream);
    const auto rows = draw_stratified_sample(n_rows, std::min(count, n_rows), random);
    return Array<size_t>(static_cast<py::ssize_t>(rows.size()), rows.data());
}

std::vector<size_t> py_select_rows(const MatrixInput& input, const OptionalWeights& weights,
                                   const FitOptions& options, const Resources& resources) {
    const auto matrix = to_matrix(input, options.metric);
    return call_without_gil(resources, select_kmeans_plusplus_rows, *matrix,
                            attach_weights(weights, *matrix), options);
}

py::array py_predict(const MatrixInput& input, Distance metric, const py::array& centers,
                     const Resources& resources, const OptionalWeights& weights) {
    const auto matrix = to_matrix(input, metric);
    attach_weights(weights, *matrix);
    if (auto labels = call_without_gil(resources, few_rows::predict, *matrix, get_objective(metric),
                                       to_dense_matrix({centers})))
        return to_array(std::move(*labels));
    return call_with_objective(*matrix, metric, [&](const Objective& objective) {
        return to_array(call_without_gil(resources, predict, *matrix, objective,
                                         to_centers(centers, matrix->n_columns())));
    });
}

py::tuple py_find_nearest_centers(const MatrixInput& input, Distance metric,
                                  const py::array& centers, size_t n_centers,
                                  const Resources& resources) {
    const auto matrix = to_matrix(input, metric);
    auto nearest = call_without_gil(resources, few_rows::find_nearest_centers, *matrix,
                                    get_objective(metric), to_dense_matrix({centers}), n_centers);
    auto [distances, labels] =
        nearest ? std::move(*nearest)
                : call_with_objective(*matrix, metric, [&](const Objective& objective) {
                      return call_without_gil(resources, find_nearest_centers, *matrix, objective,
                                              to_centers(centers, matrix->n_columns()), n_centers);
                  });
    const std::array shape{matrix->n_rows(), n_centers};
    return py::make_tuple(to_array(std::move(distances), shape),
                          to_array(std::move(labels), shape));
}

py::tuple py_compute_inertia(const MatrixInput& input, Distance metric,
                             const OptionalWeights& weights, const py::array& centers,
                             const Resources& resources) {
    const auto matrix = to_matrix(input, metric);
    auto [labels, inertia] = call_without_gil(
        resources, compute_inertia, *matrix, get_objective(metric),
        attach_weights(weights, *matrix), to_centers(centers, matrix->n_columns()));
    return py::make_tuple(to_array(std::move(labels)), inertia);
}

py::array py_compute_distances(const MatrixInput& input, Distance metric,
                               const py::array& center_array, bool single_precision,
                               const Resources& resources) {
    const auto matrix = to_matrix(input, metric);
    const Centers centers = to_centers(center_array, matrix->n_columns());
    const auto compute_as = [&](auto value) -> py::array {
        Array<decltype(value)> distances({matrix->n_rows(), centers.count()});
        call_with_objective(*matrix, metric, [&](const Objective& objective) {
            call_without_gil(resources, compute_distances<decltype(value)>, *matrix, objective,
                             centers, distances.mutable_data());
        });
        return distances;
    };
    return single_precision ? compute_as(float{}) : compute_as(double{});
}

/// The centers are rows of the data, so they are normalized like X.
py::tuple py_compute_nearest_costs(const MatrixInput& input, Distance metric,
                                   const py::array& center_array, double scale,
                                   const Resources& resources, const OptionalWeights& weights) {
    const auto matrix = to_matrix(input, metric);
    attach_weights(weights, *matrix);
    const Centers centers = to_centers(center_array, matrix->n_columns(), matrix->is_normalized());
    return call_with_objective(*matrix, metric, [&](const Objective& objective) {
        Buffer<Label> labels = call_without_gil(resources, predict, *matrix, objective, centers);
        Buffer<double> costs = call_without_gil(resources, compute_assigned_costs, *matrix,
                                                objective, centers, labels.data(), scale);
        return py::make_tuple(to_array(std::move(labels)), to_array(std::move(costs)));
    });
}

/// The arrays that a mini-batch step updates in place, and whether it rounds the centers to
/// float32.
using MiniBatchInput = std::tuple<Centers&, Array<double>, std::optional<Array<double>>, bool>;

std::pair<RunningMeans, SolverOptions> to_running_means(MiniBatchInput& state, const Matrix& matrix,
                                                        Distance metric) {
    auto& [centers, cumulative_weights, mean_norms, single_precision] = state;
    check_size("cumulative_weights.size", cumulative_weights.size(), centers.count());
    check_size("centers.shape[1]", centers.n_columns(), matrix.n_columns());
    SolverOptions options;
    options.metric = metric;
    options.single_precision = single_precision;
    const CenterKind kind = mean_norms ? CenterKind::normalized_mean : CenterKind::mean;
    check_argument(options.objective().center_kind == kind,
                   "metric must be cosine with mean_norms, or euclidean without");
    if (mean_norms) check_size("mean_norms.size", mean_norms->size(), centers.count());
    return {{centers, cumulative_weights.mutable_data(),
             mean_norms ? mean_norms->mutable_data() : nullptr},
            options};
}

double py_compute_magnitude(const MatrixInput& input, const Resources& resources) {
    return call_without_gil(resources, compute_magnitude, *to_matrix(input));
}

/// `rows` has shape (steps, batch size).
std::vector<double> py_run_sampled_steps(const MatrixInput& input, Distance metric,
                                         const Array<std::int64_t>& rows, double magnitude,
                                         MiniBatchInput state, const Resources& resources) {
    const auto matrix = to_matrix(input, metric);
    const auto is_row = [&](std::int64_t row) {
        return static_cast<size_t>(row) < matrix->n_rows();
    };
    check_argument(rows.ndim() == 2 && rows.size() > 0 &&
                       std::all_of(rows.data(), rows.data() + rows.size(), is_row),
                   "rows must be a 2-D array of one or more row indices of X");
    std::vector<std::vector<size_t>> batches;
    batches.reserve(static_cast<size_t>(rows.shape(0)));
    for (py::ssize_t step = 0; step < rows.shape(0); ++step)
        batches.emplace_back(rows.data(step), rows.data(step) + rows.shape(1));
    const auto [means, options] = to_running_means(state, *matrix, metric);
    return call_without_gil(resources, run_sampled_steps, *matrix, batches, magnitude, means,
                            options);
}

py::object py_run_batch_step(const MatrixInput& input, Distance metric,
                             const OptionalWeights& weights, bool should_label,
                             MiniBatchInput state, const Resources& resources) {
    const auto matrix = to_matrix(input, metric);
    const auto [means, options] = to_running_means(state, *matrix, metric);
    auto prediction =
        call_without_gil(resources, run_batch_step, *matrix, attach_weights(weights, *matrix),
                         should_label, means, options);
    if (!prediction) return py::none();
    return py::make_tuple(to_array(std::move(prediction->labels)), prediction->inertia);
}

}  // namespace

void bind_kmeans(py::module_& module) {
    py::enum_<Init>(module, "Init")
        .value("kmeans_plusplus", Init::kmeans_plusplus)
        .value("random", Init::random)
        .value("given", Init::given)
        .value("hierarchical", Init::hierarchical)
        .value("automatic", Init::automatic);
    py::enum_<Refine>(module, "Refine")
        .value("none", Refine::none)
        .value("thorough", Refine::thorough)
        .value("automatic", Refine::automatic);
    py::enum_<Algorithm>(module, "Algorithm")
        .value("lloyd", Algorithm::lloyd)
        .value("hartigan", Algorithm::hartigan)
        .value("hierarchical", Algorithm::hierarchical)
        .value("optimal", Algorithm::optimal);
    py::class_<FitOptions>(module, "FitOptions")
        .def(py::init<>())
        .def_readwrite("n_clusters", &FitOptions::n_clusters)
        .def_readwrite("init", &FitOptions::init)
        .def_readwrite("n_init", &FitOptions::n_init)
        .def_readwrite("n_local_trials", &FitOptions::n_local_trials)
        .def_readwrite("max_iter", &FitOptions::max_iter)
        .def_readwrite("tol", &FitOptions::tol)
        .def_readwrite("seed", &FitOptions::seed)
        .def_readwrite("refine", &FitOptions::refine)
        .def_readwrite("compute_labels", &FitOptions::compute_labels)
        .def_readwrite("size_min", &FitOptions::size_min)
        .def_readwrite("size_max", &FitOptions::size_max)
        .def_readwrite("algorithm", &FitOptions::algorithm)
        .def_readwrite("metric", &FitOptions::metric)
        .def_readwrite("single_precision", &FitOptions::single_precision)
        .def(
            "resolve_dense_init",
            [](const FitOptions& self, size_t n_columns) {
                return resolve_init(self, n_columns, false).init;
            },
            "n_columns"_a);
    py::class_<Centers>(module, "Centers")
        .def(py::init([](const py::array& values, bool normalize) {
                 return Centers(to_dense_matrix({values}), normalize);
             }),
             "values"_a, "normalize"_a = false, FloatGuard())
        .def_property_readonly("values", [](const py::object& self) {
            auto& centers = self.cast<Centers&>();
            return py::array({centers.count(), centers.n_columns()},
                             {centers.stride() * sizeof(double), sizeof(double)}, centers[0], self);
        });

    module.attr("MAX_SIZE_LIMITED_CLUSTERS") = max_size_limited_clusters;
    define_function(module, "compute_default_trials", compute_default_trials, "n_clusters"_a);
    define_function(module, "compute_auto_n_init", compute_auto_n_init, "n_rows"_a, "n_columns"_a,
                    "n_clusters"_a);
    define_function(module, "fit", py_fit, "X"_a, "weights"_a, "options"_a, "initial_centers"_a,
                    "training_rows"_a, "resources"_a);
    define_function(module, "fit_column_sweep", py_fit_column_sweep, "X"_a, "weights"_a,
                    "cluster_counts"_a, "options"_a, "resources"_a);
    define_function(module, "draw_stratified_sample", py_draw_sample, "n_rows"_a, "count"_a,
                    "seed"_a);
    define_function(module, "select_kmeans_plusplus_rows", py_select_rows, "X"_a, "weights"_a,
                    "options"_a, "resources"_a);
    define_function(module, "predict", py_predict, "X"_a, "metric"_a, "centers"_a, "resources"_a,
                    "weights"_a = py::none());
    define_function(module, "find_nearest_centers", py_find_nearest_centers, "X"_a, "metric"_a,
                    "centers"_a, "n_centers"_a, "resources"_a);
    define_function(module, "compute_inertia", py_compute_inertia, "X"_a, "metric"_a, "weights"_a,
                    "centers"_a, "resources"_a);
    define_function(module, "compute_distances", py_compute_distances, "X"_a, "metric"_a,
                    "centers"_a, "single_precision"_a, "resources"_a);
    define_function(module, "compute_nearest_costs", py_compute_nearest_costs, "X"_a, "metric"_a,
                    "centers"_a, "scale"_a, "resources"_a, "weights"_a = py::none());
    define_function(module, "compute_magnitude", py_compute_magnitude, "X"_a, "resources"_a);
    define_function(module, "run_sampled_steps", py_run_sampled_steps, "X"_a, "metric"_a, "rows"_a,
                    "magnitude"_a, "state"_a, "resources"_a);
    define_function(module, "run_batch_step", py_run_batch_step, "X"_a, "metric"_a, "weights"_a,
                    "should_label"_a, "state"_a, "resources"_a);
}

}  // namespace fastkm::bindings
