"""The first stage: an image, a multi-page TIFF or a PDF as pages. Page numbers start at 1."""

import math
from abc import ABC, abstractmethod
from itertools import islice
from typing import Any, NamedTuple

import cv2
import numpy as np
from PIL import ExifTags, Image, ImageSequence

from model.errors import InputError, TooLargeError
from model.images.arrays import Box, ImageArray, resize
from model.images.decode import ImageLimits, check_size, decode_image, get_oriented_size, open_image
from model.images.memory import DEFAULT_MIN_SIDE, estimate_decoding_bytes
from model.ocr.components import find_text_blobs, has_corners
from model.ocr.geometry import (
    enclose_boxes,
    get_height,
    intersect_boxes,
    pad_box,
    slice_image,
    transform_boxes,
)
from model.ocr.pdf_process import call_pdf_worker
from model.ocr.text_layer import MIN_TEXT_CONTRAST, build_words, erase_words
from model.ocr.words import Word

MAX_READ_PIXELS = 9_000_000  # A4 at 300 dpi; a larger image is downscaled before recognition
MIN_JPEG_SIDE = 1400  # a JPEG is decoded at a fraction of its size, down to this
MIN_PDF_SIDE = 400  # a smaller page, such as one scaled by /UserUnit, is rendered enlarged
MIN_PDF_BYTES = 192 << 20
RESIDUAL_MARGIN = 40  # pixels around the graphics that a text layer does not cover
TIFF_THUMBNAIL_BIT = 1  # of NewSubfileType


class PageImage(NamedTuple):
    pixels: ImageArray
    area: Box  # the part of the page that `pixels` show, at any scale

    @property
    def to_page(self) -> ImageArray:
        """[2, 3], the affine transform from `pixels` to page coordinates."""
        scale = np.subtract(self.area[2:], self.area[:2]) / self.pixels.shape[1::-1]
        return np.column_stack([np.diag(scale), self.area[:2]])

    def crop(self, area: Box) -> "PageImage | None":
        """Return the pixels that `area` of the page touches, if there are any."""
        if not (overlap := intersect_boxes(area, self.area)):
            return None
        to_pixels = cv2.invertAffineTransform(self.to_page)
        edges = transform_boxes(np.array([overlap]), to_pixels).round(3)
        edges = np.hstack([np.floor(edges[:, :2]), np.ceil(edges[:, 2:])])
        return PageImage(
            slice_image(self.pixels, edges[0]),
            Box(*transform_boxes(edges, self.to_page)[0].tolist()),
        )


class Page(NamedTuple):
    words: list[Word]  # from the text layer
    image: PageImage | None  # whatever those words do not cover


class Document(ABC):
    sizes: list[tuple[int, int]]  # each page's width and height, after any EXIF rotation

    def select_areas(self, region: Box | None = None, page: int | None = None) -> dict[int, Box]:
        """Return the part of `region` that lies on each page, or on `page` alone."""
        if page and page > len(self.sizes):
            message = f"The file has no page {page}. Its last is page {len(self.sizes)}."
            raise InputError("no_such_page", message)
        areas = {}
        for number in [page] if page else range(1, len(self.sizes) + 1):
            width, height = self.sizes[number - 1]
            bounds = Box(0, 0, width, height)
            if not (area := intersect_boxes(region or bounds, bounds)):
                message = (
                    f"The region lies outside page {number}, which is {width}x{height} pixels."
                )
                raise InputError("bad_region", message)
            areas[number] = area
        return areas

    def load_page(self, page: int, area: Box) -> Page:
        return Page([], self.render(page, area))

    @abstractmethod
    def render(self, page: int, area: Box) -> PageImage:
        """Return the pixels of `area`, at most MAX_READ_PIXELS of them."""

    @abstractmethod
    def estimate_decode_bytes(self, page: int, area: Box) -> int:
        """Return the peak memory of `load_page` and `render`."""


def open_document(data: bytes, limits: ImageLimits, max_pages: int) -> Document:
    """Check every page against the limits, without decoding any."""
    document = (PdfDocument if _is_pdf(data) else ImageDocument)(data, limits, max_pages)
    if len(document.sizes) > max_pages:
        raise TooLargeError("too_many_pages", f"The file has over {max_pages:,} pages. Split it.")
    return document


def estimate_open_bytes(data: bytes, limits: ImageLimits) -> int:
    """Return the peak memory of `open_document`."""
    return max(limits.max_decode_bytes // 2, MIN_PDF_BYTES) if _is_pdf(data) else 0


class ImageDocument(Document):
    def __init__(self, data: bytes, limits: ImageLimits, max_pages: int) -> None:
        self._data, self._limits, self._image = data, limits, open_image(data, limits)
        self._is_tiff = self._image.format == "TIFF"
        self.sizes, self._frame_indices, self._frame_bytes = [], list[int](), list[int]()
        frames = (
            filter(_is_tiff_page, ImageSequence.Iterator(self._image))
            if self._is_tiff
            else [self._image]
        )
        try:
            for frame in islice(frames, max_pages + 1):
                check_size(frame, limits)
                self.sizes.append(get_oriented_size(frame))
                self._frame_indices.append(frame.tell())
                self._frame_bytes.append(estimate_decoding_bytes(frame))
        except InputError:
            raise
        except Exception as error:  # Pillow raises many exception types for a corrupt file
            message = f"Page {len(self.sizes) + 1} is truncated or corrupt. Save or send it again."
            raise InputError("damaged_image", message) from error

    def render(self, page: int, area: Box) -> PageImage:
        image = open_image(self._data, self._limits)
        image.seek(self._frame_indices[page - 1])
        pixels = np.asarray(decode_image(image, self._choose_min_side(page, area)))
        cropped = PageImage(pixels, Box(0, 0, *self.sizes[page - 1])).crop(area)
        assert cropped
        height, width = cropped.pixels.shape[:2]
        scale = min(math.sqrt(MAX_READ_PIXELS / (width * height)), 1)
        return PageImage(
            resize(cropped.pixels, round(scale * height), round(scale * width)), cropped.area
        )

    def estimate_decode_bytes(self, page: int, area: Box) -> int:
        if self._is_tiff:
            return self._frame_bytes[page - 1]
        return estimate_decoding_bytes(self._image, self._choose_min_side(page, area))

    def _choose_min_side(self, page: int, area: Box) -> int:
        """A small `area` needs a higher resolution, if `max_decode_bytes` allows it."""
        width, height = self.sizes[page - 1]
        side = round(
            MIN_JPEG_SIDE * min(width / (area.right - area.left), height / get_height(area))
        )
        is_within_limit = (
            estimate_decoding_bytes(self._image, side) <= self._limits.max_decode_bytes
        )
        return side if is_within_limit else DEFAULT_MIN_SIDE


class PdfDocument(Document):
    def __init__(self, data: bytes, limits: ImageLimits, max_pages: int) -> None:
        self._data, self._max_bytes = data, estimate_open_bytes(data, limits)
        self._max_pixels = min(MAX_READ_PIXELS, limits.max_pixels)
        self.sizes = self._call_worker("get_page_sizes", max_pages)

    def load_page(self, page: int, area: Box) -> Page:
        """Take the words of the text layer, and render only the graphics that may hold others."""
        scale = self._choose_scale(page, area, preferred_scale=0.5)
        if not (layer := self._call_worker("extract_text_layer", page - 1, tuple(area), scale)):
            return super().load_page(page, area)
        characters, basis, rendering, background = layer
        origin, *axes = np.divide(basis, 1000)
        to_page = np.column_stack([*(axes - origin), origin])
        preview = PageImage(np.array(rendering), area)
        to_preview = cv2.invertAffineTransform(preview.to_page)
        is_text = cv2.absdiff(preview.pixels, np.asarray(background)) > MIN_TEXT_CONTRAST
        words = build_words(
            characters,
            to_page,
            is_text.view(np.uint8),
            to_preview @ np.vstack([to_page, (0, 0, 1)]),
        )
        if not words:
            return super().load_page(page, area)
        erase_words(preview.pixels, words, to_preview, np.asarray(background))
        blobs = [box for box in find_text_blobs(preview.pixels) if has_corners(preview.pixels, box)]
        if not blobs:
            return Page(words, None)
        residual = enclose_boxes(transform_boxes(np.array(blobs), preview.to_page).round().tolist())
        image = self.render(page, intersect_boxes(pad_box(residual, RESIDUAL_MARGIN), area) or area)
        erase_words(image.pixels, words, cv2.invertAffineTransform(image.to_page))
        return Page(words, image)

    def render(self, page: int, area: Box) -> PageImage:
        image = self._call_worker(
            "render_page", page - 1, tuple(area), self._choose_scale(page, area)
        )
        return PageImage(np.array(image), area)

    def estimate_decode_bytes(self, page: int, area: Box) -> int:
        return self._max_bytes

    def _choose_scale(self, page: int, area: Box, preferred_scale: float = 1) -> float:
        max_scale = math.sqrt(self._max_pixels / ((area.right - area.left) * get_height(area)))
        return min(max(preferred_scale, MIN_PDF_SIDE / max(self.sizes[page - 1])), max_scale)

    def _call_worker(self, function_name: str, *arguments: object) -> Any:
        return call_pdf_worker(function_name, self._data, self._max_bytes, *arguments)


def _is_pdf(data: bytes) -> bool:
    """A PDF may have up to 1,024 bytes before its header. An image may quote one in metadata."""
    preamble, header, _ = data[:1029].partition(b"%PDF-")
    return bool(header) and b"\0" not in preamble


def _is_tiff_page(frame: Image.Image) -> bool:
    return not (
        frame.tell() and frame.getexif().get(ExifTags.Base.NewSubfileType, 0) & TIFF_THUMBNAIL_BIT
    )
