"""John's test for rows of any distribution.

With A = x x* - |x|^2 I / p for each row, sphericity says that the mean of A is zero. The mean of
<A_i, A_j> over pairs of different rows estimates its squared norm, whatever the kurtosis. Its null
law is taken from random signs on the A's, whose first three moments are known in closed form.
"""

import functools
from typing import Any

import numpy as np

from rmtjax._core.arrays import Array, beta_of
from rmtjax._core.either import fold, matmul, namespace, reciprocal_or_zero, squared
from rmtjax.inference.noise.residual import normal_score

# Pairs and triples are taken within groups of at most so many rows.
GROUP_ROWS = 256
LEAST_ROWS = 4


@functools.cache
def _unbiasing(n: int, center: bool, p: int, beta: int) -> tuple[float, ...]:
    """Weights of tr(W^2), tr(W)^2 and the sum of |x|^4, where W is the rows' sum of products, that
    make an unbiased estimate of tr(Sigma^2) - tr(Sigma)^2 / p (Himeno and Yamada 2014)."""
    d, t = n - center, 2 / beta
    c, c4 = d * d / n, (d**4 + center * d) / n**3
    # Their expectations, in tr(Sigma^2), tr(Sigma)^2 and the fourth cumulant.
    means = [[d * (d + t - 1), d, c], [t * d, d * d, c], [t * c, c, c4]]
    return tuple(np.linalg.solve(np.transpose(means), [1, -1 / p, 0]).tolist())


def _pair_sums(rows: Array, center: bool) -> tuple[Array, Array]:
    """With K_ij = <A_i, A_j> off the diagonal and zero on it: the traces of K^2 and K^3."""
    xp, (m, p) = namespace(rows), rows.shape[-2:]
    gram = matmul(rows, rows.conj().mT)
    lengths = gram.diagonal(axis1=-2, axis2=-1).real
    other = 1 - xp.eye(m, dtype=lengths.dtype)
    if center:  # a mean that was estimated lowers every product (Szekely and Rizzo 2014)
        sums = (gram * other).sum(-1, keepdims=True)
        gram = gram - (sums + sums.conj().mT) / (m - 2)
        gram = gram + sums.sum(-2, keepdims=True) / ((m - 1) * (m - 2))
    kernel = (squared(gram) - lengths[..., None] * lengths[..., None, :] / p) * other
    if center:
        kernel = (kernel - kernel.sum((-2, -1), keepdims=True) / (m * (m - 1))) * other
    return squared(kernel).sum((-2, -1)), (matmul(kernel, kernel) * kernel).sum((-2, -1))


def sign_flip_score(
    table: Array, mean: Array, lengths: Array, u: Array, center: bool
) -> tuple[Array, Array]:
    """John's `u` standardised, and its normal score.

    `lengths` are the squared lengths of the rows less `mean`.
    """
    xp, (n, p) = namespace(lengths), table.shape[-2:]
    unit = lengths.mean(-1) / p**0.5  # in which the kernel is of order 1
    groups = -(-n // GROUP_ROWS)
    m = n // groups

    def add(group: Array, totals: tuple[Array, Array]) -> Any:
        index = group + groups * xp.arange(m)
        rows = table[index].toarray() if hasattr(table, "toarray") else table[..., index, :]
        sums = _pair_sums((rows - mean) * unit[..., None, None] ** -0.5, center)
        return totals[0] + sums[0], totals[1] + sums[1]

    second, third = fold(add, groups, (0 * unit, 0 * unit))
    second, third = second / (groups * m * (m - 1.0)), third / (groups * m * (m - 1.0) * (m - 2))
    a, b, c = _unbiasing(n, center, p, beta_of(table))
    fourth = squared(lengths / unit[..., None]).mean(-1)
    estimate = a * n * n * u + (a + b * p) * n * n + c * n * fourth
    z = estimate * (n * (n - 1.0 - 2 * center) / 2 * reciprocal_or_zero(second)) ** 0.5
    skewness = 8**0.5 * third * reciprocal_or_zero(second**1.5)
    skewness = skewness.clip(0.01, 8**0.5)
    ratio = xp.maximum(1 + z * skewness / 2, 1e-6)
    return z, normal_score(ratio, 8 / skewness**2)
