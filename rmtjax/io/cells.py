"""A file's cells as a spreadsheet would show them, whatever the format."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from rmtjax._core.devices import cores
from rmtjax._core.stopping import helpers
from rmtjax.io import spelling
from rmtjax.io.table import BYTES_PER_CELL, ReadOptions

CELLS_AT_ONCE = 2**17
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
    def of_fields(cls, fields: pa.Array, delimiter: str, options: ReadOptions) -> "Cells":
        """From a list of strings for each row."""
        widths = fields.value_lengths().to_numpy()
        options.check_room(len(widths) * int(widths.max(initial=1)) * BYTES_PER_CELL)
        written = np.arange(widths.max(initial=1)) < widths[:, None]
        values = np.full(written.shape, np.nan)
        return replace(cls.of(values, written, fields.flatten(), options, delimiter), widths=widths)

    @classmethod
    def of(
        cls,
        values: np.ndarray,
        written: np.ndarray,
        texts: pa.Array,
        options: ReadOptions,
        delimiter: str | None = None,
    ) -> "Cells":
        """From typed `values`, which are filled in, and `texts` for the `written` cells, by row."""
        words, places = np.zeros(values.shape, bool), np.full(values.shape, -1, np.int32)
        places[written] = np.arange(len(texts), dtype=np.int32)
        if len(texts):
            sample = np.unique(np.linspace(0, len(texts) - 1, SAMPLED_CELLS).astype(int))
            rows = np.searchsorted(written.sum(1).cumsum(), sample, "right") + 1
            decimal = options.decimal or spelling.decimal_mark(texts.take(sample), rows, delimiter)
            chunks = (texts.slice(i, CELLS_AT_ONCE) for i in range(0, len(texts), CELLS_AT_ONCE))
            with helpers(cores()) as pool:
                parsed = list(pool.map(lambda chunk: spelling.parse(chunk, decimal), chunks))
            values[written], words[written] = map(np.concatenate, zip(*parsed, strict=True))
        n, width = values.shape
        return cls(values, words, places, texts, np.arange(n) + 1, np.full(n, width))

    @property
    def numbers(self) -> np.ndarray:
        return ~np.isnan(self.values)

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, rows: slice | np.ndarray) -> "Cells":
        arrays = "values", "words", "places", "rows", "widths"
        return replace(self, **{name: getattr(self, name)[rows] for name in arrays})

    def written(self, index: Any) -> pa.Array:
        """The tidy text of the cells at a NumPy index, flat. A typed number is blank."""
        places = np.ravel(self.places[index])
        return spelling.tidy(self.texts.take(pa.array(places, mask=places < 0)))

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
        return replace(self, words=words), {
            t.lower() for t in texts.filter(found).unique().tolist()
        }
