"""Merges the linear heads that fine-tuning adds into the towers, for formats that lack them."""

from operator import attrgetter

import torch
from torch import nn

from model.errors import ClipserveError
from model.network.clip import Clip

# The attribute path of the final projection in each kind of tower. The first match is used.
PROJECTION_PATHS = (
    "projection",  # transformers CLIP
    "encoder.head",  # transformers SigLIP, for texts
    "text_projection",  # open_clip's text transformer
    "proj",  # open_clip's ViT, and its transformers text encoder
    "proj.2",  # the latter with an MLP projection
    "attnpool.c_proj",  # open_clip's ResNet
    "head.proj",  # timm, with open_clip's projection
    "head.mlp.fc2",
    "trunk.head.fc",  # timm, with its classifier layer as the projection
    "trunk.head",
)


@torch.no_grad()
def merge_heads(network: Clip) -> None:
    """Multiply each head of `network` into its tower's final projection, in place."""
    for name, tower, head in (
        ("image", network.image_tower, network.image_head),
        ("text", network.text_tower, network.text_head),
    ):
        if not isinstance(head, nn.Linear):
            continue
        projection = _find_final_projection(tower)
        if projection is None:
            raise ClipserveError(
                f"The {name} tower has no final projection into which its tuned head could be "
                "merged, so this format cannot hold the model exactly. Use --format onnx, or tune "
                "with --full."
            )
        if isinstance(projection, nn.Parameter):  # applied as features @ projection
            projection.copy_(projection @ head.weight.T)
        else:
            for parameter in projection.parameters():  # the weight, and the bias if there is one
                parameter.copy_(head.weight @ parameter)


def _find_final_projection(tower: nn.Module) -> nn.Linear | nn.Parameter | None:
    for path in PROJECTION_PATHS:
        try:
            candidate = attrgetter(path)(tower)
        except AttributeError:
            continue
        if isinstance(candidate, nn.Linear | nn.Parameter):
            return candidate
    return None
