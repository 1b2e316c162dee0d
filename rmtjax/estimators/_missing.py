"""Missing values, filled so that the covariance of the table stays nearly unbiased."""

from typing import Any

import jax
import numpy as np

from rmtjax._arrays import Array, is_traced
from rmtjax._either import centered, constant
from rmtjax.estimators._principal import principal, shrunk, signal_in
from rmtjax.estimators._stacks import Estimator, Outcome, each_member
from rmtjax.inference._members import inverse, iterate, namespace, squared

MOST_ROUNDS = 100
TOLERANCE = 1e-3  # of a filled entry's root mean square change, over its column's deviation
ALPHA = 0.01
PATIENCE = 0.7  # each round admits eigenvalues this much smaller


def each_table(estimator: Estimator, tables: Array, *shared: Any, **static: Any) -> Any:
    """`each_member`, with gaps filled first. `static` has `center`, and may have `white`."""
    # Under `grad` outside `jit` the values show whether the filling need be compiled.
    whole = is_traced(tables) and not is_traced(seen := constant(tables))
    whole = whole and bool(np.isfinite(np.vdot(seen, seen)))
    return each_member(_of_completed, tables, *shared, inner=estimator, whole=whole, **static)


def _of_completed(
    tables: Array, *shared: Any, inner: Estimator, whole: bool, white: bool = False, **rest: Any
) -> Outcome:
    tables, finite = (tables, True) if whole else _completed(tables, rest["center"], white)
    result, sound, choices = inner(tables, *shared, **rest)
    return Outcome(result, sound & finite, choices)


def _completed(tables: Array, center: bool, white: bool) -> tuple[Array, Array]:
    """Tables with no NaN, and which members are sound. The others are given harmless numbers.

    A gap gets the value that the significant components predict. It lacks its noise, so the noise
    of the column's other entries is scaled up to match. The predictions have no derivative.
    Unless the noise is `white`, they come from standardised columns.
    """
    xp, (members, n, p) = namespace(tables), tables.shape
    flat = tables.reshape(members, n * p)
    sound = xp.isfinite(np.vecdot(flat, flat) if xp is np else squared(flat).sum(1))
    if xp is np:
        return (tables, sound) if sound.all() else _filled(tables, center, white)
    return jax.lax.cond(
        sound.all(), lambda: (tables, sound), lambda: _filled(tables, center, white)
    )


def _filled(tables: Array, center: bool, white: bool) -> tuple[Array, Array]:
    xp, (_, n, p) = namespace(tables), tables.shape
    seen = ~xp.isnan(tables)
    known = xp.where(seen, tables, 0)
    sound = xp.isfinite(squared(known).sum((1, 2))) & seen.any(1).all(1)
    seen |= ~sound[:, None, None]
    known = xp.where(sound[:, None, None], known, xp.eye(n, p, dtype=tables.dtype))
    share = seen.mean(1, keepdims=True, dtype=tables.real.dtype)
    predicted = _predictions(constant(known), seen, share, center, white)
    return xp.where(share < 1, _joined(known, seen, share, predicted), known), sound


def _joined(known: Array, seen: Array, share: Array, predicted: Array) -> Array:
    return predicted + seen * (known - predicted) * share**-0.5


def _predictions(known: Array, seen: Array, share: Array, center: bool, white: bool) -> Array:
    xp, n = namespace(known), known.shape[1]
    origin = xp.take_along_axis(known, seen.argmax(1)[:, None], 1) * center
    mean = origin + (seen * (known - origin)).mean(1, keepdims=True) / share * center
    variance = squared(seen * (known - mean)).mean(1, keepdims=True) / share
    scale = (variance.mean(2, keepdims=True) if white else variance) ** 0.5

    def step(state: Any, fixed: Any) -> Any:
        (old, _, rounds), (standard, seen, share) = state, fixed
        rows, shift = centered(_joined(standard, seen, share, old), center=center)
        squares, vectors = principal(rows)
        signal = signal_in(rows, squares, n - center, ALPHA)
        # Until a strong component is filled in, its gaps pass for weaker ones. So those wait.
        waiting = signal.shares * (squares < squares[:, :1] * PATIENCE ** (rounds[:, None] + 1))
        new = shrunk(rows, vectors, signal._replace(shares=signal.shares - waiting)) + shift
        change = (~seen * squared(new - old)).sum((1, 2)) / ((1 - share).sum((1, 2)) * n)
        return new, (change > TOLERANCE**2) | waiting.any(1), rounds + 1

    start = xp.zeros_like(known), (share < 1).any((1, 2)), xp.zeros(len(known), int)
    fixed = seen * (known - mean) * inverse(scale), seen, share
    standard = iterate(step, lambda state: state[1] & (state[2] < MOST_ROUNDS), start, fixed)[0]
    return mean + scale * standard
