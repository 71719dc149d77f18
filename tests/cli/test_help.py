"""The output of --help."""

import shlex

import pytest

from fastkm._cli.arguments import parse_command
from fastkm._cli.command_help import COMMAND_HELP


@pytest.mark.parametrize("command", COMMAND_HELP)
def test_help_shows_valid_examples(command, run_cli):
    result = run_cli(command, "--help")

    assert result.code == 0
    for example in COMMAND_HELP[command].examples:
        assert example in result.out
        parse_command(shlex.split(example)[1:])
