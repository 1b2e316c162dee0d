"""The one boundary: checks input, picks the dtype and the device, converts in and out.

Host input (NumPy arrays and what converts to them) gets float64 arithmetic and NumPy results.
One JAX array or tracer among the arguments makes the call a JAX call, in that array's dtype.
"""

import functools
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, ParamSpec, TypeAlias, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax._src import xla_bridge

# A NumPy or JAX array. Which one follows the input, and a type checker cannot see that.
Array: TypeAlias = Any
# What users pass: either of those, or a number, list, data frame or CPU tensor.
ArrayLike: TypeAlias = Any

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")

# A GPU repays its transfers and launches from about this many arithmetic operations.
WORK_THAT_REPAYS_A_COPY = 1e9

# By default a float32 product is TF32 on a GPU and bfloat16 on a TPU.
matmul = functools.partial(jnp.matmul, precision="highest")
einsum = functools.partial(jnp.einsum, precision="highest")


# JAX has no public way to ask whether it has started, short of starting it.
_forked_from_xla: list[bool] = []
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: _forked_from_xla.append(bool(xla_bridge._backends)))


def require_xla() -> None:
    """XLA's threads stay with the parent of a fork, and the child would wait for them for ever."""
    if any(_forked_from_xla):
        raise RuntimeError(
            "This call needs JAX, which cannot run in a process forked after JAX started. Use "
            'multiprocessing.get_context("spawn").'
        )


def is_jax(*values: object) -> bool:
    """Is there a JAX array, key or tracer anywhere in these pytrees?"""
    return any(isinstance(leaf, jax.Array) for leaf in jax.tree.leaves(values))


def is_traced(*values: object) -> bool:
    """Is there a tracer in these pytrees, so that their values cannot be looked at?"""
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(values))


def as_numbers(value: ArrayLike, name: str) -> Array:
    """`value` as a numeric NumPy or JAX array, in its own dtype, copied only if it must be."""
    if isinstance(value, list | tuple) and is_jax(value):
        return jnp.asarray(value)
    if isinstance(value, jax.Array):
        return value
    if isinstance(value, np.ma.MaskedArray):  # np.asarray would expose what lies under the mask
        return np.ma.filled(value.astype(np.result_type(value.dtype, np.float32)), np.nan)
    if hasattr(value, "to_numpy") and hasattr(value, "isna"):  # pandas, whose NA is no number
        array = value.to_numpy()
        value = np.where(value.isna(), np.nan, array) if array.dtype == object else array
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise ValueError(f"{name} is ragged: give every row the same length.") from error
    if array.dtype == bool or jnp.issubdtype(array.dtype, jnp.number):
        return array
    if array.dtype != object or value is None:
        found = {"U": "text", "S": "text", "M": "dates", "O": "None"}.get(array.dtype.kind)
        raise ValueError(f"{name} must hold numbers, not {found or array.dtype}.")
    try:
        return array.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must hold only numbers ({error}).") from error


def working_dtype(*arrays: Array) -> np.dtype:
    """The JAX arrays' dtype, float32 at least, or float64 if there are none; complex if any is."""
    on_device = [array for array in arrays if isinstance(array, jax.Array)]
    dtype = np.dtype(np.float64)
    if on_device:
        dtype = jnp.promote_types(jnp.result_type(*on_device, 1.0), np.float32)
    any_complex = any(np.iscomplexobj(array) for array in arrays)
    return np.promote_types(dtype, np.complex64) if any_complex else np.dtype(dtype)


def beta_of(array: Array) -> int:
    """Dyson's index: 1 for real data, 2 for complex."""
    return 2 if np.iscomplexobj(array) else 1


def as_floats(**values: ArrayLike) -> tuple[Array, ...]:
    """The named values in one working dtype. Host values stay NumPy arrays."""
    arrays = [as_numbers(value, name) for name, value in values.items()]
    dtype = working_dtype(*arrays)
    return tuple(array.astype(dtype, copy=False) for array in arrays)


def cores() -> int:
    """`RMTJAX_THREADS`, or else as many as this process may use."""
    if setting := os.environ.get("RMTJAX_THREADS"):
        if not setting.isdecimal() or int(setting) < 1:
            raise ValueError(f"RMTJAX_THREADS must be a positive whole number, not {setting!r}.")
        return int(setting)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def host_device(work: float = 0) -> jax.Device:
    """Where a job of `work` arithmetic operations on host input should run."""
    if work >= WORK_THAT_REPAYS_A_COPY:
        default = jax.default_device.value or jax.default_backend()
        device = jax.local_devices(backend=default)[0] if isinstance(default, str) else default
        if device.platform != "tpu":  # which has no float64
            return device
    return jax.local_devices(backend="cpu")[0]


@contextmanager
def host_arithmetic(work: float = 0) -> Iterator[None]:
    """float64 in this thread only, evaluated at once even if the caller is tracing."""
    require_xla()
    with jax.core.eval_context(), jax.enable_x64(True), jax.default_device(host_device(work)):
        yield


def to_numpy(tree: Result) -> Result:
    """JAX arrays become writable NumPy arrays, or NumPy scalars if they have no axes."""
    return jax.tree.map(lambda x: np.array(x)[()] if isinstance(x, jax.Array) else x, tree)


def boundary(
    function: Callable[Parameters, Result], work: Callable[..., float] | None = None
) -> Callable[Parameters, Result]:
    """Make a function written in JAX public: host arguments get float64 and NumPy results.

    `work` takes the same arguments and estimates the operations, for `host_device`.
    """

    @functools.wraps(function)
    def public(*args: Parameters.args, **kwargs: Parameters.kwargs) -> Result:
        if is_jax(args, kwargs):
            return function(*args, **kwargs)
        with host_arithmetic(work(*args, **kwargs) if work else 0):
            return to_numpy(function(*args, **kwargs))

    return public
