import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rmtjax as rj
from benchmarks.shrinkage import ESTIMATORS, gains, populations
from rmtjax.estimators import _leverage

STANDARD = populations(200)["1, 3, 10"]


def error(estimate, truth):
    return (abs(estimate - truth) ** 2).sum()


def oracle(S, truth):
    U = np.linalg.eigh(S)[1]
    return U * np.einsum("ij,ik,kj->j", U.conj(), truth, U, optimize=True).real @ U.conj().T


@pytest.mark.parametrize("n", [2000, 400, 200, 100])
def test_reaches_the_oracles_gain_and_keeps_up_with_ledoit_wolf(n):
    assert gains([rj.shrink_covariance], n, STANDARD, 4) > 97
    ours, linear = gains(ESTIMATORS.values(), n, np.ones(200), 2)
    assert ours > linear - 1


def test_heavy_tailed_rows_are_seen():
    assert gains([rj.shrink_covariance], 400, STANDARD, 4, tail_dof=5) > 97


def test_spikes_lose_nothing_to_the_formulas_that_are_told_the_rank_and_the_noise():
    def told(X):  # Donoho, Gavish and Johnstone (2018)
        values, vectors = np.linalg.eigh(np.cov(X.T))
        b = values[-3:] + 0.5
        spikes = (b + (b**2 - 4 * values[-3:]).clip(0) ** 0.5) / 2
        cosines = (1 - 0.5 / (spikes - 1) ** 2) / (1 + 0.5 / (spikes - 1))
        return np.eye(200) + vectors[:, -3:] * (cosines * (spikes - 1)) @ vectors[:, -3:].T

    ours, best = gains([rj.shrink_covariance, told], 401, populations(200)["three spikes"], 8)
    assert ours > best - 0.5


def test_heavy_tails_are_seen_under_a_market_that_swamps_the_rows_lengths(rng):
    variances = np.r_[200, np.ones(29)]
    X = rng.standard_normal((200, 90, 30)) * variances**0.5
    X[..., 1:] *= (3 / rng.chisquare(5, (200, 90, 1))) ** 0.5
    spreads = [
        np.log(np.linalg.eigvalsh(found)[:, :-1]).std(1).mean()
        for found in (rj.shrink_covariance(X), rj.shrink_covariance(rj.covariance(X), dof=89))
    ]
    assert spreads[0] < 0.5 * spreads[1]  # the truth has none


def test_tall_tables_lose_nothing_by_measuring_only_their_longest_rows(rng, monkeypatch):
    X = rng.standard_normal((2, 3000, 10)) / rng.chisquare(5, (2, 3000, 1)) ** 0.5
    X[..., :5] *= 1.2
    found = rj.shrink_covariance(X)
    np.testing.assert_allclose(rj.shrink_covariance(X[1]), found[1], atol=1e-12)
    monkeypatch.setattr(_leverage, "MEASURED_ROWS", 3000)
    exact = rj.shrink_covariance(X)
    assert 0 < error(found, exact) < 1e-3 * error(rj.covariance(X), exact)


def test_weights_may_leave_fewer_effective_rows_than_columns(rng):
    root = np.linalg.qr(rng.standard_normal((200, 200)))[0] * STANDARD**0.5
    X, truth = rng.standard_normal((1000, 200)) @ root.T, root @ root.T
    weights = np.exp(-np.arange(1000) / 60)
    S = np.cov(X.T, aweights=weights)
    best = error(oracle(S, truth), truth)
    excess = error(rj.shrink_covariance(X, weights=weights), truth) - best
    assert excess < 0.03 * (error(S, truth) - best)


def test_rows_with_no_weight_are_as_if_absent(rng):
    X, weights = rng.standard_normal((60, 8)), np.r_[np.zeros(20), rng.random(40)]
    X[:20] *= 100
    expected = rj.shrink_covariance(X[20:], weights=weights[20:])
    np.testing.assert_allclose(rj.shrink_covariance(X, weights=7 * weights), expected, atol=1e-12)


@pytest.mark.parametrize("n", [30, 200])
def test_a_covariance_with_its_dof_gives_what_its_data_gives(rng, n):
    X = rng.standard_normal((n, 50, 2)) @ [1, 1j] * np.linspace(1, 3, 50)
    found = rj.shrink_covariance(np.cov(X.T), dof=n - 1)
    np.testing.assert_allclose(found, rj.shrink_covariance(X), atol=1e-10)
    truth = np.diag(2 * np.linspace(1, 3, 50) ** 2)
    assert error(found, truth) < 1.1 * error(oracle(np.cov(X.T), truth), truth)


@pytest.mark.parametrize("n", [400, 200, 100])
def test_each_loss_wins_by_its_own_measure(rng, n):
    root = np.linalg.qr(rng.standard_normal((200, 200)))[0] * STANDARD**0.5
    X, truth = rng.standard_normal((n, 200)) @ root.T, root @ root.T
    plain, precise = (rj.shrink_covariance(X, loss) for loss in ("frobenius", "precision"))
    assert error(plain, truth) < error(precise, truth)
    inverse = np.linalg.inv
    assert error(inverse(precise), inverse(truth)) < error(inverse(plain), inverse(truth))


@pytest.mark.parametrize(("n", "p", "rank"), [(400, 40, 20), (60, 100, 5), (60, 8, 1)])
def test_directions_with_no_variance_get_almost_none(rng, n, p, rank):
    X, truth = rng.standard_normal((n, p)) * (np.arange(p) < rank), np.diag(np.arange(p) < rank)
    for weights in None, 1 + rng.random(n):
        found = rj.shrink_covariance(X, weights=weights)
        assert np.linalg.eigvalsh(found)[0] > 0
        assert error(found, truth) < error(np.cov(X.T, aweights=weights), truth) + 2 * p / n**2


@pytest.mark.parametrize(
    ("n", "scales"),
    [(300, [0.02, 0.1, 1, 10, 2e9]), (2000, np.geomspace(1e-3, 1e2, 10)), (60, [0.4] + [1] * 99)],
)
def test_columns_in_unlike_units_keep_their_own_deviations(rng, n, scales):
    X = rng.standard_normal((n, len(scales))) * scales
    for found in (
        rj.shrink_covariance(X),
        rj.shrink_covariance(rj.Moments.empty(len(scales)).update(X)),
    ):
        np.testing.assert_allclose(found.diagonal() ** 0.5, scales, rtol=4 * (2 * n) ** -0.5)


@given(st.integers(0, 99))
def test_between_unlike_units_the_answer_only_changes_its_units(seed):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((20, 8)) + rng.standard_normal((20, 1))
    units = [10.0 ** rng.permutation(np.arange(-8, 8, 2)) for _ in range(2)]
    np.testing.assert_allclose(
        *(rj.shrink_covariance(X * u) / np.outer(u, u) for u in units), rtol=1e-8
    )


@pytest.mark.parametrize("missing", [0, 0.1])
def test_equal_weights_are_none_and_zero_weights_are_no_rows(rng, missing):
    X = rng.standard_normal((30, 20, 5)) + rng.standard_normal((30, 20, 1))
    X[rng.random(X.shape) < missing] = np.nan
    np.testing.assert_array_equal(
        rj.shrink_covariance(X, weights=np.full(20, 0.3)), rj.shrink_covariance(X)
    )
    found = rj.shrink_covariance(X, weights=np.arange(20) >= 6)
    np.testing.assert_array_equal(found, rj.shrink_covariance(X[:, 6:]))
    if not missing:
        nearly = rj.shrink_covariance(X, weights=1 + 1e-6 * rng.random(20))
        np.testing.assert_allclose(nearly, rj.shrink_covariance(X), atol=1e-4)


def test_an_asset_with_a_short_history_is_like_the_others(rng):
    X = rng.standard_normal((100, 500, 15)) + rng.standard_normal((100, 500, 1))
    X[:, :470, 0] = np.nan
    found = rj.shrink_covariance(X)
    holdings = np.linalg.solve(found, np.ones(15))
    # Three standard errors of the means of 100.
    assert found[:, 0, 0].mean() == pytest.approx(2, abs=0.15)
    assert (holdings[:, 0] / holdings.sum(1)).mean() == pytest.approx(1 / 15, abs=0.055)


def test_the_rounding_of_single_precision_is_no_variance(rng):
    X = 100 + rng.standard_normal((200, 5))
    X = np.c_[X, X.sum(1)]
    expected = np.linalg.eigvalsh(rj.shrink_covariance(X))
    single = (
        rj.shrink_covariance(X.astype("f4")),
        rj.shrink_covariance(np.cov(X.T).astype("f4"), dof=199),
    )
    np.testing.assert_allclose(np.linalg.eigvalsh(single), [expected] * 2, rtol=0.01)


def test_missing_values_leave_variances_and_strong_correlations_unbiased(rng):
    X = rng.standard_normal((3000, 20)) + rng.standard_normal((3000, 1))
    found = rj.shrink_covariance(np.where(rng.random(X.shape) < 0.3, np.nan, X))
    assert found.diagonal().mean() == pytest.approx(X.var(0).mean(), rel=0.03)
    assert found.mean() == pytest.approx(np.cov(X.T).mean(), rel=0.05)


@given(st.integers(2, 9), st.integers(1, 9), st.integers(1, 9), st.booleans(), st.booleans())
def test_is_positive_definite_whatever_the_rank(n, p, rank, precision, center):
    rng = np.random.default_rng([n, p, rank])
    X = rng.standard_t(2, (n, rank)) @ rng.standard_normal((rank, p))
    found = rj.shrink_covariance(X, "precision" if precision else "frobenius", center)
    np.testing.assert_array_equal(found, found.T)
    assert np.linalg.eigvalsh(found)[0] > 0
    assert 0.01 < found.trace() / rj.covariance(X, center).trace() < 3


@pytest.mark.parametrize(
    ("X", "options", "message"),
    [
        (np.tri(3), {"loss": "stein"}, "loss must"),
        (np.eye(3), {}, "pass its dof"),
        (np.tri(3), {"weights": [1, -1, 1]}, "positive"),
        (np.tri(3), {"weights": [1, 0, 0]}, "too few rows have weight"),
        (np.ones((4, 3)), {"dof": 3}, "square"),
        (np.diag([1, -1]), {"dof": 3}, "negative"),
        (np.eye(5), {"dof": 2}, "Check dof"),
    ],
)
def test_bad_input_names_its_cause(X, options, message):
    with pytest.raises(ValueError, match=message):
        rj.shrink_covariance(X, **options)
