import bz2
import gzip
import io
import lzma
import zipfile

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.io import mmwrite

from rmtjax.io import read_table
from rmtjax.io.table import TooLarge

FRAME = pd.DataFrame(
    {
        "day": pd.date_range("2024-01-30", periods=4),
        "name": ["w", "x", "y", "z"],
        "a": [1.5, 3.0, 6.0, 1.5],
        "b": [8, 2, 4, 16],
        "c": [0.1, np.nan, 0.7, 1 / 3],
    }
)
VALUES = FRAME[["a", "b", "c"]].to_numpy()


@pytest.fixture
def csv(tmp_path):
    FRAME.to_csv(tmp_path / "t.csv", index=False)
    return tmp_path / "t.csv"


FORMATS = ["t.CSV", "t.csv.gz", "t.csv.bz2", "t.csv.xz", "t.csv.zip", "t.xlsx", "t.parquet"]


def saved(path):
    writer = {".xlsx": FRAME.to_excel, ".parquet": FRAME.to_parquet}.get(path.suffix, FRAME.to_csv)
    writer(path, index=False)
    return path


@pytest.mark.parametrize("name", FORMATS)
def test_every_format_gives_the_same_table_with_or_without_a_name(tmp_path, name):
    for source in saved(tmp_path / name), io.BytesIO((tmp_path / name).read_bytes()):
        table = read_table(source)
        np.testing.assert_array_equal(table.values, VALUES)
        assert (table.columns, table.labels["name"]) == (list("abc"), list("wxyz"))
        assert table.set_aside == {"day": "dates", "name": "text"}


def test_parquet_sets_aside_its_index_and_nested_columns(tmp_path):
    FRAME.set_axis([9, 2, 7, 4]).assign(tags=[[1]] * 4).to_parquet(tmp_path / "t.parquet")
    assert read_table(tmp_path / "t.parquet").columns == ["a", "b", "c"]


def test_a_workbook_gives_its_largest_sheet_and_its_own_row_numbers(tmp_path):
    with pd.ExcelWriter(tmp_path / "t.xlsx") as book:
        pd.DataFrame({"u": [1.5, "oops", 2.5]}).to_excel(book, sheet_name="about", startrow=3)
        FRAME.to_excel(book, sheet_name="data", startrow=2, startcol=1, index=False)
    table = read_table(tmp_path / "t.xlsx")
    np.testing.assert_array_equal(table.values, VALUES)
    assert table.notes == ["Read the sheet data. The file also has about."]
    with pytest.raises(ValueError, match="Row 6, column u: 'oops'"):
        read_table(tmp_path / "t.xlsx", table="about")


def test_npy_is_mapped_unless_it_is_compressed(tmp_path):
    np.save(tmp_path / "t.npy", VALUES)
    assert isinstance(read_table(tmp_path / "t.npy").values, np.memmap)
    stream = io.BytesIO(gzip.compress((tmp_path / "t.npy").read_bytes()))
    np.testing.assert_array_equal(read_table(stream, format="npy.gz").values, VALUES)


def test_npz_gives_the_largest_or_the_named_array(tmp_path):
    path = tmp_path / "t.npz"
    np.savez(path, y=[3, 1], X=np.asfortranarray(VALUES), labels=np.array([None] * 99))
    np.testing.assert_array_equal(read_table(path).values, VALUES)
    assert read_table(path, table="y").values.tolist() == [[3], [1]]
    with pytest.raises(ValueError, match="no table 'labels', only X, y"):
        read_table(path, table="labels")


@pytest.mark.parametrize(("name", "save"), [("t.npz", sparse.save_npz), ("t.mtx", mmwrite)])
def test_a_saved_sparse_matrix_stays_sparse(tmp_path, name, save):
    save(tmp_path / name, sparse.coo_array(np.eye(3, 4)))
    table = read_table(tmp_path / name, transpose=True)
    np.testing.assert_array_equal(table.values.toarray(), np.eye(4, 3))


def test_flatten_makes_rows_of_all_leading_axes(tmp_path):
    np.save(tmp_path / "t.npy", np.ones((2, 3, 4, 5)))
    assert read_table(tmp_path / "t.npy").values.shape == (2, 3, 4, 5)
    assert read_table(tmp_path / "t.npy", flatten=True, columns=["2:"]).values.shape == (24, 4)


@pytest.mark.parametrize(
    ("options", "columns"),
    [
        ({"columns": ["c,a"]}, "ca"),
        ({"columns": ["name:b"]}, "ab"),
        ({"columns": ["4:"]}, "bc"),
        ({"columns": ["[ac]*"]}, "ac"),
        ({"drop": ["b"]}, "ac"),
    ],
)
def test_columns_are_chosen_by_name_number_range_or_pattern(csv, options, columns):
    table = read_table(csv, **options)
    assert table.columns == list(columns)
    np.testing.assert_array_equal(table.values, FRAME[list(columns)])


def test_a_column_named_singly_is_fitted_whatever_it_looks_like():
    table = read_table(io.BytesIO(b"id,x\n1,0.5\n2,0.1\n3,0.9\n"), columns=["id,x"])
    assert table.columns == ["id", "x"]


def test_transposing_names_the_columns_by_the_labels():
    table = read_table(io.BytesIO(b"gene,s1,s2\nG1,1.5,2\nG2,3,4\nG3,5,9\n"), transpose=True)
    assert (table.columns, table.rows) == (["G1", "G2", "G3"], ["s1", "s2"])
    assert table.values.tolist() == [[1.5, 3, 5], [2, 4, 9]]


def test_differences_and_log_returns(csv):
    assert read_table(csv, differences=True).values[:, 1].tolist() == [-6, 2, 12]
    returns = read_table(csv, log_returns=True).values[:, 0]
    np.testing.assert_allclose(returns, np.log([2, 2, 0.25]))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"columns": ["nmae"]}, "Did you mean name"),
        ({"columns": ["name,a"]}, "Row 2, column name: 'w' is not a number"),
        ({"drop": ["*"]}, "Every column is left out"),
        ({"differences": True, "log_returns": True}, "Choose one"),
        ({"header_row": 9}, "no numbers below row 9"),
        ({"delimiter": "::"}, "one character"),
    ],
)
def test_wrong_options_are_explained(csv, options, message):
    with pytest.raises(ValueError, match=message):
        read_table(csv, **options)


def test_log_returns_need_positive_values():
    with pytest.raises(ValueError, match="Row 3, column b: 0 is not positive"):
        read_table(io.BytesIO(b"a,b\n1.5,2\n3,0\n"), log_returns=True)


@pytest.mark.parametrize("name", FORMATS[1:])
def test_a_file_cut_short_is_refused(tmp_path, name):
    with pytest.raises(ValueError, match="damaged"):
        read_table(io.BytesIO(saved(tmp_path / name).read_bytes()[:-30]))


@pytest.mark.parametrize(
    "content",
    [
        b"%PDF-1.7\n1 0 obj\n2 0 obj\n",
        b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\1\2\0\0\1\3",
        b"<!doctype html>\n1,2\n3,4\n",
        np.random.default_rng(0).bytes(999),
    ],
    ids=["PDF", "PNG", "HTML", "bytes"],
)
def test_what_is_no_table_is_called_so(content):
    with pytest.raises(ValueError, match="This is not a table"):
        read_table(io.BytesIO(content))


def test_packing_has_a_limit():
    content = gzip.compress(zipped(gzip.compress(b"a,b\n1.5,2\n3,4\n")))
    assert read_table(io.BytesIO(content)).columns == ["a", "b"]
    with pytest.raises(ValueError, match="packed more than 3 times"):
        read_table(io.BytesIO(gzip.compress(content)))


def test_pickles_and_files_cut_short_are_refused(tmp_path):
    path = tmp_path / "t.npy"
    np.save(path, np.array([{}, {}]))
    with pytest.raises(ValueError, match="numbers, not object"):
        read_table(path)
    np.save(path, VALUES)
    path.write_bytes(path.read_bytes()[:-8])
    with pytest.raises(ValueError, match="promises 96 bytes, but 88"):
        read_table(path)


def zipped(content):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("t.csv", content)
    return file.getvalue()


@pytest.mark.parametrize(
    ("ending", "pack"),
    [
        ("csv", bytes),
        ("gz", gzip.compress),
        ("bz2", bz2.compress),
        ("xz", lzma.compress),
        ("zip", zipped),
    ],
)
def test_a_file_too_large_for_memory_is_pointed_to_npy(tmp_path, ending, pack):
    (tmp_path / f"t.{ending}").write_bytes(pack(b"1.5,2,3\n" * 5000))
    with pytest.raises(TooLarge, match=r"\.npy"):
        read_table(tmp_path / f"t.{ending}", memory=100_000)
