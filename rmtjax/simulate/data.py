"""Data whose true components are known."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from rmtjax._core.arrays import Array, ArrayLike, as_floats, is_traced, matmul
from rmtjax._core.either import namespace
from rmtjax.simulate._checks import as_spikes, draws_dtype, positive_number, screened, whole_number
from rmtjax.simulate._draws import Sampler, for_each_member, run, stack_first
from rmtjax.simulate._random import Source

NOISES = "gaussian", "student", "complex"


def spiked_data(
    key: Any,
    n: int,
    p: int,
    spikes: ArrayLike = (),
    draws: int | None = None,
    *,
    components: ArrayLike = None,
    noise: str = "gaussian",
    tail_dof: float = 5,
    toeplitz: ArrayLike = None,
    blocks: Sequence[ArrayLike] | None = None,
    start: int = 0,
) -> Array:
    """`n` rows with mean 0 and covariance I + sum of (spike - 1) v v* (Johnstone 2001).

    With `toeplitz` or `blocks`, each row is then multiplied by that covariance's Cholesky factor.

    Args:
        key: a JAX key, or a whole number for NumPy results in float64.
        spikes: shape `(..., r)`, population eigenvalues. The data is differentiable in them.
        draws: how many data sets; by default one, with no axis for it.
        components: shape `(r, p)`, the directions v, made orthonormal in their order. By default
            each data set has its own, uniformly random.
        noise: the law of the independent entries before mixing, all of variance 1: "gaussian",
            "complex" (Gaussian) or "student", with `tail_dof` degrees of freedom, above 2.
        toeplitz: a number rho for the covariance rho^|i - j|, or a Toeplitz covariance's first
            row, which zeros continue.
        blocks: covariance matrices to put along the diagonal. Columns left over stay white.
        start: the number of the first data set, to make a long run in pieces.

    Returns:
        Shape `(..., n, p)`, or `(..., draws, n, p)`.

    >>> X = spiked_data(0, 20_000, 3, spikes=[9], components=[[0, 1, 0]])
    >>> X.std(0).round(1)
    array([1., 3., 1.])
    """
    n, p = whole_number(n, "n"), whole_number(p, "p")
    spikes = as_spikes(spikes, p)
    if noise not in NOISES:
        raise ValueError(f"noise must be one of {', '.join(map(repr, NOISES))}, not {noise!r}.")
    if positive_number(tail_dof, "tail_dof") <= 2:
        raise ValueError(f"tail_dof must exceed 2, for a finite variance; it is {tail_dof}.")
    sampler = _Spiked(n, p, noise, float(tail_dof), math.prod(spikes.shape[:-1]))
    arrays = spikes, _as_components(components, spikes.shape[-1], p), *_mixing(toeplitz, blocks, p)
    if noise != "complex" and any(map(np.iscomplexobj, jax.tree.leaves(arrays))):
        raise ValueError('Complex components or covariances need noise="complex".')
    dtype = draws_dtype(key, arrays)
    complex_dtype = np.promote_types(dtype, np.complex64)
    arrays = jax.tree.map(
        lambda a: a.astype(complex_dtype if np.iscomplexobj(a) else dtype), arrays
    )
    data = run(sampler, key, arrays, 1 if draws is None else draws, start)
    return data[0] if draws is None else stack_first(data, spikes)


def _as_components(components: ArrayLike, rank: int, p: int) -> Array:
    if components is None:
        return None
    (rows,) = as_floats(components=components)
    rows = rows[None] if rows.ndim == 1 else rows
    if rows.shape != (rank, p):
        raise ValueError(f"components needs a row for each spike, {(rank, p)}, not {rows.shape}.")
    checked = rank and not is_traced(rows)
    if checked and not (np.isfinite(rows).all() and np.linalg.matrix_rank(rows) == rank):
        raise ValueError("components must be finite and linearly independent.")
    return rows


def _mixing(toeplitz: ArrayLike, blocks: Any, p: int) -> tuple[Array, list[Array]]:
    """The correlation of neighbouring columns, or Cholesky factors along the diagonal."""
    if toeplitz is None:
        factors = [_cholesky(block, "Each block") for block in ([] if blocks is None else blocks)]
        if sum(map(len, factors)) > p:
            raise ValueError(f"The blocks cover {sum(map(len, factors))} columns, and p is {p}.")
        return None, factors
    (row,) = as_floats(toeplitz=toeplitz)
    if blocks is not None or row.ndim > 1 or np.iscomplexobj(row) or not 1 <= row.size <= p:
        raise ValueError(f"toeplitz must be 1 to {p} real numbers, and cannot go with blocks.")
    if row.ndim == 0:
        if not is_traced(row) and not abs(row) < 1:
            raise ValueError(f"toeplitz is a correlation, between -1 and 1, not {row}.")
        return row, []
    lags = np.minimum(abs(np.arange(p)[:, None] - np.arange(p)), row.size)
    matrix = namespace(row).append(row, 0)[lags]
    return None, [_cholesky(matrix, "The Toeplitz covariance")]


def _cholesky(matrix: ArrayLike, name: str) -> Array:
    (matrix,) = as_floats(blocks=matrix)
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
        raise ValueError(f"{name} must be a square matrix, not of shape {matrix.shape}.")
    if is_traced(matrix):
        return jnp.linalg.cholesky(matrix)
    host = np.asarray(matrix)
    if not np.allclose(host, host.conj().T, rtol=0, atol=1e-5 * np.nan_to_num(abs(host)).max()):
        raise ValueError(f"{name} must be finite and symmetric.")
    try:
        factor = np.linalg.cholesky(host)
    except np.linalg.LinAlgError:
        raise ValueError(f"{name} must be positive definite.") from None
    return namespace(matrix).asarray(factor)


@dataclass(frozen=True)
class _Spiked(Sampler):
    n: int
    p: int
    noise: str
    tail_dof: float
    members: int

    @property
    def entries(self) -> int:
        return max(1, self.members) * self.n * self.p

    def __call__(self, source: Source, parameters: Any) -> Array:
        spikes, components, rho, factors = parameters
        real = spikes.dtype
        dtype = np.promote_types(real, np.complex64) if self.noise == "complex" else real
        white = self._white(source, dtype)
        if components is None:
            directions = source.normal(2, (spikes.shape[-1], self.p), dtype)
            basis = lax.platform_dependent(directions, cuda=_gram_schmidt, default=_orthonormal)
        else:
            basis = _orthonormal(components)

        def data(spikes: Array) -> Array:
            spikes, nan_if_bad = screened(spikes)
            X = white + matmul(matmul(white, basis.conj()) * (jnp.sqrt(spikes) - 1), basis.mT)
            return (_by_blocks(X, factors) if rho is None else _autoregress(X, rho)) * nan_if_bad

        return for_each_member(data, spikes)

    def _white(self, source: Source, dtype: np.dtype) -> Array:
        shape = self.n, self.p
        if self.noise != "student":
            return source.normal(0, shape, dtype)
        # Bailey's (1994) polar method, in the form that rejects nothing.
        wait, turn = (source.exponential(0, shape, dtype), source.uniform(1, shape, dtype))
        squared_radius = (self.tail_dof - 2) * jnp.expm1(2 / self.tail_dof * wait)
        return jnp.sqrt(squared_radius) * jnp.cos(np.pi * turn)


def _orthonormal(rows: Array) -> Array:
    """Columns with the span of the rows, in their order."""
    return jnp.linalg.qr(rows.mT)[0]


def _gram_schmidt(rows: Array) -> Array:
    """The same up to signs. XLA's QR on a GPU takes the members of a stack one by one."""

    def add(index: Array, basis: Array) -> Array:
        row = lax.dynamic_slice_in_dim(rows, index, 1, -2)
        for _ in range(2):  # twice is enough (Kahan)
            row -= ((row * basis.conj()).sum(-1, keepdims=True) * basis).sum(-2, keepdims=True)
        row /= jnp.linalg.norm(row, axis=-1, keepdims=True)
        return lax.dynamic_update_slice_in_dim(basis, row, index, -2)

    return lax.fori_loop(0, rows.shape[-2], add, jnp.zeros_like(rows)).mT if rows.size else rows.mT


def _by_blocks(X: Array, factors: list[Array]) -> Array:
    *parts, rest = jnp.split(X, np.cumsum([len(factor) for factor in factors], dtype=int), -1)
    return jnp.concatenate([*map(matmul, parts, [factor.T for factor in factors]), rest], -1)


def _autoregress(X: Array, rho: Array) -> Array:
    """The Cholesky factor of rho^|i - j|, applied to each row."""
    return lax.platform_dependent(X, rho, cpu=_column_by_column, default=_by_doubling)


def _by_doubling(X: Array, rho: Array) -> Array:
    """In log p steps, since an accelerator pays for each."""
    p = X.shape[-1]
    X *= jnp.where(jnp.arange(p) == 0, 1, jnp.sqrt(1 - rho**2))
    for step in range(math.ceil(math.log2(p))):
        X += rho * jnp.pad(X, [(0, 0)] * (X.ndim - 1) + [(2**step, 0)])[..., :p]
        rho *= rho
    return X


def _column_by_column(X: Array, rho: Array) -> Array:
    def step(previous: Array, fresh: Array) -> tuple[Array, Array]:
        column = rho * previous + jnp.sqrt(1 - rho**2) * fresh
        return column, column

    columns = jnp.moveaxis(X, -1, 0)
    later = lax.scan(step, columns[0], columns[1:])[1]
    return jnp.moveaxis(jnp.concatenate([columns[:1], later]), 0, -1)
