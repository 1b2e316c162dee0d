"""Do the rows look Gaussian? Heavy and skewed tails make their lengths vary too much."""

from typing import NamedTuple

from rmtjax._core.arrays import Array
from rmtjax._core.either import namespace, reciprocal_or_zero
from rmtjax.inference.noise.residual import normal_score

METHODS = "auto", "exact", "robust"
# In standard errors. Heavy tails give false rejections, and light ones only cost power.
HEAVY, LIGHT = 1.8, -3.0


class Kurtosis(NamedTuple):
    """The variance of the rows' squared lengths over that of Gaussian rows, as chi-square / dof."""

    ratio: Array
    dof: Array


def check_method(method: str) -> None:
    if method not in METHODS:
        raise ValueError(f"method must be 'auto', 'exact' or 'robust', not {method!r}.")


def kurtosis(lengths: Array, values: Array, center: bool, beta: int) -> Kurtosis:
    """From the rows' squared lengths, and the eigenvalues of their covariance.

    Given those eigenvalues, Gaussian rows are a uniform rotation of any others. So this is nearly
    independent of the covariance, and a choice made by it leaves an exact test exact.
    """
    xp, n = namespace(lengths), lengths.shape[-1]
    dof, unit = n - center, reciprocal_or_zero(values.sum(-1, keepdims=True))
    values = (values * unit)[..., :dof] - 1 / dof
    second, fourth = (
        (values**k).sum(-1) + (dof - values.shape[-1]) / float(dof) ** k for k in (2, 4)
    )
    each = reciprocal_or_zero(second)
    found = ((lengths * reciprocal_or_zero(lengths.sum(-1, keepdims=True)) - 1 / n) ** 2).sum(-1)
    ratio = xp.where(second > 0, found * each * (n * (dof + 2 / beta) / dof * beta / 2), 1)
    return Kurtosis(ratio, n / (1 + 4 / beta * fourth * each**2 / 2))


def column_kurtosis(
    squares: Array, fourths: Array, n: int, center: bool, beta: int, alike: Array
) -> Kurtosis:
    """The same for each column alone, pooled. From their sums of |x|^2 and of |x|^4.

    It sees heavy tails sooner if the columns are independent. `alike` columns count as one.
    """
    dof, varies, t = n - center, squares > 0, 2 / beta
    found = (fourths * reciprocal_or_zero(squares) ** 2 - varies / n).sum(-1)
    count = namespace(squares).maximum(varies.sum(-1, dtype=squares.dtype), 1)
    return Kurtosis(found / count * (n * (dof + t) / (t * (dof - 1))), count * n / (1 + t) / alike)


def looks_gaussian(*samples: Kurtosis) -> Array:
    dof = sum(sample.dof for sample in samples)
    score = normal_score(sum(sample.ratio * sample.dof for sample in samples) / dof, dof)
    return ~((score > HEAVY) | (score < LIGHT))
