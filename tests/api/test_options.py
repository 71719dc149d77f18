"""The public signatures, compared with the FitOptions record."""

import inspect
from dataclasses import MISSING, fields

import pytest

import fastkm
import fastkm.dask
from fastkm import _core
from fastkm._solvers.options import FitOptions

OPTION_NAMES = {field.name for field in fields(FitOptions)}
DEFAULTS = {
    field.name: field.default for field in fields(FitOptions) if field.default is not MISSING
}
ESTIMATORS = [
    pytest.param(fastkm.KMeans, id="KMeans"),
    pytest.param(fastkm.dask.KMeans, id="dask.KMeans"),
]


def get_defaults(function):
    return {name: p.default for name, p in inspect.signature(function).parameters.items()}


@pytest.mark.parametrize("function", [fastkm.kmeans, fastkm.k_means, *ESTIMATORS])
def test_signature_defaults_match_fit_options(function):
    defaults = get_defaults(function)
    names = defaults.keys() & DEFAULTS.keys()

    assert names >= {"init", "n_init", "max_iter", "tol"}
    assert {name: defaults[name] for name in names} == {name: DEFAULTS[name] for name in names}


def test_fit_options_defaults_match_core():
    expected = _core.FitOptions()
    names = DEFAULTS.keys() & set(dir(expected))

    options = FitOptions(2).to_core(seed=0, is_float32=False)

    assert names >= {"init", "n_init", "max_iter", "tol", "refine", "algorithm", "metric"}
    for name in names:
        assert getattr(options, name) == getattr(expected, name), name


def test_kmeans_parameters_are_data_and_fit_options():
    assert get_defaults(fastkm.kmeans).keys() == OPTION_NAMES | {"X", "sample_weight"}


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_estimator_has_every_option(estimator):
    assert estimator().get_params().keys() >= OPTION_NAMES


@pytest.mark.parametrize(
    "fit",
    [
        pytest.param(lambda X: fastkm.kmeans(X, 2), id="kmeans"),
        pytest.param(lambda X: fastkm.k_means(X, 2), id="k_means"),
        pytest.param(lambda X: fastkm.KMeans(2).fit(X), id="KMeans"),
    ],
)
def test_few_distinct_rows_warning_points_at_caller(fit):
    with pytest.warns(fastkm.FewDistinctRowsWarning) as warnings:
        fit([[1], [1]])

    assert [(w.filename, w.lineno) for w in warnings] == [(__file__, fit.__code__.co_firstlineno)]
