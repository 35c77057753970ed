"""Read items with their images, vectors and file records, from a store of any released format."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from model.utils.batches import batched
from model.utils.numerics import Vectors
from service.gallery.domain.fields import normalize_nfc
from service.gallery.domain.items import ItemWithBlobs, TrashInfo
from service.gallery.domain.sync_protocol import SyncRoot
from service.gallery.stores.queries.files import RECORD_COLUMNS, FileRecord, to_record
from service.gallery.stores.queries.trash import read_trashed
from service.gallery.stores.sql.rows import ITEM_COLUMNS, Connection, select_in, to_item
from service.gallery.stores.store import Store

PAGE_ROWS = 500

# The current columns, as older formats provide them. Records date from 2, and the trash from 3.
_OLD_ITEM_COLUMNS = {
    1: "id, label, collection, NULL, '{{}}', NULL, NULL, NULL",
    2: "id, label, collection, name, metadata, NULL, NULL, NULL",
}
_FORMAT_3_RECORD_COLUMNS = RECORD_COLUMNS.replace("pixel_digest, embedded_fields", "'', NULL")
_OLD_RECORD_COLUMNS = {
    2: re.sub("captured|trashed", "NULL", _FORMAT_3_RECORD_COLUMNS),
    3: _FORMAT_3_RECORD_COLUMNS,
}


class IndexedFile(NamedTuple):
    root: SyncRoot
    record: FileRecord


class StoredItem(NamedTuple):
    entry: ItemWithBlobs
    file: IndexedFile | None
    removal: TrashInfo | None = None  # if it is in the trash


class StoreReader:
    """Reads the named collections, or all if none is named, in the caller's transaction."""

    def __init__(self, store: Store, db: Connection, collections: Collection[str] = ()) -> None:
        self._store, self._db, self._format = store, db, store.schema_version
        self._collections = set(map(normalize_nfc, collections))

    def list_all_collections(self) -> set[str]:
        rows = self._db.execute("SELECT DISTINCT collection FROM gallery_items")
        return {normalize_nfc(name) for (name,) in rows}

    def list_live_row_ids(self) -> list[int]:
        return self._select_keys("SELECT number, collection FROM gallery_items ORDER BY number")

    def list_trashed_row_ids(self) -> list[int]:
        if self._format < 3:
            return []
        return self._select_keys("SELECT number, collection FROM gallery_trash ORDER BY entry")

    def read_tombstones(self) -> Iterator[IndexedFile]:
        """Yield the records of files whose items were erased."""
        if self._format < 2:
            return
        sql = "SELECT file, collection FROM gallery_files JOIN gallery_folders USING (folder)"
        sql += " WHERE number IS NULL" + (" AND trashed IS NULL" if self._format >= 3 else "")
        for page in batched(self._select_keys(f"{sql} ORDER BY file"), PAGE_ROWS):
            yield from self._read_files("file", page)

    def read_live_items(self, row_ids: Sequence[int]) -> Iterator[StoredItem]:
        """Yield the items in the order of `row_ids`, with one image in memory at a time."""
        columns = _OLD_ITEM_COLUMNS.get(self._format, ITEM_COLUMNS)
        sql = f"SELECT {columns}, number FROM gallery_items WHERE number IN ({{}})"
        for page in batched(row_ids, PAGE_ROWS):
            items = {row[-1]: to_item(row) for row in select_in(self._db, sql, page)}
            vectors = self._read_vectors("gallery_vectors", page)
            files = {file.record.item_id: file for file in self._read_files("number", page)}
            for row_id in page:
                entry = ItemWithBlobs(items[row_id], read_image(self._db, row_id), vectors[row_id])
                yield StoredItem(entry, files.get(row_id))

    def read_trashed_items(self, row_ids: Sequence[int]) -> Iterator[StoredItem]:
        """Yield the trashed items in the order of `row_ids`, with one image in memory at a time."""
        for page in batched(row_ids, PAGE_ROWS):
            trashed = read_trashed(self._db, page)
            vectors = self._read_vectors("gallery_trash_vectors", page)
            files = {file.record.trashed_id: file for file in self._read_files("trashed", page)}
            for row_id in page:
                item, removal, _, _ = trashed[row_id]
                entry = ItemWithBlobs(
                    item, read_image(self._db, row_id, "gallery_trash"), vectors[row_id]
                )
                yield StoredItem(entry, files.get(row_id), removal)

    def _select_keys(self, sql: str) -> list[int]:
        """`sql` selects a key and a collection, which an older format holds in any Unicode form."""
        names = self._collections
        return [
            key for key, name in self._db.execute(sql) if not names or normalize_nfc(name) in names
        ]

    def _read_vectors(self, table: str, row_ids: Sequence[int]) -> dict[int, dict[str, Vectors]]:
        sql = f"SELECT number, model, vector FROM {table} WHERE number IN ({{}}) ORDER BY model"
        vectors = defaultdict[int, dict[str, Vectors]](dict)
        for row_id, fingerprint, vector in select_in(self._db, sql, row_ids):
            vectors[row_id][fingerprint] = self._store.decode(vector)
        return vectors

    def _read_files(self, column: str, keys: Sequence[int]) -> list[IndexedFile]:
        if self._format < 2:
            return []
        columns = _OLD_RECORD_COLUMNS.get(self._format, RECORD_COLUMNS)
        sql = (
            f"SELECT collection, machine, root, {columns} FROM gallery_files"
            f" JOIN gallery_folders USING (folder) WHERE {column} IN ({{}}) ORDER BY file"
        )
        rows = select_in(self._db, sql, keys)
        return [IndexedFile(SyncRoot(*row[:3]), to_record(row[3:])) for row in rows]


def read_image(db: Connection, row_id: int, table: str = "gallery_images") -> bytes:
    """The item must exist."""
    cursor = db.execute(f"SELECT original FROM {table} WHERE number = ?", [row_id])
    return bytes(cursor.fetchone()[0])


def read_row_ids(db: Connection, item_ids: Sequence[str]) -> dict[str, int]:
    """Return the row ids by item id, for those of `item_ids` that are in the gallery."""
    return dict(select_in(db, "SELECT id, number FROM gallery_items WHERE id IN ({})", item_ids))


def list_trash_entries(db: Connection, item_ids: Sequence[str]) -> list[tuple[int, str, int]]:
    """Return the row id, id and `trashed_at` of each trashed item that has one of `item_ids`."""
    sql = "SELECT number, id, trashed_at FROM gallery_trash WHERE id IN ({})"
    return select_in(db, sql, item_ids)


def read_vector_dim(store: Store, fingerprint: str) -> int | None:
    """Return the length of a model's vectors, if the store has any."""
    rows = store.fetch_rows(
        "SELECT vector FROM gallery_vectors WHERE model = ? LIMIT 1", fingerprint
    )
    return len(store.decode(rows[0][0])) if rows else None
