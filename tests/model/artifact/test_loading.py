import json
import shutil
from pathlib import Path

import pytest

from model.artifact.config import FORMAT_VERSION, Calibration, ModelConfig, PhotoPreprocessing
from model.artifact.loading import CONFIG_FILE, SAMPLES_FILE, TOKENIZER_FILE, WEIGHTS_FILE
from model.artifact.samples import read_samples
from model.errors import ClipserveError
from model.network.clip import load_network
from model.runtime import find_model, load_model
from tests.compatibility import FORMAT_1, FORMAT_2, FORMAT_3
from tests.tiny import make_tiny_config, save_tiny_model


@pytest.fixture
def model_directory(tiny_model, tmp_path):
    return shutil.copytree(tiny_model, tmp_path / "model_directory")


def test_the_fingerprint_covers_weights_and_preprocessing_only(tiny_model, tmp_path):
    def compute_fingerprint(**changes):
        return find_model(save_tiny_model(tmp_path, **changes)).fingerprint

    original = find_model(tiny_model).fingerprint
    assert (
        compute_fingerprint(name="other", labels=("a",), calibration=Calibration(scale=3))
        == original
    )
    assert compute_fingerprint(seed=1) != original
    assert compute_fingerprint(preprocessing=PhotoPreprocessing(size=16)) != original


def test_a_new_field_changes_a_fingerprint_only_where_it_is_used():
    class ExtendedPreprocessing(PhotoPreprocessing):
        sharpen: float = 0.0

    class ExtendedConfig(ModelConfig):
        preprocessing: ExtendedPreprocessing

    def serialize_settings(**added):
        fields = make_tiny_config().model_dump()
        fields["preprocessing"] |= added
        return ExtendedConfig(**fields).serialize_embedding_settings()

    assert (
        serialize_settings()
        == make_tiny_config().serialize_embedding_settings()
        != serialize_settings(sharpen=1)
    )


@pytest.mark.parametrize("name", [CONFIG_FILE, WEIGHTS_FILE, TOKENIZER_FILE, SAMPLES_FILE])
def test_error_names_the_corrupt_file(model_directory, name):
    (model_directory / name).write_bytes((model_directory / name).read_bytes()[:40])
    with pytest.raises(ClipserveError, match=name):
        load_network(artifact := find_model(model_directory))
        artifact.tokenizer(["a"])
        read_samples(model_directory)


def test_newer_format_is_rejected(model_directory):
    fields = json.loads((model_directory / CONFIG_FILE).read_text()) | {
        "format_version": FORMAT_VERSION + 1
    }
    (model_directory / CONFIG_FILE).write_text(json.dumps(fields))
    with pytest.raises(ClipserveError, match="Upgrade"):
        find_model(model_directory)


@pytest.mark.parametrize("fixtures", [FORMAT_1, FORMAT_2], ids=["1", "2"])
def test_formats_1_and_2_derive_tuned_from_the_name(fixtures):
    assert find_model(fixtures / "tuned").config.tuned
    assert not find_model(fixtures / "trained").config.tuned


def test_current_format_reads_tuned_from_the_config(tmp_path):
    assert not find_model(save_tiny_model(tmp_path, name="tiny-tuned")).config.tuned
    assert find_model(save_tiny_model(tmp_path, tuned=True)).config.tuned


def test_digits_is_the_shipped_model_unless_a_model_directory_has_that_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "digits").mkdir()
    assert find_model("digits").path == find_model(None).path
    save_tiny_model(tmp_path / "digits")
    assert find_model("digits").config.name == "tiny"


def test_failed_save_preserves_the_previous_model(model_directory, monkeypatch):
    before = {file: file.read_bytes() for file in model_directory.iterdir()}

    def raise_disk_full(*_):
        raise OSError("No space left on device")

    monkeypatch.setattr(Path, "write_bytes", raise_disk_full)
    with pytest.raises(OSError, match="No space"):
        save_tiny_model(model_directory, seed=1)
    assert {file: file.read_bytes() for file in model_directory.iterdir()} == before


@pytest.mark.parametrize(
    ("source", "expected"),
    [(FORMAT_3 / "trained", True), (FORMAT_1 / "trained", True), (FORMAT_3 / "ink", False)],
)
def test_released_from_scratch_photo_model_logs_a_retraining_notice(source, expected, caplog):
    load_model(source, "cpu", "torch")
    assert ("Retraining adds the pixel statistics" in caplog.text) is expected


def test_tokenizer_line_endings_do_not_change_the_fingerprint(model_directory):
    file, fingerprints = model_directory / TOKENIZER_FILE, set()
    definition = json.dumps(json.loads(file.read_bytes()), indent=2)
    for newline in "\n", "\r\n":
        file.write_text(definition, newline=newline)
        fingerprints.add(find_model(model_directory).fingerprint)
    assert len(fingerprints) == 1
