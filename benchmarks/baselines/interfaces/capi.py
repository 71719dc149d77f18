"""The Cython API, through the module in capi_calls.pyx."""

import shutil
import subprocess
import sys
from functools import cache, partial
from importlib.machinery import PathFinder
from importlib.util import module_from_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from ...support.workloads import LLOYD_ITERATIONS
from .cases import LARGE, TINY, Calls, Dataset, add_case
from .libraries import make_lloyd_calls, require_library
from .predictions import compare_predict


@cache
def compile_module() -> Any:
    require_library("Cython")
    with TemporaryDirectory() as directory:
        source = shutil.copy(Path(__file__).with_name("capi_calls.pyx"), directory)
        command = [sys.executable, "-m", "Cython.Build.Cythonize", "-i", source]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        spec = PathFinder.find_spec("capi_calls", [directory])
        module = module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


@add_case("Cython `fit`", TINY, LARGE)
def compare_fit(data: Dataset) -> Calls:
    fit = partial(compile_module().fit, data.X, data.centers, LLOYD_ITERATIONS)
    return make_lloyd_calls(lambda: data.X, data.centers)._replace(fastkm=fit)


@add_case("Cython `assign`", TINY, LARGE)
def compare_assign(data: Dataset) -> Calls:
    assign = partial(compile_module().assign, data.X, data.centers)
    return compare_predict(data)._replace(fastkm=assign)
