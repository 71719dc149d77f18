// Quantizes rows into tiles. A tile stores `lanes` rows transposed: one line (vector) per word, one
// row per lane.
#pragma once

#include "simd/quantize.hpp"

namespace fastkm {
namespace {

/// Up to this width, int16 rows are quantized after their transposition, with one row per lane.
/// One row at a time, the sums across lanes and the square roots would take most of the time.
constexpr size_t max_transposed_columns = 128;

/// Transposes `load_words(row, first, count)` into a tile, and calls `visit(i, line)` on each line.
template <class LoadWords, class Visit>
FASTKM_INLINE void store_tile(Word* tile, size_t n_words, LoadWords load_words, Visit visit) {
    const auto store_lines = [&](const auto& lines, size_t first, size_t count) {
        FASTKM_UNROLLED_FOR(i, sizeof lines / vector_bytes) {
            if (i >= count) break;
            store(tile + ((first + i) * lanes), lines[i]);
            visit(i, lines[i]);
        }
    };
    // For a short remainder, transposing quads takes far fewer shuffles.
    const size_t n_quad_words = n_words % lanes <= lanes / 2 ? n_words % lanes : 0;
    const size_t end = n_words - n_quad_words;
    for_each_batch<lanes>(end, [&](size_t first, size_t count) {
        Floats lines[lanes];
        FASTKM_UNROLLED_FOR(i, lanes) { lines[i] = load_words(i, first, count); }
        transpose(lines);
        store_lines(lines, first, count);
    });
    for_each_batch<4>(n_quad_words, [&](size_t first, size_t count) {
        Floats lines[4];
        transpose_quads(
            [&](size_t i) {
                return get_first_quad(load_words(i, end + first, min<size_t>(count, 4)));
            },
            lines);
        store_lines(lines, end + first, count);
    });
}

/// Transposes the rows from `first` on into `lines`, in filter units. Returns their squared norms,
/// which are infinite for rows that are out of range.
template <Precision P>
FASTKM_INLINE Floats store_float_tile(Rows rows, size_t first, const AffineTransformView& transform,
                                      Word* lines) {
    rows.pointers += first;
    const void* last_pointers[lanes];
    if (first + lanes > rows.count) {  // The last row fills the last tile.
        for (size_t i = 0; i < lanes; ++i)
            last_pointers[i] = rows.pointers[min(i, rows.count - first - 1)];
        rows.pointers = last_pointers;
    }
    Floats even_sum{};
    Floats odd_sum{};
    Floats is_observed = Codec<P>::is_masked ? Floats{} : splat(1.0F);
    dispatch_row_type(rows, [&](auto get_row) {
        const auto load_words = [&](size_t i, size_t column, size_t count) {
            return to_filter_units(get_row(i), transform, column, count);
        };
        store_tile(lines, rows.n_columns, load_words, [&](size_t i, Floats line) {
            Floats& sum = i % 2 == 0 ? even_sum : odd_sum;
            sum = Codec<P>::add_norm_term(sum, line);
            if constexpr (Codec<P>::is_masked)
                is_observed = max(keep_observed(splat(1.0F), line), is_observed);
        });
    });
    const Floats norm_sq = Codec<P>::to_squared_norm(even_sum + odd_sum);
    const auto is_valid = (norm_sq < max_row_squared_norm) & (is_observed > 0);
    return is_valid ? norm_sq : splat(infinity);
}

/// Packs each two lines of floats into one line of int16 codes, and appends the metadata.
FASTKM_INLINE void round_tile(const Word* lines, size_t n_words, Floats norm_sq, Word* tile) {
    using Unsigned = std::uint32_t __attribute__((vector_size(vector_bytes)));
    const Ints is_in_range = norm_sq < infinity;  // The other rows get the codes of the origin.
    const auto clear = [&](Floats value) {
        return bit_cast<Floats>(bit_cast<Ints>(value) & is_in_range);
    };
    CodeRounder rounder(max(sqrt(clear(norm_sq)) * (1 / int16_norm), splat(min_code_scale)));
    const auto round_line = [&](size_t column) {
        return bit_cast<Unsigned>(rounder.round(clear(load<Floats>(lines + (column * lanes)))));
    };
    Ints squares{};
    for (size_t word = 0; word < n_words; ++word, tile += lanes) {
        const Unsigned low = round_line(2 * word) & 0xFFFFU;
        const auto codes = bit_cast<Ints>(low | (round_line((2 * word) + 1) << 16U));
        store(tile, codes);
        squares = add_int16_products(squares, codes, codes);
    }
    const Floats code_norm_sq = to_float(squares) * rounder.scale * rounder.scale;
    store(tile, is_in_range ? code_norm_sq : norm_sq);
    store(tile + lanes, rounder.scale);
    store(tile + (2 * lanes), bound_residual_norm(rounder.residual_squares, code_norm_sq));
}

/// Transposes the quantized rows from `first` on. The last of the `n_rows` fills the last tile.
template <Precision P>
FASTKM_INLINE void store_code_tile(const QuantizedRows& rows, size_t first, size_t n_rows,
                                   size_t n_words, Word* tile) {
    const auto clamp_row = [&](size_t i) { return min(first + i, n_rows - 1); };
    const auto load_words = [&](size_t i, size_t word, size_t count) {
        return bit_cast<Floats>(
            load_first(rows.words + (clamp_row(i) * rows.stride) + word, count));
    };
    store_tile(tile, n_words, load_words, [](size_t /*i*/, Floats /*line*/) {});
    Floats fields[4];
    transpose_quads([&](size_t i) { return load<Quad>(rows.metadata + clamp_row(i)); }, fields);
    FASTKM_UNROLLED_FOR(i, Codec<P>::tile_metadata_lines) {
        store(tile + ((n_words + i) * lanes), fields[i]);
    }
}

template <Precision P>
FASTKM_KERNEL void quantize_tiles(const Rows& rows_ref, const AffineTransformView& transform_ref,
                                  const QuantizedRows& scratch_ref, Word* tile) {
    const Rows rows = rows_ref;
    const AffineTransformView transform = transform_ref;
    const size_t n_words =
        Codec<P>::to_word_index((rows.n_columns - 1) / Codec<P>::codes_per_word) + 1;
    const size_t tile_size = (n_words + Codec<P>::tile_metadata_lines) * lanes;
    if (P == Precision::int8 ||
        (P == Precision::int16 && rows.n_columns > max_transposed_columns)) {
        const QuantizedRows scratch = scratch_ref;
        quantize_rows<P>(rows, nullptr, transform, false, scratch);
        for (size_t first = 0; first < rows.count; first += lanes, tile += tile_size)
            store_code_tile<P>(scratch, first, rows.count, n_words, tile);
        return;
    }
    const RowPrefetcher prefetcher(rows);
    for (size_t first = 0; first < rows.count; first += lanes, tile += tile_size) {
        if (rows.is_scattered) {
            for (size_t i = 0; i < lanes; ++i) prefetcher.prefetch_ahead(first + i);
        }
        if constexpr (P == Precision::int16) {
            alignas(vector_bytes) Word lines[max_transposed_columns * lanes];
            store(lines + (((2 * n_words) - 1) * lanes), Floats{});  // Pads an odd width.
            round_tile(lines, n_words, store_float_tile<P>(rows, first, transform, lines), tile);
        } else {
            store(tile + (n_words * lanes), store_float_tile<P>(rows, first, transform, tile));
        }
    }
}

}  // namespace
}  // namespace fastkm
