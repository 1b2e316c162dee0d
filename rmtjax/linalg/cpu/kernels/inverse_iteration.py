"""Eigenvectors of tridiagonal matrices whose eigenvalues are known, in O(p^2) if these lie apart.

A panel holds a few consecutive eigenvectors of each matrix in hand, a cell for each. A round is
two steps of inverse iteration, then Gram-Schmidt among close eigenvalues, then a check of every
residual, which bounds the overlaps of the other pairs too. One round is the rule; ties need more.
"""

from typing import Any

from rmtjax.linalg.cpu.kernels.rescue import rescue_vectors
from rmtjax.linalg.cpu.simd.arithmetic import lanes_set, larger, magnitude, sqrt, where
from rmtjax.linalg.cpu.simd.pointers import column, epsilon, filled, panels, real_parts, width
from rmtjax.linalg.cpu.simd.system import allocate, inlined, stage

# Vectors are orthogonalised where the gap is under this times norm / p.
CLOSE = 1.0


@stage
def prepare(arena: Any, like: Any, p: int) -> tuple[Any, int, Any]:
    """Room for the vectors of matrices with such cells, the number of panels, and workspace.

    Entry i of vector j starts as noise[i + j], the same in every lane and every call.
    """
    columns = width(panels(like)) // width(like)
    count = (p + columns - 1) // columns
    z = allocate(arena, panels(like), (count + 2) * p)
    cells = allocate(arena, real_parts(like), 7 * count * columns)
    noise, state = cells + 5 * count * columns, 0
    for i in range(0 if arena[1] else 2 * count * columns):
        state = state * 6364136223846793005 + 1442695040888963407
        uniform = (state >> 11) * 2.0**-53
        noise[i] = uniform + (0.25 if uniform > 0 else -0.25)
    return z, count, cells


@inlined
def close_pairs(values: Any, p: int) -> int:
    """How many pairs of one matrix's vectors would have to be orthogonalised."""
    window, pairs, j = CLOSE / p * larger(-values[0], values[p - 1]), 0, 0
    for i in range(p):
        while lanes_set(values[i] - values[j] > window):
            j += 1
        pairs += i - j
    return pairs


@stage
def eigenvectors(
    d: Any, e: Any, values: Any, p: int, z: Any, cells: Any, patience: int, rescue: int
) -> None:
    """Write the vectors to `z`, and the factors that normalise them to the first of `cells`.

    Both come from `prepare`. The matrices are scaled to about 1.
    """
    columns = width(z) // width(d)
    count = (p + columns - 1) // columns
    padded, work = count * columns, z + count * p
    scales, shifts, order = cells, cells + padded, cells + 2 * padded
    before, errors, noise = cells + 3 * padded, cells + 4 * padded, cells + 5 * padded
    for j in range(padded):
        scales[j], shifts[j], order[j] = 1, values[min(j, p - 1)], j if j < p else -1
    norm = larger(larger(-values[0], values[p - 1]), 0.5)
    rounding = epsilon(d) * norm
    tolerance = (4 + 2 * sqrt(filled(d, p))) * rounding
    busy, offset, window = norm > 0, 0 * rounding, CLOSE / p * norm
    _start(d, e, p, z, noise, order)
    for attempt in range(patience):
        if attempt == 0 or attempt & 1:  # the others only orthogonalise once more
            for k in range(count):
                scale, shift = where(busy, panels(scales)[k], 1), panels(shifts)[k] - offset
                panels(before)[k] = _iterate(d, e, p, shift, rounding, busy, scale, z + k * p, work)
            offset = 3 * offset + tolerance  # from further off, tied directions grow more alike
        _orthogonalize(z, p, shifts, order, where(busy, window, -1))
        for k in range(count):
            residual2, along, norm2 = _residual(d, e, p, panels(shifts)[k], z + k * p)
            panels(scales)[k] = 1 / sqrt(norm2)
            # Where Gram-Schmidt took away most of a vector, what is left is not orthogonal.
            kept = 8 * norm2 > panels(before)[k]
            if attempt == 0:
                # Outside the window, two vectors overlap by this part of the residual / gap.
                across2 = residual2 - along * (along / norm2)
                kept &= across2 < 9 * rounding * rounding * norm2
            panels(before)[k] = norm2
            panels(errors)[k] = where(kept, sqrt(residual2 / norm2), 1)
        solved = norm > 0
        for j in range(p):
            solved &= errors[j] <= tolerance
        busy &= ~solved
        if not lanes_set(busy):
            break
        tolerance = (6 + 2 * sqrt(filled(d, p)) + p / 2) * rounding
        window = tolerance / (4 * p * epsilon(d))  # so that no overlap outside exceeds 8 p eps
    if lanes_set(busy):
        rescue_vectors(lanes_set(busy), d, e, p, z, rescue)
        for j in range(p):
            scales[j] = where(busy, 1, scales[j])


@inlined
def _start(d: Any, e: Any, p: int, z: Any, noise: Any, order: Any) -> None:
    """Random vectors or, for a diagonal matrix, the unit vectors that people expect."""
    columns, diagonal = width(z) // width(d), e[0] == 0
    for i in range(p):
        diagonal &= e[i] == 0
    for k in range((p + columns - 1) // columns):
        for i in range(p):
            z[k * p + i] = panels(noise + (i + k * columns))[0]
    for i in range(p if lanes_set(diagonal) else 0):
        rank = filled(d, 0)
        for j in range(p):
            rank += where(d[j] <= d[i] if j < i else d[j] < d[i], filled(d, 1), 0)
        for k in range((p + columns - 1) // columns):
            unit = where(panels(order)[k] == rank, filled(z, 1), 0)
            z[k * p + i] = where(diagonal, unit, z[k * p + i])


@inlined
def _iterate(
    d: Any, e: Any, p: int, shift: Any, floor: Any, busy: Any, scale: Any, x: Any, work: Any
) -> Any:
    """Solve twice with T - shift = L D L', and return the squared norm. Idle lanes get L = D = 1.

    Without pivoting a solution may be poor, but only where it is small: the check sees that.
    """
    multipliers, inverses = work, work + p
    pivot, y = d[0] - shift, x[0] * scale
    for i in range(p):
        inverse = 1 / where(magnitude(pivot) < 0.25 * floor, 0.25 * floor, pivot)
        multipliers[i] = multiplier = where(busy, e[i], 0) * inverse
        inverses[i] = inverse = where(busy, inverse * floor, 1)
        x[i], following = y * inverse, min(i + 1, p - 1)
        pivot, y = d[following] - shift - multiplier * e[i], x[following] * scale - multiplier * y
    y = filled(x, 0)
    for i in range(p - 1, -1, -1):
        x[i] = y = x[i] - multipliers[i] * y
    multiplier = filled(x, 0)
    for i in range(p):
        y = x[i] - multiplier * y
        x[i], multiplier = y * inverses[i], multipliers[i]
    y = norm2 = filled(x, 0)
    for i in range(p - 1, -1, -1):
        x[i] = y = x[i] - multipliers[i] * y
        norm2 += y * y
    return norm2


@inlined
def _orthogonalize(z: Any, p: int, values: Any, order: Any, window: Any) -> None:
    """Take each vector out of the later ones whose eigenvalues are within the window."""
    columns = width(z) // width(values)
    for j in range(p - 1):
        vector = column(z + j // columns * p, values, j % columns)
        for k in range((j + 1) // columns, (p + columns - 1) // columns):
            close = (panels(order)[k] > j) & (panels(values)[k] - values[j] < window)
            if not lanes_set(close):
                break
            later = z + k * p
            products, norm2 = filled(z, 0), filled(values, 0)
            for i in range(p):
                products, norm2 = products + vector[i] * later[i], norm2 + vector[i] * vector[i]
            shares = where(close, products * (1 / norm2), 0)
            for i in range(p):
                later[i] -= vector[i] * shares


@inlined
def _residual(d: Any, e: Any, p: int, value: Any, x: Any) -> tuple[Any, Any, Any]:
    """For r = (T - value) x, the products r r, r x and x x."""
    residual2 = along = norm2 = carried = filled(x, 0)
    here = x[0]
    for i in range(p):
        following = x[min(i + 1, p - 1)]
        entry = (d[i] - value) * here + carried + e[i] * following
        residual2, along = residual2 + entry * entry, along + entry * here
        norm2 += here * here
        carried, here = e[i] * here, following
    return residual2, along, norm2
