"""List the gallery's trash, restore items from it, or empty it."""

import argparse
import json
import sys
from typing import TYPE_CHECKING, Any

from model.errors import ClipserveError
from model.utils.printable import to_printable
from service.cli.connection import add_service_arguments, connect_to_gallery
from service.cli.items import add_filter_arguments, format_item, get_filters, to_json_rows
from service.cli.output import format_count, print_table
from service.cli.undecodable_paths import recover_paths

if TYPE_CHECKING:
    from clipserve import Client, TrashedItem

EXAMPLES = """examples:
  clipserve trash
  clipserve trash restore 3f2a9c 81d07e        by id
  clipserve trash restore --reason pruned      undo `index --prune`
  clipserve trash empty --all

`restore` and `empty` need ids, filters or --all. Emptying cannot be undone."""
REASONS = ("deleted", "duplicate", "pruned", "replaced")
NO_MATCH = "Nothing in the trash matches."


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("action", nargs="?", choices=("list", "restore", "empty"), default="list")
    add("id", nargs="*", metavar="ID", help="only the items with these ids")
    add("--entry", type=int, action="append", help="only this entry, where several share an id")
    add("--reason", choices=REASONS, action="append", help="only this reason; may be repeated")
    add_filter_arguments(parser)
    add("--all", action="store_true", help="restore or erase everything in the trash")
    add("--json", action="store_true", help="print JSON, with every field")
    add_service_arguments(parser)


def run(arguments: argparse.Namespace) -> None:
    filters = get_filters(arguments, "id", "entry", "reason")
    modifies = arguments.action != "list"
    if modifies and bool(filters) == arguments.all:
        raise ClipserveError(f"`trash {arguments.action}` needs either ids and filters, or --all.")
    with connect_to_gallery(arguments, modifies=modifies, uses_model=False) as client:
        if modifies:
            _restore_or_empty(client, arguments, filters)
        else:
            recover_paths(client, items := list(client.trash(**filters)))
            _print_items(items, arguments.json, is_filtered=bool(filters))


def _print_items(items: list["TrashedItem"], as_json: bool, is_filtered: bool) -> None:
    if as_json:
        print(json.dumps(to_json_rows(items), indent=2))
    elif items:
        header = ["entry", "id", "reason", "trashed", "kept until", "file"]
        print_table([header, *map(_format_row, items)])
    else:
        print(NO_MATCH if is_filtered else "The trash is empty.", file=sys.stderr)


def _format_row(item: "TrashedItem") -> list[str]:
    trash_date = item.trashed_at.partition("T")[0]
    expiry_date = (item.expires_at or "emptied").partition("T")[0]
    return [
        str(item.entry),
        to_printable(item.id),
        item.reason,
        trash_date,
        expiry_date,
        format_item(item),
    ]


def _restore_or_empty(client: "Client", arguments: argparse.Namespace, filters: Any) -> None:
    if arguments.action == "restore":
        verb, key, count = "Restored", "restored", client.restore(all=arguments.all, **filters)
    else:
        verb, key, count = "Erased", "deleted", client.empty_trash(all=arguments.all, **filters)
    if filters and not count:
        raise ClipserveError(f"{NO_MATCH} `clipserve trash` lists its items.")
    print(json.dumps({key: count}) if arguments.json else f"{verb} {format_count(count, 'item')}.")
