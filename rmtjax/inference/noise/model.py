"""The model of a table, and the table cleaned by it: gaps filled, outliers clipped, scales removed.

Entry (i, j) is a mean, plus components, plus noise with a scale for each row and each column, and
maybe an autoregression along either.
"""

from typing import Any, NamedTuple

from rmtjax._core.arrays import Array
from rmtjax._core.either import matmul, may, namespace, reciprocal_or_zero, root, squared
from rmtjax.inference.noise.autoregression import most_order
from rmtjax.inference.screening.screen import Positions, Screen, without_gaps
from rmtjax.inference.tables import ROWS, Table, kept_if_small, sweep, totals, transformed

# Observed residuals stand in for missing ones up to this factor a side. Past a product of two,
# the filled values would overshoot and never settle.
MOST_GAIN = 1.4


class Options(NamedTuple):
    """The static choices. Neither `alpha` nor a rank changes the model."""

    center: bool
    auto: bool
    known: bool
    weighted: bool
    beta: int
    least_vectors: int  # to be worked out, beyond those that may be significant
    loud_columns: int  # that the user's rank allows
    samples: bool = True  # false if the rows are a covariance's square root, and tell nothing
    precision: float = 0.0  # the machine epsilon of the data as they were stored
    # False where it is known not to be needed, so that XLA need not compile it.
    gaps: bool = True
    smooth: bool = True
    filters: bool = True


class Prior(NamedTuple):
    """What the user knows, for each member."""

    weights: Array  # of the rows
    variances: Array  # of the columns' noise
    dof: Array  # or NaN


class Side(NamedTuple):
    """The noise along the rows, or along the columns."""

    scale: Array  # each position's standard deviation
    prescale: Array  # the part of it that is divided out before the filter
    partials: Array  # the autoregression's partial correlations at lags 1, 2, ...

    @property
    def is_filtered(self) -> Array:
        return (self.partials != 0).any(1)


class Signal(NamedTuple):
    """`mean + (scores * shrinkage) @ loadings.mT` estimates the table without its noise."""

    mean: Array
    scores: Array
    loadings: Array
    shrinkage: Array


class Model(NamedTuple):
    rows: Side
    columns: Side
    signal: Signal


def unfiltered_side(scale: Array, kept: Array) -> Side:
    xp = namespace(kept)
    scale = xp.where(kept > 0, scale, 1)
    return Side(scale, scale, xp.zeros_like(kept, shape=(len(kept), most_order(kept.shape[1]))))


def dilution(positions: Positions) -> Array:
    """What gaps multiply the signal by, in a cleaned table whose noise has unit variance."""
    if not may(positions.observed != 1):
        return positions.kept
    return positions.kept * reciprocal_or_zero(_gain(positions) * root(positions.observed))


def _gain(positions: Positions) -> Array:
    return 1 / namespace(positions.observed).maximum(positions.observed, 1 / MOST_GAIN)


def weight(side: Side, positions: Positions) -> Array:
    """What `cleaned` multiplies each position's signal by."""
    return dilution(positions) / side.prescale


def _times(array: Array, factor: Array, original: Array) -> Array:
    """In place, unless the array is still the caller's `original`."""
    if array is original:
        return array * factor
    array *= factor
    return array


def _standardised(table: Table, model: Model, screen: Screen) -> tuple[Any, Any, Any]:
    """A function of a block that gives its residual and signal at unit scale, and its arguments."""
    xp, (mean, scores, loadings, shrinkage) = namespace(screen.mean), model.signal
    down, across = (
        screen.rows.kept / model.rows.prescale,
        screen.columns.kept / model.columns.prescale,
    )
    incomplete, shifted = may(screen.gaps), may(mean != 0)

    def split(block: Array, rows: Any, columns: Any) -> tuple[Array, Array]:
        (down, scores, *_), (across, loadings, mean, *_) = rows, columns
        residual = block - mean[:, None] if shifted else block
        residual = without_gaps(residual) if incomplete else residual
        if may(across != 1):
            residual = _times(residual, across[:, None], block)
        if may(down != 1):
            residual = _times(residual, down[..., None], block)
        if not scores.shape[-1]:
            return residual, None
        signal = matmul(scores, loadings.mT)
        residual = residual - signal
        return (xp.where(xp.isnan(block), 0, residual) if incomplete else residual), signal

    rows = down, scores * shrinkage[:, None] * down[..., None], _gain(screen.rows)
    columns = across, loadings * across[..., None], mean, _gain(screen.columns)
    return split, (*rows, dilution(screen.rows)), (*columns, dilution(screen.columns))


def cleaned(
    table: Table, model: Model, screen: Screen, limit: Array = None, *, signal: bool = True
) -> Table:
    """The fitted signal plus the residual, at unit scale. Without `signal`, the residual alone.

    The residual is clipped at `limit`, and is zero in a gap. Elsewhere it is scaled up to make good
    the gaps, so that the result is unbiased for the true signal whatever the error of the fit.
    """
    split, rows, columns = _standardised(table, model, screen)
    incomplete = may(screen.gaps)

    def clean(block: Array, rows: Any, columns: Any) -> Array:
        block, fitted = split(block, rows, columns)
        if limit is not None:
            block = clipped(block, limit[:, None, None])
        if incomplete:
            block *= rows[-2][..., None] * columns[-2][:, None]
        if signal and fitted is not None:
            block += fitted
        if incomplete:
            block *= rows[-1][..., None] * columns[-1][:, None]
        return block

    return kept_if_small(transformed(table, clean, rows, columns))


def clipped(residual: Array, limit: Array) -> Array:
    xp = namespace(residual)
    if residual.dtype.kind == "c":
        return residual * xp.maximum(squared(residual) / limit**2, 1) ** -0.5
    return residual.clip(-limit, limit)


def change_in_gaps(table: Table, old: Signal, model: Model, screen: Screen) -> Array:
    """The sum of squares by which the filled values moved from `old`, at unit scale."""
    xp, new = namespace(screen.mean), model.signal
    down, across = weight(model.rows, screen.rows), weight(model.columns, screen.columns)
    scores = [xp.ones_like(down[..., None]), *(s.scores * s.shrinkage[:, None] for s in (new, old))]
    loadings = [(new.mean - old.mean)[..., None], new.loadings, -old.loadings]

    def measure(block: Array, scores: Array, loadings: Array) -> tuple[Array, None]:
        return totals(xp.isnan(block) * squared(matmul(scores, loadings.mT)), ROWS), None

    scores, loadings = xp.concatenate(scores, -1), xp.concatenate(loadings, -1)
    return sweep(table, measure, scores * down[..., None], loadings * across[..., None])[0].sum(1)
