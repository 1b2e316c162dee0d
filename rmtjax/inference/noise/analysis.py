"""The spectrum, the tests and the components of a stack of tables, in the data's own units."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from rmtjax._arrays import Array, is_jax
from rmtjax.inference._members import (
    dot,
    everywhere,
    inverse,
    may,
    namespace,
    nowhere,
    squared,
    where_needed,
)
from rmtjax.inference.noise.admission import pvalues
from rmtjax.inference.noise.autoregression import partial_correlations
from rmtjax.inference.noise.checks import OTHER_LIMIT, spread_excess
from rmtjax.inference.noise.decompose import gram
from rmtjax.inference.noise.filters import decorrelated, mean_direction
from rmtjax.inference.noise.report import Noise
from rmtjax.inference.noise.residual import split
from rmtjax.inference.noise.screen import Positions, Screen, screen
from rmtjax.inference.noise.search import search
from rmtjax.inference.noise.serial import mean_over_pairs
from rmtjax.inference.noise.stages import is_random_walk
from rmtjax.inference.noise.state import Options, Prior, Search, Stage
from rmtjax.inference.noise.tables import COLUMNS, ROWS, Streamed
from rmtjax.inference.noise.unfiltered import halves, in_data_units
from rmtjax.inference.noise.update import average
from rmtjax.inference.noise.whiten import Model, cleaned, count_clipped, gain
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


def analyse(table: Array | Streamed, prior: Prior, options: Options) -> Analysis:
    seen, state, clipped = (_implicit if is_jax(prior) else _settle)(table, prior, options)
    xp, model, shape, values = namespace(prior.dof), state.model, state.shape, state.values
    white, sound = state.stage == Stage.WHITE, shape.p > 0
    shape = shape._replace(dof=xp.where(sound, shape.dof, 1), p=xp.where(sound, shape.p, 1))
    chances = state.pvalues
    if may(state.edge != 1):  # it is known only once the components are out
        chances = pvalues(values, shape, state.edge, white, model.is_smooth, options)

    # Back to the data's units, by the average variance of the noise.
    row_scale, row_signal, row_noise = _scales(model.rows.weight, seen.rows, ROWS)
    column_scale, signal, noise = _scales(model.columns.weight, seen.columns, COLUMNS)
    if options.weighted:  # as in a weighted covariance
        weights = squared(model.rows.weight)
        total = weights.sum(1) - options.center * dot(weights, weights) * inverse(weights.sum(1))
        row_signal = row_noise = (seen.rows.kept.sum(1) - options.center) * inverse(total)
    signal, noise = signal * row_signal, noise * row_noise
    eigenvalues = values * (noise / shape.dof)[:, None]

    dof, p, effective = shape.dof, shape.p, 0 * shape.p
    if options.weighted or (options.auto and may(~white)):
        count = count_components(chances, options.alpha)
        length, score = spread_excess(values, count, shape, options.beta)
        spread = (~white | options.weighted) & (score > OTHER_LIMIT) & xp.isnan(prior.dof)
        effective = spread * xp.maximum(length, xp.minimum(dof, p))
        effective = jax.lax.stop_gradient(effective) if is_jax(effective) else effective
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
        lost_dimensions=shape.lost.astype(np.int32),
        effective_length=effective,
        signal_share=_signal_share(model, seen, noise * inverse(signal)),
        known_variance=noise if options.known else xp.full_like(noise, xp.nan),
    )
    walks = is_random_walk(state, seen)
    scores, loadings = normalised(*_with_copies(model.rows.factors, model.columns.factors, seen))
    mean = seen.mean + model.shift
    return Analysis(eigenvalues, dof, p, chances, scores, loadings, mean, report, sound, walks)


def _scales(weight: Array, positions: Positions, axis: int) -> tuple[Array, Array, Array]:
    """Relative noise scales, and what the whitening divided the signal's and noise's power by."""
    xp, scale = namespace(weight), inverse(weight)
    variance = scale**2 * inverse(gain(positions, axis) ** 2 * positions.observed)
    noise = average(variance, positions.kept)
    relative = variance * inverse(noise)[:, None]
    relative = xp.sqrt(xp.where(weight > 0, relative, 1)) * positions.kept
    return relative, average(scale**2, positions.kept), noise


def _signal_share(model: Model, seen: Screen, dense: Array) -> Array:
    """The share of each component's power that gaps leave in the spectrum.

    It is `dense` for one that is spread evenly. One on few columns depends on their own gaps, and
    is lost altogether in the rows that lack them all.
    """
    xp, columns = namespace(dense), seen.columns
    if not may(seen.missing > 0):
        return xp.ones((len(dense), model.trust.shape[1]), dense.dtype)
    power = squared(model.columns.factors * model.columns.weight[..., None])
    power = (power * inverse(power.sum(1, keepdims=True))).mT
    sparsity = inverse(columns.observed)
    observed = inverse(dot(power, sparsity[:, None]))
    lost = xp.maximum(1 - observed, 1e-6) ** inverse(dot(power, power))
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
    loadings = loadings * inverse(largest)
    length = xp.sqrt(xp.maximum(squared(loadings).sum(1, keepdims=True), 0.5))
    return scores * (largest * length), loadings / length


def _settle(
    table: Array | Streamed, prior: Prior, options: Options
) -> tuple[Screen, Search, Array]:
    table, seen = screen(table, prior.weights, center=options.center, find_copies=options.auto)
    state = search(table, seen, prior, options)
    clipped = 0 * seen.missing
    if options.auto:
        fixed = table, state.model, seen
        whitening = state.stage != Stage.WHITE
        clipped = where_needed(whitening, lambda _, fixed: count_clipped(*fixed), clipped, fixed)
    return seen, state, clipped


_implicit = jax.custom_jvp(_settle, nondiff_argnums=(2,))


@_implicit.defjvp
def _implicit_jvp(options: Options, primals: Any, tangents: Any) -> Any:
    """The derivative of the last round, with the fitted scales and filled entries held."""
    result = seen, state, _ = _implicit(*primals, options)
    seen, state, base = jax.lax.stop_gradient((seen, state, primals[1]))

    def last_round(table: Array, prior: Prior) -> Any:
        rows, columns = state.model.rows, state.model.columns
        model = state.model._replace(
            rows=rows._replace(weight=rows.weight * _growth(prior.weights, base.weights)),
            columns=columns._replace(
                weight=columns.weight / _growth(prior.variances, base.variances)
            ),
        )
        guard = everywhere if options.auto else nowhere
        scaled = cleaned(table - seen.mean[:, None], model, seen)
        working = decorrelated(scaled, model, seen, guard)
        direction, length = mean_direction(model, seen, guard)
        direction = direction * options.center
        found = gram(working, direction)
        wanted = (squared(columns.factors).sum(1) > 0).sum(1)
        width = found.values.shape[1]
        left, right, _ = split(
            working, found, direction, seen, wanted, wanted, width, measure=False
        )
        both = halves(scaled, found, (left, right), (direction, length), model, seen, guard)
        return in_data_units(model, *both, length), found.values * (state.values > 0)

    (model, values), (model_change, values_change) = jax.jvp(last_round, primals, tangents)
    # An eigenvector's sign is arbitrary, so the tangents go with the vectors that they came from.
    still = jax.tree.map(_no_change, result)
    values = values + jax.lax.stop_gradient(state.values - values)
    primal = result[0], result[1]._replace(model=model, values=values), result[2]
    return primal, (still[0], still[1]._replace(model=model_change, values=values_change), still[2])


def _growth(value: Array, base: Array) -> Array:
    return jnp.where(base > 0, value * inverse(base), 1) ** 0.5


def _no_change(value: Array) -> Array:
    inexact = jnp.issubdtype(value.dtype, jnp.inexact)
    return jnp.zeros_like(value) if inexact else np.zeros(value.shape, jax.dtypes.float0)
