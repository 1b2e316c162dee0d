"""Low-rank signals, recovered from white noise of unknown level."""

from typing import NamedTuple

from rmtjax._arrays import Array, ArrayLike
from rmtjax.estimators._missing import completed
from rmtjax.estimators._principal import centred, principal, shrunk, signal_in
from rmtjax.estimators._results import finished, spoiled
from rmtjax.estimators._stacks import as_data, checked_choices, each_member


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
    rank, _ = checked_choices(table.shape, center, rank, None, alpha)
    result = each_member(_denoise, table, rank=rank, alpha=float(alpha), center=bool(center))
    return finished(X, table, result)


def _denoise(tables: Array, *, rank: int | None, alpha: float, center: bool) -> Denoised:
    tables, sound = completed(tables, center, white=True)
    rows, mean = centred(tables, center)
    squares, vectors = principal(rows)
    signal = signal_in(rows, squares, tables.shape[1] - center, alpha, rank)
    fitted = shrunk(rows, vectors, signal)
    fitted += mean
    return spoiled(Denoised(fitted, signal.rank, signal.noise_variance), sound)
