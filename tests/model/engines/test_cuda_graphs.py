"""The engine's fallback logic, with a fake capture. tests/devices runs the real one."""

import numpy as np
import pytest
import torch

from model.engines import cuda_graphs
from model.engines.torch import TorchEngine
from model.runtime import find_model
from tests.digits import load_sample_pixels


def capture_correctly(encode, pixels):
    vectors = encode(pixels)
    return cuda_graphs.CapturedGraph(
        torch.no_grad()(lambda: vectors.copy_(encode(pixels))), pixels, vectors
    )


def capture_stale_output(encode, pixels):
    return cuda_graphs.CapturedGraph(lambda: None, pixels, encode(pixels))


def capture_stale_output_at_size_64(encode, pixels):
    return (capture_stale_output if len(pixels) == 64 else capture_correctly)(encode, pixels)


def fail_capture(encode, pixels):
    raise RuntimeError("CUDA error: operation not permitted when stream is capturing\nSearch for")


@pytest.mark.parametrize(
    "capture",
    [capture_correctly, capture_stale_output, capture_stale_output_at_size_64, fail_capture],
)
def test_graphs_are_used_only_if_they_pass_the_parity_check(monkeypatch, caplog, capture):
    @torch.no_grad()
    def capture_all(encode, shape, _):
        sizes = cuda_graphs.BATCH_SIZES
        return [capture(encode, torch.zeros((n, *shape), dtype=torch.uint8)) for n in sizes]

    monkeypatch.setattr(cuda_graphs, "capture_graphs", capture_all)
    monkeypatch.setattr(TorchEngine, "_release_cached_memory", lambda _: None)
    arguments = find_model(None), "cpu", 1, True
    engine, eager = cuda_graphs.CudaGraphEngine(*arguments), TorchEngine(*arguments)
    is_correct = capture is capture_correctly
    assert engine.name == ("cuda-graphs" if is_correct else "torch")
    assert len(caplog.text.splitlines()) == (0 if is_correct else 1)
    for count in (1, 3, 131):
        pixels = load_sample_pixels(count)
        np.testing.assert_allclose(
            engine.encode_images(pixels), eager.encode_images(pixels), atol=1e-5
        )
