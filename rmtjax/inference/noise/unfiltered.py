"""Components, variances and neighbours' products, measured on each side without that side's filter.

So no filter is ever inverted. Through its filter, too, a near copy's variance hangs on its
neighbour's scale, and updates diverge.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

from rmtjax._core.arrays import Array
from rmtjax._core.either import dot, matmul, may, namespace, reciprocal_or_zero, uniform
from rmtjax._core.members import Guard, select
from rmtjax.inference.noise.decompose import Gram
from rmtjax.inference.noise.filters import decorrelated
from rmtjax.inference.noise.residual import Residual, projector
from rmtjax.inference.noise.screen import Screen
from rmtjax.inference.noise.serial import mean_over_pairs, neighbour_products, neighbours
from rmtjax.inference.noise.tables import COLUMNS, ROWS, Streamed, products, sweep
from rmtjax.inference.noise.whiten import Model


class Half(NamedTuple):
    """One side of the mean and the components, which add up to `rows.white @ columns.white.mT`."""

    white: Array
    plain: Array  # the same without this side's filter, and the rows' weights
    sums: Any  # of that table's squares, and products with the neighbour, if there is a filter


def halves(
    cleaned: Array | Streamed,
    found: Gram,
    vectors: Sequence[Array],
    mean: tuple[Array, Array],
    used: Model,
    screen: Screen,
    guard: Guard,
) -> tuple[Half, Half]:
    """From the singular `vectors`, and the `mean` direction and its length."""
    (direction, length), xp = mean, namespace(found.values)
    values = found.values[:, None, : vectors[0].shape[-1]]
    size = xp.sqrt(xp.where(values > 0, values, 1))
    left = xp.concatenate([direction[..., None], vectors[0]], -1)
    right = xp.concatenate([found.means[..., None], vectors[1] * size], -1)

    def sums(block: Array, back: Array, axis: int) -> tuple[Array, Array]:
        return products(block, block, axis), neighbour_products(block, back, axis)

    def visit_rows(block: Array, rows: Any, columns: Any) -> tuple[Any, None]:
        (constant, back), (means, dual) = rows, columns
        block = block * (constant != 0) - constant * means[:, None]
        plain = xp.concatenate([constant, matmul(block, dual)], -1)
        return (plain, sums(block, back, ROWS)), None

    def visit_columns(block: Array, left: Array, back: Array) -> tuple[None, Any]:
        return None, (matmul(left.conj().mT, block).mT, sums(block, back, COLUMNS))

    def down(_: Any, fixed: Any) -> Any:
        cleaned, used, screen, length, columns = fixed
        constant = (screen.rows.kept * reciprocal_or_zero(length)[:, None])[..., None]
        half = decorrelated(cleaned, used, screen, guard, [COLUMNS])
        return sweep(half, visit_rows, (constant, screen.rows.back), columns)[0]

    def across(_: Any, fixed: Any) -> Any:
        cleaned, used, screen, left = fixed
        half = decorrelated(cleaned, used, screen, guard, [ROWS])
        return sweep(half, visit_columns, left, screen.columns.back)[1]

    rows, columns, fixed = used.rows, used.columns, (cleaned, used, screen)
    plain = left * reciprocal_or_zero(rows.weight)[..., None] if may(rows.weight != 1) else left
    dual = found.means, vectors[1].conj() / size
    by_row = guard(
        rows.is_filtered, down, (plain, (uniform(0, rows.lag),) * 2), (*fixed, length, dual)
    )
    by_column = guard(
        columns.is_filtered, across, (right, (uniform(0, columns.lag),) * 2), (*fixed, left)
    )
    return Half(left, *by_row), Half(right, *by_column)


def in_data_units(model: Model, rows: Half, columns: Half, length: Array) -> Model:
    """The model with these components and means in place of its own."""
    right = columns.plain * reciprocal_or_zero(model.columns.weight)[..., None]
    return model._replace(
        rows=model.rows._replace(factors=rows.plain[..., 1:]),
        columns=model.columns._replace(factors=right[..., 1:]),
        shift=model.shift + right[..., 0] * reciprocal_or_zero(length)[:, None],
    )


def measured(
    residual: Residual, rows: Half, columns: Half, used: Model, screen: Screen
) -> Residual:
    """With each filtered side's plain correlations, and the columns' plain variances."""
    xp, level, down, across = namespace(residual.level), residual.level, *residual[:2]

    def less(half: Half, positions: Any, *shares: Array) -> tuple[Array, Array]:
        out = projector(half.plain, positions, xp.concatenate(shares, 1))
        return xp.maximum(half.sums[0] - out[0], 0), half.sums[1] - out[1]

    own, shared = less(columns, screen.columns, xp.ones_like(level)[:, None], across.taken)
    plain = across._replace(
        variance=own * reciprocal_or_zero(level * across.length)[:, None] + 1 - screen.columns.kept,
        correlation=shared * reciprocal_or_zero(own * neighbours(own, screen.columns.back)) ** 0.5,
    )
    across = select(used.columns.is_filtered, plain, across)

    # The mean's direction is refilled with noise, as the components' are.
    power = products(columns.white, columns.white, COLUMNS)[:, 1:]
    own, shared = less(rows, screen.rows, -(level * down.length)[:, None], down.taken * power)
    back = screen.rows.back
    weight = used.rows.weight**2 * (back > 0)
    slope = dot(weight, shared) * reciprocal_or_zero(dot(weight, neighbours(own, back)))
    # One persistent column draws that up, gains weight by it, and draws it further. The filtered
    # rows' own correlation resists this, but alone would overshoot for smooth noise.
    resisting = mean_over_pairs(used.rows.lag + down.correlation, back)[0]
    slope = xp.where(abs(resisting) < abs(slope), resisting, slope)
    slope = xp.where(used.rows.is_filtered[:, None], slope[:, None], down.correlation)
    return residual._replace(rows=down._replace(correlation=slope), columns=across)
