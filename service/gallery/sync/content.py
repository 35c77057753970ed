"""What the gallery stores of an indexed file, and whether a changed file is the same image."""

from hashlib import sha256
from io import BytesIO
from typing import NamedTuple

from PIL import Image

from model.artifact.config import Preprocessing
from model.images.dates import read_capture_time
from model.images.decode import ImageLimits, decode_image, open_image
from model.images.preprocessing import Pixels, decode_for_model, preprocess_decoded_image
from service.gallery.domain.sync_protocol import Header
from service.gallery.duplicates.edits import is_edited_version
from service.gallery.duplicates.pixels import are_duplicates
from service.gallery.stores.queries.files import FileRecord
from service.gallery.sync.header import compute_pixel_digest, read_header

COPY_SIDE = 1024  # the long side of a reduced copy
# A JPEG decodes quickly at 1/2, 1/4 or 1/8 of its size, and a 12 MP photo then has 1,008 px.
# A long side between these two is not resampled.
MIN_COPY_SIDE, MAX_COPY_SIDE = 900, 1280
MIN_COPY_SHORT_SIDE = 320  # of a panorama, so that another model still has enough to embed
COPY_QUALITY = 80
SMALL_FILE_BYTES = 64 << 10  # a JPEG of so small a file would lose detail and save nothing


class PreviousVersion(NamedTuple):
    """What the gallery has of a file that has changed since."""

    record: FileRecord
    image: bytes | None  # None if its item was erased
    is_live: bool


class FileContent(NamedTuple):
    image: bytes  # the reduced copy, or the file itself
    is_original: bool  # whether the user asked to store the complete file
    size: int
    digest: str
    header: Header
    is_same_image: bool  # as the previous version, though possibly edited


class ContentReader(NamedTuple):
    preprocessing: Preprocessing
    limits: ImageLimits
    keep_originals: bool

    def read(
        self, data: bytes, file_name: str, previous: PreviousVersion | None, image: Image.Image
    ) -> tuple[FileContent, Pixels]:
        """`image` is `data`, opened. The model's input equals that of any other route."""
        header, image_format = read_header(image, file_name), image.format
        min_side = _compute_min_decoded_side(image)
        header.pixel_digest = compute_pixel_digest(data, self.limits)
        decoded = decode_for_model(image, self.preprocessing)
        is_same_image = bool(previous and self._is_same_image(previous, data, header))
        was_original = bool(is_same_image and previous and previous.record.is_original)
        is_original = self.keep_originals or was_original
        if is_original or len(data) <= SMALL_FILE_BYTES:
            stored = data
        elif min(decoded.size) >= min_side:
            stored = _encode_if_smaller(data, decoded)
        elif image_format == "HEIF":  # only its preview was decoded; thumbnails.py reduces it later
            stored = data
        else:
            stored = create_reduced_copy(data, open_image(data, self.limits))
        digest = sha256(data).hexdigest()
        content = FileContent(stored, is_original, len(data), digest, header, is_same_image)
        return content, preprocess_decoded_image(decoded, self.preprocessing)

    def _is_same_image(self, previous: PreviousVersion, data: bytes, header: Header) -> bool:
        """Equal capture times never suffice, since a scanner or an unset clock repeats one."""
        record, stored, is_live = previous
        if record.pixel_digest == header.pixel_digest:
            return True
        if record.pixel_digest and not is_live:
            return False  # an edit to a deleted image is a new image
        if stored is None:  # an older release recorded no pixels, so it stays deleted if in doubt
            return record.capture_time in (None, header.captured)
        if are_duplicates(stored, data, self.limits):
            return True
        capture_time = record.capture_time
        if capture_time is None:  # 0.1.0 stored the complete file, and 0.2.0 the time in `taken`
            taken = str(record.fields.get("taken", ""))
            capture_time = read_capture_time(open_image(stored)) or taken[:19]
        return capture_time == header.captured and is_edited_version(stored, data, self.limits)


def is_stored_reduced(record: FileRecord) -> bool:
    """Return whether the gallery may store less than the complete file."""
    return not record.is_original and record.size > SMALL_FILE_BYTES


def create_reduced_copy(data: bytes, image: Image.Image) -> bytes:
    """`image` is `data`, opened."""
    return _encode_if_smaller(data, decode_image(image, _compute_min_decoded_side(image)))


def _compute_min_decoded_side(image: Image.Image) -> int:
    """Return the short side that a decoded image needs, to make the reduced copy from."""
    short_side, long_side = sorted(image.size)
    return min(short_side, max(MIN_COPY_SIDE * short_side // long_side, MIN_COPY_SHORT_SIDE))


def _encode_if_smaller(data: bytes, decoded: Image.Image) -> bytes:
    """Return a reduced JPEG of `decoded`, or `data` if that has fewer bytes."""
    scale = max(COPY_SIDE / max(decoded.size), MIN_COPY_SHORT_SIDE / min(decoded.size))
    if max(decoded.size) > MAX_COPY_SIDE and scale < 1:
        size = round(decoded.width * scale), round(decoded.height * scale)
        decoded = decoded.resize(size, Image.Resampling.BICUBIC, reducing_gap=1.5)
    file = BytesIO()
    decoded.save(file, "JPEG", quality=COPY_QUALITY, comment=b"")
    return min(data, file.getvalue(), key=len)
