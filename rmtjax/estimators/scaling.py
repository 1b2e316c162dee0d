"""Classical multidimensional scaling: points from their distances."""

import dataclasses
from typing import ClassVar, NamedTuple

import numpy as np

from rmtjax._core.arrays import Array, ArrayLike, as_numbers, is_jax, working_dtype
from rmtjax._core.either import constant, first, namespace, resized
from rmtjax._core.labels import HasLabels, labels_of
from rmtjax._core.precision import stored_precision
from rmtjax.estimators._checks import checked_sizes
from rmtjax.estimators._principal import decomposed
from rmtjax.estimators._results import finished, is_alone
from rmtjax.estimators._stacks import Outcome, each_member
from rmtjax.inference.fit import estimate_rank
from rmtjax.laws.tracy_widom import TracyWidom
from rmtjax.linalg import Spectrum, lanczos, top_eigh
from rmtjax.linalg.hermitian import ASYMMETRY_LIMIT, as_square, raise_if_unsound
from rmtjax.linalg.top import with_largest_entry_positive

# Fewer dimensions than this say too little about noise in the points, and are all kept.
LEAST_DIMENSIONS_TO_TEST = 10
# Errors in squared distances are uneven, so their edge wanders more than a Wigner matrix's.
EDGE_ALLOWANCE = 2.5


class _Parts(NamedTuple):
    rank: Array
    coordinates: Array
    eigenvalues: Array


class Embedding(_Parts, HasLabels):
    """`coordinates` has a point a row, zero past a member's rank. All n `eigenvalues` descend."""

    AXES: ClassVar = {"coordinates": ("rows", "PC"), "eigenvalues": ("PC",)}


def mds(
    distances: ArrayLike, rank: int | None = None, alpha: float = 0.01, max_rank: int | None = None
) -> Embedding:
    """Points with nearly these distances, from the eigenvectors of -J D^2 J / 2 (Torgerson 1952).

    Two kinds of noise are told from real dimensions. Errors in the distances give a semicircle of
    eigenvalues about zero, so the most negative one shows how high they reach. Noise in the points
    gives a Wishart spectrum among the rest, which `estimate_rank` tests if there are ten or more:
    against its own bulk, if that is not white.

    Args:
        distances: `(..., n, n)`, not squared; or the condensed vector of SciPy's `pdist`.
        rank, alpha, max_rank: as in `fit_spikes`.

    >>> mds([[0, 1, 5], [1, 0, 4], [5, 4, 0]]).coordinates.round(12)
    array([[-2.],
           [-1.],
           [ 3.]])
    """
    matrix = as_numbers(distances, "distances")
    if matrix.ndim == 1 and not is_jax(matrix):
        from scipy.spatial.distance import squareform

        matrix = squareform(matrix)
    matrix = as_square(matrix, "distances")
    n = matrix.shape[-1]
    if n < 2 or np.iscomplexobj(matrix):
        raise ValueError("distances must be real, and between two points or more.")
    rank, size = checked_sizes((n, n), False, rank, max_rank, alpha)
    options = {"size": size, "alpha": float(alpha) if rank is None else None}
    options["largest"] = float(np.finfo(working_dtype(matrix)).max)
    options["precision"] = stored_precision(matrix)
    result = each_member(_embed, matrix, chooses=True, **options)
    if is_alone(matrix, result) and result.rank < 0:
        raise_if_unsound(matrix.astype(float), "distances")
        raise ValueError(
            "distances must not be negative or overflow when squared, and must be zero on the "
            "diagonal. Similarities or a covariance are not distances."
        )
    if (labels := labels_of(distances)) and labels.rows is None:
        labels = dataclasses.replace(labels, rows=labels.columns)
    return finished(result, labels, coordinates=1)


def _embed(
    distances: Array,
    *,
    size: int,
    alpha: float | None,
    largest: float,
    precision: float,
    choices: Array = None,
) -> Outcome:
    xp, n = namespace(distances), distances.shape[1]
    unit = constant(distances.max((1, 2), keepdims=True))
    faults = abs(distances - distances.mT) + abs(distances) * xp.eye(n, dtype=distances.dtype)
    sound = ((distances >= 0) & (faults <= ASYMMETRY_LIMIT * unit)).all((1, 2))
    sound &= unit[:, 0, 0] < (largest / n) ** 0.5
    unit = xp.where(sound[:, None, None] & (unit > 0), unit, 1)
    squares = (xp.where(sound[:, None, None], distances + distances.mT, 0) / (2 * unit)) ** 2
    squares = squares - squares.mean(1, keepdims=True)
    squares = squares - squares.mean(2, keepdims=True)
    # With many points it pays to find the dimension first, and then only so many eigenvectors.
    products, in_two_steps = -(squares + squares.mT) / 4, xp is np and lanczos.pays(n, 1)
    values, vectors = decomposed(products, not in_two_steps, 4 * precision)
    rank = xp.full(len(values), size) if choices is None else choices
    if alpha is not None and choices is None:
        rank = _dimension(constant(values), alpha)
    rank = xp.minimum(rank, size).astype(np.int32)
    if in_two_steps:
        vectors = top_eigh(products, int(rank.max(initial=1))).eigenvectors
    kept = first(rank, size) & (resized(values, size) > 0)
    lengths = kept * xp.where(kept, resized(values, size), 1) ** 0.5
    axes = with_largest_entry_positive(vectors)
    coordinates = resized(axes, size) * lengths[:, None] * unit
    return Outcome(Embedding(rank, coordinates, values * unit[:, 0] ** 2), sound, rank)


def _dimension(values: Array, alpha: float) -> Array:
    xp, n = namespace(values), values.shape[1]
    # Each end of a semicircle of radius r wanders by r n^(-2/3) / 2 times a Tracy-Widom variable.
    law = TracyWidom()
    margin = EDGE_ALLOWANCE * float(law.isf(alpha) - law.mean()) * 0.5**0.5 * n ** (-2 / 3)
    count = (values > -(1 + margin) * xp.minimum(values[:, -1:], 0)).sum(1)
    if n <= LEAST_DIMENSIONS_TO_TEST:
        return count
    # With as many dimensions as the points allow, there may be more, and their number is estimated.
    p = xp.maximum(count, 1).astype(values.dtype)
    dof = xp.where(count >= n - 1, xp.nan, xp.zeros_like(p) + n - 1)
    spectrum = Spectrum.tree_unflatten(1, ((values * first(count, n))[:, :-1], dof, p))
    return xp.where(count < LEAST_DIMENSIONS_TO_TEST, count, estimate_rank(spectrum, alpha))
