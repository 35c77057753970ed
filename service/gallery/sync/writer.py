"""Change the records and items of one root. Each call is one idempotent transaction."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple, get_args

from model.errors import InputError
from model.utils.numerics import Vectors
from service.gallery.domain.items import Item, ItemWithBlobs
from service.gallery.domain.sync_protocol import FileChange, Outcome, PruneReason, SyncRoot
from service.gallery.stores.queries import files
from service.gallery.stores.queries.files import LEGACY_SIGNATURE, FileRecord
from service.gallery.stores.queries.transfer import read_row_ids
from service.gallery.stores.queries.trash import (
    TRASH_LOCK_KEY,
    read_trashed,
    restore_items,
    trash_items,
)
from service.gallery.stores.sql.rows import Connection, read_items, update_items
from service.gallery.stores.store import Store
from service.gallery.sync.changes import (
    LOCATION_FIELDS,
    apply_file_change,
    create_item,
    is_edited,
    relocate_record,
)
from service.gallery.sync.content import FileContent, PreviousVersion


class EmbeddedFile(NamedTuple):
    change: FileChange
    content: FileContent
    vector: Vectors


class RootWriter(NamedTuple):
    store: Store
    root: SyncRoot
    restore_deleted: bool = False  # whether to restore the items that a user deleted

    def read_previous_version(self, change: FileChange) -> PreviousVersion | None:
        with self.store.get_connection() as db:
            (record,) = _read_records(db, [change])
            if record is None:
                return None
            is_live = bool(self._read_live_items(db, [record]))
            return PreviousVersion(record, files.read_stored_image(db, record), is_live)

    def update_files(self, changes: Sequence[FileChange]) -> list[Outcome | InputError]:
        """Apply new paths, stat signatures and fields of files whose content is as recorded."""
        with self._begin_write(changes) as (db, root_id):
            restored_ids = self._restore_items(db, changes)
            records = _read_records(db, changes)
            items = self._read_live_items(db, records)
            outcomes: list[Outcome | InputError] = []
            updated_records, updated_items = [], {}
            for change, old in zip(changes, records, strict=True):
                if old is None:
                    outcomes.append(_create_stale_error(change))
                elif old.item_id is None or old.item_id not in items:
                    updated_records += _move_tombstone(old, change, root_id)
                    outcomes.append("deleted")
                else:
                    old_item = items[old.item_id]
                    try:
                        record, item = apply_file_change(
                            old, old_item, self.root, change, change.header
                        )
                    except InputError as error:
                        outcomes.append(error)
                        continue
                    updated_records.append(record._replace(root_id=root_id))
                    if item != old_item:
                        updated_items[old.item_id] = item
                    outcome = _classify_update(old, old_item, item)
                    outcomes.append("restored" if old.item_id in restored_ids else outcome)
            update_items(db, updated_items)
            files.save_records(db, updated_records)
        return outcomes

    def store_files(self, uploads: Sequence[EmbeddedFile]) -> list[Outcome | InputError]:
        """Store new and changed files. An edited image keeps its item's id and edits."""
        with self._begin_write([file.change for file in uploads]) as (db, root_id):
            self._restore_items(db, [file.change for file in uploads if file.content.is_same_image])
            records = _read_current_records(db, root_id, uploads)
            items = self._read_live_items(db, records)
            outcomes: list[Outcome | InputError] = []
            added: list[tuple[FileRecord, ItemWithBlobs]] = []
            tombstones, to_trash, to_delete = (list[FileRecord]() for _ in range(3))
            for file, old in zip(uploads, records, strict=True):
                content, item = file.content, items.get(old.item_id) if old else None
                if old and self._is_up_to_date(content, old, item):
                    outcomes.append("unchanged" if item else "deleted")
                    continue
                if old and content.is_same_image and not (item or self.restore_deleted):
                    tombstones += _move_tombstone(_set_content(old, content), file.change, root_id)
                    outcomes.append("deleted")
                    continue
                retained_item = item if content.is_same_image else None
                try:
                    added.append(self._create_version(file, old, retained_item))
                except InputError as error:
                    outcomes.append(error)
                    continue
                outcomes.append("changed" if retained_item else "added")
                if old:
                    (to_delete if retained_item and not old.is_original else to_trash).append(old)
            self._trash_files(db, to_trash, "replaced")
            files.delete_records(db, to_delete)
            files.save_records(db, tombstones)
            self._insert_versions(db, root_id, added)
        return outcomes

    def prune_files(self, changes: Sequence[FileChange], reason: PruneReason) -> int:
        """Return the count trashed. A record that changed since it was listed is skipped."""
        with self._begin_write(changes) as (db, root_id):
            records = [
                record
                for change, record in zip(changes, _read_records(db, changes), strict=True)
                if record and record.root_id == root_id
                if (record.path, record.stat_signature) == (change.path, change.stamp)
            ]
            return self._trash_files(db, records, reason)

    @contextmanager
    def _begin_write(self, changes: Sequence[FileChange]) -> Iterator[tuple[Connection, int]]:
        """Yield a transaction that locks the items of `changes`, and the root's id."""
        item_ids = files.read_item_ids(self.store, _get_file_ids(changes))
        with self.store.begin_write([TRASH_LOCK_KEY, *item_ids]) as db:
            yield db, files.get_or_create_root_id(db, self.root)

    def _read_live_items(
        self, db: Connection, records: Iterable[FileRecord | None]
    ) -> dict[int | None, Item]:
        """Return the items of `records` by row id, except those moved to another collection."""
        items = read_items(db, [record.item_id for record in records if record and record.item_id])
        collection = self.root.collection
        return {row_id: item for row_id, item in items.items() if item.collection == collection}

    def _restore_items(self, db: Connection, changes: Sequence[FileChange]) -> dict[int, Item]:
        """Restore the files' items that `index` trashed, or all with `restore_deleted`."""
        trashed = read_trashed(db, files.read_trashed_ids(db, _get_file_ids(changes)))
        row_ids = [
            row_id
            for row_id, entry in trashed.items()
            if self.restore_deleted or entry.removal.reason in get_args(PruneReason)
        ]
        return restore_items(db, row_ids)

    def _is_up_to_date(self, content: FileContent, record: FileRecord, item: Item | None) -> bool:
        lacks_original = content.is_original and not record.is_original
        needs_storing = lacks_original if item else self.restore_deleted
        return record.digest == content.digest and not needs_storing

    def _create_version(
        self, file: EmbeddedFile, old: FileRecord | None, retained_item: Item | None
    ) -> tuple[FileRecord, ItemWithBlobs]:
        change, content, vector = file
        if change.file_id is not None and old is None:
            raise _create_stale_error(change)
        if old and retained_item:
            record = old
        elif old and old.digest == content.digest:  # a deleted file keeps its metadata table's row
            record = FileRecord(fields=old.fields, embedded_fields=old.embedded_fields)
        else:
            record = FileRecord()
        record = _set_content(record, content)._replace(is_original=content.is_original)
        item = retained_item or create_item(record, self.root, change.path)
        record, item = apply_file_change(record, item, self.root, change, content.header)
        return record, ItemWithBlobs(item, content.image, {self.store.fingerprint: vector})

    def _insert_versions(
        self, db: Connection, root_id: int, added: list[tuple[FileRecord, ItemWithBlobs]]
    ) -> None:
        self.store.put_in_transaction(db, [entry for _, entry in added])
        row_ids = read_row_ids(db, [entry.item.id for _, entry in added])
        records = [
            record._replace(root_id=root_id, item_id=row_ids[entry.item.id], file_id=None)
            for record, entry in added
        ]
        files.save_records(db, records)

    def _trash_files(
        self, db: Connection, records: Sequence[FileRecord], reason: PruneReason
    ) -> int:
        """Clear the stat signatures of `records`, trash their items, and return the item count."""
        orphans = [record for record in records if not (record.item_id or record.trashed_id)]
        files.delete_records(db, orphans)
        files.save_records(db, [record._replace(stat_signature="") for record in records])
        items = self._read_live_items(db, records)
        self.store.check_disk_space([record.size for record in records if record.item_id in items])
        expiring, non_expiring = list[int](), list[int]()
        for record in records:
            if record.item_id and (item := items.get(record.item_id)):
                is_irreplaceable = record.is_original or is_edited(record, item)
                (non_expiring if is_irreplaceable else expiring).append(record.item_id)
        expiring_count = trash_items(db, expiring, reason)
        return expiring_count + trash_items(db, non_expiring, reason, expires=False)


def _get_file_ids(changes: Sequence[FileChange]) -> list[int]:
    return [change.file_id for change in changes if change.file_id is not None]


def _read_records(db: Connection, changes: Sequence[FileChange]) -> list[FileRecord | None]:
    """Return each change's record. A record that several changes name is given to the first."""
    records = files.read_records(db, "file", _get_file_ids(changes))
    records_by_id = {record.file_id: record for record in records}
    return [records_by_id.pop(change.file_id, None) for change in changes]


def _read_current_records(
    db: Connection, root_id: int, uploads: Sequence[EmbeddedFile]
) -> list[FileRecord | None]:
    """As `_read_records`, unless a repeated request or a concurrent run has stored the file."""
    stored = {
        (record.root_id, record.path, record.digest): record
        for record in files.read_records(db, "digest", [file.content.digest for file in uploads])
        if record.stat_signature
    }
    named_records = _read_records(db, [file.change for file in uploads])
    return [
        stored.get((root_id, file.change.path, file.content.digest), record)
        for file, record in zip(uploads, named_records, strict=True)
    ]


def _set_content(record: FileRecord, content: FileContent) -> FileRecord:
    pixel_digest = content.header.pixel_digest
    return record._replace(size=content.size, digest=content.digest, pixel_digest=pixel_digest)


def _move_tombstone(record: FileRecord, change: FileChange, root_id: int) -> list[FileRecord]:
    """Return the records to save for the file of an item that a user removed."""
    # With no capture time, the next run updates the item's path and header if it is restored.
    moved = relocate_record(record, change)._replace(root_id=root_id, capture_time=None)
    if change.header and change.header.pixel_digest:
        moved = moved._replace(pixel_digest=change.header.pixel_digest)
    if change.may_be_copy and (record.root_id, record.path) != (root_id, change.path):
        # The file stays deleted at its previous path too.
        return [moved, record._replace(item_id=None, trashed_id=None, file_id=None)]
    return [moved]


def _classify_update(record: FileRecord, old_item: Item, new_item: Item) -> Outcome:
    if record.stat_signature == LEGACY_SIGNATURE:
        return "adopted"
    if any(old_item.metadata.get(key) != new_item.metadata.get(key) for key in LOCATION_FIELDS):
        return "moved"
    return "unchanged" if old_item == new_item else "updated"


def _create_stale_error(change: FileChange) -> InputError:
    return InputError(
        "stale_record",
        f"File record {change.file_id} was modified by a concurrent `clipserve index`. "
        "Rerun the command.",
    )
