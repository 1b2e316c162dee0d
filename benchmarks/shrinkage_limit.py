"""How much of the oracle's gain any rule could reach.

The oracle sees the true eigenvectors, and no rule does. This rule is told the population's
eigenvalues, all but the size of a largest one that stands alone. It gives the posterior mean of the
oracle's numbers, by Gibbs sampling. With eigenvectors that may point anywhere, a rule that is told
less cannot expect to do better.
"""

# ruff: noqa: NPY002 (these are Numba's generators)
import numba
import numpy as np

SWEEPS = 900


def told_the_spectrum(X, variances):
    """For rows whose covariance is diag(variances)."""
    values, vectors = np.linalg.eigh(np.cov(X.T))
    best = _posterior_mean(vectors.T.copy(), values, variances.copy(), len(X) - 1)
    return vectors * best @ vectors.T


@numba.njit(fastmath=True)
def _posterior_mean(vectors, values, variances, dof):
    """The chain starts at the truth, so slow mixing could only raise the limit."""
    np.random.seed(0)
    p, top, total = len(values), variances.argmax(), np.zeros(len(values))
    alone = variances[top] > 2 * np.sort(variances)[-2]
    for sweep in range(SWEEPS):
        if alone:  # under the scale-free prior whose estimate has the least squared error
            variances[top] = dof * (values @ vectors[:, top] ** 2) / np.random.chisquare(dof + 4)
        precisions = 1 / variances
        for i in range(p):
            j = i + int(p ** np.random.random()) * (2 * np.random.randint(2) - 1)
            if 0 <= j < p:
                _turn(vectors[i], vectors[j], precisions, dof / 4 * (values[j] - values[i]))
        if sweep >= SWEEPS // 3:
            total += vectors**2 @ variances
    return total / (SWEEPS - SWEEPS // 3)


@numba.njit(fastmath=True)
def _turn(u, v, precisions, stiffness):
    """Turn two vectors in their plane. Given the rest, twice the angle has a von Mises law."""
    a = b = 0.0
    for k in range(len(u)):
        a += stiffness * precisions[k] * (u[k] ** 2 - v[k] ** 2)
        b += stiffness * precisions[k] * 2 * u[k] * v[k]
    angle = np.random.vonmises(np.arctan2(b, a), np.hypot(a, b)) / 2
    cosine, sine = np.cos(angle), np.sin(angle)
    for k in range(len(u)):
        u[k], v[k] = cosine * u[k] + sine * v[k], cosine * v[k] - sine * u[k]
