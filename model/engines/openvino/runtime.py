"""OpenVINO, imported without its telemetry, and its compiled graphs."""

import platform
import sys
import threading
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from model.utils.numerics import Vectors

# Importing OpenVINO sends a usage report, unless its telemetry package fails to import.
sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
import openvino as ov  # noqa: E402

__all__ = ["CompiledGraph", "describe_cpu", "get_core", "has_bf16", "is_x86", "ov"]


@cache
def get_core() -> Any:
    """Return the only `ov.Core` of the process, which is never freed.

    Each Core replaces the signal stack, and restores the previous one when it is freed. Freeing two
    out of order leaves a dangling stack, on which the next handled signal crashes the process.
    """
    return ov.Core()


class CompiledGraph:
    """An OpenVINO request serves one thread at a time, so each thread has its own."""

    def __init__(
        self, source: Any, precision: str, threads: int, kernel_cache_size: int = 1000
    ) -> None:
        """`source` is a model, its file, or a tensor with the output of `to_bytes`."""
        settings = {
            "INFERENCE_PRECISION_HINT": "bf16" if "bf16" in precision else "f32",
            "INFERENCE_NUM_THREADS": threads,
            "ENABLE_CPU_PINNING": False,  # every worker would pin the same cores
            "CPU_RUNTIME_CACHE_CAPACITY": kernel_cache_size,  # there are kernels per input shape
        }
        core = get_core()
        load = core.import_model if isinstance(source, ov.Tensor) else core.compile_model
        self._compiled = load(source, "CPU", settings)
        self._local = threading.local()

    def to_bytes(self) -> bytes:
        """Serialize the compiled graph. It loads only on a CPU with the same instruction set."""
        return bytes(self._compiled.export_model().getvalue())

    @property
    def request(self) -> Any:
        if (request := getattr(self._local, "request", None)) is None:
            request = self._local.request = self._compiled.create_infer_request()
        return request

    def __call__(self, batch: NDArray[Any]) -> Vectors:
        # Passing an array to `infer`, or indexing its result, adds 20% to a small tower's time.
        (vectors,) = self.request.infer(ov.Tensor(np.ascontiguousarray(batch))).values()
        return np.asarray(vectors)


def describe_cpu() -> str:
    properties = ("FULL_DEVICE_NAME", "OPTIMIZATION_CAPABILITIES")
    return repr([ov.__version__, *(get_core().get_property("CPU", name) for name in properties)])


def has_bf16() -> bool:
    """A CPU with bf16 also has VNNI."""
    return "BF16" in get_core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")


def is_x86() -> bool:
    return platform.machine() in ("x86_64", "AMD64")
