import contextlib
import re
import signal
import socket
import time

import httpx
import numpy as np
import pytest
from prometheus_client.parser import text_string_to_metric_families

from benchmarks.service_client import JSON, NPY, encoded, message, npy, started
from rmtjax.service.settings import Settings

ONE = {"matrices": [[1]]}


@contextlib.contextmanager
def upload(port, length, token=""):
    """A connection that has announced a body, and been told to go on. None of it is sent yet."""
    head = message("/v1/eigvalsh", b"", NPY).replace(b"Length: 0\r\n", b"Length: %d\r\n" % length)
    with socket.create_connection(("127.0.0.1", port), timeout=60) as link:
        link.sendall(head[:-2] + f"Authorization: Bearer {token}\r\n".encode())
        link.sendall(b"Expect: 100-continue\r\n\r\n")
        yield link, int(link.recv(4096)[9:12])


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "192.0.2.1", "example.org", ""])
def test_any_address_but_loopback_needs_a_token(host, token):
    with pytest.raises(ValueError, match="RMTJAX_TOKEN"):
        Settings(host=host, token=None).check_address()
    with pytest.raises(ValueError, match="at least 16"):
        Settings(host=host, token="short").check_address()
    Settings(host=host, token=token).check_address()
    assert token not in repr(Settings(token=token))


@pytest.mark.parametrize("sent", ["", "Bearer wrong", "Basic {}", "Bearer {}x", "{}"])
def test_a_wrong_token_opens_nothing_but_the_health_check_and_the_page(strict, token, sent):
    headers = {"Authorization": sent.format(token)}
    assert strict.post("/v1/eigvalsh", json=ONE, headers=headers).status_code == 401
    assert strict.get("/metrics", headers=headers).status_code == 401
    assert strict.get("/healthz", headers=headers).json()["status"] == "ok"
    assert strict.post("/v1/eigvalsh", json=ONE).status_code == 200


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "localhost:9"}, 200),
        ({"Host": "[::1]:9", "Origin": "http://[::1]:9"}, 200),
        ({"Host": "example.org"}, 403),
        ({"Host": "127.0.0.1.example.org"}, 403),
        ({"Host": "[oops"}, 403),
        ({"Origin": "https://example.org"}, 403),
        ({"Origin": "http://127.0.0.1:1"}, 403),
        ({"Origin": "null"}, 403),
    ],
)
def test_another_site_cannot_drive_it(client, headers, status):
    assert client.post("/v1/eigvalsh", json=ONE, headers=headers).status_code == status


@pytest.mark.parametrize(
    ("route", "media", "body", "status", "limit"),
    [
        ("eigvalsh", NPY, bytes(2**20 + 1), 413, "BODY_BYTES"),
        ("eigvalsh", NPY, [bytes(2**16)] * 17, 413, "BODY_BYTES"),  # of no declared length
        ("eigvalsh", JSON, bytes(2**12 + 1), 413, "TEXT_BYTES"),
        ("eigvalsh", JSON, encoded(np.ones((1,) * 4), JSON), 422, "JSON_DEPTH"),
        ("eigvalsh", NPY, npy(np.eye(21)), 422, "P"),
        ("eigvalsh", NPY, npy(np.ones((51, 1, 1))), 422, "BATCH"),
        ("eigvalsh", NPY, npy(np.ones((50, 20, 20))), 422, "NUMBERS"),
        ("eigh", NPY, npy(np.ones((30, 20, 20))), 422, "WORK"),
        ("simulate", JSON, '{"p": 2, "dof": 2, "draws": 1001}', 422, "DRAWS"),
        ("simulate", JSON, '{"p": 900, "dof": 900, "draws": 1}', 422, "WORK"),
        ("simulate", JSON, '{"p": 1e14, "dof": 1e14}', 422, "NUMBERS"),
    ],
    ids=range(11),
)
def test_each_limit_refuses_by_name(strict, route, media, body, status, limit):
    reply = strict.post(f"/v1/{route}", content=body, headers={"Content-Type": media})
    assert reply.status_code == status
    assert f"RMTJAX_MAX_{limit} " in reply.json()["detail"]


def test_a_body_of_no_declared_length_is_read(client):
    body = npy(np.diag([3.0, 1, 2]))
    chunks = [body[start : start + 7] for start in range(0, len(body), 7)]
    reply = client.post("/v1/eigvalsh", content=chunks, headers={"Content-Type": NPY})
    assert reply.json() == {"eigenvalues": [1, 2, 3]}


def test_a_stalled_upload_holds_up_only_large_ones_and_is_timed_out(strict, token):
    port = strict.base_url.port
    with upload(port, 2**40, token) as (_, status):
        assert status == 413
    with upload(port, 2**20, token) as (stalled, status), upload(port, 2**19, token) as (_, second):
        assert (status, second) == (100, 429)
        assert strict.post("/v1/eigvalsh", json=ONE).status_code == 200
        assert stalled.recv(4096).startswith(b"HTTP/1.1 408")
    assert "rmtjax_held_bytes 0.0" in strict.get("/metrics").text


def test_a_reply_that_is_not_read_counts_as_memory_in_use_until_its_caller_leaves(client):
    def held():
        return float(re.search(r"^rmtjax_held_bytes (.*)", client.get("/metrics").text, re.M)[1])

    with socket.create_connection(("127.0.0.1", client.base_url.port), timeout=60) as link:
        link.sendall(message("/v1/eigh", npy(np.ones((2**20, 2, 2), "i1")), NPY))
        assert link.recv(12) == b"HTTP/1.1 200"
        assert held() > 2**25
    assert any(time.sleep(0.05) or not held() for _ in range(600))


def test_metrics_count_requests_and_hold_no_text_of_a_caller(client):
    client.post("/v1/eigvalsh", json=ONE)
    assert client.get("/made-up").status_code == 404
    assert client.get("/v1/eigvalsh").status_code == 405
    families = text_string_to_metric_families(client.get("/metrics").text)
    labels = [sample.labels for family in families for sample in family.samples]
    assert {"route": "/v1/eigvalsh", "status": "200"} in labels
    assert {"route": "other", "status": "404"} in labels


def test_sigterm_finishes_an_accepted_request_and_exits_cleanly():
    body = npy(np.eye(2))
    with started() as (server, port), upload(port, len(body)) as (link, _):
        server.send_signal(signal.SIGTERM)
        with pytest.raises(httpx.TransportError):  # noqa: PT012
            for _ in range(600):
                httpx.get(f"http://127.0.0.1:{port}/healthz", trust_env=False, verify=False)
                time.sleep(0.1)
        link.sendall(body)
        with link.makefile("rb") as reply:
            assert reply.read().endswith(npy(np.ones(2)))
        assert server.wait(60) == 0
