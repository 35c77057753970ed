"""The requests and responses of the /folders routes, for both `clipserve index` and the server.

On the wire, a file's path is relative to its root, and every path is passed through `encode_path`.
"""

import re
from collections.abc import Sequence
from typing import Annotated, Any, Literal, NamedTuple
from urllib.parse import quote, unquote

from pydantic import AfterValidator, BaseModel, Field, Json

from service.gallery.domain.fields import MAX_NAME_CHARS, check_name

MAX_CHANGES = 1000  # in one request

SafeInteger = Annotated[int, Field(ge=0, le=2**53)]
Text = Annotated[str, Field(max_length=12_288, pattern=r"^[^\x00]*$")]
_Name = Annotated[str, Field(max_length=MAX_NAME_CHARS), AfterValidator(check_name)]
_Pixels = Annotated[int, Field(ge=0, lt=2**31)]

# Where a record's item is: in the gallery, trashed by `index`, trashed by a user, or neither.
ItemState = Literal["live", "pruned", "trashed", "deleted"]
PruneReason = Literal["pruned", "replaced"]
Outcome = Literal[
    "added", "changed", "adopted", "moved", "restored", "updated", "unchanged", "deleted"
]

_NEEDS_ENCODING = re.compile("[%\udc80-\udcff]")


def encode_path(path: str) -> str:
    """Percent-encode each % and each byte that is not UTF-8, which JSON cannot carry."""
    return _NEEDS_ENCODING.sub(lambda match: quote(match[0], errors="surrogateescape"), path)


def decode_path(path: str) -> str:
    return unquote(path, errors="surrogateescape") if "%" in path else path


class SyncRoot(NamedTuple):
    """A directory on one machine, as indexed into one collection."""

    collection: str
    machine: str  # empty, as is `path`, for the items that 0.1.0 indexed
    path: str


class RootRow(NamedTuple):
    """A row of /folders/list."""

    root_id: int
    machine: str
    path: str


class RecordRow(NamedTuple):
    """A row of /folders/records: a file as it was when last indexed."""

    file_id: int
    path: str
    size: int
    stat_signature: str  # size:mtime:ctime:inode; empty once the file is pruned or replaced
    digest: str  # the SHA-256 of the file
    mount_point: str
    is_original: bool  # whether the complete file is stored
    needs_header: bool  # whether the server lacks the file's current `Header`
    state: ItemState
    fields: dict[str, Any]  # the metadata that indexing gave its item
    pixel_digest: str  # see header.py; empty if unknown
    root: SyncRoot = SyncRoot("", "", "")  # not sent, as the request names it

    def to_wire(self) -> tuple[Any, ...]:
        return self[:-1]

    @classmethod
    def from_wire(cls, values: Sequence[Any], root: SyncRoot, path_prefix: str) -> "RecordRow":
        """Decode the paths, and make the file's path absolute by `path_prefix`."""
        file_id, path, size, signature, digest, mount_point, *rest = values
        path, mount_point = path_prefix + decode_path(path), decode_path(mount_point)
        return cls._make((file_id, path, size, signature, digest, mount_point, *rest, root))


class Header(BaseModel):
    """The dimensions and the EXIF, IPTC and XMP metadata of an image file."""

    width: _Pixels
    height: _Pixels
    taken: Text | None  # for the item, in ISO 8601: from the metadata or else the file name
    captured: Text = Field(description="The EXIF capture time as written, or empty.")
    fields: dict[str, Any] = Field({}, description="Its title, description and keywords.")
    pixel_digest: Text = Field("", description="A hash of its pixel data, or empty if not read.")


class FileChange(BaseModel):
    path: Text = Field(examples=["cats/1.jpg"])
    stamp: Text = Field(description="The file's stat signature; empty if deleted.", examples=["1"])
    mount: Text = Field("", description="The mount point of the file's disk.")
    file_id: SafeInteger | None = Field(None, description="The id of its record, if any.")
    fields: dict[str, Any] = Field(
        {}, description="Its row in the metadata table. null is an empty cell."
    )
    header: Header | None = Field(None, description="For a record that lacks it.")
    may_be_copy: bool = Field(False, description="Whether its previous path may still exist.")


class RootRequest(BaseModel):
    collection: _Name = Field("default", min_length=1)
    machine: _Name = Field(examples=["laptop"])
    root: Text = Field(min_length=1, examples=["/home/me/photos"])

    @property
    def sync_root(self) -> SyncRoot:
        return SyncRoot(self.collection, self.machine, self.root)


class ListRecordsRequest(BaseModel):
    folder_id: SafeInteger = Field(description="As /folders/list gave it.")
    after: SafeInteger = Field(0, description="The last id of the previous page.")


class ChangesRequest(RootRequest):
    change: list[FileChange | Json[FileChange]] = Field(
        max_length=MAX_CHANGES, description="One for each file. In a form, as JSON text."
    )


class UpdateFilesRequest(ChangesRequest):
    restore: bool = Field(False, description="Also restore the items that a user deleted.")


class UploadFilesRequest(UpdateFilesRequest):
    keep_originals: bool = Field(False, description="Store the complete files.")


class PruneFilesRequest(ChangesRequest):
    reason: PruneReason = "pruned"


class FilePathsRequest(BaseModel):
    id: list[Text] = Field([], max_length=MAX_CHANGES, description="The ids of gallery items.")
    entry: list[SafeInteger] = Field([], max_length=MAX_CHANGES, description="Trash entries.")


class FilePaths(BaseModel):
    id: dict[str, str] = Field(examples=[{"scan-17": "/home/me/photos/caf%E9.jpg"}])
    entry: dict[str, str] = Field(examples=[{}])
