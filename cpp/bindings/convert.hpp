// Conversions between Python objects and the core's types, and calls that release the GIL.
#pragma once

#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <variant>

#include "fit/options.hpp"
#include "runtime/float_environment.hpp"

namespace fastkm::bindings {

namespace py = pybind11;
using namespace py::literals;

template <class Value>
using Array = py::array_t<Value, py::array::c_style>;
using OptionalWeights = std::optional<Array<double>>;
/// 2-D arrays with equally many rows: the column blocks of a dense matrix.
struct DenseInput : std::vector<py::array> {
    using vector::vector;

    bool is_masked = false;  ///< Whether the list is a `MaskedBlocks`, in which NaN is missing.
};

}  // namespace fastkm::bindings

template <>
struct pybind11::detail::type_caster<fastkm::bindings::DenseInput>
    : list_caster<fastkm::bindings::DenseInput, array> {
    // NOLINTNEXTLINE(bugprone-derived-method-shadowing-base-method): pybind11's protocol
    bool load(handle source, bool convert) {
        value.is_masked = !PyList_CheckExact(source.ptr()) && hasattr(source, "is_masked");
        return list_caster::load(source, convert);
    }
};

namespace fastkm::bindings {

/// `_core.CsrMatrix`. Python uses it only if its arrays are in canonical format.
struct CsrInput {
    py::array values;
    py::array indices;
    Array<std::int64_t> indptr;
    size_t n_columns;

    [[nodiscard]] size_t n_rows() const { return static_cast<size_t>(indptr.size()) - 1; }
    [[nodiscard]] CsrArrays get_arrays() const {
        return {values.data(), values.itemsize() == 8, indices.data(), indices.itemsize() == 8,
                indptr.data()};
    }
};

using MatrixInput = std::variant<DenseInput, CsrInput>;

/// The resources that a call may use, and its progress callback.
struct Resources {
    size_t n_threads;
    size_t cache_bytes;
    py::object on_progress;
    std::optional<PlanOverride> plan_override;
};

/// Throws std::invalid_argument, which Python receives as ValueError, unless `condition` holds.
inline void check_argument(bool condition, const char* message) {
    if (!condition) throw std::invalid_argument(message);
}
void check_size(const char* name, size_t size, size_t expected);

Dtype to_dtype(const py::dtype& type);
/// These views do not keep the arrays alive.
DenseMatrix to_dense_matrix(const DenseInput& input, Distance metric = Distance::euclidean);
std::unique_ptr<Matrix> to_matrix(const MatrixInput& input, Distance metric = Distance::euclidean);
/// Checks the size of `weights`, and lets `matrix` read the zero rows that have weight 0.
const double* attach_weights(const OptionalWeights& weights, Matrix& matrix);
Centers to_centers(const py::array& centers, size_t n_columns, bool normalize = false);

py::array to_array(const Centers& centers);
const char* get_stop_reason_name(StopReason stop);
/// The fields of a `KMeansResult`, except for the labels. Without `options.compute_labels`, also
/// except for the sizes and the sums of squares.
py::dict to_fields(const Solution& solution, const FitOptions& options);

/// Transfers ownership without copying.
template <class Value>
py::array to_array(Buffer<Value> values, py::array::ShapeContainer shape) {
    auto owned = std::make_unique<Buffer<Value>>(std::move(values));
    const py::capsule owner(owned.get(),
                            [](void* data) { delete static_cast<Buffer<Value>*>(data); });
    const Buffer<Value>* buffer = owned.release();
    return py::array_t<Value>(std::move(shape), buffer->data(), owner);
}
template <class Value>
py::array to_array(Buffer<Value> values) {
    const size_t size = values.size();
    return to_array(std::move(values), {size});
}

/// Releases the GIL for its lifetime, and briefly reacquires it to report progress.
class CallScope {
public:
    explicit CallScope(const Resources& resources);
    CallScope(const CallScope&) = delete;
    CallScope& operator=(const CallScope&) = delete;
    ~CallScope();

    [[nodiscard]] const Context& context() const { return context_; }

private:
    void report_progress(const Progress& progress);

    const Resources& resources_;
    ProgressMonitor monitor_;
    Context context_;
    PyThreadState* thread_state_;
};

/// Returns `function(args..., context)`, called without the GIL.
template <class Function, class... Args>
auto call_without_gil(const Resources& resources, Function function, Args&&... args) {
    const CallScope scope(resources);
    return function(std::forward<Args>(args)..., scope.context());
}

/// Returns `function(objective)`, which must validate the rows. A masked matrix is first read as a
/// complete one, which has faster filters and ends at the first NaN.
template <class Function>
auto call_with_objective(Matrix& matrix, Distance metric, Function function) {
    if (!matrix.is_masked()) return function(get_objective(metric));
    try {
        matrix.set_masked(false);
        return function(get_objective(metric));
    } catch (const InvalidValueError&) {
        matrix.set_masked(true);
        return function(masked_objective);
    }
}

/// Every binding that computes with or converts floats needs this guard.
using FloatGuard = py::call_guard<DefaultFloatEnvironment>;

template <class... Args>
void define_function(py::module_& module, const char* name, const Args&... args) {
    module.def(name, args..., FloatGuard());
}

void bind_batch(py::module_& module);
void bind_capi(py::module_& module);
void bind_chunks(py::module_& module);
void bind_hierarchy(py::module_& module);
void bind_kmeans(py::module_& module);
void bind_statistics(py::module_& module);

}  // namespace fastkm::bindings
