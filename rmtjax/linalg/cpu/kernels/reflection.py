"""From a panel of the tridiagonal's eigenvectors to those of the matrix that `reduction` took."""

from typing import Any

from rmtjax.linalg.cpu.simd.arithmetic import conj, folded
from rmtjax.linalg.cpu.simd.pointers import (
    column,
    filled,
    halves,
    numbers,
    panels,
    runs,
    width,
)
from rmtjax.linalg.cpu.simd.system import inlined, stage


@inlined
def find_overlaps(a: Any, starts: Any, p: int, extra: int, overlaps: Any) -> None:
    """The product of each reflector with the one before it, and zeros where they end."""
    for k in range(p):
        a[starts[k] + k + extra] = 0
    run = width(runs(a)) // width(a)
    for k in range(p - 1, 0, -2):
        u, before, total = runs(a + starts[k]), runs(a + starts[k - 1]), filled(runs(a), 0)
        for j in range((k + extra - 1 + run - 1) // run):
            total += conj(u[j]) * before[j]
        overlaps[k] = folded(total, a[0])


@stage
def reflect_back(
    a: Any, starts: Any, p: int, extra: int, taus: Any, overlaps: Any, panel: Any
) -> None:
    """Apply two reflectors a pass, and meanwhile take the products with the next two.

    Reflector k, from 1 to p - 1, has k + `extra` entries. Half a panel leaves room for both jobs
    in the registers.
    """
    for half in range(2):
        z, k = column(panel, halves(panel), half), 2 - (p + 1) % 2
        u, v = a + starts[min(k, p) - 1], a + starts[min(k, p - 1)]
        by_u = by_v = filled(z, 0)
        for i in range(k + extra if k < p else 0):
            by_u, by_v = by_u + conj(u[i]) * z[i], by_v + conj(v[i]) * z[i]
        while k < p:
            first = (taus[k - 1] if k > 1 else filled(taus, 0)) * by_u
            second = taus[k] * (by_v - overlaps[k] * first)
            next_u, next_v = a + starts[min(k + 1, p - 1)], a + starts[min(k + 2, p - 1)]
            end, last = k + extra, min(k + 1, p - 1) + extra
            by_u = conj(next_u[end]) * z[end]
            by_v = conj(next_v[end]) * z[end] + conj(next_v[last]) * z[last]
            for i in range(end):
                z[i] = x = z[i] - u[i] * first - v[i] * second
                by_u, by_v = by_u + conj(next_u[i]) * x, by_v + conj(next_v[i]) * x
            u, v, k = next_u, next_v, k + 2


@stage
def store(z: Any, p: int, matrices: Any) -> None:
    """Write panels of p rows to the caller's matrices, in the order of their memory."""
    columns = width(z) // width(matrices)
    whole = p // columns
    for i in range(p):
        row = matrices + i * p
        for k in range(whole):
            panels(row)[k] = z[k * p + i]
        for j in range(p - whole * columns):
            row[whole * columns + j] = column(z + whole * p, matrices, j)[i]


@inlined
def store_row(panel: Any, poison: Any, columns: int, target: Any) -> None:
    """Write the first `columns` of one row of a panel, plus `poison`, into the caller's matrix."""
    if columns == width(panel):
        panels(target)[0] = panel[0] + poison
    else:
        for j in range(columns):
            target[j] = numbers(panel)[j] + poison
