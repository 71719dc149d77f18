"""The solver registry: fits, errors and estimator tags agree with SOLVERS."""

import dask.array as da
import numpy as np
import oracles
import pytest
import scipy.sparse
from distributed import Client
from samples import make_clusters
from sklearn.utils import get_tags

import fastkm
import fastkm.dask
from fastkm._solvers.in_memory import fit_table
from fastkm._solvers.options import ALGORITHM_ALIASES
from fastkm._solvers.registry import SOLVERS, Solver

X, TRUE_LABELS = make_clusters(10 * np.eye(3), 20, 0.5)
ALGORITHMS = sorted({solver.algorithm for solver in SOLVERS.values()} | ALGORITHM_ALIASES.keys())
METRICS = sorted({metric for solver in SOLVERS.values() for metric in solver.metrics})
CONVERTERS = {
    "dense": np.asarray,
    "sparse": scipy.sparse.csr_array,
    "streamed": fastkm.scan,
    "Dask": lambda X: da.from_array(X, chunks=25),
}
COMBINATIONS = {
    (solver.algorithm, metric, input_kind)
    for solver in SOLVERS.values()
    for metric in solver.metrics
    for input_kind in solver.input_kinds
}


@pytest.fixture(scope="module")
def _dask_client():
    options = {"n_workers": 1, "threads_per_worker": 1, "dashboard_address": "127.0.0.1:0"}
    with Client(**options, silence_logs=50):
        yield


def resolve_alias(algorithm):
    return ALGORITHM_ALIASES.get(algorithm, algorithm)


def list_expected_terms(algorithm, metric, input_kind):
    """Return what the error must name: the rejected values and the supported alternatives."""
    metrics = {m for a, m, _ in COMBINATIONS if a == algorithm}
    if metric not in metrics:
        return [repr(name) for name in (algorithm, metric, *metrics)]
    input_kinds = {kind for a, m, kind in COMBINATIONS if (a, m) == (algorithm, metric)}
    alternatives = {name for a, m, kind in COMBINATIONS if kind == input_kind for name in (a, m)}
    return [input_kind, *input_kinds, *map(repr, (algorithm, metric, *alternatives))]


def test_converters_cover_every_input_kind():
    assert CONVERTERS.keys() == {input_kind for _, _, input_kind in COMBINATIONS}


@pytest.mark.usefixtures("_dask_client")
@pytest.mark.parametrize("input_kind", CONVERTERS)
@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_fit_supports_exactly_the_declared_combinations(algorithm, metric, input_kind):
    estimator = fastkm.dask.KMeans if input_kind == "Dask" else fastkm.KMeans
    data = X @ [[0], [1], [2]] if algorithm == "optimal" else X
    init = {"hierarchical": "k-means++", "optimal": "auto"}.get(algorithm, X[::20])
    model = estimator(3, init=init, algorithm=algorithm, metric=metric, random_state=0)
    rows, combination = CONVERTERS[input_kind](data), (resolve_alias(algorithm), metric, input_kind)

    if combination in COMBINATIONS:
        oracles.assert_same_partition(np.asarray(model.fit(rows).labels_), TRUE_LABELS)
    else:
        with pytest.raises(ValueError, match="requires") as error:
            model.fit(rows)
        for term in list_expected_terms(*combination):
            assert term in str(error.value)


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_sparse_tag_matches_registry(algorithm, metric):
    tags = get_tags(fastkm.KMeans(algorithm=algorithm, metric=metric))

    assert tags.input_tags.sparse == ((resolve_alias(algorithm), metric, "sparse") in COMBINATIONS)


@pytest.mark.parametrize("input_kind", ["streamed", "Dask"])
def test_solver_of_chunked_input_requires_nearest_labels(input_kind):
    Solver("lloyd", ("euclidean",), {"dense": fit_table}, labels_are_nearest=False)

    with pytest.raises(ValueError, match="labels_are_nearest=True"):
        Solver("lloyd", ("euclidean",), {input_kind: fit_table}, labels_are_nearest=False)
