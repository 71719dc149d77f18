// The quantized rows of a matrix: cached up to a memory budget, and computed on demand beyond it.
#pragma once

#include "quantization/quantizer.hpp"

namespace fastkm {

enum class Layout : std::uint8_t { tiles, rows };

struct CachedCodes : QuantizedRowBuffer {
    std::vector<std::uint8_t> is_quantized;  ///< For each block that fits in the budget.
};

class QuantizedRowCache {
public:
    QuantizedRowCache(const DenseMatrix& matrix, const AffineTransform& transform,
                      const Kernels& kernels)
        : matrix_(matrix),
          transform_(transform),
          kernels_(kernels),
          lanes_(kernels.lanes),
          quantizer_(Precision::float32_l2, matrix.n_columns(), kernels) {}

    /// Retains the contents if they match. A block is quantized when it is first read.
    void prepare(Layout layout, const Quantizer& quantizer, size_t budget_bytes);
    void increase_precision() { prepare(layout_, quantizer_.next_precision(), budget_bytes_); }
    /// Can be moved to another cache that was prepared with the same arguments.
    CachedCodes& cached_codes() { return codes_; }

    [[nodiscard]] const DenseMatrix& matrix() const { return matrix_; }
    [[nodiscard]] const AffineTransform& transform() const { return transform_; }
    [[nodiscard]] const Quantizer& quantizer() const { return quantizer_; }
    [[nodiscard]] const FilterKernels& filters() const { return quantizer_.filters(); }
    [[nodiscard]] size_t tiles_per_block() const { return matrix_.block_rows() / lanes_; }
    [[nodiscard]] QuantizedCenters make_centers(size_t count) const {
        return {count, quantizer_, transform_};
    }
    /// Adds the effect of the budget to `Quantizer::estimate_saved_cycles`.
    [[nodiscard]] double estimate_saved_cycles(size_t n_rows, size_t n_pairs) const;

private:
    friend class QuantizedRowReader;

    const DenseMatrix& matrix_;
    const AffineTransform& transform_;
    const Kernels& kernels_;
    size_t lanes_;
    Layout layout_ = Layout::tiles;
    Quantizer quantizer_;
    size_t budget_bytes_ = 0;
    size_t block_words_ = 0;
    CachedCodes codes_;
};

/// One thread's access to a cache. Each read invalidates the previous one.
class QuantizedRowReader {
public:
    explicit QuantizedRowReader(QuantizedRowCache& cache)
        : cache_(cache), rows_(cache.matrix(), cache.kernels_) {}

    /// Returns the block's tiles whose index satisfies `is_selected`.
    template <class Predicate>
    TileList read_tiles(const RowBlock& block, Predicate is_selected) {
        const size_t n_tiles = ceil_div(block.count, cache_.lanes_);
        size_t count = 0;
        for (size_t tile_index = 0; tile_index < n_tiles; ++tile_index) {
            tile_indices_[count] = static_cast<Offset>(tile_index);
            count += is_selected(tile_index) ? 1 : 0;
        }
        return load_tiles(block, count);
    }
    /// The result is indexed by offset. Only the listed rows are guaranteed to be valid.
    QuantizedRows read_rows(const RowBlock& block, const Offset* offsets, size_t count);

private:
    TileList load_tiles(const RowBlock& block, size_t count);
    void quantize_tiles(size_t first, const Offset* offsets, size_t count, Word* tiles);
    void quantize_rows(size_t first, const Offset* offsets, size_t count, const QuantizedRows& out);

    QuantizedRowCache& cache_;
    RowReader rows_;
    QuantizedRowBuffer row_buffer_;
    Buffer<Word> tile_buffer_;
    std::array<Offset, max_block_rows / 4> tile_indices_;  ///< A tile has at least 4 rows.
    std::array<const Word*, max_block_rows / 4> tiles_;
};

}  // namespace fastkm
