"""The problem A v = w B v, reduced to an ordinary one by the Cholesky factor of B."""

import functools
from collections.abc import Sequence

import jax.numpy as jnp
import numpy as np
from jax import lax

from rmtjax._core.arrays import Array
from rmtjax._core.either import epsilon, squared
from rmtjax.linalg import cpu
from rmtjax.linalg.derivatives import eigenpairs, eigenvalues, fused
from rmtjax.linalg.hermitian import GOLDEN_RATIO, adjoint, hermitian_part, is_sound
from rmtjax.linalg.routine import eigh_results, routine


def generalized_eigh(a: Array, b: Array, *, vectors: bool) -> list[Array]:
    """Ascending eigenvalues, and vectors with V* B V = I if asked. A bad member is NaN."""

    def at_once(*pair: Array) -> list[Array]:
        a, b = jnp.broadcast_arrays(*pair)
        return list(_at_once(a, b, batch_ndim=a.ndim - 2, vectors=vectors))

    return fused(at_once, functools.partial(_in_steps, vectors=vectors))(a, b)


def _in_steps(a: Array, b: Array, *, vectors: bool) -> list[Array]:
    factor = lax.linalg.cholesky(hermitian_part(b), symmetrize_input=False)
    sound = (is_sound(a) & is_sound(b) & _is_definite(lax.stop_gradient(factor)))[..., None, None]
    a, factor = jnp.broadcast_arrays(jnp.where(sound, hermitian_part(a), jnp.nan), factor)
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


def _on_cpu(a: Array, b: Array, *, vectors: bool) -> Sequence[Array]:
    return (cpu.eigh if cpu.suits_pairs(a.shape) else _in_steps)(a, b, vectors=vectors)


_at_once = routine("rmtjax_generalized_eigh", eigh_results, cpu=_on_cpu, default=_in_steps)
