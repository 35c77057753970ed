import random
import re

import cv2
import numpy as np
import pytest
import torch

from model.training.digits.attributes import measure_attributes
from model.training.digits.augmentation import augment
from model.training.digits.captions import ENGLISH, sample_step_captions
from model.training.digits.generator import NO_DIGIT, DigitImageGenerator
from model.training.digits.source import DigitSource
from model.training.distributed import DistributedContext
from model.training.presets import PRESETS
from tests.digits import load_sample_digits, write_small_mnist


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    root, preset = write_small_mnist(tmp_path_factory.mktemp("data")), PRESETS["digits"]
    recipe = preset.recipe.model_copy(update={"epochs": 8})
    return DigitSource(root, preset.model, recipe, DistributedContext(torch.device("cpu")))


def draw_stroke(top=14, bottom=14, thickness=2):
    return cv2.line(np.zeros((28, 28), np.uint8), (top, 4), (bottom, 23), 255, thickness)


def test_attributes_are_measured_from_the_pixels():
    strokes = np.stack(
        [draw_stroke(), draw_stroke(thickness=5), draw_stroke(20, 8), draw_stroke(8, 20)]
    )
    upright, thick, right, left = measure_attributes(torch.from_numpy(strokes))
    assert thick[0] > 1.5 * upright[0]
    assert right[1] > 0.5 > abs(upright[1]) > -0.5 > left[1]
    assert right[2] > 2 * upright[2]


def test_augmentation_never_flips():
    slanted = torch.from_numpy(draw_stroke(22, 6))[..., None].expand(500, 28, 28, 2)
    assert (
        measure_attributes(augment(slanted, 1, np.random.default_rng(0))[..., 0])[:, 1] > 0
    ).all()


def test_a_caption_names_no_other_digit():
    rng = random.Random(0)
    for _ in range(300):
        for caption, meaning in sample_step_captions(rng).items():
            words = set(re.findall(r"[a-z]+|\d+", caption)) - {"one"}  # also a pronoun
            named = {digit for digit in range(10) if {str(digit), ENGLISH[digit]} & words}
            assert named <= set(meaning.digits), caption


def test_images_match_every_applicable_caption(source):
    batch = source.load_batch(np.arange(len(source)), slice(None), np.random.default_rng(0))
    digits = batch.appearance.classes
    assert len(set(batch.captions)) == len(batch.captions)
    for digit in filter(str.isdigit, batch.captions):
        expected = digits == int(digit) if len(digit) == 1 else torch.zeros_like(digits).bool()
        assert torch.equal(batch.matches[:, batch.captions.index(digit)], expected)
    assert batch.matches[digits < NO_DIGIT].sum(1).min() >= 2
    assert (digits == NO_DIGIT).any()
    assert not batch.matches[digits == NO_DIGIT].any()


def test_held_out_images_are_not_trained_on(source):
    validation_images = {
        image.numpy().tobytes() for part in source.validation_set.iter_images() for image in part
    }
    training_images = {image.numpy().tobytes() for image in source._images if image.any()}
    assert len(validation_images) > 60
    assert not validation_images & training_images


def test_synthetic_images_are_deterministic_for_a_seed():
    def render_images(seed):
        generator = DigitImageGenerator(*load_sample_digits(), seed)
        return [generator.sample_image()[0].tobytes() for _ in range(50)]

    assert render_images("a") == render_images("a") != render_images("b")
