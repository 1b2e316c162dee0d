"""The test that a covariance is a multiple of the identity."""

import dataclasses
from typing import Any

import jax
import numpy as np
from scipy import special

from rmtjax._core.arrays import Array, ArrayLike, beta_of, is_jax, working_dtype
from rmtjax._core.blocks import as_table, blocks
from rmtjax._core.either import centered, choose, constant, first, namespace, squared
from rmtjax._core.members import select
from rmtjax._core.placement import staged
from rmtjax.hypotheses._result import Outcome, pvalue_text, table
from rmtjax.hypotheses._roy import raise_if_all
from rmtjax.hypotheses._sign_flips import LEAST_ROWS, sign_flip_score
from rmtjax.hypotheses._tails import check_method, column_kurtosis, kurtosis, looks_gaussian
from rmtjax.laws.dispersion import Dispersion
from rmtjax.laws.root_over_trace import RootOverTrace
from rmtjax.linalg import Moments, Spectrum, spectrum
from rmtjax.linalg.recognition import raise_if_covariance


class Sphericity(Outcome):
    """`statistic` is John's U, and `z` is U less its null mean, over its null deviation.

    `robust` is true if the null law is that of sign flips, and false if that for Gaussian rows.
    """

    z: Array
    robust: Array

    def _lines(self) -> list[str]:
        rows = [["", "statistic", "z", "p-value"]]
        rows += [["John's U", self.statistic, self.z, pvalue_text(self.log_pvalue)]]
        source = (
            "sign flips, corrected for kurtosis" if self.robust else "the law for Gaussian rows"
        )
        return [
            *table(rows),
            f"The p-value is from {source}.",
            "A small p-value: the columns are correlated, or differ in variance.",
        ]


def sphericity_test(
    X: ArrayLike | Spectrum | Moments, center: bool = True, *, method: str = "auto"
) -> Sphericity:
    """Are the columns uncorrelated, with one variance? Any n and p will do.

    John's (1971) statistic is U = p tr(S^2) / tr(S)^2 - 1, the variance of the eigenvalues over
    their squared mean. For Gaussian rows the p-value matches U's exact null mean, variance and
    skewness, so it holds for small tables too.

    Args:
        X: `(..., n, p)`; or a `Spectrum` or `Moments`, whose rows are then taken as Gaussian.
        center: subtract the column means.
        method: `"exact"` takes the rows as Gaussian, and `"robust"` corrects U for their kurtosis
            and calibrates it by sign flips. `"auto"` is exact if their kurtosis is Gaussian.

    >>> X = np.random.default_rng(0).standard_normal((30, 100))
    >>> print(sphericity_test(X).pvalue > 0.05, sphericity_test(X + X[:, :1]).pvalue < 1e-10)
    True True
    """
    check_method(method)
    rows = None if isinstance(X, Spectrum | Moments) else as_table(X)
    has_rows = rows is not None and rows.shape[-2] >= LEAST_ROWS
    if method == "robust" and not has_rows:
        raise ValueError(f"method='robust' needs the rows themselves, and {LEAST_ROWS} or more.")
    if rows is not None:
        raise_if_covariance(rows, "X")
    given = X if isinstance(X, Spectrum) else spectrum(X if rows is None else rows, center)
    if given.trace is not None:
        raise ValueError("Sphericity needs all the eigenvalues, not only the largest.")
    raise_if_all(given.dof != given.dof, "The spectrum needs its dof.")
    raise_if_all(
        (given.dof <= 1) | (given.p <= 1),
        "Sphericity needs at least two columns and two degrees of freedom (three rows, centred).",
    )
    raise_if_all(given.eigenvalues[..., 0] == 0, "X does not vary: every column is constant.")
    result = _sphericity(given.eigenvalues, given.dof, given.p, beta=given.beta)
    if method == "exact" or not has_rows:
        return result
    return _for_any_rows(result, rows, given.eigenvalues, center=bool(center), method=method)


@staged
def _for_any_rows(
    result: Sphericity, table: Array, eigenvalues: Array, *, center: bool, method: str
) -> Sphericity:
    xp, n = namespace(eigenvalues), table.shape[-2]
    mean, lengths, powers = _sums_of_powers(table, center, constant(eigenvalues.mean(-1)))
    beta = beta_of(table)
    robust = xp.isfinite(result.statistic)
    if method == "auto":
        rows = kurtosis(*constant((lengths, eigenvalues)), center, beta)
        alike = 1 + xp.maximum(constant(result.statistic) - table.shape[-1] / (n - center), 0)
        squares, fourths = constant(powers)
        columns = column_kurtosis(squares, fourths, n, center, beta, alike)
        robust &= ~(looks_gaussian(rows) & looks_gaussian(columns))

    def flipped() -> Sphericity:
        z, score = sign_flip_score(table, mean, lengths, result.statistic, center)
        log_pvalue = (special if xp is np else jax.scipy.special).log_ndtr(-score)
        found = dataclasses.replace(result, log_pvalue=log_pvalue, z=z, robust=robust)
        return select(robust, found, result)

    return choose(robust.any(), flipped, lambda: result)


def _sums_of_powers(table: Array, center: bool, unit: Array) -> tuple[Array, Array, Any]:
    """The mean, each row's squared distance from it, and the columns' sums of the second and
    fourth powers in this unit of variance."""

    def sums(rows: Array) -> tuple[Array, Array, Array]:
        squares = squared(rows)
        scaled = squares / unit[..., None, None]
        return squares.sum(-1), scaled.sum(-2), (scaled**2).sum(-2)

    if is_jax(table):
        rows, mean = centered(table.astype(working_dtype(table)), center)
        lengths, *powers = sums(rows)
        return mean, lengths, powers
    total = sum(block.sum(-2, keepdims=True) for block in blocks(table, -2))
    mean = total * center / table.shape[-2]
    lengths, *powers = zip(*(sums(block - mean) for block in blocks(table, -2)), strict=True)
    return mean, np.concatenate(lengths, -1), [sum(parts) for parts in powers]


@staged
def _sphericity(eigenvalues: Array, dof: Array, p: Array, *, beta: int) -> Sphericity:
    xp = namespace(eigenvalues)
    m = xp.where(xp.minimum(dof, p) > 1, xp.minimum(dof, p), np.nan)
    shares = eigenvalues / eigenvalues[..., :1]
    shares = shares / shares.sum(-1, keepdims=True)
    present = first(xp.asarray(m), shares.shape[-1])
    # m sum(shares^2) - 1, without its cancellation when dof is far above p.
    spread = (present * (m[..., None] * shares - 1) ** 2).sum(-1) / m + (1 - present.sum(-1) / m)
    law = Dispersion(dof, p, beta)
    # One large eigenvalue alone gives this spread, so its probability bounds the p-value below.
    # Far out, where moments say little, that is how noise does it.
    lone_share = (1 + xp.sqrt(xp.maximum(spread, np.finfo(m.dtype).tiny) * (m - 1))) / m
    bound = RootOverTrace(dof[None], p[None], beta).logsf(lone_share)[0] - np.log(2).item()
    return Sphericity(
        statistic=p / m * spread + (p - m) / m,
        log_pvalue=xp.maximum(law.logsf(spread), bound),
        z=(spread - law.mean()) / xp.sqrt(law.var()),
        robust=xp.zeros(spread.shape, bool),
    )
