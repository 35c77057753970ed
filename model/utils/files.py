"""Atomic file writes and cached checksums."""

import hashlib
import json
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from model.errors import ClipserveError
from model.utils.cache import get_cache_directory
from model.utils.progress import report_stage

MIN_CACHED_FILE_BYTES = 32 << 20
MIN_REPORTED_FILE_BYTES = 512 << 20  # hashing this much takes seconds


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path to write. On success, sync it to disk and rename it to `path`."""
    temporary_path = path.with_name(f".{path.name}.{uuid.uuid4().hex}.part")
    try:
        yield temporary_path
        with temporary_path.open("r+b") as file:
            os.fsync(file.fileno())
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)


def compute_file_sha256(path: Path, appended: bytes = b"") -> str:
    """Return the SHA-256 of the file's content followed by `appended`.

    A large file's checksum is cached until its inode, size, mtime or ctime changes. Every write
    updates the ctime, and no program can reset it.
    """
    stat = path.stat()
    if stat.st_size < MIN_CACHED_FILE_BYTES:
        return _hash_file(path, appended)
    cache_key = repr((stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns))
    cache_key += hashlib.sha256(appended).hexdigest()
    with suppress(OSError, ClipserveError, ValueError, KeyError, TypeError):  # a cache miss
        return str(json.loads(_get_cache_entry_path(path).read_bytes())[cache_key])
    with report_stage(f"Hashing {path.name}", silent=stat.st_size < MIN_REPORTED_FILE_BYTES):
        checksum = _hash_file(path, appended)
    with suppress(OSError, ClipserveError):  # a read-only cache costs only time
        _get_cache_entry_path(path).write_text(json.dumps({cache_key: checksum}))
    return checksum


def _get_cache_entry_path(path: Path) -> Path:
    return get_cache_directory("checksums") / hashlib.sha256(bytes(path.resolve())).hexdigest()


def _hash_file(path: Path, appended: bytes) -> str:
    with path.open("rb") as file:
        with suppress(OSError):  # some file systems sync only what is open for writing
            os.fsync(file.fileno())  # or a power failure could keep the ctime and lose the data
        digest = hashlib.file_digest(file, "sha256")
    digest.update(appended)
    return digest.hexdigest()
