// Selects the bound strategy and the filter precision for dense rows. Neither affects a result.
#pragma once

#include "distance/objective.hpp"
#include "quantization/row_cache.hpp"

namespace fastkm {

enum class Passes : std::uint8_t { one, many };

/// The configuration expected to be fastest. The precision may increase during the passes.
struct Plan {
    Plan(const DenseMatrix& matrix, const Objective& objective, size_t n_centers, Passes passes,
         const Context& context);

    [[nodiscard]] Layout layout() const {
        return strategy < BoundStrategy::yinyang ? Layout::tiles : Layout::rows;
    }
    /// Whether the strategy is one of `CenterSearch`.
    [[nodiscard]] bool uses_search() const { return strategy >= BoundStrategy::scan; }

    const Objective& objective;
    size_t n_centers;
    Passes passes;
    BoundStrategy strategy;
    Quantizer quantizer;
};

/// Whether k-means++ is expected to be faster with int8 than with the precision of the plan.
bool should_seed_with_int8(const DenseMatrix& matrix, size_t n_centers, const Kernels& kernels);

/// The precision for Elkan's bounds on rows sorted by label, if those can be faster than `plan`.
/// `extra_bytes` is the memory that the order takes.
std::optional<Precision> select_sorted_precision(const DenseMatrix& matrix, const Plan& plan,
                                                 size_t extra_bytes, const Context& context);

size_t count_elkan_bounds(const DenseMatrix& matrix, size_t n_centers, const Kernels& kernels);
/// The pair bounds that a row stores.
inline size_t get_pair_stride(size_t n_centers, const Kernels& kernels) {
    return round_up_to(n_centers, std::max(panel_size, 2 * kernels.lanes));
}
/// The size of the pair bounds and the upper bounds of all rows, in floats.
size_t count_pair_bounds(const DenseMatrix& matrix, size_t n_centers, const Kernels& kernels);
/// Whether they fit in the kernels' workspace and, unless the plan is overridden, in the budget.
bool can_store_pair_bounds(const DenseMatrix& matrix, size_t n_centers, const Context& context);
/// The size of Yinyang's groups at which their bounds fit in the memory budget.
size_t count_panels_per_group(const DenseMatrix& matrix, size_t n_centers, Passes passes,
                              const Context& context);

}  // namespace fastkm
