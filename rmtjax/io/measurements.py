"""Which rows and columns of a file are measurements, and why the others are not."""

import re
from collections import Counter
from dataclasses import replace

import numpy as np
import pyarrow.compute as pc

from rmtjax.io.cells import Cells
from rmtjax.io.choice import choose
from rmtjax.io.table import ReadOptions, Table, rows_named

IDENTIFIER = re.compile(r"(?i:(.*[ _.-])?id|id[ _.-].*)|.*[a-z](ID|Id)")
# These name identifiers too, but only above whole numbers.
COUNTER = re.compile(
    r"(?i)#|no\.?|nr\.?|row ?(names?|num(ber)?)?|index|unnamed: 0|obs|case|subject|participant"
    r"|patient|respondent|sample|[fi]id|zip( ?code)?|postcode"
)
DATE = re.compile(r"(?i)(.*[ _.-])?(dates?|datum|datetime|timestamp)([ _.-].*)?")
# These name dates only above numbers that never fall: a time may be a measurement.
PERIOD = re.compile(r"(?i)(t|time|day|week|month|quarter|year|period)( ?[(\[].*)?")
WRITTEN_DATE = r"^\d{1,4}[-./ ](\d\d?|[A-Za-z]{3})[-./ ]\d"
TOTAL = r"(?i)^((grand )?totals?|sum|summe|gesamt|mean|average|median|sd|std|min|max):?$"
LEADING_COLUMNS = 3  # there, or last, stand the codes that a table is sorted by
RISING_ROWS = 10  # so many whole numbers do not rise by chance


def measurements(cells: Cells, options: ReadOptions) -> tuple[Table, list[str] | None]:
    """The chosen columns that hold measurements, and the rows' labels if they will be needed."""
    cells = _without_remarks(cells)
    names = _distinct(cells.names)
    chosen, insisted = choose(names, options)
    reasons = {i: why for i in chosen if i not in insisted and (why := _reason(cells, i))}
    kept = [index for index in chosen if index not in reasons]
    nameless = {index for index in reasons if not cells.names[index] and reasons[index] == "empty"}
    set_aside = {names[index]: why for index, why in reasons.items() if index not in nameless}
    table = Table(
        cells.values, [names[i] for i in kept], cells.rows.tolist(), set_aside, cells.notes
    )
    if not kept:
        raise ValueError(" ".join(["No column of measurements is left.", *table.report()]))
    if (strays := cells.words[:, kept]).any():
        row, column = divmod(int(strays.argmax()), len(kept))
        raise ValueError(
            f"Row {cells.rows[row]}, column {table.columns[column]}: "
            f"{cells.texts[kept[column]][row].as_py()[:40]!r} is not a number. Correct it, name "
            "it as --missing, or --drop the column."
        )
    if len(kept) < len(names):
        table = replace(table, values=cells.values[:, kept])
    label = next((index for index in reasons if index not in nameless), None)
    return table, _labels(cells, label) if options.transpose and label is not None else None


def _labels(cells: Cells, index: int) -> list[str]:
    if index in cells.texts:
        return _distinct(cells.texts[index].to_pylist())
    return _distinct([f"{value:.15g}" for value in cells.values[:, index]])


def _distinct(names: list[str]) -> list[str]:
    """Printable names, with a column's number standing for a blank or telling twins apart."""
    names = [" ".join(re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", name).split()) for name in names]
    counts = Counter(names)
    return [
        f"{name} ({number})" if name and counts[name] > 1 else name or str(number)
        for number, name in enumerate(names, 1)
    ]


def _without_remarks(cells: Cells) -> Cells:
    """Drop the blank rows, and the footnotes and totals below the data."""
    has_numbers, has_words = ~np.isnan(cells.values).all(1), cells.words.any(1)
    if not has_numbers.any():
        raise ValueError("The table holds no numbers.")
    totals = np.zeros(len(has_numbers), bool)
    for index in np.flatnonzero(cells.words.any(0)).tolist():
        distinct = pc.value_counts(cells.texts[index])  # a repeated "average" is a category
        once = distinct.field("values").filter(pc.equal(distinct.field("counts"), 1))
        labels = once.filter(pc.match_substring_regex(once, TOTAL))
        totals |= pc.is_in(cells.texts[index], labels).to_numpy(zero_copy_only=False)
    below = ~np.logical_or.accumulate((has_numbers & ~totals)[::-1])[::-1]
    keep = (has_numbers | has_words) & ~below
    if keep.all() or not keep.any():
        return cells
    skipped = cells.rows[below & has_words].tolist()
    return Cells(
        cells.values[keep],
        cells.words[keep],
        {index: column.filter(keep) for index, column in cells.texts.items()},
        cells.names,
        cells.rows[keep],
        cells.notes + [f"Skipped {rows_named(skipped)}, totals or remarks."] * bool(skipped),
    )


def _reason(cells: Cells, index: int) -> str | None:
    """Why a column is no measurement, if it is not."""
    column, name = cells.values[:, index], cells.names[index]
    numbers, words = column[~np.isnan(column)], np.count_nonzero(cells.words[:, index])
    if not len(numbers) and not words:
        return "empty"
    if IDENTIFIER.fullmatch(name):
        return "identifiers"
    if DATE.fullmatch(name):
        return "dates"
    if words > len(numbers):
        dates = pc.match_substring_regex(cells.texts[index], WRITTEN_DATE)
        return "dates" if 2 * dates.true_count > words else "text"
    if PERIOD.fullmatch(name) and _never_fall(numbers):
        return "dates"
    whole = numbers[0].is_integer() and np.isfinite(numbers).all() and not (numbers % 1).any()
    if index == 0 and not name and any(cells.names) and (whole or _never_fall(numbers)):
        return "row numbers"
    outer = index < LEADING_COLUMNS or index == len(cells.names) - 1
    return _reason_for_whole_numbers(numbers, name, index == 0, outer) if whole else None


def _never_fall(numbers: np.ndarray) -> bool:
    return bool((numbers[1:] >= numbers[:-1]).all())


def _reason_for_whole_numbers(
    numbers: np.ndarray, name: str, first: bool, outer: bool
) -> str | None:
    steps = np.diff(numbers)
    if numbers.min() > 1900_00_00 and numbers.max() < 2100_00_00:
        month, day = numbers // 100 % 100, numbers % 100
        if ((month >= 1) & (month <= 12) & (day >= 1) & (day <= 31)).all():
            return "dates"
    long = len(numbers) >= RISING_ROWS
    if len(steps) > 1 and steps[0] and np.ptp(steps) == 0 and (long or (first and steps[0] == 1)):
        return "row numbers"
    if COUNTER.fullmatch(name) or (first and long and (steps > 0).all()):
        return "identifiers"
    if long and outer and np.isin(steps, (0, 1)).all() and numbers[0] in (0, 1):
        sizes = np.bincount(np.int64(numbers - numbers[0]))
        if len(sizes) > 1 and sizes.max() <= 2 * sizes.min():
            return "group numbers"
    return None
