"""Go round until the noise model and the number of components agree with each other.

The white model is kept if its residual passes the checks; always whitening would erase a spike
that lies along one column. Otherwise scales are fitted with no components, until outliers are
under control, and then components are let in, with the model refitted to each residual.
"""

from typing import NamedTuple

from rmtjax._arrays import Array, is_jax
from rmtjax.inference._members import (
    at_once,
    inverse,
    iterate,
    may,
    namespace,
    select,
    where_needed,
)
from rmtjax.inference.noise import admission, checks, serial, stages, update
from rmtjax.inference.noise.decompose import Gram, gram, less_dependence, nominal_shape
from rmtjax.inference.noise.residual import Residual, measured, split, unfiltered_columns
from rmtjax.inference.noise.screen import Screen
from rmtjax.inference.noise.state import Options, Prior, Search, Stage, start
from rmtjax.inference.noise.tables import Streamed
from rmtjax.inference.noise.whiten import Model, mean_direction, whitened
from rmtjax.inference.rank import count_components

MANY_COMPONENTS = 8


class Tally(NamedTuple):
    """What a round's eigenvalues say."""

    count: Array  # of significant components
    steady: Array
    falling: Array  # filling in is still lowering the noise fast
    exact: Array  # the data have no noise
    hopeless: Array  # the noise is plainly not white


def search(table: Array | Streamed, screen: Screen, prior: Prior, options: Options) -> Search:
    return iterate(
        lambda state, fixed: _round(state, *fixed, options=options),
        lambda state: ~state.done,
        start(screen, prior, options),
        (table, screen, prior),
        at_once(table.shape[0]) if is_jax(prior) else None,
    )


def _round(
    before: Search, table: Array | Streamed, screen: Screen, prior: Prior, *, options: Options
) -> Search:
    xp, used = namespace(prior.dof), before.model
    white, scaling = before.stage == Stage.WHITE, before.stage == Stage.SCALES
    working = whitened(table, used, screen)
    direction, length = mean_direction(used, screen)
    direction = direction * options.center
    found = gram(working, direction, solve=may(~scaling))
    state, tally = _counted(before, found, screen, prior, options)

    admitted, shape, size = state.admitted, state.shape, found.values.shape[1]
    wanted = xp.maximum(admitted, options.rank * ~scaling)
    width = size if is_jax(wanted) else min(size, int(wanted.max()))
    measure = options.auto or options.weighted
    left, right, sums = split(
        working, found, direction, screen, admitted, wanted, width, measure=measure
    )
    model = in_data_units(used, found, left, right, length, screen)
    model = model._replace(trust=admission.trust(state.values, admitted, shape)[:, :width])
    state = state._replace(model=model)
    if not measure:
        return state

    residual = measured(sums, left, right, found, direction, admitted, shape, screen, ~white)
    if options.weighted or may(~white):
        edge = xp.where(tally.exact, 1, update.edge_factor(residual, model, shape, options.beta))
        state = state._replace(edge=xp.where(white, xp.maximum(edge * options.weighted, 1), edge))
    if not options.auto:
        return state

    guesses = stages.guessed_lags(state, residual, screen, (working, found.means, direction))
    guessed = (guesses[0] != 0).any(1) | (guesses[1] != 0).any(1)
    if may(~white):
        variance, correlation = where_needed(
            (model.columns.lag != 0).any(1),
            lambda _, fixed: unfiltered_columns(*fixed),
            (residual.columns.variance, residual.columns.correlation),
            (residual, table, used, model, screen, direction),
        )
        plain = residual._replace(
            columns=residual.columns._replace(variance=variance, correlation=correlation)
        )
        after = stages.refitted(state, plain, tally.steady, screen, options)
        after = after._replace(done=after.done | tally.exact)
        if may(guessed):
            after = select(guessed, stages.with_lags(state, guesses, residual, screen), after)
        after = after._replace(done=after.done | stages.is_random_walk(after, screen))
        state = select(white, state, after)
    if not may(white):
        return state
    refuted = white & _refutes_white(state, tally, guessed, residual, screen, options)
    return where_needed(
        refuted, lambda s, fixed: stages.restarted(s, *fixed), state, (table, screen)
    )


def _counted(
    state: Search, found: Gram, screen: Screen, prior: Prior, options: Options
) -> tuple[Search, Tally]:
    """The state with this round's eigenvalues, their tests, and the components let in."""
    xp, rounds = namespace(prior.dof), state.rounds + 1
    white, scaling = state.stage == Stage.WHITE, state.stage == Stage.SCALES
    nominal = nominal_shape(screen, options.center, prior.dof)
    values, shape, exact = less_dependence(found.values, nominal, lenient=options.auto)
    falling = white & False
    if may(screen.missing > 0):
        gappy, few = screen.missing > 0, xp.minimum(nominal.dof, nominal.p)
        falling = gappy & ((rounds == 1) | admission.is_falling(values, state, screen))
        levelled, filled = admission.without_filling_error(found.values, few, state, screen)
        values, shape = select(filled, (levelled, nominal), (values, shape))
        exact = xp.where(gappy, filled, exact)
    shape, exact = select(scaling, nominal, shape), exact & ~scaling
    count, pvalues = 0 * rounds, state.pvalues
    if may(~scaling):
        edge = xp.where(white, 1, update.lowest_edge(shape, options.beta))
        pvalues = admission.pvalues(values, shape, edge, white, options)
        count = count_components(pvalues, options.alpha) * ~scaling

    most = stages.most_rounds(state, screen)
    outright = (white & (screen.missing == 0)) | exact | (~scaling & (rounds >= most))
    admitted, steady = count, outright
    if may(~outright):
        reach = admission.within_reach(values, shape, state, screen)
        admitted = xp.where(outright, count, xp.minimum(count, reach))
        steady = outright | admission.is_steady(values, shape, count, admitted, state)
    hopeless = white & (admitted > MANY_COMPONENTS) & ~exact & options.auto
    if options.auto and may(hopeless):
        # Seen from the eigenvalues alone, this spares working out many long vectors.
        spread = checks.spread_excess(values, count, shape, options.beta)[1]
        hopeless &= (spread > checks.OTHER_LIMIT) | checks.too_many(admitted, shape, options.rank)
    state = state._replace(
        rounds=rounds,
        done=steady,
        values=values,
        pvalues=pvalues,
        shape=shape,
        admitted=admitted * ~hopeless,
        earlier=state.admitted,
    )
    return state, Tally(count, steady, falling & ~steady, exact, hopeless)


def _refutes_white(
    state: Search,
    tally: Tally,
    ordered: Array,
    residual: Residual,
    screen: Screen,
    options: Options,
) -> Array:
    """While gaps are still being filled, only gross faults count."""
    few_gaps = admission.share_missing(screen) < admission.MANY_GAPS
    filled = few_gaps & (state.rounds > 1) & (state.admitted == tally.count)
    ripe = tally.steady | filled | ((state.rounds >= 5) & (state.admitted <= state.earlier))
    fails = ripe & ~checks.looks_white(residual, state, tally.count, screen, options)
    fails |= checks.is_far_from_white(residual, state.admitted, state.shape, options.rank)
    fails = fails & ~tally.exact | checks.hides_quiet_columns(screen, state.shape, tally.exact)
    return fails & ~tally.falling | (tally.hopeless | ordered) & ~tally.exact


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
