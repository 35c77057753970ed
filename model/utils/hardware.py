"""The devices, cores and memory that are available to this process."""

import ctypes
import logging
import math
import os
import re
import sys
import warnings
from pathlib import Path
from typing import NamedTuple

from model.errors import ClipserveError
from model.utils.subprocesses import call_in_subprocess

CGROUP_DIRECTORY = Path("/sys/fs/cgroup")
GPU_REQUIREMENTS = "docs/gpu.md lists the supported drivers and GPUs"

log = logging.getLogger(__name__)


class Device(NamedTuple):
    name: str  # torch's name, such as cuda:0
    free_bytes: int = 0  # of a GPU's memory
    error: str | None = None  # one line on why the device is unusable


CPU = Device("cpu")


def has_gpu_driver() -> bool:
    """Check for the NVIDIA driver, so that a machine with no GPU never has to import torch."""
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return False
    return True


def count_gpus() -> int:
    """Count the GPUs that CUDA lists, including any that this build of torch cannot use."""
    if not has_gpu_driver():
        return 0
    import torch

    return torch.cuda.device_count()


def probe_gpu(index: int) -> Device:
    """Run a kernel on GPU `index`. If that fails, the result has an `error`."""
    name = f"cuda:{index}"
    if not has_gpu_driver():
        return Device(name, error="no NVIDIA driver is installed")
    import torch

    if not torch.backends.cuda.is_built():
        return Device(name, error=f"torch {torch.__version__} is built without CUDA")
    with warnings.catch_warnings(action="ignore"):  # torch's warning takes a dozen lines
        if index >= (device_count := count_gpus()):
            return Device(name, error=f"CUDA sees {device_count} GPU{'s' * (device_count != 1)}")
        try:
            torch.ones(2, device=name).sum().item()
            return Device(name, free_bytes=torch.cuda.mem_get_info(name)[0])
        except (RuntimeError, torch.cuda.DeferredCudaCallError) as error:
            cause = re.split(r"\.\s|\n", str(error))[0]
            return Device(name, error=f"torch {torch.__version__} fails on GPU {index} ({cause})")


def probe_gpus(requested_device: str, first_only: bool) -> list[Device]:
    """Probe each GPU that `requested_device` matches, or up to the first usable one."""
    _, _, index_text = requested_device.partition(":")
    gpus = []
    for index in [int(index_text)] if index_text else range(max(1, count_gpus())):
        gpus.append(probe_gpu(index))
        if first_only and not gpus[-1].error:  # a probe's CUDA context is never freed
            break
    return gpus


def choose_device(requested_device: str) -> str:
    """Resolve `auto`, `cpu`, `cuda` or `cuda:N` to the name of a usable torch device."""
    if _resolves_to_cpu(requested_device):
        return CPU.name
    gpus = probe_gpus(requested_device, first_only=True)
    return _select_usable_devices(requested_device, gpus)[0].name


def choose_devices(requested_device: str) -> list[Device]:
    """Like `choose_device`, but `auto` and `cuda` select every usable GPU.

    It probes in a subprocess, so that a supervisor holds neither torch nor GPU memory.
    """
    if _resolves_to_cpu(requested_device):
        return [CPU]
    gpus = call_in_subprocess("model.utils.hardware:probe_gpus", requested_device, False)
    return _select_usable_devices(requested_device, gpus)


def _resolves_to_cpu(requested_device: str) -> bool:
    if not re.fullmatch(r"auto|cpu|cuda(:[0-9]+)?", requested_device):
        raise ClipserveError(f"Unknown device {requested_device!r}. Use auto, cpu, cuda or cuda:N.")
    return requested_device == "cpu" or (requested_device == "auto" and not has_gpu_driver())


def _select_usable_devices(requested_device: str, gpus: list[Device]) -> list[Device]:
    """Return the usable `gpus`. With none, `auto` falls back to the CPU and other values raise."""
    usable_gpus = [gpu for gpu in gpus if not gpu.error]
    if reasons := "; ".join(gpu.error for gpu in gpus if gpu.error):
        if not usable_gpus and requested_device != "auto":
            raise ClipserveError(
                f"Device {requested_device} is not available: {reasons}. Use --device auto or cpu; "
                f"{GPU_REQUIREMENTS}."
            )
        device_names = ", ".join(gpu.name for gpu in usable_gpus) or "the CPU"
        log.warning("Using %s: %s; %s.", device_names, reasons, GPU_REQUIREMENTS)
    return usable_gpus or [CPU]


def configure_cuda() -> None:
    """Change two of torch's defaults, for the whole process. Neither affects a CPU."""
    import torch

    # From Hopper on, torch prefers cuDNN attention, which stalls to plan each new input shape.
    torch.backends.cuda.enable_cudnn_sdp(False)
    # cuDNN would round the inputs of an fp32 convolution to TF32's 10 bits.
    torch.backends.cudnn.allow_tf32 = False


def count_usable_cores() -> int:
    """Count the cores in this process's CPU affinity, up to a container's CPU quota."""
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    v1_quota = _read_cgroup("cpu/cpu.cfs_quota_us") + _read_cgroup("cpu/cpu.cfs_period_us")
    quota = _read_cgroup("cpu.max") or v1_quota
    return min(cores, math.ceil(quota[0] / quota[1])) if len(quota) == 2 else cores


def get_usable_memory() -> int:
    """Return the machine's memory in bytes, or a container's limit if that is lower."""
    import psutil

    limits = _read_cgroup("memory.max") + _read_cgroup("memory/memory.limit_in_bytes")
    return min([int(psutil.virtual_memory().total), *limits])


def _read_cgroup(name: str) -> list[int]:
    """Return the integers in a cgroup file, or none if it is missing or sets no limit."""
    try:
        fields = (CGROUP_DIRECTORY / name).read_text().split()
    except OSError:
        return []
    return [int(field) for field in fields] if all(field.isdigit() for field in fields) else []
