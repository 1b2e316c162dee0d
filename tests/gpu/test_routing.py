import os
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

import rmtjax as rj
from rmtjax._core import routing


def run(*arguments, **environment):
    options = {"env": os.environ | environment, "capture_output": True, "text": True}
    done = subprocess.run([sys.executable, *arguments], cwd=Path(__file__).parents[2], **options)
    assert not done.returncode, done.stdout + done.stderr


def test_the_rule_with_a_second_cpu_device_as_the_gpu():
    tests = Path(__file__).with_name("with_a_stand_in.py")
    run("-m", "pytest", "-q", tests, JAX_PLATFORMS="cpu", JAX_NUM_CPU_DEVICES="2")


NUMPY_ONLY = """
import numpy as np
import rmtjax as rj
from rmtjax._core import routing

routing._may_have_a_gpu = lambda: False
routing.LEAST_SECONDS_SAVED, routing.OPERATIONS_A_CORE_SECOND = 0, 1
X = np.random.default_rng(0).standard_normal((100, 20)) + np.arange(100)[:, None] % 3
rj.eigh(rj.covariance(X))
assert routing.gpu_name() is None
"""


def test_work_on_numpy_arrays_starts_no_back_end():
    """Any that starts here fails, as a TPU does if another process has it."""
    run("-c", NUMPY_ONLY, JAX_PLATFORMS="taken")


def test_host_input_works_where_jax_has_no_cpu(monkeypatch):
    def local_devices(backend=None, real=jax.local_devices):
        if backend == "cpu":
            raise RuntimeError("Unknown backend cpu")
        return real()

    monkeypatch.setattr(jax, "local_devices", local_devices)
    assert rj.Semicircle().cdf(0) == pytest.approx(0.5, abs=1e-15)
    assert rj.simulate.factor_returns(0, 5, 4).dtype == np.float64
    assert_allclose(rj.eigvalsh(jax.numpy.eye(2)), 1)


@pytest.mark.parametrize(("value", "cause"), [("tpu", "auto, cpu or gpu"), ("gpu", "no GPU")])
def test_a_setting_that_cannot_be_met_is_refused(monkeypatch, value, cause):
    monkeypatch.setenv("RMTJAX_DEVICE", value)
    monkeypatch.setattr(routing, "_may_have_a_gpu", lambda: False)
    with pytest.raises(ValueError, match=cause):
        rj.eigvalsh(np.eye(2))
