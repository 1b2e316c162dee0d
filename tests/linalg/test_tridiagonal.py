import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.test_util import check_grads
from numpy.testing import assert_allclose

from rmtjax.linalg import portable, tridiagonal_eigvalsh
from rmtjax.linalg.families import families
from tests.lowering import assert_lowers_for_accelerators

pytestmark = pytest.mark.usefixtures("x64")


@jax.jit(static_argnums=2)
def by_bisection(diagonal, off_diagonal, top):
    return portable.tridiagonal_eigvalsh(diagonal, off_diagonal, top=top)[0]


@pytest.mark.parametrize("solve", [tridiagonal_eigvalsh, by_bisection])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(("p", "top"), [(1, 1), (2, 2), (21, 21), (70, 1), (70, 4), (150, 150)])
def test_the_bands_of_hard_matrices_are_solved_as_lapack_would(solve, dtype, p, top):
    stack = np.triu(np.tril(np.stack(list(families(p, dtype).values())), 1), -1)
    stack[3, 0, 0] = np.nan
    bands = [jnp.asarray(stack.diagonal(offset, 1, 2)) for offset in (0, 1)]
    found = np.asarray(solve(*bands, top))
    assert np.isnan(found[3]).all()
    truth = np.linalg.eigvalsh(np.delete(stack, 3, 0).astype(float))
    allowed = 10 * p * np.finfo(dtype).eps * abs(truth).max(-1, keepdims=True)
    assert (abs(np.delete(found, 3, 0) - truth[:, -top:]) <= allowed).all()


def test_derivatives_match_finite_differences(rng):
    bands = rng.standard_normal((2, 6)), 1 + rng.random((2, 5))
    check_grads(jax.jit(lambda d, e: tridiagonal_eigvalsh(d, e, 2)), bands, order=1, eps=1e-6)


def test_the_gradient_is_right_where_the_eigenvector_decays_past_underflow():
    diagonal, off_diagonal = -(np.arange(200.0) ** 2), np.ones(199)
    top = np.linalg.eigh(np.diag(diagonal) + np.diag(off_diagonal, -1))[1][:, -1]
    gradient = jax.grad(lambda d: tridiagonal_eigvalsh(d, off_diagonal, 1)[0])(diagonal)
    assert_allclose(gradient, top**2, atol=1e-10)


def test_it_lowers_for_gpu_and_tpu():
    total = jax.value_and_grad(lambda d: tridiagonal_eigvalsh(d, d[1:], 2).sum())
    assert_lowers_for_accelerators(total, jnp.ones(5, "float32"))
