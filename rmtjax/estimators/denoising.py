"""Low-rank signals, recovered from white noise of unknown level."""

from typing import NamedTuple

from rmtjax._core.arrays import Array, ArrayLike
from rmtjax.estimators._checks import as_data, checked_sizes
from rmtjax.estimators._principal import principal, shrunk, signal_in
from rmtjax.estimators._results import finished
from rmtjax.estimators._stacks import Outcome
from rmtjax.estimators._tables import Data, each_table


class Denoised(NamedTuple):
    """`signal` has the data's shape. The others have one entry for each member of a stack."""

    signal: Array
    rank: Array
    noise_variance: Array


def denoise(
    X: ArrayLike, rank: int | None = None, alpha: float = 0.01, center: bool = True
) -> Denoised:
    """The low-rank part of `X`, by the singular value shrinkage with the least squared error.

    The rank and noise variance are those of `fit_spikes` with white noise. A significant singular
    value, whose eigenvalue is x times the noise variance, is scaled by sqrt((x - a) (x - b)) / x,
    where a and b are the Marchenko-Pastur edges (Gavish and Donoho 2017). The rest are dropped.

    Args:
        X: `(..., n, p)`, real or complex. NaN is missing, and is filled in.
        rank: how many singular values to keep, if not those that are significant at `alpha`.
        center: keep the column means apart from the rank, and unshrunk.

    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> truth = rng.standard_normal((200, 2)) @ rng.standard_normal((2, 50))
    >>> signal, rank, variance = denoise(truth + rng.standard_normal((200, 50)))
    >>> print(rank, variance.round(1), ((signal - truth) ** 2).mean().round(1))
    2 1.0 0.1
    """
    table = as_data(X, center)
    rank, _ = checked_sizes(table.shape, center, rank, None, alpha)
    options = {"rank": rank, "alpha": float(alpha), "center": bool(center)}
    return finished(X, table, each_table(_denoise, table, chooses=True, white=True, **options))


def _denoise(data: Data, *, rank: int | None, alpha: float, choices: Array = None) -> Outcome:
    squares, vectors = principal(data.rows)
    signal = signal_in(
        data.rows, squares, data.coverage, alpha, rank if choices is None else choices
    )
    fitted = shrunk(data.rows, vectors, signal)
    fitted += data.mean
    return Outcome(Denoised(fitted, *signal[:2]), squares[:, 0] >= 0, signal.rank)
