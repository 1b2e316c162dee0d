"""The routing rule, with the second CPU device standing in for a GPU. `test_routing` runs this."""

import asyncio
import io
from types import SimpleNamespace

import httpx
import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

import rmtjax as rj
from rmtjax._core import devices, routing
from rmtjax._core.placement import on_host_or_staged
from rmtjax.linalg.gpu.verdicts import assuming
from rmtjax.service.app import create_app
from rmtjax.service.settings import Settings
from rmtjax.simulate import _draws

HOST, GPU = jax.devices()


@pytest.fixture(autouse=True)
def visits(monkeypatch):
    """The GPU's share of the chunks of host input. Work is as if 100,000 times larger."""
    seen = []

    def host_arithmetic(device=None):
        seen.extend([device] * (device == GPU))
        return devices.host_arithmetic(device)

    monkeypatch.setenv("RMTJAX_THREADS", "2")
    monkeypatch.setattr(routing, "_may_have_a_gpu", lambda: True)
    monkeypatch.setattr(routing, "_kind", lambda device: "gpu" if device == GPU else "cpu")
    for rate in "OPERATIONS_A_CORE_SECOND", "BYTES_COPIED_A_SECOND":
        monkeypatch.setattr(routing, rate, getattr(routing, rate) / 1e5)
    for module in routing, _draws:
        monkeypatch.setattr(module, "host_arithmetic", host_arithmetic)
    return seen


def stack_of(*batch, p=24, dtype="f8"):
    tables = np.random.default_rng(0).standard_normal((*batch, p, p))
    return (tables + tables.mT).astype(dtype)


@pytest.mark.parametrize(("given", "used"), [("f8", "f8"), ("f4", "f4"), ("i2", "f8")])
def test_a_large_stack_goes_in_chunks_and_in_the_hosts_precision(visits, given, used):
    stack = stack_of(7, 5, dtype=given).swapaxes(0, 1)
    values, vectors = rj.eigh(stack)
    assert len(visits) > 1
    assert type(values) is type(vectors) is np.ndarray
    assert values.dtype == vectors.dtype == used
    tolerance = 240 * np.finfo(used).eps * abs(values).max()
    assert_allclose(values, np.linalg.eigvalsh(stack.astype(float)), rtol=0, atol=tolerance)
    assert_allclose(vectors * values[..., None, :] @ vectors.mT, stack, rtol=0, atol=tolerance)


def test_what_does_not_repay_the_copy_stays(visits, monkeypatch):
    rj.eigh(stack_of(1))
    rj.eigvalsh(stack_of(1000, p=4))
    rj.simulate.spiked_data(0, 4, 3)
    with jax.default_device(HOST):
        rj.eigh(stack_of(35))
    monkeypatch.setenv("RMTJAX_THREADS", "64")
    rj.eigh(stack_of(35))
    assert not visits


def test_one_setting_overrules_the_rule(visits, monkeypatch):
    monkeypatch.setenv("RMTJAX_DEVICE", "cpu")
    rj.eigh(stack_of(35))
    assert not visits
    assert routing.gpu_name() is None
    monkeypatch.setenv("RMTJAX_DEVICE", "gpu")
    assert_allclose(rj.eigvalsh([[2, 1], [1, 2]]), [1, 3])
    assert len(visits) == 1
    with pytest.raises(ValueError, match="not symmetric"):
        rj.eigvalsh([[2, 1], [5, 2]])


def test_chunks_fit_the_memory_and_a_member_that_does_not_stays(visits, monkeypatch):
    stack = stack_of(32)
    for members, chunks in (0.9, 0), (2, 16):
        monkeypatch.setattr(routing, "chunk_bytes", lambda _, n=members: int(n * stack[0].nbytes))
        rj.eigh(stack)
        assert len(visits) == chunks


def test_the_host_takes_over_when_the_gpu_fails(monkeypatch):
    def full(device=None):
        if device == GPU:
            raise jax.errors.JaxRuntimeError("RESOURCE_EXHAUSTED")
        return devices.host_arithmetic(device)

    for module in routing, _draws:
        monkeypatch.setattr(module, "host_arithmetic", full)
    stack = stack_of(35)
    assert_allclose(rj.eigh(stack)[0], np.linalg.eigvalsh(stack), atol=1e-12)
    assert rj.simulate.factor_returns(0, 40, 50, 3).shape == (3, 40, 50)


@pytest.mark.parametrize("kernels", [True, False])
def test_a_simulation_goes_only_where_a_kernel_serves_and_draws_the_same(visits, kernels):
    with assuming(kernels):
        found = rj.simulate.wishart_eigenvalues(0, 40, 20, 100)
    assert len(visits) == kernels
    with jax.default_device(HOST):
        assert_allclose(found, rj.simulate.wishart_eigenvalues(0, 40, 20, 100), atol=1e-13)
    assert len(visits) == kernels


def test_a_small_table_on_a_gpu_is_worked_on_by_the_host(monkeypatch):
    def where(table):
        return on_host_or_staged(lambda _: np.zeros(()), lambda _: None, table)

    table = jax.device_put(np.ones((20, 5), "f4"), GPU)
    assert where(table).devices() == {GPU}
    assert where(table).dtype == np.float32
    with monkeypatch.context() as patch:
        patch.setenv("RMTJAX_DEVICE", "gpu")
        assert where(table) is None
    monkeypatch.setattr(routing, "MOST_ENTRIES_TO_FETCH", 99)
    assert where(table) is None


def test_the_fit_of_a_small_table_on_a_gpu_compiles_nothing(caplog):
    table = stack_of().astype("f4") + np.arange(24, dtype="f4")[:, None] % 3 * 4
    with jax.log_compiles():
        fit = rj.fit_spikes(jax.device_put(table, GPU), noise="white")
    assert "Compiling" not in caplog.text
    assert fit.spikes.devices() == {GPU}
    assert_allclose(fit.spikes, rj.fit_spikes(table, noise="white").spikes, rtol=1e-6)
    assert len(fit.spikes)


def test_draws_from_a_key_follow_the_default_device():
    for device in HOST, GPU:
        with jax.default_device(device):
            assert rj.simulate.factor_returns(jax.random.key(0), 5, 4, 2).devices() == {device}


def ask_the_service(method, path, **request):
    async def ask():
        transport = httpx.ASGITransport(create_app(Settings()))
        async with httpx.AsyncClient(transport=transport, base_url="http://127.0.0.1") as client:
            return await client.request(method, path, **request)

    return asyncio.run(ask()).raise_for_status().json()


def test_the_service_sends_a_large_stack_to_the_gpu(visits):
    np.save(body := io.BytesIO(), stack := stack_of(100))
    request = {"content": body.getvalue(), "headers": {"Content-Type": "application/x-npy"}}
    request["headers"]["Accept"] = "application/json"
    found = ask_the_service("POST", "/v1/eigh", **request)
    assert visits
    assert_allclose(found["eigenvalues"], np.linalg.eigvalsh(stack), atol=1e-12)


@pytest.mark.parametrize(("setting", "named"), [("auto", "H100"), ("cpu", "cpu")])
def test_the_health_check_names_the_device_in_use(monkeypatch, setting, named):
    monkeypatch.setenv("RMTJAX_DEVICE", setting)
    monkeypatch.setattr(routing, "_gpus", lambda: [SimpleNamespace(device_kind="H100")])
    assert ask_the_service("GET", "/healthz")["device"] == named
