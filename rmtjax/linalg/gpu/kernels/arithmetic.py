"""What the kernels share."""

import triton
import triton.language as tl

LANES = tl.constexpr(32)


@triton.jit
def epsilon(like: tl.tensor) -> tl.tensor:
    return tl.full((), 2.0**-52 if like.dtype == tl.float64 else 2.0**-23, like.dtype)


@triton.jit
def negligible(like: tl.tensor) -> tl.tensor:
    """A sum of squares this small counts as zero. It is far above where squares underflow."""
    square = epsilon(like) * epsilon(like)
    return square * square


@triton.jit
def inverse_root(x: tl.tensor) -> tl.tensor:
    """The hardware's estimate and one step of Newton's: a bias would add up over rotations."""
    estimate = tl.rsqrt(x)
    return estimate + (0.5 * estimate) * (1 - x * estimate * estimate)


@triton.jit
def rotation(x: tl.tensor, y: tl.tensor) -> tuple:
    """The cosine and sine that turn (x, y) to (length, 0), and that length."""
    square = x * x + y * y
    needed = square > negligible(x)
    inverse = inverse_root(tl.where(needed, square, 1.0))
    cosine, sine = tl.where(needed, x * inverse, 1.0), tl.where(needed, y * inverse, 0.0)
    return cosine, sine, tl.where(needed, square * inverse, x)


@triton.jit
def in_tile(array: tl.tensor, entries: tl.tensor) -> tl.tensor:
    """The address of entry 0 of each matrix in this program's tile; a matrix has `entries`."""
    return array + tl.program_id(0).to(tl.int64) * entries * LANES + unaligned(tl.arange(0, LANES))


@triton.jit
def unaligned(index: tl.tensor) -> tl.tensor:
    """Adds 0. Triton then gives neighbours to neighbouring threads, and not several to one."""
    return index + tl.program_id(2)
