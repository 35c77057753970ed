"""Queries on collections, which exist only as a column of the items."""

from service.gallery.stores.queries import trash
from service.gallery.stores.store import Store

LabelCountsByCollection = dict[str, dict[str | None, int]]

_RENAME_PREFIX = "rename:"  # of a row in gallery_settings, from the old name to the new one


def count_labels(store: Store) -> LabelCountsByCollection:
    label_counts: LabelCountsByCollection = {}
    sql = "SELECT collection, label, count(*) FROM gallery_items GROUP BY collection, label"
    for collection, label, count in store.fetch_rows(sql):
        label_counts.setdefault(collection, {})[label] = count
    return label_counts


def is_rename_unfinished(store: Store, old_name: str, new_name: str) -> bool:
    sql = "SELECT 1 FROM gallery_settings WHERE name = ? AND value = ?"
    return bool(store.fetch_rows(sql, _RENAME_PREFIX + old_name, new_name))


def begin_rename(store: Store, old_name: str, new_name: str) -> None:
    """Record the rename, and move the collection's trashed items and indexed directories."""
    with store.begin_write([trash.TRASH_LOCK_KEY]) as db:
        sql = "INSERT INTO gallery_settings VALUES (?, ?)"
        sql += " ON CONFLICT (name) DO UPDATE SET value = ?"
        db.execute(sql, [_RENAME_PREFIX + old_name, new_name, new_name])
        sql = "UPDATE gallery_trash SET collection = ? WHERE collection = ?"
        db.execute(sql, [new_name, old_name])
        # A directory that was also indexed into `new_name` keeps its separate file records.
        db.execute(
            "UPDATE gallery_folders SET collection = ? WHERE collection = ? AND (machine, root)"
            " NOT IN (SELECT machine, root FROM gallery_folders WHERE collection = ?)",
            [new_name, old_name, new_name],
        )


def finish_rename(store: Store, old_name: str) -> None:
    with store.begin_write() as db:
        db.execute("DELETE FROM gallery_settings WHERE name = ?", [_RENAME_PREFIX + old_name])
