import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import linalg, stats

from rmtjax.simulate import data, factor_returns, spiked_data

N = 40_000
V = np.array([[0.6, 0.8, 0, 0, 0], [0, 0, 0, 1, 0]])
SPIKED = np.eye(5) + V.T @ np.diag([3, -0.5]) @ V
BLOCK = np.array([[2, 1], [1, 1]])


@pytest.mark.parametrize(
    ("options", "background"),
    [
        ({}, np.eye(5)),
        ({"noise": "complex"}, np.eye(5)),
        ({"toeplitz": -0.7}, linalg.toeplitz((-0.7) ** np.arange(5))),
        ({"toeplitz": [2, 0.8]}, linalg.toeplitz([2, 0.8, 0, 0, 0])),
        ({"blocks": [BLOCK, 3 * BLOCK]}, linalg.block_diag(BLOCK, 3 * BLOCK, 1)),
    ],
)
def test_data_has_the_stated_covariance(options, background):
    X = spiked_data(0, N, 5, [4, 0.5], components=7 * V, **options)
    assert np.iscomplexobj(X) == ("noise" in options)
    root = np.linalg.cholesky(background)
    expected = root @ SPIKED @ root.T
    error = np.sqrt(2 * np.outer(expected.diagonal(), expected.diagonal()) / N)
    assert np.all(abs(X.T @ X.conj() / N - expected) < 4 * error)


@pytest.mark.parametrize(
    ("noise", "law"), [("gaussian", stats.norm()), ("student", stats.t(5, scale=0.6**0.5))]
)
def test_noise_has_its_law(noise, law):
    assert stats.kstest(spiked_data(0, N, 5, noise=noise).ravel(), law.cdf).pvalue > 1e-3


def test_each_data_set_has_its_own_uniform_component():
    X = spiked_data(0, 2, 3, [1e12], draws=2000)
    first_coordinate = X[:, 0, 0] / np.linalg.norm(X[:, 0], axis=-1)
    assert stats.kstest(first_coordinate, stats.uniform(-1, 2).cdf).pvalue > 1e-3  # Archimedes


def test_data_is_differentiable_in_the_spikes():
    def variance(spike):
        return (spiked_data(jax.random.key(0), 50, 2, spike, components=[1, 0])[:, 0] ** 2).mean()

    value, slope = jax.jit(jax.value_and_grad(variance))(jnp.float32(4))
    np.testing.assert_allclose(slope, value / 4, rtol=1e-5)


def test_factor_returns_have_the_models_moments():
    R = factor_returns(0, 20, 2, draws=N, loading_mean=2, loading_sd=1, factor_sd=0.5, noise_sd=3)
    shared, own = (R[..., 0] * R[..., 1]).mean(1), (R[..., 0] ** 2).mean(1)
    assert stats.ttest_1samp(shared, 4 * 0.25 * 4).pvalue > 1e-3
    assert stats.ttest_1samp(own, 4 * 0.25 * 5 + 9).pvalue > 1e-3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"noise": "pink"}, "noise must be"),
        ({"tail_dof": 2}, "finite variance"),
        ({"spikes": [2, 2], "components": [[1, 1, 0], [2, 2, 0]]}, "independent"),
        ({"spikes": [2], "components": [[1, 1]]}, "a row for each spike"),
        ({"spikes": [2], "components": [[1, 1j, 0]]}, "complex"),
        ({"toeplitz": 1}, "between -1 and 1"),
        ({"toeplitz": [1, 2]}, "positive definite"),
        ({"toeplitz": 0.5, "blocks": [BLOCK]}, "cannot go with"),
        ({"blocks": [BLOCK, BLOCK]}, "cover 4 columns"),
        ({"blocks": [[[1, 5], [0, 1]]]}, "symmetric"),
    ],
)
def test_bad_options_name_their_cause(options, message):
    with pytest.raises(ValueError, match=message):
        spiked_data(0, 4, 3, **options)


def test_factor_returns_refuse_a_negative_deviation():
    with pytest.raises(ValueError, match="noise_sd"):
        factor_returns(0, 4, 3, noise_sd=-1)


@pytest.mark.parametrize("p", [1, 2, 7, 8])
def test_an_accelerators_autoregression_is_the_cholesky_factor(x64, rng, p):
    X, lags = rng.standard_normal((3, p)), abs(np.arange(p) - np.arange(p)[:, None])
    found = jax.jit(data._by_doubling)(X, -0.8)
    np.testing.assert_allclose(found, X @ np.linalg.cholesky((-0.8) ** lags).T, atol=1e-14)


@pytest.mark.parametrize("rank", [0, 2, 6])
def test_a_gpus_basis_is_that_of_qr_up_to_phases(x64, rng, rank):
    rows = rng.standard_normal((3, rank, 6)) + 1j * rng.standard_normal((3, rank, 6))
    overlaps = np.linalg.qr(rows.mT)[0].conj().mT @ jax.jit(data._gram_schmidt)(rows)
    np.testing.assert_allclose(abs(overlaps), np.tile(np.eye(rank), (3, 1, 1)), atol=1e-14)
