"""Adds items unless their collection already has an item with the same file content."""

from collections.abc import Callable, Sequence
from hashlib import sha256
from typing import NamedTuple

from service.gallery.domain.items import Item, ItemWithBlobs
from service.gallery.stores.sql.rows import ITEM_COLUMNS, Connection, to_item, update_items
from service.gallery.stores.store import Store

# An indexed file may be stored downscaled, so its record's digest is compared as well.
_SELECT_DUPLICATES = (
    f"SELECT {ITEM_COLUMNS}, number FROM gallery_items AS item JOIN gallery_images AS image"
    " USING (number) WHERE bytes = ? AND collection = ? AND (image.original = ? OR EXISTS"
    " (SELECT 1 FROM gallery_files WHERE number = item.number AND digest = ?)) ORDER BY number"
)


class UpsertResult(NamedTuple):
    item: Item  # the added item, or the oldest duplicate after its update
    existing: list[Item]  # the duplicates before their update, oldest first


def upsert_by_content(
    store: Store, uploads: Sequence[tuple[ItemWithBlobs, Callable[[Item], Item]]]
) -> list[UpsertResult]:
    """In one commit, add each entry, or else apply its edit to every item with the same file."""
    entries = [entry for entry, _ in uploads]
    digests = [sha256(entry.image).hexdigest() for entry in entries]
    lock_keys = [f"/{digest}" for digest in digests]  # no id contains a /
    with store.get_connection() as db:
        for entry, digest in zip(entries, digests, strict=True):
            items = [entry.item, *_find_duplicates(db, entry, digest).values()]
            lock_keys += [item.id for item in items]
    results = []
    with store.begin_write(lock_keys) as db:
        for (entry, edit), digest in zip(uploads, digests, strict=True):
            if existing := _find_duplicates(db, entry, digest):
                updated = {row_id: edit(item) for row_id, item in existing.items()}
                update_items(db, updated)
                results.append(UpsertResult(updated[min(updated)], list(existing.values())))
            else:
                store.put_in_transaction(db, [entry])
                results.append(UpsertResult(entry.item, []))
    return results


def _find_duplicates(db: Connection, entry: ItemWithBlobs, digest: str) -> dict[int, Item]:
    values = [len(entry.image), entry.item.collection, entry.image, digest]
    return {row[-1]: to_item(row) for row in db.execute(_SELECT_DUPLICATES, values).fetchall()}
