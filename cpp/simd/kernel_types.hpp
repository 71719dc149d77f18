// The argument types of the SIMD kernels. A tile stores `lanes` quantized rows, and a panel
// `panel_size` centers, transposed: line i holds word i of each of them.
//
// Like kernels.hpp, this header must define no function.
#pragma once

#include <cstddef>
#include <cstdint>

namespace fastkm {

using std::size_t;
using Label = std::int32_t;
using Offset = std::int32_t;  ///< A row's index in its block.

constexpr Label unassigned = -1;

/// Padded arrays hold a multiple of this many values, so that any vector width divides them.
constexpr size_t max_lanes = 16;
constexpr size_t panel_size = 16;
constexpr size_t max_block_rows = 1024;
/// Lists are written in full vectors, so they need padding after the last entry.
constexpr size_t list_capacity = max_block_rows + (2 * max_lanes);
constexpr size_t max_tile_centers = 512;
constexpr size_t mask_word_bits = 64;  ///< In one word of a set of centers.
/// A tile group is this many adjacent tiles, which are scored together and share Elkan bounds.
constexpr size_t tiles_per_group = 2;
/// Multiplying a bound by these factors covers the rounding error of one subsequent addition.
constexpr float round_up_factor = 1 + 0x1p-21F;
constexpr float round_down_factor = 1 - 0x1p-21F;

/// Rows of `n_columns` contiguous floats or doubles, anywhere in memory, at any alignment.
struct Rows {
    const void* const* pointers;
    size_t count;
    size_t n_columns;
    bool is_double;
    bool is_scattered;  ///< Not consecutive in memory, so software prefetching is needed.
};

enum class FloatFormat : std::uint8_t { float16, bfloat16, float32, float64 };

/// Contiguous rows before their conversion to `Rows`.
struct StoredRows {
    const void* const* pointers;
    size_t count;
    size_t n_following;  ///< Further entries of `pointers`, whose rows are only prefetched.
    size_t n_columns;
    FloatFormat format;
};

/// A row's squared norm adds column f to partial sum f mod `n_norm_sums`.
constexpr size_t n_norm_sums = 8;
/// Outside these limits, a squared norm may have underflowed or overflowed.
constexpr double min_squared_norm = 0x1p-800;
constexpr double max_squared_norm = 0x1p800;

constexpr size_t n_norm_parts = 8;  ///< The partial sums of `Kernels::sum_squares`.

using ColumnIndex = std::uint32_t;  ///< SciPy's usual int32 indices are read in place.

struct SparseRow {
    const ColumnIndex* columns;
    const double* values;
    size_t count;
};

/// Transposed rows: column j starts at `values + j * stride`.
struct RowBatch {
    double* values;
    const double* weights;
    size_t n_rows;  ///< A multiple of `max_lanes`.
    size_t n_columns;
    size_t stride;
};

/// The state of Dijkstra's algorithm. A settled node has an infinite price and distance.
struct PathSearch {
    const double* prices;
    double* distances;
    double* predecessors;  ///< Node indices, in lanes as wide as those of the distances.
    size_t n_nodes;        ///< A multiple of `max_lanes`.
};

struct PartitionSizes {
    size_t n_below;
    size_t n_above;
};

/// The counts of the values up to the high end of an interval. Equal ends count as the low end.
struct BracketCounts {
    size_t n_below;
    size_t n_at_low;
    size_t n_inside;
    size_t n_at_high;
};

/// Per column, padded: the minimum, the maximum and the smallest nonzero magnitude.
struct RangesView {
    double* low;
    double* high;
    double* min_nonzero_magnitude;
};

/// The layout of a cluster's fixed-point sum, in lines of `line_size` 64-bit words: a header, one
/// line per limb of the weight (if `is_weighted`), then one per limb of each `line_size` columns.
struct SumFormat {
    static constexpr size_t line_size = 8;
    static constexpr size_t count_word = 0;
    static constexpr size_t updates_word = 1;

    size_t n_columns;
    size_t record_size;
    bool is_weighted;
    double max_value;            ///< Values and weights are scaled to lie below this.
    const size_t* limb_offsets;  ///< Word index of each column group's limbs, then `record_size`.
    const double* column_scale;  ///< Powers of two, padded.
    const double* limb_unit;     ///< The value of 1 in each limb, largest first.
};

/// The filters quantize a row x in filter units: float32((x - origin) * scale).
struct AffineTransformView {
    const double* origin;  ///< Padded.
    const float* origin_float32;
    double scale;
};

/// A filter's number format and distance formula, in order of increasing precision.
enum class Precision : std::uint8_t {
    int8,            ///< Dot product of 8-bit integers, four per word.
    int16,           ///< Dot product of 16-bit integers, two per word.
    float32_dot,     ///< Dot product of floats. Suffers cancellation far from the origin.
    float32_l2,      ///< Sum of squared differences of floats. No cancellation.
    float32_l1,      ///< Sum of absolute differences of floats, for the Manhattan distance.
    float32_masked,  ///< Like `float32_l2`, over the columns in which the row is not NaN.
};
constexpr size_t n_precisions = 6;

using Word = std::int32_t;  ///< One float, or several packed integer codes (quantized values).

struct CodeMetadata {
    float squared_norm;        ///< Infinite for a row that is out of range or not finite.
    float scale;               ///< The value of an integer code of 1.
    float quantization_error;  ///< Upper bound on the norm of (row - quantized row).
    Word bias_correction;      ///< For a center: the initial value of its accumulators.
};

struct QuantizedRows {
    Word* words;
    CodeMetadata* metadata;
    size_t stride;
};

/// Coefficients of the error bound of a filter's distances, derived in docs/internals/exactness.md.
struct ErrorCoefficients {
    float norm_factor;         ///< The error of a squared distance is at most
    float absolute_error;      ///< norm_factor * (the row's squared norm) + absolute_error.
    float center_error_ratio;  ///< Upper bound on quantization error / norm of any center.
    float lower_factor;        ///< These two cover the errors proportional to the distance.
    float upper_factor;
};

/// With segmented codes, quantization changes a squared distance by at most the center's scale
/// times `row_error_factor` * (the row's quantization error) + `row_norm_factor` * (the row's
/// norm).
struct PerCenterCoefficients {
    float row_error_factor;
    float row_norm_factor;
    ErrorCoefficients rounding;  ///< Covers the other errors.
};

struct QuantizedCentersView {
    const Word* words;
    const CodeMetadata* metadata;
    size_t count;
    size_t n_words;
    size_t stride;
    ErrorCoefficients coefficients;
    PerCenterCoefficients per_center;
};

/// Exact re-ranking of a row's candidate centers. `distances`, unless null, receives the distance
/// to each candidate in filter units.
struct RerankCallback {
    Label (*find_nearest)(void* context, size_t offset, const Label* candidates, size_t count,
                          float* distances);
    /// Prefetches the row for a later call of `find_nearest`.
    void (*prefetch)(void* context, size_t offset);
    void* context;  ///< The first argument of both functions.
};

struct ByteRange {
    const std::byte* data;
    size_t size;
};

/// Selected tiles of one block.
struct TileList {
    const Word* const* tiles;
    const Offset* tile_indices;  ///< Each tile's index in its block.
    size_t count;
    size_t block_rows;
    /// If the tiles were just quantized: the rows of the next block, which are prefetched instead.
    ByteRange upcoming;
};

/// Elkan margins. For each tile group and center c: a lower bound, over the rows not assigned to c,
/// on (distance to c - distance to the assigned center). Negated if c has a row in the group.
struct MarginsView {
    float* margins;      ///< (tile groups, stride). Infinite after the last center.
    const float* drift;  ///< The distance that each center moved. Padded.
    size_t stride;
};

/// The rows of a block whose label changes, and their new labels.
struct LabelChanges {
    size_t count;
    Offset rows[list_capacity];
    Label labels[list_capacity];
};

/// The gain (cost reduction) of each k-means++ candidate on one block.
struct GainsView {
    const float* nearest_cost;  ///< Per row, padded. -1 if the row can contribute no gain.
    const float* weights;       ///< Padded, or null.
    double* gain;               ///< Per candidate; accumulated.
    double* error;              ///< Per candidate; accumulated. Bounds the error of `gain`.
    std::uint16_t* flags;       ///< (candidates, flags_stride): per tile, rows that may gain.
    size_t flags_stride;
};

/// Centers in panels of `panel_size` slots: `n_lines` lines of words, then one line each of bias
/// corrections, squared norms and scales. If `words_per_broadcast` is 2, lines alternate between
/// word pairs of the even and the odd slots. A group is adjacent panels with one Yinyang bound.
struct PanelsView {
    static constexpr size_t metadata_lines = 3;

    QuantizedCentersView slots;  ///< Padded with sentinel centers, which are nearest to no row.
    const Word* panels;
    const Label* center_in_slot;
    const Label* slot_of_center;
    const Label* group_of_center;
    const float* center_scale;  ///< `CodeMetadata::scale`, by label.
    const float* center_drift;
    const float* group_drift;
    size_t n_lines;
    size_t n_centers;
    size_t n_panels;
    size_t panels_per_group;
    size_t n_groups;
};

/// Yinyang bounds on the unsquared distances of one block's rows.
struct BoundsView {
    const Label* labels;
    float* upper;  ///< To the assigned center.
    float* lower;  ///< (groups, stride): to every other center of the group.
    size_t count;
    size_t stride;
};

/// A subset of a block's rows, stored both as offsets and as one lane mask per nonempty vector.
struct RowList {
    size_t count;
    size_t n_vectors;
    Offset rows[list_capacity];
    Offset vector_starts[list_capacity / 4];
    std::uint32_t vector_masks[list_capacity / 4];
};

/// Each row's two lowest scores among some slots, and the slot of the lowest.
struct TopTwoScores {
    alignas(64) float first[list_capacity];
    alignas(64) float second[list_capacity];
    alignas(64) Label slot[list_capacity];
};

/// One thread's scratch memory for `filter_yinyang`. Arrays are indexed by row offset.
struct YinyangWorkspace {
    Label* candidates;  ///< Like `distances`, has capacity for all slots plus one vector.
    float* distances;
    size_t n_groups_scored;    ///< The number of (row, group) pairs scored.
    size_t n_groups_rescored;  ///< Those scored again, one row at a time, to list candidates.
    RowList active;
    RowList listed;
    TopTwoScores listed_scores;  ///< Indexed like `RowList::rows`.
    TopTwoScores best;           ///< Squared distances in the group of the nearest center so far.
    alignas(64) float squared_norm[list_capacity];
    alignas(64) float row_term[list_capacity];       ///< See `PairErrorBound`.
    alignas(64) float assigned_cost[list_capacity];  ///< Squared distance to the row's center.
    alignas(64) Label assigned_slot[list_capacity];
    alignas(64) float min_lower[list_capacity];  ///< The minimum of the row's lower bounds.
    alignas(64) Label nearest[list_capacity];    ///< The center that `upper` refers to.
};

/// One call of `scan_panels` scores at most this many panels.
constexpr size_t max_scan_panels = 32;

/// The progress of one row's search for its nearest centers.
struct SearchState {
    float radius;         ///< Centers farther than this, in filter units, are not needed.
    float min_drift;      ///< Nor are centers that have moved at most this far.
    Label first_leaf;     ///< The leaf that the row scans before it traverses the tree.
    float max_cost;       ///< Bounds the filter's squared distance to a center within `radius`.
    size_t count;         ///< The length of the row's candidate list.
    size_t pruned_count;  ///< Its length after it was last pruned.
};

/// For each row of a batch, the scanned centers that may be among its `n_nearest` nearest.
struct CandidateLists {
    static constexpr size_t padding = 64 + max_lanes;  ///< For one append, and a full vector.

    SearchState* states;
    Label* labels;  ///< (rows, stride).
    float* costs;   ///< (rows, stride): the filter's squared distances.
    size_t stride;  ///< At least `max_pruned_count` + `padding`.
    size_t n_nearest;
    size_t max_pruned_count;  ///< `rerank` must shorten a full list that pruning leaves longer.
    void (*rerank)(void* context, size_t offset);
    void* context;
};

constexpr size_t tree_fanout = 16;
constexpr size_t max_tree_axes = 16;
/// Values are clamped to this magnitude before projection, so that no square overflows.
constexpr double max_tree_coordinate = 0x1p50;

/// A row in filter units, in the coordinates of a tree's boxes.
struct ProjectedRow {
    float coordinates[max_tree_axes];
    float error;  ///< Bounds the part of a projected distance's error that depends on the row.
};

/// A node has lines with one lane per child: the largest drift, then each axis' minimum and
/// maximum. A missing child has a drift of -infinity, and its box is at infinity.
struct TreeLevel {
    const float* nodes;  ///< Child c of node i has index i * `tree_fanout` + c on the next level.
    size_t node_size;
    size_t n_axes;
    bool is_last;  ///< Whether the children are leaves.
};

/// The rows that visit each child of a node.
struct ChildLists {
    size_t counts[tree_fanout];
    Offset offsets[tree_fanout][list_capacity];
};

/// The clusters that Hartigan-Wong can transfer a row to.
struct TransferTargets {
    const double* means;            ///< (columns, stride), multiplied by `scale`.
    const double* inverse_weights;  ///< Padded. Infinite for an empty cluster.
    size_t count;
    size_t stride;
    double scale;
    Label excluded[2];  ///< These targets are never listed.
};

/// A distance block has this many lines (one per y row) of this many lanes (one per x row).
constexpr size_t distance_block_size = 64;
constexpr size_t max_partitions = 32;
/// The centers that `compute_panel_distances` compares with each row.
constexpr size_t center_panel_size = 8;

enum class DistanceFormula : std::uint8_t {
    euclidean,
    fused_euclidean,
    sqeuclidean,
    fused_sqeuclidean,
    manhattan,
    chebyshev,
    canberra,
};

/// The rows of a distance block, minus a common origin, and their squared norms.
struct ProductBlock {
    const double* x_rows;  ///< Packed.
    const double* x_norms;
    size_t n_lanes;
    const double* y_rows;
    const double* y_norms;
    size_t n_lines;
    size_t n_columns;
    double max_cancellation;  ///< Limits the sum of two squared norms / their squared distance.
    bool is_squared;
};

/// The cluster labels of a distance block's y rows.
struct BlockLabels {
    const Label* labels;                     ///< (partitions, stride).
    const std::uint8_t* n_shared_with_next;  ///< Leading partitions where the next row agrees.
    size_t n_partitions;
    size_t stride;
    size_t count;
};

/// One partition's extreme distances, not yet reduced across lanes.
struct LaneExtremes {
    static constexpr size_t lanes = max_lanes / 2;

    double min_within[lanes];
    double max_within[lanes];
    double min_between[lanes];
};

constexpr size_t part_group_size = 8;

/// Intervals of sorted points on one side of a pivot. The arrays have `part_group_size` values of
/// padding.
struct IntervalParts {
    double* costs;
    double* mean_distances;  ///< From the pivot.
    double* inverse_weights;
};

/// A cluster is the union of a right part and one of the left parts in an inclusive range.
struct PartSearch {
    IntervalParts left;
    IntervalParts right;
    size_t first_left;
    size_t last_left;
};

struct PartMatch {
    double cost;  ///< Of both parts, plus that of merging them.
    size_t left_index;
};

}  // namespace fastkm
