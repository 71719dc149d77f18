// The table of SIMD kernels.
//
// Every instruction set's build includes this header, so it must define no function: the linker
// could select, say, the AVX-512 copy for all callers.
#pragma once

#include "simd/kernel_types.hpp"

namespace fastkm {

struct CandidateSetsView;  // These are defined in integer_types.hpp.
struct IntegerCentersView;
struct IntegerLabelsView;
struct IntegerRowsView;
struct IntegerSumsView;
struct PairBoundsView;  // These are defined in pair_types.hpp.
struct PairCentersView;
struct PairWorkspace;

/// The filters of one precision. Scores vary between instruction sets, within the error bounds.
struct FilterKernels {
    size_t codes_per_word;  ///< 0 if this instruction set has no fast kernel for the precision.
    size_t segment_words;   ///< Unless 0, a header word precedes every so many words of codes.
    size_t tile_metadata_lines;

    /// Quantizes row i into row `indices[i]` of `out`, or into row i if `indices` is null.
    void (*quantize_rows)(const Rows& rows, const Offset* indices,
                          const AffineTransformView& transform, bool as_centers,
                          const QuantizedRows& out);
    /// Quantizes into tiles, padding with copies of the last row. `scratch` must hold all rows.
    void (*quantize_tiles)(const Rows& rows, const AffineTransformView& transform,
                           const QuantizedRows& scratch, Word* tiles);
    /// Assigns the tiles' rows among at most `max_tile_centers` centers. `margins[tile_index]`
    /// receives the tile's minimum of (second-nearest distance - nearest distance).
    void (*filter_hamerly)(const TileList& list, const QuantizedCentersView& centers,
                           const Label* labels, const RerankCallback& reranker, float* margins,
                           LabelChanges& changes);
    /// Assigns full tile groups among the centers whose margin is <= 0, and recomputes those
    /// margins. The last center must be a sentinel. Returns the total number of candidates.
    size_t (*filter_elkan)(const TileList& list, const QuantizedCentersView& centers,
                           const Label* labels, const RerankCallback& reranker,
                           const MarginsView& margins, LabelChanges& changes);
    void (*estimate_gains)(const TileList& list, const QuantizedCentersView& candidates,
                           const GainsView& gains);
    /// Assigns `workspace.active` among the groups of centers that the bounds do not prune.
    void (*filter_yinyang)(const QuantizedRows& rows, const PanelsView& panels,
                           const BoundsView& bounds, const RerankCallback& reranker,
                           YinyangWorkspace& workspace, LabelChanges& changes);
    /// Assigns the first `n_active` rows of `workspace.active`.
    void (*filter_pairs)(const QuantizedRows& rows, size_t n_active, const PairCentersView& centers,
                         const PairBoundsView& bounds, const RerankCallback& reranker,
                         PairWorkspace& workspace, LabelChanges& changes);
    /// Empties the lists of the first `count` rows, whose `radius` the caller has set.
    void (*start_search)(const QuantizedRows& rows, size_t count, const PanelsView& panels,
                         const CandidateLists& lists);
    /// Adds the panels from `begin` to `end` to the search of the rows in `offsets`. A row must not
    /// scan a panel twice.
    void (*scan_panels)(const QuantizedRows& rows, const Offset* offsets, size_t count,
                        const PanelsView& panels, size_t begin, size_t end,
                        const CandidateLists& lists);
    /// Prunes each list by its final radius.
    void (*finish_search)(const QuantizedRows& rows, size_t count, const PanelsView& panels,
                          const CandidateLists& lists);
    /// Filters one row's list again, after a search in a lower precision. Reads only
    /// `centers.slots`, which must be indexed by label. Does not support `int8`.
    void (*refilter_list)(const QuantizedRows& rows, Offset offset, const PanelsView& centers,
                          const CandidateLists& lists);
};

/// Computes the reference cost of row i at the padded center `labels[i]`, or at the first center if
/// `labels` is null. Differences are multiplied by `scale`, a power of two.
using CostKernel = void (*)(const Rows& rows, const double* centers, size_t stride,
                            const Label* labels, double scale, double* out);

struct Kernels {
    const char* name;
    size_t lanes;                ///< Floats in a vector.
    size_t words_per_broadcast;  ///< Words of a row that the Yinyang microkernel loads at once.

    // Reference arithmetic: bit-identical on every instruction set.

    /// Converts float16 or bfloat16 rows, and writes row i to `out + i * stride`.
    void (*widen_rows)(const StoredRows& rows, float* out, size_t stride);
    /// Scales float32 or float64 rows to unit norm. A row whose squared norm is outside the limits
    /// is only copied, and is listed in `unscaled`. Returns their count. `out` may hold the rows.
    size_t (*normalize_rows)(const StoredRows& rows, double* out, size_t stride, Offset* unscaled);
    /// Widens `ranges` to cover `rows`. Returns whether every value was finite.
    bool (*extend_ranges)(const Rows& rows, const RangesView& ranges);
    CostKernel compute_squared_distances;
    CostKernel compute_l1_distances;
    CostKernel compute_masked_distances;  ///< Squared, over the columns that are not NaN.
    /// Widens each row to its values with 0 for NaN, followed by 0 for each NaN and 1 for each
    /// other value. Skips the rows that are all NaN, lists the others in `kept`, and returns their
    /// count. `stride` must exceed twice the number of columns by `max_lanes`.
    size_t (*split_missing)(const Rows& rows, double* out, size_t stride, Offset* kept);
    /// Squared distances from every row to every center. `out` is (centers, rows).
    void (*compute_distance_table)(const Rows& rows, const double* centers, size_t stride,
                                   size_t n_centers, double scale, double* out);
    /// Writes `center_panel_size` lanes of a distance block: the Euclidean distances from its
    /// contiguous `rows` to a `panel` of shape (columns, `center_panel_size`).
    void (*compute_panel_distances)(const double* rows, const double* panel, size_t n_columns,
                                    bool is_squared, double* distances);
    /// Squared distances in float32 from `row` to the centers in `labels`. All are padded to
    /// `stride`.
    void (*compute_float_costs)(const float* row, const float* centers, size_t stride,
                                const Label* labels, size_t count, float* out);
    /// Returns the largest absolute value, or NaN if any value is not finite.
    double (*find_magnitude)(const double* values, size_t count);
    /// Writes `n_norm_parts` double-doubles (`high`, `low`), of which part i sums the squares of
    /// `scale` * `values` at the indices congruent to i. `count` is a multiple of `n_norm_parts`.
    void (*sum_squares)(const double* values, size_t count, double scale, double* high,
                        double* low);
    /// Over the row's stored columns and `stride` column-major centers: writes the summed squared
    /// differences, and subtracts the centers' squares from the double-double (`high`, `low`).
    /// The centers are already multiplied by `scale`.
    void (*compute_sparse_costs)(const SparseRow& row, const double* centers, size_t stride,
                                 double scale, double* stored_costs, double* high, double* low);
    /// Adds row i to record `to[i]`, and subtracts it from record `from[i]` unless `from` is null.
    /// `weights` is null or has values below 1.
    void (*move_rows)(const Rows& rows, const double* weights, const Label* from, const Label* to,
                      const SumFormat& format, std::uint64_t* records);
    /// `move_rows` for one sparse row. `from` may be `unassigned`.
    void (*move_sparse_row)(const SparseRow& row, const double* weight, Label from, Label to,
                            const SumFormat& format, std::uint64_t* records);
    /// Writes a record's mean and its rounding residual, both padded. Returns the total weight.
    double (*compute_mean)(const SumFormat& format, const std::uint64_t* record, double* mean,
                           double* remainder);
    /// `out` is (padded columns, `stride`), and `stride` is at least the padded row count.
    void (*transpose_rows)(const Rows& rows, double* out, size_t stride);
    /// Copies the values below and above `pivot`. Each array needs `max_lanes` values of padding.
    /// `values` may equal `below` or `above`.
    PartitionSizes (*partition_values)(const double* values, size_t count, double pivot,
                                       double* below, double* above);
    /// Copies the values strictly between `low` and `high`. Both arrays need that padding too.
    BracketCounts (*filter_values)(const double* values, size_t count, double low, double high,
                                   double* inside);

    // Filters and distance bounds.

    FilterKernels filters[n_precisions];
    /// Lists the rows of a block that `estimate_gains` flagged for one candidate.
    size_t (*list_flagged_rows)(const std::uint16_t* flags, size_t block_rows, Offset* list);
    /// Subtracts the centers' drift from the margins, and marks the tile groups with a margin <= 0.
    void (*decrease_margins)(const MarginsView& margins, size_t n_tile_groups, bool* is_active);
    /// Loosens the bounds by the centers' drift, or initializes them if `is_first_pass`. Writes the
    /// rows whose label may change to `workspace.active`.
    void (*loosen_bounds)(const PanelsView& panels, const BoundsView& bounds, bool is_first_pass,
                          YinyangWorkspace& workspace);
    /// Loosens the bounds by the centers' drift. Lists and counts the rows whose label may change.
    size_t (*loosen_pair_bounds)(const PairBoundsView& bounds, Offset* active);

    /// Estimates the squared distances from every row to every center. `out` is (rows, `stride`),
    /// and its padding is overwritten. Returns whether all estimates are finite.
    bool (*estimate_cost_table)(const Rows& rows, const Rows& centers, float* out, size_t stride);
    /// For each row of that table, writes the index of its minimum, or `unassigned` if another
    /// cost is below minimum * `factor` + `offset`.
    void (*find_clear_minima)(const float* costs, size_t n_rows, size_t stride, size_t count,
                              float factor, float offset, Label* labels);
    /// Lists the indices of one row's costs below `limit`, in order, and returns their count.
    size_t (*list_costs_below)(const float* costs, size_t count, float limit, Label* list);

    /// `basis` is (padded columns, `max_tree_axes`), with a last column of zeros. If it is null,
    /// the coordinates are the row's values.
    void (*project_rows)(const Rows& rows, const AffineTransformView& transform,
                         const double* basis, ProjectedRow* out);
    /// Replaces each row's node by its child with the nearest box.
    void (*descend_tree)(const TreeLevel& level, const ProjectedRow* rows, size_t count,
                         Label* nodes);
    /// Lists, for each child of node `index`, the rows in `offsets` whose search needs it.
    void (*select_children)(const TreeLevel& level, size_t index, const ProjectedRow* rows,
                            const SearchState* states, const Offset* offsets, size_t count,
                            ChildLists& out);

    /// Writes the dot products of `scale` * `row` with `stride` column-major centers, and returns
    /// its squared norm. `stride` is a multiple of `lanes`.
    double (*compute_sparse_products)(const SparseRow& row, double scale, const float* centers,
                                      size_t stride, float* out);
    /// Returns the squared norm of the first row, summed in float64 in any order.
    double (*estimate_squared_norm)(const Rows& row);

    /// Estimates the costs of row i at the padded centers `pairs[2 * i]` and `pairs[2 * i + 1]`.
    void (*estimate_pair_costs)(const Rows& rows, const double* centers, size_t stride,
                                const Label* pairs, double scale, double* out);
    /// Lists the targets, of weight W, at which one row's estimated cost times W / (W + `weight`)
    /// does not exceed `max_increase`. Returns their count.
    size_t (*list_transfer_targets)(const Rows& row, double weight, double max_increase,
                                    const TransferTargets& targets, Label* list);

    // Pairwise distances, in float64.

    /// Packs `distance_block_size` rows as the `x_rows` argument of `compute_distance_block`.
    void (*pack_rows)(const double* rows, size_t n_columns, double* x_rows);
    void (*compute_distance_block)(DistanceFormula formula, const double* x_rows,
                                   const double* y_rows, size_t n_columns, double* distances);
    /// Sums over the columns in which neither row is NaN, and scales the sum to all columns. Takes
    /// `euclidean`, `sqeuclidean` or `manhattan`. Without such a column, gives `disjoint_distance`.
    void (*compute_masked_distance_block)(DistanceFormula formula, const double* x_rows,
                                          const double* y_rows, size_t n_columns,
                                          double disjoint_distance, double* distances);
    void (*transpose_block)(const double* distances, double* out);
    /// Adds each line of `distances` to the line of `sums` of its cluster in each partition.
    void (*add_cluster_sums)(const double* distances, const BlockLabels& y_rows, double* sums);
    void (*add_squared_distances)(const double* distances, size_t n_lines, double* sums);
    /// Ignores NaN distances. `x_labels` is (partitions, `distance_block_size`).
    void (*update_extremes)(const double* distances, const BlockLabels& y_rows,
                            const double* x_labels, LaneExtremes* extremes);

    // Distances from dot products, in float64.

    /// Writes `scale` * `rows` - `origin` contiguously. `out` needs `max_lanes` values of padding.
    /// `squared_norms` may be null.
    void (*center_rows)(const Rows& rows, double scale, const double* origin, double* out,
                        double* squared_norms);
    /// Writes a distance block, with -1 for each pair that is not finite or exceeds
    /// `max_cancellation`. Returns their count.
    size_t (*compute_product_block)(const ProductBlock& block, double* distances);
    /// Writes the dot products of `scale` * `row` with `stride` column-major centers, and returns
    /// its squared norm. The sums are in column order and unfused, so they are reference values.
    double (*compute_reference_products)(const SparseRow& row, double scale, const double* centers,
                                         size_t stride, double* out);

    // Assignment with size limits: bit-identical on every instruction set.

    /// Replaces each row x by (x - `center`) * `scale`. Returns the largest squared norm.
    double (*center_batch)(const RowBatch& batch, const double* center, double scale);
    /// Evaluates affine forms, each `n_columns` coefficients and then a constant, times the rows'
    /// weights. `costs` is (forms, `batch.stride`), and `min_costs` has each form's minimum.
    void (*compute_move_costs)(const RowBatch& batch, const double* const* forms, size_t n_forms,
                               double* costs, double* min_costs);
    /// Squared distances from one row to `stride` column-major centers, summed in column order.
    void (*compute_center_costs)(const Rows& row, const double* centers, size_t stride,
                                 double scale, double* out);
    /// Relaxes the edges of `node`. An edge's length is its cost plus the price of its target minus
    /// `price`, and at least 0. Returns the nearest unsettled node, the lowest on a tie.
    size_t (*relax_edges)(const PathSearch& search, const double* edge_costs, size_t node,
                          double price, double distance);

    // The optimal partition of one column.

    /// Returns the left part that gives the lowest cost with one right part, the first on a tie.
    PartMatch (*match_part)(const PartSearch& search, size_t right_index);
    /// Does the same for `part_group_size` consecutive right parts.
    void (*match_part_group)(const PartSearch& search, size_t first_right, PartMatch* matches);

    // Lloyd's steps on a grid of integers: bit-identical on every instruction set.

    /// Writes (row - `origin`) * `scale`, rounded and padded with zeros. `origin` is padded.
    void (*round_rows)(const Rows& rows, const double* origin, double scale, std::int16_t* out,
                       size_t stride);
    /// Computes the tiles from `begin` to `end`, and their norms, from `rows.values`.
    void (*pack_integer_tiles)(const IntegerRowsView& rows, size_t begin, size_t end, Word* tiles,
                               Word* squared_norms);
    /// Rounds the centers from `first` on. `values` has the stride of `centers`.
    void (*set_integer_centers)(const double* values, size_t first, size_t n_columns,
                                const IntegerCentersView& centers);
    /// `out` must hold the nearest of the centers before `first_center`.
    void (*assign_integer_tiles)(const IntegerRowsView& rows, size_t begin, size_t end,
                                 const IntegerCentersView& centers, size_t first_center,
                                 const IntegerLabelsView& out);
    /// Also renews the candidates of each tile in which a row's score exceeds its limit.
    void (*assign_among_candidates)(const IntegerRowsView& rows, size_t begin, size_t end,
                                    const IntegerCentersView& centers,
                                    const CandidateSetsView& sets, const IntegerLabelsView& out);
    /// Moves each row to the record of its label.
    void (*move_integer_rows)(const IntegerRowsView& rows, const Label* labels,
                              const IntegerSumsView& sums);
    /// Returns the weighted sum of the means' squared moves. An empty cluster keeps its center.
    double (*update_integer_centers)(const IntegerSumsView& sums, const IntegerRowsView& rows,
                                     float momentum, const IntegerCentersView& centers);
};

}  // namespace fastkm
