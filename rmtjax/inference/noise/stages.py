"""The search's moves from one noise model to the next."""

from rmtjax._core.arrays import Array
from rmtjax._core.either import namespace
from rmtjax._core.members import select
from rmtjax.inference.noise import autoregression, order, serial, update
from rmtjax.inference.noise.admission import FEW_DIMENSIONS, MANY_GAPS, share_missing
from rmtjax.inference.noise.residual import Residual
from rmtjax.inference.noise.screen import Screen, mostly_one_value
from rmtjax.inference.noise.state import Options, Search, Stage
from rmtjax.inference.noise.tables import Streamed
from rmtjax.inference.noise.whiten import Model
from rmtjax.inference.rank import count_components

MOST_ROUNDS, MOST_ROUNDS_WITH_GAPS, MOST_SCALING_ROUNDS = 16, 40, 30
MOST_WAITING_ROUNDS = 10


def most_rounds(state: Search, screen: Screen) -> Array:
    """Before a stage with components takes what it has. Filling many gaps takes longer."""
    slow = (state.stage == Stage.WHITE) | (share_missing(screen) > MANY_GAPS)
    return namespace(slow).where(slow, MOST_ROUNDS_WITH_GAPS, MOST_ROUNDS)


def refitted(
    state: Search, residual: Residual, steady: Array, screen: Screen, options: Options
) -> Search:
    """With the model fitted to this residual, unless that hardly changes and all is `steady`."""
    xp, stage, rounds = namespace(steady), state.stage, state.rounds
    scaling = stage == Stage.SCALES
    # Where components are let in slowly, a filter must not be begun on those that are waiting.
    few = xp.minimum(state.shape.dof, state.shape.p) < FEW_DIMENSIONS
    waiting = few & (count_components(state.pvalues, options.alpha) > state.admitted)
    is_filtered = state.model.rows.is_filtered | state.model.columns.is_filtered
    waiting &= ~is_filtered & (rounds < MOST_WAITING_ROUNDS) & (state.persistence < 0.95)
    model, largest, change = update.updated(
        state.model, residual, screen, scaling, ~scaling & ~waiting, weighted=options.weighted
    )
    ready = scaling & (
        (largest < 0.3) | (rounds >= xp.where(state.filtering, 2, MOST_SCALING_ROUNDS))
    )
    done = (steady & (change < 0.1)) | (rounds >= most_rounds(state, screen))
    done &= ~scaling
    model = select(done, state.model, model)
    persistence = serial.mean_over_pairs(residual.rows.whole_correlation, screen.rows.back)[0]
    state = state._replace(
        persistence=xp.where(scaling & ~state.filtering, persistence, state.persistence)
    )
    return state._replace(model=model, stage=stage + ready, rounds=rounds * ~ready, done=done)


def restarted(state: Search, table: Array | Streamed, screen: Screen) -> Search:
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


def given_up(state: Search) -> Search:
    """Done, with no components, and marked as not white."""
    state = _back_to_scales(state, state.model)
    return state._replace(done=~state.done, pvalues=1 + 0 * state.pvalues)


def _back_to_scales(state: Search, model: Model) -> Search:
    none, model = 0 * state.rounds, model._replace(trust=0 * model.trust)
    return state._replace(
        model=model, stage=none + Stage.SCALES.value, rounds=none, done=none > 0, admitted=none
    )


def with_lags(state: Search, lags: list[Array]) -> Search:
    """Filtered from now on. That changes the variances, so the scales come first again."""
    rows, columns = (
        side._replace(lag=lag) for side, lag in zip(state.model[:2], lags, strict=True)
    )
    state = _back_to_scales(state, state.model._replace(rows=rows, columns=columns))
    return state._replace(filtering=~state.done)


def with_longer_filters(state: Search, this: order.Round, suspect: Array) -> Search:
    """Refitted where they are in use. Where one is begun, the scales come first again."""
    model, changing = order.refitted(state, this, suspect)
    is_new = [
        autoregression.is_used(now.taps) & ~autoregression.is_used(before.taps)
        for now, before in zip(model[:2], state.model[:2], strict=True)
    ]
    begun, patient = is_new[0] | is_new[1], state.rounds < most_rounds(state, this.screen)
    # A member that stops keeps the model that its eigenvalues came from.
    model = select(state.done & ~patient & ~begun, state.model, model)
    state = state._replace(model=model, done=state.done & ~(changing & patient))
    return select(begun, _back_to_scales(state, model)._replace(filtering=begun), state)


def is_random_walk(state: Search, screen: Screen) -> Array:
    """A series this persistent does not return to its mean within the data."""
    n, p = (positions.kept.sum(1).clip(1) for positions in screen[:2])
    memory = 1 - (6 + 14 * p**-0.5) / n  # a walk's own correlation falls short of 1 by about this
    lag = serial.mean_over_pairs(state.model.rows.lag, screen.rows.back)[0]
    # For a longer filter, that of the first-order series with as much power at frequency zero.
    taps = state.model.rows.taps
    lag = select(autoregression.is_used(taps), 2 / (1 + taps[:, -1].sum(1) ** 2) - 1, lag)
    limit = memory.clip(0.9, 0.99)
    # Errors of measurement hold the fitted correlation somewhat below the plain one.
    blurred = (state.persistence > limit) & (1 - lag < (15 * (1 - state.persistence)).clip(0, 0.1))
    return blurred | (lag > limit) & (state.persistence > memory.clip(0.7, 0.85))
