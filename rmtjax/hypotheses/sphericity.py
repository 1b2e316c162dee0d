"""The test that a covariance is a multiple of the identity."""

import numpy as np

from rmtjax._core.arrays import Array, ArrayLike
from rmtjax._core.either import first, namespace
from rmtjax._core.placement import staged
from rmtjax.hypotheses._result import Outcome, pvalue_text, table
from rmtjax.hypotheses._roy import raise_if_all
from rmtjax.laws.dispersion import Dispersion
from rmtjax.laws.root_over_trace import RootOverTrace
from rmtjax.linalg import Spectrum, spectrum


class Sphericity(Outcome):
    """`statistic` is John's U, and `z` is U less its exact null mean, over its null deviation."""

    z: Array

    def _lines(self) -> list[str]:
        rows = [["", "statistic", "z", "p-value"]]
        rows += [["John's U", self.statistic, self.z, pvalue_text(self.log_pvalue)]]
        return [*table(rows), "A small p-value: the columns are correlated, or differ in variance."]


def sphericity_test(X: ArrayLike | Spectrum, center: bool = True) -> Sphericity:
    """Are the columns of Gaussian data uncorrelated, with one variance? Any n and p will do.

    John's (1971) statistic is U = p tr(S^2) / tr(S)^2 - 1, the variance of the eigenvalues over
    their squared mean. Under the null it is near p / dof, and dof U - p tends to N(1, 4) as both
    grow (Ledoit and Wolf 2002). The p-value matches U's exact mean, variance and skewness, so it
    holds for small tables too. X is `(..., n, p)`, or a `Spectrum`.

    >>> X = np.random.default_rng(0).standard_normal((30, 100))
    >>> print(sphericity_test(X).pvalue > 0.05, sphericity_test(X + X[:, :1]).pvalue < 1e-10)
    True True
    """
    given = X if isinstance(X, Spectrum) else spectrum(X, center)
    raise_if_all(given.dof != given.dof, "The spectrum needs its dof.")
    raise_if_all(
        (given.dof <= 1) | (given.p <= 1),
        "Sphericity needs at least two columns and two degrees of freedom (three rows, centred).",
    )
    raise_if_all(given.eigenvalues[..., 0] == 0, "X does not vary: every column is constant.")
    return _sphericity(given.eigenvalues, given.dof, given.p, beta=given.beta)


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
    )
