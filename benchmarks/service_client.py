"""Servers started on loopback, and a client light enough to share their cores."""

import asyncio
import contextlib
import io
import json
import os
import re
import socket
import subprocess
import sys

import numpy as np

JSON, NPY = "application/json", "application/x-npy"


@contextlib.contextmanager
def started(*arguments, **environment):
    """The process of `python -m ARGUMENTS`, and the port that it announces."""
    command = [sys.executable, "-m", *(arguments or ("rmtjax.cli", "serve", "--port", "0"))]
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=os.environ | environment) as server:
        try:
            yield server, int(server.stdout.readline().rpartition(b":")[2])
        finally:
            server.terminate()


def npy(array):
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


def encoded(array, media, key="matrices"):
    return npy(array) if media == NPY else json.dumps({key: array.tolist()}).encode()


def symmetric(rng, *shape):
    """Matrices of `shape[-1]` rows, behind the other axes."""
    square = rng.standard_normal((*shape, shape[-1]))
    return square + square.swapaxes(-1, -2)


def message(path, body, media):
    head = (
        f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Type: {media}\r\n"
        f"Accept: {media}\r\nContent-Length: {len(body)}\r\n\r\n"
    )
    return head.encode() + body


@contextlib.asynccontextmanager
async def connection(port):
    """A function that sends a whole HTTP message, and gives the reply's status and body."""
    loop = asyncio.get_running_loop()

    async def more():
        if not (chunk := await loop.sock_recv(link, 2**16)):
            raise ConnectionError("The server hung up.")
        return chunk

    async def call(request):
        await loop.sock_sendall(link, request)
        reply = bytearray()
        while (start := reply.find(b"\r\n\r\n") + 4) < 4:
            reply += await more()
        end = start + int(re.search(rb"content-length: (\d+)", reply[:start])[1])
        while len(reply) < end:
            reply += await more()
        return int(reply[9:12]), bytes(reply[start:])

    with socket.create_connection(("127.0.0.1", port)) as link:
        link.setblocking(False)
        link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        yield call
