import os
import re
import shutil
import subprocess
import sys

import pytest
import torch

from model.artifact.loading import CONFIG_FILE, WEIGHTS_FILE
from model.runtime import find_model
from model.training.checkpoint import CHECKPOINT, LINE_CHECKPOINT, save_checkpoint
from service.cli import main
from tests.digits import shorten_digits_training, write_small_mnist
from tests.service.serving import wait_until


@pytest.fixture(scope="module")
def command(tmp_path_factory):
    root = write_small_mnist(tmp_path_factory.mktemp("data"), 160)
    arguments = ["train", f"--data-root={root}", "--device=cpu", "--epochs=3", "--batch-size=64"]
    return lambda out, *options: [*arguments, f"--out={out}", *options]


@pytest.fixture(scope="module")
def killed(command, tmp_path_factory):
    """The output directory of a run that received SIGKILL."""
    out = tmp_path_factory.mktemp("killed")
    environment = os.environ | {"OMP_NUM_THREADS": "1"}
    with subprocess.Popen(
        [sys.executable, "-m", "service", *command(out)], env=environment
    ) as process:
        wait_until((out / CHECKPOINT).exists)
        process.kill()
    assert not (out / CONFIG_FILE).exists()
    return out


@pytest.fixture
def unfinished(killed, tmp_path):
    return shutil.copytree(killed, tmp_path / "unfinished")


def test_a_resumed_run_ends_with_the_weights_of_an_uninterrupted_run(command, unfinished, tmp_path):
    torch.set_num_threads(1)  # as the killed run had: the order of a sum depends on it
    assert (
        main(command(tmp_path / "uninterrupted")) == main(command(unfinished, "--auto-resume")) == 0
    )
    for name in (WEIGHTS_FILE, CONFIG_FILE, "metrics.jsonl"):
        assert (unfinished / name).read_bytes() == (tmp_path / "uninterrupted" / name).read_bytes()
    assert not (unfinished / CHECKPOINT).exists()


def test_a_run_stopped_in_its_second_stage_resumes_there(command, tmp_path, capsys, monkeypatch):
    def save_and_stop(file, state):
        save_checkpoint(file, state)
        if file.name == LINE_CHECKPOINT:
            raise KeyboardInterrupt

    shorten_digits_training(monkeypatch)
    uninterrupted, stopped = tmp_path / "uninterrupted", tmp_path / "stopped"
    assert main(command(uninterrupted, "--epochs", "2")) == 0
    with monkeypatch.context() as patch:
        patch.setattr("model.training.loop.save_checkpoint", save_and_stop)
        assert main(command(stopped, "--epochs", "2")) == 130
    capsys.readouterr()
    assert main(command(stopped, "--epochs", "2", "--resume")) == 0
    assert re.findall(r"(.*poch \d) of 2", capsys.readouterr().err) == ["Line tower epoch 2"]
    assert (stopped / WEIGHTS_FILE).read_bytes() == (uninterrupted / WEIGHTS_FILE).read_bytes()
    assert find_model(stopped).config.line_tower
    assert not (stopped / LINE_CHECKPOINT).exists()


@pytest.mark.parametrize(
    ("options", "remedy"), [((), "--resume"), (("--auto-resume", "--seed", "1"), "other seed")]
)
def test_an_unfinished_run_is_not_lost(command, unfinished, capsys, options, remedy):
    before = (unfinished / CHECKPOINT).read_bytes()
    assert main(command(unfinished, *options)) == 1
    assert remedy in capsys.readouterr().err
    assert (unfinished / CHECKPOINT).read_bytes() == before


@pytest.mark.parametrize(
    "corrupt", [lambda b: b[:9000], lambda b: b[:900_000] + b"xyz" + b[900_003:]]
)
def test_a_corrupt_checkpoint_is_an_error(command, unfinished, capsys, corrupt):
    (unfinished / CHECKPOINT).write_bytes(corrupt((unfinished / CHECKPOINT).read_bytes()))
    assert main(command(unfinished, "--resume")) == 1
    assert "is corrupt" in capsys.readouterr().err


def test_a_finished_model_is_replaced_only_with_overwrite(command, tiny_model, tmp_path, capsys):
    out = shutil.copytree(tiny_model, tmp_path / "model")
    assert main(command(out)) == 1
    assert "--overwrite" in capsys.readouterr().err
    assert find_model(out).config.name == "tiny"
    assert main(command(out, "--overwrite", "--epochs", "1")) == 0
    assert f"clipserve serve --model {out}" in capsys.readouterr().out
    assert find_model(out).config.labels == tuple("0123456789")


def test_a_non_finite_loss_leaves_no_model(command, tmp_path, capsys):
    assert main(command(tmp_path, "--learning-rate", "1e30")) == 1
    assert "non-finite" in capsys.readouterr().err
    assert not (tmp_path / CONFIG_FILE).exists()


def test_without_mnist_the_error_names_its_directory(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("torchvision.datasets.MNIST.mirrors", [(tmp_path / "no").as_uri() + "/"])
    assert main(["train", "--data-root", str(tmp_path), "--out", str(tmp_path / "out")]) == 1
    assert f"in {tmp_path / 'MNIST' / 'raw'}" in capsys.readouterr().err
