"""The files of an export.

items.jsonl              an `ItemLine` for each item, oldest first. It is written last.
trash.jsonl              a `TrashLine` for each item in the trash
deleted.jsonl            a `FileLine` for each indexed file whose item was erased
images/                  each item's image, byte for byte as it was stored
vectors/FINGERPRINT.npy  one model's vectors, as rows of float32
export.json              a `Manifest`

Format 2 added the trash, the sizes, the capture time and the model's name. Format 3 added a file's
pixel digest and own metadata, and the relative path of a model.
"""

from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from service.gallery.domain.fields import check_id, check_name, merge_metadata
from service.gallery.domain.items import Item, TrashInfo, TrashReason
from service.gallery.domain.sync_protocol import SafeInteger, SyncRoot, Text
from service.gallery.stores.queries.files import FileRecord
from service.gallery.stores.queries.transfer import IndexedFile

FORMAT = 3
ITEMS, TRASH, DELETED, MANIFEST = "items.jsonl", "trash.jsonl", "deleted.jsonl", "export.json"
IMAGES, VECTORS = "images", "vectors"

_NEW_IN_FORMAT_3 = {"pixel_digest", "embedded_fields"}
# The keys that each older format lacks, as pydantic's `exclude` takes them for any kind of line.
EXCLUDED_KEYS: dict[int, dict[str, Any]] = {
    1: dict.fromkeys(["width", "height", "bytes", "captured", *_NEW_IN_FORMAT_3], True)
    | {"file": {"captured", *_NEW_IN_FORMAT_3}},
    2: dict.fromkeys(_NEW_IN_FORMAT_3, True) | {"file": _NEW_IN_FORMAT_3},
}

Name = Annotated[str, AfterValidator(check_name)]
# Tools that write JSON Lines give null for a missing value, which a merge drops.
Fields = Annotated[dict[str, Any], AfterValidator(lambda fields: merge_metadata({}, fields))]
Fingerprint = Annotated[str, Field(pattern="^[0-9a-f]{16}$")]
Side = Annotated[int, Field(gt=0, lt=2**31)]
UnixSeconds = Annotated[int, Field(ge=0, lt=2**37)]  # up to a year of four digits


class ExportLine(BaseModel):
    model_config = ConfigDict(extra="forbid")


class Manifest(BaseModel):
    format: int = FORMAT
    items: int = 0
    trashed: int = 0
    # The gallery's model. A path that begins with ./ is relative to the export.
    model: Text | None = None


class FileLine(ExportLine):
    """A `SyncRoot`, followed by the fields of a `FileRecord` in their order, without the ids."""

    collection: Name
    machine: Name
    root: Text
    path: Text
    size: SafeInteger
    stamp: Text
    digest: Text
    mount: Text
    label: Name | None
    fields: Fields
    original: bool
    captured: Text | None = None
    pixel_digest: Text = ""
    embedded_fields: Fields | None = None

    @classmethod
    def from_indexed_file(cls, file: IndexedFile) -> "FileLine":
        values: Any = dict(zip(cls.model_fields, (*file.root, *file.record), strict=False))
        return cls.model_construct(**values)

    def to_indexed_file(self) -> IndexedFile:
        collection, machine, root, *record_values = self.model_dump().values()
        return IndexedFile(SyncRoot(collection, machine, root), FileRecord(*record_values))


class ItemLine(ExportLine):
    id: Annotated[str, AfterValidator(check_id)]
    label: Name | None = None
    collection: Name = Field("default", min_length=1)
    name: Name | None = None
    metadata: Fields = {}
    width: Side | None = None
    height: Side | None = None
    bytes: SafeInteger | None = None
    image: Text  # a path under the export's directory
    sha256: str | None = None  # of the image
    vectors: dict[Fingerprint, SafeInteger] = {}  # the item's row in each model's file
    file: FileLine | None = None

    @property
    def item(self) -> Item:
        item = Item(**self.model_dump(include=set(Item._fields)))
        return item._replace(label=self.label or None)

    @property
    def removal(self) -> TrashInfo | None:
        return None


class TrashLine(ItemLine):
    reason: TrashReason
    trashed_at: UnixSeconds
    expires_at: UnixSeconds | None = None

    @property
    def removal(self) -> TrashInfo:
        return TrashInfo(self.reason, self.trashed_at, self.expires_at)
