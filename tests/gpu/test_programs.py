"""Public functions compiled for an H100 by XLA's own compiler, within budgets."""

import os

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import AxisType, Mesh

import rmtjax as rj
from benchmarks.gpu_programs import KEY, SAMPLERS, TABLES
from benchmarks.h100 import array, cards, census, compile_for_h100
from rmtjax.linalg.gpu.verdicts import assuming
from tests.lowering import assert_lowers_for_accelerators

for package in "jax_cuda13_plugin", "jax_triton":
    pytest.importorskip(package, reason=f"needs {package}: see tests/gpu/run")
if os.environ.get("TRITON_INTERPRET") == "1":
    pytest.skip("needs Triton's compiler: see tests/gpu/run", allow_module_level=True)


@pytest.mark.parametrize(
    ("solve", "stack", "launches", "scratch"),
    [
        (rj.eigvalsh, array(16384, 32, 32), 10, 1.5),
        (rj.eigh, array(16384, 30, 30), 20, 12),
        (rj.eigvalsh, array(16384, 12, 12, dtype="float64"), 10, 1.5),
    ],
)
def test_a_stack_takes_a_few_kernels(x64, solve, stack, launches, scratch):
    found = census(compile_for_h100(solve, stack))
    assert found.triton_calls >= 3
    assert found.launches <= launches
    assert not found.waiting_loops
    assert found.scratch <= scratch * stack.size * stack.dtype.itemsize


def test_scratch_does_not_grow_with_the_stack():
    small, large = (census(compile_for_h100(rj.eigh, array(n, 30, 30))) for n in (2**18, 2**20))
    assert large.scratch <= 1.01 * small.scratch


@pytest.mark.parametrize("stack", [array(4, 129, 129), array(4, 8, 8, dtype="complex64")], ids=str)
def test_large_and_complex_matrices_go_to_xla(stack):
    assert not census(compile_for_h100(rj.eigh, stack)).triton_calls


@pytest.mark.parametrize("placed", ["auto", "explicit", "shard_map", "in_shardings"])
def test_a_sharded_stack_is_not_gathered(placed):
    axis_type = AxisType.Explicit if placed == "explicit" else AxisType.Auto
    sharding = jax.NamedSharding(Mesh(cards(2), "batch", axis_types=(axis_type,)), jax.P("batch"))
    stack, solve = array(2**19, 32, 32), rj.eigvalsh  # so many that each device has chunks
    if placed == "shard_map":
        solve = jax.shard_map(
            solve, mesh=sharding.mesh, in_specs=sharding.spec, out_specs=sharding.spec
        )
    if placed == "in_shardings":
        with assuming(True):
            program = jax.jit(solve, in_shardings=sharding).lower(array(64, 32, 32)).compile()
    else:
        program = compile_for_h100(solve, stack, sharding=sharding)
        assert census(program).triton_calls
    assert "all-gather" not in program.as_text()


@pytest.mark.parametrize("name", SAMPLERS)
def test_a_chunk_of_draws_takes_few_launches(name):
    program = compile_for_h100(SAMPLERS[name], KEY)
    assert census(program).launches <= 50
    assert not census(program).waiting_loops
    assert "cusolver" not in program.as_text()


def test_the_fit_keeps_within_its_budgets():
    program = compile_for_h100(rj.fit_spikes, TABLES)
    found = census(program)
    assert found.kernels <= 800
    assert found.waiting_loops <= 8
    assert found.scratch <= 3 * TABLES.size * TABLES.dtype.itemsize
    assert "callback" not in program.as_text()


LAWS = [
    rj.SpikedTracyWidom(0.5),
    rj.TracyWidom(),
    rj.MarchenkoPastur(0.3),
    rj.GeneralMarchenkoPastur(0.5, [1.0, 2.0]),
    rj.Semicircle(),
    rj.Wachter(0.5, 0.2),
    rj.SampleSpike(4.0, 400, 100),
    rj.WignerSurmise(),
    rj.SpacingRatio(),
    rj.RootOverTrace(30, 8),
    rj.LargestWishartRoot(10, 10),
    rj.LargestJacobiRoot(5, 8, 30),
]
GROUPS = np.arange(40) % 3
# Functions of a stack of tables, 40 x 12.
FUNCTIONS = {
    "eigh": lambda X: jax.grad(lambda X: rj.eigh(rj.covariance(X))[1][..., 0, 0].sum())(X),
    "generalised": lambda X: rj.eigh(rj.covariance(X[:, :20]), rj.covariance(X)),
    "top_eigh": lambda X: rj.top_eigh(jnp.tile(rj.covariance(X[0].T), (20, 20)), 2),
    "functions": lambda X: [rj.matrix_function(S := rj.covariance(X), jnp.log), rj.inverse_root(S)],
    "svd": lambda X: [rj.svd(X), rj.svdvals(X)],
    "spectrum": lambda X: rj.spacing_ratios(rj.spectrum(X).eigenvalues),
    "Moments": lambda X: rj.Moments.empty(12, X.dtype).update(X[0]).covariance,
    "likelihoods": lambda X: [
        rj.mp_log_likelihood(spectrum := rj.spectrum(X), X[:, 0, 0]),
        rj.tw_log_likelihood(spectrum, X[:, 0, 0]),
        rj.spiked_log_likelihood(spectrum, X[:, 0, :2], X[:, 0, 0]),
        rj.general_log_likelihood(spectrum, X[:, 0]),
    ],
    "estimate_rank": lambda X: rj.estimate_rank(rj.spectrum(X)),
    "manova": lambda X: rj.manova(X, GROUPS),
    "cca": lambda X: rj.cca(X[..., :4], X[..., 4:]),
    "regression_test": lambda X: rj.regression_test(X[..., :4], X[..., 4:]),
    "sphericity_test": rj.sphericity_test,
    "equal_covariance_test": lambda X: rj.equal_covariance_test(X[:, :20], X[:, 20:]),
    "james_log_ratio": lambda X: rj.james_log_ratio(X[0, 0], X[0, 1, :1], 20),
    "log_hciz": lambda X: rj.log_hciz(X[0, 0], X[0, 1]),
    "Wishart": lambda X: rj.Wishart(20, rj.covariance(X[0])).logpdf(rj.covariance(X)),
    "ensembles": lambda X: [
        law.logpdf(X[0, :, :4]) for law in (rj.Hermite(4), rj.Laguerre(7, 4), rj.Jacobi(4, 6, 9))
    ],
    "power": lambda X: rj.power(X[0, 0], 10, 10),
    "manova_power": lambda X: rj.manova_power(X[0, 0], 5, 2, 17),
    "cca_power": lambda X: rj.cca_power(X[0, 0], 2, 3, 8),
    "shrink_covariance": rj.shrink_covariance,
    # The fit's other models of the noise take a minute to compile, and have their test above.
    "denoise": lambda X: rj.denoise(X, noise="white"),
    "sparse_pca": lambda X: rj.sparse_pca(X, max_rank=2, noise="white"),
    "factor_analysis": lambda X: rj.factor_analysis(X, max_rank=2, noise="white"),
    "mds": lambda X: rj.mds(abs(X[..., 0, :, None] - X[..., :1, :]), max_rank=2),
    "discriminant_analysis": lambda X: rj.discriminant_analysis(X, GROUPS),
    **{type(law).__name__: lambda X, law=law: law.logsf(X[0, 0]) for law in LAWS},
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_it_compiles_and_never_calls_the_host(name):
    assert "callback" not in compile_for_h100(FUNCTIONS[name], array(2, 40, 12)).as_text()


@pytest.mark.parametrize("name", [*FUNCTIONS, "fit_spikes"])
def test_float64_lowers_for_a_tpu(x64, name):
    function = FUNCTIONS.get(name, rj.fit_spikes)
    assert_lowers_for_accelerators(function, array(2, 40, 12, dtype="float64"))
