"""Which coordinates the leading component uses. Nothing here has a derivative."""

import functools
import math
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from rmtjax._core.arrays import Array, beta_of
from rmtjax._core.either import dot, matmul, namespace, reciprocal_or_zero, squared
from rmtjax._core.members import iterate
from rmtjax.inference.spikes import unbiased

FALSE_DISCOVERY_RATE = 0.05
# Power steps: on the first guess of the support, on the largest so many, then by the threshold.
FIXED_STEPS, TRUNCATED_STEPS, ALL_STEPS = 3, 7, 12


class Support(NamedTuple):
    mask: Array
    evidence: Array  # minus the log of a bound on the p-value, over all supports
    beats_dense: Array


def find_support(rows: Array, dof: Array, varying: Array, dense: Array) -> Support:
    """Iterative thresholding (Ma 2013), from the ordinary component `dense` and from the columns
    of most variance (Johnstone and Lu 2009). `rows` are scaled so that noise has covariance I."""
    xp, p, beta = namespace(rows), rows.shape[2], beta_of(rows)
    single = np.complex64 if beta == 2 else np.float32  # enough for a choice, and twice as fast
    rows, dense, dof = rows.astype(single), dense.astype(single), dof.astype(np.float32)
    costs, log_choices = (xp.asarray(table, rows.real.dtype) for table in _tables(p, beta))
    sizes = np.unique(np.ceil(p / 3.0 ** np.arange(math.log(p, 3) + 1))).astype(int)
    variances = squared(rows).sum(1)[:, None]
    guesses = _largest(variances, xp.sort(variances), xp.asarray(sizes)[None])
    dof, varying = dof[:, None], xp.maximum(varying[:, None], 1).astype(np.float32)
    # Constant columns are no candidates.
    costs = costs[xp.minimum(xp.arange(1, p + 1) * (p / varying) - 0.5, p - 1).astype(int)][:, None]

    def look(vectors: Array, mask: Array, rows: Array, dof: Array) -> tuple[Array, Array, Array]:
        """S v, v* S v, and each coordinate's squared z-score, less the pull of its own noise."""
        product = matmul(matmul(vectors, rows.conj().mT), rows)
        value = xp.maximum(dot(vectors.conj(), product).real, 1e-6)
        gamma = mask.sum(-1, dtype=dof.dtype) / dof
        pull = 1 + gamma / (unbiased(value, gamma) - 1)
        scores = squared(product - pull[..., None] * vectors) * (beta * dof / value)[..., None]
        return product, value, scores

    def step(state: Any, fixed: Any) -> Any:
        vectors, mask, steps = state
        product, _, scores = look(vectors, mask, *fixed[:2])
        ordered = xp.sort(scores)
        chosen = xp.cumsum(ordered[..., ::-1] - fixed[2], -1).argmax(-1) + 1
        count = xp.where(steps[:, None] < TRUNCATED_STEPS, sizes, chosen)
        mask = xp.where(steps[:, None, None] < FIXED_STEPS, mask, _largest(scores, ordered, count))
        return _unit(product * mask), mask, steps + 1

    start = _unit(guesses * dense[:, None]), guesses, xp.zeros(len(rows), int)
    vectors, masks, _ = iterate(step, lambda state: state[2] < ALL_STEPS, start, (rows, dof, costs))
    _, values, scores = look(vectors, masks, rows, dof)
    counts = xp.maximum(masks.sum(-1), 1)
    evidence = (
        beta * dof * _rarity(values, counts.astype(dof.dtype) / dof) - log_choices[counts - 1]
    )
    # What each estimate would lose of the sum of the scores, to noise or to dropped signal.
    total = xp.maximum(scores.sum(-1), beta * varying)
    dense_loss = beta * varying * (2 - beta * varying / total)
    paid = xp.take_along_axis(xp.cumsum(costs[:, 0], -1), counts - 1, -1)
    sparse_loss = total - scores.sum(-1) + (scores * ~masks).sum(-1) + paid
    found = Support(masks, evidence, (sparse_loss < dense_loss) & (evidence > 0))
    return Support(*(part[xp.arange(len(rows)), evidence.argmax(1)] for part in found))


def _largest(scores: Array, ascending: Array, count: Array) -> Array:
    least = namespace(scores).take_along_axis(ascending, scores.shape[-1] - count[..., None], -1)
    return (scores >= least) & (scores > 0)


def _unit(vectors: Array) -> Array:
    return vectors * reciprocal_or_zero(dot(vectors, vectors.conj()).real ** 0.5)[..., None]


def _rarity(value: Array, gamma: Array) -> Array:
    """White noise gives so large a top eigenvalue with probability below exp(-beta dof rarity)."""
    xp, root, h = namespace(value), gamma**0.5, unbiased(value, gamma) - 1
    logs = (1 + gamma) * xp.log(h / root) + (1 - gamma) * xp.log((1 + h) * root / (h + gamma))
    return (h - gamma / h - logs) / 2


@functools.lru_cache(16)
def _tables(p: int, beta: int) -> tuple[np.ndarray, np.ndarray]:
    """What the k-th coordinate costs, and the log of the weighted number of supports of size k.

    The costs are false discovery thresholds (Abramovich and others 2006), which fall faster as
    the support fills, since few coordinates are then null.
    """
    k = np.arange(1.0, p + 1)
    costs = special.chdtri(beta, k / p * (FALSE_DISCOVERY_RATE + 0.5 * k / p))
    return costs, np.log(k * (k + 1) / (p + 1)) - special.betaln(k + 1, p - k + 1)
