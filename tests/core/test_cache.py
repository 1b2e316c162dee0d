import os
import shutil
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from rmtjax._core import cache
from rmtjax._core.devices import boundary


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("RMTJAX_CACHE_DIR", str(tmp_path))
    return tmp_path / "programs"


def power(x, *, exponent):
    return {"value": jnp.sum(x) ** exponent}


def test_a_stored_program_is_not_compiled_again(monkeypatch):
    assert boundary(cache.compiled(power))(np.ones(3), exponent=2) == {"value": 9}
    monkeypatch.setattr(jax.stages.Lowered, "compile", None)
    assert boundary(cache.compiled(power))(np.arange(3.0), exponent=2) == {"value": 9}


def test_options_and_transformations_reach_the_function():
    cached = cache.compiled(power)
    assert cached(jnp.ones(2), exponent=3)["value"] == 8
    assert jax.grad(lambda x: cached(x, exponent=2)["value"])(3.0) == 6


def test_a_damaged_entry_is_built_again(folder):
    cache.remembered(["key"], lambda: b"content")
    (entry,) = folder.iterdir()
    entry.write_bytes(entry.read_bytes()[:-1])
    assert cache.remembered(["key"], lambda: b"again") == b"again"


def test_a_cache_that_cannot_be_written_is_done_without(folder):
    folder.write_text("a file where the folder should be")
    assert cache.remembered(["key"], lambda: b"content") == b"content"


def test_the_cache_is_bounded(folder, monkeypatch):
    monkeypatch.setattr(cache, "MOST_BYTES_ON_DISK", 3000)
    for key in range(6):
        cache.remembered([key], lambda: bytes(900))
    assert len(list(folder.iterdir())) == 3


def test_programs_that_differ_only_in_an_unused_argument_are_kept_apart():
    second = cache.compiled(lambda unused, x: 2 * x)
    assert [second(jnp.ones(size), 1.0) for size in (2, 3)] == [2, 2]


def test_programs_that_differ_only_in_a_constant_are_kept_apart():
    def total(x, *, level):
        return (x * np.arange(level, level + 1000.0)).min()

    found = [cache.compiled(total)(jnp.ones(1000), level=level) for level in (1, 2, 1, 2)]
    assert found == [1, 2, 1, 2]


def test_constants_of_inner_programs_are_part_of_a_name():
    def digests(level):
        inner = jax.jit(lambda x: x * np.arange(level, level + 1000.0))
        outer = jax.jit(lambda x: jax.lax.cond(x[0] > 0, inner, jnp.sin, x))
        return list(cache._constants(outer.trace(jnp.ones(1000)).jaxpr))

    assert digests(1) == digests(1) != digests(2)


def test_the_folder_can_be_deleted_while_jax_keeps_a_cache_of_its_own(folder, tmp_path):
    script = """
import jax.numpy as jnp
from rmtjax._core.cache import compiled

print(compiled(lambda x: jnp.sin(x).sum())(jnp.zeros(3)))
"""
    environment = os.environ | {
        "JAX_PLATFORMS": "cpu",
        "JAX_COMPILATION_CACHE_DIR": str(tmp_path / "jax"),
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
    }

    def run():
        command = [sys.executable, "-c", script]
        return subprocess.check_output(command, env=environment, text=True).strip()

    assert run() == "0.0"
    shutil.rmtree(folder)
    assert run() == run() == "0.0"
