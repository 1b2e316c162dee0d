"""Which rows and columns of a file are measurements, and why the others are not."""

import re

import numpy as np
import pyarrow.compute as pc

from rmtjax.io.cells import Cells
from rmtjax.io.choice import Parts, choose
from rmtjax.io.codes import ask_about_codes, mark_missing, spellings
from rmtjax.io.header import COUNTER, IDENTIFIER, Header, distinct
from rmtjax.io.layout import find_table
from rmtjax.io.question import Answer, Question
from rmtjax.io.table import MOST_GROUPS, MOST_LISTED, ReadOptions, Table, skipped
from rmtjax.io.triangle import completed, is_symmetric
from rmtjax.io.unlike import UNLIKE, unlike_columns, unlike_rows

DATE = re.compile(r"(?i)(.*[ _.-])?(dates?|datum|datetime|timestamp)([ _.-].*)?")
# These name dates only above numbers that never fall: a time may be a measurement.
PERIOD = re.compile(r"(?i)(t|time|day|week|month|quarter|year|period)( ?[(\[].*)?")
WRITTEN_DATE = r"^\d{1,4}[-./ ](\d\d?|[A-Za-z]{3})[-./ ]\d"
TOTAL = re.compile(r"(?i)((grand )?totals?|sum|summe|gesamt|mean|average|median|sd|std|min|max):?")
# These may be a sample's name, so they count only below one of those.
STATISTIC = re.compile(
    TOTAL.pattern + r"|n|count|sem?|var(iance)?|st.*dev.*|m(in|ax)imum|range|(25|50|75)%"
)
MOST_LABELS, MOST_SEARCHED, LONGEST_CODE = 20, 200, 40
LEADING_COLUMNS = 3  # there, or last, stand the codes that a table is sorted by
RISING_ROWS = 10  # so many whole numbers do not rise by chance


def measurements(
    cells: Cells, options: ReadOptions, parts: Parts, header: Header | None = None
) -> Table:
    """The chosen columns that hold measurements, with the others' text as labels."""
    codes = spellings(options.missing)
    cells, found = cells.blanking(codes) if codes else (cells, set())
    header, cells, notes = (header, cells, []) if header else find_table(cells, options, parts)
    cells, totals = _without_totals(cells)
    names = distinct(header.names)
    chosen, insisted = choose(names, options, header.levels)
    reasons = _reasons(cells, header.names)
    kept = [index for index in chosen if index in insisted or index not in reasons]
    # A blank column without a name is the gap beside a table, or a line's last separator.
    gaps = {index for index, why in reasons.items() if why == "empty" and not header.names[index]}
    if not options.columns:
        _ask_if_side_by_side(cells, sorted(gaps), kept, names)
    set_aside = {names[i]: reasons[i] for i in sorted(set(chosen) - set(kept) - gaps)}
    labels = [index for index, why in reasons.items() if why != "empty" and index not in kept]
    unchosen = sorted(set(range(len(names))) - set(chosen) - set(reasons))[:MOST_SEARCHED]
    most = min(MOST_GROUPS, len(cells) // 2)
    labels += [index for index in unchosen if len(np.unique(cells.values[:, index])) <= most]
    titles = names if all(header.names) else distinct([name or "name" for name in header.names])
    table = Table(
        cells.values if kept == list(range(cells.values.shape[1])) else cells.values[:, kept],
        [names[index] for index in kept],
        cells.rows.tolist(),
        set_aside,
        notes + skipped(totals, "totals"),
        {titles[index]: cells.text(np.s_[:, index]) for index in labels[:MOST_LABELS]},
    )
    if not kept:
        raise ValueError(" ".join(["No column of measurements is left.", *table.report()]))
    _refuse_words(cells, kept, table)
    table = completed(mark_missing(table, options, found))
    if is_symmetric(table.values):
        return table
    if not options.keep_unlike and len(rows := unlike_rows(table.values)):
        table = table.noting(*skipped([table.rows[row] for row in rows], UNLIKE))
        table = table.with_rows(np.delete(np.arange(len(table.rows)), rows))
    ask_about_codes(table, options)
    if options.keep_unlike:
        return table
    unlike = unlike_columns(table.values, options.transpose) & ~np.isin(kept, list(insisted))
    return table.without_columns(unlike, UNLIKE)


def _ask_if_side_by_side(cells: Cells, gaps: list[int], kept: list[int], names: list[str]) -> None:
    """Blocks of one height, parted by blank columns, are taken for parts of one table."""
    blocks = [block for block in np.split(kept, np.searchsorted(kept, gaps)) if len(block)]
    if len(blocks) < 2:
        return
    if len({int(cells.numbers[::-1, block].any(1).argmax()) for block in blocks}) > 1:
        spans = [(names[block[0]], names[block[-1]], block + 1) for block in blocks[:MOST_LISTED]]
        raise Question(
            "Blank columns part the file into tables of different lengths.",
            *(
                Answer(f"{first} to {last} is the table", {"columns": [f"{at[0]}:{at[-1]}"]})
                for first, last, at in spans
            ),
            Answer("they are one table", {"columns": [":"]}),
        )


def _refuse_words(cells: Cells, kept: list[int], table: Table) -> None:
    if (strays := cells.words[:, kept]).any():
        row, column = divmod(int(strays.argmax()), len(kept))
        word, name = cells.text(np.s_[row, kept[column]])[0], str(table.columns[column])
        answers = [Answer("the column is to be left out", {"drop": [name]})]
        if len(word) <= LONGEST_CODE:
            answers.insert(0, Answer("it means missing", {"missing": [word]}))
        text = f"Row {cells.rows[row]}, column {name}: {word[:LONGEST_CODE]!r} is not a number."
        raise Question(text, *answers)


def _without_totals(cells: Cells) -> tuple[Cells, list[int]]:
    """Less the last rows, if they are labelled as totals or statistics, and their numbers."""
    if not cells.numbers.any():
        raise ValueError("The table holds no numbers.")
    end = len(cells)
    for row in range(len(cells) - 1, 0, -1):
        columns = np.union1d(0, np.flatnonzero(cells.words[row]))
        labels = zip(columns, cells.text(np.s_[row, columns]), strict=True)
        statistics = [
            label
            for column, label in labels
            if STATISTIC.fullmatch(label) and label not in cells.text(np.s_[:row, column])
        ]  # a repeated "average" is a category
        if not statistics:
            break
        end = row if any(map(TOTAL.fullmatch, statistics)) or "count" in statistics else end
    return cells[:end], cells.rows[end:].tolist()


def _reasons(cells: Cells, names: list[str]) -> dict[int, str]:
    """Why each column that is no measurement is not."""
    columns = np.ascontiguousarray(cells.values[:, : len(names)].T)
    words, named = cells.words.sum(0), any(names)
    reasons = {}
    for index, (name, column) in enumerate(zip(names, columns, strict=True)):
        numbers = column[~np.isnan(column)]
        if not len(numbers) and not words[index]:
            why: str | None = "empty"
        elif IDENTIFIER.fullmatch(name):
            why = "identifiers"
        elif DATE.fullmatch(name) or (PERIOD.fullmatch(name) and _never_fall(numbers)):
            why = "dates"
        elif words[index] > len(numbers):
            dates = pc.match_substring_regex(cells.written(np.s_[:, index]), WRITTEN_DATE)
            why = "dates" if 2 * dates.true_count > words[index] else "text"
        elif index == 0 and named and not name and (_are_whole(numbers) or _never_fall(numbers)):
            why = "row numbers"
        else:
            why = _reason_for_whole_numbers(numbers, names, index) if _are_whole(numbers) else None
        if why:
            reasons[index] = why
    return reasons


def _never_fall(numbers: np.ndarray) -> bool:
    return len(numbers) > 0 and bool((numbers[1:] >= numbers[:-1]).all())


def _are_whole(numbers: np.ndarray) -> bool:
    return (
        numbers[0].is_integer()
        and np.isfinite(numbers).all()
        and (np.rint(numbers) == numbers).all()
    )


def _reason_for_whole_numbers(numbers: np.ndarray, names: list[str], index: int) -> str | None:
    steps, name, first = np.diff(numbers), names[index], index == 0
    outer = index < LEADING_COLUMNS or index == len(names) - 1
    if numbers.min() > 1900_00_00 and numbers.max() < 2100_00_00:
        month, day = numbers // 100 % 100, numbers % 100
        if ((month >= 1) & (month <= 12) & (day >= 1) & (day <= 31)).all():
            return "dates"
    long = len(numbers) >= RISING_ROWS
    if len(steps) > 1 and steps[0] and np.ptp(steps) == 0 and (long or (first and steps[0] == 1)):
        return "row numbers"
    corner = first and len(names) > 2 and [n.isdigit() for n in names[:3]] == [False, True, True]
    if COUNTER.fullmatch(name) or corner or (first and long and (steps > 0).all()):
        return "identifiers"
    if long and outer and np.isin(steps, (0, 1)).all() and numbers[0] in (0, 1):
        sizes = np.bincount(np.int64(numbers - numbers[0]))
        if len(sizes) > 1 and sizes.max() <= 2 * sizes.min():
            return "group numbers"
    return None
