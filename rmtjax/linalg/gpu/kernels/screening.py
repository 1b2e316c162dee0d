"""Screening and scaling of dense matrices, as in `linalg.hermitian`."""

import triton
import triton.language as tl


@triton.jit
def screen(
    matrices: tl.tensor,
    count: tl.tensor,
    p: tl.tensor,
    clean: tl.tensor,
    scales: tl.tensor,
    places: tl.tensor,
    SIDE: tl.constexpr,
    G: tl.constexpr,
    ASYMMETRY: tl.constexpr,
) -> None:
    """The symmetric part times a power of two, and that scale, which is NaN for a bad matrix.

    Row and column i go to `places[i]`, so that the diagonal falls in size: small eigenvalues keep
    their digits that way. A program reads `G` matrices in square blocks.
    """
    member = tl.program_id(0).to(tl.int64) * G + tl.arange(0, G)[:, None, None]
    matrices, clean, places = matrices + member * p * p, clean + member * p * p, places + member * p
    rows, blocks = tl.where(member < count, p, 0), tl.cdiv(p, SIDE)
    size = tl.zeros((G, 1, 1), clean.dtype.element_ty)
    for block in range(blocks * blocks):
        a = _load(matrices, *_block(block // blocks, block % blocks, SIDE), p, rows)
        size = tl.maximum(size, _largest(tl.where(a == a, a, float("inf"))))
    scale, asymmetry = _unit_scale(size), tl.zeros_like(size)
    read = tl.where(size < float("inf"), rows, 0)  # a matrix that is not finite becomes zero
    for block in range(blocks):
        _, j = _block(0, block, SIDE)
        tl.store(places + j, _place(matrices, j, p, read), j < rows)
    tl.debug_barrier()
    for block in range(blocks * blocks):
        i, j = _block(block // blocks, block % blocks, SIDE)
        a = _load(matrices, i, j, p, read) * scale
        b = _load(matrices, *_block(block % blocks, block // blocks, SIDE), p, read) * scale
        b = tl.permute(b, (0, 2, 1))
        asymmetry = tl.maximum(asymmetry, _largest(a - b))
        place = tl.load(places + i, i < rows) * p + tl.load(places + j, j < rows)
        tl.store(clean + place, 0.5 * (a + b), (i < rows) & (j < rows))
    sound = (read > 0) & (asymmetry <= ASYMMETRY * (size * scale))
    tl.store(scales + member, tl.where(sound, scale, float("nan")), rows > 0)


@triton.jit
def _place(matrices: tl.tensor, j: tl.tensor, p: tl.tensor, rows: tl.tensor) -> tl.tensor:
    own = tl.abs(_load(matrices, j, j, p, rows))
    before = tl.zeros(own.shape, tl.int32)
    for i in range(p):
        other = tl.abs(tl.load(matrices + i * (p + 1), rows > 0, 0.0))
        before += ((other > own) | ((other == own) & (j > i))).to(tl.int32)
    return before


@triton.jit
def _block(down: tl.tensor, across: tl.tensor, SIDE: tl.constexpr) -> tuple:
    index = tl.arange(0, SIDE)
    return down * SIDE + index[None, :, None], across * SIDE + index[None, None, :]


@triton.jit
def _load(
    matrices: tl.tensor, i: tl.tensor, j: tl.tensor, p: tl.tensor, rows: tl.tensor
) -> tl.tensor:
    return tl.load(matrices + (i * p + j), (rows > i) & (rows > j), 0.0)


@triton.jit
def _largest(a: tl.tensor) -> tl.tensor:
    return tl.max(tl.reshape(tl.abs(a), (a.shape[0], a.shape[1] * a.shape[2])), 1)[:, None, None]


@triton.jit
def _unit_scale(size: tl.tensor) -> tl.tensor:
    """A power of two that brings `size` near 1. It and its inverse are both normal numbers."""
    if size.dtype == tl.float64:
        exponent = tl.maximum(2045 - (size.to(tl.int64, bitcast=True) >> 52), 1) << 52
    else:
        exponent = tl.maximum(253 - (size.to(tl.int32, bitcast=True) >> 23), 1) << 23
    return exponent.to(size.dtype, bitcast=True)
