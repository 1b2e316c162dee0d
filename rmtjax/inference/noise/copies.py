"""Rows and columns that repeat others, found by sorting a few random projections."""

import functools
from typing import Any

import numpy as np

from rmtjax._core.arrays import Array
from rmtjax._core.either import dot, epsilon, may, namespace, reciprocal_or_zero
from rmtjax._core.members import where_needed
from rmtjax.inference.noise.tables import COLUMNS, Streamed, previous, products, sweep

PROBES = 4
# Standardised columns this close are copies: a change of units is often rounded.
COLUMN_TOLERANCE = 1e-5


def probes(length: int) -> np.ndarray:
    return _probes(length) if length > 2**16 else _remembered_probes(length)


def _probes(length: int) -> np.ndarray:
    return np.random.default_rng(0).standard_normal((1, length, PROBES), np.float32)


_remembered_probes = functools.lru_cache(16)(_probes)


def _own_places(usable: Array) -> Array:
    return namespace(usable).arange(usable.shape[1], dtype=np.int32) + 0 * usable.astype(np.int32)


def _sources(keys: Array, usable: Array, tolerance: float) -> Array:
    """For each position, the first with the same keys."""
    xp, places = namespace(keys), _own_places(usable)
    order = xp.argsort(xp.where(usable, keys.sum(-1), xp.inf), 1)
    keys = xp.take_along_axis(keys, order[..., None], 1)
    same = (abs(keys - previous(keys)) < tolerance).all(-1) & (places > 0)
    same &= xp.take_along_axis(usable, order, 1)
    order = xp.take_along_axis(order, xp.lexsort((order, xp.cumsum(~same, 1))), 1)
    heads = xp.take_along_axis(order, xp.maximum.accumulate(places * ~same, axis=1), 1)
    return xp.take_along_axis(heads, xp.argsort(order, 1), 1).astype(np.int32)


def _if_any_match(find: Any, keys: Array, usable: Array, tolerance: float) -> Array:
    """One plain sort shows that most data have no copies."""
    xp = namespace(keys)
    sums = xp.where(usable, dot(keys, xp.ones(PROBES, keys.dtype)), xp.nan)
    ordered = xp.take_along_axis(xp.stack([sums, keys[..., 0]]), xp.argsort(sums, 1)[None], 2)
    close = (abs(ordered[..., 1:] - ordered[..., :-1]) < PROBES * tolerance).all(0).any(1)
    return where_needed(
        close,
        lambda _, fixed: find(*fixed, tolerance),
        _own_places(usable),
        (keys, usable),
        rare=True,
    )


def column_sources(keys: Array, usable: Array) -> Array:
    """Each column's original, up to shift, scale and sign, from its standardised projections."""
    return _if_any_match(_sources, abs(keys), usable, COLUMN_TOLERANCE)


def row_sources(keys: Array, usable: Array) -> Array:
    """Each row's original. Half the keys see the even columns, and half the odd.

    Discrete rows also agree by chance, and then more of them agree on either half than on all.
    """

    def beyond_chance(keys: Array, usable: Array, tolerance: float) -> Array:
        xp, places = namespace(keys), _own_places(usable)
        halves = np.array([[1, 1, 1, 1], [1, 0, 1, 0], [0, 1, 0, 1]], keys.dtype)
        stacked = (keys[:, None] * halves[:, None]).reshape(-1, *keys.shape[1:])
        sources = _sources(stacked, xp.repeat(usable, 3, 0), tolerance).reshape(len(keys), 3, -1)
        repeats = (sources != places[:, None]).sum(-1)
        distinct = usable.sum(1) - repeats[:, 0]
        copied = repeats.max(1) - repeats[:, 0] <= 0.1 * xp.minimum(repeats[:, 0], distinct)
        return xp.where(copied[:, None], sources[:, 0], places)

    return _if_any_match(beyond_chance, keys.real, usable, 30 * epsilon(keys))


def linked_columns(table: Array | Streamed, mean: Array, norm: Array, neighbours: Array) -> Array:
    """Columns that are near copies of the one before, as markers in linkage are.

    `neighbours` holds those correlations. A few runs of correlated columns are factors; links are
    many runs, or runs of discrete columns that mostly agree, with no like correlation further off.
    """
    xp, p = namespace(mean), mean.shape[1]
    related = abs(neighbours) > 0.5
    starts = related & (abs(previous(neighbours)) < max(0.25, 2 * table.shape[1] ** -0.5))
    suspect = (related.sum(1) >= p / 4) & (starts.sum(1) >= related.sum(1) / 30)
    if not may(suspect):
        return related & False

    def compare(block: Array, _: None, columns: Any) -> tuple[None, Any]:
        block, (mean, norm) = xp.nan_to_num(block), columns
        raw = block + mean[:, None]
        tolerance, half = 1e-5 * norm[:, None] * table.shape[1] ** -0.5, block.shape[COLUMNS] // 2
        near, far = ((abs(raw - xp.roll(raw, by, COLUMNS)) <= tolerance).sum(1) for by in (1, half))
        block = block * reciprocal_or_zero(norm)[:, None]
        return None, (near, far, products(block, xp.roll(block, half, COLUMNS), COLUMNS))

    def decide(_: Array, fixed: Any) -> Array:
        data, mean, norm, neighbours, starts = fixed
        near, far, distant = sweep(data, compare, None, (mean, norm))[1]
        n, many = table.shape[1], (starts.sum(1) >= 16)[:, None]
        links = (abs(neighbours) > 0.5) & (near > 0.7 * n) | many & (abs(neighbours) > 0.7)
        alike = (abs(distant) > 0.5) & ((far > 0.7 * n) | many)
        local = (links.sum(1) >= p / 4) & (4 * alike.sum(1) < links.sum(1))
        local &= (links & ~previous(links)).sum(1) >= 2
        # Once there are links, the weaker ones must go too, or they would be components.
        links |= (abs(neighbours) > max(0.25, 0.5 - 1.2 / n**0.5)) & (near > 0.6 * n)
        # Correlations of every size are left to the autoregression, which loses no column.
        middling = (abs(neighbours) > 0.25) & (abs(neighbours) <= 0.5) & ~links
        local &= middling.sum(1) < p * (0.02 + 3.5 / n)
        return links & local[:, None]

    return where_needed(suspect, decide, related & False, (table, mean, norm, neighbours, starts))
