"""Householder's reduction to tridiagonal form, with the matrix in registers.

A program holds `G` matrices, each at the bottom right of a `P` x `P` block of zeros. The axes are
row, matrix and column, so that a thread holds a column or a part of one. A launch clears the rows
above `STOP`. The next takes what is left in a block of half the side, so finished rows cost little.
"""

import triton
import triton.language as tl

from rmtjax.linalg.gpu.kernels.arithmetic import inverse_root, negligible, unaligned


@triton.jit
def reduce(
    matrices: tl.tensor,
    count: tl.tensor,
    p: tl.tensor,
    diagonals: tl.tensor,
    besides: tl.tensor,
    rest: tl.tensor,
    reflectors: tl.tensor,
    P: tl.constexpr,
    STOP: tl.constexpr,
    G: tl.constexpr,
    VECTORS: tl.constexpr,
) -> None:
    """The diagonal entries of the rows cleared, those after them, and the rows that are left."""
    member, index, first = _members(G)[:, None], tl.arange(0, P)[None, :], P - p
    present, steps = (member < count) & (index >= first), STOP - first
    a = _load(matrices, count, p, P, G)
    beside = tl.zeros((G, P), a.dtype)
    reflectors += member * steps * p
    for k in range(first, STOP):
        x = tl.where(index > k, _row(a, k, STOP), 0.0)
        square = _total(x * x)
        head = _total(tl.where(index == k + 1, x, 0.0))
        needed = square > negligible(x)
        square = tl.where(needed, square, 1.0)
        norm = square * inverse_root(square)
        norm = tl.where(head < 0, -norm, norm)
        weight = tl.where(needed, inverse_root(square + head * norm), 0.0)
        # The reflection is I - v v*. Were v used twice down the rows, it would fill the registers.
        u = tl.where(index == k + 1, x + norm, x)
        v, w = u * weight, tl.sum(a * _down(u), 0) * weight
        w = tl.where(index > k, w - v * (0.5 * _total(w * v)), 0.0)
        a -= _down(v) * w[None, :, :]
        a -= _down(w) * v[None, :, :]
        beside = tl.where((index == k) & needed, -norm, beside)
        if VECTORS:
            tl.store(reflectors + ((k - first) * p + index - first), v, present)
    finished = member * steps + (index - first)
    diagonal = tl.sum(tl.where(_down(index) == index[None, :, :], a, 0.0), 0)
    tl.store(diagonals + finished, diagonal, present & (index < STOP))
    tl.store(besides + finished, beside, present & (index < STOP))
    if STOP < P:
        _store(rest, a, count, P - STOP)


@triton.jit
def expand(
    inner: tl.tensor,
    reflectors: tl.tensor,
    count: tl.tensor,
    p: tl.tensor,
    bases: tl.tensor,
    P: tl.constexpr,
    STOP: tl.constexpr,
    G: tl.constexpr,
) -> None:
    """The product of one launch's reflections and `inner`, which is that of the later ones."""
    member, index, first = _members(G)[:, None], tl.arange(0, P)[None, :], P - p
    present, steps = (member < count) & (index >= first), STOP - first
    identity = (_down(index) == index[None, :, :]) & (index[None, :, :] < STOP)
    q = tl.where(identity, 1.0, _load(inner, count, P - STOP, P, G))
    reflector = reflectors + member * steps * p + (index - first)
    for k in range(steps):
        # The sum of one term is there for the reason given in `_row`, and the 2 as `u` is above.
        v = tl.sum(
            tl.load((reflector + (steps - 1 - k) * p)[None, :, :], present[None, :, :], 0.0), 0
        )
        w = 0.5 * tl.sum(q * _down(v), 0)
        q -= _down(2 * v) * w[None, :, :]
    _store(bases, q, count, p)


@triton.jit
def _members(G: tl.constexpr) -> tl.tensor:
    return tl.program_id(0).to(tl.int64) * G + tl.arange(0, G)


@triton.jit
def _down(vector: tl.tensor) -> tl.tensor:
    """Entry i for row i."""
    return tl.trans(vector)[:, :, None]


@triton.jit
def _total(vector: tl.tensor) -> tl.tensor:
    return tl.sum(vector, 1)[:, None]


@triton.jit
def _row(a: tl.tensor, k: tl.tensor, STOP: tl.constexpr) -> tl.tensor:
    """Row k, by halving: registers cannot be indexed, and this costs one select an entry."""
    G: tl.constexpr = a.shape[1]
    P: tl.constexpr = a.shape[2]
    for level in tl.static_range(1, 6):
        if P >> level >= 4:
            upper, lower = tl.split(tl.permute(tl.reshape(a, (2, P >> level, G, P)), (1, 2, 3, 0)))
            a = upper if P >> level >= STOP else tl.where(((P >> level) & k) != 0, lower, upper)
    # Ending on a sum keeps Triton from repeating in every thread what is done with the row.
    return tl.sum(tl.where(tl.arange(0, 4)[:, None, None] == k % 4, a, 0.0), 0)


@triton.jit
def _places(
    matrices: tl.tensor, count: tl.tensor, p: tl.tensor, P: tl.constexpr, G: tl.constexpr
) -> tuple:
    """Addresses and their mask. With matrix and column on one axis, both go to the lanes."""
    lane = tl.arange(0, G * P)[None, :]
    row, column = tl.arange(0, P)[:, None] - (P - p), unaligned(lane % P - (P - p))
    member = tl.program_id(0).to(tl.int64) * G + lane // P
    inside = (member < count) & (column >= 0) & (row >= 0)
    return (matrices + member * p * p + column) + row * p, inside


@triton.jit
def _load(
    matrices: tl.tensor, count: tl.tensor, p: tl.tensor, P: tl.constexpr, G: tl.constexpr
) -> tl.tensor:
    places, inside = _places(matrices, count, p, P, G)
    return tl.reshape(tl.load(places, inside, 0.0), (P, G, P))


@triton.jit
def _store(matrices: tl.tensor, block: tl.tensor, count: tl.tensor, p: tl.tensor) -> None:
    places, inside = _places(matrices, count, p, block.shape[0], block.shape[1])
    tl.store(places, tl.reshape(block, places.shape), inside)
