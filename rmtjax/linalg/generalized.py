"""The problem A v = w B v, reduced to an ordinary one by the Cholesky factor of B."""

import jax.numpy as jnp
from jax import lax

from rmtjax._arrays import Array
from rmtjax.linalg.derivatives import eigenpairs, eigenvalues
from rmtjax.linalg.hermitian import adjoint, hermitian_part, is_sound


def generalized_eigh(a: Array, b: Array, *, vectors: bool) -> list[Array]:
    """Ascending eigenvalues, and vectors with V* B V = I if asked. A bad member is NaN."""
    factor = lax.linalg.cholesky(hermitian_part(b), symmetrize_input=False)
    sound = (is_sound(a) & is_sound(b))[..., None, None]
    a, factor = jnp.broadcast_arrays(jnp.where(sound, hermitian_part(a), jnp.nan), factor)
    reduced = hermitian_part(_divide(factor, adjoint(_divide(factor, a))))
    if not vectors:
        return [eigenvalues(reduced)]
    values, columns = eigenpairs(reduced)
    return [values, _divide(factor, columns, by_adjoint=True)]


def _divide(factor: Array, matrices: Array, by_adjoint: bool = False) -> Array:
    return lax.linalg.triangular_solve(
        factor, matrices, left_side=True, lower=True, transpose_a=by_adjoint, conjugate_a=by_adjoint
    )
