"""Converts a Hugging Face id or a checkpoint directory to a cached clipserve model, once."""

import hashlib
import re
import shutil
import sys
from fnmatch import fnmatch
from pathlib import Path

from filelock import FileLock

from model.artifact.config import TUNED_SUFFIX
from model.artifact.loading import CONFIG_FILE, read_config
from model.errors import ClipserveError
from model.pretrained import open_clip_format, transformers_format
from model.pretrained.format import CheckpointFormat
from model.utils.cache import get_cache_directory
from model.utils.extras import require_packages
from model.utils.subprocesses import call_with_isolated_torch

FORMATS = [transformers_format.FORMAT, open_clip_format.FORMAT]  # a model in both takes the first
HUB_ID = re.compile(r"\w[\w.-]*/\w[\w.-]*", re.ASCII)
SMALL_FILES = ["*.json", "merges.txt", "vocab.txt", "*.model"]


def is_checkpoint(directory: Path) -> bool:
    """Return whether `directory` holds a checkpoint in an upstream format."""
    if (directory / CONFIG_FILE).exists() and "format_version" in read_config(directory):
        return False
    return any((directory / format.config_file).exists() for format in FORMATS)


def import_pretrained(source: str) -> Path:
    """Return the model directory that `source` is converted to.

    Once cached, it needs no network, and loads neither torch nor transformers.
    """
    source = source.removeprefix("hf-hub:").removeprefix("local-dir:")  # as open_clip names them
    local = Path(source).expanduser().resolve()
    is_local = local.is_dir()
    name = local.name if is_local else source
    source_cache = (
        get_cache_directory("imports")
        / f"{Path(name).name}-{_hash_repr(local if is_local else source)}"
    )
    version = _hash_repr(_list_file_signatures(local)) if is_local else "hub"
    # Formats 1 and 2 infer tuning from this suffix, so a model cached in them must be ignored.
    if name.endswith(TUNED_SUFFIX):
        version += "-published"
    import_directory = source_cache / version
    if (import_directory / CONFIG_FILE).exists():
        return import_directory
    if not is_local:
        _check_hub_id(source)
    require_packages("transformers", "sentencepiece", purpose="A pretrained model")
    source_directory = (
        local if is_local else _find_in_hub_cache(source) or _download_checkpoint(source)
    )
    format = _choose_format(source_directory, source)
    require_packages(format.package, purpose=source)
    source_cache.mkdir(exist_ok=True)
    with FileLock(source_cache / "lock"):  # workers start concurrently, and only one imports
        if not (import_directory / CONFIG_FILE).exists():  # written last
            print(f"Importing {name}. This happens once.", file=sys.stderr)
            for outdated in filter(Path.is_dir, source_cache.iterdir()):
                shutil.rmtree(outdated)
            converter = "model.pretrained.conversion:convert_checkpoint"
            call_with_isolated_torch(converter, format, source_directory, name, import_directory)
    return import_directory


def _hash_repr(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:12]


def _list_file_signatures(directory: Path) -> list[tuple[str, int, int]]:
    patterns = SMALL_FILES + [pattern for format in FORMATS for pattern in format.weight_files]
    files = sorted({file for pattern in patterns for file in directory.glob(pattern)})
    return [(file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in files]


def _choose_format(directory: Path, source: str) -> CheckpointFormat:
    """Return the preferred format among those whose config in `directory` is supported."""
    configs = [
        (format, read_config(directory, format.config_file))
        for format in FORMATS
        if (directory / format.config_file).exists()
    ]
    # A config with `auto_map` may depend on the repository's code, which is never run.
    configs.sort(key=lambda entry: "auto_map" in entry[1])
    reason = "is a checkpoint of neither transformers nor open_clip."
    for format, config in configs:
        if not (reason := format.get_rejection_reason(config)):
            return format
    raise ClipserveError(f"{source} {reason}")


def _check_hub_id(source: str) -> None:
    """Reject a mistyped path immediately, so that it is never sent to the Hub."""
    if Path(source).expanduser().is_file():
        raise ClipserveError(f"{source} is a file. Name the model's directory instead.")
    if not HUB_ID.fullmatch(source) or Path(source).parent.is_dir():
        raise ClipserveError(
            f"There is no directory {source}. Name a model directory, or a Hugging Face id such as "
            "google/siglip-base-patch16-224."
        )


def _find_in_hub_cache(hub_id: str) -> Path | None:
    """Return a cached snapshot that has the format which a download would choose.

    Other programs cache only the files that they need. A snapshot in any but the preferred format
    is therefore ignored: using it would make the fingerprint depend on the cache's contents.
    """
    import huggingface_hub as hub

    preferred = FORMATS[0]
    if not isinstance(file := hub.try_to_load_from_cache(hub_id, preferred.config_file), str):
        return None
    directory = Path(file).parent
    config = read_config(directory, preferred.config_file)
    is_usable = "auto_map" not in config and not preferred.get_rejection_reason(config)
    return directory if is_usable and transformers_format.is_complete(directory) else None


def _download_checkpoint(hub_id: str) -> Path:
    """Download the configs first, so that an unsupported model's weights are never fetched."""
    import huggingface_hub as hub

    try:
        # One request with no retries, so that a wrong id or a network failure is reported quickly.
        files = [file.rfilename for file in hub.model_info(hub_id, timeout=10).siblings or []]
        configs = hub.snapshot_download(
            hub_id, allow_patterns=[format.config_file for format in FORMATS]
        )
        patterns = _choose_format(Path(configs), hub_id).weight_files
        weights = [pattern for pattern in patterns if any(fnmatch(file, pattern) for file in files)]
        return Path(hub.snapshot_download(hub_id, allow_patterns=SMALL_FILES + weights[:1]))
    except ClipserveError:
        raise
    except Exception as error:  # the Hub client also raises its transport's errors
        cause = str(error).strip().partition("\n")[0]
        raise ClipserveError(
            f"{hub_id} is not a directory, and Hugging Face did not supply it ({cause}). "
            "Check the name and the network, and set HF_TOKEN for a private model."
        ) from error
