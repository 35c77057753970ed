"""Queries on the cached thumbnails."""

from service.gallery.stores.store import Store


def read_thumbnail(store: Store, item_id: str) -> tuple[int, bytes | None] | None:
    """Return the item's row id and its thumbnail, if cached, or None if there is no item."""
    sql = "SELECT number, thumbnail FROM gallery_items LEFT JOIN gallery_thumbnails USING (number)"
    rows = store.fetch_rows(f"{sql} WHERE id = ?", item_id)
    return rows[0] if rows else None


def add_thumbnail(store: Store, row_id: int, thumbnail: bytes) -> None:
    with store.begin_write() as db:
        db.execute(
            "INSERT INTO gallery_thumbnails SELECT number, ? FROM gallery_items"
            f" WHERE number = ? {store.row_lock_clause} ON CONFLICT DO NOTHING",
            [thumbnail, row_id],
        )


def find_missing_thumbnails(
    store: Store, after_row_id: int, last_row_id: int, min_bytes: int
) -> list[int]:
    """Return the row ids in a range with no thumbnail and at least `min_bytes`, newest first."""
    sql = (
        "SELECT number FROM gallery_images LEFT JOIN gallery_thumbnails AS made USING (number)"
        " WHERE number > ? AND number <= ? AND length(original) >= ? AND made.thumbnail IS NULL"
        " ORDER BY number DESC"
    )
    return [row_id for (row_id,) in store.fetch_rows(sql, after_row_id, last_row_id, min_bytes)]
