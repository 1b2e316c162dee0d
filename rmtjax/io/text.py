"""Delimited text, split into columns."""

import csv
import io
import re
from itertools import islice

import charset_normalizer
import numpy as np
import pyarrow as pa
from pyarrow import csv as arrow_csv

from rmtjax.io import spelling
from rmtjax.io.cells import Cells
from rmtjax.io.layout import Layout, find_layout
from rmtjax.io.table import BYTES_PER_CELL, ReadOptions, rows_named

HEAD_ROWS = 200
HEAD_BYTES = 2**20
SNIFFED_ROWS = 20
SNIFFED_BYTES = 2**12
ENCODINGS = ["utf_8", "utf_16", "cp1252"]
DELIMITERS = ",;\t| "
PLAIN_NUMBER = re.compile(r"-?\d+([.,]\d+)?([eE][-+]?\d+)?")


def read_text(content: bytes, options: ReadOptions) -> Cells:
    """Rows are numbered as a spreadsheet shows them, blank ones included."""
    text = content if content.isascii() else _as_utf8(content, options.encoding)
    text = text.replace(b"\0", b"") if b"\0" in text else text  # fixed-width exports pad with it
    delimiter = _delimiter(_head(text, options), options)
    if delimiter == " ":  # columns aligned by any number of spaces
        text = _single_spaced(text)
    elif b'"' in text:
        text = text.replace(f'{delimiter} "'.encode(), f'{delimiter}"'.encode())
    lines = _head(text, options)
    try:
        reader = csv.reader(lines, delimiter=delimiter)
        head = [(row, reader.line_num) for row in reader]
    except csv.Error as error:
        raise ValueError(f"This is not a table of text ({error}).") from error
    layout = find_layout([row for row, _ in head], delimiter, options)
    above = "".join(lines[: head[layout.start - 1][1]]) if layout.start else ""
    body = pa.py_buffer(text)[len(above.encode()) :]
    count = text.count(b"\n" if b"\n" in text else b"\r") + 1
    options.check_room(count * len(layout.names) * BYTES_PER_CELL)
    first = head[layout.start][0]
    numeric = [index for index, cell in enumerate(first) if PLAIN_NUMBER.fullmatch(cell)]
    columns, odd = _split(body, layout, delimiter, b'"' in text, numeric)
    rows = layout.start + 1 + np.arange(len(columns) + len(odd))
    if count - 1 > rows[-1] and text.count(b'"') % 2:  # it has swallowed the lines below it
        raise ValueError(f"A quote is never closed, in row {rows[-1]} or above.")
    remarks = _remarks({layout.start + row.number: row for row in odd}, delimiter, layout.decimal)
    notes = [f"Skipped {rows_named(remarks)}, with no numbers."] if remarks else []
    rows = np.delete(rows, [row.number - 1 for row in odd])
    return Cells.of(columns, layout.names, rows, layout.notes + notes, layout.decimal, options)


def _as_utf8(content: bytes, encoding: str | None) -> bytes:
    # By default it turns down text with many symbols, and a table of numbers is that.
    match = charset_normalizer.from_bytes(
        content, cp_isolation=[encoding] if encoding else ENCODINGS, threshold=10
    ).best()
    if match is None:
        raise ValueError(
            f"This is not {encoding or 'UTF-8, UTF-16 or Windows-1252'} text. "
            "Name its --encoding, or its --format."
        )
    return str(match).encode()


def _single_spaced(text: bytes) -> bytes:
    blank = np.frombuffer(text, np.uint8) <= ord(" ")
    if b"\t" in text or blank[0] or text.endswith(b" ") or (blank[1:] & blank[:-1]).any():
        return b"\n".join(b" ".join(line.split()) for line in text.splitlines())
    return text


def _head(text: bytes, options: ReadOptions) -> list[str]:
    lines = io.TextIOWrapper(io.BytesIO(text), encoding="utf-8", newline="")
    head, size, above = [], 0, options.header_row or 0
    for line in islice(lines, above + HEAD_ROWS):
        head.append(line)
        size += len(line)
        if size > HEAD_BYTES and len(head) >= above + SNIFFED_ROWS:
            break
    return head


def _delimiter(head: list[str], options: ReadOptions) -> str:
    if options.delimiter is not None:
        names = {"tab": "\t", "\\t": "\t", "space": " "}
        delimiter = names.get(options.delimiter, options.delimiter)
        if len(delimiter.encode()) != 1 or delimiter in '"\r\n':
            raise ValueError(f"--delimiter is one character, 'tab' or 'space', not {delimiter!r}.")
        return delimiter
    # The last of these lines, since titles stand among the first.
    lines = [line.strip("\r\n") for line in head if line.strip()][-SNIFFED_ROWS:]
    if len(lines) > 1 and all(re.fullmatch(r"-?\d+,\d+", line) for line in lines):
        if options.decimal is None and not re.search(r"[^\d\s],", "".join(head)):
            raise ValueError(
                f"{lines[0]!r} may be one number or two. Name the decimal mark: "
                "--decimal . or --decimal ,"
            )
        return ";" if options.decimal == "," else ","
    import clevercsv  # slow to load, and only text needs it

    count = max(2, SNIFFED_BYTES // max(map(len, lines), default=1))
    sample = "\n".join(line[:SNIFFED_BYTES] for line in lines[-count:])
    dialect = clevercsv.Sniffer().sniff(sample, delimiters=DELIMITERS) if sample else None
    return (dialect and dialect.delimiter) or ","


def _split(
    body: pa.Buffer, layout: Layout, delimiter: str, quoted: bool, numeric: list[int]
) -> tuple[pa.Table, list[arrow_csv.InvalidRow]]:
    """The columns, as numbers where every cell is plainly one, and the rows of another width.

    The parser is quicker if it is told which columns seem `numeric`.
    """
    names = list(map(str, range(len(layout.names))))

    def read(numeric: list[int], threads: bool) -> tuple[pa.Table, list[arrow_csv.InvalidRow]]:
        odd = []

        def set_aside(row: arrow_csv.InvalidRow) -> str:
            odd.append(row)
            return "skip"

        block = min(2**30, max(2**22, 2**11 * len(names)))
        columns = arrow_csv.read_csv(
            body,
            arrow_csv.ReadOptions(column_names=names, use_threads=threads, block_size=block),
            arrow_csv.ParseOptions(
                delimiter=delimiter,
                ignore_empty_lines=False,
                newlines_in_values=quoted,
                invalid_row_handler=set_aside,
            ),
            arrow_csv.ConvertOptions(
                column_types=dict.fromkeys(map(str, numeric), pa.float64()),
                null_values=spelling.MISSING,
                true_values=[],
                false_values=[],
                decimal_point=layout.decimal or ".",
            ),
        )
        return columns, odd

    try:
        columns, odd = read(numeric, threads=True)
    except pa.ArrowInvalid:  # one of those columns holds a word
        columns, odd = read(numeric := [], threads=True)
    # With threads, the parser does not know the odd rows' numbers.
    return read(numeric, threads=False) if odd else (columns, odd)


def _remarks(
    odd: dict[int, arrow_csv.InvalidRow], delimiter: str, decimal: str | None
) -> list[int]:
    """The numbers of those odd rows that are comments or footnotes. One with data is an error."""
    written = {number: row for number, row in odd.items() if row.text.strip(delimiter + ' \t"')}
    cells = [
        (number, cell.strip('"'))
        for number, row in written.items()
        if not row.text.startswith("#")
        for cell in re.split(f"[{re.escape(delimiter)}\r\n]", row.text)
    ]
    numeric = ~np.isnan(spelling.parse(spelling.tidy([cell for _, cell in cells]), decimal)[0])
    if numeric.any():
        number = cells[numeric.argmax()][0]
        raise ValueError(
            f"Row {number} has {odd[number].actual_columns} fields, and the table has "
            f"{odd[number].expected_columns}. Look for a stray {delimiter!r} or quote, or a file "
            "cut short."
        )
    return list(written)
