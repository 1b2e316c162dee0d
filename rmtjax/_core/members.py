"""Loops over a leading axis of members, from one source for NumPy and JAX.

On NumPy arrays each loop drops the members that have finished. On JAX arrays the same loops become
`while_loop`s, in which finished members stand still.
"""

import functools
import math
from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from rmtjax._core.arrays import Array, is_jax
from rmtjax._core.either import namespace, resized, varying
from rmtjax._core.pieces import postpone

State = TypeVar("State")

# A step for rare members takes one in so many.
SERVED_IN_TURNS = 16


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


def replaced(mask: Array, new: State, old: State) -> State:
    """`select` for two states of one kind, whose NumPy arrays may differ in width."""
    if is_jax(mask):
        return select(mask, new, old)
    if mask.all() or not mask.any():
        return new if mask.all() else old
    return _put(old, np.flatnonzero(mask), take(new, mask))


def iterate(
    step: Callable[[State, Any], State],
    running: Callable[[State], Array],
    state: State,
    fixed: Any,
    *,
    most: int | None = None,
    rare: bool = False,
) -> State:
    """Apply `step(state, fixed)` to each member for as long as it is running.

    If no member takes more than `most` steps, JAX can differentiate the loop in reverse; `step`
    must then close over no array. If running members are `rare`, JAX picks a few of them for each
    step, so that they do not cost as much as the whole stack, and NumPy may `postpone` them.
    """
    if is_jax(state, fixed):
        state = varying(state, state, fixed)
        if most is None:
            return _while_running(step, running, rare, state, fixed)
        return _differentiable(step, running, rare, most, state, fixed)
    if rare and postpone(running(state)):
        return state
    while (active := running(state)).any():
        if not active.all():
            index = np.flatnonzero(active)
            return _put(state, index, iterate(step, running, *take((state, fixed), index)))
        state = step(state, fixed)
    return state


def _advanced(step: Any, running: Any, state: State, fixed: Any) -> State:
    active, after = running(state), varying(step(state, fixed), state)
    return after if active.size == 1 else select(active, after, state)


def _while_running(step: Any, running: Any, rare: bool, state: State, fixed: Any) -> State:
    members = len(jax.tree.leaves(state)[0])
    # Each device that holds a part of the stack picks from its own, so that none gathers.
    devices = max(jax.typeof(leaf).sharding.mesh.size for leaf in jax.tree.leaves((state, fixed)))
    groups = math.gcd(members, devices or 1)
    size = members // groups
    if not (rare and size >= 2 * SERVED_IN_TURNS):
        advance = functools.partial(_advanced, step, running, fixed=fixed)
        return jax.lax.while_loop(lambda state: running(state).any(), advance, state)

    # The loop carries the groups: XLA would copy the whole state for a reshape at each turn.
    shape = groups, size
    state, fixed = with_batch((state, fixed), shape)

    def waiting(state: State) -> Array:
        return running(flattened(state, shape)).reshape(shape)

    def serve(state: State) -> State:
        index = jnp.argsort(~waiting(state))[:, : size // SERVED_IN_TURNS]
        part = jax.tree.map(lambda a: jax.vmap(jnp.take, (0, 0, None))(a, index, 0), (state, fixed))
        part = with_batch(_advanced(step, running, *flattened(part, index.shape)), index.shape)
        put = jax.vmap(lambda whole, index, part: whole.at[index].set(part, unique_indices=True))
        return jax.tree.map(lambda a, b: put(a, index, b), state, part)

    return flattened(jax.lax.while_loop(lambda state: waiting(state).any(), serve, state), shape)


@functools.partial(jax.custom_jvp, nondiff_argnums=(0, 1, 2, 3))
def _differentiable(step: Any, running: Any, rare: bool, most: int, state: Any, fixed: Any) -> Any:
    return _while_running(step, running, rare, state, fixed)


@_differentiable.defjvp
def _unrolled(step: Any, running: Any, _: bool, most: int, primals: Any, tangents: Any) -> Any:
    """The same steps in a loop of fixed length, which keeps only the state between them."""

    def loop(state: Any, fixed: Any) -> Any:
        def turn(state: Any, _: None) -> tuple[Any, None]:
            advance = functools.partial(_advanced, step, running, state, fixed)
            return jax.lax.cond(running(state).any(), advance, lambda: state), None

        # Recomputing a step compiles it once more, which two steps do not repay.
        body = jax.checkpoint(turn, prevent_cse=False) if most > 2 else turn
        return jax.lax.scan(body, state, length=most)[0]

    return jax.jvp(loop, primals, tangents)


def where_needed(
    needed: Array, step: Callable[[State, Any], State], state: State, fixed: Any
) -> State:
    """One step for the members that need it. Unlike `cond`, it skips the work under `vmap` too."""
    if isinstance(needed, np.ndarray) and not needed.any():
        return state
    return iterate(
        lambda pair, fixed: (namespace(pair[0]).zeros_like(pair[0]), step(pair[1], fixed)),
        lambda pair: pair[0],
        (needed, state),
        fixed,
    )[1]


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
