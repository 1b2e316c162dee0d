import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.linalg
from jax.test_util import check_grads
from numpy.testing import assert_allclose

import rmtjax as rj

pytestmark = pytest.mark.usefixtures("x64")
both_kinds = pytest.mark.parametrize("xp", [np, jnp], ids=["numpy", "jax"])


def gaussian(rng, *shape, dtype=float):
    entries = rng.standard_normal((*shape, 2)).view(complex)[..., 0]
    return (entries if np.dtype(dtype).kind == "c" else entries.real).astype(dtype)


def with_values(rng, shape, values):
    left, right = (np.linalg.qr(gaussian(rng, size, len(values)))[0] for size in shape)
    return jnp.asarray(left * np.array(values) @ right.T)


@both_kinds
@pytest.mark.parametrize("shape", [(0, 3, 2), (2, 0, 3), (2, 3, 0), (1, 1), (2, 3, 5, 4), (4, 9)])
def test_shapes_and_values_are_numpys(rng, xp, shape):
    stack = gaussian(rng, *shape)
    found, expected = rj.svd(xp.asarray(stack)), np.linalg.svd(stack, full_matrices=False)
    assert [part.shape for part in found] == [part.shape for part in expected]
    assert all(isinstance(part, xp.ndarray) for part in found)
    assert_allclose(rj.svdvals(xp.asarray(stack)), expected.S, rtol=1e-13)
    assert_allclose(found.U * found.S[..., None, :] @ found.Vh, stack, atol=1e-14)


@both_kinds
def test_small_singular_values_are_not_lost_as_in_a_gram_matrix(rng, xp):
    values = np.geomspace(1, 1e-12, 7)
    assert_allclose(rj.svdvals(xp.asarray(with_values(rng, (20, 7), values))), values, atol=1e-15)


@both_kinds
def test_a_bad_member_is_nan_and_alone_it_raises(rng, xp):
    stack = gaussian(rng, 40, 5, 4)
    stack[1, 2, 3], stack[7, 0, 0] = np.inf, np.nan
    bad = np.isin(range(40), [1, 7])
    for part in *rj.svd(xp.asarray(stack)), rj.svdvals(xp.asarray(stack)):
        assert (np.isnan(part).reshape(40, -1).mean(1) == bad).all()
    with pytest.raises(ValueError, match=r"A\[2, 3\] is inf"):
        rj.svd(xp.asarray(stack[1]))
    with pytest.raises(ValueError, match="must be a matrix"):
        rj.svdvals(xp.ones(3))


@pytest.mark.parametrize(("shape", "dtype"), [((4, 2), complex), ((2, 3), float)])
def test_two_orders_in_both_modes_match_finite_differences(rng, shape, dtype):
    @jax.jit
    def outputs(a):
        u, s, vh = rj.svd(a)
        return rj.svdvals(a), s, u[:, :, None] * vh

    check_grads(outputs, (jnp.asarray(gaussian(rng, *shape, dtype=dtype)),), order=2, eps=1e-5)


@jax.jit
def polar_factor(a):
    u, _, vh = rj.svd(a)
    return u @ vh


def test_the_polar_factor_has_its_exact_derivative_at_ties(rng):
    point, change = with_values(rng, (5, 3), [2, 2, 2]), gaussian(rng, 5, 3)
    ahead, behind = (scipy.linalg.polar(point + step * change)[0] for step in (1e-6, -1e-6))
    found = jax.jvp(polar_factor, (point,), (change,))[1]
    assert_allclose(found, (ahead - behind) / 2e-6, atol=1e-8)


def test_a_nuclear_norm_has_a_subgradient_and_finite_curvature_at_zero(rng):
    gradient = jax.grad(lambda a: rj.svdvals(a).sum())
    both = jax.jit(lambda a: jax.jvp(gradient, (a,), (jnp.ones_like(a),)))
    for values in [0, 0, 0], [3, 0, 0], [1, 1, 0]:
        point = with_values(rng, (5, 3), values)
        slope, curvature = both(point)
        assert_allclose((slope * point).sum(), sum(values), atol=1e-14)
        assert np.linalg.norm(slope, 2) <= 1 + 1e-14
        assert np.isfinite(curvature).all()
