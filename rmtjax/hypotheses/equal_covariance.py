"""The two-sample test of equal covariance matrices."""

import numbers

import numpy as np

from rmtjax._core.arrays import Array, ArrayLike, beta_of
from rmtjax._core.either import constant, first, may, namespace, squared
from rmtjax._core.placement import staged
from rmtjax.hypotheses._permutations import permutation_log_pvalues
from rmtjax.hypotheses._result import Outcome, pvalue_text, static, table
from rmtjax.hypotheses._roy import left_out, raise_if_all, roy_log_pvalue
from rmtjax.hypotheses._subspaces import (
    basis,
    deviations,
    odds,
    rounding_of,
    squared_cosines,
)
from rmtjax.hypotheses._tables import as_tables, check_same_columns, screened
from rmtjax.hypotheses._tails import check_method, kurtosis, looks_gaussian
from rmtjax.laws.largest_jacobi_root import RoyRoot
from rmtjax.linalg.recognition import raise_if_covariance


class CovarianceComparison(Outcome):
    """`ratios` are the eigenvalues of inv(S_Y) S_X, descending: X's variance over Y's along the
    directions that tell them apart best. `statistic` is the more significant of the two extremes.

    `log_pvalues` holds the one-sided tests: that X varies more in some direction, and that Y does.
    `robust` is true if they come from permutations, and false if from the law for Gaussian rows.
    """

    ratios: Array
    log_pvalues: Array
    p: Array
    robust: Array
    columns: int = static(0)

    @property
    def pvalues(self) -> Array:
        return namespace(self.log_pvalues).exp(self.log_pvalues)

    def _lines(self) -> list[str]:
        rows = [
            ["", "variance of X over Y", "p-value"],
            ["X varies more in some direction", self.ratios[0], pvalue_text(self.log_pvalues[0])],
            ["Y varies more", self.ratios[max(self.p - 1, 0)], pvalue_text(self.log_pvalues[1])],
            ["either", self.statistic, pvalue_text(self.log_pvalue)],
        ]
        source = "permutations of the rows" if self.robust else "the exact law for Gaussian rows"
        return [*table(rows), f"The p-values are from {source}.", *left_out(self.columns - self.p)]


def equal_covariance_test(
    X: ArrayLike,
    Y: ArrayLike,
    center: bool = True,
    *,
    method: str = "auto",
    permutations: int = 2000,
) -> CovarianceComparison:
    """Do two samples, `(..., n1, p)` and `(..., n2, p)`, have the same covariance?

    The largest and the smallest eigenvalue of inv(S_Y) S_X each get a p-value (Roy 1953), and the
    test's is twice the smaller. For one Gaussian column this is the two-sided F test.

    Args:
        center: subtract each sample's means.
        method: `"exact"` takes the rows as Gaussian, and `"robust"` permutes them between the
            samples. `"auto"` is exact if their kurtosis is that of Gaussian rows.
        permutations: the most to make. No p-value from them is below 2 / (permutations + 1).

    >>> X, Y = np.random.default_rng(0).standard_normal((2, 100, 4))
    >>> print(equal_covariance_test(X, Y * [1, 1, 1, 3]).pvalue < 1e-10)
    True
    """
    check_method(method)
    if not isinstance(permutations, numbers.Integral) or permutations < 1:
        raise ValueError(f"permutations must be a whole number from 1 up, not {permutations!r}.")
    tables, precision = as_tables(X=X, Y=Y)
    for name, sample in zip("XY", tables, strict=True):
        raise_if_covariance(sample, name, "The test needs the rows themselves.")
    check_same_columns(X, Y, (tables[0].shape[-1], tables[1].shape[-1]))
    options = {"center": bool(center), "method": method, "permutations": int(permutations)}
    result = _compare(*tables, precision=precision, **options)
    dof = min(sample.shape[-2] for sample in tables) - bool(center)
    raise_if_all(result.p == 0, "X and Y do not vary: every column is constant.")
    raise_if_all(
        result.p > dof,
        f"Too few rows: the smaller sample has {dof} degrees of freedom, and each needs at least "
        "{}, one for each independent column.",
        result.p,
    )
    return result


@staged
def _compare(
    X: Array, Y: Array, *, center: bool, precision: float, method: str, permutations: int
) -> CovarianceComparison:
    xp, (rows, columns) = namespace(X), X.shape[-2:]
    both, _, finite = screened(xp.concatenate([X, Y], -2))
    n = both.shape[-2]
    if center:
        both = xp.concatenate(
            [deviations(both[..., :rows, :]), deviations(both[..., rows:, :])], -2
        )
    vectors, _, p = basis(both, rounding_of(n, precision))
    dof = np.array([rows, n - rows]) - center
    finite &= (p >= 1) & (p <= dof.min())
    cosines = squared_cosines(vectors[..., :rows, :], p)
    roots = odds(cosines)
    smallest = xp.take_along_axis(roots, xp.clip(p - 1, 0, roots.shape[-1] - 1)[..., None], -1)
    extremes = xp.concatenate([roots[..., :1], 1 / smallest], -1)
    law = RoyRoot.of(columns, int(dof.max()), int(dof.min()), beta_of(X))
    logs = roy_log_pvalue(
        law, xp.where(finite[..., None], extremes, np.nan), p[..., None], dof, dof[::-1]
    )
    robust = finite & (method == "robust")
    vectors, cosines = constant((vectors, cosines))
    if method == "auto":
        lengths, others = (
            squared(vectors).sum(-1),
            (1 - cosines) * first(xp.asarray(p), cosines.shape[-1]),
        )
        samples = (lengths[..., :rows], cosines), (lengths[..., rows:], others)
        robust = finite & ~looks_gaussian(*(kurtosis(*s, center, beta_of(X)) for s in samples))
    if method != "exact" and may(robust):
        found = permutation_log_pvalues(vectors, rows, p, robust, center, permutations)
        logs = xp.where(robust[..., None], found, logs)
    per_dof = xp.where(finite, dof[1] / dof[0], np.nan).astype(roots.dtype)
    return CovarianceComparison(
        statistic=per_dof * xp.where(logs[..., 0] <= logs[..., 1], roots[..., 0], smallest[..., 0]),
        log_pvalue=xp.minimum(logs.min(-1) + np.log(2).item(), 0),
        ratios=per_dof[..., None] * roots,
        log_pvalues=logs,
        p=p,
        robust=robust,
        columns=columns,
    )
