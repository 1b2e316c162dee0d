"""The spectrum, the tests and the components of a stack of tables, in the data's own units."""

from typing import Any, NamedTuple

import numpy as np

from rmtjax._core.arrays import Array
from rmtjax._core.either import dot, first, may, namespace, reciprocal_or_zero, squared
from rmtjax._core.members import picked
from rmtjax.inference.noise.autoregression import order
from rmtjax.inference.noise.bulk import has_no_bulk, ramp
from rmtjax.inference.noise.checks import OTHER_LIMIT
from rmtjax.inference.noise.components import Solution
from rmtjax.inference.noise.decompose import Eigenvalues
from rmtjax.inference.noise.model import Options, Prior, Side, dilution
from rmtjax.inference.noise.report import Noise
from rmtjax.inference.noise.residual import clear_rank, effective_length
from rmtjax.inference.noise.scales import WILD, average
from rmtjax.inference.noise.selection import fit_noise
from rmtjax.inference.rank import LEAST_SCORE, most_components
from rmtjax.inference.screening.screen import Screen, screen
from rmtjax.inference.tables import Table


class Analysis(NamedTuple):
    """`scores @ loadings.mT` is the leading part of the centred data."""

    eigenvalues: Array
    dof: Array
    p: Array
    test_scores: Array  # on the Tracy-Widom scale: entry j is for more than j components
    scores: Array
    loadings: Array
    mean: Array
    noise: Noise
    sound: Array
    walks: Array
    # What follows is None for a spectrum.
    centred: Table = None  # the table less its plain means
    screen: Any = None
    model: Any = None
    divisor: Array = None  # of the cleaned table's sums of squares, to make them variances
    row_dof: Array = None  # of the rows themselves, whatever the spread of the bulk


def analyse(table: Table, prior: Prior, options: Options) -> Analysis:
    xp = namespace(prior.dof)
    centred, seen = screen(
        table,
        prior.weights,
        center=options.center,
        thorough=options.auto,
        gaps=options.gaps,
        samples=options.samples,
    )
    estimated = xp.isnan(prior.dof)
    runs = seen.centred_runs * estimated
    dof = xp.maximum(seen.rows.kept.sum(1) - options.center - runs, 1)
    prior = prior._replace(dof=xp.where(estimated, dof, prior.dof))
    solution, whitened, clipped, walks, *_ = fit_noise(table, centred, seen, prior, options)
    (rows, columns, signal), spectrum = solution.model, solution.spectrum
    testable = spectrum.values > solution.filling_error[:, None]
    tests = xp.where(testable, solution.bulk.scores, LEAST_SCORE)
    rank = clear_rank(tests)

    # Back to the data's units, by the average variance of the noise.
    row_scale, row_variance = _relative(rows, seen.rows.kept, ramp(-rows.scale, -2 * WILD, -WILD))
    column_scale, variance = _relative(columns, seen.columns.kept, 1)
    if options.weighted:  # as in a weighted covariance
        weights = seen.rows.kept / rows.scale**2
        total = weights.sum(1)
        total = total - options.center * dot(weights, weights) * reciprocal_or_zero(total)
        row_variance = (seen.rows.kept.sum(1) - options.center) * reciprocal_or_zero(total)
    variance, share = variance * row_variance * solution.unevenness, xp.ones_like(signal.shrinkage)
    divisor = spectrum.dof
    if may(seen.gaps):
        overfit, share = _allowance_for_gaps(solution, seen, rank)
        divisor = divisor * overfit ** (not options.known)
    doubtful = whitened | options.weighted & (spectrum.dof >= spectrum.p)
    dof, p, effective = effective_shape(spectrum, rank, doubtful & estimated, options.beta)

    report = Noise(
        whitened=whitened,
        row_scale=row_scale,
        column_scale=column_scale,
        row_correlation=rows.partials[:, 0],
        column_correlation=columns.partials[:, :1] * seen.columns.kept,
        row_partial_correlations=rows.partials * (order(rows.partials) > 1)[:, None],
        column_partial_correlations=columns.partials * (order(columns.partials) > 1)[:, None],
        column_innovation_scale=columns.scale / columns.prescale,
        row_use=seen.rows.use,
        column_use=seen.columns.use,
        row_source=seen.rows.source,
        missing=seen.missing.astype(np.int32),
        clipped=clipped.astype(np.int32),
        lost_dimensions=(spectrum.lost + runs).astype(np.int32),
        effective_length=effective,
        signal_share=share,
        known_variance=variance if options.known else xp.full_like(variance, xp.nan),
        most_rank=most_rank(spectrum, whitened),
        no_bulk=whitened & has_no_bulk(spectrum, solution.bulk, rank),
    )
    eigenvalues = spectrum.values * (variance / divisor)[:, None]
    scores, loadings = _with_copies(signal.scores, signal.loadings, seen)
    sound = solution.rounds > 0
    parts = scores, loadings, signal.mean, report, sound, walks, centred, seen, solution.model
    return Analysis(eigenvalues, dof, p, tests, *parts, divisor / row_variance, prior.dof)


def effective_shape(
    spectrum: Eigenvalues, rank: Array, allowed: Array, beta: int
) -> tuple[Array, Array, Array]:
    """dof and p, the larger lowered where the bulk is clearly wider than they explain; and that."""
    xp, dof, p = namespace(spectrum.p), spectrum.dof, spectrum.p
    if not may(allowed):
        return dof, p, xp.zeros_like(p)
    length, score = effective_length(spectrum, rank, beta)
    wide, length = allowed & (score > OTHER_LIMIT), xp.maximum(length, spectrum.count)
    return (
        xp.where(wide & (dof >= p), length, dof),
        xp.where(wide & (dof < p), length, p),
        wide * length,
    )


def most_rank(spectrum: Eigenvalues, whitened: Array) -> Array:
    xp, count = namespace(spectrum.p), spectrum.count
    return xp.where(whitened, most_components(count), xp.ceil(count - 1.5)).astype(np.int32)


def _relative(side: Side, kept: Array, counted: Array) -> tuple[Array, Array]:
    """The scales with mean square 1, and their mean square."""
    variance = average(side.scale**2, kept * counted)
    return kept * side.scale * (variance + (variance == 0)) ** -0.5, variance[:, 0]


def _allowance_for_gaps(solution: Solution, seen: Screen, rank: Array) -> tuple[Array, Array]:
    """What gaps multiply the noise's eigenvalues by, and each component's excess over the noise.

    Components take their degrees of freedom from the observed entries alone. One that lies on few
    columns depends on their own gaps, and is lost altogether in the rows that lack them all.
    """
    xp, spectrum, (_, columns, signal) = namespace(seen.missing), solution.spectrum, solution.model
    observed = average(seen.columns.observed, seen.columns.kept)[:, 0]
    room = (spectrum.dof - rank) * (spectrum.p - rank) / (spectrum.dof * spectrum.p)
    absent = (1 - observed) / xp.maximum(room, 2 * (1 - observed) + 1e-6)
    overfit = xp.minimum((1 - absent) * reciprocal_or_zero(observed), 1) + (observed == 0)
    overfit = overfit * seen.coverage

    power = squared(signal.loadings / columns.scale[..., None]).mT
    power = power * reciprocal_or_zero(power.sum(-1, keepdims=True))
    share = dot(power, dilution(seen.columns)[:, None] ** 2)
    share *= average(dilution(seen.rows) ** 2, seen.rows.kept)
    absent = xp.maximum(1 - dot(power, seen.columns.observed[:, None]), 1e-6)
    present = 1 - absent ** reciprocal_or_zero(dot(power, power))
    # The noise along the component goes with those rows too.
    values = spectrum.values[:, : share.shape[1]]
    level = dot(spectrum.values, ~first(rank, spectrum.values.shape[1])) / (
        room * spectrum.p + 1e-6
    )
    excess = xp.maximum(values * reciprocal_or_zero(level)[:, None] - 1, 1)
    share *= present * excess / (excess + 1 - present) / overfit[:, None]
    return overfit, xp.where((seen.missing > 0)[:, None] & (share > 0), share, 1)


def _with_copies(scores: Array, loadings: Array, seen: Screen) -> tuple[Array, Array]:
    if may(seen.rows.use != 0):
        scores = picked(scores, seen.rows.source)
    if may(seen.columns.use != 0):
        loadings = picked(loadings, seen.columns.source) * seen.multiple[..., None]
    return scores, loadings
