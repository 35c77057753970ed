"""The two towers of an open_clip model, built from its config with no download."""

from tempfile import TemporaryDirectory
from typing import Any

from torch import nn

from model.artifact.config import OpenClipArchitecture
from model.errors import ClipserveError
from model.utils.extras import require_packages


def create_model(architecture: OpenClipArchitecture) -> Any:
    require_packages("open_clip", purpose="An open_clip model")
    import open_clip
    import timm

    config = architecture.config
    vision = config["vision_cfg"] | {"timm_model_pretrained": False, "output_tokens": False}
    text = config["text_cfg"] | {"hf_model_pretrained": False, "output_tokens": False}
    # An untrusted config could make timm load another file, from disk or from the Hub.
    if (name := vision.get("timm_model_name")) and not timm.is_model(name):
        raise ClipserveError(f"timm {timm.__version__} has no image tower named {name}")
    if "checkpoint_path" in (vision.get("timm_model_kwargs") or {}):
        raise ClipserveError(
            "The model's config sets timm_model_kwargs.checkpoint_path, which is unsupported"
        )
    with TemporaryDirectory() as directory:
        if architecture.text_encoder or text.get("hf_model_name"):
            _write_text_encoder(architecture.text_encoder, directory)
            # Set the attention explicitly: a config could name a kernel to download and run.
            text |= {
                "hf_model_name": directory,
                "hf_model_config": {"_attn_implementation": "eager"},
            }
        return open_clip.CustomTextCLIP(**config | {"vision_cfg": vision, "text_cfg": text})


def _write_text_encoder(config: dict[str, Any], directory: str) -> None:
    """open_clip loads a transformers encoder only from a repository id or a directory."""
    from transformers import AutoConfig

    safe_config = {key: value for key, value in config.items() if key != "auto_map"}
    AutoConfig.for_model(**safe_config).save_pretrained(directory)


def extract_towers(model: Any) -> tuple[nn.Module, nn.Module]:
    """Return (image, text), with MobileCLIP's multi-branch blocks fused into convolutions."""
    from timm.utils import reparameterize_model

    return reparameterize_model(model.visual.eval(), inplace=True), model.text
