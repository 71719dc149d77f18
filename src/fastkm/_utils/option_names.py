"""The name of an option in a message: a flag on the command line, and a parameter in Python."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_is_command_line: ContextVar[bool] = ContextVar("is_command_line", default=False)


@contextmanager
def use_flag_names() -> Iterator[None]:
    """Make the errors and notes of this thread name command-line flags."""
    token = _is_command_line.set(True)
    try:
        yield
    finally:
        _is_command_line.reset(token)


def select_text(*, command_line: str, python: str) -> str:
    return command_line if _is_command_line.get() else python


def format_option(parameter: str, value: str | int | None = None) -> str:
    """Return "--decimal ," or "decimal=','", or only the name if `value` is None."""
    flag = ("-" if len(parameter) == 1 else "--") + parameter.replace("_", "-")
    if value is None:
        return select_text(command_line=flag, python=f"`{parameter}`")
    return select_text(command_line=f"{flag} {value}", python=f"{parameter}={value!r}")
