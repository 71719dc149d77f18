#include "quantization/row_cache.hpp"

namespace fastkm {

void QuantizedRowCache::prepare(Layout layout, const Quantizer& quantizer, size_t budget_bytes) {
    const bool is_unchanged = layout == layout_ && quantizer.precision() == quantizer_.precision();
    const bool is_tiled = layout == Layout::tiles;
    layout_ = layout;
    quantizer_ = quantizer;
    budget_bytes_ = budget_bytes;
    block_words_ = is_tiled ? tiles_per_block() * quantizer.tile_size()
                            : matrix_.block_rows() * quantizer.stride();
    const size_t n_metadata = is_tiled ? 0 : matrix_.block_rows();
    const size_t block_bytes = (block_words_ * sizeof(Word)) + (n_metadata * sizeof(CodeMetadata));
    // Transforming float32 rows to float32 is as fast as loading a cached copy.
    const bool is_copy =
        !is_tiled && quantizer.codes_per_word() == 1 && matrix_.is_direct() && !matrix_.is_double();
    const size_t n_blocks = is_copy ? 0 : std::min(matrix_.n_blocks(), budget_bytes / block_bytes);
    if (is_unchanged && n_blocks == codes_.is_quantized.size()) return;

    // Reusing the buffer saves its page faults. Otherwise it is freed before the next allocation.
    const size_t n_words = n_blocks * block_words_;
    const size_t held_bytes =
        (codes_.words.size() * sizeof(Word)) + (n_blocks * n_metadata * sizeof(CodeMetadata));
    if (codes_.words.size() < n_words || held_bytes > budget_bytes) codes_.words = {};
    codes_.metadata = {};
    codes_.words.ensure_size(n_words);
    codes_.metadata.ensure_size(n_blocks * n_metadata);
    codes_.is_quantized.assign(n_blocks, 0);
}

double QuantizedRowCache::estimate_saved_cycles(size_t n_rows, size_t n_pairs) const {
    // Rows that would no longer fit in the budget would be read and quantized in every pass.
    const double growth = static_cast<double>(quantizer_.codes_per_word()) /
                          static_cast<double>(quantizer_.next_precision().codes_per_word());
    const size_t n_bytes = matrix_.n_blocks() * block_words_ * sizeof(Word);
    const double capacity = static_cast<double>(budget_bytes_) / static_cast<double>(n_bytes);
    const double evicted_fraction =
        codes_.is_quantized.empty() ? 0
                                    : std::min(capacity, 1.0) - std::min(capacity / growth, 1.0);
    const double element_cycles = matrix_.is_direct() ? 0.5 : 2;  // 2 includes a dtype conversion.
    return quantizer_.estimate_saved_cycles(n_rows, n_pairs) +
           (evicted_fraction * element_cycles * static_cast<double>(n_rows * matrix_.n_columns()));
}

void QuantizedRowReader::quantize_tiles(size_t first, const Offset* offsets, size_t count,
                                        Word* tiles) {
    const size_t batch = max_lanes * (cache_.matrix_.n_columns() <= 64 ? 8 : 1);  // Fits in cache.
    const QuantizedRows scratch = row_buffer_.ensure_size(batch, cache_.quantizer_);
    rows_.read_batches<max_lanes>(first, offsets, count, [&](const Rows& rows, size_t begin) {
        for (size_t i = 0; i < rows.count; i += batch) {
            const Rows slice = slice_rows(rows, i, std::min(batch, rows.count - i));
            Word* out = tiles + ((begin + i) / cache_.lanes_ * cache_.quantizer_.tile_size());
            cache_.filters().quantize_tiles(slice, cache_.transform_.view(), scratch, out);
        }
    });
}

void QuantizedRowReader::quantize_rows(size_t first, const Offset* offsets, size_t count,
                                       const QuantizedRows& out) {
    rows_.read_batches(first, offsets, count, [&](const Rows& rows, size_t begin) {
        cache_.filters().quantize_rows(rows, offsets + begin, cache_.transform_.view(), false, out);
    });
}

TileList QuantizedRowReader::load_tiles(const RowBlock& block, size_t count) {
    CachedCodes& codes = cache_.codes_;
    const size_t tile_size = cache_.quantizer_.tile_size();
    bool is_new = false;  // Whether all rows of the block were just read.
    if (block.index < codes.is_quantized.size()) {
        Word* words = &codes.words[block.index * cache_.block_words_];
        if (codes.is_quantized[block.index] == 0) {
            quantize_tiles(block.first, all_offsets.data(), cache_.matrix_.block(block.index).count,
                           words);
            codes.is_quantized[block.index] = 1;
            is_new = true;
        }
        for (size_t i = 0; i < count; ++i)
            tiles_[i] = words + (static_cast<size_t>(tile_indices_[i]) * tile_size);
    } else {
        Word* words = tile_buffer_.ensure_size(count * tile_size);
        for (size_t i = 0; i < count; ++i) tiles_[i] = words + (i * tile_size);
        if (count * cache_.lanes_ >= block.count) {
            quantize_tiles(block.first, all_offsets.data(), block.count, words);
            is_new = true;
        } else {
            std::array<Offset, max_block_rows> offsets;
            size_t n_rows = 0;
            for (size_t i = 0; i < count; ++i) {
                const size_t first = static_cast<size_t>(tile_indices_[i]) * cache_.lanes_;
                const size_t end = std::min(first + cache_.lanes_, block.count);
                for (size_t row = first; row < end; ++row)
                    offsets[n_rows++] = static_cast<Offset>(row);
            }
            quantize_tiles(block.first, offsets.data(), n_rows, words);
        }
    }
    const bool is_full = is_new && count == cache_.tiles_per_block();
    return {tiles_.data(), tile_indices_.data(), count, block.count,
            is_full ? cache_.matrix_.get_block_bytes(block.index + 1) : ByteRange{}};
}

QuantizedRows QuantizedRowReader::read_rows(const RowBlock& block, const Offset* offsets,
                                            size_t count) {
    CachedCodes& codes = cache_.codes_;
    if (block.index >= codes.is_quantized.size()) {
        const QuantizedRows out = row_buffer_.ensure_size(block.count, cache_.quantizer_);
        quantize_rows(block.first, offsets, count, out);
        return out;
    }
    const QuantizedRows all{codes.words.data(), codes.metadata.data(), cache_.quantizer_.stride()};
    const QuantizedRows out = skip_rows(all, block.first);
    if (codes.is_quantized[block.index] == 0) {
        quantize_rows(block.first, all_offsets.data(), cache_.matrix_.block(block.index).count,
                      out);
        codes.is_quantized[block.index] = 1;
    }
    return out;
}

}  // namespace fastkm
