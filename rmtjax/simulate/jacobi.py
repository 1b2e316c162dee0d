"""Eigenvalues of one Wishart matrix against another, from the bidiagonal model."""

import math
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from rmtjax._core.arrays import Array
from rmtjax.linalg.banded import bidiagonal_eigenvalues
from rmtjax.simulate._checks import (
    draws_dtype,
    how_many,
    positive_number,
    whole_number,
    wishart_dof,
)
from rmtjax.simulate._draws import BandSampler, run
from rmtjax.simulate._random import Source
from rmtjax.simulate.chi import Chis
from rmtjax.simulate.edge import jacobi_length, rows_needed


def jacobi_eigenvalues(
    key: Any,
    p: int,
    dof1: float,
    dof2: float,
    draws: int,
    top: int | None = None,
    beta: float = 1,
    *,
    start: int = 0,
) -> Array:
    """Draws of the eigenvalues of inv(H + E) H, for independent p x p Wishart matrices.

    H has `dof1` degrees of freedom and E has `dof2`, above p - 1. These are the null laws of
    MANOVA's roots and of squared canonical correlations. They are the squared singular values of
    a bidiagonal matrix of sines and cosines with beta laws (Edelman and Sutton 2008). The other
    arguments are as in `wishart_eigenvalues`.

    Returns:
        Shape `(draws, top)`, descending, between 0 and 1; by default all `min(p, dof1)` non-zero.

    >>> float(jacobi_eigenvalues(0, p=5, dof1=10, dof2=30, draws=1000).mean().round(2))
    0.25
    """
    p, beta = whole_number(p, "p"), positive_number(beta, "beta")
    dof1, dof2 = wishart_dof(dof1, p, "dof1"), positive_number(dof2, "dof2")
    if dof2 <= p - 1:
        raise ValueError(f"dof2 must exceed p - 1 = {p - 1}, or E is singular; it is {dof2:g}.")
    if dof1 <= p - 1:
        p, dof1, dof2 = math.ceil(dof1), p, dof1 + dof2 - p  # the same non-zero eigenvalues
    top, dtype = how_many(top, p), draws_dtype(key)
    sampler = _Jacobi(rows_needed(p, jacobi_length(p, dof1, dof2), top, beta, dtype), top)
    index = np.arange(sampler.rows)
    chis = [
        Chis.of(beta * (first - index), dtype) for first in (dof1, dof2, p - 1, dof1 + dof2 - p)
    ]
    return run(sampler, key, chis, draws, start)


@dataclass(frozen=True)
class _Jacobi(BandSampler):
    @property
    def entries(self) -> int:
        return 4 * self.rows

    def __call__(self, source: Source, chis: list[Chis]) -> Array:
        logs = [chi.draw_logs(source, 2 * index) for index, chi in enumerate(chis)]
        (cos, sin), (next_cos, next_sin) = _angle(*logs[:2]), _angle(*logs[2:])
        diagonal = cos * jnp.pad(next_sin[:, :-1], [(0, 0), (1, 0)], constant_values=1)
        return jnp.clip(bidiagonal_eigenvalues(diagonal, sin * next_cos, self.top), 0, 1)


def _angle(log_x: Array, log_y: Array) -> tuple[Array, Array]:
    """The cosine and sine of the angle of (x, y)."""
    logit = 2 * (log_x - log_y)
    return jnp.sqrt(jax.nn.sigmoid(logit)), jnp.sqrt(jax.nn.sigmoid(-logit))
