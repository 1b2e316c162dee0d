"""One request: its body in, its reply out, and the memory and queue places that it holds."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

import numpy as np
from fastapi import Request, Response
from pydantic import BaseModel, ValidationError

from rmtjax.io.arrays import view_npy
from rmtjax.io.output import to_json
from rmtjax.io.question import Question
from rmtjax.io.table import TooLarge
from rmtjax.service.gate import Endpoint, refused
from rmtjax.service.json_arrays import read_json
from rmtjax.service.replies import CHUNK_BYTES, JSON, NPY, LargeReply, accepted, arrays, to_npy
from rmtjax.service.scheduler import SMALL_BYTES, Lane, Scheduler, lane_for
from rmtjax.service.settings import Refusal

CALLER_LEFT = 499  # as nginx logs it
JSON_BYTES_A_NUMBER = 24
REPEATABLE = "columns", "drop", "missing"

Options = TypeVar("Options", bound=BaseModel)
Result = TypeVar("Result")


class Exchange:
    def __init__(self, request: Request, scheduler: Scheduler, held: contextlib.ExitStack) -> None:
        self.request, self.scheduler, self.held = request, scheduler, held
        self.settings, self.reserved = scheduler.settings, 0
        self.media = request.headers.get("content-type", "").partition(";")[0].strip().lower()
        self.reply_media = accepted(request.headers.get("accept") or JSON)

    async def read(
        self, key: str | None, model: type[Options], kinds: tuple[str, ...]
    ) -> tuple[Any, Options]:
        """The array under `key`, or the bytes of a file; and the options, from body or query."""
        if self.media not in kinds:
            raise Refusal(415, f"Content-Type must be {' or '.join(kinds)}, not {self.media!r}.")
        content: Any = await self._body()
        options: dict[str, Any] = {}
        if self.media == NPY:
            content = view_npy(content)
        elif self.media == JSON:
            content, options = await self.scheduler.convert(
                len(content), lambda: read_json(bytes(content), key, self.settings)
            )
        if self.request.scope["query_string"]:
            query = self.request.query_params
            lists = {name: query.getlist(name) for name in REPEATABLE if name in query}
            options = {**query, **lists, **options}
        return content, model.model_validate(options)

    async def _body(self) -> memoryview:
        """Counted as it streams, into one buffer: joining chunks would copy it all again."""
        name = "body_bytes" if self.media == NPY else "text_bytes"
        most = min(self.settings.max_body_bytes, getattr(self.settings, f"max_{name}"))

        def check(size: int) -> None:
            if size > most:
                self.settings.limit("body_bytes", size, "The body's size", 413)
                self.settings.limit(name, size, "The body's size", 413)

        check(declared := int(self.request.headers.get("content-length", 0)))
        self.reserve(declared)
        buffer, size = np.empty(declared, np.uint8).data, 0
        try:
            async with asyncio.timeout(self.settings.max_transfer_seconds):
                while True:
                    message = await self.request.receive()
                    if message["type"] == "http.disconnect":
                        raise Refusal(CALLER_LEFT, "The caller left.")
                    check(end := size + len(chunk := message.get("body", b"")))
                    if end > len(buffer):  # its length was not declared
                        buffer = self._grown(buffer[:size], min(2 * end, most))
                    buffer[size:end], size = chunk, end
                    if not message.get("more_body"):
                        return buffer[:size]
        except TimeoutError:
            raise Refusal(408, "The body took longer than RMTJAX_MAX_TRANSFER_SECONDS.") from None

    def _grown(self, filled: memoryview, size: int) -> memoryview:
        self.reserve(size - len(filled))
        buffer = np.empty(size, np.uint8).data
        buffer[: len(filled)] = filled
        return buffer

    def reserve(self, size: int) -> None:
        if size > SMALL_BYTES:
            self.held.enter_context(self.scheduler.room(size, self.reserved))
            self.reserved += size

    def admit(self, kind: object, work: float, numbers: int) -> Lane:
        """Check a job of `work` operations on or for so many `numbers`, and give it a place."""
        self.settings.limit("numbers", numbers, "The count of numbers")
        self.settings.limit("work", work, "The estimated work, in operations,")
        self.reserve(8 * numbers)
        self.held.enter_context(self.scheduler.place(lane := lane_for(kind, work)))
        return lane

    async def unless_left(self, job: Awaitable[Result]) -> Result:
        """The job's result. It is cancelled if the caller disconnects."""
        task, leaving = asyncio.ensure_future(job), asyncio.ensure_future(self.request.receive())
        try:
            await asyncio.wait([task, leaving], return_when=asyncio.FIRST_COMPLETED)
            if not task.done():
                raise Refusal(CALLER_LEFT, "The caller left.")
            return task.result()
        finally:
            task.cancel()
            leaving.cancel()

    async def reply(self, fields: dict[str, Any]) -> Response:
        numbers = sum(array.size for array in arrays(fields))
        if self.reply_media == NPY and not any(True for _ in arrays(fields)):
            raise Refusal(406, f"This reply holds no array: Accept must allow {JSON}.")
        encode, size = (to_json, JSON_BYTES_A_NUMBER) if self.reply_media == JSON else (to_npy, 8)
        content = await self.scheduler.convert(numbers * size, encode, fields)
        if len(content) > CHUNK_BYTES:
            seconds = self.settings.max_transfer_seconds
            return LargeReply(content, self.reply_media, self.held.pop_all(), seconds)
        return Response(content, media_type=self.reply_media)


def endpoint(
    handler: Callable[[Exchange], Awaitable[dict[str, Any]]], scheduler: Scheduler
) -> Endpoint:
    """A route that replies with the handler's fields, or with the cause of its refusal."""

    async def respond(request: Request) -> Response:
        try:
            with contextlib.ExitStack() as held:
                exchange = Exchange(request, scheduler, held)
                return await exchange.reply(await handler(exchange))
        except Refusal as refusal:
            return refused(refusal)
        except ValidationError as error:
            causes = (f"{'.'.join(map(str, e['loc']))}: {e['msg']}." for e in error.errors()[:5])
            return refused(Refusal(422, " ".join(causes)))
        except Question as asked:
            answers = [answer._asdict() for answer in asked.answers]
            return refused(Refusal(422, str(asked), question=asked.text, answers=answers))
        except ValueError as error:
            return refused(Refusal(413 if isinstance(error, TooLarge) else 422, str(error)))

    return respond
