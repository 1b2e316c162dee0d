"""Estimates of u* Sigma u and u* inv(Sigma) u, for each sample eigenvector u.

Those are the best eigenvalues to put with the sample's eigenvectors. Leaving out one row at a
time gives theta(z) = sum of u* Sigma u / (l - z) from the data alone (Ledoit and Peche 2011).
Close to the real axis, Im z theta(z) is a kernel average of the wanted numbers. Here it corrects
a linear shrinkage, first broadly and then finely, each time by as much as exceeds the noise.
"""

from typing import NamedTuple

from rmtjax._arrays import Array
from rmtjax.inference._members import dot, matmul, namespace

# Each pass's relative bandwidth, before its dependence on the sizes.
BANDWIDTHS = 1, 1, 0.45, 0.45
# The noise of a correction, in units of its asymptotic formula.
CAUTION = 0.6
LEAST_SHARE = 0.3  # of an estimate, that one correction leaves


class Sample(NamedTuple):
    """Eigenvalues, and groups of rows. Gaussian rows are one group, with leverage 1 / dof."""

    values: Array  # (members, m), descending, with mean 1 over the p variables
    dof: Array  # (members, 1), the effective number
    p: Array  # (members, 1)
    second_moment: Array  # (members, 1), an estimate of trace(Sigma^2) / p
    sizes: Array  # (members, groups), in degrees of freedom
    leverage: Array  # (members, groups, m), of one degree of freedom on each eigenvector


def best_eigenvalues(sample: Sample, precision: bool) -> tuple[Array, Array]:
    """One for each eigenvalue, and the one that the null space gets."""
    values, dof, p = sample[:3]
    xp, active = namespace(values), values > 0
    count = active.sum(1, keepdims=True).astype(values.dtype)
    low = xp.take_along_axis(values, xp.maximum(count - 1 - count**0.5 // 1, 0).astype(int), 1)
    # Where dof is near p the smallest eigenvalues are too sparse for a relative bandwidth.
    least_width = low / (1 + abs(dof - p) / count**0.5) ** 2
    width = xp.minimum(p / dof, dof / p) ** 0.5 * count**-0.25 * values

    spread = (values**2).sum(1, keepdims=True) / p - 1
    slope = ((sample.second_moment - 1) / xp.maximum(spread, 1e-12)).clip(0, 1)
    variances = xp.where(active, 1 + slope * (values - 1), 1)
    gaps = (values[..., None] - values[:, None]) ** 2
    by_scale = {s: _Pass.at(sample, gaps, s * width + least_width) for s in set(BANDWIDTHS)}
    passes = [by_scale[scale] for scale in BANDWIDTHS]
    for kernel in passes:
        variances = kernel.corrected(variances, kernel.z * kernel.theta, sample, inverse=False)
    null = _null_variance(sample, variances, low)
    variances = xp.where(active, xp.maximum(variances, null), null)  # as the truth tends to be
    if not precision:
        return variances, null
    inverses = 1 / variances
    for kernel in passes:
        target = kernel.trace / kernel.theta * (kernel.trace - p) / kernel.z
        inverses = kernel.corrected(inverses, target, sample, inverse=True)
    # The data say nothing of the null space's precision: it keeps its neighbour's ratio.
    last = (count - 1).astype(int)
    null = null / xp.take_along_axis(inverses * variances, last, 1)
    null = xp.minimum(null, xp.where(active, 1 / inverses, xp.inf).min(1, keepdims=True))
    return xp.where(active, 1 / inverses, null), null


class _Pass(NamedTuple):
    """Transforms at z = l + i width, for each eigenvalue l."""

    z: Array
    kernel: Array  # [j, i] is 1 / |l_j - z_i|^2
    trace: Array  # the sum of l / (l - z)
    theta: Array

    @classmethod
    def at(cls, sample: Sample, gaps: Array, width: Array) -> "_Pass":
        xp, values, groups = namespace(gaps), sample.values, sample.sizes.shape[1]
        kernel = 1 / (gaps + (width**2)[:, None])
        weights = sample.leverage * values[:, None]
        sums = matmul(xp.concatenate([weights, weights * values[:, None]], 1), kernel)
        z = values + 1j * width
        t = sums[:, groups:] - z.conj()[:, None] * sums[:, :groups]
        sizes = sample.sizes[..., None]
        return cls(z, kernel, (sizes * t).sum(1), (sizes * t / (1 - t)).sum(1))

    def corrected(self, guess: Array, target: Array, sample: Sample, *, inverse: bool) -> Array:
        """`guess` for the x with target = sum of x l / (l - z), moved by its local residual."""
        xp, values, width = namespace(guess), sample.values, self.z.imag
        fitted = matmul((guess * values)[:, None], self.kernel)[:, 0]
        step = (target.imag - width * fitted) / self.trace.imag
        least = guess if inverse else xp.minimum(guess, values)
        step = xp.where(values > 0, xp.maximum(step, LEAST_SHARE * least - guess), 0)
        new = guess + step
        if inverse:
            noise = (abs(self.trace - sample.p) / self.trace.imag / new) ** 2
        else:
            noise = abs(self.z) * new
        # Wiener's filter, on relative changes. Few eigenvalues call for more caution.
        count = (values > 0).sum(1, keepdims=True).astype(values.dtype)
        weights = (values > 0) * (sample.dof * width) ** 2 / noise / (CAUTION + 3 / count**0.5)
        excess = xp.maximum(dot(weights, (step / new) ** 2)[:, None] - count, 0)
        signal = weights * (excess / weights.sum(1, keepdims=True))
        return guess + step * signal / (signal + 1)


def _null_variance(sample: Sample, variances: Array, low: Array) -> Array:
    """From theta just below zero."""
    xp, values, active = namespace(variances), sample.values, sample.values > 0
    least = xp.where(active, variances, xp.inf).min(1, keepdims=True)
    weights = active / (values + low)
    t = dot(sample.leverage, (values * weights)[:, None])
    rest = dot(sample.sizes, t / (1 - t)) - dot(variances - least, weights)
    nulls = sample.p - active.sum(1, keepdims=True)
    null = rest[:, None] / (weights.sum(1, keepdims=True) + nulls / low)
    return xp.where(nulls > 0, xp.maximum(null, 1e-3 * least), least)
