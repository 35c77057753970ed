import re
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import load_file, save_file

from model.artifact.config import Calibration, PhotoPreprocessing
from model.engines.parity import PHOTO_DIRECTORY
from model.errors import ClipserveError
from model.export import exporter, transformers_writer
from model.export.examples import with_onnx
from model.export.exporter import export_model
from model.export.logit_bias import get_logit_bias
from model.images.decode import open_image
from model.images.preprocessing import preprocess_photo
from model.network.clip import load_network
from model.network.saving import save_model
from model.runtime import find_model, load_model
from tests.model.pretrained.tiny import save_tiny_clip, save_tiny_siglip
from tests.model.pretrained.tiny_open_clip import CONFIGS, HF_TOKENIZER, save_tiny_open_clip
from tests.tiny import save_tiny_model

SEVEN = Path(__file__).parents[3] / "examples/seven.jpg"
TEXTS = ["A Red square", "", "two_dogs, on  the grass!", "七 🙂", "a very long text " * 50]


def save_tuned_model(checkpoint, directory, *, heads):
    """Perturb an imported model as tuning would: with random heads, or in every weight."""
    artifact = find_model(checkpoint)
    network, dim = load_network(artifact), artifact.config.dim
    torch.manual_seed(0)
    if heads:
        network.image_head = torch.nn.Linear(dim, dim, bias=False)
        network.text_head = torch.nn.Linear(dim, dim, bias=False)
    else:
        for parameter in network.parameters():
            parameter.data *= 1 + 0.2 * torch.randn_like(parameter)
    config = artifact.config.model_copy(update={"tuned": True, "heads": heads})
    save_model(directory, config, network, artifact.tokenizer)
    return str(directory)


def load_readme_encoder(directory):
    (code,) = re.findall(r"```python\n(.*?)```", (directory / "README.md").read_text(), re.DOTALL)
    exec(code, namespace := {"__name__": "example"})
    return namespace["Encoder"](directory)


def assert_texts_match(encoder, model):
    np.testing.assert_allclose(encoder.encode_texts(TEXTS), model.encode_texts(TEXTS)[0], atol=1e-4)


def assert_export_matches(source, directory, export_format):
    """Run the README's example on other inputs than those of the exporter's own check."""
    export_model(source, directory, export_format)
    encoder, served = load_readme_encoder(directory), load_model(source, "cpu", "torch", threads=1)
    with Image.open(SEVEN) as seven, Image.open(min(PHOTO_DIRECTORY.glob("*.jpg"))) as photo:
        images = [seven.convert("RGB").resize((45, 60)), photo.convert("RGB").resize((61, 40))]
    for index, image in enumerate(images):
        image.save(file := directory / f"{index}.png")
        expected = served.encode_images([served.preprocess_image(open_image(file.read_bytes()))])
        assert np.vecdot(encoder.encode_images([image]), expected) == pytest.approx(1, abs=1e-3)
    assert_texts_match(encoder, served)


def test_digits_example_runs_without_clipserve(tmp_path):
    assert export_model("digits", tmp_path, "onnx") > 0.9999
    blocker = "import runpy, sys; sys.modules.update(model=None, service=None, torch=None)"
    program = f"{blocker}; runpy.run_path('example.py', run_name='__main__')"
    command = [sys.executable, "-c", program, SEVEN, *"0123456789"]
    assert subprocess.check_output(command, cwd=tmp_path, text=True).split()[1] == "7"
    assert "white on black" in (tmp_path / "README.md").read_text()
    assert_texts_match(load_readme_encoder(tmp_path), load_model(None, "cpu", "torch", threads=1))


@pytest.mark.parametrize("rounded_crop", [False, True])
def test_the_onnx_example_crops_a_photo_as_the_service_does(rounded_crop):
    config = PhotoPreprocessing(size=16, short_edge=19, rounded_crop=rounded_crop)
    with Image.open(SEVEN) as seven:
        image = seven.convert("RGB").resize((45, 60))
    actual = with_onnx.preprocess_photo(image, config.model_dump())
    np.testing.assert_allclose(actual.astype(int), preprocess_photo(image, config), atol=2)


def test_heads_without_a_projection_are_rejected_and_export_as_onnx(tmp_path):
    checkpoint = save_tiny_siglip(tmp_path / "siglip", lower_case=False)
    source = save_tuned_model(checkpoint, tmp_path / "tuned", heads=True)
    with pytest.raises(ClipserveError, match=r"image tower has no final projection.*onnx"):
        export_model(source, tmp_path / "out", "transformers")
    assert_export_matches(source, tmp_path / "out", "onnx")


@pytest.mark.parametrize(("save", "heads"), [(save_tiny_clip, True), (save_tiny_siglip, False)])
def test_transformers_loads_a_tuned_model(save, heads, tmp_path):
    source = save_tuned_model(save(tmp_path / "checkpoint"), tmp_path / "tuned", heads=heads)
    assert_export_matches(source, tmp_path / "out", "transformers")


@pytest.mark.parametrize(
    "architecture", ["ViT", "ResNet", "ConvNeXt", "EVA02", "MobileCLIP", "SigLIP", "CLIPA", "XLM-R"]
)
def test_open_clip_loads_a_tuned_model(architecture, tmp_path, monkeypatch):
    if architecture != "ViT":  # open_clip's own tokenizer takes seconds to load and convert
        model_config = CONFIGS[architecture]["model_cfg"]
        monkeypatch.setitem(model_config, "text_cfg", model_config["text_cfg"] | HF_TOKENIZER)
    checkpoint = save_tiny_open_clip(tmp_path / "checkpoint", architecture)
    source = save_tuned_model(checkpoint, tmp_path / "tuned", heads=architecture != "SigLIP")
    assert_export_matches(source, tmp_path / "out", "open_clip")


@pytest.mark.parametrize(
    ("export_format", "save", "weights_name"),
    [
        ("transformers", save_tiny_siglip, "model.safetensors"),
        (
            "open_clip",
            partial(save_tiny_open_clip, architecture="SigLIP"),
            "open_clip_model.safetensors",
        ),
    ],
    ids=["transformers", "open_clip"],
)
def test_a_siglip_export_keeps_the_published_sigmoid(export_format, save, weights_name, tmp_path):
    weights_file = save(tmp_path / "checkpoint") / weights_name
    expected = load_file(weights_file)
    expected["logit_bias"].fill_(-12.5)
    save_file(expected, weights_file, {"format": "pt"})
    export_model(str(weights_file.parent), tmp_path / "out", export_format)
    actual = load_file(tmp_path / "out" / weights_name)
    for name in ("logit_scale", "logit_bias"):
        torch.testing.assert_close(actual[name], expected[name])


def test_without_a_published_bias_only_a_tuned_model_has_a_sigmoid(tmp_path):
    calibration = Calibration(scale=20, min_similarity=0.25)
    tuned = save_tiny_model(tmp_path / "tuned", tuned=True, calibration=calibration)
    assert get_logit_bias(find_model(tuned)) == -5
    with pytest.raises(ClipserveError, match="discarded its logit_bias"):
        get_logit_bias(find_model(save_tiny_model(tmp_path / "imported", calibration=calibration)))


def test_an_export_that_fails_the_parity_check_is_discarded(tmp_path, monkeypatch):
    source = save_tuned_model(save_tiny_clip(tmp_path / "clip"), tmp_path / "tuned", heads=True)
    monkeypatch.setattr(transformers_writer, "merge_heads", lambda network: None)
    with pytest.raises(ClipserveError, match=f"minimum {exporter.MIN_COSINE}"):
        export_model(source, tmp_path / "out", "transformers")
    assert list((tmp_path / "out").iterdir()) == []


def test_a_format_of_another_library_is_rejected(tmp_path):
    with pytest.raises(ClipserveError, match="Use --format onnx"):
        export_model("digits", tmp_path, "open_clip")


def test_existing_files_are_never_overwritten(tmp_path):
    (tmp_path / "README.md").write_text("mine")
    with pytest.raises(ClipserveError, match="not an empty directory"):
        export_model("digits", tmp_path, "onnx")
    assert (tmp_path / "README.md").read_text() == "mine"
