import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import rmtjax as rj
from rmtjax.linalg import lanczos
from rmtjax.linalg.families import families
from tests.lowering import assert_lowers_for_accelerators

P, K = 500, 7

pytestmark = pytest.mark.usefixtures("x64")


def assert_top(matrix, values, vectors):
    size = float(abs(matrix).max()) or 1.0
    allowed, scaled = 200 * np.finfo(matrix.dtype).eps, matrix.astype(complex) / size
    truth = np.linalg.eigvalsh(scaled.real if np.isrealobj(matrix) else scaled)
    values, vectors, norm = np.asarray(values, float) / size, np.asarray(vectors), abs(truth).max()
    assert abs(values - truth[::-1][: len(values)]).max() <= allowed * norm
    assert np.linalg.norm(scaled @ vectors - vectors * values, axis=0).max() <= allowed * norm
    assert abs(vectors.conj().T @ vectors - np.eye(len(values))).max() <= allowed


def with_top(rng, top):
    basis = np.linalg.qr(rng.standard_normal((P, P)))[0]
    return basis * np.r_[top, rng.random(P - len(top))] @ basis.T


@pytest.mark.parametrize(("xp", "dtype"), [(np, "float64"), (np, "float32"), (jnp, "float32")])
def test_hard_matrices(xp, dtype):
    assert lanczos.pays(P, K)
    for matrix in families(P, dtype).values():
        assert_top(matrix, *rj.top_eigh(xp.asarray(matrix), K))


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", [float, complex])
def test_an_odd_size_in_either_order_of_memory(rng, dtype, order):
    data = rng.standard_normal((P + 7, 80)).view(dtype)
    matrix = np.asarray(data @ data.conj().T, order=order)
    assert_top(matrix, *rj.top_eigh(matrix, 5))


@pytest.mark.parametrize("gap", [0, 1e-14, 1e-12, 1e-9])
def test_no_copy_of_a_repeated_eigenvalue_is_missed(rng, gap):
    matrix = with_top(rng, [*(100 + 100 * gap * np.arange(6)), 90, 80, 70])
    assert_top(matrix, *rj.top_eigh(matrix, K))


@pytest.mark.parametrize("xp", [np, jnp])
def test_complex_stacks_with_a_bad_and_a_lopsided_member(rng, xp):
    data = rng.standard_normal((P, 2 * P)).view(complex)
    matrix, skew = data @ data.conj().T, 1e-3 * (data - data.conj().T)
    values, vectors = rj.top_eigh(xp.stack([matrix, matrix * np.nan, matrix + skew]), 2)
    assert np.isnan(values[1]).all()
    for member in 0, 2:
        assert_top(matrix, values[member], vectors[member])


@pytest.mark.parametrize("xp", [np, jnp])
def test_small_matrices_descend_with_positive_largest_entries(xp):
    values, vectors = rj.top_eigh(xp.asarray([[5.0, -2, 0], [-2, 2, 0], [0, 0, 3]]), 2)
    assert_allclose(values, [6, 3])
    assert_allclose(vectors.T, [np.array([2, -1, 0]) / 5**0.5, [0, 0, 1]], atol=1e-15)
    with pytest.raises(ValueError, match="from 1 to p = 3"):
        rj.top_eigh(xp.eye(3), 4)


def test_derivatives_match_finite_differences(rng):
    matrix, change = with_top(rng, np.arange(2.0, 2 + K)), with_top(rng, [])
    found = jax.jit(lambda s: jax.jvp(lambda s: rj.top_eigh(s, K), (s,), (change,))[1])(matrix)
    after, before = (rj.top_eigh(matrix + step * change, K) for step in (1e-5, -1e-5))
    for ours, high, low in zip(found, after, before, strict=True):
        assert_allclose(ours, (high - low) / 2e-5, atol=1e-8)


def test_it_lowers_for_gpu_and_tpu():
    total = jax.grad(lambda s: rj.top_eigh(s, K)[1].sum())
    assert_lowers_for_accelerators(total, jnp.ones((2, P, P), "float32"))
