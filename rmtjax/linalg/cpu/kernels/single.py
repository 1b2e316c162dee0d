"""Eigenvalues and eigenvectors of Hermitian matrices, each in turn along the lanes.

One that fits the cache is reduced to tridiagonal form at once, and a `large` one in two stages.
Threads take a matrix each or, as a team, share the work on every one.

The job's sizes are those of `dense`, what is wanted, the size of the team, and its shared words.
"""

import math
from collections.abc import Callable
from typing import Any

from rmtjax.linalg import ffi
from rmtjax.linalg.cpu.jobs import POSTPONED_VALUES, SIZES, VALUES_AND_VECTORS
from rmtjax.linalg.cpu.kernels import band_reduction, chasing, conquering, grading
from rmtjax.linalg.cpu.kernels.gram import moments_of
from rmtjax.linalg.cpu.kernels.ordering import argsort
from rmtjax.linalg.cpu.kernels.reduction import (
    MOST_BANDS,
    TOP,
    block_size,
    lay_out,
    tridiagonalize_in_team,
)
from rmtjax.linalg.cpu.kernels.reflection import find_overlaps, reflect_back, store_row
from rmtjax.linalg.cpu.kernels.sharing import finish, next_member
from rmtjax.linalg.cpu.kernels.team import TASK, TEAM_WORDS, claim, join, leave, workspace
from rmtjax.linalg.cpu.machine import PANEL_REGISTERS, register_lanes
from rmtjax.linalg.cpu.simd.arithmetic import (
    conj,
    folded,
    lanes_set,
    larger,
    magnitude,
    power_of_two,
    real,
    where,
)
from rmtjax.linalg.cpu.simd.packs import Pack
from rmtjax.linalg.cpu.simd.pointers import (
    address_of,
    at,
    entries,
    epsilon,
    filled,
    numbers,
    runs,
    width,
)
from rmtjax.linalg.cpu.simd.system import (
    allocate,
    carve,
    carve_bytes,
    linked,
    local_words,
    reserve,
    stage,
    words,
)
from rmtjax.linalg.hermitian import ASYMMETRY_LIMIT

TABLE, WANTED, TEAM_SIZE = SIZES + 1, SIZES + 6, SIZES + 7
INPUT, VALUES, VECTORS = range(TEAM_SIZE + 5, TEAM_SIZE + 8)
YIELD, DIVIDE, GRAM = range(3)  # the links
CALL_WORDS = conquering.CALL_WORDS
STRIP = 8  # rows that are loaded together, so that their mirror images share a cache line


def entry(dtype: str, large: bool) -> Callable[[int], int]:
    span = PANEL_REGISTERS * register_lanes(dtype)
    Number, Panel = Pack(dtype, 1), Pack(dtype, span)
    Real, itemsize = Number.real, Number.scalar.itemsize

    def solve(address: int) -> int:
        job, arena, taken = words(address), words(local_words(2)), words(local_words(2))
        p, vectors, cursor = job[SIZES], job[WANTED] == VALUES_AND_VECTORS, words(local_words(1))
        count, own, call = (p + span - 1) // span, local_words(TEAM_WORDS), local_words(CALL_WORDS)
        n = count * span
        pad = n - p if large else 0  # rows of zeros, before the first
        theirs, room_bytes = conquering.bytes_needed(linked(DIVIDE), call, own, p, vectors)
        words(call)[conquering.ROOM] = reserve(arena, room_bytes)
        z = allocate(arena, Panel, (n + span) * vectors + 2 * span) + 2 * span
        room, starts = z + -2 * span, words(reserve(arena, 8 * (n + 1)))
        if arena[1]:
            return finish(job, arena)
        z += span * vectors
        block = span if large else block_size(numbers(z))
        size = lay_out(starts, p, block)
        for i in range(n if large else 0):
            starts[i] = (i // span * (i // span + 1) // 2 * span + i % span) * span
        team = join(own, address, TEAM_SIZE, linked(YIELD))
        for laying in range(2):  # first to measure the workspace
            d, keys = carve(cursor, Real, 2 * p + 4), carve(cursor, Real, 2 * n)
            places, checks = carve_bytes(cursor, 8 * n), carve(cursor, Real, 2 * count)
            made = carve_bytes(cursor, p * p * itemsize if job[TABLE] > 0 else 0)
            words(call)[conquering.BLOCK] = carve_bytes(cursor, theirs)
            if large:
                tiles = band_reduction.new_tiles(cursor, Panel, count)
                a, band = numbers(tiles.a), chasing.new_band(cursor, Panel, n, vectors)
            else:
                a, taus = carve(cursor, Number, size), carve(cursor, Number, p)
                work = carve(cursor, Number, (3 + MOST_BANDS) * (p + 2 * block))
            if laying == 0 and not workspace(team, cursor):
                return finish(job, arena)
        e, grade, unit, order = d + p, d + 2 * p, d + (2 * p + 3), words(places)
        words(call)[conquering.BANDS] = address_of(d)

        while True:
            member = next_member(job, arena, taken, job[TEAM_SIZE])
            if member < 0:
                break
            source = made if job[TABLE] > 0 else job[INPUT] + member * p * p * itemsize
            matrix = entries(Number, source)
            while claim(team, 1):
                if job[TABLE] > 0:
                    table, sizes = job[INPUT] + member * job[TABLE + 4], words(address + 8 * TABLE)
                    arena[1] |= moments_of(linked(GRAM), sizes, table, 1, made)
                grade[0], reorder = grading.measure(matrix, p, keys)
                grade[1] = epsilon(d)
                for i in range(n):
                    order[i] = i - pad if i - pad < p else -1
                if lanes_set(reorder):
                    argsort(keys, p, keys + n, words(places + 8 * pad))
            while claim(team, count):
                task = team[TASK]
                checks[task] = _largest(matrix + task * span * p, min(span, p - task * span) * p)
            while claim(team, count):
                task, largest = team[TASK], _largest(entries(Real, address_of(checks)), count)
                start = (count - 1 - task) * span
                stop, jump = min(start + span, p + pad), span * span if large else block
                skew = _load(matrix, p, order, start, stop, largest, a, starts, block, jump)
                checks[count + task] = where(skew <= ASYMMETRY_LIMIT * largest, largest, math.nan)
            while claim(team, 1):
                largest = _largest(entries(Real, address_of(checks + count)), count)
                unit[0] = power_of_two(largest) + 0 * largest
            if large:
                band_reduction.reduce_to_band(team, tiles, band.rows, room)
                chasing.chase(team, band, p, d, e, room)
            else:
                tridiagonalize_in_team(team, a, starts, p, work, d, e, taus)
            values = entries(Real, job[VALUES]) + member * p
            words(call)[conquering.TARGET] = address_of(values)
            ffi.call(linked(DIVIDE), (call,))
            while claim(team, int(job[WANTED] != POSTPONED_VALUES)):
                for i in range(p):
                    values[i] = d[i] * unit[0]
                if not large:
                    find_overlaps(a, starts, p * vectors, 0, work)
            while claim(team, count * vectors):
                task = team[TASK]
                first, columns = task * span, min(span, p - task * span)
                conquering.gather(Real, words(call), 0, first, 1, columns, p, z + pad)
                if large:
                    for i in range(-span, pad):
                        z[i] = 0
                    chasing.reflect_back(band, z)
                    band_reduction.reflect_back(tiles, z, room)
                else:
                    reflect_back(a, starts, p, 0, taus, work, z)
                result = entries(Number, job[VECTORS]) + (member * p * p + first)
                poison = d[0] * 0 * unit[0]
                for i in range(pad, p + pad):
                    store_row(z + i, poison, columns, result + order[i] * p)
        if job[WANTED] == POSTPONED_VALUES:
            words(call)[conquering.TARGET] = 0
            ffi.call(linked(DIVIDE), (call,))
        leave(team)
        return finish(job, arena)

    return solve


@stage
def _largest(array: Any, count: int) -> Any:
    """The largest real or imaginary part in size; NaN unless all are finite."""
    run = width(runs(array))
    sizes = poisons = real(filled(runs(array), 0))
    for j in range(count // run):
        x = runs(array)[j]
        sizes, poisons = larger(magnitude(x), sizes), poisons + real(x * filled(x, 0))
    size = real(filled(array, 0))
    lanes = at(sizes, local_words(8), 1)
    lanes[0], poison = sizes, folded(poisons, size)
    for j in range(run):
        size = larger(numbers(lanes)[j], size)
    for j in range(count - count % run, count):
        size, poison = larger(magnitude(array[j]), size), poison + real(array[j] * filled(array, 0))
    return size + poison


@stage
def _load(
    matrix: Any,
    p: int,
    order: Any,
    start: int,
    stop: int,
    largest: Any,
    a: Any,
    starts: Any,
    block: int,
    jump: int,
) -> Any:
    """Store rows of the Hermitian part, scaled to `TOP`, and return the largest asymmetry.

    Each `block` of columns starts `jump` after the last. A negative index in `order` is padding.
    """
    scale, skew = 1 / power_of_two(largest), filled(largest, 0)
    sound = lanes_set(largest == largest)
    strip = max(1, min(STRIP, block))
    for top in range(start, stop, strip):
        bottom = min(top + strip, stop)
        for j in range((top + block) & -block):
            target = a + ((j & -block) * (jump // block) + (j & block - 1))
            other, worst = order[j], filled(largest, 0)
            for i in range(top, bottom):
                own, x = order[i], filled(a, 0)
                if sound and min(own, other) >= 0:
                    x, y = matrix[own * p + other] * scale, conj(matrix[other * p + own]) * scale
                    x, worst = (x + y) * (TOP / 2), larger(magnitude(x - y), worst)
                target[starts[i]] = x
            skew = larger(worst, skew)
    return skew * power_of_two(largest)
