import numpy as np
import pytest
from sklearn import datasets
from sklearn.decomposition import PCA
from sklearn.linear_model import LinearRegression

import rmtjax as rj
from benchmarks.noises import draw, missing


def by_regression(X, scores, weights=None):
    """The variance of each column that the first 1, 2, ... scores add to the explained."""
    fitted = [
        LinearRegression().fit(scores[:, :k], X, weights).predict(scores[:, :k])
        for k in range(1, scores.shape[1] + 1)
    ]
    return np.diff([np.cov(F.T, aweights=weights).diagonal() for F in fitted], axis=0, prepend=0)


def test_in_white_noise_the_shares_are_those_of_pca(rng):
    X = draw("white", rng, 1, 200, 30, (5, 3))[0] + 7
    fit = rj.fit_spikes(X)
    np.testing.assert_allclose(fit.variance_share, PCA(2).fit(X).explained_variance_ratio_)
    np.testing.assert_allclose(fit.column_variance, X.var(0, ddof=1))


@pytest.mark.parametrize("known", [None, "weights", "noise"])
def test_shares_are_of_the_table_as_given(rng, known):
    X = datasets.load_wine().data
    options = {"weights": rng.uniform(0.2, 2, len(X)), "noise": np.cov(np.diff(X, axis=0).T)}
    fit = rj.fit_spikes(X, rank=3, **({known: options[known]} if known else {}))
    weights = options["weights"] if known == "weights" else None
    explained = by_regression(X, fit.scores, weights)
    variances = np.cov(X.T, aweights=weights).diagonal()
    np.testing.assert_allclose(fit.column_variance, variances)
    np.testing.assert_allclose(fit.variance_share, explained.sum(1) / variances.sum(), rtol=1e-6)
    standardized = (explained / variances).mean(1)
    np.testing.assert_allclose(fit.standardized_variance_share, standardized, rtol=1e-6)


def test_no_component_of_the_digits_explains_more_than_the_first_principal_one():
    X = datasets.load_digits().data
    fit = rj.fit_spikes(X, max_rank=3)
    assert 0.1 < fit.variance_share[0] <= PCA(1).fit(X).explained_variance_ratio_[0]
    summary = fit.summary()
    first = dict(zip(summary.headings, summary.rows[0], strict=True))
    assert first["share of variance"] == f"{100 * fit.variance_share[0]:.3g}%"
    assert "whitened spike" in first


def test_gaps_hardly_change_the_shares(rng):
    X = draw("white", rng, 1, 1000, 40, (12, 8))[0]
    whole, gappy = rj.fit_spikes(X, rank=2), rj.fit_spikes(missing(rng, X), rank=2)
    np.testing.assert_allclose(gappy.variance_share, whole.variance_share, rtol=0.05)


def test_a_stacks_shares_are_zero_past_the_rank_and_nan_for_a_bad_member(rng):
    X = draw("white", rng, 2, 100, 20, (5,))
    X[1, 0, 0] = np.inf
    shares = rj.fit_spikes(X, max_rank=3).variance_share
    np.testing.assert_allclose(shares[0], [*rj.fit_spikes(X[0]).variance_share, 0, 0])
    assert np.isnan(shares[1]).all()
