"""Who runs when. All state here belongs to the event loop; only the jobs run in threads."""

import asyncio
import bisect
import contextlib
import functools
import threading
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import numpy as np

from rmtjax._core.stopping import until
from rmtjax.service.gate import Metrics
from rmtjax.service.settings import Refusal, Settings

Result = TypeVar("Result")
Piece = TypeVar("Piece", np.ndarray, range)
Solver = Callable[[np.ndarray], Sequence[np.ndarray]]
Lane = tuple[Hashable, int]

# The operations that part quick jobs from medium ones, and those from long ones.
TIERS = (3e7, 3e9)
THREADS_A_LANE = 2
# For jobs that cannot compile, and take less time than waking a thread.
AT_ONCE: Lane = ("event loop", 0)
# Below this a request is not counted, so that large ones cannot crowd it out.
SMALL_BYTES = 2**18


def lane_for(kind: Hashable, work: float) -> Lane:
    """Each lane has its own threads and queue: a compile or a long job holds up only its like."""
    return kind, bisect.bisect(TIERS, work)


class Scheduler:
    def __init__(self, settings: Settings, metrics: Metrics) -> None:
        self.settings, self.metrics = settings, metrics
        self.threads: dict[Lane, ThreadPoolExecutor] = defaultdict(
            functools.partial(ThreadPoolExecutor, THREADS_A_LANE)
        )
        self.queued: Counter[Lane] = Counter()
        self.held = 0
        self.waiting: dict[Hashable, list[tuple[np.ndarray, asyncio.Future]]] = {}
        self.batchers: set[asyncio.Task] = set()  # the loop itself keeps only weak references
        metrics.queued.set_function(self.queued.total)
        metrics.held.set_function(lambda: self.held)

    @contextlib.contextmanager
    def place(self, lane: Lane) -> Iterator[None]:
        self.settings.limit("queue", self.queued[lane] + 1, "The queue's length", 429)
        self.queued[lane] += 1
        try:
            yield
        finally:
            self.queued[lane] -= 1

    @contextlib.contextmanager
    def room(self, size: int, own: int) -> Iterator[None]:
        """Reserve memory for a request that holds `own` already. One that is alone is let in."""
        if self.held > own:
            self.settings.limit("held_bytes", self.held + size, "The memory in use", 429)
        self.held += size
        try:
            yield
        finally:
            self.held -= size

    async def run(self, lane: Lane, job: Callable[..., Result], *arguments: object) -> Result:
        """If this is cancelled, the job is dropped, or stops at its next checkpoint."""
        try:
            return job(*arguments) if lane is AT_ONCE else await self._in(lane, job, *arguments)
        except (MemoryError, RuntimeError) as error:
            if not isinstance(error, MemoryError) and "RESOURCE_EXHAUSTED" not in str(error):
                raise
            self.metrics.shortages.inc()
            raise _OutOfMemory(413, "This request does not fit in the device's memory.") from None

    async def _in(self, lane: Lane, job: Callable[..., Result], *arguments: object) -> Result:
        stop, loop = threading.Event(), asyncio.get_running_loop()
        try:
            return await loop.run_in_executor(self.threads[lane], until, stop, job, *arguments)
        finally:
            stop.set()

    async def convert(self, size: int, job: Callable[..., Result], *arguments: object) -> Result:
        """Parse or encode `size` bytes: at once if that is quicker than waking a thread."""
        lane = AT_ONCE if size <= SMALL_BYTES else lane_for("text", 100 * size)
        return await self.run(lane, job, *arguments)

    async def in_pieces(
        self, lane: Lane, job: Callable[[Piece], Sequence[np.ndarray]], pieces: Sequence[Piece]
    ) -> Sequence[np.ndarray]:
        """Join the pieces' results. Long jobs thus take turns."""
        results = []
        for piece in pieces:
            try:
                results.append(await self.run(lane, job, piece))
            except _OutOfMemory:
                if not (half := len(piece) // 2):
                    raise
                results.append(await self.in_pieces(lane, job, [piece[:half], piece[half:]]))
        if len(results) == 1:
            return results[0]
        return await self.run(lane, lambda: list(map(np.concatenate, zip(*results, strict=True))))

    async def merged(self, lane: Lane, solve: Solver, stack: np.ndarray) -> Sequence[np.ndarray]:
        """Start at once if idle; else join the batch that starts when the running one ends."""
        key = lane, solve, stack.shape[1:], stack.dtype
        answer = asyncio.get_running_loop().create_future()
        if key not in self.waiting:
            self.waiting[key] = []
            batcher = asyncio.create_task(self._batches(key, lane, solve))
            self.batchers.add(batcher)
            batcher.add_done_callback(self.batchers.discard)
        self.waiting[key].append((stack, answer))
        return await answer

    async def _batches(self, key: Hashable, lane: Lane, solve: Solver) -> None:
        while batch := self.waiting[key]:
            self.waiting[key] = []
            self.metrics.merged.observe(len(batch))
            await self._answer(batch, lane, solve)
        del self.waiting[key]

    async def _answer(
        self, batch: list[tuple[np.ndarray, asyncio.Future]], lane: Lane, solve: Solver
    ) -> None:
        stacks = [stack for stack, _ in batch]
        try:
            results = await self.in_pieces(lane, solve, [np.concatenate(stacks)])
        except Exception as error:
            if len(batch) > 1:  # find whose fault it is
                for alone in batch:
                    await self._answer([alone], lane, solve)
            elif not batch[0][1].done():
                batch[0][1].set_exception(error)
            return
        start = 0
        for stack, answer in batch:
            if not answer.done():
                answer.set_result([result[start : start + len(stack)] for result in results])
            start += len(stack)

    def close(self) -> None:
        for threads in self.threads.values():
            threads.shutdown(cancel_futures=True)


class _OutOfMemory(Refusal):
    pass
