"""A model's tokenizer, with the steps that clipserve runs around it built in."""

import string
from pathlib import Path

import tokenizers
from tokenizers import Regex, normalizers

from model.artifact.loading import ModelArtifact


def build_standalone_tokenizer(artifact: ModelArtifact) -> tokenizers.Tokenizer:
    """Return a tokenizer that itself cleans, lowercases, truncates and pads its texts."""
    config = artifact.config.tokenization
    tokenizer = tokenizers.Tokenizer.from_str(artifact.tokenizer.definition)
    steps: list[normalizers.Normalizer] = []
    if config.cleaning in ("whitespace_underscore", "canonicalize"):
        steps.append(normalizers.Replace("_", " "))
    if config.cleaning == "canonicalize":
        punctuation = "".join(f"\\{character}" for character in string.punctuation)
        steps.append(normalizers.Replace(Regex(f"[{punctuation}]"), ""))
    if artifact.config.lowercase or config.cleaning in ("lower", "canonicalize"):
        steps.append(normalizers.Lowercase())
    if config.cleaning:
        steps += [normalizers.Replace(Regex(r"\s+"), " "), normalizers.Strip()]
    if tokenizer.normalizer:
        steps.append(tokenizer.normalizer)
    tokenizer.normalizer = normalizers.Sequence(steps)
    tokenizer.enable_truncation(config.context_length)
    tokenizer.enable_padding(
        pad_id=config.pad_id,
        pad_token=tokenizer.id_to_token(config.pad_id) or "",
        length=config.context_length if config.pad_to_context else None,
    )
    return tokenizer


def save_transformers_tokenizer(artifact: ModelArtifact, directory: Path) -> None:
    """Write the files that `AutoTokenizer.from_pretrained(directory)` loads."""
    from transformers import PreTrainedTokenizerFast

    config, tokenizer = artifact.config.tokenization, build_standalone_tokenizer(artifact)
    PreTrainedTokenizerFast(
        tokenizer_object=tokenizer,
        model_max_length=config.context_length,
        model_input_names=["input_ids"],  # the towers were tuned without an attention mask
        pad_token=tokenizer.id_to_token(config.pad_id),
    ).save_pretrained(directory)
