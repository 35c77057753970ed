"""Saving and loading the checkpoint that a run resumes from."""

import pickle
import zipfile
from pathlib import Path
from typing import Any

import torch

from model.errors import ClipserveError
from model.utils.files import write_atomically

CHECKPOINT = "checkpoint.pt"
LINE_CHECKPOINT = "checkpoint-reader.pt"  # for the second stage of the digits preset
FORMAT_VERSION = 3
_LOAD_ERRORS = (zipfile.BadZipFile, pickle.UnpicklingError, RuntimeError, KeyError, ValueError)


def save_checkpoint(file: Path, state: dict[str, Any]) -> None:
    with write_atomically(file) as temporary_path, temporary_path.open("wb") as stream:
        torch.save({"format_version": FORMAT_VERSION, **state}, stream)


def load_checkpoint(file: Path) -> dict[str, Any]:
    """Return the saved state, with the keys that older formats lack filled in."""
    try:
        with zipfile.ZipFile(file) as archive:  # torch.load does not verify the checksums
            if archive.testzip():
                raise zipfile.BadZipFile
        state: dict[str, Any] = torch.load(file, map_location="cpu", weights_only=True)
        version = state["format_version"]
    except _LOAD_ERRORS as error:
        raise ClipserveError(
            f"{file} is corrupt. Restore it, or start again with --overwrite."
        ) from error
    if version > FORMAT_VERSION:
        raise ClipserveError(
            f"{file} has checkpoint format {version}, and this clipserve reads up to "
            f"{FORMAT_VERSION}. Upgrade clipserve to resume it."
        )
    state.setdefault("unlogged_losses", [])  # added in format 3
    return state
