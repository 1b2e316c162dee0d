"""A first look: what is missing, and which rows and columns carry no information."""

from typing import Any, NamedTuple

import numpy as np

from rmtjax._core.arrays import Array
from rmtjax._core.either import dot, epsilon, matmul, may, namespace, reciprocal_or_zero, uniform
from rmtjax.inference.noise import copies
from rmtjax.inference.noise.report import Use
from rmtjax.inference.noise.serial import neighbour_products, steps_back
from rmtjax.inference.noise.tables import (
    COLUMNS,
    ROWS,
    Streamed,
    block_starts,
    kept_if_small,
    previous,
    products,
    sweep,
    transformed,
)

# With fewer rows, unrelated columns are too often alike.
LEAST_ROWS_FOR_COPIES = 5


class Positions(NamedTuple):
    """For each row, or each column."""

    use: Array
    kept: Array  # 1 or 0
    back: Array  # how far back its neighbour is, or zero
    observed: Array  # the share of its entries; for rows, relative to the whole table's
    source: Array  # the position that it copies, or its own


class Screen(NamedTuple):
    rows: Positions
    columns: Positions
    mean: Array
    deviation: Array
    multiple: Array  # of a column's source
    missing: Array
    centred_runs: Array  # of rows whose own mean has been subtracted, less one
    finite: Array


def screen(
    table: Array | Streamed, weights: Array, *, center: bool, find_copies: bool
) -> tuple[Array | Streamed, Screen]:
    """The table less its column means, and what was found. Rows of weight zero are set aside."""
    xp, (_, n, p), real = namespace(weights), table.shape, weights.dtype

    def add_up(block: Array, *_: None) -> tuple[None, Any]:
        total = block.sum(ROWS)
        if not may(xp.isnan(total)):
            return None, (total, xp.zeros(total.shape, real))
        absent = xp.isnan(block)
        return None, (xp.where(absent, 0, block).sum(ROWS), absent.sum(ROWS).astype(real))

    total, absent = sweep(table, add_up, None, None)[1]
    count, incomplete = n - absent, may(absent > 0)
    mean = xp.where(xp.isfinite(total), total, 0) * reciprocal_or_zero(count) * center
    table = kept_if_small(
        transformed(table, lambda block, _, mean: block - mean[:, None], None, mean)
    )
    filled = table
    if incomplete:
        filled = transformed(table, lambda block, *_: xp.where(xp.isnan(block), 0, block), (), ())

    def spread(block: Array, *_: None) -> tuple[None, Any]:
        return None, (block.sum(ROWS), products(block, block, COLUMNS))

    total, squares = sweep(filled, spread, None, None)[1]
    finite = xp.isfinite(squares.sum(1))
    squares = squares - center * abs(total) ** 2 * reciprocal_or_zero(
        count
    )  # the mean's own rounding
    varies = finite[:, None] & (squares > count * abs(4 * epsilon(mean) * mean) ** 2)
    norm = xp.sqrt(xp.where(varies, squares, 0))
    column_use = xp.where(varies, Use.KEPT, xp.where(count > 0, Use.CONSTANT, Use.EMPTY))

    seen = uniform(1, weights)
    if incomplete:
        seen = sweep(table, _count_observed, None, varies)[0].astype(real)
    row_use = xp.where((seen > 0) & (weights > 0), Use.KEPT, Use.EMPTY)

    row_source, column_source = (
        xp.arange(size, dtype=np.int32) + 0 * count[:, :1].astype(np.int32) for size in (n, p)
    )
    multiple, centred_runs = xp.ones_like(mean), 0 * count[:, 0]
    if find_copies and n >= LEAST_ROWS_FOR_COPIES:
        row_keys, column_keys, neighbours = _projections(filled, norm)
        row_source = copies.row_sources(row_keys, row_use == Use.KEPT)
        column_source = copies.column_sources(column_keys, varies)
        # If every column is a copy of one, they are one component with no noise.
        single = ((column_source == xp.arange(p)) & varies).sum(1) == 1
        column_source = xp.where(
            single[:, None] & (varies.sum(1) > 2)[:, None], xp.arange(p), column_source
        )
        size = column_keys[..., 0] * norm
        multiple = size * reciprocal_or_zero(xp.take_along_axis(size, column_source, 1))
        row_use = xp.where(row_source != xp.arange(n), Use.COPY, row_use)
        centred_runs = _centred_runs(row_keys, row_use == Use.KEPT, varies).astype(real)
        linked = copies.linked_columns(table, mean, norm, neighbours)
        column_use = xp.where(linked, Use.LINKED, column_use)
        column_use = xp.where(column_source != xp.arange(p), Use.COPY, column_use)

    rows = _positions(row_use, seen, row_source, block_starts(table, ROWS))
    if incomplete:
        typical = dot(rows.kept, seen) * reciprocal_or_zero(rows.kept.sum(1))
        rows = rows._replace(observed=seen * reciprocal_or_zero(typical)[:, None])
    share = count * reciprocal_or_zero((seen > 0).sum(1, keepdims=True).astype(real))
    columns = _positions(
        column_use, xp.minimum(share, 1), column_source, block_starts(table, COLUMNS)
    )
    deviation = norm * reciprocal_or_zero(xp.sqrt(count))
    return table, Screen(
        rows, columns, mean, deviation, multiple, absent.sum(1), centred_runs, finite
    )


def _centred_runs(keys: Array, kept: Array, varies: Array) -> Array:
    """A batch ends where the running sum of the rows is zero. Tall data show no other sign.

    The sums of a few discrete columns also do so by chance.
    """
    returns = (abs(keys[..., 0].cumsum(1)) + abs(keys[..., 1].cumsum(1)) < 1e-3) & kept
    return (returns.sum(1) - 1).clip(0) * (varies.sum(1) >= 8)


def _count_observed(block: Array, _: None, varies: Array) -> tuple[Array, None]:
    return (~namespace(block).isnan(block) & varies[:, None]).sum(COLUMNS), None


def _projections(table: Array | Streamed, norm: Array) -> tuple[Array, Array, Array]:
    """Keys for the rows and for the columns, and each column's correlation with the last."""
    xp, (_, n, p), scale = namespace(norm), table.shape, reciprocal_or_zero(norm)
    halves = (np.arange(p)[:, None] + np.arange(copies.PROBES)) % 2 == 0
    across = scale[..., None] * (n / p) ** 0.5 * (copies.probes(p) * halves)
    down = xp.asarray(copies.probes(n), norm.dtype)

    def project(block: Array, down: Array, columns: Any) -> tuple[Array, Any]:
        keys, (across, back) = matmul(down.mT, block).mT, columns
        return matmul(block, across), (keys, neighbour_products(block, back, COLUMNS))

    back = (np.arange(p) > block_starts(table, COLUMNS))[None]
    row_keys, (column_keys, neighbours) = sweep(table, project, down, (across, back))
    return row_keys, column_keys * scale[..., None], neighbours * scale * previous(scale)


def _positions(use: Array, observed: Array, source: Array, starts: np.ndarray) -> Positions:
    kept = use == Use.KEPT
    back = steps_back(kept, starts)
    return Positions(use.astype(np.int8), kept.astype(observed.dtype), back, observed, source)


def mostly_one_value(table: Array | Streamed, seen: Screen, share: Array) -> Array:
    """Columns with more than this share of their entries at zero, or at one of their extremes."""
    xp = namespace(share)

    def extremes(block: Array, *_: None) -> tuple[None, Any]:
        absent = xp.isnan(block)
        return None, [xp.where(absent, -xp.inf, s * block.real).max(ROWS) for s in (1, -1)]

    def count(block: Array, _: None, values: list[Array]) -> tuple[None, Any]:
        return None, [(block.real == value[:, None]).sum(ROWS) for value in values]

    high, low = sweep(table, extremes, None, None, np.maximum)[1]
    counts = sweep(table, count, None, [high, -low, -seen.mean.real])[1]
    return xp.stack(counts).max(0) > share[:, None] * table.shape[ROWS] * seen.columns.observed
