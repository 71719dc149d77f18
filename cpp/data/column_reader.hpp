// Reads a matrix with one column as arrays of doubles.
#pragma once

#include "data/dataset.hpp"

namespace fastkm {

/// Each read replaces the `values` and `weights` of the previous one.
class ColumnReader {
public:
    ColumnReader(const Dataset& data, const Kernels& kernels) : data_(data) {
        if (!data.matrix.is_sparse())
            dense_reader_.emplace(static_cast<const DenseMatrix&>(data.matrix), kernels);
        weights_.fill(1);
    }

    /// Reads the value of every row of `block`, but no weights.
    const double* read_values(const RowBlock& block) {
        if (!dense_reader_) {
            SparseRowReader reader(static_cast<const CsrMatrix&>(data_.matrix));
            for (size_t i = 0; i < block.count; ++i) {
                const SparseRow row = reader.read(block.first + i);
                values_[i] = row.count > 0 ? row.values[0] : 0;
            }
        } else if (data_.matrix.is_double()) {
            read_dense_values<double>(*dense_reader_, block);
        } else {
            read_dense_values<float>(*dense_reader_, block);
        }
        return values_.data();
    }

    /// Reads the rows that have a cost: a positive weight and no missing value. Returns their
    /// count.
    size_t read_weighted_values(const RowBlock& block) {
        read_values(block);
        if (!data_.weights.has_values() && !data_.has_missing()) return block.count;
        size_t count = 0;
        for (size_t i = 0; i < block.count; ++i) {
            values_[count] = values_[i];
            weights_[count] = data_.weights[block.first + i];
            count += weights_[count] > 0 && !std::isnan(values_[count]) ? 1 : 0;
        }
        return count;
    }

    [[nodiscard]] const double* values() const { return values_.data(); }
    [[nodiscard]] const double* weights() const { return weights_.data(); }

private:
    template <class Value>
    void read_dense_values(RowReader& reader, const RowBlock& block) {
        const size_t count = block.count;
        const ByteRange bytes = reader.matrix().get_block_bytes(block.index);
        if (reader.matrix().is_direct() && bytes.data != nullptr &&
            bytes.size == count * sizeof(Value)) {
            for (size_t i = 0; i < count; ++i) values_[i] = load_element<Value>(bytes.data, i);
            return;
        }
        const Rows rows = reader.read(block);
        for (size_t i = 0; i < count; ++i) values_[i] = load_element<Value>(rows.pointers[i], 0);
    }

    const Dataset& data_;
    std::optional<RowReader> dense_reader_;
    std::array<double, max_block_rows> values_;
    std::array<double, max_block_rows> weights_;
};

}  // namespace fastkm
