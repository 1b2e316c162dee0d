"""The kernels' results: on a card if there is one, and else in Triton's interpreter."""

import os

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from jax.sharding import AxisType
from numpy.testing import assert_allclose

import rmtjax as rj
from rmtjax.linalg import banded
from rmtjax.linalg.families import errors, families
from rmtjax.linalg.gpu import trial, verdicts
from rmtjax.linalg.gpu.verdicts import Case

pytest.importorskip("triton", reason="needs Triton: see tests/gpu/run")
INTERPRETED = os.environ.get("TRITON_INTERPRET") == "1"
if not INTERPRETED and verdicts.obstacle():
    pytest.skip("needs a card, or TRITON_INTERPRET=1: see tests/gpu/run", allow_module_level=True)

from rmtjax.linalg.gpu import solvers  # noqa: E402


@pytest.fixture(autouse=True, scope="module")
def kernels_serve():
    """x64 is set for all threads, since XLA's run the interpreter."""
    jax.config.update("jax_enable_x64", True)
    with pytest.MonkeyPatch.context() as patch, verdicts.assuming(True):
        if INTERPRETED:
            from tests.gpu import interpreter

            interpreter.install(patch)
        jax.clear_caches()
        yield
    jax.clear_caches()
    jax.config.update("jax_enable_x64", False)


def assert_accurate(stack, *results):
    for measure, found in errors(stack, *results).items():
        assert found.max() <= trial.ALLOWED, (measure, found.argmax())


def covariances(rng, *batch, p):
    tables = rng.standard_normal((*batch, 2 * p, p))
    return tables.mT @ tables / (2 * p)


# The interpreter takes a second for each matrix above p = 16, unless it shares a program.
SIZES = [("f4", 2, 1), ("f8", 3, 1), ("f4", 8, 1), ("f8", 9, 1), ("f4", 17, 2), ("f8", 33, 8)]
EVERY_SIZE = [(dtype, p, 1) for dtype in ("f4", "f8") for p in (5, 16, 32, 50, 64, 100, 128)]


@pytest.mark.parametrize(("dtype", "p", "step"), SIZES + EVERY_SIZE * (not INTERPRETED))
def test_hard_matrices_are_solved_as_lapack_would(dtype, p, step):
    stack = np.stack(list(families(p, dtype).values()))[::step]
    assert_accurate(stack, *jax.jit(rj.eigh)(stack))


def test_the_largest_block_passes_through_every_stage():
    matrix = families(65, "f4")["indefinite"][None]
    assert_accurate(matrix, jax.jit(rj.eigvalsh)(matrix))


@pytest.mark.parametrize(
    "case",
    [
        Case("eigvalsh", "float32", 8),
        Case("eigh", "float64", 8),
        Case("tridiagonal_eigvalsh", "float32", 0),
        Case("reduce_band", "float32", 0),
    ],
    ids=str,
)
def test_a_trial_finds_no_fault(case, monkeypatch):
    monkeypatch.setitem(trial.ROWS, "tridiagonal_eigvalsh", 9)
    monkeypatch.setitem(trial.ROWS, "reduce_band", 12)
    problem = trial.problem_for(case)
    count = 2 * len(problem.dense) + 3  # two copies and more, in several tiles
    typical = [stack[np.zeros(count, int)] for stack in problem.typical]
    assert not trial.fault_of(trial.program(problem.solve, typical, True), problem, count)


@pytest.mark.parametrize(("dtype", "top", "least"), [("f8", 2, 10**6), ("f4", 6, 1), ("f8", 4, 1)])
def test_tridiagonal_matrices_by_bisection_and_by_qr(dtype, top, least, monkeypatch):
    monkeypatch.setattr(solvers, "LEAST_MATRICES_FOR_QR", least)
    monkeypatch.setitem(trial.ROWS, "tridiagonal_eigvalsh", 6)
    problem = trial.problem_for(Case("tridiagonal_eigvalsh", dtype, 0))
    (values,) = jax.jit(lambda *stacks: solvers.tridiagonal_eigvalsh(*stacks, top=top))(
        *problem.hard
    )
    truth = np.linalg.eigvalsh(problem.dense.astype(float))
    assert_accurate(problem.dense, np.hstack([truth[:, :-top], values]))


@pytest.mark.parametrize(
    ("method", "dtype", "width"),
    [("bisection", "f4", 3), ("bisection", "f8", 2), ("rotations", "f8", 2)],
)
def test_band_matrices(method, dtype, width, monkeypatch):
    monkeypatch.setattr(banded, "_method", lambda *_: method)
    monkeypatch.setitem(trial.ROWS, "bisect_band", 7)
    problem = trial.problem_for(Case("bisect_band", dtype, width))
    count = len(problem.dense) + 1
    typical = [problem.typical[0][np.zeros(count, int)]]
    assert not trial.fault_of(trial.program(problem.solve, typical, True), problem, count)


ENTRIES = st.sampled_from([0, 1, -1, 1e-8, 1e-16, 1e-160]) | st.floats(-1e3, 1e3).map(np.float32)


@settings(max_examples=5)
@given(arrays(float, (16, 5, 5), elements=ENTRIES.map(float)))
def test_any_symmetric_matrix_is_decomposed(entries):
    assert_accurate(entries + entries.mT, *jax.jit(rj.eigh)(entries + entries.mT))


def test_members_are_screened_and_scaled_one_by_one(rng):
    stack = np.tile(covariances(rng, p=4), (8, 1, 1))
    stack[0, 1, 2], stack[1, 3, 3], stack[2, 0, 0] = np.nan, np.inf, np.nan
    stack[3:5, 0, 1] += abs(stack[3]).max() * np.array([0.011, 0.009])
    stack[5:7] *= np.array([1e308 / abs(stack[5]).max(), 1e-300])[:, None, None]
    values, vectors = map(np.asarray, jax.jit(rj.eigh)(stack))
    assert np.isnan(values[:4]).all()
    assert np.isnan(vectors[:4]).all()
    scale = abs(stack[4:]).max((1, 2), keepdims=True)
    symmetric = (stack[4:] / scale + stack[4:].mT / scale) / 2
    assert_accurate(symmetric, values[4:] / scale[:, 0], vectors[4:])


def test_small_variances_keep_their_digits_in_any_order(rng):
    tables, scales = rng.standard_normal((3, 80, 16)), np.logspace(0, -4, 16)
    tables *= np.array([scales, scales[::-1], rng.permutation(scales)])[:, None]
    stack = (tables.mT @ tables).astype("f4")
    # LAPACK in float32 errs by up to 6e-5 on such matrices, in the falling order that suits it.
    assert_allclose(jax.jit(rj.eigvalsh)(stack), np.linalg.eigvalsh(stack.astype(float)), 6e-5)


def test_too_few_sweeps_give_nan_and_no_wrong_answer(rng, monkeypatch):
    monkeypatch.setattr(solvers, "SWEEPS", 0)
    monkeypatch.setattr(solvers, "SPARE_SWEEPS", 4)
    stack = np.stack([covariances(rng, p=8), np.diag(np.arange(8.0))])
    values, vectors = jax.jit(lambda stack: solvers.eigh(stack))(stack)
    assert np.isnan(values[0]).all()
    assert np.isnan(vectors[0]).all()
    assert_accurate(stack[1:], values[1:], vectors[1:])


def test_a_long_stack_is_solved_in_chunks(rng, monkeypatch):
    monkeypatch.setattr(solvers, "ENTRIES_AT_ONCE_FOR_VECTORS", 4 * 32**2)
    stack = covariances(rng, 7, p=3)
    assert_accurate(stack, *jax.jit(lambda stack: solvers.eigh(stack))(stack))


def test_vmap_and_derivatives(rng):
    stack = covariances(rng, 2, 3, p=4)
    log_determinant = jax.grad(lambda matrix: jnp.log(rj.eigvalsh(matrix)).sum())
    inverses = jax.jit(jax.vmap(jax.vmap(log_determinant), 1, 1))(stack)
    assert_allclose(inverses, np.linalg.inv(stack), rtol=0, atol=1e-11)


@pytest.mark.parametrize("axis_type", [AxisType.Auto, AxisType.Explicit], ids=str)
def test_each_device_solves_its_own_members(rng, axis_type):
    if jax.device_count() < 2:
        pytest.skip("needs two devices: see tests/gpu/run")
    mesh = jax.make_mesh((2,), ("batch",), axis_types=(axis_type,))
    stack = covariances(rng, 4, 2, p=3)
    sharded = jax.device_put(stack, jax.NamedSharding(mesh, jax.P("batch")))
    values, vectors = jax.jit(rj.eigh)(sharded)
    assert_accurate(stack, values, vectors)
    assert values.addressable_shards[0].data.shape == (2, 2, 3)


@pytest.mark.parametrize("spikes", [[3.0], [3.0, 2.0]], ids=len)
def test_samplers_draw_what_the_dense_model_gives(spikes):
    def draw(spikes):
        return rj.simulate.wishart_eigenvalues(jax.random.key(0), 12, 6, 3, spikes)

    found = jax.jit(lambda spikes: draw(spikes))(jnp.array(spikes, "f4"))
    with verdicts.assuming(False):
        expected = jax.jit(lambda spikes: draw(spikes))(jnp.array(spikes, "f4"))
    assert_allclose(found, expected, rtol=0, atol=2e-5)
