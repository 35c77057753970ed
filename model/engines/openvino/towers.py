"""Compilation strategies for exported towers, which minimize start-up and request latency."""

import hashlib
import threading
from bisect import bisect_left
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from model.engines.openvino.files import ExportedEncoder
from model.engines.openvino.runtime import CompiledGraph, describe_cpu, get_core, ov
from model.utils.files import compute_file_sha256, write_atomically
from model.utils.numerics import Vectors
from model.utils.progress import report_stage

BATCH_SIZES = (1, 2, 4, 8, 12, 16)


class SmallTower:
    """Compiles a static graph for each of BATCH_SIZES, because a dynamic shape slows every call.

    The first request for a size compiles it in the background, and runs with batch size 1.
    """

    def __init__(self, exported: ExportedEncoder, threads: int, shape: tuple[int, ...]) -> None:
        self._model = get_core().read_model(exported.file)
        self._precision, self._threads, self._shape = exported.precision, threads, shape
        self._graphs: dict[int, CompiledGraph] = {}
        self._requested_sizes: set[int] = set()
        self._compiler = ThreadPoolExecutor(1, "compile")
        self._compile(1)

    def __call__(self, batch: NDArray[Any]) -> Vectors:
        count, max_count = len(batch), BATCH_SIZES[-1]
        if count > max_count:
            starts = range(0, count, max_count)
            return np.concatenate([self(batch[start : start + max_count]) for start in starts])
        size = BATCH_SIZES[bisect_left(BATCH_SIZES, count)]
        if graph := self._graphs.get(size):
            padded = batch if size == count else batch.take(range(size), 0, mode="clip")
            return graph(padded)[:count]
        if size not in self._requested_sizes:
            self._requested_sizes.add(size)
            self._compiler.submit(self._compile, size)
        return _run_unbatched(self._graphs[1], batch)

    def _compile(self, size: int) -> None:
        model = self._model.clone()
        model.reshape([size, *self._shape])
        self._graphs[size] = CompiledGraph(model, self._precision, self._threads)


class LargeTower:
    """Compiles once for each CPU model. A later start loads the cached result at first use."""

    def __init__(
        self, exported: ExportedEncoder, threads: int, shape: Sequence[int], silent: bool = False
    ) -> None:
        self._exported, self._threads, self._silent = exported, threads, silent
        # int8 without bf16 is fast only with a static shape. Use one, as each copies the weights.
        self._fixed_shape = [1, *shape] if exported.precision == "int8" else None
        cache_key = hashlib.sha256(f"{exported.checksums} {describe_cpu()}".encode()).hexdigest()
        self._file = exported.file.with_suffix(f".{cache_key[:12]}.compiled")
        self._checksum_file = self._file.with_suffix(".sha256")
        self._lock = threading.Lock()
        self._mapped_graph = self._map_if_valid()  # now, so it survives a cleared cache
        self._graph = self._compile() if self._mapped_graph is None else None

    def __call__(self, batch: NDArray[Any]) -> Vectors:
        with self._lock:
            self._graph = self._graph or self._load()
        return _run_unbatched(self._graph, batch) if self._fixed_shape else self._graph(batch)

    def _map_if_valid(self) -> Any:
        with suppress(OSError):
            if self._checksum_file.read_bytes() == compute_file_sha256(self._file).encode():
                return ov.Tensor(np.memmap(self._file, mode="c"), shared_memory=True)
        return None

    def _load(self) -> CompiledGraph:
        try:
            return CompiledGraph(self._mapped_graph, self._exported.precision, self._threads)
        except RuntimeError:  # a CPU of the same name may lack some instructions, as in a VM
            return self._compile()

    def _compile(self) -> CompiledGraph:
        stage = f"Compiling the {self._exported.file.stem} tower for this CPU"
        with report_stage(stage, silent=self._silent):
            model = get_core().read_model(self._exported.file)
            if self._fixed_shape:
                model.reshape(self._fixed_shape)
            graph = CompiledGraph(model, self._exported.precision, self._threads)
            with suppress(OSError):  # with a read-only or full cache, each start compiles
                with write_atomically(self._file) as temporary_path:
                    temporary_path.write_bytes(graph.to_bytes())
                self._checksum_file.write_text(compute_file_sha256(self._file))
        return graph


def _run_unbatched(graph: CompiledGraph, batch: NDArray[Any]) -> Vectors:
    return np.concatenate([graph(row[None]) for row in batch])
