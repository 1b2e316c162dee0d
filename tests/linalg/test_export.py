import jax
import jax.numpy as jnp
import pytest
from numpy.testing import assert_allclose

import rmtjax as rj

FUNCTIONS = {
    "eigvalsh": rj.eigvalsh,
    "eigh": lambda s: rj.eigh(s)[1] ** 2,
    "pairs": lambda s: rj.eigvalsh(s, s + jnp.eye(4)),
    "svd": lambda s: rj.svd(s[..., :3]).U ** 2,
    "inverse_root": rj.inverse_root,
    "matrix_function": lambda s: rj.matrix_function(s, jnp.log),
    "top_eigh": lambda s: rj.top_eigh(s, 2)[1],
    "spectrum": lambda x: rj.spectrum(x[..., :3]).eigenvalues,
    "gradient": jax.grad(lambda s: jnp.log(rj.eigvalsh(s)).sum()),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_one_export_serves_every_platform_and_batch(rng, name):
    shape = jax.ShapeDtypeStruct(jax.export.symbolic_shape("batch, 4, 4"), "float32")
    exported = jax.export.export(jax.jit(FUNCTIONS[name]), platforms=("cpu", "cuda", "tpu"))(shape)
    assert "@rmtjax" not in "".join(
        line for line in exported.mlir_module().splitlines() if "custom_call" in line
    )
    data = rng.standard_normal((3, 9, 4)).astype("float32")
    stack = jnp.asarray(data.mT @ data)
    assert_allclose(exported.call(stack), FUNCTIONS[name](stack), rtol=1e-4, atol=1e-4)
