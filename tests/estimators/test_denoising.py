import numpy as np
import pytest

import rmtjax as rj
from benchmarks.denoising import NOISES, signals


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
    found, fit = rj.denoise(X), rj.fit_spikes(X, method="inversion")
    assert len(set(found.rank)) > 1
    np.testing.assert_array_equal(found.rank, fit.rank)
    np.testing.assert_allclose(found.noise_variance, fit.noise_variance)
    assert [rj.denoise(table).rank for table in X[:10]] == list(found.rank[:10])


@pytest.mark.parametrize("kind", [kind for kind in NOISES if kind != "white"])
def test_noise_that_is_not_white_leaves_no_more_error_than_white_noise(rng, kind):
    truth = signals(20, [20, 10, 5])
    noise = NOISES[kind](rng, truth.shape)
    found, white = (rj.denoise(truth + noise, noise=name) for name in ("auto", "white"))
    error = ((found.signal - truth) ** 2).mean()
    assert np.mean(found.rank == 3) >= 0.9
    # Three components and the means take this share of the entries' degrees of freedom.
    assert error < 1.1 * (3 * (125 + 32) + 32) / (125 * 32) * noise.var()
    assert error < ((white.signal - truth) ** 2).mean()


def test_independent_counts_have_no_signal_but_their_means(rng):
    counts = rng.poisson(np.geomspace(0.5, 50, 100), (300, 100))
    found = rj.denoise(counts)
    assert found.rank == 0
    np.testing.assert_allclose(found.signal - counts.mean(0), 0, atol=0.1)


def test_a_lone_loud_column_is_kept_whether_or_not_the_rest_is_white(rng):
    truth = signals(1, [20, 10])[0]
    truth[:, 0] += 15 * rng.standard_normal(125)
    for scales in np.ones((125, 1)), np.linspace(0.6, 1.4, 125)[:, None]:
        found = rj.denoise(truth + scales * rng.standard_normal(truth.shape))
        assert (found.signal - truth)[:, 0].var() < 2


def test_linked_columns_get_their_signal(rng):
    truth = rng.standard_normal((200, 1)) * np.full(120, 0.3)
    found = rj.denoise(
        X := truth
        + rng.standard_normal((200, 40)).repeat(3, 1)
        + 0.1 * rng.standard_normal((200, 120))
    )
    assert np.count_nonzero(rj.fit_spikes(X).noise.column_use) >= 80
    assert found.signal.std() > 0.2
    np.testing.assert_allclose(found.signal[:, 1::3], found.signal[:, ::3], atol=0.15)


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
