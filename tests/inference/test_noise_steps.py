"""Each step of the noise model alone."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import linalg, signal, stats
from statsmodels.tsa.stattools import pacf_burg

from rmtjax.inference.noise import autoregression, scales
from rmtjax.inference.noise.bulk import observed_bulk, optimal_shrinkage
from rmtjax.inference.noise.decompose import without_dependence
from rmtjax.inference.noise.residual import effective_length, normal_score
from rmtjax.inference.tables import ROWS


def eigenvalues_of(X):
    members, n, p = X.shape
    values, one = np.linalg.svd(X, compute_uv=False) ** 2, np.ones(members)
    return without_dependence(values, n * one, p * one, 0 * one, lenient=False)


@pytest.mark.parametrize(("n", "p"), [(400, 100), (100, 100), (50, 500)])
@pytest.mark.parametrize("components", [0, 10])
def test_the_observed_edge_is_marchenko_pasturs(rng, n, p, components):
    X = 3 * rng.standard_normal((20, n, p))
    X += 3 * rng.standard_normal((20, n, components)) @ rng.standard_normal((20, components, p))
    bulk = observed_bulk(eigenvalues_of(X), 1)
    edge = 3 * ((n - components) ** 0.5 + (p - components) ** 0.5)
    assert bulk.edge.mean() == pytest.approx(edge, rel=0.015)
    assert np.count_nonzero((bulk.scores > 2).sum(1) != components) <= 2


def test_dependence_among_the_rows_stretches_the_bulk(rng):
    spectrum = eigenvalues_of(np.repeat(rng.standard_normal((20, 500, 60)), 4, 1))
    bulk = observed_bulk(spectrum, 1)
    assert bulk.stretch.mean() == pytest.approx(2, rel=0.05)
    assert np.count_nonzero(bulk.scores[:, 0] > 2) <= 2
    length, _ = effective_length(spectrum, np.zeros(20, int), 1)
    assert length.mean() == pytest.approx(500, rel=0.05)


@given(st.floats(0.05, 1), st.floats(1.05, 10))
def test_the_shrinkage_is_that_of_gavish_and_donoho(ratio, beyond):
    y = beyond * (1 + ratio**0.5)
    expected = np.sqrt((y**2 - ratio - 1) ** 2 - 4 * ratio) / y
    share = optimal_shrinkage(np.array(y**2), 1 - ratio**0.5, 1 + ratio**0.5, np.array(10.0))
    assert y * share == pytest.approx(expected)


@given(st.floats(-3, 3), st.integers(30, 10_000))
def test_the_normal_score_of_a_chi_square(score, df):
    ratio = stats.chi2.ppf(stats.norm.cdf(score), df) / df
    assert normal_score(np.array(ratio), np.array(df)) == pytest.approx(score, abs=0.02)


def test_pooling_keeps_real_differences_and_removes_those_of_chance(rng):
    kept, dof = np.ones((1, 400)), np.array([50.0])
    chance, real = rng.chisquare(50, kept.shape) / 50, np.exp(2 * rng.standard_normal(kept.shape))
    np.testing.assert_allclose(scales.pooled(chance, kept, dof), 1, rtol=0.05)
    error = np.log(scales.pooled(real * chance, kept, dof) / real)
    assert error.std() == pytest.approx((2 / 50) ** 0.5, rel=0.15)


def test_leave_one_out_finds_the_noise_variance_under_a_component(rng):
    noise = rng.standard_normal((50_000, 20))
    X = rng.standard_normal((50_000, 1)) * np.linspace(2, 9, 20) + noise
    values, vectors = np.linalg.eigh(X.T @ X)
    cut, top = 1 - values[:-1].mean() / values[-1], vectors[:, -1]
    squares = ((X - cut * np.outer(X @ top, top)) ** 2).sum(0)
    found = scales.leave_one_out(squares[None], cut * top[None] ** 2, np.array([50_000.0]))
    assert squares[-1] / 50_000 < 0.9
    np.testing.assert_allclose(found[0], noise.var(0), rtol=0.025)


@given(
    st.lists(st.floats(-0.8, 0.8), min_size=1, max_size=5),
    st.lists(st.booleans(), min_size=1, max_size=25).filter(any),
)
def test_the_filter_is_the_inverse_cholesky_factor_of_the_covariance(partials, kept):
    partials, kept = np.array(partials), np.array(kept)
    # Durbin's recursion, the other way round: from partial correlations to plain ones.
    correlations, weights = [1.0], np.empty(0)
    for k in np.pad(partials, (0, len(kept))):
        past = np.array(correlations[:0:-1])
        correlations.append(weights @ past + k * (1 - weights @ past[::-1]))
        weights = np.append(weights - k * weights[::-1], k)
    series = np.zeros((len(kept), kept.sum()))
    series[kept] = np.linalg.cholesky(linalg.toeplitz(correlations)[: kept.sum(), : kept.sum()])
    white = autoregression.whitener(partials[None], kept[None], ROWS)(series[None])[0]
    np.testing.assert_allclose(white[kept], np.eye(kept.sum()), atol=1e-8)


def test_the_partial_correlations_are_burgs(rng):
    series, kept = signal.lfilter([1], [1, -1, 0.5], rng.standard_normal(20_000)), np.ones(20_000)
    products = autoregression.lagged_products(series[None, :, None], kept[None] > 0, ROWS, 6)
    found = autoregression.fitted_partials(products, kept.sum()[None], np.ones(1))[0]
    expected = pacf_burg(series, 2, demean=False).pacf[1:]
    np.testing.assert_allclose(found, [*expected, 0, 0, 0, 0], atol=1e-3)
