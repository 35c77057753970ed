"""The eager torch engine."""

import logging
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from model.artifact.loading import ModelArtifact
from model.engines import parity
from model.network.clip import load_network
from model.utils.device_transfers import to_device, to_host
from model.utils.hardware import configure_cuda
from model.utils.numerics import Vectors

log = logging.getLogger(__name__)


class Fp16Tower(nn.Module):
    """A tower with fp16 weights, in a network that is otherwise fp32."""

    def __init__(self, tower: nn.Module) -> None:
        super().__init__()
        self.tower = tower.half()

    def forward(self, batch: Tensor) -> Tensor:
        vectors: Tensor = self.tower(batch.half() if batch.is_floating_point() else batch)
        return vectors.float()


class TorchEngine:
    """Runs in fp32 on a CPU, and in fp16 on a GPU if the model passes the parity check."""

    name = "torch"

    def __init__(
        self, artifact: ModelArtifact, device: str, threads: int, force_fp32: bool
    ) -> None:
        configure_cuda()
        torch.set_num_threads(threads)
        self.device, self.precision = device, "fp32"
        self._network = load_network(artifact).to(device)
        if device != "cpu" and not force_fp32:
            self._try_fp16(artifact)
            self._release_cached_memory()

    def encode_images(self, pixels: NDArray[np.uint8]) -> Vectors:
        return self._run(self._network.encode_image, pixels)

    def encode_tokens(self, ids: NDArray[np.int64]) -> Vectors:
        return self._run(self._network.encode_text, ids)

    def encode_line(self, line_images: NDArray[np.uint8]) -> Vectors:
        """Runs in fp32, because one line image is too little work to gain from fp16."""
        return self._run(self._network.encode_line, line_images)

    def _run(self, encode: Callable[[Tensor], Tensor], batch: NDArray[Any]) -> Vectors:
        with torch.inference_mode():
            return to_host(encode(to_device(batch, self.device)))

    def _try_fp16(self, artifact: ModelArtifact) -> None:
        """A model trained in bf16 or fp32 can have activations beyond fp16's range."""
        pixels, ids = (
            parity.load_parity_images(artifact.config),
            artifact.tokenizer(parity.PARITY_TEXTS).ids,
        )
        expected = self.encode_images(pixels), self.encode_tokens(ids)
        self._network.image_tower = Fp16Tower(self._network.image_tower)
        self._network.text_tower = Fp16Tower(self._network.text_tower)
        actual = self.encode_images(pixels), self.encode_tokens(ids)
        if all(map(parity.is_within_tolerance, actual, expected)):
            self.precision = "fp16"
        else:
            log.warning("Using fp32: %s fails the parity check in fp16.", artifact.config.name)
            self._network = load_network(artifact)  # frees the fp16 weights before the transfer
            self._network.to(self.device)

    def _release_cached_memory(self) -> None:
        """Return the memory that initialization cached, which other workers on the GPU may need."""
        with torch.cuda.device(self.device):
            torch.cuda.empty_cache()
