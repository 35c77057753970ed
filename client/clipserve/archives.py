"""Converts between an export directory and the ZIP file of /export and /import."""

import json
import shutil
import zipfile
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

from clipserve.errors import ClientError


def check_export_directory(directory: Path) -> None:
    if directory.exists() and any(directory.iterdir()):
        raise ClientError(f"{directory} is not empty. Name a new directory.", "not_empty")


def extract_archive(stream: Any, directory: Path) -> dict[str, int]:
    """Extract the ZIP file in `stream`, and return the counts in its comment."""
    directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    with TemporaryFile(dir=directory) as file:
        shutil.copyfileobj(stream, file)
        with zipfile.ZipFile(file) as archive:
            archive.extractall(directory)
            return dict(json.loads(archive.comment))


def create_archive(directory: Path, max_bytes: int) -> bytes:
    """Return the export in `directory` as a ZIP file, without symlinks that lead outside it."""
    directory = directory.resolve()
    if not (directory / "items.jsonl").is_file():
        message = f"{directory} has no items.jsonl, so it is not a complete `clipserve export`."
        raise ClientError(message, "bad_transfer")
    paths = [path for path in directory.rglob("*") if path.is_file()]
    paths = [path for path in paths if path.resolve().is_relative_to(directory)]
    if (size := sum(path.stat().st_size for path in paths)) > max_bytes:
        raise ClientError(
            f"{directory} has {size:,} bytes, and the service accepts {max_bytes:,} "
            "(CLIPSERVE_MAX_BODY_BYTES). Import it directly into the store, with "
            "`clipserve import` and --state-dir or CLIPSERVE_DATABASE_URL.",
            "too_large",
        )
    buffer = BytesIO()
    with zipfile.ZipFile(buffer, "w", strict_timestamps=False) as archive:
        for path in paths:
            archive.write(path, path.relative_to(directory))
    return buffer.getvalue()
