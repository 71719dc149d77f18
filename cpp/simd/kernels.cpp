// Compiled once for each instruction set. The table is the object's only exported symbol.
#include "simd/kernels.hpp"

#include "simd/convert.hpp"
#include "simd/elkan.hpp"
#include "simd/exact.hpp"
#include "simd/few_rows.hpp"
#include "simd/hamerly.hpp"
#include "simd/hartigan.hpp"
#include "simd/integer_lloyd.hpp"
#include "simd/intervals.hpp"
#include "simd/kmeans_plusplus.hpp"
#include "simd/masked.hpp"
#include "simd/pair_filter.hpp"
#include "simd/pairwise.hpp"
#include "simd/products.hpp"
#include "simd/quantize_tiles.hpp"
#include "simd/search.hpp"
#include "simd/selection.hpp"
#include "simd/sparse.hpp"
#include "simd/transform.hpp"
#include "simd/transport.hpp"
#include "simd/tree.hpp"
#include "simd/yinyang.hpp"

namespace fastkm {

namespace {

template <Precision P>
constexpr FilterKernels make_filter_kernels() {
    if constexpr (Codec<P>::is_fast) {
        return {Codec<P>::codes_per_word, Codec<P>::segment_words, Codec<P>::tile_metadata_lines,
                quantize_rows<P>,         quantize_tiles<P>,       filter_hamerly<P>,
                filter_elkan<P>,          estimate_gains<P>,       filter_yinyang<P>,
                filter_pairs<P>,          start_search<P>,         scan_panels<P>,
                finish_search<P>,         refilter_list<P>};
    } else {
        return {};
    }
}

}  // namespace

extern const Kernels FASTKM_TABLE;
constexpr Kernels FASTKM_TABLE = {
    FASTKM_NAME,
    lanes,
    words_per_broadcast,
    widen_rows,
    normalize_rows,
    extend_ranges,
    compute_costs<CostTerm::squared>,
    compute_costs<CostTerm::absolute>,
    compute_costs<CostTerm::masked>,
    split_missing,
    compute_distance_table,
    compute_panel_distances,
    compute_float_costs,
    find_magnitude,
    sum_squares,
    compute_sparse_costs,
    move_rows,
    move_sparse_row,
    compute_mean,
    transpose_rows,
    partition_values,
    filter_values,
    {make_filter_kernels<Precision::int8>(), make_filter_kernels<Precision::int16>(),
     make_filter_kernels<Precision::float32_dot>(), make_filter_kernels<Precision::float32_l2>(),
     make_filter_kernels<Precision::float32_l1>(),
     make_filter_kernels<Precision::float32_masked>()},
    list_flagged_rows,
    decrease_margins,
    loosen_bounds,
    loosen_pair_bounds,
    estimate_cost_table,
    find_clear_minima,
    list_costs_below,
    project_rows,
    descend_tree,
    select_children,
    compute_sparse_products,
    estimate_squared_norm,
    estimate_pair_costs,
    list_transfer_targets,
    pack_rows,
    compute_distance_block,
    compute_masked_distance_block,
    transpose_block,
    add_cluster_sums,
    add_squared_distances,
    update_extremes,
    center_rows,
    compute_product_block,
    compute_reference_products,
    center_batch,
    compute_move_costs,
    compute_center_costs,
    relax_edges,
    match_part,
    match_part_group,
    round_rows,
    pack_integer_tiles,
    set_integer_centers,
    assign_integer_tiles,
    assign_among_candidates,
    move_integer_rows,
    update_integer_centers,
};

}  // namespace fastkm
