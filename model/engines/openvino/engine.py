"""Runs the exported network in OpenVINO, in a process that never imports torch."""

import threading
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from model.artifact.config import ModelConfig
from model.artifact.loading import ModelArtifact
from model.engines.openvino.cache import ExportCache, PrecisionCandidates
from model.engines.openvino.files import ExportedEncoder
from model.engines.openvino.runtime import CompiledGraph, has_bf16, is_x86
from model.engines.openvino.towers import LargeTower, SmallTower
from model.utils.numerics import Vectors


class OpenVinoEngine:
    name = "openvino"
    device = "cpu"

    def __init__(
        self, artifact: ModelArtifact, threads: int, force_fp32: bool, lazy_text: bool = False
    ) -> None:
        """With `lazy_text`, a large model's text tower is exported by its first call."""
        config = artifact.config
        candidates = _list_precision_candidates(config, artifact.is_large, force_fp32)
        if config.line_tower:
            candidates["line"] = ["fp32"]
        self._export_cache = ExportCache(artifact, candidates, threads)
        # A small tower exports in less time than a second process would take to import torch.
        deferred_names = ["text"] if lazy_text and artifact.is_large else []
        exports = self._export_cache.get_or_create(
            [name for name in candidates if name not in deferred_names]
        )
        image, text, line = exports["image"], exports.get("text"), exports.get("line")
        self.precision, self._tokenization = image.precision, config.tokenization
        self._threads, self._export_lock = threads, threading.Lock()
        self._image: Callable[[NDArray[np.uint8]], Vectors]
        self._text: Callable[[NDArray[np.int64]], Vectors] | None
        if artifact.is_large:
            self._image = LargeTower(image, threads, config.input_shape)
            self._text = self._create_large_text_tower(text) if text else None
        else:
            self._image = SmallTower(image, threads, config.input_shape)
            self._text = CompiledGraph(exports["text"].file, exports["text"].precision, threads)
        # One line image is too little work to split across threads.
        self._line = CompiledGraph(line.file, line.precision, 1) if line else None

    def encode_images(self, pixels: NDArray[np.uint8]) -> Vectors:
        return self._image(pixels)

    def encode_tokens(self, ids: NDArray[np.int64]) -> Vectors:
        """Pads to one of a few shapes, because OpenVINO caches kernels for each shape."""
        (count, length), config = ids.shape, self._tokenization
        rows = count if count <= 4 or config.pad_to_context else _round_up(count, 8)
        columns = min(_round_up(length, 4 if length <= 16 else 8), config.context_length)
        padded = np.full((rows, columns), config.pad_id)
        padded[:count, :length] = ids
        return (self._text or self._export_text_tower())(padded)[:count]

    def encode_line(self, line_images: NDArray[np.uint8]) -> Vectors:
        assert self._line
        return self._line(line_images)

    def _export_text_tower(self) -> Callable[[NDArray[np.int64]], Vectors]:
        with self._export_lock:
            if not self._text:
                exported = self._export_cache.get_or_create(["text"])["text"]
                self._text = self._create_large_text_tower(exported)
            return self._text

    def _create_large_text_tower(self, exported: ExportedEncoder) -> LargeTower:
        return LargeTower(exported, self._threads, (self._tokenization.context_length,))


def _list_precision_candidates(
    config: ModelConfig, is_large: bool, force_fp32: bool
) -> PrecisionCandidates:
    """Return the precisions to try for each tower, fastest first."""
    if is_large and not force_fp32 and has_bf16():
        return {tower: ["int8+bf16", "bf16", "fp32"] for tower in ("image", "text")}
    # In a small tower bf16 saves little, and makes an embedding depend on the batch size.
    precisions = ["int8", "fp32"] if is_x86() and not force_fp32 else ["fp32"]
    has_fixed_length = is_large and config.tokenization.pad_to_context
    return {"image": precisions, "text": precisions if has_fixed_length else ["fp32"]}


def _round_up(size: int, multiple: int) -> int:
    return size + -size % multiple
