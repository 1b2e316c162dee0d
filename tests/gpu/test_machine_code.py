"""What Triton's compiler makes of the kernels, for an H100."""

import functools
import os

import jax
import pytest

pytest.importorskip("jax_cuda13_plugin", reason="needs CUDA's assembler: see tests/gpu/run")
pytest.importorskip("triton", reason="needs Triton: see tests/gpu/run")
if os.environ.get("TRITON_INTERPRET") == "1":
    pytest.skip("needs Triton's compiler: see tests/gpu/run", allow_module_level=True)

from benchmarks.gpu_code import code_of, instructions_a_matrix, launches
from rmtjax.linalg.gpu import solvers
from rmtjax.linalg.gpu.choice import WIDEST_FOR_BISECTION


@pytest.mark.parametrize(("p", "most"), [(32, 14_000), (64, 72_000)])
def test_eigenvalues_take_few_instructions(p, most):
    assert instructions_a_matrix(solvers.eigvalsh, "float32", p)[0] <= most


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_no_kernel_spills(dtype):
    """The largest matrices pass through the kernels of all but the smallest."""
    band = jax.ShapeDtypeStruct((64, 100, WIDEST_FOR_BISECTION + 1), dtype)
    found = launches(solvers.eigh, jax.ShapeDtypeStruct((64, 128, 128), dtype))
    for solve in solvers.bisect_band, solvers.reduce_band:
        found += launches(functools.partial(solve, top=1), band)
    spilt = {
        (launch[0].__name__, str(launch[-1])): code_of(*launch).spilt_bytes for launch in found
    }
    assert not any(spilt.values()), spilt
