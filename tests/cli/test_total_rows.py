"""A row is excluded as a total only if both its label and its arithmetic show one."""

import re

import numpy as np
import pandas as pd
import polars as pl
import pytest

from fastkm._data.table import DenseTable
from fastkm._io import stream
from fastkm._tabular.columns import find_label_columns, find_total_labels
from fastkm._tabular.total_rows import TotalRowDetector

SALES = np.random.default_rng(0).uniform(10, 900, (60, 3)).round(2)
SUM_LABELS = re.split(
    r";\s+",
    """Total; TOTAL:; Grand Total; grand_total; ** Totals **; Total (EUR); Total general;
    Total général; Totale complessivo; Total Geral; Gesamt; Gesamtergebnis; Summe; Eindtotaal;
    Razem; Итого; Общий итог; 合計; 总计; 합계; All; All regions; Sum of sales; North Total""",
)


def find_totals(rows):
    """Return the indices of the totals among rows that consist of a label and numbers."""
    labels = find_total_labels(pl.DataFrame({"name": [row[0] for row in rows]}), ["name"])
    table = DenseTable([np.array([row[1:] for row in rows], float)])
    return list(TotalRowDetector(len(rows), labels, int).find_total_rows(table, 0))


def make_rows(X):
    return [["shop", *values] for values in X]


@pytest.fixture(params=["csv", "parquet", "streamed"])
def fit(request, run_cli, monkeypatch):
    """A function that fits rows, and returns the result and the indices of the unlabeled rows."""
    monkeypatch.setattr(stream, "_MAX_CHUNK_BYTES", 70_000)

    def run(rows):
        frame = pd.DataFrame(rows, columns=["name", *"abcdef"[: len(rows[0]) - 1]])
        (frame.to_csv if request.param == "csv" else frame.to_parquet)("table", index=False)
        options = ["--out", "labels.npy", "--json"]
        options += ["--memory-limit", "100MB"] * (request.param == "streamed")
        result = run_cli("fit", "table", "-k", 2, "--model", "model", *options)
        if result.code != 0:
            return result, None
        labels = np.load("labels.npy")
        assert run_cli("predict", "model", "table", *options).code == 0
        assert np.load("labels.npy").tolist() == labels.tolist()
        return result, np.flatnonzero(labels < 0).tolist()

    return run


@pytest.mark.parametrize(
    "label",
    SUM_LABELS,
)
def test_a_labeled_sum_is_a_total(label):
    assert find_totals([*make_rows(SALES), [label, *SALES.sum(axis=0)]]) == [60]


@pytest.mark.parametrize("label", ["Average", "Mean", "Mittelwert", "Moyenne", "Total", "平均"])
@pytest.mark.parametrize("decimals", [0, 1, 2, 9])
def test_a_labeled_mean_is_a_total(label, decimals):
    assert find_totals([*make_rows(SALES), [label, *SALES.mean(axis=0).round(decimals)]]) == [60]


@pytest.mark.parametrize("label", ["", "shop", "Gesamtschule", "Totally new", "Summer", "Average"])
def test_a_sum_with_another_label_is_data(label):
    assert find_totals([*make_rows(SALES), [label, *SALES.sum(axis=0)]]) == []


@pytest.mark.parametrize(
    "values",
    [
        SALES.sum(axis=0).round(),
        SALES.sum(axis=0).round(-3),
        [SALES[:, 0].sum(), 0.25, 0.5],
        [SALES[:, 0].sum(), np.nan, np.nan],
    ],
    ids=["integers", "thousands", "ratios", "missing values"],
)
def test_a_total_may_be_rounded_or_partial(values):
    assert find_totals([*make_rows(SALES), ["Total", *values]]) == [60]


def test_a_total_may_mix_a_sum_and_a_rounded_mean(fit):
    X = np.random.default_rng(0).integers(1, 10, (64, 2))

    _, excluded = fit([*make_rows(X), ["Total general", X[:, 0].sum(), round(X[:, 1].mean())]])

    assert excluded == [64]


@pytest.mark.parametrize("X", [SALES, np.random.default_rng(0).integers(1, 6, (60, 3))])
@pytest.mark.parametrize("label", ["Subtotal", "Zwischensumme", "Group {} Total"])
def test_nested_subtotals_and_a_grand_total_are_totals(X, label):
    rows = []
    for index, region in enumerate(np.split(X, 3)):
        for city in np.split(region, [7, 8]):
            rows += [*make_rows(city), [label.format(len(rows)), *city.sum(axis=0)]]
        rows.append([f"Region {index} Total", *region.sum(axis=0)])
    rows += [["Grand Total", *X.sum(axis=0)], ["Average", *X.mean(axis=0).round(1)]]

    assert find_totals(rows) == [index for index, row in enumerate(rows) if row[0] != "shop"]


def test_subtotals_are_found_anywhere_in_a_long_table(fit):
    rows = []
    for part in np.split(np.random.default_rng(0).uniform(1, 9, (4500, 2)), 3):
        rows += [*make_rows(part), ["Subtotal", *part.sum(axis=0)]]

    assert fit(rows)[1] == [1500, 3001, 4502]


@pytest.mark.parametrize("n_columns", [1, 2, 3, 10])
@pytest.mark.parametrize("scale", [(0, 2), (1, 6), (0, 11)])
@pytest.mark.parametrize("label", ["Average", "Total", "All"])
def test_an_ordinary_label_does_not_match_by_chance(label, scale, n_columns):
    rng = np.random.default_rng(0)

    for _ in range(30):
        names = rng.choice(["Good", label, "Poor"], 50)
        answers = rng.integers(*scale, (50, n_columns))
        assert find_totals([[name, *row] for name, row in zip(names, answers, strict=True)]) == []


def test_a_survey_row_that_repeats_the_previous_row_is_data(fit):
    rng = np.random.default_rng(0)
    rows = [[rng.choice(["Good", "Average"]), *rng.integers(1, 6, 3)] for _ in range(300)]
    survey = [["Good", 4, 5, 3], ["Average", 4, 5, 1], *rows, ["Average", 3, 3, 3]]

    assert fit(survey)[1] == []


def test_an_unlabeled_last_row_is_data(fit):
    assert fit([*make_rows(SALES), [None, *SALES.sum(axis=0)]])[1] == []


def test_a_total_with_a_missing_value_is_counted_only_as_a_total(fit):
    rows = [
        ["shop", 1, None, 1],
        *make_rows(SALES),
        ["Total", SALES[:, 0].sum() + 1, SALES[:, 1].sum(), None],
    ]

    result, excluded = fit(rows)

    assert excluded == [61]
    assert (result.json["n_rows_partial"], result.json["n_rows_missing"]) == (1, 0)


def test_a_last_total_that_does_not_add_up_is_an_error(fit):
    result, _ = fit([*make_rows(SALES[:40]), ["Total", *SALES.sum(axis=0)]])

    assert "table: row 4" in result.error
    assert "is labeled 'Total', but its values are not the sums" in result.error


def test_a_last_total_that_is_an_ordinary_value_is_data(fit):
    names = ["Shell"] * 57 + ["Total"] * 3

    assert fit([[name, *row] for name, row in zip(names, SALES, strict=True)])[1] == []


def test_the_label_of_a_total_may_be_in_a_numeric_column(fit):
    rows = [[str(2000 + index % 9), *values] for index, values in enumerate(SALES)]

    result, excluded = fit([*rows, ["Total", *SALES.sum(axis=0)]])

    assert (result.json["columns"], excluded) == (["name", "a", "b", "c"], [60])


def test_prose_and_numbers_are_not_searched_for_labels():
    columns = {"id": ["1"], "body": ["total " * 50], "price": ["1.5"], "city": ["Leeds"]}

    assert find_label_columns(pl.DataFrame(columns), ()) == ["id", "city"]


@pytest.mark.parametrize("label", ["Total", "All years", "2020 Total", "Average"])
def test_a_label_in_a_first_column_of_numbers_marks_a_total(fit, label):
    rows = [[str(2020 + index % 4), *values] for index, values in enumerate(SALES)]
    summary = SALES.mean(axis=0) if label == "Average" else SALES.sum(axis=0)

    result, unlabeled_rows = fit([*rows, [label, *summary]])

    assert result.json["n_rows_totals"] == 1
    assert list(unlabeled_rows) == [len(rows)]


def test_other_text_in_a_first_column_of_numbers_is_rejected(fit):
    rows = [[str(index % 5), *values] for index, values in enumerate(SALES)]
    rows[7][0] = "Not at all"

    assert fit(rows)[0].code == 1
