import base64
import csv
import json
import os
import re
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from samples import make_clusters, make_customers

import fastkm
from fastkm._tabular import write

FRAME = make_customers()
FEATURES = ["Größe €", "visits", "change"]
SEGMENTS = np.repeat([0, 1, 2], [30, 20, 10])


@pytest.fixture(autouse=True)
def input_file(run_cli):
    FRAME.to_csv("in.csv", index=False)


def read_cells(path, delimiter=","):
    with open(path, newline="", encoding="utf-8-sig") as file:
        return list(csv.reader(file, delimiter=delimiter))


def test_choose_k_prints_the_summary_to_stdout_and_notes_to_stderr(run_cli):
    code, out, err = run_cli("choose-k", "in.csv")

    assert code == 0
    assert "60 rows, 3 columns, standardized" in out
    assert "identifiers: Sl_No, Customer Key" in out
    assert "text: city" in out
    assert "clusters is k = 3" in out
    assert re.search(r"size +30 +20 +10 +60", out)
    assert err == "The columns were standardized to mean 0 and standard deviation 1.\n"
    assert run_cli("choose-k", "in.csv", "--quiet") == (0, out, "")


@pytest.mark.parametrize(
    "command",
    [
        ["choose-k", "-k", "2-6"],
        ["fit", "-k", 3],
        ["compare"],
        ["fit", "-k", 3, "--method", "ward.D2"],
    ],
)
@pytest.mark.parametrize("seed", [0, 7])
def test_json_has_the_same_clusters_in_the_same_order_for_every_command(command, seed, run_cli):
    scaled = fastkm.standardize(FRAME[FEATURES])

    result = run_cli(*command, "in.csv", "--json", "--seed", seed).json

    assert (result["k"], result["sizes"], result["n_rows"]) == (3, [30, 20, 10], 60)
    assert result["columns"] == FEATURES
    assert result["silhouette"] == pytest.approx(fastkm.silhouette_score(scaled, SEGMENTS))
    assert result["inertia"] == pytest.approx(fastkm.kmeans(scaled, 3).inertia)
    assert_allclose(result["centers"], FRAME[FEATURES].groupby(SEGMENTS).mean())


def test_compare_ranks_and_cross_tabulates(run_cli):
    result = run_cli("compare", "in.csv", "--metric", "euclidean,manhattan", "--json").json

    assert len(result["comparison"]) == 18
    assert result["crosstab"]["counts"] == np.diag([30, 20, 10]).tolist()
    assert "Adjusted Rand index: 1.0000" in run_cli("compare", "in.csv").out


@pytest.mark.parametrize("k", [1, 60])
def test_the_extremes_of_k_have_no_silhouette(k, run_cli):
    assert (
        run_cli("fit", "in.csv", "-k", k, "--json", "--report", "r.html").json["silhouette"] is None
    )
    assert "No silhouette" in run_cli("fit", "in.csv", "-k", k).out


def test_the_demo_runs_the_whole_analysis(run_cli):
    code, out, _ = run_cli("demo", "--out", "wine.csv")

    assert code == 0
    assert all(phrase in out for phrase in ("clusters is k = 3", "high proline", "ward.D2"))
    assert len(read_cells("wine.csv")) == 179


def test_the_credit_card_table_needs_no_flags(load_reference, run_cli):
    out = run_cli("choose-k", Path(os.environ["FASTKM_REFERENCE"]) / "credit_card.csv").out

    assert all(
        phrase in out
        for phrase in ("Sl_No, Customer Key", "clusters is k = 3", "silhouette 0.5157")
    )
    assert re.search(r"size +386 +224 +50", out)


def test_out_keeps_every_row_and_cell_and_escapes_formulas(run_cli):
    rows = [
        ["zip", "=name", "a", "cluster"],
        ["007", "=1+1", "1,50", "x"],
        ["010", "@SUM(A1)", "-1,0", "-"],
        ["011", 'say "hi"; go', "", "+1 555"],
        ["012", "-2+3", "90,0", ""],
    ]
    with open("unusual.csv", "w", newline="") as file:
        csv.writer(file, delimiter=";").writerows(rows)

    for name in ("out.csv", "out.parquet", "out.npy"):
        assert run_cli("fit", "unusual.csv", "-k", 2, "--out", name).code == 0

    assert read_cells("out.csv", ";") == [
        ["zip", "'=name", "a", "cluster", "cluster_2"],
        ["007", "'=1+1", "1,50", "x", "0"],
        ["010", "'@SUM(A1)", "-1,0", "-", "0"],
        ["011", 'say "hi"; go', "", "+1 555", ""],
        ["012", "'-2+3", "90,0", "", "1"],
    ]
    written = pl.read_parquet("out.parquet").to_dict(as_series=False)
    assert written["zip"] == ["007", "010", "011", "012"]
    assert written["=name"] == [row[1] for row in rows[1:]]
    assert (written["a"], written["cluster_2"]) == ([1.5, -1, None, 90], [0, 0, None, 1])
    assert_array_equal(np.load("out.npy"), [0, 0, -1, 1])


def test_parquet_keeps_its_types_through_out(run_cli):
    frame = pl.DataFrame(FRAME.to_dict("list")).with_columns(
        pl.col("change").cast(pl.Float32),
        pl.col("city").cast(pl.Categorical),
        day=pl.date(2024, 1, 2),
        tags=pl.lit(["a"]),
        paid=True,
    )
    frame.write_parquet("in.parquet")

    assert run_cli("fit", "in.parquet", "-k", 3, "--out", "out.parquet").code == 0

    assert pl.read_parquet("out.parquet").equals(frame.with_columns(cluster=SEGMENTS))
    assert "use .parquet" in run_cli("fit", "in.parquet", "-k", 3, "--out", "out.csv").error


@pytest.mark.parametrize("dtype", ["f4", ">f8"])
def test_an_array_is_not_standardized_and_may_have_missing_values(dtype, run_cli):
    X = make_clusters([[0, 0], [9, 9]], [30, 20], 1, dtype)[0]
    X[4, 1] = np.nan
    np.save("in.npy", X)

    result = run_cli("fit", "in.npy", "-k", 2, "--json", "--out", "out.csv", "--model", "m").json

    assert (result["standardized"], result["sizes"]) == (False, [30, 20])
    assert [row[-1] for row in read_cells("out.csv")[4:7]] == ["0", "0", "0"]
    assert run_cli("predict", "m", "in.npy", "--json").json["sizes"] == [30, 20]
    assert run_cli("fit", "in.npy", "-k", 2, "--json", "--standardize").json["standardized"]


def test_predict_matches_columns_by_name(run_cli):
    run_cli("fit", "in.csv", "-k", 3, "--model", "model.json")
    FRAME.iloc[[55, 0], ::-1].assign(extra=1.5).to_csv("new.csv", index=False, sep=";")
    FRAME.drop(columns="visits").to_csv("short.csv", index=False)
    np.save("new.npy", FRAME[FEATURES].to_numpy())

    printed = run_cli("predict", "model.json", "new.csv").out

    assert [line.split(";")[-1] for line in printed.splitlines()] == ["cluster", "2", "0"]
    reported = run_cli("predict", "model.json", "new.csv", "--json", "--report", "r.HTM")
    assert reported.json["sizes"] == [1, 0, 1]
    assert run_cli("predict", "model.json", "new.npy", "--json").json["sizes"] == [30, 20, 10]
    assert_array_equal(fastkm.load("model.json").predict(FRAME), SEGMENTS)
    assert "no column 'visits'" in run_cli("predict", "model.json", "short.csv").error


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("fit missing.csv -k 3", "missing.csv: No such file"),
        ("fit missing.npy -k 3", "missing.npy: No such file"),
        ("choose-k .", "a directory, which only fit and predict read"),
        ("fit in.csv -k 61", "more clusters than rows"),
        ("fit in.csv -k 3 --out ./in.csv", "would overwrite the input"),
        ("fit in.csv -k 3 --model link.csv", "would overwrite the input"),
        ("fit in.csv -k 3 --out a.csv --model a.csv", "the same file"),
        ("fit in.csv -k 3 --out missing/a.csv", "directory does not exist"),
        ("fit in.csv -k 3 --model .", "not a regular file"),
        ("predict in.csv in.csv", "not a fastkm model"),
    ],
)
def test_invalid_input_gives_a_one_line_error_and_writes_nothing(arguments, message, run_cli):
    Path("link.csv").symlink_to("in.csv")
    before = Path("in.csv").read_bytes()

    result = run_cli(*arguments.split())

    assert message in result.error
    assert result.code == 1
    assert sorted(os.listdir()) == ["in.csv", "link.csv"]
    assert Path("in.csv").read_bytes() == before


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "required: COMMAND"),
        ("fit in.csv", "required: -k"),
        ("fit in.csv -k 0", "-k must be at least 1"),
        ("choose-k in.csv -k two", "expected a range"),
        ("choose-k in.csv -k 5-3", "expected a range"),
        ("choose-k in.csv -k 1-5", "-k must be at least 2"),
        ("compare in.csv -k 2-99999999999", "-k must be at most 2000"),
        ("choose-k in.csv --indices elbow", "indices must be"),
        ("fit in.csv -k 3 --method best", "method must be one of"),
        ("fit in.csv -k 3 --metric near", "metric must be one of"),
        ("fit in.csv -k 2-5", "use choose-k"),
        ("fit in.csv -k 3 --columns a b", "with commas"),
        ("fit in.csv -k 3 --output x.csv", "--output x.csv (see fastkm fit --help)"),
        ("fit in.csv -k 3 --metric cosine,l1", "--metric takes one name"),
        ("fit in.csv -k 3 --metric minkowski -p nan", "p must be"),
        ("fit in.csv -k 3 --threads 0", "--threads must be at least 1"),
        ("fit in.csv -k 3 --seed -1", "--seed must be at least 0"),
        ("fit in.csv -k 3 --decimal .,", "--decimal: invalid choice"),
        ("fit in.csv -k 3 --decimal=", "--decimal: invalid choice"),
        ("fit in.csv -k 3 --encoding base64", "unknown encoding"),
        ("fit in.csv -k 3 --header-row 0", "counted from 1"),
        ("fit in.csv -k 3 --header-row 2 --no-header", "not allowed with"),
        ("fit in.csv -k 3 --out a.docx", "--out must end in"),
        ("fit in.csv -k 3 --report a.pdf", "--report must end in '.html' or '.htm'"),
        ("demo --report a", "--report must end in"),
        ("fit . -k 3 --report a.html", "does not support streaming"),
        ("fit . -k 3 --method single", "cannot be streamed"),
    ],
)
def test_an_invalid_option_is_a_usage_error(arguments, message, run_cli):
    FRAME.to_parquet("in.parquet")

    result = run_cli(*arguments.split())

    assert message in result.error
    assert result.code == 2
    assert sorted(os.listdir()) == ["in.csv", "in.parquet"]


def test_control_characters_never_reach_the_terminal_or_the_report(run_cli):
    text = "a\x1b[2J\u202e"
    frame = FRAME.rename(columns={"visits": text, "city": f"{text}2"})
    frame.loc[0, text] = None
    frame.to_parquet(f"{text}.parquet")
    fit = ["fit", f"{text}.parquet", "-k", 3]

    results = [
        run_cli(*fit, "--model", text, "--report", "r.html"),
        run_cli(*fit, "--memory-limit", "100MB"),
        run_cli(*fit, "--json"),
        run_cli(*fit, "--out", text),
        run_cli(*fit, text, f"--{text}"),
        run_cli("predict", text, "in.csv"),
    ]

    assert [result.code for result in results] == [0, 0, 0, 2, 2, 1]
    outputs = [Path("r.html").read_text(), *(result.out + result.err for result in results)]
    assert not re.search("[\x1b\u202e]", "".join(outputs))


def test_an_interrupted_write_leaves_the_old_file(run_cli, monkeypatch):
    def interrupt_write(file, *_, **__):
        file.write(b"half a ro")
        raise KeyboardInterrupt

    Path("out.csv").write_text("old")
    monkeypatch.setattr(write, "write_csv", interrupt_write)

    assert run_cli("fit", "in.csv", "-k", 3, "--out", "out.csv").code == 130

    assert Path("out.csv").read_text() == "old"
    assert sorted(os.listdir()) == ["in.csv", "out.csv"]


def test_a_missing_extra_is_named(run_cli, monkeypatch):
    for name in ("html", "fragment"):
        monkeypatch.delitem(sys.modules, f"fastkm._report.{name}", raising=False)
    monkeypatch.setitem(sys.modules, "jinja2", None)

    assert "[plot]" in run_cli("fit", "in.csv", "-k", 3, "--report", "r.html").error


def test_the_module_reads_standard_input_and_imports_no_large_library():
    process = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "fastkm", "choose-k", "-", "--json"],
        input=Path("in.csv").read_bytes(),
        capture_output=True,
        check=True,
    )

    assert json.loads(process.stdout)["k"] == 3
    assert not re.search(rb"\| +(sklearn|matplotlib|pandas)\n", process.stderr)


def test_the_report_is_self_contained_and_keeps_text_as_text(run_cli):
    names = ["<script>alert(1)</script>", r'$\frac{a}$ & "b"', "年龄"]
    FRAME[FEATURES].set_axis(names, axis=1).to_csv("<b>.csv", index=False)

    assert (
        run_cli("choose-k", "<b>.csv", "--compare", "--indices", "all", "--report", "r.html").code
        == 0
    )

    page = Path("r.html").read_text()
    assert re.findall("<h[12]>(.*?)<", page) == [
        "3 clusters",
        "How the clusters differ",
        "Share of each total",
        "Plots of the clusters",
        "Typical rows",
        "How reliable the clusters are",
        "Comparison with other methods",
        "How the data was prepared",
    ]
    assert not re.search('<script|<b>|href=|src="(?!data:)', page)
    assert "&lt;script&gt;" in page
    figures = [
        ElementTree.fromstring(base64.b64decode(b)) for b in re.findall('base64,(.*?)"', page)
    ]
    assert len(figures) == 9
    assert set(names) <= set(figures[1].itertext())
    assert page.partition("<details>")[2].count("<svg") == page.count("<svg") == 30


def test_the_report_on_noise_has_a_warning_title(run_cli):
    pd.DataFrame(np.random.default_rng(0).normal(size=(300, 3))).to_csv("noise.csv")

    assert run_cli("choose-k", "noise.csv", "--report", "r.html").code == 0

    assert "<h1>No clear clusters</h1>" in Path("r.html").read_text()
