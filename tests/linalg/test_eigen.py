import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.linalg
from numpy.testing import assert_allclose, assert_array_equal

import rmtjax as rj
from rmtjax.linalg import portable
from tests.lowering import assert_lowers_for_accelerators

both_kinds = pytest.mark.parametrize("xp", [np, jnp], ids=["numpy", "jax"])


def covariances(rng, *batch, p, dtype=float):
    data = rng.standard_normal((*batch, 3 * p, 2 * p))
    data = data.view(complex) if dtype is complex else data[..., :p]
    return data.conj().mT @ data / (3 * p)


@pytest.mark.parametrize(("given", "returned"), [("f4", "f4"), ("i1", "f8"), (">f8", "f8")])
def test_numpy_input_gives_numpy_results(given, returned):
    values = rj.eigvalsh(np.array([[2, 1], [1, 2]], given))
    assert (type(values), values.dtype) == (np.ndarray, returned)
    assert_allclose(values, [1, 3], rtol=1e-6)


def test_views_are_solved_and_left_alone(rng):
    stack = covariances(rng, 6, 5, p=4)
    stack.flags.writeable = False
    for view in stack[::2, ::-1], stack.T.swapaxes(0, 2).swapaxes(1, 3), stack[..., 1:, 1:]:
        assert_allclose(rj.eigvalsh(view), np.linalg.eigvalsh(view), atol=1e-14)


@both_kinds
@pytest.mark.parametrize(("batch", "p"), [((0,), 3), ((2, 0), 3), ((3,), 0), ((33,), 1), ((), 3)])
def test_edge_shapes(rng, xp, batch, p):
    stack = covariances(rng, *batch, p=p)
    values, vectors = rj.eigh(xp.asarray(stack))
    assert (values.shape, vectors.shape) == (stack.shape[:-1], stack.shape)
    assert_allclose(values, np.linalg.eigvalsh(stack), atol=1e-5)


@both_kinds
def test_millions_of_small_matrices(xp):
    scales = xp.linspace(1, 2, 2_200_000, dtype="float32")[:, None]
    values = rj.eigvalsh(scales[..., None] * xp.asarray(np.ones((4, 4)) + np.eye(4), "float32"))
    assert abs(values / scales - xp.asarray([1, 1, 1, 5], "float32")).max() < 1e-5


@both_kinds
@pytest.mark.parametrize("p", [3, 20, 70])
def test_a_bad_member_is_nan_and_the_others_are_untouched(rng, xp, p):
    clean = covariances(rng, 37, p=p).astype("float32")
    stack, bad = clean.copy(), [1, 8, 9, 20, 36]
    stack[1, 1, 1], stack[8, 0, 2], stack[9, 2, 0] = np.nan, np.inf, np.nan
    stack[20, 0, 1] += 0.015 * clean[20].max()
    stack[36] = -np.inf
    values, vectors = rj.eigh(xp.asarray(stack))
    for found in map(np.asarray, (values, rj.eigvalsh(xp.asarray(stack)))):
        assert np.isnan(found[bad]).all()
        expected = np.linalg.eigvalsh(np.delete(clean, bad, 0))
        assert_allclose(np.delete(found, bad, 0), expected, atol=2e-5)
    assert_array_equal(np.isnan(vectors).mean((1, 2)), np.isin(range(37), bad))


@both_kinds
@pytest.mark.parametrize(
    ("matrix", "cause"),
    [
        ([[1, 9], [0, 1]], r"not symmetric: S\[0, 1\] is 9"),
        ([[1j, 0], [0, 1]], "not Hermitian"),
        ([[1, 0], [0, np.nan]], r"S\[1, 1\] is nan"),
        ([[1, 2, 3], [4, 5, 6]], "square"),
        ([1, 2], "square"),
    ],
)
def test_one_bad_matrix_raises(xp, matrix, cause):
    with pytest.raises(ValueError, match=cause):
        rj.eigvalsh(xp.asarray(matrix))


def test_a_bad_matrix_under_a_trace_is_nan():
    assert np.isnan(jax.jit(rj.eigvalsh)(jnp.array([[1.0, 9], [0, 1]]))).all()


@both_kinds
def test_slight_asymmetry_is_averaged(xp):
    stack = xp.asarray([[[0, 1.004], [0.996, 0]]] * 9)
    assert_allclose(rj.eigvalsh(stack), [[-1, 1]] * 9, rtol=1e-6)


@both_kinds
@pytest.mark.usefixtures("x64")
def test_extreme_scales(rng, xp):
    values = rj.eigvalsh(xp.diag(xp.asarray([1, 2, 3e38], "float32")))
    assert_allclose(values, [1, 2, 3e38], atol=3e38 * 1e-6)
    scales, matrix = np.array([[1e-150], [1], [1e150], [1e-300], [1e300]]), covariances(rng, p=5)
    values = rj.eigvalsh(xp.asarray(scales[..., None] * matrix))
    assert_allclose(values, scales * np.linalg.eigvalsh(matrix), rtol=1e-13)


def test_jit_and_vmap_give_the_same_answer(rng):
    stack = jnp.asarray(covariances(rng, 3, 5, p=6))
    mapped = jax.jit(jax.vmap(jax.vmap(rj.eigvalsh), in_axes=3, out_axes=1))
    assert_allclose(mapped(jnp.moveaxis(stack, 1, 3)), np.linalg.eigvalsh(stack), atol=1e-5)


@both_kinds
@pytest.mark.usefixtures("x64")
@pytest.mark.parametrize("dtype", [float, complex])
def test_the_generalised_problem_agrees_with_scipy(rng, xp, dtype):
    a, b = covariances(rng, 11, p=6, dtype=dtype), covariances(rng, 2, 1, p=6, dtype=dtype)
    expected = [[scipy.linalg.eigvalsh(x, y[0]) for x in a] for y in b]
    assert_allclose(rj.eigvalsh(xp.asarray(a), b), expected, rtol=1e-12)
    values, vectors = map(np.asarray, rj.eigh(xp.asarray(a), b))
    assert_allclose(a @ vectors, b @ vectors * values[..., None, :], atol=1e-12)
    assert abs(vectors.conj().mT @ b @ vectors - np.eye(6)).max() < 1e-13


@both_kinds
def test_the_generalised_problem_needs_a_positive_definite_b(xp):
    a, b = xp.eye(2), xp.asarray([[1.0, 2], [2, 1]])
    with pytest.raises(ValueError, match="B is not positive definite"):
        rj.eigvalsh(a, b)
    with pytest.raises(ValueError, match="must match"):
        rj.eigvalsh(a, xp.eye(3))
    lopsided = xp.asarray([[2.0, 1], [0, 2]])
    values = rj.eigvalsh(a, xp.stack([b, 2 * a, lopsided]))
    assert_allclose(values, [[np.nan] * 2, [0.5] * 2, [np.nan] * 2], rtol=1e-6)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("p", [8, 130], ids=["kernel", "in steps"])
def test_a_b_that_is_singular_to_rounding_is_refused(rng, dtype, p):
    rows = rng.standard_normal((2, 20, 3 * p, p))
    rows -= rows.mean(-1, keepdims=True)
    a, b = (rows.mT @ rows).astype(dtype)
    assert np.isnan(rj.eigvalsh(a, a + b)).all()
    assert np.isfinite(rj.eigvalsh(a, a + b + np.eye(p, dtype=dtype))).all()


def test_the_portable_solver_works_in_chunks(rng, monkeypatch):
    monkeypatch.setattr(portable, "MOST_ENTRIES_AT_ONCE", 4 * 32**2)
    stack = covariances(rng, 2, 7, p=3)
    stack[1, 6, 0, 0] = np.nan
    values, vectors = jax.jit(lambda s: portable.eigh(s, vectors=True))(stack)
    assert np.isnan(values[1, 6]).all()
    rebuilt = np.asarray(vectors * values[..., None, :]) @ np.asarray(vectors.mT)
    assert_allclose(rebuilt.reshape(14, 9)[:13], stack.reshape(14, 9)[:13], atol=1e-5)


@pytest.mark.parametrize(
    "function",
    [
        rj.eigvalsh,
        lambda s: rj.eigh(s)[1],
        lambda s: rj.eigh(s, s)[1],
        lambda s: rj.top_eigh(s, 2)[1],
        lambda s: rj.matrix_function(s, jnp.log),
        lambda s: rj.svd(s[..., :3]).U,
        rj.inverse_root,
        rj.covariance,
        lambda x: rj.spectrum(x).eigenvalues,
    ],
)
def test_everything_lowers_for_gpu_and_tpu(function):
    stack = jnp.ones((3, 5, 5))
    assert_lowers_for_accelerators(jax.value_and_grad(lambda s: function(s).sum()), stack)
