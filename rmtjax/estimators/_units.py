"""Shrinkage treats all directions alike, which is right only for columns in like units."""

from collections.abc import Callable
from typing import Any, NamedTuple

from rmtjax._core.arrays import Array, beta_of
from rmtjax._core.either import constant, may, namespace, reciprocal_or_zero, root, squared
from rmtjax._core.members import iterate
from rmtjax.inference.noise.residual import normal_score

# Variances further apart than this factor are not tried together.
PLAINLY_UNLIKE = 1e4
# In standard errors: for all columns together, and for one beyond the usual largest.
ALL_MISSTATED, ONE_MISSTATED = 4, 2


class Shrunk(NamedTuple):
    matrix: Array
    misstated: Array  # its variances are further from the sample's than chance allows
    sound: Array


def in_like_units(
    shrink: Callable[[Array, Any], Shrunk], variances: Array, like: Array, fixed: Any
) -> Shrunk:
    """`shrink(scale, fixed)` of the columns as they are; where that misstates their variances, of
    the standardised columns, and scaled back. `like` has the result's dtype."""
    xp, (members, p) = namespace(variances), variances.shape
    least = xp.where(variances > 0, variances, xp.inf).min(1, keepdims=True)
    own = root(xp.where(variances > 0, variances, xp.where(least < xp.inf, least, 1)))

    def attempt(state: tuple[Array, Array, Shrunk], fixed: Any) -> tuple[Array, Array, Shrunk]:
        standardise, (own, rest) = state[1], fixed
        scale = xp.where(standardise[:, None], own, 1) if may(standardise) else None
        found = shrink(scale, rest)
        if scale is not None:
            found = found._replace(matrix=found.matrix * (scale[:, None] * scale[..., None]))
        return found.misstated & found.sound & ~standardise, xp.ones_like(standardise), found

    unlike = constant(variances.max(1) / PLAINLY_UNLIKE > least[:, 0])
    nothing = Shrunk(xp.zeros((members, p, p), like.dtype), unlike, unlike)
    start = xp.ones_like(unlike), unlike, nothing
    return iterate(attempt, lambda state: state[0], start, (own, fixed), most=2)[2]


def misstates(fitted: Array, variances: Array, dof: Array, rows: Array = None) -> Array:
    """Whether the `fitted` variances cannot be those behind the sample's, each of `dof` squares.

    Given the centred `rows`, heavy tails are allowed for.
    """
    xp, ratios = namespace(fitted), constant(variances * reciprocal_or_zero(fitted))
    count = xp.maximum((ratios > 0).sum(1, fitted.dtype), 1)

    def beyond_chance(dof: Array) -> Array:
        squares = (ratios > 0) * normal_score(ratios, dof) ** 2
        one = squares.max(1) ** 0.5 > (2 * xp.log(count)) ** 0.5 + ONE_MISSTATED
        return one | (squares.sum(1) > count + ALL_MISSTATED * (2 * count) ** 0.5)

    found = beyond_chance(constant(dof)[:, None])
    if rows is None or not may(found):
        return found
    shares = squared(constant(rows)) * reciprocal_or_zero(constant(variances))[:, None]
    errors = (shares**2).sum(1) - 1 / (dof[:, None] / beta_of(rows) + 1)
    errors = xp.maximum(errors, ((ratios > 0) * errors).sum(1, keepdims=True) / count[:, None])
    return found & beyond_chance(2 / xp.maximum(errors, 1e-12))
