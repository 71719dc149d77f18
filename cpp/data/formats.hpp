// Selects the dense or the CSR implementation of an operation, once per call.
#pragma once

#include <string>
#include <string_view>

#include "data/csr_matrix.hpp"
#include "data/row_reader.hpp"

namespace fastkm {

/// Calls `function` with `matrix` cast to its dynamic type, so that it can select an overload.
template <class Function>
auto dispatch_format(const Matrix& matrix, Function function) {
    if (matrix.is_sparse()) return function(static_cast<const CsrMatrix&>(matrix));
    return function(static_cast<const DenseMatrix&>(matrix));
}

/// Constructs `Dense` or `Csr` from `matrix`, cast to its dynamic type, and `args`.
template <class Interface, class Dense, class Csr, class... Args>
std::unique_ptr<Interface> make_for_format(const Matrix& matrix, Args&&... args) {
    if (matrix.is_sparse())
        return std::make_unique<Csr>(static_cast<const CsrMatrix&>(matrix), args...);
    return std::make_unique<Dense>(static_cast<const DenseMatrix&>(matrix), args...);
}

inline RowReader make_reader(const DenseMatrix& matrix, const Kernels& kernels) {
    return {matrix, kernels};
}
inline SparseRowReader make_reader(const CsrMatrix& matrix, const Kernels& /*kernels*/) {
    return SparseRowReader(matrix);
}

/// For operations without a CSR implementation. The error message names them by `option`.
inline const DenseMatrix& require_dense(const Matrix& matrix, std::string_view option) {
    if (!matrix.is_sparse()) return static_cast<const DenseMatrix&>(matrix);
    throw std::invalid_argument(std::string(option) +
                                " does not support sparse X; pass a dense array");
}

}  // namespace fastkm
