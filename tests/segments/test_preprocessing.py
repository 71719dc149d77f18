"""Transforms, categories, weights and missing values, against their definitions."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.spatial.distance import cdist
from sklearn.datasets import load_wine

import fastkm
from fastkm._report import sample

RNG = np.random.default_rng(0)
NORMAL = RNG.normal(size=1000)
SKEWED = np.exp(1.5 * NORMAL)


def get_transforms(table, **options):
    encoding = fastkm.segment(table, 1, **options).model.encoding
    return encoding.transforms if encoding else {}


def compute_distances_to_mean(table, **options):
    return fastkm.segment(table, 1, **options).model.find_nearest_centers(table)[0][:, 0]


def test_auto_transforms_only_columns_whose_variance_comes_from_few_rows():
    kept = {
        "normal": NORMAL,
        "exponential": RNG.exponential(size=1000),
        "rare flag": (NORMAL > 2.5) * 1.0,
        "constant": np.full(1000, 0.1),
    }
    transformed = {
        "skewed": SKEWED,
        "tiny": SKEWED * 1e-9,
        "offset": SKEWED + 1e6,
        "negative": -SKEWED,
        "two tails": RNG.standard_cauchy(1000),
        "mostly zero": np.where(RNG.random(1000) < 0.7, 0, SKEWED),
        "one error": np.r_[NORMAL[1:] + 40, 9999],
    }

    assert list(get_transforms(kept | transformed)) == list(transformed)
    assert get_transforms(transformed, standardize=False) == {}
    assert get_transforms(load_wine(as_frame=True).data) == {}


def test_auto_keeps_the_credit_card_table(load_reference):
    assert get_transforms(load_reference("credit_card")[0]) == {}


def test_auto_finds_an_extreme_row_outside_the_sample(monkeypatch):
    monkeypatch.setattr(sample, "_MAX_SAMPLE_ROWS", 100)

    assert list(get_transforms({"a": np.r_[NORMAL, 1e6], "b": np.r_[NORMAL, 4]})) == ["a"]


def test_auto_gives_the_same_distances_in_any_unit():
    distances = [compute_distances_to_mean(pd.DataFrame({"a": SKEWED * unit})) for unit in (1, 100)]

    assert_allclose(*distances, atol=1e-12)


@pytest.mark.parametrize(
    ("kind", "function"),
    [
        ("none", lambda x: x),
        ("log", lambda x: np.sign(x) * np.log1p(abs(x))),
        ("rank", stats.rankdata),
        ("yeo-johnson", lambda x: stats.yeojohnson(x)[0]),
    ],
)
def test_a_transform_matches_its_definition(kind, function):
    frame = pd.DataFrame({"a": (SKEWED - 0.5).round(1)})

    distances = compute_distances_to_mean(frame, transform=kind)

    assert_allclose(
        distances, abs(stats.zscore(function(frame["a"].to_numpy()), ddof=1)), atol=0.01
    )


@pytest.mark.parametrize("kind", ["log", "rank", "yeo-johnson"])
def test_centers_are_reported_in_the_original_units(kind):
    model = fastkm.segment({"a": [-3.5] * 3 + [700.5] * 2}, 2, transform=kind).model

    assert_allclose(model.original_centers, [[-3.5], [700.5]])


@pytest.mark.parametrize("standardize", [True, False])
def test_a_category_counts_as_one_numeric_column_times_its_weight(standardize):
    frame = pd.DataFrame({"a": 5 * NORMAL, "b": RNG.choice([*"aaaabbcd"], 1000), "c": NORMAL > 1})
    options = {"categorical": "auto", "column_weights": {"c": 0.5}, "standardize": standardize}

    variance = np.sum(compute_distances_to_mean(frame, **options) ** 2) / 999

    assert_allclose(variance, 2.5 * (1 if standardize else frame["a"].var()))


def test_rare_and_unseen_levels_share_one_indicator():
    levels = ["a"] * 300 + ["b"] * 200 + ["c", "d", "e"]
    model = fastkm.segment({"level": levels}, 3, categorical=["level"]).model

    labels = model.predict(pd.DataFrame({"level": ["a", " b ", "d", "new", None]}))

    assert model.features == ("level=a", "level=b", "level=(other)")
    assert labels.tolist() == [0, 1, 2, 2, -1]


def test_a_category_has_a_bounded_number_of_indicators():
    result = fastkm.segment({"zip": np.arange(1000) // 2}, 2, categorical=["zip"])

    assert len(result.model.features) == 51


def test_auto_selects_only_text_with_few_levels():
    rows = np.arange(400)
    table = {
        "amount": NORMAL[:400],
        "size": np.array(["S", "M", "None"])[rows % 3],
        "is_new": rows % 2 == 0,
        "currency": ["EUR"] * 400,
        "day": [f"2024-01-0{1 + row % 9}" for row in rows],
        "street": [f"street {row % 150}" for row in rows],
        "cluster_name": np.array(["a", "b"])[rows % 2],
    }

    result = fastkm.segment(table, 2, categorical="auto")

    assert result.columns == ("amount", "size", "is_new")
    assert result.model.categories["size"].levels == ("M", "None", "S")


def test_a_level_is_the_same_as_an_integer_a_float_and_text():
    model = fastkm.segment({"tier": [1, 1, 1, 7, 7]}, 2, categorical=["tier"]).model

    for values in ([7, 1], [7.0, 1.0], ["7.0", "1"]):
        assert model.predict(pd.DataFrame({"tier": values})).tolist() == [1, 0]


def test_composed_and_decomposed_accents_are_one_level():
    model = fastkm.segment(
        {"city": ["N\u00eemes", "Ni\u0302mes", "Lyon"]}, 2, categorical=["city"]
    ).model

    assert model.categories["city"].levels == ("Lyon", "N\u00eemes")


def test_a_row_with_missing_values_gets_the_nearest_center_over_its_other_columns():
    X = np.where(RNG.random((300, 3)) < 0.3, np.nan, RNG.normal(size=(300, 3)))
    result = fastkm.segment(pd.DataFrame(X, columns=[*"abc"]), 4)
    model = result.model

    scaled = (X - np.nanmean(X, axis=0)) / np.nanstd(X, axis=0, ddof=1)
    nearest = cdist(scaled, model.centers, lambda u, v: np.nansum((u - v) ** 2)).argmin(axis=1)

    expected = np.where(np.isnan(X).all(axis=1), -1, nearest)
    assert -1 in expected
    assert_array_equal(result.labels, expected)
    assert_array_equal(model.predict(X), expected)


@pytest.mark.parametrize(
    "options",
    [{"method": name} for name in ("hartigan", "kmedians", "spherical", "hierarchical", "ward")]
    + [{"metric": "chebyshev"}],
)
def test_every_method_labels_rows_with_missing_values(options):
    X = np.repeat([[9.0, 1, 9], [1, 9, 1]], [30, 20], axis=0) + RNG.normal(0, 0.1, (50, 3))
    X[[0, 40], [0, 1]] = np.nan

    result = fastkm.segment(X, 2, **options)

    assert result.labels.tolist() == result.model.predict(X).tolist() == [0] * 30 + [1] * 20
    assert result.silhouette > 0.8


def test_an_empty_column_is_rejected_by_name():
    with pytest.raises(ValueError, match="column 'b' is empty"):
        fastkm.segment({"a": [1.5, 2.5], "b": [np.nan] * 2}, 1, columns=["a", "b"])


@pytest.mark.parametrize("options", [{"categorical": "auto"}, {"columns": ["children"]}])
@pytest.mark.parametrize("last_level", ["3+", ">2", "3 or more"])
def test_a_scale_with_an_open_end_is_a_category(options, last_level, tmp_path):
    levels, path = ["0", "1", "2", last_level], tmp_path / "in.csv"
    pd.DataFrame({"age": NORMAL[:20], "children": levels * 5}).to_csv(path, index=False)

    result = fastkm.segment(path, 2, **options)

    assert result.model.categories["children"].levels == tuple(levels)
    assert fastkm.read_table(path)["children"].tolist() == levels * 5
