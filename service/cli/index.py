"""Synchronize the gallery with a directory of images."""

import argparse
import socket
from functools import partial
from pathlib import Path

from model.errors import ClipserveError
from model.utils.printable import to_printable
from service.cli.connection import (
    add_service_arguments,
    connect_to_gallery,
    warn_if_photos_unsupported,
)

EXAMPLES = """examples:
  clipserve index photos/ --model google/siglip-base-patch16-224
  clipserve index photos/ --prune --watch
  clipserve index products/ --metadata products.csv --collection shop --url http://127.0.0.1:9000

An image's label is the name of its top subdirectory. Only new and changed files are sent, and the
gallery keeps a copy of about 1,024 px of each. A key comes from CLIPSERVE_API_KEY."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("directory", type=Path, metavar="DIRECTORY")
    add("--collection", default="default", help="(default: %(default)s)")
    add("--prune", action="store_true", help="trash the items whose files were deleted")
    add("--watch", action="store_true", help="keep running, and index each change")
    add("--metadata", type=Path, metavar="TABLE", help="a CSV or TSV of fields for the images")
    add("--keep-originals", action="store_true", help="store each complete file")
    add("--restore", action="store_true", help="restore the items that you deleted")
    add(
        "--machine",
        default=socket.gethostname(),
        help="the directory's host (default: %(default)s)",
    )
    add_service_arguments(parser)


def run(arguments: argparse.Namespace) -> None:
    from service.cli.sync.api import SyncClient
    from service.cli.sync.matching import resolve_directory
    from service.cli.sync.run import Synchronizer, SyncOptions, read_directory
    from service.cli.sync.summary import format_summary
    from service.cli.sync.watch import (
        SingleStoreSynchronizer,
        retry_while_unreachable,
        watch_directory,
    )

    directory = arguments.directory.expanduser()
    if not directory.is_dir():
        raise ClipserveError(f"{directory} is not a directory. Name one that contains images.")
    table = arguments.metadata and arguments.metadata.expanduser()
    scan, rows = read_directory(directory.resolve(), table, report=True)
    if not (scan.images or arguments.watch):
        raise ClipserveError(
            f"There are no images in {directory} or its subdirectories. The gallery is unchanged."
        )
    options = SyncOptions(arguments.prune, arguments.keep_originals, arguments.restore)
    collection, machine = to_printable(arguments.collection), to_printable(arguments.machine)
    with connect_to_gallery(arguments, indexing=True, auto_restart=arguments.watch) as client:
        sync_client = SyncClient(client, collection, machine)
        if directory.absolute() != scan.root:
            scan.root = resolve_directory(sync_client, directory)
        synchronizer = (
            SingleStoreSynchronizer(client, sync_client, options)
            if arguments.watch
            else Synchronizer(sync_client, options)
        )
        run_pass = partial(synchronizer.run, scan, rows)
        summary = retry_while_unreachable(run_pass) if arguments.watch else run_pass()
        print(*format_summary(summary, options), sep="\n", flush=True)
        if added := [path for path, outcome in summary.outcomes.items() if outcome == "added"]:
            warn_if_photos_unsupported(
                client, [Path(path) for path in added[:: len(added) // 100 + 1]]
            )
        if arguments.watch:
            watch_directory(synchronizer, scan.root, table, summary)
    if set(summary.outcomes.values()) == {"skipped"}:
        count = len(summary.outcomes)
        raise ClipserveError(f"None of the {count:,} files in {directory} could be added.")
