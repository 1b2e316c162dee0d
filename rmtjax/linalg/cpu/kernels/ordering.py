"""Sorting with no branches, in O(n^2) steps that fill the lanes."""

from typing import Any

from rmtjax.linalg.cpu.simd.arithmetic import larger, smaller, where
from rmtjax.linalg.cpu.simd.pointers import filled, positions, runs, scalars, width
from rmtjax.linalg.cpu.simd.system import inlined, stage


@inlined
def sort(keys: Any, n: int, result: Any) -> None:
    """Ascending, in each lane. `result` may be `keys`."""
    for i in range(n):
        x = keys[i]
        for j in range(i):
            result[j], x = smaller(result[j], x), larger(x, result[j])
        result[i] = x


@stage
def rank(keys: Any, n: int, ranks: Any) -> None:
    """Each cell's place in a stable ascending order. Both arrays are padded to whole runs."""
    run, one = width(runs(keys)) // width(keys), filled(runs(keys), 1)
    for start in range(0, n, run):
        own, count = runs(keys + start)[0], filled(one, 0)
        for i in range(start):
            count += where(keys[i] <= own, one, 0)
        for i in range(start, n):
            count += where(keys[i] < own, one, 0)
        for i in range(start, min(start + run - 1, n)):
            count += where((keys[i] == own) & (positions(one, keys) > i - start), one, 0)
        runs(ranks + start)[0] = count


@inlined
def argsort(keys: Any, n: int, ranks: Any, order: Any) -> None:
    """For single numbers; `ranks` is room. Even NaN leaves indices that are safe to follow."""
    rank(keys, n, ranks)
    for i in range(n):
        order[i] = i
    for i in range(n):
        order[int(scalars(ranks)[i])] = i
