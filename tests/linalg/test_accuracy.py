import jax.numpy as jnp
import mpmath
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import rmtjax as rj
from benchmarks.covariances import FAMILIES, covariance
from rmtjax.linalg.families import errors, families

# In units of p * eps * norm. LAPACK's own tests allow 50.
ALLOWED = 10
DTYPES = ["float32", "float64", "complex64", "complex128"]
SIZES = [1, 2, 3, 5, 8, 13, 16, 24, 32, 33, 50, 64, 100, 128, 160]

pytestmark = pytest.mark.usefixtures("x64")


def assert_accurate(stack, names, *results):
    for measure, found in errors(stack, *results).items():
        failed = {
            name: error for name, error in zip(names, found, strict=True) if not error <= ALLOWED
        }
        assert not failed, measure


@pytest.mark.parametrize("convert", [np.asarray, jnp.asarray], ids=["numpy", "jax"])
@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("p", SIZES)
def test_hard_matrices_mixed_in_one_stack_are_solved_as_lapack_would(p, dtype, convert):
    named = families(p, dtype)
    stack = np.stack(list(named.values()))
    values, vectors = rj.eigh(convert(stack))
    assert (values.dtype, vectors.dtype) == (np.finfo(dtype).dtype, dtype)
    assert_accurate(stack, named, values, vectors)
    assert_accurate(stack, named, rj.eigvalsh(convert(stack)))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("p", [24, 200])
def test_covariances_that_decay_vanish_or_cluster(p, dtype):
    stack = np.stack([covariance(family, p, dtype) for family in FAMILIES] * 2)
    assert_accurate(stack, FAMILIES * 2, *rj.eigh(stack))
    assert_accurate(stack, FAMILIES * 2, rj.eigvalsh(stack))


@pytest.mark.parametrize("p", [4, 40])
def test_hard_matrices_are_solved_alone(p):
    for name, matrix in families(p, "float64").items():
        values, vectors = rj.eigh(matrix)
        assert_accurate(matrix[None], [name], values[None], vectors[None])


def test_eigenvalues_agree_with_fifty_digits():
    stack = np.stack(list(families(6, "float64").values()))
    with mpmath.workdps(50):
        truth = np.array([list(mpmath.eigsy(mpmath.matrix(m), True)) for m in stack], float)
    allowed = ALLOWED * 6 * np.finfo(float).eps * abs(truth).max(-1, keepdims=True)
    assert (abs(rj.eigvalsh(jnp.asarray(stack)) - truth) <= allowed).all()


ENTRIES = st.sampled_from([0, 1, -1, 1e-8, 1e-16, 1e-160]) | st.floats(-1e3, 1e3).map(np.float32)


@given(arrays(float, (9, 7, 7), elements=ENTRIES.map(float)), st.sampled_from([np, jnp]))
def test_any_symmetric_matrix_is_decomposed(entries, xp):
    stack = entries + entries.mT
    assert_accurate(stack, range(9), *rj.eigh(xp.asarray(stack)))
    assert_accurate(stack, range(9), rj.eigvalsh(xp.asarray(stack)))
