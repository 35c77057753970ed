"""Measures how a digit is written, from its pixels."""

import torch
from torch import Tensor

# The names of each attribute's low and high extremes.
ATTRIBUTES = (("thin", "thick"), ("left", "right"), ("narrow", "wide"))


def measure_attributes(images: Tensor) -> Tensor:
    """Return stroke width, rightward slant and aspect ratio: [n, height, width] to [n, 3]."""
    foreground = images.float()
    mass = foreground.sum((1, 2)) + 1
    edges = foreground.diff(dim=1)[:, :, 1:].hypot(foreground.diff(dim=2)[:, 1:]).sum((1, 2)) + 1
    positions = torch.arange(foreground.shape[1], device=foreground.device)
    columns, rows = foreground.sum(1) / mass[:, None], foreground.sum(2) / mass[:, None]
    x = positions - (columns * positions).sum(1, keepdim=True)
    y = positions - (rows * positions).sum(1, keepdim=True)
    x_variance, y_variance = (columns * x * x).sum(1), (rows * y * y).sum(1) + 1e-3
    covariance = (foreground * y[:, :, None] * x[:, None]).sum((1, 2)) / mass
    slant, aspect = -covariance / y_variance, (x_variance / y_variance).sqrt()
    return torch.stack([2 * mass / edges, slant, aspect], 1)
