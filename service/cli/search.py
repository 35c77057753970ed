"""Search the gallery by text, by an image or by both, and print the files that match."""

import argparse
import json
import os
import sys
import unicodedata
from itertools import groupby
from typing import TYPE_CHECKING

from model.data.files import IMAGE_SUFFIXES
from model.errors import ClipserveError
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
    from clipserve import Client, Hit, Hits

EXAMPLES = """examples:
  clipserve search "a dog on a beach"
  clipserve search QT-7013                  a code, a file name or a directory name
  clipserve search photo.jpg -k 20
  clipserve search dress.jpg in red --not stripes
  clipserve search "red shoes" --where '{"price": {"$lt": 50}}' --group-by sku --csv

Full matches, whose label, name or metadata contain every word, come first under their own heading.
Headings go to stderr. An uploaded image has no path, and is shown by its name or id."""
COLUMNS = ("similarity", "path", "id", "label", "collection", "name", "full_match", "matched")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("query", nargs="+", metavar="TEXT_OR_FILE", help="words, an image file, or both")
    add("--not", dest="not_text", metavar="WORDS", help="a description of what to rank lower")
    add("-k", type=int, default=10, help="the number of results (default: %(default)s)")
    add("--group-by", metavar="FIELD", help="only the best item for each value of a metadata field")
    add_filter_arguments(parser)
    add_format_arguments(parser)
    add_service_arguments(parser)


def run(arguments: argparse.Namespace) -> None:
    image_path, words = _split_query(arguments.query)
    options = get_filters(arguments, "k", "not_text", "group_by")
    with connect_to_gallery(arguments) as client:
        if image_path:
            hits = client.similar(image_path, text=" ".join(words) or None, **options)
        else:
            hits = client.search(" ".join(words), **options)
        _check_file_names(words, hits)
        recover_paths(client, hits)
        if arguments.json:
            print(json.dumps(to_json_rows(hits), indent=2))
        elif arguments.csv:
            _print_csv(hits, arguments.group_by)
        else:
            _print_lines(hits, arguments.group_by)
        for note in _collect_notes(client, arguments, hits):
            print(to_printable(note), file=sys.stderr)


def _split_query(parts: list[str]) -> tuple[str | None, list[str]]:
    """Return the path of the query image, if `parts` has one, and the remaining words."""
    if _is_file(joined := " ".join(parts)):
        return joined, []
    paths = [part for part in parts if _has_image_suffix(part) and _is_file(part)]
    if len(paths) > 1:
        raise ClipserveError(f"Search with one image at a time, not {len(paths)}.")
    return paths[0] if paths else None, [part for part in parts if part not in paths]


def _check_file_names(words: list[str], hits: "Hits") -> None:
    """Reject a file name that no hit contains: it is a mistyped path, not a description."""
    hit_text = _normalize(" ".join(f"{hit.name} {hit.metadata}" for hit in hits))
    for word in filter(_has_image_suffix, words):
        if _normalize(word.split()[-1]) not in hit_text:
            raise ClipserveError(
                f"There is no file {to_printable(word)}, and no item of that name."
            )


def _print_lines(hits: "Hits", group_by: str | None) -> None:
    for full_match, section in groupby(hits, lambda hit: hit.full_match):
        if hits[0].full_match:
            print("Full matches:" if full_match else "Other results:", file=sys.stderr)
        print(*(_format_hit(hit, group_by) for hit in section), sep="\n", flush=True)


def _format_hit(hit: "Hit", group_by: str | None) -> str:
    line = f"{hit.similarity:.3f}  {format_item(hit)}"
    if group_by in hit.metadata:
        group_size = format_count(hit.group_size or 1, "item")
        line += to_printable(f"  ({group_by} {_to_cell(hit.metadata[group_by])}: {group_size})")
    return line


def _print_csv(hits: "Hits", group_by: str | None) -> None:
    """Print `COLUMNS`, then a column `metadata.KEY` for each key that any hit has."""
    keys = dict.fromkeys(key for hit in hits for key in hit.metadata if key not in ("root", "path"))
    group_columns = ["group_size"] if group_by else []
    writer = CsvWriter([*COLUMNS, *group_columns, *(f"metadata.{key}" for key in keys)])
    for hit in hits:
        metadata = {f"metadata.{key}": value for key, value in hit.metadata.items()}
        row = vars(hit) | metadata | {"path": get_item_path(hit)}
        writer.write_row({column: _to_cell(value) for column, value in row.items()})


def _to_cell(value: object) -> object:
    return "|".join(value) if isinstance(value, list) else value


def _collect_notes(client: "Client", arguments: argparse.Namespace, hits: "Hits") -> list[str]:
    from service.cli.empty_filters import explain_filters, explain_group_by

    notes = []
    if not hits:
        notes += explain_filters(client, get_filters(arguments)) or ["Nothing was found."]
    elif hits[0].full_match is False:  # full matches come first; None for an image query
        notes.append(
            "No full match: no item has every word in its label, name or metadata. "
            "These are the most similar items."
        )
    if hits and arguments.group_by and not any(arguments.group_by in hit.metadata for hit in hits):
        notes += explain_group_by(client, arguments.group_by)
    if hits.hint:
        notes.append(hits.hint)
    if hits.pending:
        notes.append(
            f"The model {hits.model.name} has yet to embed {format_count(hits.pending, 'item')}, "
            "so they were omitted. `clipserve index` or `serve` embeds them."
        )
    return notes


def _normalize(text: str) -> str:
    return unicodedata.normalize("NFC", text).casefold()


def _has_image_suffix(text: str) -> bool:
    return text.lower().endswith(tuple(IMAGE_SUFFIXES))


def _is_file(text: str) -> bool:
    return os.path.isfile(os.path.expanduser(text))  # noqa: PTH111, PTH113  (Path fails on long texts)
