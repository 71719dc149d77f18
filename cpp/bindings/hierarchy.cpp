// The top level of a hierarchical fit, whose cells Python gathers from chunks of rows.
#include "fit/hierarchy.hpp"

#include "bindings/convert.hpp"

namespace fastkm::bindings {
namespace {

py::tuple py_partition_rows(const DenseInput& input, const OptionalWeights& weights,
                            const FitOptions& options, const Resources& resources) {
    const auto matrix = to_matrix(input, options.metric);
    const CoarsePartition partition = call_without_gil(resources, partition_rows, *matrix,
                                                       attach_weights(weights, *matrix), options);
    return py::make_tuple(to_array(partition.centers), partition.demands);
}

/// `fit_cells` maps a list of (cell, n_centers) to an iterable of arrays of centers.
py::array py_distribute_centers(const std::vector<double>& demands,
                                const std::vector<size_t>& capacities, size_t n_centers,
                                size_t n_columns, const py::function& fit_cells) {
    check_size("len(capacities)", capacities.size(), demands.size());
    std::vector<CellDemand> cells(demands.size());
    for (size_t cell = 0; cell < cells.size(); ++cell)
        cells[cell] = {demands[cell], capacities[cell]};
    const auto call = [&](const std::vector<CellRequest>& requests, std::vector<Centers>& centers) {
        size_t index = 0;
        for (const py::handle array : fit_cells(requests))
            centers[requests.at(index++).first] = to_centers(array.cast<py::array>(), n_columns);
        check_size("the number of fitted cells", index, requests.size());
    };
    return to_array(distribute_centers(std::move(cells), n_centers, n_columns, call));
}

}  // namespace

void bind_hierarchy(py::module_& module) {
    define_function(module, "compute_cell_count", compute_cell_count, "n_clusters"_a);
    define_function(module, "partition_rows", py_partition_rows, "X"_a, "weights"_a, "options"_a,
                    "resources"_a);
    define_function(module, "distribute_centers", py_distribute_centers, "demands"_a,
                    "capacities"_a, "n_centers"_a, "n_columns"_a, "fit_cells"_a);
}

}  // namespace fastkm::bindings
