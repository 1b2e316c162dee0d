"""The smooth model: a scale for each row and column, clipped outliers, and maybe autoregressions.

Every round does the same: whiten, weigh each component by its distance from the observed bulk, and
refit the noise to what is left. Nothing is counted, so the result moves smoothly with the data.
"""

import functools
from typing import Any, NamedTuple

import numpy as np

from rmtjax._core.arrays import Array
from rmtjax._core.either import choose, constant, may, namespace, reciprocal_or_zero, root, squared
from rmtjax._core.members import iterate, replaced
from rmtjax.inference.noise.bulk import observed_bulk
from rmtjax.inference.noise.components import (
    MOST_ROUNDS,
    TOLERANCE,
    Solution,
    decomposed,
    filling_allowance,
    unsolved,
    with_gaps_followed,
)
from rmtjax.inference.noise.model import Model, Options, Prior, Side, clipped, unfiltered_side
from rmtjax.inference.noise.scales import (
    Variances,
    average,
    geometric_mean,
    rescaled,
    residual_variances,
)
from rmtjax.inference.noise.serial import with_filters
from rmtjax.inference.screening.screen import Screen, without_gaps
from rmtjax.inference.tables import COLUMNS, ROWS, Table, every_nth_row, sweep

# The start looks at no more rows than this.
ROWS_FOR_QUANTILES = 4096
# Rounds fit scales alone until no variance changes by this factor, so that no outlier or wild row
# enters a decomposition.
ROUGH_CHANGE = 2.5
# Residuals are clipped at half of what makes one entry a component, but not below this.
LEAST_LIMIT = 3
# A filter's errors raise the edge by this share, for each factor of e in the range of its gain.
FILTER_ERROR = 0.012


class Request(NamedTuple):
    """For each member."""

    wanted: Array
    filters: Array
    signs: Array  # of serial noise in the residual: a value of `Signs`


class Smooth(NamedTuple):
    solution: Solution
    rows: Side  # as refitted, for the next round
    columns: Side
    least_level: Array  # the noise's variance by leave-one-out, along the shorter side
    decomposing: Array  # whether the scales and filters are good enough for that


def clip_limit(screen: Screen, options: Options) -> Array:
    if not options.samples:
        return None
    xp, (n, p) = namespace(screen.missing), (side.kept.sum(1) for side in screen[:2])
    return xp.maximum(xp.minimum((n * p) ** 0.5, n) ** 0.5 / 2, LEAST_LIMIT)


def fit_smooth(
    table: Table, screen: Screen, prior: Prior, request: Request, options: Options
) -> Smooth:
    xp, deviation = namespace(prior.dof), screen.deviation
    if options.samples:
        mean, spread = _robust_start(table, screen)
    else:
        mean, spread = screen.mean, deviation * (table.shape[ROWS] / prior.dof[:, None]) ** 0.5
    # Clipping a column of rare events only shrinks it, and scaling it back up would never end.
    least = deviation * (spread == 0)
    early = xp.ones_like(request.wanted)
    if not options.center:  # large means are then a component, to be neither clipped nor filtered
        spread = root(spread**2 + squared(mean))
        offset = average(squared(mean * reciprocal_or_zero(spread)), screen.columns.kept)
        early = offset[:, 0] < 0.5
    rows = unfiltered_side(reciprocal_or_zero(root(prior.weights)), screen.rows.kept)
    columns = unfiltered_side(spread + least, screen.columns.kept)
    start = unsolved(rows, columns, mean * options.center, screen, options)
    start = start._replace(done=start.done | ~request.wanted)
    return iterate(
        functools.partial(_round, options=options),
        lambda state: ~state.solution.done,
        Smooth(start, rows, columns, xp.ones_like(prior.dof), xp.zeros_like(start.done)),
        (table, screen, prior, least, request, early),
        most=MOST_ROUNDS,
    )


def _robust_start(table: Table, screen: Screen) -> tuple[Array, Array]:
    """Each column's mean with outliers clipped, and the normal deviation that has its deciles."""
    xp, step = namespace(screen.mean), -(-table.shape[ROWS] // ROWS_FOR_QUANTILES)

    def summarise(block: Array, kept: Array, deviation: Array) -> tuple[None, Any]:
        block = (xp.where(kept[..., None] > 0, block, xp.nan) if may(kept == 0) else block).mT
        ordered = xp.sort(constant(block), -1)
        count = np.broadcast_to(block.shape[-1], block.shape[:2])
        if incomplete := may(xp.isnan(ordered[..., -1])):
            count = (~xp.isnan(ordered)).sum(-1)
        tail = xp.minimum(count // 10 + 1, (count - 1) // 4)
        places = xp.stack([tail, (count - 1) // 2, count // 2, count - 1 - tail], -1)
        found = without_gaps(xp.take_along_axis(ordered, xp.maximum(places, 0), -1))
        median, spread = found[..., 1:3].mean(-1), (found[..., 3] - found[..., 0]).real / 2.56

        # A quantile has no derivative at ties, as at a ReLU's zeros. So the spread is the
        # deviation, which has one, times a ratio that is rounded to an eighth of an octave.
        ratio = spread * reciprocal_or_zero(constant(deviation))
        spread = deviation * xp.exp2(xp.round(8 * xp.log2(ratio + (ratio == 0))) / 8) * (ratio > 0)
        rest = block - median[..., None]
        rest = without_gaps(rest) if incomplete else rest
        rest = clipped(
            rest, 2 * LEAST_LIMIT * (spread + deviation * (ratio == 0) + 1e-30)[..., None]
        )
        return None, (median + rest.sum(-1) / xp.maximum(count, 1).astype(spread.dtype), spread)

    rows = every_nth_row(table, step)
    return sweep(rows, summarise, screen.rows.kept[:, ::step], screen.deviation)[1]


def _round(state: Smooth, fixed: Any, *, options: Options) -> Smooth:
    table, screen, prior, least, request, early = fixed
    xp, old, solve = namespace(least), (state.rows, state.columns), state.decomposing
    before = state.solution._replace(model=Model(*old, state.solution.model.signal))
    partials = abs(xp.concatenate([side.partials for side in old], 1))
    allowance = FILTER_ERROR * xp.log((1 + partials) / (1 - partials)).sum(1, keepdims=True)
    # Nearer a square, the bulk is wide enough to hide much of that error.
    allowance *= max((1 - min(table.shape[1:]) / max(table.shape[1:])) ** 2, 0.4)
    if may(screen.gaps):
        allowance += filling_allowance(before, screen)
    after, white = decomposed(
        before,
        table,
        screen,
        prior.dof,
        options,
        lambda spectrum, _: observed_bulk(spectrum, options.beta, allowance),
        limit=clip_limit(screen, options),
        least=(least > 0) * prior.dof[:, None],
        filters=options.filters,
        solve=solve & ~before.done,
    )
    seen, noisy = residual_variances(after, white, screen, prior), ~after.spectrum.exact
    # A filter magnifies the components, so under one the scales wait until those are out.
    waiting = ~solve & (state.rows.is_filtered | state.columns.is_filtered)
    sides = replaced(noisy & ~waiting, rescaled(*old, seen, least, screen, options), old)
    largest, typical = _change_of_scales(old, sides, seen, screen)
    decomposing = solve | (largest < np.log(ROUGH_CHANGE))
    settled = solve & (typical < TOLERANCE)
    if may(solve):
        proposal = Model(*sides, after.model.signal)
        followed, filled = with_gaps_followed(before, after, proposal, table, screen)
        after, settled = replaced(solve, followed, after), settled & filled

    rows, columns = (side._replace(prescale=side.scale) for side in sides)
    sides = rows, columns
    if options.filters and may(request.filters):
        wanted = request.filters & decomposing & noisy
        refit = functools.partial(
            with_filters, sides, after, white, request.signs, early, screen, prior
        )
        rows, columns = choose(
            wanted.any(), lambda: replaced(wanted, refit(options), sides), lambda: sides
        )
        for was, now, series in zip(old, (rows, columns), (seen.width, seen.height), strict=True):
            steady = squared(now.partials - was.partials).sum(1) * series < TOLERANCE
            # A filter's own error would pass as components, and be left out of its next fit.
            settled, decomposing = settled & steady, solve | decomposing & steady
        settled |= wanted & solve & ~rows.is_filtered & ~columns.is_filtered
    decomposing |= after.rounds >= MOST_ROUNDS // 2
    tall = table.shape[ROWS] >= table.shape[COLUMNS]
    shorter = (seen.by_column, screen.columns.kept) if tall else (seen.by_row, screen.rows.kept)
    unevenness = xp.where(noisy, seen.unevenness, 1)
    after = after._replace(unevenness=unevenness, done=settled | (after.rounds >= MOST_ROUNDS))
    return Smooth(after, rows, columns, geometric_mean(*shorter)[:, 0], decomposing)


def _change_of_scales(
    old: tuple[Side, Side], new: tuple[Side, Side], seen: Variances, screen: Screen
) -> tuple[Array, Array]:
    """In the logs of the relative variances: the largest, and a mean square in standard errors."""
    xp, largest, total = namespace(seen.width), 0, 0
    for was, now, dof, side in zip(old, new, (seen.width, seen.height), screen[:2], strict=True):
        change = 2 * xp.log(now.scale / was.scale)
        change = change - average(change, side.kept)
        total += average((change**2) ** 2, side.kept)[:, 0] ** 0.5 * dof / 2
        largest = xp.maximum(largest, abs(change * side.kept).max(1))
    return largest, total
