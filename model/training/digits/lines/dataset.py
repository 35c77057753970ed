"""The line tower's data: synthetic lines, normalized once and grouped by width."""

from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional as F

from model.images.line_normalization import BACKGROUND_LEVEL
from model.network.symbols import SYMBOLS
from model.training.digits.chunks import Chunk
from model.training.digits.lines.rendering import render_lines
from model.training.digits.lines.texts import MAX_CHARACTERS
from model.training.distributed import DistributedContext
from model.utils.device_transfers import to_device

ELASTIC_CELL_SIZE = 12  # pixels between the points of the random warp
ELASTIC_STD_PIXELS = 0.8
INVERTED_FRACTION = 0.06


class LineBatch(NamedTuple):
    images: Tensor  # [lines, height, width] in 0..255
    symbols: Tensor  # [lines, MAX_CHARACTERS], indices into SYMBOLS; -1 past the end
    boxes: Tensor  # [lines, MAX_CHARACTERS, 4], as fractions of the image's width and height
    lengths: list[int]  # on the host, where CTC needs them


class LineDataset:
    """Rendered lines, stored in host memory because those of a full run take a gigabyte."""

    def __init__(self, chunks: list[Chunk], context: DistributedContext) -> None:
        self._device = context.device
        tasks = [partial(render_lines, chunk) for chunk in chunks]
        parts = list(context.run_tasks("Rendering line chunks", tasks))
        self._images: list[NDArray[np.uint8]] = []
        for part in parts:
            self._images += np.hsplit(part.images, np.cumsum(part.widths[:-1], dtype=int))
        self._widths = np.concatenate([part.widths for part in parts])
        self._boxes = np.concatenate([part.boxes for part in parts])
        self.texts = [text for part in parts for text in part.texts]
        self._symbols = np.full((len(self.texts), MAX_CHARACTERS), -1)
        for row, text in enumerate(self.texts):
            self._symbols[row, : len(text)] = [*map(SYMBOLS.index, text)]
        self.rows_by_width = {w: np.flatnonzero(self._widths == w) for w in np.unique(self._widths)}

    def sample_rows(self, count: int, rng: np.random.Generator) -> NDArray[np.int64]:
        """Sample `count` rows of one width, which is chosen in proportion to its frequency."""
        return rng.choice(self.rows_by_width[rng.choice(self._widths)], count)

    def load_batch(self, rows: NDArray[np.int64]) -> LineBatch:
        return LineBatch(
            to_device(np.stack([self._images[row] for row in rows]), self._device),
            to_device(self._symbols[rows], self._device),
            to_device(self._boxes[rows], self._device),
            [len(self.texts[row]) for row in rows],
        )


def augment(batch: LineBatch, rng: np.random.Generator) -> LineBatch:
    """Apply small random shifts, shears and elastic warps, a contrast change and noise."""
    (count, height, width), device = batch.images.shape, batch.images.device

    def sample_normal(*shape: int) -> Tensor:
        return to_device(rng.standard_normal((count, *shape), np.float32), device)

    pixel_size = to_device(np.array([2 / width, 2 / height], np.float32), device)  # in grid units
    shift = sample_normal(2).clamp(-2, 2) * pixel_size
    zoom = 1.03 + 0.05 * sample_normal(1).clamp(-1.5, 3)
    x, y = (torch.linspace(1 / n - 1, 1 - 1 / n, n, device=device) for n in (width, height))
    slant = 0.1 * height / width * sample_normal(1, 1)
    elastic_offsets = (
        ELASTIC_STD_PIXELS
        * pixel_size[:, None, None]
        * sample_normal(2, 3, width // ELASTIC_CELL_SIZE + 1)
    )
    grid = F.interpolate(elastic_offsets, (height, width), mode="bilinear", align_corners=True)
    grid[:, 0] += x + slant * y[:, None] + shift[:, 0, None, None]
    grid[:, 1] += (zoom * y + shift[:, 1:])[..., None]
    pixels = batch.images[:, None].float() - BACKGROUND_LEVEL
    pixels = F.grid_sample(pixels, grid.permute(0, 2, 3, 1), align_corners=False)[:, 0]

    signs = to_device(np.where(rng.random((count, 1, 1)) < INVERTED_FRACTION, -1, 1), device)
    noise = torch.randn_like(pixels)  # sampling this on the host would stall a GPU
    contrast = (0.1 + 0.15 * sample_normal(1, 1)).exp()
    pixels = pixels * signs * contrast + 3 * sample_normal(1, 1) * noise
    corners = 2 * batch.boxes.unflatten(-1, (2, 2)) - 1 - shift[:, None, None]
    corners[..., 1] /= zoom[..., None]
    pixels = (pixels + BACKGROUND_LEVEL).clamp(0, 255)
    return batch._replace(images=pixels, boxes=(corners.flatten(-2) + 1) / 2)
