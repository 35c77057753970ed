"""The CLIP network: an image tower and a text tower that output unit vectors in one space."""

import math

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional as F

from model.artifact.config import ModelConfig
from model.artifact.loading import WEIGHTS_FILE, ModelArtifact, make_corrupt_file_error
from model.network import open_clip_towers, transformers_towers
from model.network.line_tower import LineNetwork
from model.network.towers import create_native_towers

MAX_LOGIT_SCALE = math.log(100)

Towers = tuple[nn.Module, nn.Module]  # image tower, text tower


class Clip(nn.Module):
    mean: Tensor
    std: Tensor

    def __init__(self, config: ModelConfig, towers: Towers | None = None) -> None:
        super().__init__()
        self.image_tower, self.text_tower = towers or _create_towers(config)
        self.line_tower = LineNetwork(config.line_tower, config.dim) if config.line_tower else None
        self.image_head = _create_head(config)
        self.text_head = _create_head(config)
        self.logit_scale = nn.Parameter(torch.tensor(math.log(1 / 0.07)))
        for name in ("mean", "std"):
            pixel_values = 255 * torch.tensor(getattr(config.preprocessing, name))
            self.register_buffer(name, pixel_values, persistent=False)

    def encode_image(self, pixels: Tensor) -> Tensor:
        """Map [batch, height, width, channels] pixels in 0..255 to [batch, dim]."""
        # The permutation leaves the memory layout channels-last.
        standardized = ((pixels.float() - self.mean) / self.std).permute(0, 3, 1, 2)
        return F.normalize(self.image_head(self.image_tower(standardized)).float(), dim=-1)

    def encode_text(self, ids: Tensor) -> Tensor:
        """Map [batch, length] token ids to [batch, dim]."""
        return F.normalize(self.text_head(self.text_tower(ids)).float(), dim=-1)

    def encode_line(self, line_images: Tensor) -> Tensor:
        """Map [batch, height, width] pixels in 0..255 to [batch, timesteps, features]."""
        assert self.line_tower is not None
        return self.line_tower.forward(line_images)

    def forward(self, pixels: Tensor, ids: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        return self.encode_image(pixels), self.encode_text(ids), self.logit_scale.exp()


def _create_towers(config: ModelConfig) -> Towers:
    architecture = config.architecture
    if architecture.kind == "transformers":
        return transformers_towers.extract_towers(transformers_towers.create_model(architecture))
    if architecture.kind == "open_clip":
        return open_clip_towers.extract_towers(open_clip_towers.create_model(architecture))
    return create_native_towers(architecture, config)


def _create_head(config: ModelConfig) -> nn.Module:
    if not config.heads:
        return nn.Identity()
    head = nn.Linear(config.dim, config.dim, bias=False)
    nn.init.eye_(head.weight)
    return head


def load_network(artifact: ModelArtifact, memory_map: bool = False) -> Clip:
    """With `memory_map`, the weights are not copied, so the file must not change while in use."""
    network = Clip(artifact.config)
    try:
        network.load_state_dict(load_file(artifact.path / WEIGHTS_FILE), assign=memory_map)
    except (SafetensorError, RuntimeError) as error:
        raise make_corrupt_file_error(
            artifact.path / WEIGHTS_FILE, "it is corrupt, or does not match config.json"
        ) from error
    return network.eval()
