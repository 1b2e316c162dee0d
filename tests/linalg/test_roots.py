import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.linalg
from jax.test_util import check_grads
from numpy.testing import assert_allclose

import rmtjax as rj
from tests.linalg.test_derivatives import direction, with_spectrum

pytestmark = pytest.mark.usefixtures("x64")
both_kinds = pytest.mark.parametrize("xp", [np, jnp], ids=["numpy", "jax"])


@both_kinds
def test_each_member_is_damped_by_its_own_largest_eigenvalue(rng, xp):
    stack = np.stack([with_spectrum(rng, [0, 1, top], complex) for top in (2, 500)])
    shifted = stack + np.multiply.outer([0.1 * 2, 0.01 * 500], np.eye(3))
    expected = [scipy.linalg.fractional_matrix_power(matrix, -1 / 4) for matrix in shifted]
    assert_allclose(rj.inverse_root(xp.asarray(stack), 4, [0.1, 0.01]), expected, atol=1e-13)


@both_kinds
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_singular_matrix_gets_the_root_of_its_pseudo_inverse(rng, xp, dtype):
    data = rng.standard_normal((5, 20))
    root = rj.inverse_root(xp.asarray(data.T @ data, dtype))
    expected = np.linalg.pinv(data) @ np.linalg.pinv(data).T
    assert_allclose(root @ root, expected, atol=20 * np.finfo(dtype).eps)
    assert not rj.inverse_root(xp.zeros((20, 20), dtype), damping=0.1).any()


def test_small_units_in_single_precision_are_not_taken_for_rounding(rng):
    data = rng.standard_normal((200, 10)) * np.logspace(0, -5, 10)
    covariance = np.cov(data.T).astype("float32")
    root = rj.inverse_root(covariance)
    assert_allclose(root @ covariance @ root, np.eye(10), atol=1e-4)


@pytest.mark.parametrize("values", [[1, 1, 3], [0, 0, 2], [1, 1 + 1e-9, 3]])
def test_the_derivative_passes_through_the_damping(rng, values):
    point = with_spectrum(rng, values, complex), 0.05
    check_grads(damped_root, point, order=1, eps=1e-6)


damped_root = jax.jit(lambda s, damping: rj.inverse_root(s, 4, damping))


def test_the_derivative_along_matrices_of_one_rank_is_the_pseudo_inverses(rng):
    factor, change = with_spectrum(rng, [1, 2, 3, 4])[:2], direction(rng, 4)[:2]
    found = jax.jvp(lambda x: rj.inverse_root(x.T @ x, 1), (factor,), (change,))
    expected = jax.jvp(lambda x: jnp.linalg.pinv(x) @ jnp.linalg.pinv(x).T, (factor,), (change,))
    assert_allclose(found, expected, atol=1e-13)


@both_kinds
def test_bad_input(xp):
    indefinite = xp.diag(xp.asarray([1.0, -1]))
    assert np.isnan(rj.inverse_root(xp.stack([indefinite, xp.eye(2)]))).mean((1, 2)).tolist() == [
        1,
        0,
    ]
    for arguments, cause in [
        ((indefinite,), "negative eigenvalue"),
        ((xp.asarray([[1.0, 9], [0, 1]]),), "not symmetric"),
        ((xp.eye(2), 0), "order must be"),
        ((xp.eye(2), 2, -1), "not negative"),
        ((xp.eye(2), 2, [1, 2]), "one number"),
    ]:
        with pytest.raises(ValueError, match=cause):
            rj.inverse_root(*arguments)
