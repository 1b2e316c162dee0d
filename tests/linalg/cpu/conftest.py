import os
import subprocess
import sys
import textwrap

import jax
import pytest


@pytest.fixture(autouse=True)
def on_the_cpu():
    with jax.default_device(jax.devices("cpu")[0]), jax.enable_x64(True):
        yield


@pytest.fixture
def python():
    """Run a script in a new process, with some more environment, and return what it prints."""

    def run(script, **environment):
        command = [sys.executable, "-c", textwrap.dedent(script)]
        environment = os.environ | {"JAX_PLATFORMS": "cpu"} | environment
        done = subprocess.run(command, env=environment, text=True, capture_output=True, timeout=300)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    return run
