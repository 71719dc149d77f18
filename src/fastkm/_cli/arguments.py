"""The argument parser: which options each command has, and their conversion to records."""

from argparse import ArgumentParser, RawDescriptionHelpFormatter
from collections.abc import Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any, NoReturn

from .. import _core
from .._io.column_selection import ColumnSelection, parse_categorical
from .._pipeline.options import ClusterOptions, RunOptions
from .._tabular.input_table import ReadOptions
from .._tabular.read import requires_streaming
from .._utils.text import format_value
from . import option_groups
from .command_help import COMMAND_HELP, PROGRAM_DESCRIPTION, PROGRAM_EPILOG
from .options import Command, OutputOptions, RenameCommand
from .validation import resolve_command

_STREAMING_COMMANDS = ("fit", "predict")
_STREAMING_OPTIONS = {"memory_limit", "scratch", "checkpoint"}
_LIST_HINT = "Separate the items of a list with commas, and put quotes around a value with spaces"


class _Parser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"fastkm: error: {format_value(message)} (see {self.prog} --help)\n")


def make_parser() -> ArgumentParser:
    parser = _Parser(
        prog="fastkm",
        description=PROGRAM_DESCRIPTION,
        epilog=PROGRAM_EPILOG,
        formatter_class=RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"fastkm {_core.VERSION}")
    subparsers = parser.add_subparsers(
        title="commands", dest="command", required=True, metavar="COMMAND"
    )
    for name, text in COMMAND_HELP.items():
        subparser = subparsers.add_parser(
            name,
            help=text.summary,
            usage=f"%(prog)s {text.usage}",
            description=text.description,
            epilog="\n  ".join(["examples:", *text.examples]),
            formatter_class=RawDescriptionHelpFormatter,
        )
        _add_command_arguments(subparser, name)
    return parser


def _add_command_arguments(parser: ArgumentParser, command: str) -> None:
    if command in ("predict", "rename"):
        model_help = "A model file that fit or choose-k saved with --model."
        parser.add_argument("model_path", type=Path, metavar="MODEL", help=model_help)
    if command == "rename":
        option_groups.add_rename_options(parser)
        return
    can_stream = command in _STREAMING_COMMANDS
    if command != "demo":
        option_groups.add_file_argument(parser, can_stream)
    if command != "predict":
        option_groups.add_clustering_options(parser, command)
        option_groups.add_column_options(parser)
    option_groups.add_output_options(parser, command)
    if command != "demo":
        option_groups.add_reading_options(parser)
    if can_stream:
        option_groups.add_streaming_options(parser, has_checkpoint=command == "fit")
    option_groups.add_general_options(parser, command)


def parse_command(argv: Sequence[str] | None) -> Command | RenameCommand:
    """Parse the arguments into records, whose fields supply the defaults. Exit if invalid."""
    parser = make_parser()
    parsed, unrecognized = parser.parse_known_args(argv)
    values = {key: value for key, value in vars(parsed).items() if value is not None}
    name, files = values["command"], values.get("files", [])
    parser.prog += f" {name}"  # Errors refer to the help of the command.
    if unrecognized:
        hint = "" if unrecognized[0].startswith("-") else f". {_LIST_HINT}"
        parser.error(f"unrecognized arguments: {' '.join(unrecognized)}{hint}")
    if name == "rename":
        return RenameCommand(values["model_path"], values["names"])
    categories = parse_categorical(values.get("categorical", ()))
    values |= {
        "categorical": categories.categorical,
        "infers_categories": categories.infers_categories,
    }
    values["verbose"] = False if values["quiet"] else None
    values["choose_k"] = name in ("choose-k", "demo")
    values["compare"] = values.get("compare") or name in ("compare", "demo")
    values["is_streamed"] = name in _STREAMING_COMMANDS and (
        requires_streaming(files) or not _STREAMING_OPTIONS.isdisjoint(values)
    )

    def make_record(record_type: Any) -> Any:
        names = values.keys() & {field.name for field in fields(record_type)}
        return record_type(**{name: values[name] for name in names})

    record_types = (ColumnSelection, ReadOptions, ClusterOptions, RunOptions, OutputOptions)
    command = Command(files, values.get("model_path"), *map(make_record, record_types))
    try:
        return resolve_command(command, set(values))
    except ValueError as error:
        parser.error(str(error))
