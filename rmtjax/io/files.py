"""From a path or a stream to a table. The name's ending says which library reads it."""

import bz2
import contextlib
import csv
import gzip
import io
import lzma
import os
import zipfile
import zlib
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa
from python_calamine import CalamineError, CalamineWorkbook
from scipy import sparse

from rmtjax._core.arrays import Array
from rmtjax.io.arrays import check_npy, npy_header, pick, read_npz, view_npy
from rmtjax.io.cells import Cells
from rmtjax.io.choice import choose
from rmtjax.io.measurements import measurements
from rmtjax.io.prepare import prepare
from rmtjax.io.table import BYTES_PER_CELL, ReadOptions, Table
from rmtjax.io.text import read_text

# A file's bytes are held as read, decoded and encoded again, beside its numbers.
COPIES_OF_TEXT = 6
DECOMPRESSORS: dict[str, Callable[..., Any]] = {"gz": gzip.open, "bz2": bz2.open, "xz": lzma.open}
WORKBOOKS = ("xlsx", "xlsm", "xlsb", "xls", "ods")
DAMAGE = (
    OSError,
    EOFError,
    zlib.error,
    lzma.LZMAError,
    zipfile.BadZipFile,
    CalamineError,
    pa.ArrowException,
)


def read_table(source: str | os.PathLike[str] | IO[bytes], **options: Any) -> Table:
    """Read delimited text, a workbook, Parquet, .npy or .npz as `rmtjax fit` does.

    Args:
        source: a path, or a binary stream. A stream holds text unless `format` says otherwise.
        options: the fields of `ReadOptions`.

    >>> table = read_table(io.BytesIO(b"Heights\\n\\nid;tree;m\\n7;oak;21,5\\n9;ash;18,25\\n"))
    >>> table.values.ravel(), table.set_aside
    (array([21.5 , 18.25]), {'id': 'identifiers', 'tree': 'text'})
    """
    settings = ReadOptions(**options)
    try:
        with contextlib.ExitStack() as stack:
            found, notes = _read(source, settings, stack)
    except DAMAGE as error:
        if getattr(error, "errno", None):  # the system's own, unlike what gzip and bz2 raise
            raise
        raise ValueError(f"The file is damaged, or not what its name says ({error}).") from error
    if isinstance(found, Cells):
        table, labels = measurements(replace(found, notes=notes + found.notes), settings)
        return prepare(table, labels, settings)
    return prepare(_from_array(found, notes, settings), None, settings)


def _read(
    source: str | os.PathLike[str] | IO[bytes], options: ReadOptions, stack: contextlib.ExitStack
) -> tuple[Cells | Array, list[str]]:
    path = Path(source) if isinstance(source, str | os.PathLike) else None
    file: Any = stack.enter_context(path.open("rb")) if path else source
    *_, inner, kind = ["", *(options.format or (path.name if path else "")).lower().split(".")]
    size = path.stat().st_size if path else 0
    if path and size and kind == "npy":
        shape, _, dtype = npy_header(file)
        check_npy(shape, dtype, size - file.tell())
        return np.load(path, mmap_mode="r"), []
    notes: list[str] = []
    if kind in DECOMPRESSORS:
        file, kind = stack.enter_context(DECOMPRESSORS[kind](file)), inner
    options.check_room(size * (1 if kind in ("npz", "parquet") else COPIES_OF_TEXT))
    content = _contents(file, 2 if kind in ("npy", "npz", "parquet") else COPIES_OF_TEXT, options)
    if kind == "zip":
        content, kind, notes = _unzip(content, options)
    if kind == "npy":
        return view_npy(content), notes
    if kind == "npz":
        return read_npz(io.BytesIO(content), options)
    if kind == "mtx":
        from scipy.io import mmread

        matrix = mmread(io.BytesIO(content), spmatrix=False)
        return sparse.csr_array(matrix) if sparse.issparse(matrix) else matrix, notes
    if kind in WORKBOOKS:
        return _read_workbook(content, options)
    return (_read_parquet if kind in ("parquet", "pq") else read_text)(content, options), notes


def _contents(file: IO[bytes], copies: int, options: ReadOptions) -> bytes:
    """Counted as it comes, since the size of a pipe or a compressed file is not known."""
    chunks: list[bytes] = []
    while chunk := file.read(min(2**28, options.memory // copies + 1)):
        chunks.append(chunk)
        options.check_room(sum(map(len, chunks)) * copies)
    if not chunks:
        raise ValueError("The file is empty.")
    return b"".join(chunks)


def _unzip(content: bytes, options: ReadOptions) -> tuple[bytes, str, list[str]]:
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        members = sorted(archive.infolist(), key=lambda member: -member.file_size)
        if not members or members[0].flag_bits & 1:
            raise ValueError("The archive is empty, or needs a password.")
        name, notes = pick([member.filename for member in members], "file", options)
        options.check_room(archive.getinfo(name).file_size * COPIES_OF_TEXT)
        return archive.read(name), name.lower().rpartition(".")[2], notes


def _read_workbook(content: bytes, options: ReadOptions) -> tuple[Cells, list[str]]:
    """A sheet has titles, totals and numbers typed as text, just as the CSV saved from it has."""
    if zipfile.is_zipfile(io.BytesIO(content)):
        members = zipfile.ZipFile(io.BytesIO(content)).infolist()
        options.check_room(sum(member.file_size for member in members) * COPIES_OF_TEXT)
    workbook = CalamineWorkbook.from_filelike(io.BytesIO(content))
    sheets = {
        name: workbook.get_sheet_by_name(name, load_merged_cells=False)
        for name in workbook.sheet_names
    }
    largest = sorted(sheets, key=lambda name: -sheets[name].height * sheets[name].width)
    name, notes = pick(largest, "sheet", options)
    text = io.StringIO()
    csv.writer(text).writerows(
        [f"{cell:.0f}" if isinstance(cell, float) and cell.is_integer() else cell for cell in row]
        for row in sheets[name].to_python(skip_empty_area=False)
    )
    as_text = replace(options, delimiter=",", encoding="utf_8")
    return read_text(text.getvalue().encode(), as_text), notes


def _read_parquet(content: bytes, options: ReadOptions) -> Cells:
    from pyarrow import parquet

    file = parquet.ParquetFile(pa.py_buffer(content))
    options.check_room(file.metadata.num_rows * file.metadata.num_columns * BYTES_PER_CELL)
    columns = file.read()
    names = ["index" if name == "__index_level_0__" else name for name in columns.column_names]
    return Cells.of(columns, names, np.arange(len(columns)) + 1, [], options.decimal, options)


def _from_array(values: Array, notes: list[str], options: ReadOptions) -> Table:
    if values.ndim < 2 or options.flatten:
        values = values.reshape(-1, values.shape[-1] if values.ndim > 1 else 1)
    names = [str(number + 1) for number in range(values.shape[-1])]
    if options.columns or options.drop:
        chosen, _ = choose(names, options)
        options.check_room(values.size // len(names) * len(chosen) * values.dtype.itemsize)
        values, names = values[..., chosen], [names[index] for index in chosen]
    return Table(values, names, range(1, values.shape[-2] + 1), notes=notes)
