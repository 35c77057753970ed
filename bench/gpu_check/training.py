"""The steps that train."""

import re

from bench.gpu_check.context import run_module, start_module
from bench.training.mnist import measure_mnist_accuracy, read_loop_seconds
from model.artifact.loading import CONFIG_FILE
from model.training.checkpoint import CHECKPOINT
from model.training.plan import MIN_LINE_TOWER_EPOCHS
from tests.digits import write_small_mnist
from tests.service.serving import wait_until
from tests.tiny import save_tiny_model

MIN_ACCURACY = 0.98  # not required of a rehearsal, which trains for a few steps
TORCHRUN = ("torch.distributed.run", "--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0")


def train_digits_in_bf16(context):
    out = context.directory / "bf16"
    _assert_device_and_precision(
        context, "bf16", run_module(*_build_digits_command(context, out, 1, "bf16"))
    )
    return f"{_check_accuracy(context, out):.2%} after one epoch of {read_loop_seconds(out):.1f} s"


def train_digits_long(context):
    """The shortest run that draws lines and trains the line tower too."""
    out = context.directory / "digits-long"
    # The line tower's validation needs every digit among the held-out images.
    data = (
        write_small_mnist(context.directory / "more-data") if context.rehearsal else context.mnist
    )
    options = ("--preset", "digits-long", "--data-root", data, "--epochs", MIN_LINE_TOWER_EPOCHS)
    log = run_module(*_build_train_command(context, out, *options))
    line_accuracy = re.findall(r"Line tower epoch .* validation (.*)", log)[-1]
    return (
        f"{_check_accuracy(context, out):.2%} and {line_accuracy} of held-out lines after "
        f"{MIN_LINE_TOWER_EPOCHS} epochs, {read_loop_seconds(out):.1f} s of them in the first stage"
    )


def kill_and_resume_fp16_training(context):
    out = context.directory / "fp16"
    command = _build_digits_command(context, out, 2, "fp16")
    with start_module(*command) as (process, output):
        wait_until(lambda: (out / CHECKPOINT).exists() or process.poll() is not None, 600)
        assert process.poll() is None, output()
    assert not (out / CONFIG_FILE).exists(), "the run finished before it was killed"
    log = run_module(*command, "--resume")
    _assert_device_and_precision(context, "fp16", log)
    assert "Epoch 1 of 2" not in log and "Epoch 2 of 2" in log, "the run did not resume at epoch 2"
    return f"{_check_accuracy(context, out):.2%}"


def tune_heads(context):
    return _tune(context, "heads", "--epochs", 6, "--learning-rate", 0.02)


def tune_all_weights(context):
    """The backward pass of SigLIP's pooling head has the product that torch sends to Triton."""
    return _tune(context, "full", "--full", "--epochs", 12, "--learning-rate", 0.003)


def tune_under_torchrun(context):
    out, start = context.directory / "torchrun", save_tiny_model(context.directory / "tiny")
    options = ("--data", context.classes, "--from", start, "--full")
    options += ("--epochs", 3, "--learning-rate", 0.02)
    processes, log = _run_with_torchrun(context, out, _build_train_command(context, out, *options))
    return f"{processes}. {_assert_learned(log)}"


def train_digits_under_torchrun(context):
    """The processes share the drawing, and send each other what they drew."""
    out = context.directory / "torchrun-digits"
    processes, _ = _run_with_torchrun(context, out, _build_digits_command(context, out, 1, "auto"))
    return f"{processes}. {_check_accuracy(context, out):.2%}"


def _run_with_torchrun(context, out, command):
    count = 2 if context.rehearsal else len(context.devices)
    log = run_module(
        *TORCHRUN, "--local-addr=127.0.0.1", f"--nproc-per-node={count}", "-m", *command
    )
    assert f"**Device:** {count} x" in (out / "README.md").read_text()
    return f"{count} x {'gloo' if context.rehearsal else 'NCCL'}", log


def _build_train_command(context, out, *options):
    return "service", "train", "--device", context.device, "--out", out, *options


def _build_digits_command(context, out, epochs, precision):
    options = ("--data-root", context.mnist, "--epochs", epochs, "--precision", precision)
    small_batches = ("--batch-size", 32) if context.rehearsal else ()
    return _build_train_command(context, out, *options, *small_batches)


def _tune(context, name, *options):
    start = ("--from", context.tiny_siglip, "--data", context.classes)
    return _assert_learned(
        run_module(*_build_train_command(context, context.directory / name, *start, *options))
    )


def _assert_learned(log):
    """Assert that tuning learned the three colors, and return its summary line."""
    summary = next(line for line in log.splitlines() if line.startswith("Held out"))
    assert "100.00% after" in summary and "starting model" not in summary, summary
    return summary


def _assert_device_and_precision(context, precision, log):
    assert f"({context.devices[0]}, {precision})" in log, f"{log}\nwrong device or precision"


def _check_accuracy(context, model):
    accuracy = measure_mnist_accuracy(model, context.mnist)
    assert context.rehearsal or accuracy >= MIN_ACCURACY, f"only {accuracy:.2%} of the test set"
    return accuracy
