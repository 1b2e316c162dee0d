"""The power of Roy's largest-root test against an effect of rank one."""

import math

import numpy as np
from scipy.special import chdtri, ndtr

from rmtjax._core.arrays import Array, ArrayLike
from rmtjax.planning._effects import Effect, special
from rmtjax.planning._hurdles import as_design, for_each_design, jacobi_hurdles

NODES, WEIGHTS = np.polynomial.hermite_e.hermegauss(32)


def manova_power(
    noncentrality: ArrayLike,
    p: ArrayLike,
    dof1: ArrayLike,
    dof2: ArrayLike,
    alpha: ArrayLike = 0.05,
) -> Array:
    """The power of Roy's test on `p` responses, when the true means lie on one line.

    For g groups and n rows, `dof1` is g - 1 and `dof2` is n - g, and the noncentrality is the sum
    over the rows of m' inv(Sigma) m, where m is the row's mean less the grand mean (Johnstone and
    Nadler 2017). Accuracy, broadcasting and derivatives are as in `power`.

    >>> print(f"{manova_power(20, p=5, dof1=2, dof2=57):.2f}")
    0.86
    """
    hurdles = for_each_design(jacobi_hurdles, p=p, dof1=dof1, dof2=dof2, alpha=alpha)
    effect = Effect("noncentrality", low=0, null=0, high=math.inf, miss=_miss_means)
    return effect.power(noncentrality, hurdles, (), alpha)


def cca_power(
    correlation: ArrayLike, p: ArrayLike, q: ArrayLike, dof: ArrayLike, alpha: ArrayLike = 0.05
) -> Array:
    """The power of the test of the top canonical correlation between `p` and `q` variables.

    The population has one non-zero `correlation` r, and `dof` is n - 1 after centring. Given one
    set of variables this is `manova_power`, with noncentrality chi2(dof) r^2 / (1 - r^2).

    >>> print(f"{cca_power(0.5, p=4, q=6, dof=99):.2f}")
    0.94
    """
    p, q, dof = as_design(p=p, q=q, dof=dof)
    if np.any(p + q > dof):
        raise ValueError("p + q exceeds dof, so the top correlation is always 1. Plan for more.")
    hurdles = for_each_design(jacobi_hurdles, p=p, q=q, dof=dof - q, alpha=alpha)
    effect = Effect("correlation", low=0, null=0, high=1, miss=_miss_correlation)
    return effect.power(correlation, hurdles, chdtri(dof[..., None], ndtr(NODES)), alpha)


def _miss_means(hurdles: Array, noncentrality: Array, _: Array = None) -> Array:
    """P((Z + sqrt(noncentrality))^2 < hurdle). The offset keeps the slope at 0 finite."""
    mean, bound = (noncentrality + 1e-6) ** 0.5, hurdles**0.5
    return special(mean).ndtr(bound - mean) - special(mean).ndtr(-bound - mean)


def _miss_correlation(hurdles: Array, correlation: Array, chi_squares: Array) -> Array:
    noncentrality = (correlation**2 / (1 - correlation**2))[..., None] * chi_squares
    weights = (WEIGHTS / WEIGHTS.sum()).astype(hurdles.dtype)
    return (_miss_means(hurdles[..., None], noncentrality) * weights).sum(-1)
