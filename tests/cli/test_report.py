"""What the summary, the JSON and the HTML report say about a clustering."""

import html
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from samples import make_clusters

import fastkm
from fastkm._report import analysis
from fastkm._report import html as html_report

X, TRUTH = make_clusters([[0, 0], [9, 0], [0, 9]], 30, 1)
RNG = np.random.default_rng(0)
TABLES = {
    "clear": X,
    "noise": RNG.uniform(size=(200, 1)),  # Its silhouette is above 0.5.
    "outliers": np.vstack([RNG.normal(size=(100, 2)), [[60, 60], [61, 60]]]),
}


@pytest.fixture
def render_page(run_cli, monkeypatch):
    """A function that runs a command with a report without plots, and returns the page too."""
    monkeypatch.setattr(html_report, "render_figures", lambda *_: {})

    def render(*arguments):
        result = run_cli(*arguments, "--report", "r.html")
        assert result.code == 0, result.err
        return result, Path("r.html").read_text("utf-8")

    return render


def extract_text(page):
    return " ".join(html.unescape(re.sub(r"(?s)<style>.*?</style>|<[^>]*>", " ", page)).split())


def write_table(rows):
    pd.DataFrame(rows).add_prefix("c").to_csv("in.csv", index=False)


@pytest.mark.parametrize(
    ("table", "command", "expected"),
    [
        ("clear", "choose-k", "The clusters are clearly separated"),
        ("clear", "fit -k 3", "Every cluster is stable"),
        ("noise", "choose-k", "No clear clusters"),
        ("outliers", "fit -k 2 --transform none", "only separate a few outliers"),
    ],
)
def test_every_output_has_the_same_verdict(table, command, expected, render_page):
    write_table(TABLES[table])

    summary, page = render_page(*command.split(), "in.csv")
    verdict = render_page(*command.split(), "in.csv", "--json")[0].json["verdict"]

    assert expected in verdict
    for text in (" ".join(summary.out.split()), extract_text(page)):
        assert text.count(verdict) == 1
        assert ("separated" in text) == (table == "clear")


def test_unstable_clusters_are_not_called_well_separated(render_page):
    write_table(make_clusters([[0, 0], [30, 0], [0, 30], [30, 30]], 30, 1)[0])

    result, page = render_page("fit", "in.csv", "-k", 3, "--json")

    assert result.json["silhouette"] > 0.5
    assert "not all of them are reliable" in result.json["verdict"]
    n_unstable = sum(cluster["stability"] < 0.75 for cluster in result.json["profile"])
    assert page.count('"flag">unstable<') == n_unstable > 0


def test_stability_follows_the_clusters_when_they_are_renumbered():
    rows = np.vstack([make_clusters([[0, 0], [2, 0]], 40, 1)[0], X[:25] * 0.01 + 50])
    result = fastkm.segment(rows, [3])
    stability, shown = result.vote.stability, result._result.analysis.stability

    assert len(set(stability.jaccard)) == 3
    assert shown.jaccard[result.labels].tolist() == stability.jaccard[stability.labels].tolist()


@pytest.fixture
def customers(run_cli):
    frame = pd.DataFrame({"latitude": 40.71 + 0.03 * (TRUTH > 0), "year": 1970 + 20 * (TRUTH == 1)})
    frame = frame.assign(churned=TRUTH == 2, revenue=10.0**TRUTH, plan=np.array([*"abb"])[TRUTH])
    frame.loc[:9, ["latitude", "year"]] = None
    frame.to_csv("in.csv", index=False)
    return frame


FIT = ("fit", "in.csv", "-k", 3, "--columns", "latitude,year")


def test_the_report_has_exclusions_first_and_readable_numbers(customers, render_page):
    text = extract_text(render_page(*FIT)[1])

    assert text.index("11% of the rows (10) were left out") < text.index("Cluster 0")
    assert re.search("latitude 40.74 40.74 40.71 40.74 .*year 1990 1970 1970 1970", text)
    assert "churned 0% 100% 0% 38%" in text
    assert "revenue 9% 90% 0.6% 100%" in text


def test_json_describes_other_columns_and_indexes_the_input_rows(customers, run_cli):
    clusters = run_cli(*FIT, "--json", "--out", "out.csv").json["profile"]

    labels = pd.read_csv("out.csv")["cluster"]
    for cluster, fields in enumerate(clusters):
        members, others = customers[labels == cluster], fields["other_columns"]
        assert labels[fields["typical_rows"]].tolist() == [cluster] * 3
        assert fields["columns"]["year"]["median"] == members["year"].median()
        assert others["churned"]["mean"] == members["churned"].mean()
        assert others["plan"]["levels"]["a"] == (members["plan"] == "a").sum()
        assert (fields["rule"]["precision"], fields["rule"]["coverage"]) == (1, 1)


def test_a_plain_fit_computes_only_what_it_prints(customers, run_cli, monkeypatch):
    monkeypatch.setattr(analysis, "_MAX_PRINTED_OTHER_VALUES", 100)
    monkeypatch.delattr(analysis, "read_other_columns")
    monkeypatch.delattr(analysis, "estimate_stability")
    monkeypatch.delattr("fastkm._profile.find_typical_rows")

    assert "its other columns here. See --report" in run_cli(*FIT).out


def test_silhouette_option_overrides_the_cluster_limit(run_cli, monkeypatch):
    write_table(X)
    arguments = ("fit", "in.csv", "-k", 3, "--json", "--out", "out.csv")
    expected = run_cli(*arguments).json["silhouette"]
    monkeypatch.setattr(analysis, "MAX_SILHOUETTE_CLUSTERS", 2)

    assert run_cli(*arguments).json["silhouette"] is None
    assert run_cli(*arguments, "--silhouette").json["silhouette"] == expected
    assert pd.read_csv("out.csv")["cluster_silhouette"].mean() == pytest.approx(expected)


def test_a_wide_table_is_summarized_by_its_distinctive_columns(run_cli):
    rows = np.hstack([RNG.normal(size=(90, 100)) * 0.01, X])
    result = fastkm.segment(rows, 3)

    assert len(result.profile.columns) == 102
    assert {"x100", "x101"} <= {*result._result.analysis.summary.columns}
    assert all(f": {text}\n" in str(result) for text in result.profile.descriptions)


def test_predict_reports_drift_and_the_saved_descriptions(render_page, run_cli):
    write_table(X + 20)
    fitted = run_cli("fit", "in.csv", "-k", 3, "--names", "a,b,<c>", "--model", "m", "--json").json
    write_table((X + 20) * [100, 1])

    result, page = render_page("predict", "m", "in.csv", "--json")

    text, cluster = extract_text(page), np.argmax(result.json["sizes"])
    assert text.index("rows have drifted") < text.index("c0 : 100% of the values are outside")
    assert fitted["profile"][cluster]["description"] in text
    assert "Rule:" not in text
    assert "<c>" not in page


def test_a_linkage_with_categories_and_missing_cells_has_every_plot(run_cli):
    frame = pd.DataFrame(X, columns=["a", "b"]).assign(plan=np.array([*"xyz"])[TRUTH])
    frame.mask(RNG.random(frame.shape) < 0.05).to_csv("in.csv", index=False)

    run_cli(
        "fit", "in.csv", "-k", 3, "--method", "ward", "--categorical", "auto", "--report", "r.html"
    )

    captions = " ".join(re.findall('<img [^>]* alt="(.*?)"', Path("r.html").read_text("utf-8")))
    assert all(word in captions for word in ("components", "loadings", "units", "dendrogram"))


def test_a_notebook_shows_a_fragment_with_escaped_text():
    table = {"<i>": [1, 2, 8, 9], "plan": ["<u>", "<u>", "b", "b"]}

    fragment = fastkm.segment(table, 2, names=["<s>", "b"])._repr_html_()

    assert not re.search("<(i|u|s|html|body|img)>", fragment)
    assert all(name in extract_text(fragment) for name in ("low <i>", "plan is <u>", "<s>"))
