"""The second stage for a large matrix: from a band b wide to tridiagonal form (Lang, 1993).

Sweep s clears row s with a reflector on the b rows above it. That makes a bulge, whose last row the
next reflector clears, and so on to the top. Each row of the band is two panels: its entries in the
block before the diagonal one, and in that. Column j is in lane j mod b, so when the blocks move up
by a row for the next sweep, only one lane changes.
"""

from typing import Any, NamedTuple

from rmtjax.linalg.cpu.kernels.reduction import TOP, reflector
from rmtjax.linalg.cpu.kernels.team import TASK, claim, wait
from rmtjax.linalg.cpu.simd.arithmetic import abs2, conj, folded, real, where
from rmtjax.linalg.cpu.simd.pointers import (
    address_of,
    column,
    filled,
    numbers,
    panels,
    positions,
    prefetch,
    tiles,
    width,
)
from rmtjax.linalg.cpu.simd.system import carve, carve_bytes, fetch_add, inlined, stage, words

SWEEPS = 8  # in a task. They follow one another closely, through blocks that are in the cache.
FINISHED = 2**40
AHEAD = 4  # groups of reflectors that are fetched before their turn


class Band(NamedTuple):
    n: int  # a multiple of b
    rows: Any  # with b rows of zeros before the first
    progress: Any  # each task's, a cache line apart
    kept: bool  # are the reflectors?
    vectors: Any  # each with three zeros before and after it
    factors: Any  # for each, tau and its products with the three before


@inlined
def new_band(cursor: Any, Panel: Any, n: int, kept: bool) -> Band:
    b = width(Panel)
    rows, count = carve(cursor, Panel, 2 * (n + b)) + 2 * b, kept * _index(n, b, n, n // b)
    progress = words(carve_bytes(cursor, 64 * (n // SWEEPS + 1)))
    vectors = carve(cursor, numbers(rows), count * (b + 3) + 2 * b) + 3
    return Band(n, rows, progress, kept, vectors, carve(cursor, vectors, 4 * count))


@inlined
def _index(n: int, b: int, sweep: int, block: int) -> int:
    """Reflectors are stored in the order in which `reflect_back` uses them."""
    return block * n - b * block * (block + 1) // 2 + sweep


@stage
def chase(team: Any, band: Band, p: int, d: Any, e: Any, room: Any) -> None:
    """Write the diagonals of the last p rows, scaled to 1. Those before them must be zero."""
    n, b, rows = band.n, width(room), band.rows
    taus = numbers(room + (SWEEPS + 2))
    while claim(team, 1):
        for i in range(-2 * b, 0):
            rows[i] = 0
        for task in range(n // SWEEPS + 1):
            band.progress[8 * task] = 0 if task else FINISHED
        for i in range(-3, 0):
            band.vectors[i] = 0
        e[p - 1] = 0
    while claim(team, n // SWEEPS):
        task = team[TASK]
        first = n - 1 - task * SWEEPS
        for step in range(first // b + SWEEPS):
            if not wait(team, band.progress, 8 * task, step + SWEEPS + 1):
                break
            for j in range(min(step + 1, SWEEPS)):
                s, block, u = first - j, step - j, room + j
                if block == 0:
                    diagonal, row = _leaving(rows, s)
                    beta, taus[j] = _clear(row, s - 1, u)
                    if s >= n - p:
                        d[s - n + p] = real(diagonal) * (1 / TOP)
                    if s > n - p:
                        e[s - n + p - 1] = beta * (1 / TOP)
                if s >= block * b:
                    if band.kept:
                        _keep(band, s, block, u[0], taus[j], room + SWEEPS)
                    taus[j] = _reflect(rows, s - block * b, u, taus[j], room + SWEEPS)
            fetch_add(band.progress, 8 * (task + 1), 1)
        fetch_add(band.progress, 8 * (task + 1), FINISHED)
    while claim(team, band.kept * n // b):
        block = team[TASK]
        for index in range(_index(n, b, block * b, block), _index(n, b, n, block)):
            own = panels(band.vectors + index * (b + 3))[0]
            for back in range(1, index % 4 + 1):
                other = panels(band.vectors + ((index - back) * (b + 3) + back))[0]
                band.factors[4 * index + back] = folded(conj(own) * other, taus[0])


@inlined
def _leaving(rows: Any, i: int) -> tuple[Any, Any]:
    """The diagonal entry of a block's last row, and the b entries before it."""
    lane, one = i & width(rows) - 1, numbers(rows + 2 * i)
    row = where(positions(rows, one) == lane, one[lane], rows[2 * i + 1])
    return one[width(rows) + lane], row


@inlined
def _clear(row: Any, last: int, u: Any) -> tuple[Any, Any]:
    """Write the reflector that leaves only the row's entry in column `last`."""
    lane, one = last & width(u) - 1, numbers(u)
    u[0] = conj(row)
    beta, tau = reflector(folded(abs2(row), one[0]), one[lane], True)
    u[0] = conj(row) - where(positions(u, one) == lane, beta, filled(u, 0))
    return beta, tau


@inlined
def _keep(band: Band, sweep: int, block: int, u: Any, tau: Any, room: Any) -> None:
    b = width(room)
    index, room[0], room[1] = _index(band.n, b, sweep, block), u, u
    vector, band.factors[4 * index] = band.vectors + index * (b + 3), tau
    panels(vector)[0] = panels(numbers(room) + (sweep & b - 1))[0]
    vector[b] = vector[b + 1] = vector[b + 2] = 0


@stage
def _reflect(rows: Any, high: int, u: Any, tau: Any, room: Any) -> Any:
    """Apply a reflector to the b rows before `high`. The next replaces `u`; return its tau."""
    b = width(rows)
    low, lane, weights, shares = high - b, high & b - 1, numbers(room), numbers(room + 1)
    diagonal, entering = _leaving(rows, low)
    moved, top = column(rows, weights, lane), numbers(rows + (2 * low + 1))
    for i in range(low + 1, high):
        moved[2 * i + 1] = x = moved[2 * i]
        moved[2 * i], top[i & b - 1] = 0, conj(x)
    rows[2 * low], top[lane], room[0] = entering, diagonal, u[0]

    beside = within = filled(rows, 0)
    for i in range(high - 1, low - 1, -1):
        weight = conj(weights[i & b - 1])
        beside, within = beside + weight * rows[2 * i], within + weight * rows[2 * i + 1]
    beside *= conj(tau)
    following = _clear(rows[2 * high - 2] - weights[high - 1 & b - 1] * beside, high - 1, u)[1]
    half = 0.5 * real(conj(tau) * (tau * folded(real(within * room[0]), tau)))
    room[1] = tau * conj(within) - half * room[0]
    adjoint_u, adjoint_w = conj(room[0]), conj(room[1])
    for i in range(low, high):
        rows[2 * i + 1] = (
            rows[2 * i + 1] - weights[i & b - 1] * adjoint_w - shares[i & b - 1] * adjoint_u
        )
    next_u = u[0]
    scaled = following * conj(next_u)
    for i in range(low, high):
        row = rows[2 * i] - weights[i & b - 1] * beside
        rows[2 * i] = row - folded(row * next_u, tau) * scaled
    return following


@stage
def reflect_back(band: Band, panel: Any) -> None:
    """From a panel of the tridiagonal's eigenvectors to the band's. It has b rows of zeros before.

    Four sweeps' reflectors are applied at once, to a window that slides down the panel.
    """
    n, b = band.n, width(panel)
    for part in range(b // width(tiles(panel))):
        for block in range(n // b):
            for sweep in range(block * b, n, 4):
                index, z = _index(n, b, sweep, block), column(panel, tiles(panel), part)
                z, f = z + (sweep - (block + 1) * b), band.factors + 4 * index
                u0 = band.vectors + index * (b + 3)
                u1, u2, u3 = u0 + (b + 2), u0 + 2 * (b + 2), u0 + 3 * (b + 2)
                c0 = c1 = c2 = c3 = filled(z, 0)
                for i in range(b + 3):
                    prefetch(address_of(u0 + 4 * (i + AHEAD * (b + 3))))
                    x = z[i]
                    c0, c1 = c0 + conj(u0[i]) * x, c1 + conj(u1[i]) * x
                    c2, c3 = c2 + conj(u2[i]) * x, c3 + conj(u3[i]) * x
                c0 = f[0] * c0
                c1 = f[4] * (c1 - f[5] * c0)
                c2 = f[8] * (c2 - f[10] * c0 - f[9] * c1)
                c3 = f[12] * (c3 - f[15] * c0 - f[14] * c1 - f[13] * c2)
                for i in range(b + 3):
                    z[i] = z[i] - u0[i] * c0 - u1[i] * c1 - u2[i] * c2 - u3[i] * c3
