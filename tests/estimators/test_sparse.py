import jax
import numpy as np
import pytest
from scipy import fft, signal

import rmtjax as rj
from benchmarks.sparse_pca import SPARSE, overlap, pca, stack
from rmtjax.estimators import _deflation
from rmtjax.estimators._support import find_support


def test_finds_a_sparse_component_that_pca_misses():
    X = stack(SPARSE, 100, 6, 20)
    found = rj.sparse_pca(X, max_rank=2)
    assert overlap(found.components, SPARSE) > 0.9 > 0.3 > overlap(pca(X), SPARSE)
    assert np.median((found.components[:, 0] != 0).sum(1)) <= 12
    assert found.spikes[:, 0].mean() == pytest.approx(6, abs=0.6)


def test_dense_components_are_those_of_pca(rng):
    signal = rng.standard_normal((60, 2)) * [0.8, 0.5] @ rng.standard_normal((2, 200))
    X = signal + rng.standard_normal((60, 200))
    expected = np.linalg.svd(X - X.mean(0))[2][:2]
    np.testing.assert_allclose(abs(rj.sparse_pca(X).components @ expected.T), np.eye(2), atol=1e-8)


def test_noise_gives_a_component_about_alpha_of_the_time(rng):
    ranks = rj.sparse_pca(rng.standard_normal((400, 30, 40)), alpha=0.05).rank
    assert 0.02 < np.mean(ranks > 0) < 0.09
    assert rj.sparse_pca(rng.standard_normal((30, 40))).components.shape == (0, 40)


def test_two_components_sparse_in_a_basis(rng):
    basis = fft.dct(np.eye(256), norm="ortho", axis=0)
    truth = np.array([basis[3:6].sum(0) / 3**0.5, basis[40:44].sum(0) / 2])
    scores = rng.standard_normal((150, 2)) * [4, 2]
    X = scores @ truth + rng.standard_normal((150, 256))
    found = rj.sparse_pca(X, basis=basis)
    assert np.all((found.components * truth).sum(1) ** 2 > 0.95)
    assert np.count_nonzero(found.coefficients) < 14
    np.testing.assert_allclose(found.coefficients @ basis, found.components, atol=1e-12)
    rows = found.mean + scores[:3] @ found.components
    rows[0, :100] = np.nan
    np.testing.assert_allclose(found.transform(rows), scores[:3])
    with pytest.raises(ValueError, match="orthonormal"):
        rj.sparse_pca(X, basis=2 * basis)


@pytest.mark.parametrize("spread", [0.1, 0.5])
def test_unequal_noise_gives_no_component_and_hides_none(rng, spread):
    scales = np.exp(spread * rng.standard_normal(300))
    X = rng.standard_normal((5, 150, 300)) * scales
    assert not rj.sparse_pca(X).rank.any()
    truth = np.r_[scales[:8], np.zeros(292)]
    found = rj.sparse_pca(X + rng.standard_normal((5, 150, 1)) * truth)
    assert (found.rank == 1).all()
    assert overlap(found.components, truth / np.linalg.norm(truth)) > 0.9


def test_a_sparse_component_is_found_in_noise_correlated_along_the_columns(rng):
    truth = (np.arange(200) // 8 == 10) / 8**0.5
    X = signal.lfilter([0.6], [1, -0.8], rng.standard_normal((300, 200)))
    found = rj.sparse_pca(X + 5 * rng.standard_normal((300, 1)) * truth)
    assert found.rank == 1
    assert (found.components[0] @ truth) ** 2 > 0.9


def test_a_basis_takes_gaps_moments_and_known_noise(rng):
    basis = fft.dct(np.eye(32), norm="ortho", axis=0)
    X = 2 + 4 * rng.standard_normal((200, 1)) * basis[3] + rng.standard_normal((200, 32))
    gappy = np.where(rng.random(X.shape) < 0.05, np.nan, X)
    for data, noise in (gappy, "auto"), (rj.Moments.empty(32).update(X), "auto"), (X, np.ones(32)):
        found = rj.sparse_pca(data, basis=basis[:20], noise=noise)
        assert found.rank == 1
        assert abs(found.coefficients[0, 3]) > 0.99
        np.testing.assert_allclose(found.mean, X.mean(0), atol=0.1)


def test_copies_of_columns_are_not_components(rng):
    X = rng.standard_normal((100, 12))
    X[:, 6:] += 2 * rng.standard_normal((100, 1))
    assert rj.sparse_pca(np.c_[X, X[:, :3]]).rank == 1


def test_grad_outside_jit_leaves_the_search_to_numpy(rng, monkeypatch):
    def on_host_only(rows, *rest):
        assert isinstance(rows, np.ndarray)
        return find_support(rows, *rest)

    monkeypatch.setattr(_deflation, "find_support", on_host_only)
    X, weights = rng.standard_normal((2, 60, 40)), rng.standard_normal(40)
    X[..., :3] += 2 * rng.standard_normal((2, 60, 1))
    step = 1e-5 * rng.standard_normal(X.shape)

    def loss(X):
        return (rj.sparse_pca(X, max_rank=2).components[:, 0] * weights).sum()

    slope = (jax.grad(loss)(jax.numpy.asarray(X)) * step).sum()
    assert slope == pytest.approx((loss(X + step) - loss(X - step)) / 2, rel=1e-3)
