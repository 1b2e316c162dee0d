"""How much of a table's variance each component explains."""

import dataclasses

import numpy as np

from rmtjax._core.arrays import Array
from rmtjax._core.blocks import blocks
from rmtjax._core.either import reciprocal_or_zero
from rmtjax.inference.loadings import unrotated
from rmtjax.inference.result import SpikeFit


def with_shares(fit: SpikeFit, table: Array) -> SpikeFit:
    """The fit of a table on the host, with its columns' variances and its components' shares."""
    with np.errstate(all="ignore"):  # a bad member of a stack stays NaN
        variance = np.concatenate([_variance(block) for block in blocks(table, -1)], -1)
        squares = abs(unrotated(fit, standardized=False)) ** 2
        standardized = (squares * reciprocal_or_zero(variance)[..., None]).sum(-2)
        return dataclasses.replace(
            fit,
            column_variance=variance,
            variance_share=squares.sum(-2) / variance.sum(-1, keepdims=True),
            standardized_variance_share=standardized / (variance > 0).sum(-1, keepdims=True),
        )


def _variance(block: np.ndarray) -> np.ndarray:
    counts = (~np.isnan(block)).sum(-2)
    mean = np.nansum(block, -2) / counts.clip(1)
    return np.nansum(abs(block - mean[..., None, :]) ** 2, -2) / (counts - 1).clip(1)
