import lzma

import pytest

from model.runtime import load_model
from model.training.presets import PRESETS
from tests.compatibility import FORMAT_2, FORMAT_3
from tests.digits import write_small_mnist
from tests.model.training.custom.datasets import run_clipserve
from tests.tiny import make_tiny_config


@pytest.fixture(autouse=True)
def few_samples(monkeypatch):
    monkeypatch.setattr("model.training.digits.source.SAMPLES_PER_DIGIT", 1)


@pytest.fixture
def out(tmp_path):
    (out := tmp_path / "out").mkdir()
    return out


def decompress_file(archive, file):
    file.write_bytes(lzma.decompress(archive.read_bytes()))


@pytest.fixture
def resume(released, out, capsys):
    def resume(name, *options):
        decompress_file(released / f"{name}.pt.xz", out / "checkpoint.pt")
        run_options = ["--epochs", 2, "--precision", "fp32", *options]
        assert run_clipserve("train", "--out", out, "--resume", *run_options) == 0
        log = capsys.readouterr().err
        assert "Epoch 2 of 2" in log
        assert "Epoch 1 of 2" not in log
        return load_model(out, "cpu", "torch", threads=1)

    return resume


def test_an_unfinished_digits_run_resumes_and_saves_a_model(resume, tmp_path):
    model = resume("digits", "--data-root", write_small_mnist(tmp_path / "data"))
    assert model.config.labels == tuple("0123456789")


@pytest.mark.parametrize("released", [FORMAT_2, FORMAT_3], ids=["format_2", "format_3"])
def test_run_interrupted_in_the_line_tower_resumes_there(released, out, tmp_path, capsys):
    decompress_file(released / "digits-line.pt.xz", out / "checkpoint.pt")
    decompress_file(released / "digits-line-reader.pt.xz", out / "checkpoint-reader.pt")
    data = write_small_mnist(tmp_path / "data")
    run_options = ["--epochs", 8, "--precision", "fp32", "--data-root", data]
    assert run_clipserve("train", "--out", out, "--resume", *run_options) == 0
    log = capsys.readouterr().err
    assert "Line tower epoch 8 of 8" in log
    assert "Line tower epoch 7 of 8" not in log and "Epoch 8 of 8" not in log
    assert load_model(out, "cpu", "torch", threads=1).config.line_tower


def test_an_unfinished_run_on_custom_data_resumes_and_saves_a_model(resume, released, monkeypatch):
    tiny = PRESETS["small"].model_copy(update={"model": make_tiny_config()})
    monkeypatch.setitem(PRESETS, "small", tiny)
    model = resume("own-data", "--data", released / "classes")
    assert model.config.labels == ("blue", "green", "red")


def test_an_unfinished_fine_tuning_run_resumes_and_saves_a_model(resume, released):
    model = resume("tuning", "--data", released / "classes", "--from", released / "trained")
    assert model.config.heads
