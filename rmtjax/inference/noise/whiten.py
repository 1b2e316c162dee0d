"""The noise model, and the data cleaned by it: with no gaps, outliers or unequal columns.

Entry (i, j) is a mean, plus components, plus noise with a scale for each row and each column
and an autoregression along either.
"""

from typing import Any, NamedTuple

from rmtjax._core.arrays import Array
from rmtjax._core.either import matmul, may, namespace, reciprocal_or_zero, squared
from rmtjax._core.members import select
from rmtjax.inference.noise import autoregression
from rmtjax.inference.noise.screen import Positions, Screen
from rmtjax.inference.noise.tables import (
    COLUMNS,
    ROWS,
    Streamed,
    in_strips,
    kept_if_small,
    sweep,
    transformed,
)

# An observed entry stands in for the missing ones by at most the inverse of these shares. Past a
# product of about two, filling in would overshoot and never settle.
LEAST_SHARE = {ROWS: 0.8, COLUMNS: 0.6}


class Side(NamedTuple):
    """The model's part for the rows, or for the columns."""

    weight: Array  # one over the noise's scale; zero if set aside
    lag: Array  # the correlation with the neighbour
    taps: Array  # of a longer filter, if the first order is not enough
    factors: Array  # the components found, in the data's units: rows' times columns' is the signal

    @property
    def is_filtered(self) -> Array:
        return (self.lag != 0).any(1)

    @property
    def noise_gain(self) -> Array:
        """What the filter multiplies the variance of white noise by."""
        longer, first_order = squared(self.taps[:, -1]).sum(1), 2 / (1 - self.lag.mean(1) ** 2) - 1
        return select(autoregression.is_used(self.taps), longer, first_order)


class Model(NamedTuple):
    rows: Side
    columns: Side
    plain_weight: Array  # of the columns, as it was with no components and no filter
    shift: Array  # of the column means, from their plain values
    trust: Array  # how much of each component is signal
    most_weight: Array  # of the columns
    limit: Array  # for each column: residuals are clipped at this many standard deviations

    @property
    def is_smooth(self) -> Array:
        """Does a side that is not much the longer lack some frequencies, and so some dimensions?"""
        n, p = self.rows.lag.shape[1], self.columns.lag.shape[1]
        return (self.rows.noise_gain > 2.2) & (n < 2 * p) | (self.columns.noise_gain > 2.2) & (
            p < 2 * n
        )


class _Along(NamedTuple):
    weight: Array
    factors: Array
    gain: Array
    reach: Array


def gain(positions: Positions, axis: int) -> Array:
    return 1 / namespace(positions.observed).maximum(positions.observed, LEAST_SHARE[axis])


def _sides(model: Model, screen: Screen) -> tuple[_Along, tuple[_Along, Array]]:
    rows, columns, xp = model.rows, model.columns, namespace(model.shift)
    # A serially correlated row carries its neighbours' noise too.
    reach = xp.maximum(reciprocal_or_zero(rows.weight), rows.lag != 0)
    down = _Along(
        rows.weight,
        rows.factors * model.trust[:, None],
        gain(screen.rows, ROWS),
        xp.where(rows.weight > 0, reach, 1),
    )
    across = _Along(
        columns.weight,
        columns.factors,
        gain(screen.columns, COLUMNS),
        xp.where(columns.weight > 0, reciprocal_or_zero(columns.weight), 1) * model.limit,
    )
    return down, (across, model.shift)


def _split(block: Array, down: _Along, across: _Along, shift: Array) -> tuple[Array, Array, Array]:
    """The signal, the residual with zero for what is missing, and the residual's bound."""
    xp = namespace(block)
    signal = matmul(down.factors, across.factors.mT)
    residual = block - signal
    residual -= shift[:, None]
    bound = down.reach[..., None] * across.reach[:, None]
    return signal, xp.where(xp.isnan(residual), 0, residual), bound


def cleaned(table: Array | Streamed, model: Model, screen: Screen) -> Array | Streamed:
    """The table with outliers pulled in, missing entries filled, and the columns scaled.

    Filling takes the fitted signal and scales the observed residuals up, which is unbiased for the
    signal whatever the error of the fit so far.
    """
    xp = namespace(model.shift)
    incomplete, clipping = may(screen.missing > 0), may(model.limit < xp.inf)

    def clean(block: Array, down: _Along, across: _Along, shift: Array) -> Array:
        signal, block, bound = _split(block, down, across, shift)
        if clipping and block.dtype.kind == "c":
            size = abs(block)
            block = block * xp.minimum(bound * reciprocal_or_zero(size + (size == 0)), 1)
        elif clipping:
            block = xp.maximum(xp.minimum(block, bound), -bound)
        if incomplete:
            block *= down.gain[..., None] * across.gain[:, None]
        block += signal
        return block

    def scale(block: Array, down: _Along, columns: Any) -> Array:
        if not (incomplete or clipping or may(model.shift != 0)):
            return block * columns[0].weight[:, None]
        block = in_strips(lambda *strip: clean(*strip, *columns), block, down)
        block *= columns[0].weight[:, None]
        return block

    return kept_if_small(transformed(table, scale, *_sides(model, screen)))


def count_clipped(table: Array | Streamed, model: Model, screen: Screen) -> Array:
    def count(block: Array, down: _Along, columns: Any) -> tuple[None, Array]:
        _, residual, bound = _split(block, down, *columns)
        return None, ((abs(residual) > bound) * (down.weight > 0)[..., None]).sum(ROWS)

    counts = sweep(table, count, *_sides(model, screen))[1]
    return (counts * screen.columns.kept).sum(1)
