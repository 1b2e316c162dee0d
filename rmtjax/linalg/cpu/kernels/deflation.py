"""The start of a merge in `divide`: its secular equation, less the vectors that stay as they are.

A vector is deflated if it has no weight in the coupling, or once a rotation with a neighbour of
nearly the same value has left it none. Vectors are known by their slots.
"""

import math
from typing import Any, NamedTuple

from rmtjax.linalg.cpu.kernels.ordering import argsort
from rmtjax.linalg.cpu.kernels.secular import Equation
from rmtjax.linalg.cpu.simd.pointers import scalars
from rmtjax.linalg.cpu.simd.system import inlined, stage

# Which halves of its entries a vector fills, as bits.
UPPER, BOTH, LOWER = 1, 3, 2
# A merge's counts: vectors kept, where those that fill both halves start and stop, and rotations.
KEPT, MIXED, UNMIXED, TURNS = range(4)


class Merge(NamedTuple):
    """Of the slots and entries from `low` to `middle` with those from there to `high`."""

    low: int
    middle: int
    high: int
    equation: Equation
    firsts: Any  # each pole's vector's first entry
    lasts: Any
    turns: Any  # a cosine and a sine for each rotation
    counts: Any
    pairs: Any  # two slots for each rotation
    slots: Any  # each pole's
    halves: Any
    places: Any  # each pole's, in `sources`
    sources: Any  # the slots kept, by the halves that they fill, and then the deflated


class Slots(NamedTuple):
    """Each vector's value, and its first and last entries within its own block."""

    values: Any
    firsts: Any
    lasts: Any


@stage
def deflate(
    merge: Merge, held: Slots, upper: float, lower: float, eps: float, floor: float, singular: bool
) -> None:
    """z is `upper` times the upper vectors' last entries, and `lower` times the others' first.

    Tolerances are `eps` times each value, or times `floor` if that is more. If `singular`, each
    half's last slot holds a null vector: one becomes the pole at zero, and one stays null.
    """
    low, middle, high, equation = merge.low, merge.middle, merge.high, merge.equation
    values, firsts, lasts = scalars(held.values), scalars(held.firsts), scalars(held.lasts)
    poles, z, n, order = scalars(equation.poles), scalars(equation.z), high - low, merge.sources
    argsort(held.values + low, n, equation.exact, order)
    strength = min(1.0, (upper * upper + lower * lower) / floor)  # a weak coupling deflates more
    merge.counts[TURNS], k, end = 0, 0, n
    if singular:
        # In the order of the poles, the lower null vector is the last to be deflated.
        k, strength = 1, 1.0
        _enter(merge, 0, high - 1, 0.0, lower * firsts[high - 1], 0.0, lasts[high - 1], LOWER)
        weight = upper * lasts[middle - 1]
        weight = math.copysign(max(abs(weight), eps * floor), weight)
        _enter(merge, n, middle - 1, 0.0, weight, firsts[middle - 1], 0.0, UPPER)
        _turn(merge, 0, n, n + 1)
    for rank in range(n):
        slot = low + order[rank]
        if singular and (slot == middle - 1 or slot == high - 1):
            continue
        value, above = values[slot], slot < middle
        weight = upper * lasts[slot] if above else lower * firsts[slot]
        size = max(abs(value), floor)
        idle = weight * weight * strength <= eps * eps * size * (size if singular else 1)
        value = max(value, eps * floor) if singular and not idle else value
        end -= idle
        first, last = (firsts[slot] * 1.0, 0.0) if above else (0.0, lasts[slot] * 1.0)
        _enter(
            merge, end if idle else k, slot, value, weight, first, last, UPPER if above else LOWER
        )
        if idle:
            continue
        before = z[k - 1] * 1.0
        span = (poles[k] * 1.0 - poles[k - 1]) * abs(before * weight)
        allowed = eps * (before * before + weight * weight)
        if k > singular and span <= allowed * min(size, max(abs(poles[k - 1]), floor)):
            end -= 1
            _turn(merge, k - 1, k, end)
        else:
            k += 1
    if singular:
        _move(merge, n + 1, k)
    _arrange(merge, held, k)


@inlined
def _enter(
    merge: Merge, i: int, slot: int, value: float, z: float, first: float, last: float, halves: int
) -> None:
    scalars(merge.equation.poles)[i], scalars(merge.equation.z)[i] = value, z
    scalars(merge.firsts)[i], scalars(merge.lasts)[i] = first, last
    merge.slots[i], merge.halves[i] = slot, halves


@inlined
def _move(merge: Merge, i: int, place: int) -> None:
    merge.equation.poles[place], merge.slots[place] = merge.equation.poles[i], merge.slots[i]
    merge.firsts[place], merge.lasts[place] = merge.firsts[i], merge.lasts[i]


@stage
def _turn(merge: Merge, i: int, j: int, place: int) -> None:
    """Rotate all weight to the second vector, which takes index i. The first goes to `place`."""
    poles, z, count = scalars(merge.equation.poles), scalars(merge.equation.z), merge.counts[TURNS]
    firsts, lasts, slots = scalars(merge.firsts), scalars(merge.lasts), merge.slots
    length = (1.0 * z[i] * z[i] + 1.0 * z[j] * z[j]) ** 0.5
    c, s = z[j] / length, z[i] / length
    merge.pairs[2 * count], merge.pairs[2 * count + 1] = slots[i], slots[j]
    scalars(merge.turns)[2 * count], scalars(merge.turns)[2 * count + 1] = c, s
    merge.counts[TURNS] = count + 1
    gap, halves = poles[j] - poles[i], merge.halves[i] | merge.halves[j]
    idle = (
        slots[i],
        poles[i] + s * s * gap,
        c * firsts[i] - s * firsts[j],
        c * lasts[i] - s * lasts[j],
    )
    first, last = s * firsts[i] + c * firsts[j], s * lasts[i] + c * lasts[j]
    _enter(merge, i, slots[j], poles[i] + c * c * gap, length, first, last, halves)
    _enter(merge, place, idle[0], idle[1], 0.0, idle[2], idle[3], halves)


@inlined
def _arrange(merge: Merge, held: Slots, k: int) -> None:
    """List the sources, and give the deflated vectors the slots after the first k."""
    n, z, weights = (
        merge.high - merge.low,
        scalars(merge.equation.z),
        scalars(merge.equation.weights),
    )
    upper, both, total = 0, 0, 0.0
    for i in range(k):
        upper, both = upper + (merge.halves[i] == UPPER), both + (merge.halves[i] == BOTH)
        weights[i] = z[i] * z[i]
        total += weights[i]
    weights[k] = total
    merge.counts[KEPT], merge.counts[MIXED], merge.counts[UNMIXED] = k, upper, upper + both
    upper, both, lower = 0, upper, upper + both
    for i in range(k):
        halves = merge.halves[i]
        merge.places[i] = place = upper if halves == UPPER else both if halves == BOTH else lower
        merge.sources[place] = merge.slots[i]
        upper, both = upper + (halves == UPPER), both + (halves == BOTH)
        lower += halves == LOWER
    for place in range(k, n):
        i, slot = n - 1 - (place - k), merge.low + place
        merge.sources[place], held.values[slot] = merge.slots[i], merge.equation.poles[i]
        held.firsts[slot], held.lasts[slot] = merge.firsts[i], merge.lasts[i]
