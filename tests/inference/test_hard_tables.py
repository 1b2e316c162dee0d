"""Tables with strong factors, wild entries, gaps and near copies, and real ones."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import datasets

import rmtjax as rj
from benchmarks.noises import EVERY_KIND, draw

REAL = {
    name: getattr(datasets, f"load_{name}")().data
    for name in ("breast_cancer", "diabetes", "digits", "wine")
}


def factors(rng, n, p, amplitudes):
    scores = rng.standard_normal((n, len(amplitudes))) * amplitudes
    return scores @ rng.standard_normal((len(amplitudes), p)) + rng.standard_normal((n, p))


def with_gaps(rng, X, share):
    return np.where(rng.random(X.shape) < share, np.nan, X)


def one_huge_entry(rng):
    X = factors(rng, 200, 40, [1, 1, 1])
    X[17, 3] = 1e20
    return X


def centred_rows_rounded(rng):
    X = 10 * factors(rng, 1000, 32, [1, 1])
    return (X - X.mean(1, keepdims=True)).round()


def mostly_zero_rows(rng):
    X = 20 + factors(rng, 125, 32, [1, 1])
    X[:90] = 0
    return X


# Each with its rank and its noise variance.
TABLES = {
    "a strong factor in unequal noise": (
        lambda rng: factors(rng, 200, 40, [1000]) * np.geomspace(1, 3, 40),
        [1],
        np.mean(np.geomspace(1, 9, 40)),
    ),
    "a strong factor with gaps": (
        lambda rng: with_gaps(rng, factors(rng, 200, 40, [1e4, 1, 1]), 0.01),
        [3],
        1,
    ),
    "few columns with gaps": (
        lambda rng: with_gaps(rng, factors(rng, 5000, 10, [1, 1, 1]), 0.2),
        [3],
        1,
    ),
    "one huge entry": (one_huge_entry, [3], 1),
    "centred rows, rounded": (centred_rows_rounded, [2], 100),
    "mostly zero rows": (mostly_zero_rows, [2, 3], 1),
}


@pytest.mark.parametrize("name", TABLES)
def test_the_rank_and_the_noise_are_the_true_ones(rng, name):
    make, ranks, variance = TABLES[name]
    fits = [rj.fit_spikes(make(rng)) for _ in range(9)]
    assert sum(fit.rank in ranks for fit in fits) >= 8
    assert np.median([fit.noise_variance for fit in fits]) == pytest.approx(variance, rel=0.07)


@pytest.mark.parametrize(("p", "rank", "most"), [(8, 5, 4), (3, 2, 1)])
def test_a_rank_past_ledermanns_bound_gets_the_most_that_can_be_told(rng, p, rank, most):
    for _ in range(5):
        fit = rj.fit_spikes(factors(rng, 500, p, [5] * rank))
        assert fit.rank == most
        assert "the most that can be told" in " ".join(fit.summary().sentences)


def test_eighty_components_in_unequal_noise_converge(rng):
    fit = rj.fit_spikes(factors(rng, 1500, 300, [0.5] * 80) * np.geomspace(1, 3, 300))
    assert (fit.rank, fit.status) == (80, rj.Status.OK)


def test_one_person_twice_is_named_and_is_no_component(rng):
    X = rng.binomial(2, rng.uniform(0.1, 0.5, 2000), (100, 2000)).astype(float)
    X[70] = X[4]
    fit = rj.fit_spikes(with_gaps(rng, X, 0.02))
    assert fit.rank == 0
    assert "1 row set aside as near copies: 70, of 4." in fit.summary().sentences


def test_a_component_that_few_rows_make_is_marked_with_them(rng):
    X = factors(rng, 200, 60, [1])
    X[[5, 50, 90]] += 1.5 * rng.standard_normal(60)
    notes = [cells[-1] for cells in rj.fit_spikes(X, rank=2, noise="white").summary().rows]
    assert notes == ["", "mostly rows 5, 50, 90"]


@pytest.mark.parametrize(("n", "p"), [(2000, 60), (400, 100), (150, 150), (80, 400)])
@pytest.mark.parametrize("exponent", [1, 2])
def test_a_power_law_has_no_bulk(rng, n, p, exponent):
    turn = np.linalg.qr(rng.standard_normal((p, p)))[0]
    X = rng.standard_normal((n, p)) * np.arange(1, p + 1) ** (-exponent / 2) @ turn
    for data in X, rj.spectrum(X):
        assert rj.fit_spikes(data, method="inversion").noise.no_bulk
    assert "has no bulk" in rj.fit_spikes(X, max_rank=2).summary()
    spiked = draw("unequal columns", rng, 5, n, p, np.geomspace(8, 2, 6))
    assert not rj.fit_spikes(spiked, method="inversion").noise.no_bulk.any()


@pytest.mark.parametrize("name", REAL)
def test_a_real_tables_rank_holds_still(rng, name):
    X, n = REAL[name], len(REAL[name])
    rank = rj.estimate_rank(X)
    subsets = np.sort([rng.permutation(n)[: n * 9 // 10] for _ in range(6)])
    assert np.ptp(rj.estimate_rank(X[subsets])) <= max(1, 0.15 * rank)
    assert abs(rj.estimate_rank(X[1:]) - rank) <= 1
    assert not rj.estimate_rank([rng.permuted(X, axis=0) for _ in range(3)]).any()


def assert_alpha_only_cuts(X):
    loose = rj.fit_spikes(X, alpha=0.5, method="inversion")
    for alpha in 0.05, 1e-4, 1e-9:
        fit = rj.fit_spikes(X, alpha=alpha, method="inversion")
        np.testing.assert_allclose(fit.pvalues, loose.pvalues[loose.pvalues < alpha], rtol=1e-7)


@pytest.mark.parametrize("name", REAL)
def test_a_real_tables_pvalues_do_not_depend_on_alpha(name):
    assert_alpha_only_cuts(REAL[name])


@given(st.sampled_from(list(EVERY_KIND)), st.integers(0, 1000))
def test_pvalues_do_not_depend_on_alpha_in_any_noise(kind, seed):
    assert_alpha_only_cuts(draw(kind, np.random.default_rng(seed), 1, 80, 24, (4, 2, 1.3))[0])


@given(st.integers(0, 1000))
def test_the_columns_units_do_not_matter_once_they_are_unequal(seed):
    rng = np.random.default_rng(seed)
    X = draw("mixed units", rng, 1, 300, 20, (6, 3))[0]
    fit, other = (rj.fit_spikes(X * units, rank=2) for units in (1, 10 ** rng.uniform(-2, 2, 20)))
    ratios = (f.spikes / f.noise_variance for f in (fit, other))
    np.testing.assert_allclose(*ratios, rtol=0.01)


def test_new_rows_with_gaps_are_placed_no_worse_than_by_the_mean(rng):
    X = REAL["wine"][rng.permutation(178)]
    fit, new = rj.fit_spikes(X[:120], rank=5), X[120:]
    gappy, right = with_gaps(rng, new, 0.3), fit.transform(new)
    ours, by_mean = (
        np.mean(((fit.transform(rows) - right) / right.std(0)) ** 2)
        for rows in (gappy, np.where(np.isnan(gappy), fit.mean, gappy))
    )
    assert ours < by_mean


@pytest.mark.parametrize("spread", [1, 5])
@pytest.mark.parametrize(("n", "p", "offset"), [(200, 30, 100), (30, 100, 5)])
def test_without_centring_a_common_mean_is_one_component_more(rng, n, p, offset, spread):
    X = [factors(rng, n, p, [1, 1]) * np.geomspace(1, spread, p) + offset for _ in range(10)]
    assert np.count_nonzero(rj.estimate_rank(X, center=False) != 3) <= 1


def test_strong_components_in_most_dimensions_of_white_noise_are_all_found(rng):
    ranks = rj.estimate_rank([factors(rng, 200, 30, [2] * 20) for _ in range(20)])
    assert np.count_nonzero(ranks != 20) <= 1


def test_the_noise_variance_is_the_columns_mean_among_few_rows(rng):
    scale = np.geomspace(1, 5, 5000)
    fit = rj.fit_spikes(rng.standard_normal((5, 5000)) * scale)
    assert fit.noise_variance == pytest.approx(np.mean(scale**2), rel=0.05)
