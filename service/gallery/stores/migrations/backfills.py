"""The data migrations that SQL cannot express."""

from collections.abc import Iterator
from typing import Any

import orjson

from service.gallery.domain.fields import normalize_keys, normalize_nfc
from service.gallery.domain.image_info import add_image_size
from service.gallery.domain.items import Item
from service.gallery.stores.sql.rows import (
    ITEM_COLUMNS,
    STATEMENT_ROWS,
    Connection,
    execute_values,
    insert_fields,
    select_in,
    serialize_terms,
    to_item,
    update_items,
)


def rebuild_index_terms(db: Connection) -> None:
    sql = "UPDATE gallery_items SET words = column2 FROM ({}) AS new WHERE number = column1"
    for rows in _iter_pages(db, ITEM_COLUMNS, "gallery_items", "number"):
        execute_values(db, sql, [(row[-1], serialize_terms(to_item(row))) for row in rows])


def backfill_format_3(db: Connection) -> None:
    """Fill in each item's sizes, field rows and index terms, and convert its names to NFC."""
    tables = "gallery_items JOIN gallery_images USING (number)"
    for rows in _iter_pages(db, f"{ITEM_COLUMNS}, length(original)", tables, "number"):
        sql = "SELECT number, size FROM gallery_files WHERE number IN ({})"
        file_sizes = dict(select_in(db, sql, [row[-1] for row in rows]))
        items = {}
        for *columns, stored_size, row_id in rows:
            item = _normalize_item(to_item(columns))
            if file_sizes.get(row_id, stored_size) == stored_size:
                sql = "SELECT original FROM gallery_images WHERE number = ?"
                items[row_id] = add_image_size(item, db.execute(sql, [row_id]).fetchone()[0])
            else:  # the source file's dimensions are unknown for a downscaled copy
                items[row_id] = item._replace(bytes=file_sizes[row_id])
        insert_fields(db, {row[-1]: to_item(row).metadata for row in rows})
        update_items(db, items)
    _normalize_records(db)


def _normalize_item(item: Item) -> Item:
    return item._replace(
        label=item.label and normalize_nfc(item.label),
        collection=normalize_nfc(item.collection),
        name=item.name and normalize_nfc(item.name),
        metadata=normalize_keys(item.metadata),
    )


def _normalize_records(db: Connection) -> None:
    """Convert the file records to NFC too, since an item that differs counts as edited."""
    for rows in _iter_pages(db, "label, fields", "gallery_files", "file"):
        for label, fields, file_id in rows:
            normalized = (
                label and normalize_nfc(label),
                orjson.dumps(normalize_keys(orjson.loads(fields))).decode(),
            )
            if normalized != (label, fields):
                sql = "UPDATE gallery_files SET label = ?, fields = ? WHERE file = ?"
                db.execute(sql, [*normalized, file_id])
    for name, directory_id in db.execute(
        "SELECT collection, folder FROM gallery_folders"
    ).fetchall():
        sql = "UPDATE gallery_folders SET collection = ? WHERE folder = ?"
        db.execute(sql, [normalize_nfc(name), directory_id])


def _iter_pages(db: Connection, columns: str, table: str, key: str) -> Iterator[list[Any]]:
    """Yield pages of rows ordered by `key`, which is appended as the last column."""
    sql = f"SELECT {columns}, {key} FROM {table} WHERE {key} > ? ORDER BY {key} LIMIT ?"
    after = 0
    while rows := db.execute(sql, [after, STATEMENT_ROWS]).fetchall():
        yield rows
        after = rows[-1][-1]
