"""What a released version stored or computed is loaded and reproduced."""

import dataclasses
import json
import pickle
import shutil
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
import released
from numpy.testing import assert_allclose, assert_array_equal

import fastkm

DATA = Path(__file__).parent / "data"
SEEDED_RESULTS = json.loads((DATA / "seeded-results.json").read_text())
PICKLED_CLASSES = sorted(path.stem for path in (DATA / "pickles-0.1.0").iterdir())

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")


def load_pickle(name):
    if np.lib.NumpyVersion(np.__version__) < "2.0.0":
        pytest.skip("the arrays were pickled by NumPy 2")
    return pickle.loads((DATA / "pickles-0.1.0" / f"{name}.pickle").read_bytes())


def assert_same_state(actual, expected):
    """Compare attribute by attribute. Floats may differ by rounding, since indices use LAPACK."""
    assert type(actual) is type(expected)
    if isinstance(expected, dict):
        assert actual.keys() == expected.keys()
        for key in expected:
            assert_same_state(actual[key], expected[key])
    elif isinstance(expected, (list, tuple)):
        for pair in zip(actual, expected, strict=True):
            assert_same_state(*pair)
    elif isinstance(expected, np.random.Generator):
        assert actual.bit_generator.state == expected.bit_generator.state
    elif isinstance(expected, Warning):
        assert actual.args == expected.args
    elif dataclasses.is_dataclass(expected) or hasattr(expected, "get_params"):
        # An attribute that the release did not store must have a default on the class.
        assert_same_state(vars(actual), {name: vars(expected)[name] for name in vars(actual)})
        assert all(hasattr(actual, name) for name in vars(expected))
    elif np.asarray(expected).dtype.kind == "f":
        assert_allclose(actual, expected, rtol=1e-9)
    elif not isinstance(expected, str):  # Messages may be reworded.
        assert_array_equal(actual, expected)


@pytest.fixture(scope="module")
def public_objects():
    # choose_k has no refine parameter, and its stored fits are the best of ten restarts.
    with (
        patch.dict("fastkm._solvers.options._REFINE_MODES", auto=fastkm._core.Refine.none),
        patch("fastkm._solvers.sweep._TINY_TABLE_RUNS", "auto"),
    ):
        return pickle.loads(pickle.dumps(released.make_public_objects()))


def test_every_public_class_has_a_stored_pickle():
    classes = {name for name in fastkm.__all__ if isinstance(getattr(fastkm, name), type)}
    classes -= {"Stability", "KMeansBatch", "FailedFitWarning"}  # Newer than the stored pickles.

    holding_readers = {"Segmentation", "Stream", "StandardizedStream"}
    assert classes - set(PICKLED_CLASSES) == holding_readers | {"DriftWarning"}


@pytest.mark.parametrize("name", PICKLED_CLASSES)
def test_a_stored_pickle_equals_a_new_object(name, public_objects):
    stored = load_pickle(name)

    assert_same_state(stored, public_objects[name])
    assert repr(stored)


@pytest.mark.parametrize("name", ["KMeansResult", "KMeans", "MiniBatchKMeans", "Model"])
def test_a_stored_model_predicts(name, public_objects):
    frame = released.make_frame()

    assert_array_equal(load_pickle(name).predict(frame), public_objects[name].predict(frame))


def test_a_stored_minibatch_model_continues_its_fit():
    frame = released.make_frame()
    expected = fastkm.MiniBatchKMeans(3, random_state=0).partial_fit(frame[:20])

    assert_array_equal(
        load_pickle("MiniBatchKMeans").partial_fit(frame[20:]).cluster_centers_,
        expected.partial_fit(frame[20:]).cluster_centers_,
    )


@pytest.mark.parametrize(("name", "expected"), SEEDED_RESULTS["fits"].items())
def test_a_seeded_fit_is_bit_identical(name, expected):
    assert released.compute_digest(released.make_seeded_fits()[name]()) == expected


def test_sampled_indices_draw_the_same_rows():
    assert_same_state(released.compute_sampled_scores(), SEEDED_RESULTS["scores"])


def test_a_stored_command_line_checkpoint_resumes(run_cli, tmp_path, monkeypatch):
    arguments = released.write_checkpoint_input(tmp_path)
    shutil.copy(DATA / "checkpoint-v1-cli.npz", arguments[-1])
    scaled = fastkm.standardize(pd.read_parquet(arguments[1]))
    with np.load(arguments[-1]) as stored:
        expected = fastkm.kmeans(np.asarray(scaled), 7, init=stored["centers"])
    monkeypatch.delattr("fastkm._solvers.chunked._initialize_from_sample")

    assert run_cli(*arguments).json["inertia"] == pytest.approx(expected.inertia, rel=1e-12)
