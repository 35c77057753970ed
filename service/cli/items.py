"""Filter options and item formatting shared by the commands that list gallery items."""

import argparse
import json
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from service.cli.output import format_path

if TYPE_CHECKING:
    from clipserve import Item


def add_filter_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--label", action="append", help="only items with this label; may be repeated")
    add("--collection", action="append", help="only this collection; may be repeated")
    add("--where", type=_parse_where, action=_StoreOnce, metavar="JSON", help="a metadata filter")


def get_filters(arguments: argparse.Namespace, *extra_names: str) -> Any:
    """Return the filter options that were given, as keyword arguments for the client."""
    names = ("label", "collection", "where", *extra_names)
    filters = {name: getattr(arguments, name) for name in names}
    return {name: value for name, value in filters.items() if value not in (None, [])}


def get_item_path(item: "Item") -> str | None:
    """Return the path of an indexed file. With the read key it is relative to the hidden root."""
    root, path = item.metadata.get("root", ""), item.metadata.get("path")
    if not (isinstance(root, str) and isinstance(path, str)):
        return None
    return str(Path(root, path))


def format_item(item: "Item") -> str:
    return format_path(get_item_path(item) or item.name or item.id)


def to_json_rows(items: Iterable["Item"]) -> list[dict[str, Any]]:
    rows = [{"path": get_item_path(item)} | asdict(item) for item in items]
    for row in rows:
        del row["embedding"]  # no command requests it
    return rows


class _StoreOnce(argparse.Action):
    """Rejects a repeated option, of which argparse would silently keep only the last value."""

    def __call__(self, parser: Any, arguments: Any, value: Any, option: str | None = None) -> None:
        if getattr(arguments, self.dest) is not None:
            parser.error(f"{option} is given twice. Put both conditions in one object.")
        setattr(arguments, self.dest, value)


def _parse_where(text: str) -> Any:
    try:
        where = json.loads(text, object_pairs_hook=_reject_duplicate_keys)
        json.dumps(where, allow_nan=False)
    except ValueError as error:
        raise argparse.ArgumentTypeError(f"invalid JSON ({error})") from None
    if not isinstance(where, dict):
        raise argparse.ArgumentTypeError('must be an object, such as {"price": {"$lt": 50}}')
    return where


def _reject_duplicate_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(dict(pairs)) < len(pairs):
        raise ValueError("duplicate key")
    return dict(pairs)
