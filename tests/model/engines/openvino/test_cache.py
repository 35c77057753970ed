import errno
import json
import os
import shutil
from itertools import product

import numpy as np
import pytest

from model.engines.openvino import cache
from model.errors import ClipserveError
from model.runtime import load_model

PIXELS = np.random.default_rng(0).integers(0, 256, (3, 16, 16, 3), np.uint8)


def load_and_embed(directory):
    model = load_model(directory, "cpu", threads=1)
    return np.concatenate([model.encode_images(PIXELS), model.encode_texts(["a red square"])[0]])


@pytest.fixture(scope="module")
def first_start(tiny_model, tmp_path_factory):
    """A cache directory with a valid export, and the embeddings that it gives."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv(
            "CLIPSERVE_CACHE_DIR", str(directory := tmp_path_factory.mktemp("valid_export"))
        )
        return directory, load_and_embed(tiny_model)


@pytest.fixture
def export(first_start, tmp_path, monkeypatch):
    """The directory of a copy of that export. To save time, the exporter is replaced by a copy."""
    (valid_export,) = first_start[0].glob("exports/*")
    monkeypatch.setenv("CLIPSERVE_CACHE_DIR", str(tmp_path))

    def copy_valid_export(artifact, output_directory, candidates, threads):
        for name, suffix in product(candidates, ("xml", "bin")):
            shutil.copy(valid_export / f"{name}.{suffix}", output_directory)
        manifest = json.loads((valid_export / cache.MANIFEST_FILE).read_bytes())
        return {name: manifest[name] for name in candidates}

    monkeypatch.setattr(cache, "_run_exporter", copy_valid_export)
    return shutil.copytree(valid_export, tmp_path / "exports" / valid_export.name)


@pytest.fixture
def read_only(monkeypatch):
    """Tests may run as root, which ignores permissions. Taking the lock is the first write."""

    def raise_read_only(path):
        raise OSError(errno.EROFS, os.strerror(errno.EROFS))

    monkeypatch.setattr(cache, "FileLock", raise_read_only)


def erase_second_half(file):
    data = file.read_bytes()
    file.write_bytes(data[: len(data) // 2].ljust(len(data), b"\0"))


def truncate(file):
    os.truncate(file, file.stat().st_size // 2)


@pytest.mark.parametrize(
    ("name", "corrupt"),
    [
        ("image.bin", erase_second_half),
        ("image.xml", os.unlink),
        ("text.bin", truncate),
        ("text.xml", erase_second_half),
        ("export.json", truncate),
        ("export.json", os.unlink),
    ],
)
def test_corrupt_export_is_recreated(tiny_model, first_start, export, name, corrupt):
    corrupt(export / name)
    assert np.array_equal(load_and_embed(tiny_model), first_start[1])


def test_outdated_export_is_recreated_once(tiny_model, export, monkeypatch, caplog):
    monkeypatch.setattr(cache, "EXPORT_VERSION", cache.EXPORT_VERSION + 1)
    load_and_embed(tiny_model)
    load_and_embed(tiny_model)
    assert caplog.text.count("Recreating it") == 1


def test_valid_export_loads_from_a_read_only_cache(tiny_model, first_start, export, read_only):
    assert np.array_equal(load_and_embed(tiny_model), first_start[1])


def test_corrupt_export_in_a_read_only_cache_is_an_error(tiny_model, export, read_only):
    erase_second_half(export / "image.bin")
    with pytest.raises(ClipserveError, match=r"corrupt.*Read-only.*CLIPSERVE_CACHE_DIR"):
        load_and_embed(tiny_model)


@pytest.fixture
def export_without_text(export, monkeypatch):
    """An export of only the image tower, for a model that counts as large."""
    monkeypatch.setattr("model.artifact.loading.LARGE_MODEL_BYTES", 0)
    monkeypatch.setattr("model.engines.openvino.engine.has_bf16", lambda: False)
    for file in export.glob("text.*"):
        file.unlink()
    return export


def test_lazy_text_tower_is_exported_by_its_first_call(
    tiny_model, first_start, export_without_text, capsys, caplog
):
    image_inode = (export_without_text / "image.bin").stat().st_ino
    model = load_model(tiny_model, "cpu", threads=1, lazy_text=True)
    model.encode_images(PIXELS)
    assert not list(export_without_text.glob("text.*"))
    assert model.encode_texts(["a red square"])[0] == pytest.approx(first_start[1][-1:], abs=1e-5)
    load_and_embed(tiny_model)
    assert capsys.readouterr().err.count("Exporting the text tower of tiny") == 1
    assert (export_without_text / "image.bin").stat().st_ino == image_inode
    assert not caplog.text


def test_text_tower_is_exported_at_load_by_default(tiny_model, export_without_text):
    load_model(tiny_model, "cpu", threads=1)
    assert (export_without_text / "text.bin").exists()
