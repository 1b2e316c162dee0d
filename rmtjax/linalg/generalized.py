"""The problem A v = w B v, reduced to an ordinary one by the Cholesky factor of B."""

import functools
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from rmtjax._core.arrays import Array, matmul
from rmtjax._core.either import epsilon, squared
from rmtjax.linalg import cpu
from rmtjax.linalg.chunks import memberwise
from rmtjax.linalg.derivatives import (
    eigenpairs,
    eigenvalues,
    in_basis,
    perturb,
    quadratic_forms,
    ties,
)
from rmtjax.linalg.hermitian import GOLDEN_RATIO, adjoint, hermitian_part, is_sound
from rmtjax.linalg.routine import eigh_results, routine


def generalized_eigh(a: Array, b: Array, *, vectors: bool) -> list[Array]:
    """Ascending eigenvalues, and vectors with V* B V = I if asked. A bad member is NaN."""
    a, b = a + jnp.zeros_like(b), b + jnp.zeros_like(a)  # broadcast, over devices too
    return list(_pairs(a, b)) if vectors else [_values(a, b)]


@jax.custom_jvp
def _values(a: Array, b: Array) -> Array:
    return _solve(a, b, batch_ndim=a.ndim - 2, vectors=False)[0]


@jax.custom_jvp
def _pairs(a: Array, b: Array) -> tuple[Array, ...]:
    return tuple(_solve(a, b, batch_ndim=a.ndim - 2, vectors=True))


@_values.defjvp
def _values_jvp(primals: tuple[Array, Array], tangents: tuple[Array, Array]) -> tuple[Array, Array]:
    values, vectors = _pairs(*primals)
    of_a, of_b = memberwise(quadratic_forms, vectors, *tangents)
    return values, of_a - values * of_b


@_pairs.defjvp
def _pairs_jvp(primals: tuple[Array, Array], tangents: tuple[Array, Array]) -> tuple[Array, Array]:
    values, vectors = _pairs(*primals)
    return (values, vectors), tuple(memberwise(_pair_changes, vectors, values, *tangents))


def _pair_changes(vectors: Array, values: Array, da: Array, db: Array) -> list[Array]:
    """V (I - V* dB V / 2) stays orthonormal in B, and in that basis the problem is ordinary."""
    half = in_basis(vectors, db) / 2
    change = in_basis(vectors, da) - half * (values[..., None, :] + values[..., :, None])
    value_changes, turns = perturb(values, vectors, change, ties(values))
    return [value_changes, turns - matmul(vectors, half)]


def _in_steps(a: Array, b: Array, *, vectors: bool) -> list[Array]:
    factor = lax.linalg.cholesky(hermitian_part(b), symmetrize_input=False)
    sound = (is_sound(a) & is_sound(b) & _is_definite(factor))[..., None, None]
    a = jnp.where(sound, hermitian_part(a), jnp.nan)
    reduced = hermitian_part(_divide(factor, adjoint(_divide(factor, a))))
    if not vectors:
        return [eigenvalues(reduced)]
    values, columns = eigenpairs(reduced)
    return [values, _divide(factor, columns, by_adjoint=True)]


def _is_definite(factor: Array) -> Array:
    """Is the least eigenvalue of B, scaled to a unit diagonal, clear of rounding?

    The pivots do not tell, but a step of inverse iteration does.
    """
    p, deviations = factor.shape[-1], jnp.sqrt(squared(factor).sum(-1, keepdims=True))
    trial = (np.arange(p)[:, None] * GOLDEN_RATIO % 1 - 0.3).astype(deviations.dtype)
    half = _divide(factor, (deviations * trial).astype(factor.dtype))
    whole = _divide(factor, half, by_adjoint=True) * deviations
    before, after = (squared(vector).sum((-2, -1)) for vector in (half, whole))
    return before > 4 * p**0.5 * epsilon(after) * after


def _divide(factor: Array, matrices: Array, by_adjoint: bool = False) -> Array:
    return lax.linalg.triangular_solve(
        factor, matrices, left_side=True, lower=True, transpose_a=by_adjoint, conjugate_a=by_adjoint
    )


def _in_chunks(a: Array, b: Array, *, vectors: bool) -> Sequence[Array]:
    return memberwise(functools.partial(_in_steps, vectors=vectors), a, b)


def _on_cpu(a: Array, b: Array, *, vectors: bool) -> Sequence[Array]:
    return (cpu.eigh if cpu.suits_pairs(a.shape) else _in_chunks)(a, b, vectors=vectors)


_solve = routine("rmtjax_generalized_eigh", eigh_results, cpu=_on_cpu, default=_in_chunks)
