"""Sequential tests: is each eigenvalue too large to be the top of white noise?"""

import numpy as np

from rmtjax._core.arrays import Array, is_jax
from rmtjax._core.either import namespace, reciprocal_or_zero, resized
from rmtjax._core.members import where_needed
from rmtjax.laws.largest_wishart_root import edge_and_scale
from rmtjax.laws.root_over_trace import RootOverTrace
from rmtjax.laws.tracy_widom import TracyWidom

# Few data sets have more components than this, so later tests are made only if needed.
FIRST_TESTS = 8
# The most that a spread, which may be zero, can say of the degrees of freedom.
MOST_LENGTH = 1e7


def tail_sums(values: Array) -> Array:
    return namespace(values).cumsum(values[..., ::-1], -1)[..., ::-1]


def share_pvalues(share: Array, dof: Array, p: Array, *, beta: int) -> Array:
    """The chance that white noise gives its top eigenvalue this share of the trace."""
    xp = namespace(share)
    testable = (xp.minimum(dof, p) > 1.5) & (share > 0)
    share, dof, p = (xp.where(testable, *pair) for pair in ((share, 0.6), (dof, 2), (p, 2)))
    return xp.where(testable, RootOverTrace(dof, p, beta).sf(share), 1)


def sequential_pvalues(
    eigenvalues: Array,
    dof: Array,
    p: Array,
    beta: int,
    *,
    alpha: float = 1.0,
    variance: Array | None = None,
    edge: Array | None = None,
) -> Array:
    """Entry j tests for more than j components, by the largest p-value among eigenvalues 0 to j.

    Eigenvalue j is tested as the top of white noise with dof - j and p - j dimensions, whose
    variance may be known, and whose edge may lie `edge` times as high as usual. Past the first
    few, tests after one that fails at `alpha` may be skipped, and read 1.
    """
    xp, count = namespace(eigenvalues), eigenvalues.shape[-1]
    taken = xp.arange(count, dtype=eigenvalues.dtype)
    dofs, ps, tested = dof[:, None] - taken, p[:, None] - taken, eigenvalues
    if (
        edge is not None
    ):  # lowering an eigenvalue lowers the trace too, which the power makes up for
        tested = tested / edge[:, None] ** (1 + 1 / xp.maximum(xp.minimum(dofs, ps) - 1, 1))
    rest = tested + resized(tail_sums(eigenvalues)[:, 1:], count)
    if variance is not None:
        centre, scale = edge_and_scale(xp.maximum(dofs, 1), xp.maximum(ps, 1), beta)
        chances = TracyWidom(beta).sf(((dof / variance)[:, None] * tested - centre) / scale)
        return running_maximum(xp.where(xp.minimum(dofs, ps) > 1.5, chances, 1))
    tests = tested / xp.where(rest > 0, rest, 1), dofs, ps
    if is_jax(eigenvalues) or count <= FIRST_TESTS:
        return running_maximum(share_pvalues(*tests, beta=beta))
    early = share_pvalues(*(part[:, :FIRST_TESTS] for part in tests), beta=beta)
    chances = 1 - resized(xp.ones_like(early), count) + resized(early, count)
    more = early.max(-1) <= alpha
    chances = where_needed(more, lambda _, tests: share_pvalues(*tests, beta=beta), chances, tests)
    return running_maximum(chances)


def running_maximum(values: Array) -> Array:
    return namespace(values).maximum.accumulate(values, axis=-1)


def count_components(pvalues: Array, alpha: float) -> Array:
    return (pvalues < alpha).sum(-1).astype(np.int32)


def _lowered_moments(eigenvalues: Array, count: Array, orders: int) -> tuple[Array, list[Array]]:
    """For each j: how many eigenvalues there are from j on, and their moments at unit mean."""
    xp, size = namespace(eigenvalues), eigenvalues.shape[-1]
    left = xp.maximum(count[:, None] - xp.arange(size, dtype=eigenvalues.dtype), 2)
    later = resized(eigenvalues[:, 1:], size)
    later = later * reciprocal_or_zero(later.sum(-1, keepdims=True))
    means = [(tail_sums(later**q) + later**q) / left for q in range(1, orders + 1)]
    return left, [mean * reciprocal_or_zero(means[0] ** q) for q, mean in enumerate(means, 1)]


def spread_length(eigenvalues: Array, count: Array, beta: int) -> tuple[Array, Array]:
    """Entry j is the long side of the white noise that is as spread out as eigenvalues j onwards.

    The first of them is lowered to the second, so that a spike does not hide itself. `count`
    eigenvalues differ from zero. Also gives the relative standard error. The moment estimate is
    that of Patterson, Price and Reich (2006).
    """
    xp, (left, (_, second)) = namespace(count), _lowered_moments(eigenvalues, count, 2)
    spread = xp.maximum(second - 1, 1e-12)
    terms = (left - 1) * (left + 2 / beta)
    return xp.maximum((terms / spread - 2 / beta) / left, 2), (4 / beta / terms) ** 0.5


def backed_by_spread(
    pvalues: Array,
    eigenvalues: Array,
    dof: Array,
    p: Array,
    beta: int,
    alpha: float,
    edge: Array,
    smooth: Array,
) -> Array:
    """`pvalues`, with the last component made to pass a second test.

    That one takes its degrees of freedom from the spread of the eigenvalues below, so noise that
    is dependent in some unknown way gives no components. Testing only the last keeps tied spikes.
    But `smooth` noise has a step deep in its spectrum, so there each of the later ones must pass.
    `dof` may be infinite, if nothing is known of it.
    """
    xp, size = namespace(eigenvalues), eigenvalues.shape[-1]
    count, taken = xp.minimum(dof, p), xp.arange(size, dtype=eigenvalues.dtype)
    nominal, known = xp.maximum(xp.maximum(dof, p)[:, None] - taken, 1), xp.isfinite(dof)
    length, error = spread_length(eigenvalues, count, beta)
    # A spread within one standard error of the nominal one is taken as chance.
    length = xp.minimum(length * (1 + error * known[:, None]), xp.minimum(nominal, MOST_LENGTH))
    share = eigenvalues * reciprocal_or_zero(tail_sums(eigenvalues)) / xp.minimum(edge, 1)[:, None]
    share = share / _skew_factor(eigenvalues, count, length)
    most = xp.where(known, most_components(count), count // 2)
    candidate = (pvalues < alpha) & (taken < most[:, None])
    width = size if is_jax(share) else int(candidate.sum(-1).max(initial=0)) + 1
    tests = share, length, count[:, None] - taken
    second = resized(share_pvalues(*(part[:, :width] for part in tests), beta=beta), size)
    second = xp.where(candidate, second, 1)
    alone = smooth[:, None] & (taken >= 3 + count[:, None] // 12)
    best_later = -running_maximum(xp.where(alone, -1, -second)[:, ::-1])[:, ::-1]
    best_later = xp.minimum(best_later, second)
    # Past the candidates, the first test's own p-value says more than a 1 would.
    return running_maximum(xp.maximum(pvalues, xp.where(pvalues < alpha, best_later, 0)))


def _skew_factor(eigenvalues: Array, count: Array, length: Array) -> Array:
    """How much higher the edge lies if eigenvalues j onwards are more skewed than white ones.

    A shifted Marchenko-Pastur law with standard deviation d and skewness s ends at d (2 + s) above
    its mean; unshifted, s = d.
    """
    xp = namespace(eigenvalues)
    left, (_, second, third) = _lowered_moments(eigenvalues, count, 3)
    deviation = xp.sqrt(xp.maximum(second - 1, 1e-12))
    skewness = (third - 3 * second + 2) / deviation**3
    excess = (skewness - deviation - 2 / left).clip(0, left**0.5)
    width = (left / length) ** 0.5
    # Half of it: weak components that are still in the bulk skew it too.
    return 1 + width / 2 * excess / (1 + width) ** 2


def most_components(count: Array) -> Array:
    """How many can be told from noise with a variance for each variable: Ledermann's bound."""
    xp = namespace(count)
    return xp.floor(xp.maximum(count - ((8 * count + 1) ** 0.5 - 1) / 2 + 1e-3, count / 2))
