"""XLA's way into any kernel. It is linked to one kernel, and to the message for lack of memory."""

from collections.abc import Callable
from typing import Any

from rmtjax.linalg import ffi
from rmtjax.linalg.cpu.jobs import CHUNK, COUNT, FAILED, NEXT, SIZES
from rmtjax.linalg.cpu.simd.system import (
    fetch_add,
    free,
    inlined,
    linked,
    malloc,
    stage,
    words,
)
from rmtjax.linalg.ffi import view

# The words before the job. A helper may start after the call is over, so the last user frees them.
NO_FRAME, API, FUTURE, USERS, WORKERS, FINISHES, JOB = range(7)
SELF, KERNEL, MESSAGE = range(-1, 2)  # the links
BATCH_AXES, TASKS, THREADS, CHUNK_SIZE, FIRST_SIZE = range(5)  # the attributes


def entry() -> Callable[[int], int]:
    def handle(address: int) -> int:
        """XLA passes a call frame, which starts with its size; helpers get the shared words."""
        if words(address)[NO_FRAME] == 0:
            _help(address)
            return 0
        frame = view(address, ffi.CallFrame)
        return 0 if ffi.answered_metadata_query(frame) else _start(frame)

    return handle


@stage
def _start(frame: Any) -> int:
    address = malloc(8 * (JOB + SIZES + frame.attrs.size + frame.args.size + frame.rets.size))
    if not address:
        return ffi.new_error(frame.api, linked(MESSAGE))
    shared, job = words(address), words(address + 8 * JOB)
    _describe(frame, job)
    helpers = min(ffi.integer_attribute(frame, THREADS) - 1, (job[COUNT] - 1) // job[CHUNK])
    if helpers <= 0:
        ffi.call(linked(KERNEL), (address + 8 * JOB,))
        failed = job[FAILED]
        free(address)
        return ffi.new_error(frame.api, linked(MESSAGE)) if failed else 0

    api, (created, request) = view(frame.api, ffi.Api), ffi.request(ffi.FutureCreateArgs)
    ffi.call(api.XLA_FFI_Future_Create, (request,))
    frame.future = created.future
    shared[NO_FRAME], shared[API], shared[FUTURE] = 0, frame.api, frame.future
    shared[USERS], shared[WORKERS], shared[FINISHES] = 1 + helpers, 1, 0
    for _ in range(helpers):
        task, request = ffi.request(ffi.ThreadPoolScheduleArgs)
        task.ctx, task.task, task.data = frame.ctx, linked(SELF), address
        refusal = ffi.call(api.XLA_FFI_ThreadPool_Schedule, (request,))
        if refusal:  # the program runs without a pool
            discarded, request = ffi.request(ffi.ErrorDestroyArgs)
            discarded.error = refusal
            ffi.call(api.XLA_FFI_Error_Destroy, (request,))
            fetch_add(shared, USERS, -1)
    _work(address)
    return 0


@inlined
def _describe(frame: Any, job: Any) -> None:
    job[FAILED], job[NEXT] = 0, 0
    job[COUNT], job[CHUNK] = (
        ffi.integer_attribute(frame, TASKS),
        ffi.integer_attribute(frame, CHUNK_SIZE),
    )
    for axis in range(ffi.integer_attribute(frame, BATCH_AXES)):
        job[COUNT] *= words(ffi.argument(frame, 0).dims)[axis]
    sizes = frame.attrs.size - FIRST_SIZE
    for i in range(sizes):
        job[SIZES + i] = ffi.integer_attribute(frame, FIRST_SIZE + i)
    for i in range(frame.args.size):
        job[SIZES + sizes + i] = ffi.argument(frame, i).data
    for i in range(frame.rets.size):
        job[SIZES + sizes + frame.args.size + i] = ffi.result(frame, i).data


@inlined
def _help(address: int) -> None:
    fetch_add(words(address), WORKERS, 1)
    _work(address)


@stage
def _work(address: int) -> None:
    shared, job = words(address), words(address + 8 * JOB)
    ffi.call(linked(KERNEL), (address + 8 * JOB,))
    if fetch_add(shared, WORKERS, -1) == 1 and fetch_add(shared, FINISHES, 1) == 0:
        api = view(shared[API], ffi.Api)
        outcome, request = ffi.request(ffi.FutureSetErrorArgs)  # SetAvailable reads its beginning
        outcome.future = shared[FUTURE]
        # Taking all that is left keeps a late helper away from buffers that XLA has freed.
        fetch_add(job, NEXT, job[COUNT])
        if not job[FAILED]:
            ffi.call(api.XLA_FFI_Future_SetAvailable, (request,))
        else:
            outcome.error = ffi.new_error(shared[API], linked(MESSAGE))
            ffi.call(api.XLA_FFI_Future_SetError, (request,))
    if fetch_add(shared, USERS, -1) == 1:
        free(address)
