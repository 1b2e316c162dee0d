"""The singular value decomposition of stacks, with derivatives that are finite at ties and zero."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import jax
import numpy as np

from rmtjax._core.arrays import Array, ArrayLike, as_numbers, is_jax, matmul
from rmtjax._core.cache import compiled
from rmtjax._core.checks import raise_if_not_finite
from rmtjax._core.pieces import map_pieces
from rmtjax.linalg import dispatch
from rmtjax.linalg.chunks import memberwise
from rmtjax.linalg.derivatives import (
    gaps,
    real_diagonal,
    reciprocal_unless,
    rounding_error,
    spectral_norm,
)
from rmtjax.linalg.eigen import solver_dtype
from rmtjax.linalg.hermitian import adjoint, failed_alone, hermitian_part, unit_scale


class SVD(NamedTuple):
    """The matrix is `(U * S[..., None, :]) @ Vh`."""

    U: Array
    S: Array
    Vh: Array


def svdvals(A: ArrayLike) -> Array:
    """Singular values of real or complex matrices `(..., m, n)`, descending.

    Small ones are as accurate as LAPACK's, since no Gram matrix is formed. A member of a stack
    that is not finite gets NaN; a single such matrix raises `ValueError`.

    >>> svdvals([[3, 0], [0, -4], [0, 0]])
    array([4., 3.])
    """
    return _solve(A, vectors=False)[0]


def svd(A: ArrayLike) -> SVD:
    """The thin decomposition, as NumPy's with `full_matrices=False`; see `svdvals`.

    For k = min(m, n), `U` is `(..., m, k)` and `Vh` is `(..., k, n)`.

    >>> U, S, Vh = svd([[1, 2, 2]])
    >>> S.round(12), (U * S @ Vh).round(12)
    (array([3.]), array([[1., 2., 2.]]))
    """
    values, left, right = _solve(A, vectors=True)
    return SVD(left, values, right)


def _solve(A: ArrayLike, vectors: bool) -> Sequence[Array]:
    matrices = as_numbers(A, "A")
    if matrices.ndim < 2:
        raise ValueError(f"A must be a matrix or a stack of them, but has shape {matrices.shape}.")
    dtype = solver_dtype(matrices)
    results: Sequence[Array]
    if is_jax(matrices):
        results = _staged(matrices.astype(dtype), vectors=vectors)
    else:
        solve = functools.partial(dispatch.svd_on_cpu, vectors=vectors)
        results = map_pieces(solve, [matrices], dtype)
    if failed_alone(results[0], 1):
        raise_if_not_finite(matrices, "A")
        raise np.linalg.LinAlgError("The singular values of A did not converge.")
    return results


@compiled
def _staged(matrices: Array, *, vectors: bool) -> list[Array]:
    return list(_triplets(matrices)) if vectors else [_values(matrices)]


@jax.custom_jvp
def _values(matrices: Array) -> Array:
    return dispatch.svd(matrices, batch_ndim=matrices.ndim - 2, vectors=False)[0]


@jax.custom_jvp
def _triplets(matrices: Array) -> tuple[Array, ...]:
    return tuple(dispatch.svd(matrices, batch_ndim=matrices.ndim - 2, vectors=True))


@_values.defjvp
def _values_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    values, u, vh = _triplets(*primals)
    return values, memberwise(_value_changes, u, vh, *tangents)[0]


@_triplets.defjvp
def _triplets_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    values, u, vh = _triplets(*primals)
    return (values, u, vh), tuple(memberwise(_triplet_changes, u, vh, values, *tangents))


def _value_changes(u: Array, vh: Array, change: Array) -> list[Array]:
    return [(u.conj() * matmul(change, adjoint(vh))).real.sum(-2)]


def _triplet_changes(u: Array, vh: Array, values: Array, change: Array) -> list[Array]:
    """The Hermitian part of U* dA V turns U and V alike, and the rest turns them apart.

    Tied vectors do not turn alike, and null ones not at all. U V* needs only the second part, so
    its derivative is exact at ties.
    """
    scale = unit_scale(spectral_norm(values))  # second derivatives square the divisors
    s, change = values * scale, change * scale[..., None]

    def reciprocal(divisors: Array) -> Array:
        return reciprocal_unless(abs(divisors) <= rounding_error(s)[..., None], divisors)

    right = matmul(change, adjoint(vh))
    inner = matmul(adjoint(u), right)
    hermitian = hermitian_part(inner)
    alike = hermitian * reciprocal(gaps(s))
    apart = (inner - hermitian) * reciprocal(s[..., None, :] + s[..., :, None])
    du, dvh = matmul(u, alike + apart), matmul(apart - alike, vh)
    if u.shape[-2] > vh.shape[-1]:
        du += (right - matmul(u, inner)) * reciprocal(s[..., None, :])
    elif u.shape[-2] < vh.shape[-1]:
        dvh += (matmul(adjoint(u), change) - matmul(inner, vh)) * reciprocal(s[..., :, None])
    return [real_diagonal(inner) / scale, du, dvh]
