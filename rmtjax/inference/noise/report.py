"""What was assumed of the noise, as arrays."""

import enum
from typing import NamedTuple

from rmtjax._core.arrays import Array


class Use(enum.IntEnum):
    """What became of a row or column."""

    KEPT = 0
    EMPTY = 1
    CONSTANT = 2
    COPY = 3
    LINKED = 4  # a near copy: of the column before it, among many such runs, or of another row


class Noise(NamedTuple):
    """Entry (i, j) has noise variance `noise_variance * (row_scale[i] * column_scale[j])**2`.

    Attributes:
        whitened: whether scales and serial correlation were fitted, as the noise was not white.
        row_scale, column_scale: relative standard deviations, with mean square 1; zero where a
            row or column was set aside.
        row_correlation: between neighbouring rows.
        column_correlation: the same, for each column that is kept.
        row_use, column_use: a `Use` for each; zero is `KEPT`.
        missing: how many entries are NaN; of a spectrum, how many eigenvalues were not given.
        clipped: how many outlying entries were pulled in.
        lost_dimensions: how many were lost to linear dependence.
        effective_length: the longer side of the white noise that has as wide a spectrum, if that
            is clearly less than the data's; otherwise zero. It replaces `dof` or `p`.
        signal_share: for each component, the share of its spike's excess over the noise that
            missing values leave in the spectrum.
        known_variance: the variance that was passed as `noise`, or NaN.
        row_partial_correlations, column_partial_correlations: at lags 1, 2, ..., up to the order
            of the autoregression; all zero unless that is above the first.
        covariance: the matrix that was passed as `noise`, over its mean variance, or None.
        column_innovation_scale: the part of `column_scale` that applies after the autoregression.
        row_source: for each row, the one that it is a copy or a near copy of, or its own number.
        most_rank: the most components that can be told from this kind of noise.
        no_bulk: whether the eigenvalues fall away with no edge between signal and noise.
        against_bulk: for a spectrum, whether it was tested against its own bulk, as that was not
            white or had no `dof`.
    """

    whitened: Array
    row_scale: Array
    column_scale: Array
    row_correlation: Array
    column_correlation: Array
    row_use: Array
    column_use: Array
    missing: Array
    clipped: Array
    lost_dimensions: Array
    effective_length: Array
    signal_share: Array
    known_variance: Array
    row_partial_correlations: Array
    column_partial_correlations: Array
    covariance: Array | None = None
    column_innovation_scale: Array | None = None
    row_source: Array = None
    most_rank: Array | None = None
    no_bulk: Array | None = None
    against_bulk: Array | None = None
