// The functions behind capi.pxd. They validate all their arguments, and never throw.
#include <cstdio>

#include "assignment/predict.hpp"
#include "bindings/convert.hpp"
#include "fit/fit.hpp"
#include "runtime/openmp.hpp"
#include "simd/dispatch.hpp"

namespace fastkm::bindings {
namespace {

// capi.pxd repeats these types and the values of Init, Distance and StopReason. They are compiled
// into users' modules, so a change to any of them requires a new capsule name.
constexpr const char* capsule_name = "fastkm._core._C_API_1";

// NOLINTNEXTLINE(performance-enum-size): C reads it as an int
enum class Status : int { ok, invalid_argument, invalid_value, out_of_memory, failed };
using Count = py::ssize_t;  // Signed, so that a negative count can be rejected.

struct Options {
    std::uint64_t seed;
    Count n_init;
    Count max_iter;
    Count n_threads;
    double tol;
    int init;
    int metric;
    int hartigan;
    int refine;
    int isa;
};

struct Summary {
    double inertia;
    Count n_iter;
    int stop_reason;
};

constexpr Count max_label = std::numeric_limits<Label>::max();
constexpr Count max_count = std::numeric_limits<Count>::max();

// The size is fixed so that an allocation failure can be reported too.
thread_local std::array<char, 256> error_message{};

const char* get_last_error() noexcept { return error_message.data(); }

Status set_error(Status status, const char* message) {
    std::snprintf(error_message.data(), error_message.size(), "%s", message);
    return status;
}

template <class Function>
Status translate_errors(Function function) noexcept {
    const DefaultFloatEnvironment float_environment;
    try {
        function();
        return Status::ok;
    } catch (const InvalidValueError& error) {
        return set_error(Status::invalid_value, error.what());
    } catch (const std::invalid_argument& error) {
        return set_error(Status::invalid_argument, error.what());
    } catch (const std::bad_alloc&) {
        return set_error(Status::out_of_memory, "out of memory");
    } catch (const std::exception& error) {
        return set_error(Status::failed, error.what());
    } catch (...) {
        return set_error(Status::failed, "unknown exception");
    }
}

size_t check_range(const char* name, Count value, Count min, Count max) {
    if (min <= value && value <= max) return static_cast<size_t>(value);
    const std::string bound =
        value < min ? "least " + std::to_string(min) : "most " + std::to_string(max);
    throw std::invalid_argument(name + (" must be at " + bound) + ", got " + std::to_string(value));
}

[[noreturn]] void reject_value(const std::string& name, const char* accepted, double value) {
    std::array<char, 32> text{};
    std::snprintf(text.data(), text.size(), "%g", value);
    throw std::invalid_argument(name + " must be " + accepted + ", got " + text.data());
}

bool is_finite_nonnegative(double value) { return value >= 0 && std::isfinite(value); }

template <class Enum>
Enum check_enum(const char* name, int value, size_t n_members) {
    return static_cast<Enum>(check_range(name, value, 0, static_cast<Count>(n_members) - 1));
}

Distance check_metric(const Options& options) {
    return check_enum<Distance>("metric", options.metric, objectives.size());
}

template <class Value>
DenseMatrix check_rows(const Value* rows, Count n_samples, Count n_features, Distance metric) {
    const size_t n_rows = check_range("n_samples", n_samples, 1, max_count);
    const size_t n_columns =
        check_range("n_features", n_features, 1, max_count / n_samples / Count{sizeof(Value)});
    return {rows, n_rows, n_columns, get_objective(metric).normalizes_rows};
}

template <class Value>
DenseMatrix check_centers(const Value* centers, size_t count, size_t n_columns, bool allow_zeros) {
    const auto is_valid = [](double value) { return std::abs(value) <= max_magnitude; };
    const auto is_nonzero = [](Value value) { return value != 0; };
    for (size_t center = 0; center < count; ++center) {
        const Value* row = centers + (center * n_columns);
        const Value* end = row + n_columns;
        if (const Value* invalid = std::find_if_not(row, end, is_valid); invalid != end) {
            reject_value(
                "centers[" + std::to_string(center) + ", " + std::to_string(invalid - row) + "]",
                "finite and at most 1e140 in magnitude", *invalid);
        }
        if (!allow_zeros && std::none_of(row, end, is_nonzero)) {
            throw std::invalid_argument(
                "row " + std::to_string(center) +
                " of centers is all zeros, which metric='cosine' does not accept");
        }
    }
    return {centers, count, n_columns};
}

void check_weights(const double* weights, size_t n_rows) {
    if (weights == nullptr) return;
    const double* end = weights + n_rows;
    if (const double* invalid = std::find_if_not(weights, end, is_finite_nonnegative);
        invalid != end) {
        reject_value("weights[" + std::to_string(invalid - weights) + "]",
                     "finite and not negative", *invalid);
    }
    check_argument(std::any_of(weights, end, [](double w) { return w > 0; }),
                   "weights are all zero; at least one must be positive");
}

FitOptions check_options(const Options& options) {
    if (!is_finite_nonnegative(options.tol))
        reject_value("tol", "finite and not negative", options.tol);
    FitOptions result;
    result.metric = check_metric(options);
    result.init = check_enum<Init>("init", options.init, static_cast<size_t>(Init::automatic) + 1);
    result.n_init = check_range("n_init", options.n_init, 0, max_label);
    result.max_iter = check_range("max_iter", options.max_iter, 1, max_count);
    result.tol = options.tol;
    result.seed = options.seed;
    result.algorithm = options.hartigan != 0 ? Algorithm::hartigan : Algorithm::lloyd;
    result.refine =
        check_enum<Refine>("refine", options.refine, static_cast<size_t>(Refine::automatic) + 1);
    return result;
}

template <class Value>
Context make_context(const Options& options, const Matrix& matrix, ProgressMonitor& monitor) {
    const auto& kernels = get_supported_kernels();
    return {*kernels[check_enum<size_t>("isa", options.isa, kernels.size())],
            ThreadTeam(check_range("n_threads", options.n_threads, 1, max_threads), monitor),
            compute_cache_bytes(matrix.n_rows() * matrix.n_columns() * sizeof(Value)),
            {}};
}

void ignore_progress(const Progress& /*progress*/) {}

template <class Value>
Status fit_rows(const Value* rows, Count n_samples, Count n_features, const double* weights,
                Count n_clusters, const Options* options, Value* centers, Label* labels,
                Summary* summary) noexcept {
    return translate_errors([&] {
        check_argument(rows != nullptr && options != nullptr && centers != nullptr,
                       "X, options and centers must not be NULL");
        FitOptions fit_options = check_options(*options);
        DenseMatrix matrix = check_rows(rows, n_samples, n_features, fit_options.metric);
        const size_t n_columns = matrix.n_columns();
        const size_t k = check_range("n_clusters", n_clusters, 1, std::min(n_samples, max_label));
        check_weights(weights, matrix.n_rows());
        matrix.allow_zero_rows(weights);
        fit_options.n_clusters = k;
        fit_options.single_precision = std::is_same_v<Value, float>;
        if (fit_options.init == Init::given)
            fit_options.initial_centers = {
                check_centers(centers, k, n_columns, !matrix.is_normalized())};

        ProgressMonitor monitor(ignore_progress);
        const auto [solution, fitted_labels] =
            fit(matrix, weights, fit_options, make_context<Value>(*options, matrix, monitor));
        for (size_t center = 0; center < k; ++center)
            std::copy_n(solution.centers[center], n_columns, centers + (center * n_columns));
        if (labels != nullptr) std::copy_n(fitted_labels.data(), matrix.n_rows(), labels);
        if (summary != nullptr) {
            *summary = {solution.inertia, static_cast<Count>(solution.n_iter),
                        static_cast<int>(solution.stop)};
        }
    });
}

template <class Value>
Status assign_rows(const Value* rows, Count n_samples, Count n_features, const Value* centers,
                   Count n_clusters, const Options* options, Label* labels) noexcept {
    return translate_errors([&] {
        check_argument(
            rows != nullptr && centers != nullptr && options != nullptr && labels != nullptr,
            "X, centers, options and labels must not be NULL");
        const Distance metric = check_metric(*options);
        const DenseMatrix matrix = check_rows(rows, n_samples, n_features, metric);
        const size_t k = check_range("n_clusters", n_clusters, 1, max_label);
        // Fitted centers are not normalized again, for any metric.
        const Centers fitted(check_centers(centers, k, matrix.n_columns(), true));
        ProgressMonitor monitor(ignore_progress);
        const Buffer<Label> nearest = predict(matrix, get_objective(metric), fitted,
                                              make_context<Value>(*options, matrix, monitor));
        std::copy_n(nearest.data(), nearest.size(), labels);
    });
}

/// Requires the GIL, because Python determines the thread count.
Status get_default_options(Options* options) noexcept {
    return translate_errors([&] {
        const FitOptions defaults;
        const py::module_ config = py::module_::import("fastkm._runtime.config");
        options->seed = defaults.seed;
        options->n_init = static_cast<Count>(defaults.n_init);
        options->max_iter = static_cast<Count>(defaults.max_iter);
        options->n_threads = config.attr("resolve_n_threads")(py::none()).cast<Count>();
        options->tol = defaults.tol;
        options->init = static_cast<int>(defaults.init);
        options->metric = static_cast<int>(defaults.metric);
        options->hartigan = static_cast<int>(defaults.algorithm == Algorithm::hartigan);
        options->refine = static_cast<int>(defaults.refine);
        options->isa = static_cast<int>(get_active_isa());
    });
}

struct Api {
    decltype(&get_default_options) defaults = get_default_options;
    decltype(&get_last_error) error = get_last_error;
    decltype(&fit_rows<float>) fit_floats = fit_rows<float>;
    decltype(&fit_rows<double>) fit_doubles = fit_rows<double>;
    decltype(&assign_rows<float>) assign_floats = assign_rows<float>;
    decltype(&assign_rows<double>) assign_doubles = assign_rows<double>;
};

}  // namespace

void bind_capi(py::module_& module) {
    static const Api api;
    module.attr("_C_API_1") = py::capsule(&api, capsule_name);
}

}  // namespace fastkm::bindings
