"""Move items to the trash and back. The caller's transaction must hold TRASH_LOCK_KEY.

The trash has separate tables, so no other query needs to exclude it. A trashed item keeps its row
id, and its file record refers to it by the column `trashed` instead of `number`.
"""

import secrets
import time
from collections.abc import Sequence
from typing import Any

from service.gallery.domain.fields import MAX_NAME_CHARS
from service.gallery.domain.items import Item, ItemWithBlobs, TrashEntry, TrashInfo, TrashReason
from service.gallery.stores.sql.rows import (
    FIELD_COLUMNS,
    ITEM_COLUMNS,
    Connection,
    execute_in,
    reinsert_items,
    select_in,
    to_item,
)
from service.gallery.stores.store import Store

# The lock key of the trash and the file records. It collides with no item id, as none has a /.
TRASH_LOCK_KEY = "/folders"
RETENTION_SECONDS = 30 * 24 * 3600
TRASH_COLUMNS = f"{ITEM_COLUMNS}, reason, trashed_at, expires_at, number, entry"
_VECTOR_COLUMNS = "number, model, vector"


def to_trashed(row: Sequence[Any]) -> TrashEntry:
    """Convert a row of TRASH_COLUMNS."""
    *item_values, reason, trashed_at, expires_at, row_id, entry = row
    return TrashEntry(
        to_item(item_values), TrashInfo(reason, trashed_at, expires_at), row_id, entry
    )


def read_trashed(db: Connection, row_ids: Sequence[int]) -> dict[int, TrashEntry]:
    """Return those of the items that are in the trash, by row id."""
    sql = f"SELECT {TRASH_COLUMNS} FROM gallery_trash WHERE number IN ({{}})"
    return {trashed.row_id: trashed for trashed in map(to_trashed, select_in(db, sql, row_ids))}


def trash_items(
    db: Connection, row_ids: Sequence[int], reason: TrashReason, *, expires: bool = True
) -> int:
    """Return the count trashed. Unless it `expires`, only DELETE /trash erases an item."""
    now = int(time.time())
    expires_at = now + RETENTION_SECONDS if expires else None
    return _move_to_trash(db, row_ids, TrashInfo(reason, now, expires_at))


def insert_trashed(store: Store, db: Connection, entry: ItemWithBlobs, removal: TrashInfo) -> int:
    """Add an item directly to the trash, and return its row id."""
    temporary_id = f"/{secrets.token_hex()}"  # a live item may have the real id
    store.put_in_transaction(db, [entry._replace(item=entry.item._replace(id=temporary_id))])
    sql = "SELECT number FROM gallery_items WHERE id = ?"
    (row_id,) = db.execute(sql, [temporary_id]).fetchone()
    _move_to_trash(db, [row_id], removal)
    db.execute("UPDATE gallery_trash SET id = ? WHERE number = ?", [entry.item.id, row_id])
    return int(row_id)


def _move_to_trash(db: Connection, row_ids: Sequence[int], removal: TrashInfo) -> int:
    execute_in(
        db,
        "INSERT INTO gallery_trash"
        f" (number, {ITEM_COLUMNS}, original, reason, trashed_at, expires_at)"
        f" SELECT number, {ITEM_COLUMNS}, original, ?, ?, CAST(? AS bigint)"
        " FROM gallery_items JOIN gallery_images USING (number)"
        " WHERE number IN ({}) ORDER BY number",
        row_ids,
        *removal,
    )
    _copy_rows(db, FIELD_COLUMNS, "gallery_fields", "gallery_trash_fields", row_ids)
    _copy_rows(db, _VECTOR_COLUMNS, "gallery_vectors", "gallery_trash_vectors", row_ids)
    execute_in(db, "UPDATE gallery_files SET trashed = number WHERE number IN ({})", row_ids)
    return execute_in(db, "DELETE FROM gallery_items WHERE number IN ({})", row_ids)


def restore_items(db: Connection, row_ids: Sequence[int]) -> dict[int, Item]:
    """Return the restored items by row id. An id that is already in use gets a random suffix."""
    latest_first = sorted(read_trashed(db, row_ids).values(), key=lambda trashed: -trashed.entry)
    sql = "SELECT id FROM gallery_items WHERE id IN ({})"
    used_ids = {row[0] for row in select_in(db, sql, [trashed.item.id for trashed in latest_first])}
    items = {}
    for item, _, row_id, _ in latest_first:
        if item.id in used_ids:
            item = item._replace(id=f"{item.id[: MAX_NAME_CHARS - 13]}-{secrets.token_hex(6)}")
        used_ids.add(item.id)
        items[row_id] = item
    reinsert_items(db, items)
    _copy_rows(db, "number, original", "gallery_trash", "gallery_images", row_ids)
    _copy_rows(db, _VECTOR_COLUMNS, "gallery_trash_vectors", "gallery_vectors", row_ids)
    sql = "UPDATE gallery_files SET number = trashed WHERE number IS NULL AND trashed IN ({})"
    execute_in(db, sql, row_ids)
    execute_in(db, "DELETE FROM gallery_trash WHERE number IN ({})", row_ids)
    return items


def erase_trashed(db: Connection, row_ids: Sequence[int]) -> int:
    """Return the count erased.

    A file record with no item stops `index` from adding its file, which only a user may decide.
    So the records of items that `index` trashed are deleted too.
    """
    execute_in(
        db,
        "DELETE FROM gallery_files WHERE number IS NULL AND trashed IN (SELECT number"
        " FROM gallery_trash WHERE reason IN ('pruned', 'replaced') AND number IN ({}))",
        row_ids,
    )
    return execute_in(db, "DELETE FROM gallery_trash WHERE number IN ({})", row_ids)


def _copy_rows(
    db: Connection, columns: str, source_table: str, target_table: str, row_ids: Sequence[int]
) -> None:
    select = f"SELECT {columns} FROM {source_table} WHERE number IN ({{}})"
    execute_in(db, f"INSERT INTO {target_table} ({columns}) {select}", row_ids)
