"""The search's moves from one noise model to the next."""

from rmtjax._arrays import Array
from rmtjax.inference._members import first, inverse, namespace, select, where_needed
from rmtjax.inference.noise import serial, update
from rmtjax.inference.noise.admission import MANY_GAPS, share_missing
from rmtjax.inference.noise.residual import Residual
from rmtjax.inference.noise.screen import Screen, mostly_one_value
from rmtjax.inference.noise.state import Options, Search, Stage
from rmtjax.inference.noise.tables import Streamed
from rmtjax.inference.noise.whiten import Model

MOST_ROUNDS, MOST_ROUNDS_WITH_GAPS, MOST_SCALING_ROUNDS = 16, 40, 30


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
    # The rows' plain correlation bounds the noise's, but for the components' share and a bias of
    # order 1 / n. Unbounded, a moving average would be taken for a random walk.
    out = ~first(state.admitted, state.values.shape[1])
    dilution = state.values.sum(1) * inverse((state.values * out).sum(1))
    ceiling = (abs(state.persistence) + 3 / screen.rows.kept.sum(1)) * xp.maximum(dilution, 1)
    model, largest, change = update.updated(
        state.model, residual, screen, ~scaling, ceiling, weighted=options.weighted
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


def _back_to_scales(state: Search, model: Model) -> Search:
    none, model = 0 * state.rounds, model._replace(trust=0 * model.trust)
    return state._replace(
        model=model, stage=none + Stage.SCALES.value, rounds=none, done=none > 0, admitted=none
    )


def guessed_lags(
    state: Search, residual: Residual, screen: Screen, table: tuple[Array | Streamed, Array, Array]
) -> list[Array]:
    """For rows and columns, after a stage's first eigenproblem; zero if order does not matter.

    `table` is the whitened table, its means and their direction. Neighbours' correlation counts
    if it is beyond what a shuffle, which keeps the spectrum, would leave.
    """
    shares = state.values * inverse(state.values.sum(1, keepdims=True))
    backs, independent = (screen.rows.back, screen.columns.back), inverse((shares**2).sum(1))
    ordered = [
        serial.is_serial(margin.whole_correlation, back, independent)
        for margin, back in zip(residual[:2], backs, strict=True)
    ]
    fresh = (state.rounds == 1) & (state.stage != Stage.SCALES) & ~state.filtering
    guesses = where_needed(
        (ordered[0] | ordered[1]) & fresh,
        lambda _, fixed: serial.first_guess(*fixed),
        [0 * state.model.rows.lag, 0 * state.model.columns.lag],
        (*table, backs),
    )
    return [guess * on[:, None] for guess, on in zip(guesses, ordered, strict=True)]


def with_lags(state: Search, guesses: list[Array], residual: Residual, screen: Screen) -> Search:
    """Filtered from now on. That changes the variances, so the scales come first again."""
    rows, columns = (
        side._replace(lag=serial.coefficients(guess, positions.back, margin.length, vary=vary))
        for side, guess, positions, margin, vary in zip(
            state.model[:2], guesses, screen[:2], residual[:2], (False, True), strict=True
        )
    )
    state = _back_to_scales(state, state.model._replace(rows=rows, columns=columns))
    return state._replace(filtering=~state.done)


def is_random_walk(state: Search, screen: Screen) -> Array:
    """A series this persistent does not return to its mean within the data."""
    memory = 1 - 8 / screen.rows.kept.sum(1).clip(1)
    lag = serial.mean_over_pairs(state.model.rows.lag, screen.rows.back)[0]
    return (lag > memory.clip(0.9, 0.99)) & (state.persistence > memory.clip(0.7, 0.85))
