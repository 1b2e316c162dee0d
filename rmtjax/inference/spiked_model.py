"""The spiked model's loss, minus its log-likelihood, with derivatives worked out by hand.

With N = beta dof / 2, sample eigenvalues l, spikes ell and noise variance v,

    loss = N sum D(l[j] / ell[j]) + N (p - k) D(level / v) - sum G[j] - pairs,

where D(x) = x - 1 - log x and `level` is the mean of the other p - k eigenvalues. The large
terms have cancelled, so single precision is enough. G[j] integrates out the direction of spike
j among eigenvalues j, j + 1, ... and `pairs` stands for rotations among the spikes: without it,
tied spikes split. For one spike the likelihood is exact.
"""

from typing import NamedTuple

import numpy as np

from rmtjax._core.arrays import Array
from rmtjax._core.either import dot, epsilon, first, matmul, namespace, reciprocal_or_zero, resized
from rmtjax.inference.sphere import saddle_expansion

KEPT_BELOW_SPIKES, RUN_GROWTH = 10, 1.4


class Evidence(NamedTuple):
    """What is known of each member. The known variance is NaN where there is none."""

    eigenvalues: Array
    dof: Array
    p: Array
    rank: Array
    known_variance: Array

    @property
    def level(self) -> Array:
        """The mean of the p - rank eigenvalues that are not spikes."""
        rest = ~first(self.rank, self.eigenvalues.shape[-1])
        return (self.eigenvalues * rest).sum(-1) / (self.p - self.rank.astype(self.p.dtype))


class Geometry(NamedTuple):
    """What the loss needs of the eigenvalues, in units of their level, for `size` spikes."""

    active: Array  # (size,): which spikes exist
    log_top: Array  # (size,)
    gaps: Array  # (size, m + 1): down to each smaller eigenvalue, and to zero
    half: Array  # (size, m + 1): beta / 2 times how often each gap counts
    pair_gaps: Array  # (size, size)
    samples: Array  # N
    noise_samples: Array  # N (p - k), and more if the variance is known
    log_noise: Array  # where the noise term is least


def _summarised(values: Array, count: Array, size: int) -> tuple[Array, Array]:
    """Far from the spikes, each run of eigenvalues acts as two points with its mean and variance.

    The runs grow geometrically, so that the work hardly depends on how many eigenvalues there are.
    """
    xp, m = namespace(values), values.shape[-1]
    if m <= size + 4 * KEPT_BELOW_SPIKES:
        return values, count
    start = size + KEPT_BELOW_SPIKES
    run = (np.log1p(np.arange(m - start) / KEPT_BELOW_SPIKES) / np.log(RUN_GROWTH)).astype(int)
    member = (run[:, None] == np.arange(run[-1] + 1)).astype(values.dtype)
    rest, weight = values[..., start:], count[..., start:]
    total = matmul(weight, member)
    mean = matmul(weight * rest, member) * reciprocal_or_zero(total)
    variance = matmul(weight * (rest - mean[..., run]) ** 2, member) * reciprocal_or_zero(total)
    deviation = xp.sqrt(variance + epsilon(values) ** 2)
    return (
        xp.concatenate([values[..., :start], mean + deviation, mean - deviation], -1),
        xp.concatenate([count[..., :start], total / 2, total / 2], -1),
    )


def geometry(evidence: Evidence, size: int, beta: int, *, exact: bool = False) -> Geometry:
    eigenvalues, dof, p, rank, known = evidence
    xp, level = namespace(eigenvalues), evidence.level
    values, count = eigenvalues / level[..., None], (eigenvalues > 0).astype(level.dtype)
    if not exact:
        values, count = _summarised(values, count, size)
    m, zeros = values.shape[-1], xp.maximum(p - count.sum(-1), 0)
    values, count = resized(values, m + 1), xp.concatenate([count, zeros[..., None]], -1)
    active = first(rank, size)
    top = xp.where(active, values[..., :size], 1)
    place, spike = xp.arange(m + 1), xp.arange(size)[:, None]

    half = beta / 2 * count[..., None, :] * ((place > spike) | (place == m))
    gaps = xp.maximum(top[..., None] - values[..., None, :], 0)
    # Among c tied spikes the divisor c is exact to first order. A pair's own span bounds c, so
    # that spikes far from a pair do not weaken it.
    apart = place[:size] - spike
    cluster = xp.maximum(xp.minimum(rank[..., None, None], 2 * apart + 1), 1).astype(gaps.dtype)
    pair_gaps = gaps[..., :size] / cluster * ((apart > 0) & active[..., None, :])
    # A known variance counts as many more samples of the noise.
    samples, extra = beta / 2 * dof, xp.where(xp.isnan(known), 0, epsilon(level) ** -0.3)
    centre = (1 + extra * xp.nan_to_num(known) / level) / (1 + extra)
    noise_samples = samples * (p - rank.astype(p.dtype)) * (1 + extra)
    half = xp.where(active[..., None], half, 1)
    return Geometry(
        active, xp.log(top), gaps, half, pair_gaps, samples, noise_samples, xp.log(centre)
    )


def divergence(log_ratio: Array) -> Array:
    """D(x), at x = exp(-log_ratio)."""
    return namespace(log_ratio).expm1(-log_ratio) + log_ratio


def pair_integral(x: Array, beta: int) -> tuple[Array, Array, Array]:
    """The log of a plane rotation's integral, I0(x) exp(-x) for real data, and two derivatives.

    It integrates a bound on I1 / I0 (Amos 1974) that is tight at zero and at infinity.
    """
    xp, a, b = namespace(x), beta / 2, beta / 2 + 1
    root = xp.sqrt(x * x + b * b)
    excess, inverse = b * b / (root + x), 1 / (root + a)
    value = excess - b + a * xp.log((a + b) * inverse)
    return value, -(a + excess) * inverse, (a + b * b / root) * inverse**2


def loss(shape: Geometry, log_noise: Array, excess: Array, beta: int) -> tuple[Array, Array, Array]:
    """Value, gradient and Hessian in (log v, log ell), at log ell = log v + `excess` > log v."""
    xp, on, samples = namespace(excess), shape.active, shape.samples[..., None]
    noise_rate = samples * xp.exp(-log_noise[..., None])
    rate, theta = noise_rate * xp.exp(-excess), -noise_rate * xp.expm1(-excess)

    single, slope, bend = saddle_expansion(theta[..., None] * shape.gaps, shape.half, beta / 2)
    slope, bend = slope / theta, (bend - slope) / theta**2
    gaps = shape.pair_gaps
    alone = pair_integral(theta[..., None] * gaps, beta)
    slope, bend = on * (slope - dot(alone[1], gaps)), on * (bend - dot(alone[2], gaps**2))
    paired = pair_integral(abs(rate[..., None, :] - rate[..., None]) * gaps, beta)
    pull, stiffness = paired[1] * gaps, paired[2] * gaps**2
    pull, stiffness = pull.sum(-1) - pull.sum(-2), stiffness + stiffness.mT

    spike_miss = on * (log_noise[..., None] + excess - shape.log_top)
    noise_miss = log_noise - shape.log_noise
    value = (samples * divergence(spike_miss) - on * single).sum(-1)
    value += shape.noise_samples * divergence(noise_miss) + (alone[0] - paired[0]).sum((-2, -1))

    by_spike = -samples * xp.expm1(-spike_miss) - rate * (slope + pull)
    by_noise = (noise_rate * slope).sum(-1) - shape.noise_samples * xp.expm1(-noise_miss)
    diagonal = on * samples * xp.exp(-spike_miss) + rate * (slope + pull)
    diagonal -= rate**2 * (bend + stiffness.sum(-1))
    block = rate[..., None] * stiffness * rate[..., None, :] + diagonal_matrix(diagonal)
    edge = noise_rate * rate * bend
    corner = shape.noise_samples * xp.exp(-noise_miss)
    corner -= (noise_rate * (slope + noise_rate * bend)).sum(-1)
    rows = prepend(corner, edge)[..., None, :], prepend(edge, block)
    return value, prepend(by_noise, by_spike), xp.concatenate(rows, -2)


def prepend(head: Array, rest: Array) -> Array:
    return namespace(rest).concatenate([head[..., None], rest], -1)


def diagonal_matrix(entries: Array) -> Array:
    return entries[..., None] * namespace(entries).eye(entries.shape[-1], dtype=entries.dtype)
