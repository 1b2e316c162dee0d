"""Ending a computation from another thread, as Ctrl-C does in the main one.

Work on the host passes a `checkpoint` before each kernel and each block of data.
"""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar
from typing import TypeVar

Result = TypeVar("Result")

_stop: ContextVar[threading.Event | None] = ContextVar("stop", default=None)


class Stopped(BaseException):
    """Nobody wants the result any more."""


def checkpoint() -> None:
    if (stop := _stop.get()) and stop.is_set():
        raise Stopped


def until(stop: threading.Event, job: Callable[..., Result], *arguments: object) -> Result:
    """Run the job. It raises `Stopped` at its first checkpoint after `stop` is set."""
    token = _stop.set(stop)
    try:
        return job(*arguments)
    finally:
        _stop.reset(token)


def helpers(count: int) -> ThreadPoolExecutor:
    """Threads that stop when this one's job does."""
    return ThreadPoolExecutor(count, initializer=_stop.set, initargs=(_stop.get(),))
