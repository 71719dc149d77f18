"""Delimited text: every data row is read once, with the right values, and written back."""

import csv
import errno
import io
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastkm._io.column_selection import ColumnSelection
from fastkm._tabular.added_columns import AddedColumns
from fastkm._tabular.input_table import ReadOptions
from fastkm._tabular.read import read_files
from fastkm._tabular.write import write_csv, write_parquet
from fastkm._utils.option_names import use_flag_names

X = np.random.default_rng(0).normal(50, 30, (12, 3)).round(2)
FRAME = pd.DataFrame(X, columns=["a", "b", "c"])


@pytest.fixture
def read(tmp_path):
    def run(content, columns=None, **options):
        path = tmp_path / "table"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_files([str(path)], ColumnSelection(columns), ReadOptions(**options))

    with use_flag_names():
        yield run


def get_values(table):
    """Return the features of every data row, with NaN throughout an excluded row."""
    (chunk,) = table.iter_chunks()
    mask = np.ones(chunk.rows.n_rows, bool) if chunk.mask is None else chunk.mask
    values = np.full((len(mask), len(table.columns)), np.nan)
    values[mask] = np.hstack(chunk.rows.column_blocks)
    return values


def get_cells(table, name):
    return next(table.iter_raw_chunks()).frame[name].to_list()


def format_array(**options):
    out = io.StringIO()
    np.savetxt(out, X, **options)
    return out.getvalue()


@pytest.mark.parametrize("name", ["Gesamtschule", "Total", "Totale", "Summe"])
def test_last_rows_with_numbers_are_never_a_footer(name, read):
    table = read(FRAME.assign(name=["Gymnasium"] * 2 + [name] * 10).set_index("name").to_csv())

    assert_array_equal(get_values(table), X)


@pytest.mark.parametrize("name", ["Mission: Impossible", "(unknown)", "Total", "Maria de la Cruz"])
def test_a_last_row_with_only_a_name_is_data(name, read):
    assert get_cells(read(f"name,a\nx,1\ny,5\n{name},\n"), "name") == ["x", "y", name]


def test_a_total_label_may_replace_the_first_feature(read):
    table = read("age,a,b\n30,1,2\n25,5,3\n41,4,9\nTotal,10,14\n")

    assert_array_equal(get_values(table)[:, 0], [30, 25, 41, np.nan])


@pytest.mark.parametrize("rows", [[0], [5], [11], [0, 1, 10, 11]])
@pytest.mark.parametrize("n_columns", [1, 3])
@pytest.mark.parametrize("header", [True, False])
@pytest.mark.parametrize("delimiter", [",", "\t", " "])
def test_a_row_of_missing_values_keeps_its_position(rows, n_columns, header, delimiter, read):
    frame = FRAME.iloc[:, :n_columns].copy()
    frame.iloc[rows] = np.nan

    table = read(frame.to_csv(index=False, header=header, sep=delimiter))

    assert_array_equal(get_values(table), frame)


@pytest.mark.parametrize(
    "content",
    [
        "\na,b\n\n1,2\n \n,\n\r\n5,3\n\n\n",
        "Title,\n,\na,b\n1,2\n,\n5,3\n,\n,\n",
        ",,\n,a,b\n,1,2\n,,\n,5,3\n,,\n",
        "a,b\n1,2\n,\n5,3\n,\nSource: our books,\n,\n",
        'a,b,c\n1,2,"x\n\ny"\n\n,,\n5,3,z\n\n',
        'a,b,c\n1,2,5" disk\n\n,,\n5,3,z\n\n',
    ],
)
def test_empty_lines_and_padding_are_not_rows(content, read):
    assert_array_equal(get_values(read(content)), [[1, 2], [np.nan, np.nan], [5, 3]])


@pytest.mark.parametrize("closing_row", [4, 5, 40])
@pytest.mark.parametrize("template", ["{name},{value}", "{value},{name}", "{value},{name},2"])
def test_two_stray_quotes_are_reported_with_their_lines(template, closing_row, read):
    names = ["item"] * 60
    names[3], names[closing_row] = '"Big', 'disk 5"'
    lines = [template.format(name=name, value=index % 7) for index, name in enumerate(names)]

    with pytest.raises(ValueError, match=f"quote in line 4 encloses .* line {closing_row + 1}"):
        read("\n".join(lines))


@pytest.mark.parametrize("index", [0, 1, 3])
@pytest.mark.parametrize("address", ["Ann\n1 High St, Flat 2, Leeds, West\nUK", "a,b,c,d\ne,f,g,h"])
def test_a_cell_may_have_lines_with_delimiters(index, address, read):
    frame = FRAME.copy()
    frame.insert(index, "address", address)

    table = read(frame.to_csv(index=False))

    assert_array_equal(get_values(table), X)
    assert get_cells(table, "address") == [address] * 12


@pytest.mark.parametrize("symbol", "€✓Ж−≥é")
def test_valid_utf8_is_decoded_as_utf8(symbol, read):
    table = read("name,spend\n" + "".join(f"{symbol},€{value}\n" for value in X[:, 0]))

    assert_array_equal(get_values(table), X[:, :1])
    assert get_cells(table, "name") == [symbol] * 12


@pytest.mark.parametrize(
    ("stored", "option"),
    [
        ("utf-8-sig", "utf-8-sig"),
        ("utf-8", "utf-8-sig"),
        ("utf-8-sig", "utf-8"),
        ("utf-16", "utf-16"),
        ("utf-32", None),
        ("cp1250", "cp1250"),
    ],
)
def test_an_encoding_is_read_with_or_without_its_mark(stored, option, read):
    assert read("ž,b\n1,2\n5,3\n".encode(stored), encoding=option).columns == ("ž", "b")


def test_text_that_is_invalid_in_the_given_encoding_is_rejected(read):
    with pytest.raises(ValueError, match="not text in utf-8"):
        read("é,b\n1,2\n".encode("cp1252"), encoding="utf-8")


@pytest.mark.parametrize(
    ("zero", "amount"),
    [
        (" -   ", " 1,200.00 "),
        (" $-   ", " $1,200.00 "),
        (" - ", " 1,200 "),
        (" -   € ", " 1.200,00 € "),
    ],
)
@pytest.mark.parametrize("name", ["x", '5" disk'])
def test_an_accounting_dash_is_zero(zero, amount, name, read):
    rows = [f'{name},"{cell}","{cell}"\n' for cell in (zero, zero, zero, amount, zero)]

    assert get_values(read("name,a,b\n" + "".join(rows)))[:, 0].tolist() == [0, 0, 0, 1200, 0]


@pytest.mark.parametrize("dash", ["-", "   -", "-    ", " - "])
def test_another_dash_is_missing(dash, read):
    assert_array_equal(get_values(read(f"a,b\n1.5,2\n{dash},3\n4,1\n"))[:, 0], [1.5, np.nan, 4])


@pytest.mark.parametrize(
    ("cells", "decimal", "expected"),
    [
        (["1.250", "2.300,50"], ",", [1250, 2300.5]),
        (["1.250", "2.300,50"], None, [1250, 2300.5]),
        (["1.250", "2.300"], ",", [1250, 2300]),
        (["1.250", "2.300"], None, [1.25, 2.3]),
    ],
)
def test_the_decimal_separator_applies_to_parquet_text(cells, decimal, expected, read):
    out = io.BytesIO()
    pl.DataFrame({"a": cells}).write_parquet(out)

    assert get_values(read(out.getvalue(), decimal=decimal))[:, 0].tolist() == expected


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("a;b\n1,25;1\n2.300,50;7\n", {"a": ",", "b": ","}),
        ("a,b\n1.25,1\n2.5,7\n", {"a": ".", "b": "."}),
        ("a;b\n1.25;1,5\n2.5;7,5\n", {"a": ".", "b": ","}),
        ("a,b\n1,1\n5,7\n", {}),
    ],
)
def test_only_proved_separators_are_recorded(content, expected, read):
    assert read(content).decimal_separators == expected


@pytest.mark.parametrize(
    ("content", "model", "expected"),
    [
        ("a;b\n2.200;1\n", ",,", 2200),
        ("a,b\n2.200,1\n", ",,", 2200),
        ("a;b\n2.200;1\n", "..", 2.2),
        ('a,b\n"2,200",1\n', ",,", 2.2),
        ("a;b\n2.200;1.5\n", ",.", 2200),
        ("a;b\n2.200;1.5\n", ",,", 2.2),
        ("a;b\n2.200;1,5\n", "..", 2200),
        ("a;b\n2.200;1\n2.5;1\n", ",,", 2.2),
    ],
)
def test_a_model_decides_the_separator_unless_the_file_proves_one(content, model, expected, read):
    table = read(content, ["a", "b"], column_decimals=dict(zip("ab", model, strict=True)))

    assert get_values(table)[0, 0] == expected


def test_an_unselected_column_that_contradicts_the_model_is_an_error(read):
    with pytest.raises(ValueError, match=r"could be 2\.2 or 2200: pass --decimal"):
        read("a;b\n2.200;1.5\n", ["a"], column_decimals={"a": ","})


R_ROWS = "".join(f'"{i + 1}" {a} {b} {c} "a \\"b\\""\n' for i, (a, b, c) in enumerate(X))
TSV_LINES = FRAME.to_csv(index=False, sep="\t").splitlines(keepends=True)
WHITESPACE_FILES = {
    "savetxt": (format_array(), False),
    "aligned": (format_array(fmt="%8.2f"), False),
    "aligned with a header": (format_array(fmt="%8.2f", header="a b c"), True),
    "comments": (format_array(header="Run 7, of May\na b c", footer="End of the data"), True),
    "a comment that is not a header": (format_array(header="Measurements"), False),
    "a plain header": (format_array(fmt="%-9.2f", header="a  b  c", comments=""), True),
    "windows lines": (format_array(fmt="%8.2f", newline=" \r\n"), False),
    "decimal commas": (format_array(fmt="%.2f").replace(".", ","), False),
    "spaces and tabs": (format_array(fmt="%.2f\t%.2f  %.2f"), False),
    "write.table": ('"a" "b" "c" "name"\n' + R_ROWS, True),
    "to_string": (FRAME.to_string(), True),
    "repeated tabs": (
        "".join(line.replace("\t", "\t" * (1 + (i % 5 == 2))) for i, line in enumerate(TSV_LINES)),
        True,
    ),
}


@pytest.mark.parametrize("variant", WHITESPACE_FILES)
def test_whitespace_delimits_columns(variant, read):
    content, has_header = WHITESPACE_FILES[variant]

    table = read(content)

    assert table.columns == (("a", "b", "c") if has_header else ("x0", "x1", "x2"))
    assert_allclose(get_values(table), X)


@pytest.mark.parametrize("row", [0, 5, 11])
def test_an_aligned_line_with_too_few_values_is_rejected(row, read):
    lines = format_array(fmt="%8.2f").splitlines()
    lines[row] = " " * 8 + lines[row][8:]

    with pytest.raises(ValueError, match=f"line {row + 1} has 2 values, but other lines have 3"):
        read("\n".join(lines))


@pytest.mark.parametrize(
    ("content", "columns"),
    [
        ("Store 1,5\nStore 2,9\nStore 7,3\n", ("x1",)),
        ("4 ,5\n2 ,9\n7 ,3\n", ("x0", "x1")),
        ("unit price\n5 €\n9 €\n3 €\n", ("unit price",)),
        ('"x"\n"1" 5\n"2" 9\n"3" 3\n', ("x",)),
    ],
)
def test_a_space_delimits_only_where_no_other_delimiter_fits(content, columns, read):
    table = read(content)

    assert table.columns == columns
    assert get_values(table)[:, -1].tolist() == [5, 9, 3]


def test_a_space_may_separate_thousands(read):
    assert get_values(read("amount\n1 200\n13 500\n")).tolist() == [[1200], [13500]]
    assert get_values(read("net amount\n950\n1 200\n13 500\n"))[:, 0].tolist() == [950, 1200, 13500]
    with pytest.raises(ValueError, match=r"one number or several.*--delimiter"):
        read("1 200\n13 500\n")


def test_integer_names_above_decimals_are_a_header(read):
    rows = "".join(f"g{i},{a},{b},{c}\n" for i, (a, b, c) in enumerate(X))

    assert read("gene,10,20,30\n" + rows).columns == ("10", "20", "30")
    with pytest.raises(ValueError, match="header or data"):
        read("gene,1043,877,2210\n" + rows)


def test_an_arff_file_is_rejected_by_name(read):
    with pytest.raises(ValueError, match="ARFF"):
        read("% Iris\n\n@RELATION iris\n@ATTRIBUTE a REAL\n@ATTRIBUTE b REAL\n@DATA\n1,2\n3,4\n")


@pytest.mark.parametrize("name", ["-log10(p)", "=a", "+/- 2", "@x", "\tx", "'-x", " a  b"])
@pytest.mark.parametrize("source", ["in.csv", "in.parquet"])
def test_an_escaped_name_round_trips(name, source, run_cli):
    frame = pl.DataFrame({name: X[:, 0], "b": X[:, 1]})
    (frame.write_csv if source == "in.csv" else frame.write_parquet)(source)

    assert run_cli("fit", source, "-k", 2, "--out", "out.csv", "--model", "m.json").code == 0
    assert run_cli("predict", "m.json", "out.csv", "--out", "labels.npy").code == 0

    written = pd.read_csv("out.csv")
    assert not written.columns[0].startswith(tuple("-=+@\t"))
    assert_array_equal(np.load("labels.npy"), written["cluster"])


class FullFile(io.RawIOBase):
    def __init__(self, capacity):
        self.capacity = capacity

    def writable(self):
        return True

    def write(self, data):
        self.capacity -= len(data)
        if self.capacity < 0:
            raise OSError(errno.ENOSPC, "No space left on device")
        return len(data)


@pytest.mark.parametrize("capacity", [0, 100])
@pytest.mark.parametrize("write_rows", [write_csv, write_parquet])
def test_a_full_disk_raises_the_os_error(write_rows, capacity, read):
    table = read(FRAME.to_csv(index=False))

    with pytest.raises(OSError, match="No space left") as raised:
        write_rows(
            FullFile(capacity), table.iter_raw_chunks(), AddedColumns(np.zeros(12, np.int32))
        )

    assert raised.value.errno == errno.ENOSPC


def write_random_table(rng):
    """Write table.txt in a random dialect, and return its features with NaN where missing."""
    n_rows, n_columns = rng.integers(20, 60), rng.integers(1, 5)
    values = (rng.normal(0, 300, (n_rows, n_columns)) + 0.005).round(2)
    values[rng.random(values.shape) < 0.03] = np.nan
    is_empty = rng.random(n_rows) < np.r_[0.5, np.full(n_rows - 2, 0.05), 0.5]
    values[is_empty] = np.nan
    frame = pd.DataFrame(values, columns=["a", "-b", "größe", "d e"][:n_columns])
    if rng.random() < 0.6:
        texts = ["Ann", "Gesamtschule", 'a "b"', "c, d; e", "=f", "€", "g\nh, i, j\nk"]
        names = pd.Series(rng.choice(texts, n_rows)).mask(is_empty)
        frame.insert(rng.integers(n_columns + 1), "name", names)
    delimiter = rng.choice([",", ";", "\t", "|"])
    frame.to_csv(
        "table.txt",
        index=False,
        sep=delimiter,
        decimal="," if delimiter == ";" and frame.shape[1] > 1 else ".",
        na_rep=rng.choice(["", "", "NA"]),
        quoting=rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]).item(),
        lineterminator=rng.choice(["\n", "\r\n"]),
        encoding=rng.choice(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    )
    return values


@pytest.mark.parametrize("seed", range(20))
def test_each_data_row_has_one_position_in_every_output(seed, run_cli):
    values = write_random_table(np.random.default_rng(seed))

    for out in ("out.csv", "out.parquet", "out.npy"):
        assert run_cli(
            "fit", "table.txt", "-k", 3, "--out", out, "--model", "m.json", "--json"
        ).json
    labels = np.load("out.npy")

    assert_array_equal(labels < 0, np.isnan(values).all(axis=1))
    typed = pd.read_parquet("out.parquet")
    assert_array_equal(typed["cluster"].fillna(-1), labels)
    assert_array_equal(typed.drop(columns=["name", "cluster"], errors="ignore"), values)
    delimiter = ";" if ";" in Path("out.csv").read_text("utf-8").splitlines()[0] else ","
    assert_array_equal(pd.read_csv("out.csv", sep=delimiter)["cluster"].fillna(-1), labels)
    for source in ("table.txt", "out.csv", "out.parquet"):
        assert run_cli("predict", "m.json", source, "--out", "predicted.npy", "--json").json
        assert_array_equal(np.load("predicted.npy"), labels)
