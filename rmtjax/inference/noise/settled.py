"""The end of the search, and how its components and eigenvalues move with the data."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from rmtjax._core.arrays import Array
from rmtjax._core.either import reciprocal_or_zero, squared
from rmtjax._core.members import everywhere, nowhere, where_needed
from rmtjax.inference.noise.decompose import gram
from rmtjax.inference.noise.filters import decorrelated, mean_direction
from rmtjax.inference.noise.residual import split
from rmtjax.inference.noise.screen import Screen, screen
from rmtjax.inference.noise.search import search
from rmtjax.inference.noise.state import Options, Prior, Search, Stage
from rmtjax.inference.noise.tables import Streamed
from rmtjax.inference.noise.unfiltered import halves, in_data_units
from rmtjax.inference.noise.whiten import Model, cleaned, count_clipped


class Settled(NamedTuple):
    screen: Screen
    search: Search
    clipped: Array


class Moving(NamedTuple):
    """The part of the result that has a derivative."""

    scores: Array
    loadings: Array
    shift: Array
    values: Array
    row_weight: Array
    column_weight: Array


def settle(table: Array | Streamed, prior: Prior, options: Options) -> Settled:
    table, seen = screen(table, prior.weights, center=options.center, find_copies=options.auto)
    state = search(table, seen, prior, options)
    clipped = 0 * seen.missing
    if options.auto:
        fixed = table, state.model, seen
        whitening = state.stage != Stage.WHITE
        clipped = where_needed(whitening, lambda _, fixed: count_clipped(*fixed), clipped, fixed)
    return Settled(seen, state, clipped)


def moving_part(model: Model, values: Array, size: int) -> Moving:
    """With the first `size` components."""
    rows, columns = model.rows, model.columns
    vectors = rows.factors[..., :size], columns.factors[..., :size]
    return Moving(*vectors, model.shift, values, rows.weight, columns.weight)


@functools.partial(jax.custom_jvp, nondiff_argnums=(3, 4))
def following(table: Array, prior: Prior, settled: Settled, options: Options, size: int) -> Moving:
    """`moving_part`, with the derivative of the last round: scales and filled entries are held."""
    return moving_part(settled.search.model, settled.search.values, size)


@following.defjvp
def _following_jvp(options: Options, size: int, primals: Any, tangents: Any) -> Any:
    base, (seen, state, _) = jax.lax.stop_gradient(primals[1:])
    guard = everywhere if options.filters else nowhere

    def last_round(table: Array, prior: Prior) -> Moving:
        rows, columns = state.model.rows, state.model.columns
        model = state.model._replace(
            rows=rows._replace(weight=rows.weight * _growth(prior.weights, base.weights)),
            columns=columns._replace(
                weight=columns.weight / _growth(prior.variances, base.variances)
            ),
        )
        scaled = cleaned(table - seen.mean[:, None], model, seen)
        working = decorrelated(scaled, model, seen, guard)
        direction, length = mean_direction(model, seen, guard)
        direction = direction * options.center
        found = gram(working, direction)
        present = squared(columns.factors[..., :size]).sum(1) > 0
        wanted, width = present.sum(1), present.shape[1]
        *vectors, _ = split(working, found, direction, seen, wanted, wanted, width, measure=False)
        both = halves(scaled, found, vectors, (direction, length), model, seen, guard)
        values = found.values * (state.values > 0)
        return moving_part(in_data_units(model, *both, length), values, size)

    # An eigenvector's sign is arbitrary, so the tangents go with the vectors that they came from.
    part, change = jax.jvp(last_round, primals[:2], tangents[:2])
    values = part.values + jax.lax.stop_gradient(state.values - part.values)
    return part._replace(values=values), change


def _growth(value: Array, base: Array) -> Array:
    return jnp.where(base > 0, value * reciprocal_or_zero(base), 1) ** 0.5
