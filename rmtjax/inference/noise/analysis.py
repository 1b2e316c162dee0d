"""The spectrum, the tests and the components of a stack of tables, in the data's own units."""

import functools
from typing import Any, NamedTuple

import jax
import numpy as np

from rmtjax._core.arrays import Array, is_jax
from rmtjax._core.either import constant, dot, may, namespace, reciprocal_or_zero, squared
from rmtjax.inference.noise.admission import pvalues
from rmtjax.inference.noise.autoregression import partial_correlations
from rmtjax.inference.noise.checks import OTHER_LIMIT, spread_excess
from rmtjax.inference.noise.report import Noise
from rmtjax.inference.noise.screen import Positions, Screen
from rmtjax.inference.noise.serial import mean_over_pairs
from rmtjax.inference.noise.settled import Moving, Settled, following, moving_part, settle
from rmtjax.inference.noise.stages import is_random_walk
from rmtjax.inference.noise.state import Options, Prior, Stage
from rmtjax.inference.noise.tables import COLUMNS, ROWS, Streamed
from rmtjax.inference.noise.update import average
from rmtjax.inference.noise.whiten import gain
from rmtjax.inference.rank import count_components


class Analysis(NamedTuple):
    """`scores @ loadings.mT` is the leading part of the centred data; loadings have unit length."""

    eigenvalues: Array
    dof: Array
    p: Array
    pvalues: Array
    scores: Array
    loadings: Array
    mean: Array
    noise: Noise
    sound: Array
    walks: Array


def analyse(
    table: Array | Streamed, prior: Prior, options: Options, size: int, settled: Settled | None
) -> Analysis:
    """With up to `size` components. The search is made unless it is given."""
    if settled is None:
        settled = settle(constant(table), jax.tree.map(constant, prior), options)
    seen, state, clipped = settled
    part = moving_part(state.model, state.values, size)
    if is_jax(prior):
        part = following(table, prior, settled, options, size)
    xp, model, shape, values = namespace(prior.dof), state.model, state.shape, part.values
    white, sound = state.stage == Stage.WHITE, shape.p > 0
    shape = shape._replace(dof=xp.where(sound, shape.dof, 1), p=xp.where(sound, shape.p, 1))
    chances = state.pvalues
    if may(state.edge != 1):  # it is known only once the components are out
        test: Any = functools.partial(pvalues, options=options)
        # Few gradients are of p-values, so nothing is kept for theirs.
        test = jax.checkpoint(test) if is_jax(values) else test
        chances = test(values, shape, state.edge, white, model.is_smooth)

    # Back to the data's units, by the average variance of the noise.
    row_scale, row_signal, row_noise = _scales(part.row_weight, seen.rows, ROWS)
    column_scale, signal, noise = _scales(part.column_weight, seen.columns, COLUMNS)
    if options.weighted:  # as in a weighted covariance
        weights = squared(part.row_weight)
        total = weights.sum(1) - options.center * dot(weights, weights) * reciprocal_or_zero(
            weights.sum(1)
        )
        row_signal = row_noise = (seen.rows.kept.sum(1) - options.center) * reciprocal_or_zero(
            total
        )
    signal, noise = signal * row_signal, noise * row_noise
    eigenvalues = values * (noise / shape.dof)[:, None]

    dof, p, effective = shape.dof, shape.p, 0 * shape.p
    if options.weighted or (options.auto and may(~white)):
        count = count_components(chances, options.alpha)
        length, score = spread_excess(values, count, shape, options.beta)
        spread = (~white | options.weighted) & (score > OTHER_LIMIT) & xp.isnan(prior.dof)
        effective = spread * xp.maximum(length, xp.minimum(dof, p))
        effective = constant(effective)
        dof, p = (
            xp.where(spread & is_long, effective, old)
            for is_long, old in ((dof >= p, dof), (dof < p, p))
        )

    report = Noise(
        whitened=~white,
        row_scale=row_scale,
        column_scale=column_scale,
        row_correlation=mean_over_pairs(model.rows.lag, seen.rows.back)[0],
        column_correlation=model.columns.lag,
        row_partial_correlations=partial_correlations(model.rows.taps),
        column_partial_correlations=partial_correlations(model.columns.taps),
        row_use=seen.rows.use,
        column_use=seen.columns.use,
        missing=seen.missing.astype(np.int32),
        clipped=clipped.astype(np.int32),
        lost_dimensions=(shape.lost + shape.lost_rows).astype(np.int32),
        effective_length=effective,
        signal_share=_signal_share(part, seen, noise * reciprocal_or_zero(signal)),
        known_variance=noise if options.known else xp.full_like(noise, xp.nan),
    )
    walks = is_random_walk(state, seen)
    scores, loadings = normalised(*_with_copies(part.scores, part.loadings, seen))
    mean = seen.mean + part.shift
    return Analysis(eigenvalues, dof, p, chances, scores, loadings, mean, report, sound, walks)


def _scales(weight: Array, positions: Positions, axis: int) -> tuple[Array, Array, Array]:
    """Relative noise scales, and what the whitening divided the signal's and noise's power by."""
    xp, scale = namespace(weight), reciprocal_or_zero(weight)
    variance = scale**2 * reciprocal_or_zero(gain(positions, axis) ** 2 * positions.observed)
    noise = average(variance, positions.kept)
    relative = variance * reciprocal_or_zero(noise)[:, None]
    relative = xp.sqrt(xp.where(weight > 0, relative, 1)) * positions.kept
    return relative, average(scale**2, positions.kept), noise


def _signal_share(part: Moving, seen: Screen, dense: Array) -> Array:
    """The share of each component's power that gaps leave in the spectrum.

    It is `dense` for one that is spread evenly. One on few columns depends on their own gaps, and
    is lost altogether in the rows that lack them all.
    """
    xp, columns = namespace(dense), seen.columns
    if not may(seen.missing > 0):
        return xp.ones((len(dense), part.loadings.shape[-1]), dense.dtype)
    power = squared(part.loadings * part.column_weight[..., None])
    power = (power * reciprocal_or_zero(power.sum(1, keepdims=True))).mT
    sparsity = reciprocal_or_zero(columns.observed)
    observed = reciprocal_or_zero(dot(power, sparsity[:, None]))
    lost = xp.maximum(1 - observed, 1e-6) ** reciprocal_or_zero(dot(power, power))
    share = (dense * average(sparsity, columns.kept))[:, None] * observed * (1 - lost)
    return xp.where((seen.missing > 0)[:, None] & (share > 0), share, 1)


def _with_copies(scores: Array, loadings: Array, seen: Screen) -> tuple[Array, Array]:
    xp = namespace(scores)
    if may(seen.rows.use != 0):
        scores = xp.take_along_axis(scores, seen.rows.source[..., None], 1)
    if may(seen.columns.use != 0):
        loadings = xp.take_along_axis(loadings, seen.columns.source[..., None], 1)
        loadings = loadings * seen.multiple[..., None]
    return scores, loadings


def normalised(scores: Array, loadings: Array) -> tuple[Array, Array]:
    """The same product, from unit loadings whose largest entry is positive."""
    xp = namespace(scores)
    largest = xp.take_along_axis(loadings, squared(loadings).argmax(1)[:, None], 1)
    loadings = loadings * reciprocal_or_zero(largest)
    length = xp.sqrt(xp.maximum(squared(loadings).sum(1, keepdims=True), 0.5))
    return scores * (largest * length), loadings / length
