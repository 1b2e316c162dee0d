"""A first guess at serial correlation, before any component is known.

Sorted groups, trends and runs of like columns correlate neighbours too, and must not be filtered
away. Each test here tells one of those from an autoregression.
"""

from rmtjax._core.arrays import Array
from rmtjax._core.either import dot, may, namespace, reciprocal_or_zero, uniform
from rmtjax._core.members import where_needed
from rmtjax.inference.noise.order import Round
from rmtjax.inference.noise.serial import (
    MANY_PAIRS,
    coefficients,
    come_and_go,
    mean_over_pairs,
    neighbours,
)
from rmtjax.inference.noise.state import Search, Stage
from rmtjax.inference.noise.tables import COLUMNS, ROWS, Streamed, products, sweep
from rmtjax.inference.rank import count_components


def guessed_lags(
    state: Search,
    this: Round,
    ordered: list[Array],
    table: tuple[Array | Streamed, Array, Array],
    alpha: float,
) -> list[Array]:
    """For rows and columns that are `ordered`, after a stage's first eigenproblem; otherwise zero.

    `table` is the whitened table, its means and their direction.
    """
    backs = [side.back for side in this.screen[:2]]
    none = [uniform(0, side.lag) for side in this.used[:2]]
    needed = (ordered[0] | ordered[1]) & (state.rounds == 1)
    needed &= (state.stage != Stage.SCALES) & ~state.filtering
    if not may(needed):
        return none
    needed &= ~_stand_apart(state.values, count_components(state.pvalues, alpha))
    guesses = where_needed(
        needed,
        lambda _, fixed: _correlations(*fixed),
        none,
        (*table, backs),
        rare=True,
    )
    return [
        coefficients(guess * on[:, None], back, margin.length, vary=vary)
        for guess, on, back, margin, vary in zip(
            guesses, ordered, backs, this.residual[:2], (False, True), strict=True
        )
    ]


def _stand_apart(values: Array, count: Array) -> Array:
    """Are there several like components, and then a wide gap? Serial noise falls off evenly."""
    xp, size = namespace(values), values.shape[1]
    last, rest = (xp.take_along_axis(values, (count[:, None] + i) % size, 1)[:, 0] for i in (-1, 0))
    return (count >= 3) & (3 * count <= size) & (last > xp.maximum(2 * rest, values[:, 0] / 4))


def _correlations(
    table: Array | Streamed, means: Array, direction: Array, backs: tuple[Array, Array]
) -> list[Array]:
    """With the neighbour, for the rows and for the columns.

    A smooth component also correlates neighbours, but unlike an autoregression it adds nothing to
    the mean square difference, which grows by 1 + a from one step to two.
    """
    xp = namespace(direction)

    def visit(block: Array, rows: tuple[Array, Array], columns: tuple[Array, Array]) -> list:
        block = block - rows[1][..., None] * columns[1][:, None]
        sums = []
        for axis, (back, _) in (ROWS, rows), (COLUMNS, columns):
            near = neighbours(block, back, axis)
            far = neighbours(near, back, axis)
            sums.append([products(block, other, axis) for other in (block, near, far)])
        return sums

    sums = sweep(table, visit, (backs[0], direction), (backs[1], means))
    guesses = []
    for (own, near, far), back, mean in zip(sums, backs, (direction, 0 * means.real), strict=True):
        taken = mean_over_pairs(mean**2, back)[0]  # by centring, from every product
        size = mean_over_pairs(own, back)[0] / (1 - taken)
        twice = back * (neighbours(back, back) > 0)
        one, two = (
            mean_over_pairs(s, b)[0] * reciprocal_or_zero(size) + taken
            for s, b in ((near, back), (far, twice))
        )
        # Centring a short, persistent series lowers its correlation, but not its differences.
        most = (0.85 * reciprocal_or_zero(abs(one))).clip(1, 1 + 6 * taken)
        share = (((1 - two) * reciprocal_or_zero(1 - one) - 1) * reciprocal_or_zero(one)).clip(
            0, most
        )
        each = near * reciprocal_or_zero(xp.sqrt(own * neighbours(own, back)))
        each += ((one - mean_over_pairs(each, back)[0]) * (taken > 0))[:, None]
        guesses.append(each * xp.where(share > 0.4, share, 0)[:, None])
    lengths = [(back > 0).sum(1) + 1 for back in backs]
    grouped = (
        _stand_in_groups(sums[0], backs[0]) | come_and_go(guesses[0], backs[0], lengths[1]),
        _stand_in_groups(sums[1], backs[1]) & (lengths[1] <= MANY_PAIRS),
    )
    return [guess * ~mask[:, None] for guess, mask in zip(guesses, grouped, strict=True)]


def _stand_in_groups(sums: list[Array], back: Array) -> Array:
    """Are the positions listed group by group, as replicates are, or the items of a few scales?

    Two steps apart, a chain's correlation is the product of the steps'. A factor's is as large as
    they are. This regresses the one on the other.
    """
    xp, (own, near, far) = namespace(back), sums
    before = neighbours(own, back)
    near = near * reciprocal_or_zero(xp.sqrt(own * before)) * (back > 0)
    far = far * reciprocal_or_zero(xp.sqrt(own * neighbours(before, back)))
    chain = near * neighbours(near, back)
    gap = xp.sign(chain) * xp.sqrt(abs(chain)) - chain
    return dot(far - chain, gap) > dot(gap, gap) / 2
