"""The first of two stages for a large matrix: to a band one panel wide, by matrix products.

The lower triangle lies in square tiles, a row of tiles after another. From the last up, each row
of tiles is cleared by a block reflector I - V T V*, and is left holding V. The band goes to
`chasing`: for each row, a panel in the tile before the diagonal, and one in the diagonal tile.
"""

from typing import Any, NamedTuple

from rmtjax.linalg.cpu.kernels.multiplication import adjoint_of, multiply
from rmtjax.linalg.cpu.kernels.reduction import reflector
from rmtjax.linalg.cpu.kernels.team import TASK, claim
from rmtjax.linalg.cpu.simd.arithmetic import conj, real, where
from rmtjax.linalg.cpu.simd.pointers import address_of, column, filled, numbers, positions, width
from rmtjax.linalg.cpu.simd.system import carve, inlined, stage


class Tiles(NamedTuple):
    side: int  # how many tiles lie along one
    a: Any
    factors: Any  # T, for each row of tiles
    left: Any  # V and W of the update A - V W* - W V*, their rows in turn
    right: Any  # for each column of tiles, -W* and then -V*


@inlined
def new_tiles(cursor: Any, Panel: Any, count: int) -> Tiles:
    n = count * width(Panel)
    a, factors = carve(cursor, Panel, n * (count + 1) // 2), carve(cursor, Panel, n)
    return Tiles(count, a, factors, carve(cursor, Panel, 2 * n), carve(cursor, Panel, 2 * n))


@inlined
def tile(tiles: Tiles, i: int, j: int) -> Any:
    return tiles.a + (i * (i + 1) // 2 + j) * width(tiles.a)


@inlined
def _product(left: Any, adjoint: bool, right: Any, result: Any, add: bool, ahead: Any) -> None:
    b = width(left)
    multiply(numbers(left), b, adjoint, right, b, result, b, add, address_of(ahead))


@stage
def reduce_to_band(team: Any, tiles: Tiles, band: Any, room: Any) -> None:
    """`room` is the thread's own, for two tiles."""
    b, left, right = width(room), tiles.left, tiles.right
    while claim(team, 1):
        _factorize(tiles, tiles.side - 1, band, room)
    for k in range(tiles.side - 1, 0, -1):
        v, t = tile(tiles, k, 0), tiles.factors + k * b
        while claim(team, k):  # X = A V T, and this row's term of V* X
            i = team[TASK]
            for j in range(k):
                own = tile(tiles, max(i, j), min(i, j))
                _product(
                    own, j > i, v + j * b, room, j > 0, tile(tiles, max(i, j + 1), min(i, j + 1))
                )
            x = right + 2 * i * b
            _product(room, False, t, x, False, x)
            _product(v + i * b, True, x, x + b, False, x)
        while claim(team, 1):  # -T* V* X / 2
            for r in range(b):
                total = filled(room, 0)
                for i in range(k):
                    total += right[(2 * i + 1) * b + r]
                room[r] = total * -0.5
            _product(t, True, room, tiles.factors, False, room)
        while claim(team, k):  # W = X - V T* V* X / 2
            i = team[TASK]
            x, both = right + 2 * i * b, left + 2 * i * b
            _product(v + i * b, False, tiles.factors, x, True, both)
            for r in range(b):
                both[2 * r], both[2 * r + 1] = v[i * b + r], x[r]
            adjoint_of(both + 1, 2, -1.0, x)
            adjoint_of(both, 2, -1.0, x + b)
        while claim(team, k):
            task = team[TASK]
            i = k - 1 - task
            for j in range(i + 1):
                own, both = tile(tiles, i, j), numbers(left + 2 * i * b)
                multiply(
                    both, 2 * b, False, right + 2 * j * b, 2 * b, own, b, True, address_of(own + b)
                )
            if task == 0:  # the next reflector, while others update the rest
                _factorize(tiles, i, band, room)


@stage
def _factorize(tiles: Tiles, k: int, band: Any, room: Any) -> None:
    """Householder's QL factorisation of the adjoint of row k of tiles, a column a pass."""
    b, v, one = width(room), tile(tiles, k, 0), numbers(room)
    for r in range(b):
        band[2 * (k * b + r)], band[2 * (k * b + r) + 1] = 0, tile(tiles, k, k)[r]
    if k == 0:
        return
    for j in range(k):
        adjoint_of(v + j * b, 1, 1.0, room)
        for r in range(b):
            v[j * b + r] = room[r]
    lanes, products, adjoint_t = positions(room, one), filled(room, 0), room + b
    for i in range(k * b):
        products += conj(column(v, one, b - 1)[i]) * v[i]
    for c in range(b - 1, -1, -1):
        pivot, x, following = (k - 1) * b + c, column(v, one, c), column(v, one, max(c - 1, 0))
        room[0] = products
        beta, tau = reflector(real(one[c]), x[pivot], True)
        room[0] = products = products - beta * v[pivot]
        x[pivot] -= beta
        total = where(lanes == c, filled(room, 1), 0)
        for j in range(c + 1, b):
            total -= one[j] * adjoint_t[j]
        adjoint_t[c] = total * conj(tau)
        shares, products = where(lanes < c, products * conj(tau), 0), filled(room, 0)
        for i in range(pivot):
            v[i] = row = v[i] - x[i] * shares
            products += conj(following[i]) * row
        # The pivot's row is finished: it joins the band, and keeps only its part of V.
        row = v[pivot] - x[pivot] * shares
        room[0], v[pivot] = where(lanes == c, beta, row), where(lanes < c, 0, row)
        for j in range(c + 1):
            numbers(band + 2 * (k * b + j))[c] = conj(one[j])
    adjoint_of(adjoint_t, 1, 1.0, tiles.factors + k * b)


@stage
def reflect_back(tiles: Tiles, z: Any, room: Any) -> None:
    """From a panel of the band's eigenvectors to the matrix's."""
    b = width(z)
    for k in range(1, tiles.side):
        v = tile(tiles, k, 0)
        for j in range(k):
            _product(v + j * b, True, z + j * b, room, j > 0, v + (j + 1) * b)
        _product(tiles.factors + k * b, False, room, room + b, False, v)
        for r in range(b):
            room[r] = -room[b + r]
        for j in range(k):
            _product(v + j * b, False, room, z + j * b, True, z + (j + 1) * b)
