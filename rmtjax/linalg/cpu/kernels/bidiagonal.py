"""Householder's reduction of matrices to real upper bidiagonal form, and the way back.

Cells and runs are as in `reduction`. The matrix in hand is wide, n x m: the caller's or its
adjoint, with both axes reversed. So it is cleared from the last row up, in LAPACK's order.
"""

import math
from typing import Any, NamedTuple

from rmtjax.linalg.cpu.kernels.reduction import TOP, reflector
from rmtjax.linalg.cpu.kernels.reflection import find_overlaps, reflect_back
from rmtjax.linalg.cpu.simd.arithmetic import (
    abs2,
    conj,
    folded,
    larger,
    leading,
    magnitude,
    power_of_two,
    real,
    where,
)
from rmtjax.linalg.cpu.simd.pointers import column, filled, runs, width
from rmtjax.linalg.cpu.simd.system import carve, carve_bytes, inlined, stage, words


class Side(NamedTuple):
    """Reflectors 1 to `stop` - 1, of which number k has k + `extra` entries."""

    rows: Any
    pitch: int
    starts: Any
    stop: int
    extra: int
    taus: Any
    overlaps: Any


class Reduction(NamedTuple):
    short: Side  # reflector k clears the column above row k
    long: Side  # row k + 1 holds the matrix's row k, and then the reflector that clears it
    pending: Any  # g of the update A - v g that waits for the next pass, then rows for its terms


@inlined
def new_reduction(cursor: Any, Cell: Any, n: int, m: int, bands: int) -> Reduction:
    short, long = _new_side(cursor, Cell, n, n, 0), _new_side(cursor, Cell, n, n + 1, m - n)
    return Reduction(short, long, carve(cursor, Cell, (1 + bands) * long.pitch))


@inlined
def _new_side(cursor: Any, Cell: Any, n: int, count: int, extra: int) -> Side:
    taus, starts = carve(cursor, Cell, 2 * count), words(carve_bytes(cursor, 8 * count))
    pitch = (n + extra + _run(taus)) & -_run(taus)
    return Side(
        carve(cursor, Cell, (n + 1) * pitch), pitch, starts, count, extra, taus, taus + count
    )


@inlined
def _run(cells: Any) -> int:
    return width(runs(cells)) // width(cells)


@stage
def load(source: Any, rows: int, columns: int, r: Reduction) -> Any:
    """Copy the matrices, scaled to about `TOP`, and return the unit: NaN for a bad member."""
    a, pitch, n, m = r.long.rows, r.long.pitch, min(rows, columns), max(rows, columns)
    for side in r.short, r.long:
        for k in range(side.stop):
            side.starts[k] = k * side.pitch
        for j in range((n + 1) * side.pitch // _run(a)):
            runs(side.rows)[j] = 0
    for j in range(pitch // _run(a)):
        runs(r.pending)[j] = 0
    corner, size = a + (n * pitch + m - 1), real(filled(a, 0))
    for i in range(rows):
        given, largest = source + i * columns, filled(size, 0)
        for j in range(columns):
            x = given[j]
            largest = larger(magnitude(x), largest)
            if rows < columns:
                corner[-i * pitch - j] = x
            else:
                corner[-j * pitch - i] = conj(x)
        size = larger(largest, size)
    unit, poison = power_of_two(size), real(filled(runs(a), 0))
    scale = 1 / unit
    for j in range((n + 1) * pitch // _run(a)):
        x = runs(a)[j] * scale * TOP
        flaw = real(x * filled(a, 0))  # NaN, unless both parts are finite
        runs(a)[j], poison = where(flaw == 0, x, 0), poison + flaw
    return where(folded(poison, unit) == 0, unit, math.nan)


@stage
def clear_row(r: Reduction, k: int) -> Any:
    """Make the reflector that leaves only row k's diagonal entry, and return that, scaled to 1."""
    row, length = r.long.rows + (k + 1) * r.long.pitch, k + 1 + r.long.extra
    v, run = r.short.rows[(k + 1) * r.short.pitch + k], _run(row)
    squares = real(filled(runs(row), 0))
    for j in range((length + run - 1) // run):
        x = leading(conj(runs(row)[j] - v * runs(r.pending)[j]), v, length - j * run)
        runs(row)[j], squares = x, squares + abs2(x)
    beta, r.long.taus[k + 1] = reflector(folded(squares, v), row[length - 1], True)
    row[length - 1] -= beta
    return beta * (1 / TOP)


@stage
def update(r: Reduction, k: int, band: int, bands: int) -> None:
    """Apply the last two reflectors to a band of the rows above k, two rows at a time.

    That gives the column to be cleared next, and this band's term of its product with the matrix.
    """
    a, pitch, last, pairs = r.long.rows, r.long.pitch, k + r.long.extra, (k + 1) // 2
    u, tau, count = a + (k + 1) * pitch, r.long.taus[k + 1], last // _run(a) + 1
    v, cleared = r.short.rows + (k + 1) * r.short.pitch, r.short.rows + k * r.short.pitch
    us, gs, ys = runs(u), runs(r.pending), runs(r.pending + (1 + band) * pitch)
    for j in range(count):
        ys[j] = 0
    for pair in range(pairs * band // bands, pairs * (band + 1) // bands):
        i = 2 * pair
        upper, lower, v0, v1 = a + (i + 1) * pitch, a + (i + 2) * pitch, v[i], v[i + 1]
        if i + 1 == k:
            lower, v1 = a, filled(v, 0)  # the row of zeros
        sum0 = sum1 = filled(us, 0)
        for j in range(count):
            x0, x1, uj = runs(upper)[j] - v0 * gs[j], runs(lower)[j] - v1 * gs[j], us[j]
            runs(upper)[j], runs(lower)[j] = x0, x1
            sum0, sum1 = sum0 + x0 * uj, sum1 + x1 * uj
        h0, h1 = tau * folded(sum0, tau), tau * folded(sum1, tau)
        c0, c1 = upper[last] - h0 * conj(u[last]), lower[last] - h1 * conj(u[last])
        cleared[i], cleared[i + 1] = c0, c1
        for j in range(count):
            x0, x1 = runs(upper)[j] - h0 * conj(us[j]), runs(lower)[j] - h1 * conj(us[j])
            runs(upper)[j], runs(lower)[j] = x0, x1
            ys[j] = ys[j] + conj(c0) * x0 + conj(c1) * x1


@stage
def clear_column(r: Reduction, k: int, bands: int) -> Any:
    """After `update`, the same as `clear_row` for the entry above row k's diagonal."""
    v, pitch, length = r.short.rows + k * r.short.pitch, r.long.pitch, k + r.long.extra
    run, squares = _run(v), real(filled(runs(v), 0))
    for j in range((k + run - 1) // run):
        squares += abs2(runs(v)[j])
    beta, tau = reflector(folded(squares, v[0]), v[k - 1], True)
    v[k - 1], r.short.taus[k] = v[k - 1] - beta, tau
    for j in range((length + run - 1) // run):
        total = -beta * runs(r.long.rows + k * pitch)[j]
        for band in range(bands):
            total += runs(r.pending + (1 + band) * pitch)[j]
        runs(r.pending)[j] = leading(conj(tau) * total, tau, length - j * run)
    return beta * (1 / TOP)


@inlined
def prepare_way_back(r: Reduction) -> None:
    for side in r.short, r.long:
        find_overlaps(side.rows, side.starts, side.stop, side.extra, side.overlaps)


@stage
def store_vectors(
    r: Reduction,
    long: bool,
    z: Any,
    first: int,
    poison: Any,
    result: Any,
    count: int,
    adjoint: bool,
) -> None:
    """Turn a panel of one side's vectors, from `first` on, into U or, if `adjoint`, V*.

    The bidiagonal's are in the rows of `z` from `extra` on, and there is room for one more row.
    `result` points to the entries of `count` members.
    """
    side, n, lanes = r.long if long else r.short, r.short.stop, width(poison)
    length, columns = n + side.extra, min(width(z) // lanes, n - first)
    for i in range(side.extra):
        z[i] = 0
    z[length] = 0
    reflect_back(side.rows, side.starts, side.stop, side.extra, side.taus, side.overlaps, z)
    for i in range(length):
        z[i] = (conj(z[i]) if adjoint else z[i]) + poison
    down, along = (1, length) if adjoint else (n, 1)
    for lane in range(count):
        for top in range(0, length, 64):  # so that either order fills whole cache lines
            for j in range(columns):
                vector = column(z, result, j * lanes + lane)
                target = result + (lane * n * length + (first + j) * along)
                for i in range(top, min(top + 64, length)):
                    target[i * down] = vector[length - 1 - i]
