import shutil

import pytest

from model.artifact.loading import WEIGHTS_FILE, load_artifact
from model.errors import ClipserveError
from service.server.pinned_model import PinnedModel
from tests.tiny import save_tiny_model


@pytest.fixture
def pinned_large_model(tiny_model, tmp_path, monkeypatch):
    """A pinned model whose weights count as large, and its directory."""
    monkeypatch.setattr("service.server.pinned_model.LARGE_MODEL_BYTES", 20_000)
    path = shutil.copytree(tiny_model, tmp_path / "model")
    pinned = PinnedModel(load_artifact(path))
    yield pinned, path
    pinned.close()


@pytest.mark.parametrize("change", [shutil.rmtree, lambda path: save_tiny_model(path, seed=1)])
def test_the_model_survives_changes_to_its_directory(pinned_large_model, tiny_model, change):
    pinned, path = pinned_large_model
    change(path)
    with pinned.provide_directory() as copy:
        assert load_artifact(copy.path).fingerprint == load_artifact(tiny_model).fingerprint


def test_weights_overwritten_in_place_are_never_served_as_the_old_model(pinned_large_model):
    pinned, path = pinned_large_model
    (path / WEIGHTS_FILE).write_bytes(b"other weights")
    with pytest.raises(ClipserveError, match="SIGHUP"), pinned.provide_directory():
        pass
