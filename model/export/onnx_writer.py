"""Writes any model as two ONNX graphs with a dynamic batch size."""

import logging
import warnings
from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.export import Dim

from model.artifact.loading import ModelArtifact
from model.engines import parity
from model.export.tokenizer import build_standalone_tokenizer
from model.network.clip import Clip


class _EncoderModule(nn.Module):
    """Wraps one `encode_*` method, since the exporter traces `forward`."""

    def __init__(self, network: Clip, encode: Callable[[Clip, Tensor], Tensor]) -> None:
        super().__init__()
        self.network, self.encode = network, encode

    def forward(self, batch: Tensor) -> Tensor:
        return self.encode(self.network, batch)


def write_export(artifact: ModelArtifact, network: Clip, directory: Path) -> None:
    config = artifact.config
    for logger_name in ("torch.onnx", "onnxscript"):  # they warn about skipped optimizations
        logging.getLogger(logger_name).setLevel(logging.ERROR)
    # Tracing treats a dimension of 1 as a constant, so each example has two rows.
    pixels = torch.zeros(2, *config.input_shape, dtype=torch.uint8)
    input_ids = torch.from_numpy(artifact.tokenizer(parity.PARITY_TEXTS[:2]).ids)
    image_axes = {0: Dim("batch")}
    text_axes = {0: Dim("batch")}
    if not config.tokenization.pad_to_context:
        text_axes[1] = Dim("length", max=config.tokenization.context_length)

    for file_name, encode, input_name, example, axes in (
        ("image.onnx", Clip.encode_image, "pixels", pixels, image_axes),
        ("text.onnx", Clip.encode_text, "input_ids", input_ids, text_axes),
    ):
        with warnings.catch_warnings(action="ignore"):
            torch.onnx.export(
                _EncoderModule(network, encode).eval(),
                (example,),
                directory / file_name,
                input_names=[input_name],
                output_names=["embeddings"],
                dynamic_shapes=(axes,),
                external_data=False,
                verbose=False,
            )
    build_standalone_tokenizer(artifact).save(str(directory / "tokenizer.json"))
    # The graph applies the mean and standard deviation, so a caller must not.
    preprocessing = config.preprocessing.model_dump_json(indent=2, exclude={"mean", "std"})
    (directory / "preprocessing.json").write_text(preprocessing + "\n")
