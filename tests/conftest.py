"""Fixtures that all test directories share."""

import json
import os
from contextlib import ExitStack
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest

from fastkm import _core
from fastkm._cli import main
from fastkm._runtime.config import override_plan

pytest.register_assert_rewrite("oracles", "samples")


@pytest.fixture
def each_isa(monkeypatch):
    """An iterable that activates each instruction set in turn, so a test runs its oracle once."""

    class Isas:
        def __iter__(self):
            for isa in _core.ISAS:
                monkeypatch.setenv("FASTKM_ISA", isa)
                yield isa

    return Isas()


@pytest.fixture
def each_plan(each_isa):
    """An iterable that activates each instruction set, bound strategy and precision in turn."""
    strategy, precision = _core.BoundStrategy, _core.Precision
    pairs = [
        # Each metric clamps the precision, so these include float32_l1.
        *product(
            [strategy.hamerly, strategy.elkan, strategy.yinyang],
            [precision.int8, precision.int16, precision.float32_dot, precision.float32_l2],
        ),
        # test_lloyd.py also tests pair bounds in float32_l2.
        (strategy.pairs, precision.int8),
        (strategy.pairs, precision.int16),
        (strategy.sorted, precision.int16),  # It shares the filters of elkan.
        # These two share their filters, which test_center_search.py tests at every precision.
        (strategy.scan, precision.int8),
        (strategy.tree, precision.int16),
        (strategy.tree, precision.float32_l2),
    ]
    plans = [None, *(_core.PlanOverride(*pair) for pair in pairs)]  # None is the automatic plan.

    class Plans:
        def __iter__(self):
            for isa in each_isa:
                for plan in plans:
                    with overrides:
                        overrides.enter_context(override_plan(plan))
                        yield isa, plan

    with ExitStack() as overrides:  # Ends the override if the test fails inside its loop.
        yield Plans()


@pytest.fixture
def run_cli(capfd, monkeypatch, tmp_path):
    """A function that runs the command line in an empty directory and returns a CommandResult."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        try:
            code = main([str(argument) for argument in arguments])
        except SystemExit as system_exit:
            code = system_exit.code
        return CommandResult(code, *capfd.readouterr())

    return run


class CommandResult(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def json(self):
        assert self.code == 0, self.err
        return json.loads(self.out)

    @property
    def error(self):
        """The error message. Asserts that the command failed and printed only that line."""
        assert self.code != 0
        assert self.out == ""
        assert self.err.startswith("fastkm: error: ")
        assert self.err.count("\n") == 1
        return self.err


@pytest.fixture(scope="session")
def load_reference():
    """A function that loads a table and R's results from the FASTKM_REFERENCE directory."""
    directory = os.environ.get("FASTKM_REFERENCE")
    if not directory:
        pytest.skip("FASTKM_REFERENCE is not set")

    def load(name):
        values = json.loads((Path(directory) / f"{name}.json").read_text())
        frame = pd.read_csv(Path(directory) / f"{name}.csv")[values["columns"]]
        X = (frame.to_numpy(np.float64) - values["center"]) / values["scale"]
        return frame, X, values

    return load
