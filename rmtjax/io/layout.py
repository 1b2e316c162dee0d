"""Where a table stands among the first rows of a file: below titles, with or without a header."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from rmtjax.io import spelling
from rmtjax.io.table import ReadOptions, rows_named

MOST_COLUMNS_SAMPLED = 200
# So many measurements fall in order by chance once in 20,000 rows.
ORDERED_LABELS = 8


@dataclass(frozen=True)
class Layout:
    """`names` has a blank for each unnamed column, and `start` rows stand above the data."""

    names: list[str]
    start: int
    decimal: str | None
    notes: list[str]


def find_layout(head: list[list[str]], delimiter: str, options: ReadOptions) -> Layout:
    """The layout that the first rows show. The header may lack the corner, as R writes it."""
    head = [_uncommented(row, delimiter) for row in head]
    filled = [index for index, row in enumerate(head) if "".join(row).strip()]
    if not filled:
        raise ValueError("The file holds no data.")
    below = [index for index in filled if index >= (options.header_row or 0)]
    if not below:
        raise ValueError(f"There is no data below row {options.header_row}.")
    widths = Counter(len(head[index]) for index in below)
    width = max(widths, key=lambda width: (widths[width] * min(width, 2), width))
    values, words, decimal = _sample(head, below, width, delimiter, options)
    if options.header_row is None:
        header, start = _find_header(head, values, words)
    else:
        header, start = options.header_row - 1 if options.header_row else None, below[0]
    names = [] if header is None else [name.strip() for name in head[header]]
    if "".join(names[width:]) or 0 < len(names) < width - 1:
        raise ValueError(
            f"Row {(header or 0) + 1} has {len(names)} names, but the rows below it have {width} "
            "fields. Check the --delimiter, or give the --header-row."
        )
    if len(names) == width - 1 and not any(head[index][-1].strip() for index in below[-1:]):
        names.append("")  # only the data rows end in a delimiter
    notes = ["There is no header: columns go by their numbers."] * (header is None)
    if skipped := [index + 1 for index in filled if index < start and index != header]:
        notes.append(f"Skipped {rows_named(skipped)}, above the data.")
    return Layout(([""] * (width - len(names)) + names)[:width], start, decimal, notes)


def _uncommented(row: list[str], delimiter: str) -> list[str]:
    """`numpy.savetxt` writes a header behind a comment sign."""
    return row[1:] if delimiter == " " and row[:1] == ["#"] else row


def _sample(
    head: list[list[str]], below: list[int], width: int, delimiter: str, options: ReadOptions
) -> tuple[np.ndarray, np.ndarray, str | None]:
    """The numbers and the words in the columns that mostly hold numbers, and the decimal mark."""
    kept = min(width, MOST_COLUMNS_SAMPLED)
    cells = np.full((len(head), kept), "", object)
    for index in below:
        row = head[index]
        corner = len(row) == width - 1 > 1 and not row[0].startswith("#")
        # Among spaces, a longer row is a sentence.
        if len(row) == width or corner or (len(row) > width and delimiter != " "):
            cells[index] = ([""] * corner + row)[:kept]
    texts = spelling.tidy(cells.ravel())
    rows = np.arange(cells.size) // kept + 1
    decimal = options.decimal or spelling.decimal_mark(texts, rows, delimiter)
    values, words = (
        a.reshape(cells.shape) for a in spelling.parse(texts, decimal, options.missing)
    )
    late = below[len(below) // 2 :]
    numeric = (~np.isnan(values[late])).sum(0) >= np.maximum(words[late].sum(0), 1)
    if not numeric.any():
        numeric = ~np.isnan(values).all(0)
    return values[:, numeric], words[:, numeric], decimal


def _find_header(
    head: list[list[str]], values: np.ndarray, words: np.ndarray
) -> tuple[int | None, int]:
    """The indices of the header, if there is one, and of the first row of data."""
    numbers, worded = (~np.isnan(values)).sum(1), words.sum(1)
    if not numbers.any():
        raise ValueError("The first rows hold no column of numbers.")
    first = int(np.argmax((2 * numbers >= numbers.max()) & (numbers > worded)))
    if _are_labels(values[first:]):
        return first, first + 1
    headers = [index for index in range(first) if 2 * worded[index] >= values.shape[1]]
    if not headers:
        return None, int(np.argmax(numbers > 0))
    # Names differ from one another more than the groups above them and the units below.
    header = max(headers, key=lambda index: len({cell.strip() for cell in head[index]} - {""}))
    return header, headers[-1] + 1 + int(np.argmax(numbers[headers[-1] + 1 :] > 0))


def _are_labels(values: np.ndarray) -> bool:
    """Is the first row a header of numbers, such as years, wavelengths or 0, 1, 2?"""
    named = ~np.isnan(values[0])
    labels, data = values[0, named], values[1:, named]
    if len(data) < 2 or np.isinf(values[:2]).any():
        return False
    if len(labels) >= ORDERED_LABELS and _in_order(labels):
        return _is_even(labels) > _is_even(data[0]) or not any(map(_in_order, data[:2]))
    even = list(labels) == [0, 1] or (
        len(labels) > 2 and _is_even(labels) and labels[1] >= labels[0] + 1
    )
    like_the_data = 2 * (data == labels).any(0).sum() >= len(labels)  # ratings can run 1, 2, 3
    return bool(even and (not like_the_data or not named[0]))


def _is_even(row: np.ndarray) -> bool:
    return np.allclose(np.diff(row), row[1] - row[0], atol=0)


def _in_order(row: np.ndarray) -> bool:
    return bool((row[1:] > row[:-1]).all() or (row[1:] < row[:-1]).all())
