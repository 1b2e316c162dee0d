"""A kernel's side of a job: see `jobs`."""

from typing import Any

from rmtjax.linalg.cpu.jobs import CHUNK, COUNT, FAILED, NEXT
from rmtjax.linalg.cpu.simd.system import fetch_add, inlined, release


@inlined
def take(job: Any, arena: Any, taken: Any, most: int) -> tuple[int, int]:
    """The start and stop of up to `most` members for this thread; none if it has no workspace.

    `taken` is two words, zero at first, for what is left of this thread's chunk.
    """
    if taken[0] >= taken[1] and not arena[1]:
        taken[0] = fetch_add(job, NEXT, job[CHUNK])
        taken[1] = min(taken[0] + job[CHUNK], job[COUNT])
    start = taken[0]
    taken[0] = min(start + most, taken[1])
    return start, taken[0]


@inlined
def next_member(job: Any, arena: Any, taken: Any, team_size: int) -> int:
    """One member for this thread, or -1. Every thread of a team goes through them all."""
    if team_size > 1:
        taken[0] += 1
        return taken[0] - 1 if taken[0] * team_size <= job[COUNT] else -1
    start, stop = take(job, arena, taken, 1)
    return start if start < stop else -1


@inlined
def finish(job: Any, arena: Any) -> int:
    """Free the workspace, and report if there was none."""
    release(arena)
    if arena[1]:
        job[FAILED] = 1
    return 0
