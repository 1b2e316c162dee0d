"""The kernels put together. Stacks are real, and have one batch axis."""

import functools
import math
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from rmtjax._core.arrays import Array
from rmtjax.linalg.gpu.kernels import arithmetic, bisection, bulges, householder, qr, screening
from rmtjax.linalg.gpu.launch import launch
from rmtjax.linalg.hermitian import ASYMMETRY_LIMIT, largest_entry, unit_scale
from rmtjax.linalg.portable import in_chunks

LANES: int = arithmetic.LANES.value
SMALLEST_BLOCK, LAST_BLOCK = 8, 16  # halving a block this small would save less than it costs
ENTRIES_A_WARP = 32 * 64
# The QR iteration takes about two sweeps an eigenvalue. This many are allowed, and a few more.
SWEEPS, SPARE_SWEEPS = 4, 16
# With a thread for each matrix, so many fill a card. Fewer do better with one for each eigenvalue.
LEAST_MATRICES_FOR_QR = 2048
# The workspace is about 1.3 times the first, and 8 times the second.
ENTRIES_AT_ONCE_FOR_VALUES, ENTRIES_AT_ONCE_FOR_VECTORS = 2**27, 2**26


def eigvalsh(matrices: Array) -> Sequence[Array]:
    """Ascending eigenvalues. A bad member is NaN."""
    return in_chunks(functools.partial(_eigh, vectors=False), matrices, ENTRIES_AT_ONCE_FOR_VALUES)


def eigh(matrices: Array) -> Sequence[Array]:
    """The same, and the eigenvectors, one a column."""
    return in_chunks(functools.partial(_eigh, vectors=True), matrices, ENTRIES_AT_ONCE_FOR_VECTORS)


def tridiagonal_eigvalsh(diagonal: Array, off_diagonal: Array, *, top: int) -> Sequence[Array]:
    """The `top` largest eigenvalues, ascending."""
    count, p = diagonal.shape
    band = jnp.stack([diagonal, jnp.pad(off_diagonal, [(0, 0), (0, 1)])], -1)
    if count * top < LEAST_MATRICES_FOR_QR * p or 5 * top <= p:
        return bisect_band(band, top=top)
    band, scale = _scaled(band)
    return [_iterate(band, vectors=False)[0][:, p - top :] / scale]


def bisect_band(band: Array, *, top: int) -> Sequence[Array]:
    """The `top` largest eigenvalues, ascending. Entry (i, i + d) is at `band[:, i, d]`."""
    (count, p, height), (band, scale), threads = band.shape, _scaled(band), 128
    bounds = 2 * abs(band).max(1).sum(-1)  # Gershgorin's, loosely
    (values,) = launch(
        bisection.bisect,
        [_tiled(jnp.pad(band, [(0, 0), (height - 1, 0), (0, 0)])), bounds, count, p, top],
        [jax.ShapeDtypeStruct((count, top), band.dtype)],
        grid=(math.ceil(count * top / threads),),
        warps=threads // 32,
        WIDTH=height - 1,
        STEPS=np.finfo(band.dtype).nmant + 4,
        THREADS=threads,
    )
    return [values / scale]


def reduce_band(band: Array, *, top: int) -> Sequence[Array]:
    """The same by way of a tridiagonal matrix."""
    (count, p, height), (band, scale) = band.shape, _scaled(band)
    tiles = _tiled(jnp.pad(band, [(0, 0), (0, 0), (0, 1)]))
    like = jax.ShapeDtypeStruct(tiles.shape, tiles.dtype)
    (reduced,) = launch(bulges.chase, [tiles, p, height - 1], [like], (len(tiles),), warps=1)
    rows = _untiled(reduced[:, :, :2], count)
    return [tridiagonal_eigvalsh(rows[..., 0], rows[:, :-1, 1], top=top)[0] / scale]


def _eigh(matrices: Array, *, vectors: bool) -> Sequence[Array]:
    matrices, scale, places = _screen(matrices)
    rows, reflectors = _tridiagonalize(matrices, vectors)
    values, order, rotations = _iterate(rows, vectors)
    values /= scale
    if not vectors:
        return [values]
    columns = _rotate(_basis(reflectors), *rotations)
    # Fused with the choice of columns, the transposition would read memory in the worst order.
    columns, members = lax.optimization_barrier(columns), jnp.arange(len(values), dtype=np.int32)
    columns = columns.at[members[:, None, None], places[..., None], order[:, None]].get(mode="clip")
    return [values, jnp.where(jnp.isnan(values[:, None]), jnp.nan, columns)]


def _screen(matrices: Array) -> Sequence[Array]:
    count, p, _ = matrices.shape
    side = min(32, _block(p))
    group = max(1, 256 // side**2)
    return launch(
        screening.screen,
        [matrices, count, p],
        [*_shaped(matrices, (count, p, p), (count, 1)), _integers(count, p)],
        grid=(math.ceil(count / group),),
        warps=max(1, side // 16),
        SIDE=side,
        G=group,
        ASYMMETRY=ASYMMETRY_LIMIT,
    )


def _tridiagonalize(matrices: Array, vectors: bool) -> tuple[Array, list[Array]]:
    """Each row's diagonal entry and the next, and the reflectors of each launch."""
    count, rows, reflectors = len(matrices), [], []
    while True:
        p = matrices.shape[-1]
        left, layout = _stage(count, p)
        steps = p - left
        shapes = (count, steps), (count, steps), (count, left, left), (count, steps * vectors, p)
        *row, matrices, kept = launch(
            householder.reduce,
            [matrices, count, p],
            _shaped(matrices, *shapes),
            VECTORS=vectors,
            **layout,
        )
        rows.append(jnp.stack(row, -1))
        reflectors.append(kept)
        if not left:
            return jnp.concatenate(rows, 1), reflectors


def _basis(reflectors: list[Array]) -> Array:
    """The product of the reflections, from the last to the first."""
    basis = reflectors[-1]  # the innermost launch reads none of it
    for some in reversed(reflectors):
        count, _, p = some.shape
        results, layout = _shaped(some, (count, p, p)), _stage(count, p)[1]
        (basis,) = launch(householder.expand, [basis, some, count, p], results, **layout)
    return basis


def _stage(count: int, p: int) -> tuple[int, dict]:
    """How many rows one launch on p x p matrices leaves, and its layout."""
    side = _block(p)
    left, group = side // 2 * (side > LAST_BLOCK), max(1, 32 // side)
    layout = {"grid": (math.ceil(count / group),), "warps": max(1, side**2 // ENTRIES_A_WARP)}
    return left, layout | {"P": side, "STOP": side - left, "G": group}


def _block(p: int) -> int:
    return max(SMALLEST_BLOCK, 2 ** math.ceil(math.log2(p)))


def _iterate(rows: Array, vectors: bool) -> tuple[Array, Array, tuple[Array, Array]]:
    """Ascending eigenvalues, the row at which each was found, and the record of rotations."""
    (count, p, _), tiles = rows.shape, _tiled(rows)
    sweeps = _sweeps_a_pass(p)
    passes = math.ceil((SWEEPS * p + SPARE_SWEEPS) / sweeps)
    # On average a pass reaches half of the vectors.
    capacity = p + passes * (p // 2 + sweeps)
    shapes = [(p,), (p, 2), (capacity, sweeps, 2) if vectors else ()]
    floats = _shaped(rows, *((len(tiles), *shape, LANES) for shape in shapes))
    values, _, record, order, reaches = launch(
        qr.iterate,
        [tiles, p, passes, capacity],
        [*floats, _integers(len(tiles), p, LANES), _integers(len(tiles), passes + 1)],
        grid=(len(tiles),),
        warps=1,
        K=sweeps,
        VECTORS=vectors,
    )
    return _untiled(values, count), _untiled(order, count), (record, reaches)


def _sweeps_a_pass(p: int) -> int:
    """More spare memory traffic, but a pass takes that many idle steps, and registers."""
    return min(max(_block(p) // 4, 4), 16)


def _rotate(bases: Array, record: Array, reaches: Array) -> Array:
    (count, p, _), tiles = bases.shape, _tiled(bases.mT)
    warps = min(8, _block(p) // 4)
    rows = warps * 4
    (turned,) = launch(
        qr.rotate,
        [tiles, record, reaches, p, reaches.shape[1] - 1, record.shape[1]],
        _shaped(tiles, tiles.shape),
        grid=(len(tiles), math.ceil(p / rows)),
        warps=warps,
        K=record.shape[2],
        ROWS=rows,
    )
    return _untiled(turned, count).mT


def _scaled(band: Array) -> tuple[Array, Array]:
    """Each member scaled to about 1, and its scale; zeros and NaN if it is not finite."""
    size = largest_entry(band)[:, None]
    scale = jnp.where(jnp.isfinite(size), unit_scale(size), jnp.nan)
    return jnp.where(jnp.isfinite(size)[..., None], band * scale[..., None], 0), scale


def _tiled(stack: Array) -> Array:
    padded = jnp.pad(stack, [(0, -len(stack) % LANES)] + [(0, 0)] * (stack.ndim - 1))
    return jnp.moveaxis(padded.reshape(-1, LANES, *stack.shape[1:]), 1, -1)


def _untiled(tiles: Array, count: int) -> Array:
    return jnp.moveaxis(tiles, -1, 1).reshape(-1, *tiles.shape[1:-1])[:count]


def _integers(*shape: int) -> jax.ShapeDtypeStruct:
    return jax.ShapeDtypeStruct(shape, np.int32)


def _shaped(like: Array, *shapes: tuple[int, ...]) -> list[jax.ShapeDtypeStruct]:
    """An array that is not wanted gets one entry, since a kernel needs an address."""
    return [jax.ShapeDtypeStruct(shape if all(shape) else (1,), like.dtype) for shape in shapes]
