"""A file's cells as a spreadsheet would show them, whatever the format."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from rmtjax._core.devices import cores
from rmtjax._core.stopping import helpers
from rmtjax.io import spelling
from rmtjax.io.table import ReadOptions

HEAD_ROWS = 200  # these show the delimiter and the header
CELLS_AT_ONCE = 2**16
SAMPLED_CELLS = 2**12


@dataclass(frozen=True)
class Cells:
    """Indexing picks rows.

    Attributes:
        values: NaN where a cell is blank or one of the `words`.
        places: of each cell among the `texts`; -1 if it was stored as a number, or is absent.
        rows: each row's number in the file.
        widths: how many fields each row has.
    """

    values: np.ndarray
    words: np.ndarray
    places: np.ndarray
    texts: pa.Array
    rows: np.ndarray
    widths: np.ndarray

    @classmethod
    def of(
        cls,
        places: np.ndarray,
        texts: pa.Array,
        options: ReadOptions,
        typed: np.ndarray | None = None,
        delimiter: str | None = None,
    ) -> "Cells":
        """From the `texts` at the cells' `places`, and `typed` values for the other cells."""
        (n, width), written = places.shape, places >= 0
        count = int(np.count_nonzero(written))
        sample = np.linspace(0, count - 1, min(count, SAMPLED_CELLS), dtype=int)
        sample = sample if written.all() else np.flatnonzero(written)[sample]
        decimal = options.decimal or spelling.decimal_mark(
            texts.take(places.flat[sample]), sample // width + 1, delimiter
        )
        values, words = np.empty(places.shape), np.empty(places.shape, bool)

        def parse(rows: slice) -> None:
            values[rows], words[rows] = spelling.parse_rows(texts, places[rows], decimal)
            if typed is not None:
                np.copyto(values[rows], typed[rows], where=~written[rows])

        step = max(1, CELLS_AT_ONCE // max(width, 1))
        with helpers(cores()) as pool:
            list(pool.map(parse, (slice(row, row + step) for row in range(0, n, step))))
        return cls(values, words, places, texts, np.arange(n) + 1, np.full(n, width))

    @cached_property
    def numbers(self) -> np.ndarray:
        return ~np.isnan(self.values)

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, rows: slice | np.ndarray) -> "Cells":
        arrays = "values", "words", "places", "rows", "widths"
        return replace(self, **{name: getattr(self, name)[rows] for name in arrays})

    def written(self, index: Any) -> pa.Array:
        """The tidy text of the cells at a NumPy index, flat. A typed number is blank."""
        return spelling.tidy(spelling.at(self.texts, np.ravel(self.places[index])))

    def text(self, index: Any) -> list[str]:
        """The same as a list, with typed numbers spelled out."""
        texts, values = self.written(index).to_pylist(), np.ravel(self.values[index])
        for place in np.flatnonzero((np.ravel(self.places[index]) < 0) & ~np.isnan(values)):
            texts[place] = f"{values[place]:.15g}"
        return texts

    def blanking(self, spellings: Sequence[str]) -> tuple["Cells", set[str]]:
        """With these words read as blanks, and those of them that occur, in lower case."""
        texts, words = self.written(self.words), self.words.copy()
        found = spelling.is_among(texts, spellings)
        words[self.words] = ~found
        seen = texts.filter(found).unique().tolist()
        return replace(self, words=words), set(map(str.lower, seen))
