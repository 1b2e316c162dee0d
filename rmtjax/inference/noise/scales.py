"""The scales of the rows and columns, estimated from the residual of a whitened table."""

from typing import Any, NamedTuple

import numpy as np

from rmtjax._core.arrays import Array
from rmtjax._core.either import dot, epsilon, matmul, namespace, reciprocal_or_zero, root, squared
from rmtjax.inference.noise.bulk import component_weights
from rmtjax.inference.noise.components import Solution, Whitened
from rmtjax.inference.noise.model import Options, Prior, Side
from rmtjax.inference.screening.screen import Screen
from rmtjax.inference.tables import COLUMNS, ROWS, less, products, sweep, totals

# No row is made more than twice as loud: a near copy of another would become a component.
LEAST_ROW_VARIANCE = 0.25
# A row this many times as loud as most stops counting towards the average noise variance.
WILD = 4


class Variances(NamedTuple):
    """Of the whitened residual. If the model is right, all are 1."""

    by_row: Array
    by_column: Array
    peakedness: Array  # for each row, its sum of fourth powers over its sum of squares, squared
    width: Array  # the degrees of freedom of one row
    height: Array  # and of one column
    unevenness: Array  # their mean weighted by the squared scales, over their plain mean


def average(values: Array, kept: Array) -> Array:
    """Over the kept positions, as `(members, 1)`."""
    return (dot(values, kept) / namespace(kept).maximum(kept.sum(1), 1))[:, None]


def geometric_mean(values: Array, kept: Array) -> Array:
    xp = namespace(kept)
    return xp.exp(average(xp.log(values), kept))


def leave_one_out(squares: Array, leverage: Array, dof: Array) -> Array:
    """Each position's noise variance: exact to first order in its leverage, and never too low.

    With the plain residual, a position that is scaled too loud would hide as a component of its
    own. Such a one gets the variance that the others fail to predict (Guttman 1953).
    """
    xp, eps = namespace(squares), epsilon(squares)
    free = xp.maximum(1 - leverage, eps**0.5)
    return xp.maximum(squares / dof[:, None] * (1 - leverage * free) / free**2, eps)


def pooled(variances: Array, kept: Array, dof: Array, most_spread: Array = np.inf) -> Array:
    """Variances, each of `dof` squares, pulled together as far as chance explains their spread.

    None is lowered by more than half of what would make its position a component.
    """
    xp = namespace(variances)
    variances = xp.where(kept > 0, variances, 1)
    logs, chance = xp.log(variances), 2 / dof[:, None]
    spread = average((logs - average(logs, kept)) ** 2, kept)
    count = xp.maximum(kept.sum(1, keepdims=True), 1)
    real = spread - chance * (1 + chance / 2) * (1 + 2 * (2 / count) ** 0.5)
    real = xp.maximum(xp.minimum(real, most_spread), 0)
    common = reciprocal_or_zero(average(1 / variances, kept) * (1 - chance).clip(0.1))
    common = xp.minimum(common, average(variances, kept))
    shrunk = (real * variances + chance * common) / (real + chance)
    return xp.maximum(shrunk, variances / (1 + (count / dof[:, None]) ** 0.5 / 2))


def _row_variances(variances: Array, peakedness: Array, screen: Screen, dof: Array) -> Array:
    """`pooled`, with a geometric mean of about 1, and none very small.

    Heavy tails spread the variances too. What counts is how far the squares in a row go together.
    """
    xp, kept, p = namespace(variances), screen.rows.kept, screen.columns.kept.sum(1, keepdims=True)
    relative = variances * reciprocal_or_zero(average(variances, kept))
    pairs = relative**2 * (1 - peakedness) * p / xp.maximum(p - 1, 1)
    shared = average(pairs, kept) - 1
    variances = pooled(variances, kept, dof, shared)
    return xp.maximum(variances / geometric_mean(variances, kept), LEAST_ROW_VARIANCE)


def residual_variances(state: Solution, white: Whitened, screen: Screen, prior: Prior) -> Variances:
    xp, spectrum, size = namespace(prior.dof), state.spectrum, white.singular.shape[1]
    out = component_weights(state.model.signal.shrinkage)
    k, values = out.sum(1), spectrum.values[:, :size]
    rest = dot(values, 1 - out) + spectrum.values[:, size:].sum(1)
    typical = rest / xp.maximum(spectrum.count - k, 1)
    # A component keeps the part of its eigenvalue that noise would have had.
    cut = out * xp.maximum(1 - typical[:, None] * reciprocal_or_zero(values), 0)
    down = white.direction, white.left * (white.singular * cut)[:, None]
    residual = less(white.both, down, (white.means, white.right))

    rows, columns = screen.rows.kept, screen.columns.kept
    width, height = (xp.maximum(count - k, 1) for count in (columns.sum(1), prior.dof))
    leverage = dot(squared(white.right), cut[:, None])
    free = xp.maximum(1 - leverage, epsilon(leverage) ** 0.5)
    down = _mean_one(xp.minimum(state.model.rows.scale, WILD) ** 2, rows)
    scale = state.model.columns.scale
    across = _mean_one((scale / geometric_mean(scale, columns)) ** 2, columns)

    def add_up(block: Array, _: None, weights: Array) -> tuple[Any, Array]:
        block = squared(block)
        weighted = matmul(block, weights[..., None])[..., 0]
        return (totals(block, ROWS), products(block, block, ROWS), weighted), totals(block, COLUMNS)

    (by_row, fourth, weighted), by_column = sweep(
        residual, add_up, None, across * average(free, columns) / free
    )
    peakedness = fourth * reciprocal_or_zero(by_row**2)
    total = by_column.sum(1)
    unevenness = dot(weighted, down) * reciprocal_or_zero(total) + (total == 0)
    by_row = leave_one_out(by_row, dot(squared(white.left), cut[:, None]), width)
    by_row = by_row / xp.maximum(1 - white.direction**2, 0.5)
    by_column = leave_one_out(by_column, leverage, height)
    return Variances(by_row, by_column, peakedness, width, height, unevenness)


def _mean_one(values: Array, kept: Array) -> Array:
    return values * kept * reciprocal_or_zero(average(values, kept))


def rescaled(
    rows: Side, columns: Side, seen: Variances, least: Array, screen: Screen, options: Options
) -> tuple[Side, Side]:
    """The rows' scales are relative. The columns' carry the level, and are at least `least`."""
    xp, by_column, kept = namespace(least), seen.by_column, screen.rows.kept
    if options.samples and not options.weighted:
        raw = rows.scale**2 * seen.by_row
        variances = _row_variances(raw, seen.peakedness, screen, seen.width * options.beta)
        by_column = (
            by_column * average(raw / variances, kept) / (average(seen.by_row, kept) + 1e-30)
        )
        rows = rows._replace(scale=xp.where(kept > 0, variances, 1) ** 0.5)
    kept = screen.columns.kept
    unit = geometric_mean(columns.scale, kept)
    variances = pooled((columns.scale / unit) ** 2 * by_column, kept, seen.height * options.beta)
    scale = xp.maximum(unit * root(variances), least)
    return rows, columns._replace(scale=xp.where(kept > 0, scale, 1))
