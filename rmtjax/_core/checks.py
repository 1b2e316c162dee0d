"""Errors that name what is wrong with a table's numbers."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

from rmtjax._core.arrays import Array, working_dtype
from rmtjax._core.blocks import blocks


def raise_if_not_finite(
    table: Array,
    name: str,
    *,
    allow_nan: bool = False,
    remedy: str = "",
    columns: Sequence[Any] = (),
) -> None:
    """Name the first entry of one table that is infinite or, unless `allow_nan`, NaN."""
    start = 0
    for block in blocks(_on_host(table), -2):
        bad = np.isinf(block) if allow_nan else ~np.isfinite(block)
        for row, column in np.argwhere(bad)[:1].tolist():
            label = columns[column] if len(columns) else column
            raise ValueError(
                f"{name}[{start + row}, {label!r}] is {block[row, column]}: every entry must be "
                f"finite{', or NaN if missing' * allow_nan}. {remedy}".strip()
            )
        start += len(block)


def raise_if_out_of_range(table: Array, name: str) -> None:
    """Refuse one table whose squares the working dtype cannot hold."""
    limits, largest = np.finfo(working_dtype(table)), 0.0
    for block in blocks(_on_host(table), -2):
        largest = np.fmax.reduce(abs(block), None, initial=largest)
    if largest > float(limits.max) ** 0.45 or 0 < largest < float(limits.tiny) ** 0.4:
        way = "overflow" if largest > 1 else "underflow"
        raise ValueError(f"The squares of {name} {way} {limits.dtype}. Rescale it.")


def _on_host(table: Array) -> Array:
    return table if sparse.issparse(table) else np.asanyarray(table)
