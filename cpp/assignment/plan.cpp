#include "assignment/plan.hpp"

#include "assignment/tuning.hpp"
#include "simd/pair_types.hpp"

namespace fastkm {
namespace {

using namespace tuning;

/// Whether nearby rows tend to be similar, as in images, time series and sorted tables.
bool has_row_locality(const DenseMatrix& matrix, const Kernels& kernels) {
    const size_t n = matrix.n_rows() - max_lanes;
    int net_votes = 0;
    Centers rows(3, matrix.n_columns());
    for (size_t probe = 0; probe < locality_probe_rows; ++probe) {
        const size_t row = probe * (n / locality_probe_rows);
        matrix.copy_row(row, rows[0]);
        matrix.copy_row(row + max_lanes, rows[1]);
        matrix.copy_row((row + (n / 7 * 3)) % n, rows[2]);  // An arbitrary distant index.
        std::array<double, 2> costs{};
        kernels.compute_masked_distances(rows.rows(1, 2), rows[0], 0, nullptr, 1, costs.data());
        const auto [nearby, distant] = costs;
        net_votes += int{locality_cost_ratio * nearby < distant} -
                     int{locality_cost_ratio * distant < nearby};
    }
    return net_votes >= locality_min_net_votes;
}

double to_budget_ratio(size_t n_bytes, const Context& context) {
    return static_cast<double>(n_bytes) / static_cast<double>(context.cache_bytes + 1);
}

double compute_int16_ratio(const Matrix& matrix, size_t extra_bytes, const Context& context) {
    const size_t row_bytes = (matrix.n_columns() * sizeof(std::int16_t)) + extra_bytes;
    return to_budget_ratio(matrix.n_rows() * row_bytes, context);
}

bool should_use_elkan_bounds(const DenseMatrix& matrix, size_t n_centers, const Context& context) {
    const size_t n_columns = matrix.n_columns();
    const size_t work = n_centers * (n_columns + elkan_overhead_columns);
    const size_t n_bytes = count_elkan_bounds(matrix, n_centers, context.kernels) * sizeof(float);
    const bool is_cached = compute_int16_ratio(matrix, 0, context) <= max_cached_budget_ratio;
    if (matrix.n_rows() < large_input_rows || n_centers < elkan_min_centers ||
        n_columns > (is_cached ? elkan_max_columns : elkan_max_uncached_columns) ||
        work < elkan_min_work || to_budget_ratio(n_bytes, context) > elkan_max_bounds_budget_ratio)
        return false;
    return (n_columns <= elkan_shuffled_max_columns && work >= elkan_shuffled_min_work) ||
           has_row_locality(matrix, context.kernels);
}

bool should_use_hamerly_bounds(const DenseMatrix& matrix, size_t n_centers, Passes passes,
                               const Context& context) {
    const size_t n_columns = matrix.n_columns();
    const bool is_cheap_to_read = n_centers * n_columns <= partial_panel_max_center_elements &&
                                  compute_int16_ratio(matrix, 0, context) <= 1;
    if (n_centers <= partial_panel_centers &&
        (matrix.n_rows() < large_input_rows || is_cheap_to_read))
        return true;
    if (n_centers > hamerly_max_centers) return false;
    if (passes == Passes::one) {
        const size_t group_elements = tiles_per_group * context.kernels.lanes * n_columns;
        return n_centers <= hamerly_single_pass_centers ||
               (group_elements <= hamerly_single_pass_group_elements &&
                (n_columns < int8_min_columns || n_centers < int8_min_centers));
    }
    return n_columns <= hamerly_max_columns &&
           n_centers * (n_columns + hamerly_overhead_columns) <= hamerly_max_work;
}

bool should_use_pair_bounds(const DenseMatrix& matrix, size_t n_centers, const Context& context) {
    return matrix.n_rows() >= large_input_rows && matrix.n_columns() >= pair_min_columns &&
           n_centers >= pair_min_centers &&
           n_centers * matrix.n_columns() >= pair_min_center_elements &&
           can_store_pair_bounds(matrix, n_centers, context);
}

bool should_use_search(const DenseMatrix& matrix, size_t n_centers, Passes passes,
                       const Context& context) {
    if (passes == Passes::one) return n_centers >= search_single_pass_min_centers;
    const size_t group_size =
        count_panels_per_group(matrix, n_centers, passes, context) * panel_size;
    return n_centers >= search_min_centers && group_size > panel_size &&
           group_size * (matrix.n_columns() + search_overhead_columns) >= search_min_group_work;
}

/// Whether a tree is cheap enough to build, in case it prunes nothing.
bool should_try_tree(const DenseMatrix& matrix, size_t n_centers) {
    const auto n_columns = static_cast<double>(matrix.n_columns());
    const double build_cycles =
        (static_cast<double>(n_centers) *
         (tree_center_cycles + (n_columns * tree_element_cycles))) +
        (matrix.n_columns() > max_tree_axes ? n_columns * tree_basis_column_cycles : 0);
    return build_cycles <= tree_max_build_ratio * matrix.cycles_per_pass(n_centers);
}

BoundStrategy select_strategy(const DenseMatrix& matrix, size_t n_centers, Passes passes,
                              const Context& context) {
    const BoundStrategy min_strategy =
        n_centers > max_tile_centers ? BoundStrategy::yinyang : BoundStrategy::hamerly;
    if (context.plan_override) return std::max(context.plan_override->strategy, min_strategy);
    if (should_use_search(matrix, n_centers, passes, context))
        return should_try_tree(matrix, n_centers) ? BoundStrategy::tree : BoundStrategy::scan;
    if (passes == Passes::many && should_use_pair_bounds(matrix, n_centers, context))
        return BoundStrategy::pairs;
    if (min_strategy == BoundStrategy::yinyang) return min_strategy;
    if (passes == Passes::many && should_use_elkan_bounds(matrix, n_centers, context))
        return BoundStrategy::elkan;
    return should_use_hamerly_bounds(matrix, n_centers, passes, context) ? BoundStrategy::hamerly
                                                                         : BoundStrategy::yinyang;
}

Precision select_precision(const DenseMatrix& matrix, size_t n_centers, Passes passes,
                           BoundStrategy strategy, const Context& context) {
    if (context.plan_override) return context.plan_override->precision;
    const size_t n_columns = matrix.n_columns();
    const size_t n_center_elements = n_centers * n_columns;
    const bool is_large = matrix.n_rows() >= large_input_rows;
    const bool is_wide = n_columns >= int16_small_input_min_columns &&
                         matrix.n_rows() * n_center_elements >= int16_small_input_min_products;
    if (n_columns < int16_min_columns || !(is_large || is_wide)) return Precision::float32_dot;

    if (strategy >= BoundStrategy::scan) {  // It caches no rows, and tests int8 on a sample.
        const bool is_tested = matrix.n_rows() >= search_probe_min_rows;
        return is_tested && n_columns >= int8_min_columns ? Precision::int8 : Precision::int16;
    }
    const bool uses_panels = strategy >= BoundStrategy::yinyang;
    const size_t bound_bytes = strategy == BoundStrategy::pairs
                                   ? n_centers * sizeof(PairBound)
                                   : n_centers * sizeof(float) / panel_size;
    const size_t extra_bytes = uses_panels ? sizeof(CodeMetadata) + bound_bytes : 0;
    const bool is_cached =
        compute_int16_ratio(matrix, extra_bytes, context) <= max_cached_budget_ratio;
    if (passes == Passes::one
            ? n_centers < int16_single_pass_min_centers
            : !is_cached && n_center_elements < int16_uncached_min_center_elements)
        return Precision::float32_dot;
    return uses_panels && is_large && n_columns >= int8_min_columns && n_centers >= int8_min_centers
               ? Precision::int8
               : Precision::int16;
}

}  // namespace

bool should_seed_with_int8(const DenseMatrix& matrix, size_t n_centers, const Kernels& kernels) {
    const size_t n_columns = matrix.n_columns();
    if (!Quantizer(Precision::int8, n_columns, kernels).is_segmented())
        return n_columns >= seeding_int8_min_columns && n_centers >= seeding_int8_min_centers;
    if (matrix.n_rows() * n_columns >= segmented_seeding_large_elements) {
        return n_columns >= segmented_seeding_large_min_columns &&
               n_centers >= segmented_seeding_large_min_centers;
    }
    return n_columns >= segmented_seeding_min_columns && n_centers >= segmented_seeding_min_centers;
}

std::optional<Precision> select_sorted_precision(const DenseMatrix& matrix, const Plan& plan,
                                                 size_t extra_bytes, const Context& context) {
    const size_t n_centers = plan.n_centers;
    if (plan.passes == Passes::one || plan.uses_search() || n_centers > max_tile_centers)
        return std::nullopt;
    if (context.plan_override) {
        if (context.plan_override->strategy != BoundStrategy::sorted) return std::nullopt;
        return plan.quantizer.precision();
    }
    const size_t n_columns = matrix.n_columns();
    const size_t n_bytes =
        extra_bytes + (count_elkan_bounds(matrix, n_centers, context.kernels) * sizeof(float));
    const size_t group_rows = tiles_per_group * context.kernels.lanes;
    if (!matrix.has_random_access() || n_centers < sorted_min_centers ||
        n_columns < sorted_min_columns || n_columns > sorted_max_columns ||
        n_centers * (n_columns + elkan_overhead_columns) < sorted_min_work ||
        matrix.n_rows() <
            std::max(large_input_rows, n_centers * group_rows * sorted_min_cluster_groups) ||
        to_budget_ratio(n_bytes, context) + compute_int16_ratio(matrix, 0, context) >
            max_cached_budget_ratio ||
        (plan.strategy == BoundStrategy::elkan && has_row_locality(matrix, context.kernels)))
        return std::nullopt;
    return plan.objective.clamp_precision(
        select_precision(matrix, n_centers, Passes::many, BoundStrategy::elkan, context));
}

size_t count_elkan_bounds(const DenseMatrix& matrix, size_t n_centers, const Kernels& kernels) {
    return matrix.n_blocks() * ceil_div(matrix.block_rows(), tiles_per_group * kernels.lanes) *
           round_up_to(n_centers, kernels.lanes);
}

size_t count_pair_bounds(const DenseMatrix& matrix, size_t n_centers, const Kernels& kernels) {
    const size_t row_bytes = get_pair_stride(n_centers, kernels) * sizeof(PairBound);
    return matrix.n_rows() * ((row_bytes / sizeof(float)) + 1);
}

bool can_store_pair_bounds(const DenseMatrix& matrix, size_t n_centers, const Context& context) {
    const size_t n_bytes = count_pair_bounds(matrix, n_centers, context.kernels) * sizeof(float);
    return n_centers <= max_pair_centers &&
           (n_bytes <= context.cache_bytes || context.plan_override);
}

size_t count_panels_per_group(const DenseMatrix& matrix, size_t n_centers, Passes passes,
                              const Context& context) {
    const size_t group_bytes = pad_to_lanes(matrix.n_rows()) * sizeof(float);
    const size_t max_groups =
        passes == Passes::one
            ? yinyang_single_pass_groups
            : std::clamp<size_t>(context.cache_bytes / group_bytes, 1, yinyang_max_groups);
    return ceil_div(ceil_div(n_centers, panel_size), max_groups);
}

Plan::Plan(const DenseMatrix& matrix, const Objective& objective, size_t n_centers, Passes passes,
           const Context& context)
    : objective(objective),
      n_centers(n_centers),
      passes(passes),
      strategy(select_strategy(matrix, n_centers, passes, context)),
      quantizer(
          objective.clamp_precision(select_precision(matrix, n_centers, passes, strategy, context)),
          matrix.n_columns(), context.kernels) {}

}  // namespace fastkm
