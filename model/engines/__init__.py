"""Inference engines: torch or CUDA graphs on a GPU, and an OpenVINO export on a CPU."""

from typing import Literal, Protocol

import numpy as np
from numpy.typing import NDArray

from model.utils.numerics import Vectors

EngineName = Literal["auto", "openvino", "torch", "cuda-graphs"]
PrecisionName = Literal["auto", "fp32"]  # auto: the fastest that passes the parity check


class Engine(Protocol):
    """Thread-safe."""

    name: str
    device: str
    precision: str  # of the image tower

    def encode_images(self, pixels: NDArray[np.uint8]) -> Vectors: ...

    def encode_tokens(self, ids: NDArray[np.int64]) -> Vectors: ...

    def encode_line(self, line_images: NDArray[np.uint8]) -> Vectors:
        """Run the line tower on `line_images`. The model must have one."""
