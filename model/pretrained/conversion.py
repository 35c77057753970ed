"""Converts an upstream checkpoint to a clipserve model directory."""

from pathlib import Path

from model.artifact.config import Calibration, ModelConfig
from model.errors import ClipserveError
from model.network.clip import MAX_LOGIT_SCALE, Clip
from model.network.saving import save_model
from model.pretrained.format import CheckpointFormat
from model.utils.progress import report_stage


def convert_checkpoint(
    format: CheckpointFormat, source_directory: Path, name: str, destination: Path
) -> None:
    try:
        with report_stage("Reading the checkpoint and converting its tokenizer"):
            checkpoint = format.read(source_directory)
    except MemoryError:
        raise
    except Exception as error:  # the libraries raise many types for an unreadable directory
        cause = str(error).strip().partition("\n")[0].partition(". ")[0]
        raise ClipserveError(
            f"Cannot import {source_directory} ({cause}). It needs {format.required_files}."
        ) from error
    logit_bias = None if checkpoint.logit_bias is None else checkpoint.logit_bias.item()
    config = ModelConfig(
        name=name,
        dim=checkpoint.dim,
        architecture=checkpoint.architecture,
        preprocessing=checkpoint.preprocessing,
        tokenization=checkpoint.tokenizer.config,
        lowercase=checkpoint.tokenizer.lowercase,
        template="a photo of a {}.",
        calibration=Calibration(scale=checkpoint.logit_scale.exp().item(), logit_bias=logit_bias),
    )
    network = Clip(config, checkpoint.towers)
    network.logit_scale.data.fill_(min(checkpoint.logit_scale.item(), MAX_LOGIT_SCALE))
    with report_stage("Writing the weights"):
        save_model(destination, config, network, checkpoint.tokenizer)
