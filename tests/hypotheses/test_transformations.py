import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import rmtjax as rj
from tests.lowering import assert_lowers_for_accelerators

GROUPS = np.arange(24) % 3
FACTORS = {"a": GROUPS, "b": np.arange(24) % 2}
# An orthogonal design, whose tied singular values defeat the derivative of an SVD.
DESIGN = np.tile(np.r_[np.eye(3), -np.eye(3)], (4, 1))
# The exact law takes seconds to compile, so only the first two go on to the p-value.
MEASURES = {
    "manova": lambda Y: rj.manova(Y, GROUPS + 0 * Y[:, 0].astype(int)).log_pvalue,  # traced
    "sphericity": lambda Y: rj.sphericity_test(Y).log_pvalue,
    "factorial": lambda Y: rj.manova(Y, FACTORS)["a:b"].wilks,
    "regression": lambda Y: rj.regression_test(Y, DESIGN, [1, -1, 0]).statistic,
    "cca": lambda Y: rj.cca(DESIGN, Y).y_weights[0, 0],
    "covariance": lambda Y: rj.equal_covariance_test(Y, DESIGN).ratios[0],
}


@pytest.mark.parametrize("name", MEASURES)
def test_float32_under_jit_vmap_and_grad_matches_the_host(rng, name):
    measure, (Y, direction) = MEASURES[name], rng.standard_normal((2, 24, 3))
    transformed, stack = jax.vmap(jax.value_and_grad(measure)), jnp.array([Y, Y * np.nan], "f4")
    value, gradient = jax.jit(transformed)(stack)
    slope = (measure(Y + 1e-6 * direction) - measure(Y - 1e-6 * direction)) / 2e-6
    assert value.dtype == np.float32
    assert_allclose(value, [measure(Y), np.nan], rtol=1e-4)
    assert_allclose(np.sum(gradient[0] * direction), slope, rtol=1e-3)
    assert_lowers_for_accelerators(measure, stack[0])


def test_calibration_under_jit_is_the_hosts(rng):
    def both(X, Y):
        return rj.sphericity_test(X), rj.equal_covariance_test(X, Y, permutations=100)

    samples = rng.standard_normal((2, 2, 280, 3))
    samples[:, 1] **= 3
    for found, expected in zip(jax.jit(both)(*jnp.asarray(samples)), both(*samples), strict=True):
        assert list(found.robust) == [False, True]
        assert_allclose(found.pvalue, expected.pvalue, rtol=1e-3)
