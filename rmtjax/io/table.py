"""What the readers are told, and what they return."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress
from typing import Any

import numpy as np
import psutil

from rmtjax._core.arrays import Array

# The parser's copy, the array, and what a fit makes of it: four float64 values.
BYTES_PER_CELL = 32
# A file's bytes are held as read and as decoded, beside its cells' places and numbers.
COPIES_OF_TEXT = 6
MOST_LISTED = 8
MOST_GROUPS = 30  # a column with more values than this is not taken for groups


class TooLarge(ValueError):
    """The job was refused for its size alone."""


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """The options of `rmtjax fit` that concern its file. By default the file itself decides."""

    columns: Sequence[str] = ()
    drop: Sequence[str] = ()
    missing: Sequence[str] = ()
    keep_unlike: bool = False
    transpose: bool = False
    flatten: bool = False
    differences: bool = False
    log_returns: bool = False
    table: str | None = None
    header_row: int | None = None
    delimiter: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    format: str | None = None  # accepted, and not needed: the content tells
    memory: int = field(default_factory=lambda: psutil.virtual_memory().available)

    def __post_init__(self) -> None:
        if self.differences and self.log_returns:
            raise ValueError("Choose one of differences and log returns.")
        if self.decimal not in (None, ".", ","):
            raise ValueError(f"The decimal mark is a point or a comma, not {self.decimal!r}.")
        if self.header_row is not None and self.header_row < 0:
            raise ValueError("The header row counts from 1; 0 says that there is no header.")

    def check_room(self, needed: float) -> None:
        """Refuse a job of `needed` bytes that the memory cannot hold."""
        if needed > self.memory:
            raise TooLarge(
                f"This table is too large for the {self.memory / 1e9:.2g} GB of free memory. "
                "Save it as .npy, which is read from disk a block at a time."
            )


@dataclass(frozen=True)
class Table:
    """Numbers ready to be fitted, and all that was done to the file to get them.

    Attributes:
        values: rows of samples, or a stack of such tables. NaN is missing.
        columns: the names of the columns of `values`.
        rows: where each row stands in the file: its number from 1, or its name once transposed.
        set_aside: the reason for each column that was left out, by name.
        notes: sentences on rows that were skipped and on choices that were made.
        labels: the text of columns that are not fitted, such as identifiers and groups, by
            name. Each has an entry for each row.
        parts: the sheets, arrays and tables that the option `table` can name, if there are several.
        changes: "differences" or "log returns", if the values are those.
    """

    values: Array
    columns: Sequence[object]
    rows: Sequence[object]
    set_aside: dict[str, str] = field(default_factory=dict)
    notes: Sequence[str] = ()
    labels: Mapping[str, Sequence[str]] = field(default_factory=dict)
    parts: Sequence[str] = ()
    changes: str | None = None

    def noting(self, *notes: str, **changes: Any) -> "Table":
        return replace(self, notes=[*self.notes, *notes], **changes)

    def with_rows(self, kept: Sequence[int] | np.ndarray, values: Array = None) -> "Table":
        """Only these rows, with new `values` for them if any are given."""
        return replace(
            self,
            values=self.values[kept] if values is None else values,
            rows=[self.rows[row] for row in kept],
            labels={name: [texts[row] for row in kept] for name, texts in self.labels.items()},
        )

    def without_columns(self, mask: np.ndarray, reason: str) -> "Table":
        """With these columns set aside, and kept as labels."""
        if not mask.any():
            return self
        aside = dict(zip(map(str, compress(self.columns, mask)), self.values.T[mask], strict=True))
        labels = {name: [f"{value:.15g}" for value in column] for name, column in aside.items()}
        return replace(
            self,
            values=self.values[:, ~mask],
            columns=list(compress(self.columns, ~mask)),
            set_aside=self.set_aside | dict.fromkeys(aside, reason),
            labels={**self.labels, **labels},
        )

    def row_names(self) -> Sequence[object]:
        """The first of the `labels` that tells most rows apart, or else `rows`."""
        varied = (names for names in self.labels.values() if 2 * len(set(names)) > len(names))
        return next(varied, self.rows)

    def report(self) -> list[str]:
        """The notes, and a sentence for each reason to set columns aside."""
        by_reason: dict[str, list[str]] = {}
        for name, reason in self.set_aside.items():
            by_reason.setdefault(reason, []).append(f"column {name}" if name.isdigit() else name)
        asides = [f"Set aside as {why}: {listed(names)}." for why, names in by_reason.items()]
        return [*self.notes, *asides]


def listed(items: Sequence[object]) -> str:
    """The first few items, and how many more there are."""
    more = len(items) - MOST_LISTED
    return ", ".join(map(str, items[:MOST_LISTED])) + (f" and {more} more" if more > 0 else "")


def skipped(rows: Sequence[object], why: str) -> list[str]:
    """A note on these rows, if there are any."""
    return [f"Skipped row{'s' * (len(rows) > 1)} {listed(rows)}, {why}."] if len(rows) else []
