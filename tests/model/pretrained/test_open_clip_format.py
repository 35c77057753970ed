import json
import os
import random
import shutil
import sys
from io import BytesIO
from types import SimpleNamespace

import numpy as np
import pytest
import tokenizers
import torch
from PIL import Image
from safetensors.torch import load_file, save_file

from model.engines.parity import PHOTO_DIRECTORY
from model.errors import ClipserveError
from model.images.decode import open_image
from model.pretrained.tokenizer_conversion import serialize_with_byte_fallback
from model.runtime import find_model, load_model
from tests.model.pretrained.tiny import save_tiny_clip
from tests.model.pretrained.tiny_open_clip import CONFIGS, save_tiny_open_clip
from tests.model.training.custom.datasets import run_clipserve, write_classes
from tests.tiny import make_random_png

open_clip = pytest.importorskip("open_clip")

TEXTS = ["a Red square", "", "The dog\u2019s red_square &amp; more!", "七 🙂", "long text " * 99]
PHOTOS = [
    make_random_png(1, (35, 32)),
    make_random_png(2, (45, 101)),
    make_random_png(3, (300, 201)),
]


@pytest.fixture(scope="module")
def vit(tmp_path_factory):
    return save_tiny_open_clip(tmp_path_factory.mktemp("vit"))


@pytest.fixture
def vit_copy(vit, tmp_path):
    return shutil.copytree(vit, tmp_path / "copy")


def change_config(directory, *keys, **changes):
    file = directory / "open_clip_config.json"
    section = config = json.loads(file.read_text())
    for key in keys:
        section = section[key]
    section |= changes
    file.write_text(json.dumps(config))


def embed_photos_and_texts(model, photos, texts):
    images = model.encode_images([model.preprocess_image(open_image(photo)) for photo in photos])
    return np.concatenate([images, model.encode_texts(texts)[0]])


@pytest.mark.parametrize("architecture", CONFIGS)
def test_the_export_matches_open_clip(architecture, tmp_path):
    directory = save_tiny_open_clip(tmp_path / architecture, architecture)
    reference, transform = open_clip.create_model_from_pretrained(
        f"local-dir:{directory}", pretrained_text=False
    )
    model = load_model(directory, "cpu", threads=1, precision="fp32")
    originals = [Image.open(BytesIO(photo)) for photo in PHOTOS]
    # Our resize rounds differently from Pillow's, so only the same pixels match to 2e-5.
    resized = [Image.fromarray(model.preprocess_image(open_image(photo))) for photo in PHOTOS]
    pixels = torch.stack([transform(image) for image in resized + originals])
    with torch.no_grad():
        images, from_originals = reference.eval().encode_image(pixels, normalize=True).chunk(2)
        texts = reference.encode_text(
            open_clip.get_tokenizer(f"local-dir:{directory}")(TEXTS), True
        )

    np.testing.assert_allclose(images, from_originals, atol=1e-3)
    np.testing.assert_allclose(
        embed_photos_and_texts(model, PHOTOS, TEXTS), torch.cat([images, texts]), atol=2e-5
    )
    np.testing.assert_allclose(model.encode_texts(TEXTS[:1])[0], texts[:1], atol=2e-5)
    assert (images[0] - images[1]).abs().max() > 1e-3
    assert model.config.calibration.scale == pytest.approx(reference.logit_scale.exp().item())


def test_timms_siglip_matches_googles():
    names = ["timm/ViT-B-16-SigLIP", "google/siglip-base-patch16-224"]
    if not set(names) <= set(os.environ.get("CLIPSERVE_TEST_MODELS", "").split()):
        pytest.skip(f"downloads {' and '.join(names)}: name them in CLIPSERVE_TEST_MODELS")
    photos = [file.read_bytes() for file in PHOTO_DIRECTORY.glob("*.jpg")]
    texts = ["A Dog, on the BEACH!", "It's a T-shirt/top (red).", "Café: 2 cups?", "naïve 七只猫"]
    timm_embeddings, google_embeddings = (
        embed_photos_and_texts(load_model(name, precision="fp32"), photos, texts) for name in names
    )
    assert np.vecdot(timm_embeddings, google_embeddings).min() >= 0.995


def test_ids_equal_those_of_open_clips_tokenizer(vit):
    reference_tokenizer, tokenizer = (
        open_clip.get_tokenizer(f"local-dir:{vit}"),
        find_model(vit).tokenizer,
    )
    words = ["Red", "a/b", "ΟΔΟΣ", "İ", "e\u0301", "\uff76\uff9e", "七", "…", "1.5", "!!", "ﬁ", "²"]
    words += [" ", "\t", "\u00a0", "\u200b", "\x1f", "🙂", "IT'S", "we\u2019ll", "&lt;", "Ã©", "_"]
    rng = random.Random(0)
    texts = [rng.choice(["", " "]).join(rng.choices(words, k=4)) for _ in range(300)]
    assert tokenizer(texts).ids.tolist() == reference_tokenizer(texts).tolist()


@pytest.mark.parametrize(
    ("byte_token_count", "tokens"), [(256, ["<0xD1>", "<0x8F>"]), (9, ["<unk>"])]
)
def test_byte_fallback_is_enabled_if_every_byte_has_a_token(byte_token_count, tokens):
    pieces = ["<unk>", *(f"<0x{byte:02X}>" for byte in range(byte_token_count))]
    backend = tokenizers.Tokenizer(tokenizers.models.Unigram([(piece, 0.0) for piece in pieces], 0))
    ids = tokenizers.Tokenizer.from_str(serialize_with_byte_fallback(backend)).encode("я").ids
    assert [pieces[token_id] for token_id in ids] == tokens


@pytest.mark.parametrize(("architecture", "options"), [("ViT", []), ("MobileCLIP", ["--full"])])
def test_a_model_is_tuned(architecture, options, tmp_path):
    checkpoint = save_tiny_open_clip(tmp_path / "base", architecture)
    data_directory, output_directory = write_classes(tmp_path / "data"), tmp_path / "tuned"
    paths = ["--from", checkpoint, "--data", data_directory, "--out", output_directory]
    assert run_clipserve("train", *paths, "--epochs", 1, *options) == 0
    tuned = load_model(output_directory, "cpu", "torch")
    assert tuned.config.tuned and tuned.background
    assert tuned.create_label_set().prompt_embeddings.shape == (len(tuned.config.labels), 64)


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("coca_ViT-B-32", "CoCa"),
        ("mammut2_ViT-B-32", "MaMMUT"),
        ("CLAP-HTSAT-tiny", "CLAP"),
        ("ViT-B-16-SigLIP2-naflex", "NaFlex"),
        ("moderntext-ViT-B-32-256", "tiktoken"),
    ],
)
def test_unsupported_model_is_rejected_by_name(name, cause, tmp_path):
    config = {"model_cfg": open_clip.get_model_config(name)}
    (tmp_path / "open_clip_config.json").write_text(json.dumps(config))
    with pytest.raises(ClipserveError, match=rf"{tmp_path.name} is .*{cause}.* cannot serve"):
        find_model(tmp_path)


@pytest.mark.parametrize(
    ("tower", "changes", "cause"),
    [
        ("vision_cfg", {"timm_model_name": "local-dir:elsewhere"}, "no image tower named"),
        ("vision_cfg", {"timm_model_kwargs": {"checkpoint_path": "a.pt"}}, "checkpoint_path"),
        ("text_cfg", {"tokenizer_kwargs": {"bpe_path": "a.gz"}}, "bpe_path"),
    ],
)
def test_a_config_cannot_name_other_files(vit_copy, tower, changes, cause):
    change_config(vit_copy, "model_cfg", tower, **changes)
    with pytest.raises(ClipserveError, match=cause):
        find_model(vit_copy)


def test_code_in_the_checkpoint_is_not_run(tmp_path):
    directory = save_tiny_open_clip(tmp_path / "model", "XLM-R")
    for file, auto_map in {
        directory / "tokenizer_config.json": {"AutoTokenizer": ["custom.Tokenizer", None]},
        directory / "encoder/config.json": {"AutoConfig": "custom.A", "AutoModel": "custom.B"},
    }.items():
        file.with_name("custom.py").write_text("raise SystemExit('it ran')")
        file.write_text(json.dumps(json.loads(file.read_text()) | {"auto_map": auto_map}))
    imported_directory = find_model(directory).path
    shutil.rmtree(directory)  # the imported model holds the encoder's config too
    assert load_model(imported_directory, "cpu", "torch").encode_texts(["red"])[0].shape == (1, 64)


def test_pickled_weights_are_rejected(vit, vit_copy):
    weights = load_file(vit / "open_clip_model.safetensors")
    torch.save(weights, vit_copy / "open_clip_pytorch_model.bin")
    (vit_copy / "open_clip_model.safetensors").unlink()
    with pytest.raises(ClipserveError, match="a pickle is never opened"):
        find_model(vit_copy)


def test_missing_weights_are_rejected(vit, vit_copy):
    weights = load_file(vit / "open_clip_model.safetensors")
    del weights["visual.proj"]
    save_file(weights, vit_copy / "open_clip_model.safetensors")
    with pytest.raises(ClipserveError, match=r"visual\.proj"):
        find_model(vit_copy)


def test_checkpoint_in_both_formats_is_imported_as_transformers(vit_copy):
    assert find_model(save_tiny_clip(vit_copy)).config.architecture.kind == "transformers"


def test_open_clip_name_prefixes_are_accepted(vit, tmp_path, monkeypatch):
    monkeypatch.setenv("CLIPSERVE_CACHE_DIR", str(tmp_path))
    files = SimpleNamespace(siblings=[SimpleNamespace(rfilename=f.name) for f in vit.iterdir()])
    monkeypatch.setattr("huggingface_hub.model_info", lambda *_, **__: files)
    monkeypatch.setattr("huggingface_hub.snapshot_download", lambda *_, **__: vit)
    from_hub, from_directory = find_model("hf-hub:someone/tiny-vit"), find_model(f"local-dir:{vit}")
    assert from_hub.config.name == "someone/tiny-vit"
    assert from_hub.fingerprint == from_directory.fingerprint


def test_a_missing_extra_is_reported_with_its_install_command(vit_copy, monkeypatch):
    monkeypatch.setitem(sys.modules, "open_clip", None)
    with pytest.raises(ClipserveError, match=r"needs open_clip.*'\.\[pretrained\]'"):
        find_model(vit_copy)


def test_transformers_config_with_auto_map_does_not_hide_open_clip(vit_copy):
    config = {"model_type": "siglip", "auto_map": {"AutoModel": "custom.Model"}}
    (vit_copy / "config.json").write_text(json.dumps(config))
    assert find_model(vit_copy).config.architecture.kind == "open_clip"


def test_format_does_not_depend_on_the_hub_cache(vit, vit_copy, tmp_path, monkeypatch):
    monkeypatch.setenv("CLIPSERVE_CACHE_DIR", str(tmp_path / "cache"))
    repository = save_tiny_clip(vit_copy)  # has both formats, of which the cache has open_clip's
    files = [SimpleNamespace(rfilename=file.name) for file in repository.iterdir()]
    hub_functions = {
        "try_to_load_from_cache": lambda _, name: (vit / name).exists() and str(vit / name),
        "model_info": lambda *_, **__: SimpleNamespace(siblings=files),
        "snapshot_download": lambda *_, **__: repository,
    }
    for name, function in hub_functions.items():
        monkeypatch.setattr(f"huggingface_hub.{name}", function)
    assert find_model("someone/both-formats").config.architecture.kind == "transformers"
