"""Headers of several rows or of numbers, several tables, triangles, and what is unlike the rest."""

import io

import numpy as np
import openpyxl
import pandas as pd
import pytest
from sklearn import datasets

from rmtjax.io import Question, read_table
from rmtjax.io.triangle import is_symmetric

SAMPLES = [f"s{j}" for j in range(12)]


@pytest.fixture(params=["text", "workbook"])
def read(request):
    """Reads comma-separated text, or the workbook that a spreadsheet makes of it."""

    def typed(cell):
        try:
            return float(cell)
        except ValueError:
            return cell

    def read(text, **options):
        file = io.BytesIO(text.encode())
        if request.param == "workbook":
            rows = [list(map(typed, line.split(","))) for line in text.splitlines()]
            book = openpyxl.Workbook()
            for row in rows:
                book.active.append(row)
            book.save(file := io.BytesIO())
        return read_table(io.BytesIO(file.getvalue()), **options)

    return read


def frame(values, rows="g{}", columns=SAMPLES):
    index = pd.Index([rows.format(k) for k in range(len(values))], name="gene")
    return pd.DataFrame(np.round(values, 4), index, columns[: values.shape[1]])


@pytest.fixture(params=["counts", "logs", "genotypes"])
def expression(request, rng):
    counts = rng.poisson(rng.lognormal(6, 1.5, (150, 1)) * rng.uniform(0.5, 2, 12))
    kinds = {"counts": counts, "logs": np.log1p(counts), "genotypes": rng.integers(0, 3, (150, 12))}
    return frame(kinds[request.param])


def test_notes_on_each_row_do_not_become_samples(rng, expression):
    start, length = rng.integers(1, 10**8, 150), rng.integers(300, 6000, 150)
    notes = pd.DataFrame({"a": start, "b": start + length, "c": length}, expression.index)
    content = notes.join(expression).to_csv().encode()
    table = read_table(io.BytesIO(content), transpose=True)
    assert (table.rows, table.columns) == (SAMPLES, list(expression.index))
    assert "Set aside as unlike the rest: a, b, c." in table.report()
    assert len(read_table(io.BytesIO(content), transpose=True, keep_unlike=True).rows) == 15


def test_a_variable_far_from_like_others_is_set_aside_unless_it_is_named(read, rng):
    survey = frame(rng.integers(1, 7, (60, 12)))
    survey.insert(4, "age", rng.integers(18, 70, 60))
    assert read(survey.to_csv()).set_aside == {"gene": "text", "age": "unlike the rest"}
    assert len(read(survey.to_csv(), columns=["age,:"]).columns) == 13


@pytest.mark.parametrize("name", ["wine", "breast_cancer", "digits", "diabetes"])
def test_real_tables_of_mixed_units_keep_every_row_and_column(name):
    data = getattr(datasets, f"load_{name}")(as_frame=True).data
    table = read_table(io.BytesIO(data.to_csv(index=False).encode()))
    np.testing.assert_array_equal(table.values, data)


def test_a_spike_along_one_column_is_a_measurement(read, rng):
    values = rng.standard_normal((60, 12)) * np.r_[1000, np.ones(11)]
    assert read(frame(values).to_csv()).columns == SAMPLES


def test_a_row_of_notes_and_an_unlabelled_total_are_skipped(read, rng):
    values = rng.normal(8, 1, (40, 12))
    table = read(frame(np.vstack([rng.integers(6, 10, 12), values, values.sum(0)])).to_csv())
    np.testing.assert_allclose(table.values, values, atol=1e-4)
    assert table.notes == ["Skipped rows 2, 43, unlike the rest."]


@pytest.mark.parametrize("rows", ["g{}", "7{}1"])
@pytest.mark.parametrize("corner", ["gene", "Symbol", ""])
def test_numeric_identifiers_are_names(rng, expression, rows, corner):
    names = list(map(str, rng.choice(np.arange(7000, 7100), 12, replace=False)))
    genes = [rows.format(k) for k in rng.permutation(np.arange(200, 350))]
    data = expression.set_axis(names, axis=1).set_axis(genes).rename_axis(corner)
    table = read_table(io.BytesIO(data.to_csv().encode()), transpose=True)
    assert (table.rows, table.columns) == (names, genes)


def test_a_row_that_may_be_names_or_counts_gets_a_question(read):
    text = "Symbol,7056,7035,7071,7002\nActb,6100,8200,5300,9100\nMyc,12,0,31,7\nFos,95,20,4,61\n"
    with pytest.raises(Question, match="names or values") as asked:
        read(text)
    assert [len(read(text, **answer.options).rows) for answer in asked.value.answers] == [3, 4]


def test_counts_without_a_header_keep_their_first_row(expression):
    table = read_table(io.BytesIO(expression.to_csv(header=False).encode()))
    np.testing.assert_array_equal(table.values, expression)


@pytest.mark.parametrize("merged", [False, True])
def test_a_header_of_several_rows_gives_joined_names(read, rng, merged):
    columns = pd.MultiIndex.from_product([["Close", "Open"], list("ABCD")], names=["Price", "Of"])
    days = pd.date_range("2024-01-01", periods=9, name="Date")
    prices = pd.DataFrame(rng.uniform(5, 9, (9, 8)).round(2), days, columns)
    text = prices.to_csv().replace(",Open" * 4, ",Open,,," if merged else ",Open" * 4)
    table = read(text, columns=["Open*"])
    assert table.columns == ["Open A", "Open B", "Open C", "Open D"]
    np.testing.assert_array_equal(table.values, prices["Open"])
    assert read(text).report() == ["Set aside as dates: Date."]
    assert read(text, columns=["B"]).columns == ["Close B", "Open B"]
    assert read(prices[["Close"]].to_csv(), columns=["Close*"]).columns == list("ABCD")


def test_years_below_a_row_of_groups(read, rng):
    text = "who,x,x,x,y,y,y\n,2001,2002,2003,2001,2002,2003\n"
    table = read(text + frame(rng.random((20, 6))).to_csv(header=False))
    assert (table.columns[2:4], len(table.rows)) == (["x 2003", "y 2001"], 20)


@pytest.mark.parametrize("gap", ["\n\n{}\n", "{}\n", "\n{}\n\n"])
@pytest.mark.parametrize("names", [SAMPLES, list(range(2001, 2013))], ids=["words", "years"])
def test_of_several_tables_the_first_is_read_and_the_others_can_be_named(read, rng, gap, names):
    tables = [
        frame(rng.standard_normal((n, p)), columns=names) for n, p in [(8, 4), (9, 4), (7, 6)]
    ]
    titles = ["Monthly", "Annual", "Counts"]
    text = "Made from a database\nruns,3\nseed,7\n\n" + "".join(
        gap.format(title) + table.to_csv() for title, table in zip(titles, tables, strict=True)
    )
    first = read(text)
    assert "Read the table 1: Monthly. The file also has 2: Annual, 3: Counts." in first.notes
    for wanted, table in zip([None, "2", "Counts"], tables, strict=True):
        np.testing.assert_array_equal(read(text, table=wanted).values, table)
    np.testing.assert_array_equal(read(text, table=first.parts[2]).values, tables[2])


def test_a_title_with_a_number_and_statistics_below_are_no_samples(read, rng):
    text = frame(rng.random((9, 4))).to_csv()
    assert len(read("Wave,2019\n" + text + "Wave,2020\n" + text).rows) == 9
    assert len(read(text + "Mean,1,1,1,1\nStd. Dev.,2,2,2,2\nN,9,9,9,9\n").rows) == 9


def test_joined_files_and_sections_are_one_table(read, rng):
    text = frame(rng.random((5, 4))).to_csv()
    assert len(read(text + text).rows) == 10
    assert len(read(text + "\nSecond site\n" + text.partition("\n")[2]).rows) == 10


@pytest.mark.parametrize("half", [np.tril, np.triu])
@pytest.mark.parametrize("form", ["labelled", "bare", "ragged", "numbered", "no diagonal", "zeros"])
def test_a_triangle_is_the_symmetric_matrix(read, rng, half, form):
    matrix = np.corrcoef(rng.standard_normal((7, 30))).round(3)
    names = list(range(1, 8)) if form == "numbered" else SAMPLES[:7]
    shown = half(np.ones((7, 7))) - np.eye(7) * (form == "no diagonal")
    labelled = form != "bare"
    text = (
        pd.DataFrame(matrix, names, names).where(shown > 0).to_csv(index=labelled, header=labelled)
    )
    if form == "zeros":
        text = pd.DataFrame(half(matrix), names, names).to_csv()
    if form == "ragged":
        text = "\n".join(line.rstrip(",") for line in text.splitlines())
    table = read(text)
    np.testing.assert_array_equal(table.values, matrix)
    assert table.columns == list(map(str, names if labelled else range(1, 8)))


@pytest.mark.parametrize("diagonal", [0, -1])
def test_means_and_deviations_before_a_triangle_are_set_aside(read, rng, diagonal):
    matrix = np.corrcoef(rng.standard_normal((6, 30))).round(2)
    printed = frame(matrix).where(np.tri(6, k=diagonal, dtype=bool))
    table = read(frame(rng.uniform(1, 4, (6, 2)), columns=["M", "SD"]).join(printed).to_csv())
    np.testing.assert_array_equal(table.values, matrix)
    assert table.set_aside["SD"] == "no part of the matrix"


@pytest.mark.parametrize("diagonal", ["", "(.85)", "-"])
@pytest.mark.parametrize("half", ["lower", "upper", "both"])
def test_correlations_with_something_else_on_the_diagonal(read, diagonal, half):
    R = 0.8 ** abs(np.subtract.outer(range(6), range(6)))
    shown = {"lower": np.tri(6), "upper": np.tri(6).T, "both": np.ones((6, 6))}[half]
    cells = np.where(np.eye(6), diagonal, np.where(shown, R.astype(str), ""))
    table = read(pd.DataFrame(cells, SAMPLES[:6], SAMPLES[:6]).to_csv(), missing=["-"])
    np.testing.assert_allclose(table.values, R)
    assert table.columns == SAMPLES[:6]


def test_names_that_are_one_off_show_that_the_diagonal_is_absent(read):
    R = 0.8 ** abs(np.subtract.outer(range(6), range(6)))
    printed = pd.DataFrame(R, SAMPLES[:6], SAMPLES[:6]).where(np.tri(6, k=-1, dtype=bool))
    np.testing.assert_allclose(read(printed.iloc[1:, :-1].to_csv()).values, R)


def test_halves_that_were_rounded_differently_are_symmetric_and_samples_are_not(rng):
    R = np.corrcoef(rng.standard_normal((6, 20)))
    assert is_symmetric(np.tril(R.round(2)) + np.triu(R.round(3), 1))
    assert not is_symmetric(10 + rng.standard_normal((6, 6)))


def test_tables_side_by_side_get_a_question(read, rng):
    left, right = (pd.DataFrame(rng.normal(size=(n, 3)), columns=list("abc")) for n in (20, 9))
    text = pd.concat([left.assign(**{"": ""}), right.add_prefix("x")], axis=1).to_csv(index=False)
    with pytest.raises(Question, match="different lengths") as asked:
        read(text)
    first, second, both = (read(text, **answer.options) for answer in asked.value.answers)
    np.testing.assert_allclose(first.values, left)
    assert (second.columns, len(both.columns)) == (["xa", "xb", "xc"], 6)


def test_several_rows_of_tallies_are_skipped_but_not_the_top_of_a_sorted_table(rng):
    means = 1e5 / np.arange(1, 101)[:, None] ** 1.5
    counts = rng.poisson(means * rng.uniform(0.8, 1.2, (100, 12)))
    tallies = rng.integers(10**6, 10**7, (5, 12))
    for values in counts, np.vstack([counts, tallies]):
        table = read_table(io.BytesIO(frame(values).to_csv().encode()))
        np.testing.assert_array_equal(table.values, counts)


def test_the_statistics_that_pandas_describes_a_table_by_are_no_samples(rng):
    data = pd.DataFrame(rng.normal(size=(30, 4)).round(3), columns=list("abcd"))
    table = read_table(io.BytesIO(pd.concat([data, data.describe()]).to_csv().encode()))
    np.testing.assert_array_equal(table.values, data)
