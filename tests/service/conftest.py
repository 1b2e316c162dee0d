import contextlib

import httpx
import pytest

from benchmarks.service_client import started


@contextlib.contextmanager
def serving(**environment):
    """A client of a real server on loopback, whose process is `client.server`."""
    with (
        started(**environment) as (server, port),
        httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=300, trust_env=False) as client,
    ):
        client.server = server
        yield client


@pytest.fixture(scope="session")
def client():
    with serving() as client:
        yield client


@pytest.fixture(scope="session")
def token():
    return "only-for-these-tests"


@pytest.fixture(scope="session")
def strict(token):
    """A server with a token and low limits."""
    limits = {
        "BODY_BYTES": 2**20,
        "TEXT_BYTES": 2**12,
        "JSON_DEPTH": 4,
        "P": 20,
        "BATCH": 50,
        "DRAWS": 1000,
        "NUMBERS": 15_000,
        "WORK": 1e6,
        "HELD_BYTES": 2**20,
        "TRANSFER_SECONDS": 2,
    }
    environment = {f"RMTJAX_MAX_{name}": str(value) for name, value in limits.items()}
    with serving(RMTJAX_TOKEN=token, **environment) as client:
        client.headers["Authorization"] = f"Bearer {token}"
        yield client
