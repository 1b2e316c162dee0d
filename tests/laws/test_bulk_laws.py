import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import linalg, stats

import rmtjax as rj
from tests.laws.reference import reference


def test_marchenko_pastur_matches_the_reference():
    table = reference("marchenko_pastur")
    law = rj.MarchenkoPastur(table["gamma"])
    low, high = law.support()
    # Within 1e-6 of an edge, the edge's own rounding counts.
    tolerance = np.where(
        np.minimum(abs(table["x"] - low), abs(table["x"] - high)) < 1e-4, 1e-9, 1e-11
    )
    for method in ("pdf", "cdf", "sf"):
        assert (
            abs(getattr(law, method)(table["x"]) - table[method]) <= tolerance * table[method]
        ).all()
    assert_allclose(law.ppf(0.5), table["median"], rtol=1e-14)


def test_the_atom_at_zero():
    assert_allclose(rj.MarchenkoPastur(4).cdf([-1e-9, 0, 0.5]), [0, 0.75, 0.75])
    assert rj.MarchenkoPastur(1).cdf(0) == 0
    assert_allclose(
        rj.MarchenkoPastur(4).ppf([0, 0.5, 0.75, 0.75 + 1e-15]), [0, 0, 0, 1], rtol=1e-8
    )


def test_the_semicircle_is_scipys():
    x = np.linspace(-3.9, 3.9, 9)
    assert_allclose(rj.Semicircle(4).cdf(x), stats.semicircular(0, 4).cdf(x), rtol=1e-13)


def distance(values, law):
    """From the empirical cdf, in eigenvalues. Rigidity keeps it near the log of their number."""
    values = np.sort(values)
    kept = values > 1e-9
    return abs(len(values) * law.cdf(values) - np.arange(0.5, len(values)))[kept].max()


@pytest.mark.parametrize("dof1", [100, 500])
def test_wachter_describes_a_large_pair(rng, dof1):
    a, b = (x.T @ x for x in (rng.standard_normal((dof, 200)) for dof in (dof1, 300)))
    roots, law = linalg.eigvalsh(a, a + b), rj.Wachter(200 / dof1, 200 / 300)
    assert distance(roots, law) < 3
    assert_allclose([roots.mean(), roots.var()], [law.mean(), law.var()], rtol=0.02)


@pytest.mark.parametrize("gamma", [0.01, 1, 4])
def test_a_white_population_gives_marchenko_pastur(gamma):
    general, white = rj.GeneralMarchenkoPastur(gamma, [2, 2, 2]), rj.MarchenkoPastur(gamma, 2)
    x = white.isf(np.array([1e-3, 0.5, 0.999]) / max(gamma, 1))
    assert_allclose(general.logpdf(x), white.logpdf(x), atol=1e-11)
    assert_allclose(general.logsf(x), white.logsf(x), rtol=1e-10)
    assert_allclose(general.edges(), [white.support()], rtol=1e-13)
    center, scale = rj.LargestWishartRoot(400, int(400 * gamma), beta=2).center_and_scale()
    assert_allclose(general.center_and_scale(400), [center / 200, scale / 200], rtol=1e-13)


def test_blocks_of_unlike_variance_leave_gaps(rng):
    law = rj.GeneralMarchenkoPastur(0.1, [1, 1, 6])
    data = rng.standard_normal((1500, 150)) * np.repeat([1, 1, 6], 50) ** 0.5
    values = np.linalg.eigvalsh(data.T @ data / 1500)
    assert_allclose(law.edges().ravel(), values[[0, 99, 100, 149]], rtol=0.05)
    assert distance(values, law) < 3
    (_, end), (start, _) = law.edges()
    assert_allclose(np.exp(law.logsf([end, (end + start) / 2, start])), 1 / 3)
    assert np.isinf(law.logpdf([end * (1 + 1e-9), start * (1 - 1e-9)])).all()
    assert np.isfinite(law.logpdf([end * (1 - 1e-9), start * (1 + 1e-9)])).all()
    assert_allclose(np.exp(law.logsf(law.isf([0.3333, 0.3334]))), [0.3333, 0.3334])


def test_el_karouis_centre_and_scale_for_a_toeplitz_population(rng):
    population = np.linalg.eigvalsh(linalg.toeplitz(0.3 ** np.arange(50)))
    data = rng.standard_normal((600, 100, 50, 2)).view(complex)[..., 0] * (population / 2) ** 0.5
    largest = np.linalg.eigvalsh(data.conj().mT @ data / 100)[:, -1]
    center, scale = rj.GeneralMarchenkoPastur(0.5, population).center_and_scale()
    assert stats.kstest((largest - center) / scale, rj.TracyWidom(2).cdf).pvalue > 0.01


@pytest.mark.usefixtures("x64")
def test_edges_centre_and_scale_are_differentiable_in_the_population():
    def measures(population):
        law = rj.GeneralMarchenkoPastur(0.1, population)
        return law.edges()[:2].sum() + law.center_and_scale(400)[1]

    t = np.array([1.0, 1.0, 6.0])
    differences = [(measures(t + h) - measures(t - h)) / 2e-6 for h in 1e-6 * np.eye(3)]
    assert_allclose(jax.jit(jax.grad(measures))(jnp.array(t)), differences, rtol=1e-7)


def test_a_sample_spike_is_gaussian_above_the_transition(rng):
    # The bidiagonal model of 4000 x 2000 data, cut where the top eigenvector has died out.
    k = np.arange(25)
    factor = np.zeros((1000, 25, 25))
    factor[:, k, k] = rng.chisquare(4000 - k, (1000, 25)) ** 0.5 * np.where(k, 1, 3**0.5)
    factor[:, k[1:], k[:-1]] = rng.chisquare(2000 - k[1:], (1000, 24)) ** 0.5
    largest = 2 * np.linalg.eigvalsh(factor @ factor.mT)[:, -1] / 4000
    assert stats.kstest(largest, rj.SampleSpike(6, 4000, 2000, variance=2).cdf).pvalue > 0.01
