import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import rmtjax as rj
from tests.laws.reference import reference

each_beta = pytest.mark.parametrize("beta", [1, 2, 4])


def rows(name, beta):
    table = reference(name)
    return table[table["beta"] == beta]


@each_beta
@pytest.mark.parametrize("method", ["logcdf", "logsf", "logpdf"])
def test_logs_match_the_reference(beta, method):
    table = rows("tracy_widom", beta)
    result = getattr(rj.TracyWidom(beta), method)(table["s"])
    assert_allclose(result, table[method], rtol=1e-12, atol=1e-300 if method != "logpdf" else 1e-12)


@each_beta
def test_quantiles_and_moments_match_the_reference(beta):
    law, table = rj.TracyWidom(beta), rows("tracy_widom_quantiles", beta)
    assert_allclose(law.ppf(table["prob"]), table["s"], rtol=1e-13)
    moments = rows("tracy_widom_moments", beta)[0]
    assert_allclose([law.mean(), law.var()], [moments["mean"], moments["variance"]], rtol=1e-15)


@pytest.mark.usefixtures("x64")
def test_the_score_matches_the_reference():
    table = rows("tracy_widom", 1)
    score = jax.jit(jax.vmap(jax.grad(rj.TracyWidom().logpdf)))(jnp.array(table["s"]))
    assert_allclose(score, table["dlogpdf"], rtol=1e-11, atol=1e-12)


def test_the_far_right_tail():
    law = rj.TracyWidom()
    assert_allclose(law.sf([10, 20]), [1.708e-11, 1.876e-28], rtol=3e-4)
    # Half the integral of Ai from 200, whose series starts as follows.
    zeta = 2 / 3 * 200**1.5
    expected = (
        -zeta
        - np.log(4 * np.pi**0.5 * 200**0.75)
        + np.log1p(-41 / 72 / zeta + 9241 / 10368 / zeta**2)
    )
    assert_allclose(law.logsf(200), expected, rtol=1e-12)
    assert law.sf(200) == law.cdf(-200) == law.pdf(200) == 0


@each_beta
def test_the_logs_are_finite_monotone_and_smooth_far_past_the_table(beta):
    law, far = rj.TracyWidom(beta), np.geomspace(5, 1e90, 120)
    for tail in (law.logsf(far), law.logcdf(-far), law.logpdf(far), law.logpdf(-far)):
        assert np.isfinite(tail).all()
        assert (np.diff(tail) < 0).all()
    for edge in (-28, 112):
        jump = np.diff(law.logpdf(edge + 1e-3 * np.arange(-2.5, 3)), 4)
        assert abs(jump).max() < 1e-11 * abs(law.logpdf(edge))


X = np.linspace(-12, 20, 97)


@pytest.mark.parametrize("beta", [1, 2])
def test_a_sunken_spike_leaves_tracy_widom(beta):
    spiked, plain = rj.SpikedTracyWidom(np.inf, beta), rj.TracyWidom(beta)
    assert_allclose(spiked.logcdf(X), plain.logcdf(X), rtol=0, atol=1e-9)
    assert_allclose(spiked.logsf(X), plain.logsf(X), rtol=1e-9, atol=1e-10)


def test_the_critical_complex_law_is_the_square_of_the_real_one():
    spiked, real = rj.SpikedTracyWidom(0, beta=2), rj.TracyWidom(1)
    assert_allclose(spiked.logcdf(X), 2 * real.logcdf(X), rtol=0, atol=1e-9)
    assert_allclose(spiked.sf(X), real.sf(X) * (1 + real.cdf(X)), rtol=1e-9)


@pytest.mark.parametrize("w", [-4, -1.3, 0.7])
def test_the_complex_law_is_a_fredholm_determinant(w):
    """Baik, Ben Arous and Péché's: Airy's kernel plus a term of rank one."""
    nodes, weights = np.polynomial.legendre.leggauss(160)
    t, dt = 15 * (nodes + 1), 15 * weights
    for x in min(w, 0) ** 2 + np.array([-4, -1, 2.5]):
        y = x + t
        hankel = special.airy(y[:, None] + t)[0]
        s = np.exp(w**3 / 3 - w * y) - hankel @ (np.exp(w * t) * dt)
        airy = np.eye(len(t)) - (hankel * dt) @ hankel.T * dt
        exact = np.linalg.det(airy) * (1 - (s * dt) @ np.linalg.solve(airy, special.airy(y)[0]))
        assert rj.SpikedTracyWidom(w, beta=2).cdf(x) == pytest.approx(exact, abs=1e-9)


def test_an_emerged_spike_is_gaussian():
    z, w = np.linspace(-4, 4, 9), -3000
    assert_allclose(rj.SpikedTracyWidom(w).cdf(w**2 + z * (-4 * w) ** 0.5), special.ndtr(z), 1e-3)


def test_the_real_law_is_that_of_simulated_eigenvalues():
    size, theta = 10**5, np.array([1.07, 1, 0.97])
    spikes, w = 1 + theta, (2 * size**-0.5) ** (-2 / 3) * (1 - theta) / theta**0.5
    center, scale = rj.LargestWishartRoot(size, size).center_and_scale()
    draws = size * rj.simulate.wishart_eigenvalues(0, size, size, 10_000, spikes[:, None], top=1)
    for uniform in rj.SpikedTracyWidom(w[:, None]).cdf((draws[..., 0] - center) / scale):
        assert stats.kstest(uniform, "uniform").pvalue > 0.01
