"""The largest eigenvalues of L* L, for a lower band matrix L.

`columns[..., i, t]` is L[i + t, i]. Eigenvalues descend.
"""

import jax.numpy as jnp
from jax import lax

from rmtjax._arrays import Array, matmul
from rmtjax.linalg import tridiagonal_eigvalsh
from rmtjax.linalg.derivatives import eigenvalues


def bisection_is_cheaper(rows: int, width: int, top: int) -> bool:
    """Than the dense solver, by their measured costs."""
    return 400 * top * (width + 1) ** 2 < rows * (rows + 200)


def by_tridiagonal(diagonal: Array, below: Array, top: int) -> Array:
    """For a bidiagonal L, with one row more than it has columns."""
    beside = below[..., :-1] * diagonal[..., 1:]
    return tridiagonal_eigvalsh(diagonal**2 + below**2, beside, top=top)[..., ::-1]


def by_dense_solver(columns: Array, top: int) -> Array:
    draws, rows, height = columns.shape
    # Read with one entry fewer to a line, each column starts one place after the last.
    padded = jnp.pad(columns, [(0, 0), (0, 0), (0, rows)]).reshape(draws, -1)
    transposed = padded[:, :-rows].reshape(draws, rows, rows + height - 1)
    return eigenvalues(matmul(transposed.conj(), transposed.mT))[..., : -top - 1 : -1]


def by_bisection(columns: Array, top: int) -> Array:
    """Sylvester's law of inertia counts the eigenvalues above a shift in O(rows width^2)."""
    columns = jnp.moveaxis(columns, 0, -1)  # draws innermost, for the vector units
    rows, height, draws = columns.shape
    padded = jnp.pad(columns, [(0, height), (0, 0), (0, 0)])
    diagonals = [
        (columns[:, d:].conj() * padded[d : d + rows, : height - d]).sum(1) for d in range(height)
    ]
    band = jnp.stack(diagonals, 1)[:, :, None]
    sizes = lax.stop_gradient(abs(band))
    bound = 2 * sizes.max(0).sum(0)  # Gershgorin's, loosely
    band = band / bound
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

    half = jnp.full((top, draws), 0.5, bound.dtype)
    values = lax.custom_root(determinant, half, bisect, lambda f, y: y / f(jnp.ones_like(y)))
    return (values * bound).T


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
