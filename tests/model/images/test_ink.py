import itertools

import cv2
import numpy as np
import pytest

from model.images.ink import normalize_glyph, normalize_glyph_with_overview


def draw_seven(
    side=300, background=(255, 255, 255), foreground=(0, 0, 0), size=0.5, centre=(0.5, 0.5)
):
    image = np.full((side, side, 3), background, np.uint8)
    vertices = np.array([(-0.3, -0.5), (0.3, -0.5), (-0.1, 0.5)]) * size + centre
    thickness = max(1, round(side * size / 10))
    return cv2.polylines(
        image, [(vertices * side).astype(np.int32)], False, foreground, thickness, cv2.LINE_AA
    )


def draw_with_shadow():
    return (
        draw_seven(foreground=(150, 150, 150)) * np.linspace(0.35, 1, 300)[:, None, None]
    ).astype(np.uint8)


def draw_with_ruled_lines():
    image = draw_seven()
    for y in (40, 260):
        cv2.line(image, (0, y), (300, y + 8), (60, 60, 60), 3)
    return image


def draw_with_dark_border():
    return cv2.copyMakeBorder(draw_seven(), 0, 130, 130, 0, cv2.BORDER_CONSTANT, value=(50, 40, 30))


VARIANTS = {
    "light on dark": lambda: 255 - draw_seven(),
    "yellow stroke": lambda: draw_seven(foreground=(255, 240, 0)),
    "red on green": lambda: draw_seven(background=(165, 175, 145), foreground=(225, 110, 110)),
    "faint": lambda: draw_seven(background=(200, 200, 200), foreground=(180, 180, 180)),
    "small in a corner": lambda: draw_seven(1200, size=0.1, centre=(0.1, 0.88)),
    "tiny": lambda: draw_seven(30, size=0.66),
    "huge": lambda: draw_seven(4000),
    "cropped tight": lambda: draw_seven()[67:233, 97:203],
    "shadow": draw_with_shadow,
    "ruled": draw_with_ruled_lines,
    "boxed": lambda: cv2.rectangle(draw_seven(), (8, 8), (291, 291), (0, 0, 0), 8),
    "on a table": draw_with_dark_border,
}


def get_crop_channel(image, size):
    return normalize_glyph_with_overview(image, size)[..., 0]


@pytest.mark.parametrize("crop", [normalize_glyph, get_crop_channel])
@pytest.mark.parametrize("variant", VARIANTS)
def test_the_same_glyph_gives_the_same_output(variant, crop):
    outputs = [crop(image, 28) for image in (draw_seven(), VARIANTS[variant]())]
    clean, varied = (cv2.GaussianBlur(output, (0, 0), 1).ravel() for output in outputs)
    assert np.corrcoef(clean, varied)[0, 1] > 0.88
    assert outputs[1].max() == 255


def test_any_two_colours_give_the_same_channels():
    expected = normalize_glyph_with_overview(draw_seven(100), 28).ravel()
    corners = list(itertools.product((0, 255), repeat=3))
    for background, foreground in itertools.permutations(corners, 2):
        actual = normalize_glyph_with_overview(draw_seven(100, background, foreground), 28).ravel()
        assert np.corrcoef(expected, actual)[0, 1] > 0.98, (background, foreground)


@pytest.mark.parametrize("shape", [(28, 28), (300, 200), (400, 40)])
def test_a_blank_image_stays_blank(shape):
    assert not normalize_glyph(np.full(shape, 230, np.uint8), 28).any()


@pytest.mark.parametrize("shape", [(300, 200), (200, 300)])
def test_uneven_light_is_not_a_stroke(shape):
    light = np.broadcast_to(np.linspace(240, 150, shape[1]), shape).astype(np.uint8)
    assert not normalize_glyph(light, 28).any()


def test_any_input_size_gives_the_output_shape():
    rng = np.random.default_rng(0)
    for _ in range(300):
        height, width = (int(1500 ** rng.random()) for _ in range(2))
        shape = (height, width, 3)[: rng.integers(2, 4)]
        image = (rng.random(shape, np.float32) < rng.random() ** 4).astype(np.uint8) * 255
        output = normalize_glyph(image, 28)
        assert (output.shape, output.dtype) == ((28, 28), np.uint8)
        assert normalize_glyph_with_overview(image, 28).shape == (28, 28, 2)
