"""Prices and other random walks, whose large components mean nothing."""

from typing import Any

from rmtjax._core.arrays import Array
from rmtjax._core.either import namespace, reciprocal_or_zero
from rmtjax.inference.screening.screen import Screen, without_gaps
from rmtjax.inference.tables import (
    ROWS,
    Table,
    neighbour_products,
    sums_of_squares,
    transformed,
)

LEAST_PERSISTENCE, MOST_PERSISTENCE = 0.9, 0.99


def is_random_walk(table: Table, screen: Screen, partials: Array) -> Array:
    """True if the rows persist too long to return to their mean, and the noise does so too.

    Trends and waves also persist, but the autoregression of their noise, `partials`, does not.
    """
    xp = namespace(partials)
    n, p = (xp.maximum(side.kept.sum(1), 1) for side in (screen.rows, screen.columns))
    weight = screen.columns.kept * reciprocal_or_zero(screen.deviation)

    def standardised(block: Array, _: None, columns: Any) -> Array:
        return without_gaps(block - columns[0][:, None]) * columns[1][:, None]

    def between_rows(table: Table) -> tuple[Array, Array]:
        """The sums of products of neighbouring rows, and of their squares."""
        squares = sums_of_squares(table, ROWS)
        return neighbour_products(table, ROWS).sum(1), (squares[:, 1:] + squares[:, :-1]).sum(1) / 2

    seen = transformed(table, lambda b, _, w: ~xp.isnan(b) * w[:, None], (), screen.columns.kept)
    lagged, squares = between_rows(transformed(table, standardised, (), (screen.mean, weight)))
    pairs, entries = between_rows(seen)
    persistence = lagged * entries * reciprocal_or_zero(squares * pairs)
    # A walk's own correlation falls short of 1 by up to this.
    limit = (1 - (6 + 14 * p**-0.5) / n).clip(LEAST_PERSISTENCE, MOST_PERSISTENCE)
    # The first-order series that has as much power at frequency zero.
    lag = 2 / (1 + ((1 - partials) / (1 + partials)).prod(1)) - 1
    return (persistence > limit) & (xp.maximum(lag, partials[:, 0]) > LEAST_PERSISTENCE**2)
