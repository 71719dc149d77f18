"""The summary and the errors of the command line describe the table as the user knows it."""

import re

import numpy as np
import pandas as pd
import pytest

SPEND = np.r_[np.arange(12), np.arange(100, 112)] + 0.5


@pytest.fixture(autouse=True)
def input_file(run_cli):
    table = {"spend": SPEND, "region": [*"NESW"] * 6, "store": [*"abcdef"] * 4}
    pd.DataFrame(table).to_csv("in.csv", index=False)


def test_summary_accounts_for_every_level_of_a_category(run_cli):
    out = run_cli("fit", "in.csv", "-k", 2).out

    assert sorted(re.findall(r"(?m)^region: (\w)", out)) == [*"ENSW"]
    assert len(re.findall(r"(?m)^store: [a-f]", out)) == 3
    assert re.search(r"store: 3 other levels +50% +50% +50%", out)


def test_summary_does_not_count_zero_rows_as_missing(run_cli):
    rows = np.column_stack([SPEND, SPEND[::-1]])
    rows[:2] = 0
    np.save("in.npy", rows)

    out = " ".join(run_cli("fit", "in.npy", "-k", 2, "--metric", "cosine").out.split())

    assert "22 rows (2 rows of zeros left out)" in out
    assert "were left out because they are all zeros." in out


def test_predict_notes_that_the_scaling_is_the_models(run_cli):
    run_cli("fit", "in.csv", "-k", 2, "--model", "model.json")

    notes = run_cli("predict", "model.json", "in.csv", "--json").json["notes"]

    assert "The columns were standardized with the model's means and scales." in notes


def test_predict_explains_swapped_arguments(run_cli):
    assert "Pass the model before the table" in run_cli("predict", "in.csv", "model.json").error


def test_choose_k_errors_name_flags_and_no_python_parameter(run_cli):
    assert "--indices must be" in run_cli("choose-k", "in.csv", "--indices", "elbow").error
    assert "but the data has 24" in run_cli("choose-k", "in.csv", "-k", "30-31").error
