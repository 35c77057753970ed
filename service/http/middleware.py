"""The middleware that every request passes through."""

import asyncio
import itertools
import logging
import re
import secrets
from time import perf_counter

from fastapi import APIRouter
from starlette.requests import ClientDisconnect, Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from model.errors import InputError
from service import metrics
from service.errors import ApiError, make_out_of_memory_error
from service.http.admission import InFlightUsage, Reservation
from service.http.auth import check_access
from service.http.endpoint import PROBE_PATHS, DirectRoute
from service.http.responses import make_error_response
from service.inference import disconnect
from service.inference.memory_budget import MemoryBudget
from service.logs import AccessLog
from service.settings import SUB_PATH, Settings

CLIENT_CLOSED_REQUEST = 499  # nginx's status for it
REQUEST_ID = re.compile(rb"[\w.:-]{1,64}")

log = logging.getLogger(__name__)


class RequestMiddleware:
    """Assigns a request id, checks access and capacity, converts errors to responses, and logs."""

    def __init__(self, app: ASGIApp, settings: Settings, memory_budget: MemoryBudget) -> None:
        self._app, self._settings = app, settings
        self._request_ids = (
            b"%x" % counter for counter in itertools.count(secrets.randbits(48) | 1 << 47)
        )
        self._access_log = AccessLog() if settings.access_log else None
        self._usage = InFlightUsage(settings, memory_budget)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        start_time, status = perf_counter(), CLIENT_CLOSED_REQUEST
        headers = dict(scope["headers"])
        request_id = headers.get(b"x-request-id")
        if not (request_id and REQUEST_ID.fullmatch(request_id)):
            request_id = next(self._request_ids)

        async def send_with_id(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                message["headers"] = [*message["headers"], (b"x-request-id", request_id)]
            await send(message)

        disconnect.current_request.set((asyncio.current_task(), receive))
        reservation = scope["reservation"] = Reservation(self._usage)
        try:
            if scope["path"] not in PROBE_PATHS:
                scope["may_write"] = check_access(scope, headers, self._settings)
                self._usage.check_capacity()
            if sub_path := self._settings.root_path or _parse_forwarded_prefix(headers):
                # In ASGI, `path` includes the part that the proxy has removed.
                scope["root_path"], scope["path"] = sub_path, sub_path + scope["path"]
            await self._app(scope, receive, send_with_id)
        except ClientDisconnect:
            pass
        except Exception as error:
            if status != CLIENT_CLOSED_REQUEST:  # the response has already started
                raise
            response = make_error_response(_to_client_error(error, request_id.decode()), scope)
            await response(scope, receive, send_with_id)
        finally:
            reservation.release()
            self._record_request(scope, request_id, status, perf_counter() - start_time)
        return None

    def _record_request(self, scope: Scope, request_id: bytes, status: int, seconds: float) -> None:
        method = scope["method"]
        route = getattr(scope.get("route"), "path_format", "other")
        metrics.count_request(method, route, status, seconds)
        if self._access_log and (route not in PROBE_PATHS or status != 200):
            # The path stays percent-encoded, so that a user's text cannot forge a log line.
            path = scope["raw_path"][:200].decode("ascii", "backslashreplace")
            self._access_log.add(
                f"{request_id.decode()} {method} {path} {status} {seconds * 1000:.1f}ms"
            )


class FixedPathMiddleware:
    """Looks up routes without path parameters in a dict, bypassing FastAPI's router.

    This raises throughput by 15% for small /classify requests and by 32% for uncached texts.
    """

    def __init__(self, app: ASGIApp, routers: list[APIRouter]) -> None:
        self._app = app
        self._routes = {
            (method, route.path): route
            for router in routers
            for route in router.routes
            if isinstance(route, DirectRoute) and not route.param_convertors
            for method in route.methods or ()
        }

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if route := self._routes.get((scope.get("method", ""), scope.get("path", ""))):
            scope["route"] = route
            response = await route.endpoint(Request(scope, receive))
            await response(scope, receive, send)
        else:
            await self._app(scope, receive, send)


def _parse_forwarded_prefix(headers: dict[bytes, bytes]) -> str:
    if not (header := headers.get(b"x-forwarded-prefix")):
        return ""
    prefix = header.decode("latin-1").rstrip("/")
    return prefix if SUB_PATH.fullmatch(prefix) else ""


def _to_client_error(error: Exception, request_id: str) -> ApiError | InputError:
    """Return the error to send to the client. An unexpected one is logged and not exposed."""
    if isinstance(error, ApiError | InputError):
        return error
    log.error("%s failed", request_id, exc_info=error)
    if isinstance(error, MemoryError):
        return make_out_of_memory_error()
    return ApiError(
        500, "internal_error", f"The server failed. Its log has the cause under {request_id}."
    )
