import os
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

from rmtjax._core.arrays import as_floats
from rmtjax._core.devices import boundary


@boundary
def plus_tiny(x, y=1e-12):
    x, y = as_floats(x=x, y=y)
    return jnp.add(x, y)


@pytest.mark.parametrize("value", [[1], np.ones(1, "i1"), np.ones(1, "f4"), pd.Series([True])])
def test_host_input_gets_float64_and_leaves_the_flag_alone(value):
    result = plus_tiny(value)
    assert type(result) is np.ndarray
    assert result.flags.writeable
    assert result[0] == 1 + 1e-12
    assert not jax.config.jax_enable_x64


@pytest.mark.usefixtures("x64")
@pytest.mark.parametrize(
    ("given", "used"), [("bfloat16", "f4"), ("f4", "f4"), ("f8", "f8"), ("c8", "c8")]
)
def test_jax_input_decides_the_dtype(given, used):
    result = plus_tiny(jnp.ones(2, given), np.ones(2))
    assert isinstance(result, jax.Array)
    assert result.dtype == used


def test_a_host_call_inside_a_trace_is_evaluated_at_once():
    seen = []
    jax.jit(lambda: seen.append(plus_tiny(1.0)))()
    assert seen == [1 + 1e-12]


@pytest.mark.parametrize(
    "value",
    [
        np.ma.array([1, 2], mask=[0, 1]),
        [np.ma.array([1, 2], mask=[0, 1])],
        [([1.0], np.ma.array([2], mask=[1]))],
        [1, np.ma.masked],
        pd.DataFrame([[1, None]], dtype="Int64"),
        [1, None],
    ],
)
def test_missing_entries_become_nan(value):
    np.testing.assert_array_equal(plus_tiny(value, 0).ravel(), [1, np.nan])


@pytest.mark.parametrize(
    ("value", "cause"),
    [([[1], [1, 2]], "ragged"), (["a"], "text"), (None, "None"), (pd.Series([1, "b"]), "'b'")],
)
def test_what_is_not_numeric_is_refused_by_name(value, cause):
    with pytest.raises(ValueError, match=f"^x .*{cause}"):
        plus_tiny(value)


FORKING = """
import multiprocessing
import numpy as np
import rmtjax as rj

def child():
    print(rj.eigvalsh(np.eye(2)), flush=True)
    try:
        rj.TracyWidom().cdf(np.zeros(10**6))
    except RuntimeError as error:
        print(error, flush=True)

rj.TracyWidom().cdf(0)
process = multiprocessing.get_context("fork").Process(target=child, daemon=True)
process.start()
process.join(100)
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_works_or_is_told_to_spawn():
    printed = subprocess.run([sys.executable, "-c", FORKING], capture_output=True, text=True).stdout
    assert printed.startswith("[1. 1.]")
    assert "spawn" in printed
