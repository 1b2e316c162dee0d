import tracemalloc

import jax
import numpy as np
import pytest
from scipy import linalg, sparse

import rmtjax as rj
from benchmarks.noises import (
    COUNTED,
    EVERY_KIND,
    KINDS,
    UNTUNED,
    autoregressive,
    draw,
    gaussian,
    missing,
    signal,
)
from rmtjax._core import blocks, pieces
from rmtjax.inference import tables
from rmtjax.inference.noise import smooth
from rmtjax.inference.noise.report import Use


def test_pure_noise_of_any_kind_has_no_components(rng):
    found = {}
    for kind in KINDS | UNTUNED:
        markers = kind in ("repeated markers", "linked markers")
        shapes = [(100, 10), (30, 16)] if markers else [(150, 50), (40, 160)]
        found[kind] = sum(
            np.count_nonzero(rj.estimate_rank(draw(kind, rng, 20, n, p))) for n, p in shapes
        )
    assert max(found.values()) <= 4, found  # passed once in 150 runs by a kind with a rate of 3%
    assert sum(found.values()) <= 21, found  # 1% is 14, and 2% would be 28


def test_spikes_are_counted_in_noise_of_any_kind(rng):
    wrong = {
        kind: np.count_nonzero(rj.estimate_rank(draw(kind, rng, 12, 200, 60, (3, 2.25, 1.75))) != 3)
        for kind in COUNTED
    }
    assert max(wrong.values()) <= 4, wrong  # passed once in 230 runs by a kind with a rate of 10%
    assert sum(wrong.values()) <= 19, wrong  # 4% is 12, and 8% would be 25


@pytest.mark.parametrize(
    "make",
    [
        lambda rng, Z: Z(400, 100) * np.exp(0.5 * Z(1, 100)),
        lambda rng, Z: Z(400, 100) * np.exp(0.5 * Z(400, 1)),
        lambda rng, Z: Z(300, 80) * np.where(np.arange(80) < 20, 3, 1),
        lambda rng, Z: rng.poisson(np.geomspace(0.2, 20, 100), (400, 100)),
        lambda rng, Z: autoregressive(Z(400, 100), 0.8),
        lambda rng, Z: np.repeat(rng.binomial(2, 0.3, (100, 200)), 10, axis=1),
    ],
)
def test_noise_that_misleads_the_plain_test(rng, make):
    X = make(rng, lambda *shape: rng.standard_normal(shape))
    assert rj.estimate_rank(X, noise="white") > 0
    assert rj.estimate_rank(X) == 0


def test_few_columns_with_unequal_noise_have_one_factor(rng):
    X = rng.standard_normal((20, 3000, 1)) + rng.standard_normal((20, 3000, 6)) * [1, 1, 1, 1, 2, 2]
    assert np.count_nonzero(rj.estimate_rank(X / X.std(1, keepdims=True)) != 1) <= 1


def test_nearly_empty_columns_do_not_inflate_the_spikes(rng):
    X = gaussian(rng, signal(rng, 400, 40, [3])) * np.exp(0.5 * rng.standard_normal(40))
    rare = np.zeros((400, 6))
    rare[:3] = rng.integers(1, 9, (3, 6))
    plain, fit = rj.fit_spikes(X), rj.fit_spikes(np.c_[X, rare])
    assert fit.spikes[0] < 10 * plain.spikes[0]


def test_constant_empty_and_copied_columns_are_set_aside_and_named(rng):
    X = gaussian(rng, signal(rng, 200, 20, [4]))
    messy = np.c_[X, np.full((200, 20), 0.1), 32 - 1.8 * X[:, 3], X[:, 0] * np.nan]
    messy = np.r_[messy, messy[:5], messy[:1] * np.nan]
    fit, clean = rj.fit_spikes(messy), rj.fit_spikes(X)
    assert list(fit.noise.column_use[19:]) == [0, *[Use.CONSTANT] * 20, Use.COPY, Use.EMPTY]
    assert list(fit.noise.row_use[199:]) == [0, *[Use.COPY] * 5, Use.EMPTY]
    np.testing.assert_allclose(fit.spikes, clean.spikes, rtol=1e-6)
    assert fit.components[0, 40] == pytest.approx(-1.8 * fit.components[0, 3])
    np.testing.assert_array_equal(fit.scores[200:205], fit.scores[:5])
    assert "1 column set aside as empty: 41." in fit.summary().sentences


def test_rows_that_agree_by_chance_are_kept(rng):
    for X in rng.integers(1, 6, (500, 4)), np.eye(5)[rng.integers(5, size=200)]:
        assert not rj.fit_spikes(X).noise.row_use.any()


def test_linear_dependence_lowers_p_or_dof(rng):
    X = rng.standard_normal((200, 12))
    shares, wide = rng.dirichlet(np.arange(20, 32), 200).round(6), rng.standard_normal((30, 100))
    wide[:15] -= wide[:15].mean(0)
    wide[15:] -= wide[15:].mean(0)
    for data, dof, p in (X - X.mean(1, keepdims=True), 199, 11), (shares, 199, 11), (wide, 28, 100):
        fit = rj.fit_spikes(data)
        assert (fit.rank, fit.spectrum.dof, fit.spectrum.p) == (0, dof, p)
        assert "1 dimension lost" in fit.summary()
    X[:, -1] = X[:, :-1].sum(1)
    assert rj.fit_spikes(X).noise.lost_dimensions == 1


@pytest.mark.parametrize(("n", "p"), [(200, 30), (60, 52), (60, 100)])
def test_means_removed_from_runs_of_rows_lower_dof(rng, n, p):
    runs = rng.standard_normal((20, n // 5, 5, p))
    X = (runs - runs.mean(2, keepdims=True)).reshape(20, n, p).round(6)
    fits = rj.fit_spikes(X, method="inversion")
    assert np.count_nonzero(fits.rank) <= 2
    assert np.count_nonzero(fits.noise.whitened) <= 3
    assert (fits.noise.lost_dimensions == n // 5 - 1).all()
    assert np.median(fits.spectrum.dof) == n - n // 5
    assert np.median(fits.noise_variance) == pytest.approx(1, abs=0.03)


def test_a_bare_spectrum_has_its_dof_estimated(rng):
    X = gaussian(rng, signal(rng, 2000, 100, [3, 2]))
    fit = rj.fit_spikes(rj.Spectrum(rj.spectrum(X).eigenvalues))
    assert fit.rank == 2
    assert fit.spectrum.dof == pytest.approx(2000, rel=4 * 2 / 100)
    white = rj.spectrum(rng.standard_normal((300, 100, 30))).eigenvalues
    assert np.mean(rj.estimate_rank(rj.Spectrum(white)) > 0) < 0.03


@pytest.mark.parametrize("uneven", [False, True])
@pytest.mark.parametrize(("dense", "bias"), [(True, 0.03), (False, 0.05)])
def test_missing_values_hardly_bias_the_spikes(rng, uneven, dense, bias):
    X = rng.standard_normal((60, 200, 40))
    X[..., 0] *= 3
    if dense:  # then the other columns make up for each gap
        X = X @ np.linalg.qr(rng.standard_normal((40, 40)))[0]
    gappy = np.stack([missing(rng, table, uneven) for table in X])
    fit, whole = rj.fit_spikes(gappy, rank=1), rj.fit_spikes(X, rank=1)
    np.testing.assert_array_equal(fit.noise.missing, np.isnan(gappy).sum((1, 2)))
    assert np.median(fit.spikes / whole.spikes) == pytest.approx(1, abs=bias)
    assert np.median(fit.noise_variance) == pytest.approx(1, abs=0.02)


def test_half_of_the_entries_missing_add_no_component(rng):
    X = draw("white", rng, 30, 300, 40, (6, 3.5))
    ranks = rj.estimate_rank(np.where(rng.random(X.shape) < 0.55, np.nan, X))
    assert np.count_nonzero(ranks != 2) <= 2


def test_known_noise_is_used_as_given(rng):
    white, variances = gaussian(rng, signal(rng, 200, 20, [3])), np.exp(rng.standard_normal(20))
    expected = rj.fit_spikes(white, noise=1.0)
    assert expected.noise_variance == pytest.approx(1)
    for covariance in np.diag(variances), 2 * linalg.toeplitz(0.7 ** np.arange(20)):
        X, level = white @ linalg.sqrtm(covariance), np.diag(covariance).mean()
        for noise in [covariance, variances] if covariance[0, 1] == 0 else [covariance]:
            fit = rj.fit_spikes(X, noise=noise)
            np.testing.assert_allclose(fit.spikes, level * expected.spikes)
            np.testing.assert_allclose(fit.mean, X.mean(0))
            fitted = expected.scores @ expected.components @ linalg.sqrtm(covariance)
            np.testing.assert_allclose(fit.scores @ fit.components, fitted, atol=1e-9)
            assert np.ptp(fit.transform(X) / fit.scores) < 1e-6


def test_weights_and_dof_give_their_covariance(rng):
    X, weights = gaussian(rng, signal(rng, 300, 30, [4])), 0.99 ** np.arange(300)
    fit = rj.fit_spikes(X, weights=weights)
    expected = np.linalg.eigvalsh(np.cov(X.T, aweights=weights))[::-1]
    np.testing.assert_allclose(fit.spectrum.eigenvalues, expected)
    assert fit.spectrum.dof == pytest.approx(weights.sum() ** 2 / np.sum(weights**2), rel=0.25)
    ranks = rj.estimate_rank(rng.standard_normal((100, 300, 30)), weights=weights)
    assert np.count_nonzero(ranks) <= 3
    fit = rj.fit_spikes(X, dof=280)
    assert fit.spectrum.dof == 280
    assert fit.spectrum.eigenvalues.sum() == pytest.approx(X.var(0).sum() * 300 / 280)


@pytest.fixture
def small_blocks(monkeypatch):
    for module in blocks, tables:
        monkeypatch.setattr(module, "BLOCK_ENTRIES", 2**13)


@pytest.mark.parametrize("shape", [(3000, 100), (100, 3000)])
@pytest.mark.parametrize("form", ["sparse", "memory map"])
def test_data_read_in_blocks_give_the_dense_answer_in_less_memory(
    rng, shape, form, tmp_path, request, monkeypatch
):
    rate = np.geomspace(0.02, 2, shape[1]) * np.exp(signal(rng, *shape, [4]))
    X = rng.poisson(rate).astype(float)
    X[5, 5] = np.nan
    monkeypatch.setattr(smooth, "ROWS_FOR_QUANTILES", 200)
    expected = rj.fit_spikes(X)
    np.save(tmp_path / "X.npy", X)
    data = sparse.csr_array(X) if form == "sparse" else np.load(tmp_path / "X.npy", mmap_mode="r")
    request.getfixturevalue("small_blocks")
    tracemalloc.start()
    fit = rj.fit_spikes(data)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes
    assert fit.rank == expected.rank == 1
    for found, wanted in zip(*map(jax.tree.leaves, (fit, expected)), strict=True):
        np.testing.assert_allclose(found, wanted, atol=1e-8, strict=True)


@pytest.mark.parametrize(("white", "size"), [(4, 7), (200, 30)])  # then the others are postponed
def test_a_stack_in_pieces_gives_each_members_own_answer(rng, white, size, monkeypatch):
    kinds = [
        kind for kind in EVERY_KIND if not kind.endswith(("repeated markers", "linked markers"))
    ]
    X = [draw(kind, rng, 1, 60, 30, (5, 3)) for kind in kinds[::2]]
    X = rng.permutation(np.concatenate([*X, draw("white", rng, white, 60, 30, (4,))]))
    monkeypatch.setattr(pieces, "STACK_ENTRIES", size * 60 * 30)
    X = X[: len(X) // 2 * 2].reshape(2, -1, 60, 30)
    fits = rj.fit_spikes(X, method="inversion")
    for index in np.ndindex(X.shape[:2]):
        alone = rj.fit_spikes(X[index], method="inversion")
        assert (fits.rank[index], fits.noise.whitened[index]) == (alone.rank, alone.noise.whitened)
        np.testing.assert_allclose(fits.spikes[index][: alone.rank], alone.spikes)
        np.testing.assert_allclose(fits.scores[index][:, : alone.rank], alone.scores, atol=1e-7)
        assert not fits.components[index][alone.rank :].any()


def test_one_run_of_like_items_is_a_component_and_not_linkage(rng):
    X = rng.standard_normal((500, 10))
    X[:, :5] += 3 * rng.standard_normal((500, 1))
    fit = rj.fit_spikes(X > 0)
    assert fit.rank == 1
    assert not fit.noise.column_use.any()


def test_tiny_tables_are_seldom_given_an_autoregression(rng):
    X = (rng.standard_normal((300, 13, 3)) + 2 * rng.standard_normal((300, 13, 1))) * [1, 10, 100]
    assert np.count_nonzero(rj.fit_spikes(X, method="inversion").noise.row_correlation) <= 6


def test_outliers_among_few_rows_are_not_components(rng):
    ranks = rj.estimate_rank(draw("five gross outliers", rng, 40, 12, 40))
    assert np.count_nonzero(ranks) <= 4


@pytest.mark.parametrize(("kind", "p"), [("linked markers", 2), ("a chain of linked markers", 20)])
def test_twenty_linked_markers_in_twenty_rows_have_no_components(rng, kind, p):
    assert np.count_nonzero(rj.estimate_rank(draw(kind, rng, 300, 20, p))) <= 15  # 3% is 9
