import json

import numpy as np
import pytest
import torch
from PIL import Image, ImageDraw
from safetensors.torch import load_file, save_file

from model.runtime import find_model, load_model
from model.training.finetune import FrozenTowerHeads
from tests.model.pretrained.tiny import save_tiny_clip, save_tiny_siglip
from tests.model.training.custom.datasets import (
    COLOURS,
    run_clipserve,
    write_captions,
    write_classes,
)
from tests.tiny import save_tiny_model
from weights import DIGITS

SHORT_RUN = ("--epochs", 6, "--learning-rate", 0.02, "--precision", "fp32")
PIXELS = np.random.default_rng(0).integers(0, 256, (4, 16, 16, 3), np.uint8)


@pytest.fixture(scope="module")
def classes(tmp_path_factory):
    return write_classes(tmp_path_factory.mktemp("classes"))


def tune_model(base_model, data, out, *options):
    assert run_clipserve("train", "--from", base_model, "--data", data, "--out", out, *options) == 0
    log = map(json.loads, (out / "metrics.jsonl").read_text().splitlines())
    return [entry["validation"] for entry in log if "validation" in entry]


def get_changed_modules(base_model, tuned):
    before, after = (
        load_file(find_model(path).path / "model.safetensors") for path in (base_model, tuned)
    )
    return {
        name.partition(".")[0]
        for name in after
        if name not in before or not torch.equal(before[name], after[name])
    }


@pytest.mark.parametrize("already_tuned", [False, True])
def test_heads_start_as_the_identity_and_merge_into_the_network(already_tuned, tmp_path):
    directory = save_tiny_model(tmp_path, heads=already_tuned)
    if already_tuned:
        weights = load_file(directory / "model.safetensors")
        weights |= {f"{side}_head.weight": torch.randn(16, 16) for side in ("image", "text")}
        save_file(weights, directory / "model.safetensors")
    model = load_model(directory, "cpu", "torch", threads=1)
    heads = FrozenTowerHeads(model)
    features = torch.from_numpy(model.encode_images(PIXELS))
    ids = torch.from_numpy(model.artifact.tokenizer(["red", "a photo of a red square"]).ids)
    torch.testing.assert_close(heads.encode_image(features), features)
    torch.testing.assert_close(
        heads.encode_text(ids[:1]), torch.from_numpy(model.encode_texts(["red"])[0])
    )

    for head in (heads.image_head, heads.text_head):
        torch.nn.init.normal_(head.change)
    merged = heads.merge_into_base_model(model.artifact)
    torch.testing.assert_close(merged(torch.from_numpy(PIXELS), ids), heads(features, ids))


@pytest.mark.parametrize("save", [save_tiny_clip, save_tiny_siglip])
def test_a_pretrained_model_is_tuned_with_its_towers_frozen(save, classes, tmp_path, capsys):
    pytest.importorskip("transformers")
    base_model, out = save(tmp_path / "base_model"), tmp_path / "tuned"
    scores = tune_model(base_model, classes, out, *SHORT_RUN)
    assert scores[0] < max(scores) == 1
    assert f"{scores[0]:.2%} before, 100.00% after" in capsys.readouterr().err
    assert get_changed_modules(base_model, out) == {"image_head", "text_head", "logit_scale"}
    config = find_model(out).config
    assert config.labels == tuple(COLOURS)
    assert config.calibration != find_model(base_model).config.calibration

    unseen = write_classes(tmp_path / "unseen", seed=1)
    assert run_clipserve("eval", "--data", unseen, "--model", out, "--out", tmp_path, "--json") == 0
    assert json.loads(capsys.readouterr().out)["accuracy"] == 1


def test_full_tuning_on_captions_changes_the_towers(tmp_path):
    pytest.importorskip("transformers")
    base_model, out = save_tiny_clip(tmp_path / "base_model"), tmp_path / "tuned"
    options = ("--full", "--epochs", 12, "--learning-rate", 0.003, "--micro-batch", 8)
    assert max(tune_model(base_model, write_captions(tmp_path / "set"), out, *options)) == 1
    assert get_changed_modules(base_model, out) == {"image_tower", "text_tower", "logit_scale"}
    assert find_model(out).config.labels == ()


def test_tuning_that_lowers_the_score_keeps_the_starting_model(
    tiny_model, classes, tmp_path, capsys
):
    good, out = tmp_path / "good", tmp_path / "out"
    assert max(tune_model(tiny_model, classes, good, "--full", *SHORT_RUN, "--epochs", 2)) == 1
    harmful = ("--full", "--epochs", 1, "--learning-rate", 3, "--precision", "fp32")
    before, after = tune_model(good, classes, out, *harmful)
    assert after < before
    assert "Kept the starting model" in capsys.readouterr().err
    assert get_changed_modules(good, out) == set()


@pytest.mark.parametrize(
    ("options", "remedy"),
    [(["--full"], "--from"), (["--from", "TINY"], "--data"), (["--samples", "3"], "own data")],
)
def test_incompatible_options_name_the_remedy(options, remedy, tiny_model, tmp_path, capsys):
    options = [tiny_model if option == "TINY" else option for option in options]
    assert run_clipserve("train", "--out", tmp_path, *options) == 1
    assert remedy in capsys.readouterr().err


def test_the_digits_model_learns_new_signs(tmp_path):
    strokes = {"cross": [(8, 8, 32, 32), (32, 8, 8, 32)], "tee": [(8, 8, 32, 8), (20, 8, 20, 32)]}
    rng = np.random.default_rng(0)
    for name, lines in strokes.items():
        (tmp_path / "signs" / name).mkdir(parents=True)
        for index in range(20):
            page = Image.new("L", (40, 40), "white")
            for line in lines:
                ImageDraw.Draw(page).line((line + rng.integers(-2, 3, 4)).tolist(), "black", 3)
            page.save(tmp_path / "signs" / name / f"{index}.png")
    assert max(tune_model(DIGITS, tmp_path / "signs", tmp_path / "out", "--epochs", 4)) == 1
    config = find_model(tmp_path / "out").config
    assert (config.labels, config.preprocessing.kind) == (("cross", "tee"), "ink")
    tune_model(DIGITS, tmp_path / "signs", tmp_path / "full", "--epochs", 1, "--full")
    for out in ("out", "full"):  # the prompts have moved, so the line tower no longer fits them
        assert load_model(tmp_path / out, "cpu", "torch", threads=1).config.line_tower is None


def test_a_minority_class_is_learnt_and_a_class_too_small_to_validate_is_named(
    tiny_model, tmp_path, capsys
):
    counts = {"red": 40, "green": 2, "blue": 1}
    for name, count in counts.items():
        write_classes(tmp_path / "data", count, colours={name: COLOURS[name]})
    scores = tune_model(tiny_model, tmp_path / "data", tmp_path / "out", *SHORT_RUN)
    assert (scores[0], max(scores)) in [(0, 1), (0.5, 1)]  # the accuracy would be 8/9 or 1/9
    for report in (capsys.readouterr().err, (tmp_path / "out/README.md").read_text()):
        assert "green 100% (1 of 1), red 100% (8 of 8)" in report
        assert "blue (0 of 1 images held out), green (1 of 2 images held out)" in report
