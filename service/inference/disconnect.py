"""Cancels the inference of a request whose client has disconnected."""

import asyncio
from contextvars import ContextVar
from types import TracebackType
from typing import Any

from starlette.requests import ClientDisconnect
from starlette.types import Receive

# Watching a connection costs a task, so it starts only once a request has waited this long.
WATCH_AFTER_SECONDS = 0.02

# Includes the request's task, since child tasks inherit this variable and may outlive it.
current_request: ContextVar[tuple[asyncio.Task[Any] | None, Receive]] = ContextVar(
    "current_request"
)


class CancelOnDisconnect:
    """Cancels its block and raises ClientDisconnect if the client disconnects.

    Only inference runs inside it, so that a write to the gallery is never interrupted.
    """

    _watcher: asyncio.TimerHandle | asyncio.Task[None] | None = None
    _is_disconnected = False

    def __init__(self, inline: bool = False) -> None:
        """`inline` work ends within two iterations of the event loop, and is not watched."""
        self._is_inline = inline

    def __enter__(self) -> None:
        if self._is_inline:
            return
        task, receive = current_request.get((None, None))
        if task and receive and task is asyncio.current_task():
            self._watcher = task.get_loop().call_later(
                WATCH_AFTER_SECONDS, self._start_watching, task, receive
            )

    def __exit__(
        self, error_type: type[BaseException] | None, error: object, traceback: TracebackType | None
    ) -> None:
        if self._watcher:
            self._watcher.cancel()
        if self._is_disconnected and (task := asyncio.current_task()) and task.uncancel() == 0:
            raise ClientDisconnect

    def _start_watching(self, task: asyncio.Task[Any], receive: Receive) -> None:
        async def watch_connection() -> None:
            while (await receive())["type"] != "http.disconnect":
                pass
            self._is_disconnected = task.cancel()

        self._watcher = asyncio.create_task(watch_connection())
