"""The clipserve command. Subcommands defer slow imports to `run`, so that --help is fast."""

import argparse
import atexit
import gc
import io
import sys
from collections.abc import Sequence

from model.errors import ClipserveError
from model.utils.extras import make_missing_package_error
from service import __version__
from service.cli import (
    classify,
    duplicates,
    embed,
    evaluate,
    export,
    export_model,
    import_,
    index,
    read,
    report,
    search,
    serve,
    train,
    trash,
)

COMMANDS = {
    "serve": serve,
    "train": train,
    "eval": evaluate,
    "export-model": export_model,
    "embed": embed,
    "classify": classify,
    "report": report,
    "read": read,
    "index": index,
    "search": search,
    "duplicates": duplicates,
    "trash": trash,
    "export": export,
    "import": import_,
}

EXAMPLES = """examples:
  clipserve serve                                 serve the shipped digits model
  clipserve classify examples/seven.jpg           read a digit with no server
  clipserve read meter.jpg                        read a whole number
  clipserve train --data photos/                  train on one subdirectory per class
  clipserve serve --model weights/small-trained   serve the result
  clipserve embed photos/ --out vectors/ --model weights/small-trained
  clipserve index photos/ --model google/siglip-base-patch16-224
  clipserve search "a dog on a beach"             print the files that match
"""


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="clipserve",
        description="Train a CLIP model, serve it, search with it.",
        epilog=EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"clipserve {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, module in COMMANDS.items():
        command = commands.add_parser(
            name,
            help=module.__doc__,
            description=module.__doc__,
            epilog=module.EXAMPLES,
            formatter_class=argparse.RawDescriptionHelpFormatter,
        )
        module.add_arguments(command)
        command.set_defaults(run=module.run)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    arguments = build_parser().parse_args(argv)
    if isinstance(sys.stdout, io.TextIOWrapper):  # print non-UTF-8 file names as their own bytes
        sys.stdout.reconfigure(errors="surrogateescape")
    # Garbage collection of torch's objects, on import and again at exit, takes over a second.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    try:
        return int(arguments.run(arguments) or 0)
    except (ClipserveError, OSError) as error:
        print(f"clipserve: {error}", file=sys.stderr)
        return 1
    except ModuleNotFoundError as error:  # for example torch, in the slim image
        print(f"clipserve: {make_missing_package_error(error.name)}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
