"""The interface that each upstream checkpoint format implements."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from model.artifact.config import Architecture, PhotoPreprocessing
from model.artifact.tokenizer import Tokenizer


class PretrainedCheckpoint(NamedTuple):
    architecture: Architecture
    dim: int
    preprocessing: PhotoPreprocessing
    tokenizer: Tokenizer
    towers: tuple[Any, Any]  # torch modules, for images and for texts
    logit_scale: Any  # a scalar tensor: the logarithm of the scale
    logit_bias: Any  # a scalar tensor for a sigmoid model, and otherwise None


class CheckpointFormat(NamedTuple):
    package: str  # the Python package that reads this format
    config_file: str
    weight_files: list[str]  # patterns, in order of preference
    required_files: str  # a description for error messages
    get_rejection_reason: Callable[[dict[str, Any]], str]  # why the model is unsupported, or ""
    read: Callable[[Path], PretrainedCheckpoint]  # only this may import torch


def get_config_fields(config: Any) -> dict[str, Any]:
    """Return a transformers config's fields, less those that must not affect a fingerprint."""
    fields = json.loads(config.to_json_string(use_diff=False))
    incidental = ("_name_or_path", "transformers_version")
    return {name: value for name, value in fields.items() if name not in incidental}
