import json
import os
import random
import shutil
import subprocess
import sys
from io import BytesIO
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import load_file, save_file

from model.errors import ClipserveError
from model.images.decode import open_image
from model.runtime import find_model, load_model
from tests.model.pretrained.tiny import save_tiny_clip, save_tiny_siglip
from tests.tiny import make_random_png

transformers = pytest.importorskip("transformers")

TEXTS = [
    "a red square",
    "",
    "T-shirt/top, IT'S <b>bold</b>!",
    "cafe\u0301 七 🙂",
    "long text " * 99,
]
PHOTOS = [
    make_random_png(1, (300, 200)),
    make_random_png(2, (45, 101)),
    make_random_png(3, (20, 20)),
]


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    return save_tiny_clip(tmp_path_factory.mktemp("clip"))


@pytest.fixture(scope="module")
def siglip(tmp_path_factory):
    return save_tiny_siglip(tmp_path_factory.mktemp("siglip"))


@pytest.fixture(params=["clip", "siglip"])
def checkpoint(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def clip_copy(clip, tmp_path):
    return shutil.copytree(clip, tmp_path / "copy")


def assert_matches_transformers(source, precision, min_cosine):
    reference = transformers.AutoModel.from_pretrained(source)
    inputs = transformers.AutoProcessor.from_pretrained(source, backend="pil")(
        text=[text.lower() for text in TEXTS],
        images=[Image.open(BytesIO(photo)) for photo in PHOTOS],
        padding="max_length",
        truncation=True,
        max_length=reference.config.text_config.max_position_embeddings,
        return_tensors="pt",
    )
    if reference.config.model_type == "siglip":
        inputs.pop("attention_mask", None)
    with torch.no_grad():
        expected = reference(**inputs)

    model = load_model(source, "cpu", threads=1, precision=precision)
    images = model.encode_images([model.preprocess_image(open_image(photo)) for photo in PHOTOS])
    texts, truncated = model.encode_texts(TEXTS)
    assert np.vecdot(images, expected.image_embeds.numpy()).min() >= min_cosine
    assert np.vecdot(texts, expected.text_embeds.numpy()).min() >= min_cosine
    assert truncated[0] is False and truncated[-1] is True
    assert model.encode_texts(TEXTS[:1])[0][0] @ texts[0] >= min_cosine
    probability = expected.logits_per_image.softmax(1).numpy()
    assert model.create_label_set_from_embeddings(TEXTS, texts, "{}").score(
        images
    ).probability == pytest.approx(probability, abs=max(2e-3, 100 * (1 - min_cosine)))


@pytest.mark.parametrize(("precision", "min_cosine"), [("fp32", 0.99999), ("auto", 0.999)])
def test_the_export_of_a_tiny_model_matches_transformers(checkpoint, precision, min_cosine):
    assert_matches_transformers(checkpoint, precision, min_cosine)


@pytest.mark.parametrize(
    "hub_id",
    [
        "google/siglip-base-patch16-224",
        "google/siglip2-base-patch16-224",
        "openai/clip-vit-base-patch32",
    ],
)
def test_a_hub_model_matches_transformers(hub_id):
    if hub_id not in os.environ.get("CLIPSERVE_TEST_MODELS", "").split():
        pytest.skip("downloads the model: name it in CLIPSERVE_TEST_MODELS")
    assert_matches_transformers(hub_id, "fp32", 0.999)
    assert_matches_transformers(hub_id, "auto", 0.995)


def test_token_ids_match_the_reference_tokenizer(checkpoint):
    reference_tokenizer = transformers.AutoTokenizer.from_pretrained(checkpoint)
    tokenizer = find_model(checkpoint).tokenizer
    words = [
        "Red",
        "of",
        "a/b",
        "<x>",
        "ΟΔΟΣ",
        "İ",
        "e\u0301",
        "\uff76\uff9e",
        "七",
        "…",
        "▁",
        "1.5",
    ]
    words += [" ", "\t", "\n", "\u00a0", "\u200b", "🙂", "it's"]
    rng = random.Random(0)
    for _ in range(300):
        text = rng.choice(["", " "]).join(rng.choices(words, k=rng.randint(1, 4)))
        expected = reference_tokenizer(text, truncation=True, max_length=16).input_ids
        assert tokenizer([text]).ids[0, : len(expected)].tolist() == expected, ascii(text)


def test_first_start_imports_torch_only_in_one_subprocess(clip, tmp_path):
    script = """
import sys
from model.runtime import load_model

def log_interpreter_start(event, arguments):
    if event == "subprocess.Popen" and arguments[0] == sys.executable:
        print("child")

sys.addaudithook(log_interpreter_start)
load_model(sys.argv[1], "cpu")
modules = "torch", "transformers", "huggingface_hub", "openvino_telemetry"
print([name for name in modules if sys.modules.get(name)])
"""
    environment = os.environ | {"CLIPSERVE_CACHE_DIR": str(tmp_path)}
    output = subprocess.check_output([sys.executable, "-c", script, clip], env=environment)
    assert output.split() == [b"child", b"[]"]


def test_changed_directory_is_reimported_and_its_previous_model_is_removed(clip_copy):
    previous_model = find_model(clip_copy)
    fingerprint = previous_model.fingerprint
    save_tiny_clip(clip_copy, seed=1)
    assert find_model(clip_copy).fingerprint != fingerprint
    assert not previous_model.path.exists()


def test_bin_weights_give_the_same_model(clip, clip_copy):
    torch.save(load_file(clip / "model.safetensors"), clip_copy / "pytorch_model.bin")
    (clip_copy / "model.safetensors").unlink()
    assert find_model(clip_copy).fingerprint == find_model(clip).fingerprint


def test_bin_weights_with_pickled_objects_are_rejected(clip, clip_copy):
    weights = load_file(clip / "model.safetensors") | {"note": random.Random()}
    torch.save(weights, clip_copy / "pytorch_model.bin")
    (clip_copy / "model.safetensors").unlink()
    with pytest.raises(ClipserveError, match="Weights only load failed"):
        find_model(clip_copy)


def test_code_in_the_checkpoint_is_not_run(clip_copy):
    (clip_copy / "custom.py").write_text("raise SystemExit('it ran')")
    config = json.loads((clip_copy / "config.json").read_text())
    config["auto_map"] = {"AutoConfig": "custom.Config", "AutoModel": "custom.Model"}
    (clip_copy / "config.json").write_text(json.dumps(config))
    assert find_model(clip_copy).config.dim == 24


def test_missing_weights_are_rejected(clip, clip_copy):
    weights = load_file(clip / "model.safetensors")
    del weights["text_projection.weight"]
    save_file(weights, clip_copy / "model.safetensors")
    with pytest.raises(ClipserveError, match=r"text_projection\.weight"):
        find_model(clip_copy)


@pytest.mark.parametrize("pattern", ["tokenizer*", "preprocessor*", "model.*"])
def test_a_missing_file_raises_a_one_line_error(clip_copy, pattern):
    for file in clip_copy.glob(pattern):
        file.unlink()
    with pytest.raises(ClipserveError, match=r"^Cannot import .* save_pretrained writes them\.$"):
        find_model(clip_copy)


def test_unsupported_model_type_is_rejected(tmp_path):
    (tmp_path / "config.json").write_text('{"model_type": "bert"}')
    with pytest.raises(ClipserveError, match=r"'bert'.*clip or siglip"):
        find_model(tmp_path)


@pytest.mark.parametrize("path", ["weights/smal", "./nowhere/model", "/no/such/model", "digitz"])
def test_a_mistyped_path_is_not_treated_as_a_hub_id(path, tmp_path, monkeypatch):
    (tmp_path / "weights").mkdir()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    with pytest.raises(ClipserveError, match="There is no directory"):
        find_model(path)


def test_a_missing_extra_is_reported_with_its_install_command(clip_copy, monkeypatch):
    monkeypatch.setitem(sys.modules, "transformers", None)
    with pytest.raises(ClipserveError, match=r"pip install '\.\[pretrained\]'"):
        find_model(clip_copy)


def test_a_hub_cache_without_the_preprocessor_config_is_completed(clip, clip_copy, monkeypatch):
    monkeypatch.setenv("CLIPSERVE_CACHE_DIR", str(clip_copy.with_name("cache")))
    (clip_copy / "preprocessor_config.json").unlink()
    hub_results = {
        "try_to_load_from_cache": str(clip_copy / "config.json"),
        "model_info": SimpleNamespace(siblings=[SimpleNamespace(rfilename="model.safetensors")]),
        "snapshot_download": clip,
    }
    for name, result in hub_results.items():
        monkeypatch.setattr(f"huggingface_hub.{name}", lambda *_, result=result, **__: result)
    assert find_model("someone/partly-cached").config.preprocessing.size == 32
