"""Factor analysis, scaling and discriminants: scikit-learn's answers, and the right dimension."""

import numpy as np
import pytest
from scipy.signal import lfilter
from scipy.spatial.distance import pdist, squareform
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA, FactorAnalysis
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

import rmtjax as rj


def assert_same_but_for_signs(found, expected, **tolerance):
    np.testing.assert_allclose(found * np.sign((found * expected).sum(0)), expected, **tolerance)


def with_factors(rng, rank, *shape):
    factors = rng.standard_normal((*shape[:-1], rank)) @ rng.standard_normal((rank, shape[-1]))
    return factors + rng.standard_normal(shape) * np.linspace(0.5, 3, shape[-1])


@pytest.mark.parametrize(("n", "p"), [(300, 10), (20, 90)])
def test_factor_analysis_agrees_with_scikit_learn(rng, n, p):
    X = with_factors(rng, 2, n, p) + 5
    found = rj.factor_analysis(X, rank=2, noise="auto" if n > p else "white")
    peer = FactorAnalysis(2, tol=1e-8, max_iter=3000, svd_method="lapack").fit(X)
    ratio = n / (n - 1)  # it divides by n
    assert found.converged
    np.testing.assert_allclose(found.noise_variance, peer.noise_variance_ * ratio, rtol=1e-3)
    assert_same_but_for_signs(found.components.T, peer.components_.T * ratio**0.5, atol=1e-3)
    assert_same_but_for_signs(found.transform(X), peer.transform(X) / ratio**0.5, atol=1e-3)


@pytest.mark.parametrize("rank", [0, 3])
def test_factor_analysis_counts_factors_over_unequal_noise(rng, rank):
    assert np.mean(rj.factor_analysis(with_factors(rng, rank, 60, 300, 20)).rank == rank) > 0.95


def test_factor_analysis_settles_when_a_column_has_no_noise(rng):
    factor = rng.standard_normal((200, 1))
    X = factor + rng.standard_normal((200, 5)) * [0, 1, 1, 1, 1]
    found = rj.factor_analysis(np.c_[X, 2 * factor], rank=1)
    assert found.converged
    np.testing.assert_allclose(found.noise_variance, [0, 1, 1, 1, 1, 0], atol=0.3)


def test_factor_analysis_finds_the_noise_under_a_huge_factor(rng):
    X = (rng.standard_normal((200, 3)) * [1e4, 1, 1]) @ rng.standard_normal((3, 40))
    found = rj.factor_analysis(X + rng.standard_normal((200, 40)))
    assert (found.rank, found.converged) == (3, 1)
    assert found.noise_variance.mean() == pytest.approx(1, abs=0.05)


def test_factor_analysis_of_many_columns_agrees_with_scikit_learn(rng):
    X = with_factors(rng, 2, 400, 150)
    found = rj.factor_analysis(X, rank=2, noise="white")
    peer = FactorAnalysis(2, tol=1e-8, svd_method="lapack").fit(X)
    np.testing.assert_allclose(found.noise_variance, peer.noise_variance_ * 400 / 399, rtol=1e-5)


@pytest.mark.parametrize("kind", ["rows", "columns", "known", "outliers", "weights"])
def test_factor_analysis_maps_whitened_loadings_back(rng, kind):
    n, p, options = 600, 100, {}
    loadings, noise = rng.standard_normal((2, p)), rng.standard_normal((n, p))
    if kind in ("rows", "columns", "known"):
        noise = lfilter([0.6], [1, -0.8], noise, axis=int(kind != "rows"))
    if kind == "known":
        options["noise"] = 0.8 ** abs(np.arange(p)[:, None] - np.arange(p))
    X = 7 + rng.standard_normal((n, 2)) @ loadings + noise
    if kind == "outliers":
        X[rng.integers(n, size=5), rng.integers(p, size=5)] = 1e6
    if kind == "weights":
        X[:50], options["weights"] = 0.1 * X[:50], np.arange(n) >= 50
    found = rj.factor_analysis(X, **options)
    assert found.rank == 2
    truth = loadings.T @ loadings
    assert np.linalg.norm(found.components.T @ found.components - truth) < 3 * (
        3 / n
    ) ** 0.5 * np.linalg.norm(truth)
    assert np.median(found.noise_variance) == pytest.approx(1, abs=0.1)
    np.testing.assert_allclose(found.mean, 7, atol=0.6)


def test_factor_analysis_takes_moments_and_a_covariance(rng):
    X = 3 + with_factors(rng, 2, 300, 10)
    expected = rj.factor_analysis(X)
    moments = rj.Moments.empty(10).update(X)
    for found in rj.factor_analysis(moments), rj.factor_analysis(np.cov(X.T), dof=299):
        np.testing.assert_allclose(found.components, expected.components, atol=1e-5)
        np.testing.assert_allclose(found.noise_variance, expected.noise_variance, rtol=1e-5)
    np.testing.assert_allclose(rj.factor_analysis(moments).mean, X.mean(0))


def test_mds_tests_a_wide_bulk_as_the_fit_does():
    X = load_digits().data[:300]
    spectrum = rj.spectrum(X[:, X.any(0)])
    assert (
        rj.mds(pdist(X)).rank
        == rj.estimate_rank(spectrum)
        < rj.estimate_rank(spectrum, noise="white") / 2
    )


def test_mds_of_euclidean_distances_is_pca(rng):
    X = rng.standard_normal((50, 20)) * ([6, 4] + [1] * 18)
    found = rj.mds(pdist(X))
    assert found.rank == 2
    assert_same_but_for_signs(found.coordinates, PCA(2).fit_transform(X), atol=1e-9)
    np.testing.assert_allclose(pdist(rj.mds(pdist(X), rank=20).coordinates), pdist(X))


def test_mds_of_many_points_is_pca_too(rng):
    X = rng.standard_normal((500, 20)) * ([6, 4] + [1] * 18)
    U, s, _ = np.linalg.svd(X - X.mean(0), full_matrices=False)
    np.testing.assert_allclose(abs(rj.mds(pdist(X)).coordinates), abs(U * s)[:, :2], atol=1e-8)
    assert rj.mds(np.zeros((500, 500))).coordinates.shape == (500, 0)


def test_mds_picks_its_dimension_under_each_kind_of_noise(rng):
    exact = pdist(rng.standard_normal((60, 3)))
    assert rj.mds(exact).rank == 3
    assert rj.mds(exact + rng.normal(0, 0.05, exact.shape)).rank == 3
    wide = rng.standard_normal((40, 500))
    assert rj.mds(pdist(wide)).rank == 0
    assert rj.mds(pdist(wide * np.r_[8, np.ones(499)])).rank == 1
    assert rj.mds(np.zeros((12, 12))).rank == 0


@pytest.mark.parametrize(
    ("matrix", "message"),
    [
        ([[0, 1], [2, 0]], "symmetric"),
        ([[1, 0.5], [0.5, 1]], "diagonal"),
        (squareform([-1]), "negative"),
    ],
)
def test_mds_refuses_what_are_no_distances(matrix, message):
    with pytest.raises(ValueError, match=message):
        rj.mds(matrix)


def test_discriminants_agree_with_scikit_learn(rng):
    codes = rng.choice(4, 200, p=[0.1, 0.2, 0.3, 0.4])
    X = rng.standard_normal((200, 6)) + rng.standard_normal((4, 6))[codes]
    labels = np.array(["d", "a", "c", "b"])[codes]
    found = rj.discriminant_analysis(np.c_[X, X.sum(1)], list(labels), rank=3)
    peer = LinearDiscriminantAnalysis().fit(X, labels)
    scores, expected = found.transform(np.c_[X, X.sum(1)]), peer.transform(X)
    within = expected - np.array([expected[codes == k].mean(0) for k in range(4)])[codes]
    assert_same_but_for_signs(scores, expected / within.std(0, ddof=4), atol=1e-9)
    assert np.mean(found.predict(np.c_[X, X.sum(1)]) == peer.predict(X)) > 0.99
    np.testing.assert_allclose(found.roots, rj.manova(X, labels).roots)


@pytest.mark.parametrize("rank", [0, 2])
def test_discriminants_count_their_directions(rng, rank):
    groups = np.arange(60) % 6
    X = rng.standard_normal((300, 60, 5)) + 3 * np.eye(6, 5)[groups] * (groups < rank)[:, None]
    assert 0.91 < np.mean(rj.discriminant_analysis(X, groups, alpha=0.05).rank == rank) < 0.99


@pytest.mark.parametrize(
    ("shape", "groups", "message"),
    [
        ((6, 9), [0, 1] * 3, "singular"),
        ((6, 2), [0] * 6, "at most 0"),
        ((6, 2), [0, 1], "same rows"),
    ],
)
def test_discriminants_refuse_impossible_designs(rng, shape, groups, message):
    with pytest.raises(ValueError, match=message):
        rj.discriminant_analysis(rng.standard_normal(shape), groups)
