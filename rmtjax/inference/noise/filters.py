"""A cleaned table with its serial dependence removed, and its rows scaled."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

from rmtjax._core.arrays import Array
from rmtjax._core.either import may, reciprocal_or_zero, squared
from rmtjax._core.members import Guard, select
from rmtjax.inference.noise import autoregression, serial
from rmtjax.inference.noise.screen import Screen
from rmtjax.inference.noise.tables import COLUMNS, ROWS, Streamed, kept_if_small, transformed
from rmtjax.inference.noise.whiten import Model


class Filter(NamedTuple):
    taps: Array
    lag: Array
    back: Array
    kept: Array


def filtered(block: Array, by: Filter, axis: int) -> Array:
    """By the first-order filter, or the longer one where there is one."""
    is_longer = autoregression.is_used(by.taps)
    if not may(is_longer):
        return serial.filtered(block, by.lag, by.back, axis)
    series = block.swapaxes(ROWS, axis)
    longer = autoregression.filtered(series, by.taps, by.kept > 0).swapaxes(ROWS, axis)
    if not may(~is_longer):
        return longer
    return select(is_longer, longer, serial.filtered(block, by.lag, by.back, axis))


def decorrelated(
    table: Array | Streamed,
    model: Model,
    screen: Screen,
    guard: Guard,
    axes: Sequence[int] = (COLUMNS, ROWS),
) -> Array | Streamed:
    """Along these axes. The rows are scaled after their filter: their scales are innovations'."""
    weighted = ROWS in axes and may(model.rows.weight != 1)
    if not (weighted or any(may(model[axis - ROWS].is_filtered) for axis in axes)):
        return table

    def whiten(block: Array, *sides: Any) -> Array:
        for axis in axes:
            side = model[axis - ROWS]
            by = Filter(side.taps, *sides[axis - ROWS][1:])
            block = guard(side.is_filtered, functools.partial(filtered, axis=axis), block, by)
        return block * sides[0][0][..., None] if weighted else block

    sides = [(model[i].weight, model[i].lag, screen[i].back, screen[i].kept) for i in range(2)]
    table = transformed(table, whiten, *sides)
    return kept_if_small(table) if len(axes) == 2 else table


def mean_direction(model: Model, screen: Screen, guard: Guard) -> tuple[Array, Array]:
    """The unit vector that a constant column becomes, and that column's length."""
    direction = decorrelated(screen.rows.kept[..., None], model, screen, guard, [ROWS])[..., 0]  # type: ignore[index]
    length = squared(direction).sum(1) ** 0.5
    return direction * reciprocal_or_zero(length)[:, None], length
