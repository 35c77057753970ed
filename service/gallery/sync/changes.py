"""Apply a `FileChange` to a file record and its item, preserving the user's edits.

A record holds the label and fields that indexing last gave its item. So any value in which the
item differs from its record is an edit. Indexing takes fields from two sources:

- the metadata table, which is the CSV file of `index --metadata`. `change.fields` is one row.
- the file's own EXIF, IPTC and XMP metadata. A record stores that as `embedded_fields`.
"""

import secrets
from contextlib import suppress
from typing import Any
from unicodedata import normalize
from urllib.parse import unquote

from model.errors import InputError
from model.utils.printable import to_printable
from service.gallery.domain.fields import ROOT_FIELD, check_name, merge_metadata
from service.gallery.domain.items import Item
from service.gallery.domain.sync_protocol import FileChange, Header, SyncRoot, decode_path
from service.gallery.stores.queries.files import LEGACY_SIGNATURE, FileRecord

LOCATION_FIELDS = (ROOT_FIELD, "path")


def create_item(record: FileRecord, root: SyncRoot, path: str) -> Item:
    # 24 hex digits, to distinguish it from an id created by release 0.1.0, which has 16.
    name = to_printable(get_file_name(path)).replace("/", "?")[:255]
    return Item(f"{secrets.token_hex(12)}-{name}", None, root.collection, None, record.fields)


def apply_file_change(
    record: FileRecord, item: Item, root: SyncRoot, change: FileChange, header: Header | None
) -> tuple[FileRecord, Item]:
    """Return the updated record and item. Raises InputError if the metadata cannot be stored."""
    try:
        if header is None:
            return _apply_change(record, item, root, change)
        with suppress(ValueError):  # the other fields may leave no space for the file's metadata
            return _apply_change(*_apply_header(record, item, header), root, change)
        header = header.model_copy(update={"fields": {}})
        return _apply_change(*_apply_header(record, item, header), root, change)
    except ValueError as error:
        raise InputError("bad_metadata", f"Its metadata cannot be stored: {error}.") from None


def relocate_record(record: FileRecord, change: FileChange) -> FileRecord:
    return record._replace(path=change.path, stat_signature=change.stamp, mount_point=change.mount)


def is_edited(record: FileRecord, item: Item) -> bool:
    fields = {key: value for key, value in item.metadata.items() if key not in LOCATION_FIELDS}
    return (item.label, fields) != (record.label, record.fields) or is_renamed(record, item)


def is_renamed(record: FileRecord, item: Item) -> bool:
    """Return whether a user renamed `item`. After a restore, its path may predate `record`'s."""
    path = str(item.metadata.get("path") or unquote(record.path))
    return item.name not in (None, normalize("NFC", path.rpartition("/")[2]))


def get_file_name(path: str) -> str:
    """Return the file name in the encoded `path`. Bytes that are not UTF-8 become U+FFFD."""
    return unquote(path.rpartition("/")[2])


def _apply_header(record: FileRecord, item: Item, header: Header) -> tuple[FileRecord, Item]:
    """Update the size, and each EXIF, IPTC or XMP field that no table or user has overridden."""
    previous = record.get_embedded_fields()
    taken = str(record.fields.get("taken", ""))
    if record.embedded_fields is None and taken and (header.taken or "").startswith(taken[:19]):
        previous = {"taken": taken}  # an older release read the same date
    # The date is retained if an editor strips the file's metadata.
    current = merge_metadata({}, header.fields | {"taken": header.taken or previous.get("taken")})
    record_patch, item_patch = {}, {}
    for key in {**previous, **current}:
        if record.fields.get(key) == previous.get(key):
            item_patch[key], record_patch[key] = _update_unless_edited(
                item.metadata.get(key), record.fields.get(key), current.get(key)
            )
    record = record._replace(
        fields=merge_metadata(record.fields, record_patch),
        capture_time=header.captured,
        pixel_digest=header.pixel_digest or record.pixel_digest,
        embedded_fields=current,
    )
    metadata = merge_metadata(item.metadata, item_patch)
    return record, item._replace(
        metadata=metadata, width=header.width, height=header.height, bytes=record.size
    )


def _apply_change(
    record: FileRecord, item: Item, root: SyncRoot, change: FileChange
) -> tuple[FileRecord, Item]:
    """Update the location, the label, the name, and each field that the metadata table changed."""
    file_metadata = record.get_embedded_fields()  # used where the row has an empty cell
    row = {
        key: file_metadata.get(key) if value is None else value
        for key, value in change.fields.items()
    }
    patch = {key: value for key, value in row.items() if value != record.fields.get(key)}
    location = {
        ROOT_FIELD: unquote(root.path),
        # `stamp` is the file's stat signature, which is empty once the file no longer exists.
        "path": unquote(change.path) if change.stamp else None,
    }
    directory_label = _get_top_directory(change.path)
    # Release 0.1.0 did not record the label that it assigned, which was the directory's name.
    if record.stat_signature == LEGACY_SIGNATURE and item.label:
        record = record._replace(label=check_name(directory_label))
    fields = merge_metadata(record.fields, patch)
    label = check_name(str(fields.get("label") or directory_label)) or None
    item_label, record_label = _update_unless_edited(item.label, record.label, label)
    item = item._replace(
        label=item_label,
        name=item.name if is_renamed(record, item) else check_name(get_file_name(change.path)),
        metadata=merge_metadata(item.metadata, patch | location),
    )
    return relocate_record(record, change)._replace(label=record_label, fields=fields), item


def _update_unless_edited(item_value: Any, record_value: Any, new_value: Any) -> tuple[Any, Any]:
    """Return the item's and the record's new values.

    If a user has edited the item, it keeps its value. The record then never takes that same value,
    because only the difference between the two marks the edit.
    """
    if item_value == record_value:
        return new_value, new_value
    return item_value, record_value if item_value == new_value else new_value


def _get_top_directory(path: str) -> str:
    directory, separator, _ = path.partition("/")
    return to_printable(decode_path(directory)) if separator else ""
