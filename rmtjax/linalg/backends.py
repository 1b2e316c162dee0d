"""What an iteration on one matrix needs, so that its source runs in NumPy and in JAX."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import lax

from rmtjax._core.arrays import Array
from rmtjax.linalg import cpu, dispatch


class Backend(NamedTuple):
    xp: Any
    repeat: Callable[..., Any]  # as `lax.while_loop`
    put: Callable[..., Array]  # as `lax.dynamic_update_slice_in_dim`; NumPy works in place
    eigh: Callable[[Array], Any]
    hermitian_product: Callable[..., Any]
    skinny_product: Callable[..., Any]

    def apply(self, matrix: Array, rows: Array) -> Array:
        """A Hermitian matrix times each row."""
        return self.hermitian_product(matrix, rows)[0]

    def inner(self, few: Array, rows: Array) -> Array:
        """`few @ adjoint(rows)`."""
        return self.skinny_product(few, rows, inner=True)[0]

    def combine(self, weights: Array, rows: Array) -> Array:
        """`weights @ rows`."""
        return self.skinny_product(weights, rows, inner=False)[0]


def backend_of(matrix: Array) -> Backend:
    return _NUMPY if isinstance(matrix, np.ndarray) else _JAX


def _repeat(goes_on: Callable[[Any], bool], step: Callable[[Any], Any], state: Any) -> Any:
    while goes_on(state):
        state = step(state)
    return state


def _put(whole: Array, part: Array, start: int, axis: int) -> Array:
    whole.swapaxes(0, axis)[start : start + part.shape[axis]] = part.swapaxes(0, axis)
    return whole


_NUMPY = Backend(
    np,
    _repeat,
    _put,
    lambda matrix: cpu.host_eigh(np.ascontiguousarray(matrix), vectors=True),
    cpu.hermitian_product,
    cpu.skinny_product,
)
_JAX = Backend(
    jnp,
    lax.while_loop,
    lax.dynamic_update_slice_in_dim,
    functools.partial(dispatch.eigh, batch_ndim=0, vectors=True),
    functools.partial(dispatch.hermitian_product, batch_ndim=0),
    functools.partial(dispatch.skinny_product, batch_ndim=0),
)
