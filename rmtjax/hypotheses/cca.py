"""Canonical correlation analysis."""

import dataclasses

import numpy as np

from rmtjax._core.arrays import Array, ArrayLike, beta_of, is_jax, is_traced
from rmtjax._core.either import choose, first, fold, matmul, namespace, put, reciprocal_or_zero
from rmtjax._core.placement import staged
from rmtjax.hypotheses._result import pvalue_text, static, table
from rmtjax.hypotheses._roy import (
    RoyTest,
    raise_if_all,
    roy_fields,
    roy_log_pvalue,
)
from rmtjax.hypotheses._subspaces import basis, deviations, rounding_of, tidied
from rmtjax.hypotheses._tables import as_tables, check_paired, screened
from rmtjax.laws.largest_jacobi_root import RoyRoot
from rmtjax.linalg import eigh
from rmtjax.linalg.hermitian import adjoint


class CanonicalCorrelations(RoyTest):
    """The test that X and Y are unrelated, and the pairs of most correlated combinations.

    `correlations` descend. Column k of `x_weights` and of `y_weights` gives pair k, each variate
    with unit variance. `rank` pairs are real at the level `alpha`, and `log_pvalues` tests each
    given those before it; past the first that is not significant they are 0.
    """

    correlations: Array
    x_weights: Array
    y_weights: Array
    rank: Array
    log_pvalues: Array
    alpha: float = static(0.05)

    @property
    def pvalues(self) -> Array:
        return namespace(self.log_pvalues).exp(self.log_pvalues)

    def _lines(self) -> list[str]:
        tested = range(min(self.rank + 1, len(self.correlations)))
        rows = [
            [str(k + 1), self.correlations[k], pvalue_text(self.log_pvalues[k])] for k in tested
        ]
        return [
            f"{self.rank} of {len(self.correlations)} canonical correlations are significant "
            f"at {self.alpha:g}.",
            *table([["pair", "correlation", "p-value"], *rows]),
            "",
            "Are X and Y related at all?",
            *super()._lines(),
        ]


def cca(X: ArrayLike, Y: ArrayLike, alpha: float = 0.05) -> CanonicalCorrelations:
    """Canonical correlations (Hotelling 1936), and how many of them are more than chance.

    They are the cosines r of the angles between the centred columns of X `(..., n, p)` and
    Y `(..., n, q)`. The statistic is Roy's, r^2 / (1 - r^2) for the largest. Pair k + 1 is tested
    with the exact law for p - k and q - k variables, which is conservative, and tight when the
    first k are strong.

    >>> rng = np.random.default_rng(0)
    >>> X, Y = rng.standard_normal((2, 200, 4))
    >>> Y[:, 0] += X[:, 1]
    >>> result = cca(X, Y)
    >>> print(result.rank, result.correlations[0].round(1))
    1 0.7
    """
    if is_traced(alpha) or np.ndim(alpha) or not 0 < alpha < 1:
        raise ValueError(f"alpha must be a fixed number between 0 and 1, not {alpha!r}.")
    tables, precision = as_tables(X=X, Y=Y)
    check_paired("X and Y", (tables[0].shape[-2], tables[1].shape[-2]), X, Y)
    result = _cca(*tables, alpha=float(alpha), precision=precision)
    raise_if_all(result.dof1 == 0, "X does not vary: every column is constant.")
    raise_if_all(result.p == 0, "Y does not vary: every column is constant.")
    raise_if_all(
        result.dof2 < result.p,
        "Too few rows: p + q = {} exceeds the {} degrees of freedom, so the top correlation is 1 "
        "whatever the data. Use fewer columns, such as the leading principal components.",
        result.p + result.dof1,
        result.dof1 + result.dof2,
    )
    if is_jax(result) or np.ndim(result.statistic):
        return result
    padded = ("roots", "correlations", "x_weights", "y_weights", "log_pvalues")
    count = min(result.p, result.dof1)
    return dataclasses.replace(result, **{n: getattr(result, n)[..., :count] for n in padded})


@staged
def _cca(X: Array, Y: Array, *, alpha: float, precision: float) -> CanonicalCorrelations:
    xp, (n, columns) = namespace(Y), Y.shape[-2:]
    (X, x_scale, finite_x), (Y, y_scale, finite_y) = screened(X), screened(Y)
    x, y = (basis(deviations(side), rounding_of(n, precision)) for side in (X, Y))
    count = xp.minimum(x.rank, y.rank)
    cosines, left, right = _singular_pairs(matmul(adjoint(x.vectors), y.vectors), count)
    law = RoyRoot.of(columns, X.shape[-1], n - 1 - X.shape[-1], beta_of(Y))
    fields = roy_fields(cosines, y.rank, x.rank, n - 1 - x.rank, finite_x & finite_y, law)
    log_pvalues = _sequential(fields, law, np.log(alpha).item())

    x_weights, y_weights = matmul(x.transform, left), matmul(y.transform, right)
    x_weights, y_weights = x_weights / x_scale.mT, y_weights / y_scale.mT
    largest = xp.take_along_axis(x_weights, abs(x_weights).argmax(-2, keepdims=True), -2)
    failed = xp.isnan(fields["statistic"])
    phase = largest.conj() * reciprocal_or_zero(abs(largest))
    factor = xp.where(failed[..., None, None], np.nan, phase * (n - 1) ** 0.5)
    return CanonicalCorrelations(
        **fields,
        columns=columns,
        correlations=xp.where(failed[..., None], np.nan, _root(cosines)),
        x_weights=x_weights * factor,
        y_weights=y_weights * factor,
        rank=xp.where(failed, -1, (log_pvalues < np.log(alpha)).sum(-1)),
        log_pvalues=log_pvalues,
        alpha=alpha,
    )


def _root(square: Array) -> Array:
    """With a zero derivative at zero."""
    return (square > 0) * namespace(square).sqrt(square + (square == 0))


def _singular_pairs(block: Array, count: Array) -> tuple[Array, Array, Array]:
    """Squared singular values, descending, and both sets of vectors; zero beyond `count`."""
    wide = block.shape[-2] < block.shape[-1]
    tall = adjoint(block) if wide else block
    values, vectors = (part[0, ..., ::-1] for part in eigh(matmul(adjoint(tall), tall)[None]))
    cosines = tidied(values, count)
    vectors = vectors * first(namespace(block).asarray(count), values.shape[-1])[..., None, :]
    images = matmul(tall, vectors) * reciprocal_or_zero(_root(cosines))[..., None, :]
    return (cosines, vectors, images) if wide else (cosines, images, vectors)


def _sequential(fields: dict[str, Array], law: RoyRoot, log_alpha: float) -> Array:
    """Each pair's log p-value given those before, and 0 after the first that is not significant."""
    roots, p, dof1, dof2 = (fields[name] for name in ("roots", "p", "dof1", "dof2"))
    xp, k = namespace(roots), np.arange(roots.shape[-1])

    def test_the_next(j: Array, logs: Array) -> Array:
        going = logs[..., j] < log_alpha

        def tested() -> Array:
            root = xp.where(going, roots[..., j + 1], np.nan)
            return roy_log_pvalue(law, root, p - j - 1, dof1 - j - 1, dof2)

        return put(logs, (..., j + 1), choose(going.any(), tested, lambda: logs[..., j + 1]))

    logs = xp.where(k == 0, fields["log_pvalue"][..., None], np.nan)
    logs = fold(test_the_next, len(k) - 1, logs)
    stops = ~(logs < log_alpha)
    reached = (stops.cumsum(-1) == stops) & (k < xp.minimum(p, dof1)[..., None])
    return xp.where(xp.isnan(roots), np.nan, xp.where(reached, logs, 0))
