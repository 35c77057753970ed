"""Explains why a filter matches no item: a misspelt name, another letter case, or another type."""

import json
from collections.abc import Collection, Iterable, Iterator
from difflib import get_close_matches
from typing import Any

from clipserve import Client, Field
from model.utils.printable import to_printable

TYPE_NAMES = {str: "text", int: "number", float: "number", bool: "boolean"}


def explain_filters(client: Client, filters: Any) -> list[str]:
    """Return lines that say why no item matches `filters`, or none if an item does."""
    if not filters or client.count(**filters):
        return []
    collections = client.collections()
    collection_names = [collection.name for collection in collections]
    labels = {label for collection in collections for label in collection.labels}
    reasons = [
        *_describe_unknown_names("collection", filters.get("collection", ()), collection_names),
        *_describe_unknown_names("label", filters.get("label", ()), labels),
    ]
    if not reasons and (conditions := list(_iter_conditions(filters.get("where", {})))):
        fields = {
            field.name: field for field in client.fields(collection=filters.get("collection"))
        }
        reasons += _describe_unknown_names("field", [name for name, _ in conditions], fields)
        for name, value in conditions:
            if name in fields:
                reasons += _describe_mismatch(client, fields[name], value)
    return ["No item matches the filters.", *map(to_printable, dict.fromkeys(reasons))]


def explain_group_by(client: Client, name: str) -> list[str]:
    """Return a line if no item has the field `name`, since then nothing is grouped."""
    return _describe_unknown_names("field", [name], [field.name for field in client.fields()])


def describe_unknown_name(kind: str, name: str, known_names: Iterable[str]) -> str:
    by_casefold = {known_name.casefold(): known_name for known_name in known_names}
    matches = get_close_matches(name.casefold(), by_casefold, 1)
    suggestion = f" Did you mean {_quote(by_casefold[matches[0]])}?" if matches else ""
    return f"There is no {kind} {_quote(name)}.{suggestion}"


def _describe_unknown_names(
    kind: str, names: Iterable[str], known_names: Collection[str]
) -> list[str]:
    return [
        describe_unknown_name(kind, name, known_names) for name in names if name not in known_names
    ]


def _iter_conditions(where: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    """Yield (field name, operand) for each comparison in `where`. For $exists it is None."""
    for name, condition in where.items():
        if name in ("$and", "$or"):
            for clause in condition:
                yield from _iter_conditions(clause)
            continue
        operands = condition if isinstance(condition, dict) else {"$eq": condition}
        for operator, operand in operands.items():
            for value in operand if isinstance(operand, list) else [operand]:
                yield name, None if operator == "$exists" else value


def _describe_mismatch(client: Client, field: Field, value: Any) -> Iterator[str]:
    if value is None:
        return
    field_types = {"text" if name == "list" else name for name in field.types}  # lists hold texts
    value_type, name = TYPE_NAMES[type(value)], _quote(field.name)
    if value_type not in field_types:
        example = f", such as {_quote(field.values[0].value)}" if field.values else ""
        yield (
            f"The field {name} is of type {' or '.join(sorted(field_types))}{example}, "
            f"and {_quote(value)} is of type {value_type}."
        )
    elif value_type == "text" and (variant := _find_case_variant(client, field, value)):
        yield f"Case matters: the field {name} has {_quote(variant)}, not {_quote(value)}."


def _find_case_variant(client: Client, field: Field, text: str) -> str | None:
    """Return a value of `field` that differs from `text` only in case, unless `text` is one too."""
    # `field.values` has only the most frequent values, so also try the usual capitalizations.
    frequent_texts = [entry.value for entry in field.values if isinstance(entry.value, str)]
    variants = [value for value in frequent_texts if value.casefold() == text.casefold()]
    for variant in [text, *variants, text.lower(), text.upper(), text.title()]:
        if client.count(where={field.name: variant}):
            return None if variant == text else variant
    return None


def _quote(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
