"""The steps, most important first. Each returns a summary, or raises."""

from pathlib import Path

from bench.gpu_check import serving, speed, training
from bench.gpu_check.context import run_module


def run_cuda_tests(context):
    """Collect only files with a GPU test: others import packages that a GPU machine lacks."""
    files = [file for file in Path("tests").rglob("test_*.py") if b"mark.gpu" in file.read_bytes()]
    options = ["-q", "-m", "gpu", "-p", "no:cacheprovider", "--tb=short"]
    log = run_module("pytest", *options, *files, *["--collect-only"] * context.rehearsal)
    summary = log.strip().splitlines()[-1]
    assert "skipped" not in summary, log
    return summary


STEPS = {
    "Serve, and compare with the CPU": serving.check_default_server,
    "Train digits in bf16": training.train_digits_in_bf16,
    "CUDA tests": run_cuda_tests,
    "Serve eagerly, with search on the device": serving.check_eager_server_with_device_search,
    "Reload a ViT-B/16": serving.check_reload,
    "Sleep while the GPU runs": serving.check_blocking_wait,
    "Train digits in fp16, kill, resume": training.kill_and_resume_fp16_training,
    "Tune a tiny SigLIP": training.tune_heads,
    "Tune it with --full": training.tune_all_weights,
    "Tune under torchrun": training.tune_under_torchrun,
    "Train digits under torchrun": training.train_digits_under_torchrun,
    "Train digits-long": training.train_digits_long,
    "HTTP speed, ViT-B/16": speed.benchmark_vit,
    "HTTP speed, digits": speed.benchmark_digits,
}
