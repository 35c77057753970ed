"""Hard example mining: part of each batch is sampled in proportion to recent losses."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from model.utils.device_transfers import to_device

INITIAL_LOSS = 0.03
MAX_LOSS = 0.1  # keeps a few illegible images from dominating the sampling
LOSS_MOMENTUM = 0.5  # the weight of an image's earlier losses, which had other augmentations


class HardExampleMiner:
    """Keeps its losses on the training device, so that a step does not synchronize with it."""

    def __init__(self, image_count: int, device: torch.device) -> None:
        self.losses = torch.full((image_count,), INITIAL_LOSS, device=device)

    def sample_rows(self, count: int, rng: np.random.Generator) -> Tensor:
        """Sample `count` rows with replacement, each in proportion to its loss."""
        cumulative = self.losses.cumsum(0)
        points = to_device(rng.random(count, np.float32), cumulative.device) * cumulative[-1]
        return torch.searchsorted(cumulative, points).clamp(max=len(cumulative) - 1)

    def record_losses(self, rows: Tensor, losses: Tensor) -> None:
        recent = losses.detach().nan_to_num(MAX_LOSS).clamp(max=MAX_LOSS)
        # Indexed assignment is nondeterministic for a row that was sampled twice.
        blended = recent.lerp(self.losses[rows], LOSS_MOMENTUM)
        self.losses.scatter_reduce_(0, rows, blended, "amax", include_self=False)


class MiningInfo(NamedTuple):
    """The mining data of the global batch, equal on every rank."""

    miner: HardExampleMiner
    rows: Tensor  # [images]
    label_columns: Tensor  # the indices of the captions that consist of a single label
