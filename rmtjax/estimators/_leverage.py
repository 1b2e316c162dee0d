"""What shrinkage needs to know of the rows: nothing if they are Gaussian, else their leverages."""

import math

import jax
import numpy as np

from rmtjax._arrays import Array
from rmtjax.estimators._oracle import Sample
from rmtjax.inference._members import dot, inverse, namespace

# Rows are grouped by length, the longest alone, and each group is this much larger than the last.
GROUP_GROWTH = 1.6
# Standard errors of uneven row lengths over which Gaussian rows give way to measured leverages.
UNEVEN_FROM, UNEVEN_TO = 2.5, 4.5


def gaussian_sample(values: Array, dof: Array, p: int, beta: int) -> tuple[Sample, Array]:
    """Linear dependence takes dimensions from the shorter side. Also gives the mean eigenvalue."""
    xp = namespace(values)
    count = xp.maximum((values > 0).sum(1, keepdims=True), 1).astype(values.dtype)
    wide = p > dof + 0.5
    dof, p = xp.where(wide, xp.minimum(dof, count), dof), xp.where(wide, p, count)
    unit = values.sum(1, keepdims=True) / p
    values = values / unit
    spread = (values**2).sum(1, keepdims=True) - p**2 / dof
    second = spread / p * dof**2 / (xp.maximum(dof - 1, 1) * (dof + 2 / beta))
    return Sample(values, dof, p, second, dof, xp.ones_like(values)[:, None] / dof[..., None]), unit


def unevenness(lengths: Array, sample: Sample, beta: int) -> Array:
    """From 0, where rows vary in length as Gaussian ones would, to 1 where clearly more."""
    xp, n, dof = namespace(lengths), lengths.shape[1], sample.dof
    mean, values = sample.p / dof, sample.values
    second, fourth = (
        ((values - mean) ** k).sum(1, keepdims=True) + (dof - values.shape[1]) * mean**k
        for k in (2, 4)
    )
    second = xp.maximum(second, 1e-6)
    expected = 2 / beta * second * dof / (dof + 2 / beta) / n**2
    error = ((2 + 12 / beta * xp.maximum(fourth, 0) / second**2) / n) ** 0.5
    score = (lengths.var(1, keepdims=True) / expected - 1) / error
    return ((score - UNEVEN_FROM) / (UNEVEN_TO - UNEVEN_FROM)).clip(0, 1)


def measured_sample(
    sample: Sample, leverage: Array, lengths: Array, freedom: Array, dof: Array, trust: Array
) -> Sample:
    """The sample with the leverages of its own rows, which sees heavy tails and weights."""
    xp = namespace(lengths)
    order = xp.argsort(-lengths, axis=1)
    sizes = _group_sums(freedom[order])
    sums = _group_sums(leverage[xp.arange(len(order))[:, None], order])
    sizes = sizes * (sample.dof / freedom.sum())
    leverage = sample.leverage + trust[..., None] * (
        sums * inverse(sizes)[..., None] - sample.leverage
    )
    own = dot(lengths**2, inverse(freedom)[None])[:, None]
    second = (
        ((sample.values**2).sum(1, keepdims=True) - own) / sample.p * dof / xp.maximum(dof - 1, 1)
    )
    second = sample.second_moment + trust * (second - sample.second_moment)
    return Sample(sample.values, xp.minimum(dof, sample.dof), sample.p, second, sizes, leverage)


def group_starts(n: int) -> np.ndarray:
    starts = np.ceil(GROUP_GROWTH ** np.arange(math.log(n, GROUP_GROWTH)))
    return np.unique(np.append(0, starts[starts < n])).astype(int)


def _group_sums(ordered: Array) -> Array:
    starts = group_starts(n := ordered.shape[1])
    if isinstance(ordered, np.ndarray):
        return np.add.reduceat(ordered, starts, 1)
    group = np.searchsorted(starts, np.arange(n), "right") - 1
    return jax.ops.segment_sum(ordered.swapaxes(0, 1), group, len(starts)).swapaxes(0, 1)
