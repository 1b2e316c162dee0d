"""Divide and conquer, for one real tridiagonal matrix or, if `singular`, one upper bidiagonal.

The matrix is torn into blocks, and each merge of two solves a secular equation (Cuppen, 1981; Gu
and Eisenstat, 1995). Ties and decay only make it quicker. Values need just the vectors' first and
last entries, so they do not depend on whether the vectors are kept.

A bidiagonal block lacks its last row, which the merge restores; so that of the whole must be zero.
Other kernels call this one, through `conquering`.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from rmtjax.linalg.cpu.kernels import ql, secular
from rmtjax.linalg.cpu.kernels.conquering import (
    BANDS,
    BASES,
    BLOCK,
    ORDER,
    ROOM,
    SIZE,
    TEAM,
    VECTORS,
)
from rmtjax.linalg.cpu.kernels.deflation import KEPT, MIXED, TURNS, UNMIXED, Merge, Slots, deflate
from rmtjax.linalg.cpu.kernels.multiplication import multiply
from rmtjax.linalg.cpu.kernels.ordering import argsort, rank
from rmtjax.linalg.cpu.kernels.rotations import Log, most_rows, rotate
from rmtjax.linalg.cpu.kernels.team import TASK, claim
from rmtjax.linalg.cpu.machine import PANEL_REGISTERS, register_lanes
from rmtjax.linalg.cpu.simd.arithmetic import larger, magnitude, power_of_two, sqrt
from rmtjax.linalg.cpu.simd.packs import Pack
from rmtjax.linalg.cpu.simd.pointers import (
    address_of,
    at,
    column,
    filled,
    numbers,
    panels,
    runs,
    scalars,
    size_of,
    width,
)
from rmtjax.linalg.cpu.simd.system import carve, carve_bytes, inlined, local_words, stage, words

LEAF = 16  # the most rows of a block that the QL iteration solves, one block in each lane
DEPTH = 64  # of a product's terms, taken at once
TOP = 2.0**20  # the matrix is scaled to this, to leave single precision room below


class Work(NamedTuple):
    """What the threads share. Vectors are cut into panels: panel q of slot j is at q p + j."""

    p: int
    d: Any
    e: Any
    grade: Any  # followed by the caller's precision, and the unit of the scaled matrix
    held: Slots
    reals: Any  # the merges' arrays, each `length` long
    integers: int
    length: int
    bases: Any  # the right vectors, and for a bidiagonal then the left, each `area` long
    packed: Any  # the same, in the order of a merge's sources
    area: int
    sides: int


def entry(dtype: str, singular: bool) -> Callable[[int], int]:
    lanes = register_lanes(dtype)
    span = PANEL_REGISTERS * lanes
    Number, Panel = Pack(dtype, 1), Pack(dtype, span)
    difference = secular.squared_difference if singular else secular.plain_difference
    leaf = 1 if singular else LEAF

    def solve(address: int) -> int:
        call, cursor = words(address), words(local_words(1))
        p, team, levels = call[SIZE], words(call[TEAM]), 0
        while p > leaf << levels:
            levels += 1
        cursor[0], sides = call[BLOCK], call[VECTORS] * (1 + singular)
        length, area = (p + (lanes << levels) + 2 * lanes) & -lanes, (p + span - 1) // span * p
        d, slots = at(Number, call[BANDS], 0), carve(cursor, Number, 3 * p + lanes)
        held = Slots(slots, slots + p, slots + 2 * p)
        reals, integers = carve(cursor, Number, 10 * length), carve_bytes(cursor, 8 * 7 * length)
        bases = carve(cursor, Panel, 2 * sides * area)
        packed, e, grade = bases + sides * area, d + p, d + 2 * p
        work = Work(p, d, e, grade, held, reals, integers, length, bases, packed, area, sides)
        call[ORDER], call[BASES] = integers, address_of(bases)
        if not call[BLOCK]:
            call[BLOCK] = cursor[0] + 64
            call[ROOM] = size_of(bases) * (2 * p + 3 + 3 * LEAF + 2 * most_rows(LEAF))
            return 0
        room = at(Panel, call[ROOM], 0)

        while claim(team, 1):
            _tear(work, levels, singular)
        while claim(team, sides * area // p):
            task = team[TASK]
            for j in range(p):
                bases[task * p + j] = 0
        while claim(team, ((1 << levels) + lanes - 1) // lanes):
            task = team[TASK]
            if singular:
                _start_null(work, levels, task * lanes)
            else:
                _solve_leaves(work, levels, task * lanes, runs(room))
        for level in range(levels - 1, -1, -1):
            count, parts = 1 << level, max(1, ((p - 1 >> level) + span) // span)
            while claim(team, count):
                task = team[TASK]
                _couple(work, _merge(work, level, task), singular)
            while claim(team, count * parts):
                task = team[TASK]
                merge, start = _merge(work, level, task // parts), task % parts * span
                for j in range(start, min(start + span, merge.counts[KEPT]), lanes):
                    secular.find_roots(difference, merge.equation, merge.counts[KEPT], j)
                for q in range(
                    merge.low // span + task % parts, (merge.high - 1) // span + 1, parts
                ):
                    _pack(work, merge, q)
            is_last = level == 0 and not sides  # then nothing more is wanted of the vectors
            while claim(team, 0 if is_last else count * parts):
                task = team[TASK]
                merge, start = _merge(work, level, task // parts), task % parts * span
                for j in range(start, min(start + span, merge.counts[KEPT]), lanes):
                    secular.fit_weights(difference, merge.equation, merge.counts[KEPT], j)
            while claim(team, count * parts):
                task = team[TASK]
                merge, start = _merge(work, level, task // parts), task % parts * span
                _new_vectors(difference, singular, work, merge, start, is_last, room)
        while claim(team, 1):
            argsort(slots, p - singular, reals, words(integers))  # without the last null vector
            for i in range(p - singular):
                d[i] = slots[words(integers)[i]] * (1 / TOP) * work.grade[2]
        return 0

    return solve


@stage
def _merge(work: Work, level: int, index: int) -> Merge:
    p, n, lanes = work.p, work.length, width(runs(work.d))
    low, high = p * index >> level, p * (index + 1) >> level
    middle = p * (2 * index + 1) >> level + 1
    base = (low + index * 2 * lanes) & -lanes
    x, i = work.reals + base, work.integers + 8 * base
    equation = secular.Equation(x, x + n, x + 2 * n, x + 3 * n, x + 4 * n, x + 5 * n)
    return Merge(
        low,
        middle,
        high,
        equation,
        x + 6 * n,
        x + 7 * n,
        x + (8 * n + base),
        words(work.integers + 8 * (6 * n + 4 * index)),
        words(i + 8 * (4 * n + base)),
        words(i),
        words(i + 8 * n),
        words(i + 16 * n),
        words(i + 24 * n),
    )


@stage
def _tear(work: Work, levels: int, singular: bool) -> None:
    """Scale the matrix. A tridiagonal one loses a term of rank one at each tear.

    That term's larger part falls on the larger diagonal entry, so a small one keeps its digits.
    It is the square of a vector whose two entries are left in `d` and `e`, above the tear.
    """
    p, size = work.p, filled(work.d, 0)
    for i in range(p):
        size = larger(larger(magnitude(work.d[i]), magnitude(work.e[i])), size)
    work.grade[2] = unit = power_of_two(size)
    scale, values = 1 / unit, scalars(work.held.values)
    for i in range(p):
        work.held.values[i] = work.d[i] = work.d[i] * scale * TOP
        work.e[i] = work.e[i] * scale * TOP
    d, e = scalars(work.d), scalars(work.e)
    for tear in range(1, 0 if singular else 1 << levels):
        i = (p * tear >> levels) - 1
        coupling, upper, lower = abs(e[i]) * 1.0, abs(d[i]) * 1.0, abs(d[i + 1]) * 1.0
        share = 1.0
        if lower > max(upper, coupling) and coupling > 0:
            share = max((upper / lower) ** 0.5, coupling / lower)
        values[i] -= coupling * share
        values[i + 1] -= coupling / share
        d[i], e[i] = (coupling * share) ** 0.5, math.copysign((coupling / share) ** 0.5, e[i])


@inlined
def _couple(work: Work, merge: Merge, singular: bool) -> None:
    merge.counts[KEPT] = merge.counts[TURNS] = -1
    if merge.low < merge.middle < merge.high:
        upper, lower = scalars(work.d)[merge.middle - 1], scalars(work.e)[merge.middle - 1]
        grade, eps = scalars(work.grade)[0], scalars(work.grade)[1]
        deflate(merge, work.held, upper * 1.0, lower * 1.0, 2.0 * eps, grade * TOP, singular)


@inlined
def _entry(work: Work, side: int, slot: int, i: int) -> Any:
    span = width(work.bases)
    return numbers(work.bases + (side * work.area + i // span * work.p + slot)) + i % span


@stage
def _start_null(work: Work, levels: int, start: int) -> None:
    """Blocks of one row, which they lack."""
    stop = min(start + width(runs(work.d)), 1 << levels)
    for i in range(work.p * start >> levels, work.p * stop >> levels):
        work.held.values[i], work.held.firsts[i], work.held.lasts[i] = 0, 1, 1
        for side in range(work.sides):
            _entry(work, side, i, i)[0] = 1


@stage
def _solve_leaves(work: Work, levels: int, start: int, room: Any) -> None:
    """A register of blocks, from `start` on. One that is a row short gets a last, largest value."""
    p, lanes, held = work.p, width(room), work.held
    n, count, one = (p - 1 >> levels) + 1, min(lanes, (1 << levels) - start), work.d
    d, e, ranks, z = room, room + LEAF, room + 2 * LEAF, panels(room + 6 * LEAF)
    entries = room + 10 * LEAF
    log = Log(entries, words(address_of(entries + 3 * most_rows(LEAF))), 3, 0)
    for i in range(2 * LEAF):
        d[i] = 0
    for lane in range(count):
        low, high = p * (start + lane) >> levels, p * (start + lane + 1) >> levels
        size = filled(one, 0)
        for i in range(high - low):
            column(d, one, lane)[i] = value = held.values[low + i]
            column(e, one, lane)[i] = off = (
                work.e[low + i] if low + i + 1 < high else filled(one, 0)
            )
            size = larger(magnitude(value) + 2 * magnitude(off), size)
        if high - low < n:
            column(d, one, lane)[n - 1] = 2 * size
    found = ql.diagonalize(d, e, n, filled(d, work.grade[0]), room + 3 * LEAF, log)
    rank(found, n, ranks)
    for first in range(0, n, PANEL_REGISTERS):
        rotate(log, 0, ranks, ranks, n, first, z)
        for lane in range(count):
            low, high = p * (start + lane) >> levels, p * (start + lane + 1) >> levels
            for j in range(first, min(first + PANEL_REGISTERS, high - low)):
                vector = column(z, one, (j - first) * lanes + lane)
                held.firsts[low + j], held.lasts[low + j] = vector[0], vector[high - low - 1]
                for i in range((high - low) * work.sides):
                    _entry(work, 0, low + j, low + i)[0] = vector[i]
    for lane in range(count):
        low, high = p * (start + lane) >> levels, p * (start + lane + 1) >> levels
        for i in range(high - low):
            place = min(int(scalars(ranks + i)[lane]), high - low - 1)
            held.values[low + place] = column(found, one, lane)[i]


@stage
def _pack(work: Work, merge: Merge, q: int) -> None:
    """In one panel of entries: rotate, gather the sources, and move the deflated vectors."""
    n, k = merge.high - merge.low, merge.counts[KEPT]
    for side in range(work.sides if k >= 0 else 0):
        start = side * work.area + q * work.p
        basis, packed = work.bases + start, work.packed + (start + merge.low)
        for turn in range(side, merge.counts[TURNS]):  # the null vectors turn on the right only
            i, j = merge.pairs[2 * turn], merge.pairs[2 * turn + 1]
            c, s = merge.turns[2 * turn], merge.turns[2 * turn + 1]
            basis[i], basis[j] = c * basis[i] - s * basis[j], s * basis[i] + c * basis[j]
        for place in range(n):
            packed[place] = basis[merge.sources[place]]
        for place in range(k, n):
            basis[merge.low + place] = packed[place]


@stage
def _new_vectors(
    difference: Any,
    singular: bool,
    work: Work,
    merge: Merge,
    start: int,
    values_only: bool,
    room: Any,
) -> None:
    """The values and vectors of a panel of roots, from `start` on."""
    equation, held, k, span = merge.equation, work.held, merge.counts[KEPT], width(room)
    run, rows, summary = runs(room), min(span, k - start), room + 2 * work.p
    for part in range((rows + width(run) - 1) // width(run)):
        origin, offset = runs(equation.origins + start)[part], runs(equation.offsets + start)[part]
        right, left = column(room, run, part), column(room + work.p, run, part)
        norm2 = first = last = filled(run, 0)
        for i in range(0 if values_only else k):
            right[merge.places[i]] = x = secular.component(difference, equation, i, origin, offset)
            norm2 += x * x
            first, last = first + x * merge.firsts[i], last + x * merge.lasts[i]
        scale, found = 1 / sqrt(norm2), column(summary, run, part)
        found[0] = sqrt(origin * origin + offset) if singular else origin + offset
        found[1], found[2] = first * scale, last * scale
        if work.sides == 2:
            left[merge.places[0]], norm2 = -offset, offset * offset
            for i in range(1, k):
                left[merge.places[i]] = x = right[merge.places[i]] * equation.poles[i]
                norm2 += x * x
            for i in range(k):
                left[i] *= 1 / sqrt(norm2)
        for i in range(k if work.sides else 0):
            right[i] *= scale
    for j in range(rows):
        slot, root = merge.low + start + j, column(summary, work.d, j)
        held.values[slot], held.firsts[slot], held.lasts[slot] = root[0], root[1], root[2]
    for side in range(work.sides if rows > 0 else 0):
        for q in range(merge.low // span, (merge.high - 1) // span + 1):
            begin = 0 if q * span < merge.middle else merge.counts[MIXED]
            end = k if (q + 1) * span > merge.middle else merge.counts[UNMIXED]
            place = side * work.area + q * work.p + merge.low
            for t in range(begin, max(end, begin + 1), DEPTH):
                weights, old = numbers(room + (side * work.p + t)), work.packed + (place + t)
                depth, new = min(DEPTH, end - t), work.bases + (place + start)
                multiply(
                    weights, span, True, old, depth, new, rows, t > begin, address_of(old + DEPTH)
                )
