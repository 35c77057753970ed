"""The jobs that test_torchrun.py runs on several ranks.

torchrun -m MODULE ROOT     trains until SIGTERM
python -m MODULE ROOT       launches the ranks itself, and runs all other jobs in them

Each decoding worker imports this module, so torch is imported only inside the functions.
"""

import os
import signal
import sys
import time
from contextlib import redirect_stderr, redirect_stdout
from functools import partial
from pathlib import Path
from unittest.mock import DEFAULT, patch

from service import cli

WORLD_SIZE = 3  # from three addends on, the order of a gradient's all-reduce affects its value
SIGTERM_STEP = 6


def train(output_directory, *options):
    arguments = ["train", "--device=cpu", "--precision=fp32", "--out", output_directory, *options]
    return cli.main(list(map(str, arguments)))


def train_on_shard(root, output_directory):
    """Train a tiny model on `root`/0.tar, with lazy decoding in worker processes."""
    from model.training.custom import dataset
    from model.training.presets import PRESETS, Preset, Recipe
    from tests.tiny import make_tiny_config

    recipe = Recipe(epochs=3, batch_size=12, learning_rate=0.01)
    with (
        patch.multiple(dataset, MAX_EAGER_IMAGES=0, MAX_CACHE_BYTES=0),
        patch.dict(PRESETS, small=Preset(model=make_tiny_config(), recipe=recipe)),
    ):
        return train(output_directory, "--auto-resume", "--data", root / "0.tar")


def tune_heads(root, output_directory):
    options = ["--from", root / "base", "--data", root / "classes"]
    # A batch size that the ranks can split equally, so that it equals a single process's.
    return train(output_directory, "--epochs=1", "--batch-size=240", *options)


def train_digits(root, output_directory):
    with patch.multiple(
        "model.training.digits.source", SAMPLES_PER_DIGIT=1, TOKENIZER_STEP_COUNT=9
    ):
        return train(output_directory, "--epochs=1", "--data-root", root / "mnist")


def save_distributed_results(root, output_directory):
    """Save this rank's gradients, and the results of the collective operations."""
    import torch

    from model.training.distributed import init_distributed
    from tests.model.training.gradients import compute_trainer_gradients

    with init_distributed("cpu") as context:
        results = {
            "gradients": [compute_trainer_gradients(context, size) for size in (None, 2)],
            "task_results": list(context.run_tasks("", [partial(int, n) for n in range(5)])),
            "local_task_count": list(context.run_tasks("", [os.getpid] * 5)).count(os.getpid()),
            "any": (context.reduce_any(context.rank == 1), context.reduce_any(False)),
        }
        torch.save(results, f"{output_directory}.{context.rank}.pt")


def run_jobs(root):
    """Run each job in one process group. Its output goes to `root`/NAME.RANK.log."""
    import torch.distributed as dist

    jobs = {
        "resumed": train_on_shard,
        "uninterrupted": train_on_shard,
        "heads": tune_heads,
        "digits": train_digits,
        "results": save_distributed_results,
    }
    dist.init_process_group("gloo")
    with patch.multiple(dist, init_process_group=DEFAULT, destroy_process_group=DEFAULT):
        for name, job in jobs.items():
            log_path = root / f"{name}.{dist.get_rank()}.log"
            with log_path.open("w") as log, redirect_stdout(log), redirect_stderr(log):
                exit_status = job(root, root / name)
            assert not exit_status, log_path.read_text()
    dist.destroy_process_group()


def launch_jobs(root):
    """Use torchrun's launcher in fork mode, since importing torch takes longer than the jobs."""
    import torch._dynamo  # noqa: F401 (the optimizers import it)
    import torchvision  # noqa: F401
    from torch.distributed.launcher import LaunchConfig, elastic_launch

    import model.training.digits.source
    import model.training.run  # noqa: F401

    config = LaunchConfig(
        min_nodes=1,
        max_nodes=1,
        nproc_per_node=WORLD_SIZE,
        run_id="jobs",
        rdzv_backend="c10d",
        rdzv_endpoint="127.0.0.1:0",
        local_addr="127.0.0.1",
        max_restarts=0,
        start_method="fork",
    )
    elastic_launch(config, run_jobs)(root)


def train_until_sigterm(root):
    """Rank 1 signals torchrun, which forwards the signal to each rank's process group."""
    from model.training.loop import TrainingLoop

    run_step = TrainingLoop._step

    def send_signal_and_run_step(trainer, indices):
        if trainer.state.step + 1 == SIGTERM_STEP and trainer.context.rank == 1:
            received, handler = [], signal.getsignal(signal.SIGTERM)
            signal.signal(signal.SIGTERM, lambda *arguments: received.append(handler(*arguments)))
            os.kill(os.getppid(), signal.SIGTERM)
            while not received:
                time.sleep(0.01)
        return run_step(trainer, indices)

    TrainingLoop._step = send_signal_and_run_step
    return train_on_shard(root, root / "resumed")


if __name__ == "__main__":
    main = train_until_sigterm if "RANK" in os.environ else launch_jobs
    sys.exit(main(Path(sys.argv[1])))
