"""Autoregressions along the rows or the columns: the filter that whitens one, and its fit.

Positions that are set aside are passed over. The work goes by runs of positions, which makes it a
few matrix products whatever the order.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from rmtjax._core.arrays import Array, is_jax
from rmtjax._core.either import (
    epsilon,
    fold,
    matmul,
    may,
    namespace,
    reciprocal_or_zero,
    resized,
)
from rmtjax._core.members import picked
from rmtjax.inference.tables import ROWS, Streamed, Table, as_series

# Enough for a year of months, twice. Correlation among fewer positions than the least is signal.
MOST_ORDER, LEAST_LENGTH = 24, 8


def most_order(length: int) -> int:
    return max(min(MOST_ORDER, length // 3), 1)


def order(partials: Array) -> Array:
    return ((partials != 0) * np.arange(1, partials.shape[-1] + 1, dtype=np.int32)).max(-1)


def _levinson(partials: Array, size: int) -> Array:
    """Row m turns a position and the m before it into an innovation of unit variance."""
    xp = namespace(partials)

    def raise_order(m: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
        taps, backward = state
        forward, k = taps[:, -1], partials[:, m, None]
        backward, scale = backward[:, np.arange(size) - 1], (1 - k**2) ** -0.5
        raised = ((forward - k * backward) * scale)[:, None]
        taps = xp.where(np.arange(size)[:, None] > m, raised, taps)
        return taps, (backward - k * forward) * scale

    taps = xp.zeros_like(partials, shape=(len(partials), size, size)) + (np.arange(size) == 0)
    steps = size - 1 if is_jax(partials) else order(partials).max()
    return fold(raise_order, steps, (taps, taps[:, 0]))[0]


def _in_runs(series: Array, kept: Array, q: int) -> Array:
    """The kept positions as `(members, runs, q, width)`, padded with zeros."""
    xp, (members, length, width) = namespace(series), series.shape
    if may(~kept):
        series = picked(series * kept[..., None], xp.argsort(~kept, axis=1, stable=True))
    return resized(series, -(-length // q) * q, 1).reshape(members, -(-length // q), q, width)


def whitener(partials: Array, kept: Array, axis: int) -> Callable[[Table], Table]:
    """The function that gives a table's innovations along an axis, exact from the start."""
    xp = namespace(partials)
    q = partials.shape[1] if is_jax(partials) else min(partials.shape[1], 8 + order(partials).max())
    taps = _levinson(partials, q + 1)
    place = np.arange(q)[:, None]
    lags = place - np.arange(-q, q)
    band = (taps[:, q, lags.clip(0, q)] * ((lags >= 0) & (lags <= q)))[:, None]
    start = (taps[:, place, lags[:, q:].clip(0)] * (lags[:, q:] >= 0))[:, None]

    def read(table: Table) -> Iterator[Array]:
        for series, mask, history in as_series(table, axis, kept, q):
            runs = _in_runs(series, mask, q)
            later = matmul(band[..., :q], runs[:, :-1]) + matmul(band[..., q:], runs[:, 1:])
            runs = xp.concatenate([matmul(start, runs[:, :1]), later], 1)
            white = runs.reshape(len(runs), runs.shape[1] * q, runs.shape[3])[:, : mask.shape[1]]
            if may(~mask):
                white = picked(white, mask.cumsum(1) - 1) * mask[..., None]
            yield white[:, history:].swapaxes(ROWS, axis)

    def whiten(table: Table) -> Table:
        if isinstance(table, Streamed):
            return replace(table, read=lambda: read(table))
        return next(read(table))

    return whiten


def lagged_products(table: Table, kept: Array, axis: int, q: int) -> Array:
    """Entry (i, j) is the mean over t of x[t - i] . x[t - j], for all t from q on."""
    xp, lag, place = namespace(kept), np.arange(q + 1), np.arange(q)[:, None]
    sums: Array = 0
    for series, mask, _ in as_series(table, axis, kept, q):
        runs = _in_runs(series, mask, q)
        before = resized(runs[:, ::-1], runs.shape[1] + 1, 1)[:, :0:-1]
        pairs = xp.concatenate([matmul(runs, part.conj().mT).real for part in (before, runs)], -1)
        band = pairs[:, :, place, place + q - lag].reshape(len(runs), runs.shape[1] * q, q + 1)
        t = np.arange(band.shape[1]) + lag[:, None]
        sums += matmul(((t >= q) & (t < mask.sum(1)[:, None, None])).astype(band.dtype), band)
    count = xp.maximum(kept.sum(1) - q, 1).astype(sums.dtype)
    return sums[:, np.minimum(lag[:, None], lag), abs(lag[:, None] - lag)] / count[:, None, None]


def fitted_partials(products: Array, length: Array, width: Array) -> Array:
    """Partial correlations, forwards and backwards at once, up to the order that the BIC picks.

    The `products` are of `width` independent series of this `length`. Their Cholesky factor gives
    every order at once, and a filter that is stable (Dickinson 1978).
    """
    xp, size = namespace(products), products.shape[1]
    products = products + products[:, ::-1, ::-1]
    products = products * reciprocal_or_zero(products[:, :1, :1])
    identity = xp.eye(size, dtype=products.dtype)
    products = xp.where(xp.isfinite(products.sum((1, 2), keepdims=True)), products, 0)
    factor = xp.linalg.cholesky(products + epsilon(products) ** 0.75 * identity)
    weights = xp.linalg.solve(factor, identity[0])
    partials = -(weights * xp.cumsum(weights**2, 1) ** -0.5)[:, 1:]
    entries = xp.maximum((length - size + 1) * width, 2)[:, None]
    gain = xp.cumsum(-entries * xp.log1p(-(partials**2)), 1)
    merit = gain - xp.log(entries) * np.arange(1, size)
    # Along a short side, what is left of a component can be nearly as correlated as one series
    # is by chance, however many series there are.
    serial = (2 * merit.max(1) > xp.maximum(width - length, 0)) & (
        length >= max(LEAST_LENGTH, 2 * size - 2)
    )
    return partials * (np.arange(size - 1) <= merit.argmax(1)[:, None]) * serial[:, None]
