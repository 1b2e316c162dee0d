"""The largest eigenvalues and their vectors."""

import functools
import numbers

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from rmtjax._core.arrays import Array, ArrayLike, is_jax, matmul
from rmtjax._core.cache import compiled
from rmtjax._core.either import namespace
from rmtjax.linalg import lanczos
from rmtjax.linalg.derivatives import eigenpairs, rounding_error
from rmtjax.linalg.eigen import Eigenpairs, eigh, solver_dtype
from rmtjax.linalg.hermitian import (
    adjoint,
    as_square,
    failed_alone,
    hermitian_part,
    raise_if_unsound,
    real_dtype,
)
from rmtjax.linalg.routine import routine


def top_eigh(S: ArrayLike, k: int) -> Eigenpairs:
    """The `k` largest eigenvalues, descending, and their eigenvectors, one a column.

    Each vector's largest entry is positive. A large matrix costs a few dozen products with a
    block of vectors, and so does a derivative of the values; one of the vectors costs an `eigh`.
    Input is as for `eigvalsh`.

    >>> values, vectors = top_eigh([[3, 0, 0], [0, 2, 2], [0, 2, 2]], 2)
    >>> values.round(12), vectors.shape
    (array([4., 3.]), (3, 2))
    """
    matrices = as_square(S, "S")
    p = matrices.shape[-1]
    if not isinstance(k, numbers.Integral) or not 1 <= k <= p:
        raise ValueError(f"k must be a whole number from 1 to p = {p}, not {k}.")
    matrices = matrices.astype(solver_dtype(matrices), copy=False)
    if is_jax(matrices):
        values, vectors = _staged(matrices, k=int(k))
    elif not lanczos.pays(p, k):
        values, vectors = _last(*eigh(matrices), k)
    else:
        values, vectors = _on_host(matrices, int(k))
    if failed_alone(values, 1):
        raise_if_unsound(matrices, "S")
    return Eigenpairs(values, vectors)


def with_largest_entry_positive(vectors: Array) -> Array:
    """Fix the sign, or the phase, of each column."""
    xp = namespace(vectors)
    largest = xp.take_along_axis(vectors, abs(vectors).argmax(-2, keepdims=True), -2)
    return vectors * (largest.conj() * abs(largest) ** -1)


def _last(values: Array, vectors: Array, k: int) -> tuple[Array, Array]:
    return values[..., ::-1][..., :k], with_largest_entry_positive(vectors[..., ::-1][..., :k])


def _on_host(matrices: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    """In NumPy, which needs no copy of the matrix and no program for its size."""
    values = np.empty((*matrices.shape[:-2], k), real_dtype(matrices.dtype))
    vectors = np.empty((*matrices.shape[:-1], k), matrices.dtype)
    with np.errstate(all="ignore"):  # a bad member is to be NaN
        for index in np.ndindex(matrices.shape[:-2]):
            matrix = matrices[index]
            # A column-major matrix is read as its transpose, whose vectors are the conjugates.
            flipped = matrix.flags.f_contiguous
            readable = np.ascontiguousarray(matrix.T if flipped else matrix)
            values[index], found = lanczos.top_pairs(readable, k)
            vectors[index] = found.conj() if flipped else found
        return values, with_largest_entry_positive(vectors)


@compiled
def _staged(matrices: Array, *, k: int) -> tuple[Array, Array]:
    if not lanczos.pays(matrices.shape[-1], k):
        return _last(*eigenpairs(matrices), k)
    values, vectors = _top_pairs(k, matrices)
    return values, with_largest_entry_positive(vectors)


def _one_by_one(matrices: Array, *, k: int) -> list[Array]:
    """In a loop, since under `vmap` every member would pay for every fallback."""
    if matrices.ndim == 2:
        return list(lanczos.top_pairs(matrices, k))
    return lax.map(functools.partial(_one_by_one, k=k), matrices)


_iterate = routine(
    "rmtjax_top_eigh",
    lambda matrix, k: [((k,), real_dtype(matrix[1])), ((matrix[0][0], k), matrix[1])],
    default=_one_by_one,
)


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def _top_pairs(k: int, matrices: Array) -> tuple[Array, Array]:
    values, vectors = _iterate(matrices, batch_ndim=matrices.ndim - 2, k=k)
    return values, vectors


@_top_pairs.defjvp
def _top_pairs_jvp(k: int, primals: Array, tangents: Array) -> tuple[Array, Array]:
    values, vectors = _top_pairs(k, *primals)
    push = matmul(hermitian_part(tangents[0]), vectors)
    # Under jit this decomposition is dropped unless the vectors' derivative is used.
    all_values, all_vectors = eigenpairs(*primals)
    gaps = values[..., None, :] - all_values[..., :, None]
    tied = abs(gaps) <= rounding_error(all_values)[..., None]
    turn = jnp.where(tied, 0, 1 / jnp.where(tied, 1, gaps)) * matmul(adjoint(all_vectors), push)
    return (values, vectors), ((vectors.conj() * push).real.sum(-2), matmul(all_vectors, turn))
