// Chunked fits. Python sends each request to all chunks and merges the partial results; Lloyd's
// algorithm sees that as one `RowSource`.
#include "bindings/convert.hpp"
#include "fit/backend.hpp"
#include "runtime/mapping_guard.hpp"
#include "solvers/chunk.hpp"

namespace fastkm::bindings {
namespace {

using Bytes = Array<std::uint8_t>;
using Words = Array<std::uint64_t>;
using RowCostTuple = std::tuple<double, size_t, Label>;
/// Python's `IterationState`: the centers, `n_iter` and the cost decomposition.
using StateTuple = std::tuple<py::array, size_t, std::optional<std::array<double, 3>>>;

/// `_core.DatasetStatistics`, which also records how the rows were read.
struct MetricStatistics : DatasetStatistics {
    Distance metric;
};

template <class Values>
Bytes to_bytes(const Values& values) {
    return Bytes(static_cast<py::ssize_t>(values.size() * sizeof(*values.data())),
                 reinterpret_cast<const std::uint8_t*>(values.data()));
}

template <class Values>
Values from_bytes(const Bytes& bytes) {
    Values values(static_cast<size_t>(bytes.size()) / sizeof(*Values().data()));
    std::copy_n(bytes.data(), values.size() * sizeof(*values.data()),
                reinterpret_cast<std::uint8_t*>(values.data()));
    return values;
}

MetricStatistics py_compute_statistics(const MatrixInput& input, Distance metric,
                                       const OptionalWeights& weights, double max_weight,
                                       const Resources& resources) {
    const auto matrix = to_matrix(input, metric);
    const double* values = attach_weights(weights, *matrix);
    return {call_without_gil(resources, compute_statistics, *matrix, values, max_weight), metric};
}

py::dtype get_converted_dtype(const DenseInput& input) {
    return to_dense_matrix(input).is_double() ? py::dtype::of<double>() : py::dtype::of<float>();
}

void copy_row_major(const DenseInput& input, py::array out, const Resources& resources) {
    const DenseMatrix matrix = to_dense_matrix(input);
    check_argument(out.dtype().equal(get_converted_dtype(input)) && out.ndim() == 2 &&
                       (out.flags() & py::array::c_style) != 0,
                   "out must be a C-ordered 2-D array of get_converted_dtype(X)");
    check_size("out.shape[0]", out.shape(0), matrix.n_rows());
    check_size("out.shape[1]", out.shape(1), matrix.n_columns());
    auto* data = static_cast<std::byte*>(out.mutable_data());
    const size_t stride = matrix.n_columns() * static_cast<size_t>(out.itemsize());
    call_without_gil(resources,
                     [&](const Context& context) { matrix.copy_all_rows(data, stride, context); });
}

MetricStatistics merge_statistics(MetricStatistics self, const MetricStatistics& other) {
    check_size("the number of columns of other", other.ranges.n_columns, self.ranges.n_columns);
    self.merge(other);
    return self;
}

Bytes merge_cluster_costs(const Bytes& first, const Bytes& second) {
    check_size("second.size", second.size(), first.size());
    auto sums = from_bytes<std::vector<BinnedSum>>(first);
    const auto others = from_bytes<std::vector<BinnedSum>>(second);
    for (size_t cluster = 0; cluster < sums.size(); ++cluster) sums[cluster].merge(others[cluster]);
    return to_bytes(sums);
}

/// A chunk that is loaded for a request. It keeps its arguments alive.
class ChunkView {
public:
    ChunkView(DenseInput input, OptionalWeights weights, const MetricStatistics& statistics,
              ChunkState& state, bool cache_rows, Resources resources)
        : input_(std::move(input)),
          weights_(std::move(weights)),
          matrix_(to_dense_matrix(input_, statistics.metric)),
          problem_({matrix_, attach_weights(weights_, matrix_), statistics},
                   get_objective(statistics.metric)),
          state_(state),
          cache_rows_(cache_rows),
          resources_(std::move(resources)) {
        check_size("the number of columns of X", matrix_.n_columns(), statistics.ranges.n_columns);
    }

    py::tuple assign(const py::array& values, const Array<double>& costs, bool pages_on_demand) {
        if (pages_on_demand) matrix_.enable_demand_paging();
        const Centers centers = to_centers(values, matrix_.n_columns());
        const std::vector<double> shifts(costs.data(), costs.data() + costs.size());
        if (shifts.empty()) {
            state_ = {};
        } else {
            check_size("shifts.size", shifts.size(), centers.count());
            check_state();
        }
        size_t n_moved = 0;
        const py::array words = update(centers.count(), [&](auto& source, auto& accumulator) {
            n_moved = source.assign(centers, shifts, accumulator);
        });
        return py::make_tuple(words, n_moved);
    }

    py::array move_rows(size_t n_clusters, const std::vector<Move>& moves) {
        check_state();
        return update(n_clusters, [&](auto& source, auto& accumulator) {
            source.move_rows(moves, accumulator);
        });
    }

    Bytes sum_cluster_costs(const py::array& center_array) {
        check_state();
        const Centers centers = to_centers(center_array, matrix_.n_columns());
        return to_bytes(call_without_gil(resources_, [&](const Context& context) {
            return fastkm::sum_cluster_costs(problem_, centers, state_.labels.data(), context);
        }));
    }

    std::vector<RowCostTuple> find_farthest_rows(const py::array& centers, size_t count) {
        check_state();
        std::vector<RowCostTuple> rows;
        for (const auto& [cost, row, label] : call_without_gil(
                 resources_, fastkm::find_farthest_rows, problem_,
                 to_centers(centers, matrix_.n_columns()), state_.labels.data(), count))
            rows.emplace_back(cost, row, label);
        return rows;
    }

private:
    void check_state() const {
        if (state_.labels.size() == matrix_.n_rows()) return;
        throw py::value_error("X has changed since the last pass: its chunk has " +
                              std::to_string(matrix_.n_rows()) + " rows, expected " +
                              std::to_string(state_.labels.size()));
    }

    py::array update(size_t n_clusters, const ChunkUpdate& function) {
        return to_array(call_without_gil(resources_, update_chunk, problem_, n_clusters, state_,
                                         cache_rows_, function));
    }

    DenseInput input_;
    OptionalWeights weights_;
    DenseMatrix matrix_;
    Problem problem_;
    ChunkState& state_;
    bool cache_rows_;
    Resources resources_;
};

/// Calls the methods of a Python object, which returns its updates as words to add to `sums`.
class PythonRowSource final : public RowSource {
public:
    PythonRowSource(py::handle source, ClusterSums& sums) : source_(source), words_(sums.words()) {}

    size_t assign(const Centers& centers, const std::vector<double>& shifts,
                  CenterAccumulator& /*accumulator*/) override {
        const py::gil_scoped_acquire gil;
        const py::tuple result = source_.attr("assign")(
            to_array(centers), py::array(static_cast<py::ssize_t>(shifts.size()), shifts.data()));
        add_words(result[0].cast<Words>());
        return result[1].cast<size_t>();
    }

    std::vector<BinnedSum> sum_cluster_costs(const Centers& centers) override {
        const py::gil_scoped_acquire gil;
        const Bytes bytes = source_.attr("sum_cluster_costs")(to_array(centers));
        return from_bytes<std::vector<BinnedSum>>(bytes);
    }

    std::vector<RowCost> find_farthest_rows(const Centers& centers, size_t count) override {
        const py::gil_scoped_acquire gil;
        const py::object result = source_.attr("find_farthest_rows")(to_array(centers), count);
        std::vector<RowCost> rows;
        for (const auto& [cost, row, label] : result.cast<std::vector<RowCostTuple>>())
            rows.push_back({cost, row, label});
        return rows;
    }

    void move_rows(const std::vector<Move>& moves, CenterAccumulator& /*accumulator*/) override {
        const py::gil_scoped_acquire gil;
        if (!moves.empty()) add_words(source_.attr("move_rows")(moves));
    }

private:
    void add_words(const Words& words) {
        check_size("the size of the chunks' sums", words.size(), words_.size());
        for (size_t i = 0; i < words_.size(); ++i) words_[i] += words.data()[i];
    }

    py::handle source_;
    Buffer<std::uint64_t>& words_;
};

/// The part of a fit that does not depend on where the rows are. Create it with the GIL.
class ResumedFit {
public:
    ResumedFit(const MetricStatistics& statistics, const FitOptions& options,
               const StateTuple& state, py::object save_state)
        : statistics_(statistics),
          options_(resolve_init(options, statistics.ranges.n_columns, statistics.has_missing())),
          state_{std::get<1>(state), {}},
          // Saved and trained centers are already normalized, and normalizing them again could
          // change their bits.
          centers_(to_centers(
              std::get<0>(state), statistics.ranges.n_columns,
              options.objective().normalizes_rows && state_.n_iter == 0 && options.max_iter > 0)),
          save_state_(std::move(save_state)) {
        check_argument(options.metric == statistics.metric, "options.metric must match statistics");
        if (const auto& costs = std::get<2>(state))
            state_.decomposition = {costs->at(0), costs->at(1), costs->at(2)};
    }

    [[nodiscard]] size_t n_clusters() const { return centers_.count(); }

    [[nodiscard]] auto make_sums(const Context& context) const {
        return make_cluster_sums(statistics_, options_.objective().center_kind, n_clusters(),
                                 context);
    }

    /// Consumes the centers, and returns a solution in the caller's units.
    Solution run(RowSource& source, ClusterSums& sums, const Context& context) {
        CheckpointHooks hooks{state_, {}};
        if (!save_state_.is_none()) hooks.save = [this](const auto&... args) { save(args...); };
        Solution solution = run_lloyd(source, sums, std::move(centers_), statistics_.units.scale,
                                      options_, context, hooks);
        solution.unscale(options_.objective(), statistics_.units);
        return solution;
    }

private:
    void save(const Centers& centers, const IterationState& state) const {
        const py::gil_scoped_acquire gil;
        std::optional<std::tuple<double, double, double>> costs;
        if (const auto& last = state.decomposition)
            costs = {last->inertia, last->between, last->weight};
        save_state_("centers"_a = to_array(centers), "n_iter"_a = state.n_iter,
                    "cost_decomposition"_a = costs);
    }

    const MetricStatistics& statistics_;
    FitOptions options_;
    IterationState state_;
    Centers centers_;
    py::object save_state_;
};

py::dict fit_chunks(const py::object& py_source, const MetricStatistics& statistics,
                    const FitOptions& options, const StateTuple& state,
                    const py::object& save_state, const Resources& resources) {
    ResumedFit fit(statistics, options, state, save_state);
    const Solution solution = call_without_gil(resources, [&](const Context& context) {
        const auto sums = fit.make_sums(context);
        PythonRowSource source(py_source, *sums);
        return fit.run(source, *sums, context);
    });
    return to_fields(solution, options);
}

/// Has the result of `fit_chunks`, with the labels. One assigner makes all passes, as in `fit`.
py::dict fit_single_chunk(const DenseInput& input, const OptionalWeights& weights,
                          const MetricStatistics& statistics, const FitOptions& options,
                          const StateTuple& state, const py::object& save_state,
                          const Resources& resources) {
    ResumedFit fit(statistics, options, state, save_state);
    DenseMatrix matrix = to_dense_matrix(input, statistics.metric);
    check_size("the number of rows of X", matrix.n_rows(), statistics.n_rows);
    check_size("the number of columns of X", matrix.n_columns(), statistics.ranges.n_columns);
    const Problem problem({matrix, attach_weights(weights, matrix), statistics},
                          options.objective());
    Buffer<Label> labels(matrix.n_rows());
    const Solution solution = call_without_gil(resources, [&](const Context& call_context) {
        const size_t k = fit.n_clusters();
        const Context context = call_context.limit_threads(matrix.cycles_per_pass(k));
        const auto backend =
            make_backend(problem, k, options.max_iter > 0 ? Passes::many : Passes::one, context);
        const auto assigner = backend->make_assigner(k);
        return fit.run(*make_table_source(problem, *assigner, labels.data(), context),
                       *fit.make_sums(context), context);
    });
    py::dict fields = to_fields(solution, options);
    if (options.compute_labels) fields["labels"] = to_array(std::move(labels));
    return fields;
}

using PickledStatistics =
    std::tuple<size_t, bool, size_t, Bytes, Bytes, Bytes, double, double, Distance, bool>;

PickledStatistics pickle_statistics(const MetricStatistics& self) {
    const ColumnRanges& ranges = self.ranges;
    return std::make_tuple(self.n_rows, self.is_double, ranges.n_columns, to_bytes(ranges.low),
                           to_bytes(ranges.high), to_bytes(ranges.min_nonzero_magnitude),
                           self.max_weight, self.min_positive_weight, self.metric,
                           ranges.has_missing);
}

MetricStatistics unpickle_statistics(const PickledStatistics& fields) {
    const DefaultFloatEnvironment float_environment;
    const auto& [n_rows, is_double, n_columns, low, high, min_magnitude, max_weight, min_weight,
                 metric, has_missing] = fields;
    ColumnRanges ranges(n_columns);
    ranges.has_missing = has_missing;
    ranges.low = from_bytes<std::vector<double>>(low);
    ranges.high = from_bytes<std::vector<double>>(high);
    ranges.min_nonzero_magnitude = from_bytes<std::vector<double>>(min_magnitude);
    return {{n_rows, is_double, std::move(ranges), max_weight, min_weight}, metric};
}

using PickledState = std::tuple<Bytes, int, Bytes, Bytes, double, bool, size_t>;

/// Omits the cached codes.
PickledState pickle_state(const ChunkState& self) {
    const auto& [bounds, order, excess, needs_precision, n_filtered] = self.assigner_state;
    return std::make_tuple(to_bytes(self.labels), static_cast<int>(self.precision),
                           to_bytes(bounds), to_bytes(order), excess, needs_precision, n_filtered);
}

ChunkState unpickle_state(const PickledState& fields) {
    const auto& [labels, precision, bounds, order, excess, needs_precision, n_filtered] = fields;
    AssignerState state{from_bytes<Buffer<float>>(bounds), from_bytes<std::vector<Label>>(order),
                        excess, needs_precision, n_filtered};
    return {
        from_bytes<Buffer<Label>>(labels), static_cast<Precision>(precision), std::move(state), {}};
}

size_t count_state_bytes(const ChunkState& self) {
    const size_t n_words = self.labels.size() + self.assigner_state.bounds.size() +
                           self.assigner_state.center_in_slot.size() + self.codes.words.size();
    return (n_words * sizeof(Word)) + (self.codes.metadata.size() * sizeof(CodeMetadata));
}

}  // namespace

void bind_chunks(py::module_& module) {
    py::class_<MetricStatistics>(module, "DatasetStatistics")
        .def(py::pickle(&pickle_statistics, &unpickle_statistics))
        .def("merge", merge_statistics, "other"_a, FloatGuard())
        .def_property_readonly("has_missing", &MetricStatistics::has_missing)
        .def_property_readonly("is_observed",
                               [](const MetricStatistics& self) {
                                   const ColumnRanges& ranges = self.ranges;
                                   std::vector<bool> flags(ranges.n_columns);
                                   for (size_t i = 0; i < flags.size(); ++i)
                                       flags[i] = ranges.low[i] <= ranges.high[i];
                                   return flags;
                               })
        .def_property_readonly(
            "max_magnitude", [](const MetricStatistics& self) { return self.ranges.magnitude(); });
    py::class_<ChunkState>(module, "ChunkState")
        .def(py::init<>())
        .def(py::pickle(&pickle_state, &unpickle_state))
        .def_property_readonly("nbytes", count_state_bytes)
        .def_property_readonly(
            "n_rows_filtered",
            [](const ChunkState& self) { return self.assigner_state.n_rows_filtered; })
        .def_property_readonly("labels", [](const ChunkState& self) {
            return py::array(static_cast<py::ssize_t>(self.labels.size()), self.labels.data());
        });
    py::class_<MappingGuard>(module, "MappingGuard")
        .def(py::init([](const py::array& array) {
                 return std::make_unique<MappingGuard>(array.data(),
                                                       static_cast<size_t>(array.nbytes()));
             }),
             "array"_a);
    py::class_<ChunkView>(module, "ChunkView")
        .def(py::init<DenseInput, OptionalWeights, const MetricStatistics&, ChunkState&, bool,
                      Resources>(),
             "X"_a, "weights"_a, "statistics"_a, "state"_a, "cache_rows"_a, "resources"_a,
             py::keep_alive<1, 5>(), FloatGuard())
        .def("assign", &ChunkView::assign, "centers"_a, "shifts"_a, "pages_on_demand"_a,
             FloatGuard())
        .def("move_rows", &ChunkView::move_rows, "n_clusters"_a, "moves"_a, FloatGuard())
        .def("sum_cluster_costs", &ChunkView::sum_cluster_costs, "centers"_a, FloatGuard())
        .def("find_farthest_rows", &ChunkView::find_farthest_rows, "centers"_a, "count"_a,
             FloatGuard());
    define_function(module, "compute_statistics", py_compute_statistics, "X"_a, "metric"_a,
                    "weights"_a, "max_weight"_a, "resources"_a);
    define_function(module, "get_converted_dtype", get_converted_dtype, "X"_a);
    define_function(module, "copy_row_major", copy_row_major, "X"_a, "out"_a, "resources"_a);
    define_function(module, "merge_cluster_costs", merge_cluster_costs, "first"_a, "second"_a);
    define_function(module, "fit_chunks", fit_chunks, "source"_a, "statistics"_a, "options"_a,
                    "state"_a, "save_state"_a, "resources"_a);
    define_function(module, "fit_single_chunk", fit_single_chunk, "X"_a, "weights"_a,
                    "statistics"_a, "options"_a, "state"_a, "save_state"_a, "resources"_a);
}

}  // namespace fastkm::bindings
