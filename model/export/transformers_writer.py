"""Writes a CLIP or SigLIP model of transformers back as `save_pretrained` does."""

import math
from pathlib import Path
from typing import Any

import transformers
from PIL import Image

from model.artifact.config import PhotoPreprocessing, TransformersArchitecture
from model.artifact.loading import ModelArtifact
from model.export.heads import merge_heads
from model.export.logit_bias import get_logit_bias
from model.export.tokenizer import save_transformers_tokenizer
from model.network.clip import Clip
from model.network.transformers_towers import create_model, extract_towers


def write_export(artifact: ModelArtifact, network: Clip, directory: Path) -> None:
    config = artifact.config
    assert isinstance(config.architecture, TransformersArchitecture)
    assert isinstance(config.preprocessing, PhotoPreprocessing)
    merge_heads(network)
    model = create_model(config.architecture)
    image_tower, text_tower = extract_towers(model)  # they share the parameters of `model`
    image_tower.load_state_dict(network.image_tower.state_dict())
    text_tower.load_state_dict(network.text_tower.state_dict())
    model.logit_scale.data.fill_(math.log(config.calibration.scale))
    if config.is_siglip:
        model.logit_bias.data.fill_(get_logit_bias(artifact))
    transformers.logging.disable_progress_bar()
    model.save_pretrained(directory)
    save_transformers_tokenizer(artifact, directory)
    _build_image_processor(config.preprocessing, config.is_siglip).save_pretrained(directory)


def _build_image_processor(config: PhotoPreprocessing, is_siglip: bool) -> Any:
    square = {"height": config.size, "width": config.size}
    processor_class = (
        transformers.SiglipImageProcessorPil if is_siglip else transformers.CLIPImageProcessorPil
    )
    return processor_class(
        size={"shortest_edge": config.short_edge} if config.short_edge else square,
        do_center_crop=bool(config.short_edge),
        crop_size=square,
        resample=Image.Resampling[config.resample.upper()],
        image_mean=list(config.mean),
        image_std=list(config.std),
    )
