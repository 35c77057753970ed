import numpy as np
import pytest

from model.scoring.input_distribution import extract_pixel_features, fit_input_distribution
from tests.model.scoring.textures import BLUE, GREEN, RED, generate_textures


def fit(*images_by_class):
    classes = np.repeat(range(len(images_by_class)), list(map(len, images_by_class)))
    return fit_input_distribution(extract_pixel_features(np.concatenate(images_by_class)), classes)


def compute_acceptance(distribution, images):
    return (distribution.compute_logits(images) >= 0).mean()


@pytest.mark.parametrize(("count", "size"), [(10, 32), (200, 32), (30, 100)])
def test_other_colours_and_textures_are_rejected(count, size):
    distribution = fit(*(generate_textures(count, c, seed=c, size=size) for c in (RED, BLUE)))
    assert compute_acceptance(distribution, generate_textures(200, RED, 1, size=size)) > 0.85
    assert compute_acceptance(distribution, generate_textures(50, GREEN, 2, size=size)) == 0
    assert compute_acceptance(distribution, generate_textures(50, RED, 3, 32, size)) == 0


def test_rare_class_is_accepted():
    pale_red = tuple(level + 40 for level in RED)
    distribution = fit(generate_textures(300, RED, seed=0), generate_textures(5, pale_red, seed=1))
    assert compute_acceptance(distribution, generate_textures(100, pale_red, seed=2)) > 0.8


def test_outlier_in_training_data_does_not_widen_the_distribution():
    images = generate_textures(100, RED, seed=0)
    images[0] = generate_textures(1, BLUE, seed=1, cells=32)[0]
    assert compute_acceptance(fit(images), generate_textures(50, GREEN, seed=2)) == 0


def test_constant_features_and_singleton_class_give_finite_logits():
    black, white = np.zeros((3, 32, 32, 3), np.uint8), np.full((1, 32, 32, 3), 255, np.uint8)
    images = [black[0], white[0], generate_textures(1, RED, seed=0)[0]]
    logits = fit(black, white).compute_logits(images)
    assert np.isfinite(logits).all()
    assert (logits >= 0).tolist() == [True, True, False]


def test_features_are_those_that_format_4_models_were_fitted_on():
    image = np.zeros((32, 32, 3), np.uint8)
    image[:, ::2, 0] = 240  # red stripes: luminance 80, red-green 120, yellow-blue 60
    hues = np.maximum(120 * np.cos(a := np.arange(8) * np.pi / 4) + 60 * np.sin(a), 0)
    horizontal_gradient = [80, 120, 60, 0, 0, 0]
    expected = [40, 40, *hues / 2, *hues / 2, *[0] * 6, *horizontal_gradient, *[0] * 12]
    np.testing.assert_allclose(extract_pixel_features([image])[0], np.log1p(expected), atol=1e-4)
