"""Run the encoder in worker processes on this machine."""

import multiprocessing
import signal
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from multiprocessing.queues import SimpleQueue

import pyarrow as pa

from model.data.reading import map_with_prefetch
from model.embedding.encoder import BatchEncoder, EncoderConfig, choose_batch_size
from model.embedding.inputs import InputImage
from model.errors import ClipserveError
from model.utils.batches import batched
from model.utils.subprocesses import start_parent_watchdog

TASKS_PER_WORKER = 2  # one running and one queued, so that a worker never waits for its next

_worker_encoder: BatchEncoder  # set in each worker process


def encode_in_processes(
    config: EncoderConfig, images: Iterable[InputImage], devices: Sequence[str], thread_count: int
) -> Iterator[pa.Table]:
    """Yield the rows of `images`, from one process of `thread_count` threads for each device."""
    context = multiprocessing.get_context("spawn")  # CUDA and OpenVINO do not survive a fork
    unassigned_devices = context.SimpleQueue()
    for device in devices:
        unassigned_devices.put(device)
    arguments = (config, unassigned_devices, thread_count)
    pool = ProcessPoolExecutor(len(devices), context, _initialize_worker, arguments)

    def run_task(batch: list[InputImage]) -> pa.Table:
        return pool.submit(_encode_batch, batch).result()

    batches = batched(images, choose_batch_size(config, devices[0]))
    task_count = TASKS_PER_WORKER * len(devices)
    try:
        yield from map_with_prefetch(run_task, batches, task_count, 2 * task_count)
    except BrokenProcessPool:
        raise ClipserveError(
            f"One of the {len(devices)} worker processes was killed, probably for lack of memory. "
            "The same command continues the job, and --workers sets their number."
        ) from None
    finally:
        pool.shutdown(cancel_futures=True)


def _initialize_worker(
    config: EncoderConfig, unassigned_devices: "SimpleQueue[str]", thread_count: int
) -> None:
    global _worker_encoder
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # on Ctrl-C, exit immediately with no traceback
    start_parent_watchdog()
    _worker_encoder = BatchEncoder(config, unassigned_devices.get(), thread_count)


def _encode_batch(batch: list[InputImage]) -> pa.Table:
    return _worker_encoder.encode_batch(batch)
