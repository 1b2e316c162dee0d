"""Replies: their format, and their way out."""

import asyncio
import contextlib
import functools
import io
from collections.abc import Iterator
from typing import Any

import numpy as np
from fastapi import Response
from numpy.lib import format as npy
from starlette.types import Receive, Scope, Send

from rmtjax.service.settings import Refusal

JSON, NPY, CSV = "application/json", "application/x-npy", "text/csv"
FILE = "application/octet-stream"
CHUNK_BYTES = 2**20


class LargeReply(Response):
    """Sent as fast as it is read. Its memory stays reserved, in `held`, until it has left."""

    def __init__(
        self, content: bytes, media: str, held: contextlib.ExitStack, seconds: float
    ) -> None:
        super().__init__(content, media_type=media)
        self.held, self.seconds = held, seconds

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        with self.held, contextlib.suppress(TimeoutError):  # the server then hangs up
            async with asyncio.timeout(self.seconds):
                await send(
                    {"type": "http.response.start", "status": 200, "headers": self.raw_headers}
                )
                for start in range(0, len(self.body), CHUNK_BYTES):
                    end = start + CHUNK_BYTES
                    chunk = {"body": self.body[start:end], "more_body": end < len(self.body)}
                    await send({"type": "http.response.body", **chunk})


def accepted(header: str) -> str:
    """The reply's media type: the one with the higher weight, the more specific on a tie."""
    if header in (JSON, NPY):
        return header
    offers = []
    for order, offer in enumerate(header.lower().replace(" ", "").split(",")):
        media, _, weight = offer.partition(";q=")
        media = media.partition(";")[0]
        with contextlib.suppress(ValueError):
            if media in (JSON, NPY, "*/*", "application/*") and float(weight or 1) > 0:
                offers.append((float(weight or 1), "*" not in media, -order, media))
    if not offers:
        raise Refusal(406, f"Accept must allow {JSON} or {NPY}.")
    return NPY if max(offers)[-1] == NPY else JSON


def arrays(fields: dict[str, Any]) -> Iterator[np.ndarray]:
    for value in fields.values():
        if isinstance(value, np.ndarray):
            yield value
        elif isinstance(value, dict):
            yield from arrays(value)


def _record(fields: dict[str, Any]) -> list[tuple[Any, ...]]:
    """The dtype that holds those arrays, in that order."""
    return [
        (name, _record(value)) if isinstance(value, dict) else (name, value.dtype, value.shape)
        for name, value in fields.items()
        if any(True for _ in arrays({name: value}))
    ]


def to_npy(fields: dict[str, Any]) -> bytes:
    """A lone array as it is; several as the fields of one record. Text is left out."""
    first, *others = parts = [np.asarray(array, order="C") for array in arrays(fields)]
    layout = (np.dtype(_record(fields)), ()) if others else (first.dtype, first.shape)
    return b"".join([_npy_header(*layout), *(part.data for part in parts if part.size)])


@functools.lru_cache(1024)
def _npy_header(dtype: np.dtype, shape: tuple[int, ...]) -> bytes:
    file = io.BytesIO()
    header = {"descr": npy.dtype_to_descr(dtype), "fortran_order": False, "shape": shape}
    npy.write_array_header_1_0(file, header)
    return file.getvalue()
