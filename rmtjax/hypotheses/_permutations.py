"""The extreme roots of two samples, against those of the same rows dealt out at random."""

import math
from typing import Any, NamedTuple

import numpy as np

from rmtjax._core.arrays import Array
from rmtjax._core.either import epsilon, first, matmul, namespace, squared
from rmtjax._core.members import flattened, iterate, with_batch
from rmtjax._core.stopping import checkpoint
from rmtjax.linalg import eigvalsh
from rmtjax.linalg.hermitian import adjoint
from rmtjax.simulate._random import threefry

# Dealing stops once so many permutations are as extreme as the data (Besag and Clifford 1991).
ENOUGH = 40
AT_ONCE, REWEIGHTINGS = 20, 3


class _Counts(NamedTuple):
    drawn: Array
    as_extreme: Array  # at the top, and at the bottom
    wanted: Array


def permutation_log_pvalues(
    vectors: Array, rows: int, p: Array, wanted: Array, center: bool, most: int
) -> Array:
    """That the first `rows` vary more in some direction, and that the others do.

    `vectors` are `p` orthonormal columns, and zero ones. The permutations are the same at every
    call, and only the members that are `wanted` get any.
    """
    xp, batch, n = namespace(vectors), vectors.shape[:-2], vectors.shape[-2]
    vectors, p, wanted = flattened((vectors, xp.asarray(p), xp.asarray(wanted)), batch)
    swapped = 2 * rows > n  # the smaller sample is less work
    vectors, rows = (vectors[:, ::-1], n - rows) if swapped else (vectors, rows)
    vectors = _aligned(vectors, rows) if center else vectors

    def extremes(vectors: Array, p: Array, order: Array) -> Array:
        sample = xp.take(vectors, order[:, :rows], 1)
        products = matmul(adjoint(sample), sample)
        if center:  # the other sample's mean is minus this one's, so both means come off as one
            total = sample.sum(-2, keepdims=True)
            products -= matmul(adjoint(total), total) / rows
            whitener = _inverse_root(total, -n / rows / (n - rows))
            products = matmul(whitener, matmul(products, whitener))
        values = eigvalsh(products)[..., ::-1]
        smallest = xp.where(first(p, values.shape[-1])[:, None], values, 1).min(-1)
        return xp.stack([values[..., 0], -smallest], -1)

    def step(counts: _Counts, fixed: Any) -> _Counts:
        checkpoint()
        vectors, p, seen = fixed
        numbers = (counts.drawn.max() + xp.arange(AT_ONCE)).astype(np.uint32)
        keys = threefry(
            np.zeros((2, 1), np.uint32), numbers[:, None], np.arange(n, dtype=np.uint32)
        )
        found = extremes(vectors, p, xp.argsort(keys[0], stable=True)) >= seen - 64 * epsilon(seen)
        return _Counts(
            counts.drawn + AT_ONCE, counts.as_extreme + found.sum(1, np.int32), counts.wanted
        )

    def running(counts: _Counts) -> Array:
        return counts.wanted & (counts.drawn < most) & (counts.as_extreme.min(1) < ENOUGH)

    none = xp.zeros((math.prod(batch), 2), np.int32)
    fixed = vectors, p, extremes(vectors, p, np.arange(n)[None])
    counts = iterate(step, running, _Counts(none[:, 0], none, wanted), fixed)
    logs = xp.log(
        ((counts.as_extreme + 1) / (counts.drawn[:, None] + 1)).astype(vectors.real.dtype)
    )
    return with_batch(logs[:, ::-1] if swapped else logs, batch)


def _aligned(vectors: Array, rows: int) -> Array:
    """Orthonormal again, with the samples' robust centres brought together in place of their means.

    An outlier drags its sample's mean, and the other rows would then not be exchangeable.
    """
    xp, n = namespace(vectors), vectors.shape[1]
    typical = squared(vectors).sum(-1, keepdims=True).mean(1, keepdims=True) + epsilon(vectors)

    def centre(sample: Array) -> Array:
        point = xp.zeros_like(sample[:, :1])
        for _ in range(REWEIGHTINGS):
            weights = 1 / (squared(sample - point).sum(-1, keepdims=True) + typical / 4)
            point = (weights * sample).sum(1, keepdims=True) / weights.sum(1, keepdims=True)
        return point

    shift = centre(vectors[:, rows:]) - centre(vectors[:, :rows])
    side = ((np.arange(n) < rows) - rows / n).astype(typical.dtype)[:, None]
    return matmul(vectors + side * shift, _inverse_root(shift, rows * (n - rows) / n))


def _inverse_root(row: Array, factor: float) -> Array:
    """Of I + factor row* row."""
    xp = namespace(row)
    root = xp.maximum(1 + factor * squared(row).sum(-1, keepdims=True), epsilon(row)) ** 0.5
    identity = xp.eye(row.shape[-1], dtype=row.dtype)
    return identity - matmul(adjoint(row), row) * (factor / (root * (1 + root)))
