"""Eigenvalues and eigenvectors of JAX arrays, with derivatives that stay finite at ties."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from rmtjax._core.arrays import Array, matmul
from rmtjax.linalg import dispatch
from rmtjax.linalg.chunks import memberwise
from rmtjax.linalg.hermitian import adjoint, hermitian_part, unit_scale
from rmtjax.linalg.moments import staged_moments


@jax.custom_jvp
def eigenvalues(matrices: Array) -> Array:
    return dispatch.eigh(matrices, batch_ndim=matrices.ndim - 2, vectors=False)[0]


@jax.custom_jvp
def eigenpairs(matrices: Array) -> tuple[Array, Array]:
    values, vectors = dispatch.eigh(matrices, batch_ndim=matrices.ndim - 2, vectors=True)
    return values, vectors


@eigenvalues.defjvp
def _eigenvalues_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    values, vectors = eigenpairs(*primals)
    return values, memberwise(quadratic_forms, vectors, *tangents)[0]


@eigenpairs.defjvp
def _eigenpairs_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    values, vectors = eigenpairs(*primals)
    return (values, vectors), tuple(memberwise(_eigenpair_changes, vectors, values, *tangents))


def quadratic_forms(vectors: Array, *changes: Array) -> list[Array]:
    """The diagonal of V* dS V, for each dS."""
    return [(vectors.conj() * matmul(change, vectors)).real.sum(-2) for change in changes]


def _eigenpair_changes(vectors: Array, values: Array, change: Array) -> list[Array]:
    return list(perturb(values, vectors, in_basis(vectors, change), ties(values)))


def fused(kernel: Callable[..., Any], in_steps: Callable[..., Any]) -> Callable[..., Any]:
    """`kernel` where no derivative is taken, and otherwise the same function `in_steps`."""
    function = jax.custom_jvp(kernel)
    function.defjvp(functools.partial(jax.jvp, in_steps))
    return function


def gram_eigenvalues(tables: Array, center: bool, of_rows: bool) -> Array:
    """The eigenvalues of `staged_moments`."""
    options = {"center": center, "of_rows": of_rows}

    def at_once(tables: Array) -> Array:
        return dispatch.gram_eigvalsh(tables, batch_ndim=tables.ndim - 2, **options)[0]

    def in_steps(tables: Array) -> Array:
        return eigenvalues(staged_moments(tables, **options))

    is_split = any(jax.typeof(tables).sharding.spec[-2:])
    return in_steps(tables) if is_split else fused(at_once, in_steps)(tables)


def in_basis(vectors: Array, change: Array) -> Array:
    """V* dS V, for the Hermitian part of dS."""
    return hermitian_part(matmul(adjoint(vectors), matmul(change, vectors)))


def real_diagonal(matrices: Array) -> Array:
    """As a masked sum, whose transpose fuses with its neighbours where a scatter would not."""
    return jnp.where(jnp.eye(matrices.shape[-1], dtype=bool), matrices.real, 0).sum(-2)


def gaps(values: Array) -> Array:
    """Entry (i, j) is values[j] - values[i]."""
    return values[..., None, :] - values[..., :, None]


def spectral_norm(values: Array) -> Array:
    return abs(values).max(-1, keepdims=True, initial=0)


def rounding_error(values: Array, stored: np.dtype | None = None) -> Array:
    """How far apart equal eigenvalues may come out, in their dtype or in the matrix's `stored`."""
    eps = float(jnp.finfo(values.dtype if stored is None else stored).eps)
    return 4 * values.shape[-1] ** 0.5 * eps * spectral_norm(values)


def ties(values: Array) -> Array:
    return abs(gaps(values)) <= rounding_error(values)[..., None]


def reciprocal_unless(ignored: Array, divisors: Array) -> Array:
    """1 / divisors, and zero with a zero derivative where they are `ignored`."""
    return jnp.where(ignored, 0, 1 / jnp.where(ignored, 1, divisors))


def perturb(values: Array, vectors: Array, change: Array, tied: Array) -> tuple[Array, Array]:
    """First-order change of an eigendecomposition. Tied vectors do not turn into each other."""
    scale = unit_scale(spectral_norm(values))  # second derivatives square the gaps
    turn = reciprocal_unless(tied, gaps(values * scale)) * (change * scale[..., None])
    return real_diagonal(change), matmul(vectors, turn)
