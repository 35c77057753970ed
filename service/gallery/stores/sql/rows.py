"""Reads and writes item rows on an open connection, within the caller's transaction."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Protocol, TypeVar

import orjson

from model.utils.batches import batch_by_bytes, batched
from service.gallery.domain.fields import Metadata, extract_date, get_scalar_type, normalize_nfc
from service.gallery.domain.items import Item
from service.gallery.text.analyzer import analyze_item

Element = TypeVar("Element")

ITEM_COLUMNS = "id, label, collection, name, metadata, width, height, bytes"
FIELD_COLUMNS = "number, key, place, as_text, as_number, as_boolean, as_date"
STATEMENT_ROWS = 1000  # each statement costs a round trip, or a wait for the GIL
STATEMENT_BYTES = 4 << 20  # of images; the last image may exceed it


class Connection(Protocol):
    def execute(self, sql: str, values: Sequence[Any] = ..., /) -> Any: ...

    def close(self) -> None: ...


def to_item(row: Sequence[Any]) -> Item:
    """Convert the values of ITEM_COLUMNS."""
    return Item(*row[:4], orjson.loads(row[4]), *row[5:8])  # type: ignore[call-arg]


def serialize_terms(item: Item) -> str:
    """Return the value of the column `words`."""
    return " ".join(sorted(analyze_item(item)))


def _to_row(item: Item) -> tuple[object, ...]:
    """Return the values of ITEM_COLUMNS and `words`."""
    return *item[:4], orjson.dumps(item.metadata).decode(), *item[5:], serialize_terms(item)


def batch_by_size(
    rows: Sequence[Element], get_size: Callable[[Element], int]
) -> Iterator[list[Element]]:
    """Split `rows` into batches that are small enough for one statement."""
    return batch_by_bytes(rows, get_size, STATEMENT_BYTES, STATEMENT_ROWS)


def execute_values(db: Connection, sql: str, rows: Sequence[Sequence[object]]) -> None:
    """Execute `sql` with its `{}` replaced by a VALUES list of `rows`."""
    for batch in batched(rows, STATEMENT_ROWS):
        placeholders = f"({', '.join('?' * len(batch[0]))})"
        values = [value for row in batch for value in row]
        db.execute(sql.format(f"VALUES {', '.join([placeholders] * len(batch))}"), values)


def select_in(db: Connection, sql: str, keys: Sequence[object], *values: object) -> list[Any]:
    """Return the rows of `sql` with its `{}` replaced by `keys`. `values` are bound first."""
    rows: list[Any] = []
    for batch in batched(keys, STATEMENT_ROWS):
        rows += db.execute(sql.format(",".join("?" * len(batch))), [*values, *batch]).fetchall()
    return rows


def execute_in(db: Connection, sql: str, keys: Sequence[object], *values: object) -> int:
    """Like `select_in`, but return the number of changed rows."""
    return sum(
        db.execute(sql.format(",".join("?" * len(batch))), [*values, *batch]).rowcount
        for batch in batched(keys, STATEMENT_ROWS)
    )


def fetch_blocks(cursor: Any, size: int = 4096) -> Iterator[list[Any]]:
    while rows := cursor.fetchmany(size):
        yield rows


def read_items(db: Connection, row_ids: Sequence[int]) -> dict[int, Item]:
    """Return the items by row id, omitting missing ones."""
    sql = f"SELECT {ITEM_COLUMNS}, number FROM gallery_items WHERE number IN ({{}})"
    return {row[-1]: to_item(row) for row in select_in(db, sql, row_ids)}


def insert_items(db: Connection, items: Sequence[Item]) -> list[int]:
    """Insert items whose ids are unused, and return their row ids."""
    sql = f"INSERT INTO gallery_items ({ITEM_COLUMNS}, words) {{}}"
    execute_values(db, sql, list(map(_to_row, items)))
    ids = [item.id for item in items]
    row_id_by_id = dict(select_in(db, "SELECT id, number FROM gallery_items WHERE id IN ({})", ids))
    row_ids = [row_id_by_id[item_id] for item_id in ids]
    insert_fields(db, {row_id: item.metadata for row_id, item in zip(row_ids, items, strict=True)})
    return row_ids


def reinsert_items(db: Connection, items: Mapping[int, Item]) -> None:
    """Insert `items` under their former row ids."""
    sql = f"INSERT INTO gallery_items (number, {ITEM_COLUMNS}, words) {{}}"
    execute_values(db, sql, [(row_id, *_to_row(item)) for row_id, item in items.items()])
    insert_fields(db, {row_id: item.metadata for row_id, item in items.items()})


def update_items(db: Connection, items: Mapping[int, Item]) -> None:
    """Overwrite every column but `id` of the rows that `items` is keyed by."""
    sql = "SELECT number, metadata FROM gallery_items WHERE number IN ({})"
    old_metadata = {row_id: orjson.loads(text) for row_id, text in select_in(db, sql, list(items))}
    execute_values(
        db,
        "UPDATE gallery_items SET label = column3, collection = column4, name = column5,"
        " metadata = column6, width = CAST(column7 AS integer),"  # PostgreSQL types NULLs as text
        " height = CAST(column8 AS integer), bytes = CAST(column9 AS bigint), words = column10"
        " FROM ({}) AS new WHERE number = column1",
        [(row_id, *_to_row(item)) for row_id, item in items.items()],
    )
    _update_fields(db, old_metadata, {row_id: items[row_id].metadata for row_id in old_metadata})


def _update_fields(db: Connection, old: dict[int, Metadata], new: dict[int, Metadata]) -> None:
    """Rewrite only the fields that differ."""
    row_ids_by_key, changed = defaultdict(list), {}
    for row_id, metadata in new.items():
        keys = _find_changed_keys(old[row_id], metadata)
        changed[row_id] = {key: metadata[key] for key in keys if key in metadata}
        for key in keys:
            row_ids_by_key[key].append(row_id)
    # The || makes the planner use the index on `number`, not the one on `key`.
    sql = "DELETE FROM gallery_fields WHERE key || '' = ? AND number IN ({})"
    for key, row_ids in row_ids_by_key.items():
        execute_in(db, sql, row_ids, key)
    insert_fields(db, changed)


def _find_changed_keys(old: Metadata, new: Metadata) -> set[str]:
    """Compare the values as JSON, since in Python true equals 1."""
    return {key for key in {*old, *new} if orjson.dumps(old.get(key)) != orjson.dumps(new.get(key))}


def delete_items(db: Connection, row_ids: Sequence[int]) -> int:
    return execute_in(db, "DELETE FROM gallery_items WHERE number IN ({})", row_ids)


def read_revision(db: Connection) -> int:
    """Return a counter that increases whenever an item is added, edited, embedded or deleted."""
    return db.execute("SELECT max(revision) FROM gallery_changes").fetchone()[0] or 0


def read_changes_since(db: Connection, revision: int) -> list[int] | None:
    """Return the row ids changed after `revision`, or None if the log has been truncated."""
    sql = "SELECT revision, number FROM gallery_changes WHERE revision > ? ORDER BY revision"
    changes = db.execute(sql, [revision]).fetchall()
    if not changes or changes[0][0] != revision + 1:
        return [] if read_revision(db) == revision else None
    return sorted({row_id for _, row_id in changes})


def insert_fields(db: Connection, metadata_by_row_id: Mapping[int, Metadata]) -> None:
    """Insert a row per scalar or list element. An empty list gets a row of NULLs."""
    rows: dict[str, list[tuple[object, ...]]] = {"text": [], "number": [], "boolean": []}
    for row_id, metadata in metadata_by_row_id.items():
        for key, value in metadata.items():
            if isinstance(value, str):
                rows["text"].append((row_id, key, 0, normalize_nfc(value), extract_date(value)))
            elif isinstance(value, list):
                for position, text in enumerate(
                    dict.fromkeys(map(normalize_nfc, value)) or [None], 1
                ):
                    rows["text"].append((row_id, key, position, text, extract_date(text or "")))
            else:
                rows[get_scalar_type(value)].append((row_id, key, 0, value))
    for value_type, typed_rows in rows.items():
        columns = "as_text, as_date" if value_type == "text" else f"as_{value_type}"
        execute_values(
            db, f"INSERT INTO gallery_fields (number, key, place, {columns}) {{}}", typed_rows
        )
