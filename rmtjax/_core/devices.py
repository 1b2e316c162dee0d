"""The host: its cores, its device in JAX, and float64 there. `routing` says what leaves it."""

import functools
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import ParamSpec, TypeVar

import jax
import numpy as np

from rmtjax._core.arrays import is_jax

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")


def _jax_has_started() -> bool:
    """Asking JAX would start it. But once started, it refuses a new number of CPU devices."""
    count = jax.config.values["jax_num_cpu_devices"]
    try:
        jax.config.update("jax_num_cpu_devices", count - 1)  # any negative number is the default
    except RuntimeError:
        return True
    jax.config.update("jax_num_cpu_devices", count)
    return False


_fork = {"started": False, "orphaned": False}
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=lambda: _fork.update(started=_jax_has_started()),
        after_in_child=lambda: _fork.update(orphaned=_fork["started"]),
    )


def require_xla() -> None:
    """XLA's threads stay with the parent of a fork, and the child would wait for them for ever."""
    if _fork["orphaned"]:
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


def host_device() -> jax.Device:
    """The CPU. If `JAX_PLATFORMS` leaves that out, the first device there is."""
    try:
        return jax.local_devices(backend="cpu")[0]
    except RuntimeError:
        return jax.local_devices()[0]


@contextmanager
def host_arithmetic(device: jax.Device | None = None) -> Iterator[None]:
    """float64 in this thread only, evaluated at once even if the caller is tracing."""
    require_xla()
    with jax.core.eval_context(), jax.enable_x64(True), jax.default_device(device or host_device()):
        yield


def to_numpy(tree: Result) -> Result:
    """JAX arrays become writable NumPy arrays, or NumPy scalars if they have no axes."""
    return jax.tree.map(lambda x: np.array(x)[()] if isinstance(x, jax.Array) else x, tree)


def boundary(function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    """Make a function written in JAX public: host arguments get float64 and NumPy results."""

    @functools.wraps(function)
    def public(*args: Parameters.args, **kwargs: Parameters.kwargs) -> Result:
        if is_jax(args, kwargs):
            return function(*args, **kwargs)
        with host_arithmetic():
            return to_numpy(function(*args, **kwargs))

    return public
