"""Print the groups of items that are copies of the same image. No file or item is changed."""

import argparse
import json
import sys
from typing import TYPE_CHECKING

from model.utils.printable import to_printable
from service.cli.connection import add_service_arguments, connect_to_gallery
from service.cli.items import (
    add_filter_arguments,
    format_item,
    get_filters,
    get_item_path,
    to_json_rows,
)
from service.cli.output import CsvWriter, add_format_arguments, format_count
from service.cli.undecodable_paths import recover_paths

if TYPE_CHECKING:
    from clipserve import Duplicate

    Groups = list[list[Duplicate]]

EXAMPLES = """examples:
  clipserve duplicates
  clipserve duplicates --collection holidays --csv > copies.csv

The best of each group comes first: the one with the most pixels, and then the most bytes."""
COLUMNS = ("group", "best", "path", "width", "height", "bytes", "id", "name")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_filter_arguments(parser)
    parser.add_argument(
        "--min-similarity",
        type=float,
        metavar="COSINE",
        help="group items with at least this similarity, even if their pixels differ",
    )
    add_format_arguments(parser)
    add_service_arguments(parser)


def run(arguments: argparse.Namespace) -> None:
    from service.cli.empty_filters import explain_filters

    filters = get_filters(arguments)
    with connect_to_gallery(arguments) as client:
        unsorted_groups = client.duplicates(min_similarity=arguments.min_similarity, **filters)
        groups = [sorted(group, key=_get_quality, reverse=True) for group in unsorted_groups]
        recover_paths(client, (item for group in groups for item in group))
        notes = [_summarize(groups)] if groups else explain_filters(client, filters)
        notes = notes or ["There are no duplicates."]
        if not client.ready():
            notes.append(
                f"Items that the model {client.model().name} has yet to embed were not compared. "
                "`clipserve index` or `serve` embeds them."
            )
    if arguments.json:
        print(json.dumps(list(map(to_json_rows, groups)), indent=2))
    elif arguments.csv:
        _print_csv(groups)
    else:
        for group in groups:
            print(*map(_format_line, group), sep="\n")
            if conflicts := group[0].conflicts:
                print(to_printable(f"      The copies differ in: {', '.join(conflicts)}"))
            print()
    print(*notes, sep="\n", file=sys.stderr)


def _get_quality(item: "Duplicate") -> tuple[bool, int, int]:
    return bool(item.best), (item.width or 0) * (item.height or 0), item.bytes or 0


def _format_line(item: "Duplicate") -> str:
    dimensions = f"{item.width}x{item.height}" if item.width else "?"
    size = "?" if item.bytes is None else _format_size(item.bytes)
    line = f"{'best' if item.best else '':4}  {dimensions:>11}  {size:>8}  {format_item(item)}"
    if "collection" in item.conflicts:
        line += to_printable(f"  (collection {item.collection})")
    return line


def _print_csv(groups: "Groups") -> None:
    writer = CsvWriter([*COLUMNS, "conflicts"])
    for group_number, group in enumerate(groups, 1):
        for item in group:
            cells = {"group": group_number, "path": get_item_path(item)}
            writer.write_row(vars(item) | cells | {"conflicts": "|".join(item.conflicts or ())})


def _summarize(groups: "Groups") -> str:
    redundant_items = [item for group in groups for item in _select_redundant_items(group)]
    size = _format_size(sum(item.bytes or 0 for item in redundant_items))
    file_count = format_count(len(redundant_items), "redundant file")
    return f"{format_count(len(groups), 'group')}, with {file_count} ({size})."


def _select_redundant_items(group: list["Duplicate"]) -> list["Duplicate"]:
    """Return all but the best item and the best file on disk, which an upload may outrank."""
    best_file = next((item for item in group if "path" in item.metadata), None)
    return [item for item in group[1:] if item is not best_file]


def _format_size(byte_count: int) -> str:
    for unit_bytes, unit in (10**9, "GB"), (10**6, "MB"), (10**3, "kB"):
        if byte_count >= unit_bytes:
            return f"{byte_count / unit_bytes:.1f} {unit}"
    return f"{byte_count} B"
