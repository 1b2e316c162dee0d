"""A whole spectrum from its top and its trace, by taking the rest as white noise."""

from rmtjax._core.arrays import Array
from rmtjax._core.either import constant, first, namespace, reciprocal_or_zero
from rmtjax._core.members import picked
from rmtjax.inference.noise.residual import clear_rank
from rmtjax.inference.rank import sequential_scores, tail_sums
from rmtjax.laws.marchenko_pastur import MarchenkoPastur


def completed(values: Array, trace: Array, dof: Array, p: Array, beta: int) -> Array:
    """With Marchenko-Pastur's quantiles for the NaN, none above the least known eigenvalue.

    The tests of the known eigenvalues need only the sum of the others, and are exact.
    """
    xp, known, count = namespace(values), ~namespace(values).isnan(values), values.shape[1]
    length = xp.minimum(dof, p)
    unknown = ~known & first(length, count)
    top, each = xp.where(known, values, 0), reciprocal_or_zero(unknown.sum(1, dtype=p.dtype))
    mean = ((trace - top.sum(1)) * each)[:, None]
    flat = constant(top + unknown * mean)
    scores = sequential_scores(
        flat * reciprocal_or_zero(tail_sums(flat)), dof, p, beta, every=False
    )
    rank = xp.minimum(clear_rank(scores), known.sum(1)).astype(p.dtype)
    left = xp.maximum(length - rank, 1)[:, None]
    share = (length[:, None] - xp.arange(count, dtype=p.dtype) - 0.5) / left
    ratio = xp.nan_to_num(left / (xp.maximum(dof, p) - rank)[:, None], nan=0.5)
    law = MarchenkoPastur(constant(ratio).clip(1e-9, 1))
    shape = law.ppf(constant(share).clip(1e-6, 1 - 1e-6)) * unknown
    shape = unknown * (shape * reciprocal_or_zero(shape.sum(1) * each)[:, None] - 1)
    room = picked(top, known.sum(1, keepdims=True) - 1) / mean - 1
    width = xp.clip(room * reciprocal_or_zero(shape.max(1, keepdims=True)), 0, 1)
    return top + unknown * mean * (1 + width * shape)
