"""Where tables stand among a file's rows: below titles, above footnotes, one under another."""

from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

from rmtjax.io.cells import HEAD_ROWS, Cells
from rmtjax.io.choice import Parts
from rmtjax.io.header import Header, are_names, find_header, header_at, table_width
from rmtjax.io.table import ReadOptions, skipped
from rmtjax.io.triangle import is_staircase

COMMENT = r"^#(\s|#|$|[a-z])"
# Smaller blocks of numbers are a preamble's settings or a footer's statistics.
FEWEST_ROWS, ALWAYS_ENOUGH_ROWS, FEWEST_COLUMNS = 3, 10, 2
MOST_GAPS_SEARCHED = 100  # for a header of numbers below them


class Span(NamedTuple):
    """Titles and names stand from `top`, numbers from `start` and before `end`."""

    top: int
    start: int
    end: int


def find_table(cells: Cells, options: ReadOptions, parts: Parts) -> tuple[Header, Cells, list[str]]:
    """The header and the rows of the wanted table, and notes on the rows that were skipped."""
    filled = (cells.words | cells.numbers).any(1)
    comments = np.asarray(pc.match_substring_regex(cells.written(np.s_[:, 0]), COMMENT))
    numbered = cells.numbers.any(1) & ~comments & (cells.rows > (options.header_row or 0))
    if not numbered.any():
        below = f" below row {options.header_row}" if options.header_row else ""
        raise ValueError(f"The file holds no {'numbers' if filled.any() else 'data'}{below}.")
    spans = _spans(cells, filled, numbered, comments)
    titles = [f"{k}: {_title(cells, span)}" for k, span in enumerate(spans, 1)]
    chosen = titles.index(parts.pick(titles[: 1 if options.header_row else None], "table"))
    top, start, end = spans[chosen]
    if options.header_row is None:
        header, start = find_header(cells[top:end], start - top)
        start += top
    else:
        header = header_at(cells, options.header_row, cells[start:end])
    above = filled[top:start] & ~np.isin(cells.rows[top:start], header.rows)
    last = len(cells) if chosen + 1 == len(spans) else end
    body, numbered = cells[start:end], numbered[start:end]
    set_off = comments[start:end] | ~np.r_[True, filled[:-1]][start:end]
    remarks = ~numbered & (set_off | _are_remarks(body, numbered, header))
    notes = [] if header.rows else ["There is no header: columns go by their numbers."]
    if header.rows and not options.header_row and cells[start - 1 : start].numbers.sum() > 1:
        notes.append(f"Took the numbers in row {cells.rows[start - 1]} for the columns' names.")
    notes += skipped(cells.rows[top:start][above].tolist(), "above the data")
    notes += skipped(body.rows[remarks & filled[start:end]].tolist(), "with no numbers")
    notes += skipped(cells.rows[end:last][filled[end:last]].tolist(), "below the data")
    kept = filled[start:end] & ~remarks
    body = body if kept.all() else body[kept]
    _check_widths(body)
    return header, body, notes


def _spans(
    cells: Cells, filled: np.ndarray, numbered: np.ndarray, comments: np.ndarray
) -> list[Span]:
    """A table begins at a row of names, or where the width changes after a gap."""
    named = _name_rows(cells, numbered) & ~comments
    rows = np.flatnonzero(numbered & ~named)
    names, titles, blanks = (
        np.diff(np.cumsum(kind)[rows]) > 0 for kind in (named, filled & ~numbered, ~filled)
    )
    names |= (titles | blanks) & (abs(np.diff(cells.widths[rows])) > 1)
    for gap in np.flatnonzero((titles | blanks) & ~names)[:MOST_GAPS_SEARCHED]:
        below = rows[gap + 1 : gap + HEAD_ROWS]
        names[gap] = are_names(cells[below[below - below[0] == np.arange(len(below))]])
    counts, set_off = cells.numbers.sum(1), np.r_[False, ~filled[:-1]] | np.r_[named[1:], False]
    runs = [
        _without_footer(run, counts, set_off) for run in np.split(rows, np.flatnonzero(names) + 1)
    ]
    largest = max(runs, key=lambda run: counts[run].sum())
    fewest = np.clip(len(largest) // 20, FEWEST_ROWS, ALWAYS_ENOUGH_ROWS)
    tables = [run for run in runs if len(run) >= fewest and counts[run].max() >= FEWEST_COLUMNS]
    tables = tables if any(run is largest for run in tables) else [largest]
    ends = [int(run[-1]) + 1 for run in tables]
    return [Span(t, r[0], e) for t, r, e in zip([0, *ends], tables, ends, strict=False)]


def _name_rows(cells: Cells, numbered: np.ndarray) -> np.ndarray:
    """Rows with words above most of the next row's numbers."""
    rows, named = np.flatnonzero(numbered), np.zeros(len(cells), bool)
    worded = np.flatnonzero(cells.words[: rows[-1]].sum(1) >= 2)
    below = cells.numbers[rows[np.searchsorted(rows, worded, "right")]]
    over = cells.words[worded] & below
    likely = 2 * over.sum(1) >= np.maximum(below.sum(1), 3)
    counts = cells.numbers.sum(1)
    for row, columns in zip(worded[likely], over[likely], strict=True):
        named[row] = row <= rows[:FEWEST_ROWS][-1] or columns.sum() > 3 * counts[row]
        if row > rows[0] and numbered[row - 1] and numbered[row + 1]:
            # Amid the numbers it may be an odd sample, or the header again where files were joined.
            texts = cells.text(np.s_[row, columns])
            again = rows[0] and texts == cells.text(np.s_[rows[0] - 1, columns])
            named[row] = not numbered[row] and len(set(texts)) == len(texts) and not again
    return named


def _without_footer(run: np.ndarray, counts: np.ndarray, set_off: np.ndarray) -> np.ndarray:
    """Less its last rows, if they are set off and hold one number each, as a remark may."""
    cuts = np.flatnonzero(set_off[run[1:]]) + 1
    body, tail = np.split(run, cuts[-1:]) if len(cuts) else (run, run)
    return body if counts[tail].max() == 1 < np.median(counts[body]) - 1 else run


def _title(cells: Cells, span: Span) -> str:
    """The last lone piece of text above the numbers, or else their rows."""
    above = cells[span.top : span.start]
    counts = above.words.sum(1)
    lone = (counts == 1) | ((counts > 1) & (above.widths < cells.widths[span.start] - 1))
    title = " ".join(" ".join(above.text(np.flatnonzero(lone)[-1:])).split())[:60]
    return title or f"rows {cells.rows[span.start]} to {cells.rows[span.end - 1]}"


def _are_remarks(body: Cells, numbered: np.ndarray, header: Header) -> np.ndarray:
    """Short lines and the header again. A full row of words is left to be an error."""
    remarks = body.widths != np.median(body.widths[numbered])
    for row in np.flatnonzero(~numbered & ~remarks & (body.words.sum(1) > 1)):
        remarks[row] = body.text(row)[: len(header.names)] == header.names
    return remarks


def _check_widths(body: Cells) -> None:
    width = table_width(body)
    if len(odd := np.flatnonzero(body.widths != width)) and not is_staircase(body.numbers):
        raise ValueError(
            f"Row {body.rows[odd[0]]} has {body.widths[odd[0]]} fields, and the table has {width}. "
            "Look for a stray separator or quote, or a file cut short."
        )
