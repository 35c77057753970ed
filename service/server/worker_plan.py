"""How many workers to start, on which devices, with how many threads and how much memory."""

import sys
from itertools import cycle, islice
from typing import NamedTuple

from pydantic import ByteSize

from model.artifact.loading import LARGE_MODEL_BYTES
from model.utils.hardware import CPU, Device
from service.inference.decode_pool import get_peak_decoding_bytes
from service.inference.memory_budget import BODY_COPY_FACTOR, OCR_BYTES
from service.settings import Limits, Settings

CORES_PER_LARGE_CPU_WORKER = 8  # more threads than this add little to one batch
MAX_WORKERS = 16
MAX_WORKERS_PER_GPU = 4  # one Python process cannot saturate a GPU
CORES_PER_LARGE_GPU_WORKER = 2  # one for the event loop and one for decoding
CUDA_BYTES = 1 << 30  # a process's context and libraries: on the GPU, and again on the host
RUNTIME_BYTES = 256 << 20  # Python, the libraries and their caches
MEMORY_LIMITS = ("max_bytes_in_flight", "max_decode_bytes")
MIN_LIMIT_SCALE = 1 / 16  # lower limits would reject a phone photo


class WorkerPlan(NamedTuple):
    device: str
    threads: int
    memory_bytes: int
    limits: dict[str, ByteSize]  # only those lowered to fit `memory_bytes`


def estimate_worker_bytes(weights_bytes: int, limits: Limits) -> int:
    """Estimate a worker's peak memory under `limits`, excluding the gallery's vectors."""
    request_bytes = BODY_COPY_FACTOR * limits.max_bytes_in_flight + get_peak_decoding_bytes(limits)
    return RUNTIME_BYTES + 2 * weights_bytes + int(request_bytes)


def estimate_gpu_bytes(weights_bytes: int) -> int:
    """Estimate a worker's GPU memory: its fp32 weights, and the same again for batches."""
    return CUDA_BYTES + 2 * weights_bytes


def plan_workers(
    devices: list[Device], weights_bytes: int, cores: int, memory: int, settings: Settings
) -> list[WorkerPlan]:
    if sys.platform == "win32":  # uvicorn cannot share a socket between these processes there
        worker_devices = devices[:1]
    elif settings.workers:
        worker_devices = list(islice(cycle(devices), settings.workers))
    elif devices == [CPU]:
        worker_devices = devices * _count_cpu_workers(weights_bytes, cores, memory, settings)
    else:
        resources_per_gpu = cores // len(devices), memory // len(devices)
        worker_devices = []
        for gpu in devices:
            worker_devices += [gpu] * _count_gpu_workers(
                gpu, weights_bytes, *resources_per_gpu, settings
            )
    threads = settings.threads or max(1, cores // len(worker_devices))
    worker_memory = settings.worker_memory or memory // len(worker_devices)
    lowered = _scale_limits_to_memory(worker_memory, weights_bytes, settings)
    return [WorkerPlan(device.name, threads, worker_memory, lowered) for device in worker_devices]


def _count_cpu_workers(weights_bytes: int, cores: int, memory: int, settings: Settings) -> int:
    """A small model spends its time in Python and needs processes. A large one needs threads."""
    default_threads = CORES_PER_LARGE_CPU_WORKER if weights_bytes >= LARGE_MODEL_BYTES else 1
    max_by_cores = cores // (settings.threads or default_threads)
    max_by_memory = memory // (estimate_worker_bytes(weights_bytes, settings) + OCR_BYTES)
    return max(1, min(MAX_WORKERS, max_by_cores, max_by_memory))


def _count_gpu_workers(
    gpu: Device, weights_bytes: int, cores: int, memory: int, settings: Settings
) -> int:
    if settings.search_engine == "torch":  # each worker would copy the gallery to the GPU
        return 1
    default_threads = CORES_PER_LARGE_GPU_WORKER if weights_bytes >= LARGE_MODEL_BYTES else 1
    max_by_cores = cores // (settings.threads or default_threads)
    max_by_memory = memory // (
        estimate_worker_bytes(weights_bytes, settings) + OCR_BYTES + CUDA_BYTES
    )
    # Use half, since a reload starts each new worker before the old one exits.
    max_by_gpu_memory = gpu.free_bytes // 2 // estimate_gpu_bytes(weights_bytes)
    return max(1, min(MAX_WORKERS_PER_GPU, max_by_cores, max_by_memory, max_by_gpu_memory))


def _scale_limits_to_memory(memory: int, weights_bytes: int, limits: Limits) -> dict[str, ByteSize]:
    """Return lowered limits that fit in `memory` bytes. Explicitly set limits are kept."""
    fixed_bytes = RUNTIME_BYTES + 2 * weights_bytes
    scalable_bytes = estimate_worker_bytes(weights_bytes, limits) - fixed_bytes
    scale = max(MIN_LIMIT_SCALE, (memory - fixed_bytes) / scalable_bytes)
    if scale >= 1:
        return {}
    explicit_names = limits.model_fields_set
    lowered = {name: getattr(limits, name) for name in MEMORY_LIMITS}
    lowered |= {
        name: int(scale * lowered[name]) for name in MEMORY_LIMITS if name not in explicit_names
    }
    if "max_body_bytes" in explicit_names:
        lowered["max_bytes_in_flight"] = max(lowered["max_bytes_in_flight"], limits.max_body_bytes)
    else:
        lowered["max_body_bytes"] = min(limits.max_body_bytes, lowered["max_bytes_in_flight"] // 2)
    return {name: ByteSize(size) for name, size in lowered.items()}
