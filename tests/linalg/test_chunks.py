import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import rmtjax as rj
from rmtjax.linalg import chunks

pytestmark = pytest.mark.usefixtures("x64")


@pytest.fixture(autouse=True)
def on_the_cpu():
    with jax.default_device(jax.devices("cpu")[0]):
        yield


def test_a_loop_that_overwrites_its_input_gives_each_member_once(rng):
    def function(matrices, shifts):
        return [matrices.sum(-1), matrices @ matrices + shifts[..., None, None], shifts + 1]

    stacks = rng.standard_normal((1, 11, 3, 3)), rng.standard_normal((1, 11))
    found = jax.jit(lambda *stacks: chunks.loop(function, stacks, 4))(*stacks)
    for part, expected in zip(found, function(*stacks), strict=True):
        assert_allclose(part, expected, atol=1e-14)


def test_a_mapped_gradient_in_chunks_is_the_inverse(rng, monkeypatch):
    monkeypatch.setattr(chunks, "CPU_ENTRIES", 3 * 4**2)
    data = rng.standard_normal((7, 9, 4))
    stack, gradient = data.mT @ data, jax.vmap(jax.grad(lambda s: jnp.log(rj.eigvalsh(s)).sum()))
    program = jax.jit(gradient).lower(stack)
    assert "while" in program.as_text()
    assert_allclose(program.compile()(stack), np.linalg.inv(stack), atol=1e-13)


FUNCTIONS = {
    "gradient": jax.grad(lambda s: jnp.log(rj.eigvalsh(s)).sum()),
    "inverse_root": rj.inverse_root,
    "large pairs": lambda s: rj.eigvalsh(s, s),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_long_stack_needs_no_second_one(name):
    stack = jax.ShapeDtypeStruct((10_007, 130, 130), "float64")
    memory = jax.jit(FUNCTIONS[name]).lower(stack).compile().memory_analysis()
    assert memory.temp_size_in_bytes < stack.size * 8 / 10
