"""Small random warps of normalized digits, applied per batch on the training device. No flips."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from model.utils.device_transfers import to_device

# Standard deviations of the affine matrix's entries: scale, shear or rotation, and shift.
AFFINE_STD = np.array([[0.09, 0.11, 0.045], [0.09, 0.06, 0.045]], np.float32)
ELASTIC_STD = 0.07
ELASTIC_GRID_SIZE = 4
OVERVIEW_DROPOUT = 0.12


def augment(images: Tensor, amount: float, rng: np.random.Generator) -> Tensor:
    """Warp `images`, uint8 [n, size, size, channels], and return floats in 0..255.

    `amount`, from 0 to 1, scales the warp. Channel 0 is the cropped glyph, and any second channel
    is the overview: the uncropped image.
    """
    count, size, _, _ = images.shape

    def sample_normal(*shape: int) -> Tensor:
        return to_device(rng.standard_normal((count, *shape), np.float32), images.device)

    # The affine and elastic warps share a coarse grid, since upsampling keeps an affine map exact.
    strength = amount * sample_normal(1, 1).abs().add(0.3).clamp(max=1.3)
    affine_std = to_device(AFFINE_STD, images.device)
    matrices = torch.eye(2, 3, device=images.device) + strength * affine_std * sample_normal(2, 3)
    coarse_grid = F.affine_grid(
        matrices, [count, 1, ELASTIC_GRID_SIZE, ELASTIC_GRID_SIZE], align_corners=True
    )
    coarse_grid += (
        strength[..., None] * ELASTIC_STD * sample_normal(ELASTIC_GRID_SIZE, ELASTIC_GRID_SIZE, 2)
    )
    upsampling_matrix = F.interpolate(
        torch.eye(ELASTIC_GRID_SIZE, device=images.device)[None],
        size,
        mode="linear",
        align_corners=True,
    )[0]
    grid = (upsampling_matrix.T @ coarse_grid.permute(0, 3, 1, 2) @ upsampling_matrix).permute(
        0, 2, 3, 1
    )
    channels = images.permute(0, 3, 1, 2).float().contiguous()
    # Replace some overviews by the crop, so that the network does not depend on the overview.
    is_overview_dropped = to_device(rng.random((count, 1, 1, 1)) < OVERVIEW_DROPOUT, images.device)
    channels = torch.where(is_overview_dropped, channels[:, :1], channels)
    warped = F.grid_sample(channels, grid, padding_mode="border", align_corners=True)
    # Resampling softens edges. A random gain restores sharp ones, and varies the stroke width.
    warped = warped * (1 + 0.25 * sample_normal(1, 1, 1).abs()) - 15 * sample_normal(1, 1, 1).abs()
    return warped.clamp(0, 255).permute(0, 2, 3, 1).contiguous()
