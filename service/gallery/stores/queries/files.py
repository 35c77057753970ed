"""The records of indexed files, which link each indexed item to its file.

gallery_folders  a `SyncRoot`
gallery_files    a `FileRecord` for each file under it. A record follows its item into the trash,
                 and remains as a tombstone when the item is erased, so the file is not added again.

A path is not unique: a file that another has replaced keeps its record. Paths are stored as
`encode_path` returns them.
"""

import re
from collections.abc import Mapping, Sequence
from hashlib import sha256
from typing import Any, NamedTuple

import orjson

from model.utils.batches import batched
from service.gallery.domain.sync_protocol import RecordRow, RootRow, SyncRoot
from service.gallery.stores.queries.trash import TRASH_LOCK_KEY
from service.gallery.stores.sql.rows import Connection, execute_values, select_in
from service.gallery.stores.store import Store

PAGE_ROWS = 2000
# The column of each field of FileRecord.
RECORD_COLUMNS = (
    "path, size, stamp, digest, mount, label, fields, original, captured, pixel_digest,"
    " embedded_fields, folder, number, trashed, file"
)
LEGACY_SIGNATURE = "0.1.0"  # of a record that was derived from an item of 0.1.0, not from its file
_LEGACY_ID = re.compile("[0-9a-f]{16}-")


class FileRecord(NamedTuple):
    path: str = ""
    size: int = 0
    stat_signature: str = ""  # size:mtime:ctime:inode; empty once the file is pruned or replaced
    digest: str = ""  # the SHA-256 of the file
    mount_point: str = ""
    # What indexing last gave the item. Where the item differs, a user has edited it.
    label: str | None = None
    fields: Mapping[str, Any] = {}
    is_original: bool = False  # whether the user asked to store the complete file
    capture_time: str | None = None  # from EXIF, or ""; None if the header must be read again
    pixel_digest: str = ""  # see sync/header.py; empty if an older release read the file
    # From the file's EXIF, IPTC and XMP metadata. None if an older release read the file.
    embedded_fields: Mapping[str, Any] | None = None
    root_id: int = 0
    item_id: int | None = None  # its item's row id, while that is in the gallery
    trashed_id: int | None = None  # the same, while it is in the trash
    file_id: int | None = None  # None until the record is saved

    def get_embedded_fields(self) -> Mapping[str, Any]:
        """Return the fields that were read from the file. Older releases read only `taken`."""
        if self.embedded_fields is not None:
            return self.embedded_fields
        taken = str(self.fields.get("taken", ""))
        return {"taken": taken} if self.capture_time == taken[:19] != "" else {}


def to_record(row: Sequence[Any]) -> FileRecord:
    """Convert a row of RECORD_COLUMNS."""
    values = dict(zip(FileRecord._fields, row, strict=True))
    return FileRecord(**values)._replace(
        fields=orjson.loads(values["fields"]),
        is_original=bool(values["is_original"]),
        embedded_fields=orjson.loads(values["embedded_fields"] or "null"),
    )


def _to_row(record: FileRecord) -> tuple[object, ...]:
    embedded = record.embedded_fields
    values = record._asdict() | {
        "fields": orjson.dumps(record.fields).decode(),
        "is_original": int(record.is_original),
        "embedded_fields": None if embedded is None else orjson.dumps(embedded).decode(),
    }
    return tuple(values.values())


def get_or_create_root_id(db: Connection, root: SyncRoot) -> int:
    """The caller must hold TRASH_LOCK_KEY."""
    sql = "SELECT folder FROM gallery_folders WHERE collection = ? AND machine = ? AND root = ?"
    if not (row := db.execute(sql, root).fetchone()):
        db.execute("INSERT INTO gallery_folders (collection, machine, root) VALUES (?,?,?)", root)
        row = db.execute(sql, root).fetchone()
    return int(row[0])


def list_roots(store: Store, collection: str) -> list[RootRow]:
    """Return the collection's roots that have records."""
    rows = store.fetch_rows(
        "SELECT folder, machine, root FROM gallery_folders AS parent WHERE collection = ?"
        " AND EXISTS (SELECT 1 FROM gallery_files WHERE folder = parent.folder) ORDER BY folder",
        collection,
    )
    return list(map(RootRow._make, rows))


def reassign_moved_records(store: Store, root: SyncRoot) -> None:
    """Give `root` the records of the directory's items that a user moved into its collection."""
    with store.begin_write([TRASH_LOCK_KEY]) as db:
        db.execute(
            "UPDATE gallery_files SET folder = ? WHERE folder IN (SELECT folder"
            " FROM gallery_folders WHERE collection <> ? AND machine = ? AND root = ?) AND ? ="
            " (SELECT collection FROM gallery_items WHERE number = gallery_files.number)",
            [get_or_create_root_id(db, root), *root, root.collection],
        )


def list_records(store: Store, root_id: int, after_file_id: int) -> list[RecordRow]:
    """Return a page, with `fields` as raw JSON. An item in another collection is `deleted`."""
    sql = (
        "SELECT file, path, record.size, stamp, digest, mount, record.original,"
        " captured IS NULL OR embedded_fields IS NULL,"
        " CASE WHEN item.collection = folder.collection THEN 'live'"
        " WHEN trashed IS NULL THEN 'deleted'"
        " WHEN (SELECT reason FROM gallery_trash WHERE number = trashed) IN ('pruned', 'replaced')"
        " THEN 'pruned' ELSE 'trashed' END, fields, pixel_digest"
        " FROM gallery_files AS record JOIN gallery_folders AS folder USING (folder)"
        " LEFT JOIN gallery_items AS item USING (number)"
        " WHERE record.folder = ? AND file > ? ORDER BY file LIMIT ?"
    )
    rows = store.fetch_rows(sql, root_id, after_file_id, PAGE_ROWS)
    values: Any = ((*row[:-2], orjson.Fragment(row[-2]), row[-1]) for row in rows)
    return [RecordRow(*row) for row in values]


def read_records(db: Connection, column: str, keys: Sequence[object]) -> list[FileRecord]:
    """Return the records whose `column` holds one of `keys`."""
    sql = f"SELECT {RECORD_COLUMNS} FROM gallery_files WHERE {column} IN ({{}})"
    return list(map(to_record, select_in(db, sql, keys)))


def read_trashed_ids(db: Connection, file_ids: Sequence[int]) -> list[int]:
    """Return the row ids of the files' items that are in the trash."""
    sql = "SELECT trashed FROM gallery_files WHERE file IN ({})"
    return [row_id for (row_id,) in select_in(db, sql, file_ids) if row_id]


def read_item_ids(store: Store, file_ids: Sequence[int]) -> list[str]:
    """Return the ids of the files' items, live or trashed, for locking."""
    sql = (
        "SELECT coalesce(item.id, trash.id, '') FROM gallery_files LEFT JOIN gallery_items AS item"
        " USING (number) LEFT JOIN gallery_trash AS trash ON trash.number = trashed"
        " WHERE file IN ({})"
    )
    with store.get_connection() as db:
        return [row[0] for row in select_in(db, sql, file_ids)]


def read_stored_image(db: Connection, record: FileRecord) -> bytes | None:
    """Return the image of the record's item, live or trashed."""
    table = "gallery_images" if record.item_id else "gallery_trash"
    sql = f"SELECT original FROM {table} WHERE number = ?"
    row = db.execute(sql, [record.item_id or record.trashed_id or 0]).fetchone()
    return bytes(row[0]) if row else None


def read_file_paths(
    store: Store, item_ids: Sequence[str], trash_entries: Sequence[int]
) -> tuple[list[Any], list[Any]]:
    """Return rows of (id, root, path) for the items, and of (entry, root, path) for the trash."""
    files = "FROM gallery_files AS record JOIN gallery_folders USING (folder)"
    items_sql = (
        f"SELECT id, root, path {files} JOIN gallery_items USING (number) WHERE id IN ({{}})"
    )
    trash_sql = (
        f"SELECT entry, root, path {files} JOIN gallery_trash AS trash"
        " ON trash.number = record.trashed WHERE entry IN ({})"
    )
    with store.get_connection() as db:
        return select_in(db, items_sql, item_ids), select_in(db, trash_sql, trash_entries)


def save_records(db: Connection, records: Sequence[FileRecord]) -> None:
    """Insert the records that have no `file_id`, and update the others."""
    new_rows = [_to_row(record)[:-1] for record in records if record.file_id is None]
    columns = RECORD_COLUMNS.removesuffix(", file")
    execute_values(db, f"INSERT INTO gallery_files ({columns}) {{}}", new_rows)
    execute_values(
        db,
        "UPDATE gallery_files SET path = column1, size = column2, stamp = column3,"
        " digest = column4, mount = column5, label = column6, fields = column7, original = column8,"
        " captured = column9, pixel_digest = column10, embedded_fields = column11,"
        " folder = column12,"  # PostgreSQL types a column of NULLs as text:
        " number = CAST(column13 AS bigint), trashed = CAST(column14 AS bigint)"
        " FROM ({}) AS new WHERE file = column15",
        [_to_row(record) for record in records if record.file_id is not None],
    )


def delete_records(db: Connection, records: Sequence[FileRecord]) -> None:
    file_ids = [[record.file_id] for record in records]
    execute_values(db, "DELETE FROM gallery_files WHERE file IN ({})", file_ids)


def create_legacy_records(store: Store, collection: str) -> None:
    """Give records to the items that 0.1.0 indexed, in a root with no machine and no path.

    Such an item's id begins with a hash of its file's path, which the record has as its path.
    """
    has_no_record = "NOT EXISTS (SELECT 1 FROM gallery_files WHERE number = item.number)"
    rows = store.fetch_rows(
        "SELECT id FROM gallery_items AS item"
        f" WHERE collection = ? AND substr(id, 17, 1) = '-' AND {has_no_record}",
        collection,
    )
    sql = (
        "SELECT number, substr(id, 1, 16), original FROM gallery_items AS item"
        f" JOIN gallery_images USING (number) WHERE {has_no_record} AND id IN ({{}})"
    )
    for ids in batched(row[0] for row in rows if _LEGACY_ID.match(row[0])):
        with store.begin_write([TRASH_LOCK_KEY, *ids]) as db:
            root_id, records = get_or_create_root_id(db, SyncRoot(collection, "", "")), []
            for row_id, path_hash, image in select_in(db, sql, ids):
                digest = sha256(image).hexdigest()
                record = FileRecord(path_hash, len(image), LEGACY_SIGNATURE, digest)
                records.append(record._replace(is_original=True, root_id=root_id, item_id=row_id))
            save_records(db, records)


def list_unreduced_heics(store: Store, after_row_id: int, min_bytes: int) -> list[int]:
    """Return the row ids of items that store a complete HEIC without --keep-originals."""
    sql = (
        "SELECT number FROM gallery_files AS record JOIN gallery_images AS image USING (number)"
        " WHERE number > ? AND (lower(path) LIKE ? OR lower(path) LIKE ?) AND record.original = 0"
        " AND size > ? AND length(image.original) = size"
    )
    return [row[0] for row in store.fetch_rows(sql, after_row_id, "%.hei_", "%.hif", min_bytes)]


def replace_image(store: Store, row_id: int, image: bytes) -> None:
    with store.begin_write() as db:
        db.execute("UPDATE gallery_images SET original = ? WHERE number = ?", [image, row_id])
