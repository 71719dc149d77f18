"""Sets non-default floating-point modes, as another library in the process could."""

import ctypes
import platform
import struct
from contextlib import contextmanager

import pytest

from fastkm import _core

# The control register's offset in Linux's fenv_t, and its bits for each mode.
_OFFSET, _BITS = {
    "x86_64": (28, {"flush_to_zero": 0x8040, "round_up": 0x4000, "round_to_zero": 0x6000}),
    "aarch64": (0, {"flush_to_zero": 1 << 24, "round_up": 1 << 22, "round_to_zero": 3 << 22}),
}.get(platform.machine() if platform.system() == "Linux" else "", (0, {}))

each_float_mode = pytest.mark.parametrize("mode", _BITS)


def _read_environment(library):
    environment = ctypes.create_string_buffer(64)
    library.fegetenv(environment)
    return environment


@contextmanager
def set_float_mode(mode):
    """Set `mode` inside the block, and assert that it is still set at the end."""
    library = ctypes.CDLL(_core.__file__)  # Its symbols include those of libm.
    original, changed = _read_environment(library), _read_environment(library)
    (register,) = struct.unpack_from("I", original, _OFFSET)
    struct.pack_into("I", changed, _OFFSET, register | _BITS[mode])
    library.fesetenv(changed)
    try:
        yield
        (register,) = struct.unpack_from("I", _read_environment(library), _OFFSET)
        assert register & _BITS[mode] == _BITS[mode]
    finally:
        library.fesetenv(original)
