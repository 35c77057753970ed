"""PDFium, in the subprocess that pdf_process.py starts.

A small PDF can take any amount of time or memory to render, so this process limits both. It
imports neither numpy nor OpenCV, whose thread pools would count against the memory limit.
"""

import math
import os
import pickle
import sys
import time
import unicodedata
from contextlib import suppress
from io import BytesIO

import pypdfium2 as pdfium
from PIL import Image
from PIL.JpegImagePlugin import JpegImageFile
from pypdfium2 import raw

PIXELS_PER_POINT = 200 / 72
MAX_CPU_SECONDS = 20  # for each call
MAX_CHARACTERS = 200_000  # on a page

Edges = tuple[float, float, float, float]
# The character, its clockwise angle, its font box and its tight box, in PDF coordinates.
RawCharacter = tuple[str, float, Edges, Edges]


class PdfError(Exception):
    """The arguments are an `InputError` code and message."""


def get_page_sizes(document: pdfium.PdfDocument, max_pages: int) -> list[tuple[int, ...]]:
    """Return the size at 200 dpi of each page, up to one more than `max_pages`."""
    if document.get_formtype() == raw.FORMTYPE_XFA_FULL:
        message = "The PDF is a dynamic XFA form, which cannot be rendered. Print it to a new PDF."
        raise PdfError("xfa_form", message)
    sizes = map(document.get_page_size, range(min(len(document), max_pages + 1)))
    return [tuple(max(round(side * PIXELS_PER_POINT), 1) for side in size) for size in sizes]


def render_page(document: pdfium.PdfDocument, index: int, area: Edges, scale: float) -> Image.Image:
    """Render `area` of a page, which is in pixels at 200 dpi, at `scale` times that resolution."""
    return _render_area(document[index], area, scale)


def extract_text_layer(
    document: pdfium.PdfDocument, index: int, area: Edges, scale: float
) -> tuple[list[RawCharacter], list[tuple[int, int]], Image.Image, Image.Image] | None:
    """Return None for a page with no usable text. Otherwise return four things:

    its characters; the PDF points (0, 0), (1, 0) and (0, 1) in units of 1/1000 pixel; and gray
    renderings of `area` with and without those characters.
    """
    page = document[index]
    text_page = page.get_textpage()
    if (count := text_page.count_chars()) > MAX_CHARACTERS:
        raise PdfError("too_much_text", f"Page {index + 1} has over {MAX_CHARACTERS:,} characters.")
    characters, text_objects, rect, handle = [], [], raw.FS_RECTF(), text_page.raw
    for position in range(count):
        character = chr(min(raw.FPDFText_GetUnicode(handle, position), sys.maxunicode))
        if raw.FPDFText_IsGenerated(handle, position):
            continue
        if raw.FPDFText_IsHyphen(handle, position):  # PDFium reports it as U+0002 at a line's end
            character = "-"
        is_unmapped = unicodedata.category(character)[0] == "C" or character == "\ufffd"
        if is_unmapped or raw.FPDFText_HasUnicodeMapError(handle, position):
            character = "\ufffd"
        raw.FPDFText_GetLooseCharBox(handle, position, rect)
        font_box = rect.left, rect.bottom, rect.right, rect.top
        tight_box = text_page.get_charbox(position) if character.isdecimal() else font_box
        characters.append(
            (character, raw.FPDFText_GetCharAngle(handle, position), font_box, tight_box)
        )
        text_objects.append(raw.FPDFText_GetTextObject(handle, position))
    if not characters:
        return None
    rendering = _render_area(page, area, scale, grayscale=True)
    for text_object in text_objects:
        raw.FPDFPageObj_SetIsActive(text_object, False)
    width, height = (round(1000 * PIXELS_PER_POINT * side) for side in page.get_size())
    converter = pdfium.PdfPosConv(page, (0, 0, width, height, 0))
    basis = [converter.to_bitmap(*point) for point in ((0, 0), (1, 0), (0, 1))]
    return characters, basis, rendering, _render_area(page, area, scale, grayscale=True)


def _render_area(
    page: pdfium.PdfPage, area: Edges, scale: float, grayscale: bool = False
) -> Image.Image:
    left, top, right, bottom = (round(scale * edge) for edge in area)
    size = (max(round(scale * round(PIXELS_PER_POINT * side)), 1) for side in page.get_size())
    position = (-left, -top, *size, 0)
    bitmap_format = raw.FPDFBitmap_Gray if grayscale else raw.FPDFBitmap_BGR
    bitmap = pdfium.PdfBitmap.new_native(max(right - left, 1), max(bottom - top, 1), bitmap_format)
    bitmap.fill_rect((255, 255, 255, 255), 0, 0, bitmap.width, bitmap.height)
    raw.FPDF_RenderPageBitmap(bitmap, page, *position, raw.FPDF_ANNOT)
    if page.formenv:  # draws the values of form fields
        raw.FPDF_FFLDraw(page.formenv, bitmap, page, *position, raw.FPDF_ANNOT)
    image: Image.Image = bitmap.to_pil().copy()
    converter = pdfium.PdfPosConv(page, position)
    # PDFium silently skips an image that it cannot decode, which leaves its area uniform.
    for embedded in page.get_objects([raw.FPDF_PAGEOBJ_IMAGE]):
        bounds = embedded.get_bounds()
        xs, ys = zip(
            converter.to_bitmap(*bounds[:2]), converter.to_bitmap(*bounds[2:]), strict=True
        )
        window = (
            max(min(xs), 0),
            max(min(ys), 0),
            min(max(xs), image.width),
            min(max(ys), image.height),
        )
        if (
            window[0] < window[2]
            and window[1] < window[3]
            and _is_mostly_uniform(image.crop(window))
        ):
            _check_decodable(embedded)
    return image


def _is_mostly_uniform(image: Image.Image) -> bool:
    """Allow for text that is drawn over the image, such as a stamp or a page number."""
    return max(image.histogram()) > 0.99 * image.width * image.height


def _check_decodable(embedded: pdfium.PdfImage) -> None:
    """Raise if decoding fails. PDFium returns a white bitmap for a JPEG, so Pillow checks those."""
    if embedded.get_filters(skip_simple=True) == ["DCTDecode"]:
        with JpegImageFile(BytesIO(embedded.get_data(decode_simple=True))) as image:
            image.draft("L", (1, 1))
            image.load()
    else:
        embedded.get_bitmap()


def _limit_resources(max_bytes: int) -> None:
    if sys.platform != "win32":
        import resource

        limits = {
            resource.RLIMIT_CPU: math.ceil(time.process_time()) + MAX_CPU_SECONDS,
            resource.RLIMIT_CORE: 0,
        }
        limits |= {resource.RLIMIT_DATA: max_bytes} if sys.platform == "linux" else {}
        for kind, limit in limits.items():
            with suppress(ValueError):  # the hard limit is lower already
                resource.setrlimit(kind, (limit, resource.getrlimit(kind)[1]))


def _handle_call(
    function_name: str, data: bytes, max_bytes: int, *arguments: object
) -> tuple[object, object]:
    """Return the result and None, or None and the code and message of an error."""
    _limit_resources(max_bytes)
    try:
        with pdfium.PdfDocument(data) as document:
            if document.get_formtype() != raw.FORMTYPE_XFA_FULL:
                document.init_forms()
            return globals()[function_name](document, *arguments), None
    except PdfError as error:
        return None, error.args
    except (pdfium.PdfiumError, MemoryError, OSError, SyntaxError) as error:
        if getattr(error, "err_code", None) in (raw.FPDF_ERR_PASSWORD, raw.FPDF_ERR_SECURITY):
            return None, (
                "locked_pdf",
                "The PDF is locked with a password. Send a copy without one.",
            )
        message = (
            "The PDF is truncated or corrupt, or has an image that cannot be decoded within "
            f"{max_bytes >> 20} MiB. Save it again, or send its pages as images."
        )
        return None, ("damaged_pdf", message)


if __name__ == "__main__":
    responses = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # keeps whatever a library prints out of the responses
    with suppress(EOFError, BrokenPipeError, KeyboardInterrupt):  # the parent has exited
        while True:
            pickle.dump(_handle_call(*pickle.load(sys.stdin.buffer)), responses)
            responses.flush()
