"""Write the gallery, or a collection, to a directory of ordinary files."""

import argparse
from pathlib import Path

from service.cli.gallery_target import add_gallery_arguments, resolve_gallery

EXAMPLES = """examples:
  clipserve export backup/
  clipserve export classifier/ --collection parts
  CLIPSERVE_DATABASE_URL=postgresql://... clipserve export backup/

It changes nothing in the store, whichever release wrote it. The service may be running."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("directory", type=Path, metavar="DIRECTORY")
    add(
        "--collection",
        action="append",
        default=[],
        metavar="NAME",
        help="only its live items, for sharing; may be repeated (default: a complete backup)",
    )
    add(
        "--full",
        action="store_true",
        help="with --collection: also its trash, and its file records with paths and host names",
    )
    add_gallery_arguments(parser)


def run(arguments: argparse.Namespace) -> None:
    directory, collections = arguments.directory.expanduser(), arguments.collection
    target = resolve_gallery(arguments)
    if settings := target.read_store_settings():
        from service.transfer import export_directory

        counts = export_directory(settings, directory, collections, arguments.full)
    else:
        with target.connect_to_service() as client:
            counts = client.export_gallery(
                directory, collection=collections or None, full=arguments.full
            )
    print(f"Items exported to {arguments.directory}: {counts['items']:,}.")
    if counts["trashed"]:
        print(f"Also exported from the trash: {counts['trashed']:,}.")
    if counts["without_vector"]:
        print(
            f"Items with no vector yet: {counts['without_vector']:,}. "
            "The service embeds them once they are imported."
        )
