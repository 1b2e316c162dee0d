"""Sample covariance matrices, and the Gram matrices that share their eigenvalues."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from rmtjax._core.arrays import Array, ArrayLike, is_jax, matmul, working_dtype
from rmtjax._core.blocks import as_table, blocks
from rmtjax._core.cache import compiled
from rmtjax._core.checks import raise_if_not_finite
from rmtjax._core.either import centered, namespace
from rmtjax._core.pieces import by_pieces, fits_a_kernel, map_pieces
from rmtjax.linalg import cpu
from rmtjax.linalg.hermitian import adjoint, failed_alone, hermitian_part
from rmtjax.linalg.sums import host_sums


def covariance(X: ArrayLike, center: bool = True) -> Array:
    """The covariance of the columns, S[i, j] = sum of x[i] conj(x[j]) over the rows / dof.

    Args:
        X: shape `(..., n, p)`, one sample a row; also a memory map or a SciPy sparse matrix.
        center: subtract the column means, and divide by n - 1 in place of n.

    >>> covariance([[0, 1], [2, 5], [4, 3]])
    array([[4., 2.],
           [2., 4.]])
    """
    table = as_table(X)
    degrees_of_freedom(table, center)
    if is_jax(table):
        result = staged_moments(table, center=center, of_rows=False)
    elif suits_the_kernel(table, of_rows=False):
        kernel = functools.partial(cpu.host_covariance, center=bool(center))
        (result,) = map_pieces(kernel, [table], readable_dtype(table))
    else:
        moments = functools.partial(host_moments, center=center, of_rows=False)
        result = by_pieces(lambda index: moments(table[index] if index else table), table.shape)
    if failed_alone(result, 2):
        raise_for_values(table)
    return result


def degrees_of_freedom(table: Array, center: bool) -> int:
    n, p = table.shape[-2:]
    if n <= center or p == 0:
        raise ValueError(
            f"X has {n} row(s) and {p} column(s), and a covariance needs at least "
            f"{'two rows' if center else 'one row'} and one column. Rows are samples."
        )
    return n - bool(center)


def suits_the_kernel(table: Array, of_rows: bool) -> bool:
    """The kernel takes whole host tables, with moments that fit the cache. BLAS takes the rest."""
    small = cpu.suits_gram(table.shape, working_dtype(table), of_rows)
    return small and fits_a_kernel(table, readable_dtype(table))


def readable_dtype(table: Array) -> np.dtype:
    """The kernel widens single precision as it reads. Other dtypes are converted for it."""
    return table.dtype if table.dtype in (np.float32, np.complex64) else working_dtype(table)


def raise_for_values(table: Array) -> None:
    """Say why one table's covariance is not finite."""
    raise_if_not_finite(table, "X", remedy="fit_spikes takes NaN as a missing value.")
    raise ValueError("The squares of X overflow its dtype. Rescale it.")


@compiled
def staged_moments(table: Array, *, center: bool, of_rows: bool) -> Array:
    """The covariance or, `of_rows`, the n x n matrix with the same non-zero eigenvalues."""
    moments = functools.partial(_moments, center=center, of_rows=of_rows)
    return summed_over_shards(moments, table)(table)


def summed_over_shards(function: Callable[..., Any], table: Array) -> Callable[..., Any]:
    """If the table's rows or columns lie on explicit mesh axes, XLA is left to place the sums."""
    sharding = jax.typeof(table).sharding
    if not any(sharding.spec[-2:]):
        return function
    whole = sharding.update(spec=jax.P(*sharding.spec[:-2]))
    return jax.sharding.auto_axes(function, out_sharding=whole)


def _moments(table: Array, *, center: bool, of_rows: bool) -> Array:
    table = table.astype(working_dtype(table))
    if center:
        table = centered(table)[0]
    moments = _products(table * (table.shape[-2] - center) ** -0.5, of_rows, matmul)
    return _spoil_if_not_finite(hermitian_part(moments))


def host_moments(table: Array, *, center: bool, of_rows: bool) -> np.ndarray:
    """The same in one pass over blocks."""
    with np.errstate(invalid="ignore", over="ignore"):
        if center and not of_rows:
            total = host_sums(table).rounded.scatter
        else:
            parts = (centered(block, center)[0] for block in blocks(table, -1 if of_rows else -2))
            total = sum(_products(part, of_rows, np.matmul) for part in parts)
        return _spoil_if_not_finite(total / (table.shape[-2] - center))


def _products(table: Array, of_rows: bool, multiply: Array) -> Array:
    vectors = table if of_rows else table.swapaxes(-1, -2)
    return multiply(vectors, adjoint(vectors))


def _spoil_if_not_finite(moments: Array) -> Array:
    xp = namespace(moments)
    finite = xp.isfinite(moments.diagonal(axis1=-2, axis2=-1)).all(-1)
    return xp.where(finite[..., None, None], moments, xp.nan)
