"""Loads and validates a model directory, of the current format or an earlier one."""

import json
import logging
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from model.artifact.config import FORMAT_VERSION, TUNED_SUFFIX, ModelConfig
from model.artifact.tokenizer import TokenBatch, Tokenizer, WordTokenizer, normalize_texts
from model.artifact.vocabulary_index import MIN_DEFINITION_BYTES, VocabularyIndex
from model.errors import ClipserveError
from model.utils.files import compute_file_sha256

CONFIG_FILE = "config.json"
WEIGHTS_FILE = "model.safetensors"
TOKENIZER_FILE = "tokenizer.json"
SAMPLES_FILE = "samples.safetensors"
EXAMPLES_FILE = "examples.safetensors"
LARGE_MODEL_BYTES = 40_000_000  # from this size, inference takes longer than the Python around it

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ModelArtifact:
    path: Path
    config: ModelConfig
    tokenizer_definition: bytes = field(repr=False)

    @property
    def weights_bytes(self) -> int:
        return (self.path / WEIGHTS_FILE).stat().st_size

    @property
    def is_large(self) -> bool:
        return self.weights_bytes >= LARGE_MODEL_BYTES

    @cached_property
    def tokenizer(self) -> Tokenizer:
        """Parsed at first use, because a multilingual vocabulary takes seconds."""
        config = self.config
        tokenizer_class = Tokenizer if config.is_pretrained else WordTokenizer
        try:
            return tokenizer_class(
                self.tokenizer_definition.decode(), config.tokenization, config.lowercase
            )
        except Exception as error:  # tokenizers raises plain Exception
            raise make_corrupt_file_error(self.path / TOKENIZER_FILE, error) from error

    def tokenize(self, texts: Sequence[str]) -> TokenBatch:
        """Return `tokenizer(texts)`. A few short texts do not make it parse a large vocabulary."""
        if "tokenizer" not in vars(self) and self._vocabulary_index:
            options = self.config.tokenization, self.config.lowercase
            if pruned := self._vocabulary_index.prune_definition(normalize_texts(texts, *options)):
                return Tokenizer(pruned, *options)(texts)
        return self.tokenizer(texts)

    @cached_property
    def _vocabulary_index(self) -> VocabularyIndex | None:
        if len(self.tokenizer_definition) < MIN_DEFINITION_BYTES:
            return None
        return VocabularyIndex(self.tokenizer_definition, self.fingerprint)

    @cached_property
    def fingerprint(self) -> str:
        """A hash of exactly those things that affect an embedding."""
        settings = self.config.serialize_embedding_settings().encode()
        # Windows or git may have converted the line endings.
        tokenizer = self.tokenizer_definition.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        return compute_file_sha256(self.path / WEIGHTS_FILE, settings + tokenizer)[:16]


def load_artifact(path: Path) -> ModelArtifact:
    config = _read_model_config(path)
    if config.format_version < 3:
        config = _upgrade_config(config)
    if not (path / WEIGHTS_FILE).is_file():
        raise make_corrupt_file_error(path / WEIGHTS_FILE, "it is missing")
    try:
        artifact = ModelArtifact(path, config, (path / TOKENIZER_FILE).read_bytes())
    except OSError as error:
        raise make_corrupt_file_error(path / TOKENIZER_FILE, error) from error
    if config.is_siglip and not config.lowercase and _is_case_sensitive(artifact.tokenizer):
        log.warning(  # only release 0.1.0 did this
            "%s was tuned from SigLIP 2 without lower-casing its texts, so capital letters "
            "lower its accuracy. Tune it again from the original model.",
            path,
        )
    return artifact


def _is_case_sensitive(tokenizer: Tokenizer) -> bool:
    return bool(tokenizer(["A"]).ids.tolist() != tokenizer(["a"]).ids.tolist())


def _read_model_config(path: Path) -> ModelConfig:
    fields = read_config(path)
    version = fields.get("format_version")
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise ClipserveError(
            f"{path} has model format {version}, and this clipserve reads up to {FORMAT_VERSION}. "
            "Upgrade clipserve."
        )
    try:
        return ModelConfig.model_validate(fields)
    except ValidationError as error:
        first_error = error.errors()[0]
        location = ".".join(map(str, first_error["loc"]))
        raise make_corrupt_file_error(
            path / CONFIG_FILE, f"{location}: {first_error['msg']}"
        ) from None


def _upgrade_config(config: ModelConfig) -> ModelConfig:
    """Formats 1 and 2 recorded tuning only in `name`, and did not set `lowercase` for SigLIP."""
    tuned = config.name.endswith(TUNED_SUFFIX)
    lowercase = config.lowercase or (config.is_siglip and not tuned)
    return config.model_copy(update={"tuned": tuned, "lowercase": lowercase})


def read_config(path: Path, name: str = CONFIG_FILE) -> dict[str, Any]:
    try:
        return dict(json.loads((path / name).read_bytes()))
    except FileNotFoundError:
        raise ClipserveError(
            f"{path} has no {name}: it is not a model directory, or its training did not finish."
        ) from None
    except (OSError, ValueError, TypeError) as error:
        raise make_corrupt_file_error(path / name, error) from error


def make_corrupt_file_error(path: Path, cause: object) -> ClipserveError:
    return ClipserveError(f"Cannot read {path} ({cause}). Copy the model directory again.")
