from unittest.mock import Mock

import pytest

from model.engines import parity
from model.engines.openvino import towers
from model.engines.openvino.export import export_encoders
from model.errors import ClipserveError
from model.runtime import find_model, load_model


def export_image_tower(source, output_directory, precisions, fingerprint=None):
    artifact = find_model(source)
    fingerprint, candidates = fingerprint or artifact.fingerprint, {"image": precisions}
    return export_encoders(artifact.path, fingerprint, output_directory, candidates, 1)["image"]


@pytest.mark.parametrize(("min_cosine", "precision"), [(0.9, "int8"), (0.999999, "fp32")])
def test_export_uses_the_first_precision_within_tolerance(
    tmp_path, monkeypatch, min_cosine, precision
):
    monkeypatch.setattr(parity, "MIN_MEAN_COSINE", min_cosine)
    monkeypatch.setattr(parity, "MIN_COSINE", 0)
    assert export_image_tower("digits", tmp_path, ["int8", "fp32"])["precision"] == precision
    assert ('element_type="i8"' in (tmp_path / "image.xml").read_text()) == (precision == "int8")


def test_export_outside_tolerance_in_every_precision_is_rejected(tiny_model, tmp_path, monkeypatch):
    monkeypatch.setattr(parity, "MIN_COSINE", 2)
    with pytest.raises(ClipserveError, match="differs from torch"):
        export_image_tower(tiny_model, tmp_path, ["fp32"])
    assert not list(tmp_path.iterdir())


def test_export_replaces_files_that_a_worker_has_open(tiny_model, tmp_path):
    for name in ("image.bin", "image.outdated.compiled", "text.bin"):
        (tmp_path / name).write_bytes(b"old")
    with (tmp_path / "image.bin").open("rb") as mapped_file:
        export_image_tower(tiny_model, tmp_path, ["fp32"])
        assert mapped_file.read() == b"old"
    assert {file.name for file in tmp_path.iterdir()} == {"image.xml", "image.bin", "text.bin"}


def test_large_towers_are_compiled_once(tiny_model, tmp_path, monkeypatch):
    monkeypatch.setenv("CLIPSERVE_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr("model.artifact.loading.LARGE_MODEL_BYTES", 0)
    monkeypatch.setattr(towers, "CompiledGraph", spy := Mock(wraps=towers.CompiledGraph))
    load_model(tiny_model, "cpu", threads=1, precision="fp32")
    assert spy.call_count == 2


def test_model_that_changed_after_loading_is_not_exported(tiny_model, tmp_path):
    with pytest.raises(ClipserveError, match="changed after it was loaded"):
        export_image_tower(tiny_model, tmp_path, ["fp32"], fingerprint="0" * 16)
    assert not list(tmp_path.iterdir())
