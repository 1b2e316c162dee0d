"""A first look: what is missing, and which rows and columns carry no information."""

from typing import Any, NamedTuple

import numpy as np

from rmtjax._core.arrays import Array
from rmtjax._core.either import (
    constant,
    dot,
    epsilon,
    may,
    namespace,
    reciprocal_or_zero,
    root,
    squared,
    uniform,
)
from rmtjax.inference.noise.report import Use
from rmtjax.inference.screening import copies
from rmtjax.inference.screening.links import linked_columns
from rmtjax.inference.tables import (
    COLUMNS,
    ROWS,
    Table,
    kept_if_small,
    products,
    sweep,
    totals,
    transformed,
)

# With fewer rows, unrelated columns are too often alike.
LEAST_ROWS_FOR_COPIES = 5


class Positions(NamedTuple):
    """For each row, or each column."""

    use: Array
    kept: Array  # 1 or 0
    observed: Array  # the share of its entries; for rows, relative to the whole table's
    source: Array  # the position that it copies, or its own


class Screen(NamedTuple):
    rows: Positions
    columns: Positions
    mean: Array
    deviation: Array
    multiple: Array  # of a column's source
    missing: Array  # entries of the whole table
    gaps: Array  # whether there are any; None if it is known that no member has
    coverage: Array  # the entries seen over those that the rows' and columns' shares predict
    centred_runs: Array  # of rows whose own mean has been subtracted, less one


def screen(
    table: Table,
    weights: Array,
    *,
    center: bool,
    thorough: bool,
    gaps: bool = True,
    samples: bool = True,
) -> tuple[Table, Screen]:
    """The table less its column means, and what was found. Rows of weight zero are set aside.

    Copies and links are looked for only if `thorough`, and among rows only if they are `samples`.
    A member that is not finite keeps no column.
    """
    xp, (_, n, p), real = namespace(weights), table.shape, weights.dtype

    def add_up(block: Array, *_: None) -> tuple[None, Any]:
        total = totals(block, COLUMNS)
        if not (gaps and may(xp.isnan(total))):
            return None, (total, xp.zeros(total.shape, real))
        return None, (totals(without_gaps(block), COLUMNS), xp.isnan(block).sum(ROWS, real))

    def spread(block: Array, *_: None) -> tuple[None, Any]:
        return None, (totals(block, COLUMNS), products(block, block, COLUMNS))

    total, absent = sweep(table, add_up, None, None)[1]
    count, incomplete = n - absent, gaps and may(absent > 0)
    each = 1 / xp.maximum(count, 1)
    mean = constant(xp.where(xp.isfinite(total), total, 0) * each * center)
    table = kept_if_small(transformed(table, lambda block, _, m: block - m[:, None], None, mean))
    filled = transformed(table, lambda b, *_: without_gaps(b), (), ()) if incomplete else table

    total, squares = sweep(filled, spread, None, None)[1]
    finite = xp.isfinite(squares.sum(1, keepdims=True))
    squares = squares - center * squared(total) * each  # the mean's own rounding
    varies = finite & (squares > count * squared(4 * epsilon(mean) * mean))
    norm = root(xp.where(varies, squares, 0))
    column_use = xp.where(varies, 0, xp.where(count > 0, Use.CONSTANT.value, Use.EMPTY.value))

    seen = uniform(1, weights)
    if incomplete:
        seen = sweep(table, _count_observed, None, varies)[0].astype(real)
    present = (seen > 0) & (weights > 0)
    row_use = ~present * Use.EMPTY.value

    row_source, column_source = copies.own_places(present), copies.own_places(varies)
    multiple, centred_runs = xp.ones_like(mean), xp.zeros_like(count[:, 0])
    if thorough and n >= LEAST_ROWS_FOR_COPIES:
        filled, unit = constant(filled), reciprocal_or_zero(constant(norm))
        row_keys, column_keys = copies.projections(filled, unit)
        column_source, multiple = copies.column_sources(column_keys, unit)
        linked = linked_columns(filled, mean, unit)
        column_use = xp.where(linked, Use.LINKED.value, column_use)
        column_use = xp.where(column_source != np.arange(p), Use.COPY.value, column_use)
        if samples:
            row_source, near = copies.row_sources(row_keys, present, filled, unit)
            centred_runs = copies.centred_runs(row_keys, varies).astype(real)
            row_use = xp.where(row_source != np.arange(n), Use.COPY.value + near, row_use)

    share, coverage = uniform(1, count), xp.ones_like(centred_runs)
    if incomplete:
        kept = (row_use == 0).astype(real)
        share = xp.minimum(count / xp.maximum((seen > 0).sum(1, real, keepdims=True), 1), 1)
        seen = seen * (kept.sum(1) * reciprocal_or_zero(dot(kept, seen)))[:, None]
        by_column = sweep(table, _add_observed, kept * reciprocal_or_zero(seen), None)[1]
        used = (column_use == 0).astype(real)
        coverage = dot(by_column, used * reciprocal_or_zero(share))
        coverage = coverage * reciprocal_or_zero(kept.sum(1) * used.sum(1)) + (coverage == 0)
    rows, columns = (
        Positions(use.astype(np.int8), (use == 0).astype(real), observed, source)
        for use, observed, source in (
            (row_use, seen, row_source),
            (column_use, share, column_source),
        )
    )
    missing = absent.sum(1)
    gappy = missing > 0 if incomplete else None
    deviation = norm * each**0.5
    parts = missing, gappy, coverage, centred_runs
    return table, Screen(rows, columns, mean, deviation, multiple, *parts)


def without_gaps(block: Array) -> Array:
    """With zero for each NaN."""
    xp = namespace(block)
    return xp.where(xp.isnan(block), 0, block)


def _count_observed(block: Array, _: None, varies: Array) -> tuple[Array, None]:
    return (~namespace(block).isnan(block) & varies[:, None]).sum(COLUMNS), None


def _add_observed(block: Array, weights: Array, _: None) -> tuple[None, Array]:
    return None, totals(~namespace(block).isnan(block) * weights[..., None], COLUMNS)
