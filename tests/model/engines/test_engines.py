import subprocess
import sys

import numpy as np
import pytest

from model.engines.torch import TorchEngine
from model.runtime import find_model, load_model
from tests.digits import load_sample_pixels

TEXTS = ["7", "a thick two leaning right", "数字7", "word " * 200, "odd", "a thin 9"]


@pytest.mark.parametrize(
    ("device", "engine", "precision", "tolerance"),
    [
        ("cpu", "openvino", "fp32", 1e-5),
        ("cpu", "openvino", "auto", 1e-2),
        pytest.param("cuda", "torch", "auto", 5e-3, marks=pytest.mark.gpu),
        pytest.param("cuda", "torch", "fp32", 2e-5, marks=pytest.mark.gpu),  # TF32 would miss this
        pytest.param("cuda", "cuda-graphs", "auto", 5e-3, marks=pytest.mark.gpu),
        pytest.param("cuda", "cuda-graphs", "fp32", 2e-5, marks=pytest.mark.gpu),
    ],
)
def test_every_engine_matches_cpu_torch(device, engine, precision, tolerance):
    reference = load_model(device="cpu", engine="torch", threads=1)
    model = load_model(device=device, engine=engine, threads=1, precision=precision)
    pixels = load_sample_pixels(70)
    assert (model.engine.name, model.engine.device.partition(":")[0]) == (engine, device)
    actual, expected = (
        np.concatenate([encoder.encode_images(pixels), encoder.encode_texts(TEXTS)[0]])
        for encoder in (model, reference)
    )
    np.testing.assert_allclose(actual, expected, atol=tolerance)
    assert np.vecdot(actual, expected).min() > 0.9995


@pytest.mark.parametrize(("gain", "precision"), [(1, "fp16"), (1e6, "fp32")])
def test_a_model_that_overflows_fp16_runs_in_fp32(tiny_model, gain, precision):
    artifact = find_model(tiny_model)
    engine = TorchEngine(artifact, "cpu", 1, force_fp32=False)
    engine._network.image_tower[-1].weight.data *= gain
    engine._network.image_tower[-1].bias.data *= 100 * gain
    engine._try_fp16(artifact)
    assert engine.precision == precision


def test_embedding_is_independent_of_its_batch(digits_model):
    pixels = load_sample_pixels(35)
    images, (texts, _) = digits_model.encode_images(pixels), digits_model.encode_texts(TEXTS)
    unbatched = [digits_model.encode_images([image])[0] for image in pixels]
    unbatched += [digits_model.encode_texts([text])[0][0] for text in TEXTS]
    np.testing.assert_allclose(np.concatenate([images, texts]), unbatched, atol=1e-5)
    np.testing.assert_allclose(np.linalg.norm(unbatched, axis=1), 1, atol=1e-5)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_torch_engines_do_not_import_openvino(tiny_model, device):
    script = (
        "import sys; from model.runtime import load_model;"
        "load_model(*sys.argv[1:]); print('openvino' in sys.modules)"
    )
    arguments = tiny_model, device, "torch" if device == "cpu" else "auto"
    assert subprocess.check_output([sys.executable, "-c", script, *arguments]).strip() == b"False"
