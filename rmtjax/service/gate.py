"""What every request passes first: the check of who is calling, and the metrics."""

import functools
import hmac
import time
from collections.abc import Awaitable, Callable
from typing import Any
from urllib.parse import urlsplit

from fastapi import Request
from fastapi.responses import JSONResponse, Response
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from rmtjax.service.settings import Refusal, Settings, is_loopback

Endpoint = Callable[[Request], Awaitable[Response]]

# These hold nothing of any caller's, and a browser or a health check has no token to send.
OPEN_PATHS = ("/", "/page.js", "/healthz", "/openapi.json")
HEADERS_OF_REFUSALS = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "1"}}
SECONDS = (0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30, 100)


class Metrics:
    def __init__(self) -> None:
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)
        ours: dict[str, Any] = {"namespace": "rmtjax", "registry": self.registry}
        self.seconds = Histogram(
            "request_seconds", "Time to answer.", ["route", "status"], buckets=SECONDS, **ours
        )
        self.merged = Histogram(
            "merged_requests", "Requests in a batch.", buckets=(1, 2, 4, 8, 16, 32, 64), **ours
        )
        self.queued = Gauge("queued_requests", "Requests waiting or running.", **ours)
        self.held = Gauge("held_bytes", "Bytes reserved for large requests.", **ours)
        self.shortages = Counter("out_of_memory", "Batches that did not fit in memory.", **ours)


def refused(refusal: Refusal) -> Response:
    headers = HEADERS_OF_REFUSALS.get(refusal.status)
    detail = str(refusal)[:500].encode(errors="replace").decode()
    return JSONResponse({"detail": detail, **refusal.fields}, refusal.status, headers)


class Gate:
    """The outermost application. It calls the `posts` itself, by path: the way to them through
    FastAPI's layers takes longer than a small request's own work."""

    def __init__(
        self, app: ASGIApp, posts: dict[str, Endpoint], settings: Settings, metrics: Metrics
    ) -> None:
        self.app, self.posts, self.loopback = app, posts, is_loopback(settings.host)
        self.token = settings.token and settings.token.get_secret_value().strip().encode()
        self.seconds = functools.cache(metrics.seconds.labels)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        started, status = time.perf_counter(), 500

        async def watch(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        path = scope["path"]
        try:
            if refusal := self._refusal(scope):
                await refused(refusal)(scope, receive, watch)
            elif scope["method"] == "POST" and path in self.posts:
                response = await self.posts[path](Request(scope, receive))
                await response(scope, receive, watch)
            else:
                await self.app(scope, receive, watch)
        finally:
            known = path in self.posts or path in (*OPEN_PATHS, "/metrics")
            route = path if known else "other"  # never a caller's own text
            self.seconds(route, status).observe(time.perf_counter() - started)

    def _refusal(self, scope: Scope) -> Refusal | None:
        headers = dict(scope["headers"])
        if self.token:
            scheme, _, token = headers.get(b"authorization", b"").partition(b" ")
            known = hmac.compare_digest(token.strip(), self.token) and scheme.lower() == b"bearer"
            if not known and scope["path"] not in OPEN_PATHS:
                advice = "Send the service's token as 'Authorization: Bearer TOKEN'."
                return Refusal(401, "The token is wrong." if token.strip() else advice)
        if not self.loopback:
            return None
        host = headers.get(b"host", b"")
        if not _is_local(host):
            return Refusal(403, "The Host header must name this machine, as localhost does.")
        if headers.get(b"origin", b"http://" + host) != b"http://" + host:
            return Refusal(403, "The Origin header names another site, whose pages may not call.")
        return None


@functools.lru_cache(16)
def _is_local(host: bytes) -> bool:
    try:
        return is_loopback(urlsplit("//" + host.decode()).hostname or "")
    except ValueError:
        return False
