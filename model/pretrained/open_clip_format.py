"""Checkpoints as open_clip publishes them: ViT, ResNet, ConvNeXt, EVA, SigLIP, MobileCLIP."""

from copy import deepcopy
from pathlib import Path
from typing import Any

from tokenizers.processors import TemplateProcessing

from model.artifact.config import OpenClipArchitecture, PhotoPreprocessing, TokenizerConfig
from model.artifact.loading import read_config
from model.artifact.tokenizer import Tokenizer
from model.errors import ClipserveError
from model.pretrained.format import CheckpointFormat, PretrainedCheckpoint, get_config_fields
from model.pretrained.tokenizer_conversion import (
    PARITY_TEXTS,
    convert_clip_tokenizer,
    get_backend,
    serialize_with_byte_fallback,
)

CONFIG = "open_clip_config.json"
WEIGHT_FILES = ["open_clip*.safetensors", "*.safetensors"]  # its .bin and .pt files are pickles
TOKENIZER_OPTIONS = {"clean", "strip_sep_token", "language"}
# These apply only in training, where gradient caching needs two identical forward passes.
STOCHASTIC_OPTIONS = {"patch_dropout", "timm_drop", "timm_drop_path"}


def get_rejection_reason(config: dict[str, Any]) -> str:
    try:
        kind = _describe_unsupported_kind(config["model_cfg"], config.get("preprocess_cfg") or {})
    except (KeyError, TypeError, AttributeError):
        return f"has an {CONFIG} that does not describe an image tower and a text tower."
    return kind and f"is {kind}, which clipserve cannot serve. docs/pretrained.md lists what loads."


def _describe_unsupported_kind(model: dict[str, Any], preprocessing: dict[str, Any]) -> str:
    if "audio_cfg" in model or "genlap_cfg" in model:
        return "an audio model (CLAP or GenLAP)"
    if "multimodal_cfg" in model or "genlip_cfg" in model:
        return "a captioning model (CoCa, MaMMUT or GenLIP)"
    vision, text = model["vision_cfg"], model["text_cfg"]
    if "naflex" in f"{vision.get('timm_model_name')} {vision.get('timm_model_kwargs')}":
        return "a NaFlex model"
    if preprocessing.get("resize_mode") == "longest":
        return "a model that pads its images (resize_mode longest)"
    if tokenizer_kind := text.get("tokenizer_type") or text.get("tokenizer_mode"):
        return f"a model with a {tokenizer_kind} tokenizer"
    if unknown := set(text.get("tokenizer_kwargs") or {}) - TOKENIZER_OPTIONS:
        return f"a model whose tokenizer uses {min(unknown)}"
    return ""


def read_checkpoint(directory: Path) -> PretrainedCheckpoint:
    import open_clip

    from model.network.open_clip_towers import create_model, extract_towers

    weights = [file for pattern in WEIGHT_FILES for file in sorted(directory.glob(pattern))]
    if not weights:
        raise ClipserveError("it has no safetensors file, and a pickle is never opened")
    config = read_config(directory, CONFIG)
    architecture = _parse_architecture(config["model_cfg"])
    model = create_model(architecture)
    missing, unexpected = open_clip.load_checkpoint(model, str(weights[0]), strict=False)
    if mismatched_keys := missing + unexpected:
        raise ClipserveError(
            f"{len(mismatched_keys)} weights are missing or extra: {min(mismatched_keys)}"
        )
    return PretrainedCheckpoint(
        architecture=architecture,
        dim=architecture.config["embed_dim"],
        preprocessing=_parse_preprocessing(
            config.get("preprocess_cfg") or {}, model.visual.image_size
        ),
        tokenizer=_load_tokenizer(
            directory, open_clip.CLIPTextCfg(**architecture.config["text_cfg"])
        ),
        towers=extract_towers(model),
        logit_scale=model.logit_scale,
        logit_bias=getattr(model, "logit_bias", None),
    )


def _parse_architecture(published: dict[str, Any]) -> OpenClipArchitecture:
    config = {key: value for key, value in published.items() if key != "custom_text"}
    vision, text = config["vision_cfg"], config["text_cfg"]
    config["vision_cfg"] = {key: vision[key] for key in vision if key not in STOCHASTIC_OPTIONS}
    if not text.get("hf_model_name"):
        return OpenClipArchitecture(config=config)
    from transformers import AutoConfig

    encoder = AutoConfig.from_pretrained(text["hf_model_name"], trust_remote_code=False)
    fields = get_config_fields(encoder) | (text.get("hf_model_config") or {})
    return OpenClipArchitecture(config=config, text_encoder=fields)


def _parse_preprocessing(
    config: dict[str, Any], image_size: int | tuple[int, int]
) -> PhotoPreprocessing:
    height, width = (image_size, image_size) if isinstance(image_size, int) else image_size
    if height != width:
        raise ClipserveError(f"its images are {width} by {height} px, and not square")
    return PhotoPreprocessing(
        size=width,
        short_edge=None if config.get("resize_mode") == "squash" else width,
        rounded_crop=True,
        resample="bilinear" if config.get("interpolation") == "bilinear" else "bicubic",
        **{name: config[name] for name in ("mean", "std") if config.get(name)},
    )


def _has_tokenizer(directory: Path) -> bool:
    return (directory / "tokenizer_config.json").exists()


def _load_tokenizer(directory: Path, text: Any) -> Tokenizer:
    from open_clip.tokenizer import HFTokenizer, SimpleTokenizer

    options = {"clean": "whitespace" if text.hf_tokenizer_name else "lower"}
    options |= text.tokenizer_kwargs or {}
    if text.hf_tokenizer_name:
        source = directory if _has_tokenizer(directory) else text.hf_tokenizer_name
        reference = HFTokenizer(source, text.context_length, trust_remote_code=False, **options)
        backend = deepcopy(get_backend(reference.tokenizer))
        if reference.strip_sep_token:  # CLIPA has padding in place of BERT's separator token
            special_tokens = [("start", reference.sot_token_id), ("pad", reference.pad_token_id)]
            backend.post_processor = TemplateProcessing(
                "start $A pad", special_tokens=special_tokens
            )
    else:
        reference = SimpleTokenizer(context_length=text.context_length, **options)
        backend = convert_clip_tokenizer(reference)
    # A causal tower that pools the last token never attends to the padding, so it needs none.
    is_causal = not (text.no_causal_mask or text.hf_model_name or text.text_arch != "clip")
    ignores_padding = is_causal and text.pool_type in ("argmax", "eos") and not text.embed_cls
    config = TokenizerConfig(
        context_length=text.context_length,
        pad_id=reference.pad_token_id or 0,
        pad_to_context=not ignores_padding,
        cleaning=options["clean"],
    )
    if (
        Tokenizer(backend.to_str(), config)(PARITY_TEXTS).ids.tolist()
        != reference(PARITY_TEXTS).tolist()
    ):
        raise ClipserveError("its tokenizer cannot be reproduced exactly")
    return Tokenizer(serialize_with_byte_fallback(backend), config)


FORMAT = CheckpointFormat(
    package="open_clip",
    config_file=CONFIG,
    weight_files=WEIGHT_FILES,
    required_files=f"{CONFIG}, open_clip_model.safetensors and any tokenizer files it names",
    get_rejection_reason=get_rejection_reason,
    read=read_checkpoint,
)
