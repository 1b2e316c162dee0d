"""The routes' OpenAPI descriptions. Bodies are parsed for speed, so FastAPI cannot infer them."""

from typing import Any

from pydantic import BaseModel

from rmtjax.service.replies import CSV, FILE, JSON, NPY

REFUSALS = {
    400: "The body is not valid JSON.",
    401: "The bearer token is missing or wrong.",
    403: "The Host or Origin header names another site.",
    406: "Accept allows no format of reply.",
    408: "The body came too slowly.",
    413: "The body, or the memory that it needs, is too large.",
    415: "The Content-Type is not one of the route's.",
    422: "The input is bad, above a `limit`, or raises a `question` that lists its `answers`.",
    429: "The queue is full. Try again.",
}
BINARY = {"type": "string", "format": "binary"}
ROWS = {
    "type": "array",
    "minItems": 1,
    "items": {"type": "array", "minItems": 1, "items": {"type": ["number", "null"]}},
}
CAUSE = {"type": "object", "required": ["detail"], "properties": {"detail": {"type": "string"}}}


def operation(
    options: type[BaseModel],
    key: str | None,
    kinds: tuple[str, ...],
    example: dict[str, Any],
    reply: dict[str, Any],
) -> dict[str, Any]:
    """A route that takes the array `key` and `options`, with an example and its `reply`."""
    body, query = options.model_json_schema(), []
    if kinds != (JSON,):
        query = [
            {"name": name, "in": "query", "schema": schema}
            for name, schema in body["properties"].items()
        ]
    if key:
        stack = {"type": "array", "minItems": 1, "items": ROWS}
        body["properties"] = {key: {"anyOf": [ROWS, stack]}, **body["properties"]}
        body["required"] = [key]
    bodies = {
        JSON: {"schema": body, "example": example},
        NPY: {"schema": BINARY},
        FILE: {"schema": BINARY},
        CSV: {"schema": {"type": "string"}},
    }
    result = {"schema": {"type": "object", "required": list(reply)}, "example": reply}
    refusals = {
        str(status): {"description": cause, "content": {JSON: {"schema": CAUSE}}}
        for status, cause in REFUSALS.items()
    }
    return {
        "parameters": query,
        "requestBody": {"required": True, "content": {kind: bodies[kind] for kind in kinds}},
        "responses": {"200": {"content": {JSON: result, NPY: {"schema": BINARY}}}, **refusals},
    }
