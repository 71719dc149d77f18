"""Checkpoints of streamed fits."""

import json
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from samples import assert_same_fit
from sklearn.base import clone

import fastkm
from fastkm._chunked.checkpoint import Checkpoint
from fastkm._solvers.options import FitOptions
from fastkm._solvers.registry import run_solver

X = np.arange(1200.0).reshape(-1, 2) ** 2 % 101
OPTIONS = {"n_clusters": 7, "init": X[:7]}


class FitInterruptedError(Exception):
    pass


@pytest.fixture
def make_checkpoint(monkeypatch, tmp_path):
    """A function that interrupts a fit after iteration `n_iter` and returns the checkpoint path."""

    def run(n_iter, rows, **options):
        def write_and_stop(self, state):
            write(self, state)
            if state.n_iter == n_iter:
                raise FitInterruptedError

        write, path = Checkpoint.write, tmp_path / "fit.ckpt"
        with monkeypatch.context() as patch, pytest.raises(FitInterruptedError):  # noqa: PT012
            patch.setattr(Checkpoint, "write", write_and_stop)
            fastkm.kmeans(fastkm.scan(rows), checkpoint=path, **options)
        return path

    return run


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("tol", [0, 1e-3])
def test_resume_from_any_iteration_matches_uninterrupted_fit(metric, dtype, tol, make_checkpoint):
    rows = np.random.default_rng(0).normal(size=(900, 3)).astype(dtype)
    options = {"n_clusters": 6, "init": rows[:6], "metric": metric, "tol": tol}
    expected = fastkm.kmeans(rows, **options)

    assert expected.n_iter > 5
    for n_iter in range(1, expected.n_iter - 1):
        path = make_checkpoint(n_iter, rows, **options)
        assert_same_fit(fastkm.kmeans(fastkm.scan(rows), checkpoint=path, **options), expected)
        assert not path.exists()


KILLED_FIT_SCRIPT = """
import os, sys, fastkm, numpy
from fastkm._chunked.checkpoint import Checkpoint
write = Checkpoint.write
def write_or_kill(self, state):
    if state.n_iter == 4:  # Die in the middle of this write.
        numpy.savez = lambda file, **_: (file.write(b"PK"), file.flush(), os.kill(os.getpid(), 9))
    write(self, state)
Checkpoint.write = write_or_kill
fastkm.kmeans(sys.argv[1], 12, random_state=5, tol=0, checkpoint=sys.argv[2])
"""


def test_killed_fit_resumes_with_different_memory_limit(tmp_path, monkeypatch):
    data, path = tmp_path / "x.npy", tmp_path / "fit.ckpt"
    np.save(data, np.random.default_rng(0).random((150_000, 3)))
    expected = fastkm.kmeans(data, 12, random_state=5, tol=0)

    assert subprocess.run([sys.executable, "-c", KILLED_FIT_SCRIPT, data, path]).returncode in (
        -9,
        9,
    )
    monkeypatch.delattr("fastkm._solvers.chunked._initialize_from_sample")
    rows = fastkm.scan(data, memory_limit="64MiB")

    assert_same_fit(fastkm.kmeans(rows, 12, random_state=5, tol=0, checkpoint=path), expected)


@pytest.mark.parametrize(
    ("rows", "changes", "name"),
    [
        (X[::-1], {}, "checksum of the rows"),
        (X[1:], {}, "shape"),
        (X.astype(np.float32), {}, "dtype"),
        (X, {"sample_weight": 2}, "checksum of the weights"),
        (X, {"n_clusters": 6, "init": X[:6]}, "n_clusters"),
        (X, {"init": X[1:8]}, "init"),
        (X, {"tol": 0}, "tol"),
        (X, {"random_state": 1}, "random_state"),
    ],
)
def test_checkpoint_of_different_fit_is_rejected_and_preserved(
    rows, changes, name, make_checkpoint
):
    path = make_checkpoint(2, X, **OPTIONS)
    before = path.read_bytes()

    with pytest.raises(ValueError, match=f"another fit: its {name} is"):
        fastkm.kmeans(fastkm.scan(rows), checkpoint=path, **OPTIONS | changes)
    assert path.read_bytes() == before


@pytest.mark.parametrize("make_rng", [np.random.RandomState, np.random.default_rng])
def test_checkpoint_resumes_only_with_same_generator_state(make_rng, make_checkpoint):
    path = make_checkpoint(1, X, **OPTIONS, random_state=make_rng(1))

    for other in (make_rng(2), None, 1):
        with pytest.raises(ValueError, match="another fit: its random_state is"):
            fastkm.kmeans(fastkm.scan(X), checkpoint=path, **OPTIONS, random_state=other)
    result = fastkm.kmeans(fastkm.scan(X), checkpoint=path, **OPTIONS, random_state=make_rng(1))

    assert_same_fit(result, fastkm.kmeans(X, **OPTIONS))


def test_corrupt_checkpoint_is_rejected_or_gives_same_result(make_checkpoint):
    path = make_checkpoint(2, X, **OPTIONS)
    original, expected = path.read_bytes(), fastkm.kmeans(X, **OPTIONS)

    for offset in range(0, len(original), 7):
        for content in (original[:offset], original[:offset] + b"\xf3" + original[offset + 1 :]):
            path.write_bytes(content)
            try:
                result = fastkm.kmeans(fastkm.scan(X), checkpoint=path, **OPTIONS)
            except ValueError as error:
                assert "corrupt" in str(error)  # noqa: PT017
            else:
                assert_same_fit(result, expected)


@pytest.mark.parametrize("random_state", [None, np.random.RandomState(1)])
def test_fit_resumes_from_version_1_checkpoint(random_state, tmp_path):
    path = shutil.copy(Path(__file__).parents[1] / "data" / "checkpoint-v1.npz", tmp_path)

    result = fastkm.kmeans(fastkm.scan(X), checkpoint=path, **OPTIONS, random_state=random_state)

    assert_same_fit(result, fastkm.kmeans(X, **OPTIONS))


def test_in_memory_fit_rejects_checkpoint(tmp_path):
    with pytest.raises(ValueError, match="for streamed fits"):
        fastkm.kmeans(X, 2, checkpoint=tmp_path / "fit.ckpt")
    with pytest.raises(ValueError, match="for streamed fits"):
        fastkm.KMeans(2, checkpoint=tmp_path / "fit.ckpt").fit(X)


def test_checkpoint_must_be_a_path():
    with pytest.raises(ValueError, match="checkpoint must be a path or None, got True"):
        fastkm.KMeans(2, checkpoint=True).fit(fastkm.scan(X))


def test_cloned_estimator_resumes_from_checkpoint(make_checkpoint, monkeypatch):
    rows = np.random.default_rng(0).random((30_000, 2))
    options = {"n_clusters": 7, "random_state": 1, "tol": 0, "max_iter": 4}
    expected = fastkm.kmeans(fastkm.scan(rows), **options)
    path = make_checkpoint(1, rows, **options)
    monkeypatch.delattr("fastkm._solvers.chunked._initialize_from_sample")

    model = clone(fastkm.KMeans(**options, checkpoint=path)).fit(fastkm.scan(rows))

    assert np.array_equal(model.cluster_centers_, expected.centers)
    assert not path.exists()


def read_header(path):
    with np.load(path) as arrays:
        return json.loads(str(arrays["header"]))


@dataclass(frozen=True, eq=False)
class ExtendedOptions(FitOptions):
    added_option: int = 0


def fit_with_added_option(path, value):
    """Call the solver directly, because `kmeans` would delete the checkpoint."""
    options = ExtendedOptions(**OPTIONS, checkpoint=path, added_option=value)
    return run_solver(fastkm.scan(X), options)


def test_checkpoint_omits_added_option_with_default_value(make_checkpoint):
    path = make_checkpoint(2, X, **OPTIONS)
    expected_parameters = read_header(path)["job"]

    result = fit_with_added_option(path, 0)

    assert_same_fit(result, fastkm.kmeans(X, **OPTIONS))
    assert read_header(path)["n_iter"] > 2
    assert read_header(path)["job"] == expected_parameters


def test_checkpoint_stores_added_option_with_other_value(tmp_path):
    path = tmp_path / "fit.ckpt"

    fit_with_added_option(path, 5)

    assert read_header(path)["job"]["added_option"] == 5
    for other_value in (0, 6):
        with pytest.raises(ValueError, match="its added_option is 5"):
            fit_with_added_option(path, other_value)


def test_checkpoint_with_unknown_parameter_is_rejected(tmp_path):
    path = tmp_path / "fit.ckpt"
    fit_with_added_option(path, 5)

    with pytest.raises(ValueError, match="another fit: its added_option is 5"):
        fastkm.kmeans(fastkm.scan(X), checkpoint=path, **OPTIONS)
