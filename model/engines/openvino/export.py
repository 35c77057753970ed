"""Exports each encoder to OpenVINO, in its first precision that passes the parity check."""

import warnings
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from model.artifact.loading import ModelArtifact, load_artifact
from model.engines import parity
from model.engines.openvino.files import delete_encoder, save_encoder
from model.engines.openvino.quantization import quantize
from model.engines.openvino.runtime import CompiledGraph, get_core, ov
from model.engines.openvino.towers import LargeTower
from model.errors import ClipserveError
from model.images import line_normalization
from model.network.clip import Clip, load_network
from model.utils.numerics import Vectors
from model.utils.progress import report_stage


class ExportInputs(NamedTuple):
    """The two inputs differ in shape, to detect a size that tracing made constant."""

    shape: Sequence[int]  # of one input; -1 is any size
    example: NDArray[Any]
    parity_inputs: NDArray[Any]


class ConvertedEncoder(NamedTuple):
    graph: Any  # in fp32
    inputs: ExportInputs
    expected: Vectors  # torch's output for the parity inputs


class EncoderModule(nn.Module):
    """One of the network's `encode_*` methods as a module, which is what OpenVINO converts."""

    def __init__(self, network: Clip, name: str) -> None:
        super().__init__()
        self.network, self.method = network, f"encode_{name}"

    def forward(self, batch: Tensor) -> Tensor:
        vectors: Tensor = getattr(self.network, self.method)(batch)
        return vectors


def export_encoders(
    model_directory: Path,
    fingerprint: str,
    output_directory: Path,
    candidates: dict[str, list[str]],
    threads: int,
) -> dict[str, dict[str, Any]]:
    """Write NAME.xml and NAME.bin for each encoder. Return its entry for the manifest."""
    artifact = load_artifact(model_directory)
    if artifact.fingerprint != fingerprint:
        raise ClipserveError(
            f"{model_directory} changed after it was loaded: its fingerprint is "
            f"{artifact.fingerprint}, not {fingerprint}. Load the model again."
        )
    network = load_network(artifact, memory_map=True)
    silent, encoders = not artifact.is_large, {}
    for name in candidates:
        with report_stage(f"Converting the {name} tower to OpenVINO", silent=silent):
            inputs = _create_export_inputs(artifact, name)
            encoders[name] = _convert_encoder(EncoderModule(network, name), inputs)

    def save(name: str) -> dict[str, Any]:
        file = output_directory / f"{name}.xml"
        return _save_within_tolerance(
            encoders[name], file, candidates[name], threads, artifact.is_large
        )

    get_core()  # before the threads start, which could each create one
    # Each of these steps uses one core and releases the GIL.
    with (
        report_stage("Quantizing, compiling and comparing with torch", silent=silent),
        ThreadPoolExecutor() as executor,
    ):
        return dict(zip(candidates, executor.map(save, candidates), strict=True))


def _create_export_inputs(artifact: ModelArtifact, name: str) -> ExportInputs:
    config, tokenization = artifact.config, artifact.config.tokenization
    if name == "image":
        pixels = parity.load_parity_images(config)
        return ExportInputs(config.input_shape, pixels[:2], pixels)
    if name == "text":
        texts, tokenize = parity.PARITY_TEXTS, artifact.tokenize
        length = tokenization.context_length if tokenization.pad_to_context else -1
        return ExportInputs([length], tokenize(texts[:2]).ids, tokenize(texts).ids)
    lines = parity.load_parity_lines()
    example = lines[:2, :, : line_normalization.MIN_WIDTH].copy()
    return ExportInputs([line_normalization.HEIGHT, -1], example, lines)


def _convert_encoder(encoder: EncoderModule, inputs: ExportInputs) -> ConvertedEncoder:
    from openvino.frontend.pytorch.ts_decoder import TorchScriptPythonDecoder

    example = torch.from_numpy(inputs.example)
    with torch.no_grad(), warnings.catch_warnings(action="ignore"):
        expected = encoder.eval()(torch.from_numpy(inputs.parity_inputs)).numpy()
        # torch's own check runs the network three more times. The parity check makes it redundant.
        traced = TorchScriptPythonDecoder(
            encoder, example_input=example, trace_kwargs={"check_trace": False}
        )
        graph = ov.convert_model(
            traced, input=[([-1, *inputs.shape], ov.Type(inputs.example.dtype))]
        )
    return ConvertedEncoder(graph, inputs, expected)


def _save_within_tolerance(
    encoder: ConvertedEncoder, file: Path, precisions: list[str], threads: int, is_large: bool
) -> dict[str, Any]:
    graph, inputs, expected = encoder
    for precision in precisions:
        candidate = quantize(graph, vnni="bf16" in precision) if "int8" in precision else graph
        exported = save_encoder(candidate, file, precision)
        if is_large:  # this also caches the compiled graph, so the engine does not compile again
            actual = LargeTower(exported, threads, inputs.shape, silent=True)(inputs.parity_inputs)
        else:
            actual = CompiledGraph(file, precision, threads)(inputs.parity_inputs)
        cosines = parity.compute_cosines(actual, expected)
        if parity.is_within_tolerance(actual, expected):
            return {
                "precision": precision,
                "sha256": exported.checksums,
                "cosine_to_torch": {"mean": float(cosines.mean()), "lowest": float(cosines.min())},
            }
    delete_encoder(file)
    raise ClipserveError(
        f"The OpenVINO export of the {file.stem} tower differs from torch "
        f"(cosine {cosines.min():.4f}). Check the weights, or use --engine torch."
    )
