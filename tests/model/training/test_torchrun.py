"""Training on several ranks. The tests share two launches, which take longer than their jobs."""

import os
import subprocess
import sys

import pytest
import torch
from PIL import Image
from safetensors.torch import load_file

from model.artifact.loading import WEIGHTS_FILE
from tests.digits import write_small_mnist
from tests.model.data.test_listing import write_shard
from tests.model.training import torchrun_jobs
from tests.model.training.custom.datasets import write_classes
from tests.model.training.gradients import compute_reference_gradients
from tests.model.training.torchrun_jobs import SIGTERM_STEP, WORLD_SIZE
from tests.tiny import make_random_png

TORCHRUN_OPTIONS = [f"--nproc-per-node={WORLD_SIZE}", "--rdzv-backend=c10d"]
TORCHRUN_OPTIONS += ["--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]


def run_module(*arguments):
    command, environment = [sys.executable, "-m", *arguments], os.environ | {"OMP_NUM_THREADS": "1"}
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=400)


@pytest.fixture(scope="module")
def root(tmp_path_factory, tiny_model):
    """The directory of the jobs' inputs and outputs."""
    root = tmp_path_factory.mktemp("torchrun")
    members = {f"{index}.png": make_random_png(index) for index in range(59)}
    members |= {f"{index}.txt": f"image number {index}".encode() for index in range(60)}
    write_shard(root / "0.tar", members | {"59.png": b"corrupt"})
    write_classes(root / "classes")
    write_small_mnist(root / "mnist", 120)
    (root / "base").symlink_to(tiny_model)
    return root


@pytest.fixture(scope="module")
def terminated_process(root):
    module = ["-m", torchrun_jobs.__name__, root]
    return run_module("torch.distributed.run", *TORCHRUN_OPTIONS, *module)


@pytest.fixture(scope="module")
def read_log(root, terminated_process):
    """Run the other jobs. Return a function from a job's name to the output of all its ranks."""
    assert torchrun_jobs.tune_heads(root, root / "single-process-heads") == 0
    process = run_module(torchrun_jobs.__name__, root)
    assert process.returncode == 0, process.stderr
    return lambda name: "".join(file.read_text() for file in root.glob(f"{name}.*.log"))


def test_sigterm_saves_one_checkpoint(terminated_process):
    log = terminated_process.stderr
    assert terminated_process.returncode != 0
    assert log.count(f"Received SIGTERM. Saved step {SIGTERM_STEP} of 12") == 1, log


def test_the_terminated_run_resumes_to_the_uninterrupted_weights(root, read_log):
    log = read_log("resumed")
    assert log.count("Done.") == log.count("Epoch 3 of 3") == 1
    assert "Epoch 1 of 3" not in log
    assert log.count("Skipped unreadable images: 1") == 1
    for name in (WEIGHTS_FILE, "metrics.jsonl"):
        actual, expected = (root / run / name for run in ("resumed", "uninterrupted"))
        assert actual.read_bytes() == expected.read_bytes(), name


def test_a_digits_run_writes_a_single_model(root, read_log):
    log = read_log("digits")
    assert log.count("Done.") == log.count("Epoch 1 of 1") == 1
    assert f"{WORLD_SIZE} x CPU" in (root / "digits/README.md").read_text()
    with Image.open(root / "digits/loss.png") as plot:
        assert len(plot.getcolors(2**24)) > 50


@pytest.mark.usefixtures("read_log")
def test_the_ranks_tune_the_same_heads_as_a_single_process(root):
    actual, expected = (
        load_file(root / name / WEIGHTS_FILE) for name in ("heads", "single-process-heads")
    )
    assert not torch.equal(actual["image_head.weight"], torch.eye(16))
    torch.testing.assert_close(actual, expected, atol=1e-3, rtol=0)


@pytest.mark.usefixtures("read_log")
@pytest.mark.parametrize(("rank", "local_task_count"), [(0, 2), (1, 2), (2, 1)])
def test_each_rank_gets_the_global_gradient_and_all_task_results(root, rank, local_task_count):
    results = torch.load(root / f"results.{rank}.pt")
    expected_gradients = [compute_reference_gradients()] * 2
    torch.testing.assert_close(results["gradients"], expected_gradients, rtol=1e-3, atol=1e-5)
    assert results["task_results"] == [0, 1, 2, 3, 4]
    assert results["local_task_count"] == local_task_count
    assert results["any"] == (True, False)
