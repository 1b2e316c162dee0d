"""Eigenvalues of sample covariance matrices, from the bidiagonal and band models."""

import math
from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
import numpy as np

from rmtjax._core.arrays import Array, ArrayLike
from rmtjax.linalg.banded import band_eigenvalues, bidiagonal_eigenvalues
from rmtjax.simulate._checks import (
    as_spikes,
    draws_dtype,
    how_many,
    positive_number,
    screened,
    whole_number,
    wishart_dof,
)
from rmtjax.simulate._draws import BandSampler, for_each_member, run, stack_first
from rmtjax.simulate._random import Source
from rmtjax.simulate.chi import Chis
from rmtjax.simulate.edge import rows_needed, wishart_length


def wishart_eigenvalues(
    key: Any,
    dof: float,
    p: int,
    draws: int,
    spikes: ArrayLike = (),
    top: int | None = None,
    beta: float = 1,
    *,
    start: int = 0,
) -> Array:
    """Draws of the eigenvalues of X* X / dof, where X has `dof` Gaussian rows of `p` variables.

    They are those of L* L / (beta dof), for a band matrix with chi(beta (dof - i)) on its diagonal,
    chi(beta (p - r - i)) r places below, normals between, and its first r rows scaled by the roots
    of the r spikes (Dumitriu and Edelman 2002; Bloemendal and Virag 2016). The top eigenvalues need
    only its first rows, in number proportional to p^(1/3).

    Args:
        key: a JAX key, or a whole number for NumPy results in float64.
        dof: the degrees of freedom; whole, or any number above p - 1.
        p: the number of variables, which may exceed `dof`.
        draws: how many matrices.
        spikes: shape `(..., r)`, population eigenvalues; the other p - r are 1. List all p for a
            general population. Draws are differentiable in them.
        top: how many of the largest eigenvalues; by default all `min(dof, p)` non-zero ones.
        beta: 1 for real data and 2 for complex; with at most one spike, any positive number.
        start: the number of the first draw, to make a long run in pieces.

    Returns:
        Shape `(..., draws, top)`, descending. Members of a stack share their random numbers.

    >>> largest = wishart_eigenvalues(0, dof=10, p=10, draws=10_000, spikes=[3], top=1)
    >>> float((largest > 4.25).mean().round(1))
    0.5
    """
    p, beta = whole_number(p, "p"), positive_number(beta, "beta")
    dof, spikes = wishart_dof(dof, p, "dof"), as_spikes(spikes, p)
    size, rank = min(math.ceil(dof), p), spikes.shape[-1]
    top, width, dtype = how_many(top, size), max(rank, 1), draws_dtype(key, spikes)
    if rank > 1 and beta not in (1, 2):
        raise ValueError(f"Several spikes need beta 1 or 2, not {beta:g}. Any beta takes one.")
    # A spike below 1 pushes the top eigenvectors further down, by at most one place.
    rows = rows_needed(size, wishart_length(dof, p), top + rank, beta, dtype, width)
    sampler = _Wishart(rows, top, width, rank > 1 and beta == 2, math.prod(spikes.shape[:-1]))
    index = np.arange(rows)
    chis = [Chis.of(beta * (first - index), dtype) for first in (dof, p - width)]
    numbers = np.array([1 / (beta * dof), min(p, rows + width)], dtype)
    return stack_first(
        run(sampler, key, (chis, spikes.astype(dtype), *numbers), draws, start), spikes
    )


@dataclass(frozen=True)
class _Wishart(BandSampler):
    @property
    def entries(self) -> int:
        return max(1, self.members) * self.rows * (self.width + 1)

    def __call__(self, source: Source, parameters: Any) -> Array:
        chis, spikes, scale, p = parameters
        diagonal, lowest = chis[0].draw(source, 0), chis[1].draw(source, 2)

        def eigenvalues(spikes: Array) -> Array:
            spikes, nan_if_bad = screened(spikes)
            roots = jnp.pad(jnp.sqrt(spikes), (0, self.rows + self.width), constant_values=1)
            if self.width == 1:
                values = bidiagonal_eigenvalues(diagonal * roots[: self.rows], lowest, self.top)
            else:
                row = jnp.arange(self.rows)[:, None] + jnp.arange(self.width + 1)
                parts = [diagonal[..., None], self._between(source, roots.dtype), lowest[..., None]]
                columns = jnp.concatenate(parts, -1) * jnp.where(row < p, roots[row], 0)
                values = band_eigenvalues(columns, self.top)
            return jnp.maximum(values, 0) * (scale * nan_if_bad)

        return for_each_member(eigenvalues, spikes)

    def _between(self, source: Source, dtype: np.dtype) -> Array:
        """Each real and imaginary part has variance 1, as in the chi variables."""
        shape = self.rows, self.width - 1
        if self.is_complex:
            return source.normal(4, shape, np.promote_types(dtype, np.complex64)) * 2**0.5
        return source.normal(4, shape, dtype)
