"""Delimited text, split into cells."""

import csv
import io
import re
from dataclasses import replace
from functools import partial
from itertools import chain, islice

import charset_normalizer
import numpy as np
import pyarrow as pa

from rmtjax._core.devices import cores
from rmtjax._core.stopping import helpers
from rmtjax.io.cells import HEAD_ROWS, Cells
from rmtjax.io.question import Answer, Question
from rmtjax.io.table import BYTES_PER_CELL, ReadOptions

# Strings, the place of each field among them, and how many fields each row has.
Fields = tuple[pa.Array, np.ndarray, np.ndarray]

BYTES_AT_ONCE = 2**19
SPACE, EOL, QUOTE = b' \n"'
SNIFFED_ROWS, SNIFFED_BYTES = 20, 2**12
ENCODINGS = ["utf_8", "utf_16", "cp1252"]
DELIMITERS = ",;\t| "
NAMED_DELIMITERS = {"tab": "\t", "\\t": "\t", "space": " "}
# A column with decimal commas, under one name at most, or two columns of whole numbers.
ONE_OR_TWO = re.compile(rb"([^,\n]*\n+)?(?P<first>-?\d+,\d+)(\n+-?\d+,\d+)++\s*")


def read_text(content: bytes, options: ReadOptions) -> Cells:
    """Rows are numbered as a spreadsheet shows them, blank ones included."""
    text = content if content.isascii() else _as_utf8(content, options.encoding)
    text = text.replace(b"\0", b"")  # fixed-width exports pad with it
    if b"\r" in text:
        text = text.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    if not (options.decimal or options.delimiter) and (match := ONE_OR_TWO.fullmatch(text)):
        raise Question(
            f"{match['first'].decode()!r} may be one number or two.",
            Answer("it is one", {"decimal": ","}),
            Answer("it is two", {"decimal": "."}),
        )
    delimiter = NAMED_DELIMITERS.get(options.delimiter or "", options.delimiter)
    delimiter = delimiter or _sniffed(text, options)
    if len(delimiter) != 1 or delimiter in '"\r\n':
        raise ValueError(f"The delimiter is one character, 'tab' or 'space', not {delimiter!r}.")
    texts, fields, widths = _split(text, delimiter, options) or _split_quoted(text, delimiter)
    shape = len(widths), int(widths.max(initial=1))
    options.check_room(shape[0] * shape[1] * BYTES_PER_CELL)
    if (widths == shape[1]).all():
        places = fields.reshape(shape)
    else:
        places = np.full(shape, -1)
        places[np.arange(shape[1]) < widths[:, None]] = fields
    return replace(Cells.of(places, texts, options, delimiter=delimiter), widths=widths)


def _split(text: bytes, delimiter: str, options: ReadOptions) -> Fields | None:
    """The fields, as a view of the text. None if a quote does more than enclose a plain field."""
    if not delimiter.isascii():
        return None
    cuts = [0]
    while cuts[-1] < len(text) or len(cuts) == 1:
        cuts.append(text.find(b"\n", cuts[-1] + BYTES_AT_ONCE) + 1 or len(text))
    bounds, widths, count = [], [], 0
    with helpers(cores()) as pool:
        for part in pool.map(partial(_bounds, text, delimiter), cuts, cuts[1:]):
            if part is None:
                return None
            options.check_room((count := count + len(part[0])) * BYTES_PER_CELL)
            bounds.append(part[0].ravel())
            widths.append(part[1])
    # Every other string is what stands between two fields.
    offsets = pa.py_buffer(np.concatenate([*bounds, [len(text)]]))
    texts = pa.LargeStringArray.from_buffers(2 * count, offsets, pa.py_buffer(text))
    return texts, np.arange(0, 2 * count, 2), np.concatenate(widths)


def _bounds(
    text: bytes, delimiter: str, start: int, stop: int
) -> tuple[np.ndarray, np.ndarray] | None:
    """Where each field of these lines starts and ends, and how many fields each line has."""
    lines = text[start:stop]
    codes = np.frombuffer(lines if lines.endswith(b"\n") else lines + b"\n", np.uint8)
    aligned = delimiter == " "  # by any number of spaces and tabs
    ends = np.flatnonzero(codes <= SPACE if aligned else (codes == ord(delimiter)) | (codes == EOL))
    starts, line_ends = np.r_[0, ends[:-1] + 1], ends[codes[ends] == EOL]
    if aligned:
        starts, ends = starts[starts < ends], ends[starts < ends]
    widths = np.diff(np.searchsorted(ends, line_ends, "right"), prepend=0)
    if b'"' in lines:
        quoted = (codes[starts] == QUOTE) & (codes[ends - 1] == QUOTE) & (ends > starts + 1)
        if 2 * quoted.sum() != np.count_nonzero(codes == QUOTE):
            return None
        starts, ends = starts + quoted, ends - quoted
    return np.stack([starts, ends], 1) + start, widths


def _as_utf8(content: bytes, encoding: str | None) -> bytes:
    # By default it turns down text with many symbols, and a table of numbers is that.
    match = charset_normalizer.from_bytes(
        content, cp_isolation=[encoding] if encoding else ENCODINGS, threshold=10
    ).best()
    if match is None:
        raise Question(
            f"This is not {encoding or 'UTF-8, UTF-16 or Windows-1252'} text.",
            Answer("it is text in another encoding", {"encoding": None}),
        )
    return str(match).encode()


def _sniffed(text: bytes, options: ReadOptions) -> str:
    """The delimiter of the lines some way down, since titles stand among the first."""
    import clevercsv  # slow to load, and only text needs it

    head = islice(io.BytesIO(text), (options.header_row or 0) + HEAD_ROWS)
    lines = [line[:SNIFFED_BYTES].rstrip(b"\n") for line in head if line.strip()][-SNIFFED_ROWS:]
    count = max(2, SNIFFED_BYTES // max(map(len, lines), default=1))
    sample = b"\n".join(lines[-count:]).decode(errors="ignore")
    possible = [d for d in DELIMITERS if d != options.decimal or '"' in sample]
    dialect = clevercsv.Sniffer().sniff(sample, delimiters=possible) if sample else None
    return (dialect and dialect.delimiter) or possible[0]


def _split_quoted(text: bytes, delimiter: str) -> Fields:
    # The extra line comes back as a row of its own unless a quote has swallowed it.
    lines = io.StringIO(text.decode() + "\n.", newline="")
    reader = csv.reader(
        map(str.strip, lines) if delimiter == " " else lines,
        delimiter=delimiter,
        skipinitialspace=True,
    )
    rows: list[list[str]] = []
    try:
        rows.extend(reader)
    except csv.Error:  # a field has outgrown the parser's limit
        rows.append([])
    if rows.pop() != ["."]:
        raise ValueError(f"A quote is never closed, in row {len(rows) + 1} or above.")
    texts = pa.array(chain.from_iterable(rows), pa.large_string())
    return texts, np.arange(len(texts)), np.array(list(map(len, rows)))
