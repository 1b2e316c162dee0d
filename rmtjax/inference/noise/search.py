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
from rmtjax.inference._members import (
    at_once,
    first,
    inverse,
    iterate,
    may,
    namespace,
    resized,
    select,
    where_needed,
)
from rmtjax.inference.noise import checks, serial, update
from rmtjax.inference.noise.decompose import Gram, Shape, gram, less_dependence, nominal_shape
from rmtjax.inference.noise.residual import Residual, measured, split, unfiltered_columns
from rmtjax.inference.noise.screen import Screen, mostly_one_value
from rmtjax.inference.noise.tables import COLUMNS, ROWS, Streamed
from rmtjax.inference.noise.whiten import (
    Model,
    Side,
    gain,
    mean_direction,
    whitened,
)
from rmtjax.inference.rank import (
    FIRST_TESTS,
    backed_by_spread,
    count_components,
    sequential_pvalues,
)

MOST_ROUNDS = {"white": 20, "scales": 30, "components": 16}
# Components are let in down to this share of the strongest that was still out.
ADMITTED_SHARE = 0.25
MANY_COMPONENTS = 8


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
    pvalues: Array
    shape: Shape
    admitted: Array
    earlier: Array  # how many were admitted the round before
    edge: Array
    filtering: Array  # whether serial correlation was seen from the start
    persistence: Array  # the rows' correlation with their neighbours, components and all


def search(table: Array | Streamed, screen: Screen, prior: Prior, options: Options) -> Search:
    xp, (members, n, p) = namespace(prior.dof), table.shape
    zero, count = xp.zeros_like(prior.dof), xp.zeros(members, np.int32)
    width = min(n, p) if is_jax(zero) else 0

    def side(weight: Array) -> Side:
        return Side(weight, 0 * weight, xp.zeros((*weight.shape, width), table.dtype))

    rows, columns, unbounded = (
        screen.rows,
        screen.columns,
        xp.full((members, p), xp.inf, zero.dtype),
    )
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
        columns.kept * inverse(screen.deviation),
        xp.zeros((members, p), table.dtype),
        xp.zeros((members, width), zero.dtype),
        unbounded,
        unbounded,
    )
    usable = screen.finite & (rows.kept.sum(1) > options.center) & (columns.kept.sum(1) > 0)
    values = xp.zeros((members, min(n, p)), zero.dtype)
    start = Search(
        model,
        count,
        count,
        ~usable,
        values,
        values + 1,
        Shape(zero, zero, zero),
        count,
        count,
        zero + 1,
        zero > 0,
        zero,
    )
    return iterate(
        lambda state, fixed: _round(state, *fixed, options),
        lambda state: ~state.done,
        start,
        (table, screen, prior),
        at_once(members) if is_jax(zero) else None,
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


def is_random_walk(state: Search, screen: Screen) -> Array:
    """A series this persistent does not return to its mean within the data."""
    memory = 1 - 8 / screen.rows.kept.sum(1).clip(1)
    lag = serial.mean_over_pairs(state.model.rows.lag, screen.rows.back)[0]
    return (lag > memory.clip(0.9, 0.99)) & (state.persistence > memory.clip(0.7, 0.85))


def in_data_units(
    model: Model, found: Gram, left: Array, right: Array, length: Array, screen: Screen
) -> Model:
    """The model with these components and means in place of its own."""
    xp, rows, columns = namespace(length), model.rows, model.columns
    values = found.values[:, None, : left.shape[-1]]
    left = left * xp.sqrt(xp.where(values > 0, values, 1)) * inverse(rows.weight)[..., None]
    right = xp.concatenate([(found.means * inverse(length)[:, None])[..., None], right], -1)
    right = (
        serial.unfiltered(right, columns.lag, screen.columns.kept)
        * inverse(columns.weight)[..., None]
    )
    return model._replace(
        rows=rows._replace(factors=serial.unfiltered(left, rows.lag, screen.rows.kept)),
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
    values, shape, exact = less_dependence(found.values, nominal, lenient=options.auto)
    shape, exact = select(scaling, nominal, shape), exact & ~scaling
    count, weakest, chances = 0 * state.admitted, state.edge, state.pvalues
    if may(~scaling):
        edge = xp.where(white, 1, update.lowest_edge(shape, options.beta))
        chances = pvalues(values, shape, edge, white, options)
        count = count_components(chances, options.alpha) * ~scaling
        weakest = (chances * (chances < options.alpha)).max(1)

    gradual = (~white | (screen.missing > 0)) & ~exact
    admitted = count
    if may(gradual):
        admitted = xp.where(
            gradual, xp.minimum(count, _within_reach(values, shape, state, screen)), count
        )
    rounds = state.rounds + 1
    last = ~scaling & (rounds >= xp.where(white, MOST_ROUNDS["white"], MOST_ROUNDS["components"]))
    admitted, hopeless = xp.where(last, count, admitted), white & False
    if options.auto and may(white & (count > MANY_COMPONENTS)):
        # Seen from the eigenvalues alone, this spares working out many long vectors.
        spread = checks.spread_excess(values, count, shape, options.beta)[1]
        hopeless = white & (admitted > MANY_COMPONENTS) & ~exact & (spread > checks.OTHER_LIMIT)
        admitted *= ~hopeless
    wanted = xp.maximum(admitted, options.rank * ~scaling)
    width = size if is_jax(values) else min(size, int(wanted.max()))
    measure = options.auto or options.weighted
    left, right, sums = split(
        working, found, direction, screen, admitted, wanted, width, measure=measure
    )
    model = in_data_units(model, found, left, right, length, screen)

    steady = ~gradual
    if may(gradual):
        level = _noise_level(values, admitted, shape)
        model = model._replace(
            trust=_trust(values[:, :width], level, shape) * first(admitted, width)
        )
        before = _noise_level(state.values, admitted, shape)
        steady |= (
            (admitted == count)
            & (abs(admitted - state.admitted) <= admitted // 12)
            & (~white | (abs(level - before) < 0.003 * level))
        )
    else:
        model = model._replace(trust=resized(model.trust, width))
    done = steady | last
    after = state._replace(
        model=model,
        rounds=rounds,
        done=done,
        values=values,
        pvalues=chances,
        shape=shape,
        admitted=admitted,
        earlier=state.admitted,
    )
    if not measure:
        return after
    residual = measured(sums, left, right, found, direction, admitted, shape, screen, ~white)
    if options.weighted or may(~white):
        edge = update.edge_factor(residual, model, shape, options.beta)
        after = after._replace(edge=xp.where(white, xp.maximum(edge * options.weighted, 1), edge))
    if not options.auto:
        return after
    # Neighbours' correlation is beyond chance if a shuffle, which keeps the spectrum, would end it.
    backs, independent = (screen.rows.back, screen.columns.back), _participation(values)
    ordered = [
        serial.is_serial(margin.whole_correlation, back, independent)
        for margin, back in zip(residual[:2], backs, strict=True)
    ]
    guesses = where_needed(
        (ordered[0] | ordered[1]) & (rounds == 1) & ~scaling & ~state.filtering,
        lambda _, fixed: serial.first_guess(*fixed),
        [0 * model.rows.lag, 0 * model.columns.lag],
        (working, found.means, direction, backs),
    )
    guesses = [guess * on[:, None] for guess, on in zip(guesses, ordered, strict=True)]
    guessed = (guesses[0] != 0).any(1) | (guesses[1] != 0).any(1)
    if may(~white):
        variance, correlation = where_needed(
            (model.columns.lag != 0).any(1),
            lambda _, fixed: unfiltered_columns(*fixed),
            (residual.columns.variance, residual.columns.correlation),
            (residual, table, state.model, model, screen, direction),
        )
        columns = residual.columns._replace(variance=variance, correlation=correlation)
        after = _refitted(after, residual._replace(columns=columns), steady, screen, options)
        after = after._replace(done=after.done | (exact & ~white))
    if may(guessed & ~white):
        rows, columns = (
            side._replace(lag=serial.coefficients(guess, back, margin.length, vary=vary))
            for side, guess, back, margin, vary in zip(
                model[:2], guesses, backs, residual[:2], (False, True), strict=True
            )
        )
        model = model._replace(rows=rows, columns=columns)
        filtering = _back_to_scales(after, model)._replace(filtering=guessed)
        after = select(guessed & ~white, filtering, after)
    if may(~white):
        after = after._replace(done=after.done | is_random_walk(after, screen))
    if not may(white):
        return after
    passes = checks.looks_white(
        residual,
        values,
        count,
        shape,
        screen,
        weakest,
        rank=options.rank,
        beta=options.beta,
        weighted=options.weighted,
    )
    few_gaps = screen.missing < 0.02 * shape.dof * shape.p
    fails = hopeless | guessed | checks.is_far_from_white(residual, count, shape, options.rank)
    fails = (
        fails
        | (~passes & (steady | (rounds >= 5) | (few_gaps & (rounds > 1) & (admitted == count))))
    ) & ~exact
    fails = white & (fails | checks.hides_quiet_columns(screen, shape, exact))
    return where_needed(
        fails, lambda state, fixed: _restarted(state, *fixed), after, (table, screen)
    )


def _within_reach(values: Array, shape: Shape, state: Search, screen: Screen) -> Array:
    """How many components may be in, this round.

    Gaps that are not yet well filled look like components too, but ones that fade. So with many
    gaps, fewer are let in at a time, and only once the strongest still out holds its height. The
    same goes for few columns, where wrong scales can be mistaken for as many components as fit.
    """
    xp, out = namespace(values), ~first(state.admitted, values.shape[1])
    gaps = screen.missing / screen.rows.kept.shape[1] / screen.columns.kept.shape[1]
    share = ADMITTED_SHARE * (state.stage != Stage.WHITE) + 5 * gaps
    share = xp.where(gaps > 0.02, ADMITTED_SHARE + 0.35, xp.maximum(share, 0.02))
    reach = (values >= (share * (values * out).max(1))[:, None]).sum(1).astype(np.int32)
    now, before = (
        (part * out).max(1) * inverse(_noise_level(part, state.admitted, shape))
        for part in (values, state.values)
    )
    unsettled = (now < 0.97 * before) | (state.admitted > state.earlier)
    reach = xp.where((gaps > 0.02) & (state.admitted > 0) & unsettled, state.admitted, reach)
    few, edge = xp.minimum(shape.dof, shape.p), (shape.dof**0.5 + shape.p**0.5) ** 2
    fading = (state.admitted > 0) & (now - edge < 0.8 * (before - edge))
    careful = state.admitted + ~fading * (1 + few // 12).astype(np.int32)
    return xp.where((few < 24) & (state.stage != Stage.WHITE), xp.minimum(reach, careful), reach)


def _refitted(
    state: Search, residual: Residual, steady: Array, screen: Screen, options: Options
) -> Search:
    xp, stage, rounds = namespace(steady), state.stage, state.rounds
    white, scaling = stage == Stage.WHITE, stage == Stage.SCALES
    # With no component, the plain correlation bounds the rows' own, but for a bias of order 1 / n.
    ceiling = xp.where(state.admitted > 0, 1, abs(state.persistence) + 3 / screen.rows.kept.sum(1))
    model, largest, change = update.updated(
        state.model, residual, screen, ~scaling, ceiling, weighted=options.weighted
    )
    ready = scaling & (
        (largest < 0.3) | (rounds >= xp.where(state.filtering, 2, MOST_ROUNDS["scales"]))
    )
    done = (steady & (change < 0.1)) | (rounds >= MOST_ROUNDS["components"])
    done = xp.where(white, state.done, done & ~scaling)
    model = select(white | done, state.model, model)
    persistence = serial.mean_over_pairs(residual.rows.whole_correlation, screen.rows.back)[0]
    state = state._replace(
        persistence=xp.where(scaling & ~state.filtering, persistence, state.persistence)
    )
    return state._replace(model=model, stage=stage + ready, rounds=rounds * ~ready, done=done)


def _restarted(state: Search, table: Array | Streamed, screen: Screen) -> Search:
    """From standardised columns, with no components."""
    xp, model, shape = namespace(state.edge), state.model, state.shape
    limit = update.clip_limit(shape._replace(p=shape.p + shape.lost))
    # Clipping rare events only shrinks their column. Scaling it back up would never end, and
    # among few columns a quiet one makes the others look like components.
    rare = mostly_one_value(table, screen, 1 - 2 / limit**2)
    model = model._replace(
        columns=model.columns._replace(weight=model.plain_weight),
        shift=0 * model.shift,
        most_weight=xp.where(rare, model.plain_weight, xp.inf),
        limit=xp.where(rare & (shape.p < 20)[:, None], xp.inf, limit[:, None]),
    )
    return _back_to_scales(state, model)


def _back_to_scales(state: Search, model: Model) -> Search:
    none, model = 0 * state.rounds, model._replace(trust=0 * model.trust)
    return state._replace(
        model=model, stage=none + Stage.SCALES.value, rounds=none, done=none > 0, admitted=none
    )


def _participation(values: Array) -> Array:
    """How many equal eigenvalues would be as concentrated as these."""
    shares = values * inverse(values.sum(1, keepdims=True))
    return inverse((shares**2).sum(1))


def _noise_level(values: Array, count: Array, shape: Shape) -> Array:
    xp, k = namespace(values), count.astype(values.dtype)
    rest = (values * ~first(count, values.shape[1])).sum(1)
    return rest / (xp.maximum(shape.dof - k, 1) * xp.maximum(shape.p - k, 1))


def _trust(values: Array, level: Array, shape: Shape) -> Array:
    """The shrinker of Gavish and Donoho (2017), as a share of each singular value."""
    xp, a, b = namespace(values), shape.dof[:, None] ** 0.5, shape.p[:, None] ** 0.5
    noise = level[:, None] * inverse(values)
    return xp.sqrt(xp.maximum(1 - noise * (a + b) ** 2, 0) * abs(1 - noise * (a - b) ** 2))
