"""Missing values, filled so that the covariance of the table stays nearly unbiased."""

from typing import Any, NamedTuple

from rmtjax._core.arrays import Array
from rmtjax._core.either import constant, namespace, reciprocal_or_zero, squared
from rmtjax._core.members import iterate
from rmtjax.estimators._principal import Coverage, principal, shrunk, signal_in

MOST_ROUNDS = 100
TOLERANCE = 1e-3  # of a prediction's root mean square change, over its column's deviation
ALPHA = 0.01
MOST_TAKEN = 0.75  # of the entries' noise, by the components
PATIENCE = 0.7  # each round admits eigenvalues this much smaller
# With fewer rows than this for each column, their noise is evened out too.
TALL, BALANCING_ROUNDS, MOST_ROW_GAIN = 2, 3, 3


def full_coverage(tables: Array, center: bool) -> Coverage:
    xp, (members, n, _) = namespace(tables), tables.shape
    dof = xp.full(members, n - center, tables.real.dtype)
    return Coverage(xp.ones((members, n), bool), dof, dof)


def filled(known: Array, seen: Array, center: bool, white: bool) -> tuple[Array, Coverage]:
    """A gap gets the value that the significant components predict, and an empty row the mean.

    A gap lacks its noise, so the noise of the other entries is scaled up to match. The predictions
    have no derivative. Unless the noise is `white`, they come from standardised columns.
    """
    xp, present = namespace(known), seen.any(2)
    gain = _noise_gain(seen.astype(known.real.dtype), present)
    count = present.sum(1).astype(gain.dtype)
    # Rows with unequal noise have the edge of fewer even ones. In a wide table the loudest sets it.
    levels = gain.mean(2)
    unevenness = levels.max(1) if _is_wide(seen) else ((levels**3).sum(1) / count) ** 0.5
    coverage = Coverage(present, count - center, xp.maximum((count - center) / unevenness, 1))
    # A column's mean takes one of its own entries, however few they are.
    entries, count = seen.sum(1, keepdims=True, dtype=gain.dtype), count[:, None, None]
    gain = (gain * (entries * (count - center) / (count * xp.maximum(entries - center, 1)))) ** 0.5
    predicted, gain = _predictions(constant(known), gain, coverage, center, white)
    tables = xp.where(gain == 1, known, predicted + gain * (known - predicted))
    means = column_means(tables, present[..., None], center)
    return xp.where(present[..., None], tables, means), coverage


def _is_wide(tables: Array) -> bool:
    return tables.shape[1] < TALL * tables.shape[2]


def _noise_gain(seen: Array, present: Array) -> Array:
    """Variances for the entries, that average 1 down each column. Sinkhorn's (1964) scaling."""
    gain, count = seen, present.sum(1).astype(seen.dtype)[:, None, None]
    entries = seen.sum(2, keepdims=True)
    # A few entries cannot stand for a whole row: their own chance size would be a component.
    level = (MOST_ROW_GAIN * entries / entries.max(1, keepdims=True)).clip(0, 1)
    for _ in range(BALANCING_ROUNDS * _is_wide(seen)):
        gain = gain * count / gain.sum(1, keepdims=True)
        gain = gain * level * reciprocal_or_zero(gain.mean(2, keepdims=True))
    return gain * count / gain.sum(1, keepdims=True)


def column_means(tables: Array, weights: Array, center: bool) -> Array:
    """With a weight for each row or each entry; zero unless `center`. A constant's is exact."""
    origin = namespace(tables).take_along_axis(tables, weights.argmax(1)[:, None], 1)
    count = weights.sum(1, keepdims=True, dtype=tables.real.dtype)
    return (origin + (weights * (tables - origin)).sum(1, keepdims=True) / count) * center


class _Round(NamedTuple):
    predicted: Array  # in standard units
    restoring: Array  # a further gain, for the noise that the predictions took
    running: Array
    number: Array


def _predictions(
    known: Array, gain: Array, coverage: Coverage, center: bool, white: bool
) -> tuple[Array, Array]:
    """The signal, and the gains that also make up for the noise that fitting it took."""
    xp, seen = namespace(known), gain > 0
    mean = column_means(known, seen, center)
    variance = column_means(squared(known - mean), seen, True)
    scale = (variance.mean(2, keepdims=True) if white else variance) ** 0.5

    def step(last: _Round, fixed: Any) -> _Round:
        standard, gain, coverage = fixed
        old, gain, number = last.predicted, gain * last.restoring, last.number + 1
        joined, present = old + gain * (standard - old), coverage.present[..., None]
        shift = column_means(joined, present, center)
        rows = (joined - shift) * present
        squares, vectors = principal(rows)
        signal = signal_in(rows, squares, coverage, ALPHA)
        # Until a strong component is filled in, its gaps pass for weaker ones. So those wait.
        waiting = signal.shares * (squares < squares[:, :1] * PATIENCE ** number[:, None])
        signal = signal._replace(shares=signal.shares - waiting)
        new = shrunk(rows, vectors, signal) + shift
        change = (new - old) / xp.maximum(gain / 1.5, 1)  # a gain above 2 would overshoot for ever
        moving = (present * (squared(change) - TOLERANCE**2)).sum((1, 2)) > 0
        restoring = _restoring(signal.shares.sum(1), gain > 0, coverage)
        return _Round(
            old + change, restoring, (moving | waiting.any(1)) & (number < MOST_ROUNDS), number
        )

    gaps, ones = (~seen & coverage.present[..., None]).any((1, 2)), xp.ones_like(gain[:, :1, :1])
    start = _Round(xp.zeros_like(known), ones, gaps, xp.zeros(len(known), int))
    fixed = seen * (known - mean) * reciprocal_or_zero(scale), gain, coverage
    end = iterate(step, lambda state: state.running, start, fixed)
    return mean + scale * end.predicted, gain * end.restoring


def _restoring(rank: Array, seen: Array, coverage: Coverage) -> Array:
    """A fit of this rank takes a larger share of the noise from fewer entries than from all."""
    xp, n, p = namespace(rank), coverage.present.sum(1, dtype=rank.dtype), seen.shape[2]
    entries = seen.sum((1, 2), dtype=rank.dtype)
    taken = xp.minimum(rank * (n + p - rank), MOST_TAKEN * entries)
    return ((1 - taken / (n * p)) / (1 - taken / entries))[:, None, None] ** 0.5
