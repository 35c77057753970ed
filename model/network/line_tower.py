"""The tower that embeds each timestep of a text line into the text tower's space."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from model.artifact.config import LineTowerConfig
from model.images.line_normalization import BACKGROUND_LEVEL, HEIGHT, LEVELS_PER_DEVIATION
from model.network.symbols import BOX_EDGES, LEARNED_SYMBOLS
from model.network.towers import ResidualBlock, create_conv_block

CONTEXT_DILATIONS = (1, 2, 4)  # a receptive field of about two digits on either side


def _add_batch_norm_and_relu(layer: nn.Conv2d) -> nn.Sequential:
    return nn.Sequential(layer, nn.BatchNorm2d(layer.out_channels), nn.ReLU(inplace=True))


class LineNetwork(nn.Module):
    """Digits are scored against their prompts; other symbols have learned embeddings."""

    def __init__(self, config: LineTowerConfig, dim: int) -> None:
        super().__init__()
        (stem_width, middle_width, final_width), hidden = config.widths, config.hidden
        self.trunk = nn.Sequential(
            create_conv_block(1, stem_width, kernel=5, stride=2),
            create_conv_block(stem_width, middle_width, stride=2),
            ResidualBlock(middle_width),
            _add_batch_norm_and_relu(
                nn.Conv2d(middle_width, final_width, 3, stride=(2, 1), padding=1, bias=False)
            ),
            ResidualBlock(final_width),
            _add_batch_norm_and_relu(nn.Conv2d(final_width, hidden, (HEIGHT // 8, 1), bias=False)),
        )
        self.context = nn.ModuleList(
            _add_batch_norm_and_relu(
                nn.Conv2d(hidden, hidden, (1, 3), 1, (0, dilation), (1, dilation), bias=False)
            )
            for dilation in CONTEXT_DILATIONS
        )
        self.projection = nn.Linear(hidden, dim)
        self.boxes = nn.Linear(hidden, BOX_EDGES)
        self.own_symbols = nn.Parameter(torch.randn(len(LEARNED_SYMBOLS), dim) / dim**0.5)
        for layer in self.modules():
            if isinstance(layer, nn.BatchNorm2d):
                layer.momentum = 0.02  # a batch has lines of one width, so average over many

    def forward(self, pixels: Tensor) -> Tensor:
        standardized = (pixels.float() - BACKGROUND_LEVEL) / LEVELS_PER_DEVIATION
        features = self.trunk(standardized[..., None].permute(0, 3, 1, 2))  # channels-last
        for layer in self.context:
            features = features + layer(features)
        features = features[:, :, 0].transpose(1, 2)  # [batch, timesteps, hidden]
        vectors = F.normalize(self.projection(features).float(), dim=-1)
        similarities = vectors @ F.normalize(self.own_symbols, dim=-1).T
        return torch.cat([vectors, similarities.float(), self.boxes(features).float()], -1)
