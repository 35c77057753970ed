"""Converts images to uploads, and groups uploads into batches within the service's limits."""

import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, Protocol, Self, TypeVar, runtime_checkable

from clipserve.arrays import Array, encode_png
from clipserve.results import Failure

Key = TypeVar("Key")

MAX_BATCH_BYTES = 16 << 20
PART_OVERHEAD_BYTES = 4096  # upper bound on one file's headers, name, id and label
PNG_MODES = ("1", "L", "LA", "P", "RGB", "RGBA", "I;16")


@runtime_checkable
class PilImage(Protocol):
    """Structural type of a Pillow image, so that the client does not depend on Pillow."""

    @property
    def mode(self) -> str: ...
    def getexif(self) -> Any: ...
    def save(self, fp: Any, format: str | None = None, **params: Any) -> None: ...


Image = str | os.PathLike[str] | bytes | BinaryIO | PilImage | Array


class Upload(NamedTuple):
    name: str
    data: bytes


def read_image(image: Image) -> Upload:
    if isinstance(image, str | os.PathLike):
        path = Path(image).expanduser()
        return Upload(os.fsencode(path.name).decode(errors="replace"), path.read_bytes())
    if isinstance(image, bytes | bytearray | memoryview):
        return Upload("", bytes(image))
    if isinstance(image, PilImage):
        file = BytesIO()
        format = "PNG" if image.mode in PNG_MODES else "TIFF"  # both are lossless
        image.save(file, format, compress_level=1, exif=image.getexif())  # keeps the orientation
        return Upload("", file.getvalue())
    if isinstance(image, Array):
        return Upload("", encode_png(image))
    if hasattr(image, "read"):
        return Upload("", image.read())
    raise TypeError(f"Give a path, bytes, a file, an array or a PIL image, not {type(image)}.")


@dataclass(frozen=True)
class BatchLimits:
    files: int
    body_bytes: int
    file_bytes: int

    @classmethod
    def from_service_limits(
        cls, limits: dict[str, Any], max_files: int, max_bytes: int = MAX_BATCH_BYTES
    ) -> Self:
        """Derive the batch limits from the `limits` field of GET /model."""
        max_body_bytes = limits["max_body_bytes"]
        return cls(
            max(1, min(limits["max_files"], max_files)),
            min(max_bytes, max_body_bytes // 2),  # the other half is reserved for the options
            min(limits["max_file_bytes"], max_body_bytes - PART_OVERHEAD_BYTES),
        )


def iter_upload_batches(
    images: Iterable[tuple[Key, Image]],
    limits: BatchLimits,
    on_failure: Callable[[Key, Failure], object],
) -> Iterator[list[tuple[Key, Upload]]]:
    """Lazily read `images` into batches. Call `on_failure` for an unreadable or oversized one."""
    batch, batch_bytes = list[tuple[Key, Upload]](), 0
    for key, image in images:
        upload = _read_image_within_limit(image, limits.file_bytes)
        if isinstance(upload, Failure):
            on_failure(key, upload)
            continue
        part_bytes = len(upload.data) + PART_OVERHEAD_BYTES
        if batch and (len(batch) == limits.files or batch_bytes + part_bytes > limits.body_bytes):
            yield batch
            batch, batch_bytes = [], 0
        batch.append((key, upload))
        batch_bytes += part_bytes
    if batch:
        yield batch


def _read_image_within_limit(image: Image, limit: int) -> Upload | Failure:
    too_large = Failure("too_large", f"The file is over the service's limit of {limit:,} bytes.")
    try:
        if isinstance(image, str | os.PathLike) and Path(image).expanduser().stat().st_size > limit:
            return too_large
        upload = read_image(image)
    except OSError as error:
        return Failure("unreadable_file", f"{error.strerror or error}.")
    return too_large if len(upload.data) > limit else upload
