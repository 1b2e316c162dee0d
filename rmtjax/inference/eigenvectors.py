"""How far sample components are from the true ones, and what follows for new samples."""

from rmtjax._core.arrays import Array
from rmtjax._core.either import first, matmul, namespace, reciprocal_or_zero, squared


def bulk_overlaps(excess: Array, gamma: Array) -> Array:
    """The squared cosine with the true components' span, for spikes of 1 + excess. Paul (2007)."""
    xp = namespace(excess)
    above = excess**2 > gamma[:, None]
    h = xp.where(above, excess, 1)
    return above * (1 - gamma[:, None] / h**2) / (1 + gamma[:, None] / h)


def mixing(excess: Array, rank: Array, dof: Array) -> Array:
    """Entry (j, q) is how much of true component q lies in sample component j; rows sum to 1.

    It is Anderson's (1963) ell ell' / (dof (ell - ell')^2), levelled off so that ties share alike.
    """
    size, spikes = excess.shape[1], 1 + excess
    apart = (spikes[..., None] - spikes[:, None]) ** 2 / spikes[..., None] / spikes[:, None]
    weights = first(rank, size)[:, None] / (1 + dof[:, None, None] * apart)
    return weights * reciprocal_or_zero(weights.sum(-1, keepdims=True))


def overlaps(excess: Array, rank: Array, dof: Array, p: Array) -> Array:
    """Paul's limit, whose numerator falls at the threshold not to zero but to about p^(-1/3).

    The two constants make simulated overlaps right on average from 1.5 times the threshold up.
    """
    xp, gamma = namespace(excess), ((p - rank.astype(p.dtype)) / dof)[:, None]
    own = mixing(excess, rank, dof).diagonal(axis1=1, axis2=2) * first(rank, excess.shape[1])
    h, floor = xp.maximum(excess, gamma**0.5), 5 / (7 + xp.minimum(dof, p)[:, None])
    cube = (1 - gamma / h**2) ** 3
    return own * (cube + floor * (1 - cube) ** 2) ** (1 / 3) / (1 + gamma / h)


def loading_errors(
    components: Array, scale: Array, excess: Array, rank: Array, dof: Array, p: Array
) -> Array:
    """The noise spreads over all columns by their scale; the other components by their loadings."""
    xp, size = namespace(excess), excess.shape[1]
    white = squared(components * reciprocal_or_zero(scale)[:, None])
    length = white.sum(-1, keepdims=True)
    white = white * reciprocal_or_zero(length)
    inside = bulk_overlaps(excess, p / dof)[..., None]
    others = mixing(excess, rank, dof) * (1 - xp.eye(size, dtype=excess.dtype))
    outside = xp.maximum(1 - white.sum(1), 0) / xp.maximum(p - rank.astype(p.dtype), 1)[:, None]
    variance = (1 - inside) * outside[:, None] + inside * matmul(others, white)
    return xp.sqrt(variance * length) * scale[:, None]


def shrinkage(eigenvalues: Array, excess: Array, gamma: Array) -> Array:
    """New samples' scores over the training scores, in spread. Lee, Zou and Wright (2010).

    `eigenvalues` are the sample's, over the noise variance.
    """
    fresh = 1 + excess * bulk_overlaps(excess, gamma)
    return (fresh / namespace(excess).maximum(eigenvalues, fresh)) ** 0.5
