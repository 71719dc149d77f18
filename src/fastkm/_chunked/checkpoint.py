"""The file from which a streamed or Dask fit resumes. docs/scaling.md describes the format."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from .._data.conversion import as_dense_table
from .._data.table import Floats
from .._io.atomic import check_writable, open_atomic
from .checksums import compute_data_checksums
from .executor import ChunkExecutor

FORMAT = "fastkm-checkpoint"
VERSION = 1
_CHECKSUM_KEYS = ("checksum of the rows", "checksum of the weights")


class IterationState(NamedTuple):
    """Everything that the remaining iterations depend on, besides the data and the options."""

    centers: Floats
    n_iter: int = 0
    cost_decomposition: Sequence[float] | None = None  # Inertia, between-cluster cost, weight.


class Checkpoint:
    """A checkpoint file. Opening it raises a ValueError if it belongs to a different fit.

    `saved_state` is the state in an existing file, or None. In the file, the fit parameters have
    the key "job" and the cost decomposition has the key "spread".
    """

    def __init__(self, path: Path, executor: ChunkExecutor, parameters: dict[str, Any]) -> None:
        check_writable(path)
        self._path, schema = path, executor.schema
        shape, dtype = [executor.n_rows, schema.n_columns], np.dtype(schema.result_dtype).name
        self._parameters = parameters | {"shape": shape, "dtype": dtype}
        stored, self.saved_state = self._read() if path.exists() else ({}, None)
        # Version 0.1.0 stores null for every random_state that is not an integer.
        if stored.get("random_state", 0) is None and isinstance(parameters["random_state"], str):
            stored["random_state"] = parameters["random_state"]
        # refine affects only the initial centers, so the default resumes a fit of any value.
        if stored and parameters["refine"] == "auto":
            stored["refine"] = "auto"
        # The checksums take a pass over the rows, so compare the other parameters first.
        self._check_parameters(stored, ignored=_CHECKSUM_KEYS)
        self._parameters |= zip(_CHECKSUM_KEYS, compute_data_checksums(executor), strict=True)
        self._check_parameters(stored, ignored=())

    def write(self, state: IterationState) -> None:
        header = {"format": FORMAT, "version": VERSION, "job": self._parameters}
        header |= {"n_iter": state.n_iter, "spread": state.cost_decomposition}
        with open_atomic(self._path) as file:
            np.savez(file, header=json.dumps(header), centers=state.centers)

    def _read(self) -> tuple[dict[str, Any], IterationState | None]:
        with self._path.open("rb") as file:
            try:
                arrays = np.lib.npyio.NpzFile(file)
                header = json.loads(str(arrays["header"]))
                if (header["format"], header["version"]) != (FORMAT, VERSION):
                    raise ValueError(f"format version is {header['version']}, expected {VERSION}")
                state = IterationState(arrays["centers"], header["n_iter"], header["spread"])
                _check_state(state, header["job"])
                return header["job"], state
            except Exception as error:  # The zip, .npy and JSON parsers raise many types.
                message = f"{self._path} is corrupt, or is not a checkpoint: {error}"
                raise ValueError(message) from None

    def _check_parameters(self, stored: dict[str, Any], ignored: Sequence[str]) -> None:
        for name in self._parameters | stored if stored else ():
            expected, actual = self._parameters.get(name, "default"), stored.get(name, "default")
            if actual != expected and name not in ignored:
                raise ValueError(
                    f"{self._path} is the checkpoint of another fit: its {name} is {actual!r}, "
                    f"expected {expected!r}. Delete the file to start a new fit"
                )


def _check_state(state: IterationState, parameters: dict[str, Any]) -> None:
    centers, n_iter, costs = state
    shape = (parameters["n_clusters"], parameters["shape"][1])
    if centers.shape != shape or centers.dtype.kind != "f":
        raise ValueError(f"centers is {centers.dtype} {centers.shape}, expected floats {shape}")
    as_dense_table(centers, "centers").check_values()
    if type(n_iter) is not int or not 0 <= n_iter <= parameters["max_iter"]:
        raise ValueError(f"n_iter is {n_iter!r}, expected an integer from 0 to max_iter")
    if costs is not None and [type(value) for value in costs] != [float] * 3:
        raise ValueError(f"spread is {costs!r}, expected null or three floats")
