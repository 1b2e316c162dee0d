import asyncio
import threading

import jax
import numpy as np
import pytest

import rmtjax as rj
from rmtjax._core.stopping import Stopped, helpers
from rmtjax.service.gate import Metrics
from rmtjax.service.scheduler import Scheduler, lane_for
from rmtjax.service.settings import Refusal, Settings

QUICK, LONG = lane_for("test", 1), lane_for("test", 1e12)


class Doubler:
    """A solver that records its batches, can be held, and has room for only a few members."""

    def __init__(self, room=100):
        self.batches, self.room = [], room
        self.began, self.go = threading.Event(), threading.Event()

    def __call__(self, stack):
        self.batches.append(len(stack))
        self.began.set()
        assert self.go.wait(60)
        if len(stack) > self.room:
            raise jax.errors.JaxRuntimeError("RESOURCE_EXHAUSTED: Out of memory")
        if (stack < 0).any():
            raise ValueError("negative")
        return [2 * stack]


@pytest.fixture
def scheduler():
    scheduler = Scheduler(Settings(max_queue=2), Metrics())
    yield scheduler
    scheduler.close()


def behind_a_running_batch(scheduler, solve, values, cancelled=()):
    """The outcomes of one request that finds the solver idle, and of others that then arrive."""

    async def scenario():
        def ask(value):
            return asyncio.create_task(scheduler.merged(QUICK, solve, np.array([value])))

        first = ask(values[0])
        await asyncio.to_thread(solve.began.wait, 60)
        tasks = [first, *map(ask, values[1:])]
        await asyncio.sleep(0)
        for index in cancelled:
            tasks[index].cancel()
        solve.go.set()
        outcomes = await asyncio.gather(*tasks, return_exceptions=True)
        return [type(o) if isinstance(o, BaseException) else o[0].item() for o in outcomes]

    return asyncio.run(scenario())


def test_a_lone_request_starts_at_once_and_those_behind_it_merge(scheduler):
    solve = Doubler()
    assert behind_a_running_batch(scheduler, solve, [1, 2, 3, 4]) == [2, 4, 6, 8]
    assert solve.batches == [1, 3]


def test_one_callers_fault_or_departure_spoils_no_other(scheduler):
    outcomes = behind_a_running_batch(scheduler, Doubler(), [1, 2, -3, 4, 5], cancelled=[0, 3])
    assert outcomes == [asyncio.CancelledError, 4, ValueError, asyncio.CancelledError, 10]


def test_a_batch_that_does_not_fit_in_memory_is_split(scheduler):
    solve = Doubler(room=2)
    assert behind_a_running_batch(scheduler, solve, range(6)) == [0, 2, 4, 6, 8, 10]
    assert solve.batches == [1, 5, 2, 3, 1, 2]


def test_a_member_that_does_not_fit_in_memory_is_refused(scheduler):
    solve = Doubler(room=0)
    solve.go.set()
    with pytest.raises(Refusal, match="memory") as refusal:
        asyncio.run(scheduler.in_pieces(LONG, solve, [np.ones(2)]))
    assert refusal.value.status == 413


def test_long_jobs_hold_up_no_quick_one_and_stop_when_cancelled(scheduler):
    slow = Doubler()

    async def scenario():
        pieces = [np.ones(1)] * 5
        jobs = [asyncio.create_task(scheduler.in_pieces(LONG, slow, pieces)) for _ in range(4)]
        await asyncio.to_thread(slow.began.wait, 60)
        assert await scheduler.run(QUICK, abs, -1) == 1
        for job in jobs:
            job.cancel()
        await asyncio.wait(jobs)
        slow.go.set()
        await scheduler.run(LONG, abs, 0)

    asyncio.run(scenario())
    assert len(slow.batches) <= 2


@pytest.mark.parametrize("in_helpers", [False, True])
def test_a_fit_stops_when_its_caller_leaves(scheduler, rng, in_helpers):
    data, gate, ends = rng.standard_normal((200, 40)), Doubler(), []

    def fit():
        gate(np.ones(1))
        try:
            rj.fit_spikes(data)
        except Stopped:
            ends.append("stopped")

    def share_out():
        with helpers(1) as pool:
            pool.submit(fit).result()

    async def scenario():
        job = asyncio.create_task(scheduler.run(LONG, share_out if in_helpers else fit))
        await asyncio.to_thread(gate.began.wait, 60)
        job.cancel()
        await asyncio.wait([job])
        gate.go.set()
        assert (await scheduler.run(LONG, rj.fit_spikes, data)).rank == 0

    asyncio.run(scenario())
    scheduler.close()
    assert ends == ["stopped"]


def test_a_full_queue_refuses_only_its_own_kind(scheduler):
    with scheduler.place(LONG), scheduler.place(LONG), scheduler.place(QUICK):
        with pytest.raises(Refusal, match="RMTJAX_MAX_QUEUE") as refusal, scheduler.place(LONG):
            pass
        assert refusal.value.status == 429
    assert scheduler.queued.total() == 0
