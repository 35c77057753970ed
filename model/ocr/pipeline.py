"""Runs the stages for one page: from its text layer and pixels to its number candidates."""

import threading
from typing import Literal, NamedTuple

from model.errors import InputError
from model.images.arrays import Box
from model.ocr.candidates import NumberCandidate, extract_candidates
from model.ocr.components import MIN_BLOB_HEIGHT
from model.ocr.confidence import MIN_SINGLE_DIGIT_PROBABILITY
from model.ocr.detection import find_uncovered_text
from model.ocr.documents import Document, Page, PageImage
from model.ocr.geometry import get_height, intersect_boxes, pad_box
from model.ocr.layout import arrange_words
from model.ocr.line_tower import OcrModel
from model.ocr.options import ReadFilters
from model.ocr.page_recognition import PageRecognizer
from model.ocr.words import Word

REGION_CONTEXT = 200  # pixels around a region, which show whether its edge cuts a number
MAX_SAFE_DOWNSCALE = 1.5  # up to this factor, small text is assumed to survive
MIN_LEGIBLE_HEIGHT = 14  # pixels
MAX_ILLEGIBLE_BLOBS = 4

Source = Literal["text_layer", "ocr", "mixed"]


class PageResult(NamedTuple):
    candidates: list[NumberCandidate]
    rotation: int
    source: Source


def add_context(document: Document, page: int, area: Box) -> Box:
    """Return the area that must be loaded to read `area` of a page."""
    return document.select_areas(pad_box(area, min(get_height(area), REGION_CONTEXT)), page)[page]


class OcrPipeline:
    """Thread-safe. The networks are loaded for the first page that has pixels to recognize."""

    def __init__(self, model: OcrModel, threads: int) -> None:
        self._model, self._threads = model, threads
        self._recognizer: PageRecognizer | None = None
        self._loading_lock = threading.Lock()

    def read_document(self, document: Document, filters: ReadFilters) -> dict[int, PageResult]:
        return {
            page: self.read_page(
                document.load_page(page, add_context(document, page, area)), filters.region
            )
            for page, area in document.select_areas(filters.region).items()
        }

    def read_page(self, page: Page, region: Box | None = None) -> PageResult:
        """Read all of `page`, or the part in `region`, around which `page` has some context."""
        if not region:
            return self._read_words(page)
        words = [
            word
            for word in page.words
            if region.left <= word.rect.x <= region.right
            and region.top <= word.rect.y <= region.bottom
        ]
        result = self._read_words(Page(words, page.image and page.image.crop(region)))
        if all(
            _is_inside(pad_box(candidate.box, 2 * candidate.digit_height), region)
            for candidate in result.candidates
        ):
            return result
        cut_boxes = [
            candidate.box
            for candidate in self._read_words(page).candidates
            if not _is_inside(candidate.box, pad_box(region, candidate.digit_height / 4))
        ]
        candidates = [
            candidate._replace(ambiguity="digit")
            if any(
                intersect_boxes(pad_box(candidate.box, -candidate.digit_height / 8), box)
                for box in cut_boxes
            )
            else candidate
            for candidate in result.candidates
        ]
        return result._replace(candidates=candidates)

    def _read_words(self, page: Page) -> PageResult:
        recognized = self._recognize_words(page.image) if page.image else []
        if page.words:  # a logo or a signature must not add noise to exact text
            recognized = list(filter(_is_legible, recognized))
        blocks = arrange_words(page.words + recognized)
        rotation = blocks[0][0][0].tokens[0].words[0].rotation if blocks else 0
        source: Source = (
            "ocr" if page.image and not page.words else "mixed" if recognized else "text_layer"
        )
        return PageResult(
            [candidate for rows in blocks for candidate in extract_candidates(rows)],
            rotation,
            source,
        )

    def _recognize_words(self, image: PageImage) -> list[Word]:
        with self._loading_lock:
            self._recognizer = self._recognizer or PageRecognizer(self._model, self._threads)
        words, to_page = self._recognizer.recognize_words(image.pixels), image.to_page
        if to_page[0, 0] > MAX_SAFE_DOWNSCALE:
            _check_legibility(image, words)
        return [word.transform(to_page) for word in words]


def _is_legible(word: Word) -> bool:
    return word.probability > MIN_SINGLE_DIGIT_PROBABILITY


def _is_inside(inner: Box, outer: Box) -> bool:
    return intersect_boxes(inner, outer) == inner


def _check_legibility(image: PageImage, words: list[Word]) -> None:
    """Reject a downscaled document whose text has mostly become too small to recognize."""
    rects = [word.rect.pad(1, 0) for word in words if _is_legible(word)]
    # Only heavy downscaling makes text as low as the dashes of a form's lines.
    min_height = 2 if image.to_page[0, 0] > MAX_SAFE_DOWNSCALE**2 else MIN_BLOB_HEIGHT
    blobs = find_uncovered_text(image.pixels, rects, min_height)
    illegible_count = sum(get_height(blob) < MIN_LEGIBLE_HEIGHT for blob in blobs)
    is_paper = (image.pixels[::8, ::8] > 224).mean() > 0.8  # a photo's texture is not text
    if is_paper and illegible_count > max(MAX_ILLEGIBLE_BLOBS, len(rects)):
        height, width = image.pixels.shape[:2]
        raise InputError(
            "text_too_small",
            f"The page's text is too small to read once the page is downscaled to {width}x{height} "
            "pixels. Read one `region` at a time.",
        )
