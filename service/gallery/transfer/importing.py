"""Add an export's items to a store. Nothing is overwritten, so a second run resumes the first."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from typing import NamedTuple

from model.errors import ClipserveError
from model.utils.batches import batch_by_bytes, batched
from model.utils.printable import to_printable
from model.utils.progress import Progress
from service.gallery.domain.fields import ROOT_FIELD
from service.gallery.domain.items import ItemWithBlobs
from service.gallery.stores.queries import files
from service.gallery.stores.queries.transfer import (
    IndexedFile,
    StoredItem,
    StoreReader,
    list_trash_entries,
    read_image,
    read_row_ids,
    read_vector_dim,
)
from service.gallery.stores.queries.trash import TRASH_LOCK_KEY, insert_trashed
from service.gallery.stores.sql.rows import Connection, read_items
from service.gallery.stores.store import Store
from service.gallery.sync.changes import is_edited
from service.gallery.transfer import layout
from service.gallery.transfer.layout import FileLine, ItemLine, TrashLine
from service.gallery.transfer.reader import ExportReader

BATCH_ITEMS, BATCH_BYTES = 256, 32 << 20
_COMPARED_FIELDS = ("label", "collection", "name", "metadata")  # the sizes may be unknown


class IncomingItem(NamedTuple):
    location: str  # its line, for messages
    stored: StoredItem

    @property
    def id(self) -> str:
        return self.stored.entry.item.id


def import_gallery(
    store: Store, export: ExportReader, report: Callable[[str], None] | None = None
) -> Counter[str]:
    """Return the item counts under "added", "trashed", "present", "differ" and "unreadable".

    `report` receives a message for each line that is skipped. By default, that is printed.
    """
    # A gallery that has items keeps its model, since another would have to embed them all.
    if export.manifest.model and not (store.get_default_model() or store.get_counts().items):
        store.set_default_model(export.manifest.model)
    with Progress("Importing", export.line_count) as progress:
        return Importer(store, export, progress, report or progress.print_line).run()


class Importer:
    def __init__(
        self, store: Store, export: ExportReader, progress: Progress, report: Callable[[str], None]
    ) -> None:
        self._store, self._export, self._progress, self._report = store, export, progress, report
        self._counts = Counter[str]()
        self._fingerprints: set[str] = set()
        self._exported_trash: set[int] = set()  # the row ids, in `store`, of the export's trash

    def run(self) -> Counter[str]:
        # Tombstones go first, so that `index` after an interrupted import adds no deleted file.
        tombstones = self._export.read_lines(layout.DELETED, FileLine, self._report_skipped)
        for lines in batched(tombstones, BATCH_ITEMS):
            with self._store.begin_write([TRASH_LOCK_KEY]) as db:
                _add_records(db, [line.to_indexed_file() for _, line in lines])
        for batch in self._read_batches(layout.TRASH, TrashLine):
            with self._store.begin_write([TRASH_LOCK_KEY]) as db:
                self._exported_trash.update(self._add_to_trash(db, item.stored) for item in batch)
        for batch in self._read_batches(layout.ITEMS, ItemLine):
            with self._store.begin_write(
                [TRASH_LOCK_KEY, *(incoming.id for incoming in batch)]
            ) as db:
                self._add_items(db, batch)
        return self._counts

    def _read_batches(self, table: str, line_type: type[ItemLine]) -> Iterator[list[IncomingItem]]:
        def get_image_size(incoming: IncomingItem) -> int:
            return len(incoming.stored.entry.image)

        items = self._read_items(table, line_type)
        return batch_by_bytes(items, get_image_size, BATCH_BYTES, BATCH_ITEMS)

    def _read_items(self, table: str, line_type: type[ItemLine]) -> Iterator[IncomingItem]:
        for location, line in self._export.read_lines(table, line_type, self._report_skipped):
            self._progress.advance()
            try:
                entry = self._export.load_item(line)
            except (ClipserveError, OSError) as error:
                self._report_skipped(f"{location}: {error}")
                continue
            for fingerprint in entry.vectors.keys() - self._fingerprints:
                self._add_model(fingerprint, len(entry.vectors[fingerprint]))
            file = line.file.to_indexed_file() if line.file else None
            yield IncomingItem(location, StoredItem(entry, file, line.removal))

    def _add_model(self, fingerprint: str, dim: int) -> None:
        if (stored_dim := read_vector_dim(self._store, fingerprint)) not in (None, dim):
            raise ClipserveError(
                f"{layout.VECTORS}/{fingerprint}.npy has {dim} dimensions, and the gallery's "
                f"vectors of that model have {stored_dim}. Export again."
            )
        self._store.add_model(fingerprint, dim)
        self._fingerprints.add(fingerprint)

    def _add_items(self, db: Connection, batch: list[IncomingItem]) -> None:
        """An id that the table repeats is compared with its first line, once that is stored."""
        ids = [incoming.id for incoming in batch]
        used_ids, trashed_row_ids = set(read_row_ids(db, ids)), dict[str, list[int]]()
        for row_id, item_id, _ in list_trash_entries(db, ids):
            if row_id not in self._exported_trash:
                trashed_row_ids.setdefault(item_id, []).append(row_id)
        new, existing = list[StoredItem](), list[IncomingItem]()
        for incoming in batch:
            if incoming.id in used_ids:
                existing.append(incoming)
            elif _was_trashed(db, incoming.stored, trashed_row_ids.get(incoming.id, [])):
                message = f"{incoming.id!r} is in the gallery's trash. Restore it from there."
                self._report_skipped(f"{incoming.location}: {message}", "differ")
            else:
                new.append(incoming.stored)
                used_ids.add(incoming.id)
        self._store.put_in_transaction(db, [entry for entry, _, _ in new])
        row_ids = read_row_ids(db, ids)
        indexed_files = [
            file._replace(record=file.record._replace(item_id=row_ids[entry.item.id]))
            for entry, file, _ in new
            if file
        ]
        _add_records(db, indexed_files)
        self._counts["added"] += len(new)
        self._compare_items(db, existing, [row_ids[incoming.id] for incoming in existing])

    def _compare_items(self, db: Connection, batch: list[IncomingItem], row_ids: list[int]) -> None:
        """An identical item gains the vectors that it lacks. A different one is reported."""
        live_items = StoreReader(self._store, db).read_live_items(row_ids)
        for (location, (entry, _, _)), row_id, live in zip(batch, row_ids, live_items, strict=True):
            if names := " and ".join(_list_differences(live.entry, entry)):
                message = f"the gallery's {entry.item.id!r} has another {names}, and is unchanged."
                self._report_skipped(f"{location}: {message}", "differ")
            else:
                self._counts["present"] += 1
                self._store.insert_vectors(db, [(row_id, *pair) for pair in entry.vectors.items()])

    def _add_to_trash(self, db: Connection, stored: StoredItem) -> int:
        """Return its row id. An id is not unique there, so only an identical item is present."""
        entry, file, removal = stored
        assert removal
        for row_id, _, trashed_at in list_trash_entries(db, [entry.item.id]):
            if trashed_at == removal.trashed_at:
                (trashed,) = StoreReader(self._store, db).read_trashed_items([row_id])
                if not _list_differences(trashed.entry, entry):
                    self._counts["present"] += 1
                    return row_id
        row_id = insert_trashed(self._store, db, entry, removal)
        if file:
            _add_records(db, [file._replace(record=file.record._replace(trashed_id=row_id))])
        self._counts["trashed"] += 1
        return row_id

    def _report_skipped(self, message: str, counter_key: str = "unreadable") -> None:
        self._counts[counter_key] += 1
        self._report(to_printable(message))


def _was_trashed(db: Connection, stored: StoredItem, row_ids: list[int]) -> bool:
    """Return whether one of the trashed items with this item's id is a later state of it.

    An indexed item's id is random, so a file record on either side decides: a collection's export
    has none. An upload's id may have been reused for another image.
    """
    if not row_ids:
        return False
    if stored.file or files.read_records(db, "trashed", row_ids):
        return True
    return stored.entry.image in (read_image(db, row_id, "gallery_trash") for row_id in row_ids)


def _list_differences(existing: ItemWithBlobs, incoming: ItemWithBlobs) -> list[str]:
    item = existing.item
    if ROOT_FIELD not in incoming.item.metadata:  # the export of a collection omits it
        item = item._replace(metadata={k: v for k, v in item.metadata.items() if k != ROOT_FIELD})
    names = [
        name for name in _COMPARED_FIELDS if getattr(item, name) != getattr(incoming.item, name)
    ]
    return names if existing.image == incoming.image else [*names, "image"]


def _add_records(db: Connection, indexed_files: Sequence[IndexedFile]) -> None:
    """Save imported records, where the gallery may have a record of the same file.

    One with an item replaces a tombstone. But it never takes the file from an edited live item.
    """
    get_root_id = cache(partial(files.get_or_create_root_id, db))
    records = [record._replace(root_id=get_root_id(root)) for root, record in indexed_files]
    stored = files.read_records(db, "digest", [record.digest for record in records])
    stored.sort(key=lambda record: (bool(record.item_id), bool(record.stat_signature)))
    existing = {(record.root_id, record.path, record.digest): record for record in stored}
    items = read_items(db, [record.item_id for record in stored if record.item_id])
    new, replaced = [], []
    for record in records:
        old = existing.get((record.root_id, record.path, record.digest))
        if old and not (record.item_id or record.trashed_id):
            continue
        if old and not (old.item_id or old.trashed_id):
            replaced.append(old)
        elif old and old.item_id and old.stat_signature and is_edited(old, items[old.item_id]):
            record = record._replace(stat_signature="")
        new.append(record)
    files.delete_records(db, replaced)
    files.save_records(db, new)
