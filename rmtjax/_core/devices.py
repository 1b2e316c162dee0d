"""Where work on host input runs: the cores, the device, and float64 in JAX."""

import functools
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import ParamSpec, TypeVar

import jax
import numpy as np
from jax._src import xla_bridge

from rmtjax._core.arrays import is_jax

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")

# A GPU repays its transfers and launches from about this many arithmetic operations.
WORK_THAT_REPAYS_A_COPY = 1e9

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
