"""Client methods that add, list, edit and delete gallery items and trashed items."""

from collections.abc import Iterable, Iterator, Sequence, Sized
from itertools import islice
from typing import Any, TypedDict, Unpack
from urllib.parse import urlsplit
from uuid import uuid4

from clipserve.filters import Filters, TrashFilters, to_filter_options, to_strict_filter_options
from clipserve.inference import MAX_BATCH_FILES, InferenceClient
from clipserve.results import (
    Collection,
    Failure,
    Field,
    Item,
    Json,
    Metadata,
    StoreInfo,
    TrashedItem,
    parse,
)
from clipserve.transport import quote_path_segment
from clipserve.uploads import Image, Upload, read_image

PAGE_SIZE = 500


class Changes(TypedDict, total=False):
    label: str | None  # None removes it
    collection: str
    name: str | None
    metadata: Json | None  # merged into the item's; a value of None removes its key


class GalleryClient(InferenceClient):
    def add(
        self,
        image: Image,
        *,
        id: str | None = None,
        label: str | None = None,
        collection: str | None = None,
        name: str | None = None,
        metadata: Metadata | None = None,
        deduplicate: bool = False,
    ) -> Item:
        """Add an image, or replace the item that has this `id`.

        With `deduplicate`, update and return an item of the collection that has the same bytes.
        """
        options = {
            "id": _generate_id() if id is None else id,
            "label": label,
            "collection": collection,
            "name": name,
            "metadata": metadata,
            "deduplicate": deduplicate or None,
        }
        return parse(Item, self.http.json("POST", "/gallery", options, files=[read_image(image)]))

    def add_many(
        self,
        images: Iterable[Image],
        *,
        ids: Sequence[str] | None = None,
        labels: Sequence[str | None] | None = None,
        names: Sequence[str | None] | None = None,
        metadata: Sequence[Metadata] | None = None,
        collection: str | None = None,
        deduplicate: bool = False,
    ) -> list[Item | Failure]:
        """Add `images`, and return a result for each in order. Each list has a value per image."""
        lists = {"ids": ids, "labels": labels, "names": names, "metadata": metadata}
        for name, values in lists.items():
            if values is not None:
                images = images if isinstance(images, Sized) else list(images)
                if isinstance(values, str | dict) or len(values) != len(images):
                    raise ValueError(f"`{name}` must be a list with one value for each image.")

        def send(indices: list[int], files: list[Upload]) -> Any:
            options = {
                "id": [_generate_id() if ids is None else ids[index] for index in indices],
                "label": None if labels is None else [labels[index] or "" for index in indices],
                "name": None if names is None else [names[index] or "" for index in indices],
                "metadata": None if metadata is None else [metadata[index] for index in indices],
                "collection": collection,
                "deduplicate": deduplicate or None,
            }
            return self.http.json("POST", "/gallery/batch", options, files=files)["results"]

        # Every form field counts towards `max_texts`.
        max_files = min(MAX_BATCH_FILES, self.limits["max_texts"] // len(lists))
        return self._send_in_batches(images, send, Item, max_files)

    def get(self, id: str, *, embedding: bool = False) -> Item:
        """Return an item, including its vector if `embedding` is true."""
        path = f"/gallery/{quote_path_segment(id)}"
        return parse(Item, self.http.json("GET", path, {"embedding": embedding or None}))

    def image(self, id: str, size: int | None = None) -> bytes:
        """Return an item's image, with its longer side at most `size` pixels."""
        return self.http.send(
            "GET", f"/gallery/{quote_path_segment(id)}/image", {"size": size}
        ).data

    def items(
        self,
        *,
        sort: str | None = None,
        limit: int | None = None,
        embedding: bool = False,
        **filters: Unpack[Filters],
    ) -> Iterator[Item]:
        """Yield items newest first, or by the metadata field `sort` ("-field" for descending)."""
        options = to_filter_options(filters) | {"sort": sort, "embedding": embedding or None}
        for row in self._iter_rows("/gallery", "items", options, limit):
            yield parse(Item, row)

    def count(self, **filters: Unpack[Filters]) -> int:
        options = to_filter_options(filters) | {"limit": 1}
        return int(self.http.json("GET", "/gallery", options)["total"])

    def fields(self, *, values: int | None = None, **filters: Unpack[Filters]) -> list[Field]:
        """Return the metadata fields, with their types and most frequent `values`."""
        response = self.http.json("GET", "/fields", to_filter_options(filters) | {"values": values})
        return parse(list[Field], response["fields"])

    def collections(self) -> list[Collection]:
        return parse(list[Collection], self.http.json("GET", "/collections")["collections"])

    def store(self) -> StoreInfo:
        """Return where the gallery is stored, and which model it requires."""
        return parse(StoreInfo, self.http.json("GET", "/store"))

    def update(self, id: str, **changes: Unpack[Changes]) -> Item:
        """Update the fields in `changes`, and keep the others."""
        return parse(
            Item, self.http.json("PATCH", f"/gallery/{quote_path_segment(id)}", body=changes)
        )

    def update_where(self, changes: Changes, **filters: Unpack[Filters]) -> int:
        """Update every item that matches `filters`, and return the count."""
        options = to_strict_filter_options(filters)
        return int(self._send_non_idempotent("PATCH", "/gallery", options, changes)["updated"])

    def delete(self, id: str, *, trash: bool = False) -> None:
        """Erase an item, or with `trash`, move it to the trash."""
        self.http.send("DELETE", f"/gallery/{quote_path_segment(id)}", _to_trash_option(trash))

    def delete_where(self, *, trash: bool = False, **filters: Unpack[Filters]) -> int:
        """Delete every item that matches `filters`, and return the count."""
        options = to_strict_filter_options(filters) | _to_trash_option(trash)
        return int(self._send_non_idempotent("DELETE", "/gallery", options)["deleted"])

    def rename_collection(self, name: str, new_name: str) -> int:
        """Rename a collection, including its trashed items, and return its item count."""
        path = f"/collections/{quote_path_segment(name)}"
        return int(self._send_non_idempotent("PATCH", path, {}, {"name": new_name})["updated"])

    def delete_collection(self, name: str, *, trash: bool = False) -> int:
        """Delete a collection's items, and return the count."""
        path = f"/collections/{quote_path_segment(name)}"
        return int(self._send_non_idempotent("DELETE", path, _to_trash_option(trash))["deleted"])

    def trash(
        self, *, limit: int | None = None, **filters: Unpack[TrashFilters]
    ) -> Iterator[TrashedItem]:
        """Yield the trashed items, most recently trashed first."""
        for row in self._iter_rows("/trash", "items", to_filter_options(filters), limit):
            yield parse(TrashedItem, row)

    def trashed_image(self, entry: int, size: int | None = None) -> bytes:
        return self.http.send("GET", f"/trash/{entry:d}/image", {"size": size}).data

    def restore(self, *, all: bool = False, **filters: Unpack[TrashFilters]) -> int:
        """Restore the trashed items that match `filters`, or `all`, and return the count."""
        options = to_strict_filter_options(filters) | {"all": all or None}
        return int(self._send_non_idempotent("POST", "/trash/restore", options)["restored"])

    def empty_trash(self, *, all: bool = False, **filters: Unpack[TrashFilters]) -> int:
        """Erase the trashed items that match `filters`, or `all`, and return the count."""
        options = to_strict_filter_options(filters) | {"all": all or None}
        return int(self._send_non_idempotent("DELETE", "/trash", options)["deleted"])

    def _send_non_idempotent(
        self, method: str, path: str, options: Json, body: object = None
    ) -> Any:
        """Do not retry after a lost response: that would also change items added since."""
        return self.http.json(method, path, options, body=body, retry="if rejected")

    def _iter_rows(self, path: str, key: str, options: Json, limit: int | None) -> Iterator[Any]:
        """Yield the first `limit` rows of a paginated listing, or all rows if it is None."""

        def fetch_pages() -> Iterator[Any]:
            page_size = min(limit or PAGE_SIZE, PAGE_SIZE, self.limits["max_k"])
            page = self.http.json("GET", path, options | {"limit": page_size})
            yield from page[key]
            while page["next"]:
                # Use only the query: the path lacks a proxy's sub-path unless that is forwarded.
                page = self.http.json("GET", f"{path}?{urlsplit(page['next']).query}")
                yield from page[key]

        return islice(fetch_pages(), limit)


def _generate_id() -> str:
    """Generate the id on the client, so that a retried request adds no second item."""
    return uuid4().hex


def _to_trash_option(trash: bool) -> Json:
    if trash is None:
        raise ValueError("`trash` is None, so nothing was deleted. Give True or False.")
    return {"trash": True} if trash else {}
