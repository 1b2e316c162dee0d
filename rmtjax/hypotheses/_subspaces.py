"""The linear algebra that every two-Wishart test comes down to: angles between subspaces."""

from typing import NamedTuple

import jax
import numpy as np

from rmtjax._core.arrays import Array, is_jax
from rmtjax._core.either import (
    centered,
    constant,
    epsilon,
    first,
    matmul,
    namespace,
    reciprocal_or_zero,
    squared,
)
from rmtjax.linalg import eigvalsh
from rmtjax.linalg.hermitian import adjoint


class Basis(NamedTuple):
    """`vectors = matrix @ transform`: `rank` orthonormal columns, and zero columns."""

    vectors: Array
    transform: Array
    rank: Array


def basis(matrix: Array, rounding: Array) -> Basis:
    """The span of the columns, less what errors of norm `rounding` in each could account for."""
    xp, fixed = namespace(matrix), constant(matrix)
    norms = xp.sqrt(squared(fixed).sum(-2, keepdims=True))
    scale = reciprocal_or_zero(norms) * (norms > 4 * rounding)
    vectors, values, right = xp.linalg.svd(fixed * scale, full_matrices=False)
    doubt = xp.sqrt((squared(right) * (rounding * scale) ** 2).sum(-1))
    kept = values > 3 * doubt + 8 * epsilon(values) * values[..., :1]
    transform = adjoint(right * scale) * (kept * reciprocal_or_zero(values))[..., None, :]
    if not is_jax(matrix):
        return Basis(vectors * kept[..., None, :], transform, kept.sum(-1))
    # The SVD has no derivative at ties. Any fixed transform followed by Cholesky has one.
    vectors = matmul(matrix, transform)
    identity = xp.eye(kept.shape[-1], dtype=matrix.dtype)
    factor = xp.linalg.cholesky(matmul(adjoint(vectors), vectors) + identity * ~kept[..., None])
    polish = adjoint(jax.scipy.linalg.solve_triangular(factor, identity + 0 * factor, lower=True))
    return Basis(matmul(vectors, polish), matmul(transform, polish), kept.sum(-1))


def rounding_of(rows: int, precision: float) -> float:
    """The norm of the rounding errors in a column whose entries are at most 1."""
    return precision * rows**0.5


def squared_cosines(block: Array, count: Array) -> Array:
    """The squared singular values of part of an orthonormal matrix, descending; `count` of them."""
    tall = block if block.shape[-2] >= block.shape[-1] else adjoint(block)
    values = eigvalsh(matmul(adjoint(tall), tall)[None])[0, ..., ::-1]
    return tidied(values, count)


def tidied(cosines: Array, count: Array) -> Array:
    """Squared cosines that are 0 or 1 to rounding become exactly that."""
    xp, eps = namespace(cosines), epsilon(cosines)
    real = first(xp.asarray(count), cosines.shape[-1]) & (cosines > (8 * eps) ** 2)
    return xp.where(real, xp.where(cosines < 1 - 8 * eps, cosines, 1), 0)


def two_wisharts(
    hypothesis: Array, error: Array, dof1: Array, rounding: float
) -> tuple[Array, Array]:
    """The eigenvalues of inv(H + E) H, given rows whose products are H and E; and p.

    p is the rank of H + E: variables that are constant or collinear there are left out.
    """
    xp = namespace(error)
    both = basis(xp.concatenate([hypothesis, error], -2), rounding)
    block = both.vectors[..., : hypothesis.shape[-2], :]
    return squared_cosines(block, xp.minimum(both.rank, dof1)), both.rank


def odds(cosines: Array) -> Array:
    """The eigenvalues of inv(E) H, from those of inv(H + E) H."""
    xp = namespace(cosines)
    return xp.where(cosines == 1, np.inf, cosines / xp.where(cosines == 1, 1, 1 - cosines))


def deviations(table: Array) -> Array:
    """From the means. A second pass removes their rounding, which would hide a collinearity."""
    return centered(centered(table)[0])[0]
