"""A worker process: runs the app on uvicorn."""

import asyncio
import gc
import os
import signal
import socket
import sys
from collections.abc import Sequence
from functools import partial
from multiprocessing.connection import Connection
from typing import NamedTuple, cast

import uvicorn
from starlette.types import ASGIApp

from model.errors import ClipserveError
from service import metrics
from service.app import create_app
from service.inference.allocator import configure_malloc
from service.inference.loading import load_configured_model
from service.logs import configure_logging
from service.server.pinned_model import DirectorySnapshot
from service.server.sockets import BACKLOG
from service.server.uvicorn_protocol import LimitedHttpProtocol
from service.settings import Settings
from service.state import State

DRAIN_TIMEOUT_SECONDS = 25  # within Kubernetes' default grace period of 30 s
LAME_DUCK_SECONDS = 3  # on a reload, time to send `Connection: close` to busy connections


class WorkerConfig(NamedTuple):
    """The arguments that the supervisor passes to a worker."""

    settings: Settings
    model_directory: DirectorySnapshot
    listener: socket.socket
    other_listeners: list[socket.socket]
    ready_flags: Sequence[int]  # shared memory: a flag for each worker
    supervisor_pid: int


class WorkerServer(uvicorn.Server):
    def __init__(self, config: uvicorn.Config, state: State, supervisor_pid: int) -> None:
        super().__init__(config)
        self._state, self._supervisor_pid = state, supervisor_pid

    async def on_tick(self, counter: int) -> bool:
        if counter % 10 == 0:
            metrics.ensure_metric_files()
        is_orphan = os.getppid() != self._supervisor_pid  # it would hold the port after a restart
        return await super().on_tick(counter) or is_orphan or self._state.embedder.engine_is_dead

    def begin_drain(self) -> None:
        """Exit without failing a request. Another worker already accepts on this socket."""
        self.config.timeout_lame_duck = LAME_DUCK_SECONDS
        self.should_exit = True

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        for server in self.servers:  # uvicorn would keep accepting while it drains
            server.close()
        await super().shutdown(sockets)


def run_worker(worker_config: WorkerConfig, status_pipe: Connection) -> None:
    """Serve. Send `status_pipe` the engine's description once ready, or the startup error."""
    for listener in worker_config.other_listeners:
        listener.close()  # otherwise it would queue connections after its own worker died
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the supervisor converts it to SIGTERM
    if sys.platform != "win32":
        signal.signal(signal.SIGUSR1, lambda *_: server.begin_drain())
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
    configure_logging()
    configure_malloc()
    metrics.ensure_metric_files()
    app = create_app(
        worker_config.settings,
        lambda: all(worker_config.ready_flags),
        partial(load_configured_model, directory=worker_config.model_directory.path),
    )
    config = create_uvicorn_config(app, worker_config.settings)
    state = cast(State, app.state)
    server = WorkerServer(config, state, worker_config.supervisor_pid)

    async def serve() -> None:
        async with app.router.lifespan_context(app):
            if not worker_config.model_directory.is_unchanged():
                raise ClipserveError(
                    f"{worker_config.model_directory.path} changed while it was being loaded."
                )
            gc.freeze()  # excludes everything loaded so far from garbage collection
            # uvicorn raises SIGTERM again after draining, which must not stop the gallery closing.
            signal.signal(signal.SIGTERM, server.handle_exit)
            engine = state.embedder.model.engine
            worker_config.listener.listen(BACKLOG)
            status_pipe.send(f"{engine.device} ({engine.name}, {engine.precision})")
            await server.serve([worker_config.listener])

    try:
        with asyncio.Runner(loop_factory=config.get_loop_factory()) as runner:
            runner.run(serve())
    except (ClipserveError, OSError) as error:
        status_pipe.send(ClipserveError(str(error)))
        sys.exit(1)
    if state.embedder.engine_is_dead:
        sys.exit(1)


def create_uvicorn_config(app: ASGIApp, settings: Settings) -> uvicorn.Config:
    return uvicorn.Config(
        app,
        lifespan="off",  # the caller enters it, to report its errors in one line
        http=partial(LimitedHttpProtocol, settings.max_upload_seconds),  # type: ignore[arg-type]
        ws="none",
        log_config=None,
        log_level="warning",
        access_log=False,
        proxy_headers=False,
        server_header=False,
        backlog=BACKLOG,
        timeout_keep_alive=75,  # longer than a proxy's, so that the proxy closes first
        timeout_graceful_shutdown=DRAIN_TIMEOUT_SECONDS,
    )
