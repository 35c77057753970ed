"""JSON responses, error responses, and chunked responses."""

from collections.abc import AsyncIterator
from http import HTTPStatus
from typing import Any

import orjson
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response, StreamingResponse
from starlette.types import Scope

from model.errors import InputError, TooLargeError
from service.errors import ApiError, OptionError, describe_error

CHUNK_BYTES = 128 << 10
OPENAI_ERROR_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}


class JsonResponse(JSONResponse):
    """A JSON response that also serializes numpy arrays."""

    def render(self, content: Any) -> bytes:
        return orjson.dumps(content, option=orjson.OPT_SERIALIZE_NUMPY)


def to_chunked_response(response: Response) -> Response:
    """Return `response` as a stream that ends only once the client has read it.

    uvicorn buffers a single write of any size, so unread responses would escape the byte limit.
    """

    async def iter_chunks() -> AsyncIterator[bytes]:
        for start in range(0, len(response.body), CHUNK_BYTES):
            yield bytes(response.body[start : start + CHUNK_BYTES])

    return StreamingResponse(iter_chunks(), response.status_code, response.headers)


def make_error_response(error: ApiError | InputError, scope: Scope) -> JsonResponse:
    if isinstance(error, ApiError):
        status, headers = error.status, error.headers
    else:
        status, headers = 413 if isinstance(error, TooLargeError) else 422, None
    content: dict[str, Any] = describe_error(error)
    if scope["path"].removeprefix(scope.get("root_path", "")).startswith("/v1/"):
        default_type = "server_error" if status >= 500 else "invalid_request_error"
        content["error"] |= {
            "type": OPENAI_ERROR_TYPES.get(status, default_type),
            "param": error.option if isinstance(error, OptionError) else None,
        }
    return JsonResponse(content, status, headers)


async def handle_routing_error(request: Request, error: Exception) -> JsonResponse:
    """Handle the router's own errors: an unknown path or an unsupported method."""
    assert isinstance(error, HTTPException)
    status = HTTPStatus(error.status_code)
    message = f"{status.phrase}. /docs lists the routes and their methods."
    api_error = ApiError(status, status.name.lower(), message, dict(error.headers or {}))
    return make_error_response(api_error, request.scope)
