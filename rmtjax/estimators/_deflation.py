"""Sparse components one after another, each found in what the earlier ones leave."""

import math
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.ad_checkpoint import checkpoint_name

from rmtjax._core.arrays import Array, beta_of
from rmtjax._core.either import (
    constant,
    matmul,
    may,
    namespace,
    reciprocal_or_zero,
    resized,
    squared,
)
from rmtjax.estimators._principal import leading
from rmtjax.estimators._support import find_support
from rmtjax.inference.rank import share_pvalues
from rmtjax.inference.spikes import unbiased


class Component(NamedTuple):
    """Where `mask` has no coordinate, the member has no such component and the rest is zero."""

    mask: Array
    vector: Array
    spike: Array


class Tests(NamedTuple):
    """So many components are known to be there. Others are tested for, where they are allowed."""

    rank: Array
    more_sparse: Array
    more_dense: Array
    dof: Array  # as the spread of the bulk shows it
    alpha: float | None  # None if the rank was given


def deflate(rows: Array, dof: Array, p: Array, size: int, tests: Tests, masks: Array) -> Component:
    """`size` components on the second axis, for rows whose sums of products are a covariance with
    noise of variance 1. Their supports are `masks`, if those are given.
    """
    xp = namespace(rows)
    vector = xp.zeros_like(rows[:, 0])
    nothing = Component(vector != 0, vector, vector[:, 0].real)

    def step(state: tuple[Array, Array], index: Array) -> Any:
        rows, alive = state
        left = xp.maximum(tests.dof - index, 1)
        scaled = rows * (dof / xp.maximum(dof - index, 1))[:, None, None] ** 0.5
        if masks is None:
            mask = _next_support(constant(scaled), left, p - index, index, tests) & alive[:, None]
        else:
            mask = masks[:, index.astype(int)]
        mask = mask if xp is np else checkpoint_name(mask, "mask")
        if not may(alive := mask.any(1)):
            return (rows, alive), nothing
        value, vector = _leading(scaled * (mask | ~alive[:, None])[:, None])
        vector, spike = vector * mask, alive * unbiased(value, xp.maximum(mask.sum(1), 1) / left)
        scores = matmul(rows, vector.conj()[..., None])
        slopes = matmul(scores.conj().mT, rows) * reciprocal_or_zero(
            squared(scores).sum(1, keepdims=True)
        )
        return (rows - scores * slopes, alive), Component(mask, vector, spike)

    state = rows, (tests.rank > 0) | tests.more_sparse
    if xp is np:
        found: list[Component] = []
        while len(found) < size and state[1].any():
            state, component = step(state, len(found))
            found.append(component)
        parts = zip(*found, nothing, strict=True)
        return Component(*(resized(np.stack(part, 1), size, 1) for part in parts))

    def maybe(state: tuple[Array, Array], index: Array) -> Any:
        return jax.lax.cond(state[1].any(), step, lambda same, _: (same, nothing), state, index)

    # A gradient takes each step again, to keep one table a step. It need not repeat the search.
    lean = jax.checkpoint(maybe, policy=jax.checkpoint_policies.save_only_these_names("mask"))
    stacked = jax.lax.scan(lean, state, xp.arange(size, dtype=p.dtype))[1]
    return Component(*(part.swapaxes(0, 1) for part in stacked))


def _next_support(rows: Array, dof: Array, p: Array, index: Array, tests: Tests) -> Array:
    """Every coordinate for a dense component, and none if there is no component."""
    top, dense = _leading(rows)
    support = find_support(rows, dof, p, dense)
    is_real, sparse = index < tests.rank, support.beats_dense
    if tests.alpha is not None:
        share = top * reciprocal_or_zero(squared(rows).sum((1, 2)))
        is_sparse = support.evidence > -math.log(tests.alpha)
        is_dense = (share_pvalues(share, dof, p, beta=beta_of(rows)) < tests.alpha) & (top > 1)
        is_real |= is_dense & tests.more_dense
        sparse |= ~is_real
        is_real |= is_sparse & tests.more_sparse
    return (support.mask | ~sparse[:, None]) & is_real[:, None]


def _leading(rows: Array) -> tuple[Array, Array]:
    values, vectors = leading(rows, 1)
    return values[:, 0], vectors[..., 0]
