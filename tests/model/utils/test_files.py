import hashlib
import os
from unittest.mock import Mock

import pytest

from model.utils import files
from model.utils.files import compute_file_sha256


@pytest.fixture
def cached_file(tmp_path, monkeypatch):
    monkeypatch.setenv("CLIPSERVE_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(files, "MIN_CACHED_FILE_BYTES", 0)
    (tmp_path / "weights").write_bytes(b"first")
    return tmp_path / "weights"


def compute_sha256(data):
    return hashlib.sha256(data).hexdigest()


def test_an_unchanged_file_is_read_once(cached_file, monkeypatch):
    monkeypatch.setattr(files, "_hash_file", hash_file_spy := Mock(wraps=files._hash_file))
    assert (
        compute_file_sha256(cached_file, b"!")
        == compute_file_sha256(cached_file, b"!")
        == compute_sha256(b"first!")
    )
    assert hash_file_spy.call_count == 1
    assert compute_file_sha256(cached_file, b"?") == compute_sha256(b"first?")


def test_a_change_that_preserves_size_and_mtime_is_detected(cached_file):
    before = cached_file.stat()
    compute_file_sha256(cached_file)
    while cached_file.stat().st_ctime_ns == before.st_ctime_ns:  # wait for the next clock tick
        cached_file.write_bytes(b"other")
        os.utime(cached_file, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert compute_file_sha256(cached_file) == compute_sha256(b"other")


@pytest.mark.parametrize("cache_entry", [b"", b"[]", b"\xff"])
def test_a_corrupt_cache_entry_is_ignored(cached_file, tmp_path, cache_entry):
    compute_file_sha256(cached_file)
    (file,) = tmp_path.glob("cache/checksums/*")
    file.write_bytes(cache_entry)
    assert compute_file_sha256(cached_file) == compute_sha256(b"first")


def test_a_cache_that_cannot_be_written_is_not_needed(cached_file, tmp_path):
    (tmp_path / "cache").write_text("not a directory")
    assert compute_file_sha256(cached_file) == compute_sha256(b"first")
