"""How strongly each variable goes with each component, before and after a rotation."""

from typing import NamedTuple

import jax
import numpy as np

from rmtjax._core.arrays import Array, is_traced
from rmtjax._core.either import namespace, reciprocal_or_zero
from rmtjax._core.labels import labelled
from rmtjax.inference.fields import FitFields
from rmtjax.inference.rotation import ROTATIONS


class Rotated(NamedTuple):
    """Rotated components, largest first. Each part has the data's labels, if they had any.

    Attributes:
        loadings: variables by components. After oblimin these are the pattern coefficients.
        scores: samples by components, each with unit variance; None for a fit of `Moments`.
        correlations: between the rotated components; the identity after varimax.
    """

    loadings: Array
    scores: Array
    correlations: Array


def _root(squares: Array) -> Array:
    """A square root whose derivative at zero, in the padding of a stack, is zero."""
    xp = namespace(squares)
    return xp.where(squares > 0, xp.sqrt(xp.where(squares > 0, squares, 1)), 0 * squares)


def _standardizer(fit: FitFields) -> Array:
    """Each column's reciprocal standard deviation, as a column."""
    if fit.column_variance is None:
        raise ValueError(
            "This fit is from a release that did not keep the columns' variances. Fit the data "
            "again, or pass standardized=False."
        )
    return reciprocal_or_zero(_root(fit.column_variance))[..., None]


def _deviations(fit: FitFields) -> Array:
    """Of each component's scores. A covariance has none, and its shares give their variances."""
    if (scores := fit.scores_by_component) is None:
        return _root(fit.variance_share * fit.column_variance.sum(-1, keepdims=True))
    return _root((scores * scores.conj()).real.sum(-1) / (scores.shape[-1] - 1))


def unrotated(fit: FitFields, standardized: bool) -> Array:
    """Each component times its scores' standard deviation, and over each column's if asked."""
    loadings = (fit.components * _deviations(fit)[..., None]).mT
    return loadings * _standardizer(fit) if standardized else loadings


def rotated(fit: FitFields, rotation: str | None, standardized: bool = True) -> Rotated:
    """As plain arrays. With no rotation, the fit's own scores stand beside their loadings."""
    if rotation is not None and rotation not in ROTATIONS:
        raise ValueError(f"rotation must be 'varimax', 'oblimin' or None, not {rotation!r}.")
    if is_traced(fit) or (rotation and np.iscomplexobj(fit.components)):
        raise ValueError("A rotation needs real values. Rotate a fit of real data, outside jit.")
    fit = jax.tree.map(np.asarray, fit)
    scores, size = fit.scores_by_component, fit.components.shape[-2]
    R = np.tile(np.eye(size), (*np.shape(fit.rank), 1, 1))
    if rotation is None:
        return Rotated(unrotated(fit, standardized), None if scores is None else scores.mT, R)
    # The standardised loadings set the rotation, so that units do not sway it.
    known = standardized or fit.column_variance is not None
    guide = fit.components.mT * (_standardizer(fit) if known else 1)
    correlations = R.copy()
    for member, rank in np.ndenumerate(fit.rank):
        if rank > 0:
            if scores is None:
                root = np.diag(_deviations(fit)[member][:rank].astype(float))
            else:
                root = _covariance_root(scores[member][:rank].astype(float))
            turn = _ordered(guide[member][:, :rank] @ root, rotation)
            R[member][:rank, :rank] = root @ turn
            correlations[member][:rank, :rank] = np.linalg.inv(turn.T @ turn)
    loadings = (guide if standardized else fit.components.mT) @ R
    turned = None if scores is None else (np.linalg.inv(R) @ scores).mT
    return Rotated(loadings, turned, correlations)


def _covariance_root(scores: np.ndarray) -> np.ndarray:
    """Scores correlate a little where rows were whitened, and a rotation starts from none."""
    return np.transpose(np.linalg.qr(scores.T / np.sqrt(scores.shape[1] - 1), "r"))


def _ordered(loadings: np.ndarray, rotation: str) -> np.ndarray:
    """The rotation, with components by falling size and each one's largest loading positive."""
    R = ROTATIONS[rotation](loadings)
    L = loadings @ R
    signs = np.sign(L[abs(L).argmax(0), np.arange(len(R))])
    return (R * signs)[:, np.argsort(-(L * L).sum(0))]


def prefix(rotation: str | None) -> str:
    """Of the components' names: a rotated one is no longer a principal component."""
    return "RC" if rotation else "PC"


def with_labels(fit: FitFields, parts: Rotated, rotation: str | None) -> Rotated:
    name = prefix(rotation)
    firsts = zip(parts, ("columns", "rows", name), strict=True)
    return Rotated(*(labelled(part, fit.labels, first, name) for part, first in firsts))
