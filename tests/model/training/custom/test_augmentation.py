import numpy as np
import pytest
import torch

from model.training.custom import augmentation
from model.training.custom.augmentation import CROPS, CropOptions, augment

RAMPS = torch.arange(0, 256, 8, dtype=torch.uint8)[:, None].repeat(200, 32, 1, 1)


def test_a_full_size_crop_changes_nothing():
    full_image = CropOptions(area=(1, 1), max_stretch=1, overhang=0, flip=False)
    assert np.array_equal(augment(RAMPS, full_image, np.random.default_rng(0)), RAMPS)


@pytest.mark.parametrize(("name", "mirrored"), [("jitter", 0), ("crop-and-flip", 0.5)])
def test_only_the_standard_recipe_mirrors(name, mirrored):
    crops = augment(RAMPS, CROPS[name], np.random.default_rng(0)).numpy()
    assert np.mean(crops[:, 16, 0] > crops[:, 16, -1]) == pytest.approx(mirrored, rel=0.2)
    assert len(np.unique(crops, axis=0)) > 150


def test_a_batch_warped_in_chunks_is_the_same(monkeypatch):
    expected = augment(RAMPS, CROPS["jitter"], np.random.default_rng(0))
    monkeypatch.setattr(augmentation, "MAX_CHUNK_PIXELS", 7 * 32 * 32)
    assert torch.equal(augment(RAMPS, CROPS["jitter"], np.random.default_rng(0)), expected)
