"""Write a snapshot of the gallery, while the service may continue to change it."""

import re
from collections.abc import Collection, Iterable
from contextlib import closing
from hashlib import sha256
from pathlib import Path, PurePosixPath
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from model.errors import ClipserveError, InputError
from model.images.decode import open_image
from model.utils.numerics import Vectors
from model.utils.progress import Progress
from service.gallery.domain.fields import ROOT_FIELD, normalize_nfc
from service.gallery.domain.items import Item
from service.gallery.stores.queries.transfer import StoredItem, StoreReader
from service.gallery.stores.store import Store
from service.gallery.transfer import layout
from service.gallery.transfer.layout import ExportLine, FileLine, ItemLine, Manifest, TrashLine

IMAGES_PER_DIRECTORY = 1000
SUFFIXES = {"JPEG": "jpg", "MPO": "jpg", "HEIF": "heic", "JPEG2000": "jp2"}
# By gallery format: the export format that the release which wrote that gallery can import.
OLD_EXPORT_FORMATS = {1: 1, 2: 1, 3: 2}


class ExportCounts(NamedTuple):
    items: int
    trashed: int
    without_vector: int  # of the live items, from any model


def export_gallery(
    store: Store, directory: Path, collections: Collection[str] = (), full: bool = False
) -> ExportCounts:
    """Write the named collections, or all, to `directory`. It is complete once it has items.jsonl.

    Named collections are meant for other people. So unless `full` is set, their export has no
    trash, file records, root or parent directories of the model.
    """
    full = full or not collections
    temporary_table = directory / f"{layout.ITEMS}.unfinished"
    version, model = (
        OLD_EXPORT_FORMATS.get(store.schema_version, layout.FORMAT),
        store.get_default_model(),
    )
    with store.begin_snapshot() as db:
        reader = StoreReader(store, db, collections)
        _check_collections(collections, reader.list_all_collections())
        _create_empty_directory(directory)
        live_ids = reader.list_live_row_ids()
        trashed_ids = reader.list_trashed_row_ids() if full else []
        with (
            Progress("Exporting", len(live_ids) + len(trashed_ids)) as progress,
            closing(VectorFiles(directory / layout.VECTORS)) as vector_files,
        ):
            writer = ExportWriter(directory, version, vector_files, progress)
            items = reader.read_live_items(live_ids)
            items = items if full else map(_remove_private_data, items)
            writer.write_table(temporary_table, map(writer.write_item, items))
            if full:
                trashed = map(writer.write_item, reader.read_trashed_items(trashed_ids))
                writer.write_table(directory / layout.TRASH, trashed)
                tombstones = map(FileLine.from_indexed_file, reader.read_tombstones())
                writer.write_table(directory / layout.DELETED, tombstones)
    if model and not full and Path(model).is_absolute():
        model = f"./{Path(model).name}"  # without ./ it would be read as a Hub id
    manifest = Manifest(format=version, items=len(live_ids), trashed=len(trashed_ids), model=model)
    (directory / layout.MANIFEST).write_text(manifest.model_dump_json() + "\n", "utf-8")
    temporary_table.rename(directory / layout.ITEMS)
    return ExportCounts(len(live_ids), len(trashed_ids), writer.without_vector_count)


def _check_collections(requested: Collection[str], existing: set[str]) -> None:
    for name in requested:
        if normalize_nfc(name) not in existing:
            names = ", ".join(map(repr, sorted(existing)[:20])) or "none"
            raise ClipserveError(f"The gallery has no collection {name!r}. It has: {names}.")


def _create_empty_directory(directory: Path) -> None:
    directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    if any(directory.iterdir()):
        raise ClipserveError(f"{directory} is not empty. Export to a new or empty directory.")


def _remove_private_data(stored: StoredItem) -> StoredItem:
    item = stored.entry.item
    metadata = {key: value for key, value in item.metadata.items() if key != ROOT_FIELD}
    return StoredItem(stored.entry._replace(item=item._replace(metadata=metadata)), None)


class VectorFiles:
    """An .npy file for each model, written a row at a time."""

    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._files: dict[str, BinaryIO] = {}
        self._shapes: dict[str, tuple[int, int]] = {}

    def append(self, fingerprint: str, vector: Vectors) -> int:
        """Return the vector's row index."""
        row_index, dim = self._shapes.get(fingerprint, (0, len(vector)))
        self._shapes[fingerprint] = row_index + 1, dim
        if row_index == 0:
            self._directory.mkdir(exist_ok=True)
            self._files[fingerprint] = (self._directory / f"{fingerprint}.npy").open("wb")
            self._write_header(fingerprint)
        self._files[fingerprint].write(vector.astype("<f4").tobytes())
        return row_index

    def close(self) -> None:
        for fingerprint, file in self._files.items():
            with file:
                file.seek(0)
                self._write_header(fingerprint)  # NumPy pads it, so its length does not change

    def _write_header(self, fingerprint: str) -> None:
        header = {"descr": "<f4", "fortran_order": False, "shape": self._shapes[fingerprint]}
        np.lib.format.write_array_header_1_0(self._files[fingerprint], header)


class ExportWriter:
    def __init__(
        self, directory: Path, version: int, vector_files: VectorFiles, progress: Progress
    ) -> None:
        self._directory, self._vector_files, self._progress = directory, vector_files, progress
        self._excluded_keys = layout.EXCLUDED_KEYS.get(version)
        self._image_count = self.without_vector_count = 0

    def write_table(self, file: Path, lines: Iterable[ExportLine]) -> None:
        with file.open("w", encoding="utf-8", newline="\n") as table:
            for line in lines:
                print(line.model_dump_json(exclude=self._excluded_keys), file=table)

    def write_item(self, stored: StoredItem) -> ItemLine:
        """Write its image and vectors, and return the line that refers to them."""
        (item, image, vectors), file, removal = stored
        values: dict[str, Any] = item._asdict() | {
            "image": _write_image(self._directory, self._image_count, item, image),
            "sha256": sha256(image).hexdigest(),
            "vectors": {key: self._vector_files.append(key, vectors[key]) for key in vectors},
            "file": file and FileLine.from_indexed_file(file),
        }
        self._image_count += 1
        self._progress.advance()
        if removal:
            return TrashLine.model_construct(**values, **removal._asdict())
        self.without_vector_count += not vectors
        return ItemLine.model_construct(**values)


def _write_image(directory: Path, index: int, item: Item, image: bytes) -> str:
    """Return the relative path. `index` makes it unique, and the item's name is sanitized."""
    stem = re.sub(r"[^\w-]", "_", PurePosixPath(item.name or item.id).stem)[:50]
    file_name = f"{index:06}-{stem}.{_detect_suffix(image)}"
    path = f"{layout.IMAGES}/{index // IMAGES_PER_DIRECTORY:03}/{file_name}"
    (directory / path).parent.mkdir(parents=True, exist_ok=True)
    (directory / path).write_bytes(image)
    return path


def _detect_suffix(image: bytes) -> str:
    try:
        image_format = open_image(image).format or "bin"
    except InputError:  # stored under higher limits than the default ones
        return "bin"
    return SUFFIXES.get(image_format, image_format.lower())
