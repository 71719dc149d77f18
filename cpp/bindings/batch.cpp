// Many fits in one call. The results are stacked, so no Python object is made for a fit.
#include "fit/batch.hpp"

#include <map>

#include "bindings/convert.hpp"
#include "data/subset.hpp"

namespace fastkm::bindings {
namespace {

using Indices = Array<size_t>;

/// The rows of each fit: a matrix of a list, a slice of a 3-D array, or a group of one matrix.
/// Fit i has the entries from `offsets[i]` to `offsets[i + 1]` of every per-row array.
class BatchRows {
public:
    /// With `stack`, `inputs` has its first slice. With `grouped_rows`, it has the whole table.
    BatchRows(const std::vector<MatrixInput>& inputs, const Indices& offsets,
              const std::optional<py::array>& stack, const std::optional<Indices>& grouped_rows,
              Distance metric)
        : offsets_(offsets.data(), offsets.data() + offsets.size()) {
        check_argument(offsets_.size() > 1 && offsets_[0] == 0 &&
                           std::is_sorted(offsets_.begin(), offsets_.end()),
                       "offsets must ascend from 0");
        check_size("len(X)", inputs.size(), stack || grouped_rows ? 1 : n_fits());
        for (const MatrixInput& input : inputs) {
            matrices_.push_back(to_matrix(input, metric));
            check_size("X[i].shape[1]", matrices_.back()->n_columns(), n_columns());
        }
        if (grouped_rows) {
            set_groups(*grouped_rows);
        } else if (stack) {
            set_stack(*stack);
        }
        for (size_t i = 0; i < n_fits() && !grouped_rows; ++i) {
            if (count_rows(i) > 0)
                check_size("X[i].shape[0]", get_source(i).n_rows(), count_rows(i));
        }
    }

    [[nodiscard]] size_t n_fits() const { return offsets_.size() - 1; }
    [[nodiscard]] size_t n_rows() const { return offsets_.back(); }
    [[nodiscard]] size_t n_columns() const { return matrices_[0]->n_columns(); }
    [[nodiscard]] size_t get_offset(size_t fit) const { return offsets_[fit]; }
    [[nodiscard]] size_t count_rows(size_t fit) const { return offsets_[fit + 1] - offsets_[fit]; }

    [[nodiscard]] double estimate_pass_cycles(size_t fit, size_t n_clusters) const {
        const Matrix& source = get_source(fit);
        return source.cycles_per_pass(n_clusters) / static_cast<double>(source.n_rows()) *
               static_cast<double>(count_rows(fit));
    }

    /// `weights` is null, or has a value for each row of the table, or of all fits in their order.
    void set_weights(const double* weights) {
        weights_ = weights;
        if (grouped_rows_ != nullptr) matrices_[0]->allow_zero_rows(weights);
    }

    /// Returns `function(matrix, weights)`. Threads may call this for different fits.
    template <class Function>
    auto call_with_rows(size_t fit, Function function) {
        if (grouped_rows_ != nullptr) {
            const Subset group(*matrices_[0], weights_,
                               {grouped_rows_ + offsets_[fit], grouped_rows_ + offsets_[fit + 1]});
            return function(group.matrix(), group.weights());
        }
        std::optional<DenseMatrix> slice;
        if (first_slice_) {
            ColumnBlock block = *first_slice_;
            block.data += static_cast<std::ptrdiff_t>(fit) * slice_stride_;
            slice.emplace(count_rows(fit), std::vector{block}, matrices_[0]->is_normalized());
            slice->set_masked(matrices_[0]->is_masked());
        }
        Matrix& matrix = slice ? *slice : *matrices_[fit];
        const double* weights = weights_ != nullptr ? weights_ + offsets_[fit] : nullptr;
        matrix.allow_zero_rows(weights);
        return function(matrix, weights);
    }

    /// Writes a fit's labels to its rows of `out`, which is indexed like the weights.
    void scatter_labels(size_t fit, const Buffer<Label>& labels, Label* out) const {
        for (size_t i = 0; i < labels.size(); ++i) {
            const size_t index = offsets_[fit] + i;
            out[grouped_rows_ != nullptr ? grouped_rows_[index] : index] = labels[i];
        }
    }

private:
    void set_groups(const Indices& rows) {
        check_size("grouped_rows.size", rows.size(), n_rows());
        check_size("X.shape[0]", matrices_[0]->n_rows(), n_rows());
        grouped_rows_ = rows.data();
        check_argument(*std::max_element(grouped_rows_, grouped_rows_ + n_rows()) < n_rows(),
                       "grouped_rows must index X");
    }

    void set_stack(const py::array& stack) {
        check_argument(stack.ndim() == 3, "stack must be 3-D");
        check_size("stack.shape[0]", stack.shape(0), n_fits());
        check_size("stack.shape[1]", stack.shape(1), matrices_[0]->n_rows());
        check_size("stack.shape[2]", stack.shape(2), n_columns());
        first_slice_ = {static_cast<const std::byte*>(stack.data()), to_dtype(stack.dtype()),
                        n_columns(), stack.strides(1), stack.strides(2)};
        slice_stride_ = stack.strides(0);
    }

    [[nodiscard]] const Matrix& get_source(size_t fit) const {
        return *matrices_[matrices_.size() > 1 ? fit : 0];
    }

    std::vector<size_t> offsets_;
    std::vector<std::unique_ptr<Matrix>> matrices_;
    const size_t* grouped_rows_ = nullptr;
    std::optional<ColumnBlock> first_slice_;
    std::ptrdiff_t slice_stride_ = 0;
    const double* weights_ = nullptr;
};

/// The fields of all results. The entries of a fit that has not succeeded are NaN, 0 or -1.
class StackedResults {
public:
    StackedResults(const BatchRows& rows, const FitOptions& options, bool single_precision)
        : rows_(rows), k_(options.n_clusters), has_labels_(options.compute_labels) {
        const size_t n = rows.n_fits();
        if (single_precision) {
            float_centers_ = add_field<float>("centers", {n, k_, rows.n_columns()}, NAN);
        } else {
            double_centers_ = add_field<double>("centers", {n, k_, rows.n_columns()}, NAN);
        }
        n_iter_ = add_field<std::int64_t>("n_iter", {n}, 0);
        stop_ = add_field<std::int8_t>("stop_reason", {n}, -1);
        if (!has_labels_) return;
        labels_ = add_field<Label>("labels", {rows.n_rows()}, unassigned);
        sizes_ = add_field<std::int64_t>("sizes", {n, k_}, 0);
        within_ = add_field<double>("within_ss", {n, k_}, NAN);
        inertia_ = add_field<double>("inertia", {n}, NAN);
        between_ = add_field<double>("between_ss", {n}, NAN);
    }

    [[nodiscard]] const py::dict& fields() const { return fields_; }

    /// Does not need the GIL.
    void store(size_t fit, const LabeledSolution& result) const {
        const Solution& solution = result.solution;
        const size_t n_columns = rows_.n_columns();
        for (size_t c = 0; c < k_; ++c) {
            const size_t offset = ((fit * k_) + c) * n_columns;
            if (float_centers_ != nullptr) {
                std::copy_n(solution.centers[c], n_columns, float_centers_ + offset);
            } else {
                std::copy_n(solution.centers[c], n_columns, double_centers_ + offset);
            }
        }
        n_iter_[fit] = static_cast<std::int64_t>(solution.n_iter);
        stop_[fit] = static_cast<std::int8_t>(solution.stop);
        if (!has_labels_) return;
        rows_.scatter_labels(fit, result.labels, labels_);
        std::copy_n(solution.sizes.begin(), k_, sizes_ + (fit * k_));
        std::copy_n(solution.within.begin(), k_, within_ + (fit * k_));
        inertia_[fit] = solution.inertia;
        between_[fit] = solution.between;
    }

private:
    template <class Value>
    Value* add_field(const char* name, const std::vector<size_t>& shape, Value fill_value) {
        Array<Value> array(shape);
        std::fill_n(array.mutable_data(), array.size(), fill_value);
        fields_[name] = array;
        return array.mutable_data();
    }

    const BatchRows& rows_;
    size_t k_;
    bool has_labels_;
    py::dict fields_;
    float* float_centers_ = nullptr;
    double* double_centers_ = nullptr;
    std::int64_t* n_iter_;
    std::int8_t* stop_;
    Label* labels_ = nullptr;
    std::int64_t* sizes_ = nullptr;
    double* within_ = nullptr;
    double* inertia_ = nullptr;
    double* between_ = nullptr;
};

/// `initial_centers` is empty, or has one array for all fits, or one for each. A fit that is not in
/// `training_rows` uses all of its rows.
py::dict py_fit_batch(const std::vector<MatrixInput>& inputs, const Indices& offsets,
                      const std::optional<py::array>& stack,
                      const std::optional<Indices>& grouped_rows, const OptionalWeights& weights,
                      const FitOptions& options, const std::vector<bool>& is_float32,
                      const std::vector<py::array>& initial_centers,
                      const std::map<size_t, std::vector<size_t>>& training_rows,
                      const Resources& resources) {
    BatchRows rows(inputs, offsets, stack, grouped_rows, options.metric);
    if (weights) check_size("weights.size", weights->size(), rows.n_rows());
    rows.set_weights(weights ? weights->data() : nullptr);
    check_size("len(is_float32)", is_float32.size(), inputs.size());
    if (initial_centers.size() > 1)
        check_size("len(initial_centers)", initial_centers.size(), rows.n_fits());
    std::vector<DenseMatrix> centers;
    centers.reserve(initial_centers.size());
    for (const py::array& array : initial_centers) centers.push_back(to_dense_matrix({array}));

    const StackedResults results(rows, options,
                                 std::count(is_float32.begin(), is_float32.end(), false) == 0);
    const RunFit run_fit = [&](size_t fit, const Context& context) {
        const size_t n_rows = rows.count_rows(fit);
        check_argument(n_rows >= options.n_clusters, "n_clusters must be at most the row count");
        FitOptions fit_options = options;
        fit_options.single_precision = is_float32[is_float32.size() > 1 ? fit : 0];
        if (!centers.empty()) fit_options.initial_centers = {centers[centers.size() > 1 ? fit : 0]};
        const auto found = training_rows.find(fit);
        const auto sample = found != training_rows.end() ? found->second : std::vector<size_t>();
        check_argument(std::all_of(sample.begin(), sample.end(),
                                   [n_rows](size_t row) { return row < n_rows; }),
                       "training_rows must index X");
        rows.call_with_rows(fit, [&](const Matrix& matrix, const double* row_weights) {
            results.store(fit, fit_gathered(matrix, row_weights, sample, fit_options, context));
        });
    };
    std::vector<double> pass_cycles(rows.n_fits());
    for (size_t fit = 0; fit < rows.n_fits(); ++fit)
        pass_cycles[fit] = rows.estimate_pass_cycles(fit, options.n_clusters);
    call_without_gil(resources, run_batch, pass_cycles, options.algorithm, run_fit);
    return results.fields();
}

}  // namespace

void bind_batch(py::module_& module) {
    define_function(module, "fit_batch", py_fit_batch, "X"_a, "offsets"_a, "stack"_a,
                    "grouped_rows"_a, "weights"_a, "options"_a, "is_float32"_a, "initial_centers"_a,
                    "training_rows"_a, "resources"_a);
    module.def(
        "get_stop_reason",
        [](std::uint8_t code) { return get_stop_reason_name(static_cast<StopReason>(code)); },
        "code"_a);
}

}  // namespace fastkm::bindings
