"""Checks that keep a run from destroying anything in its output directory."""

import json
import os
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from enum import Enum, auto
from pathlib import Path
from typing import Any

from model.artifact.loading import (
    CONFIG_FILE,
    EXAMPLES_FILE,
    SAMPLES_FILE,
    TOKENIZER_FILE,
    WEIGHTS_FILE,
    load_artifact,
)
from model.errors import ClipserveError
from model.training.checkpoint import CHECKPOINT, LINE_CHECKPOINT
from model.utils.files import write_atomically

MODEL_CARD, METRICS, CURVES, MANIFEST = "README.md", "metrics.jsonl", "loss.png", "training.json"
_MODEL_FILES = (WEIGHTS_FILE, TOKENIZER_FILE, SAMPLES_FILE, EXAMPLES_FILE)
_REPORT_FILES = (MODEL_CARD, METRICS, CURVES, MANIFEST)
_OUTPUT_FILES = (CONFIG_FILE, CHECKPOINT, LINE_CHECKPOINT, *_MODEL_FILES, *_REPORT_FILES)


class StartMode(Enum):
    NEW = auto()  # requires an empty directory
    RESUME = auto()
    OVERWRITE = auto()
    AUTO_RESUME = auto()


class Action(Enum):
    START = auto()
    RESUME = auto()
    VERIFY_FINISHED = auto()


@contextmanager
def lock_output_directory(directory: Path) -> Iterator[None]:
    """Create and lock `directory`, waiting for a previous run that is still writing to it."""
    directory.mkdir(parents=True, exist_ok=True)
    if sys.platform == "win32":  # which cannot lock a directory
        yield
        return
    import fcntl

    descriptor = os.open(directory, os.O_RDONLY)
    try:
        with suppress(OSError):  # some network file systems cannot lock a directory
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                print(f"Waiting for another run that is writing to {directory}", file=sys.stderr)
                fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def select_action(directory: Path, mode: StartMode) -> Action:
    """Raise if the run would destroy a model, an unfinished run or a user's file."""
    has_checkpoint = (directory / CHECKPOINT).exists()
    has_model = _is_valid(directory / CONFIG_FILE, _is_config)
    if mode is StartMode.AUTO_RESUME and has_model and not has_checkpoint:
        return Action.VERIFY_FINISHED
    check_no_foreign_files(directory)
    if mode is StartMode.RESUME and not has_checkpoint:
        state = "is finished" if has_model else "has no checkpoint"
        raise ClipserveError(f"{directory} {state}, so there is nothing to resume.")
    if mode is StartMode.NEW and has_checkpoint:
        raise ClipserveError(
            f"{directory} contains an unfinished run. Continue it with --resume, or discard it "
            "with --overwrite."
        )
    if mode is StartMode.NEW and any(not file.name.startswith(".") for file in directory.iterdir()):
        content = "a finished model" if has_model else "other files"
        raise ClipserveError(
            f"{directory} contains {content}. Choose another --out, or add --overwrite."
        )
    return Action.RESUME if has_checkpoint and mode is not StartMode.OVERWRITE else Action.START


def remove_stale_files(directory: Path, action: Action) -> None:
    for name in _OUTPUT_FILES:  # the temporary files of writes that SIGKILL interrupted
        for file in directory.glob(f".{name}.*.part"):
            file.unlink()
    if action is Action.START:  # the line tower was fitted to the previous run's prompt embeddings
        (directory / LINE_CHECKPOINT).unlink(missing_ok=True)


def write_manifest(directory: Path, run_settings: dict[str, Any]) -> None:
    """Record which options and data produced the model in `directory`."""
    manifest = {"fingerprint": load_artifact(directory).fingerprint, "settings": run_settings}
    with write_atomically(directory / MANIFEST) as temporary_path:
        temporary_path.write_text(json.dumps(manifest, indent=2) + "\n", "utf-8")


def check_manifest(directory: Path, run_settings: dict[str, Any]) -> None:
    """Raise unless the model in `directory` is the result of a run with `run_settings`."""
    remedy = "Choose another --out, or replace it with --overwrite."
    file = directory / MANIFEST
    manifest = json.loads(file.read_bytes()) if _is_valid(file, _is_manifest) else None
    if not manifest or manifest["fingerprint"] != load_artifact(directory).fingerprint:
        raise ClipserveError(f"{directory} contains a model with no matching {MANIFEST}. {remedy}")
    if differences := [
        f"{name} ({manifest['settings'].get(name)!r}, now {value!r})"
        for name, value in run_settings.items()
        if manifest["settings"].get(name) != value
    ]:
        raise ClipserveError(
            f"{directory} contains the result of a run with other {', '.join(differences)}. "
            + remedy
        )


def check_no_foreign_files(directory: Path) -> None:
    """Raise if a file that training writes already exists and was not written by clipserve."""
    has_config = _is_valid(directory / CONFIG_FILE, _is_config)
    has_checkpoint = _is_valid(directory / CHECKPOINT, _is_checkpoint)
    has_run = has_config or has_checkpoint
    has_metrics = has_run and _is_valid(directory / METRICS, _is_metrics)
    is_replaceable = {
        CONFIG_FILE: has_config,
        CHECKPOINT: has_checkpoint,
        LINE_CHECKPOINT: _is_valid(directory / LINE_CHECKPOINT, _is_checkpoint),
        **dict.fromkeys(_MODEL_FILES, has_run),
        MODEL_CARD: has_run and _is_valid(directory / MODEL_CARD, _is_model_card),
        METRICS: has_metrics,
        CURVES: has_metrics,  # plotted from the metrics, and written after them
        MANIFEST: _is_valid(directory / MANIFEST, _is_manifest),
    }
    existing_names = [name for name in _OUTPUT_FILES if os.path.lexists(directory / name)]
    if foreign_names := [name for name in existing_names if not is_replaceable[name]]:
        remedy = ", then continue with --resume" if has_checkpoint else ", or choose another --out"
        raise ClipserveError(
            f"Training would replace {', '.join(foreign_names)} in {directory}, which clipserve "
            f"did not write or someone has edited. Move {'them' if foreign_names[1:] else 'it'} "
            f"away{remedy}."
        )


def _is_valid(file: Path, has_expected_format: Callable[[Path], bool]) -> bool:
    try:
        return file.is_file() and has_expected_format(file)
    except (ValueError, TypeError):  # not text, or JSON of another structure
        return False


def _is_config(file: Path) -> bool:
    return {"format_version", "architecture", "preprocessing"} <= set(json.loads(file.read_bytes()))


def _is_manifest(file: Path) -> bool:
    return set(json.loads(file.read_bytes())) == {"fingerprint", "settings"}


def _is_checkpoint(file: Path) -> bool:
    """Check the first keys, which torch stores uncompressed, so a truncated file passes too."""
    with file.open("rb") as stream:
        prefix = stream.read(4096)
    return all(key in prefix for key in (b"format_version", b"settings", b"batch_size"))


def _is_metrics(file: Path) -> bool:
    entries = [set(json.loads(line)) for line in file.read_bytes().splitlines()]
    return any({"step", "epoch", "validation"} <= entry for entry in entries)


def _is_model_card(file: Path) -> bool:
    """Check for a title and a bulleted list of fields, with nothing appended."""
    pattern = r"# .*\n\n- \*\*Command:\*\* .*\n(- \*\*[^*\n]+:\*\* .*\n)+"
    return bool(re.fullmatch(pattern, file.read_text("utf-8")))
