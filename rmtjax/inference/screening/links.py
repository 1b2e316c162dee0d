"""Runs of columns that are near copies of their neighbours, as markers in linkage are."""

from typing import Any

import numpy as np

from rmtjax._core.arrays import Array
from rmtjax._core.either import may, namespace, resized
from rmtjax._core.members import where_needed
from rmtjax.inference.tables import (
    COLUMNS,
    ROWS,
    Table,
    every_nth_row,
    neighbour_products,
    products,
    sweep,
)

# Neighbours are linked from this correlation, if they agree in this share of the rows.
LEAST_CORRELATION, LEAST_AGREEMENT = 0.5, 0.7
# A run ends where the correlation is below this.
WEAK = 0.25
# So many runs of correlated columns are links even where no values agree. Fewer are factors.
MANY_RUNS = 16
ROWS_COMPARED = 32


def linked_columns(table: Table, mean: Array, unit: Array) -> Array:
    """True for the columns to prune, given the centred table and one over each column's length.

    There are links if a quarter of all neighbours are alike, in runs that are not alike.
    """
    xp, (_, n, p) = namespace(mean), table.shape
    correlation = abs(neighbour_products(table, COLUMNS)) * unit[:, 1:] * unit[:, :-1]
    none, suspect = unit < 0, (correlation > LEAST_CORRELATION).sum(1) >= p / 4
    if not may(suspect):
        return none

    def decide(_: Array, fixed: Any) -> Array:
        table, mean, unit, correlation = fixed
        strong, weak = correlation > LEAST_CORRELATION, correlation < max(WEAK, 2 * n**-0.5)
        many = ((strong[:, 1:] & weak[:, :-1]).sum(1) >= MANY_RUNS)[:, None]
        links = strong & (_agreement(table, mean, unit) > LEAST_AGREEMENT)
        links |= many & (correlation > LEAST_AGREEMENT)
        count, runs = links.sum(1), (links[:, 1:] & ~links[:, :-1]).sum(1) + links[:, :1].sum(1)
        if not may(count >= p / 4):
            return unit < 0
        alike = (_distant_correlation(table, unit) > max(LEAST_CORRELATION, 3 * n**-0.5)).sum(1)
        found = (count >= p / 4) & (runs >= 2) & (4 * alike < count)
        # Once there are links, the weaker ones must go too, or they would be components.
        pruned = (correlation > np.clip(2.5 * n**-0.5, WEAK / 2, WEAK)) & found[:, None]
        return xp.roll(resized(pruned, p), 1, 1)

    return where_needed(suspect, decide, none, (table, mean, unit, correlation))


def _agreement(table: Table, mean: Array, unit: Array) -> Array:
    """The share of a sample of the rows in which each column has the next one's value."""
    xp, n = namespace(mean), table.shape[ROWS]
    step = max(1, n // ROWS_COMPARED)

    def count(block: Array, _: None, columns: Any) -> tuple[None, Array]:
        mean, unit = columns
        values = block + mean[:, None]
        apart = abs(values - xp.roll(values, -1, COLUMNS)) * unit[:, None]
        return None, (apart < 1e-5 * n**-0.5).sum(ROWS)

    return sweep(every_nth_row(table, step), count, None, (mean, unit))[1][:, :-1] / -(-n // step)


def _distant_correlation(table: Table, unit: Array) -> Array:
    def correlate(block: Array, _: None, unit: Array) -> tuple[None, Array]:
        block = block * unit[:, None]
        distant = namespace(unit).roll(block, block.shape[COLUMNS] // 2, COLUMNS)
        return None, products(block, distant, COLUMNS)

    return abs(sweep(table, correlate, None, unit)[1])
