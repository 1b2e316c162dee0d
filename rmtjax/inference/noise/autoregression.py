"""Filters for serial dependence past the first order: smoothing, seasons, drift under white noise.

Row m of the `taps` turns a position and the m before it into an innovation of unit variance, so
the start of a series is whitened exactly. They are all zero where the first order will do. The
work goes by runs of positions, which makes it a few matrix products whatever the order.
"""

from collections.abc import Callable

import numpy as np

from rmtjax._core.arrays import Array
from rmtjax._core.either import dot, fold, matmul, namespace, reciprocal_or_zero, resized
from rmtjax._core.members import picked
from rmtjax.inference.noise.tables import previous

MOST_ORDER = 24


def most_order(length: int) -> int:
    return max(min(MOST_ORDER, length // 3), 1)


def is_used(taps: Array) -> Array:
    return taps[:, 0, 0] != 0


def partial_correlations(taps: Array) -> Array:
    """At lags 1, 2, ...; zero past the order."""
    return -(taps.diagonal(axis1=1, axis2=2) * reciprocal_or_zero(taps[..., 0]))[:, 1:]


def order(partials: Array) -> Array:
    return ((partials != 0) * np.arange(1, partials.shape[-1] + 1, dtype=np.int32)).max(-1)


def truncated(taps: Array, order: Array) -> Array:
    return picked(taps, namespace(taps).minimum(np.arange(taps.shape[1]), order[:, None]))


def _kept_first(kept: Array) -> Array:
    return namespace(kept).argsort(~kept, axis=1, stable=True)


def filtered(series: Array, taps: Array, kept: Array) -> Array:
    """The innovations of `(members, positions, k)`, passing over positions that are not `kept`."""
    xp, (members, length, width), q = namespace(series), series.shape, taps.shape[1] - 1
    count = -(-length // q)
    runs = picked(series, resized(_kept_first(kept), count * q).reshape(members, count, q))
    place = np.arange(q)[:, None]
    lags = place - np.arange(-q, q)
    band = (taps[:, q, lags.clip(0, q)] * ((lags >= 0) & (lags <= q)))[:, None]
    start = (taps[:, place, lags[:, q:].clip(0)] * (lags[:, q:] >= 0))[:, None]
    later = matmul(band[..., :q], runs[:, :-1]) + matmul(band[..., q:], runs[:, 1:])
    runs = xp.concatenate([matmul(start, runs[:, :1]), later], 1)
    return picked(runs.reshape(members, count * q, width), kept.cumsum(1) - 1) * kept[..., None]


def lagged_products(series: Array, kept: Array, q: int) -> tuple[Array, Array]:
    """Entry (i, j) sums x[t - i] x[t - j] over the columns and t; also how many t there are."""
    xp, (members, length, width), count = namespace(series), series.shape, kept.sum(1)[:, None]
    starts = q * np.arange(max(-(-length // q) - 1, 1))
    whole = (starts + q < count) & (count >= 2 * q)
    # The last window is moved back to end with the series.
    places = xp.minimum(starts, count - 2 * q)[:, None] + np.arange(2 * q)[:, None]
    windows = picked(series, picked(_kept_first(kept), places.clip(0, length - 1)))
    windows = (windows * whole[:, None, :, None]).reshape(members, 2 * q, len(starts) * width)
    square = matmul(windows, windows.conj().mT).real
    ends = np.arange(q, 2 * q)[:, None] - np.arange(q + 1)
    return square[:, ends[..., None], ends[:, None]].sum(1), q * whole.sum(1).astype(square.dtype)


def _lattice(partial: Callable[..., Array], like: Array, size: int) -> Array:
    """Levinson's recursion. `partial(m, forward, backward)` is the correlation at lag m + 1."""
    xp = namespace(like)

    def raise_order(m: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
        taps, backward = state
        forward, backward = taps[:, -1], previous(backward)
        k = partial(m, forward, backward)[:, None]
        scale = (1 - k**2) ** -0.5
        raised = ((forward - k * backward) * scale)[:, None]
        taps = xp.where(np.arange(size)[:, None] > m, raised, taps)
        return taps, (backward - k * forward) * scale

    taps = xp.zeros((len(like), size, size), like.dtype) + (np.arange(size) == 0)
    return fold(raise_order, size - 1, (taps, taps[:, 0]))[0]


def burg(products: Array, floor: Array) -> Array:
    """Burg's (1968) taps of every order, as if white noise of this relative variance were added."""
    xp, size = namespace(products), products.shape[1]
    products = products + products[:, ::-1, ::-1]
    products = products * reciprocal_or_zero(products.trace(axis1=1, axis2=2) / size)[:, None, None]
    products = products + floor[:, None, None] * xp.eye(size, dtype=products.dtype)

    def partial(_: Array, forward: Array, backward: Array) -> Array:
        f, b = (dot(products, vector[:, None]) for vector in (forward, backward))
        return 2 * dot(f, backward) / (dot(f, forward) + dot(b, backward))

    return _lattice(partial, products, size)


def from_partials(partials: Array) -> Array:
    """The inverse of `partial_correlations`."""
    taps = _lattice(lambda m, *_: partials[:, m], partials, partials.shape[1] + 1)
    return taps * (partials != 0).any(1)[:, None, None]
