import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.linalg
from jax.test_util import check_grads
from numpy.testing import assert_allclose

import rmtjax as rj

pytestmark = pytest.mark.usefixtures("x64")


def with_spectrum(rng, values, dtype=float):
    p = len(values)
    gaussian = rng.standard_normal((p, 2 * p))
    basis = np.linalg.qr(gaussian.view(complex) if dtype is complex else gaussian[:, :p])[0]
    return jnp.asarray(basis * values @ basis.conj().T)


def direction(rng, p, dtype=float):
    return with_spectrum(rng, rng.standard_normal(p), dtype)


def second_derivative(function, point, first, second):
    return jax.jvp(lambda s: jax.jvp(function, (s,), (first,))[1], (point,), (second,))[1]


@pytest.mark.parametrize("dtype", [float, complex])
def test_two_orders_in_both_modes_match_finite_differences(rng, dtype):
    @jax.jit
    def outputs(s):
        return rj.eigvalsh(s), abs(rj.eigh(s)[1]) ** 2

    check_grads(outputs, (with_spectrum(rng, [1, 2, 4], dtype),), order=2, eps=1e-5)


def test_the_generalised_problem_is_differentiable_in_both(rng):
    pair = with_spectrum(rng, [-1, 2, 4], complex), with_spectrum(rng, [1, 2, 3], complex)
    outputs = jax.jit(lambda a, b: (rj.eigvalsh(a, b), abs(rj.eigh(a, b)[1]) ** 2))
    check_grads(outputs, pair, 1, eps=1e-5)


def test_tied_generalised_vectors_stay_orthonormal_as_b_moves(rng):
    b, change = with_spectrum(rng, [1, 2, 3]), direction(rng, 3)
    vectors, moved = jax.jvp(lambda metric: rj.eigh(2 * b, metric)[1], (b,), (change,))
    inverse = np.linalg.inv(b)  # which is V V*
    assert_allclose(moved @ vectors.T + vectors @ moved.T, -inverse @ change @ inverse, atol=1e-13)


def test_a_symmetric_function_of_tied_eigenvalues_has_the_right_gradient(rng):
    data = rng.standard_normal((5, 12))
    gradient = jax.grad(lambda x: (rj.eigvalsh(x.T @ x / 5) ** 2).sum())(data)
    assert_allclose(gradient, 4 * data @ (data.T @ data / 5) / 5, atol=1e-12)


def test_a_separated_eigenvector_has_a_gradient_while_others_tie():
    def tilt(s):
        top = rj.eigh(s)[1][:, -1]
        return top[0] * top[1]

    expected = np.zeros((3, 3))
    expected[0, 1] = expected[1, 0] = 1 / (2 * (4 - 1))
    assert_allclose(jax.jit(jax.grad(tilt))(jnp.diag(jnp.array([4.0, 1, 1]))), expected, atol=1e-15)


@pytest.mark.parametrize(("dtype", "scale"), [("f4", 0), ("f4", 1), ("f4", 2**30), ("f8", 1e-150)])
def test_second_derivatives_at_ties_are_finite(rng, dtype, scale):
    matrix = (with_spectrum(rng, [1, 1, 2]) * scale).astype(dtype)
    assert np.isfinite(top_hessian(matrix)).all()


top_hessian = jax.jit(jax.hessian(lambda s: rj.eigvalsh(s)[-1] + rj.eigvalsh(s)[0]))


def test_a_bad_member_keeps_its_nan_gradient_to_itself():
    stack = jnp.stack([jnp.eye(2), jnp.full((2, 2), jnp.nan)])
    assert_allclose(jax.grad(lambda s: rj.eigvalsh(s)[0].sum())(stack)[0], np.eye(2), atol=1e-15)


@pytest.mark.parametrize("xp", [np, jnp])
def test_matrix_functions_agree_with_scipy(rng, xp):
    matrix = np.asarray(with_spectrum(rng, [0.5, 1, 1, 3], complex))
    for f, reference in (xp.sqrt, scipy.linalg.sqrtm), (xp.exp, scipy.linalg.expm):
        assert_allclose(rj.matrix_function(xp.asarray(matrix), f), reference(matrix), atol=1e-13)


@pytest.mark.parametrize("xp", [np, jnp])
def test_a_singular_covariance_has_a_square_root(rng, xp):
    matrix = xp.asarray(with_spectrum(rng, [0] * 6 + [1, 2]))
    root = rj.matrix_function(matrix, jnp.sqrt)
    assert_allclose(root @ root, matrix, atol=1e-14)


def test_hessian_vector_product_of_a_trace_at_the_identity(rng):
    gradient = jax.grad(lambda s: jnp.trace(rj.matrix_function(s, jnp.square)))
    change = direction(rng, 3)
    assert_allclose(jax.jvp(gradient, (jnp.eye(3),), (change,))[1], 2 * change, atol=1e-14)


@jax.jit
def three_derivatives(point, first, second):
    def of(function):
        gradient = jax.grad(lambda s: jnp.vdot(second, function(s)).real)
        twice_reverse = jax.grad(lambda s: (gradient(s) * first).real.sum())(point)
        return (
            jax.jvp(function, (point,), (first,))[1],
            second_derivative(function, point, first, second),
            twice_reverse + twice_reverse.conj().T,
        )

    exact = of(lambda s: jnp.linalg.inv(jnp.eye(4) + (s + s.conj().T) / 2))
    return of(lambda s: rj.matrix_function(s, lambda w: 1 / (1 + w))), exact


@pytest.mark.parametrize("dtype", [float, complex])
@pytest.mark.parametrize("gap", [0, 1e-14, 1e-11, 1e-8, 1e-6, 1e-4, 0.1])
def test_matrix_function_is_right_to_second_order_at_and_near_ties(rng, gap, dtype):
    point = with_spectrum(rng, [0, gap, 2, 2 + gap], dtype)
    found, exact = three_derivatives(point, direction(rng, 4, dtype), direction(rng, 4, dtype))
    # Near a tie, rounding and truncation balance at eps^(2/3), and eps^(1/3) one order up.
    tolerances = [1e-10, 1e-4, 1e-4] if gap else [1e-13] * 3
    for ours, theirs, tolerance in zip(found, exact, tolerances, strict=True):
        assert_allclose(ours, theirs, atol=tolerance)


def test_what_f_closes_over_is_differentiated(rng):
    point, change = with_spectrum(rng, [1, 1, 3]), direction(rng, 3)

    def mixed(function):
        return jax.jit(jax.jacfwd(lambda t: jax.jvp(lambda s: function(s, t), (point,), (change,))))

    ours = mixed(lambda s, t: rj.matrix_function(s, lambda w: 1 / (w + t)))(0.5)
    theirs = mixed(lambda s, t: jnp.linalg.inv(s + t * jnp.eye(3)))(0.5)
    assert_allclose(ours, theirs, atol=1e-13)
    on_host = jax.grad(lambda t: rj.matrix_function(np.eye(2) * 3, lambda w: w**t)[0, 0])(2.0)
    assert_allclose(on_host, 9 * np.log(3))


def test_a_singular_covariance_in_single_precision_has_a_square_root(rng):
    matrix = np.cov(rng.standard_normal((30, 8))).astype("float32")
    root = rj.matrix_function(matrix, np.sqrt)
    assert_allclose(root @ root, matrix, atol=1e-6)


@pytest.mark.parametrize("wrap", [lambda f: f, jax.jit], ids=["numpy", "jit"])
@pytest.mark.parametrize(
    "f",
    [
        lambda w, t: (w + t * w.max()) ** -0.5,
        lambda w, t: w.clip(1e-6 * t * w[..., -1:]),
        lambda w, t: w - t * w.min(-1, keepdims=True),
    ],
)
def test_a_function_that_looks_at_other_eigenvalues_is_refused(wrap, f):
    with pytest.raises(ValueError, match="each eigenvalue alone"):
        wrap(lambda s, t: rj.matrix_function(s, lambda w: f(w, t)))(np.ones((2, 3, 3)), 0.01)
