"""The manual's script for a cluster, run as two processes with two devices each."""

import os
import re
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np

import rmtjax as rj

ROOT = Path(__file__).parents[2]
BEFORE = """
import functools, jax
from jaxlib import _jax
jax.config.update("jax_num_cpu_devices", 2)
# gloo would listen on the host's public address, and JAX has no option against that.
_jax.make_gloo_tcp_collectives = functools.partial(
    _jax.make_gloo_tcp_collectives, hostname="127.0.0.1"
)
"""
AFTER = r"""
import json, re
from jax.experimental.multihost_utils import process_allgather

np.save(f"spikes{this_host}.npy", fit.spikes)

def on_each_device(X):
    return rj.Moments.empty(8).update(X).psum("rows")

by_hand = jax.shard_map(on_each_device, mesh=by_rows.mesh, in_specs=by_rows.spec, out_specs=jax.P())
weighted = lambda X: rj.Moments.empty(8).update(X, weights=1 + 0 * X[:, 0])
found = []
for update in rj.Moments.empty(8).update, weighted, by_hand:
    program = jax.jit(update).lower(batch).compile()
    moved = re.findall(r"= (.*?) (?:all-\w+|all-to-all|collective-permute)\(", program.as_text())
    sizes = [np.prod(json.loads(shape)) for shape in re.findall(r"\[[\d,]*\]", " ".join(moved))]
    assert max(sizes) == 64, moved
    found.append(np.asarray(program(batch).covariance))
np.testing.assert_allclose(found[1:], [found[0]] * 2, atol=1e-5)
merged = process_allgather(rj.Moments.empty(8).update(rows)).sum()
np.testing.assert_allclose(merged.covariance, moments.covariance, atol=1e-5)
"""


def test_two_processes_fit_sharded_batches_without_gathering_rows(rng, tmp_path):
    X = 1e3 + rng.standard_normal((2, 2048, 8)) + rng.standard_normal((2, 2048, 1))
    X = X.astype(np.float32)
    for host, rows in enumerate(X):
        np.save(tmp_path / f"rows{host}.npy", rows)
    (script,) = re.findall(r"```py\n(.*?)```", (ROOT / "docs/scaling.md").read_text(), re.DOTALL)
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    settings = {"JAX_PLATFORMS": "cpu", "PYTHONPATH": str(ROOT), "no_grpc_proxy": "127.0.0.1"}
    options = {"env": os.environ | settings, "cwd": tmp_path, "text": True}
    command = [sys.executable, "-c", BEFORE + script + AFTER, address, "2"]
    processes = [
        subprocess.Popen(
            [*command, host], stdout=subprocess.PIPE, stderr=subprocess.PIPE, **options
        )
        for host in "01"
    ]
    try:
        outputs = [process.communicate(timeout=600) for process in processes]
    finally:
        for process in processes:
            process.kill()
    assert not any(process.returncode for process in processes), outputs[0][1] + outputs[1][1]
    expected = rj.fit_spikes(X.reshape(-1, 8))
    for host in "01":
        np.testing.assert_allclose(np.load(tmp_path / f"spikes{host}.npy"), expected.spikes, 1e-5)
