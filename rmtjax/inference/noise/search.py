"""Go round until the noise model and the number of components agree with each other.

The white model is kept if its residual passes the checks; always whitening would erase a spike
that lies along one column. Otherwise scales are fitted with no components, until outliers are
under control, and then components are let in, strongest first, with the model refitted to each
residual. Letting all in at once would keep those that only the wrong model had made.
"""

import enum
from typing import NamedTuple

import numpy as np

from rmtjax._arrays import Array, is_jax
from rmtjax.inference._members import first, inverse, iterate, may, namespace, resized, select
from rmtjax.inference.noise import checks, update
from rmtjax.inference.noise.decompose import Gram, Shape, gram, less_dependence, nominal_shape
from rmtjax.inference.noise.residual import Residual, measured, split
from rmtjax.inference.noise.screen import Screen
from rmtjax.inference.noise.tables import COLUMNS, ROWS, Streamed
from rmtjax.inference.noise.whiten import (
    Model,
    Side,
    gain,
    lags,
    mean_direction,
    unfiltered,
    whitened,
)
from rmtjax.inference.rank import (
    FIRST_TESTS,
    backed_by_spread,
    count_components,
    sequential_pvalues,
)

MOST_ROUNDS = {"white": 20, "scales": 30, "components": 15}
# Components are let in down to this share of the strongest that was still out.
ADMITTED_SHARE = 0.25


class Stage(enum.IntEnum):
    WHITE = 0
    SCALES = 1
    COMPONENTS = 2


class Options(NamedTuple):
    """The static choices. `rank` is how many components are wanted at least."""

    center: bool
    auto: bool
    known: bool
    weighted: bool
    alpha: float
    rank: int
    beta: int


class Prior(NamedTuple):
    """What the user knows, for each member."""

    weights: Array  # of the rows
    variances: Array  # of the columns' noise
    dof: Array  # or NaN


class Search(NamedTuple):
    model: Model
    stage: Array
    rounds: Array
    done: Array
    values: Array
    shape: Shape
    admitted: Array
    edge: Array


def search(table: Array | Streamed, screen: Screen, prior: Prior, options: Options) -> Search:
    xp, (members, n, p) = namespace(prior.dof), table.shape
    zero, count = xp.zeros_like(prior.dof), xp.zeros(members, np.int32)
    width = min(n, p) if is_jax(zero) else 0

    def side(weight: Array) -> Side:
        return Side(weight, zero, xp.zeros((*weight.shape, width), table.dtype))

    rows, columns = screen.rows, screen.columns
    # Filling in leaves an entry's noise at the gain times the root of the share observed.
    row_weight = rows.kept * inverse(
        gain(rows, ROWS) * (rows.observed * inverse(prior.weights)) ** 0.5
    )
    deviation = gain(columns, COLUMNS) * (columns.observed * prior.variances) ** 0.5
    if not options.known:
        deviation *= (screen.deviation * columns.kept).max(1, keepdims=True)
    model = Model(
        side(row_weight),
        side(columns.kept * inverse(deviation)),
        xp.zeros((members, p), table.dtype),
        xp.zeros((members, width), zero.dtype),
        zero + xp.inf,
    )
    usable = screen.finite & (rows.kept.sum(1) > options.center) & (columns.kept.sum(1) > 0)
    values = xp.zeros((members, min(n, p)), zero.dtype)
    start = Search(model, count, count, ~usable, values, Shape(zero, zero, zero), count, zero + 1)
    return iterate(
        lambda state, fixed: _round(state, *fixed, options),
        lambda state: ~state.done,
        start,
        (table, screen, prior),
    )


def pvalues(values: Array, shape: Shape, edge: Array, white: Array, options: Options) -> Array:
    dof, p, beta, alpha = shape.dof, shape.p, options.beta, options.alpha
    if options.known:
        return sequential_pvalues(values, dof, p, beta, variance=dof)
    enough = alpha if options.rank <= FIRST_TESTS else 1.0
    chances = sequential_pvalues(values, dof, p, beta, alpha=enough, edge=edge)
    if not (options.weighted or (options.auto and may(~white))):
        return chances
    backed = backed_by_spread(chances, values, dof, p, beta, alpha, edge)
    return select(~white | options.weighted, backed, chances)


def spectrum_of(found: Gram, shape: Shape) -> Array:
    return found.values * first(
        namespace(shape.p).minimum(shape.dof, shape.p), found.values.shape[1]
    )


def in_data_units(
    model: Model, found: Gram, left: Array, right: Array, length: Array, screen: Screen
) -> Model:
    """The model with these components and means in place of its own."""
    xp, rows, columns = namespace(length), model.rows, model.columns
    values = found.values[:, None, : left.shape[-1]]
    left = left * xp.sqrt(xp.where(values > 0, values, 1)) * inverse(rows.weight)[..., None]
    right = xp.concatenate([(found.means * inverse(length)[:, None])[..., None], right], -1)
    right = unfiltered(right, lags(columns, screen.columns)) * inverse(columns.weight)[..., None]
    return model._replace(
        rows=rows._replace(factors=unfiltered(left, lags(rows, screen.rows))),
        columns=columns._replace(factors=right[..., 1:]),
        shift=model.shift + right[..., 0],
    )


def _round(
    state: Search, table: Array | Streamed, screen: Screen, prior: Prior, options: Options
) -> Search:
    xp, model, size = namespace(prior.dof), state.model, state.values.shape[1]
    white, scaling = state.stage == Stage.WHITE, state.stage == Stage.SCALES
    working = whitened(table, model, screen)
    direction, length = mean_direction(model, screen)
    direction = direction * options.center
    found = gram(working, direction, solve=may(~scaling))
    nominal = nominal_shape(screen, options.center, prior.dof)
    shape = select(scaling, nominal, less_dependence(found.values, nominal, lenient=options.auto))
    values, count = spectrum_of(found, shape), 0 * state.admitted
    if may(~scaling):
        edge = xp.where(white, 1, update.lowest_edge(shape, options.beta))
        count = count_components(pvalues(values, shape, edge, white, options), options.alpha)
        count *= ~scaling

    gradual = ~white | (screen.missing > 0)
    strongest_out = (values * ~first(state.admitted, size)).max(1, keepdims=True)
    within_reach = (values >= ADMITTED_SHARE * strongest_out).sum(1).astype(np.int32)
    admitted = xp.where(gradual, xp.minimum(count, within_reach), count)
    wanted = xp.maximum(count, options.rank * ~scaling)
    width = size if is_jax(values) else min(size, int(wanted.max()))
    measure = options.auto or options.weighted
    left, right, sums = split(working, found, direction, admitted, wanted, width, measure=measure)
    model = in_data_units(model, found, left, right, length, screen)

    rounds, steady = state.rounds + 1, ~gradual
    if may(gradual):
        level = _noise_level(values, admitted, shape)
        model = model._replace(
            trust=_trust(values[:, :width], level, shape) * first(admitted, width)
        )
        before = _noise_level(state.values, admitted, shape)
        steady |= (
            (admitted == count)
            & (admitted == state.admitted)
            & (~white | (abs(level - before) < 0.003 * level))
        )
    else:
        model = model._replace(trust=resized(model.trust, width))
    done = steady | (rounds >= MOST_ROUNDS["white"])
    after = Search(model, state.stage, rounds, done, values, shape, admitted, state.edge)
    if not measure:
        return after
    residual = measured(sums, left, right, found, direction, admitted, shape, screen)
    if options.weighted or may(~white):
        edge = update.edge_factor(residual, shape, options.beta)
        after = after._replace(edge=xp.where(white, xp.maximum(edge * options.weighted, 1), edge))
    return _next_stage(after, residual, count, steady, screen, options) if options.auto else after


def _next_stage(
    state: Search, residual: Residual, count: Array, steady: Array, screen: Screen, options: Options
) -> Search:
    xp, stage, model, rounds = namespace(count), state.stage, state.model, state.rounds
    white, scaling = stage == Stage.WHITE, stage == Stage.SCALES
    if may(~white):
        refitted, largest, change = update.updated(
            model, residual, screen, ~scaling, weighted=options.weighted
        )
        ready = scaling & ((largest < 0.3) | (rounds >= MOST_ROUNDS["scales"]))
        done = (steady & (change < 0.1)) | (rounds >= MOST_ROUNDS["components"])
        done = xp.where(white, state.done, done & ~scaling)
        state = state._replace(
            model=select(white | done, model, refitted),
            stage=stage + ready,
            rounds=rounds * ~ready,
            done=done,
        )
    if not may(white):
        return state
    passes = checks.looks_white(
        residual,
        state.values,
        count,
        state.shape,
        screen,
        rank=options.rank,
        beta=options.beta,
        weighted=options.weighted,
    )
    fails = checks.is_far_from_white(residual, count, state.shape, options.rank)
    fails = white & (fails | (~passes & (steady | (rounds >= 5))))
    if not may(fails):
        return state
    weight = screen.columns.kept * inverse(screen.deviation)
    restart = state._replace(
        model=model._replace(
            columns=model.columns._replace(weight=weight),
            shift=0 * model.shift,
            trust=0 * model.trust,
            limit=update.clip_limit(state.shape._replace(p=state.shape.p + state.shape.lost)),
        ),
        stage=stage + 1,
        rounds=0 * rounds,
        done=fails & False,
        admitted=0 * count,
    )
    return select(fails, restart, state)


def _noise_level(values: Array, count: Array, shape: Shape) -> Array:
    xp, k = namespace(values), count.astype(values.dtype)
    rest = (values * ~first(count, values.shape[1])).sum(1)
    return rest / (xp.maximum(shape.dof - k, 1) * xp.maximum(shape.p - k, 1))


def _trust(values: Array, level: Array, shape: Shape) -> Array:
    """The shrinker of Gavish and Donoho (2017), as a share of each singular value."""
    xp, a, b = namespace(values), shape.dof[:, None] ** 0.5, shape.p[:, None] ** 0.5
    noise = level[:, None] * inverse(values)
    return xp.sqrt(xp.maximum(1 - noise * (a + b) ** 2, 0) * abs(1 - noise * (a - b) ** 2))
