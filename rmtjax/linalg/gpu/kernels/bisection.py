"""Eigenvalues of band matrices by bisection, one eigenvalue a thread.

Sylvester's law of inertia counts the eigenvalues above a shift. Elimination runs from the last row
up, as in `linalg.banded`, which says why it needs no pivoting.
"""

# Tuples grow here, in loops that Triton unrolls.
# mypy: disable-error-code="assignment, var-annotated"

import triton
import triton.language as tl

from rmtjax.linalg.gpu.kernels.arithmetic import LANES, epsilon


@triton.jit
def bisect(
    band: tl.tensor,
    bounds: tl.tensor,
    count: tl.tensor,
    p: tl.tensor,
    top: tl.tensor,
    values: tl.tensor,
    WIDTH: tl.constexpr,
    STEPS: tl.constexpr,
    THREADS: tl.constexpr,
) -> None:
    """The `top` largest, ascending. Entry (i, i + d) of a matrix is at [WIDTH + i, d].

    The rows before those are zero, and `bounds` exceed the eigenvalues in size.
    """
    place = tl.program_id(0).to(tl.int64) * THREADS + tl.arange(0, THREADS)
    member = tl.minimum(place // top, count - 1)
    above_it, height = (top - 1 - place % top).to(tl.int32), (WIDTH + 1) * LANES
    end = band + (member // LANES + 1) * (p + WIDTH) * height + member % LANES
    radius = tl.load(bounds + member)
    middle, floor = tl.zeros_like(radius), epsilon(radius) * tl.sqrt(epsilon(radius))
    for _ in range(STEPS):
        # The upper triangle of the Schur complement on the next rows. Those past the end are
        # uncoupled, and their pivots negative.
        window, above = (), tl.zeros((THREADS,), tl.int32)
        for a in tl.static_range(WIDTH):
            window += ((tl.zeros_like(middle) - 1,) + (tl.zeros_like(middle),) * (WIDTH - 1 - a),)
        entries = end
        for _row in tl.range(p + WIDTH, loop_unroll_factor=4 if WIDTH == 1 else 1):
            entries -= height
            row = (tl.load(entries) - middle,)
            for d in tl.static_range(1, WIDTH + 1):
                row += (tl.load(entries + d * LANES),)
            pivot = window[WIDTH - 1][0]
            pivot = tl.where(tl.abs(pivot) < floor, -floor, pivot)
            above += (pivot > 0).to(tl.int32)
            window = _eliminate((row,) + window, 1 / pivot, WIDTH)  # noqa: RUF005
        radius *= 0.5
        middle += tl.where(above > above_it, radius, -radius)
    tl.store(values + place, middle, place // top < count)


@triton.jit
def _eliminate(triangle: tl.tuple, inverse: tl.tensor, WIDTH: tl.constexpr) -> tuple:
    """The Schur complement of the last entry. Entry (a, a + d) is at `triangle[a][d]`."""
    complement = ()
    for a in tl.static_range(WIDTH):
        factor, row = triangle[a][WIDTH - a] * inverse, ()
        for d in tl.static_range(WIDTH - a):
            row += (triangle[a][d] - factor * triangle[a + d][WIDTH - a - d],)
        complement += (row,)
    return complement
