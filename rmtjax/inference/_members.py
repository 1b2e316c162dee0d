"""One source for NumPy and JAX, over a leading axis of members.

The fit is written once against an array namespace. On NumPy arrays it compiles nothing, so a
new shape is free, and each loop drops the members that have finished. On JAX arrays the same
loops become `while_loop`s, in which finished members stand still.
"""

import math
from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from rmtjax._arrays import Array, is_jax
from rmtjax._either import matmul as matmul
from rmtjax._either import namespace as namespace

State = TypeVar("State")
Guard = Callable[[Array, Callable[[Any, Any], Any], Any, Any], Any]


def dot(a: Array, b: Array) -> Array:
    """The sum of products along the last axis, with no temporary array in NumPy."""
    if isinstance(a, jax.Array) or isinstance(b, jax.Array):
        return (a * b).sum(-1)
    return np.einsum("...i,...i->...", a, b)


def may(mask: Array) -> bool:
    """False only if no entry is true. It spares NumPy work that would change nothing."""
    return isinstance(mask, jax.Array) or bool(mask.any())


def squared(array: Array) -> Array:
    return array.real**2 + array.imag**2 if array.dtype.kind == "c" else array * array


def inverse(array: Array) -> Array:
    """1 / array, and zero where that is zero."""
    is_zero = array == 0
    return ~is_zero / (array + is_zero)


def epsilon(array: Array) -> float:
    return float(np.finfo(array.dtype).eps)


def first(count: Array, length: int) -> Array:
    """A mask of each member's first `count` places."""
    return namespace(count).arange(length) < count[..., None]


def resized(array: Array, length: int, axis: int = -1) -> Array:
    """Cut along an axis, or padded there with zeros."""
    axis %= array.ndim
    if length <= array.shape[axis]:
        return array[(slice(None),) * axis + (slice(length),)]
    xp = namespace(array)
    shape = (*array.shape[:axis], length - array.shape[axis], *array.shape[axis + 1 :])
    return xp.concatenate([array, xp.zeros(shape, array.dtype)], axis)


def uniform(value: float, like: Array) -> Array:
    """One value in the shape and dtype of `like`, in no memory: a table may have 10^8 rows."""
    xp = namespace(like)
    return xp.broadcast_to(xp.asarray(value, like.dtype), like.shape)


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
