"""Sequential tests: is each eigenvalue too large to be the top of white noise?"""

import functools

import jax
import numpy as np

from rmtjax._core.arrays import Array, is_jax
from rmtjax._core.either import epsilon, first, namespace
from rmtjax._core.members import where_needed
from rmtjax.laws.largest_wishart_root import edge_and_scale
from rmtjax.laws.root_over_trace import tracy_widom_score
from rmtjax.laws.tracy_widom import upper_tail

# Few data sets have more components than this, so later tests are made only if needed.
FIRST_TESTS = 8
# Below this Tracy-Widom score, real or complex, no eigenvalue is significant at up to this level.
DOUBTFUL_SCORE, DOUBTFUL_ALPHA = -1.0, 0.19
# Its p-value is 1.
LEAST_SCORE = -30.0


def tail_sums(values: Array) -> Array:
    return namespace(values).cumsum(values[..., ::-1], -1)[..., ::-1]


def share_scores(share: Array, dof: Array, p: Array, beta: int) -> Array:
    """On the Tracy-Widom scale, how rarely white noise gives its top eigenvalue this share."""
    xp = namespace(share + dof)
    fewer = xp.minimum(dof, p)
    testable = (fewer > 1.5) & (share * fewer > 1 + 1e-6)
    share = xp.minimum(share, 1 - epsilon(share))
    share, dof, p = (xp.where(testable, *pair) for pair in ((share, 0.6), (dof, 2), (p, 2)))
    return xp.where(testable, tracy_widom_score(share, dof, p, beta), LEAST_SCORE)


def share_pvalues(share: Array, dof: Array, p: Array, *, beta: int) -> Array:
    return upper_tail(share_scores(share, dof, p, beta), beta)


def sequential_scores(shares: Array, dof: Array, p: Array, beta: int, *, every: bool) -> Array:
    """Entry j tests for more than j components, by the least score among eigenvalues 0 to j.

    Eigenvalue j, as a share of itself and those below, is tested as the top of white noise with
    dof - j and p - j dimensions. Unless `every`, tests well past one that fails may be skipped.
    """
    xp, count = namespace(shares), shares.shape[1]
    taken = xp.arange(count, dtype=shares.dtype)
    tests = shares, dof[:, None] - taken, p[:, None] - taken
    score = functools.partial(share_scores, beta=beta)
    if every or xp is not np or count <= FIRST_TESTS:
        return running_minimum(score(*tests))
    scores = np.full(shares.shape, LEAST_SCORE)
    scores[:, :FIRST_TESTS] = score(*(part[:, :FIRST_TESTS] for part in tests))
    more = scores[:, :FIRST_TESTS].min(1) > DOUBTFUL_SCORE
    return running_minimum(where_needed(more, lambda _, t: score(*t), scores, tests))


def known_variance_scores(values: Array, dof: Array, p: Array, beta: int) -> Array:
    """`sequential_scores` for the eigenvalues of X'X, where the noise has unit variance."""
    xp = namespace(values)
    dofs, ps = (size[:, None] - xp.arange(values.shape[1], dtype=size.dtype) for size in (dof, p))
    centre, scale = edge_and_scale(xp.maximum(dofs, 1), xp.maximum(ps, 1), beta)
    testable = xp.minimum(dofs, ps) > 1.5
    return running_minimum(xp.where(testable, (values - centre) / scale, LEAST_SCORE))


def running_maximum(values: Array) -> Array:
    if is_jax(values):  # `jnp.maximum.accumulate` is a loop
        return jax.lax.cummax(values, values.ndim - 1)
    return np.maximum.accumulate(values, axis=-1)


def running_minimum(values: Array) -> Array:
    return -running_maximum(-values)


def count_components(pvalues: Array, alpha: float) -> Array:
    return (pvalues < alpha).sum(-1).astype(np.int32)


def most_components(count: Array) -> Array:
    """How many can be told from noise with a variance for each variable: Ledermann's bound."""
    xp = namespace(count)
    return xp.floor(xp.maximum(count - ((8 * count + 1) ** 0.5 - 1) / 2 + 1e-3, count / 2))


def passing_both(scores: Array, others: Array, count: Array) -> Array:
    """Sequential scores from the lower of two tests, up to `most_components(count)`."""
    xp, testable = namespace(scores), first(most_components(count), scores.shape[1])
    return running_minimum(xp.where(testable, xp.minimum(scores, others), LEAST_SCORE))
