import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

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
