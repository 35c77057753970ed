"""The two towers of a transformers model, with the interface that `Clip` expects."""

from typing import Any

from torch import Tensor, nn

from model.artifact.config import TransformersArchitecture
from model.utils.extras import require_packages


class TransformersTower(nn.Module):
    def __init__(self, encoder: nn.Module, projection: nn.Module | None) -> None:
        super().__init__()
        self.encoder = encoder
        self.projection = projection or nn.Identity()  # SigLIP's is inside its encoder

    def forward(self, batch: Tensor) -> Tensor:
        # No attention mask: CLIP's attention is causal, and SigLIP is trained to attend to pads.
        vectors: Tensor = self.projection(self.encoder(batch).pooler_output)
        return vectors


def extract_towers(model: Any) -> tuple[nn.Module, nn.Module]:
    return (
        TransformersTower(model.vision_model, getattr(model, "visual_projection", None)),
        TransformersTower(model.text_model, getattr(model, "text_projection", None)),
    )


def create_model(architecture: TransformersArchitecture) -> Any:
    """Create the model with uninitialized weights, which the caller must load."""
    require_packages("transformers", purpose="A pretrained model")
    from transformers import AutoConfig, AutoModel
    from transformers.initialization import no_init_weights

    config = AutoConfig.for_model(**architecture.config)
    with no_init_weights():
        # Set the attention explicitly: a config could name a kernel to download and run.
        return AutoModel.from_config(config, trust_remote_code=False, attn_implementation="sdpa")
