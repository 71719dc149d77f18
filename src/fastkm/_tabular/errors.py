"""Translation of a file library's exceptions and panics to ValueError."""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def translate_errors(message_format: str) -> Iterator[None]:
    """Wrap calls to other libraries. `message_format` has a {} for the library's message."""
    try:
        with _STDERR_SUPPRESSION:
            yield
    except (KeyboardInterrupt, SystemExit, MemoryError, ImportError):
        raise
    except BaseException as error:  # A Rust panic is not a subclass of Exception.
        if isinstance(error, OSError) and error.errno is not None:
            raise  # An I/O error does not mean that the table is invalid.
        raise ValueError(message_format.format(error)) from None


class _StderrSuppression:
    """Rust prints a panic, with a backtrace, before Python can catch it.

    All threads share descriptor 2, so the first to enter redirects it, and the last restores it.
    """

    def __init__(self) -> None:
        self._lock, self._depth = threading.Lock(), 0
        self._saved_descriptor: int | None = None

    def __enter__(self) -> None:
        with self._lock:
            if self._depth == 0 and sys.__stderr__ is not None:  # Descriptor 2 may be any file.
                with open(os.devnull, "wb") as null_device:
                    self._saved_descriptor = os.dup(2)
                    os.dup2(null_device.fileno(), 2)
            self._depth += 1

    def __exit__(self, *error: object) -> None:
        with self._lock:
            self._depth -= 1
            if self._depth == 0 and self._saved_descriptor is not None:
                os.dup2(self._saved_descriptor, 2)
                os.close(self._saved_descriptor)
                self._saved_descriptor = None


_STDERR_SUPPRESSION = _StderrSuppression()
