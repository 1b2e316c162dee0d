"""Go round until the noise model and the number of components agree with each other.

The white model is kept if its residual passes the checks; always whitening would erase a spike
that lies along one column. Otherwise scales are fitted with no components, until outliers are
under control, and then components are let in, with the model refitted to each residual.
"""

from rmtjax._core.arrays import Array, is_jax
from rmtjax._core.either import may, namespace
from rmtjax._core.members import at_once, iterate, nowhere, select, where_needed
from rmtjax.inference.noise import admission, checks, order, stages, unfiltered, update
from rmtjax.inference.noise.autoregression import is_used
from rmtjax.inference.noise.decompose import gram
from rmtjax.inference.noise.filters import decorrelated, mean_direction
from rmtjax.inference.noise.guess import guessed_lags
from rmtjax.inference.noise.residual import Residual, measured, split
from rmtjax.inference.noise.screen import Screen
from rmtjax.inference.noise.state import Options, Prior, Search, Stage, start
from rmtjax.inference.noise.tables import Streamed
from rmtjax.inference.noise.tally import Tally, counted
from rmtjax.inference.noise.whiten import cleaned


def search(table: Array | Streamed, screen: Screen, prior: Prior, options: Options) -> Search:
    return iterate(
        lambda state, fixed: _round(state, *fixed, options=options),
        lambda state: ~state.done,
        start(screen, prior, options),
        (table, screen, prior),
        at_once(table.shape[0]) if is_jax(prior) and table.shape[0] >= 256 else None,
    )


def _round(
    before: Search, table: Array | Streamed, screen: Screen, prior: Prior, *, options: Options
) -> Search:
    xp, used = namespace(prior.dof), before.model
    white, scaling = before.stage == Stage.WHITE, before.stage == Stage.SCALES
    guard = where_needed if options.filters else nowhere
    scaled = cleaned(table, used, screen)
    working = decorrelated(scaled, used, screen, guard)
    direction, length = mean_direction(used, screen, guard)
    direction = direction * options.center
    found = gram(working, direction, solve=may(~scaling))
    state, tally = counted(before, found, screen, prior, options)

    admitted, shape, size = state.admitted, state.shape, found.values.shape[1]
    wanted = xp.maximum(admitted, options.rank * ~scaling)
    width = size if is_jax(wanted) else min(size, int(wanted.max()))
    measure = options.auto or options.weighted
    left, right, sums = split(
        working, found, direction, screen, admitted, wanted, width, measure=measure
    )
    halves = unfiltered.halves(
        scaled, found, (left, right), (direction, length), used, screen, guard
    )
    model = unfiltered.in_data_units(used, *halves, length)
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

    this = order.Round(scaled, used, halves, residual, screen)
    ordered = checks.is_ordered(state, residual, screen)
    lags = guessed_lags(state, this, ordered, (working, found.means, direction), options.alpha)
    state, refuted = _judged(state, tally, this, lags, ordered[0] | ordered[1], options)
    if options.white_only:
        return select(refuted, stages.given_up(state), state)
    return where_needed(
        refuted, lambda s, fixed: stages.restarted(s, *fixed), state, (table, screen)
    )


def _judged(
    state: Search,
    tally: Tally,
    this: order.Round,
    guesses: list[Array],
    ordered: Array,
    options: Options,
) -> tuple[Search, Array]:
    """The state for the next round, and where the white model is given up."""
    _, used, halves, residual, screen = this
    white, refuted = state.stage == Stage.WHITE, tally.exact & False
    guessed = (guesses[0] != 0).any(1) | (guesses[1] != 0).any(1)
    if may(white):
        refuted = white & _refutes_white(state, tally, guessed, residual, screen, options)
    if may(~white):
        if may(used.rows.is_filtered | used.columns.is_filtered):
            residual = unfiltered.measured(residual, *halves, used, screen)
        after = stages.refitted(state, residual, tally.steady, screen, options)
        after = after._replace(done=after.done | tally.exact)
        if may(guessed):
            after = select(guessed, stages.with_lags(state, guesses), after)
        state = select(white, state, after)
    walks = stages.is_random_walk(state, screen) if may(~white) else ~white
    state = state._replace(done=state.done | walks)
    suspect = state.done & ~refuted & ~tally.exact & (walks | (state.admitted > 0))
    if may(suspect):
        suspect &= walks | checks.may_be_serial_noise(state, ordered, options)
    if options.white_only:
        return state, refuted | suspect
    if may(suspect | is_used(used.rows.taps) | is_used(used.columns.taps)):
        state = stages.with_longer_filters(state, this, suspect)
    return state, refuted | white & (state.stage != Stage.WHITE)


def _refutes_white(
    state: Search,
    tally: Tally,
    guessed: Array,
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
    return fails & ~tally.falling | (tally.hopeless | guessed) & ~tally.exact
