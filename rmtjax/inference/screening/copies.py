"""Rows and columns that repeat others, found by sorting a few random projections."""

import functools
from typing import Any

import numpy as np

from rmtjax._core.arrays import Array
from rmtjax._core.either import epsilon, matmul, namespace, reciprocal_or_zero
from rmtjax._core.members import picked, where_needed
from rmtjax.inference.tables import COLUMNS, ROWS, Table, combined, long_axis, scaled, sweep

# Standardised columns this close are copies: a change of units is often rounded.
COLUMN_TOLERANCE = 1e-5
# Two rows are near copies if their squared distance is under this share of a usual row's from
# its nearest neighbour. Replicates of every row are then not.
NEAR = 0.2


def own_places(usable: Array) -> Array:
    xp = namespace(usable)
    return xp.broadcast_to(xp.arange(usable.shape[1], dtype=np.int32), usable.shape)


def _probes(length: int) -> np.ndarray:
    return np.random.default_rng(0).standard_normal((1, length, 4), np.float32)


_remembered_probes = functools.lru_cache(16)(_probes)


def projections(table: Table, unit: Array) -> tuple[Array, Array]:
    """Four keys for each standardised row and column. Two of a row's see the even columns alone."""
    xp, (_, n, p) = namespace(unit), table.shape
    down, across = ((_probes if size > 2**16 else _remembered_probes)(size) for size in (n, p))
    across = across * ((np.arange(p)[:, None] % 2 == 0) | (np.arange(4) < 2))
    row_keys = combined(table, unit[..., None] * (across * (n / p) ** 0.5), COLUMNS).real
    return row_keys, combined(table, xp.asarray(down, unit.dtype), ROWS) * unit[..., None]


def _sources(keys: Array, usable: Array, tolerance: float) -> Array:
    """For each position, the first with the same keys."""
    xp, length = namespace(keys), usable.shape[1]
    first_key = xp.where(usable, keys[..., 0], xp.nan)

    def find(_: Array, fixed: Any) -> Array:
        keys, first_key = fixed
        order = xp.argsort(first_key, 1).astype(np.int32)
        keys = picked(keys + 0 * first_key[..., None], order)
        new = ~(abs(keys - xp.roll(keys, 1, 1)) < tolerance).all(-1) | (np.arange(length) == 0)
        groups = picked(xp.cumsum(new, 1) - 1, xp.argsort(order, 1))
        index = np.arange(len(keys))[:, None], groups
        firsts = xp.full(groups.shape, length, np.int32)
        if xp is np:
            np.minimum.at(firsts, index, own_places(groups))
            return firsts[index]
        return firsts.at[index].min(own_places(groups))[index]

    if xp is not np:
        return find(None, (keys, first_key))
    # One plain sort shows that most data have no copies.
    ordered = np.sort(first_key)
    close = (ordered[:, 1:] - ordered[:, :-1] < tolerance).any(1)
    return where_needed(close, find, own_places(usable), (keys, first_key))


def column_sources(keys: Array, unit: Array) -> tuple[Array, Array]:
    """Each column's original, up to shift, scale and sign, and what multiple of that it is."""
    xp, varies, own = namespace(keys), unit > 0, own_places(unit)
    sources = _sources(abs(keys), varies, COLUMN_TOLERANCE)
    # If every column is a copy of one, they are one component with no noise.
    single = (((sources == own) & varies).sum(1) == 1) & (varies.sum(1) > 2)
    sources = xp.where(single[:, None], own, sources)
    size = keys[..., 0] * reciprocal_or_zero(unit)
    return sources, size * reciprocal_or_zero(picked(size, sources))


def row_sources(keys: Array, usable: Array, table: Table, unit: Array) -> tuple[Array, Array]:
    """Each row's original, and whether it is only a near copy of that.

    Discrete rows also agree by chance, and then more of them agree on half the columns than on all.
    """
    xp, own = namespace(keys), own_places(usable)
    both = xp.stack([keys[..., :2], keys[..., 2:]], 1).reshape(-1, keys.shape[1], 2)
    found = _sources(both, xp.repeat(usable, 2, 0), 30 * epsilon(keys))
    found = found.reshape(len(keys), 2, keys.shape[1])
    on_all, on_half = (found != own[:, None]).sum(-1).T
    copied = on_half - on_all <= 0.1 * xp.minimum(on_all, usable.sum(1) - on_all)
    sources = xp.where(copied[:, None], found[:, 0], own)
    if long_axis(table) == ROWS:  # where a pair of like rows is too weak to be a component
        return sources, xp.zeros_like(usable)
    nearest = _near_copies(scaled(table, unit, COLUMNS), usable & (sources == own))
    return picked(nearest, sources), picked(nearest != own, sources)


def _near_copies(table: Table, usable: Array) -> Array:
    """For each row, the first that is far nearer to it than rows usually are, or itself."""
    xp, own = namespace(usable), own_places(usable)
    gram = sweep(table, lambda block, *_: (matmul(block, block.conj().mT).real, None), (), ())[0]
    lengths = gram.diagonal(axis1=1, axis2=2)
    lengths = lengths[..., None] + lengths[:, None]
    pairs = usable[..., None] & usable[:, None] & ~xp.eye(usable.shape[1], dtype=bool)
    distances = xp.where(pairs, lengths - 2 * gram, xp.inf)
    usual = picked(xp.sort(distances.min(2), 1), usable.sum(1, keepdims=True) // 2)
    # Quiet rows are near each other too, but not in proportion to their own size.
    near = distances < NEAR * xp.minimum(usual[..., None], lengths)
    # Among few columns, some rows are that near by chance.
    near &= table.shape[COLUMNS] * np.log(1 / NEAR) / 4 > np.log(1000 * usable.shape[1])
    firsts = xp.minimum(xp.where(near.any(2), near.argmax(2).astype(np.int32), own), own)
    return picked(firsts, firsts)


def centred_runs(keys: Array, varies: Array) -> Array:
    """A batch ends where the running sum of the rows is zero. Tall data show no other sign.

    The sums of a few discrete columns also do so by chance.
    """
    sums, steps = abs(keys[..., :2].cumsum(1)), abs(keys[..., :2])
    returns = (sums[..., 0] + sums[..., 1] < 1e-3) & (steps[..., 0] + steps[..., 1] > 1e-3)
    return namespace(keys).maximum(returns.sum(1) - 1, 0) * (varies.sum(1) >= 8)
