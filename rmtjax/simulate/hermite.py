"""Eigenvalues of Gaussian symmetric matrices, from the tridiagonal model."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from rmtjax._core.arrays import Array
from rmtjax.linalg import tridiagonal_eigvalsh
from rmtjax.simulate._checks import draws_dtype, how_many, positive_number, whole_number
from rmtjax.simulate._draws import BandSampler, run
from rmtjax.simulate._random import Source
from rmtjax.simulate.chi import Chis
from rmtjax.simulate.edge import rows_needed


def hermite_eigenvalues(
    key: Any, p: int, draws: int, top: int | None = None, beta: float = 1, *, start: int = 0
) -> Array:
    """Draws of the eigenvalues of p x p Gaussian ensembles: GOE, GUE and GSE at beta 1, 2 and 4.

    Off-diagonal entries have variance 1 / p, so the spectrum fills the semicircle on (-2, 2), and
    the joint density is proportional to prod |x_i - x_j|^beta exp(-beta p sum x_i^2 / 4). The
    model has N(0, 2) on its diagonal and chi(beta (p - i)) beside it, over sqrt(beta p) (Dumitriu
    and Edelman 2002). The other arguments are as in `wishart_eigenvalues`.

    Returns:
        Shape `(draws, top)`, descending; by default all p.

    >>> float(hermite_eigenvalues(0, p=10_000, draws=10, top=1).mean().round(1))
    2.0
    """
    p, beta = whole_number(p, "p"), positive_number(beta, "beta")
    top, dtype = how_many(top, p), draws_dtype(key)
    sampler = _Hermite(rows_needed(p, p ** (1 / 3), top, beta, dtype), top)
    chis = Chis.of(beta * (p - 1.0 - np.arange(sampler.rows)), dtype)
    return run(sampler, key, (chis, dtype.type((beta * p) ** -0.5)), draws, start)


@dataclass(frozen=True)
class _Hermite(BandSampler):
    @property
    def entries(self) -> int:
        return 2 * self.rows

    def __call__(self, source: Source, parameters: Any) -> Array:
        chis, scale = parameters
        diagonal = 2**0.5 * source.normal(2, (self.rows,), scale.dtype)
        beside = chis.draw(source, 0)[:, :-1]
        return tridiagonal_eigvalsh(diagonal, beside, top=self.top)[..., ::-1] * scale
