"""Glob patterns as input."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from samples import assert_same_fit

import fastkm
from fastkm._io.shards import find_files

NAMES = ["a/2.npy", "a/10.npy", "a/b/1.npy", "c[1]/3.npy", "k=1/4.npy", "x.npy"]


@pytest.fixture(autouse=True)
def _write_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for seed, name in enumerate([*NAMES, "_y.npy", ".z.npy", "a/_temporary/5.npy"]):
        Path("data", name).parent.mkdir(parents=True, exist_ok=True)
        np.save(Path("data", name), np.random.default_rng(seed).random((20, 2)))
    Path("data/README").write_text("text")


def find_names(*sources):
    return [path.relative_to("data").as_posix() for path in find_files(sources)]


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("data/*", NAMES),
        ("data/**", NAMES),
        ("**/*.npy", NAMES),
        ("data/**/**/*.npy", NAMES),
        ("data/*.npy", ["x.npy"]),
        ("data/a/*.npy", ["a/2.npy", "a/10.npy"]),
        ("d*/a/?.npy", ["a/2.npy"]),
        ("data/*/[34].npy", ["c[1]/3.npy", "k=1/4.npy"]),
        ("data/**/b/*", ["a/b/1.npy"]),
        ("data/k=*/", ["k=1/4.npy"]),
        ("data/_*.npy", ["_y.npy"]),
        ("data/*/_temporary", ["a/_temporary/5.npy"]),
        ("data/c[1]", ["c[1]/3.npy"]),
        ("data/c[1]/*.npy", ["c[1]/3.npy"]),
    ],
)
def test_pattern_selects_files_in_the_order_of_the_directory(pattern, expected):
    assert find_names(pattern) == expected


def test_existing_path_is_not_a_pattern():
    np.save("data/[x].npy", np.eye(2))

    assert find_names("data/[x].npy", "data/[wx].npy") == ["[x].npy", "x.npy"]


def test_symlinks_do_not_repeat_files():
    Path("data/a/b/cycle").symlink_to("..")
    Path("data/alias").symlink_to("a")
    Path("data/dangling.txt").symlink_to("absent")

    assert find_names("data/a*/**/*.npy") == NAMES[:3]
    assert find_names("data/alia?/2.npy") == ["alias/2.npy"]


@pytest.mark.parametrize("pattern", ["data/*.parquet", "absent/*.npy", "data/READ*"])
def test_pattern_without_data_files_is_an_error(pattern, run_cli):
    with pytest.raises(ValueError, match=r"does not exist, and matches no \.npy or \.parquet"):
        fastkm.kmeans(["data/x.npy", pattern], 2)
    assert f"{pattern} does not exist" in run_cli("fit", pattern, "-k", 2).error


def test_fits_and_predictions_take_patterns(tmp_path):
    expected = fastkm.kmeans("data", 3, random_state=0)

    model = fastkm.KMeans(3, random_state=0).fit(tmp_path / "data" / "**" / "*.npy")

    assert_same_fit(fastkm.kmeans(["data/*/**/*.npy", "data/x.npy"], 3, random_state=0), expected)
    assert np.array_equal(model.labels_, expected.labels)
    assert np.array_equal(model.predict("data/a/*.npy"), expected.labels[:40])


def test_command_line_writes_the_partitions_below_a_pattern(run_cli):
    for key in ("x", "y"):
        Path(f"events/k={key}").mkdir(parents=True)
        pd.DataFrame({"a": [0.5, 9.5]}).to_parquet(f"events/k={key}/0.parquet")

    run_cli("fit", "events/*/*.parquet", "-k", 2, "--out", "out.parquet")

    assert pd.read_parquet("out.parquet").k.tolist() == ["x", "x", "y", "y"]
    assert "only fit and predict take" in run_cli("choose-k", "events/*/*.parquet").error


def test_no_output_replaces_or_joins_the_matches_of_a_pattern(run_cli):
    fit = ["fit", "data/a/?.npy", "-k", 2]
    Path("link.npy").hardlink_to("data/a/2.npy")

    assert "would overwrite the input" in run_cli(*fit, "--out", "link.npy").error
    for path in ("data/a/2.npy", "data/a/7.npy"):
        assert "part of the input pattern" in run_cli(*fit, "--out", path).error
        with pytest.raises(ValueError, match="part of the input pattern"):
            fastkm.KMeans(2, checkpoint=path).fit("data/a/?.npy")
    for path in ("data/a/labels.npy", "data/a/b/7.npy", "data/7.npy"):
        assert run_cli(*fit, "--out", path).code == 0
    assert find_names("data/a/?.npy") == ["a/2.npy"]
