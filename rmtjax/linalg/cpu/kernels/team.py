"""Threads that work on one matrix together.

All of them run the same code, in which the work is a series of phases:

    while claim(team, count):
        task = team[TASK]

A phase opens when the one before is done. A thread that starts late, or not at all, holds nobody
up: it skips what others have taken. So shared memory is touched only inside tasks, and the number
of tasks depends only on the job's sizes.
"""

from typing import Any

from rmtjax.linalg import ffi
from rmtjax.linalg.cpu.jobs import FAILED, NEXT, STOPPED
from rmtjax.linalg.cpu.simd.system import (
    CACHE_LINE,
    fetch_add,
    free,
    inlined,
    new_block,
    peek,
    replace_if,
    stage,
    words,
)

# A thread's own words: three addresses, whether it has company, the tasks in the phases that it
# has left, and the one that it holds, or -1. Room follows for the shared words, if it is alone.
JOB, SHARED, YIELD, TOGETHER, PASSED, TASK, ALONE = range(7)
# The shared words, zero at first: tasks taken and done, threads present, and the workspace.
TAKEN, DONE, USERS, BLOCK = range(4)
TEAM_WORDS = ALONE + 4
SPINS = 500  # before a waiting thread offers its core to others


@inlined
def join(address: int, job: int, place: int, offer_core: int) -> Any:
    """A thread's words, at `address`. The team's size is at `place` in the job, then its words."""
    team, shared = words(address), job + 8 * (place + 1)
    team[JOB], team[YIELD], team[TOGETHER] = job, offer_core, words(job)[place] > 1
    team[SHARED] = shared if team[TOGETHER] else address + 8 * ALONE
    team[TASK] = -1
    fetch_add(words(team[SHARED]), USERS, 1)
    return team


@inlined
def wait(team: Any, counters: Any, index: int, least: int) -> bool:
    """Until a counter reaches `least`; false if the job is stopped instead."""
    spins = 0
    while peek(words(team[JOB]), NEXT) < STOPPED:
        if peek(counters, index) >= least:
            return True
        spins += 1
        if spins > SPINS:
            ffi.call(team[YIELD], (spins,))
    return False


@stage
def claim(team: Any, count: int) -> bool:
    """Report the last task done, and take another of this phase; false when all are taken."""
    if not team[TOGETHER]:  # then no step need be atomic
        going = team[TASK] + 1 < count and peek(words(team[JOB]), NEXT) < STOPPED
        team[TASK] = team[TASK] + 1 if going else -1
        return going
    shared, start = words(team[SHARED]), team[PASSED]
    if team[TASK] >= 0:
        fetch_add(shared, DONE, 1)
    team[TASK] = -1
    while True:
        ticket = peek(shared, TAKEN)
        if ticket >= start + count or not wait(team, shared, DONE, start):
            break
        if replace_if(shared, TAKEN, ticket, ticket + 1):
            team[TASK] = ticket - start
            return True
    team[PASSED] = start + count
    return False


@stage
def workspace(team: Any, cursor: Any) -> bool:
    """Point `cursor`, which has measured a block from zero, to one that all share.

    If there is no memory, or nothing left to do, the thread has left the team: that is false.
    """
    shared = words(team[SHARED])
    while claim(team, 1):
        shared[BLOCK] = new_block(cursor[0] + CACHE_LINE)
        if not shared[BLOCK]:
            words(team[JOB])[FAILED] = 1
    cursor[0] = peek(shared, BLOCK) if wait(team, shared, DONE, team[PASSED]) else 0
    if not cursor[0]:
        leave(team)
    return cursor[0] != 0


@inlined
def leave(team: Any) -> None:
    """The last to go frees the workspace."""
    shared = words(team[SHARED])
    if fetch_add(shared, USERS, -1) == 1:
        block = peek(shared, BLOCK)
        if replace_if(shared, BLOCK, block, 0):
            free(block)
