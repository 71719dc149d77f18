"""Helpers for tests that run in a subprocess."""

import os
import subprocess
import sys
import textwrap

import pytest

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="uses /proc, fork or affinity")

# .ci/run sets these to save CPU time. Scripts run without them, to test spin-waiting threads.
_CI_VARIABLES = ("OMP_WAIT_POLICY", "OPENBLAS_NUM_THREADS")


def run_script(script, before="", **environment):
    """Run `script` and return its stdout. The code in `before` runs before fastkm is imported."""
    imports = f"{before}\nimport os, sys, numpy as np, fastkm\n"
    inherited = {name: value for name, value in os.environ.items() if name not in _CI_VARIABLES}
    process = subprocess.run(
        [sys.executable, "-c", imports + textwrap.dedent(script)],
        env=inherited | environment,
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert process.returncode == 0, process.stderr
    return process.stdout.strip()
