"""Running a kernel over a stack on all cores, from NumPy or inside an XLA program.

A job is an array of words: a flag, three that share out the members, the kernel's sizes, and the
addresses of its arrays. Every thread calls the kernel with the same job, and takes chunks of
members until none is left, so no thread ever waits for another to start.
"""

import contextlib
import ctypes
import functools
import math
import os
import re
import sys
from array import array
from collections.abc import Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from typing import Any, NamedTuple

import jax
import numpy as np

from rmtjax._core.arrays import Array
from rmtjax._core.devices import cores
from rmtjax._core.stopping import checkpoint
from rmtjax.linalg.cpu import native
from rmtjax.linalg.routine import Member, call_kernel

FAILED, NEXT, COUNT, CHUNK, SIZES = range(5)
STOPPED = 2**60  # as the next member, it ends a job
_OUT_OF_MEMORY = ctypes.create_string_buffer(b"rmtjax could not allocate a kernel's workspace.")
# In processor cycles: the work that repays waking a thread, and taking a chunk; and the work
# that is too long for a caller to be deaf to Ctrl-C.
THREAD_WORK, CHUNK_WORK, LONG_WORK = 200_000, 30_000, 500_000_000
YIELD = "yield"  # the system's function by which a waiting thread offers its core
VALUES_AT_ONCE, VALUES_AND_VECTORS, POSTPONED_VALUES = range(3)  # what is wanted of a kernel


class Plan(NamedTuple):
    """Which kernel serves a stack, and how."""

    kernel: tuple[Any, ...]  # a module of `kernels`, and the arguments of its `entry`
    sizes: tuple[int, ...]
    results: Sequence[Member]
    cycles: float = 0  # roughly, for one member; with none, one thread does all
    group: int = 1  # members that are best solved together
    lanes: int = 1  # members that cost no more than one
    links: tuple[Any, ...] = ()  # what it calls: other kernels, and `YIELD`
    tasks: int = 1  # that a member is cut into; the fields above then count tasks

    def sharing(self, count: int) -> tuple[int, int]:
        """How many threads work, and how many members each takes at a time."""
        most = min(count * self.cycles // THREAD_WORK, -(-count // self.lanes))
        if most < 2:
            return 1, count
        threads = min(int(most), cores())
        groups = math.ceil(CHUNK_WORK / (self.cycles * self.group))
        return threads, min(groups * self.group, self.lanes * -(-count // (threads * self.lanes)))


def run_on_host(plan: Plan, stacks: Sequence[np.ndarray], batch_ndim: int) -> list[np.ndarray]:
    """The results for stacks that are row-major and of the kernel's dtype."""
    checkpoint()
    batch = stacks[0].shape[:batch_ndim]
    results = [np.empty(batch + shape, dtype) for shape, dtype in plan.results]
    if not results[0].size:
        return results
    count, arrays = math.prod(batch) * plan.tasks, [*stacks, *results]
    threads, chunk = plan.sharing(count)
    job = array("q", (0, 0, count, chunk, *plan.sizes, *map(_data, arrays)))
    kernel = _function(plan.kernel, plan.links)

    def work(_alive: object = arrays) -> None:  # they must outlive an interrupted caller
        kernel(job.buffer_info()[0])

    helpers: list[Future[None]] = []
    watching = count * plan.cycles > LONG_WORK
    try:
        if threads > 1 or watching:
            with contextlib.suppress(RuntimeError):  # no thread can start, as when Python exits
                helpers.extend(_pool().submit(work) for _ in range(threads - 1 + watching))
        if watching and helpers:
            while not wait(helpers, 0.05, FIRST_COMPLETED).done:
                checkpoint()
        else:
            work()
        for helper in helpers:
            if not helper.cancel():
                helper.result()
    except BaseException:
        job[NEXT] = STOPPED
        raise
    if job[FAILED]:
        raise MemoryError(_OUT_OF_MEMORY.value.decode())
    return results


def run_in_xla(plan: Plan, stacks: Sequence[Array], batch_ndim: int) -> Sequence[Array]:
    """The same as a step of a program for the CPU, on XLA's threads."""
    threads, chunk = plan.sharing(math.prod(stacks[0].shape[:batch_ndim]) * plan.tasks)
    words = batch_ndim, plan.tasks, threads, chunk, *plan.sizes
    attributes = {f"word{index:02}": np.int64(word) for index, word in enumerate(words)}
    with native.loading:
        target = _target(plan.kernel, plan.links)
    return call_kernel(target, stacks, batch_ndim, plan.results, **attributes)


def _data(stack: np.ndarray) -> int:
    if not stack.flags.c_contiguous:
        raise ValueError("A kernel needs row-major arrays.")
    return stack.ctypes.data


@functools.cache
def _function(kernel: tuple[Any, ...], links: tuple[Any, ...]) -> Any:
    return native.Function(_address(kernel, links))


@functools.cache
def _address(kernel: tuple[Any, ...], links: tuple[Any, ...]) -> int:
    found = [_yield_address() if link == YIELD else _address(link, ()) for link in links]
    return native.load(f"{__package__}.kernels.{kernel[0]}", kernel[1:], found)


@functools.cache
def _target(kernel: tuple[Any, ...], links: tuple[Any, ...]) -> str:
    addresses = _address(kernel, links), ctypes.addressof(_OUT_OF_MEMORY)
    handler = native.Function(native.load(f"{__package__}.kernels.handler", (), addresses))
    name = "_".join(re.findall(r"\w+", f"rmtjax {kernel} {links}"))
    jax.ffi.register_ffi_target(name, jax.ffi.pycapsule(handler), platform="cpu")
    return name


def _yield_address() -> int:
    if sys.platform == "win32":
        function = ctypes.windll.kernel32.SwitchToThread
    else:
        function = ctypes.CDLL(None).sched_yield
    return ctypes.cast(function, ctypes.c_void_p).value or 0


@functools.cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(os.cpu_count(), "rmtjax")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)  # its threads stay with the parent
