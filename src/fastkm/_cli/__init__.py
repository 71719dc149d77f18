"""The command line: its entry point, error reporting and exit codes."""

import io
import signal
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from .._utils.option_names import use_flag_names
from .._utils.text import format_value
from .arguments import parse_command
from .commands import run_command

# 128 plus the number of SIGINT, SIGPIPE and SIGTERM.
_EXIT_INTERRUPTED, _EXIT_BROKEN_PIPE, _EXIT_TERMINATED = 130, 141, 143
_EXTRAS = dict.fromkeys(["polars", "pyarrow", "bs4", "python_calamine", "xlsxwriter"], "tables")
_EXTRAS |= dict.fromkeys(["matplotlib", "jinja2"], "plot")


def main(argv: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with _exit_on_sigterm(), use_flag_names():
            run_command(parse_command(argv))
    except KeyboardInterrupt:
        return _EXIT_INTERRUPTED
    except BrokenPipeError:
        return _EXIT_BROKEN_PIPE
    except ModuleNotFoundError as error:
        extra = _EXTRAS.get((error.name or "").split(".")[0])
        if extra is None:
            raise
        return _report_error(
            f'{error.name} is not installed. Install it with: pip install "fastkm[{extra}]"'
        )
    except OSError as error:
        return _report_error(f"{error.filename}: {error.strerror}" if error.filename else error)
    except MemoryError:
        return _report_error(
            "there is not enough memory for this table. Select fewer columns with --columns, or "
            "stream a Parquet or .npy file with --memory-limit"
        )
    except ValueError as error:
        return _report_error(error)
    return 0


@contextmanager
def _exit_on_sigterm() -> Iterator[None]:
    """Raise SystemExit on SIGTERM, so that an unfinished output removes its temporary file."""
    is_main_thread = threading.current_thread() is threading.main_thread()
    if not is_main_thread or signal.getsignal(signal.SIGTERM) != signal.SIG_DFL:
        yield
        return
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(_EXIT_TERMINATED))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)


def _report_error(error: object) -> int:
    print(f"fastkm: error: {format_value(' '.join(str(error).splitlines()))}", file=sys.stderr)
    return 1
