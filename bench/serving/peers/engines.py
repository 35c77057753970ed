"""The usual ways to run a torch model. Each returns a function from an array to an array."""

import os
import sys
from pathlib import Path

import numpy as np
from filelock import FileLock

from bench.serving.peers import BATCH, ENGINE, MODEL, THREADS
from model.engines import parity
from model.runtime import find_model
from model.utils.subprocesses import call_in_subprocess


def load_engine(tower):
    """`tower` is "image" or "text"."""
    kind, *options = ENGINE.split("+")
    loaders = {"torch": _load_torch, "onnxruntime": _load_onnxruntime, "openvino": _load_openvino}
    return loaders[kind](tower, options)


def _load_torch(tower, options):
    import torch

    torch.set_num_threads(THREADS)
    module, example = _load_tower(tower)

    def make_autocast():
        return torch.autocast("cpu", torch.bfloat16, "bf16" in options, cache_enabled=False)

    if "jit" in options:
        with make_autocast():
            module = torch.jit.optimize_for_inference(torch.jit.trace(module, example))
    if "compile" in options:
        module = torch.compile(module, dynamic=BATCH > 1 or None, options={"freezing": True})

    def run(batch):
        with torch.no_grad(), make_autocast():
            return module(torch.from_numpy(batch)).numpy()

    for count in {1, min(2, BATCH)}:  # compiles now, and not during a timed run
        for _ in range(3):
            run(example[:count].numpy())
    return run


def _load_onnxruntime(tower, options):
    import onnxruntime

    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = THREADS
    session = onnxruntime.InferenceSession(_get_onnx_file(tower, "int8" in options), settings)
    return lambda batch: session.run(None, {"batch": batch})[0]


def _load_openvino(tower, options):
    """OpenVINO takes bf16 by itself on a CPU that has it."""
    from model.engines.openvino.runtime import ov

    graph = ov.Core().read_model(_get_onnx_file(tower, int8=False))
    if BATCH == 1:
        graph.reshape([1, *list(graph.input().partial_shape)[1:]])
    settings = {"INFERENCE_NUM_THREADS": THREADS, "ENABLE_CPU_PINNING": False}
    request = ov.Core().compile_model(graph, "CPU", settings).create_infer_request()
    return lambda batch: next(iter(request.infer(ov.Tensor(np.ascontiguousarray(batch))).values()))


def _get_onnx_file(tower, int8):
    """Export once, in a subprocess, so that torch is not counted in the peer's memory."""
    directory = Path(sys.prefix, "exports")
    file = directory / f"{find_model(MODEL).fingerprint}-{tower}{'-int8' * int8}.onnx"
    with FileLock(directory / "lock"):
        if not file.exists():
            call_in_subprocess(f"{__name__}:export", tower, int8, file)
    return os.fspath(file)


def export(tower, int8, file):
    import torch
    from onnxruntime.quantization import quantize_dynamic

    module, example = _load_tower(tower)
    varying = tower == "text" and not find_model(MODEL).config.tokenization.pad_to_context
    axes = {"batch": {0: "count"} | ({1: "length"} if varying else {})}
    torch.onnx.export(module, example, file, input_names=["batch"], dynamic_axes=axes, dynamo=False)
    if int8:
        quantize_dynamic(file, file, ["MatMul"], per_channel=True, reduce_range=True)


def _load_tower(tower):
    """Return the tower and an example input."""
    import torch

    from model.engines.openvino.export import EncoderModule
    from model.network.clip import load_network

    artifact = find_model(MODEL)
    network = load_network(artifact).requires_grad_(False).to(memory_format=torch.channels_last)
    images = tower == "image"
    example = (
        parity.load_parity_images(artifact.config)
        if images
        else artifact.tokenizer(parity.PARITY_TEXTS).ids
    )
    return EncoderModule(network, tower).eval(), torch.from_numpy(example[:2])
