"""SigLIP 2 was trained on lower-case texts, but its tokenizer is case-sensitive."""

import json
import shutil

import pytest

from model.runtime import find_model
from tests.model.pretrained.tiny import save_tiny_siglip
from tests.model.training.custom.datasets import run_clipserve, write_classes

pytest.importorskip("transformers")


@pytest.fixture(scope="module")
def imported_model(tmp_path_factory):
    """The model directory that is converted from an upstream SigLIP 2 checkpoint."""
    return find_model(save_tiny_siglip(tmp_path_factory.mktemp("siglip2"), lower_case=False))


def is_case_insensitive(artifact):
    upper_ids, lower_ids = artifact.tokenizer(["A Red Square", "a red square"]).ids.tolist()
    return upper_ids == lower_ids


def copy_as_format_1(artifact, path, **changes):
    """Return a copy of `artifact` with the config that release 0.1.0 would have written."""
    config = json.loads((shutil.copytree(artifact.path, path) / "config.json").read_bytes())
    del config["lowercase"], config["tuned"]
    (path / "config.json").write_text(json.dumps(config | {"format_version": 1} | changes))
    return find_model(path)


def test_imported_model_is_case_insensitive_and_keeps_its_fingerprint(
    imported_model, tmp_path, caplog
):
    legacy_model = copy_as_format_1(imported_model, tmp_path / "legacy")
    assert is_case_insensitive(imported_model) and is_case_insensitive(legacy_model)
    assert legacy_model.fingerprint == imported_model.fingerprint
    assert not caplog.text


def test_legacy_tuned_model_stays_case_sensitive_and_logs_a_warning(
    imported_model, tmp_path, caplog
):
    legacy_model = copy_as_format_1(imported_model, tmp_path / "tuned", name="siglip2-tuned")
    assert not is_case_insensitive(legacy_model)
    assert "Tune it again" in caplog.text


def test_upstream_checkpoint_whose_name_ends_in_tuned_does_not_count_as_tuned(tmp_path, caplog):
    checkpoint = save_tiny_siglip(tmp_path / "siglip2-tuned", lower_case=False)
    artifact = find_model(checkpoint)
    fingerprint = artifact.fingerprint
    assert not artifact.config.tuned and is_case_insensitive(artifact)

    # Format 1 infers tuning from the name, so the importer must ignore a model that release 0.1.0
    # cached. It does so by adding "-published" to the cache directory's name.
    legacy_path = artifact.path.with_name(artifact.path.name.removesuffix("-published"))
    assert not caplog.text
    copy_as_format_1(artifact, legacy_path)
    shutil.rmtree(artifact.path)
    reimported_model = find_model(checkpoint)
    assert (reimported_model.config.tuned, reimported_model.fingerprint) == (False, fingerprint)


def test_newly_tuned_model_is_case_insensitive(imported_model, tmp_path, caplog):
    output_directory = tmp_path / "tuned"
    options = ["--data", write_classes(tmp_path / "data"), "--epochs", 1, "--out", output_directory]
    assert run_clipserve("train", "--from", imported_model.path, *options) == 0
    assert is_case_insensitive(find_model(output_directory))
    assert "Tune it again" not in caplog.text
