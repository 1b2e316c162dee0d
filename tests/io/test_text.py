import csv
import io

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rmtjax.io import Question, ReadOptions, read_table
from rmtjax.io.text import read_text

VALUES = [[1.5, 1200.25, -3], [2.25, 1300.5, 4], [0.125, 990.75, 7], [-1.75, 2500, 2]]
HEADER = "a,größe,c\n"
BODY = "1.5,1200.25,-3\n2.25,1300.5,4\n0.125,990.75,7\n-1.75,2500,2\n"
CLEAN = HEADER + BODY
CONTINENTAL = CLEAN.replace(",", ";").replace(".", ",")


def read(text, **options):
    return read_table(io.BytesIO(text.encode() if isinstance(text, str) else text), **options)


def beside(name, cells):
    """The clean table with one more column in front."""
    return "".join(f"{a},{b}\n" for a, b in zip([name, *cells], CLEAN.splitlines(), strict=True))


SAME = {
    "clean": CLEAN,
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "Windows text": CONTINENTAL.replace("\n", "\r\n").encode("cp1252"),
    "Excel's Unicode text": CLEAN.replace(",", "\t").encode("utf-16"),
    "old Mac line ends": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.strip(),
    "decimal commas": CONTINENTAL,
    "decimal commas and tabs": CONTINENTAL.replace(";", "\t"),
    "quoted decimal commas": '"' + CONTINENTAL.replace(";", '","').replace("\n", '"\n"')[:-1],
    "thousands points": CONTINENTAL.replace("1200", "1.200").replace("2500", "2.500"),
    "thousands spaces": CONTINENTAL.replace("1200", "1\N{NO-BREAK SPACE}200"),
    "thousands commas": CLEAN.replace("1200.25", '"1,200.25"').replace("2500", '"2,500"'),
    "aligned by spaces": "  " + CLEAN.replace(",", "    ").replace("\n2", "\n   2"),
    "NumPy's header": "# " + CLEAN.replace(",", " "),
    "sentence above spaces": "The results of the trial\n" + CLEAN.replace(",", " "),
    "bars": CLEAN.replace(",", "|"),
    "space after commas": CLEAN.replace(",", ", "),
    "title": "Results, spring 2024\n\n" + CLEAN,
    "padded title": "Results,2024,\n,,\n" + CLEAN,
    "title of two lines": '"Results\nof May"\n' + CLEAN,
    "comments": "# made today\n# by: a, b\n" + CLEAN + "# 4 rows\n",
    "Excel's separator line": "sep=;\n" + CONTINENTAL,
    "groups above": "left,left,right\n" + CLEAN,
    "units below": HEADER + "m,m,s\n" + BODY,
    "section below the header": HEADER + "\nSpring,,\n" + BODY,
    "blank rows": CLEAN.replace("\n", "\n\n") + ",,\n  \n",
    "trailing delimiters": CLEAN.replace("\n", ",\n"),
    "trailing delimiters in the data": HEADER + BODY.replace("\n", ",\n"),
    "footnote": CLEAN + "\nSource: the laboratory,,\nDraft\n",
    "totals": beside("who", "wxyz") + "Total,2.125,5991.5,10\n",
    "totals below row numbers": beside("n", "1234") + "Total,2.125,5991.5,10\n",
    "R's row names": beside("", "1234")[1:],
    "pandas' index": beside("", "0257"),
    "accountants' negatives": CLEAN.replace("-3", "(3)").replace("-1.75", "1.75-"),
    "typographic minus": CLEAN.replace("-", "\N{MINUS SIGN}"),
    "currency and percent": CLEAN.replace("-3", "-$3").replace("0.125", "12.5%"),
    "exponents": CLEAN.replace("2500", "2.5E+03").replace("1300.5", "1.3005D+03"),
    "control codes in text": beside("who", ["w\0", "\x1b[1mx", '"y\ny"', "z"]),
}


@pytest.mark.parametrize("form", SAME)
def test_a_file_as_people_save_it_reads_like_the_clean_one(form):
    table = read(SAME[form])
    assert table.values.tolist() == VALUES
    assert table.columns == ["a", "größe", "c"]


@pytest.mark.parametrize("title", ["", "A title\n\n"])
def test_without_a_header_the_first_row_is_data(title):
    table = read(title + BODY)
    assert table.values.tolist() == VALUES
    assert "no header" in table.notes[0]


@pytest.mark.parametrize("names", ["0,1,2", "1990,1995,2000"])
def test_evenly_spaced_numbers_are_a_header(names):
    table = read(f"{names}\n{BODY}")
    assert (table.columns, table.values.tolist()) == (names.split(","), VALUES)


def test_wavelengths_are_a_header_but_ratings_in_order_are_data(rng):
    spectra = np.vstack([np.geomspace(400, 700, 12), rng.random((5, 12))])
    assert read("\n".join(",".join(map(str, row)) for row in spectra)).values.shape == (5, 12)
    assert read("1,2,3\n2,2,3\n1,5,4\n4,2,1\n").values.shape == (4, 3)


def test_years_are_a_header_above_series_that_rise_too(rng):
    rows = np.vstack([np.arange(2000, 2012), rng.random((5, 12)).cumsum(1)])
    assert len(read("\n".join(",".join(map(str, row)) for row in rows)).values) == 5
    assert len(read("\n".join(",".join(map(str, row)) for row in rows[1:])).values) == 5


def test_header_row_overrules_the_guess():
    assert read("7,3,5\n" + BODY, header_row=1).columns == ["7", "3", "5"]
    assert len(read("0,1,2\n" + BODY, header_row=0).values) == 5


@pytest.mark.parametrize(
    ("name", "cells", "reason"),
    [
        ("n", "1234", "row numbers"),
        ("subject_id", "7194", "identifiers"),
        ("PassengerId", "7194", "identifiers"),
        ("rownames", "1479", "identifiers"),
        ("when", ["2024-01-31"] * 4, "dates"),
        ("when", ["31.01.2024"] * 4, "dates"),
        ("when", [20240131, 20231201, 20240229, 20240101], "dates"),
        ("Date", [45296, 45299, 45298, 45310], "dates"),
        ("Year", [1990, 1990, 1991, 1995], "dates"),
        ("site", ["Bern", "Rome", "3", "Oslo"], "text"),
        ("rating", ["good", "average", "poor", "average"], "text"),
        ("unused", [""] * 4, "empty"),
    ],
)
def test_columns_that_are_no_measurements_are_set_aside_and_named(name, cells, reason):
    table = read(beside(name, cells))
    assert table.values.tolist() == VALUES
    assert table.report() == [f"Set aside as {reason}: {name}."]


@pytest.mark.parametrize("line", ["{code},{row}", "{row},{row},{code}"])
def test_the_codes_of_sorted_groups_are_set_aside(line):
    rows = [line.format(code=1 + k // 4, row=row) for k, row in enumerate(BODY.splitlines() * 3)]
    header = line.format(code="stock", row=HEADER.strip())
    assert read("\n".join([header, *rows])).set_aside == {"stock": "group numbers"}


def test_a_title_is_not_taken_for_a_header_without_its_corner():
    assert read("My results\n" + BODY.replace(",", " ")).values.tolist() == VALUES


@pytest.mark.parametrize("name", ["time", "acid", "grid", "count"])
def test_measurements_with_like_names_are_kept(name):
    assert read(beside(name, "7194")).values[:, 0].tolist() == [7, 1, 9, 4]


@pytest.mark.parametrize("code", ["", "NA", "n/a", "NaN", "#N/A", ".", "?", " null "])
def test_usual_spellings_of_missing(code):
    values = read(CLEAN.replace("1300.5", code)).values
    assert np.argwhere(np.isnan(values)).tolist() == [[1, 1]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Title\n\n" + CLEAN.replace("990.75", "oops"), "Row 6, column größe: 'oops' is not a"),
        (CLEAN.replace("\n2.25", "\n\n \nabout 2"), "Row 5, column a: 'about 2'"),
        (BODY.replace("1.5", "x"), "Row 1, column 1: 'x'"),
        (CLEAN + "x,x,x\n" + BODY, "Row 6, column a: 'x'"),
        (CLEAN + BODY * 60 + "1,2,#DIV/0!\n", "Row 246, column c"),
        (CLEAN.replace("990.75", "inf"), "Row 4, column größe: inf cannot"),
        (CLEAN + "3.5,12", "Row 6 has 2 fields, and the table has 3"),
        (CLEAN.replace("1300.5", "1300,5"), "Row 3 has 4 fields"),
        ("a;b\n1,234;5\n7;2,500\n", r"Row 2: '1,234' may mean 1234 or 1.234.*--decimal"),
        ("a;b\n1.234;5\n7;2.500\n", r"Row 2: '1.234' may mean 1.234 or 1234.*--decimal"),
        ("a;b\n" + "4;5\n" * 300 + "1,234;5\n", "Row 302: '1,234' may mean"),
        ("3,75\n1,5\n0,25\n", "one number or two"),
        ('a,b,who\n1.5,2,x\n3,4,"y\n5,7,z\n', "quote is never closed, in row 3"),
        ("", "empty"),
        ("\n\n", "no data"),
        (HEADER, "no numbers"),
        ("id\n4\n9\n", "No column of measurements is left. Set aside as identifiers: id"),
        (b"\x81\x8d\xff", "not UTF-8"),
    ],
)
def test_an_error_names_the_place_and_the_cause(text, message):
    with pytest.raises(ValueError, match=message):
        read(text)


def test_options_settle_what_is_ambiguous():
    assert read("a;b\n1,234;5\n7;2,500\n", decimal=",").values.tolist() == [[1.234, 5], [7, 2.5]]
    assert read("a;b\n1,234;5\n7;2,500\n", decimal=".").values.tolist() == [[1234, 5], [7, 2500]]
    assert read("3,75\n1,5\n0,25\n", decimal=",").values.ravel().tolist() == [3.75, 1.5, 0.25]
    assert read(CLEAN.replace(",", ":"), delimiter=":").values.tolist() == VALUES
    assert read(("ж,ш,я\n" + BODY).encode("cp1251"), encoding="cp1251").columns == list("жшя")


@given(
    st.integers(0, 2**32),
    st.integers(3, 30),
    st.integers(2, 12),
    st.sampled_from([(",", "."), (";", ","), (";", "."), ("\t", ","), ("\t", "."), (" ", ".")]),
    st.sampled_from(["", "Title\n\n"]),
    st.booleans(),
)
def test_numbers_come_back_exactly(seed, n, p, marks, title, header):
    rng = np.random.default_rng(seed)
    values = rng.standard_normal((n, p)) * 10.0 ** rng.integers(-8, 8, p)
    rows = [[f"v{j}" for j in range(p)]] * header + values.tolist()
    text = "\n".join(marks[0].join(str(x).replace(".", marks[1]) for x in row) for row in rows)
    np.testing.assert_array_equal(read(title + text).values, values)


@settings(max_examples=200)
@given(st.lists(st.sampled_from([*',,;\t "\n\n\r#a-.\0é', "1", "2.5", "inf", "1,2\n", "Total"])))
def test_any_text_gives_a_table_or_a_plain_error(pieces):
    try:
        table = read("".join(pieces))
    except ValueError as error:
        assert type(error) in (ValueError, Question)  # noqa: PT017
    else:
        assert table.values.shape == (len(table.rows), len(table.columns))


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.text('1a,"\n\r', min_size=1, max_size=24))
def test_fields_are_those_of_the_csv_module(text):
    expected = list(csv.reader(io.StringIO(text + "\n.", newline="")))
    if expected.pop() != ["."]:
        with pytest.raises(ValueError, match="never closed"):
            read_text(text.encode(), ReadOptions(delimiter=","))
        return
    cells = read_text(text.encode(), ReadOptions(delimiter=",", decimal="."))
    for row, fields in enumerate(expected[: len(cells)]):
        tidy = [field.replace("\r\n", "\n").replace("\r", "\n").strip() for field in fields]
        assert cells.text(row) == tidy + [""] * (cells.values.shape[1] - len(fields))
    assert not any(expected[len(cells) :])


@pytest.mark.parametrize("marks", [",.", ";,"])
def test_odd_cells_deep_in_a_long_file_are_read_like_any_other(marks):
    values = np.random.default_rng(0).integers(-(10**5), 10**5, (30_000, 5)) / 100
    cells = values.astype(str).astype(object)
    for place, text, value in [
        ((14_000, 1), "", np.nan),
        ((14_001, 2), "NA", np.nan),
        ((20_000, 3), "$12.5", 12.5),
        ((29_000, 4), " 7.25", 7.25),
    ]:
        cells[place], values[place] = text, value
    lines = [f'"{row:06}",' + ",".join(fields) for row, fields in enumerate(cells)]
    text = "\r\n".join(["id,a,b,c,d,e", *lines]).translate(str.maketrans(",.", marks))
    table = read(text)
    np.testing.assert_array_equal(table.values, values)
    assert table.labels["id"][7] == "000007"


def test_a_delimiter_need_not_be_ascii():
    np.testing.assert_array_equal(read(CLEAN.replace(",", "§"), delimiter="§").values, VALUES)
