"""Runs of columns that are near copies of their neighbours, as markers in linkage are."""

from typing import Any

from rmtjax._core.arrays import Array
from rmtjax._core.either import may, namespace, resized
from rmtjax._core.members import where_needed
from rmtjax.inference.tables import COLUMNS, ROWS, Table, neighbour_products, products, sweep

# Neighbours are linked from this correlation, if they agree in this share of the rows.
LEAST_CORRELATION, LEAST_AGREEMENT = 0.5, 0.7
# A run ends where the correlation is below this.
WEAK = 0.25
# So many runs of correlated columns are links even where no values agree. Fewer are factors.
MANY_RUNS = 16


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
        agreement, distant = _compare(table, mean, unit)
        strong, weak = correlation > LEAST_CORRELATION, correlation < max(WEAK, 2 * n**-0.5)
        many = ((strong[:, 1:] & weak[:, :-1]).sum(1) >= MANY_RUNS)[:, None]
        links = strong & (agreement > LEAST_AGREEMENT * n) | many & (correlation > LEAST_AGREEMENT)
        count, runs = links.sum(1), (links[:, 1:] & ~links[:, :-1]).sum(1) + links[:, :1].sum(1)
        alike = (distant > max(LEAST_CORRELATION, 3 * n**-0.5)).sum(1)
        found = (count >= p / 4) & (runs >= 2) & (4 * alike < count)
        # Once there are links, the weaker ones must go too, or they would be components.
        pruned = (correlation > WEAK) & found[:, None]
        return xp.roll(resized(pruned, p), 1, 1)

    return where_needed(suspect, decide, none, (table, mean, unit, correlation))


def _compare(table: Table, mean: Array, unit: Array) -> tuple[Array, Array]:
    """In how many rows each column has the next one's value; its correlation with a distant one."""
    xp = namespace(mean)

    def compare(block: Array, _: None, columns: Any) -> tuple[None, Any]:
        mean, unit = columns
        values, block = block + mean[:, None], block * unit[:, None]
        apart = abs(values - xp.roll(values, -1, COLUMNS)) * unit[:, None]
        distant = products(block, xp.roll(block, block.shape[COLUMNS] // 2, COLUMNS), COLUMNS)
        return None, ((apart < 1e-5 * table.shape[ROWS] ** -0.5).sum(ROWS), distant)

    agreement, distant = sweep(table, compare, None, (mean, unit))[1]
    return agreement[:, :-1], abs(distant)
