"""The choice between NumPy and XLA: NumPy wherever possible, since then nothing is compiled."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from rmtjax._core.arrays import is_jax, is_traced, working_dtype
from rmtjax._core.cache import Function, compiled
from rmtjax._core.routing import suit_the_host


def on_host_or_staged(
    host: Callable[..., Any], staged: Callable[..., Any], *arguments: Any, **options: Any
) -> Any:
    """Call `host` for values on the host or cheap to fetch, and `staged` for the others.

    JAX arrays in give JAX arrays out, in their own precision.
    """
    arrays = [leaf for leaf in jax.tree.leaves(arguments) if is_jax(leaf)]
    if arrays and (is_traced(arrays) or not suit_the_host(arrays)):
        return staged(*arguments, **options)
    with np.errstate(all="ignore"):  # a bad member is NaN, and is reported as such
        if not arrays:
            return host(*arguments, **options)
        result = host(*jax.tree.map(_widened, arguments), **options)
    floats = [array for array in arrays if array.dtype.kind not in "biu"]
    real, (device,) = np.finfo(working_dtype(*floats or arrays)).dtype, arrays[0].devices()

    def restored(leaf: Any) -> jax.Array:
        leaf = np.asarray(leaf)
        dtype = {"f": real, "c": np.promote_types(real, np.complex64)}.get(leaf.dtype.kind)
        return jax.device_put(np.asarray(leaf, dtype), device)

    with jax.core.eval_context():
        return jax.tree.map(restored, result)


def staged(function: Function) -> Function:
    """One compiled program on JAX arrays. On NumPy arrays it runs as it is, so that a new shape
    costs nothing."""
    program = compiled(function)

    @functools.wraps(function)
    def call(*arrays: Any, **static: Any) -> Any:
        if is_jax(arrays):
            return program(*arrays, **static)
        with np.errstate(all="ignore"):
            return jax.tree.map(lambda array: np.asarray(array)[()], function(*arrays, **static))

    return call  # type: ignore[return-value]


def _widened(leaf: Any) -> Any:
    if not is_jax(leaf):
        return leaf
    leaf = np.asarray(leaf)
    return leaf if leaf.dtype.kind in "biu" else leaf.astype(working_dtype(leaf), copy=False)
