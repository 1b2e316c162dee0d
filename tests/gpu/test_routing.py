import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

import rmtjax as rj
from rmtjax._core import routing
from rmtjax.simulate import _draws
from tests.lowering import assert_lowers_for_accelerators


def run(*arguments, **environment):
    options = {"env": os.environ | environment, "capture_output": True, "text": True}
    done = subprocess.run([sys.executable, *arguments], cwd=Path(__file__).parents[2], **options)
    assert not done.returncode, done.stdout + done.stderr


def test_the_rule_with_a_second_cpu_device_as_the_gpu():
    tests = Path(__file__).with_name("with_a_stand_in.py")
    run("-m", "pytest", "-q", tests, JAX_PLATFORMS="cpu", JAX_NUM_CPU_DEVICES="2")


TAKEN = """
import sys
import numpy as np
from jax.extend.backend import register_backend_factory
import rmtjax as rj
from rmtjax._core import routing

def taken():
    raise SystemExit("A back end was started, which takes a TPU from the job that has it.")

register_backend_factory("taken", taken)
routing._may_have_a_gpu = lambda: False
routing.LEAST_SECONDS_SAVED, routing.OPERATIONS_A_CORE_SECOND = 0, 1

X = np.random.default_rng(0).standard_normal((100, 20)) + np.arange(100)[:, None] % 3
rj.eigh(rj.covariance(X))
rj.fit_spikes(X).summary()
rj.top_eigh(np.kron(X.T @ X, np.eye(40) + 1), 1)
assert routing.gpu_name() is None

from rmtjax.cli import main
sys.argv[1:] = "simulate --p 3 --dof 5 --draws 8".split()  # which needs XLA for the CPU
sys.exit(main())
"""


def test_work_on_numpy_arrays_and_the_command_take_no_accelerator():
    run("-c", TAKEN, JAX_PLATFORMS="")


WITHOUT_THE_CPU = """
import jax
from jax._src.xla_bridge import make_cpu_client
from jax.extend.backend import register_backend_factory
from numpy.testing import assert_allclose
import rmtjax as rj

register_backend_factory("card", make_cpu_client)
assert_allclose(rj.Semicircle().cdf(0), 0.5, 1e-15)
assert rj.simulate.factor_returns(0, 5, 4).dtype == float
assert_allclose(rj.eigvalsh(jax.numpy.eye(2)), 1)
"""


def test_host_input_works_where_jax_has_no_back_end_named_cpu():
    run("-c", WITHOUT_THE_CPU, JAX_PLATFORMS="card")


@pytest.mark.parametrize("platform", ["gpu", "tpu"])
def test_an_accelerator_gets_large_chunks_and_little_padding(monkeypatch, platform):
    device = SimpleNamespace(platform=platform, memory_stats=lambda: None)
    monkeypatch.setenv("RMTJAX_DEVICE", "cpu")
    monkeypatch.setattr(_draws, "host_device", lambda: device)
    monkeypatch.setattr(_draws, "_gather", lambda *arguments: arguments[-2:])
    monkeypatch.setattr(_draws, "default_devices", lambda: [device])
    sampler = SimpleNamespace(entries=400, gpus_for=lambda _: [])
    assert _draws._for_the_host(sampler, 0, (), 4097, 0) == ([device], 8192)
    traced = jax.make_jaxpr(lambda key: rj.simulate.factor_returns(key, 20, 20, 8192))
    assert "scan" not in str(traced(jax.random.key(0)))


@pytest.mark.parametrize("solve", [rj.eigh, rj.svd, lambda S: rj.top_eigh(S, 1), rj.spectrum])
def test_float64_lowers_for_a_tpu(x64, solve):
    assert_lowers_for_accelerators(solve, np.ones((2, 5, 5)))


@pytest.mark.parametrize(("value", "cause"), [("tpu", "auto, cpu or gpu"), ("gpu", "no GPU")])
def test_a_setting_that_cannot_be_met_is_refused(monkeypatch, value, cause):
    monkeypatch.setenv("RMTJAX_DEVICE", value)
    monkeypatch.setattr(routing, "_may_have_a_gpu", lambda: False)
    with pytest.raises(ValueError, match=cause):
        rj.eigvalsh(np.eye(2))


def test_a_long_stack_is_fitted_in_chunks(rng, monkeypatch):
    monkeypatch.setattr("rmtjax.inference.fit.MOST_ENTRIES_AT_ONCE", 3 * 21 * 6)
    X, weights = rng.standard_normal((7, 21, 6)) * [4, 1, 1, 1, 1, 1], np.linspace(1, 2, 21)

    def fit(X, weights):
        return rj.fit_spikes(X, rank=1, noise="white", method="inversion", weights=weights)

    found, expected = jax.jit(fit)(X, weights), fit(X, weights)
    assert_allclose(found.spikes, expected.spikes, rtol=1e-4)
    assert_allclose(found.components, expected.components, atol=1e-4)
