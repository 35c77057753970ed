"""Keyset pagination of items, and aggregates of their metadata."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from service.gallery.domain.fields import SCALAR_TYPES, Scalar, ScalarType, get_scalar_type
from service.gallery.domain.filters import Filter
from service.gallery.domain.items import ItemPage, PageCursor, SortOrder
from service.gallery.stores.sql.filters import build_type_condition
from service.gallery.stores.sql.rows import ITEM_COLUMNS, read_revision, select_in, to_item
from service.gallery.stores.store import Store

MAX_FIELDS = 1000
CACHED_SUMMARIES = 8
_INITIAL_CURSOR = PageCursor(2**63 - 1)

Sql = tuple[str, list[object]]  # a statement, and the values of its parameters


class FieldSummary(NamedTuple):
    name: str
    item_count: int
    types: list[str]
    values: list[tuple[Scalar, int]]  # with their item counts, most frequent first


def read_page(
    store: Store,
    item_filter: Filter,
    limit: int,
    cursor: PageCursor | None = None,
    sort: SortOrder | None = None,
) -> ItemPage:
    """Return the page after `cursor`. Concurrent changes cause no repeated or skipped items."""
    where, values = store.compile_filter(item_filter)
    rows: list[Any] = []
    with store.begin_snapshot() as db:
        for sql, statement_values in _iter_page_statements(store, where, cursor, sort):
            rows += db.execute(sql, [*values, *statement_values, limit + 1 - len(rows)]).fetchall()
            if len(rows) > limit:
                break
        if item_filter.accepts_all:
            total = store.read_counts(db).items
        else:
            sql = f"SELECT count(*) FROM gallery_items AS item WHERE {where}"
            (total,) = db.execute(sql, values).fetchone()
    next_cursor = None
    if len(rows) > limit:
        *_, row_id, text, number, boolean = rows[limit - 1]
        next_cursor = PageCursor(row_id, _decode_field_value(text, number, boolean))
    return ItemPage([to_item(row) for row in rows[:limit]], total, next_cursor)


def _iter_page_statements(
    store: Store, where: str, cursor: PageCursor | None, sort: SortOrder | None
) -> Iterator[Sql]:
    """Yield statements for the items after `cursor`: per value type, then with no value."""
    lacks_value, values = "true", list[object]()
    if sort:
        value_types = list(reversed(SCALAR_TYPES) if sort.descending else SCALAR_TYPES)
        if cursor:
            value_types = (
                []
                if cursor.value is None
                else value_types[value_types.index(get_scalar_type(cursor.value)) :]
            )
        for value_type in value_types:
            yield _build_sorted_statement(where, sort, value_type, cursor)
            cursor = None
        has_value = "key = ? AND (as_text NOTNULL OR as_number NOTNULL OR as_boolean NOTNULL)"
        lacks_value, values = (
            f"NOT {store.correlated_field_condition.format(has_value)}",
            [sort.key],
        )
    sql = (
        f"SELECT {ITEM_COLUMNS}, number, NULL, NULL, NULL FROM gallery_items AS item"
        f" WHERE {where} AND {lacks_value} AND number < ? ORDER BY number DESC LIMIT ?"
    )
    yield sql, [*values, (cursor or _INITIAL_CURSOR).row_id]


def _build_sorted_statement(
    where: str, sort: SortOrder, value_type: ScalarType, cursor: PageCursor | None
) -> Sql:
    """A list sorts by its first element. Ties are ordered newest first."""
    column = f"as_{value_type}"
    direction, operator = ("DESC", "<") if sort.descending else ("ASC", ">")
    cursor_condition, values = "true", list[object]()
    if cursor:
        cursor_condition = f"{column} {operator}= ? AND ({column} {operator} ? OR number < ?)"
        values = [cursor.value, cursor.value, cursor.row_id]
    sql = (
        f"SELECT {ITEM_COLUMNS}, number, as_text, as_number, as_boolean"
        f" FROM gallery_fields JOIN gallery_items AS item USING (number) WHERE {where}"
        f" AND key = ? AND place <= 1 AND {build_type_condition(value_type)} AND {cursor_condition}"
        f" ORDER BY {column} {direction}, number DESC LIMIT ?"
    )
    return sql, [sort.key, *values]


class FieldSummaryCache:
    """A summary reads every value, so it is cached until an item changes."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._summarize_at_revision = lru_cache(CACHED_SUMMARIES)(
            lambda _, *arguments: _summarize_fields(store, *arguments)
        )

    def summarize(self, item_filter: Filter, max_values: int) -> list[FieldSummary]:
        with self._store.get_connection() as db:
            revision = read_revision(db)
        return self._summarize_at_revision(revision, item_filter, max_values)


def _summarize_fields(store: Store, item_filter: Filter, max_values: int) -> list[FieldSummary]:
    """Return the summaries, most frequent field first."""
    from_fields, values = _build_from_fields(store, item_filter)
    summaries = []
    with store.begin_snapshot() as db:
        keys = db.execute(
            "SELECT key, count(*), count(as_number), count(*) FILTER (WHERE place = 0 AND as_text"
            f" NOTNULL), count(as_boolean), max(place) {from_fields} AND place <= 1 GROUP BY key",
            values,
        ).fetchall()
        keys.sort(key=lambda row: (-row[1], row[0]))
        for key, count, *type_counts in keys[:MAX_FIELDS]:
            types = [
                name
                for name, type_count in zip([*SCALAR_TYPES, "list"], type_counts, strict=True)
                if type_count
            ]
            rows = db.execute(
                f"SELECT as_text, as_number, as_boolean, count(*) {from_fields} AND key = ?"
                " AND (as_text NOTNULL OR place = 0) GROUP BY 1, 2, 3"
                " ORDER BY 4 DESC, 2 NULLS LAST, 1 NULLS LAST, 3 LIMIT ?",
                [*values, key, max_values],
            ).fetchall()
            top_values = [(_decode_field_value(*row[:3]), row[3]) for row in rows]
            summaries.append(FieldSummary(key, count, types, top_values))
    return summaries


def _decode_field_value(text: str | None, number: float | None, boolean: int | None) -> Any:
    """Return the value in the typed columns of a gallery_fields row."""
    if number is not None:
        return int(number) if number.is_integer() else number
    return text if boolean is None else bool(boolean)


def count_items_by_value(
    store: Store, item_filter: Filter, key: str, field_values: Sequence[Scalar]
) -> list[int]:
    """Return for each of `field_values` how many matching items have it in the field `key`."""
    from_fields, values = _build_from_fields(store, item_filter)
    counts: dict[tuple[ScalarType, Scalar], int] = {}
    with store.get_connection() as db:
        for value_type in set(map(get_scalar_type, field_values)):
            sql = (
                f"SELECT as_{value_type}, count(*) {from_fields} AND key = ?"
                f" AND {build_type_condition(value_type)} AND as_{value_type} IN ({{}}) GROUP BY 1"
            )
            typed_values = [value for value in field_values if get_scalar_type(value) == value_type]
            for value, count in select_in(db, sql, typed_values, *values, key):
                counts[value_type, value] = count
    return [counts.get((get_scalar_type(value), value), 0) for value in field_values]


def _build_from_fields(store: Store, item_filter: Filter) -> Sql:
    """Return the FROM and WHERE clauses for the metadata values of the matching items."""
    where, values = store.compile_filter(item_filter)
    join_items = "" if item_filter.accepts_all else "JOIN gallery_items AS item USING (number)"
    return f"FROM gallery_fields {join_items} WHERE {where}", values
