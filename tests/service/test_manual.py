"""The calls in docs/service.md need a server, so they are run here."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from benchmarks.service_client import symmetric
from rmtjax.service.settings import Settings

PAGE = (Path(__file__).parents[2] / "docs/service.md").read_text("utf-8")


@pytest.fixture
def example(client, rng, tmp_path, monkeypatch):
    """Gives the block that begins so, aimed at the test's server, in a folder with its files."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    np.save("stack.npy", symmetric(rng, 3, 4))
    np.savetxt("table.csv", rng.standard_normal((50, 8)), delimiter=",")
    page = PAGE.replace(":8000", f":{client.base_url.port}")
    return lambda start: re.search(f"```\\w+\n({start}.*?)```", page, re.S)[1]


@pytest.mark.skipif(not shutil.which("curl"), reason="needs curl")
def test_the_curl_calls(example):
    printed = subprocess.run(["sh", "-ec", example("curl")], capture_output=True, check=True).stdout
    first, second = json.loads(b"[%b]" % printed.replace(b"}{", b"},{"))
    assert first["eigenvalues"] == pytest.approx([1, 3])
    assert second["alpha"] == 0.05
    assert np.load("pairs.npy")["eigenvectors"].shape == (3, 4, 4)


def test_the_python_call(example):
    exec(example("import io"), names := {})
    assert names["pairs"]["eigenvectors"].shape == (3, 4, 4)


def test_every_limit_is_listed():
    limits = [name.upper() for name in Settings.model_fields if name.startswith("max_")]
    assert re.findall(r"^\| `RMTJAX_(\w+)`", PAGE, re.M) == limits
