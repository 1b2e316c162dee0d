"""The QR iteration on tridiagonal matrices, one a thread, and its rotations applied to vectors.

The iteration is cheap and serial, and the rotations are costly and parallel. So `iterate` records
them, and `rotate` applies them, `K` sweeps in one pass over the vectors. In a pass, sweep k runs k
steps behind the first: at step t it turns vectors t - k and t - k + 1. A pass that reaches vector
n has n + K steps, each of K cosines and sines.
"""

# Tuples grow here, in loops that Triton unrolls.
# mypy: disable-error-code="assignment"

import triton
import triton.language as tl

from rmtjax.linalg.gpu.kernels.arithmetic import LANES, epsilon, in_tile, negligible, rotation


@triton.jit
def iterate(
    given: tl.tensor,
    p: tl.tensor,
    passes: tl.tensor,
    capacity: tl.tensor,
    values: tl.tensor,
    work: tl.tensor,
    record: tl.tensor,
    order: tl.tensor,
    reaches: tl.tensor,
    K: tl.constexpr,
    VECTORS: tl.constexpr,
) -> None:
    """Ascending eigenvalues, NaN if `passes` or `capacity` steps are too few, and their rows.

    Row i of a matrix is given as its diagonal entry and the one after.
    """
    given, rows = in_tile(given, 2 * p), in_tile(work, 2 * p)
    for i in tl.range(2 * p, loop_unroll_factor=8):
        tl.store(rows + i * LANES, tl.load(given + i * LANES))
    record = in_tile(record, capacity * 2 * K)
    reaches += tl.program_id(0).to(tl.int64) * (passes + 1)
    last, shift = _deflate(rows, tl.full((LANES,), p - 1, tl.int32))
    reach, done, steps = p - 1, 0, 0  # the first pass copies all vectors
    while (reach > 0) & (done < passes) & (steps + reach + K <= capacity):
        for k in range(K):
            slots, swept = record + 2 * k * LANES, tl.max(last)
            _sweep(rows, last, shift, swept, slots + (steps + k) * 2 * K * LANES, K, VECTORS)
            if VECTORS:
                for idle in range(swept + k, reach + K + k):
                    step = steps + tl.where(idle < reach + K, idle, idle - reach - K)
                    tl.store(slots + step * 2 * K * LANES, 1.0)
                    tl.store(slots + (step * 2 * K + 1) * LANES, 0.0)
            last, shift = _deflate(rows, last)
        if VECTORS:
            tl.store(reaches + done, reach)
            steps += reach + K
        reach, done = tl.max(last), done + 1
    if VECTORS:
        tl.store(reaches + done, 0)
    _sort(rows, p, last == 0, in_tile(values, p), in_tile(order, p), VECTORS)


@triton.jit
def _deflate(rows: tl.tensor, last: tl.tensor) -> tuple:
    """The last row that is still coupled to the one above, and Wilkinson's shift there."""
    shift, moved = tl.zeros((LANES,), rows.dtype.element_ty), 1
    while moved > 0:
        corner, active = rows + 2 * last * LANES, last > 0
        above = tl.load(corner - 2 * LANES, active, 0.0)
        beside, bottom = tl.load(corner - LANES, active, 1.0), tl.load(corner)
        square, half = beside * beside, (above - bottom) * 0.5
        least = epsilon(shift) * epsilon(shift) * tl.abs(above * bottom) + negligible(shift)
        converged = (square <= least).to(tl.int32)
        root = tl.sqrt(half * half + square + negligible(shift))
        shift = bottom - square / (half + tl.where(half < 0, -root, root))
        last, moved = last - converged, tl.max(converged)
    return last, shift


@triton.jit
def _sweep(
    rows: tl.tensor,
    last: tl.tensor,
    shift: tl.tensor,
    swept: tl.tensor,
    slots: tl.tensor,
    K: tl.constexpr,
    VECTORS: tl.constexpr,
) -> None:
    """The shift enters at every row, so a sweep passes through zeros beside the diagonal."""
    pivot = tl.load(rows) - shift
    scaled, cosine, sine = pivot, tl.full((LANES,), 1, shift.dtype), tl.zeros_like(shift)
    next_beside, next_diagonal = _coupling(rows, last > 0)
    for i in range(swept):
        row, active = rows + 2 * i * LANES, i < last
        beside, diagonal = next_beside, next_diagonal
        next_beside, next_diagonal = _coupling(row + 2 * LANES, i + 1 < last)  # a step ahead
        c, s, length = rotation(pivot, beside)
        tl.store(row - LANES, sine * length, active & (i > 0))
        pivot = c * (diagonal - shift) - s * (cosine * beside)
        tl.store(row, scaled + (diagonal - c * pivot), active)
        scaled, cosine, sine = c * pivot, c, s
        tl.store(row + LANES, s * pivot, i + 1 == last)
        tl.store(row + 2 * LANES, scaled + shift, i + 1 == last)
        if VECTORS:
            tl.store(slots + i * 2 * K * LANES, tl.where(active, c, 1.0))
            tl.store(slots + (i * 2 * K + 1) * LANES, tl.where(active, s, 0.0))


@triton.jit
def _coupling(row: tl.tensor, active: tl.tensor) -> tuple:
    return tl.load(row + LANES, active, 0.0), tl.load(row + 2 * LANES, active, 0.0)


@triton.jit
def _sort(
    rows: tl.tensor,
    p: tl.tensor,
    converged: tl.tensor,
    values: tl.tensor,
    order: tl.tensor,
    VECTORS: tl.constexpr,
) -> None:
    for i in range(p):
        value, rank = tl.load(rows + 2 * i * LANES), tl.zeros((LANES,), tl.int32)
        for j in tl.range(i, loop_unroll_factor=4):
            rank += (tl.load(rows + 2 * j * LANES) <= value).to(tl.int32)
        for j in tl.range(i + 1, p, loop_unroll_factor=4):
            rank += (tl.load(rows + 2 * j * LANES) < value).to(tl.int32)
        tl.store(values + rank * LANES, tl.where(converged, value, float("nan")))
        if VECTORS:
            tl.store(order + rank * LANES, i)


@triton.jit
def rotate(
    bases: tl.tensor,
    record: tl.tensor,
    reaches: tl.tensor,
    p: tl.tensor,
    passes: tl.tensor,
    capacity: tl.tensor,
    vectors: tl.tensor,
    K: tl.constexpr,
    ROWS: tl.constexpr,
) -> None:
    """The recorded rotations applied to `ROWS` entries of each vector. Vectors are rows here."""
    entry = tl.program_id(1) * ROWS + tl.arange(0, ROWS)[:, None]
    source = in_tile(bases, p * p)[None, :] + entry * LANES
    vectors = in_tile(vectors, p * p)[None, :] + entry * LANES
    record = in_tile(record, capacity * 2 * K)[None, :]
    reaches += tl.program_id(0).to(tl.int64) * (passes + 1)
    reach, stride, inside = tl.load(reaches), p * LANES, entry < p
    while reach > 0:
        first, last = tl.where(inside, K, p + K), tl.where(inside, reach, 0)
        held = (tl.load(source, inside, 0.0),)  # each sweep holds the vector that it last turned
        for _ in tl.static_range(K - 1):
            held += (tl.zeros_like(held[0]),)
        for t in range(1, reach + K + 1):
            vector, kept = tl.load(source + t * stride, t <= last, 0.0), ()
            for k in tl.static_range(K):
                c, s = tl.load(record + 2 * k * LANES), tl.load(record + (2 * k + 1) * LANES)
                kept += (c * vector - s * held[k],)
                vector = c * held[k] + s * vector
            tl.store(vectors + (t - K) * stride, vector, t >= first)
            held, record = kept, record + 2 * K * LANES
        tl.debug_barrier()
        source, reaches = vectors, reaches + 1
        reach = tl.load(reaches)
