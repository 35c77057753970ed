"""The queries for finding and merging duplicates."""

from collections.abc import Mapping, Sequence

from service.gallery.domain.filters import Filter
from service.gallery.stores.sql.rows import Connection, execute_values, select_in
from service.gallery.stores.store import Store


def list_embedded_row_ids(store: Store, item_filter: Filter, limit: int) -> list[int]:
    """Return the matching items that have a vector from the served model."""
    where, values = store.compile_filter(item_filter)
    sql = "SELECT number FROM gallery_items AS item JOIN gallery_vectors USING (number)"
    sql += f" WHERE model = ? AND {where} LIMIT ?"
    return [row_id for (row_id,) in store.fetch_rows(sql, store.fingerprint, *values, limit)]


def read_smallest_images(store: Store, row_ids: Sequence[int]) -> dict[int, bytes]:
    """Return each item's thumbnail if it has one, and otherwise its stored image."""
    sql = "SELECT number, coalesce(cached.thumbnail, original) FROM gallery_images"
    sql += " LEFT JOIN gallery_thumbnails AS cached USING (number) WHERE number IN ({})"
    with store.get_connection() as db:
        return dict(select_in(db, sql, row_ids))


def read_image_sizes(db: Connection, row_ids: Sequence[int]) -> list[int]:
    """Return the size in bytes of each item's stored image."""
    sql = "SELECT length(original) FROM gallery_images WHERE number IN ({})"
    return [size for (size,) in select_in(db, sql, row_ids)]


def read_thumbnails_32(store: Store, row_ids: Sequence[int]) -> dict[int, bytes]:
    sql = "SELECT number, sketch FROM gallery_sketches WHERE number IN ({})"
    with store.get_connection() as db:
        return dict(select_in(db, sql, row_ids))


def insert_thumbnails_32(store: Store, thumbnails: Mapping[int, bytes]) -> None:
    """The thumbnail of an item that has been deleted is dropped."""
    sql = "INSERT INTO gallery_sketches SELECT number, column2 FROM ({}) AS new JOIN gallery_items"
    sql += f" ON number = column1 WHERE true {store.row_lock_clause} ON CONFLICT DO NOTHING"
    with store.begin_write() as db:
        execute_values(db, sql, list(thumbnails.items()))
