"""scikit-learn estimators that choose their own size. They need the `sklearn` extra."""

import warnings
from typing import Any, Self

import numpy as np
from sklearn.base import (
    BaseEstimator,
    ClassNamePrefixFeaturesOutMixin,
    OneToOneFeatureMixin,
    TransformerMixin,
)
from sklearn.covariance import EmpiricalCovariance
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from rmtjax._core.arrays import Array, ArrayLike
from rmtjax.estimators.shrinkage import shrink_covariance
from rmtjax.estimators.sparse import sparse_pca
from rmtjax.inference.fit import fit_spikes
from rmtjax.linalg import eigh


class NoComponentWarning(UserWarning):
    """No component was significant. The strongest is kept, so that later steps have a column."""


class _AllowsMissing(BaseEstimator):
    def _table(self, X: ArrayLike, **options: Any) -> np.ndarray:
        return validate_data(self, X, dtype=np.float64, ensure_all_finite="allow-nan", **options)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


class _Components(ClassNamePrefixFeaturesOutMixin, TransformerMixin, _AllowsMissing):
    n_components: int | None
    max_components: int | None

    def _find(self, X: np.ndarray, rank: int | None) -> Any:
        raise NotImplementedError

    def _fit(self, X: ArrayLike) -> np.ndarray:
        if 0 in (self.n_components, self.max_components):
            raise ValueError("n_components and max_components must be at least 1, or None.")
        X = self._table(X, ensure_min_samples=3, ensure_min_features=2)
        self.fit_ = self._find(X, self.n_components)
        self.rank_ = self.fit_.rank
        if self.rank_ == 0:
            if (np.nanmax(X, 0) > np.nanmin(X, 0)).sum() < 2:
                raise ValueError("Only one column of X varies, so it has no component to find.")
            message = (
                f"{type(self).__name__} found no significant component (rank_ is 0). The "
                "strongest is kept so that later steps have a column, but it may be noise."
            )
            warnings.warn(message, NoComponentWarning, stacklevel=3)
            self.fit_ = self._find(X, 1)
        self.n_components_ = self._n_features_out = self.fit_.rank
        self.components_, self.mean_ = self.fit_.components, self.fit_.mean
        self.explained_variance_, self.noise_variance_ = self.fit_.spikes, self.fit_.noise_variance
        return X

    def fit(self, X: ArrayLike, y: None = None) -> Self:
        self._fit(X)
        return self

    def transform(self, X: ArrayLike) -> Array:
        check_is_fitted(self)
        return self._scores(self._table(X, reset=False))

    def _scores(self, X: np.ndarray) -> Array:
        return self.fit_.transform(X)

    def inverse_transform(self, X: ArrayLike) -> Array:
        check_is_fitted(self)
        return check_array(X) @ self.components_ + self.mean_


class SpikedPCA(_Components):
    """PCA that keeps the components that are real: `fit_spikes` as a transformer.

    New samples' scores are put on the scale of the training samples'. A row that was in the
    training data is recognised and keeps its own score, so `fit_transform(X)` and
    `fit(X).transform(X)` agree.

    Attributes:
        fit_: the `SpikeFit`, with intervals, p-values and a summary.
        rank_: how many components are significant, or were asked for. It may be 0.
        n_components_: how many are kept: `rank_`, but at least 1.
        explained_variance_: the spikes, free of the sample's upward bias.
        components_, mean_, noise_variance_: as in scikit-learn's `PCA`.

    >>> X = np.random.default_rng(0).standard_normal((200, 30)) * ([3, 2] + [1] * 28)
    >>> SpikedPCA().fit_transform(X).shape
    (200, 2)
    """

    def __init__(
        self,
        n_components: int | None = None,
        *,
        alpha: float = 0.01,
        noise: Any = "auto",
        max_components: int | None = None,
    ) -> None:
        self.n_components, self.alpha = n_components, alpha
        self.noise, self.max_components = noise, max_components

    def _find(self, X: np.ndarray, rank: int | None) -> Any:
        return fit_spikes(X, rank, self.alpha, self.noise, max_rank=self.max_components)

    def fit(self, X: ArrayLike, y: None = None) -> Self:
        X = self._fit(X)
        self._hashed_as = np.float32 if _survives_single_precision(X) else np.float64
        prints = _fingerprints(X, self._hashed_as)
        self._known, self._known_rows = np.unique(prints, return_index=True)
        return self

    def _scores(self, X: np.ndarray) -> Array:
        scores, prints = self.fit_.transform(X), _fingerprints(X, self._hashed_as)
        places = np.searchsorted(self._known, prints) % len(self._known)
        known = self._known[places] == prints
        scores[known] = self.fit_.scores[self._known_rows[places[known]]]
        return scores


def _survives_single_precision(X: np.ndarray) -> bool:
    """If so, training rows are recognised in either precision."""
    low, high = np.fmin.reduce(X), np.fmax.reduce(X)
    size = np.maximum(-low, high)
    return bool(((low == high) | (high - low > 1e-3 * size) & (size > 1e-30) & (size < 1e30)).all())


def _fingerprints(X: np.ndarray, dtype: type) -> np.ndarray:
    """A 64-bit hash of each row. It reads 32 bits at a time, for a double may end in zeros."""
    with np.errstate(over="ignore"):
        halves = np.ascontiguousarray(X, dtype).view(np.uint32)
    factors = np.random.default_rng(0).integers(2**64, size=halves.shape[1], dtype=np.uint64)
    return np.einsum("ij,j->i", halves, factors)


class SparseSpikedPCA(_Components):
    """`sparse_pca` as a transformer, with the attributes of `SpikedPCA`."""

    def __init__(
        self,
        n_components: int | None = None,
        *,
        alpha: float = 0.01,
        noise: str = "auto",
        basis: ArrayLike = None,
        max_components: int | None = None,
    ) -> None:
        self.n_components, self.alpha = n_components, alpha
        self.noise, self.basis, self.max_components = noise, basis, max_components

    def _find(self, X: np.ndarray, rank: int | None) -> Any:
        return sparse_pca(
            X, rank, self.alpha, max_rank=self.max_components, noise=self.noise, basis=self.basis
        )


class ShrunkCovariance(OneToOneFeatureMixin, TransformerMixin, _AllowsMissing, EmpiricalCovariance):
    """`shrink_covariance` as a covariance estimator. As a transformer it whitens.

    >>> X = np.random.default_rng(0).standard_normal((30, 60))
    >>> ShrunkCovariance().fit(X).precision_.shape
    (60, 60)
    """

    def __init__(
        self,
        *,
        loss: str = "frobenius",
        store_precision: bool = True,
        assume_centered: bool = False,
    ) -> None:
        super().__init__(store_precision=store_precision, assume_centered=assume_centered)
        self.loss = loss

    def fit(self, X: ArrayLike, y: None = None) -> Self:
        X = self._table(X, ensure_min_samples=2)
        self.covariance_ = shrink_covariance(X, self.loss, not self.assume_centered)
        values, vectors = eigh(self.covariance_)
        self._whitener = vectors * values**-0.5 @ vectors.T
        self.precision_ = self._whitener @ self._whitener.T if self.store_precision else None
        self.location_ = np.zeros(X.shape[1]) if self.assume_centered else np.nanmean(X, 0)
        return self

    def transform(self, X: ArrayLike) -> Array:
        """Rows times the inverse root of the covariance. A NaN counts as the column's mean."""
        check_is_fitted(self)
        return np.nan_to_num(self._table(X, reset=False) - self.location_) @ self._whitener

    def inverse_transform(self, X: ArrayLike) -> Array:
        check_is_fitted(self)
        return np.linalg.solve(self._whitener, check_array(X).T).T + self.location_
