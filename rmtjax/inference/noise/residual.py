"""What is left of a table when its clear components are out, and how widely that is spread."""

from typing import NamedTuple

from rmtjax._core.arrays import Array
from rmtjax._core.either import dot, first, namespace, reciprocal_or_zero
from rmtjax._core.members import picked
from rmtjax.inference.noise.components import Solution
from rmtjax.inference.noise.decompose import Eigenvalues
from rmtjax.inference.noise.model import Model, cleaned, weight
from rmtjax.inference.screening.screen import Screen
from rmtjax.inference.tables import Table

# A component is clear above this Tracy-Widom score: the 1% point, for real data.
COMPONENT_SCORE = 2.0


class Residual(NamedTuple):
    table: Table
    rank: Array
    left: Array  # the components' unit vectors
    right: Array
    height: Array  # the degrees of freedom of one column
    width: Array  # and of one row
    level: Array  # the variance of one entry
    lost: Array  # dimensions, among the columns
    centring: Array  # the share of a row's variance that went with the means


def clear_rank(scores: Array) -> Array:
    """The rank at a fixed level, so that nothing that depends on it depends on `alpha`."""
    return (scores > COMPONENT_SCORE).sum(1)


def residual_of(
    solution: Solution, table: Table, screen: Screen, center: bool, limit: Array = None
) -> Residual:
    """At unit scale, and clipped at `limit`. No filter is applied."""
    (rows, columns, signal), spectrum = solution.model, solution.spectrum
    xp, size = namespace(spectrum.p), signal.shrinkage.shape[1]
    rank = clear_rank(solution.bulk.scores)
    k, out = rank.astype(spectrum.p.dtype), first(rank, size).astype(spectrum.p.dtype)
    model = Model(rows, columns, signal._replace(shrinkage=out))
    down, inverse = weight(rows, screen.rows), reciprocal_or_zero(spectrum.values[:, :size] ** 0.5)
    height, width = xp.maximum(spectrum.dof - k, 1), xp.maximum(spectrum.p - k, 1)
    share = dot(down**2, down**2) * reciprocal_or_zero(dot(down, down) ** 2)
    return Residual(
        table=cleaned(table, model, screen, limit, signal=False),
        rank=rank,
        left=signal.scores * down[..., None] * (out * inverse)[:, None],
        right=signal.loadings * weight(columns, screen.columns)[..., None] * out[:, None],
        height=height,
        width=width,
        level=dot(spectrum.values, ~first(rank, spectrum.values.shape[1])) / (height * width),
        lost=spectrum.lost * (spectrum.dof >= spectrum.p),
        centring=(center + screen.centred_runs) * share,
    )


def normal_score(ratio: Array, df: Array) -> Array:
    """Of a chi-square variable over its `df` degrees of freedom. Wilson and Hilferty (1931)."""
    xp = namespace(df)
    variance = 2 / 9 / xp.maximum(df, 1)
    return (xp.maximum(ratio, 1e-30) ** (1 / 3) - 1 + variance) * variance**-0.5


def effective_length(spectrum: Eigenvalues, rank: Array, beta: int) -> tuple[Array, Array]:
    """The longer side of white noise as spread out as the eigenvalues past `rank`, and the normal
    score of its shortfall. Patterson, Price and Reich (2006).

    The first of them is lowered to the second, so that a spike does not hide itself.
    """
    xp, values, size = namespace(spectrum.p), spectrum.values, spectrum.values.shape[1]
    k = rank.astype(values.dtype)
    second = picked(values, xp.minimum(rank + 1, size - 1))[:, None]
    rest = xp.minimum(values * reciprocal_or_zero(second), 1) * ~first(rank, size)
    left = xp.maximum(spectrum.count - k, 2)
    spread = left * dot(rest, rest) * reciprocal_or_zero(rest.sum(1) ** 2) - 1
    terms = (left - 1) * (left + 2 / beta)
    length = xp.maximum((terms / xp.maximum(spread, 1e-12) - 2 / beta) / left, 2)
    return length + k, normal_score((spectrum.length - k) / length, beta * terms / 2)
