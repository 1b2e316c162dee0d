"""The plain service that anyone would write: FastAPI around `numpy.linalg`.

`/inline` solves on the event loop and `/threaded` in a thread pool; the better one is the peer.
"""

import io
import json
import socket

import numpy as np
import uvicorn
from fastapi import FastAPI, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import JSONResponse

app = FastAPI()


def solve(body, media):
    if media == "application/json":
        values = np.linalg.eigvalsh(np.array(json.loads(body)["matrices"]))
        return JSONResponse({"eigenvalues": values.tolist()})
    file = io.BytesIO()
    np.save(file, np.linalg.eigvalsh(np.load(io.BytesIO(body))))
    return Response(file.getvalue(), media_type=media)


@app.post("/inline")
async def inline(request: Request):
    return solve(await request.body(), request.headers["content-type"])


@app.post("/threaded")
async def threaded(request: Request):
    return await run_in_threadpool(solve, await request.body(), request.headers["content-type"])


if __name__ == "__main__":
    listener = socket.create_server(("127.0.0.1", 0))
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    print(f"Serving on http://127.0.0.1:{listener.getsockname()[1]}", flush=True)
    uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listener])
