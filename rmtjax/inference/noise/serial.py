"""Serial correlation: the signs of it, the filters that are fitted, and what they gain."""

import enum

import numpy as np

from rmtjax._core.arrays import Array
from rmtjax._core.either import dot, first, namespace, reciprocal_or_zero, root
from rmtjax._core.members import replaced
from rmtjax.inference.noise import autoregression
from rmtjax.inference.noise.bulk import ramp
from rmtjax.inference.noise.components import Solution, Whitened
from rmtjax.inference.noise.model import Options, Prior, Side
from rmtjax.inference.noise.residual import Residual, effective_length
from rmtjax.inference.noise.scales import average, pooled
from rmtjax.inference.rank import tail_sums
from rmtjax.inference.screening.screen import Screen
from rmtjax.inference.tables import (
    COLUMNS,
    ROWS,
    Table,
    less,
    neighbour_products,
    products,
    scaled,
    sums_of_squares,
)

# From this normal score, a filter is tried.
SUSPICION = 2.5
# A correlation in the residual is strong from this.
STRONG_CORRELATION = 0.3
# Tracy-Widom scores between which a component is left out of a filter's fit. They are high, since
# serial noise that is not yet filtered has large eigenvalues too.
LEFT_OUT_SCORES = 4, 16


class Signs(enum.IntEnum):
    """A filter along the longer side would take in a component that is smooth or periodic there."""

    NONE = 0  # so there is no such filter
    SOME = 1  # it waits for a decomposition, which leaves such components out
    STRONG = 2  # it starts at once


def serial_scores(residual: Residual, screen: Screen, options: Options) -> tuple[Array, Array]:
    """Normal scores of the correlation between neighbours: in the residual, and in the components.

    Each is the larger of that along the rows and that along the columns.
    """
    xp, k = namespace(residual.level), residual.rank.astype(residual.level.dtype)
    # A lost dimension is taken for the constant one, as when shares sum to one.
    lost = residual.lost / xp.maximum(screen.columns.kept.sum(1), 1)
    sides = [(COLUMNS, residual.right, screen.columns.kept, residual.height, lost)]
    if options.samples:
        sides.append((ROWS, residual.left, screen.rows.kept, residual.width, residual.centring))
    of_residual = of_components = 0
    for axis, vectors, kept, series, centring in sides:
        length, pairs = kept.sum(1), dot(kept[:, 1:], kept[:, :-1])
        unit = (length >= autoregression.LEAST_LENGTH) * reciprocal_or_zero(pairs**0.5)
        lags = products(vectors[:, 1:], vectors[:, :-1], COLUMNS).sum(1)
        lagged = neighbour_products(residual.table, axis).sum(1)
        lagged = lagged * reciprocal_or_zero(residual.level * series)
        lagged += lags + centring * (1 - centring) * length
        of_residual = xp.maximum(of_residual, abs(lagged) * unit * series**0.5)
        lags = abs(lags + k * centring) * length * unit * reciprocal_or_zero(k**0.5)
        of_components = xp.maximum(of_components, lags * (length <= series + k + 1))
    return of_residual, of_components


def may_be_serial(
    solution: Solution, residual: Residual, screen: Screen, options: Options
) -> tuple[Array, Array]:
    """Whether a filter is worth trying, and the `Signs` for one in the residual."""
    xp, spectrum = namespace(residual.level), solution.spectrum
    spread = effective_length(spectrum, residual.rank, options.beta)[1]
    scores = xp.stack([spread, *serial_scores(residual, screen, options)])
    strong = scores[1] > STRONG_CORRELATION * (residual.height * residual.width) ** 0.5
    signs = xp.where(strong, Signs.STRONG.value, scores[:2].max(0) > SUSPICION)
    return (scores.max(0) > SUSPICION) & ~spectrum.exact, signs.astype(np.int32)


def with_filters(
    sides: tuple[Side, Side],
    state: Solution,
    white: Whitened,
    signs: Array,
    early: Array,
    screen: Screen,
    prior: Prior,
    options: Options,
) -> tuple[Side, Side]:
    """The `sides` with autoregressions, each fitted to the table whitened along the other side.

    The components are shrunk to the size of white noise first, and so is the mean. Only if `early`
    is there a filter before the first decomposition, or one that the `signs` do not call for.
    """
    xp, spectrum, size = namespace(prior.dof), state.spectrum, white.singular.shape[1]
    out = ramp(state.bulk.scores[:, :size], *LEFT_OUT_SCORES) * first(spectrum.count // 2, size)
    k, values = out.sum(1), spectrum.values[:, :size]
    width, height = (xp.maximum(count - k, 1) for count in (screen.columns.kept.sum(1), prior.dof))
    level = (dot(values, 1 - out) + spectrum.values[:, size:].sum(1)) / (width * height)
    level = xp.where(level > 0, level, 1)  # before any decomposition
    decomposed = spectrum.values[:, 0] > 0
    begun = xp.where(decomposed, signs >= Signs.SOME.value, (signs == Signs.STRONG.value) & early)

    def excess(series: Array) -> Array:
        shrunk = root(values * (1 - out) + out * (level * series)[:, None])
        return (white.singular - shrunk)[:, None]

    def refitted(axis: int, table: Table, series: Array, for_mean: Array) -> Side:
        new, old, kept = sides[axis - ROWS], state.model[:2][axis - ROWS], screen[axis - ROWS].kept
        squares = sums_of_squares(table, axis) + for_mean
        variances = pooled(squares / average(squares, kept) * old.prescale**2, kept, series)
        prescale = replaced(old.is_filtered, variances**0.5, new.scale)
        table = scaled(table, old.prescale / prescale, axis)
        sums = autoregression.lagged_products(table, kept > 0, axis, new.partials.shape[1])
        partials = autoregression.fitted_partials(
            sums + average(for_mean, kept)[..., None], kept.sum(1), series
        )
        partials = partials * (begun | early & (kept.sum(1) <= series + 1))[:, None]
        return Side(new.scale, replaced(partials.any(1), prescale, new.scale), partials)

    rows = sides[0]
    if options.samples:
        down = white.constant, white.unfiltered_left * excess(width)
        table = less(white.columns_only, down, (white.means, white.right))
        rows = refitted(ROWS, table, width, (level * width)[:, None] * white.constant**2)
    down = white.direction, white.left * excess(height)
    table = less(white.rows_only, down, (white.unfiltered_means, white.unfiltered_right))
    return rows, refitted(COLUMNS, table, height, xp.zeros_like(screen.columns.kept))


def deviance(solution: Solution, screen: Screen, prior: Prior, options: Options) -> Array:
    """Minus twice the log-likelihood with the best rank, penalised as by the AIC and the BIC."""
    xp, (rows, columns, _), spectrum = namespace(prior.dof), solution.model, solution.spectrum
    dof, p = prior.dof, xp.maximum(screen.columns.kept.sum(1), 1)

    def log_determinant(side: Side, kept: Array) -> Array:
        lags = 1 + xp.arange(side.partials.shape[1], dtype=kept.dtype)
        pairs = kept.sum(1, keepdims=True) - lags
        return 2 * dot(xp.log(side.scale), kept) + dot(pairs, xp.log1p(-(side.partials**2)))

    cost = p * log_determinant(rows, screen.rows.kept)
    cost += dof * log_determinant(columns, screen.columns.kept)
    cost += options.center * p * xp.log(solution.mean_precision + 1e-30)
    cost += xp.log(dof * p) * sum((side.partials != 0).sum(1) for side in (rows, columns))

    values, m = xp.maximum(spectrum.values, 1e-30), xp.minimum(dof, p)[:, None]
    k, logs = xp.arange(values.shape[1], dtype=m.dtype), xp.log(values)
    left = xp.maximum(m - k, 1)
    logs = xp.cumsum(logs, 1) - logs + left * xp.log(tail_sums(values) / left)
    by_rank = xp.maximum(dof, p)[:, None] * logs + 2 * k * (m - (k - 1) / 2)
    return cost + xp.where(2 * k <= spectrum.count[:, None], by_rank, xp.inf).min(1)
