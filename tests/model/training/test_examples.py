import json
import shutil

import numpy as np
import pytest

from model.errors import ClipserveError
from model.images.decode import open_image
from model.runtime import load_model
from tests.compatibility import FORMAT_1
from tests.model.pretrained.tiny import save_tiny_siglip
from tests.model.training.custom.datasets import run_clipserve, write_captions, write_classes

OTHER_COLOURS = {"yellow": (220, 220, 30), "cyan": (30, 220, 220), "purple": (220, 30, 220)}
FAST_OPTIONS = ("--epochs", 3, "--precision", "fp32")


def preprocess(model, directory):
    files = sorted(directory.rglob("*.png"))
    return [model.preprocess_image(open_image(file.read_bytes())) for file in files]


def embed(model, directory):
    return model.encode_images(preprocess(model, directory))


@pytest.fixture(scope="module", params=["heads", "towers"])
def tuned(request, tmp_path_factory):
    root = tmp_path_factory.mktemp(request.param)
    options = ["--learning-rate", 0.02] if request.param == "heads" else ["--full"]
    data, base_model = write_classes(root / "data", 30), save_tiny_siglip(root / "base_model")
    if request.param == "towers":
        options += ["--learning-rate", 0.002, "--batch-size", 16, "--epochs", 15]
    paths = ("--from", base_model, "--data", data, "--out", root / "out")
    assert run_clipserve("train", *paths, *FAST_OPTIONS, *options) == 0
    return root / "out"


def test_tuned_model_is_confident_only_on_its_classes(tuned, tmp_path):
    model = load_model(tuned, "cpu", "torch", threads=1)
    known = embed(model, write_classes(tmp_path / "known", 20, seed=1))
    others = embed(model, write_classes(tmp_path / "others", colours=OTHER_COLOURS))
    label_set = model.create_label_set()
    assert label_set.score(known).confident.mean() >= 0.9
    assert not label_set.score(others).confident.any()
    assert (label_set.compute_presence_logits(others) < 0).all()
    blue, green = known[:20], known[20:40]
    assert (
        model.create_label_set(["green", "a kite"]).compute_presence_logits(green)[:, 0].mean() > 0
    )
    assert not model.create_label_set(["green"]).score(blue).confident.any()


def test_eval_gives_the_same_confidence(tuned, tmp_path, capsys):
    data = write_classes(tmp_path / "data", 5, seed=1)
    write_classes(tmp_path / "outliers", 5, colours={"red": OTHER_COLOURS["yellow"]})
    (tmp_path / "outliers/red").rename(data / "red/outliers")
    model = load_model(tuned, "cpu", "torch", threads=1)
    expected = model.create_label_set().score(embed(model, data)).confident.mean()
    capsys.readouterr()
    options = ("--model", tuned, "--engine=torch", "--out", tmp_path, "--json")
    assert run_clipserve("eval", "--data", data, *options) == 0
    metrics = json.loads(capsys.readouterr().out)
    assert metrics["confident"] == expected <= 0.75
    assert metrics["confident_without_own_class"] == 0


def test_model_without_its_examples_file_is_rejected(tuned, tmp_path):
    model_directory = shutil.copytree(tuned, tmp_path / "model_directory")
    (model_directory / "examples.safetensors").unlink()
    with pytest.raises(ClipserveError, match=r"Cannot read .*examples\.safetensors"):
        load_model(model_directory, "cpu", "torch", threads=1)


def test_tuning_again_on_captions_stores_no_examples(tuned, tmp_path):
    model_directory = shutil.copytree(tuned, tmp_path / "model_directory")
    table = write_captions(tmp_path / "data")
    options = ("--from", tuned, "--data", table, "--out", model_directory, "--overwrite")
    assert run_clipserve("train", *options, *FAST_OPTIONS) == 0
    assert not (model_directory / "examples.safetensors").exists()
    assert load_model(model_directory, "cpu", "torch", threads=1).background is None


@pytest.mark.parametrize("name", ["tuned", "trained"])
def test_a_released_model_keeps_its_cosine_threshold(name):
    model = load_model(FORMAT_1 / name, "cpu", "torch", threads=1)
    label_set = model.create_label_set()
    images = label_set.prompt_embeddings[0] * np.linspace(-1, 1, 50, dtype=np.float32)[:, None]
    scores = label_set.score(images)
    expected = scores.similarity.max(1) >= model.config.calibration.min_similarity
    assert 0 < expected.mean() < 1 and (scores.confident == expected).all()


@pytest.mark.parametrize("write_data", [write_classes, write_captions])
def test_from_scratch_model_rejects_unrelated_images(write_data, tiny_model, tmp_path, caplog):
    data, output = write_data(tmp_path / "data", 30), tmp_path / "model"
    options = ("--from", tiny_model, "--full", "--epochs", 1, "--precision", "fp32")
    assert run_clipserve("train", "--data", data, "--out", output, *options) == 0
    model = load_model(output, "cpu", "torch", threads=1)
    related = preprocess(model, write_classes(tmp_path / "related", 20, seed=1))
    unrelated = preprocess(model, write_classes(tmp_path / "unrelated", colours=OTHER_COLOURS))
    assert (model.compute_input_logits(related) >= 0).mean() > 0.8
    scores = model.create_label_set(["red", "blue"]).score(
        model.encode_images(unrelated), unrelated
    )
    assert not scores.confident.any()
    assert "Retraining" not in caplog.text
