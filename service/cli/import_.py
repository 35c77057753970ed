"""Add the items of an exported gallery. No existing item is overwritten."""

import argparse
import sys
from pathlib import Path

from model.utils.printable import to_printable
from service.cli.gallery_target import add_gallery_arguments, resolve_gallery

EXAMPLES = """examples:
  clipserve import backup/
  CLIPSERVE_DATABASE_URL=postgresql://... clipserve import backup/

The service may be running. After an interruption, run it again."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("directory", type=Path, metavar="DIRECTORY")
    add_gallery_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    """Return the exit status: 1 if any item was skipped."""
    directory, target = arguments.directory.expanduser(), resolve_gallery(arguments)
    if settings := target.read_store_settings():
        from service.store_location import locate_store
        from service.transfer import import_directory

        location, summary = str(locate_store(settings)), import_directory(settings, directory)
    else:
        with target.connect_to_service() as client:
            location, summary = client.http.url, client.import_gallery(directory)
        for message in summary["skipped"]:
            print(to_printable(message), file=sys.stderr)
        if omitted_count := summary["differ"] + summary["unreadable"] - len(summary["skipped"]):
            print(f"Skipped lines that are not listed: {omitted_count:,}.", file=sys.stderr)
    added, present = summary["added"], summary["present"]
    print(to_printable(f"Imported into {location}: {added:,} new, {present:,} already there."))
    if summary["trashed"]:
        print(f"Imported into its trash: {summary['trashed']:,}.")
    if model := summary["other_model"]:
        print(to_printable(f"The gallery keeps its own model. The export was made with {model}."))
    if model := summary["missing_model"]:
        message = (
            f"The export does not contain its model. Copy the model's directory to {model}, "
            "or name it once with `clipserve serve --model DIRECTORY`."
        )
        print(to_printable(message))
    if summary["missing"]:
        print(
            f"The tables lack {summary['missing']:,} of the items that were exported. "
            "Unless you removed them, a table is truncated: copy it again."
        )
    if skipped_count := summary["differ"] + summary["unreadable"]:
        print(f"Skipped: {summary['differ']:,} that differ, {summary['unreadable']:,} unreadable.")
    return int(bool(skipped_count or summary["missing"]))
