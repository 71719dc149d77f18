"""bfloat16, for which NumPy has no dtype. Its 16 bits are the upper half of a float32."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

# A structured dtype, so that NumPy cannot mistake the bits for integers.
BFLOAT16 = np.dtype([("bfloat16", np.uint16)])


def view_if_bfloat16(array: NDArray[Any]) -> NDArray[Any]:
    """View an array that has the bfloat16 dtype of ml_dtypes as `BFLOAT16`."""
    dtype = array.dtype
    is_bfloat16 = dtype.type.__name__ == "bfloat16" and dtype.isnative
    return array.view(BFLOAT16) if is_bfloat16 else array


def widen_if_bfloat16(array: NDArray[Any]) -> NDArray[Any]:
    """Copy a `BFLOAT16` array to float32, and return any other array unchanged."""
    if array.dtype != BFLOAT16:
        return array
    bits: NDArray[np.uint32] = np.left_shift(array.view(np.uint16), 16, dtype=np.uint32)
    return bits.view(np.float32)
