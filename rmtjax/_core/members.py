"""Loops over a leading axis of members, from one source for NumPy and JAX.

On NumPy arrays each loop drops the members that have finished. On JAX arrays the same loops become
`while_loop`s, in which finished members stand still.
"""

import math
from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from rmtjax._core.arrays import Array, is_jax
from rmtjax._core.either import namespace, resized

State = TypeVar("State")
Guard = Callable[[Array, Callable[[Any, Any], Any], Any, Any], Any]


def select(mask: Array, chosen: State, other: State) -> State:
    """Member by member, through a whole pytree."""
    xp = namespace(mask)
    return jax.tree.map(
        lambda a, b: xp.where(mask.reshape(mask.shape + (1,) * (np.ndim(a) - mask.ndim)), a, b),
        chosen,
        other,
    )


def flattened(tree: Any, batch: tuple[int, ...]) -> Any:
    """With the `batch` axes made one axis of members."""
    return jax.tree.map(lambda a: a.reshape(math.prod(batch), *a.shape[len(batch) :]), tree)


def with_batch(tree: Any, batch: tuple[int, ...]) -> Any:
    """The inverse of `flattened`."""
    return jax.tree.map(lambda a: a.reshape(batch + a.shape[1:])[()], tree)


def take(tree: State, index: Any) -> State:
    return jax.tree.map(lambda array: array[index], tree)


def picked(array: Array, index: Array) -> Array:
    """Each member's own positions. NumPy's `take_along_axis` would index every entry."""
    return array[np.arange(len(array)).reshape(-1, *[1] * (index.ndim - 1)), index]


def _put(tree: State, index: np.ndarray, part: State) -> State:
    def put(array: np.ndarray, values: np.ndarray) -> np.ndarray:
        # NumPy members keep only as many components as they need, along the last axis.
        width = max(array.shape[-1], values.shape[-1]) if array.ndim > 1 else None
        array, values = (resized(a, width) if width else a for a in (array, values))
        array = array.copy()
        array[index] = values
        return array

    return jax.tree.map(put, tree, part)


def iterate(
    step: Callable[[State, Any], State],
    running: Callable[[State], Array],
    state: State,
    fixed: Any,
    at_once: int | None = None,
) -> State:
    """Apply `step(state, fixed)` to each member for as long as it is running.

    With `at_once`, JAX picks that many running members for each step, so that a few slow ones do
    not cost as much as the whole stack.
    """
    if at_once and is_jax(state, fixed):

        def serve(state: State) -> State:
            index = jnp.argsort(~running(state))[:at_once]
            part, its_own = take((state, fixed), index)
            part = select(running(part), step(part, its_own), part)
            return jax.tree.map(lambda a, b: a.at[index].set(b, unique_indices=True), state, part)

        return jax.lax.while_loop(lambda state: running(state).any(), serve, state)
    if is_jax(state, fixed):

        def advance(state: State) -> State:
            active, after = running(state), step(state, fixed)
            return after if active.size == 1 else select(active, after, state)

        return jax.lax.while_loop(lambda state: running(state).any(), advance, state)
    while (active := running(state)).any():
        if not active.all():
            index = np.flatnonzero(active)
            return _put(state, index, iterate(step, running, *take((state, fixed), index)))
        state = step(state, fixed)
    return state


def at_once(members: int) -> int | None:
    """A part of a stack, unless it may be sharded: then picking members would gather."""
    return max(members // 16, 4) if members >= 32 and jax.device_count() == 1 else None


def where_needed(
    needed: Array,
    step: Callable[[State, Any], State],
    state: State,
    fixed: Any,
    *,
    rare: bool = False,
) -> State:
    """One step for the members that need it. Unlike `cond`, it skips the work under `vmap` too."""
    return iterate(
        lambda pair, fixed: (namespace(pair[0]).zeros_like(pair[0]), step(pair[1], fixed)),
        lambda pair: pair[0],
        (needed, state),
        fixed,
        at_once(len(needed)) if rare and is_jax(needed) else None,
    )[1]


def everywhere(
    needed: Array, step: Callable[[State, Any], State], state: State, fixed: Any
) -> State:
    """`where_needed` for code that is differentiated in reverse, which a `while_loop` cannot be."""
    return select(needed, step(state, fixed), state)


def nowhere(needed: Array, step: Callable[[State, Any], State], state: State, fixed: Any) -> State:
    """`where_needed` for a step that is known, before tracing, to be needed by no member."""
    return state


def by_rank(
    step: Callable[[State, Any, int], State], state: State, fixed: Any, rank: Array, most: int
) -> State:
    """`step(state, fixed, size)` for each member that has components, at a size near its rank."""
    traced = is_jax(rank)
    below = 0
    while below < most:
        size = max(4, (8 if traced else 2) * below)  # JAX compiles each size
        size = most if 2 * size > most else size
        # Under JAX all members share one call, since each call works on all of them.
        deciding = rank.max(initial=0) if traced else rank
        needed = (rank > 0) & (below < deciding) & (deciding <= size)
        if traced or needed.any():
            width = size if traced else int(rank[needed].max())
            state = where_needed(needed, lambda s, f, w=width: step(s, f, w), state, fixed)  # type: ignore[misc]
        below = size
    return state
