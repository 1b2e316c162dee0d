"""From a path or a stream to a table. The first bytes say which library reads it."""

import bz2
import contextlib
import gzip
import io
import lzma
import os
import re
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa
from python_calamine import CalamineError

from rmtjax._core.arrays import Array
from rmtjax.io.arrays import check_npy, npy_header, read_mtx, read_npz, view_npy
from rmtjax.io.choice import Parts, choose
from rmtjax.io.codes import ask_about_codes, mark_missing
from rmtjax.io.header import Header
from rmtjax.io.measurements import measurements
from rmtjax.io.prepare import prepare
from rmtjax.io.table import COPIES_OF_TEXT, ReadOptions, Table
from rmtjax.io.text import read_text
from rmtjax.io.typed import read_parquet, read_workbook

SIGNATURES = re.compile(
    rb"(?P<gz>\x1f\x8b)|(?P<bz2>BZh\d1AY)|(?P<xz>\xfd7zXZ)|(?P<zip>PK[\x03\x05])|(?P<npy>\x93NUMPY)"
    rb"|(?P<parquet>PAR1\x15)|(?P<workbook>\xd0\xcf\x11\xe0)|(?P<mtx>%%MatrixMarket)"
    rb"|(?P<text>\xff\xfe|\xfe\xff)"
    rb"|(?P<other>%PDF|\{\\rtf|\s*<[!?h]|([^\x01-\x08]*[\x01-\x08]){3})"
)
SIGNATURE_BYTES = 2**10
DECOMPRESSORS: dict[str, Callable[..., Any]] = {"gz": gzip.open, "bz2": bz2.open, "xz": lzma.open}
MOST_NESTED, BYTES_PER_NAME = 3, 128
DAMAGE = (
    OSError,
    EOFError,
    KeyError,
    NotImplementedError,
    zlib.error,
    lzma.LZMAError,
    zipfile.BadZipFile,
    CalamineError,
    pa.ArrowException,
)
NOT_A_TABLE = (
    "This is not a table that can be read: save it as CSV, an Excel workbook, Parquet or .npy."
)


def read_table(source: str | os.PathLike[str] | IO[bytes], **options: Any) -> Table:
    """Read delimited text, a workbook, Parquet, .npy or .npz as `rmtjax fit` does.

    Args:
        source: a path, or a binary stream.
        options: the fields of `ReadOptions`.

    Raises:
        Question: a `ValueError`, if the file has more than one reading.

    >>> table = read_table(io.BytesIO(b"Heights\\n\\nid;tree;m\\n7;oak;21,5\\n9;ash;18,25\\n"))
    >>> table.values.ravel(), table.set_aside
    (array([21.5 , 18.25]), {'id': 'identifiers', 'tree': 'text'})
    """
    settings = ReadOptions(**options)
    parts = Parts(settings.table)
    try:
        table = _read(source, settings, parts)
    except DAMAGE as error:
        if getattr(error, "errno", None):  # the system's own, unlike what gzip and bz2 raise
            raise
        raise ValueError(f"The file is damaged ({error}).") from error
    parts.check_found()
    return prepare(table.noting(*parts.notes, parts=parts.offered), settings)


def _kind(content: bytes) -> str:
    match = SIGNATURES.match(content[:SIGNATURE_BYTES])
    return (match and match.lastgroup) or "text"


def _read(source: str | os.PathLike[str] | IO[bytes], options: ReadOptions, parts: Parts) -> Table:
    with contextlib.ExitStack() as stack:
        if isinstance(source, str | os.PathLike):
            path, file = Path(source), stack.enter_context(Path(source).open("rb"))
            if path.is_file() and _kind(file.peek()) == "npy":
                shape, _, dtype = npy_header(file)
                check_npy(shape, dtype, path.stat().st_size - file.tell())
                return _from_array(np.load(path, mmap_mode="r"), options)
            source = file
        content, kind = _unpacked(_contents(source, options), options, parts)
    if kind == "npy":
        return _from_array(view_npy(content), options)
    if kind == "npz":
        return _from_array(read_npz(io.BytesIO(content), options, parts), options)
    if kind == "mtx":
        return _from_array(read_mtx(content, options), options)
    if kind == "parquet":
        cells, names = read_parquet(content, options)
        return measurements(cells, options, parts, Header(names))
    if kind == "workbook":
        return measurements(read_workbook(content, options, parts), options, parts)
    if kind == "text":
        return measurements(read_text(content, options), options, parts)
    raise ValueError(NOT_A_TABLE)


def _contents(file: IO[bytes], options: ReadOptions) -> bytes:
    """Counted as it comes, since the size of a pipe or a compressed file is not known."""
    chunks: list[bytes] = []
    while chunk := file.read(min(2**28, options.memory // COPIES_OF_TEXT + 1)):
        chunks.append(chunk)
        copies = COPIES_OF_TEXT if _kind(chunks[0]) == "text" else 2
        options.check_room(sum(map(len, chunks)) * copies)
    if not chunks:
        raise ValueError("The file is empty.")
    return b"".join(chunks)


def _unpacked(content: bytes, options: ReadOptions, parts: Parts) -> tuple[bytes, str]:
    """What lies inside any compression and archives, and its kind."""
    for _ in range(MOST_NESTED + 1):
        if (kind := _kind(content)) in DECOMPRESSORS:
            content = _contents(DECOMPRESSORS[kind](io.BytesIO(content)), options)
            continue
        if kind != "zip":
            return content, kind
        archive = zipfile.ZipFile(io.BytesIO(content))
        members = sorted(archive.infolist(), key=lambda member: -member.file_size)
        if not members or any(member.flag_bits & 1 for member in members):
            raise ValueError("The archive is empty, or needs a password.")
        names = [member.filename for member in members if not member.is_dir()]
        if {"[Content_Types].xml", "content.xml"} & set(names):
            return content, "other" if "word/document.xml" in names else "workbook"
        if all(name.endswith(".npy") for name in names):
            return content, "npz"
        content = _contents(archive.open(parts.pick(names, "file")), options)
    raise ValueError(f"The file is packed more than {MOST_NESTED} times over. Unpack it first.")


def _from_array(values: Array, options: ReadOptions) -> Table:
    if values.ndim < 2 or options.flatten:
        values = values.reshape(-1, values.shape[-1] if values.ndim > 1 else 1)
    options.check_room(max(values.shape[-1 - options.transpose :]) * BYTES_PER_NAME)
    names = [str(number + 1) for number in range(values.shape[-1])]
    if options.columns or options.drop:
        chosen, _ = choose(names, options)
        options.check_room(values.size // len(names) * len(chosen) * values.dtype.itemsize)
        values, names = values[..., chosen], [names[index] for index in chosen]
    table = mark_missing(Table(values, names, range(1, values.shape[-2] + 1)), options)
    ask_about_codes(table, options)
    return table
