import shutil
import threading

import pytest
import torch

from model.runtime import find_model
from model.training import run
from model.training.output import lock_output_directory
from tests.model.training.custom.datasets import run_clipserve, write_classes
from tests.tiny import save_tiny_model

USER_FILE_WRITERS = {
    "README.md": lambda file: file.write_text("# My project\n\nNotes.\n"),
    "config.json": lambda file: file.write_text('{"model_type": "clip"}'),
    "metrics.jsonl": lambda file: file.write_text('{"step": 1, "loss": 0.5}\n'),
    "checkpoint.pt": lambda file: torch.save({"settings": {}, "model": torch.ones(3)}, file),
    "model.safetensors": lambda file: file.write_bytes(b"mine"),
    "tokenizer.json": lambda file: file.write_text("{}"),
    "training.json": lambda file: file.write_text('{"lr": 1}'),
    "loss.png": lambda file: file.write_bytes(b"mine"),
}


def read_files(directory):
    return {file.name: file.read_bytes() for file in directory.iterdir()}


@pytest.fixture(scope="module")
def train(tiny_model, tmp_path_factory):
    data = write_classes(tmp_path_factory.mktemp("classes"))
    arguments = ("train", "--from", tiny_model, "--full", "--data", data, "--epochs=1")
    arguments += ("--batch-size=512", "--micro-batch=512")
    return lambda directory, *options: run_clipserve(*arguments, "--out", directory, *options)


@pytest.fixture(scope="module")
def trained(train, tmp_path_factory):
    directory = tmp_path_factory.mktemp("trained")
    assert train(directory) == 0
    return directory


@pytest.mark.parametrize("options", [(), ("--overwrite",), ("--resume",), ("--auto-resume",)])
@pytest.mark.parametrize("name", USER_FILE_WRITERS)
def test_a_users_file_is_never_replaced(train, tmp_path, capsys, name, options):
    USER_FILE_WRITERS[name](tmp_path / name)
    before = read_files(tmp_path)
    assert train(tmp_path, *options) == 1
    message = capsys.readouterr().err
    assert name in message and "--overwrite" not in message
    assert read_files(tmp_path) == before


def test_overwrite_replaces_a_model_and_leaves_other_files(train, trained, tmp_path):
    directory = shutil.copytree(trained, tmp_path / "out")
    (directory / "notes.txt").write_text("mine")
    assert train(directory, "--overwrite", "--seed", 1) == 0
    assert read_files(directory)["notes.txt"] == b"mine"
    assert read_files(directory)["metrics.jsonl"] != read_files(trained)["metrics.jsonl"]


def test_notes_added_to_a_model_card_are_preserved(train, trained, tmp_path, capsys):
    model_card = shutil.copytree(trained, tmp_path / "out") / "README.md"
    model_card.write_text(edited := model_card.read_text() + "\nGood on our shop's photos.\n")
    assert train(model_card.parent, "--overwrite") == 1
    assert "README.md" in capsys.readouterr().err
    assert model_card.read_text() == edited


def test_a_file_that_appears_during_training_and_the_checkpoint_are_preserved(
    train, tmp_path, monkeypatch, capsys
):
    fit = run.Trainer.fit

    def fit_while_the_user_writes(*arguments, **options):
        (tmp_path / "README.md").write_text("mine")
        return fit(*arguments, **options)

    with monkeypatch.context() as patch:
        patch.setattr(run.Trainer, "fit", fit_while_the_user_writes)
        assert train(tmp_path) == 1
    assert "--resume" in capsys.readouterr().err
    (tmp_path / "README.md").rename(tmp_path / "NOTES.md")

    checkpoint = (tmp_path / "checkpoint.pt").read_bytes()
    assert train(tmp_path, "--resume") == 0
    (tmp_path / "checkpoint.pt").write_bytes(checkpoint[:9000])
    assert train(tmp_path, "--overwrite") == 0  # a truncated checkpoint can be discarded


def test_auto_resume_starts_and_then_leaves_its_result_untouched(train, tmp_path, capsys):
    (tmp_path / "slurm-1.out").touch()
    (tmp_path / ".checkpoint.pt.0123.part").touch()
    options = ("--auto-resume", "--name", "Shop v2")
    assert train(tmp_path, *options) == 0
    assert find_model(tmp_path).config.name == "Shop v2"
    assert not list(tmp_path.glob(".*"))

    (tmp_path / "README.md").write_text("edited")
    before = read_files(tmp_path)
    assert train(tmp_path, *options) == 0
    assert "already contains the result of this run" in capsys.readouterr().err
    assert read_files(tmp_path) == before


@pytest.mark.parametrize("setting", ["seed", "data", "base_model", "name"])
def test_auto_resume_never_replaces_the_result_of_another_run(
    train, trained, tmp_path, capsys, setting
):
    options = {
        "seed": lambda: ("--seed", 1),
        "data": lambda: ("--data", write_classes(tmp_path, seed=1)),
        "base_model": lambda: ("--from", save_tiny_model(tmp_path, seed=1)),
        "name": lambda: ("--name", "other"),
    }[setting]()
    before = read_files(trained)
    assert train(trained, "--auto-resume", *options) == 1
    assert f"a run with other {setting} (" in capsys.readouterr().err
    assert read_files(trained) == before


def test_auto_resume_compares_name_and_samples_with_a_checkpoint(
    train, tmp_path, monkeypatch, capsys
):
    with monkeypatch.context() as patch:
        patch.setattr(run, "_write_model", lambda *_: None)  # leaves only the checkpoint
        assert train(tmp_path, "--name", "v1") == 0
    assert train(tmp_path, "--auto-resume", "--name", "v2") == 1
    assert "a run with other name." in capsys.readouterr().err
    assert train(tmp_path, "--auto-resume", "--name", "v1", "--samples", 2) == 1
    assert "a run with other samples" in capsys.readouterr().err
    assert train(tmp_path, "--resume", "--name", "v1") == 0
    assert find_model(tmp_path).config.name == "v1"


def test_auto_resume_replaces_a_model_of_unknown_origin_only_with_overwrite(
    train, trained, tmp_path, capsys
):
    directory = save_tiny_model(shutil.copytree(trained, tmp_path / "out"), seed=1)
    assert train(directory, "--auto-resume") == 1
    assert "no matching training.json" in capsys.readouterr().err
    assert train(directory, "--auto-resume", "--overwrite") == 0
    assert find_model(directory).fingerprint == find_model(trained).fingerprint


def test_a_second_run_waits_for_the_lock(tmp_path):
    has_lock = threading.Event()

    def acquire_lock():
        with lock_output_directory(tmp_path):
            has_lock.set()

    with lock_output_directory(tmp_path):
        threading.Thread(target=acquire_lock).start()
        assert not has_lock.wait(0.2)
    assert has_lock.wait(30)
