"""The data types that the gallery's routes, stores and indexes share."""

from collections.abc import Awaitable, Callable, Mapping
from typing import Literal, NamedTuple

from model.utils.numerics import Vectors
from service.gallery.domain.fields import Metadata, Scalar
from service.gallery.domain.filters import Filter

SAMPLES_COLLECTION = "samples"

# Why an item is in the trash. A user causes the first two reasons, and `index` the others.
TrashReason = Literal["deleted", "duplicate", "pruned", "replaced"]


class Item(NamedTuple):
    id: str
    label: str | None
    collection: str
    name: str | None = None  # of the uploaded file
    metadata: Metadata = {}  # noqa: RUF012 (a Mapping, so never mutated)
    # Of the source file, after EXIF rotation. The stored image may be a downscaled copy.
    width: int | None = None
    height: int | None = None
    bytes: int | None = None


class ItemWithBlobs(NamedTuple):
    """An item with its stored image and vectors."""

    item: Item
    image: bytes
    vectors: Mapping[str, Vectors]  # by model fingerprint


class TrashInfo(NamedTuple):
    reason: TrashReason
    trashed_at: int  # in Unix seconds
    expires_at: int | None  # None if expiry would lose a user edit or an original file


class TrashEntry(NamedTuple):
    item: Item
    removal: TrashInfo
    row_id: int  # the row id that the item had in the gallery
    entry: int  # increases with each trashed item


class VectorQuery(NamedTuple):
    vector: Vectors
    k: int
    filter: Filter = Filter()
    exact: bool = False
    # A text's vector is far from all image vectors, which lowers HNSW recall.
    has_text: bool = False


class Hit(NamedTuple):
    item: Item
    similarity: float


class ItemCounts(NamedTuple):
    items: int
    embedded: int  # by the served model

    @property
    def pending(self) -> int:
        return self.items - self.embedded


class SearchResult(NamedTuple):
    hits: list[Hit]  # best first
    counts: ItemCounts


Search = Callable[[VectorQuery], Awaitable[SearchResult]]


class SortOrder(NamedTuple):
    key: str
    descending: bool


class PageCursor(NamedTuple):
    """Identifies the last item of a page."""

    row_id: int
    value: Scalar | None = None  # its value of the sort field


class ItemPage(NamedTuple):
    items: list[Item]
    total: int
    cursor: PageCursor | None  # None on the last page
