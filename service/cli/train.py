"""Train a model on MNIST or on your own images."""

import argparse
import math
import os
import shlex
import signal
import sys
from collections.abc import Callable
from pathlib import Path

EXAMPLES = """examples:
  clipserve train --epochs 1                        a quick digits model
  clipserve train --preset digits-long              a larger one, for a GPU
  clipserve train --data photos/                    one subdirectory per class
  clipserve train --data shards/ --auto-resume      start, or continue after an interruption
  clipserve train --data photos/ --from google/siglip-base-patch16-224
  torchrun --nproc-per-node 4 -m service train --data captions.csv --preset vit-b-32
"""
RECIPE_OPTIONS = ("epochs", "batch_size", "micro_batch", "learning_rate", "seed")
MAX_NAME_LENGTH = 200


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--data",
        default="mnist",
        help="mnist (default), class directories, a CSV/TSV, images with .txt captions, or "
        "WebDataset tar shards",
    )
    add("--data-root", type=Path, default=Path("data"), help="where MNIST is kept (default: data)")
    add("--out", type=Path, help="the model directory to write (default: weights/PRESET-trained)")
    add("--name", type=_parse_name, help="the name that the served model reports")
    architecture = parser.add_mutually_exclusive_group()
    architecture.add_argument(
        "--preset",
        choices=("digits", "digits-long", "small", "vit-b-32", "resnet-50"),
        help="default: digits for mnist, small for your own data",
    )
    architecture.add_argument(
        "--from",
        dest="base_model",
        metavar="MODEL",
        help="fine-tune a model directory or a Hugging Face id",
    )
    add("--full", action="store_true", help="with --from: train the towers too, not only a head")
    non_negative, batch_size = _create_number_parser(int, -1), _create_number_parser(int, 1)
    add(
        "--samples",
        type=non_negative,
        default=0,
        metavar="N",
        help="store thumbnails of N of your images in the model, as its gallery (default: none)",
    )
    add("--epochs", type=_create_number_parser(int, 0), help="default: the preset's")
    add("--batch-size", type=batch_size, help="images per step, over all processes")
    add("--micro-batch", type=batch_size, help="images encoded at once; fewer use less memory")
    add("--learning-rate", type=_create_number_parser(float, 0), help="the peak rate")
    add("--seed", type=non_negative, help="default: 0")
    device = os.environ.get("CLIPSERVE_DEVICE") or "auto"
    add("--device", default=device, help="auto (default), cpu, cuda or cuda:N")
    add("--precision", default="auto", choices=("auto", "bf16", "fp16", "fp32"))
    add(
        "--auto-resume",
        action="store_true",
        help="start, resume, or exit with 0 if this run has finished; "
        "--resume and --overwrite override it",
    )
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--resume", action="store_true", help="continue an interrupted run")
    mode.add_argument("--overwrite", action="store_true", help="replace the model in --out")


def run(arguments: argparse.Namespace) -> int:
    from model.training.output import StartMode
    from model.training.plan import TrainOptions
    from model.training.run import train
    from model.training.termination import TerminatedError

    start_mode = StartMode.AUTO_RESUME if arguments.auto_resume else StartMode.NEW
    if arguments.resume or arguments.overwrite:
        start_mode = StartMode.RESUME if arguments.resume else StartMode.OVERWRITE
    overrides = {name: getattr(arguments, name) for name in RECIPE_OPTIONS}
    options = TrainOptions(
        data=arguments.data,
        data_root=arguments.data_root,
        output_directory=arguments.out,
        name=arguments.name,
        preset=arguments.preset,
        recipe_overrides={name: value for name, value in overrides.items() if value is not None},
        device=arguments.device,
        precision=arguments.precision,
        start_mode=start_mode,
        command=shlex.join(["clipserve", *sys.argv[1:]]),
        base_model=arguments.base_model,
        full=arguments.full,
        sample_count=arguments.samples,
    )
    try:
        directory = train(options)
    except TerminatedError:
        return 128 + signal.SIGTERM  # non-zero, so that a scheduler restarts the job
    if directory:
        print(f"Done. Serve it with:\n  clipserve serve --model {shlex.quote(str(directory))}")
    return 0


def _parse_name(text: str) -> str:
    if not (text.strip() and text.isprintable() and len(text) <= MAX_NAME_LENGTH):
        raise argparse.ArgumentTypeError(f"must be 1 to {MAX_NAME_LENGTH} printable characters")
    return text


def _create_number_parser(
    number_type: Callable[[str], float], exclusive_minimum: float
) -> Callable[[str], float]:
    def parse_number(text: str) -> float:
        if not exclusive_minimum < (value := number_type(text)) < math.inf:
            raise argparse.ArgumentTypeError(f"must be more than {exclusive_minimum}")
        return value

    parse_number.__name__ = "number"  # argparse prints "invalid number value"
    return parse_number
