"""Writes a model directory so that a crash never leaves a partial model that loads."""

import shutil
from contextlib import nullcontext
from pathlib import Path

from safetensors import SafetensorError
from safetensors.torch import save_file
from torch import nn

from model.artifact.config import FORMAT_VERSION, ModelConfig
from model.artifact.loading import (
    CONFIG_FILE,
    EXAMPLES_FILE,
    SAMPLES_FILE,
    TOKENIZER_FILE,
    WEIGHTS_FILE,
)
from model.artifact.samples import Sample, serialize_samples
from model.artifact.tokenizer import Tokenizer
from model.utils.files import write_atomically


def save_model(
    path: Path,
    config: ModelConfig,
    network: nn.Module,
    tokenizer: Tokenizer,
    samples: list[Sample] | None = None,
    examples: bytes | None = None,
) -> None:
    """Write config.json last, because its presence marks the directory as complete."""
    config = config.model_copy(update={"format_version": FORMAT_VERSION})
    path.mkdir(parents=True, exist_ok=True)
    weights = {name: value.cpu().contiguous() for name, value in network.state_dict().items()}
    # Write all temporary files before replacing any, so that a full disk preserves the old model.
    with (
        write_atomically(path / CONFIG_FILE) as config_file,
        write_atomically(path / WEIGHTS_FILE) as weights_file,
        write_atomically(path / TOKENIZER_FILE) as tokenizer_file,
        write_atomically(path / SAMPLES_FILE) as samples_file,
        write_atomically(path / EXAMPLES_FILE) if examples else nullcontext() as examples_file,
    ):
        config_file.write_text(config.model_dump_json(indent=2) + "\n", "utf-8")
        try:
            save_file(weights, weights_file)  # serializing in memory first is five times slower
        except SafetensorError as error:
            raise OSError(f"Cannot write {path / WEIGHTS_FILE}: {error}") from error
        shutil.copymode(config_file, weights_file)  # save_file ignores the umask
        tokenizer_file.write_text(tokenizer.definition, "utf-8")
        samples_file.write_bytes(serialize_samples(samples or []))
        if examples and examples_file:
            examples_file.write_bytes(examples)
        (path / CONFIG_FILE).unlink(missing_ok=True)
        (path / EXAMPLES_FILE).unlink(missing_ok=True)  # it may belong to the previous model
