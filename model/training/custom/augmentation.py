"""Random crops of preprocessed images, a batch at a time on the training device."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from model.utils.device_transfers import to_device

MAX_CHUNK_PIXELS = 2**22  # bounds the memory of the float copies, whatever the batch size


class CropOptions(NamedTuple):
    area: tuple[float, float]  # as a fraction of the image; over 1 zooms out
    max_stretch: float
    overhang: float  # how far past an edge a crop may extend, as a fraction of the side
    flip: bool


CROPS = {
    # Never mirrors: that would falsify arrows, letters and captions such as "facing left".
    "jitter": CropOptions(area=(0.9, 1.1), max_stretch=1.05, overhang=0.04, flip=False),
    "crop-and-flip": CropOptions(area=(0.6, 1.0), max_stretch=4 / 3, overhang=0.0, flip=True),
}


def augment(images: Tensor, crop: CropOptions, rng: np.random.Generator) -> Tensor:
    """Crop and resize each of `images`, which are uint8 [n, size, size, channels]."""
    count, size = images.shape[:2]
    stretch = crop.max_stretch ** rng.uniform(-1, 1, (count, 1))
    sides = np.sqrt(rng.uniform(*crop.area, (count, 1)) * stretch ** np.array([1, -1]))
    sides = sides.clip(max=np.sqrt(crop.area[1]))
    max_shift = np.abs(1 - sides) / 2 + crop.overhang
    shifts = rng.uniform(-max_shift, max_shift)
    if crop.flip:
        sides[:, 0] *= rng.choice([-1, 1], count)

    transforms = np.zeros((count, 2, 3), np.float32)  # output to input, in coordinates from -1 to 1
    transforms[:, [0, 1], [0, 1]] = sides
    transforms[:, :, 2] = 2 * shifts
    matrices = to_device(transforms, images.device)
    chunk_size = max(1, MAX_CHUNK_PIXELS // size**2)
    return torch.cat(list(map(_warp_images, images.split(chunk_size), matrices.split(chunk_size))))


def _warp_images(images: Tensor, transforms: Tensor) -> Tensor:
    planes = images.permute(0, 3, 1, 2).float()
    grid = F.affine_grid(transforms, list(planes.shape), align_corners=False)
    warped = F.grid_sample(planes, grid, padding_mode="border", align_corners=False)
    levels = warped.round_().permute(0, 2, 3, 1)
    return levels.to(torch.uint8, memory_format=torch.contiguous_format)
