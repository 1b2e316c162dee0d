"""Whether a first-order filter is enough along each side, and the longer one if it is not."""

import functools
from typing import Any, NamedTuple

import numpy as np

from rmtjax._core.arrays import Array
from rmtjax._core.either import first, matmul, namespace, reciprocal_or_zero
from rmtjax._core.members import select, where_needed
from rmtjax.inference.noise import autoregression
from rmtjax.inference.noise.filters import decorrelated
from rmtjax.inference.noise.residual import Residual
from rmtjax.inference.noise.screen import Screen
from rmtjax.inference.noise.serial import come_and_go, mean_over_pairs
from rmtjax.inference.noise.state import Search
from rmtjax.inference.noise.tables import COLUMNS, ROWS, Streamed, long_axis, products, sweep
from rmtjax.inference.noise.unfiltered import Half
from rmtjax.inference.noise.whiten import Model, Side

# Among fewer positions, a longer filter could stand in for any component.
LEAST_LENGTH = 12
# In deviance: what each lag must add, and what all must add beyond that.
PRICE, LIMIT = 2.5, 10
# Frequencies with less than this share of the mean power are not raised all the way.
FLOOR = 1e-3


class Round(NamedTuple):
    """What one round of the search worked with, and found."""

    cleaned: Array | Streamed
    used: Model
    halves: tuple[Half, Half]
    residual: Residual
    screen: Screen


def refitted(state: Search, this: Round, suspect: Array) -> tuple[Model, Array]:
    """The model with its longer filters refitted, or begun for `suspect` members that need them.

    Also whether they are still changing.
    """
    sides, changing = list(state.model[:2]), suspect & False
    for axis in ROWS, COLUMNS:
        side = sides[axis - ROWS]
        if side.lag.shape[1] >= LEAST_LENGTH:
            # One filter for all positions is no match for correlations that vary, as markers' do.
            needed = autoregression.is_used(side.taps) | suspect & (side.lag.std(1) < 0.2)
            (taps, lag), moved = where_needed(
                needed,
                functools.partial(_refitted_side, axis),
                ((side.taps, side.lag), suspect & False),
                (state, this),
                rare=True,
            )
            sides[axis - ROWS], changing = side._replace(taps=taps, lag=lag), changing | moved
    return state.model._replace(rows=sides[0], columns=sides[1]), changing


def _refitted_side(axis: int, before: Any, fixed: tuple[Search, Round]) -> Any:
    (taps, lag), (state, this), side = before[0], fixed, axis - ROWS
    xp, used, old = (
        namespace(taps),
        autoregression.is_used(taps),
        autoregression.partial_correlations(taps),
    )
    other, own = this.residual[side].length, this.residual[1 - side].length
    clear = _clear_components(state)
    lagged, count = _lagged_products(axis, this, xp.stack([state.admitted, clear], 1))
    # The columns are scaled before their filter, which raises the errors in those scales too.
    floor = FLOOR + 2 / other * (axis == COLUMNS)
    longest = autoregression.burg(lagged.reshape(-1, *taps.shape[1:]), xp.repeat(floor, 2))
    partials = autoregression.partial_correlations(longest)

    order, is_plain = _order_in_residual(partials[::2], count, state, own, other)
    first_order = mean_over_pairs(this.used[side].lag, this.screen[side].back)[0]
    is_better = _beats_components(partials[1::2], first_order, state, clear, own, other)
    is_better &= ~come_and_go(this.residual[side].whole_correlation, this.screen[side].back, other)
    # Once the components are out the order only rises, so that it settles.
    order = xp.maximum(order, autoregression.order(old) * (state.rounds > 2))
    new = autoregression.truncated(longest[::2], order)
    change = ((autoregression.partial_correlations(new) - old) ** 2).sum(1) * count * other
    moved = xp.where(used, change > 0.3 * order, is_plain | is_better)
    new = new, partials[::2, :1] * (this.screen[side].back > 0)
    return select(moved | used & ~state.done, new, (taps, lag)), moved


def _order_in_residual(
    partials: Array, count: Array, state: Search, own: Array, other: Array
) -> tuple[Array, Array]:
    """The best order from 2 up, and whether that is clearly and usefully better than the first."""
    xp, rest = namespace(own), state.values * ~first(state.admitted, state.values.shape[1])
    # The chance level is that of a shuffle, which keeps the spread of the eigenvalues.
    white = own / other
    spread = xp.maximum(own * (rest**2).sum(1) * reciprocal_or_zero(rest.sum(1) ** 2) - 1, white)
    sizes = -xp.log1p(-(partials[:, 1:] ** 2)).cumsum(1)
    gains = sizes * (count * own / spread)[:, None] - PRICE * xp.ones_like(sizes).cumsum(1)
    best = gains.argmax(1)
    size = xp.take_along_axis(sizes, best[:, None], 1)[:, 0]
    # The effective degrees of freedom take care of what is small, or a small part of the spread.
    useful = size > xp.maximum(0.025 * white.clip(0.1, 1), (spread - white) / 8)
    return best + 2, useful & (gains.max(1) > LIMIT)


def _clear_components(state: Search) -> Array:
    """How many leading components stand above a wide gap. Serial noise leaves none there."""
    xp, values = namespace(state.values), state.values
    places = xp.arange(1, values.shape[1], dtype=np.int32)
    leading = places <= xp.minimum(state.admitted, values.shape[1] // 5)[:, None]
    return (places * leading * (values[:, :-1] > 3 * values[:, 1:])).max(1, initial=0)


def _beats_components(
    partials: Array, lag: Array, state: Search, clear: Array, own: Array, other: Array
) -> Array:
    """Does a longer filter explain more than the first-order one and the later components do?

    Along a short side those can take out all its strong frequencies, and leave a white residual.
    `partials` were measured with them left in.
    """
    xp, size, k = namespace(own), state.values.shape[1], (state.admitted - clear).astype(own.dtype)
    length, samples, rest = own + k, other + k, ~first(state.admitted, size)
    doubtful = ~first(clear, size) & ~rest
    ratios = state.values * (own * reciprocal_or_zero((state.values * rest).sum(1)))[:, None]
    mean = (own + (ratios * doubtful).sum(1)) / length
    worth = samples * (length * xp.log(mean) - xp.log(xp.where(doubtful, ratios, 1)).sum(1))
    worth -= 1.2 * k * (own + k / 2)  # about what as many directions of white noise would gain
    # A filter need not match them in full, least of all many, or those that leave serial noise.
    worth *= xp.where(3 * k > xp.minimum(length, samples), 0.6, xp.where(lag != 0, 0.75, 0.9))

    lags = xp.ones_like(partials).cumsum(1)
    gains = -xp.log1p(-(partials**2)) * xp.maximum(length[:, None] - lags, 0) * samples[:, None]
    first_order = -xp.log(1 - 2 * lag * partials[:, 0] + lag**2) * (length - 1) * samples
    gain = (gains - PRICE).cumsum(1).max(1) - first_order
    return (k > 0) & (own < 1.5 * other) & (gain > xp.maximum(worth, 0) + LIMIT)


def _left_in(side: Side, taken: Array, noise: Array, columns: Half) -> Array:
    """The share of each component's power that stays in the table.

    A doubtful component counts towards a filter in use, but never as a reason to begin one.
    """
    refill = noise[:, None] * reciprocal_or_zero(
        products(columns.white, columns.white, COLUMNS)[:, 1:]
    )
    return select(autoregression.is_used(side.taps), 1 - taken, refill).clip(0, 1)


def _lagged_products(axis: int, this: Round, out: Array) -> tuple[Array, Array]:
    """Without this side's filter, and with `out` components replaced by noise: a case a column."""
    cleaned, used, (rows, columns), residual, screen = this
    xp, side, tall = namespace(out), axis - ROWS, long_axis(cleaned) == ROWS
    margin, q = residual[side], used[side].taps.shape[1] - 1
    noise = residual.level * margin.length
    cut = 1 - _left_in(used[side], margin.taken, noise, columns) ** 0.5
    cut = cut[:, None] * first(out, cut.shape[1])
    cut = xp.concatenate([xp.ones((*out.shape, 1), cut.dtype), cut], -1)[:, :, None]
    left, right = (rows.plain, columns.white) if axis == ROWS else (rows.white, columns.plain)

    def visit(block: Array, *sides: Any) -> tuple[Any, Any]:
        rest = block[:, None] - matmul(sides[0][0][:, None] * cut, sides[1][0][:, None].mT)
        rest, cases = rest.reshape(-1, *block.shape[1:]), out.shape[1]
        kept = xp.repeat(sides[side][1] > 0, cases, 0)
        lagged, count = autoregression.lagged_products(rest if axis == ROWS else rest.mT, kept, q)
        sums = lagged.reshape(*out.shape, q + 1, q + 1), count[::cases] * sides[1 - side][1].sum(1)
        return (None, sums) if tall else (sums, None)

    half = decorrelated(cleaned, used, screen, where_needed, [ROWS + COLUMNS - axis])
    lagged, count = sweep(half, visit, (left, screen.rows.kept), (right, screen.columns.kept))[tall]
    count = count * reciprocal_or_zero(screen[1 - side].kept.sum(1))
    if axis == ROWS:  # the mean's direction is refilled too
        lagged = lagged + (abs(left[..., 0]).max(1) ** 2 * noise * count)[:, None, None, None]
    return lagged, count
