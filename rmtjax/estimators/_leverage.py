"""Rows that are not Gaussian: heavy tails, changing volatility and weights show in leverages."""

import functools
import math
from typing import NamedTuple

import jax
import numpy as np

from rmtjax._core.arrays import Array, beta_of
from rmtjax._core.either import dot, matmul, may, namespace, reciprocal_or_zero, squared
from rmtjax._core.members import picked
from rmtjax.estimators._sample import Sample, entry, linear_slope, times, total

# Rows are grouped by length, the longest alone, and each group is this much larger than the last.
GROUP_GROWTH = 1.6
# Standard errors of uneven row lengths over which Gaussian rows give way to measured leverages.
UNEVEN_FROM, UNEVEN_TO = 2.5, 4.5
# A few strong components, such as the market in returns, would swamp a row's length. So many are
# capped, at this multiple of the next eigenvalue.
MOST_CAPPED, CAP = 4, 1.5
# Past the longest rows, so many and so many for each eigenvalue, a row counts by its length alone.
MEASURED_ROWS, MEASURED_FOR_EACH = 512, 8


class Rows(NamedTuple):
    """Centred rows and their eigenvectors. Squared lengths are in the unit of `Sample.values`."""

    rows: Array
    vectors: Array
    unit: Array
    lengths: Array
    capped_lengths: Array  # with the largest eigenvalues capped
    capped_values: Array

    @classmethod
    def of(cls, rows: Array, vectors: Array, sample: Sample, unit: Array) -> "Rows":
        xp, values = namespace(rows), sample.values
        capped = xp.minimum(values, CAP * entry(values, xp.minimum(MOST_CAPPED, sample.count // 4)))
        lengths = shorter = dot(rows, rows.conj()).real / unit
        if may(values[..., :1] > capped[..., :1]):
            lost = ((values - capped) * reciprocal_or_zero(values))[..., :MOST_CAPPED] / unit
            scores = matmul(vectors[..., :MOST_CAPPED].conj().mT.copy(), rows.mT)
            shorter = lengths - times(lost, squared(scores))
        return cls(rows, vectors, unit, lengths, shorter, capped)


def unevenness(rows: Rows, n: Array, dof: Array) -> Array:
    """From 0, where the n rows vary in length as Gaussian ones would, to 1 where clearly more."""
    values, beta, trace = rows.capped_values, beta_of(rows.rows), total(rows.capped_values)
    second = abs(total(values**2) - trace**2 / dof) + 1e-6
    expected = 2 / beta * second * dof / (dof + 2 / beta) / n
    excess = (total(rows.capped_lengths**2) - trace**2 / n) / expected - 1
    if not may(excess > UNEVEN_FROM * (2 / n) ** 0.5):
        return 0 * excess
    mean = trace / dof
    fourth = total((values - mean) ** 4) + (dof - values.shape[-1]) * mean**4
    error = ((2 + 12 / beta * fourth * (fourth > 0) / second**2) / n) ** 0.5
    return ((excess / error - UNEVEN_FROM) / (UNEVEN_TO - UNEVEN_FROM)).clip(0, 1)


def measured_sample(
    sample: Sample, rows: Rows, shares: Array, center: bool, trust: Array
) -> Sample:
    """The sample with the leverages of its own rows, as far as `trust` says.

    `shares` are the rows' weights, which sum to 1.
    """
    xp, values, even = namespace(shares), sample.values, 1 / sample.dof[..., None]
    freedom, dof = freedom_of(shares, center), 1 / total(shares**2) - center
    order = xp.argsort(-rows.capped_lengths, axis=-1)
    sizes = _group_sums(_in_order((freedom * sample.dof / total(freedom))[..., None], order))
    leverage = _group_leverages(rows, values, order) * reciprocal_or_zero(sizes)
    squares = total(values**2) / sample.p
    second = squares - total(rows.lengths**2 * reciprocal_or_zero(freedom)) / sample.p
    slope = linear_slope(second * dof / xp.maximum(dof - 1, 1), squares)
    return sample._replace(
        dof=sample.dof / (1 + trust * (_kurtosis(rows, freedom, sample.dof) - 1)),
        slope=sample.slope + trust * (slope - sample.slope),
        sizes=sizes[..., 0],
        leverage=even + trust[..., None] * (leverage - even),
    )


def freedom_of(shares: Array, center: bool) -> Array:
    """Each row's part in the degrees of freedom."""
    return (shares > 0) * (1 - center * shares)


def in_even_groups(sample: Sample, n: int) -> Sample:
    """A Gaussian sample with the shapes of a measured one."""
    xp, groups = namespace(sample.values), len(_group_starts(n))
    leverage = xp.ones_like(sample.values) / sample.dof
    sizes = (sample.dof / groups).repeat(groups, 1)
    return sample._replace(sizes=sizes, leverage=leverage[:, None].repeat(groups, 1))


def _kurtosis(rows: Rows, freedom: Array, dof: Array) -> Array:
    """Of the rows' scales, weights included. So many rows are worth one Gaussian row."""
    xp, trace = namespace(freedom), total(rows.capped_values)
    gaussian = 1 + 2 / beta_of(rows.rows) * abs(total(rows.capped_values**2) / trace**2 - 1 / dof)
    found = total(rows.capped_lengths**2 * reciprocal_or_zero(freedom)) * total(freedom) / trace**2
    return xp.maximum(found / gaussian, 1)


@functools.lru_cache(64)
def _group_starts(n: int) -> np.ndarray:
    starts = np.ceil(GROUP_GROWTH ** np.arange(math.log(n, GROUP_GROWTH)))
    return np.unique(np.append(0, starts[starts < n])).astype(int)


def _group_leverages(rows: Rows, values: Array, order: Array) -> Array:
    """Each group's share of each eigenvalue."""
    xp, starts = namespace(values), _group_starts(n := order.shape[-1])
    groups = int(np.searchsorted(starts, MEASURED_ROWS + MEASURED_FOR_EACH * values.shape[-1]))
    count = n if groups == len(starts) else starts[groups]
    longest = _in_order(rows.rows, order[..., :count])
    sums = _group_sums(squared(matmul(longest, rows.vectors.conj())))
    shares = sums * reciprocal_or_zero(values * rows.unit)[..., None, :]
    if count == n:
        return shares
    lengths = _group_sums(_in_order(rows.capped_lengths[..., None], order))[..., groups:, :]
    lengths, rest = abs(lengths), xp.maximum(1 - shares.sum(-2, keepdims=True), 0)
    return xp.concatenate(
        [shares, rest * lengths * reciprocal_or_zero(lengths.sum(-2, keepdims=True))], -2
    )


def _in_order(rows: Array, order: Array) -> Array:
    return rows[order] if rows.ndim == 2 else picked(rows, order)


def _group_sums(ordered: Array) -> Array:
    starts = _group_starts(n := ordered.shape[-2])
    if isinstance(ordered, np.ndarray):
        return np.add.reduceat(ordered, starts, -2)
    group = np.searchsorted(starts, np.arange(n), "right") - 1
    return jax.ops.segment_sum(ordered.swapaxes(0, 1), group, len(starts)).swapaxes(0, 1)
