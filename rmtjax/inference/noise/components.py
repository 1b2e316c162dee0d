"""One pass of either model: clean the table, whiten it, and weigh its principal components."""

from collections.abc import Callable
from typing import NamedTuple

from rmtjax._core.arrays import Array, is_jax
from rmtjax._core.either import (
    choose,
    dot,
    epsilon,
    may,
    namespace,
    reciprocal_or_zero,
    root,
    squared,
)
from rmtjax._core.members import replaced
from rmtjax.inference.noise import autoregression
from rmtjax.inference.noise.bulk import Bulk, ramp
from rmtjax.inference.noise.decompose import (
    Eigenvalues,
    centred_product,
    gram_eigenpairs,
    singular_vectors,
    without_dependence,
)
from rmtjax.inference.noise.model import (
    Model,
    Options,
    Side,
    Signal,
    change_in_gaps,
    cleaned,
    weight,
)
from rmtjax.inference.rank import DOUBTFUL_SCORE, LEAST_SCORE
from rmtjax.inference.screening.screen import Positions, Screen
from rmtjax.inference.tables import (
    COLUMNS,
    ROWS,
    Table,
    combined,
    kept_if_small,
    scaled,
)

MOST_ROUNDS = 30
# A model has settled when a round moves it by less than this many standard errors, squared.
TOLERANCE = 0.2
SLOWEST_RATE = 0.85
# Measured on white noise with 20 to 60% missing.
FILLING_WIDENS = 3


class Solution(NamedTuple):
    """Where the rounds of a model stand."""

    model: Model  # the noise that the last round assumed, and the signal that it found
    spectrum: Eigenvalues
    bulk: Bulk
    filling_change: Array  # the sum of squares by which the last round moved the filled values
    filling_error: Array  # a bound on what the errors of filled values add to an eigenvalue
    mean_precision: Array  # the squared length of a whitened column of ones
    unevenness: Array  # the noise's mean variance over that of the scales, which are pooled
    rounds: Array
    done: Array


class Whitened(NamedTuple):
    """`both` is `direction means' + (left * singular) right'`, and a rest that is noise."""

    both: Table
    rows_only: Table
    columns_only: Table
    direction: Array  # the unit vector that a constant column becomes
    constant: Array  # the column that whitening turns into it
    means: Array
    singular: Array
    left: Array
    right: Array
    unfiltered_left: Array
    unfiltered_right: Array
    unfiltered_means: Array


def unsolved(rows: Side, columns: Side, mean: Array, screen: Screen, options: Options) -> Solution:
    """With no components. NumPy's vectors grow with their number; JAX's have room for all."""
    xp, (n, p) = namespace(mean), (side.scale.shape[1] for side in (rows, columns))
    zero = xp.zeros_like(screen.missing)
    values = xp.zeros_like(zero, shape=(len(zero), min(n, p)))
    width = min(n, p) if is_jax(mean) else 0
    left, right = (xp.zeros_like(mean, shape=(len(zero), size, width)) for size in (n, p))
    usable = (screen.rows.kept.sum(1) > options.center) & screen.columns.kept.any(1)
    return Solution(
        Model(rows, columns, Signal(mean, left, right, values[:, :width])),
        Eigenvalues(values, zero + 1, zero + 1, zero, zero, zero > 0),
        Bulk(values + LEAST_SCORE, values, zero + 1, zero, zero, zero == 0),
        zero,
        zero + xp.inf,
        zero + 1,
        zero + 1,
        zero,
        ~usable,
    )


def innovations(side: Side, positions: Positions, axis: int, *tables: Table) -> tuple[Array, ...]:
    def filtered() -> tuple[Table, ...]:
        whiten = autoregression.whitener(side.partials, positions.kept > 0, axis)
        return tuple(scaled(whiten(table), side.prescale / side.scale, axis) for table in tables)

    return choose(side.is_filtered.any(), filtered, lambda: tables)


def decomposed(
    state: Solution,
    table: Table,
    screen: Screen,
    dof: Array,
    options: Options,
    assess: Callable[[Eigenvalues, Array], Bulk],
    *,
    limit: Array = None,
    least: Array = None,
    filters: bool = False,
    solve: Array = None,
) -> tuple[Solution, Whitened]:
    """The state with the spectrum and signal of the table, as its model whitens it.

    `assess` tells signal from noise, given the shorter side's vectors.
    Unless `solve`, only the means are fitted.
    """
    xp, (rows, columns, old) = namespace(dof), state.model
    down, across = weight(rows, screen.rows), weight(columns, screen.columns)
    both = rows_only = columns_only = cleaned(table, state.model, screen, limit)
    direction = down
    if filters:
        rows_only, ones = innovations(rows, screen.rows, ROWS, both, down[..., None])
        columns_only, both = innovations(columns, screen.columns, COLUMNS, both, rows_only)
        both, direction = kept_if_small(both), ones[..., 0]
    precision = dot(direction, direction)
    unit = options.center * reciprocal_or_zero(root(precision))[:, None]
    direction, constant = direction * unit, down * unit
    means = combined(both, direction[..., None], ROWS)[..., 0]

    def analysed() -> tuple[Eigenvalues, Bulk, Array]:
        values, short, rounding = gram_eigenpairs(both, direction, means, least)
        if options.samples and options.precision > epsilon(dof):
            stored = (squared(screen.mean) + screen.deviation**2) * (
                options.precision * across
            ) ** 2
            rounding = xp.maximum(rounding, stored.max(1) * dot(down, down) / 2)
        p = xp.maximum(screen.columns.kept.sum(1), 1)
        spectrum = without_dependence(values, dof, p, rounding, lenient=options.auto)
        return spectrum, assess(spectrum, short), short

    def skipped() -> tuple[Eigenvalues, Bulk, Array]:
        shorter = old.loadings if table.shape[ROWS] >= table.shape[COLUMNS] else old.scores
        return state.spectrum, state.bulk, xp.zeros_like(shorter)

    if solve is None:
        spectrum, bulk, short = analysed()
    else:
        spectrum, bulk, short = choose(solve.any(), analysed, skipped)
        spectrum, bulk = replaced(solve, (spectrum, bulk), (state.spectrum, state.bulk))
    width = short.shape[-1]
    if not is_jax(short):
        wanted = (bulk.scores > DOUBTFUL_SCORE).sum(1) * bulk.plausible
        width = min(width, int(wanted.max(initial=options.least_vectors)))
    values = spectrum.values[:, :width]
    left, right = singular_vectors(both, direction, means, values, short[..., :width])
    singular, shrinkage = root(values), bulk.shrinkage[:, :width]
    if may(screen.gaps):  # what errors of filling could have made does not fill (Weyl)
        error = filling_error(state, spectrum, screen)
        shrinkage = shrinkage * ramp(singular, root(error), 2 * root(error) + 1e-30)

    # Products with a half-whitened table undo a filter without a loop over its positions.
    def unfiltered() -> tuple[Array, Array, Array]:
        inverse = reciprocal_or_zero(singular)
        duals = xp.concatenate([direction[..., None], left.conj() * inverse[:, None]], -1)
        across = combined(rows_only, duals, ROWS)
        down = centred_product(columns_only, constant, means, right.conj() * inverse[:, None])
        return down, across[..., 1:], across[..., 0]

    plain = left, right, means
    is_filtered = filters and (rows.is_filtered | columns.is_filtered).any()
    halves = choose(is_filtered, unfiltered, lambda: plain)
    down, across = reciprocal_or_zero(down), reciprocal_or_zero(across)
    signal = Signal(
        old.mean + halves[2] * across * unit,
        halves[0] * singular[:, None] * down[..., None],
        halves[1] * across[..., None],
        shrinkage,
    )
    after = state._replace(
        model=Model(rows, columns, signal),
        spectrum=spectrum,
        bulk=bulk,
        mean_precision=precision,
        rounds=state.rounds + 1,
    )
    parts = direction, constant, means, singular, *plain[:2], *halves
    return after, Whitened(both, rows_only, columns_only, *parts)


def filling_allowance(state: Solution, screen: Screen) -> Array:
    """The share by which the bulk's edge rises, since a filled value depends on nearby gaps."""
    xp, (n, p) = namespace(screen.missing), (side.kept.sum(1) for side in screen[:2])
    observed = dot(screen.columns.observed, screen.columns.kept) / xp.maximum(p, 1)
    odds, k = 1 / xp.maximum(observed, 0.25) - 1, state.model.signal.shrinkage.sum(1)
    return (FILLING_WIDENS * odds**2 * k / xp.maximum(xp.minimum(n, p), 1))[:, None]


def filling_error(state: Solution, spectrum: Eigenvalues, screen: Screen) -> Array:
    """At most the gaps' share of all the variance. The strongest components fill in any case."""
    xp, values = namespace(spectrum.p), spectrum.values
    share = screen.missing / screen.rows.kept.shape[1] / screen.columns.kept.shape[1]
    most = xp.minimum(share * values.sum(1), values[:, 0] / 16)
    return xp.minimum(state.filling_error, most)[:, None]


def with_gaps_followed(
    before: Solution, after: Solution, proposal: Model, table: Table, screen: Screen
) -> tuple[Solution, Array]:
    """`after` with the error that is left in the filled values, and whether that is negligible."""
    xp, spectrum, signal = namespace(screen.missing), after.spectrum, after.model.signal
    if not may(screen.gaps):
        return after._replace(filling_error=0 * screen.missing), xp.ones_like(after.done)
    change = choose(
        screen.gaps.any(),
        lambda: change_in_gaps(table, before.model.signal, proposal, screen),
        lambda: xp.zeros_like(screen.missing),
    )
    # Changes that shrink slowly add up to much more than the last.
    rate = root(change * reciprocal_or_zero(before.filling_change)).clip(0.5, SLOWEST_RATE)
    rate = xp.where(before.filling_change > 0, rate, SLOWEST_RATE)
    error = change * (rate / (1 - rate)) ** 2
    bound = xp.minimum(error, before.filling_error)
    noise = dot(spectrum.values, after.bulk.shrinkage == 0) * (spectrum.dof * spectrum.p) ** -0.5
    held_back = (signal.shrinkage < after.bulk.shrinkage[:, : signal.shrinkage.shape[1]]).any(1)
    # A component on few columns also swings with the observed entries, which stand in for gaps.
    drift = (spectrum.values - before.spectrum.values) * reciprocal_or_zero(spectrum.values)
    steady = (after.bulk.shrinkage * drift**2).max(1) * spectrum.dof / 2 < 1
    filled = (error <= TOLERANCE * noise) & ~held_back & (steady | ~screen.gaps)
    return after._replace(filling_change=change, filling_error=bound), filled
