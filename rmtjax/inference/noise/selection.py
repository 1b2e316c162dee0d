"""The one switch: white noise if its residual passes the checks, and otherwise the smooth model."""

import functools
from typing import Any, NamedTuple

import numpy as np

from rmtjax._core.arrays import Array
from rmtjax._core.either import choose, constant, may, namespace
from rmtjax._core.members import iterate, replaced
from rmtjax.inference.noise.checks import check_white
from rmtjax.inference.noise.components import Solution
from rmtjax.inference.noise.model import Options, Prior
from rmtjax.inference.noise.residual import clear_rank, residual_of
from rmtjax.inference.noise.serial import deviance, may_be_serial
from rmtjax.inference.noise.smooth import Request, Smooth, clip_limit, fit_smooth
from rmtjax.inference.noise.white import fit_white, white_scores
from rmtjax.inference.rank import passing_both
from rmtjax.inference.screening.screen import Screen
from rmtjax.inference.screening.walks import is_random_walk
from rmtjax.inference.tables import ROWS, Table, sweep

# A filter must lower the deviance by this much for each entry. The test against the observed bulk
# takes care of weaker serial correlation, and a close choice would make the rank jump.
FILTER_MARGIN = 0.02
# Where the residual called for it, it may fall short by this much in all. A small table then gives
# up power and not its size.
FILTER_CREDIT = 30


class Selected(NamedTuple):
    solution: Solution  # its bulk's scores are the final tests
    whitened: Array
    clipped: Array
    walks: Array
    pending: Request  # the fit that is still to be tried


def fit_noise(
    table: Table, centred: Table, screen: Screen, prior: Prior, options: Options
) -> Selected:
    """The white model, or else the smooth one; and then that with filters, if they may help."""
    xp, white = namespace(prior.dof), fit_white(centred, screen, prior, options)
    no, signal = xp.zeros_like(white.done), white.model.signal
    model = white.model._replace(signal=signal._replace(mean=signal.mean + screen.mean))
    zero = no.astype(np.int32)
    best = Selected(white._replace(model=model), no, zero, no, Request(no, no, zero))
    if not (options.auto and options.smooth):
        return best
    passes, serial = check_white(*constant((white, centred, screen)), options)
    pending = Request(wanted=(white.rounds > 0) & (serial | ~passes), filters=passes, signs=zero)
    return iterate(
        functools.partial(_attempt, options=options),
        lambda state: state.pending.wanted,
        best._replace(pending=pending),
        (table, screen, prior),
        most=2,
        rare=True,
    )


def _attempt(best: Selected, fixed: Any, *, options: Options) -> Selected:
    """The smooth model without filters replaces the white one. With them, it must be likelier."""
    table, screen, prior = fixed
    xp, request = namespace(prior.dof), best.pending
    solution = _tested(fit_smooth(table, screen, prior, request, options), screen, prior, options)

    new, old, table, screen, prior = constant((solution, best.solution, table, screen, prior))
    (rows, columns, _), limit = new.model, clip_limit(screen, options)
    residual, no = residual_of(new, table, screen, options.center, limit), xp.zeros_like(best.walks)
    clipped = best.clipped if limit is None else _count_clipped(residual.table, limit)
    better, walks, pending = ~request.filters, no, request._replace(wanted=no)
    if options.filters and may(~request.filters):
        serial, signs = may_be_serial(new, residual, screen, options)
        pending = Request(wanted=serial & ~request.filters, filters=~no, signs=signs)
    if options.filters and may(request.filters):
        gain = deviance(old, screen, prior, options) - deviance(new, screen, prior, options)
        filtered = rows.is_filtered | columns.is_filtered
        better = better | filtered & (gain > _margin(old, new, request.signs > 0, screen.missing))
        is_walk = functools.partial(is_random_walk, table, screen, rows.partials)
        walks = choose(rows.is_filtered.any(), is_walk, lambda: no)
    best = replaced(better, Selected(solution, ~no, clipped, walks, pending), best)
    return best._replace(pending=pending)


def _margin(plain: Solution, filtered: Solution, called_for: Array, missing: Array) -> Array:
    """How far a filter must lower the deviance. The residual may have `called_for` it."""
    xp, entries = namespace(called_for), filtered.spectrum.dof * filtered.spectrum.p
    margin = FILTER_MARGIN * filtered.bulk.stretch**4 * entries
    # Many components and a wide bulk can mimic any filter, and leave it little to gain.
    before, after = ((1 + clear_rank(f.bulk.scores)) * f.bulk.stretch for f in (plain, filtered))
    lenient = margin * xp.minimum(after / before, 1) - FILTER_CREDIT
    # Components fill gaps and filters do not: a gap adds to its neighbours' innovations.
    explained = -sum(xp.log1p(-(side.partials**2)).sum(1) for side in filtered.model[:2])
    lenient -= 2 * xp.minimum(missing, entries / 12) * xp.minimum(xp.expm1(explained), 1)
    # A factor common to all columns looks like their filter, and is far more usual.
    strict = margin + filtered.model.columns.is_filtered * xp.log(entries)
    crowded = 2 * clear_rank(plain.bulk.scores) >= plain.spectrum.count
    return xp.where(called_for | crowded, lenient, strict)


def _tested(fit: Smooth, screen: Screen, prior: Prior, options: Options) -> Solution:
    """A component must also pass as the top of white noise of the leave-one-out variance."""
    spectrum, bulk = fit.solution.spectrum, fit.solution.bulk
    level = fit.least_level * ~spectrum.exact / (1 + (spectrum.count / spectrum.length) ** 0.5 / 2)
    as_white = white_scores(spectrum, screen, prior, options, level)
    scores = passing_both(bulk.scores, as_white, spectrum.count)
    return fit.solution._replace(bulk=bulk._replace(scores=scores))


def _count_clipped(residual: Table, limit: Array) -> Array:
    def count(block: Array, *_: None) -> tuple[None, Array]:
        return None, (abs(block) >= 0.9999 * limit[:, None, None]).sum(ROWS, np.int32)

    return sweep(residual, count, None, None)[1].sum(1, np.int32)
