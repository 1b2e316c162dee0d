"""The names of a table's columns: in one row or several, words or numbers."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rmtjax.io.cells import HEAD_ROWS, Cells
from rmtjax.io.question import Answer, Question
from rmtjax.io.triangle import is_staircase
from rmtjax.io.unlike import is_unlike_row

IDENTIFIER = re.compile(r"(?i:(.*[ _.-])?id|id[ _.-].*)|.*[a-z](ID|Id)")
# These name identifiers too, but only above whole numbers.
COUNTER = re.compile(
    r"(?i)#|no\.?|nr\.?|row ?(names?|num(ber)?)?|index|unnamed: 0|obs|case|subject|participant"
    r"|patient|respondent|sample|[fi]id|zip( ?code)?|postcode|gene|probe|entrez|name"
)
CONTROL_CODES = re.compile(r"[\x00-\x1f\x7f-\x9f]")
MOST_LEVELS = 6
# So many measurements fall in order by chance once in 20,000 rows.
ORDERED_LABELS = 8


class Header(NamedTuple):
    """`names` has a blank for each unnamed column. `levels` are the header's rows, if several."""

    names: list[str]
    rows: Sequence[int] = ()
    levels: Sequence[list[str]] = ()


def header_at(cells: Cells, row: int, body: Cells) -> Header:
    """The header that the user has named: a row's number, or 0 for none."""
    if not row:
        return Header([""] * table_width(body))
    return Header(_names(cells, row - 1, body, insist=True) or [], [row])


def find_header(cells: Cells, start: int) -> tuple[Header, int]:
    """The header of a table whose numbers begin at `start`, and its first row of data."""
    body = cells[start : start + HEAD_ROWS]
    late = body[len(body) // 2 :]
    numeric = late.numbers.sum(0) >= np.maximum(late.words.sum(0), 1)
    numeric = np.asarray(numeric if numeric.any() else body.numbers.any(0))
    numbers, words = (kind[:, numeric].sum(1) for kind in (body.numbers, body.words))
    full = int(np.argmax((2 * numbers >= numbers.max()) & (numbers >= words)))
    whole = cells[start:]
    first = start if is_staircase(whole.numbers) else start + full
    levels = _levels(cells, start, whole)
    worded = [row for row, names in levels.items() if 2 * _count(names, numeric) >= numeric.sum()]
    repeated = all(len(set(levels[row])) < numeric.sum() for row in worded)
    if (repeated or first > start) and are_names(cells[first:], bool(worded) and repeated):
        start, worded = first + 1, [first]
        levels = _levels(cells, first, cells[start:])
        levels[first] = _names(cells, first, cells[start:], insist=True) or []
    elif not worded:
        if start and 2 * cells.words[start - 1].sum() > max(body.widths[0], 8):
            _names(cells, start - 1, whole, insist=True)  # too long for a title
        if first > start:  # a sentence with a number in it may stand above
            start += int(np.argmax((body.widths == table_width(whole)) | ~body.words.any(1)))
        _refuse_doubtful_names(cells[start:])
        return Header([""] * table_width(whole)), start
    # Names differ from one another more than the groups above them and the units below.
    main = max(worded, key=lambda row: len(set(levels[row]) - {""}))
    return _joined(levels, main, numeric, cells.rows), start


def _count(names: list[str], numeric: np.ndarray) -> int:
    return sum(bool(name) and wanted for name, wanted in zip(names, numeric.tolist(), strict=False))


def table_width(body: Cells) -> int:
    if is_staircase(body.numbers):
        return int(body.widths.max())
    return int(np.bincount(body.widths, minlength=1).argmax())


def _levels(cells: Cells, start: int, body: Cells) -> dict[int, list[str]]:
    """The names in the block of rows above `start`, for the rows that are as wide as the table."""
    counts = (cells.words[:start] | cells[:start].numbers).sum(1)
    filled = np.flatnonzero(counts)[-MOST_LEVELS:]
    # A blank row parts titles from names, but also names from the heading of a first section.
    begins = np.r_[False, np.diff(filled) > 1][: len(filled)]
    wide = np.logical_or.accumulate(counts[filled][::-1] > 1)[::-1]
    filled = filled[np.flatnonzero(begins & (wide | ~wide.any())).max(initial=0) :]
    found = {int(row): _names(cells, row, body) for row in filled}
    return {row: names for row, names in found.items() if names}


def _names(cells: Cells, row: int, body: Cells, insist: bool = False) -> list[str] | None:
    """A name for each column. The row may lack its corner, as R writes it."""
    width = table_width(body)
    names = cells.text(np.s_[row, : cells.widths[row]])
    if names[:1] == ["#"] and len(names) > width:  # as `numpy.savetxt` writes it
        names = names[1:]
    if len(names) == width - 1 > 0:
        ends_blank = not (body.words | body.numbers)[:, width - 1].any()
        return [*names, ""] if ends_blank else ["", *names]
    if len(names) >= width and (not any(names[width:]) or is_staircase(body.numbers)):
        return [names[0].removeprefix("# "), *names[1:width]]
    if insist:
        raise Question(
            f"Row {cells.rows[row]} has {len(names)} names, but the rows below it have {width} "
            "fields.",
            Answer("the names stand in another row", {"header_row": None}),
            Answer("there are no names", {"header_row": 0}),
            Answer("another character separates the columns", {"delimiter": None}),
        )
    return None


def _joined(
    levels: dict[int, list[str]], main: int, numeric: np.ndarray, rows: np.ndarray
) -> Header:
    """The main row's names; if they repeat, those of all rows, as in `Close AAPL`."""
    names, used = levels[main], [main]
    over = {row: level for row, level in levels.items() if _count(level, numeric) > (row != main)}
    spread = [_spread(level) if row < main else level for row, level in sorted(over.items())]
    measured = [name for name, wanted in zip(names, numeric, strict=False) if wanted and name]
    if len(set(measured)) < len(measured):
        joined = (" ".join(filter(None, parts)) for parts in zip(*spread, strict=True))
        names = [
            both if wanted else name
            for both, name, wanted in zip(joined, names, numeric, strict=False)
        ]
        used = list(over)
    # Columns of labels may be named in a row of their own, last, as pandas writes them.
    last = max(levels)
    own_row = len(over) > 1 and last not in over
    for row in [last] if own_row else over:
        pairs = zip(levels[row], names, strict=True)
        names = [(other or name) if own_row else (name or other) for other, name in pairs]
    return Header(names, rows[used + [last] * own_row].tolist(), spread if len(over) > 1 else ())


def _spread(names: list[str]) -> list[str]:
    """A name in a merged cell stands above the columns to its right too."""
    places = np.where(list(map(bool, names)), np.arange(len(names)), 0)
    return [names[place] for place in np.maximum.accumulate(places)]


def are_names(cells: Cells, grouped: bool = False) -> bool:
    """Is the first row a header of numbers, such as years, wavelengths or identifiers?

    They may repeat if they are `grouped` by a row above.
    """
    if len(cells) < 3 or np.isinf(cells.values[:2]).any():
        return False
    if is_staircase(cells[1:].numbers):
        return not is_staircase(cells.numbers)
    head = cells[:HEAD_ROWS]
    named = head.numbers[0]
    labels, data = head.values[0, named], head.values[1:, named]
    if len(labels) >= ORDERED_LABELS and _in_order(labels):
        return _is_even(labels) > _is_even(data[0]) or not any(map(_in_order, data[:2]))
    if len(labels) < 2 or (len(set(labels)) < len(labels) and not grouped):
        return False
    corner = _has_corner(head)
    even = list(labels) == [0, 1] or (
        len(labels) > 2 and _is_even(labels) and labels[1] >= labels[0] + 1
    )
    like_the_data = 2 * (data == labels).any(0).sum() >= len(labels)  # ratings can run 1, 2, 3
    if even and (corner or not like_the_data):
        return True
    if (labels % 1).any() or len(labels) < 3:
        return False
    return (corner and not like_the_data) or is_unlike_row(labels, cells.values[1:, named])


def _refuse_doubtful_names(cells: Cells) -> None:
    """A plain word before distinct whole numbers may be a header, or the first row of counts."""
    labels, corner = cells.values[0, cells.numbers[0]], cells.text(np.s_[0, 0])[0]
    if (
        corner.isalpha()
        and len(set(labels)) == len(labels) > 3
        and (np.rint(labels) == labels).all()
    ):
        row = int(cells.rows[0])
        raise Question(
            f"Row {row}, which begins {corner[:40]}, {labels[0]:.15g}, may hold names or values.",
            Answer("it holds the columns' names", {"header_row": row}),
            Answer("it holds values", {"header_row": 0}),
        )


def _has_corner(head: Cells) -> bool:
    """Is the first cell absent, or unlike all below it, as `gene` is above `TP53` or `7157`?"""
    if head.widths[0] == head.widths[1] - 1:
        return True
    column = int((head.words | head.numbers)[1:].any(0).argmax())
    texts = head.text(np.s_[:, column])
    if IDENTIFIER.fullmatch(texts[0]) or COUNTER.fullmatch(texts[0]):
        return True
    first, *others = map(_shape, texts)
    regular = 2 * len(set(others)) <= len(others)
    return (regular or not first) and first not in others and not head.numbers[0, column]


def _shape(text: str) -> str:
    for pattern, letter in ("[a-z]+", "a"), ("[A-Z]+", "A"), (r"\d+", "0"):
        text = re.sub(pattern, letter, text)
    return text


def _is_even(row: np.ndarray) -> bool:
    return np.allclose(np.diff(row), row[1] - row[0], atol=0)


def _in_order(row: np.ndarray) -> bool:
    return bool((row[1:] > row[:-1]).all() or (row[1:] < row[:-1]).all())


def distinct(names: Sequence[str]) -> list[str]:
    """Printable names, with a column's number standing for a blank or telling twins apart."""
    names = [" ".join(CONTROL_CODES.sub(" ", name).split()) for name in names]
    counts = Counter(names)
    return [
        f"{name} ({number})" if name and counts[name] > 1 else name or str(number)
        for number, name in enumerate(names, 1)
    ]
