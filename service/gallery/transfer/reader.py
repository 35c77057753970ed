"""Read and validate the files of an export."""

from collections.abc import Callable, Iterator
from hashlib import sha256
from pathlib import Path
from typing import TypeVar

import numpy as np
from pydantic import ValidationError

from model.errors import ClipserveError, TooLargeError
from model.images.decode import ImageLimits, open_image
from model.utils.numerics import Vectors
from model.utils.printable import to_printable
from service.gallery.domain.image_info import add_image_size
from service.gallery.domain.items import SAMPLES_COLLECTION, Item, ItemWithBlobs
from service.gallery.transfer import layout
from service.gallery.transfer.layout import ExportLine, ItemLine, Manifest

LineType = TypeVar("LineType", bound=ExportLine)


class ExportReader:
    def __init__(self, directory: Path, limits: ImageLimits, max_bytes: int | None = None) -> None:
        """`max_bytes` limits the total of images and vectors, since lines may share a file."""
        self._max_bytes, self._loaded_bytes = max_bytes, 0
        self._directory, self._limits = directory.resolve(), limits
        self._matrices: dict[str, Vectors] = {}  # by fingerprint, memory-mapped on first use
        if not (directory / layout.ITEMS).is_file():
            raise ClipserveError(
                f"{directory} has no {layout.ITEMS}, so it is not a complete `clipserve export`."
            )
        self.manifest = _read_manifest(directory / layout.MANIFEST)
        self.exported_count = self.manifest.items + self.manifest.trashed
        tables = layout.ITEMS, layout.TRASH
        self.line_count = sum(1 for table in tables for _ in self._read_text_lines(table))

    def read_lines(
        self, table: str, line_type: type[LineType], report_error: Callable[[str], None]
    ) -> Iterator[tuple[str, LineType]]:
        """Yield each valid line with its location. An invalid one goes to `report_error`."""
        for line_number, text in self._read_text_lines(table):
            location = f"Line {line_number} of {table}"
            try:
                yield location, line_type.model_validate_json(text)
            except ValidationError as error:
                first = error.errors(include_input=False)[0]
                field = ".".join(map(str, first["loc"]))
                cause = first["msg"].removeprefix("Value error, ")
                report_error(f"{location}: {f'`{field}`: ' if field else ''}{cause}.")
            # Not in `load_item`, whose errors skip only one line.
            if self._max_bytes is not None and self._loaded_bytes > self._max_bytes:
                raise TooLargeError(
                    "too_large",
                    f"{location}: the images and vectors up to this line exceed the limit of "
                    f"{self._max_bytes:,} bytes, so the import stopped. Earlier lines may have "
                    "been imported.",
                )

    def load_item(self, line: ItemLine) -> ItemWithBlobs:
        """Raises ClipserveError if the item cannot be imported."""
        if line.collection == SAMPLES_COLLECTION:
            raise ClipserveError(
                f"The collection `{SAMPLES_COLLECTION}` is the model's. Use another name."
            )
        vectors = {key: self._read_vector(key, row) for key, row in line.vectors.items()}
        image = self._read_image(line)
        return ItemWithBlobs(_fill_in_sizes(line, image), image, vectors)

    def _read_image(self, line: ItemLine) -> bytes:
        file = (self._directory / line.image).resolve()
        if not (file.is_relative_to(self._directory) and file.is_file()):
            raise ClipserveError(f"There is no file {line.image} inside the export's directory.")
        image = file.read_bytes()
        self._loaded_bytes += len(image)
        if line.sha256 is None:
            open_image(image, self._limits)
        elif sha256(image).hexdigest() != line.sha256:
            raise ClipserveError(f"{line.image} does not match its `sha256`, so it is corrupt.")
        return image

    def _read_vector(self, fingerprint: str, row_index: int) -> Vectors:
        name = f"{layout.VECTORS}/{fingerprint}.npy"
        try:
            if fingerprint not in self._matrices:
                self._matrices[fingerprint] = np.load(self._directory / name, mmap_mode="r")
            vector = np.array(self._matrices[fingerprint][row_index], np.float32)
        except (OSError, ValueError, EOFError, IndexError) as error:
            raise ClipserveError(f"Cannot read row {row_index} of {name} ({error}).") from None
        self._loaded_bytes += vector.nbytes
        if vector.ndim != 1 or not abs(np.linalg.norm(vector) - 1) < 0.02:
            raise ClipserveError(f"Row {row_index} of {name} is not a vector of unit length.")
        return vector

    def _read_text_lines(self, table: str) -> Iterator[tuple[int, str]]:
        """Yield the lines that are not blank, with their numbers. A missing table has none."""
        if not (file := self._directory / table).exists():
            return
        try:
            with file.open(encoding="utf-8-sig") as lines:
                yield from (numbered for numbered in enumerate(lines, 1) if numbered[1].strip())
        except UnicodeDecodeError:
            message = f"{to_printable(str(file))} is not UTF-8 text. Save it as UTF-8."
            raise ClipserveError(message) from None


def _fill_in_sizes(line: ItemLine, image: bytes) -> Item:
    """Format 1 has no width, height or bytes, and a table that another program wrote may not."""
    if line.bytes is not None:
        return line.item
    if line.file and line.file.size != len(image):  # a reduced copy, with fewer pixels
        return line.item._replace(bytes=line.file.size)
    return add_image_size(line.item, image)


def _read_manifest(file: Path) -> Manifest:
    """A table that another program wrote needs no manifest. A model's path is made absolute."""
    try:
        manifest = Manifest.model_validate_json(file.read_bytes()) if file.exists() else Manifest()
    except ValidationError:
        raise ClipserveError(f"{file} is malformed. Export again.") from None
    if manifest.format > layout.FORMAT:
        raise ClipserveError(
            f"{file.parent} has export format {manifest.format}, and this release reads up to "
            f"{layout.FORMAT}. Upgrade clipserve."
        )
    if manifest.model and manifest.model.startswith("./"):
        manifest.model = str((file.parent / manifest.model).resolve())
    return manifest
