"""JSON bodies, read into an array without a Python object for each number."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import orjson
import simdjson

from rmtjax.service.settings import Refusal, Settings

MOST_OPTIONS = 32
MOST_BYTES_IN_AN_OPTION = 2**22
NOT_NUMBERS = {str: "text", bool: "true or false"}


def read_json(body: bytes, key: str | None, settings: Settings) -> tuple[Any, dict[str, Any]]:
    """The array under `key`, in which null is NaN, and the other entries."""
    try:
        # NaN is no JSON, but Python writes it.
        document = simdjson.Parser().parse(body.replace(b"NaN", b"null") if b"N" in body else body)
    except (ValueError, RuntimeError) as error:
        if "DEPTH_ERROR" in str(error):
            settings.limit("json_depth", 1024, "The JSON's depth, at the least,")
        raise Refusal(400, f"The body is not valid JSON of finite numbers ({error}).") from None
    if not isinstance(document, simdjson.Object) or len(document) > MOST_OPTIONS:
        raise Refusal(422, "The body must be a JSON object with the route's few keys.")
    if strange := [name for name in document if not name.isidentifier()]:
        raise Refusal(422, f"{strange[0]!r} is not one of the route's keys.")
    options = {name: _option(name, document[name]) for name in document if name != key}
    if key is None:
        return None, options
    if key not in document:
        raise Refusal(422, f"The body has no {key!r}.")
    lists = sum(isinstance(value, list) for value in options.values())
    return _array(document[key], key, body.count(b"[") - lists, settings), options


def _option(name: str, value: Any) -> Any:
    if not isinstance(value, simdjson.Array | simdjson.Object):
        return value
    if len(text := value.mini) > MOST_BYTES_IN_AN_OPTION:
        raise Refusal(422, f"{name!r} is longer than the 4 MiB that an option may take.")
    return orjson.loads(text)


def _array(nested: Any, name: str, brackets: int, settings: Settings) -> np.ndarray:
    shape: list[int] = []
    first = nested
    while isinstance(first, simdjson.Array):
        if not len(first):
            raise Refusal(422, f"{name}{'[0]' * len(shape)} is empty.")
        shape.append(len(first))
        first = first[0]
    settings.limit("json_depth", len(shape) + 1, "The JSON's depth")
    if len(shape) < 2:
        raise Refusal(422, f"{name} must be a list of rows of numbers, or a stack of such lists.")
    settings.limit("batch", math.prod(shape[:-2]), "The size of the stack")
    settings.limit("numbers", math.prod(shape), "The count of numbers")
    for _ in _tables(nested, shape, name):  # checks the shape
        pass
    # `as_buffer` flattens lists of any depth: the brackets show if one stands for a number.
    if brackets == sum(math.prod(shape[:axis]) for axis in range(len(shape))):
        try:
            return np.frombuffer(nested.as_buffer(of_type="d")).reshape(shape)
        except (TypeError, ValueError):
            pass
    rows = (
        _row(row, f"{place}[{index}]")
        for place, table in _tables(nested, shape, name)
        for index, row in enumerate(table)
    )
    return np.fromiter(rows, (float, shape[-1:]), math.prod(shape[:-1])).reshape(shape)


def _tables(nested: Any, shape: list[int], place: str) -> Iterator[tuple[str, Any]]:
    """Each list of rows and its place, once it is seen to have the first one's shape."""
    _check_length(nested, shape[0], place)
    if len(shape) > 2:
        for index, member in enumerate(nested):
            yield from _tables(member, shape[1:], f"{place}[{index}]")
        return
    for index, row in enumerate(nested):
        if type(row) is not simdjson.Array or len(row) != shape[1]:
            _check_length(row, shape[1], f"{place}[{index}]")
    yield place, nested


def _check_length(nested: Any, length: int, place: str) -> None:
    if not isinstance(nested, simdjson.Array) or len(nested) != length:
        raise Refusal(
            422, f"The array is ragged: {place} is not a list of {length}, as others are."
        )


def _row(row: Any, place: str) -> list[float | None]:
    entries = list(row)
    if not set(map(type, entries)) <= {float, int, type(None)}:
        for index, entry in enumerate(entries):
            if entry is not None and type(entry) not in (float, int):
                found = NOT_NUMBERS.get(type(entry), "nested deeper")
                raise Refusal(422, f"{place}[{index}] must be a number, but is {found}.")
    return entries
