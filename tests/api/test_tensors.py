"""16-bit floats and DLPack tensors are read in place, with the values of the same float32."""

import numpy as np
import oracles
import pytest
from numpy.testing import assert_array_equal

import fastkm
from fastkm import _core
from fastkm._data import dlpack
from fastkm._data.bfloat16 import BFLOAT16
from fastkm._data.conversion import as_dense_table

X = np.random.default_rng(0).normal(size=(200, 70)).astype(np.float32)


def truncate_to_bfloat16(values):
    """Return the bfloat16 array and the same values as float32."""
    bits = values.view(np.uint32)
    return (bits >> 16).astype(np.uint16).view(BFLOAT16), (bits & 0xFFFF0000).view(np.float32)


class Tensor:
    """Has only the DLPack protocol. It exports a `BFLOAT16` array with DLPack's bfloat code."""

    def __init__(self, array, device_type=1, requires_grad=False, is_versioned=True):
        self.array, self.device_type = array, device_type
        self.requires_grad, self.is_versioned = requires_grad, is_versioned

    def detach(self):
        return Tensor(self.array)

    def __dlpack_device__(self):
        return self.device_type, 0

    def __dlpack__(self, **options):
        if self.requires_grad:
            raise BufferError("cannot export a tensor that requires grad")
        options = options if self.is_versioned else {}
        if self.array.dtype != BFLOAT16:
            return self.array.__dlpack__(**options)
        capsule = self.array.view(np.uint16).__dlpack__(**options)
        name = dlpack._get_capsule_name(capsule)
        offset = 20 if name == b"dltensor" else 52  # Of the type code, according to dlpack.h.
        dlpack.ctypes.memset(dlpack._get_capsule_pointer(capsule, name) + offset, 4, 1)
        return capsule


@pytest.mark.parametrize("n_columns", [1, 3, 8, 31, 62])
@pytest.mark.parametrize("step", [1, 2])
def test_every_finite_16_bit_value_is_converted_exactly(each_isa, n_columns, step):
    bits = np.arange(2**16, dtype=np.uint32)
    float16 = bits.astype(np.uint16).view(np.float16)
    pairs = [(float16, float16), truncate_to_bfloat16((bits << 16).view(np.float32))]
    origin = np.zeros((1, n_columns))

    for stored, exact in pairs:
        indices = np.flatnonzero(np.isfinite(exact))
        indices = np.resize(indices, (len(indices) // n_columns + 1, n_columns)).repeat(step, 0)
        model = fastkm.KMeans(2, metric="manhattan")
        model.cluster_centers_ = np.r_[origin, origin + 1]
        expected = model.transform(exact[indices][::step].astype(float))
        for _ in each_isa:
            assert_array_equal(model.transform(stored[indices][::step]), expected)


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_non_finite_16_bit_value_is_located(each_isa, value):
    rows = X.copy()
    rows[150, 69] = value

    for _ in each_isa:
        for stored in (rows.astype(np.float16), truncate_to_bfloat16(rows)[0]):
            with pytest.raises(ValueError, match="at row 150, column 69"):
                fastkm.kmeans(stored, 2)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("order", ["C", "F"])
def test_16_bit_fit_equals_the_fit_of_wider_floats(each_isa, monkeypatch, metric, order):
    monkeypatch.setattr(_core, "compute_cache_bytes", lambda _: 0)  # Prevents a packed copy.
    options = {"metric": metric, "n_init": 1, "random_state": 0}
    float16 = X.astype(np.float16)

    for stored, exact in [(float16, float16.astype(float)), truncate_to_bfloat16(X)]:
        expected = fastkm.kmeans(exact, 20, **options)
        for _ in each_isa:
            result = fastkm.kmeans(np.asarray(stored, order=order), 20, **options)
            oracles.assert_same_bits(result, expected)
            assert result.centers.dtype == exact.dtype
            assert_array_equal(result.predict(stored), expected.labels)


def test_ml_dtypes_array_is_viewed():
    rows = X.astype(pytest.importorskip("ml_dtypes").bfloat16)

    table = as_dense_table(rows)

    assert np.shares_memory(table.column_blocks[0], rows)
    assert_array_equal(table.to_floats(), rows.astype(np.float32), strict=True)


@pytest.mark.parametrize("options", [{}, {"requires_grad": True}, {"is_versioned": False}])
def test_dlpack_tensor_is_viewed(options):
    for stored, exact in [(X, X), truncate_to_bfloat16(X)]:
        table = as_dense_table(Tensor(stored[::2, 1:], **options))

        assert np.shares_memory(table.column_blocks[0], stored)
        assert_array_equal(table.to_floats(), exact[::2, 1:], strict=True)


def test_tensor_on_another_device_is_rejected():
    with pytest.raises(ValueError, match="X is on the device DLPack type 2, but must be in CPU"):
        fastkm.kmeans(Tensor(X, device_type=2), 2)
