import pickle

import jax
import numpy as np
import optax
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, stats

import rmtjax as rj


def spiked(rng, *shape, spikes=(9, 4), dtype=float):
    """The true components are the first axes, turned so that they are dense."""
    X = rng.standard_normal(shape)
    if dtype is complex:
        X = (X + 1j * rng.standard_normal(shape)) / 2**0.5
    X[..., : len(spikes)] *= np.sqrt(spikes)
    turn = stats.ortho_group.rvs(shape[-1], random_state=rng)
    return X @ turn, turn[: len(spikes)]


def within_binomial_error(hits, chance):
    return abs(np.mean(hits) - chance) < 3.5 * (chance * (1 - chance) / np.size(hits)) ** 0.5


@pytest.mark.parametrize(("n", "p"), [(100, 25), (10, 5), (12, 40)])
@pytest.mark.parametrize("noise", ["auto", "white", 1.0])
def test_white_noise_has_a_component_alpha_of_the_time(rng, n, p, noise):
    found = rj.estimate_rank(rng.standard_normal((1000, n, p)), alpha=0.05, noise=noise) > 0
    assert 0.02 < found.mean() < 1.5 * 0.05


def test_a_louder_column_is_a_spike(rng):
    X = rng.standard_normal((400, 100))
    X[:, 0] *= 2
    fit = rj.fit_spikes(X)
    (low,), (high,) = fit.confidence_interval()
    assert (fit.rank, fit.status) == (1, rj.Status.OK)
    assert low < 4 < high
    assert fit.spikes[0] < fit.spectrum.eigenvalues[0]
    np.testing.assert_allclose(fit.spectrum.eigenvalues, np.linalg.eigvalsh(np.cov(X.T))[::-1])


@pytest.mark.parametrize(("n", "p"), [(27, 104), (100, 100), (2, 50), (50, 1)])
def test_wide_and_square_noise_has_rank_zero_and_unit_variance(rng, n, p):
    fit = rj.fit_spikes(rng.standard_normal((n, p)))
    assert fit.spectrum.eigenvalues.shape == (min(n - 1, p),)
    assert (fit.spectrum.eigenvalues > 0).all()
    assert (fit.rank, fit.components.shape, fit.scores.shape) == (0, (0, p), (n, 0))
    assert fit.noise_variance == pytest.approx(1, abs=4 * (2 / (n - 1) / p) ** 0.5)
    assert fit.confidence_interval()[0].shape == (0,)


@pytest.mark.parametrize(
    ("n", "p", "spikes", "dtype"),
    [(100, 50, (14, 4), float), (40, 120, (8,), float), (60, 20, (12, 4), complex)],
)
def test_intervals_cover_and_the_noise_is_unbiased(rng, n, p, spikes, dtype):
    X, truth = spiked(rng, 400, n, p, spikes=spikes, dtype=dtype)
    fit = rj.fit_spikes(X, rank=len(spikes), noise="white")
    low, high = fit.confidence_interval()
    assert within_binomial_error((low < spikes) & (spikes < high), 0.95)
    assert fit.noise_variance.mean() == pytest.approx(1, abs=0.01)
    cosines = abs((fit.components * truth).sum(-1)) ** 2
    np.testing.assert_allclose(fit.overlaps.mean(0), cosines.mean(0), atol=0.03)


@pytest.mark.parametrize("spikes", [(3.4, 3.4, 3.4), (1.8,)])
def test_intervals_cover_ties_and_spikes_at_the_threshold(rng, spikes):
    fit = rj.fit_spikes(rj.spectrum(spiked(rng, 400, 100, 50, spikes=spikes)[0]), rank=len(spikes))
    low, high = fit.confidence_interval()
    assert ((low < spikes) & (spikes < high)).mean(0).min() > 0.89
    assert (low >= fit.noise_variance[:, None]).all()
    assert (fit.status == rj.Status.OK).all()


def test_the_fit_and_its_intervals_follow_the_public_likelihood(rng):
    spectrum = rj.spectrum(spiked(rng, 300, 150)[0])  # enough eigenvalues to be summarised
    fit = rj.fit_spikes(spectrum, rank=2)

    def best(loss, start):
        return optimize.minimize(loss, start, method="Nelder-Mead", tol=1e-5)

    free = best(lambda x: -rj.spiked_log_likelihood(spectrum, x[:2], x[2]), [8, 3, 1])
    np.testing.assert_allclose([*fit.spikes, fit.noise_variance], free.x, rtol=1e-3)
    for end in np.array(fit.confidence_interval(0.9))[:, 1]:
        held = best(lambda x, e=end: -rj.spiked_log_likelihood(spectrum, [x[0], e], x[1]), [8, 1])
        assert 2 * (held.fun - free.fun) == pytest.approx(stats.chi2.ppf(0.9, 1), abs=0.02)


def test_many_components_are_all_found(rng):
    spikes = np.geomspace(100, 5, 30)
    fit = rj.fit_spikes(spiked(rng, 600, 200, spikes=spikes)[0])
    assert (fit.rank, fit.status, fit.noise.whitened) == (30, rj.Status.OK, False)
    np.testing.assert_allclose(fit.spikes, spikes, rtol=4 * (2 / 600) ** 0.5)


def test_inversion_agrees_with_the_likelihood_for_separated_spikes(rng):
    X = spiked(rng, 500, 100, spikes=(20, 5))[0]
    closed, fitted = rj.fit_spikes(X, method="inversion"), rj.fit_spikes(X)
    np.testing.assert_allclose(closed.spikes, fitted.spikes, rtol=0.01)
    assert closed.noise_variance == pytest.approx(fitted.noise_variance, rel=1e-3)


@pytest.mark.parametrize("optimizer", [optax.adam(0.05), optax.lbfgs()])
def test_any_optax_optimiser_reaches_the_same_answer(rng, optimizer):
    X = spiked(rng, 100, 20)[0]
    fit = rj.fit_spikes(X, rank=2, optimizer=optimizer)
    assert fit.status == rj.Status.OK
    np.testing.assert_allclose(fit.spikes, rj.fit_spikes(X, rank=2).spikes, rtol=1e-3)


@given(st.integers(0, 1000), st.sampled_from([1e-8, 1.0, 1e8]), st.booleans(), st.booleans())
def test_units_sign_and_order_do_not_matter(seed, unit, wide, unequal):
    rng = np.random.default_rng(seed)
    n, p = (30, 80) if wide else (80, 30)
    X = spiked(rng, n, p, spikes=(30, 15))[0] * np.exp(unequal * rng.standard_normal(p))
    rows, columns = rng.permutation(n), rng.permutation(p)
    fit, other = rj.fit_spikes(X), rj.fit_spikes(-unit * (X[rows][:, columns] + 3))
    if not any(f.noise.row_correlation or f.noise.column_correlation.any() for f in (fit, other)):
        np.testing.assert_allclose(other.pvalues, fit.pvalues, rtol=1e-6)
        np.testing.assert_allclose(other.spikes, unit**2 * fit.spikes, rtol=1e-6)
        np.testing.assert_allclose(other.components, fit.components[:, columns], atol=1e-7)
    assert (fit.components.max(1) == abs(fit.components).max(1)).all()


@pytest.mark.parametrize("dtype", [float, complex])
@pytest.mark.parametrize(("n", "p", "center"), [(60, 20, True), (20, 60, True), (20, 60, False)])
def test_components_and_scores_are_the_singular_vectors(rng, n, p, center, dtype):
    X = spiked(rng, n, p, spikes=(60, 30), dtype=dtype)[0] + 5 * center
    fit = rj.fit_spikes(X, rank=2, center=center, noise="white")
    left, values, right = np.linalg.svd(X - center * X.mean(0), full_matrices=False)
    np.testing.assert_allclose(fit.mean, center * X.mean(0), atol=1e-12)
    np.testing.assert_allclose(
        fit.scores @ fit.components, left[:, :2] * values[:2] @ right[:2], atol=1e-9
    )
    np.testing.assert_allclose(fit.components @ fit.components.conj().T, np.eye(2), atol=1e-12)


def test_a_stack_is_padded_and_its_bad_members_fail_alone(rng):
    X = spiked(rng, 2, 3, 80, 20, spikes=(20, 8))[0]
    X[0, 0, 5, 5], X[0, 1], X[1, 0] = np.inf, X[0, 1].cumsum(0), rng.standard_normal((80, 20))
    X[1, 1] *= np.exp(rng.standard_normal(20))
    fit = rj.fit_spikes(X, alpha=1e-4)
    assert fit.rank.tolist() == [[-1, -1, 2], [0, 2, 2]]
    assert fit.status[0].tolist() == [rj.Status.BAD_INPUT, rj.Status.RANDOM_WALK, rj.Status.OK]
    assert np.isnan(fit.spikes[0, :2]).all()
    assert fit.components.shape == (2, 3, 19, 20)
    for index in (0, 2), (1, 0), (1, 1):
        alone, member = (
            rj.fit_spikes(X[index], alpha=1e-4),
            jax.tree.map(lambda a, i=index: a[i], fit),
        )
        k, variance = alone.rank, alone.noise_variance
        for name, padding in (
            ("spikes", variance),
            ("pvalues", 1),
            ("overlaps", 0),
            ("components", 0),
        ):
            np.testing.assert_allclose(getattr(member, name)[:k], getattr(alone, name), rtol=1e-7)
            np.testing.assert_allclose(getattr(member, name)[k:], padding)
        low = fit.confidence_interval()[0][index]
        np.testing.assert_allclose(low, [*alone.confidence_interval()[0], *[variance] * (19 - k)])
    assert "2 failed" in fit.summary()


def test_a_stack_in_many_pieces_keeps_its_order_and_may_be_empty(rng):
    X = rng.standard_normal((700, 100, 40))
    X[::7, :, 0] *= 5
    fit = rj.fit_spikes(X, max_rank=3, alpha=1e-6, noise="white")
    np.testing.assert_array_equal(fit.rank, np.arange(700) % 7 == 0)
    assert rj.fit_spikes(X[:0], max_rank=3).components.shape == (0, 3, 40)


def test_max_rank_caps_and_says_so(rng):
    fit = rj.fit_spikes(spiked(rng, 200, 30)[0], max_rank=1)
    assert (fit.rank, fit.status) == (1, rj.Status.CAPPED)
    assert "max_rank" in fit.summary()


@pytest.mark.parametrize("rank", [1, 3])
@pytest.mark.parametrize("gaps", [0, 0.01, 0.1])
def test_data_without_noise_have_their_exact_rank(rng, rank, gaps):
    X = rng.standard_normal((100, rank)) @ rng.standard_normal((rank, 30))
    fit = rj.fit_spikes(np.where(rng.random(X.shape) < gaps, np.nan, X))
    assert fit.rank == rank
    assert fit.noise_variance < (1e-6 if gaps else 1e-12)
    assert gaps or f"exact rank {rank}" in fit.summary()


def test_a_spectrum_gives_the_datas_answer_but_no_components(rng):
    X = spiked(rng, 40, 90, spikes=(30, 12), dtype=complex)[0]
    fit, expected = rj.fit_spikes(rj.spectrum(X)), rj.fit_spikes(X, noise="white")
    np.testing.assert_allclose(fit.spikes, expected.spikes)
    np.testing.assert_allclose(fit.pvalues, expected.pvalues, rtol=1e-7)
    with pytest.raises(ValueError, match="no components"):
        fit.transform(X)


def test_a_fit_survives_pickling(rng):
    fit = rj.fit_spikes(spiked(rng, 100, 20)[0])
    assert pickle.loads(pickle.dumps(fit)).summary() == pickle.loads(pickle.dumps(fit.summary()))


ONES, NORMAL = np.ones((9, 4)), np.random.default_rng(0).standard_normal((9, 4))


@pytest.mark.parametrize(
    ("data", "options", "words"),
    [
        (NORMAL[:1], {}, "two rows"),
        (NORMAL[:0], {}, "0 row"),
        (NORMAL[0], {}, "rows of samples"),
        (NORMAL, {"rank": 4}, "rank=4 is too large"),
        (NORMAL * [1, 1, 0, 0], {"rank": 2}, "rank=2 is too large"),
        (NORMAL, {"rank": 1.5}, "whole number"),
        (NORMAL, {"rank": 2, "max_rank": 1}, "exceeds max_rank"),
        (NORMAL, {"alpha": 5}, "alpha"),
        (NORMAL, {"method": "moments"}, "method"),
        (NORMAL, {"optimizer": "adam"}, "optax"),
        (NORMAL, {"noise": "pink"}, "noise must be"),
        (NORMAL, {"noise": -1}, "positive"),
        (NORMAL, {"noise": [1, 2]}, "4 variances"),
        (NORMAL, {"noise": np.ones((4, 4))}, "positive definite"),
        (NORMAL, {"weights": [1, 2]}, "one for each row"),
        (NORMAL, {"weights": -ONES[:, 0]}, "positive"),
        (NORMAL, {"weights": 0 * ONES[:, 0]}, "nothing to fit"),
        (NORMAL, {"dof": 0}, "dof must be positive"),
        (np.where(np.eye(9, 4, -3), np.inf, NORMAL), {}, r"data\[3, 0\] is inf"),
        (NORMAL * 1e200, {}, "overflow"),
        (ONES, {}, "constant or empty"),
        (ONES * np.nan, {}, "constant or empty"),
        (rj.Spectrum([0, 0], dof=5), {}, "not all zero"),
    ],
)
def test_bad_input_is_named(data, options, words):
    with pytest.raises(ValueError, match=words):
        rj.fit_spikes(data, **options)
