"""The image and text towers that clipserve trains from scratch."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from model.artifact.config import (
    ModelConfig,
    NativeArchitecture,
    ResidualTowerConfig,
    TextTowerConfig,
)


def create_conv_block(
    in_channels: int, out_channels: int, kernel: int = 3, stride: int = 1
) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(in_channels, out_channels, kernel, stride, padding=kernel // 2, bias=False),
        nn.BatchNorm2d(out_channels),
        nn.ReLU(inplace=True),
    )


class ResidualBlock(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.branch = create_conv_block(width, width)

    def forward(self, features: Tensor) -> Tensor:
        return features + self.branch.forward(features)  # type: ignore[no-any-return]


class ResidualNetwork(nn.Sequential):
    """Flattens its last feature map instead of pooling it, because a stroke's position matters."""

    def __init__(self, config: ResidualTowerConfig, size: int, channels: int, dim: int) -> None:
        layers: list[nn.Module] = []
        for width in config.widths:
            kernel = 3 if layers else 5
            layers += [create_conv_block(channels, width, kernel, stride=2), ResidualBlock(width)]
            channels, size = width, (size + 1) // 2
        super().__init__(
            *layers,
            nn.Flatten(),
            nn.Linear(channels * size * size, config.hidden, bias=False),
            nn.BatchNorm1d(config.hidden),
            nn.ReLU(inplace=True),
            nn.Linear(config.hidden, dim),
        )


class TransformerBlock(nn.Module):
    """Used in place of nn.TransformerEncoderLayer, whose fused inference path does not export."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.qkv = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.mix = nn.Linear(width, width)
        self.mlp = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )

    def forward(self, x: Tensor, attention_mask: Tensor, first_token_only: bool) -> Tensor:
        """`x` is [batch, length, width], and `attention_mask` is [batch, length]."""
        query, key, value = self.qkv(x).unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        if first_token_only:
            x, query = x[:, :1], query[:, :, :1]
        attended = F.scaled_dot_product_attention(query, key, value, attention_mask[:, None, None])
        x = x + self.mix(attended.transpose(1, 2).flatten(2))
        return x + self.mlp(x)  # type: ignore[no-any-return]


class TextTransformer(nn.Module):
    """A bidirectional encoder that pools the start token, with padding (id 0) masked out."""

    def __init__(self, config: TextTowerConfig, context_length: int, dim: int) -> None:
        super().__init__()
        self.tokens = nn.Embedding(config.vocab_size, config.width)
        nn.init.normal_(self.tokens.weight, std=0.1)
        self.positions = nn.Parameter(0.02 * torch.randn(context_length, config.width))
        self.blocks = nn.ModuleList(
            TransformerBlock(config.width, config.heads) for _ in range(config.layers)
        )
        self.projection = nn.Sequential(nn.LayerNorm(config.width), nn.Linear(config.width, dim))

    def forward(self, ids: Tensor) -> Tensor:  # [batch, length] -> [batch, dim]
        with torch.autocast("cpu", enabled=False):  # on a CPU, bf16 helps only convolutions
            x = self.tokens(ids) + self.positions[: ids.shape[1]]
            for block in self.blocks:
                x = block(x, ids != 0, first_token_only=block is self.blocks[-1])
            return self.projection(x[:, 0])  # type: ignore[no-any-return]


def create_native_towers(
    architecture: NativeArchitecture, config: ModelConfig
) -> tuple[nn.Module, nn.Module]:
    size, _, channels = config.input_shape
    image: nn.Module
    if isinstance(architecture.image, ResidualTowerConfig):
        image = ResidualNetwork(architecture.image, size, channels, config.dim)
    else:
        from torchvision.models import get_model  # slow to import

        image = get_model(architecture.image.kind, num_classes=config.dim)
        if architecture.image.kind == "vit_b_32":  # torchvision's zero head cannot be normalized
            image.get_submodule("heads.head").reset_parameters()  # type: ignore[operator]
    return image, TextTransformer(architecture.text, config.tokenization.context_length, config.dim)
