"""What the search for the noise model is given, and what it carries from round to round."""

import enum
from typing import NamedTuple

import numpy as np

from rmtjax._core.arrays import Array, is_jax
from rmtjax._core.either import namespace, reciprocal_or_zero, uniform
from rmtjax.inference.noise.autoregression import most_order
from rmtjax.inference.noise.decompose import Shape
from rmtjax.inference.noise.screen import Screen
from rmtjax.inference.noise.tables import COLUMNS, ROWS
from rmtjax.inference.noise.whiten import Model, Side, gain


class Stage(enum.IntEnum):
    WHITE = 0  # the noise is taken as white
    SCALES = 1  # scales are fitted, with no components and no eigenproblem
    COMPONENTS = 2


class Options(NamedTuple):
    """The static choices. `rank` is how many components are wanted at least."""

    center: bool
    auto: bool
    filters: bool  # whether there may be any
    known: bool
    weighted: bool
    alpha: float
    rank: int
    beta: int
    white_only: bool = False  # members that need more work are only marked as whitened


class Prior(NamedTuple):
    """What the user knows, for each member."""

    weights: Array  # of the rows
    variances: Array  # of the columns' noise
    dof: Array  # or NaN


class Search(NamedTuple):
    model: Model
    stage: Array
    rounds: Array  # in this stage
    done: Array
    values: Array
    pvalues: Array
    shape: Shape
    admitted: Array  # how many components were taken out of the residual
    earlier: Array  # how many were admitted the round before
    edge: Array  # of the noise's eigenvalues, over that of white noise
    filtering: Array  # whether serial correlation was seen from the start
    persistence: Array  # the rows' correlation with their neighbours, components and all


def start(screen: Screen, prior: Prior, options: Options) -> Search:
    """The white model. NumPy's factors grow with the components; JAX's have room for all."""
    xp, rows, columns = namespace(prior.dof), screen.rows, screen.columns
    (members, n), p, dtype = rows.kept.shape, columns.kept.shape[1], screen.mean.dtype
    zero, none = xp.zeros_like(prior.dof), xp.zeros(members, np.int32)
    values = xp.zeros((members, min(n, p)), zero.dtype)
    width = min(n, p) if is_jax(zero) else 0

    def side(scale: Array, kept: Array) -> Side:
        size = most_order(kept.shape[1]) + 1
        taps = xp.zeros((members, size, size), kept.dtype)
        return Side(
            kept * reciprocal_or_zero(scale),
            uniform(0, kept),
            taps,
            xp.zeros((*kept.shape, width), dtype),
        )

    # Filling in leaves an entry's noise at the gain times the root of the share observed.
    row_scale = gain(rows, ROWS) * (rows.observed * reciprocal_or_zero(prior.weights)) ** 0.5
    column_scale = gain(columns, COLUMNS) * (columns.observed * prior.variances) ** 0.5
    if not options.known:  # so that fourth powers stay in range, whatever the units
        column_scale *= (screen.deviation * columns.kept).max(1, keepdims=True)
    model = Model(
        rows=side(row_scale, rows.kept),
        columns=side(column_scale, columns.kept),
        plain_weight=columns.kept * reciprocal_or_zero(screen.deviation),
        shift=xp.zeros((members, p), dtype),
        trust=values[:, :width],
        most_weight=columns.kept + xp.inf,
        limit=columns.kept + xp.inf,
    )
    usable = screen.finite & (rows.kept.sum(1) > options.center) & (columns.kept.sum(1) > 0)
    return Search(
        model=model,
        stage=none,
        rounds=none,
        done=~usable,
        values=values,
        pvalues=values + 1,
        shape=Shape(zero, zero, zero, zero),
        admitted=none,
        earlier=none,
        edge=zero + 1,
        filtering=zero > 0,
        persistence=zero,
    )
