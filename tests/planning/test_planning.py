import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

import rmtjax as rj
from benchmarks.planning import cca_error, manova_error
from tests.lowering import assert_lowers_for_accelerators


def test_the_talks_example():
    assert rj.power(3, 10, 10) == pytest.approx(0.463, abs=0.005)


@pytest.mark.parametrize(("dof", "p"), [(5, 14), (200, 12)])
def test_power_is_the_rejection_rate_on_both_sides_of_the_transition(rng, dof, p):
    spikes = 1 + np.sqrt(p / dof) * np.array([0.6, 1, 2.5])
    W = stats.wishart(dof, np.eye(p)).rvs(40_000, rng) if dof > p else None
    if W is None:
        X = rng.standard_normal((40_000, dof, p))
        W = X.mT @ X
    critical = rj.LargestWishartRoot(dof, p).isf(0.05)
    for spike, found in zip(spikes, rj.power(spikes, dof, p), strict=True):
        scale = np.sqrt(np.r_[spike, np.ones(p - 1)])
        rate = (rj.eigvalsh(scale[:, None] * W * scale)[:, -1] > critical).mean()
        assert found == pytest.approx(rate, abs=0.01)


def test_one_variable_gives_the_chi_square_test_and_arguments_broadcast():
    dof, alpha = np.array([1, 20, 5000]), np.array([[0.05], [1e-6]])
    expected = stats.chi2.sf(stats.chi2.isf(alpha, dof) / 1.05, dof)
    np.testing.assert_allclose(rj.power(1.05, dof, 1, alpha), expected, atol=1e-4)


def test_no_effect_gives_the_level_and_a_bad_one_nan():
    np.testing.assert_allclose(rj.power([1, -1, np.nan], 10, 10, 1e-3), [1e-3, np.nan, np.nan])


def test_one_response_gives_the_noncentral_f_test():
    expected = stats.ncf.sf(stats.f.isf(0.05, 3, 20), 3, 20, 9)
    assert rj.manova_power(9, 1, 3, 20) == pytest.approx(expected, abs=0.005)


def test_roys_power_is_the_rejection_rate():
    assert abs(manova_error(20, 5, 2, 17, draws=40_000)) < 0.01
    assert abs(cca_error(0.9, 2, 3, 8, draws=40_000)) < 0.01
    assert abs(cca_error(0.99, 1, 1, 2, draws=40_000)) < 0.01


@pytest.mark.parametrize(
    "curve",
    [
        lambda x: rj.power(5 * x, 10, 10),
        lambda x: rj.manova_power(30 * x, 5, 2, 17),
        lambda x: rj.cca_power(x, 2, 3, 8),
    ],
)
def test_power_is_differentiable_in_the_effect(curve):
    slopes = jax.jit(jax.vmap(jax.grad(curve)))(jnp.array([0.7]))
    np.testing.assert_allclose(slopes, (curve(0.7001) - curve(0.6999)) / 0.0002, rtol=1e-3)
    assert_lowers_for_accelerators(curve, jnp.float32(0.7))


@pytest.mark.parametrize(("spike", "target"), [(3, 0.8), (1.01, 0.99), (500, 0.5)])
def test_sample_size_is_the_least_that_has_the_power(spike, target):
    dof = rj.sample_size(spike, 10, target)
    assert rj.power(spike, dof, 10) >= target
    assert dof == 1 or rj.power(spike, dof - 1, 10) < target


def test_sample_sizes_mark_the_members_that_have_none():
    sizes = rj.sample_size([3, 1, -1], 10)
    np.testing.assert_array_equal(sizes, [rj.sample_size(3, 10), np.inf, np.nan])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: rj.sample_size(1, 10), "No sample size can"),
        (lambda: rj.sample_size(3, 10, power=1), "No sample size up to"),
        (lambda: rj.sample_size(3, 10, power=80), "between 0 and 1"),
        (lambda: rj.power(-1, 10, 10), "spike must be"),
        (lambda: rj.power(3, 10.5, 10), "whole number"),
        (lambda: rj.power(3, 10, 10, alpha=5), "alpha must"),
        (lambda: rj.manova_power(3, 10**12, 10**12, 10**13), "too large"),
        (lambda: jax.jit(rj.power)(3.0, 10, 10), "static"),
        (lambda: rj.manova_power(5, 9, 2, 8), "always 1"),
        (lambda: rj.cca_power(0.5, 6, 6, 9), "exceeds dof"),
        (lambda: rj.cca_power(1, 2, 3, 8), "below 1"),
    ],
)
def test_impossible_plans_name_their_cause(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_the_limit_law_takes_over_smoothly_and_has_no_largest_size():
    size = np.array([[10**7 - 1], [10**7]])
    simulated, limit = rj.power(2 + np.array([-1, 0, 0.004, 0.008, 0.016, 1]), size, size)
    assert np.ptp(limit[2:5]) > 0.5
    np.testing.assert_allclose(limit, simulated, atol=0.004)
    assert np.isnan(rj.power([-1, 3], 10**14, 10**14)).tolist() == [True, False]
    slope = jax.grad(lambda spike: rj.power(spike, 10**7, 10**7))(2.016)
    difference = np.diff(rj.power([2.0159, 2.0161], 10**7, 10**7))[0] / 2e-4
    assert float(slope) == pytest.approx(difference, rel=1e-3)
