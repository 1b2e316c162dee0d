"""Which components are significant, and how many of them a round lets in.

They go in strongest first. Letting all in at once would keep those that only a wrong noise model
had made: once one is out of the residual, nothing there shows what was wrong.
"""

import numpy as np

from rmtjax._core.arrays import Array
from rmtjax._core.either import epsilon, first, may, namespace, reciprocal_or_zero
from rmtjax._core.members import select
from rmtjax.inference.noise.decompose import Shape
from rmtjax.inference.noise.screen import Screen
from rmtjax.inference.noise.state import Options, Search, Stage
from rmtjax.inference.rank import FIRST_TESTS, backed_by_spread, sequential_pvalues

# Components are let in down to this share of the strongest that was still out.
ADMITTED_SHARE, ADMITTED_SHARE_WITH_GAPS = 0.25, 0.6
MANY_GAPS, FEW_DIMENSIONS = 0.02, 24


def pvalues(
    values: Array, shape: Shape, edge: Array, white: Array, smooth: Array, options: Options
) -> Array:
    dof, p, beta, alpha = shape.dof, shape.p, options.beta, options.alpha
    if options.known:
        return sequential_pvalues(values, dof, p, beta, variance=dof)
    enough = alpha if options.rank <= FIRST_TESTS else 1.0
    chances = sequential_pvalues(values, dof, p, beta, alpha=enough, edge=edge)
    if not (options.weighted or (options.auto and may(~white))):
        return chances
    backed = backed_by_spread(chances, values, dof, p, beta, alpha, edge, smooth)
    return select(~white | options.weighted, backed, chances)


def share_missing(screen: Screen) -> Array:
    return screen.missing / screen.rows.kept.shape[1] / screen.columns.kept.shape[1]


def within_reach(values: Array, shape: Shape, state: Search, screen: Screen) -> Array:
    """How many components may be in, this round.

    Gaps that are not yet well filled look like components too, but ones that fade. So with many
    gaps, fewer are let in at a time, and only once the strongest still out holds its height. The
    same goes for few columns, where wrong scales can be mistaken for as many components as fit.
    """
    xp, out = namespace(values), ~first(state.admitted, values.shape[1])
    gaps, whitening = share_missing(screen), state.stage != Stage.WHITE
    share = xp.maximum(ADMITTED_SHARE * whitening + 5 * gaps, MANY_GAPS)
    share = xp.where(gaps > MANY_GAPS, ADMITTED_SHARE_WITH_GAPS, share)
    reach = (values >= (share * (values * out).max(1))[:, None]).sum(1).astype(np.int32)
    now, before = (
        (part * out).max(1) * reciprocal_or_zero(noise_level(part, state.admitted, shape))
        for part in (values, state.values)
    )
    just_in = (gaps > MANY_GAPS) & (state.admitted > state.earlier)
    reach = xp.where(just_in | is_falling(values, state, screen), state.admitted, reach)
    few, edge = xp.minimum(shape.dof, shape.p), (shape.dof**0.5 + shape.p**0.5) ** 2
    fading = (state.admitted > 0) & (now - edge < 0.8 * (before - edge))
    careful = state.admitted + ~fading * (1 + few // 12).astype(np.int32)
    return xp.where((few < FEW_DIMENSIONS) & whitening, xp.minimum(reach, careful), reach)


def is_falling(values: Array, state: Search, screen: Screen) -> Array:
    """Is the strongest component still out an error of filling in, which shrinks every round?"""
    xp, out = namespace(values), ~first(state.admitted, values.shape[1])
    now, before = (
        (part * out).max(1) * reciprocal_or_zero(part[:, 0]) for part in (values, state.values)
    )
    # Refitted scales lower it too, so with few gaps it takes a steep fall.
    by_gaps = (state.stage == Stage.WHITE) | (share_missing(screen) > MANY_GAPS)
    return (
        (screen.missing > 0) & (state.admitted > 0) & (now < xp.where(by_gaps, 0.9, 0.3) * before)
    )


def without_filling_error(
    values: Array, count: Array, state: Search, screen: Screen
) -> tuple[Array, Array]:
    """In data with gaps and no noise, that error only tends to zero. Level it once it is tiny."""
    xp, out = (
        namespace(values),
        ~first(state.admitted, values.shape[1]) & first(count, values.shape[1]),
    )
    rest = (values * out).sum(1)
    tiny = rest < max(1e-7, 30 * epsilon(values)) * values[:, 0]
    exact = (screen.missing > 0) & (state.admitted > 0) & tiny
    level = xp.maximum(
        rest / xp.maximum(out.sum(1), 1).astype(rest.dtype), epsilon(rest) * values[:, 0]
    )
    return xp.where(out, level[:, None], values * first(count, values.shape[1])), exact


def is_steady(
    values: Array, shape: Shape, count: Array, admitted: Array, state: Search, screen: Screen
) -> Array:
    """Are all components in, about as many as before, and any gaps filled for good?"""
    level, before = (noise_level(part, admitted, shape) for part in (values, state.values))
    filled = (state.stage != Stage.WHITE) | (abs(level - before) < 0.003 * level)
    # Filling in overshoots a component that lies along one column, by turns up and down.
    swings = (
        abs(values * before[:, None] - state.values * level[:, None])
        > 0.08 * values * before[:, None]
    )
    filled &= (share_missing(screen) <= MANY_GAPS) | ~(
        swings & first(admitted, values.shape[1])
    ).any(1)
    return (admitted == count) & (abs(admitted - state.admitted) <= admitted // 12) & filled


def noise_level(values: Array, count: Array, shape: Shape) -> Array:
    xp, k = namespace(values), count.astype(values.dtype)
    rest = (values * ~first(count, values.shape[1])).sum(1)
    return rest / (xp.maximum(shape.dof - k, 1) * xp.maximum(shape.p - k, 1))


def trust(values: Array, admitted: Array, shape: Shape) -> Array:
    """The shrinker of Gavish and Donoho (2017), as a share of each admitted singular value."""
    xp, a, b = namespace(values), shape.dof[:, None] ** 0.5, shape.p[:, None] ** 0.5
    noise = noise_level(values, admitted, shape)[:, None] * reciprocal_or_zero(values)
    share = xp.sqrt(xp.maximum(1 - noise * (a + b) ** 2, 0) * abs(1 - noise * (a - b) ** 2))
    return share * first(admitted, values.shape[1])
