"""Writes an open_clip model back as a directory that `local-dir:` loads."""

import json
import math
from copy import deepcopy
from pathlib import Path

import torch
from safetensors.torch import save_file

from model.artifact.config import OpenClipArchitecture, PhotoPreprocessing
from model.artifact.loading import ModelArtifact
from model.export.heads import merge_heads
from model.export.logit_bias import get_logit_bias
from model.export.tokenizer import save_transformers_tokenizer
from model.network.clip import Clip


def write_export(artifact: ModelArtifact, network: Clip, directory: Path) -> None:
    architecture, preprocessing = artifact.config.architecture, artifact.config.preprocessing
    assert isinstance(architecture, OpenClipArchitecture)
    assert isinstance(preprocessing, PhotoPreprocessing)
    merge_heads(network)
    weights = network.image_tower.state_dict(prefix="visual.")
    weights |= network.text_tower.state_dict(prefix="text.")
    weights["logit_scale"] = torch.tensor(math.log(artifact.config.calibration.scale))

    model_config = deepcopy(architecture.config)
    model_config["custom_text"] = True
    vision_config, text_config = model_config["vision_cfg"], model_config["text_cfg"]
    if model_config.get("init_logit_bias") is not None:
        weights["logit_bias"] = torch.tensor(get_logit_bias(artifact))
    if any("reparam_conv" in key for key in weights):  # MobileCLIP, with its branches merged
        options = vision_config.get("timm_model_kwargs") or {}
        vision_config["timm_model_kwargs"] = options | {"inference_mode": True}
    if text_config.get("hf_tokenizer_name"):
        # The saved tokenizer omits the separator itself.
        (text_config.get("tokenizer_kwargs") or {}).pop("strip_sep_token", None)
        save_transformers_tokenizer(artifact, directory)
    preprocess_config = {
        "mean": preprocessing.mean,
        "std": preprocessing.std,
        "interpolation": preprocessing.resample,
        "resize_mode": "shortest" if preprocessing.short_edge else "squash",
    }
    config = {"model_cfg": model_config, "preprocess_cfg": preprocess_config}
    (directory / "open_clip_config.json").write_text(json.dumps(config, indent=2) + "\n")
    contiguous = {key: tensor.contiguous() for key, tensor in weights.items()}
    save_file(contiguous, directory / "open_clip_model.safetensors")
