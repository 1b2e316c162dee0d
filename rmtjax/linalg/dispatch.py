"""Which solver serves which platform. Nothing here has a derivative."""

import functools
from collections.abc import Sequence

import numpy as np

from rmtjax._core.arrays import Array
from rmtjax._core.either import matmul, namespace
from rmtjax._core.pieces import by_pieces
from rmtjax.linalg import cpu, gpu, portable
from rmtjax.linalg.chunks import memberwise
from rmtjax.linalg.hermitian import adjoint, real_dtype
from rmtjax.linalg.moments import staged_moments
from rmtjax.linalg.routine import eigh_results, routine, svd_results

eigh = routine("rmtjax_eigh", eigh_results, cpu=cpu.eigh, cuda=gpu.eigh, default=portable.eigh)


def svd_on_cpu(stack: Array, *, vectors: bool) -> Sequence[Array]:
    """For NumPy arrays that a kernel can read, or inside an XLA program."""
    if cpu.suits_svd(stack.shape, stack.dtype):
        return cpu.svd(stack, vectors=vectors)
    solve = functools.partial(_svd_after_qr, vectors=vectors)
    if isinstance(stack, np.ndarray):
        return by_pieces(lambda index: solve(stack[index]), stack.shape)
    return memberwise(solve, stack)


def _svd_after_qr(stack: Array, *, vectors: bool) -> Sequence[Array]:
    xp, wide = namespace(stack), stack.shape[-2] < stack.shape[-1]
    found = xp.linalg.qr(stack.mT if wide else stack, "reduced" if vectors else "r")
    triangle = found.R if vectors else found
    values, *bases = cpu.svd((triangle.mT if wide else triangle).copy(), vectors=vectors)
    if vectors:
        u, vh = bases
        bases = [u, matmul(vh, found.Q.mT)] if wide else [matmul(found.Q, u), vh]
    return [values, *bases]


svd = routine("rmtjax_svd", svd_results, cpu=svd_on_cpu, default=portable.svd)

tridiagonal_eigvalsh = routine(
    "rmtjax_tridiagonal_eigvalsh",
    lambda diagonal, off_diagonal, top: [((top,), diagonal[1])],
    cpu=cpu.tridiagonal_eigvalsh,
    cuda=gpu.tridiagonal_eigvalsh,
    default=portable.tridiagonal_eigvalsh,
)

hermitian_product = routine(
    "rmtjax_hermitian_product",
    lambda matrix, vectors: [vectors],
    cpu=cpu.hermitian_product,
    default=lambda matrices, vectors: [matmul(vectors.conj(), matrices).conj()],
)

skinny_product = routine(
    "rmtjax_skinny_product",
    lambda few, many, inner: [((few[0][0], many[0][not inner]), few[1])],
    cpu=cpu.skinny_product,
    default=lambda few, many, inner: [matmul(few, adjoint(many) if inner else many)],
)


def _through_moments(tables: Array, *, center: bool, of_rows: bool) -> Sequence[Array]:
    moments = staged_moments(tables, center=center, of_rows=of_rows)
    return eigh(moments, batch_ndim=moments.ndim - 2, vectors=False)


def _gram_eigvalsh_on_cpu(tables: Array, *, center: bool, of_rows: bool) -> Sequence[Array]:
    # A single table may be sharded by rows, and XLA's product then needs no gather.
    fused = tables.ndim > 2 and cpu.suits_gram(tables.shape, tables.dtype, of_rows)
    return (cpu.gram_eigvalsh if fused else _through_moments)(
        tables, center=center, of_rows=of_rows
    )


gram_eigvalsh = routine(
    "rmtjax_gram_eigvalsh",
    lambda table, center, of_rows: [((table[0][-1 - of_rows],), real_dtype(table[1]))],
    cpu=_gram_eigvalsh_on_cpu,
    default=_through_moments,
)
