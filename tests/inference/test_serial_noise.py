import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from scipy import signal as scipy_signal

import rmtjax as rj
from benchmarks import structures
from benchmarks.noises import LONGER_MEMORY, autoregressive, draw, gaussian, signal, stationary
from rmtjax._core import blocks
from rmtjax.inference import tables


def test_the_noise_model_is_recovered_and_reported(rng):
    scale, S = np.exp(rng.standard_normal(60)), signal(rng, 500, 60, [4])
    X = autoregressive(gaussian(rng, S), 0.6) * scale + 7
    fit, noise_variance = rj.fit_spikes(X), np.mean(scale**2)
    assert fit.noise.row_correlation == pytest.approx(0.6, abs=4 * 0.8 / X.size**0.5)
    np.testing.assert_allclose(fit.noise.column_scale, scale / noise_variance**0.5, rtol=0.15)
    assert fit.noise_variance == pytest.approx(noise_variance, rel=0.1)
    assert fit.spikes / fit.noise_variance == pytest.approx([1 + np.sum(S**2) / 499], rel=0.15)
    truth = autoregressive(S, 0.6)
    error = (fit.mean + fit.scores @ fit.components - 7) / scale - truth
    assert np.sum(error**2) < 0.4 * np.sum(truth**2)
    assert "between neighbouring rows" in " ".join(fit.summary().sentences)


@pytest.mark.parametrize("shape", [(500, 100), (60, 400), (2000, 3)])
def test_prices_get_an_error_that_says_to_take_differences(rng, shape):
    with pytest.raises(ValueError, match="Take differences"):
        rj.fit_spikes(100 + rng.standard_normal(shape).cumsum(0))


@pytest.mark.parametrize("spread", [0, 0.5])
def test_smooth_or_sorted_components_are_not_serial_noise(rng, spread):
    groups, blocks_of_ten = np.repeat(np.eye(3), 100, 0), np.repeat(np.eye(4), 10, 1)
    for S, rank in (
        (3 * groups @ rng.standard_normal((3, 40)), 2),
        (1.5 * rng.standard_normal((300, 4)) @ blocks_of_ten, 4),
    ):
        fit = rj.fit_spikes(gaussian(rng, S) * np.exp(rng.normal(0, spread, 40)))
        assert (fit.rank, fit.noise.row_correlation) == (rank, 0)
        assert not fit.noise.column_correlation.any()


def test_prices_measured_with_error_are_random_walks_too(rng):
    X = rng.standard_normal((8, 3000, 10)).cumsum(1) + rng.standard_normal((8, 3000, 10))
    assert np.count_nonzero(rj.fit_spikes(X).status != rj.Status.RANDOM_WALK) <= 1


def test_one_trending_column_does_not_hide_the_others_component(rng):
    X = draw("unequal columns", rng, 20, 200, 6, (4,))
    X[..., 0] = np.arange(200)
    assert np.count_nonzero(rj.estimate_rank(X) != 1) <= 5


def test_differenced_noise_keeps_its_variance(rng):
    fit = rj.fit_spikes(np.diff(rng.standard_normal((10, 300, 30)), axis=1))
    np.testing.assert_allclose(fit.noise.row_correlation, -0.5, atol=0.1)
    np.testing.assert_allclose(fit.noise_variance, 2, rtol=0.15)


@pytest.mark.parametrize(("p", "items", "scales"), [(13, 4, 3), (40, 4, 3), (100, 5, 20)])
def test_factors_whose_columns_stand_together_are_not_an_autoregression(rng, p, items, scales):
    loadings = np.arange(p) // items == np.arange(scales)[:, None]
    noise = rng.standard_normal((20, 200, p)) * np.exp(0.3 * rng.standard_normal((20, 1, p)))
    fits = rj.fit_spikes(rng.standard_normal((20, 200, scales)) @ loadings + noise)
    assert np.mean(fits.rank == scales) >= 0.8


@pytest.mark.parametrize("kind", LONGER_MEMORY)
def test_noise_with_a_longer_memory_has_no_components(rng, kind):
    shapes = (150, 50), (60, 200)
    ranks = np.concatenate([rj.estimate_rank(draw(kind, rng, 12, n, p)) for n, p in shapes])
    assert np.count_nonzero(ranks) <= 3  # exceeded once in 190 runs at a rate of 3%


@pytest.mark.parametrize("kind", list(LONGER_MEMORY)[:6])
def test_spikes_are_counted_in_noise_with_a_longer_memory(rng, kind):
    ranks = rj.estimate_rank(draw(kind, rng, 8, 200, 60, (3, 2.25, 1.75)))
    assert np.count_nonzero(ranks != 3) <= 3  # exceeded once in 200 runs at a rate of 10%


@pytest.mark.parametrize("side", ["row", "column"])
def test_a_second_order_autoregression_is_recovered(rng, side):
    S = signal(rng, 300, 100, [4])
    X, truth = stationary([1], [1, -1, 0.5])(rng, S), scipy_signal.lfilter([1], [1, -1, 0.5], S, 0)
    X, truth = (X, truth) if side == "row" else (X.T, truth.T)
    fit = rj.fit_spikes(X + 7)
    partials = getattr(fit.noise, f"{side}_partial_correlations")
    # By the Yule-Walker equations; the errors are below 1 / sqrt(entries), and the columns' floor.
    np.testing.assert_allclose(partials, [2 / 3, -0.5, *[0] * 22], atol=0.05)
    assert fit.noise_variance == pytest.approx(1 / (1 - 4 / 9) / (1 - 1 / 4), rel=0.1)
    assert np.sum((fit.mean + fit.scores @ fit.components - 7 - truth) ** 2) < 0.4 * np.sum(
        truth**2
    )
    assert f"along the {side}s was removed" in " ".join(fit.summary().sentences)
    if side == "column":
        assert np.ptp(fit.transform(X + 7) / fit.scores) < 1e-6


def test_a_longer_filter_works_on_data_read_in_blocks(rng, monkeypatch):
    X = draw("slow drift under white noise", rng, 1, 3000, 30, (4, 3))[0]
    expected = rj.fit_spikes(X)
    for module in blocks, tables:
        monkeypatch.setattr(module, "BLOCK_ENTRIES", 2**14)
    fit = rj.fit_spikes(X)
    assert fit.rank == expected.rank == 2
    np.testing.assert_allclose(fit.spikes, expected.spikes, rtol=1e-8)


@given(st.sampled_from(list(LONGER_MEMORY)), st.integers(5, 80), st.integers(1, 30))
@example("second-order rows", 80, 1)
def test_serial_noise_of_any_shape_gets_an_answer(kind, n, p):
    fits = rj.fit_spikes(draw(kind, np.random.default_rng(n * p), 2, n, p), method="inversion")
    assert np.isin(fits.status, [rj.Status.OK, rj.Status.RANDOM_WALK]).all()


@pytest.mark.parametrize("name", structures.STRUCTURES)
@pytest.mark.parametrize("strength", [2, 5])
def test_components_in_order_are_not_serial_noise(rng, name, strength):
    X, rank = structures.draw(name, rng, 10, strength=strength, spread=0)
    fits = rj.fit_spikes(X, method="inversion")
    assert np.count_nonzero(fits.rank != rank) <= 2
    assert not fits.noise.row_correlation.any()
    assert not fits.noise.column_correlation.any()


def test_gaps_do_not_turn_an_autoregression_into_components(rng):
    ranks = rj.estimate_rank(draw("5% missing, autoregressive rows", rng, 30, 50, 200))
    assert np.count_nonzero(ranks) <= 2


@pytest.mark.parametrize(("n", "p"), [(30, 12), (60, 8)])
def test_a_factor_common_to_few_columns_is_no_autoregression(rng, n, p):
    X = rng.standard_normal((100, n, p)) + rng.standard_normal((100, n, 1))
    assert np.count_nonzero(rj.estimate_rank(X) == 0) <= 2


def test_groups_that_alternate_are_a_component(rng):
    X = rng.standard_normal((20, 200, 20)) + 2 * np.outer(np.arange(200) % 2, np.arange(20) < 10)
    assert np.count_nonzero(rj.estimate_rank(X) != 1) <= 1


@pytest.mark.parametrize(("length", "series"), [(30, 1500), (40, 2000)])
@pytest.mark.parametrize("correlation", [0.3, 0.8])
def test_an_autoregression_along_a_far_shorter_side_is_found(rng, length, series, correlation):
    for strengths in (), (4, 3):
        X = autoregressive(gaussian(rng, signal(rng, length, series, strengths)), correlation)
        assert rj.estimate_rank(X) == rj.estimate_rank(X.T) == len(strengths)


def test_a_common_factor_with_gaps_is_no_autoregression(rng):
    X = rng.standard_normal((20, 120, 30)) + rng.standard_normal((20, 120, 1))
    X[np.arange(30) >= rng.integers(4, 45, (20, 120, 1))] = np.nan  # rows that stop early
    assert rj.estimate_rank(X).all()
    assert rj.estimate_rank(X * np.exp(0.5 * rng.standard_normal(30))).all()


def test_a_strong_component_in_smoothed_columns_does_not_spoil_the_scales(rng):
    ranks = rj.estimate_rank(draw("smoothed columns", rng, 12, 200, 60, (15, 3, 2.25, 1.75)))
    assert np.count_nonzero(ranks == 4) >= 4  # the rate is about 60%
