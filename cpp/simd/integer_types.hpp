// The arguments of the kernels in integer_lloyd.hpp. This header must define no function.
#pragma once

#include "simd/kernel_types.hpp"

namespace fastkm {

/// No row or center has a larger norm, so -2 * center fits in 16 bits, and a cost in 31.
constexpr Word max_integer_norm = 16'000;
/// The rows of a tile. They share a set of candidates, so the number is equal on all CPUs.
constexpr size_t integer_tile_rows = max_lanes;
/// Rows are padded with zeros to a multiple of this many columns.
constexpr size_t integer_row_alignment = 8;
constexpr size_t max_integer_centers = 1024;

/// The same rows in two layouts. The last tile is padded with copies of the last row. A missing
/// value is 0, and has -1 in a mask that follows the row's values like further columns.
struct IntegerRowsView {
    const std::int16_t* values;  ///< Row-major.
    const Word* tiles;           ///< Line i of a tile has columns 2 * i and 2 * i + 1 of its rows.
    const Word* squared_norms;
    const double* weights;  ///< Null, or integers whose products and sums are exact.
    size_t count;
    size_t n_columns;
    size_t stride;       ///< Of `values`.
    size_t n_words;      ///< The lines of a tile.
    size_t mask_offset;  ///< The first column of the mask, or 0 if no value is missing.
};

/// Every array has `stride` columns for each center, padded with zeros.
struct IntegerCentersView {
    Word* values;
    Word* means;  ///< From the last update, without momentum.
    Word* codes;  ///< -2 * `values` in 16 bits, in the first half of each center's words.
    Word* squared_norms;
    size_t count;
    size_t stride;
};

/// A cluster's record is a header, followed by the weighted sums of its rows' columns.
struct IntegerSumsView {
    static constexpr size_t count_index = 0;
    static constexpr size_t weight_index = 1;
    static constexpr size_t squared_norm_index = 2;
    static constexpr size_t header_size = 8;

    double* records;
    size_t record_size;
    Label* labels;  ///< The cluster whose record includes each row, or `unassigned`.
};

/// A score is a row's squared distance from a center, minus the row's squared norm.
struct IntegerLabelsView {
    Label* labels;
    Word* scores;
};

/// For each tile, the centers whose score was below the limit of at least one of its rows.
struct CandidateSetsView {
    std::uint64_t* masks;
    size_t mask_stride;
    Word* limits;
    const std::uint64_t* is_current;  ///< A mask of the centers whose bits are still valid.
    const Label* outdated;            ///< The other centers.
    size_t n_outdated;
    bool resets_limits;
    float margin_ratio;  ///< A limit exceeds the row's score by this times the tile's mean cost.
};

}  // namespace fastkm
