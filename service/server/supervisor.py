"""Starts the workers, replaces one that dies, reloads the model on SIGHUP, and drains on exit."""

import logging
import multiprocessing
import os
import signal
import socket
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from typing import Any, NamedTuple

from model.artifact.loading import ModelArtifact
from model.errors import ClipserveError
from model.runtime import find_model
from service import metrics
from service.server.pinned_model import DirectorySnapshot, PinnedModel
from service.server.sockets import stop_listening
from service.server.worker import DRAIN_TIMEOUT_SECONDS, LAME_DUCK_SECONDS, WorkerConfig, run_worker
from service.settings import Settings

POLL_INTERVAL_SECONDS = 0.2
EXIT_TIMEOUT_SECONDS = DRAIN_TIMEOUT_SECONDS + 3  # a worker that takes longer is killed
MAX_RETRY_DELAY_SECONDS = 30

log = logging.getLogger(__name__)


@dataclass(eq=False)
class WorkerSlot:
    """The settings and socket of one worker, which outlive its process."""

    settings: Settings
    listener: socket.socket
    process: BaseProcess | None = None
    next_retry_time: float = 0
    retry_delay_seconds: float = 1


class PendingWorker(NamedTuple):
    process: BaseProcess
    status_pipe: Connection


class Supervisor:
    """Replaces uvicorn's, which shares one socket and device and hides startup errors."""

    def __init__(
        self,
        artifact: ModelArtifact,
        worker_settings: list[Settings],
        listeners: list[socket.socket],
    ) -> None:
        self._model = PinnedModel(artifact)
        self._slots = [WorkerSlot(*pair) for pair in zip(worker_settings, listeners, strict=True)]
        self._ready_flags = multiprocessing.RawArray("b", len(worker_settings))
        self._reload_requested = False

    def run(self, on_ready: Callable[[str], None]) -> None:
        """Serve until SIGTERM or SIGINT. Call `on_ready(engine)` once all workers have started."""
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        if sys.platform != "win32":
            signal.signal(signal.SIGHUP, self._request_reload)
        try:
            on_ready(self._start_workers())
            while True:
                sentinels = [slot.process.sentinel for slot in self._slots if slot.process]
                wait(sentinels, POLL_INTERVAL_SECONDS)
                metrics.ensure_metric_files()
                if self._reload_requested:
                    self._reload_model()
                for slot in self._slots:
                    self._restart_if_dead(slot)
        except KeyboardInterrupt:
            pass
        finally:
            self._stop_workers()

    def _request_reload(self, *_: object) -> None:
        self._reload_requested = True

    def _start_workers(self) -> str:
        with self._model.provide_directory() as directory:
            pending_workers = [self._spawn_worker(slot, directory) for slot in self._slots]
            engines = [_wait_until_ready(worker) for worker in pending_workers]
        for slot, worker in zip(self._slots, pending_workers, strict=True):
            self._assign_process(slot, worker.process)
        return engines[0]

    def _restart_if_dead(self, slot: WorkerSlot) -> None:
        if (process := slot.process) and not process.is_alive():
            log.error(
                "Worker %s died (exit code %s). Starting another.", process.pid, process.exitcode
            )
            self._assign_process(slot, None)
            metrics.remove_worker_gauges(process.pid)
            metrics.WORKER_RESTARTS.inc()
        if slot.process or time.monotonic() < slot.next_retry_time:
            return
        try:
            self._replace_worker(slot, self._model)
        except (ClipserveError, OSError) as error:
            if not any(other.process for other in self._slots):
                raise
            slot.listener = stop_listening(slot.listener)
            log.error(
                "A new worker failed: %s Trying again in %g s.", error, slot.retry_delay_seconds
            )
            slot.next_retry_time = time.monotonic() + slot.retry_delay_seconds
            slot.retry_delay_seconds = min(2 * slot.retry_delay_seconds, MAX_RETRY_DELAY_SECONDS)

    def _reload_model(self) -> None:
        """Replace the workers one by one. If one fails to start, roll back to the old model."""
        self._reload_requested = False
        replaced_slots = []
        with ExitStack() as cleanup:
            try:
                model = PinnedModel(find_model(self._slots[0].settings.model))
                cleanup.callback(model.close)
                for slot in self._slots:
                    self._replace_worker(slot, model)
                    replaced_slots.append(slot)
            except (ClipserveError, OSError) as error:
                metrics.RELOADS.labels("failed").inc()
                log.error("Reloading failed, so the old model stays: %s", error)
                for slot in replaced_slots:
                    self._drain_worker(slot, successor=None)  # it restarts with the old model
                return
            cleanup.pop_all()
        self._model.close()
        self._model = model
        metrics.RELOADS.labels("succeeded").inc()
        log.info("Reloaded %s", model.name)

    def _replace_worker(self, slot: WorkerSlot, model: PinnedModel) -> None:
        """Start a new worker in `slot`, and drain the old one once the new one is ready."""
        with model.provide_directory() as directory:
            worker = self._spawn_worker(slot, directory)
            _wait_until_ready(worker)
        slot.retry_delay_seconds = 1
        self._drain_worker(slot, successor=worker.process)

    def _drain_worker(self, slot: WorkerSlot, successor: BaseProcess | None) -> None:
        old_process = slot.process
        self._assign_process(slot, successor)
        if not (old_process and old_process.pid):
            return
        if old_process.is_alive():
            os.kill(old_process.pid, signal.SIGUSR1)  # see WorkerServer.begin_drain
            old_process.join(LAME_DUCK_SECONDS + EXIT_TIMEOUT_SECONDS)
            old_process.kill()
        metrics.remove_worker_gauges(old_process.pid)

    def _assign_process(self, slot: WorkerSlot, process: BaseProcess | None) -> None:
        slot.process = process
        self._ready_flags[self._slots.index(slot)] = process is not None

    def _spawn_worker(self, slot: WorkerSlot, directory: DirectorySnapshot) -> PendingWorker:
        # Forked workers share this process's imports, but torch's threads do not survive a fork.
        can_fork = sys.platform == "linux" and "torch" not in sys.modules
        context: Any = multiprocessing.get_context("fork" if can_fork else "spawn")
        receiver, sender = context.Pipe(duplex=False)
        other_listeners = [
            other.listener for other in self._slots if other.listener is not slot.listener
        ]
        worker_config = WorkerConfig(
            slot.settings, directory, slot.listener, other_listeners, self._ready_flags, os.getpid()
        )
        process = context.Process(target=run_worker, args=(worker_config, sender))
        process.start()
        sender.close()
        return PendingWorker(process, receiver)

    def _stop_workers(self) -> None:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        for slot in self._slots:
            slot.listener.close()
        workers = multiprocessing.active_children()
        try:
            for process in workers:
                process.terminate()
            for process in workers:
                process.join(EXIT_TIMEOUT_SECONDS)
        finally:  # a second Ctrl-C skips the wait
            for process in workers:
                process.kill()
            self._model.close()


def _wait_until_ready(worker: PendingWorker) -> str:
    """Return the description of the worker's engine, or raise its startup error."""
    with worker.status_pipe:
        try:
            status: str | ClipserveError = worker.status_pipe.recv()
        except EOFError:
            worker.process.join()
            raise ClipserveError(
                f"A worker exited during startup (exit code {worker.process.exitcode}). "
                "If memory is short, try --workers 1."
            ) from None
    if isinstance(status, ClipserveError):
        worker.process.join(DRAIN_TIMEOUT_SECONDS)  # until it exits, it holds its socket open
        raise status
    return status
