"""kmeans_batch. Its oracle is a loop of single fits."""

import os
import pickle
import signal
import threading
import tracemalloc
from dataclasses import fields

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from processes import linux_only
from scipy import sparse

import fastkm

OPTIONS = [
    {},
    {"refine": False, "init": "random", "n_init": 3},
    {"refine": True},
    {"metric": "cosine"},
    {"metric": "manhattan"},
    {"algorithm": "hartigan"},
    {"algorithm": "hierarchical"},
    {"max_samples_per_cluster": 5},
    {"compute_labels": False},
    {"init": np.eye(3, 4), "max_iter": 2},
    {"nan_policy": "omit", "metric": "cosine"},
]


def make_stack(n_fits=5, n_rows=40, n_columns=4):
    return np.random.default_rng(0).normal(size=(n_fits, n_rows, n_columns))


def assert_equals_single_fits(batch, tables, n_clusters, weights=None, **options):
    assert len(batch) == len(tables)
    for index, (actual, table) in enumerate(zip(batch, tables, strict=True)):
        sample_weight = None if weights is None else weights[index]
        expected = fastkm.kmeans(table, n_clusters, sample_weight=sample_weight, **options)
        for field in fields(expected):
            values = getattr(actual, field.name), getattr(expected, field.name)
            assert type(values[0]) is type(values[1]), field.name
            assert_array_equal(*values, err_msg=field.name, strict=True)
        assert_array_equal(batch.centers[index], expected.centers)


@pytest.mark.parametrize("options", OPTIONS, ids=lambda options: ",".join(options))
@pytest.mark.parametrize("is_weighted", [False, True])
def test_every_input_form_equals_single_fits(options, is_weighted):
    X, options = make_stack(), options | {"random_state": 7}
    weights = np.random.default_rng(1).integers(4, size=X.shape[:2]) / 3 if is_weighted else None
    interleaved = X.transpose(1, 0, 2).reshape(-1, 4)
    groups, row_weights = np.arange(200) % 5, weights.T.ravel() if is_weighted else None

    for batch in [
        fastkm.kmeans_batch(X, 3, sample_weight=weights, **options),
        fastkm.kmeans_batch(list(X), 3, sample_weight=weights, **options),
        fastkm.kmeans_batch(interleaved, 3, groups, sample_weight=row_weights, **options),
    ]:
        assert_equals_single_fits(batch, X, 3, weights, **options)


@pytest.mark.parametrize(
    "convert",
    [
        np.float32,
        np.float16,
        np.asfortranarray,
        np.ma.array,
        lambda X: (10 * X).astype(">i2"),
        lambda X: X[::-1, ::2, ::-1],
        lambda X: np.broadcast_to(X[0], X.shape),
        lambda X: X.reshape(40, 5, 4).transpose(1, 0, 2),
        lambda X: X.tolist(),
        lambda X: [X[0], np.float32(X[1, :9]), sparse.csr_array(X[2]), X[3, :3]],
        lambda X: [pd.DataFrame(rows, columns=[*"abcd"]) for rows in X],
    ],
)
def test_any_dtype_and_layout_equals_single_fits(convert):
    X = convert(make_stack())

    assert_equals_single_fits(fastkm.kmeans_batch(X, 3, random_state=0), X, 3, random_state=0)


def test_strided_view_is_not_copied():
    X = np.random.default_rng(0).random((500, 40, 16)).transpose(1, 0, 2)

    tracemalloc.start()
    fastkm.kmeans_batch(X, 2, compute_labels=False, random_state=0)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()

    assert peak_bytes < X.nbytes / 10


def test_unequal_fits_do_not_depend_on_threads_or_instruction_set(each_isa):
    rng = np.random.default_rng(0)
    tables = [rng.normal(size=(n_rows, 6)) for n_rows in (100, 20_000, 30, 500)]

    for index, _ in enumerate(each_isa):
        batch = fastkm.kmeans_batch(tables, 30, random_state=0, n_threads=2 + index)

        assert_equals_single_fits(batch, tables, 30, random_state=0, n_threads=1)


@pytest.mark.parametrize(
    "labels",
    [
        [7, -1, 10**12],
        ["b", "a", "c"],
        [("a", 2), ("a", 1), ("b", 1)],
        [1, "1", (1,)],
        list(pd.date_range("2024-01-01", periods=3)),
    ],
)
@pytest.mark.parametrize("container", [list, pd.Series])
def test_results_are_found_by_group_and_labels_follow_the_table(labels, container):
    X, codes = make_stack()[0], np.random.default_rng(0).integers(3, size=40)

    batch = fastkm.kmeans_batch(X, 2, container([labels[code] for code in codes]), random_state=0)

    for code, label in enumerate(labels):
        expected = fastkm.kmeans(X[codes == code], 2, random_state=0)
        assert_array_equal(batch.get_result(label).centers, expected.centers)
        assert_array_equal(batch.labels[codes == code], expected.labels)


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_groups_can_name_a_column(library):
    make_frame = pytest.importorskip(library).DataFrame
    frame = make_frame({"x": [1.0, 10, 3, 20], "shop": [*"abab"], "y": [0, 1, 0, 1]})

    batch = fastkm.kmeans_batch(frame, 1, groups="shop")

    assert batch.groups == ["a", "b"]
    assert batch.centers.tolist() == [[[2, 0]], [[15, 1]]]
    assert batch[0].columns == ("x", "y")


def test_sparse_table_with_groups_equals_single_fits():
    X = sparse.csr_array(make_stack()[0].clip(0))

    batch = fastkm.kmeans_batch(X, 3, np.arange(40) % 2, random_state=0)

    assert_equals_single_fits(batch, [X[0::2], X[1::2]], 3, random_state=0)


def test_standardized_arrays_keep_their_scaling():
    X = 100 + make_stack(2) * [[[1]], [[9]]]

    batch = fastkm.kmeans_batch([fastkm.standardize(rows) for rows in X], 3, random_state=0)

    assert_array_equal([batch[i].predict(X[i]) for i in range(2)], batch.labels)


def test_each_fit_can_have_its_own_initial_centers():
    X = make_stack()

    batch = fastkm.kmeans_batch(X, 3, init=X[:, :3], sample_weight=np.arange(40))

    for rows, result in zip(X, batch, strict=True):
        expected = fastkm.kmeans(rows, 3, init=rows[:3], sample_weight=np.arange(40))
        assert_array_equal(result.centers, expected.centers)


def test_failed_groups_do_not_affect_the_others():
    X, weights = make_stack()[0], np.ones(40)
    groups = np.repeat(["valid", "small", "nan", "weightless"], [18, 2, 10, 10])
    X[23, 1], weights[30:] = np.nan, 0

    with pytest.warns(fastkm.FailedFitWarning, match="3 of 4 fits failed.*'nan'"):
        batch = fastkm.kmeans_batch(X, 3, groups, sample_weight=weights, random_state=0)

    expected = fastkm.kmeans(X[:18], 3, sample_weight=weights[:18], random_state=0)
    assert_array_equal(batch.get_result("valid").centers, expected.centers)
    assert [result is None for result in batch] == [True, True, False, True]
    assert np.isnan(batch.centers[[0, 1, 3]]).all()
    assert (batch.labels[18:] == -1).all()
    assert "group 'nan' contains NaN (a missing value) at row 3, column 1" in batch.errors["nan"]
    assert "n_samples=2" in batch.errors["small"]
    assert "all zero" in batch.errors["weightless"]


def test_size_limits_apply_to_each_group_and_fail_only_where_infeasible():
    X, groups = make_stack()[0], np.repeat(["feasible", "small", "large"], [12, 6, 22])
    limits = {"size_min": 4, "size_max": 5, "random_state": 0}

    with pytest.warns(fastkm.FailedFitWarning, match="2 of 3 fits failed"):
        batch = fastkm.kmeans_batch(X, 3, groups, **limits)

    assert_array_equal(batch.labels[:12], fastkm.kmeans(X[:12], 3, **limits).labels)
    assert "3 * 4 = 12 rows" in batch.errors["small"]
    assert "3 * 5 = 15 rows" in batch.errors["large"]


def test_optimal_fits_equal_single_fits():
    X = make_stack()[:, :, :1]

    batch = fastkm.kmeans_batch(X, 4, algorithm="optimal")

    for table, centers in zip(X, batch.centers, strict=True):
        assert_array_equal(centers, fastkm.kmeans(table, 4, algorithm="optimal").centers)
    with pytest.raises(ValueError, match="omit max_samples_per_cluster"):
        fastkm.kmeans_batch(X, 4, algorithm="optimal", max_samples_per_cluster=2)


def test_error_in_a_multithreaded_fit_does_not_cancel_the_others():
    tables = [np.full((100_000, 8), np.inf), np.empty((0, 8)), make_stack(1, 40, 8)[0]]

    with pytest.warns(fastkm.FailedFitWarning):
        batch = fastkm.kmeans_batch(tables, 30, n_threads=2, random_state=0)

    assert list(batch.errors) == [0, 1]
    assert batch.errors[1] == "X[1] has no rows"
    assert batch[2].inertia == fastkm.kmeans(tables[2], 30, random_state=0).inertia


def test_missing_values_fail_only_a_fit_without_an_observed_column():
    X = make_stack(3)
    X[0, ::3, 1], X[1, :, 2], X[2, :, 3] = np.nan, np.nan, 0

    with pytest.warns(fastkm.FailedFitWarning, match="no observed value"):
        batch = fastkm.kmeans_batch(X, 3, nan_policy="omit", random_state=0)

    assert list(batch.errors) == [1]
    assert batch[1] is None
    assert (batch.labels[1] == -1).all()
    assert batch.inertia[0] == fastkm.kmeans(X[0], 3, nan_policy="omit", random_state=0).inertia


def test_empty_clusters_warn_once():
    X = make_stack()
    X[[1, 3]] = 1

    with pytest.warns(fastkm.FewDistinctRowsWarning, match="2 of 5 fits") as warnings:
        fastkm.kmeans_batch(X, 3, random_state=0)

    assert len(warnings) == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"X": np.eye(4)}, "without groups, X must be a 3-D array"),
        ({"X": []}, "X is empty"),
        ({"X": np.empty((0, 4, 4))}, "X is empty"),
        ({"X": "rows.npy"}, "requires X in memory"),
        ({"X": [np.eye(4), np.eye(5)]}, r"X\[1\] has 5 columns"),
        ({"X": np.full((2, 4, 4), np.nan)}, r"every fit failed.*X\[0\] contains NaN"),
        ({"X": np.eye(2), "groups": [0]}, "groups must have one value for each of 2 rows"),
        ({"X": np.eye(2), "groups": [0, None]}, "groups has a missing value at row 1"),
        ({"X": np.eye(2), "groups": [(0, 1), (0, np.nan)]}, "missing value at row 1"),
        ({"X": np.eye(2), "groups": "shop"}, "groups='shop' must name a column"),
        ({"X": pd.DataFrame({"shop": [1, 1, 1]}), "groups": "shop"}, "no column to cluster"),
        (
            {"X": [np.eye(3), *(pd.DataFrame(np.eye(3), columns=[*c]) for c in ("abc", "bac"))]},
            r"of X\[2\] should be 'a'",
        ),
        ({"groups": range(5)}, "with groups, X must be one 2-D table"),
        ({"n_clusters": 10**9}, "more clusters than rows in every fit"),
        ({"sample_weight": np.ones(5)}, r"sample_weight must have shape \(5, 40\)"),
        ({"X": [np.eye(4)], "sample_weight": [[1]]}, r"for X\[0\], sample_weight"),
        ({"init": np.ones((2, 3, 4))}, "init has centers for 2 fits"),
        ({"init": print}, "does not support a callable init"),
        ({"checkpoint": "fit.npz"}, "does not support checkpoint"),
        ({"algorithm": "hartigan", "metric": "cosine"}, "requires metric"),
    ],
)
def test_invalid_arguments_are_rejected(arguments, message):
    with pytest.raises(ValueError, match=message):
        fastkm.kmeans_batch(**{"X": make_stack(), "n_clusters": 3} | arguments)


@pytest.mark.parametrize(
    "groups", [[5, 2**63, 2**63 + 1], list(pd.DataFrame(np.eye(3)[::-1]).itertuples(index=False))]
)
def test_large_integers_and_named_tuples_are_distinct_groups(groups):
    assert fastkm.kmeans_batch(np.eye(3), 1, groups).groups == groups


@pytest.mark.parametrize("unit", ["D", "us", "ns"])
def test_get_result_matches_only_an_equal_time(unit):
    batch = fastkm.kmeans_batch(
        [[1], [2]], 1, np.array(["2020-01-01", "2020-01-02"], f"M8[{unit}]")
    )

    day = pd.Timestamp("2020-01-02")
    for group in ("2020-01-02", day, day.date(), day.to_pydatetime(), np.datetime64(day, "s")):
        assert batch.get_result(group).centers.item() == 2
    for group in (np.datetime64("2020-01-02T05"), day.replace(hour=5), "north", None):
        with pytest.raises(KeyError):
            batch.get_result(group)


@pytest.mark.filterwarnings("ignore::fastkm.FailedFitWarning")
def test_nan_in_the_training_sample_fails_only_its_fit():
    X = make_stack(11, 10)
    X[range(10), range(10), 0] = np.nan

    batch = fastkm.kmeans_batch(
        X, 2, max_samples_per_cluster=2, compute_labels=False, random_state=1
    )

    assert len(batch.errors) == 4
    assert batch[10] is not None


def test_unknown_option_is_rejected():
    with pytest.raises(TypeError, match="unexpected keyword argument 'seed'"):
        fastkm.kmeans_batch(make_stack(), 3, seed=0)


def test_batch_is_a_sequence_that_can_be_pickled():
    batch = pickle.loads(pickle.dumps(fastkm.kmeans_batch(make_stack(), 3)))

    assert [result.inertia for result in batch[1::2]] == batch.inertia[1::2].tolist()
    assert batch[-1].inertia == batch.get_result(4).inertia == batch.inertia[4]
    assert repr(batch) == "KMeansBatch of 5 fits with 3 clusters and 4 columns"
    with pytest.raises(IndexError):
        batch[5]
    with pytest.raises(KeyError):
        batch.get_result(5)
    with pytest.raises(TypeError, match="use get_result"):
        batch["a"]


@linux_only
@pytest.mark.parametrize("row_counts", [(900, 900, 900), (2000, 1)])
def test_sigint_interrupts_a_batch(row_counts):
    tables = [make_stack(1, n_rows)[0] for n_rows in row_counts]
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start()

    with pytest.raises(KeyboardInterrupt):
        fastkm.kmeans_batch(tables, 3, n_init=10**9, n_threads=2)
    signal.signal(signal.SIGINT, previous)
