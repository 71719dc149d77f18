"""SciPy's sparse matrices as tables. They are never converted to dense arrays."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .table import Floats, FloatType, Table


@dataclass(slots=True)
class SparseTable(Table):
    """A view of a float32 or float64 CSR matrix with sorted indices and no duplicates."""

    input_kind = "sparse"

    csr: Any

    def __post_init__(self) -> None:
        csr = self.csr
        self.n_rows, self.n_columns = csr.shape
        self.nbytes = csr.data.nbytes + csr.indices.nbytes + 8 * len(csr.indptr)
        self.result_dtype = csr.dtype.type
        values, indices = np.ascontiguousarray(csr.data), np.ascontiguousarray(csr.indices)
        self.matrix = _core.CsrMatrix(values, indices, csr.indptr.astype(np.int64), csr.shape[1])

    def take(self, rows: Any, dtype: FloatType = np.float64) -> Floats:
        return np.asarray(self.csr[rows].toarray(), dtype)

    def subset(self, rows: Any) -> Table:
        return SparseTable(self.csr[rows], name=self.name)

    def to_floats(self) -> Any:
        return self.csr.copy()

    def check_values(self) -> None:
        if not (is_valid := np.abs(self.csr.data) <= np.float64(_core.MAX_MAGNITUDE)).all():
            index = is_valid.argmin()
            row = int(np.searchsorted(self.csr.indptr, index, "right")) - 1
            self.raise_invalid_value(self.csr.data[index], row, self.csr.indices[index])

    def find_zero_rows(self) -> NDArray[np.intp]:
        return np.flatnonzero(np.asarray(abs(self.csr).sum(axis=1)) == 0)


def as_sparse_table(X: Any, name: str) -> SparseTable:
    """View a SciPy matrix of any format, with a copy only if it is not canonical CSR."""
    if X.ndim != 2 or 0 in X.shape or X.dtype.kind not in "fiub":
        raise ValueError(
            f"{name} must be 2-D, real and not empty, got shape {X.shape} and dtype {X.dtype}"
        )
    source = X.tocsr()
    # check_format modifies its matrix, so it gets a new object that shares the caller's arrays.
    csr = type(source)(source.shape, dtype=source.dtype)
    csr.data, csr.indices, csr.indptr = source.data, source.indices, source.indptr
    # The core's one pass is several times faster than SciPy's checks.
    if _has_core_layout(csr) and (table := SparseTable(csr, name=name)).matrix.is_canonical():
        return table
    csr.check_format(full_check=True)
    if csr.dtype not in (np.float32, np.float64):
        csr = csr.astype(np.float64)
    if not csr.has_canonical_format:
        csr = csr.copy()
        csr.sum_duplicates()
    return SparseTable(csr, name=name)


def _has_core_layout(csr: Any) -> bool:
    return bool(
        csr.dtype in (np.float32, np.float64)
        and csr.indices.dtype in (np.int32, np.int64)
        and csr.indptr.shape == (csr.shape[0] + 1,)
        and csr.data.shape == csr.indices.shape == (csr.indptr[-1],)
    )
