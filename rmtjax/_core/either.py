"""What a function needs to run from one source on NumPy arrays and on JAX's.

On NumPy arrays it compiles nothing, so neither a first call nor a new shape has to wait.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from rmtjax._core import arrays
from rmtjax._core.arrays import Array, is_jax

State = TypeVar("State")


def _in_jax(array: Array) -> bool:
    """`isinstance` is slow for JAX's arrays, and a small fit asks thousands of times."""
    return type(array) is not np.ndarray and isinstance(array, jax.Array)


def namespace(array: Array) -> Any:
    return jnp if _in_jax(array) else np


def matmul(a: Array, b: Array) -> Array:
    return arrays.matmul(a, b) if _in_jax(a) or _in_jax(b) else a @ b


def dot(a: Array, b: Array) -> Array:
    """The sum of products along the last axis, with no temporary array in NumPy."""
    if _in_jax(a) or _in_jax(b):
        return (a * b).sum(-1)
    # `vecdot` is quicker to start, and `einsum` over many short rows.
    if a.size < 2048 and a.dtype.kind == "f" and a.shape[-1] == b.shape[-1]:
        return np.vecdot(a, b)
    return np.einsum("...i,...i->...", a, b)


def may(mask: Array) -> bool:
    """False only if no entry is true. It spares NumPy work that would change nothing.

    None stands for a mask that is known to be false, and spares XLA too.
    """
    return mask is not None and (_in_jax(mask) or bool(np.count_nonzero(mask)))


def squared(array: Array) -> Array:
    return array.real**2 + array.imag**2 if array.dtype.kind == "c" else array * array


def reciprocal_or_zero(array: Array) -> Array:
    """1 / array, and zero where that is zero."""
    return (array != 0) / (array + (array == 0))


def root(array: Array) -> Array:
    """The square root; zero, with a zero derivative, where the array is not positive."""
    if _in_jax(array):
        return jnp.sqrt(jnp.where(array > 0, array, 1)) * (array > 0)
    return np.sqrt(np.maximum(array, 0))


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


def constant(tree: State) -> State:
    """With no derivative."""
    if isinstance(tree, np.ndarray) or not is_jax(tree):
        return tree
    return jax.tree.map(lambda a: jax.lax.stop_gradient(a) if isinstance(a, jax.Array) else a, tree)


def put(array: Array, index: Array, value: Array) -> Array:
    """A NumPy array is changed in place."""
    if isinstance(array, jax.Array):
        return array.at[index].set(value)
    array[index] = value
    return array


def choose(condition: Array, if_so: Callable[[], State], if_not: Callable[[], State]) -> State:
    if isinstance(condition, jax.Array):
        return jax.lax.cond(
            condition, lambda: varying(if_so(), condition), lambda: varying(if_not(), condition)
        )
    return if_so() if condition else if_not()


def fold(step: Callable[[Array, State], State], count: Array, state: State) -> State:
    """`step(k, state)` for each k below `count`."""
    if is_jax(count, state):
        return jax.lax.fori_loop(0, count, step, state)
    for k in np.arange(count):
        state = step(k, state)
    return state


def varying(tree: State, *like: Any) -> State:
    """The same values. Inside `shard_map`, their types now vary over devices wherever `like` does.

    JAX asks that of the state that a loop starts from, and of both branches of a condition.
    """
    if not jax.sharding.get_abstract_mesh().manual_axes:
        return tree
    never = sum(jnp.ravel(leaf)[:0].any() for leaf in jax.tree.leaves(like)) > 0
    return jax.tree.map(lambda array: jnp.where(never, array, array), tree)


def centered(tables: Array, center: bool = True) -> tuple[Array, Array]:
    """Tables `(..., n, p)` less their means, and those; or, unless `center`, less zeros.

    Taking off one row first keeps a large mean's rounding out, and constants exactly zero.
    """
    origin, n = tables[..., :1, :], tables.shape[-2]
    if not center:
        return tables, namespace(tables).zeros_like(origin)
    if isinstance(tables, np.ndarray) and tables.dtype.char in "dD":
        mean = np.full((1, n), 1 / n) @ tables
        if (abs(mean - origin) >= 1e-6 * abs(origin)).all():  # no column is nearly constant
            return tables - mean, mean
    rows = tables - origin
    mean = rows.mean(-2, keepdims=True)
    rows -= mean
    return rows, origin + mean


def polynomial(coefficients: Array, x: Array) -> Array:
    """The lowest power comes first. Long chains are halved, for a processor to overlap them."""
    if len(coefficients) > 6:
        return polynomial(coefficients[::2], x * x) + x * polynomial(coefficients[1::2], x * x)
    total = coefficients[-1]
    for power in reversed(range(len(coefficients) - 1)):
        total = total * x + coefficients[power]
    return total
