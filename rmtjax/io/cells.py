"""Columns of mixed content, as numbers and words."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rmtjax.io import spelling
from rmtjax.io.table import ReadOptions


@dataclass(frozen=True)
class Cells:
    """`values` is NaN where a cell is blank or one of the `words`.

    `texts` has the cells of each column that the parser could not read as plain numbers.
    """

    values: np.ndarray
    words: np.ndarray
    texts: dict[int, pa.Array]
    names: list[str]
    rows: np.ndarray
    notes: list[str]

    @classmethod
    def of(
        cls,
        columns: pa.Table,
        names: list[str],
        rows: np.ndarray,
        notes: list[str],
        decimal: str | None,
        options: ReadOptions,
    ) -> "Cells":
        values = np.empty(columns.shape, order="F")
        words = np.zeros(columns.shape, bool, order="F")
        texts = {}
        for index, column in enumerate(columns.columns):
            if pa.types.is_integer(column.type) or pa.types.is_floating(column.type):
                values[:, index] = column.to_numpy()
            else:
                texts[index] = _as_text(column)
        if texts:  # all in one call, since a wide table may have thousands of them
            together = spelling.tidy(pa.concat_arrays(list(texts.values())))
            parsed = spelling.parse(together, decimal, options.missing)
            for whole, part in zip((values, words), parsed, strict=True):
                whole[:, list(texts)] = part.reshape(len(texts), -1).T
            texts = {i: together.slice(k * len(rows), len(rows)) for k, i in enumerate(texts)}
        return cls(values, words, texts, names, rows, notes)


def _as_text(column: pa.ChunkedArray) -> pa.Array:
    if pa.types.is_nested(column.type) or pa.types.is_binary(column.type):
        column = pc.if_else(column.is_valid(), str(column.type), "")
    return column.cast(pa.large_string()).combine_chunks()
