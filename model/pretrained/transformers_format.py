"""Checkpoints of the CLIP and SigLIP families, as transformers saves them."""

import json
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from model.artifact.config import PhotoPreprocessing, TokenizerConfig, TransformersArchitecture
from model.artifact.tokenizer import Tokenizer
from model.errors import ClipserveError
from model.pretrained.format import CheckpointFormat, PretrainedCheckpoint, get_config_fields
from model.pretrained.tokenizer_conversion import PARITY_TEXTS, get_backend

WEIGHT_FILES = ["model*.safetensors", "pytorch_model*.bin"]
REQUIRED_FILES = [  # one file of each group is required
    ("preprocessor_config.json", "processor_config.json"),
    ("tokenizer_config.json",),
    ("tokenizer.json", "vocab.json", "spiece.model", "tokenizer.model"),
]
LOCAL_LOAD_OPTIONS: dict[str, Any] = {"local_files_only": True, "trust_remote_code": False}


def is_complete(directory: Path) -> bool:
    if not all(any((directory / name).exists() for name in names) for names in REQUIRED_FILES):
        return False
    for index in directory.glob("*.index.json"):
        shards = json.loads(index.read_bytes())["weight_map"].values()
        if all((directory / shard).exists() for shard in shards):
            return True
    return any((directory / pattern.replace("*", "")).exists() for pattern in WEIGHT_FILES)


def get_rejection_reason(config: dict[str, Any]) -> str:
    if (family := config.get("model_type", "unknown")) in ("clip", "siglip"):
        return ""
    return f"is a model of type {family!r}. Use one of type clip or siglip, with both its towers."


def read_checkpoint(directory: Path) -> PretrainedCheckpoint:
    import transformers

    from model.network.transformers_towers import extract_towers

    transformers.logging.disable_progress_bar()
    model, report = transformers.AutoModel.from_pretrained(
        directory,
        dtype="float32",
        weights_only=True,
        attn_implementation="sdpa",
        output_loading_info=True,
        **LOCAL_LOAD_OPTIONS,
    )
    if missing := report["missing_keys"]:  # transformers would initialize them randomly
        raise ClipserveError(f"{len(missing)} weights are missing, among them {min(missing)}")
    tokenizer = transformers.AutoTokenizer.from_pretrained(directory, **LOCAL_LOAD_OPTIONS)
    processor = transformers.AutoImageProcessor.from_pretrained(
        directory, backend="pil", **LOCAL_LOAD_OPTIONS
    )
    config, is_siglip = model.config, model.config.model_type == "siglip"
    return PretrainedCheckpoint(
        architecture=TransformersArchitecture(config=get_config_fields(config)),
        dim=config.text_config.projection_size if is_siglip else config.projection_dim,
        preprocessing=_parse_preprocessing(processor, config.vision_config.image_size),
        tokenizer=_convert_tokenizer(
            tokenizer, config.text_config.max_position_embeddings, is_siglip
        ),
        towers=extract_towers(model),
        logit_scale=model.logit_scale,
        logit_bias=getattr(model, "logit_bias", None),
    )


def _convert_tokenizer(reference: Any, context_length: int, is_siglip: bool) -> Tokenizer:
    backend = get_backend(reference)
    config = TokenizerConfig(
        context_length=context_length, pad_id=reference.pad_token_id, pad_to_context=is_siglip
    )
    # SigLIP was trained on lower case, and SigLIP 2's tokenizer leaves that to the caller.
    tokenizer = Tokenizer(backend.to_str(), config, lowercase=is_siglip)
    expected = reference(
        [text.lower() for text in PARITY_TEXTS] if is_siglip else PARITY_TEXTS,
        padding="max_length" if is_siglip else "longest",
        truncation=True,
        max_length=context_length,
    )
    if tokenizer(PARITY_TEXTS).ids.tolist() != expected["input_ids"]:
        raise ClipserveError(f"its {type(reference).__name__} cannot be reproduced exactly")
    return tokenizer


def _parse_preprocessing(processor: Any, size: int) -> PhotoPreprocessing:
    short_edge = processor.size.get("shortest_edge")
    final = processor.crop_size if processor.do_center_crop else processor.size
    resized_shape = processor.size.get("height"), processor.size.get("width")
    if (final.get("height"), final.get("width")) != (size, size) or not (
        short_edge or resized_shape == (size, size)
    ):
        raise ClipserveError(f"its preprocessing is not a resize or a centre crop to {size} px")
    # The network divides by 255 and normalises; any other scaling folds into those two numbers.
    gain = 255 * processor.rescale_factor if processor.do_rescale else 255
    mean, std = (processor.image_mean, processor.image_std) if processor.do_normalize else (0, 1)
    return PhotoPreprocessing(
        size=size,
        short_edge=short_edge,
        resample=Image.Resampling(processor.resample).name.lower(),
        mean=(np.broadcast_to(mean, 3) / gain).tolist(),
        std=(np.broadcast_to(std, 3) / gain).tolist(),
    )


FORMAT = CheckpointFormat(
    package="transformers",
    config_file="config.json",
    weight_files=WEIGHT_FILES,
    required_files="weights, tokenizer and preprocessor config, as save_pretrained writes them",
    get_rejection_reason=get_rejection_reason,
    read=read_checkpoint,
)
