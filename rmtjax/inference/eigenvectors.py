"""How far sample components are from the true ones, and what follows for new samples."""

from rmtjax._arrays import Array
from rmtjax.inference._members import dot, first, inverse, matmul, namespace, squared
from rmtjax.inference.noise.serial import filtered, steps_back
from rmtjax.inference.spiked_model import diagonal_matrix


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
    return weights * inverse(weights.sum(-1, keepdims=True))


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
    white = squared(components * inverse(scale)[:, None])
    length = white.sum(-1, keepdims=True)
    white = white * inverse(length)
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


def least_squares(rows: Array, components: Array, weight: Array, lag: Array) -> Array:
    """The scores that best explain each row's observed entries, with the noise made white."""
    xp, observed = namespace(rows), ~namespace(rows).isnan(rows)
    rows, basis = xp.where(observed, rows, 0) * weight[:, None], components * weight[:, None]

    def solve(gram: Array, right: Array) -> Array:
        # Padding, and rows with too few entries, get the shortest solution.
        size = gram.diagonal(axis1=-2, axis2=-1).real
        ridge = 4 * float(xp.finfo(size.dtype).eps) * size + (size == 0)
        return xp.linalg.solve(gram + diagonal_matrix(ridge), right)

    back = steps_back(weight > 0, 0)
    white = filtered(basis, lag, back, 2)
    projections = matmul(white.conj(), filtered(rows, lag, back, 2).mT)
    scores = solve(matmul(white.conj(), white.mT), projections).mT
    incomplete = (~observed & (weight > 0)[:, None]).any(-1)
    if xp.__name__ == "numpy":
        for member, row in zip(*incomplete.nonzero(), strict=True):
            seen = basis[member] * observed[member, row]
            scores[member, row] = solve(seen.conj() @ seen.T, seen.conj() @ rows[member, row])
        return scores
    seen = basis[:, None] * observed[:, :, None]
    right = dot(seen.conj(), rows[:, :, None])[..., None]
    partial = solve(matmul(seen.conj(), seen.mT), right)[..., 0]
    return xp.where(incomplete[..., None], partial, scores)
