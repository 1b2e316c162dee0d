"""The application: its routes, and the server that runs it."""

import contextlib
import gc
import signal
import socket
import sys
from collections.abc import AsyncIterator, Callable
from importlib import metadata, resources
from typing import Any

import uvicorn
from fastapi import FastAPI, Response
from fastapi.responses import HTMLResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from rmtjax._core.routing import gpu_name
from rmtjax.service import draws, files, fits, matrices, reports
from rmtjax.service.exchange import endpoint
from rmtjax.service.gate import Gate, Metrics
from rmtjax.service.replies import JSON, NPY
from rmtjax.service.scheduler import Scheduler
from rmtjax.service.schema import operation
from rmtjax.service.settings import Settings

# Python's 5 ms would be lost to a busy thread at every step of a small request.
SWITCH_SECONDS = 5e-4
PAGE_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'unsafe-inline'; img-src data:; "
    "connect-src 'self'; frame-ancestors 'none'"
)

ROUTES: dict[str, tuple[Any, dict[str, Any]]] = {
    "eigvalsh": (
        matrices.eigenvalues,
        operation(
            matrices.NoOptions,
            "matrices",
            (JSON, NPY),
            {"matrices": [[2, 1], [1, 2]]},
            {"eigenvalues": [1, 3]},
        ),
    ),
    "eigh": (
        matrices.eigenpairs,
        operation(
            matrices.NoOptions,
            "matrices",
            (JSON, NPY),
            {"matrices": [[3, 0], [0, 1]]},
            {"eigenvalues": [1, 3], "eigenvectors": [[0, 1], [1, 0]]},
        ),
    ),
    "fit": (
        fits.fit,
        operation(
            fits.FitOptions,
            "data",
            (JSON, NPY, *files.FILES),
            {"data": [[1, 2, 0], [2, 1, 1], [0, 0, 2], [1, 3, 1], [3, 1, 0]], "noise": "white"},
            {"rank": 0, "spikes": [], "noise_variance": 1.1, "pvalues": [], "status": 0},
        ),
    ),
    "read": (
        files.read,
        operation(files.FileOptions, None, files.FILES, {}, {"shape": [2, 1], "columns": ["a"]}),
    ),
    "report": (
        reports.report,
        operation(reports.ReportOptions, None, files.FILES, {}, {"files": {}, "zip": "UEsDBA..."}),
    ),
    "simulate": (
        draws.simulate,
        operation(
            draws.SimulateOptions,
            None,
            (JSON,),
            {"dof": 400, "p": 200, "spikes": [3], "top": 1, "draws": 2},
            {"eigenvalues": [[3.61], [3.88]]},
        ),
    ),
}


def create_app(settings: Settings) -> Gate:
    metrics = Metrics()
    scheduler = Scheduler(settings, metrics)
    health = {"status": "ok", "device": gpu_name() or "cpu"}
    folder = resources.files("rmtjax.service")
    page, script = (folder.joinpath(name).read_text("utf-8") for name in ("page.html", "page.js"))

    @contextlib.asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        with contextlib.closing(scheduler):
            yield

    # FastAPI's documentation pages load scripts from another site.
    app = FastAPI(
        title="rmtjax",
        version=metadata.version("rmtjax"),
        lifespan=lifespan,
        docs_url=None,
        redoc_url=None,
    )
    posts = {f"/v1/{name}": endpoint(handler, scheduler) for name, (handler, _) in ROUTES.items()}
    for name, (handler, schema) in ROUTES.items():
        described = {"name": name, "description": handler.__doc__, "openapi_extra": schema}
        app.post(f"/v1/{name}", **described)(posts[f"/v1/{name}"])

    @app.get("/healthz")
    async def healthz() -> dict[str, str]:
        return health

    @app.get("/metrics", response_class=Response)
    async def prometheus() -> Response:
        return Response(generate_latest(metrics.registry), media_type=CONTENT_TYPE_LATEST)

    @app.get("/", include_in_schema=False)
    async def index() -> Response:
        return HTMLResponse(page, headers={"Content-Security-Policy": PAGE_POLICY})

    @app.get("/page.js", include_in_schema=False)
    async def page_script() -> Response:
        return Response(script, media_type="text/javascript")

    return Gate(app, posts, settings, metrics)


def serve(host: str, port: int, announce: Callable[[str], object]) -> None:
    """Serve until SIGTERM or Ctrl-C, then finish the accepted requests. Port 0 is any free one."""
    settings = Settings(host=host)
    settings.check_address()
    family, name = (socket.AF_INET6, f"[{host}]") if ":" in host else (socket.AF_INET, host)
    with socket.create_server((host, port), family=family) as listener:
        matrices.warm_up()
        sys.setswitchinterval(SWITCH_SECONDS)
        # Not every event loop turns Nagle's 40 ms delay off on a socket that it is handed.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        server = uvicorn.Server(
            uvicorn.Config(
                create_app(settings), log_level="warning", proxy_headers=False, ws="none"
            )
        )
        # uvicorn raises the signal again once it has stopped, which would report a failure.
        signal.signal(signal.SIGTERM, server.handle_exit)
        gc.freeze()  # or each full collection would walk all of JAX, and pause every caller
        announce(f"http://{name}:{listener.getsockname()[1]}")
        server.run([listener])
