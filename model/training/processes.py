"""Worker processes for CPU-bound data preparation. Workers import this, so it avoids torch."""

import operator
import os
import signal
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from contextlib import contextmanager
from multiprocessing.context import SpawnContext, SpawnProcess
from typing import TypeVar

from model.errors import ClipserveError
from model.utils.hardware import count_usable_cores, get_usable_memory
from model.utils.subprocesses import start_parent_watchdog

Result = TypeVar("Result")

MIN_TASKS_PER_PROCESS = 3  # starting a process takes about as long as a task
MEMORY_PER_PROCESS = 512 << 20  # four times a worker's usage, leaving most for the results


class _WorkerProcess(SpawnProcess):
    def terminate(self) -> None:
        self.kill()  # a broken pool terminates its workers, and these ignore SIGTERM


class _WorkerContext(SpawnContext):
    """Spawns, since forking is unsafe with CUDA and with torch's threads."""

    Process = _WorkerProcess


def get_worker_count() -> int:
    """Return this rank's portion of the workers that the machine's cores and memory allow."""
    local_rank_count = int(os.environ.get("LOCAL_WORLD_SIZE", "1"))  # set by torchrun
    return max(
        1, min(count_usable_cores(), get_usable_memory() // MEMORY_PER_PROCESS) // local_rank_count
    )


def create_process_pool(worker_count: int) -> ProcessPoolExecutor:
    """Results return through pipes, so a container needs no shared memory."""
    return ProcessPoolExecutor(worker_count, _WorkerContext(), _initialize_worker)


@contextmanager
def translate_worker_errors() -> Iterator[None]:
    try:
        yield
    except BrokenExecutor as error:
        raise ClipserveError(
            "A data worker process was killed, probably for lack of memory."
        ) from error


def run_in_processes(tasks: Sequence[Callable[[], Result]]) -> Generator[Result, None, None]:
    """Yield the results of `tasks` in order. A few tasks run in this process instead."""
    worker_count = min(get_worker_count(), len(tasks) // MIN_TASKS_PER_PROCESS)
    if worker_count < 2:
        yield from map(operator.call, tasks)
        return
    with translate_worker_errors(), create_process_pool(worker_count) as pool:
        yield from pool.map(operator.call, tasks)


def _initialize_worker() -> None:
    """Exit when the parent does, even by SIGKILL, and ignore signals to the process group.

    After SIGTERM the parent needs its workers to finish a step before it saves a checkpoint.
    """
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    start_parent_watchdog()
