"""The white model: one variance for all the noise. It takes one round, unless there are gaps."""

import functools
from typing import Any

from rmtjax._core.arrays import Array
from rmtjax._core.either import (
    constant,
    dot,
    epsilon,
    fold,
    may,
    namespace,
    reciprocal_or_zero,
    root,
)
from rmtjax._core.members import iterate, replaced
from rmtjax.inference.noise.bulk import Bulk, optimal_shrinkage
from rmtjax.inference.noise.checks import MOST_LOUD, may_be_spikes
from rmtjax.inference.noise.components import (
    MOST_ROUNDS,
    Solution,
    decomposed,
    filling_allowance,
    filling_error,
    unsolved,
    with_gaps_followed,
)
from rmtjax.inference.noise.decompose import Eigenvalues
from rmtjax.inference.noise.model import Options, Prior, unfiltered_side
from rmtjax.inference.noise.residual import COMPONENT_SCORE
from rmtjax.inference.rank import (
    FIRST_TESTS,
    known_variance_scores,
    sequential_scores,
    tail_sums,
)
from rmtjax.inference.screening.screen import Screen
from rmtjax.inference.tables import COLUMNS, ROWS, Table


def fit_white(centred: Table, screen: Screen, prior: Prior, options: Options) -> Solution:
    xp, kept = namespace(prior.dof), screen.columns.kept
    # An unknown variance gets a unit near the loudest column's, so that fourth powers stay in
    # range. It is usually 1, which spares a pass.
    loudest = constant(screen.deviation * kept).max(1, keepdims=True)
    unit = xp.exp2(16 * xp.round(xp.log2(loudest + (loudest == 0)) / 16))
    scale = prior.variances**0.5 if options.known else unit
    rows = unfiltered_side(reciprocal_or_zero(root(prior.weights)), screen.rows.kept)
    columns = unfiltered_side(scale, kept)
    start = unsolved(rows, columns, xp.zeros_like(screen.mean), screen, options)
    step = functools.partial(_round, options=options)
    if not options.gaps:  # one round, which is cheaper to differentiate with no loop around it
        return replaced(start.done, start, step(start, (centred, screen, prior)))
    return iterate(step, lambda s: ~s.done, start, (centred, screen, prior), most=MOST_ROUNDS)


def _round(before: Solution, fixed: Any, *, options: Options) -> Solution:
    table, screen, prior = fixed

    def assess(spectrum: Eigenvalues, short: Array) -> Bulk:
        xp, values, (dof, p) = namespace(prior.dof), spectrum.values, spectrum[1:3]
        allowance = filling_allowance(before, screen) if may(screen.gaps) else 0
        scores = tests = white_scores(spectrum, screen, prior, options, allowance=allowance)
        if options.known:
            tests = known_variance_scores(values / (1 + allowance), dof, p, options.beta)
        shrinkage = xp.zeros_like(values)
        if may(screen.gaps):
            level, a, b = _levels(spectrum) ** 0.5, dof[:, None] ** 0.5, p[:, None] ** 0.5
            level = xp.where(scores < 0, level, 0).max(1, keepdims=True)
            shrinkage = optimal_shrinkage(values, level * abs(a - b), level * (a + b), scores)
        plausible, zero = xp.ones_like(before.done), xp.zeros_like(p)
        if options.auto and may(scores[:, MOST_LOUD:] > COMPONENT_SCORE):
            sure = (scores > COMPONENT_SCORE) & (
                values > 4 * filling_error(before, spectrum, screen)
            )
            kept = screen[table.shape[ROWS] >= table.shape[COLUMNS]].kept
            plausible = may_be_spikes(*constant((sure, spectrum, short, kept)), options)
        return Bulk(tests, shrinkage, zero + 1, zero, zero, plausible)

    after, _ = decomposed(before, table, screen, prior.dof, options, assess)
    after, filled = with_gaps_followed(before, after, after.model, table, screen)
    return after._replace(done=filled | ~after.bulk.plausible | (after.rounds >= MOST_ROUNDS))


def _entries(spectrum: Eigenvalues) -> Array:
    """Entry j is the size of the white noise that is left when j components are out."""
    xp = namespace(spectrum.p)
    taken = xp.arange(spectrum.values.shape[1], dtype=spectrum.p.dtype)
    return xp.maximum(spectrum.dof[:, None] - taken, 1) * xp.maximum(spectrum.p[:, None] - taken, 1)


def _levels(spectrum: Eigenvalues) -> Array:
    return tail_sums(spectrum.values) / _entries(spectrum)


def white_scores(
    spectrum: Eigenvalues,
    screen: Screen,
    prior: Prior,
    options: Options,
    least_level: Array = None,
    allowance: Array = 0,
) -> Array:
    """The exact sequential tests, for noise whose variance is at least `least_level`.

    The edge is raised by the share `allowance`.
    """
    xp, totals = namespace(spectrum.p), tail_sums(spectrum.values)
    if least_level is not None:
        totals = xp.maximum(totals, least_level[:, None] * _entries(spectrum))
    shares = spectrum.values * reciprocal_or_zero(totals * (1 + allowance))
    if options.weighted:  # move each share to where it would lie with equal weights
        kept, p = screen.rows.kept, spectrum.p[:, None]
        weights = prior.weights * kept
        weights = weights * (kept.sum(1) * reciprocal_or_zero(weights.sum(1)))[:, None]
        (edge, scale), (plain_edge, plain_scale) = (_weighted_edge(w, p) for w in (weights, kept))
        entries = _entries(spectrum)
        shares = (plain_edge + (shares * entries - edge) * plain_scale / scale) / entries
    every = options.least_vectors > FIRST_TESTS
    return sequential_scores(shares, spectrum.dof, spectrum.p, options.beta, every=every)


def _weighted_edge(weights: Array, p: Array) -> tuple[Array, Array]:
    """Tracy-Widom's centre and scale for white rows with these weights. El Karoui (2007).

    The centre is the least of p / t + sum(w / (1 - w t)), which is found by bisection.
    """
    xp = namespace(weights)
    most = reciprocal_or_zero(weights.max(1, keepdims=True))

    def halve(number: Array, share: Array) -> Array:
        terms = weights / (1 - weights * most * share)
        rising = dot(terms, terms)[:, None] * (most * share) ** 2 > p
        return share + (0.5 - rising) * 0.5 ** (number + 1).astype(share.dtype)

    t = most * fold(halve, 22, xp.full_like(most, 0.5)) + epsilon(p) ** 2
    terms = weights / (1 - weights * t)
    cubes = p / t**3 + dot(terms, terms**2)[:, None]
    return p / t + terms.sum(1, keepdims=True), cubes ** (1 / 3)
