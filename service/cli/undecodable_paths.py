"""Recovers file names that are not UTF-8, which item metadata stores with U+FFFD."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from clipserve import Client, Item

REPLACEMENT_CHARACTER = "\ufffd"


def recover_paths(client: "Client", items: Iterable["Item"]) -> None:
    """Replace each lossy `root` and `path` in the metadata of `items` with the exact one."""
    if not (lossy_items := list(filter(_has_lossy_path, items))):
        return
    from clipserve import TrashedItem
    from model.utils.batches import batched
    from service.gallery.domain.sync_protocol import MAX_CHANGES, decode_path

    key = "entry" if isinstance(lossy_items[0], TrashedItem) else "id"
    for batch in batched(lossy_items, MAX_CHANGES):
        body = {key: [getattr(item, key) for item in batch]}
        encoded_paths = client.http.json("POST", "/folders/paths", body=body)[key]
        for item in batch:
            if encoded_path := encoded_paths.get(str(getattr(item, key))):
                _set_path(item, decode_path(encoded_path))


def _has_lossy_path(item: "Item") -> bool:
    metadata = item.metadata
    return (
        "path" in metadata and REPLACEMENT_CHARACTER in f"{metadata.get('root')}{metadata['path']}"
    )


def _set_path(item: "Item", full_path: str) -> None:
    """Split `full_path` where the metadata does. For the read key, it has no root."""
    if "root" not in item.metadata:
        item.metadata["path"] = full_path
        return
    root, *parts = full_path.rsplit("/", str(item.metadata["path"]).count("/") + 1)
    item.metadata.update(root=root or "/", path="/".join(parts))
