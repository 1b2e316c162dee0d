"""Run by test_scaling.py, alone on four devices or as one of two processes with two each."""

import functools
import re
import sys

import jax
import numpy as np
from jax.experimental.multihost_utils import process_allgather
from jax.sharding import AxisType, NamedSharding
from jaxlib import _jax

import rmtjax as rj


def communication(function, argument):
    """The result, and the collective operations on more than a few numbers that made it."""
    program = jax.jit(function).lower(argument).compile()
    pattern = r"= \(?\w+\[([\d,]*)\].*? (all-\w+|all-to-all|collective-permute|reduce-scatter)\("
    found = re.findall(pattern, program.as_text())
    return program(argument), [(name, shape) for shape, name in found if shape]


def gathered(array):
    return process_allgather(array, tiled=True)


def spread(array, mesh):
    sharding = NamedSharding(mesh, jax.P("batch"))
    return jax.make_array_from_callback(array.shape, sharding, lambda index: array[index])


def draw(key, draws):
    return rj.simulate.wishart_eigenvalues(key, 40, 30, draws, [3], top=2)


def check_samplers(alone):
    key, expected = jax.random.key(5), draw(5, 1000)
    found = draw(key, 1000)
    assert len(found.sharding.device_set) == 4
    assert found.addressable_shards[0].data.shape == (250, 2)
    np.testing.assert_allclose(gathered(found), expected, rtol=1e-5)
    if alone:
        np.testing.assert_allclose(draw(key, 999), expected[:999], rtol=1e-5)
        with jax.set_mesh(jax.make_mesh((2, 2), ("rows", "columns"))):
            found, moves = communication(lambda key: draw(key, 1000), key)
        assert len(found.sharding.device_set) == 4
        assert moves == []
        np.testing.assert_allclose(found, expected, rtol=1e-5)


def check_stacks(mesh, with_fit):
    X = np.random.default_rng(0).standard_normal((8, 30, 6)).astype(np.float32)
    X[..., 0] *= 4

    def solve(X):
        S = rj.covariance(X)
        fitted = (
            [rj.fit_spikes(X, rank=1, noise="white", method="inversion").spikes] if with_fit else []
        )
        return [rj.eigvalsh(S), rj.eigh(S)[0], rj.spectrum(X).eigenvalues[:, ::-1], *fitted]

    results, moves = communication(solve, spread(X, mesh))
    assert moves == [], moves
    expected = np.linalg.eigvalsh([np.cov(table.T) for table in X])
    for result in results:
        assert len(result.addressable_shards[0].data) == 2
    for result in results[:3]:
        np.testing.assert_allclose(gathered(result), expected, rtol=1e-4)
    if with_fit:
        np.testing.assert_allclose(results[3][:, 0], expected[:, -1], rtol=0.1)


def check_rows(mesh):
    X = np.random.default_rng(0).standard_normal((400, 6)).astype(np.float32) + 5
    S, moves = communication(rj.covariance, spread(X, mesh))
    np.testing.assert_allclose(S.addressable_data(0), np.cov(X.T), atol=1e-5)
    # The rest concerns the mean: single rows.
    assert [move for move in moves if move[1] not in ("6", "1,6")] == [("all-reduce", "6,6")], moves


if __name__ == "__main__":
    alone = len(sys.argv) == 1
    jax.config.update("jax_num_cpu_devices", 4 if alone else 2)
    if not alone:
        address, process = sys.argv[1:]
        # gloo would listen on the host's public address, and JAX has no option against that.
        _jax.make_gloo_tcp_collectives = functools.partial(
            _jax.make_gloo_tcp_collectives, hostname="127.0.0.1"
        )
        jax.distributed.initialize(
            address, 2, int(process), coordinator_bind_address=address, initialization_timeout=120
        )
    check_samplers(alone)
    for axis_type in [AxisType.Auto, AxisType.Explicit][: 1 + alone]:
        mesh = jax.make_mesh((4,), ("batch",), axis_types=(axis_type,))
        check_stacks(mesh, with_fit=alone and axis_type == AxisType.Auto)
        check_rows(mesh)
