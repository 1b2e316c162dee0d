"""Band matrices made tridiagonal, one a thread.

A plane rotation clears one entry and makes a bulge just outside the band, which further rotations
chase off the end (Schwarz, 1968).
"""

import triton
import triton.language as tl

from rmtjax.linalg.gpu.kernels.arithmetic import LANES, in_tile, rotation


@triton.jit
def chase(band: tl.tensor, p: tl.tensor, width: tl.tensor, reduced: tl.tensor) -> None:
    """Entry (j + d, j) of a matrix is at [j, d], for d up to `width + 1`, where the bulge goes."""
    size = p * (width + 2)
    band, a = in_tile(band, size), in_tile(reduced, size)
    for i in tl.range(size, loop_unroll_factor=8):
        tl.store(a + i * LANES, tl.load(band + i * LANES))
    for j in range(p - 2):
        for first in range(tl.minimum(j + width, p - 1), j + 1, -1):
            row, left = first, j
            while row < p:
                _rotate(a, (width + 1) * LANES, row, left, tl.minimum(row + width + 1, p))
                row, left = row + width, row - 1


@triton.jit
def _rotate(
    a: tl.tensor, stride: tl.tensor, row: tl.tensor, left: tl.tensor, end: tl.tensor
) -> None:
    """Clear entry (row, left) with the one above it. Entry (i, j) is at i LANES + j stride."""
    pair, upper = a + (row - 1) * LANES, a + (row - 1) * (LANES + stride)
    top, corner, bottom = tl.load(upper), tl.load(upper + LANES), tl.load(upper + LANES + stride)
    cleared = pair + left * stride
    c, s, length = rotation(tl.load(cleared), tl.load(cleared + LANES))
    tl.store(cleared, length)
    tl.store(cleared + LANES, 0.0)
    for j in range(left + 1, row - 1):
        _turn(pair + j * stride, pair + j * stride + LANES, c, s)
    moved = s * (s * (bottom - top) + 2 * c * corner)
    tl.store(upper, top + moved)
    tl.store(upper + LANES, c * (s * (bottom - top) + c * corner) - s * s * corner)
    tl.store(upper + LANES + stride, bottom - moved)
    for i in range(2, end - row + 1):
        _turn(upper + i * LANES, upper + i * LANES + stride, c, s)


@triton.jit
def _turn(first: tl.tensor, second: tl.tensor, c: tl.tensor, s: tl.tensor) -> None:
    x, y = tl.load(first), tl.load(second)
    tl.store(first, c * x + s * y)
    tl.store(second, c * y - s * x)
