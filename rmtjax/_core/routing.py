"""The one rule for where work goes: to a GPU if that repays the copy, and else to the host.

`RMTJAX_DEVICE=cpu` or `gpu` overrules it. The rates below are estimates: none was measured on a
GPU. A TPU gets no host input, since it has no float64.
"""

import functools
import logging
import math
import os
from collections.abc import Callable, Sequence
from importlib import metadata

import jax
import numpy as np

from rmtjax._core.arrays import Array
from rmtjax._core.devices import cores, host_arithmetic, require_xla
from rmtjax._core.pieces import Index, by_pieces
from rmtjax._core.stopping import checkpoint

OPERATIONS_A_CORE_SECOND, BYTES_COPIED_A_SECOND = 2e10, 1e10
LEAST_SECONDS_SAVED = 0.5  # a margin for starting the device and compiling
# The host fits a table of this size in far less time than compiling for a device takes.
MOST_ENTRIES_TO_FETCH = 2**22
# A chunk, its results and its workspace take at most this many times the chunk's bytes.
ROOM_FOR_A_CHUNK = 16
MOST_BYTES_IN_A_CHUNK = 2**28

_log = logging.getLogger("rmtjax")


def setting() -> str:
    """`RMTJAX_DEVICE`: "auto", "cpu" or "gpu"."""
    chosen = os.environ.get("RMTJAX_DEVICE") or "auto"
    if chosen not in ("auto", "cpu", "gpu"):
        raise ValueError(f"RMTJAX_DEVICE must be auto, cpu or gpu, not {chosen!r}.")
    return chosen


def gpus_for(
    operations: float, bytes_copied: float = 0, suits: Callable[[], bool] = lambda: True
) -> list[jax.Device]:
    """The GPUs on which a job on host input should run; none if it should stay on the host.

    `suits` says whether a GPU has a quick method for the job, and is asked last.
    """
    chosen = setting()
    if chosen == "gpu":
        if gpus := _gpus():
            return gpus
        raise ValueError(
            "RMTJAX_DEVICE is gpu, but JAX's default device is no GPU. Set it to auto."
        )
    core_seconds = operations / OPERATIONS_A_CORE_SECOND
    cost = bytes_copied / BYTES_COPIED_A_SECOND + LEAST_SECONDS_SAVED
    if chosen == "cpu" or core_seconds < cost or core_seconds < cost * cores():
        return []
    try:
        gpus = _gpus()
    except RuntimeError as error:
        _log.info("Working on the host, since JAX could not start: %s", error)
        return []
    return gpus if gpus and suits() else []


def suit_the_host(arrays: Sequence[jax.Array]) -> bool:
    """True if these JAX arrays lie on one CPU, or on one accelerator and are small."""
    device, *others = set().union(*(array.devices() for array in arrays))
    small = sum(array.size for array in arrays) <= MOST_ENTRIES_TO_FETCH
    return not others and (_kind(device) == "cpu" or (small and setting() != "gpu"))


def chunk_bytes(device: jax.Device) -> int:
    """The most bytes that one chunk of a job may hold, in the memory now free on the device."""
    memory = device.memory_stats() or {}
    free = memory.get("bytes_limit", 2**62) - memory.get("bytes_in_use", 0)
    return free // ROOM_FOR_A_CHUNK


def on_a_gpu(
    solve: Callable[[Array], Sequence[Array]], stack: np.ndarray, dtype: np.dtype, operations: float
) -> Sequence[np.ndarray] | None:
    """NumPy results of `solve`, a JAX function of stacks, or None if the host should do the work.

    `operations` are those of the whole stack. The arithmetic is in `dtype`.
    """
    gpus = gpus_for(operations, 2 * stack.size * dtype.itemsize)
    if not gpus or not stack.size:
        return None
    member, room = math.prod(stack.shape[-2:]), chunk_bytes(gpus[0]) // dtype.itemsize
    if member > room:
        return None
    # Powers of two, so that programs are reused. Padding adds at most a quarter.
    entries = min(room, MOST_BYTES_IN_A_CHUNK // dtype.itemsize, stack.size // 4)
    count = 2 ** int(math.log2(max(1, entries // member)))

    def solve_chunk(index: Index) -> list[np.ndarray]:
        checkpoint()
        batch = stack[index].shape[:-2]
        chunk = np.asarray(stack[index], dtype).reshape(-1, *stack.shape[-2:])
        filled = len(chunk)
        if filled < count:
            chunk = np.pad(chunk, [(0, count - filled), (0, 0), (0, 0)], "edge")
        with host_arithmetic(gpus[0]):
            results = solve(jax.device_put(chunk, gpus[0]))
        return [np.array(part)[:filled].reshape(batch + part.shape[1:]) for part in results]

    return unless_it_fails(lambda: by_pieces(solve_chunk, stack.shape, entries=count * member))


def unless_it_fails(job: Callable[[], Array]) -> Array:
    """The result of a job on a GPU, or None if the GPU failed, as when its memory ran out."""
    try:
        return job()
    except jax.errors.JaxRuntimeError as error:
        if setting() == "gpu":
            raise
        _log.info("Working on the host, since the GPU failed: %s", error)
        return None


def default_devices() -> list[jax.Device]:
    """The device of `jax.default_device`, or else all local ones. Asking starts every back end."""
    chosen = jax.default_device.value
    return [chosen] if isinstance(chosen, jax.Device) else jax.local_devices(backend=chosen)


def gpu_name() -> str | None:
    """The kind of GPU that takes large jobs on host input, if any does."""
    return next((gpu.device_kind for gpu in gpus_for(math.inf)), None)


def start_only_what_is_used() -> None:
    """For a process that has only host input: take no TPU, and a GPU's memory only as needed."""
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    if not jax.config.values["jax_platforms"] and (setting() == "cpu" or not _may_have_a_gpu()):
        jax.config.update("jax_platforms", "cpu")


def _gpus() -> list[jax.Device]:
    if not _may_have_a_gpu():
        return []
    require_xla()
    return [device for device in default_devices() if _kind(device) == "gpu"]


def _kind(device: jax.Device) -> str:
    return device.platform


@functools.cache
def _may_have_a_gpu() -> bool:
    """Without a plugin there is none, and JAX need not start, which would take a TPU."""
    names = metadata.entry_points(group="jax_plugins").names
    return any("cuda" in name or "rocm" in name for name in names)
