import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import linalg, sparse, stats
from sklearn.datasets import load_linnerud

import rmtjax as rj


def assert_rejects_five_percent(pvalues):
    assert stats.binomtest(np.sum(pvalues < 0.05), len(pvalues), 0.05).pvalue > 0.002


def test_cca_of_the_fitness_club_data_is_the_published_one():
    exercises, body = load_linnerud(return_X_y=True, as_frame=True)
    result = rj.cca(body, exercises)
    assert_allclose(result.statistic, 1.72473874, rtol=1e-8)
    assert result.rank == 1
    assert "1 of 3" in result.summary()


@pytest.mark.parametrize("dtype", [float, complex])
@pytest.mark.parametrize(("p", "q"), [(2, 4), (4, 2)])
def test_the_weights_give_unit_variates_with_those_correlations(rng, p, q, dtype):
    data = rng.standard_normal((50, 6 if dtype is float else 12)).view(dtype) * [1, 2, 1e5, 4, 5, 6]
    X, Y = np.c_[data[:, :p], data[:, 0] + 1], data[:, p:]
    result = rj.cca(X, Y)
    angles = linalg.subspace_angles(*(side - side.mean(0) for side in (data[:, :p], Y)))
    assert_allclose(result.correlations, np.cos(angles)[::-1], rtol=1e-9)
    variates = np.c_[X @ result.x_weights, Y @ result.y_weights]
    cross = np.diag(result.correlations)
    assert_allclose(
        np.cov(variates.T), np.block([[np.eye(2), cross], [cross, np.eye(2)]]), atol=1e-10
    )


def test_a_large_chance_correlation_is_not_significant(rng):
    result = rj.cca(rng.standard_normal((500, 120)), rng.standard_normal((500, 120)))
    assert result.correlations[0] ** 2 == pytest.approx(0.72, abs=0.03)
    assert result.rank == 0


@pytest.mark.parametrize(("n", "p", "q"), [(8, 2, 2), (60, 5, 4), (21, 12, 8)])
def test_each_pair_is_tested_at_its_level(rng, n, p, q):
    X, Y = rng.standard_normal((1500, n, p)), rng.standard_normal((1500, n, q))
    assert_rejects_five_percent(rj.cca(X, Y).pvalue)
    Y[..., 0] = X[..., 0]
    result = rj.cca(X, Y)
    assert_rejects_five_percent(result.pvalues[:, 1])
    assert np.array_equal(result.rank > 1, result.pvalues[:, 1] < 0.05)


def test_one_column_gives_the_two_sided_f_test(rng):
    x, y = rng.standard_normal(10), 2 * rng.standard_normal(25)
    ratio = x.var(ddof=1) / y.var(ddof=1)
    result = rj.equal_covariance_test(x, y)
    assert_allclose([result.statistic, result.pvalue], [ratio, 2 * stats.f.cdf(ratio, 9, 24)])


def test_unequal_covariances_are_found_in_both_directions(rng):
    X, Y = rng.standard_normal((40, 3)), rng.standard_normal((90, 3)) * [1, 1, 4] + 100
    one, other = rj.equal_covariance_test(X, Y), rj.equal_covariance_test(Y, X)
    assert_allclose(one.ratios, linalg.eigvalsh(np.cov(X.T), np.cov(Y.T))[::-1])
    assert_allclose([one.statistic, one.log_pvalue], [1 / other.statistic, other.log_pvalue])
    assert one.pvalues[1] < 1e-9 < 0.05 < one.pvalues[0]
    redundant = rj.equal_covariance_test(*(np.c_[side, side.sum(1)] for side in (X, Y)))
    assert_allclose(redundant.log_pvalue, one.log_pvalue)
    assert "collinear: 1" in redundant.summary()
    assert rj.equal_covariance_test(X * [1, 1, 0], Y).pvalue < 1e-100


@pytest.mark.parametrize(("rows", "p"), [((5, 7), 2), ((40, 60), 5), ((13, 15), 12)])
def test_equal_covariances_are_rejected_at_the_level(rng, rows, p):
    samples = (rng.standard_normal((1500, n, p)) for n in rows)
    assert_rejects_five_percent(rj.equal_covariance_test(*samples).pvalue)


@pytest.mark.parametrize(
    ("n", "p", "dtype"),
    [(4, 3, float), (60, 5, float), (20, 20, float), (6, 80, float), (10, 4, complex)],
)
def test_sphericity_has_its_level_and_its_moments(rng, n, p, dtype):
    data = rng.standard_normal((6000, n, p * (2 if dtype is complex else 1))).view(dtype)
    result, chosen = (rj.sphericity_test(5 + 3 * data, method=m) for m in ("exact", "auto"))
    assert_rejects_five_percent(result.pvalue)
    assert_rejects_five_percent(chosen.pvalue)
    assert np.mean(chosen.pvalue == result.pvalue) == np.mean(~chosen.robust) > 0.93
    assert_allclose([result.z.mean(), result.z.std()], [0, 1], atol=4 / 6000**0.5)


def test_sphericity_of_two_columns_is_mauchlys_exact_test(rng):
    X = rng.standard_normal((4, 30, 2)) * np.array([[1, 1], [1, 1.5], [1, 3], [1, 1e3]])[:, None]
    S = np.array([np.cov(member.T) for member in X])
    u = 2 * (S**2).sum((1, 2)) / np.trace(S, axis1=1, axis2=2) ** 2 - 1
    result = rj.sphericity_test(X)
    assert_allclose(result.statistic, u)
    assert_allclose(result.log_pvalue, 14 * np.log1p(-u), rtol=0.01, atol=0.005)
    assert_allclose(rj.sphericity_test(rj.Spectrum.from_covariance(S, 29)).pvalue, result.pvalue)
    assert "John" in result[0].summary()


TAILS = {
    "Student": lambda rng, shape: rng.standard_t(5, shape),
    "Student rows": lambda rng, shape: (
        rng.standard_normal(shape) / rng.chisquare(5, (*shape[:-1], 1)) ** 0.5
    ),
    "exponential": lambda rng, shape: rng.exponential(size=shape),
    "complex": lambda rng, shape: rng.standard_t(5, shape) * np.exp(2j * np.pi * rng.random(shape)),
}


def assert_holds_its_size(result):
    rejected = np.sum(result.pvalue < 0.05)
    assert stats.binomtest(rejected, result.pvalue.size, 0.05, "greater").pvalue > 0.002
    assert rejected > 0.01 * result.pvalue.size


@pytest.mark.parametrize("tails", TAILS)
def test_both_tests_hold_their_size_under_heavy_and_skewed_tails(rng, tails):
    X, Y = TAILS[tails](rng, (2, 300, 100, 10))
    assert_holds_its_size(rj.sphericity_test(X))
    assert_holds_its_size(rj.sphericity_test(TAILS[tails](rng, (500, 30, 60))))
    assert_holds_its_size(rj.equal_covariance_test(X, 3 + Y[:, :60], permutations=40))


def test_heavy_tails_leave_power_and_the_result_says_what_was_used(rng):
    X, Y = rng.standard_t(5, (2, 700, 4))
    for result in (
        rj.sphericity_test(X + X[:, :1]),
        rj.sphericity_test(sparse.csr_array(X + X[:, :1])),
    ):
        assert result.robust
        assert result.pvalue < 1e-6
        assert "sign flips" in result.summary()
    result = rj.equal_covariance_test(X, Y[:200] * [1, 1, 1, 3], permutations=200)
    assert result.pvalues[1] == pytest.approx(1 / 201)
    assert result.pvalues[0] > 0.05
    assert "permutations" in result.summary()
    assert "exact law" in rj.equal_covariance_test(X, Y, method="exact").summary()


def test_permutations_agree_with_scipys(rng):
    X, Y = rng.exponential(size=(12, 2)) * [1, 2.5], rng.exponential(size=(20, 2))
    rows = np.r_[X, Y]

    def largest(first, second):
        return linalg.eigvalsh(*(rows[i].T @ rows[i] for i in (first, second)))[-1]

    places = np.arange(12), np.arange(12, 32)
    peer = stats.permutation_test(places, largest, n_resamples=2000, alternative="greater", rng=0)
    found = rj.equal_covariance_test(X, Y, False, method="robust").pvalues[0]
    assert found == pytest.approx(peer.pvalue, abs=3 * (peer.pvalue / 1000 + found**2 / 40) ** 0.5)


Z = np.random.default_rng(1).standard_normal((10, 12))


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: rj.cca(Z[:, :6], Z[:, 6:]), r"p \+ q = 12 exceeds the 9 degrees of freedom"),
        (lambda: rj.cca(Z[:, :2], Z[:9, 2:4]), "same rows"),
        (lambda: rj.cca(np.ones((10, 2)), Z[:, :2]), "X does not vary"),
        (lambda: rj.cca(Z[:, :2], Z[:, 2:4], alpha=5), "alpha"),
        (lambda: rj.cca(np.ones((2, 9, 2)), np.ones((3, 9, 2))), "stacks do not match"),
        (lambda: rj.equal_covariance_test(Z[:3, :4], Z[3:, :4]), "Too few rows"),
        (lambda: rj.equal_covariance_test(Z[:, :2], Z[:, :3]), "same columns"),
        (
            lambda: rj.equal_covariance_test(pd.DataFrame(Z)[[0, 1]], pd.DataFrame(Z)[[1, 0]]),
            "orders",
        ),
        (lambda: rj.sphericity_test(Z[:2]), "three rows"),
        (lambda: rj.sphericity_test(Z, method="best"), "method must"),
        (lambda: rj.sphericity_test(rj.spectrum(Z), method="robust"), "rows themselves"),
        (lambda: rj.sphericity_test(np.cov(Z)), "from_covariance"),
        (lambda: rj.sphericity_test(Z * 0), "constant"),
        (lambda: rj.sphericity_test(np.where(Z > 2, np.nan, Z)), "finite"),
    ],
)
def test_bad_input_is_refused_by_name(call, cause):
    with pytest.raises(ValueError, match=cause):
        call()
