"""`profile`: its statistics against pandas, its descriptions, its rules and its typical rows."""

import operator
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastkm
from fastkm._profiling import sample, statistics
from fastkm._utils.text import format_numbers, format_percent

OPERATORS = {">=": operator.ge, "<": operator.lt, "==": operator.eq, "!=": operator.ne}
NUMERIC = ["spend", "visits", "member"]


def make_customers(seed, n_rows=300, k=4):
    rng = np.random.default_rng(seed)
    labels = rng.permutation(np.arange(n_rows) % k)
    frame = pd.DataFrame(
        {
            "spend": rng.lognormal(labels, 0.5),
            "plan": np.array(["free", "basic", "pro"])[(labels + (rng.random(n_rows) < 0.2)) % 3],
            "visits": pd.array(rng.poisson(1 + labels % 2 * 5), "Int64"),
            "member": pd.array(rng.random(n_rows) < labels / k, "boolean"),
        }
    )
    return frame.mask(rng.random(frame.shape) < 0.1), labels


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas, pa.Table.from_pandas])
@pytest.mark.parametrize(("seed", "n_rows"), [(0, 300), (1, 9), (2, 41)])
def test_statistics_equal_those_of_pandas(convert, seed, n_rows):
    frame, labels = make_customers(seed, n_rows)
    numbers = frame[NUMERIC].astype(float)
    groups = numbers.groupby(labels)

    result = fastkm.profile(convert(frame), labels)

    assert list(result.columns) == NUMERIC
    assert_array_equal(result.counts, groups.count())
    assert_allclose(result.means, groups.mean())
    expected = ((groups.mean() - numbers.mean()) / numbers.std()).fillna(0)
    assert_allclose(result.deviations, expected, atol=1e-12)
    assert_allclose(result.quantiles, [groups.quantile(q) for q in statistics.QUANTILES])
    assert_allclose(result.overall_quantiles, numbers.quantile(statistics.QUANTILES))
    assert_allclose(result.shares, groups.sum() / numbers.sum())
    ranks = ((numbers.rank() - 0.5) / numbers.count()).groupby(labels).mean().fillna(0.5)
    assert_allclose(result.ranks, ranks, atol=0.02)
    assert result.is_binary.tolist() == [False, False, True]
    counts = pd.crosstab(labels, frame["plan"]).reindex(range(4), fill_value=0)
    assert {k: list(v) for k, v in result.categories["plan"].items()} == counts.to_dict("list")


def test_statistics_do_not_depend_on_threads_or_tasks(monkeypatch):
    X, labels = np.random.default_rng(0).normal(size=(5000, 7)), np.arange(5000) % 3
    expected = fastkm.profile(X, labels, n_threads=1)
    monkeypatch.setattr(statistics, "_VALUES_PER_TASK", 10_000)

    result = fastkm.profile(np.asfortranarray(X), labels, n_threads=2)

    for name in ("means", "deviations", "quantiles", "overall_quantiles", "ranks"):
        assert_array_equal(getattr(result, name), getattr(expected, name))


def test_deviations_are_accurate_at_a_large_offset_and_a_tiny_scale():
    X, labels = np.array([[0], [1], [2], [2], [3], [5]]), [0, 0, 0, 1, 1, 1]

    result = fastkm.profile(np.hstack([X, X + 2.0**52, X * 1e-200]), labels)

    assert_allclose(result.deviations, result.deviations[:, [0, 0, 0]])


def test_standardized_rows_give_the_original_integers():
    X = np.array([[0, 0], [0, 1], [3, 1], [7, 0], [7, 1], [11, 1]])
    labels = [0, 0, 0, 1, 1, 1]

    result = fastkm.profile(fastkm.standardize(X), labels)

    assert_array_equal(result.medians, [[0, 1], [7, 1]])
    assert result.is_binary.tolist() == [False, True]


def test_descriptions_are_distinct_on_a_skewed_column():
    X = pd.DataFrame({"spend": [10, 11, 12, 13, 1000, 1010, 1020, 1030, 90000]})

    result = fastkm.profile(X, [0] * 4 + [1] * 4 + [2])

    assert result.descriptions == ["low spend", "high spend", "very high spend"]
    assert result.outlier_clusters == [2]
    assert result.rules[1].text == "spend from 500 to under 50,000"


@pytest.mark.parametrize("k", [5, 12, 40])
def test_clusters_with_the_same_traits_get_their_medians(k):
    values = np.sort(np.random.default_rng(k).lognormal(0, 2, 10 * k))

    descriptions = fastkm.profile(values[:, np.newaxis], np.arange(10 * k) // 10).descriptions

    assert len(set(descriptions)) == k
    assert descriptions[0].startswith("low x0 (around ")


def test_a_description_names_a_level_and_a_rate():
    frame = pd.DataFrame({"plan": list("aaaabbbb"), "member": [True] * 3 + [False] * 5})

    assert fastkm.profile(frame, [0] * 4 + [1] * 4).descriptions == [
        "plan is a (100%), high member (75%)",
        "plan is b (100%), low member (0%)",
    ]


def test_a_small_cluster_in_the_middle_is_not_outliers():
    X = np.r_[np.zeros(100), [5, 5], np.full(100, 10)][:, np.newaxis]

    assert fastkm.profile(X, X[:, 0]).outlier_clusters == []


def apply_rule(rule, frame):
    is_selected = np.ones(len(frame), bool)
    for column, symbol, value in rule.conditions:
        is_true = OPERATORS[symbol](frame[column], value) & frame[column].notna()
        is_selected &= is_true.to_numpy(bool, na_value=False)
    return is_selected


@pytest.mark.parametrize("seed", range(4))
def test_precision_and_coverage_are_those_of_the_conditions(seed):
    frame, labels = make_customers(seed)

    for cluster, rule in enumerate(fastkm.profile(frame, labels).rules):
        is_selected, is_member = apply_rule(rule, frame), labels == cluster
        assert rule.precision == pytest.approx(is_member[is_selected].mean())
        assert rule.coverage == pytest.approx(is_selected[is_member].mean())
        assert min(rule.precision, rule.coverage) > 0.5
        assert 1 <= len({condition[0] for condition in rule.conditions}) <= 3


def test_rules_of_a_sample_estimate_those_of_all_rows(monkeypatch):
    monkeypatch.setattr(sample, "_MAX_ROWS", 3000)
    frame, labels = make_customers(0, 12_000)
    labels[frame["spend"] > 80] = 4  # A small cluster, which is oversampled.

    for cluster, rule in enumerate(fastkm.profile(frame, labels).rules):
        is_selected, is_member = apply_rule(rule, frame), labels == cluster
        assert rule.precision == pytest.approx(is_member[is_selected].mean(), abs=0.05)
        assert rule.coverage == pytest.approx(is_selected[is_member].mean(), abs=0.05)


def test_a_rule_recovers_a_box_with_round_thresholds():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.integers(100, size=(2000, 3)), columns=["age", "noise", "visits"])
    labels = frame["age"].between(30, 59) & (frame["visits"] >= 40)

    rule = fastkm.profile(frame, labels).rules[1]

    assert set(rule.conditions) == {("age", ">=", 30), ("age", "<", 60), ("visits", ">=", 40)}
    assert (rule.precision, rule.coverage) == (1, 1)


@pytest.mark.parametrize("values", [[1.0] * 4, [np.nan] * 4, [1, 2, np.nan, np.nan]])
@pytest.mark.parametrize("labels", [[0, 0, 0, 0], [0, 0, 1, 1], [0, 1, 2, 3]])
def test_degenerate_columns_have_a_complete_profile(values, labels):
    result = fastkm.profile(pd.DataFrame({"x": values, "text": [None] * 4}), labels)

    assert (
        len(result.descriptions) == len(result.rules) == len(result.typical_rows) == max(labels) + 1
    )
    assert "nan" not in " ".join([*result.descriptions, *map(str, result.rules)])


def test_typical_rows_are_nearest_to_the_medians_and_the_modes():
    frame = pd.DataFrame({"x": [1, 5, 5, 6, 90, 200, 210, 900], "plan": list("abaaaaaa")})

    typical_rows = fastkm.profile(frame, [0] * 5 + [1] * 3).typical_rows

    assert typical_rows == [[2, 3, 0], [6, 5, 7]]


def test_other_columns_are_summarized_but_do_not_describe():
    others = pd.DataFrame(
        {
            "revenue": [1.0] * 10 + [3.0] * 9 + [np.inf],
            "churned": [True] * 5 + [False] * 15,
            "gender": ["f", "m"] * 10,
            "email": [f"{index}@example.com" for index in range(20)],
            "joined": pd.date_range("2020", periods=20),
        }
    )
    labels = np.arange(20) // 10

    result = fastkm.profile(labels[:, np.newaxis] * 2, labels, other_columns=others)

    assert (result.other.columns, [*result.other.categories]) == (
        ("revenue", "churned"),
        ["gender"],
    )
    assert_allclose(result.other.means[:, 1], [0.5, 0])
    assert_allclose(result.other.shares[:, 0], [10 / 37, 27 / 37])
    assert result.descriptions == ["low x0", "high x0"]


def test_rare_levels_are_merged():
    levels = fastkm.profile(pd.DataFrame({"city": [*map(str, range(150))]}), [0] * 150).categories

    assert (len(levels["city"]), levels["city"]["(other)"].tolist()) == (101, [50])


@pytest.mark.parametrize("names", [["a", "c"], ["a", "b", "c"], {2: "c", 0: "a"}])
def test_names_are_matched_to_the_labels(names):
    result = fastkm.profile([[1], [5]], [2, 0], names=names)

    assert result.to_frame("median")["x0"].to_dict() == {"a": 5, "c": 1}


@pytest.mark.parametrize(
    ("X", "options", "message"),
    [
        ([[1], [2]], {"names": ["a"]}, "none for cluster 1"),
        ([[1], [2]], {"other_columns": [[1]]}, "other_columns has 1 rows, but X has 2"),
        ([[np.nan, 1], [1, np.inf]], {}, "infinity at row 1, column 1"),
    ],
)
def test_invalid_arguments_are_named(X, options, message):
    with pytest.raises(ValueError, match=message):
        fastkm.profile(X, [0, 1], **options)


def test_rules_do_not_change_with_the_input_and_a_pickle_has_no_rows():
    X = np.random.default_rng(0).normal(size=(3000, 2))
    labels = X[:, 0] > 0
    expected, result = fastkm.profile(X, labels).rules, fastkm.profile(X, labels)
    X[:] = 0

    stored = pickle.dumps(result)

    assert pickle.loads(stored).rules == expected
    assert len(stored) < X.nbytes / 10


@pytest.mark.skipif(np.lib.NumpyVersion(np.__version__) < "2.0.0", reason="pickled by NumPy 2")
def test_a_released_pickle_is_described_by_its_means():
    path = Path(__file__).parents[1] / "data" / "pickles-0.1.0" / "Profile.pickle"

    stored = pickle.loads(path.read_bytes())

    assert (stored.medians, stored.shares, stored.rules, stored.typical_rows) == (
        None,
        None,
        [],
        [],
    )
    assert len(set(stored.descriptions)) == len(stored.traits) == len(stored.to_frame()) == 3


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([40.71, 40.74, 34.05], ["40.71", "40.74", "34.05"]),
        ([1970, 1985.4, 25000], ["1970", "1985", "25,000"]),
        ([1e-7, 0.1 + 0.2, 0.3, -0.0, np.nan], ["1e-07", "0.3", "0.3", "0", "-"]),
    ],
)
def test_numbers_have_enough_digits_to_be_distinct(values, expected):
    assert format_numbers(values) == expected


@pytest.mark.parametrize("fraction", [1e-7, 0.0004, 0.004, 0.996, 0.9996, 1 - 1e-7])
def test_only_an_exact_fraction_is_0_or_100_percent(fraction):
    assert 0 < float(format_percent(fraction).removesuffix("%")) < 100


def test_a_polars_column_name_is_not_a_pattern():
    frame = pl.DataFrame({"^a$": ["x", "y"], "*": [1, 2], "^b$": [True, None], "c": [3, 4]})

    result = fastkm.profile(frame, [0, 1])

    assert (result.columns, [*result.categories]) == (("*", "^b$", "c"), ["^a$"])


def test_shares_allow_a_few_negative_values():
    frame = pd.DataFrame({"revenue": [-10, 15, 15, 40, 40], "balance": [-9, -8, 1, 9, 9]})

    result = fastkm.profile(frame, [0, 0, 0, 1, 1])

    assert_allclose(result.shares, [[0.2, np.nan], [0.8, np.nan]])


def test_a_rule_on_integers_has_an_integer_threshold():
    result = fastkm.profile(pd.DataFrame({"children": [0, 0, 1, 2, np.nan]}), [0, 0, 1, 1, 1])

    assert [rule.text for rule in result.rules] == ["children under 1", "children at least 1"]
