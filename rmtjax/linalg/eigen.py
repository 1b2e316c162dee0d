"""Eigenvalues and eigenvectors of stacks of Hermitian matrices."""

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rmtjax._core import routing
from rmtjax._core.arrays import Array, ArrayLike, is_jax, working_dtype
from rmtjax._core.cache import compiled
from rmtjax._core.devices import host_arithmetic, to_numpy
from rmtjax._core.pieces import map_pieces
from rmtjax.linalg import cpu
from rmtjax.linalg.derivatives import eigenpairs, eigenvalues
from rmtjax.linalg.generalized import generalized_eigh
from rmtjax.linalg.hermitian import as_square, failed_alone, raise_if_unsound

_KERNEL_DTYPES = frozenset(map(np.dtype, "fdFD"))


class Eigenpairs(NamedTuple):
    """`eigenvectors[..., :, i]` belongs to `eigenvalues[..., i]`."""

    eigenvalues: Array
    eigenvectors: Array


def eigvalsh(S: ArrayLike, B: ArrayLike | None = None) -> Array:
    """Eigenvalues of real symmetric or complex Hermitian matrices, ascending.

    Args:
        S: shape `(..., p, p)`. The matrix solved is (S + S*) / 2.
        B: positive definite matrices, for the problem S v = w B v. Batch axes broadcast.

    Returns:
        Shape `(..., p)`. A member of a stack that is not finite, or not symmetric within 1% of
        its largest entry, gets NaN; a single such matrix raises `ValueError`.

    >>> eigvalsh([[2, 1], [1, 2]])
    array([1., 3.])
    """
    return _solve(S, B, vectors=False)[0]


def eigh(S: ArrayLike, B: ArrayLike | None = None) -> Eigenpairs:
    """Ascending eigenvalues and orthonormal eigenvectors, one a column; see `eigvalsh`.

    With `B`, the vectors satisfy V* B V = I. Their signs are arbitrary, as in NumPy.

    >>> values, vectors = eigh([[2, 1], [1, 2]])
    >>> (vectors * values) @ vectors.T
    array([[2., 1.],
           [1., 2.]])
    """
    return Eigenpairs(*_solve(S, B, vectors=True))


def solver_dtype(*matrices: Array) -> np.dtype:
    """The working dtype, except that NumPy's single precision is kept, as NumPy keeps it."""
    single = all(matrix.dtype.char in "fF" for matrix in matrices)
    return np.result_type(*(m.dtype for m in matrices)) if single else working_dtype(*matrices)


def eigh_operations(shape: tuple[int, ...], vectors: bool) -> float:
    """Roughly the arithmetic of solving a stack of this shape."""
    return (6 if vectors else 2) * (shape[-1] + 8) * math.prod(shape)


def _solve(S: ArrayLike, B: ArrayLike | None, vectors: bool) -> Sequence[Array]:
    results: Sequence[Array]
    if B is None and _is_ready(S):  # the checks below cost more than a matrix of 32 rows
        results = _on_a_gpu(S, S.dtype, vectors) or cpu.host_eigh(S, vectors=vectors)
        if S.ndim > 2 or not math.isnan(results[0][0]):
            return results
    named = {"S": as_square(S, "S")}
    if B is not None:
        named["B"] = as_square(B, "B")
        _check_pair(*named.values())
    dtype = solver_dtype(*named.values())
    matrices = list(named.values())
    if is_jax(matrices):
        results = _staged(*(m.astype(dtype, copy=False) for m in matrices), vectors=vectors)
    else:
        results = _on_host(np.broadcast_arrays(*matrices), dtype, vectors)
    if failed_alone(results[0], 1):
        for name, matrix in zip(named, matrices, strict=True):
            raise_if_unsound(matrix.astype(dtype), name)
        if B is None:
            raise np.linalg.LinAlgError("The eigenvalues of S did not converge.")
        raise ValueError("B is not positive definite. Drop collinear variables, or add a ridge.")
    return results


def _on_a_gpu(stack: np.ndarray, dtype: np.dtype, vectors: bool) -> Sequence[np.ndarray] | None:
    solve = functools.partial(_staged, vectors=vectors)
    return routing.on_a_gpu(solve, stack, dtype, eigh_operations(stack.shape, vectors))


def _on_host(stacks: Sequence[np.ndarray], dtype: np.dtype, vectors: bool) -> Sequence[np.ndarray]:
    if len(stacks) == 1 and (results := _on_a_gpu(stacks[0], dtype, vectors)):
        return results
    if len(stacks) == 1 or cpu.suits_pairs(stacks[0].shape):
        return map_pieces(functools.partial(cpu.host_eigh, vectors=vectors), stacks, dtype)
    with host_arithmetic():
        return map_pieces(lambda a, b: to_numpy(_staged(a, b, vectors=vectors)), stacks, dtype)


def _is_ready(S: ArrayLike) -> bool:
    return (
        type(S) is np.ndarray
        and S.dtype in _KERNEL_DTYPES
        and S.ndim >= 2
        and S.shape[-1] == S.shape[-2] > 0
        and S.flags.c_contiguous
    )


def _check_pair(a: Array, b: Array) -> None:
    axes = zip(a.shape[::-1], b.shape[::-1], strict=False)
    if a.shape[-1] != b.shape[-1] or any(i != j and 1 not in (i, j) for i, j in axes):
        raise ValueError(f"S has shape {a.shape} and B has shape {b.shape}: they must match.")


@compiled
def _staged(a: Array, b: Array | None = None, *, vectors: bool) -> list[Array]:
    if b is not None:
        return generalized_eigh(a, b, vectors=vectors)
    return list(eigenpairs(a)) if vectors else [eigenvalues(a)]
