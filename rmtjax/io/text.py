"""Delimited text, split into cells."""

import csv
import io
import re

import charset_normalizer
import pyarrow as pa
import pyarrow.compute as pc

from rmtjax.io.cells import Cells
from rmtjax.io.question import Answer, Question
from rmtjax.io.table import ReadOptions

HEAD_ROWS, SNIFFED_ROWS, SNIFFED_BYTES = 200, 20, 2**12
ENCODINGS = ["utf_8", "utf_16", "cp1252"]
DELIMITERS = ",;\t| "
NAMED_DELIMITERS = {"tab": "\t", "\\t": "\t", "space": " "}
# A column with decimal commas, under one name at most, or two columns of whole numbers.
ONE_OR_TWO = re.compile(rb"([^,\r\n]*[\r\n]+)?(?P<first>-?\d+,\d+)([\r\n]+-?\d+,\d+)++\s*")


def read_text(content: bytes, options: ReadOptions) -> Cells:
    """Rows are numbered as a spreadsheet shows them, blank ones included."""
    text = content if content.isascii() else _as_utf8(content, options.encoding)
    text = text.replace(b"\0", b"")  # fixed-width exports pad with it
    if not (options.decimal or options.delimiter) and (match := ONE_OR_TWO.fullmatch(text)):
        raise Question(
            f"{match['first'].decode()!r} may be one number or two.",
            Answer("it is one", {"decimal": ","}),
            Answer("it is two", {"decimal": "."}),
        )
    lines = text.splitlines() or [b""]
    delimiter = NAMED_DELIMITERS.get(options.delimiter or "", options.delimiter)
    delimiter = delimiter or _sniffed(lines[: (options.header_row or 0) + HEAD_ROWS], options)
    if len(delimiter) != 1 or delimiter in '"\r\n':
        raise ValueError(f"The delimiter is one character, 'tab' or 'space', not {delimiter!r}.")
    if b'"' in text:
        fields = _split_quoted(text.decode(), delimiter)
    elif delimiter == " ":  # columns aligned by any number of spaces
        fields = pc.ascii_split_whitespace(pc.ascii_trim_whitespace(_strings(lines)))
    else:
        fields = pc.split_pattern(_strings(lines), delimiter)
    return Cells.of_fields(fields, delimiter, options)


def _strings(lines: list[bytes]) -> pa.Array:
    return pa.array(lines, pa.large_binary()).view(pa.large_string())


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


def _sniffed(head: list[bytes], options: ReadOptions) -> str:
    """The delimiter of the last of these lines, since titles stand among the first."""
    import clevercsv  # slow to load, and only text needs it

    lines = [line[:SNIFFED_BYTES] for line in head if line.strip()][-SNIFFED_ROWS:]
    count = max(2, SNIFFED_BYTES // max(map(len, lines), default=1))
    sample = b"\n".join(lines[-count:]).decode(errors="ignore")
    possible = [d for d in DELIMITERS if d != options.decimal or '"' in sample]
    dialect = clevercsv.Sniffer().sniff(sample, delimiters=possible) if sample else None
    return (dialect and dialect.delimiter) or possible[0]


def _split_quoted(text: str, delimiter: str) -> pa.Array:
    # The extra line comes back as a row of its own unless a quote has swallowed it.
    lines = io.StringIO(text + "\n.", newline="")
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
    return pa.array(rows, pa.large_list(pa.large_string()))
