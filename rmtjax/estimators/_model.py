"""Estimators that stand on the fit: they get its rank, its noise model and its filled values."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from rmtjax._core.arrays import Array, ArrayLike, working_dtype
from rmtjax._core.either import (
    constant,
    first,
    matmul,
    may,
    namespace,
    reciprocal_or_zero,
    resized,
    root,
    squared,
)
from rmtjax.estimators._checks import as_dense, raise_for_entries
from rmtjax.estimators._results import is_alone
from rmtjax.estimators._stacks import Outcome, each_member
from rmtjax.inference.assemble import fit_and_analysis
from rmtjax.inference.fit import solved
from rmtjax.inference.noise.analysis import Analysis
from rmtjax.inference.noise.model import Options
from rmtjax.inference.noise.report import Use
from rmtjax.inference.options import Given, Plan
from rmtjax.inference.problem import Problem, leading_array, problem_of, raise_if_failed
from rmtjax.inference.result import SpikeFit
from rmtjax.inference.screening.screen import without_gaps
from rmtjax.linalg import Moments, Spectrum


class Model(NamedTuple):
    """The fit of a flat stack. `table` is what it analysed."""

    fit: SpikeFit
    analysis: Analysis
    table: Array
    options: Options
    sound: Array


def table_problem(X: ArrayLike, **choices: Any) -> Problem:
    """`choices` are arguments of `fit_spikes`. The table is made dense."""
    if isinstance(X, Spectrum):
        raise ValueError("A Spectrum has no columns. Pass the data, or their Moments.")
    problem = problem_of(X, "X", method="inversion", optimizer=None, **choices)
    data = problem.data if isinstance(problem.data, Moments) else as_dense(problem.data)
    return problem._replace(data=data, plan=problem.plan._replace(shares=False))


def each_model(
    estimator: Callable[..., Outcome], problem: Problem, *shared: Any, **static: Any
) -> Any:
    """`each_member`, for an estimator that takes the members, what is `Given` and the `Plan`.

    For one data set, a failure is an error that names its cause.
    """
    data, array = problem.data, leading_array(problem.data)[0]
    static |= {"plan": problem.plan, "largest": float(np.finfo(working_dtype(array)).max)}
    result = each_member(estimator, data, problem.given, *shared, **static)
    if is_alone(array, result) and result.rank < 0:
        if not isinstance(data, Moments):
            raise_for_entries(data)
        raise_if_failed(solved(problem), problem, "X")
        raise ValueError("X has no estimate: too few of its rows or columns vary.")
    return result


def modelled(members: Array | Moments, given: Given, plan: Plan, largest: float) -> Model:
    """A member is not sound if a column is empty, or `largest` cannot bound its squares."""
    fit, analysis, table = fit_and_analysis(members, given, plan)
    screen = analysis.screen
    squares = constant(squared(screen.mean) + screen.deviation**2).mean(1)
    in_range = (squares < largest / table.shape[1] / table.shape[2]) & (squares > 4e3 / largest)
    sound = (fit.rank >= 0) & in_range & (screen.columns.use != Use.EMPTY).all(1)
    return Model(fit, analysis, table, plan.noise, sound)


def signal_shares(fit: SpikeFit) -> Array:
    """The share of each singular value that leaves the least squared error in the whitened data.

    With x an eigenvalue over the noise and a, b the edges of the Marchenko-Pastur law, it is
    sqrt((x - a) (x - b)) / x (Gavish and Donoho 2017).
    """
    width, ratio = fit.components.shape[1], fit.spectrum.gamma[:, None] ** 0.5
    noise = fit.noise_variance[:, None] * reciprocal_or_zero(
        resized(fit.spectrum.eigenvalues, width)
    )
    above = (1 - noise * (1 + ratio) ** 2) * first(fit.rank, width)
    return root(above * abs(1 - noise * (1 - ratio) ** 2))


def shrunk_signal(model: Model) -> Array:
    """The table without its noise."""
    fit, xp, shares = model.fit, namespace(model.table), signal_shares(model.fit)
    scores, components, mean, width = (
        fit.scores_by_component,
        fit.components,
        fit.mean[:, None],
        shares.shape[1],
    )
    linked = (fit.noise.column_use == Use.LINKED)[:, None]
    if model.options.auto and may(linked):  # set aside by the fit, so regressed on its scores
        screen = model.analysis.screen
        dual = scores.conj() * reciprocal_or_zero(squared(scores).sum(2, keepdims=True))
        gram = matmul(dual, scores.mT) + ~dual.any(2, keepdims=True) * xp.eye(
            width, dtype=shares.dtype
        )
        slopes = xp.linalg.solve(
            xp.nan_to_num(gram), matmul(dual, without_gaps(model.analysis.centred))
        )
        slopes = slopes * reciprocal_or_zero(screen.columns.observed)[:, None]
        components = xp.where(linked, slopes, components)
    if model.options.auto and may(aside := (fit.noise.column_use != Use.KEPT)[:, None]):
        mean = xp.where(aside, model.analysis.screen.mean[:, None], mean)
    signal = matmul(scores.mT * shares[:, None], components)
    signal += mean
    return signal
