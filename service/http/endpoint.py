"""Routes that are typed in OpenAPI but parse their own requests.

FastAPI's dependency injection, UploadFile and response validation together take longer than a small
model does. A handler takes a `RequestContext`, and returns a Response or a dict that matches its
response model.
"""

from collections.abc import Awaitable, Callable, Coroutine
from dataclasses import dataclass
from typing import Any, Generic, Literal, TypeVar, get_type_hints

from fastapi import APIRouter
from fastapi.routing import APIRoute
from pydantic import BaseModel
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse

from model.errors import InputError, TooLargeError
from service.errors import ApiError
from service.http.admission import Reservation
from service.http.body import Body
from service.http.inputs import parse_query, read_images, read_json, reject_body
from service.http.openapi import BodyType, describe_request, describe_responses
from service.http.options import OptionSchema, Values
from service.http.responses import CHUNK_BYTES, JsonResponse, to_chunked_response
from service.state import State

PROBE_PATHS = ("/health", "/ready")  # require no key, and are exempt from admission control
RESPONSE_MEMORY_FACTOR = 4  # memory per byte of JSON: the Python objects plus the serialized bytes

Options = TypeVar("Options", bound=BaseModel)


@dataclass(slots=True)
class RequestContext(Generic[Options]):
    request: Request
    options: Options
    files: list[bytes]
    names: list[str | None]  # the uploaded file names
    state: State

    @property
    def image(self) -> bytes:
        return self.files[0]

    def build_url(self, path: str) -> str:
        """Prefix `path` with the proxy's sub-path, if there is one."""
        return f"{self.request.scope.get('root_path', '')}{path}"

    def reserve_response_memory(self, size: int) -> None:
        """Reserve memory for a response of about `size` bytes, before computing it."""
        if size > (limit := self.state.settings.max_response_bytes):
            raise TooLargeError(
                "reply_too_large",
                f"The response would be about {size:,} bytes, over the limit of {limit:,}. "
                "Send fewer images, texts or labels at once.",
            )
        self.request.scope["reservation"].add(RESPONSE_MEMORY_FACTOR * size)


Handler = Callable[[RequestContext[Any]], Awaitable[Response | dict[str, Any]]]


class DirectRoute(APIRoute):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        return self.endpoint


class Router(APIRouter):
    def endpoint(
        self,
        method: Literal["GET", "POST", "PATCH", "DELETE"],
        path: str,
        *,
        body_type: BodyType = "nothing",
        response_model: type[BaseModel] | str | None = None,
        status: int = 200,
        read_only: bool = False,
        operation_id: str | None = None,
    ) -> Callable[[Handler], Handler]:
        """Register `async def handler(context: RequestContext[Options])`, with its docstring.

        `response_model` is a JSON response's schema, or any other response's media type.
        `read_only` marks a POST that changes nothing, so that the read key may call it. With the
        `body_type` "query and json", the option `body` holds the JSON. `operation_id` is public,
        and defaults to the handler's name.
        """

        def register(handler: Handler) -> Handler:
            context_type, *_ = get_type_hints(handler).values()
            (options,) = context_type.__args__
            endpoint = _create_endpoint(
                handler,
                OptionSchema(options),
                body_type,
                status,
                read_only or method == "GET",
                path in PROBE_PATHS,
            )
            self.add_api_route(
                path,
                endpoint,
                methods=[method],
                name=operation_id or handler.__name__,
                operation_id=operation_id or handler.__name__,
                description=handler.__doc__,
                status_code=status,
                response_model=None if isinstance(response_model, str) else response_model,
                response_class=JsonResponse if isinstance(response_model, type) else Response,
                responses=describe_responses(status, response_model),
                openapi_extra=describe_request(path, options, body_type),
                route_class_override=DirectRoute,
            )
            return handler

        return register


def _create_endpoint(
    handler: Handler,
    schema: OptionSchema,
    body_type: BodyType,
    status: int,
    read_only: bool,
    is_probe: bool,
) -> Callable[[Request], Coroutine[Any, Any, Response]]:
    async def handle_request(request: Request) -> Response:
        scope = request.scope
        state: State = scope["app"].state
        reservation: Reservation = scope["reservation"]
        if not (read_only or scope["may_write"]):
            message = "This key cannot change the gallery. Send the value of CLIPSERVE_API_KEY."
            raise ApiError(403, "read_only_key", message)
        settings, values = state.settings, Values()
        files, names = list[bytes](), list[str | None]()
        if query := scope["query_string"]:
            for name, value in parse_query(query, settings):
                schema.add(values, name, value)
        body = Body(request)
        if body_type == "nothing":
            await reject_body(body, settings)
        elif body_type == "json":
            fields = await read_json(body, settings) if body.is_present or not query else {}
            for name, value in fields.items():
                schema.add(values, name, value)
        elif body_type == "query and json":
            schema.add(values, "body", await read_json(body, settings))
        elif body_type == "zip":
            files = [await body.read(settings.max_body_bytes)]
        else:
            files, names = await read_images(body, schema, values, settings)
            _check_image_count(len(files), body_type)
        options = schema.validate(values, settings)
        if not is_probe:
            reservation.start_processing()

        result = await handler(RequestContext(request, options, files, names, state))
        response = result if isinstance(result, Response) else JsonResponse(result, status)
        if not is_probe:  # probes need no key
            fingerprint = state.embedder.model.fingerprint.encode()
            response.raw_headers.append((b"x-model-fingerprint", fingerprint))
        reservation.release()
        if isinstance(response, StreamingResponse) or len(response.body) <= CHUNK_BYTES:
            return response
        # A completed write must not be reported as rejected.
        reservation.add(len(response.body), can_reject=read_only)
        return to_chunked_response(response)

    return handle_request


def _check_image_count(count: int, body_type: BodyType) -> None:
    if not count and body_type in ("image", "images"):
        raise InputError(
            "missing_image",
            "The request has no image, or an empty one. Send it as the multipart field `file`, "
            "as the body, or as base64 in the JSON field `image`.",
        )
    if count > 1 and body_type in ("image", "optional image"):
        raise InputError(
            "too_many_files",
            f"This route takes one image and got {count}. /classify/batch and /embed take several.",
        )
