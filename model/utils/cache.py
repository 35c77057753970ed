"""The cache directory, for reproducible files such as exported graphs and imported models."""

import os
from pathlib import Path

from platformdirs import user_cache_path

from model.errors import ClipserveError


def get_cache_directory(*parts: str) -> Path:
    """Return the subdirectory `parts` of the cache, creating it if necessary."""
    directory = Path(os.environ.get("CLIPSERVE_CACHE_DIR") or user_cache_path("clipserve"), *parts)
    try:
        directory.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise ClipserveError(
            f"Cannot create {directory} ({error.strerror}). Set CLIPSERVE_CACHE_DIR to a writable "
            "directory."
        ) from error
    return directory
