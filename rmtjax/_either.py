"""What a function needs to run from one source on NumPy arrays and on JAX's.

On NumPy arrays it compiles nothing, so neither a first call nor a new shape has to wait.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from rmtjax import _arrays
from rmtjax._arrays import Array, is_jax

State = TypeVar("State")


def namespace(array: Array) -> Any:
    return jnp if isinstance(array, jax.Array) else np


def matmul(a: Array, b: Array) -> Array:
    return _arrays.matmul(a, b) if isinstance(a, jax.Array) or isinstance(b, jax.Array) else a @ b


def constant(array: Array) -> Array:
    """With no derivative."""
    return jax.lax.stop_gradient(array) if isinstance(array, jax.Array) else array


def put(array: Array, index: Array, value: Array) -> Array:
    """A NumPy array is changed in place."""
    if isinstance(array, jax.Array):
        return array.at[index].set(value)
    array[index] = value
    return array


def choose(condition: Array, if_so: Callable[[], State], if_not: Callable[[], State]) -> State:
    if isinstance(condition, jax.Array):
        return jax.lax.cond(condition, if_so, if_not)
    return if_so() if condition else if_not()


def fold(step: Callable[[Array, State], State], count: Array, state: State) -> State:
    """`step(k, state)` for each k below `count`."""
    if is_jax(count, state):
        return jax.lax.fori_loop(0, count, step, state)
    for k in np.arange(count):
        state = step(k, state)
    return state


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
