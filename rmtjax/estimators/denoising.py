"""Low-rank signals, recovered from noise of unknown level and kind."""

from typing import ClassVar, NamedTuple

from rmtjax._core.arrays import Array, ArrayLike
from rmtjax._core.either import may, namespace, reciprocal_or_zero
from rmtjax._core.labels import HasLabels
from rmtjax._core.members import picked, select
from rmtjax.estimators._model import each_model, modelled, shrunk_signal, table_problem
from rmtjax.estimators._results import finished
from rmtjax.estimators._stacks import Outcome
from rmtjax.inference.noise.checks import MOST_LOUD
from rmtjax.inference.options import Given, Plan
from rmtjax.inference.screening.screen import without_gaps

# A lone column's deviation is this many times what the spread of the others could give.
LONE = 2


class _Parts(NamedTuple):
    signal: Array
    rank: Array
    noise_variance: Array


class Denoised(_Parts, HasLabels):
    """`signal` has the data's shape. The others have one entry for each member of a stack."""

    AXES: ClassVar = {"signal": ("rows", "columns")}


def denoise(
    X: ArrayLike,
    rank: int | None = None,
    alpha: float = 0.01,
    center: bool = True,
    *,
    noise: str | ArrayLike = "auto",
    dof: ArrayLike = None,
    weights: ArrayLike = None,
) -> Denoised:
    """The low-rank part of `X`, by the singular value shrinkage with the least squared error.

    The rank and the noise are those of `fit_spikes`. In the whitened data, a significant singular
    value whose eigenvalue is x times the noise variance is scaled by sqrt((x - a) (x - b)) / x,
    where a and b are the Marchenko-Pastur edges (Gavish and Donoho 2017). The rest are dropped.

    Args:
        X: `(..., n, p)`, real or complex. NaN is missing, and is filled in.
        rank: how many singular values to keep, if not those that are significant at `alpha`.
        center: keep the column means apart from the rank, and unshrunk.
        noise, dof, weights: as in `fit_spikes`. `noise="white"` is the fastest.

    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> truth = rng.standard_normal((200, 2)) @ rng.standard_normal((2, 50))
    >>> signal, rank, variance = denoise(truth + rng.standard_normal((200, 50)))
    >>> print(rank, variance.round(1), ((signal - truth) ** 2).mean().round(1))
    2 1.0 0.1
    """
    choices = {"rank": rank, "alpha": alpha, "center": center, "noise": noise, "max_rank": None}
    problem = table_problem(X, **choices, dof=dof, weights=weights, needs_rows=True)
    return finished(each_model(_denoise, problem), problem.labels)


def _with_lone_columns(signal: Array, tables: Array, scales: Array, whitened: Array) -> Array:
    """A few columns that are far louder than all the rest keep their excess, as in white noise.

    Whitening takes that for noise, but it is signal of their own, as in MRI's unweighted image.
    """
    xp, count = namespace(scales), (scales > 0).sum(1, keepdims=True)
    ordered = xp.sort(scales)[:, ::-1]
    loud, middle = (
        picked(ordered, place) for place in (xp.minimum(count // 8, MOST_LOUD), count // 2)
    )
    lone = whitened[:, None] & (scales * middle**3 > LONE * loud**4)
    if not may(lone):
        return signal
    share = lone * (1 - (middle * reciprocal_or_zero(scales)) ** 2)
    return signal + share[:, None] * without_gaps(tables - signal)


def _denoise(tables: Array, given: Given, *, plan: Plan, largest: float) -> Outcome:
    xp, model = namespace(tables), modelled(tables, given, plan, largest)
    signal = shrunk_signal(model)
    if plan.noise.auto and plan.noise.smooth and may(whitened := model.fit.noise.whitened):
        signal = _with_lone_columns(signal, tables, model.fit.noise.column_scale, whitened)
    result = Denoised(signal, model.fit.rank, model.fit.noise_variance)
    if not may(~model.sound):
        return Outcome(result, model.sound)
    # A constant table, such as an image's background, has no fit and is its own signal.
    top = xp.take_along_axis(tables, xp.isnan(tables).argmin(1)[:, None], 1)
    flat = ((tables == top) | xp.isnan(tables)).all((1, 2)) & xp.isfinite(top).all((1, 2))
    itself = Denoised(
        xp.broadcast_to(top, tables.shape), 0 * result.rank, xp.zeros_like(result.noise_variance)
    )
    return Outcome(select(flat & ~model.sound, itself, result), model.sound | flat)
