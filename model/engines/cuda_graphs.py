"""Replays the image tower from CUDA graphs, which avoids launching each kernel from Python."""

import logging
import threading
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from model.artifact.loading import ModelArtifact
from model.engines import parity
from model.engines.torch import TorchEngine
from model.utils.device_transfers import to_device, to_host
from model.utils.numerics import Vectors

BATCH_SIZES = (1, 2, 4, 8, 16, 32, 64)  # a batch is padded to the next of these

log = logging.getLogger(__name__)


class CapturedGraph(NamedTuple):
    replay: Callable[[], None]
    pixels: Tensor  # a graph reads and writes the same memory on every replay
    vectors: Tensor

    def encode(self, pixels: NDArray[np.uint8]) -> Vectors:
        self.pixels[: len(pixels)] = to_device(pixels, self.pixels.device)
        self.replay()
        return to_host(self.vectors[: len(pixels)])


@torch.no_grad()
def capture_graphs(
    encode: Callable[[Tensor], Tensor], shape: Sequence[int], device: str
) -> list[CapturedGraph]:
    """Return a graph for each of BATCH_SIZES, for images of `shape`.

    The graphs use one memory pool, so read a graph's output before replaying another.
    """
    graphs = []
    with torch.cuda.device(device):
        pixels = torch.zeros((BATCH_SIZES[-1], *shape), dtype=torch.uint8, device=device)
        pool, stream = torch.cuda.graph_pool_handle(), torch.cuda.Stream()
        stream.wait_stream(torch.cuda.current_stream())
        # This also restores the current stream after a failed capture, which `graph` does not.
        with torch.cuda.stream(stream):
            for batch_size in reversed(BATCH_SIZES):  # smaller graphs reuse the largest's memory
                graph, batch = torch.cuda.CUDAGraph(), pixels[:batch_size]
                for _ in range(3):  # cuBLAS and cuDNN must initialize outside a capture
                    encode(batch)
                with torch.cuda.graph(graph, pool, stream):
                    vectors = encode(batch)
                graphs.append(CapturedGraph(graph.replay, batch, vectors))
    return graphs[::-1]


class CudaGraphEngine(TorchEngine):
    """Falls back to eager torch unless every graph is captured and passes the parity check.

    The text tower is always eager, because texts vary in length and are mostly cached.
    """

    def __init__(
        self, artifact: ModelArtifact, device: str, threads: int, force_fp32: bool
    ) -> None:
        self._graphs: list[CapturedGraph] = []
        self._lock = threading.Lock()
        super().__init__(artifact, device, threads, force_fp32)
        try:
            self._graphs = self._capture_and_verify(parity.load_parity_images(artifact.config))
        except RuntimeError as error:
            log.warning("Using eager torch, not CUDA graphs: %s", str(error).partition("\n")[0])
        else:
            self.name = "cuda-graphs"
            self._release_cached_memory()

    def encode_images(self, pixels: NDArray[np.uint8]) -> Vectors:
        if not self._graphs:
            return super().encode_images(pixels)
        outputs, max_batch_size = [], BATCH_SIZES[-1]
        with self._lock:
            for start in range(0, len(pixels), max_batch_size):
                batch = pixels[start : start + max_batch_size]
                graph = next(
                    candidate for candidate in self._graphs if len(candidate.pixels) >= len(batch)
                )
                outputs.append(graph.encode(batch))
        return np.concatenate(outputs)

    def _capture_and_verify(self, images: NDArray[np.uint8]) -> list[CapturedGraph]:
        graphs = capture_graphs(self._network.encode_image, images.shape[1:], self.device)
        for graph in graphs:
            batch_size = len(graph.pixels)
            for offset in (0, 1):  # two batches detect a graph with a stale output
                batch = images.take(range(offset, offset + batch_size), axis=0, mode="wrap")
                if not parity.is_within_tolerance(
                    graph.encode(batch), super().encode_images(batch)
                ):
                    raise RuntimeError(
                        f"the graph of batch size {batch_size} fails the parity check"
                    )
        return graphs
