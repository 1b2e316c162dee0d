"""What holds for every law of one variable. One table of cases drives it all."""

import pickle

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import rmtjax as rj
from tests.lowering import assert_lowers_for_accelerators

EXACT = rj.LargestWishartRoot(10, 10)
# Laws of one class share their compiled programs.
LAWS = [
    rj.TracyWidom(1),
    rj.MarchenkoPastur(0.3, 2.0),
    rj.MarchenkoPastur(1.0),
    rj.MarchenkoPastur(1e-6),
    rj.Semicircle(3.0),
    rj.Wachter(0.5, 0.2),
    rj.Wachter(1.0, 1.0),
    rj.SampleSpike(4.0, 400, 100),
    rj.WignerSurmise(2),
    rj.SpacingRatio(4),
    rj.RootOverTrace(30.5, 8),
    rj.GeneralMarchenkoPastur(0.5, [1.0, 1.5, 2.0]),
    rj.SpikedTracyWidom(-1.5),
    EXACT,
    rj.LargestJacobiRoot(50, 80, 300, method="tracy-widom"),
]
every_law = pytest.mark.parametrize("law", LAWS, ids=repr)
# The exact laws meet the transformations in the tests of `manova`.
one_of_each = pytest.mark.parametrize(
    "law", {type(law): law for law in LAWS[::-1] if law is not EXACT}.values(), ids=repr
)
LEVELS = np.array([1e-4, 0.05, 0.5, 0.9, 0.999])


@every_law
def test_quantiles_invert_the_tail(law):
    assert_allclose(np.exp(law.logsf(law.isf(LEVELS))), LEVELS, rtol=1e-9)
    assert_array_equal(law.isf([1, 0]), law.support())


@every_law
def test_the_density_integrates_to_the_tail(law):
    high, low = law.isf([0.02, 0.97])
    angle, weights = np.polynomial.legendre.leggauss(120)
    x = low + (high - low) * np.sin(np.pi / 4 * (angle + 1)) ** 2
    dx = (high - low) * np.pi / 4 * np.sin(np.pi / 2 * (angle + 1)) * weights
    assert_allclose(np.exp(law.logpdf(x)) @ dx, 0.95, rtol=1e-9)


@pytest.mark.parametrize("law", LAWS[:10] + LAWS[11:13], ids=repr)
def test_moments_are_those_of_the_quantiles(law):
    z = np.linspace(-7, 7, 113)
    x, weights = law.isf(stats.norm.sf(z)), stats.norm.pdf(z) * (z[1] - z[0])
    mean = weights @ x
    assert_allclose(law.mean(), mean, rtol=1e-8, atol=1e-10)
    assert_allclose(law.var(), weights @ (x - mean) ** 2, rtol=1e-7)


@every_law
def test_ends_and_nan(law):
    assert_array_equal(law.logsf([-np.inf, np.inf, np.nan]), [0, -np.inf, np.nan])
    assert_array_equal(law.logpdf([-np.inf, np.inf, np.nan]), [-np.inf, -np.inf, np.nan])
    assert np.isnan(law.isf([-0.1, 1.1, np.nan])).all()


@every_law
def test_no_float_gives_nan(law):
    x = np.array([-1.7e308, -1e300, -1e-300, 0, 3e-308, 1e-300, 1e-150, 1e150, 1e300, 1.7e308])
    logsf = law.logsf(x)
    assert (logsf[1:] <= logsf[:-1] * (1 - 1e-12)).all()
    assert (law.logpdf(x) < np.inf).all()


@one_of_each
def test_float32_under_jit_vmap_and_grad(law):
    def tail_and_slope(law, x):
        return jax.vmap(jax.value_and_grad(law.logsf))(x)

    x = jnp.array([*law.isf([0.9, 0.5, 0.01]), -1e30], "f4")
    value, slope = jax.jit(tail_and_slope)(law, x)
    exact = np.array(x, float)
    assert value.dtype == slope.dtype == np.float32
    assert_allclose(value, law.logsf(exact), rtol=1e-4)
    assert_allclose(slope, -np.exp(law.logpdf(exact) - law.logsf(exact)), rtol=2e-4)
    assert_lowers_for_accelerators(type(law).logsf, law, x)


@pytest.mark.usefixtures("x64")
@pytest.mark.parametrize("law", [LAWS[1], LAWS[7], LAWS[12]], ids=repr)
def test_quantiles_are_differentiable_in_the_parameters_and_the_level(law):
    gradients = jax.jit(jax.grad(lambda law, q: law.isf(q), (0, 1)))(law, 0.1)
    slope = sum(
        np.sum(g * v) for g, v in zip(*map(jax.tree.leaves, (gradients, (law, 0.1))), strict=True)
    )
    up, down = (jax.tree.map(lambda v, s=s: v * s, law).isf(0.1 * s) for s in (1 + 1e-6, 1 - 1e-6))
    assert_lowers_for_accelerators(lambda law: law.isf(0.1), law)
    assert_allclose(slope, (up - down) / 2e-6, rtol=1e-7)


def test_the_methods_agree_with_each_other():
    law, x = LAWS[1], np.array([0.5, 2.0, 4.7])
    assert_allclose(law.cdf(x) + law.sf(x), 1)
    assert_allclose(np.exp([law.logcdf(x), law.logpdf(x)]), [law.cdf(x), law.pdf(x)])
    assert_allclose(law.ppf(law.cdf(x)), x)
    assert pickle.loads(pickle.dumps(law)).cdf(2.0) == law.cdf(2.0)


@given(st.floats(1e-8, 1e8), st.floats(1e-100, 1e100), st.floats(1e-6, 1 - 1e-6))
def test_a_quantile_is_found_at_any_shape_and_scale(gamma, variance, q):
    law = rj.MarchenkoPastur(gamma, variance)
    assert law.sf(law.isf(q)) == pytest.approx(min(q, 1 / gamma), rel=1e-6)


def test_draws_follow_the_law_and_the_key_decides_their_type():
    law = rj.MarchenkoPastur([0.3, 4.0])
    draws = law.sample(0, 4000)
    assert (type(draws), draws.shape, draws.dtype) == (np.ndarray, (4000, 2), np.float64)
    assert stats.kstest(draws[:, 0], rj.MarchenkoPastur(0.3).cdf).pvalue > 0.01
    assert stats.binomtest(np.sum(draws[:, 1] == 0), 4000, 0.75).pvalue > 0.01
    assert jax.jit(rj.TracyWidom().sample)(jax.random.key(0)).dtype == np.float32


def test_shapes_broadcast_and_a_bad_member_is_nan():
    result = rj.MarchenkoPastur([0.5, -1.0, 2.0]).cdf(np.ones((300, 1)))
    expected = [rj.MarchenkoPastur(0.5).cdf(1), np.nan, rj.MarchenkoPastur(2).cdf(1)]
    assert_allclose(result, np.tile(expected, (300, 1)))
    assert rj.TracyWidom().cdf(np.zeros((0, 3))).shape == (0, 3)
    assert np.isnan(jax.jit(lambda gamma: rj.MarchenkoPastur(gamma).cdf(1))(-1.0))


def test_a_new_shape_from_the_host_is_not_traced(monkeypatch):
    law = rj.TracyWidom()
    expected = law.cdf(0.0)
    monkeypatch.setattr(rj.TracyWidom, "_cdf", None)
    assert_array_equal(law.cdf(np.zeros((7, 11))), expected)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: rj.TracyWidom(3), "beta must be one of 1, 2, 4"),
        (lambda: rj.SpikedTracyWidom(np.nan), "w must be at least"),
        (lambda: rj.MarchenkoPastur(0), "gamma must be positive"),
        (lambda: rj.MarchenkoPastur(1, np.nan), "variance must be positive"),
        (lambda: rj.MarchenkoPastur([1, 2], [1, 2, 3]), "do not broadcast"),
        (lambda: rj.MarchenkoPastur([1, 2]).cdf([1, 2, 3]), "does not fit"),
        (lambda: rj.MarchenkoPastur(1j), "real"),
        (lambda: rj.Semicircle().cdf(1j), "real"),
        (lambda: rj.Semicircle().cdf("a"), "text"),
        (lambda: rj.Semicircle().ppf(95), "probability"),
        (lambda: rj.Semicircle().sample(0, -1), "shape"),
        (lambda: rj.Semicircle().sample(0.5), "key"),
        (lambda: rj.Wachter(0.5, 2), "singular"),
        (lambda: rj.SampleSpike(1.4, 400, 100), "must exceed"),
        (lambda: rj.SampleSpike(4, 0, 100), "dof, p and variance"),
        (lambda: rj.RootOverTrace(10, 1), "above 1"),
        (lambda: rj.GeneralMarchenkoPastur(1, 2), "vector"),
        (lambda: rj.GeneralMarchenkoPastur(1, [1, 0]), "positive"),
        (lambda: rj.LargestWishartRoot(10.5, 3), "whole number"),
        (lambda: rj.LargestWishartRoot(10, 3, method="fast"), "method"),
        (lambda: rj.LargestJacobiRoot(5, 10, 4), "below p"),
        (lambda: rj.LargestJacobiRoot(5, 10, 5, method="tracy-widom"), "above p"),
    ],
)
def test_bad_input_is_refused_by_name(call, cause):
    with pytest.raises(ValueError, match=cause):
        call()
