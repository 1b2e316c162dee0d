"""Fits from moments, from a covariance matrix, and from the top of a spectrum."""

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn import datasets

import rmtjax as rj


def table(rng, n, p, amplitudes=(1, 0.5)):
    k = len(amplitudes)
    signal = (rng.standard_normal((n, k)) * amplitudes) @ rng.standard_normal((k, p))
    return 5 + signal + rng.standard_normal((n, p))


def moments_of(X):
    return rj.Moments.empty(X.shape[-1]).update(X)


@pytest.mark.parametrize("center", [True, False])
@pytest.mark.parametrize(
    ("shape", "kind"), [((300, 40), float), ((30, 100), float), ((80, 20), complex)]
)
def test_in_white_noise_moments_give_the_tables_fit(rng, shape, kind, center):
    X = table(rng, *shape) + (1j * table(rng, *shape) if kind is complex else 0)
    found, expected = (rj.fit_spikes(data, center=center) for data in (moments_of(X), X))
    assert found.rank == expected.rank
    for name in "spikes", "components", "mean", "variance_share", "column_variance", "overlaps":
        assert_allclose(getattr(found, name), getattr(expected, name), rtol=1e-6, atol=1e-9)
    assert_allclose(found.transform(X[:3]), expected.transform(X[:3]), rtol=1e-6)


@pytest.mark.parametrize("shape", [(300, 40), (40, 200)])
def test_moments_give_unequal_scales_and_set_copies_aside(rng, shape):
    scales = np.geomspace(1e-4, 1e4, shape[1])
    X = table(rng, *shape) * scales
    fit = rj.fit_spikes(moments_of(np.c_[X, 3 * X[:, :2], np.ones(len(X))]))
    assert fit.rank == 2
    assert np.std(np.log(fit.noise.column_scale[:-3] / scales)) < 1.5 * (2 * len(X)) ** -0.5
    assert np.count_nonzero(fit.noise.column_use) == 3
    assert "rows could not be checked" in fit.summary()
    with pytest.raises(ValueError, match="no scores"):
        _ = fit.scores


@pytest.mark.parametrize("load", [datasets.load_wine, datasets.load_breast_cancer])
def test_a_correlation_matrix_gives_the_tables_rank_and_labelled_loadings(load):
    frame = load(as_frame=True).data
    fit = rj.fit_spikes(frame.corr(), dof=len(frame) - 1)
    assert abs(fit.rank - rj.estimate_rank(frame)) <= 1
    scores = fit.transform((frame - frame.mean()) / frame.std())
    assert_allclose(fit.loadings()["PC1"], frame.corrwith(scores["PC1"]), atol=0.01)
    assert fit.loadings("varimax").index.equals(frame.columns)


def test_a_fit_to_moments_is_saved(rng, tmp_path):
    fit = rj.fit_spikes(moments_of(pd.DataFrame(table(rng, 100, 12)).add_prefix("x")))
    fit.save(tmp_path / "fit.npz")
    pd.testing.assert_frame_equal(rj.load(tmp_path / "fit.npz").loadings(), fit.loadings())


def test_a_covariance_is_never_taken_for_data(rng):
    X = table(rng, 300, 12)
    R = np.corrcoef(X.T)
    with pytest.raises(ValueError, match="pass its dof"):
        rj.fit_spikes(R)
    assert list(rj.estimate_rank(np.array([R, np.eye(12)]), dof=299)) == [2, 0]
    assert list(rj.estimate_rank(np.array([R, X[:12]])) < 0) == [True, False]
    assert rj.fit_spikes(X[:12], dof=10).scores is not None


def test_under_jit_and_grad_a_covariance_is_fitted_as_on_the_host(rng):
    def spike(S):
        return rj.fit_spikes(S, 1, noise="white", method="inversion", dof=99).spikes[0]

    S, step = np.cov(table(rng, 100, 6).T), 1e-5 * np.cov(table(rng, 9, 6).T)
    value, slope = jax.jit(jax.value_and_grad(spike))(jnp.asarray(S))
    assert value == pytest.approx(spike(S), rel=1e-5)
    assert (slope * step).sum() == pytest.approx((spike(S + step) - spike(S - step)) / 2, rel=1e-3)


@pytest.mark.parametrize(
    ("S", "options", "cause"),
    [
        (np.eye(9), {"dof": 3}, "Check dof"),
        ([[1, 0.9, -0.9], [0.9, 1, 0.9], [-0.9, 0.9, 1]], {"dof": 50}, "negative eigenvalues"),
        ([[1, np.nan, np.nan], [0.2, 1, np.nan], [0.1, 0.3, 1]], {"dof": 50}, "is nan"),
        (np.eye(3), {"dof": 50, "weights": [1, 1, 1]}, "rows themselves"),
        (rj.Moments.empty(3), {}, "returns new moments"),
        (rj.Spectrum([9, 2], dof=50, p=9, trace=18), {"rank": 3}, "2 eigenvalues were given"),
    ],
)
def test_bad_input_names_its_cause(S, options, cause):
    with pytest.raises(ValueError, match=cause):
        rj.fit_spikes(S, **options)


def test_the_top_of_a_spectrum_with_its_trace_gives_the_whole_ones_answer(rng):
    whole = rj.spectrum(np.array([table(rng, 100, 600, [0.2, 0.15 * (k % 2)]) for k in range(20)]))
    values = whole.eigenvalues
    found = rj.fit_spikes(rj.Spectrum(values[:, :10], dof=99, p=600, trace=values.sum(1)))
    expected = rj.fit_spikes(whole, noise="white")
    assert list(found.rank) == list(expected.rank)
    assert_allclose(found.pvalues, expected.pvalues, rtol=1e-6)
    assert_allclose(found.spikes, expected.spikes, rtol=0.005)
    short = rj.fit_spikes(rj.Spectrum(values[1, :1], dof=99, p=600, trace=values[1].sum()))
    assert short.rank == 1
    assert "there may be more" in " ".join(short.summary().sentences)
    assert "Only the largest" in short.summary()


def test_a_spectrum_with_a_wide_bulk_is_tested_against_it_and_says_so(rng):
    X = table(rng, 400, 200) * np.linspace(1, 3, 200)
    fit = rj.fit_spikes(rj.spectrum(X))
    assert 2 <= fit.rank < rj.estimate_rank(rj.spectrum(X), noise="white") / 2
    assert "not that of white noise" in fit.summary()


@pytest.mark.parametrize("noise", ["white", "auto"])
def test_the_rounding_of_single_precision_is_a_lost_dimension(rng, noise):
    X = rng.standard_normal((3000, 10))
    X = (100 + X - X.mean(1, keepdims=True)).astype(np.float32)
    S = np.cov(X.T).astype(np.float32)
    for data in X, rj.Moments.from_covariance(S, 2999), rj.Spectrum.from_covariance(S, 2999):
        fit = rj.fit_spikes(data, noise=noise)
        assert (fit.rank, fit.noise.lost_dimensions) == (0, 1)
