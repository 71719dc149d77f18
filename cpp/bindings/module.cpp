// The extension module: its constants, and the types that all calls share.
#include "bindings/convert.hpp"
#include "runtime/openmp.hpp"
#include "simd/dispatch.hpp"

namespace fastkm::bindings {
namespace {

/// A Python context manager, for the arithmetic that NumPy does in the calling thread.
struct FloatEnvironmentScope {
    std::optional<DefaultFloatEnvironment> environment;
};

CsrInput make_csr_input(const py::array& values, const py::array& indices,
                        const Array<std::int64_t>& indptr, size_t n_columns) {
    check_argument(Array<float>::check_(values) || Array<double>::check_(values),
                   "values must be a contiguous float32 or float64 array");
    check_argument(Array<std::int32_t>::check_(indices) || Array<std::int64_t>::check_(indices),
                   "indices must be a contiguous int32 or int64 array");
    check_argument(indptr.size() > 1 &&
                       indptr.data()[indptr.size() - 1] <= std::min(values.size(), indices.size()),
                   "indptr must describe at least one row, and end within values and indices");
    return {values, indices, indptr, n_columns};
}

void bind_common(py::module_& module) {
    py::list isas;
    for (const Kernels* kernels : get_supported_kernels()) isas.append(kernels->name);
    module.attr("ISAS") = py::tuple(isas);
    module.attr("VERSION") = FASTKM_VERSION;
    module.attr("COMPILER") = FASTKM_COMPILER;
    module.attr("OPENMP") = get_openmp_runtime();
    module.attr("MAX_MAGNITUDE") = max_magnitude;
    module.attr("MAX_THREADS") = max_threads;
    module.def("get_active_isa", [] { return get_supported_kernels()[get_active_isa()]->name; });
    module.def("get_allowed_threads", get_allowed_threads);
    module.def("compute_cache_bytes", compute_cache_bytes, "input_bytes"_a);
    py::register_exception<InvalidValueError>(module, "InvalidValueError", PyExc_ValueError);

    py::enum_<Distance> distance(module, "Distance");
    for (size_t i = 0; i < objectives.size(); ++i)
        distance.value(objectives[i].name, static_cast<Distance>(i));
    py::enum_<BoundStrategy>(module, "BoundStrategy")
        .value("hamerly", BoundStrategy::hamerly)
        .value("elkan", BoundStrategy::elkan)
        .value("sorted", BoundStrategy::sorted)
        .value("yinyang", BoundStrategy::yinyang)
        .value("pairs", BoundStrategy::pairs)
        .value("scan", BoundStrategy::scan)
        .value("tree", BoundStrategy::tree);
    py::enum_<Precision>(module, "Precision")
        .value("int8", Precision::int8)
        .value("int16", Precision::int16)
        .value("float32_dot", Precision::float32_dot)
        .value("float32_l2", Precision::float32_l2);
    py::class_<PlanOverride>(module, "PlanOverride")
        .def(py::init<BoundStrategy, Precision>(), "strategy"_a, "precision"_a);
    py::class_<Resources>(module, "Resources")
        .def(py::init<size_t, size_t, py::object, std::optional<PlanOverride>>(), "n_threads"_a,
             "cache_bytes"_a, "on_progress"_a, "plan_override"_a);
    py::class_<LoopStatistics>(module, "LoopStatistics")
        .def_readonly("n_loops", &LoopStatistics::n_loops)
        .def_readonly("n_threads_started", &LoopStatistics::n_threads_started)
        .def_readonly("seconds", &LoopStatistics::seconds)
        .def_readonly("busy_seconds", &LoopStatistics::busy_seconds)
        .def_readonly("caller_cpu_seconds", &LoopStatistics::caller_cpu_seconds);
    module.def("take_loop_statistics", take_loop_statistics);
    py::class_<FloatEnvironmentScope>(module, "DefaultFloatEnvironment")
        .def(py::init<>())
        .def("__enter__", [](FloatEnvironmentScope& self) { self.environment.emplace(); })
        .def("__exit__", [](FloatEnvironmentScope& self, const py::args& /*error*/) {
            self.environment.reset();
        });
    py::class_<CsrInput>(module, "CsrMatrix")
        .def(py::init(&make_csr_input), "values"_a, "indices"_a, "indptr"_a, "n_columns"_a)
        .def("is_canonical", [](const CsrInput& self) {
            return is_canonical(self.get_arrays(), self.n_rows(), self.n_columns);
        });
}

}  // namespace
}  // namespace fastkm::bindings

// No call needs the GIL for mutual exclusion: static data is constant, atomic or thread-local, and
// the one mutable bound type that outlives a call, `ChunkState`, belongs to a single fit.
PYBIND11_MODULE(_core, module, pybind11::mod_gil_not_used()) {
    fastkm::install_fork_guard();
    fastkm::bindings::bind_common(module);
    fastkm::bindings::bind_kmeans(module);
    fastkm::bindings::bind_batch(module);
    fastkm::bindings::bind_hierarchy(module);
    fastkm::bindings::bind_chunks(module);
    fastkm::bindings::bind_statistics(module);
    fastkm::bindings::bind_capi(module);
}
