"""The largest eigenvalues of L* L, for a lower band matrix L.

`columns[..., i, t]` is L[i + t, i]. Eigenvalues descend.
"""

import functools
import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from rmtjax._core.arrays import Array, matmul
from rmtjax.linalg import cpu, gpu
from rmtjax.linalg.derivatives import eigenvalues, fused
from rmtjax.linalg.hermitian import real_dtype
from rmtjax.linalg.routine import routine
from rmtjax.linalg.tridiagonal import tridiagonal_eigvalsh

MOST_DENSE_ENTRIES_AT_ONCE = 2**24


def bidiagonal_eigenvalues(diagonal: Array, below: Array, top: int) -> Array:
    """For a bidiagonal L, with one row more than it has columns."""
    beside = below[..., :-1] * diagonal[..., 1:]
    return tridiagonal_eigvalsh(diagonal**2 + below**2, beside, top=top)[..., ::-1]


def band_eigenvalues(columns: Array, top: int) -> Array:
    """For any band, by the method that is quickest on the platform."""

    def at_once(columns: Array) -> Array:
        return _at_once(columns, batch_ndim=columns.ndim - 2, top=top)[0]

    return fused(at_once, lambda columns: _portably(columns, top=top)[0])(columns)


def suits_a_gpu(shape: tuple[int, ...], dtype: np.dtype, top: int) -> bool:
    """For columns of this shape. Without a kernel, a GPU would wait for a launch at every row."""
    *batch, rows, height = shape
    if height == 2:
        return gpu.serves(gpu.tridiagonal_case(rows, dtype), math.prod(batch))
    method = _method(shape, top)
    return method == "dense" or gpu.serves(
        gpu.band_case(method, height - 1, dtype), math.prod(batch)
    )


def _method(shape: tuple[int, ...], top: int) -> str:
    costs = _costs(shape, top)
    return min(costs, key=costs.__getitem__)


def _costs(shape: tuple[int, ...], top: int) -> dict[str, float]:
    """Of each method for one row, as measured on a CPU."""
    rows, height = shape[-2:]
    return {
        "dense": rows * (rows + 200),
        "bisection": 400 * top * height**2,
        "rotations": 6 * rows * (height - 1) + 100 * height**2,
    }


def _portably(columns: Array, *, top: int) -> list[Array]:
    """On any platform, and with derivatives."""
    *batch, rows, height = columns.shape
    costs, stack = _costs(columns.shape, top), columns.reshape(math.prod(batch), rows, height)
    if costs["bisection"] < costs["dense"]:
        return [_by_bisection(stack, top).reshape(*batch, top)]
    solve = functools.partial(_densely, top=top)
    at_once = max(1, MOST_DENSE_ENTRIES_AT_ONCE // rows**2)
    if len(stack) <= at_once:
        return [solve(columns)]
    return [lax.map(jax.checkpoint(solve), stack, batch_size=at_once).reshape(*batch, top)]


def _on_cpu(columns: Array, *, top: int) -> list[Array]:
    if _method(columns.shape, top) != "rotations":
        return _portably(columns, top=top)
    band, bound = _scaled_band(columns)
    diagonal, beside = cpu.tridiagonalize_band(band)
    return [tridiagonal_eigvalsh(diagonal, beside[..., :-1], top=top)[..., ::-1] * bound]


def _on_cuda(columns: Array, *, top: int) -> list[Array]:
    case = gpu.band_case(_method(columns.shape, top), columns.shape[-1] - 1, columns.dtype)
    band, bound = _scaled_band(columns)
    found = gpu.solve(case, [band], band.ndim - 2, top=top)
    return [found[0][..., ::-1] * bound] if found else _portably(columns, top=top)


_at_once = routine(
    "rmtjax_band_eigenvalues",
    lambda columns, top: [((top,), real_dtype(columns[1]))],
    cpu=_on_cpu,
    cuda=_on_cuda,
    default=_portably,
)


def _densely(columns: Array, top: int) -> Array:
    *batch, rows, height = columns.shape
    # Read with one entry fewer to a line, each column starts one place after the last.
    padded = jnp.pad(columns, [(0, 0)] * (columns.ndim - 1) + [(0, rows)])
    flat = padded.reshape(*batch, rows * (rows + height))
    transposed = flat[..., :-rows].reshape(*batch, rows, rows + height - 1)
    return eigenvalues(matmul(transposed.conj(), transposed.mT))[..., : -top - 1 : -1]


def _scaled_band(columns: Array) -> tuple[Array, Array]:
    """Entry (i, i + d) of L* L at [..., i, d], over a bound on its eigenvalues; and that bound."""
    rows, height = columns.shape[-2:]
    padded = jnp.pad(columns, [(0, 0)] * (columns.ndim - 2) + [(0, height), (0, 0)])
    diagonals = [
        (columns[..., d:].conj() * padded[..., d : d + rows, : height - d]).sum(-1)
        for d in range(height)
    ]
    band = jnp.stack(diagonals, -1)
    bound = 2 * lax.stop_gradient(abs(band)).max(-2).sum(-1, keepdims=True)  # Gershgorin's, loosely
    return band / jnp.where(bound > 0, bound, 1)[..., None], bound


def _by_bisection(columns: Array, top: int) -> Array:
    """Sylvester's law of inertia counts the eigenvalues above a shift in O(rows width^2)."""
    band, bound = _scaled_band(columns)
    band = jnp.moveaxis(band, 0, -1)[:, :, None]  # members innermost, for the vector units
    wanted = jnp.arange(top, dtype=bound.dtype)[:, None]

    def halve(state: tuple[Array, Array], _: None) -> tuple[Array, None]:
        middle, radius = state
        above = _fold_pivots(lambda count, pivot: count + (pivot > 0), 0, band, middle)
        return (middle + jnp.where(above > wanted, radius, -radius) / 2, radius / 2), None

    def bisect(_: object, half: Array) -> Array:
        return lax.scan(halve, (half, half), length=jnp.finfo(half.dtype).nmant + 1)[0][0]

    def determinant(shift: Array) -> Array:
        """Up to a constant factor, which keeps it in range. Only its derivatives are used."""
        return _fold_pivots(
            lambda det, pivot: det * (pivot / lax.stop_gradient(pivot)), 1, band, shift
        )

    half = jnp.full((top, len(columns)), 0.5, bound.dtype)
    values = lax.custom_root(determinant, half, bisect, lambda f, y: y / f(jnp.ones_like(y)))
    return values.T * bound


def _fold_pivots(fold: Array, initial: float, band: Array, shift: Array) -> Array:
    """Fold the pivots of the band matrix less `shift`, eliminating from the last row up.

    Trailing blocks do not share the top eigenvalues, as leading ones do, so no pivoting is needed.
    """
    width, floor = band.shape[1] - 1, jnp.finfo(shift.dtype).eps ** 1.5

    def eliminate(state: tuple[Array, Array], row: Array) -> tuple[Array, None]:
        # The upper triangle of `window` is the Schur complement on the next `width` rows.
        window, folded = state
        row = jnp.broadcast_to(row, (width + 1, *shift.shape))
        pivot = window[-1, -1].real
        pivot = pivot + lax.stop_gradient(jnp.where(abs(pivot) < floor, -2 * floor, 0))
        column = jnp.concatenate([row[-1:], window[:-1, -1]])
        kept = jnp.pad(window[:-1, :-1], [(0, 0), (1, 0), (0, 0), (0, 0)])
        window = jnp.concatenate([jnp.concatenate([row[:1] - shift, row[1:-1]])[None], kept])
        return (window - column[:, None] * (column.conj() / pivot), fold(folded, pivot)), None

    # Uncoupled rows with negative pivots come before the last row and after the first.
    window = jnp.zeros_like(shift, band.dtype) - jnp.eye(width, dtype=band.dtype)[..., None, None]
    band = jnp.concatenate([jnp.zeros_like(band[:1]).at[:, 0].set(-1).repeat(width, 0), band])
    return lax.scan(eliminate, (window, jnp.full_like(shift, initial)), band, reverse=True)[0][1]
