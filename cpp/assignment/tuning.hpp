// The thresholds that affect only speed, never a result. The suffix of a name is its unit. `work`
// is n_centers * (n_columns + overhead_columns), and a `budget_ratio` is bytes / cache_bytes.
#pragma once

#include "simd/kernels.hpp"

namespace fastkm::tuning {

// Measured by `python -m benchmarks.baselines.sweep`, which varies the shape of the data.

/// With fewer rows, probing the data or quantizing it to integers costs more than it saves.
constexpr size_t large_input_rows = 2048;
/// Above this size of the int16 rows, too many of them are quantized again in each pass.
constexpr double max_cached_budget_ratio = 1.5;

constexpr size_t elkan_overhead_columns = 12;
constexpr size_t elkan_min_work = 700;
constexpr size_t elkan_min_centers = 12;
constexpr size_t elkan_max_columns = 512;
constexpr size_t elkan_max_uncached_columns = 12;
constexpr double elkan_max_bounds_budget_ratio = 0.5;
/// Shuffled rows give long candidate lists, which are faster only where Yinyang is mostly overhead.
constexpr size_t elkan_shuffled_max_columns = 20;
constexpr size_t elkan_shuffled_min_work = 2200;

constexpr size_t sorted_min_centers = 16;
constexpr size_t sorted_min_work = 900;
/// On narrower rows the bounds cost more than they save, and on wider ones Yinyang is faster.
constexpr size_t sorted_min_columns = 12;
constexpr size_t sorted_max_columns = 255;
constexpr size_t sorted_min_cluster_groups = 4;  ///< Tile groups, in a cluster of average size.
/// The rows are sorted once their labels are fairly stable, unless the run is about to end.
constexpr size_t sorted_min_passes = 2;
constexpr double sorted_min_changed_ratio = 0.004;
/// Bounds prune little unless a typical center is this much farther than a row's nearest one.
constexpr double sorted_min_distance_ratio = 1.2;
constexpr size_t sorted_window_cluster_rows = 256;  ///< For a cluster of average size.
constexpr size_t sorted_probe_rows = 16;

/// With so few centers a panel is mostly padding, and Yinyang gains only by not reading rows.
constexpr size_t partial_panel_centers = panel_size / 2;
constexpr size_t partial_panel_max_center_elements = 3200;
/// Yinyang's bounds save time only on expensive rows, and only after the first pass.
constexpr size_t hamerly_overhead_columns = 4;
constexpr size_t hamerly_max_work = 2000;
constexpr size_t hamerly_max_columns = 64;
constexpr size_t hamerly_max_centers = max_tile_centers / 2;
constexpr size_t hamerly_single_pass_centers = 2 * panel_size;  ///< Preferred for any n_columns.
constexpr size_t hamerly_single_pass_group_elements = 13'000;   ///< As int16, they stay in L1.

constexpr size_t yinyang_max_groups = 256;  ///< With more, checking the bounds dominates.
/// A single pass stores no bounds: groups only narrow the search for re-ranking candidates.
constexpr size_t yinyang_single_pass_groups = 8;

/// On narrower rows, a pair takes little more time to score than to prune.
constexpr size_t pair_min_columns = 256;
constexpr size_t pair_min_centers = panel_size + 1;
constexpr size_t pair_min_center_elements = 14'000;
/// A pair in a panel takes this fraction of the time of one in a list.
constexpr double pair_min_panel_ratio = 0.3;
constexpr size_t pair_probe_rows = 64;
constexpr size_t pair_unit_rows = 8;  ///< With the next value, the sample that scales pair bounds.
constexpr size_t pair_unit_centers = 32;

constexpr size_t int16_min_columns = 12;
constexpr size_t int16_small_input_min_columns = 64;
constexpr size_t int16_small_input_min_products = 500'000;
/// Rows that are not cached are quantized in every pass, which needs many centers to amortize.
constexpr size_t int16_single_pass_min_centers = 3 * panel_size;
constexpr size_t int16_uncached_min_center_elements = 6400;
/// On most data int8 sends 20% or more of the rows to exact re-ranking, so it is faster than int16
/// only when n_columns and n_centers are both large.
constexpr size_t int8_min_columns = 256;
constexpr size_t int8_min_centers = 8 * panel_size;
/// Segmented int8 codes give looser Yinyang bounds, which divides the time that they save by this.
constexpr size_t segmented_pruning_loss_ratio = 2;
constexpr size_t rescoring_cost_ratio = 3;  ///< Scoring a panel for one row, relative to a batch.

// Measured by `python -m benchmarks.baselines.kmeans`, which times entire calls on real workloads.

constexpr size_t locality_probe_rows = 64;
constexpr double locality_cost_ratio = 4;  ///< A probe votes if two costs differ by this factor.
/// About three standard deviations for shuffled rows with two columns.
constexpr int locality_min_net_votes = 14;

constexpr size_t precision_probe_blocks = 4;
constexpr double precision_probe_weight_ratio = 0.5;  ///< Discounts the small sample.
constexpr double rerank_row_cycles = 300;  ///< Mostly a cache miss and listing the candidates.
constexpr size_t filter_min_rows = 8;      ///< `predict` compares fewer rows with every center.

/// With more rows, quantizing the centers is faster than reading them in place.
constexpr size_t in_place_max_rows = 128;
/// This also limits the table of estimates to twice the size of the centers in float64.
constexpr size_t in_place_rows_per_column = 4;

constexpr size_t search_scan_bytes = 128 << 10;  ///< Panels that stay in L2 for a batch of rows.
constexpr size_t search_spare_candidates = 64;   ///< Per row, before a list is re-ranked early.
constexpr size_t search_int8_spare_candidates = 320;
constexpr double search_refilter_column_cycles = 0.5;  ///< Includes listing the candidate.
constexpr size_t search_batch_candidates = 128 << 10;  ///< The capacity of one thread's lists.
constexpr size_t search_probe_rows = 32;
constexpr size_t search_probe_min_rows = 512;
constexpr size_t search_min_centers = 2048;
/// Yinyang's bounds are faster in later passes, as long as a group is one panel or little work.
constexpr size_t search_overhead_columns = 8;
constexpr size_t search_min_group_work = 2500;
constexpr size_t search_single_pass_min_centers = 1024;
/// The rows that are sorted by leaf together, and then read in that order.
constexpr size_t search_window_elements = 32 << 20;
constexpr size_t search_min_batch_rows = 64;
constexpr size_t search_thread_batches = 8;  ///< At least, to balance the load.
/// The fraction of a row's margin that one pass may use to skip centers that have moved little.
constexpr float search_margin_ratio = 0.25F;

constexpr size_t tree_leaf_panels = 4;
constexpr size_t tree_basis_samples = 256;
constexpr size_t tree_split_samples = 256;
constexpr double tree_max_build_ratio = 0.1;  ///< Relative to a scan of all centers for all rows.
constexpr double tree_center_cycles = 600;    ///< To build: for each center, element and column.
constexpr double tree_element_cycles = 10;
constexpr double tree_basis_column_cycles = 20'000;
constexpr double tree_column_cycles = 5;  ///< To search: for each column of a row, node and leaf.
constexpr double tree_node_cycles = 80;
constexpr double tree_leaf_cycles = 40;

/// k-means++ makes one memory-bound pass for each center, so it prefers the smallest codes.
constexpr size_t seeding_int8_min_columns = 16;
constexpr size_t seeding_int8_min_centers = 2 * panel_size;
/// Segmented int8 codes cannot separate the candidates of the first steps. The later steps make up
/// for that only if there are many, or if int16 rows would exceed the CPU cache.
constexpr size_t segmented_seeding_min_columns = 64;
constexpr size_t segmented_seeding_min_centers = 256;
constexpr size_t segmented_seeding_large_elements = 16 << 20;
constexpr size_t segmented_seeding_large_min_columns = 32;
constexpr size_t segmented_seeding_large_min_centers = 64;
constexpr size_t seeding_cache_min_centers = 4;

constexpr double max_packed_budget_ratio = 0.25;
constexpr double concurrent_run_passes = 4;  ///< The assumed length of a run, to count threads.

}  // namespace fastkm::tuning
