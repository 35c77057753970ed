import numpy as np
import pytest
import torch

from model.images.line_normalization import BACKGROUND_LEVEL, HEIGHT, TIMESTEP_STRIDE
from model.network.symbols import BLANK, SYMBOLS
from model.training.digits.chunks import Chunk
from model.training.digits.lines.dataset import LineBatch, LineDataset, augment
from model.training.digits.lines.generator import LineGenerator
from model.training.digits.lines.trainer import compute_line_loss
from model.training.distributed import DistributedContext
from tests.digits import load_sample_digits


def test_lines_are_deterministic_for_a_seed():
    def render_images(seed):
        generator = LineGenerator(*load_sample_digits(), seed)
        return [generator.sample_line().image.tobytes() for _ in range(30)]

    assert render_images("a") == render_images("a") != render_images("b")


def test_lines_cover_every_symbol_and_their_boxes_contain_the_foreground():
    lines = LineDataset(
        [Chunk(load_sample_digits(), "test", 400)], DistributedContext(torch.device("cpu"))
    )
    assert set("".join(lines.texts)) == set(SYMBOLS) - {BLANK}
    has_more_contrast = []
    for rows in lines.rows_by_width.values():
        batch = lines.load_batch(rows)
        for line_image, boxes in zip(batch.images.numpy(), batch.boxes.numpy(), strict=True):
            inside = np.zeros(line_image.shape, bool)
            for left, top, right, bottom in (
                boxes.clip(0, 1) * (2 * line_image.shape[::-1])
            ).astype(int):
                inside[top:bottom, left:right] = True
            if inside.any():
                has_more_contrast.append(line_image[inside].std() > line_image[~inside].std())
    assert np.mean(has_more_contrast) > 0.85


def make_square_batch(count=1):
    """Return `count` lines, each with a bright square labelled 7 and its box."""
    images = torch.full((count, HEIGHT, 64), BACKGROUND_LEVEL, dtype=torch.uint8)
    images[:, 4:16, 16:28] = 255
    boxes = torch.tensor([16 / 64, 4 / HEIGHT, 28 / 64, 16 / HEIGHT]).repeat(count, 1, 1)
    return LineBatch(images, torch.full((count, 1), 7), boxes, [1] * count)


def test_boxes_move_with_the_augmented_pixels():
    batch = augment(make_square_batch(300), np.random.default_rng(0))
    foreground = (batch.images - BACKGROUND_LEVEL).abs() > 50
    rows = (foreground.sum(2) * (torch.arange(HEIGHT) + 0.5)).sum(1) / foreground.sum((1, 2))
    expected = HEIGHT * batch.boxes[:, 0, 1::2].mean(1)
    assert (rows - expected).abs().mean() < 0.6 < (rows - 10).abs().mean()


@pytest.mark.parametrize(
    ("symbol", "timestep", "is_correct"), [(7, 5, True), (1, 5, False), (7, 9, False)]
)
def test_the_loss_is_zero_only_for_the_correct_digit_and_timestep(symbol, timestep, is_correct):
    logits = torch.zeros(1, 16, len(SYMBOLS))
    logits[..., SYMBOLS.index(BLANK)] = 20
    logits[0, timestep, symbol] = 40
    x, y = (torch.arange(16) + 0.5) * TIMESTEP_STRIDE, torch.full((16,), HEIGHT / 2)
    boxes = torch.stack([16 - x, 4 - y, 28 - x, 16 - y], 1)[None] / HEIGHT
    assert (compute_line_loss(logits, boxes, make_square_batch()) < 1e-3) == is_correct
