"""Tensors of any library as NumPy arrays, through the DLPack protocol and without a copy."""

import ctypes
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .bfloat16 import BFLOAT16

_HOST_DEVICE_TYPES = (1, 3, 11, 13)  # CPU, pinned CUDA, pinned ROCm and managed CUDA memory.
_UINT_CODE, _BFLOAT_CODE = 1, 4
_DLPACK_MAJOR_VERSION = 1


class _Tensor(ctypes.Structure):
    """The fields of DLTensor up to its dtype."""

    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device", ctypes.c_int32 * 2),
        ("ndim", ctypes.c_int32),
        ("type_code", ctypes.c_uint8),
        ("type_bits", ctypes.c_uint8),
    )


class _VersionedTensor(ctypes.Structure):
    """The fields of DLManagedTensorVersioned up to its tensor."""

    _fields_ = (
        ("version", ctypes.c_uint32 * 2),
        ("manager_context", ctypes.c_void_p),
        ("deleter", ctypes.c_void_p),
        ("flags", ctypes.c_uint64),
        ("tensor", _Tensor),
    )


_get_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_get_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class _Exporter:
    """Exports a tensor, with bfloat16 declared as uint16 so that NumPy can import it."""

    def __init__(self, tensor: Any) -> None:
        self._tensor, self.is_bfloat16 = tensor, False

    def __dlpack__(self, **options: Any) -> Any:
        capsule = self._tensor.__dlpack__(**options)
        name = _get_capsule_name(capsule)
        address = _get_capsule_pointer(capsule, name)
        if name == b"dltensor":
            header = _Tensor.from_address(address)
        elif name == b"dltensor_versioned":
            versioned = _VersionedTensor.from_address(address)
            if versioned.version[0] != _DLPACK_MAJOR_VERSION:
                return capsule  # Its layout is unknown.
            header = versioned.tensor
        else:
            return capsule
        if (header.type_code, header.type_bits) == (_BFLOAT_CODE, 16):
            header.type_code, self.is_bfloat16 = _UINT_CODE, True  # The header is this export's.
        return capsule


def view_tensor(tensor: Any, name: str) -> NDArray[Any]:
    """View an object that has `__dlpack__`. `name` is used in error messages."""
    if getattr(tensor, "requires_grad", False):
        tensor = tensor.detach()
    if hasattr(tensor, "__array__"):
        try:
            return np.asarray(tensor)
        except (TypeError, RuntimeError):  # For bfloat16, or for another device.
            pass
    try:
        get_device = getattr(tensor, "__dlpack_device__", None)
        if get_device is None or (device_type := get_device()[0]) in _HOST_DEVICE_TYPES:
            exporter: Any = _Exporter(tensor)
            array = np.from_dlpack(exporter)
            return array.view(BFLOAT16) if exporter.is_bfloat16 else array
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        raise ValueError(f"{name} must be a dense CPU tensor of real numbers: {error}") from None
    device = getattr(tensor, "device", f"DLPack type {int(device_type)}")
    raise ValueError(
        f"{name} is on the device {device}, but must be in CPU memory: "
        f"copy it first, for example with {name}.cpu()"
    )
