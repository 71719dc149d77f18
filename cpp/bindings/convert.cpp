#include "bindings/convert.hpp"

#include "simd/dispatch.hpp"

namespace fastkm::bindings {
namespace {

/// Up to Python 3.13, finalization unwinds a daemon thread that requests the GIL, which would abort
/// the process inside a parallel loop. Like later versions, this blocks the thread instead.
template <class Function>
void block_if_finalizing(Function function) {
    try {
        function();
    } catch (...) {
        for (;;) std::this_thread::sleep_for(std::chrono::hours(1));
    }
}

}  // namespace

void check_size(const char* name, size_t size, size_t expected) {
    if (size == expected) return;
    throw std::invalid_argument(name + (" is " + std::to_string(size)) + ", expected " +
                                std::to_string(expected));
}

Dtype to_dtype(const py::dtype& type) {
    constexpr char swapped_order = PY_BIG_ENDIAN != 0 ? '<' : '>';
    return {type.kind(), static_cast<size_t>(type.itemsize()), type.byteorder() == swapped_order};
}

DenseMatrix to_dense_matrix(const DenseInput& input, Distance metric) {
    const py::ssize_t n_rows = input.at(0).shape(0);
    std::vector<ColumnBlock> blocks;
    blocks.reserve(input.size());
    for (const py::array& array : input) {
        check_argument(array.ndim() == 2 && array.shape(0) == n_rows,
                       "the arrays in X must be 2-D and have equally many rows");
        blocks.push_back({static_cast<const std::byte*>(array.data()), to_dtype(array.dtype()),
                          static_cast<size_t>(array.shape(1)), array.strides(0), array.strides(1)});
    }
    DenseMatrix matrix(static_cast<size_t>(n_rows), blocks, get_objective(metric).normalizes_rows);
    matrix.set_masked(input.is_masked && metric == Distance::euclidean);
    return matrix;
}

std::unique_ptr<Matrix> to_matrix(const MatrixInput& input, Distance metric) {
    const bool normalize = get_objective(metric).normalizes_rows;
    if (const auto* dense = std::get_if<DenseInput>(&input))
        return std::make_unique<DenseMatrix>(to_dense_matrix(*dense, metric));
    const auto& csr = std::get<CsrInput>(input);
    return std::make_unique<CsrMatrix>(csr.n_rows(), csr.n_columns, csr.get_arrays(), normalize);
}

const double* attach_weights(const OptionalWeights& weights, Matrix& matrix) {
    if (!weights) return nullptr;
    check_size("weights.size", weights->size(), matrix.n_rows());
    matrix.allow_zero_rows(weights->data());
    return weights->data();
}

Centers to_centers(const py::array& centers, size_t n_columns, bool normalize) {
    const DenseMatrix matrix = to_dense_matrix({centers});
    check_size("centers.shape[1]", matrix.n_columns(), n_columns);
    return Centers(matrix, normalize);
}

py::array to_array(const Centers& centers) {
    py::array_t<double> array({centers.count(), centers.n_columns()});
    for (size_t center = 0; center < centers.count(); ++center)
        std::copy_n(centers[center], centers.n_columns(), array.mutable_data(center));
    return array;
}

const char* get_stop_reason_name(StopReason stop) {
    constexpr std::array stop_reasons{"labels_stable", "tolerance", "max_iter",
                                      "too_few_distinct_rows", "hierarchy_complete"};
    return stop_reasons.at(static_cast<size_t>(stop));
}

py::dict to_fields(const Solution& solution, const FitOptions& options) {
    // NumPy converts here, under the FloatGuard, because flush-to-zero would change the centers.
    py::object centers = to_array(solution.centers);
    if (options.single_precision) centers = centers.attr("astype")("float32");
    py::dict fields("centers"_a = centers, "n_iter"_a = solution.n_iter,
                    "stop_reason"_a = get_stop_reason_name(solution.stop));
    if (!options.compute_labels) return fields;

    const auto n_clusters = static_cast<py::ssize_t>(solution.centers.count());
    Array<std::int64_t> sizes(n_clusters);
    std::copy(solution.sizes.begin(), solution.sizes.end(), sizes.mutable_data());
    return py::dict(**fields, "sizes"_a = sizes,
                    "within_ss"_a = Array<double>(n_clusters, solution.within.data()),
                    "inertia"_a = solution.inertia, "between_ss"_a = solution.between);
}

CallScope::CallScope(const Resources& resources)
    : resources_(resources),
      monitor_([this](const Progress& progress) { report_progress(progress); }),
      context_{*get_supported_kernels()[get_active_isa()],
               ThreadTeam(resources.n_threads, monitor_), resources.cache_bytes,
               resources.plan_override},
      thread_state_(PyEval_SaveThread()) {}

CallScope::~CallScope() {
    block_if_finalizing([this] { PyEval_RestoreThread(thread_state_); });
}

void CallScope::report_progress(const Progress& progress) {
    std::exception_ptr error;
    block_if_finalizing([&] {
        PyEval_RestoreThread(thread_state_);
        try {
            if (PyErr_CheckSignals() != 0) throw py::error_already_set();
            if (!resources_.on_progress.is_none())
                resources_.on_progress(progress.stage, progress.done, progress.total);
        } catch (const std::exception&) {
            error = std::current_exception();
        }
        PyEval_SaveThread();
    });
    if (error) std::rethrow_exception(error);
}

}  // namespace fastkm::bindings
