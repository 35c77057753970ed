"""Item filters and their conversion to request options."""

from collections.abc import Iterable, Mapping
from typing import Any, TypedDict

from clipserve.results import Json

Names = str | Iterable[str]


class Filters(TypedDict, total=False):
    label: Names | None  # matches any of the values
    collection: Names | None
    where: Json | None  # over metadata, as in {"price": {"$lt": 20}}


class TrashFilters(Filters, total=False):
    id: Names | None
    entry: int | Iterable[int] | None  # distinguishes trashed items with the same id
    reason: Names | None  # deleted, duplicate, pruned or replaced
    max_entry: int | None  # excludes what was trashed after this entry


def to_list(values: Any) -> list[Any]:
    """Wrap a single string or integer in a list, and convert any other iterable."""
    return [values] if isinstance(values, str | int) else list(values)


def to_filter_options(filters: Mapping[str, Any]) -> Json:
    options = dict(filters)
    for name in ("label", "collection", "id", "entry", "reason"):
        if options.get(name) is not None:
            options[name] = to_list(options[name])
            if not options[name]:  # nothing would be sent, and every item would match
                raise ValueError(f"`{name}` is an empty list. Give a value, or omit it.")
    return options


def to_strict_filter_options(filters: Mapping[str, Any]) -> Json:
    """Reject None filters in a delete or an edit, where omitting one would match more items."""
    for name, value in filters.items():
        if value is None:
            raise ValueError(f"`{name}` is None, so nothing was changed. Give it a value.")
    return to_filter_options(filters)
