"""Errors and notes use the terms of the interface that the user called."""

import pandas as pd
import pytest

import fastkm
from fastkm._runtime.prefetch import prefetch_items
from fastkm._utils.option_names import format_option, use_flag_names

FRAME = pd.DataFrame({"spend": [1.5, 2.5, 10.5, 11.5]})


@pytest.fixture(autouse=True)
def input_files(run_cli):
    FRAME.to_csv("in.csv", index=False)
    FRAME.to_parquet("in.parquet")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("in.csv -k 5", "-k must be at most 4, the number of rows to cluster, got 5"),
        ("in.parquet -k 5 --memory-limit 1GB", "-k must be at most 4"),
        ("in.parquet -k 2 --memory-limit 1MiB", "--memory-limit is 1 MiB"),
        ("in.parquet -k 2 --scratch absent", "--scratch must be a directory"),
    ],
)
def test_fit_errors_name_the_flag(run_cli, arguments, message):
    assert message in run_cli("fit", *arguments.split()).error


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("fit -k 2", "--method optimal clusters one numeric column, got 2 columns (spend, age)"),
        ("choose-k", "select one with --columns, or use --method kmeans"),
        ("fit -k 2 --columns plan", "got the category plan"),
        ("fit -k 2 --max-samples-per-cluster 2", "remove --max-samples-per-cluster"),
    ],
)
def test_errors_of_the_optimal_method_name_the_flag(run_cli, arguments, message):
    FRAME.assign(age=[30, 41, 25, 62], plan=[*"abab"]).to_csv("in.csv", index=False)
    command, *options = arguments.split()

    assert message in run_cli(command, "in.csv", *options, "--method", "optimal").error


def test_the_prefetch_thread_names_options_as_its_caller_does():
    with use_flag_names():
        assert [*prefetch_items(map(format_option, ["exclude"]), 2)] == ["--exclude"]


def test_rename_states_the_range_of_cluster_numbers(run_cli):
    run_cli("fit", "in.csv", "-k", 2, "--model", "model.json")

    assert "numbered from 0 to 1" in run_cli("rename", "model.json", "--set", "9=x").error


def test_sheet_is_reported_as_ignored_for_text(run_cli):
    result = run_cli("fit", "in.csv", "-k", 2, "--sheet", "Sales")

    assert "Ignored --sheet, because in.csv is not an Excel workbook." in result.err
    assert "Ignored `sheet`" in fastkm.read_table("in.csv", sheet="Sales").attrs["notes"][0]


@pytest.mark.parametrize("path", ["in.csv", "in.parquet"])
def test_a_column_of_dates_is_not_called_text(run_cli, path):
    frame = FRAME.assign(joined=pd.date_range("2024-01-01", periods=4), city=[*"abab"])
    frame.to_csv("in.csv", index=False)
    frame.to_parquet("in.parquet")

    notes = run_cli("fit", path, "-k", 2, "--json").json["notes"]

    assert {"Left out as dates: joined.", "Left out as text: city."} <= set(notes)


def test_a_printed_profile_names_its_statistic():
    text = repr(fastkm.profile(FRAME, [0, 0, 1, 1]))

    assert text.startswith("The size of each cluster, and the mean of each column:\n")
