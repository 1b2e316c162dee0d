import numpy as np
import pytest

import rmtjax as rj
from benchmarks.denoising import signals


@pytest.mark.parametrize("strengths", [[20, 10, 5], [3, 2]])
def test_error_is_near_the_best_for_these_singular_vectors(rng, strengths):
    truth = signals(100, strengths) - 10
    X = truth + rng.standard_normal(truth.shape)
    found, k = rj.denoise(X, center=False), len(strengths)
    U, values, Vt = np.linalg.svd(X, full_matrices=False)
    U, Vt = U[..., :k], Vt[:, :k]
    best = np.einsum("bik,bij,bkj->bk", U, truth, Vt)
    ours, ideal, truncated = (
        ((estimate - truth) ** 2).mean()
        for estimate in (found.signal, U * best[:, None] @ Vt, U * values[:, None, :k] @ Vt)
    )
    assert ours < min(1.03 * ideal, truncated)
    assert np.mean(found.rank == k) > 0.95
    assert found.noise_variance.mean() == pytest.approx(1, abs=0.02)


def test_rank_and_noise_are_the_fits_in_a_stack_and_alone(rng):
    X = signals(40, [3, 1.4, 1.2]) + rng.standard_normal((40, 125, 32))
    found, fit = rj.denoise(X), rj.fit_spikes(X, noise="white", method="inversion")
    assert len(set(found.rank)) > 1
    np.testing.assert_array_equal(found.rank, fit.rank)
    np.testing.assert_allclose(found.noise_variance, fit.noise_variance)
    assert [rj.denoise(table).rank for table in X[:10]] == list(found.rank[:10])


def test_clean_data_passes_through(rng):
    X = 5 + rng.standard_normal((20, 3)) @ rng.standard_normal((3, 50))
    found = rj.denoise(X)
    assert found.rank == 3
    np.testing.assert_allclose(found.signal, X, atol=1e-10)
    constant = rj.denoise(np.full((6, 4), 0.1))
    assert (constant.rank, constant.noise_variance) == (0, 0)
    np.testing.assert_array_equal(constant.signal, 0.1)


def test_missing_values_are_filled_from_the_signal(rng):
    (truth,) = signals(1, [20, 10])
    missing = rng.random(truth.shape) < 0.2
    found = rj.denoise(np.where(missing, np.nan, truth + rng.standard_normal(truth.shape)))
    assert found.rank == 2
    assert found.noise_variance == pytest.approx(1, abs=0.1)
    assert ((found.signal - truth)[missing] ** 2).mean() < 0.2


def test_a_given_rank_is_kept(rng):
    X = signals(1, [20, 10])[0] + rng.standard_normal((125, 32))
    assert np.linalg.matrix_rank(rj.denoise(X, rank=1, center=False).signal) == 1
    with pytest.raises(ValueError, match="too large"):
        rj.denoise(X, rank=32)
