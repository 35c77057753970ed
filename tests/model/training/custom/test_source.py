from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

from model.artifact.samples import read_samples
from model.network.clip import Clip
from model.runtime import find_model
from model.training.custom import dataset, loader
from model.training.custom.source import CustomBatchSource
from model.training.presets import PRESETS, Preset
from tests.model.training.custom.datasets import (
    COLOURS,
    run_clipserve,
    write_captions,
    write_classes,
)
from tests.model.training.custom.test_dataset import load_dataset
from tests.tiny import make_tiny_config

RECIPE = PRESETS["small"].recipe
SHORT_RUN = ("--epochs", 1, "--batch-size", 64)


def get_colours(images):
    return [("red", "green", "blue")[channel] for channel in images.sum((1, 2)).argmax(1)]


@pytest.mark.parametrize("write", [write_classes, write_captions])
def test_a_caption_matches_every_image_it_describes_and_no_other(write, tmp_path):
    source = CustomBatchSource(load_dataset(write(tmp_path)), make_tiny_config(), RECIPE)
    batch = source.load_batch(np.arange(48), slice(None), np.random.default_rng(0))
    validation = source.validation_set
    for images, captions, matches in [
        batch[:3],
        (next(validation.iter_images()), validation.captions, validation.matches),
    ]:
        assert len(set(captions)) == len(captions)
        assert matches.tolist() == [[c in text for text in captions] for c in get_colours(images)]


def test_processes_agree_on_captions_and_take_disjoint_images(tmp_path):
    source = CustomBatchSource(load_dataset(write_captions(tmp_path)), make_tiny_config(), RECIPE)
    full_batch, first, second = (
        source.load_batch(np.arange(0, 24, 3), shard, np.random.default_rng(5))
        for shard in (slice(0, 8), slice(0, 4), slice(4, 8))
    )
    assert full_batch.captions == first.captions == second.captions
    assert torch.equal(torch.cat([first.matches, second.matches]), full_batch.matches)


def test_training_never_reads_a_held_out_image(tmp_path):
    data = load_dataset(write_classes(tmp_path))
    source = CustomBatchSource(data, make_tiny_config(), RECIPE, sample_count=99)
    unaugmented = CustomBatchSource(
        data, make_tiny_config(), RECIPE.model_copy(update={"augmentation": None})
    )
    epoch = unaugmented.load_batch(
        np.arange(len(unaugmented)), slice(None), np.random.default_rng(0)
    ).images
    training_images = {image.tobytes() for image in epoch.numpy()}
    assert len(training_images) == len(list(source.iter_samples())) == 24
    assert not training_images & {
        image.tobytes() for image in next(unaugmented.validation_set.iter_images()).numpy()
    }


def test_an_epoch_has_equal_classes_and_epochs_cover_a_large_class(tmp_path):
    for name, count in {"red": 50, "green": 3, "blue": 1}.items():
        write_classes(tmp_path, count, colours={name: COLOURS[name]})
    data = load_dataset(tmp_path)
    source = CustomBatchSource(data, make_tiny_config(), RECIPE.model_copy(update={"min_epoch": 0}))
    epochs = [source.sample_epoch(np.random.default_rng(seed)) for seed in range(30)]
    class_counts = Counter(data.texts[row] for row in data.training_rows[epochs[0]])
    assert sorted(class_counts.values()) in ([13, 15, 15], [14, 14, 15])
    assert set(np.concatenate(epochs)) == set(range(len(data.training_rows)))


def test_undecodable_images_reach_neither_batches_nor_validation_nor_samples(tmp_path, monkeypatch):
    monkeypatch.setattr(dataset, "MAX_EAGER_IMAGES", 0)
    monkeypatch.setattr(loader, "create_process_pool", ThreadPoolExecutor)
    data = load_dataset(write_classes(tmp_path))
    for row in (data.training_rows[0], data.validation_rows[0]):
        (tmp_path / data.references[row].file).write_text("not an image")
    source = CustomBatchSource(data, make_tiny_config(), RECIPE, sample_count=99)
    images, captions, matches, *_ = source.load_batch(
        np.array([0, 23, 10]), slice(None), np.random.default_rng(0)
    )
    assert get_colours(images) == ["red", "red", "green"]
    assert matches.tolist() == [[c in text for text in captions] for c in get_colours(images)]
    assert len(source.validation_set.matches) == len(next(source.validation_set.iter_images())) == 5
    assert len(list(source.iter_samples())) == 23


def test_a_model_has_the_class_labels_and_only_the_requested_samples(tmp_path, monkeypatch):
    recipe = RECIPE.model_copy(update={"min_epoch": 1024})
    monkeypatch.setitem(PRESETS, "small", Preset(model=make_tiny_config(), recipe=recipe))
    data = write_classes(tmp_path / "set")
    assert run_clipserve("train", "--data", data, "--out", tmp_path / "model", *SHORT_RUN) == 0
    assert find_model(tmp_path / "model").config.labels == tuple(COLOURS)
    assert "**Validation:** 100.00%" in (tmp_path / "model/README.md").read_text()
    assert read_samples(tmp_path / "model") == []

    options = ("--from", tmp_path / "model", "--samples", 5, *SHORT_RUN)
    assert run_clipserve("train", "--data", data, "--out", tmp_path / "shown", *options) == 0
    samples = read_samples(tmp_path / "shown")
    assert len(samples) == 5 and {sample.label for sample in samples} <= set(COLOURS)


def test_classes_that_the_tokenizer_cannot_distinguish_are_rejected(tmp_path, capsys):
    data = write_classes(tmp_path / "set", colours={"rosé": (200, 30, 30), "rose": (30, 30, 200)})
    assert run_clipserve("train", "--data", data, "--out", tmp_path / "model") == 1
    assert "'rose' and 'rosé' have the same tokens" in capsys.readouterr().err


@pytest.mark.parametrize("name", ["vit-b-32", "resnet-50"])
def test_the_standard_presets_have_clips_shapes(name):
    config = PRESETS[name].model
    with torch.device("meta"):
        network = Clip(config)
        images = network.encode_image(torch.zeros(2, 224, 224, 3))
        texts = network.encode_text(torch.ones(3, 77, dtype=torch.int64))
    assert (images.shape, texts.shape) == ((2, 512), (3, 512))
