"""scikit-learn estimators that choose their own size. They need the `sklearn` extra."""

import warnings
from typing import Any, ClassVar, Self, cast

import numpy as np
from sklearn.base import (
    BaseEstimator,
    ClassNamePrefixFeaturesOutMixin,
    OneToOneFeatureMixin,
    TransformerMixin,
)
from sklearn.covariance import EmpiricalCovariance
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from rmtjax._core.arrays import Array, ArrayLike, untensored
from rmtjax.estimators.shrinkage import shrink_covariance
from rmtjax.estimators.sparse import sparse_pca
from rmtjax.inference.fit import fit_spikes
from rmtjax.linalg import Moments, eigh

# `fit` keeps the moments for `partial_fit` unless they are larger than the data and than this.
MOST_COLUMNS_KEPT = 1000
# Variances further apart than this factor are too far for one eigendecomposition.
WIDEST_VARIANCES = 1e8


class NoComponentWarning(UserWarning):
    """No component was significant. The strongest is kept, so that later steps have a column."""


class _AllowsMissing(BaseEstimator):
    def _table(self, X: ArrayLike, **options: Any) -> np.ndarray:
        X = untensored(X, "X")
        return validate_data(self, X, dtype=np.float64, ensure_all_finite="allow-nan", **options)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


class _Streaming(_AllowsMissing):
    """Batches only add to `moments_`. The other attributes are worked out when first read."""

    DERIVED: ClassVar[tuple[str, ...]]
    moments_: Moments | None

    def _solve(self, data: Moments) -> None:
        raise NotImplementedError

    def _keep_moments(self, X: np.ndarray) -> None:
        n, p = X.shape
        small = p <= max(n, MOST_COLUMNS_KEPT) and not np.isnan(X.sum())
        self.moments_ = Moments.empty(p).update(X) if small else None

    def partial_fit(self, X: ArrayLike, y: None = None) -> Self:
        """Add rows, which must have no missing values, to those seen so far."""
        first = "n_features_in_" not in vars(self)
        if not first and getattr(self, "moments_", None) is None:
            raise ValueError(
                "partial_fit cannot go on from this fit, which kept no moments: its table had "
                "missing values or too many columns. Start a new estimator with partial_fit."
            )
        X = untensored(X, "X")
        X = validate_data(
            self, X, dtype=[np.float64, np.float32], ensure_all_finite=False, reset=first
        )
        if first:
            self.moments_ = Moments.empty(X.shape[1])
        self.moments_ = cast(Moments, self.moments_).update(X)
        for name in self.DERIVED:
            self.__dict__.pop(name, None)
        return self

    def __getattr__(self, name: str) -> Any:
        if name not in self.DERIVED or (moments := vars(self).get("moments_")) is None:
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        self._solve(moments)
        return vars(self)[name]


class _Components(ClassNamePrefixFeaturesOutMixin, TransformerMixin, _AllowsMissing):
    n_components: int | None
    max_components: int | None

    def _find(self, X: np.ndarray | Moments, rank: int | None) -> Any:
        raise NotImplementedError

    def _fit(self, X: ArrayLike) -> np.ndarray:
        X = self._table(X, ensure_min_samples=3, ensure_min_features=2)
        self._solve(X)
        return X

    def _solve(self, X: np.ndarray | Moments) -> None:
        if 0 in (self.n_components, self.max_components):
            raise ValueError("n_components and max_components must be at least 1, or None.")
        fit = self._find(X, self.n_components)
        if (rank := fit.rank) == 0:
            varies = (
                X.covariance.diagonal() > 0
                if isinstance(X, Moments)
                else np.nanmax(X, 0) > np.nanmin(X, 0)
            )
            if varies.sum() < 2:
                raise ValueError("Only one column of X varies, so it has no component to find.")
            message = (
                f"{type(self).__name__} found no significant component (rank_ is 0). The "
                "strongest is kept so that later steps have a column, but it may be noise."
            )
            warnings.warn(message, NoComponentWarning, stacklevel=4)
            fit = self._find(X, 1)
        self.fit_, self.rank_ = fit, rank
        self.n_components_ = self._n_features_out = self.fit_.rank
        self.components_, self.mean_ = self.fit_.components, self.fit_.mean
        self.explained_variance_, self.noise_variance_ = self.fit_.spikes, self.fit_.noise_variance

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
        return check_array(untensored(X, "X")) @ self.components_ + self.mean_


class SpikedPCA(_Components, _Streaming):
    """PCA that keeps the components that are real: `fit_spikes` as a transformer.

    New samples' scores are put on the scale of the training samples'. A row that was in the
    training data is recognised and keeps its own score, so `fit_transform(X)` and
    `fit(X).transform(X)` agree. After `partial_fit` every row counts as new.

    Attributes:
        fit_: the `SpikeFit`, with intervals, p-values and a summary.
        rank_: how many components are significant, or were asked for. It may be 0.
        n_components_: how many are kept: `rank_`, but at least 1.
        explained_variance_: the spikes, free of the sample's upward bias.
        components_, mean_, noise_variance_: as in scikit-learn's `PCA`. The components are
            orthonormal, and span those of `fit_`, which are not if the noise was whitened.
        moments_: the `Moments` of the rows seen, or None if `fit` could not keep them.

    >>> X = np.random.default_rng(0).standard_normal((200, 30)) * ([3, 2] + [1] * 28)
    >>> SpikedPCA().fit_transform(X).shape
    (200, 2)
    """

    DERIVED = (
        "fit_",
        "rank_",
        "n_components_",
        "components_",
        "mean_",
        "explained_variance_",
        "noise_variance_",
        "_n_features_out",
    )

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

    def _find(self, X: np.ndarray | Moments, rank: int | None) -> Any:
        return fit_spikes(X, rank, self.alpha, self.noise, max_rank=self.max_components)

    def _solve(self, X: np.ndarray | Moments) -> None:
        super()._solve(X)
        # In an oblique basis, distances between scores would not be those between the rows.
        basis, triangle = np.linalg.qr(self.components_.T)
        signs = np.where(triangle.diagonal() < 0, -1, 1)
        self._turn = None
        if not np.allclose(triangle * signs, np.eye(len(signs)), rtol=0, atol=1e-10):
            self.components_, self._turn = (basis * signs).T, triangle.T * signs

    def fit(self, X: ArrayLike, y: None = None) -> Self:
        X = self._fit(X)
        self._keep_moments(X)
        self._hashed_as = np.float32 if _survives_single_precision(X) else np.float64
        prints = _fingerprints(X, self._hashed_as)
        self._known, self._known_rows = np.unique(prints, return_index=True)
        return self

    def _scores(self, X: np.ndarray) -> Array:
        scores = self.fit_.transform(X)
        if self.fit_.scores_by_component is not None:
            prints = _fingerprints(X, self._hashed_as)
            places = np.searchsorted(self._known, prints) % len(self._known)
            known = self._known[places] == prints
            scores[known] = self.fit_.scores[self._known_rows[places[known]]]
        turn = getattr(self, "_turn", None)  # which release 0.1.0 did not pickle
        return scores if turn is None else scores @ turn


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
        noise: Any = "auto",
        basis: ArrayLike = None,
        max_components: int | None = None,
    ) -> None:
        self.n_components, self.alpha = n_components, alpha
        self.noise, self.basis, self.max_components = noise, basis, max_components

    def _find(self, X: np.ndarray | Moments, rank: int | None) -> Any:
        return sparse_pca(
            X, rank, self.alpha, max_rank=self.max_components, noise=self.noise, basis=self.basis
        )


class ShrunkCovariance(OneToOneFeatureMixin, TransformerMixin, _Streaming, EmpiricalCovariance):
    """`shrink_covariance` as a covariance estimator. As a transformer it whitens.

    >>> X = np.random.default_rng(0).standard_normal((30, 60))
    >>> ShrunkCovariance().fit(X).precision_.shape
    (60, 60)
    """

    DERIVED = ("covariance_", "precision_", "location_", "_whitener")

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
        self._solve(X)
        self._keep_moments(X)
        return self

    def _solve(self, X: np.ndarray | Moments) -> None:
        self.covariance_ = shrink_covariance(X, self.loss, not self.assume_centered)
        variances = self.covariance_.diagonal()
        scale = (
            variances[:, None] ** -0.5
            if variances.max() > WIDEST_VARIANCES * variances.min()
            else np.ones((1, 1))
        )
        values, vectors = eigh(self.covariance_ * scale * scale.T)
        self._whitener = scale * (vectors * values**-0.5 @ vectors.T)
        self.precision_ = self._whitener @ self._whitener.T if self.store_precision else None
        mean = X.mean if isinstance(X, Moments) else np.nanmean(X, 0)
        self.location_ = np.zeros(len(mean)) if self.assume_centered else mean

    def score(self, X_test: ArrayLike, y: None = None) -> float:
        return super().score(untensored(X_test, "X_test"), y)

    def mahalanobis(self, X: ArrayLike) -> Array:
        return super().mahalanobis(untensored(X, "X"))

    def transform(self, X: ArrayLike) -> Array:
        """Rows times the inverse root of the covariance. A NaN counts as the column's mean.

        In very unlike units, it is standardised rows times that of the correlations.
        """
        check_is_fitted(self)
        return np.nan_to_num(self._table(X, reset=False) - self.location_) @ self._whitener

    def inverse_transform(self, X: ArrayLike) -> Array:
        check_is_fitted(self)
        return np.linalg.solve(self._whitener, check_array(untensored(X, "X")).T).T + self.location_
