"""The embedded server: one process that serves only the program that started it.

The parent (clipserve/embedded.py) writes a JSON line to stdin, and reads one from stdout with the
URL and a key, or an error. Any further input, or the parent's death, stops the server.
"""

import asyncio
import gc
import hmac
import json
import logging
import os
import secrets
import shutil
import signal
import sys
import tempfile
import threading
import time
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NoReturn, TextIO

from model.errors import ClipserveError
from model.utils.subprocesses import share_torch_subprocess

if TYPE_CHECKING:
    from starlette.types import ASGIApp, Receive, Scope, Send

    from model.runtime import Model
    from service.server.gallery_model import AccessMode
    from service.settings import Settings

SHUTDOWN_TIMEOUT_SECONDS = 5  # then the process exits anyway, which the stores survive
# The environment's values for these are meant for the public service.
SETTING_OVERRIDES = {"api_key": None, "read_key": None, "root_path": "", "access_log": False}


class ParentWatchdog:
    """Exits when the parent does: immediately during startup, and gracefully once serving."""

    def __init__(self) -> None:
        self.serving, self.stop_requested = threading.Event(), threading.Event()
        self.temporary_directory: str | None = None

    def watch_parent(self) -> None:
        sys.stdin.read(1)
        logging.disable()  # requests in flight are about to fail, and have no client
        self.stop_requested.set()
        if self.serving.is_set():
            time.sleep(SHUTDOWN_TIMEOUT_SECONDS)
        self.exit()

    def exit(self) -> NoReturn:
        if self.temporary_directory:
            shutil.rmtree(self.temporary_directory, ignore_errors=True)
        os._exit(0)  # the parent waits for this, and interpreter finalization is slow


def main() -> None:
    if not (line := sys.stdin.readline()):
        return  # the parent has already died
    request = json.loads(line)
    access_mode, flags = request["access_mode"], request["settings"]
    parent_pipe = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # keeps what libraries print out of `parent_pipe`
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # the engine already uses every core
    gc.set_threshold(50_000)  # garbage collection slows the imports

    watchdog = ParentWatchdog()
    threading.Thread(target=watchdog.watch_parent, daemon=True).start()
    signal.signal(signal.SIGTERM, lambda *_: watchdog.stop_requested.set())
    if access_mode == "library" and not flags.get("state_dir"):
        flags["state_dir"] = watchdog.temporary_directory = tempfile.mkdtemp(prefix="clipserve-")
    try:
        with share_torch_subprocess():  # for a model's import and export
            settings = _build_settings(access_mode, flags)
            model = _load_model(settings, access_mode)
        _run_server(settings, model, parent_pipe, watchdog)
    except (ClipserveError, OSError) as error:
        _send_response(parent_pipe, error=str(error))
    except Exception as error:
        logging.exception("The embedded server failed")
        # A notebook does not show the log.
        _send_response(parent_pipe, error=f"The embedded server failed: {error!r}")
    watchdog.exit()


def _build_settings(access_mode: "AccessMode", flags: dict[str, Any]) -> "Settings":
    from service.logs import configure_logging
    from service.server.gallery_model import prepare_gallery
    from service.settings import read_settings

    configure_logging(logging.WARNING)
    settings = prepare_gallery(read_settings(**flags), access_mode)
    return settings.model_copy(update=SETTING_OVERRIDES)


def _load_model(settings: "Settings", access_mode: "AccessMode") -> "Model":
    """Load the model, and start to warm up the tower that the command will probably use.

    That takes a second for a large model, without the GIL, so it overlaps the server's imports.
    """
    from service.inference.loading import load_configured_model

    model = load_configured_model(settings)

    def warm_up_tower() -> None:
        with suppress(Exception):  # the first request fails in the same way, and reports it
            if access_mode == "index":
                model.probe_image_tower()
            elif access_mode == "query":
                model.probe_text_tower()

    if model.is_large:
        threading.Thread(target=warm_up_tower, daemon=True).start()
    return model


def _run_server(
    settings: "Settings", model: "Model", parent_pipe: TextIO, watchdog: ParentWatchdog
) -> None:
    """Serve until the parent exits."""
    import uvicorn

    from service.app import create_app
    from service.inference.allocator import configure_malloc
    from service.server.sockets import create_listeners, get_listener_url
    from service.server.worker import create_uvicorn_config

    configure_malloc()
    app, key = create_app(settings, load_model=lambda _: model), secrets.token_urlsafe()
    config = create_uvicorn_config(_require_key(key, app), settings)
    server = uvicorn.Server(config)

    async def serve() -> None:
        async with app.router.lifespan_context(app):
            gc.freeze()
            (listener,) = create_listeners("127.0.0.1", 0, 1)
            watchdog.serving.set()
            _send_response(parent_pipe, url=get_listener_url(listener), key=key)
            server_task = asyncio.create_task(server.serve([listener]))
            server_task.add_done_callback(lambda _: watchdog.stop_requested.set())
            await asyncio.to_thread(watchdog.stop_requested.wait)
            for task in server_task, *server.server_state.tasks:
                task.cancel()  # the only client has exited, so there is nothing to drain
        watchdog.exit()

    with asyncio.Runner(loop_factory=config.get_loop_factory()) as runner:
        runner.run(serve())


def _require_key(key: str, app: "ASGIApp") -> "ASGIApp":
    """Wrap `app` to require `key`. Unlike CLIPSERVE_API_KEY, this covers probes and pages too."""
    from starlette.responses import Response

    expected = f"Bearer {key}".encode()

    async def authenticate(scope: "Scope", receive: "Receive", send: "Send") -> None:
        actual = dict(scope["headers"]).get(b"authorization", b"")
        handler = app if hmac.compare_digest(actual, expected) else Response(status_code=401)
        await handler(scope, receive, send)

    return authenticate


def _send_response(parent_pipe: TextIO, **response: str) -> None:
    with suppress(BrokenPipeError):
        print(json.dumps(response), file=parent_pipe, flush=True)


if __name__ == "__main__":
    main()
